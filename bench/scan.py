"""The scan alone, against the paper's layout."""

import random
import statistics
import subprocess
from pathlib import Path

import contents
from lab import ROOT
from lab.traffic import prose
from rig import table

PACKETS = 2000
PAYLOAD = 1440
PATTERNS = 1556


def run(folder: Path) -> str:
    rng = random.Random(1)
    payloads = {"random bytes": rng.randbytes(PACKETS * PAYLOAD), "text": prose(PACKETS * PAYLOAD)}
    cuts = sorted({contents.longest(rule)[:8] for rule in contents.raw_rules()})
    # A match would end either scan early.
    absent = [cut for cut in cuts if not any(cut in data for data in payloads.values())]
    chosen = rng.sample(absent, PATTERNS)
    (folder / "patterns").write_bytes(b"".join(bytes([len(cut)]) + cut for cut in chosen))

    rows = []
    for name, data in payloads.items():
        (folder / "payloads").write_bytes(data)
        command = [ROOT / "build/bench/scan", folder / "patterns", folder / "payloads"]
        rounds = [line.split() for line in subprocess.check_output(command).splitlines()]
        paper, matched, weir, given_up = (
            statistics.median(map(float, column)) for column in zip(*rounds, strict=True)
        )
        if matched:
            raise RuntimeError(f"a pattern matches in the {name}")
        # weir passes a packet that would cost too much, which must not flatter its time.
        weir += given_up * paper
        figures = [f"{paper / 1000:.2f}", f"{weir / 1000:.2f}", f"{paper / weir:.1f}x"]
        rows.append([name, *figures, f"{given_up:.0%}"])
    return table(["Payload", "Paper's layout, us", "weir, us", "Ratio", "Given up"], rows)
