"""Runs Suricata on a capture with the user's configuration, but away from its live files."""

import argparse
import json
import re
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from weir.datasets import Datasets
from weir.errors import WeirError

SURICATA_YAML = "/etc/suricata/suricata.yaml"
CAPTURE_MAGIC = [bytes.fromhex(magic) for magic in ("a1b2c3d4", "a1b23c4d", "a1b2cd34", "0a0d0d0a")]
OUTPUT_SETTING = re.compile(r"outputs\.(\d+)\.([^.]+)\.enabled")
TRUE = ("yes", "true", "on", "1")
EVE_TYPE = re.compile(r"(outputs\.\d+\.eve-log)\.types\.\d+")
CAPTURE_ERROR = re.compile(r"^(?:E|Error): pcap.*", re.M)
# libpcap's words for a file that ends within a packet.
CUT = re.compile(r"truncated (pcapng )?dump file")
# Suricata says this of a capture that it cannot start on, and then waits for a minute.
GIVEN_UP = b"pcap file reader thread failed to initialize"
# For a configuration without EVE output.
EVE_TYPES = ("alert", "anomaly", "http", "dns", "tls", "files", "smtp", "ssh", "smb", "flow")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-c", dest="config", metavar="YAML", default=SURICATA_YAML, help=f"default: {SURICATA_YAML}"
    )
    parser.add_argument("-S", dest="rules", metavar="RULES", help="load only these rules")
    parser.add_argument(
        "--set",
        dest="settings",
        metavar="NAME=VALUE",
        action="append",
        default=[],
        help="override a setting, as for suricata",
    )
    parser.add_argument(
        "--suricata", metavar="PROGRAM", default="suricata", help="default: on PATH"
    )
    parser.add_argument(
        "--plugin", metavar="FILE", help="default: the weir.so in YAML, else the one beside weir"
    )
    parser.add_argument(
        "--simulate-ips",
        action="store_true",
        help="run Suricata in IPS mode, and weir as with offload.inline",
    )
    parser.add_argument("--json", action="store_true", help="print one object a line")


def check_capture(path: Path) -> None:
    with path.open("rb") as file:
        magic = file.read(4)
    if magic not in CAPTURE_MAGIC and magic[::-1] not in CAPTURE_MAGIC:
        advice = "; unpack it first" if magic.startswith(b"\x1f\x8b") else ""
        raise WeirError(f"{path}: not a pcap or pcapng file{advice}")


@dataclass
class Run:
    folder: Path

    @property
    def eve_files(self) -> list[Path]:
        return sorted(self.folder.glob("eve-*.json"))

    @property
    def console(self) -> str:
        return (self.folder / "console").read_text(errors="replace")

    @property
    def complaints(self) -> str:
        lines = self.console.splitlines()
        telling = [
            line for line in lines if re.search(r"^E:|Error|Failed to open|usable build", line)
        ]
        return " / ".join(telling[:3] or lines[-3:])

    @property
    def capture_errors(self) -> list[str]:
        return CAPTURE_ERROR.findall(self.console)

    @property
    def cut(self) -> bool:
        """Whether the capture ends within a packet. Suricata has read those before it."""
        return any(map(CUT.search, self.capture_errors))

    @property
    def report(self) -> dict[str, Any]:
        """The plugin's status at the end."""
        try:
            status: dict[str, Any] = json.loads((self.folder / "report.json").read_text())
        except FileNotFoundError:
            reason = f"weir.so did not load: {self.complaints}"
            return {"active": False, "reason": reason, "reason_code": "not-loaded"}
        return status


def quote(text: str) -> str:
    """YAML has no surrogate pairs, as which JSON would escape some characters."""
    return json.dumps(text, ensure_ascii=False)


def execute(command: list[str], log: Path) -> int:
    with (
        log.open("wb") as console,
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as process,
    ):
        for line in process.stdout or ():
            console.write(line)
            if GIVEN_UP in line:
                process.kill()
    return process.returncode


def capture_ports(settings: dict[str, str]) -> dict[str, dict[str, str]]:
    """Each AF_PACKET interface's settings, with those of `default`."""
    numbered: dict[str, dict[str, str]] = {}
    for name, value in settings.items():
        if match := re.fullmatch(r"af-packet\.(\d+)\.(.+)", name):
            numbered.setdefault(match[1], {})[match[2]] = value
    ports = {port["interface"]: port for port in numbered.values() if "interface" in port}
    default = ports.pop("default", {})
    return {name: default | port for name, port in ports.items()}


