"""Runs Suricata on a capture with the user's configuration, but away from its live files."""

import argparse
import json
import re
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from weir.errors import WeirError

OUTPUT_SETTING = re.compile(r"outputs\.(\d+)\.([^.]+)\.enabled")
TRUE = ("yes", "true", "on", "1")
# For a configuration without EVE output.
EVE_TYPES = ("alert", "anomaly", "http", "dns", "tls", "files", "smtp", "ssh", "smb", "flow")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-c", dest="config", metavar="YAML", required=True, help="suricata.yaml")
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
    parser.add_argument("--json", action="store_true", help="print one object a line")


@dataclass
class Run:
    folder: Path

    @property
    def eve_files(self) -> list[Path]:
        return sorted(self.folder.glob("eve-*.json"))

    @property
    def complaints(self) -> str:
        text = (self.folder / "console").read_text(errors="replace")
        lines = text.splitlines()
        telling = [line for line in lines if re.search(r"^E:|Error|Failed to open", line)]
        return " / ".join(telling[:3] or lines[-3:])

    @property
    def report(self) -> dict[str, Any]:
        """The plugin's status at the end."""
        try:
            status: dict[str, Any] = json.loads((self.folder / "report.json").read_text())
        except FileNotFoundError:
            return {"active": False, "reason": f"weir.so did not load: {self.complaints}"}
        return status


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
        if options.rules:
            self.command += ["-S", options.rules]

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

    def _outputs(self, folder: Path) -> list[str]:
        """Point each output at the folder, and turn off those that lead elsewhere."""
        changes = []
        numbers = [-1]
        has_eve = False
        addition = ""
        for name, value in self.settings.items():
            if not (match := OUTPUT_SETTING.fullmatch(name)):
                continue
            number, kind = match.groups()
            prefix = name.removesuffix(".enabled")
            numbers.append(int(number))
            if value.lower() not in TRUE:
                continue
            if kind == "eve-log":
                has_eve = True
                changes += [f"{prefix}.filetype=regular", f"{prefix}.threaded=no"]
                changes += [f"{prefix}.filename=eve-{number}.json"]
                if f"{prefix}.prefix" in self.settings:
                    changes += [f"{prefix}.prefix= "]
            elif kind in ("pcap-log", "tcp-data", "file-store", "lua"):
                # These stay on because they change what Suricata or weir does.
                changes += [f"{prefix}.dir={folder}", f"{prefix}.filename={kind}"]
            else:
                changes += [f"{name}=no"]
        if not has_eve:
            entry = f"outputs.{max(numbers) + 1}"
            eve = {"enabled": "yes", "filename": "eve-0.json", "types": EVE_TYPES}
            changes += [f"{entry}=eve-log"]
            addition = f"{entry}.eve-log: {json.dumps(eve)}\n"
        # --set cannot make a list.
        (folder / "more.yaml").write_text(f"%YAML 1.1\n---\n{addition}")
        return changes

    def _isolation(self, folder: Path) -> list[str]:
        changes = ["unix-command.enabled=no", "security.landlock.enabled=no"]
        changes += [f"pid-file={folder}/pid", "pcap-file.delete-when-done=no"]
        for name in self.settings:
            if match := re.fullmatch(r"logging\.outputs\.\d+\.(\w+)\.enabled", name):
                changes += [f"{name}={'yes' if match[1] == 'console' else 'no'}"]
            elif name in ("run-as.user", "run-as.group"):
                changes += [f"{name}=root"]
        return changes + self._outputs(folder)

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
            changes += weir
        command = [*self.command, "-r", str(capture), "-l", str(folder), "--no-random"]
        command += [
            "--runmode",
            "single",
            "--include",
            f"{folder}/more.yaml",
            *self._overrides(changes),
        ]
        with (folder / "console").open("w") as console:
            status = subprocess.run(command, stdout=console, stderr=console, check=False).returncode
        run = Run(folder)
        if status or re.search(
            r"^(E|Error): pcap", (folder / "console").read_text("latin-1"), re.M
        ):
            raise WeirError(f"Suricata failed: {run.complaints}")
        return run
