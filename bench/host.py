"""The host detector against no hook, an empty hook and a baseline of ebpH's shape."""

import json
import re
import subprocess
import time
from collections import defaultdict
from pathlib import Path

from lab import ROOT, WEIR
from lab.net import CPUS

HOOKS, CALLS = ROOT / "build/bench/host-hooks", ROOT / "build/bench/host-calls"
SECONDS = 110
KINDS = ("none", "empty", "baseline", "weir")
COMPILES = 4
COMPILE = """
for turn in $(seq {count}); do
    start=$(date +%s%N)
    cc -O2 -D_GNU_SOURCE -I. -Iplugin -c plugin/parts/host/replay.c -o {folder}/out.o || exit
    printf 'compile\\t%d\\n' $(($(date +%s%N) - start))
done
"""
Samples = dict[str, dict[str, list[float]]]


class Bench:
    """Each hook is attached only while its own turn runs, and watches only that turn's command."""

    def __init__(self, folder: Path) -> None:
        config = folder / "weir.yaml"
        places = {"state-dir": folder, "run-dir": folder, "eve.filename": folder / "eve.json"}
        config.write_text(json.dumps({"weir": places}, default=str))
        self.weir = [str(WEIR), "-c", str(config), "host"]
        self.prefixes = {
            "none": [],
            "empty": [str(HOOKS), "empty"],
            "baseline": [str(HOOKS), "baseline"],
            "weir": [*self.weir, "run", "--"],
        }

    def once(self, kind: str, command: list[str]) -> list[tuple[str, float]]:
        pinned = ["taskset", "-c", str(CPUS[-1]), *command]
        output = subprocess.check_output([*self.prefixes[kind], *pinned], cwd=ROOT, text=True)
        lines = (line.split("\t") for line in output.splitlines())
        return [(name, float(value)) for name, value in lines]

    def total(self, field: str) -> int:
        lines = subprocess.check_output([*self.weir, "profiles", "--json"]).splitlines()
        return sum(json.loads(line)[field] for line in lines)

    def measure(self, command: list[str], seconds: float) -> tuple[Samples, int, int]:
        """The times, with weir's profiles normal, and the calls and starts of one run."""
        subprocess.check_output([*self.weir, "forget", "--all"])
        self.once("weir", command)
        calls, starts = self.total("calls"), self.total("starts")
        self.once("weir", command)
        subprocess.check_output([*self.weir, "normalize", "--all"])
        samples: Samples = defaultdict(lambda: defaultdict(list))
        order, end = list(KINDS), time.monotonic() + seconds
        while time.monotonic() < end:
            for kind in order:
                for name, value in self.once(kind, command):
                    samples[name][kind].append(value)
            order = [*order[1:], order[0]]
        return samples, calls, starts

    def profile_bytes(self) -> int:
        """The size of a value in the kernel's map, which `weir host run` has open."""
        script = "cat /proc/$PPID/fdinfo/* 2>/dev/null; :"
        text = subprocess.check_output([*self.prefixes["weir"], "sh", "-c", script], text=True)
        return max(int(size) for size in re.findall(r"value_size:\s*(\d+)", text))


def typical(values: list[float]) -> float:
    """The lowest tenth: other work on the machine only ever adds time."""
    return sorted(values)[len(values) // 10]


def added(kinds: dict[str, list[float]]) -> list[float]:
    return [typical(kinds[kind]) - typical(kinds["none"]) for kind in KINDS[1:]]


def row(name: str, kinds: dict[str, list[float]]) -> str:
    empty, baseline, weir = added(kinds)
    ratios = [f"{weir / other:.2f}" if other > 0 else "-" for other in (empty, baseline)]
    times = [f"{typical(kinds['none']):,.0f}", *(f"{time:+,.0f}" for time in added(kinds))]
    return f"| {' | '.join([name, *times, *ratios])} |"


def compile_line(kinds: dict[str, list[float]], calls: int, starts: int, table: Samples) -> str:
    """The noise of a whole job can be larger than the hooks' cost, so that is also added up."""
    plain = typical(kinds["none"])
    changes = zip(KINDS[1:], added(kinds), strict=True)
    parts = calls * added(table["stat"])[-1] + starts * added(table["fork, exec"])[-1]
    return (
        f"Compile job, {plain / 1e6:.0f} ms, {len(kinds['none'])} times each: "
        f"{', '.join(f'{kind} {change / plain:+.2%}' for kind, change in changes)}. "
        f"Its {calls:,} calls and {starts} starts, at weir's prices for stat and exec, "
        f"come to {parts / plain:.2%}."
    )


def run(folder: Path) -> str:
    bench = Bench(folder)
    table, _, _ = bench.measure([str(CALLS)], SECONDS / 2)
    script = COMPILE.format(folder=folder, count=COMPILES)
    job, calls, starts = bench.measure(["sh", "-c", script], SECONDS / 2)
    return "\n".join(
        [
            "| ns | No hook | Empty hook | ebpH's shape | weir | weir / empty | weir / ebpH's |",
            "|---|--:|--:|--:|--:|--:|--:|",
            *(row(name, kinds) for name, kinds in table.items()),
            "",
            compile_line(job["compile"], calls // COMPILES, starts // COMPILES, table),
            f"A profile takes {bench.profile_bytes():,} bytes.",
        ]
    )
