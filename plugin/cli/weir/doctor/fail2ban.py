"""fail2ban: the jails that ban through weir, and those that do the work of weir's own."""

import os
import re
import shutil
from collections.abc import Iterator
from pathlib import Path

from weir.fail2ban.definition import Call
from weir.fail2ban.ini import Config, Section
from weir.fail2ban.jail import Jail

from .finding import Finding, Level, broken, ok, unchecked, warning
from .machine import (
    SERVICE_PATH,
    Json,
    Machine,
    as_list,
    ask,
    files_of,
    find_program,
    is_weir_action,
    shell,
)

OLDEST = (1, 0)
RELOAD = "fail2ban-client reload"
RESTART = "systemctl restart fail2ban"
REINSTALL = "apt-get install --reinstall -o Dpkg::Options::=--force-confmiss weir"
OWN_OPTIONS = ("weir", "config", "type", "force")
USE_WEIR = "[DEFAULT]\nbanaction = weir.py\nbanaction_allports = weir.py[type=allports]"


def overriding(folder: Path, name: str) -> str:
    """fail2ban reads jail.d/*.local last, and refuses a section that one file has twice."""
    return str(folder / f"jail.d/weir-{name}.local")


def check_version() -> Iterator[Finding]:
    program = find_program("fail2ban-client")
    version = ask(program, "-V").stdout.strip() if program else ""
    if not (numbers := tuple(map(int, re.findall(r"\d+", version)))):
        text = "fail2ban-client was not found, or does not run"
        yield unchecked(
            "version", text, "Put it on PATH, or install it.", "apt-get install fail2ban"
        )
    elif numbers < OLDEST:
        text = (
            f"fail2ban {version} is older than 1.0, the first that weir's actions are tested with"
        )
        yield warning("version", text, "Upgrade it.", "apt-get install fail2ban")
    else:
        yield ok("version", f"fail2ban {version}")


def check_action_file(machine: Machine, folder: Path, action: str) -> Iterator[Finding]:
    name = action if action.endswith(".py") else f"{action}.conf"
    path = folder / "action.d" / name
    source = machine.checkout and machine.checkout / "fail2ban-actions" / name
    install = shell("install", "-m", "644", source, path) if source else REINSTALL
    mend = f"Install weir's {name} there, and restart fail2ban."
    if not path.is_file():
        yield broken("action-file", f"jails use {action}, but there is no {path}", mend, install)
    elif source and source.read_bytes() != path.read_bytes():
        yield warning("action-file", f"{path} differs from this weir's", mend, install)


def check_options(machine: Machine, program: str, config: str) -> Iterator[Finding]:
    if not shutil.which(program, path=SERVICE_PATH):
        place = program if "/" in program else f"/usr/local/sbin/{program}"
        text = f"the action runs {program}, which fail2ban will not find"
        yield broken("program", text, "Put it there.", shell("ln", "-s", machine.program, place))
    if config and not os.path.exists(config):
        text = f"the action's config is {config}, which does not exist"
        yield broken("config", text, "Correct that option, or leave it out; then:", RELOAD)


def clashes(jail: Jail, folder: Path) -> bool:
    """fail2ban refuses a second Python action of one name, unless weir.py admits it."""
    path = folder / "action.d/weir.py"
    admits = not path.is_file() or b"def admit_udp" in path.read_bytes()
    uses: dict[str, list[str]] = {}
    for call in jail.actions:
        if call.name == "weir.py":
            ending = call.options.get("name", "")[-4:]
            uses.setdefault(call.options.get("actname", "weir"), []).append(ending)
    return any(
        len(ends) > 1 and not (admits and ends == ["-tcp", "-udp"]) for ends in uses.values()
    )


def plain(jail: Jail) -> str:
    """weir.conf, with the options that the jail gives to weir.py."""
    options = next(call.options for call in jail.actions if call.name == "weir.py")
    kept = [f'{key}="{options[key]}"' for key in options if key in OWN_OPTIONS]
    return f"weir[{', '.join(kept)}]" if kept else "weir"


def check_twice(jails: list[Jail], folder: Path) -> Iterator[Finding]:
    if twice := [jail for jail in jails if clashes(jail, folder)]:
        names = ", ".join(jail.original for jail in twice)
        yield Finding(
            Level.BROKEN,
            "twice",
            f"fail2ban will not start, since weir.py is used twice in: {names}",
            "Use the plain action there. Or install this weir's weir.py, which lets fail2ban's "
            "stock TCP and UDP jails be, and give any other use an `actname` of its own.",
            file=overriding(folder, "twice"),
            paste="\n".join(f"[{jail.original}]\nbanaction = {plain(jail)}" for jail in twice),
        )


