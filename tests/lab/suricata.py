"""Debian's Suricata with its default configuration, as `make engines` unpacks it."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from lab import ROOT
from lab.net import CPUS

Settings = Mapping[str, object]
OWN_RULES = ROOT / "rules/weir.rules"
MARKER_SID = 1901001
QUICK_START: dict[str, object] = {
    # Hyperscan takes most of a minute to compile ET Open, and finds the same.
    "mpm-algo": "ac-ks",
    "spm-algo": "bm",
    # Linux may hold a CPU for 0.15 s to clear the default's map, and stall another test's sensor.
    "weir.offload.max-flows": 2048,
}
TWO_WORKERS = {"threading.detect-thread-ratio": 2 / len(CPUS)}


def write_rules(folder: Path, *rules: str) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / "test.rules"
    path.write_text("\n".join(rules) + "\n")
    return path


@dataclass(frozen=True)
class Suricata:
    series: int

    @property
    def program(self) -> Path:
        return ROOT / f".cache/suricata-{self.series}/bin/suricata"

    @property
    def plugin(self) -> Path:
        return ROOT / f"build/{self.series}/weir.so"

    @property
    def etc(self) -> Path:
        return ROOT / f".cache/suricata-{self.series}/root/etc/suricata"

    @property
    def event_rules(self) -> list[Path]:
        return sorted(self.etc.glob("rules/*-events.rules"))

    def configure(self, folder: Path, rules: Iterable[Path], settings: Settings) -> Path:
        """Write Debian's suricata.yaml with its paths moved and these dotted settings added."""
        folder.mkdir(parents=True, exist_ok=True)
        own: dict[str, object] = {
            "default-log-dir": folder,
            "rule-files": list(rules),
            "classification-file": self.etc / "classification.config",
            "reference-config-file": self.etc / "reference.config",
            "threshold-file": self.etc / "threshold.config",
            "unix-command.enabled": "no",
            "detect.sgh-mpm-caching": "no",
            "weir.run-dir": folder / "run",
        }
        lines = [
            f"{name}: {json.dumps(value, default=str)}"
            for name, value in {**own, **settings}.items()
        ]
        path = folder / "suricata.yaml"
        path.write_text((self.etc / "suricata.yaml").read_text() + "\n".join(["", *lines, ""]))
        return path
