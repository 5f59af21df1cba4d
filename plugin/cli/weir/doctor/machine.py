"""What the checks share: weir's settings, the programs around it, and which parts are in use."""

import argparse
import glob
import json
import os
import shlex
import shutil
import subprocess
from functools import cached_property
from pathlib import Path
from typing import Any

from weir import engine
from weir.engine import Engine
from weir.errors import WeirError
from weir.fail2ban.definition import Call
from weir.fail2ban.jail import Jail, read_jails

Json = dict[str, Any]

WEIR_YAML = Path("/etc/weir/weir.yaml")
SURICATA_YAML = Path(engine.SURICATA_YAML)
SERVICE_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
CAPABILITIES = {"CAP_BPF": 39, "CAP_PERFMON": 38, "CAP_NET_ADMIN": 12}
PATIENCE = 60


def shell(*words: object) -> str:
    return shlex.join(map(str, words))


def as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value] if value else []


def files_of(jail: Json) -> set[str]:
    """The logs that a jail's settings name, and that exist."""
    patterns = map(str, as_list(jail.get("files")))
    return {os.path.realpath(path) for pattern in patterns for path in glob.glob(pattern)}


def ask(*words: object) -> "subprocess.CompletedProcess[str]":
    try:
        return subprocess.run(
            list(map(str, words)),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            errors="replace",
            timeout=PATIENCE,
            check=False,
        )
    except subprocess.TimeoutExpired:
        raise WeirError(f"`{shell(*words)}` gave no answer in {PATIENCE} seconds") from None


def complaint(done: "subprocess.CompletedProcess[str]") -> str:
    lines = done.stderr.strip().splitlines() or [f"exit status {done.returncode}"]
    return lines[-1].removeprefix("weir: ")


def find_program(name: str) -> str | None:
    return shutil.which(name) or shutil.which(name, path=SERVICE_PATH)


def held_capabilities() -> int:
    status = Path("/proc/self/status").read_text(errors="replace")
    return int(status.partition("CapEff:")[2].split()[0], 16)


def is_weir_action(call: Call) -> bool:
    return call.name in ("weir", "weir.py")


class Machine:
    def __init__(self, home: Path, options: argparse.Namespace) -> None:
        self.home, self.options, self.program = home, options, home / "weir"
        self.config: Path | None = options.config
        facts = self.facts()
        self.settings: Json = facts["settings"]
        self.names_suricata = bool(self.config and self.settings["suricata_file"])
        self.suricata_yaml: Path = (
            options.suricata_yaml or (self.names_suricata and self.config) or SURICATA_YAML
        ).absolute()
        self.links: dict[str, Json] = {link["name"]: link for link in facts["links"]}
        self.settings_code: str | None = facts["settings_code"]
        self.broken_logs: list[str] = facts["broken_logs"]
        self.bpf: Json = facts["bpf"]
        self.file: str = self.settings["file"]
        self.is_root = os.geteuid() == 0

    def facts(self) -> Json:
        done = self.weir("doctor", "--facts")
        if done.returncode:
            raise WeirError(f"cannot look at this machine: {complaint(done)}")
        facts: Json = json.loads(done.stdout)
        return facts

    def weir(self, *words: object) -> "subprocess.CompletedProcess[str]":
        return ask(self.program, "-c", self.config or "", *words)

    def command(self, *words: object, config: Path | None = None) -> str:
        """A weir command for the user to paste."""
        found = shutil.which("weir")
        program = "weir" if found and self.program.samefile(found) else self.program
        config = config or self.config
        return shell(program, *(["-c", config.absolute()] if config else []), *words)

    @property
    def checkout(self) -> Path | None:
        """The sources that this weir was built in, unless it is installed."""
        return self.home.parent if (self.home.parent / "fail2ban-actions").is_dir() else None

    def section(self, name: str) -> Json:
        """As written, so its values may be of any kind."""
        whole = self.settings["section"]
        found = whole.get(name) if isinstance(whole, dict) else None
        return found if isinstance(found, dict) else {}

    def file_of(self, section: str) -> str:
        """Where to change a section: in the other file, it would hide this one or be hidden."""
        return str(self.settings["files"].get(section, self.file))

    def folder(self, setting: str) -> Path:
        return Path(self.settings[setting]).absolute()

    @cached_property
    def lacking_rights(self) -> list[str]:
        held = held_capabilities()
        admin = held >> 21 & 1  # CAP_SYS_ADMIN, which includes the first two
        return [
            name
            for name, bit in CAPABILITIES.items()
            if not (held >> bit & 1 or (admin and name != "CAP_NET_ADMIN"))
        ]

    @property
    def may_load(self) -> bool:
        return not self.bpf["errno"] and not self.lacking_rights

    @cached_property
    def statuses(self) -> list[Json]:
        lines = self.weir("status", "--json").stdout.splitlines() if self.is_root else []
        # "state" is no process: it names the files that were kept aside.
        found = [status for status in map(json.loads, lines) if status["part"] != "state"]
        return [status | {"part": status.get("silent_part", status["part"])} for status in found]

    def running(self, part: str) -> list[Json]:
        return [status for status in self.statuses if status["part"] == part]

    @cached_property
    def suricata_program(self) -> str | None:
        return find_program(self.options.suricata or "suricata")

    def open_suricata(self, *settings: str, rules: bool = False) -> Engine:
        options = {"suricata": self.suricata_program, "config": str(self.suricata_yaml)}
        options |= {"rules": None if rules else os.devnull, "plugin": None}
        return Engine(self.home, argparse.Namespace(settings=settings, **options))

    @cached_property
    def suricata(self) -> Engine | Exception | None:
        """None if there is none, or what keeps it from reading its settings."""
        try:
            return self.open_suricata() if self.suricata_program else None
        except (WeirError, OSError) as error:
            return error

    @cached_property
    def fail2ban_folder(self) -> Path | None:
        """Removing the package leaves its folder behind."""
        installed = Path("/etc/fail2ban") if find_program("fail2ban-client") else None
        return self.options.fail2ban.absolute() if self.options.fail2ban else installed

    @cached_property
    def fail2ban(self) -> list[Jail] | Exception:
        """Its enabled jails, or what keeps them from being read."""
        try:
            return read_jails(self.fail2ban_folder) if self.fail2ban_folder else []
        except (WeirError, OSError) as error:
            return error

    @cached_property
    def daemon_parts(self) -> list[str]:
        """Those that the settings turn on."""
        host = self.section("host")
        wanted = {
            "ban": any(map(self.section, ("ban", "jails", "fleet"))),
            "jail": self.settings["jails"],
            "host": str(host.get("scope") or "off").lower() not in ("off", "false")
            or host.get("cgroups"),
            "fleet": self.section("fleet"),
        }
        return [part for part, on in wanted.items() if on]

    @cached_property
    def uses_plugin(self) -> bool:
        listed = isinstance(self.suricata, Engine) and self.suricata.listed
        return bool(listed or self.running("offload"))

    @cached_property
    def uses_bans(self) -> bool:
        jails = [] if isinstance(self.fail2ban, Exception) else self.fail2ban
        return (
            "ban" in self.daemon_parts
            or any(is_weir_action(call) for jail in jails for call in jail.actions)
            or os.path.exists(self.folder("state-dir") / "bans.db")
        )