class Engine:
    def __init__(self, home: Path, options: argparse.Namespace) -> None:
        program = shutil.which(options.suricata)
        if not program:
            raise WeirError(f"{options.suricata} was not found; name it with --suricata")
        for path in (options.config, options.rules, options.plugin):
            if path:
                Path(path).open("rb").close()
        self.command = [program, "-c", options.config, *self._overrides(options.settings)]
        self.settings = self._dump()
        self.overridden = {setting.partition("=")[0].strip() for setting in options.settings}
        self.datasets = Datasets(program, self.settings, options.rules)
        if options.rules:
            self.command += ["-S", options.rules]
        self.ips = getattr(options, "simulate_ips", False)
        if self.ips:
            self.command.append("--simulate-ips")

        self.plugins = [name for name in self.settings if re.fullmatch(r"plugins\.\d+", name)]
        self.listed = [name for name in self.plugins if self._is_weir(Path(self.settings[name]))]
        default = self.settings[self.listed[0]] if self.listed else home / "weir.so"
        self.plugin = Path(options.plugin or default).absolute()

    @staticmethod
    def _is_weir(path: Path) -> bool:
        return path.match("weir*.so") or (path / "weir.so").exists()

    @staticmethod
    def _overrides(settings: list[str]) -> list[str]:
        return [word for setting in settings for word in ("--set", setting)]

    def _dump(self) -> dict[str, str]:
        done = subprocess.run(
            [*self.command, "--dump-config"], capture_output=True, errors="replace", check=False
        )
        if done.returncode:
            raise WeirError(f"Suricata cannot read its configuration: {done.stderr.strip()[:500]}")
        pairs = (line.partition(" = ") for line in done.stdout.splitlines())
        return {name: value for name, _, value in pairs if value and value != "(null)"}

    def _eve_types(self) -> dict[str, str]:
        """The types of record that some EVE output writes, each with the prefix of its settings."""
        return {
            value: f"{name}.{value}"
            for name, value in self.settings.items()
            if (match := EVE_TYPE.fullmatch(name))
            and self.settings.get(f"{match[1]}.enabled", "no").lower() in TRUE
            and self.settings.get(f"{name}.{value}.enabled", "yes").lower() in TRUE
        }

    def _own_eve(self) -> list[str]:
        """Add an EVE output if alerts, or any dropped packet, would otherwise go uncompared."""
        prefixes = self._eve_types()
        types = prefixes.keys() - {"stats"}
        added: list[object] = [] if "alert" in types else ["alert"] if types else [*EVE_TYPES]
        changes = []
        # Suricata allows only one log of drops.
        if self.ips and "drop" in types:
            changes.append(f"{prefixes['drop']}.flows=all")
        elif self.ips:
            added.append({"drop": {"alerts": "yes", "flows": "all"}})
        if not added:
            return changes
        entries = (re.match(r"outputs\.(\d+)", name) for name in self.settings)
        number = max((int(entry[1]) for entry in entries if entry), default=-1) + 1
        eve = f"outputs.{number}.eve-log"
        changes += [f"outputs.{number}=eve-log", f"{eve}.enabled=yes"]
        changes += [f"{eve}.filename=eve-{number}.json"]
        return [*changes, f"{eve}.types={json.dumps(added)}"]

    def _outputs(self, folder: Path) -> list[str]:
        """Point each output at the folder, and turn off those that lead elsewhere."""
        changes = []
        for name, value in self.settings.items():
            if not (match := OUTPUT_SETTING.fullmatch(name)) or value.lower() not in TRUE:
                continue
            number, kind = match.groups()
            prefix = name.removesuffix(".enabled")
            if kind == "eve-log":
                changes += [f"{prefix}.filetype=regular", f"{prefix}.threaded=no"]
                changes += [f"{prefix}.filename=eve-{number}.json"]
                if f"{prefix}.prefix" in self.settings:
                    changes += [f"{prefix}.prefix= "]
            elif kind in ("pcap-log", "tcp-data", "file-store", "lua"):
                # These stay on because they change what Suricata or weir does.
                changes += [f"{prefix}.dir={folder}", f"{prefix}.filename={kind}"]
            else:
                changes += [f"{name}=no"]
        return changes + self._own_eve()

    def _isolation(self, folder: Path) -> list[str]:
        changes = ["unix-command.enabled=no", "security.landlock.enabled=no"]
        changes += [f"pid-file={folder}/pid", "pcap-file.delete-when-done=no"]
        for name in self.settings:
            if match := re.fullmatch(r"logging\.outputs\.\d+\.(\w+)\.enabled", name):
                changes += [f"{name}={'yes' if match[1] == 'console' else 'no'}"]
            elif name in ("run-as.user", "run-as.group"):
                changes += [f"{name}=root"]
        # The runs of one check share the matcher's cache.
        changes += [f"detect.sgh-mpm-caching-path={folder.parent}/cache"]
        return changes + self.datasets.isolate(folder) + self._outputs(folder)

    def _apply(self, changes: list[str], path: Path) -> list[str]:
        """Arguments that make these changes, and no other, to the resolved configuration.

        --set would make each parent of its name final, and an include that redefines one would
        then be merged with what it should replace. So the changes go in a file that is read last.
        """
        lines = ["%YAML 1.1", "---"]
        forced = []
        for change in changes:
            name, _, value = change.partition("=")
            # No file overrides the user's --set, and YAML cannot hold every path.
            if name in self.overridden or not change.isprintable():
                forced.append(change)
            else:
                lines.append(f"{quote(name)}: {value if name.endswith('.types') else quote(value)}")
        path.write_text("\n".join([*lines, ""]), encoding="utf-8")
        return ["--include", str(path), *self._overrides(forced)]

    def run(self, folder: Path, capture: Path, weir: list[str] | None) -> Run:
        """Run without the plugin or, given its settings, with it."""
        empty = folder / "no-plugins"
        empty.mkdir(parents=True)
        plugins = dict.fromkeys(self.listed, empty)
        if weir is not None:
            plugins[self.listed[0] if self.listed else f"plugins.{len(self.plugins)}"] = self.plugin
        changes = self._isolation(folder) + [f"{name}={path}" for name, path in plugins.items()]
        if weir is not None:
            changes += ["weir.offload.offline=yes", f"weir.offload.report={folder}/report.json"]
            changes += ["weir.offload.inline=yes", *weir] if self.ips else weir
        command = [*self.command, "-r", str(capture), "-l", str(folder), "--no-random"]
        command += ["--data-dir", str(folder / "data")]
        command += ["--runmode", "single", *self._apply(changes, folder / "changes.yaml")]
        run = Run(folder)
        status = execute(command, folder / "console")
        if errors := [line for line in run.capture_errors if status or not CUT.search(line)]:
            raise WeirError(f"Suricata cannot read {capture}: {errors[0]}")
        if status:
            raise WeirError(f"Suricata failed: {run.complaints}")
        return run
