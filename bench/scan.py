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
        paper, weir = (statistics.median(map(float, times)) for times in zip(*rounds, strict=True))
        rows.append([name, f"{paper / 1000:.2f}", f"{weir / 1000:.2f}", f"{paper / weir:.1f}x"])
    return table(["Payload", "Paper's layout, us", "weir, us", "Ratio"], rows)
