"""Turns one of fail2ban's jails into the settings of one of weir's."""

import codecs
import ipaddress
import re
import shlex
from dataclasses import dataclass, field
from pathlib import Path

from . import regex, values
from .actions import Scope, read_scope
from .definition import Call, Definition, parse_calls
from .ini import Config, ConfigError, Section
from .notifiers import Notifier, read_notifiers

Value = bool | int | float | str | list["Value"] | dict[str, "Value"]
Network = ipaddress.IPv4Network | ipaddress.IPv6Network

USUAL_FORMULA = "ban.Time*(1<<(ban.Countifban.Count<20else20))*banFactor"
LOOPBACK = ["127.0.0.0/8", "::1"]
HOST_NAME = re.compile(r"(?!(?=.{,15}$)(\d+\.){3})(?=.{,253}$)([\w-]+\.)*[A-Za-z][\w-]*\.?", re.A)


@dataclass
class Jail:
    original: str
    name: str
    settings: dict[str, Value] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    error: str | None = None  # why it is left out
    actions: list[Call] = field(default_factory=list)
    notifiers: list[Notifier] = field(default_factory=list)

    # For its live bans, which are carried over even if the jail is not.
    scope: Scope = field(default_factory=Scope)
    ignored: list[Network] = field(default_factory=list)
    longest_ban: int = values.FOREVER


def lines(text: str | None) -> list[str]:
    return [line for line in (text or "").split("\n") if line]


class Converter:
    def __init__(self, folder: Path, section: Section, jail: Jail) -> None:
        self.folder, self.section, self.jail = folder, section, jail
        self.settings, self.note = jail.settings, jail.notes.append
        self.filter: Definition | None = None
        self.backend = (parse_calls(section.get("backend") or "auto"))[0]

    def duration(self, key: str, default: str = "") -> int | None:
        if not (text := self.section.get(key) or default):
            return None
        value = values.seconds(key, text)
        self.settings[key.replace(".", "-")] = values.duration_text(value)
        return value

    def convert_limits(self) -> None:
        maxretry = values.number("maxretry", self.section.get("maxretry") or "3")
        self.settings["maxretry"] = max(1, int(maxretry))
        self.duration("findtime", "600")
        self.jail.longest_ban = self.duration("bantime", "600") or values.FOREVER
        if values.is_true(self.section.get("bantime.increment")):
            self.convert_growth()

    def convert_growth(self) -> None:
        get = self.section.get
        self.settings["bantime-increment"] = True
        if factor := get("bantime.factor"):
            self.settings["bantime-factor"] = values.number("bantime.factor", factor)
        if multipliers := values.words(get("bantime.multipliers")):
            self.settings["bantime-multipliers"] = [
                values.number("bantime.multipliers", word) for word in multipliers
            ]
        elif re.sub(r"\s", "", get("bantime.formula") or USUAL_FORMULA) != USUAL_FORMULA:
            self.note("bantime.formula is not carried over: each ban is twice as long as the last")
        self.jail.longest_ban = self.duration("bantime.maxtime") or values.FOREVER
        self.duration("bantime.rndtime")
        if values.is_true(get("bantime.overalljails")):
            self.settings["bantime-overalljails"] = True

    def convert_exemptions(self) -> None:
        others: list[str] = []
        for word in values.words(self.section.get("ignoreip")):
            try:
                for text in LOOPBACK if word == "localhost" else [word]:
                    self.jail.ignored.append(ipaddress.ip_network(text, strict=False))
            except ValueError:
                if path := re.fullmatch(r"file:(?://)?(/[^\d#;][^#;]*)", word):
                    others.append(path[1])
                elif HOST_NAME.fullmatch(word):
                    # The dot tells weir that it is no mistyped word.
                    others.append(word if "." in word else f"{word}.")
                else:
                    self.note(f"ignoreip {word} is not carried over: give its addresses")
        networks = [str(one if one.num_addresses > 1 else one[0]) for one in self.jail.ignored]
        if networks or others:
            self.settings["ignoreip"] = list(dict.fromkeys(networks + others))
        if not values.is_true(self.section.get("ignoreself") or "yes"):
            self.settings["ignoreself"] = False
        if self.section.get("ignorecommand"):
            self.settings["dry-run"] = True
            self.note("ignorecommand is not carried over, so the jail is a dry run")

    def convert_actions(self) -> None:
        self.jail.actions = parse_calls(self.section.get("action") or "")
        notifiers, calls = read_notifiers(self.folder, self.jail.actions, self.jail.notes)
        self.jail.notifiers = notifiers
        self.jail.scope = scope = read_scope(self.folder, calls, self.jail.notes)
        if not scope.blocks and any(x.settings["recipe"] == "cloudflare" for x in notifiers):
            scope.widen(["http", "https"], ["tcp"])
            self.note("its bans also close this machine's http and https, not only Cloudflare")
        if not scope.blocks:
            self.settings["dry-run"] = True
            self.note("no action blocks on this machine, so the jail is a dry run")
            return
        if scope.ports:
            self.settings["ports"] = list(scope.ports)
        protocols = scope.protocols or []
        if others := [name for name in protocols if name not in ("tcp", "udp")]:
            self.note(f"a ban cannot be limited to {', '.join(others)}: it covers every protocol")
        elif len(protocols) > 1 and not scope.ports:
            self.note("a ban of all TCP and UDP ports covers the other protocols too")
        self.settings["protocol"] = protocols[0] if len(protocols) == 1 and not others else "all"
        self.settings["ipv6-prefix"] = 128

    def load_filter(self) -> None:
        logtype = "journal" if self.backend.name == "systemd" else "file"
        for call in parse_calls(self.section.get("filter") or "")[:1]:
            self.filter = Definition(self.folder / "filter.d", call, logtype)
            self.section.outer = self.filter.get

    def option(self, key: str) -> str | None:
        """A filter's option, which the jail may replace. fail2ban's precedence differs by key."""
        own = self.section.get(key)
        if not self.filter or (own is not None and key not in self.filter.given):
            return own
        if own is None or key in ("usedns", "maxlines", "prefregex"):
            return self.filter.get(key)
        return own if key == "datepattern" else f"{self.filter.get(key)}\n{own}"

    def convert_filter(self) -> None:
        result: dict[str, Value] = {}
        for key in ("prefregex", "failregex", "ignoreregex", "datepattern"):
            text = self.option(key) or ""
            items = [text.replace("\n", r"\n")] if key == "prefregex" and text else lines(text)
            translated: list[Value] = [regex.translate(item) for item in items]
            if translated:
                result[key] = translated if len(translated) > 1 else translated[0]
            if "<F-ID" in text:
                self.note("<F-ID> is only reported: failures are counted by address")
        if (maxlines := int(values.number("maxlines", self.option("maxlines") or "1"))) > 1:
            result["maxlines"] = maxlines
        if zone := self.section.get("logtimezone"):
            result["logtimezone"] = zone
        if (self.option("usedns") or "").lower() in ("no", "false"):
            result["host-names"] = False
        self.settings["filter"] = result

    def journal_matches(self) -> list[Value]:
        try:
            matches = [shlex.split(line) for line in lines(self.option("journalmatch"))]
        except ValueError as error:
            raise ConfigError(f"journalmatch: {error}") from None
        if any(len(word.split()) > 1 for match in matches for word in match):
            raise ConfigError("journalmatch has a value with a blank in it")
        return [" ".join(match) for match in matches if match]

    def convert_sources(self) -> None:
        if self.backend.name == "systemd":
            self.settings["journal"] = self.journal_matches() or True
            for key in self.backend.options:
                self.note(f"the backend's option {key} is not carried over")
            return
        paths = [
            re.sub(r"\s(head|tail)$", "", line).rstrip()
            for line in lines(self.section.get("logpath"))
        ]
        if not paths:
            raise ConfigError("it has no logpath")
        self.settings["files"] = list(dict.fromkeys(paths))
        if self.backend.name == "auto" and (matches := self.journal_matches()):
            self.settings["journal"] = {"match": matches, "fallback": True}
        if not reads_as_utf8(encoding := self.section.get("logencoding") or "auto"):
            self.note(f"logencoding {encoding} is not carried over: logs are read as UTF-8")

    def convert_recidive(self, call: Call) -> None:
        """fail2ban finds its bans in its own log, which ends with it."""
        self.settings["preset"] = "recidive"
        if call.options or self.option("ignoreregex") or self.section.get("failregex"):
            self.note("it counts the bans of all other jails: to choose some, set banned-by")

    def convert(self) -> None:
        try:
            self.load_filter()
        finally:
            self.convert_limits()
            self.convert_exemptions()
            self.convert_actions()
        if self.jail.notifiers and self.settings.get("dry-run"):
            self.note("a dry run sends no mail and no report")
        calls = parse_calls(self.section.get("filter") or "")
        if calls and calls[0].name == "recidive":
            self.convert_recidive(calls[0])
            return
        self.convert_sources()
        self.convert_filter()
        sources = str(self.settings.get("files") or self.settings["journal"])
        if re.search(r"\bfail2ban\.(log|service)", sources):
            self.note("it reads fail2ban's own log, which ends with it: see the preset recidive")


