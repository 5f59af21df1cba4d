"""Runs `weir verify`."""

import json
import subprocess
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from lab import WEIR, Record
from lab.suricata import QUICK_START, Settings, Suricata
from weir import eve

# The most that Suricata takes, in microseconds. A run that is kept waiting for longer alerts.
PATIENT = {"app-layer.protocols.http.libhtp.default-config.decompression-time-limit": 999_999}


@dataclass
class Verdict:
    status: int
    lines: list[Record]
    stderr: str
    folder: Path

    @property
    def summary(self) -> Record:
        assert self.lines, self.stderr
        return self.lines[-1]

    @property
    def counters(self) -> Record:
        return dict(self.summary["counters"])

    @property
    def differences(self) -> list[Record]:
        return self.lines[:-1]

    def records(self, event_type: str, run: str = "weir-1") -> list[Record]:
        records = eve.read((self.folder / run).glob("eve-*.json"))
        return [record for record in records if record["event_type"] == event_type]

    def sids(self, run: str = "weir-1") -> Counter[int]:
        return Counter(alert["alert"]["signature_id"] for alert in self.records("alert", run))

    def assert_same(self) -> None:
        assert self.summary["same"], [describe(item) for item in self.differences[:8]]
        assert self.summary["unstable"] == []
        assert self.status == 0


def describe(difference: Record) -> str:
    record = difference["stock"] or difference["weir"]
    return str(eve.Difference(eve.subject(record), difference["stock"], difference["weir"]))


def verify(
    suricata: Suricata,
    folder: Path,
    capture: Path,
    rules: Iterable[Path],
    settings: Settings | None = None,
    plugin: Path | None = None,
    options: Iterable[str] = (),
) -> Verdict:
    config = suricata.configure(folder, rules, {**QUICK_START, **PATIENT, **(settings or {})})
    command: list[str | Path] = [
        WEIR,
        "verify",
        "-c",
        config,
        "-r",
        capture,
        "--json",
        "--keep",
        folder / "runs",
    ]
    command += ["--suricata", suricata.program, "--plugin", plugin or suricata.plugin, *options]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    lines = [json.loads(line) for line in done.stdout.splitlines()]
    return Verdict(done.returncode, lines, done.stderr, folder / "runs")
