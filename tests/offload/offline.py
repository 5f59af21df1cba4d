"""Runs `weir verify`."""

import json
import subprocess
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from lab import ROOT, WEIR
from weir import eve

OWN_RULES = ROOT / "rules/weir.rules"
MARKER_SID = 1901001
# Hyperscan takes most of a minute to compile ET Open, and finds the same.
QUICK_START = {"mpm-algo": "ac-ks", "spm-algo": "bm"}


@dataclass
class Verdict:
    status: int
    lines: list
    stderr: str
    folder: Path

    @property
    def summary(self):
        assert self.lines, self.stderr
        return self.lines[-1]

    @property
    def counters(self):
        return self.summary["counters"]

    @property
    def differences(self):
        return self.lines[:-1]

    def records(self, event_type, run="weir-1"):
        records = eve.read((self.folder / run).glob("eve-*.json"))
        return [record for record in records if record["event_type"] == event_type]

    def sids(self, run="weir-1"):
        return Counter(alert["alert"]["signature_id"] for alert in self.records("alert", run))

    def assert_same(self):
        assert self.summary["same"], [describe(item) for item in self.differences[:8]]
        assert self.summary["unstable"] == []
        assert self.status == 0


def describe(difference):
    record = difference["stock"] or difference["weir"]
    return str(eve.Difference(eve.subject(record), difference["stock"], difference["weir"]))


def write_rules(folder, *rules):
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / "test.rules"
    path.write_text("\n".join(rules) + "\n")
    return path


def verify(suricata, folder, capture, rules, settings=None, plugin=None):
    config = suricata.configure(folder, rules, {**QUICK_START, **(settings or {})})
    command = [WEIR, "verify", "-c", config, "-r", capture, "--json", "--keep", folder / "runs"]
    command += ["--suricata", suricata.program, "--plugin", plugin or suricata.plugin]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    lines = [json.loads(line) for line in done.stdout.splitlines()]
    return Verdict(done.returncode, lines, done.stderr, folder / "runs")
