"""Gives a run copies of the datasets' state files, which Suricata overwrites when it ends."""

import glob
import os
import re
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path

from weir.errors import WeirError

KEYWORD = re.compile(r"[(;]\s*dataset\s*:([^;]*)", re.I)
SAVED = re.compile(r",\s*(?:state|save) \s*([^,]*)")


def rule_files(settings: dict[str, str], only: str | None) -> list[Path]:
    folder = Path(settings.get("default-rule-path", ""))
    listed = [folder / value for name, value in settings.items() if name.startswith("rule-files.")]
    patterns = [only] if only else map(str, listed)
    return [Path(name) for pattern in patterns for name in glob.glob(pattern)]


def saved_by(rules: Path) -> Iterator[str]:
    text = re.sub(r"\\\s*\n", "", os.fsdecode(rules.read_bytes())) if rules.is_file() else ""
    for line in text.split("\n"):
        if "dataset" in line.lower() and not line.lstrip().startswith("#"):
            for options in KEYWORD.findall(line):
                yield from SAVED.findall(options.strip())


def default_folder(program: str) -> str:
    info = subprocess.run([program, "--build-info"], capture_output=True, text=True, check=False)
    match = re.search(r"--localstatedir +(.*)", info.stdout)
    return f"{match[1] if match else '/var'}/lib/suricata/data"


class Datasets:
    def __init__(self, program: str, settings: dict[str, str], rules: str | None) -> None:
        self.settings = settings
        self.live = Path(settings.get("default-data-dir") or default_folder(program)).absolute()
        self.of_rules: set[str] = set()
        for path in rule_files(settings, rules):
            for name in saved_by(path):
                self._add(path, name)

    def _is_on(self, name: str, default: str) -> bool:
        value = self.settings.get(f"datasets.rules.{name}", default)
        return value.lower() in ("yes", "true", "on", "1")

    def _add(self, rules: Path, name: str) -> None:
        if not Path(name).is_absolute() and ".." not in Path(name).parts:
            self.of_rules.add(name)
        elif self._is_on("allow-absolute-filenames", "no") and self._is_on("allow-write", "yes"):
            raise WeirError(
                f"{rules}: a rule saves its dataset to {name}, which this check would overwrite; "
                "name a file in the data directory, or leave such rules out with "
                "--set datasets.rules.allow-write=no"
            )

    def _copy(self, name: str, folder: Path) -> Path:
        source = Path(os.path.normpath(self.live / name))
        if source.is_relative_to(self.live):
            copy = folder / "data" / source.relative_to(self.live)
        else:
            copy = folder / "other-data" / source.relative_to(source.anchor)
        copy.parent.mkdir(parents=True, exist_ok=True)
        if source.is_file():
            shutil.copyfile(source, copy)
        return copy

    def isolate(self, folder: Path) -> list[str]:
        """Make the copies, and return the settings that lead to those outside folder/data."""
        (folder / "data").mkdir()
        changes = []
        for name in self.of_rules:
            self._copy(name, folder)
        for name, value in self.settings.items():
            if re.fullmatch(r"datasets\..+\.state", name):
                changes.append(f"{name}={self._copy(value, folder)}")
            elif re.fullmatch(r"datasets\..+\.load", name) and (self.live / value).exists():
                changes.append(f"{name}={self.live / value}")
        return changes
