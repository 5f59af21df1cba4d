"""weir import snort on up to 50,000 rules, beside suricata-update's parser on what it wrote."""

import itertools
import re
import subprocess
from pathlib import Path

from lab import CORPUS, ROOT, WEIR

SIZES = (12_500, 25_000, 50_000)
PYTHON = ROOT / ".cache/venv/bin/python"
PEER = "import sys; from suricata.update import rule; assert rule.parse_file(sys.argv[1])"


def write_rules(path: Path, dialect: int, count: int) -> None:
    """The community rules again and again, with new sids."""
    text = (CORPUS / f"rules/snort{dialect}-community.rules").read_text()
    rules = itertools.cycle(re.findall(r"^(?:# )?(alert .*\n)", text, re.MULTILINE))
    with path.open("w") as file:
        for sid, rule in enumerate(itertools.islice(rules, count), 1):
            file.write(re.sub(r"\bsid:\d+;", f"sid:{sid};", rule))


def cost(*command: str | Path) -> tuple[float, float]:
    """The seconds of CPU, and the peak of memory in MB. A child of ours would inherit our peak."""
    timed = ["time", "-f", "%U %S %M", *command]
    report = subprocess.run(timed, capture_output=True, text=True, check=True).stderr
    user, system, kilobytes = map(float, report.split()[-3:])
    return user + system, kilobytes / 1024


def run(folder: Path) -> str:
    rows = [
        "| Dialect | Rules | Seconds | µs a rule | MB | Times suricata-update's parsing |",
        "|---|--:|--:|--:|--:|--:|",
    ]
    source, output = folder / "snort.rules", folder / "suricata.rules"
    for dialect, count in itertools.product((2, 3), SIZES):
        write_rules(source, dialect, count)
        seconds, memory = cost(WEIR, "import", "snort", source, "-o", output)
        peer, _ = cost(PYTHON, "-c", PEER, output)
        rows.append(
            f"| Snort {dialect} | {count:,} | {seconds:.1f} | {seconds / count * 1e6:.0f} "
            f"| {memory:.0f} | {seconds / peer:.1f} |"
        )
    return "\n".join(rows)