def is_loaded(jail: Jail, client: list[object]) -> bool:
    """A use of weir.conf or weir.py can have a longer name, such as weir-tcp."""
    listed = ask(*client, "get", jail.original, "actions").stdout.partition("\n")[2]
    return all(
        any(name.startswith(call.options.get("actname", "weir")) for name in listed.split(", "))
        for call in filter(is_weir_action, jail.actions)
    )


def check_loaded(users: list[Jail], folder: Path) -> Iterator[Finding]:
    """A reload that changes a jail's action leaves it with none."""
    client: list[object] = [find_program("fail2ban-client"), "-c", folder]
    if not client[0] or not is_running(folder) or ask(*client, "ping").returncode:
        return
    if without := [jail.original for jail in users if not is_loaded(jail, client)]:
        text = f"the running fail2ban does not ban through weir in: {', '.join(without)}"
        yield broken("loaded", text, "Restart it. A reload is not enough.", RESTART)


def check_actions(machine: Machine, jails: list[Jail], folder: Path) -> Iterator[Finding]:
    users = [jail for jail in jails if any(map(is_weir_action, jail.actions))]
    names = [jail.original for jail in users]
    others = [jail.original for jail in jails if jail.original not in names]
    calls: list[Call] = [call for jail in jails for call in jail.actions if is_weir_action(call)]
    if not users:
        mend = "To ban with weir, use its action and restart fail2ban."
        file = overriding(folder, "action")
        yield Finding(Level.OK, "jails", "no jail uses weir", mend, file=file, paste=USE_WEIR)
        return
    rest = f"; not: {', '.join(others)}" if others else ""
    yield ok("jails", f"these jails ban through weir: {', '.join(names)}{rest}")
    for action in dict.fromkeys(call.name for call in calls):
        yield from check_action_file(machine, folder, action)
    for call in calls:
        options = action_options(folder, call)
        yield from check_options(machine, options.get("weir") or "weir", options.get("config", ""))
    yield from check_twice(jails, folder)
    yield from check_loaded(users, folder)


def action_options(folder: Path, call: Call) -> dict[str, str]:
    """weir.local can set those of weir.conf."""
    defaults = Config(folder / "action.d", "weir").sections.get("Init", {})
    return (defaults if call.name == "weir" else {}) | call.options


def logs_of(settings: Json) -> set[str]:
    """Its files, and the programs and units whose entries it takes from the journal."""
    journal = settings.get("journal")
    matches = as_list(journal.get("match") if isinstance(journal, dict) else journal)
    names = re.findall(r"(?:_COMM|_UNIT|IDENTIFIER)=(\S+)", " ".join(map(str, matches)))
    return files_of(settings) | {f"{name.removesuffix('.service')}'s journal" for name in names}


def is_running(folder: Path) -> bool:
    socket = Section(Config(folder, "fail2ban"), "Definition").get("socket")
    return os.path.exists(socket or "/var/run/fail2ban/fail2ban.sock")


def check_overlap(machine: Machine, jails: list[Jail], folder: Path) -> Iterator[Finding]:
    own = [jail for jail in machine.settings["jails"] if not jail["dry_run"]]
    readers = {log: jail["name"] for jail in own for log in logs_of(jail["settings"])}
    for jail in jails if readers and is_running(folder) else []:
        shared = sorted(logs_of(jail.settings) & readers.keys())
        if shared and jail.scope.blocks:
            yield Finding(
                Level.WARNING,
                "both",
                f"its jail {jail.original} and weir's jail {readers[shared[0]]} both watch "
                f"{shared[0]}, so a failure may be counted and banned twice",
                f"If they look for the same, turn fail2ban's off and run `{RELOAD}`.",
                file=overriding(folder, f"{jail.name}-off"),
                paste=f"[{jail.original}]\nenabled = false",
            )


def check_fail2ban(machine: Machine) -> Iterator[Finding]:
    folder, jails = machine.fail2ban_folder, machine.fail2ban
    if not folder:
        yield ok("installed", "not installed, and not needed")
        return
    yield from check_version()
    if isinstance(jails, Exception):
        report = unchecked if isinstance(jails, PermissionError) else warning
        test = shell("fail2ban-client", "-c", folder, "-t")
        yield report("config", f"cannot read its jails: {jails}", "Test them, as root.", test)
        return
    yield from check_actions(machine, jails, folder)
    yield from check_overlap(machine, jails, folder)