def reads_as_utf8(encoding: str) -> bool:
    try:
        return encoding.lower() == "auto" or codecs.lookup(encoding).name in ("utf-8", "ascii")
    except LookupError:
        return False


def free_name(original: str, taken: set[str]) -> str:
    """In weir's settings a dot would split the name, and _ is the same as -."""
    base = name = re.sub(r"[^-\w]", "-", original, flags=re.ASCII)
    count = 1
    while name.replace("_", "-") in taken:
        count += 1
        name = f"{base}-{count}"
    taken.add(name.replace("_", "-"))
    return name


def read_jails(folder: Path) -> list[Jail]:
    """The enabled jails."""
    config = Config(folder, "jail")
    if not config.found:
        raise ConfigError(f"{folder} has no jail.conf, jail.local or jail.d")
    config.defaults |= {"fail2ban_version": "1", "fail2ban_confpath": str(folder)}
    jails, taken = [], set[str]()
    for name in config.sections:
        section, jail = Section(config, name), Jail(name, name)
        try:
            enabled = section.get("enabled") or "no"
            if enabled.lower() in ("0", "off", "false", "no"):
                continue
            if not values.is_true(enabled):
                raise ConfigError(f"enabled is {enabled!r}, which fail2ban takes as false")
            if (renamed := free_name(name, taken)) != name:
                jail.name = renamed
                jail.notes.append(f"it is renamed to {renamed}")
            Converter(folder, section, jail).convert()
        except ConfigError as error:
            jail.error = str(error)
        jail.notes[:] = dict.fromkeys(jail.notes)
        jails.append(jail)
    return jails
