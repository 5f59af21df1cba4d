"""libweirlog alone: the CPU of SEQPACKET beside that of shared memory, and a message's delay."""

import statistics
import subprocess
from pathlib import Path

from lab import ROOT
from rig import table

ROUNDS = 5
WAYS = ("socket", "memory", "unbatched")
# Messages a second (0 for no limit), whether the writer formats each one, and how many are sent.
LOADS = [
    (100_000, "ready", 40_000),
    (1_000_000, "ready", 400_000),
    (0, "formatted", 1_500_000),
    (0, "ready", 10_000_000),
]
UNBATCHED_COUNT = 40_000


def send(folder: Path, way: str, readers: int, count: int, rate: int, content: str) -> list[float]:
    words = [ROOT / "build/bench/transport", way, readers, count, rate, content, folder]
    return [float(word) for word in subprocess.check_output(list(map(str, words))).split()]


def cost_row(folder: Path, readers: int, rate: int, content: str, count: int) -> list[str]:
    costs: dict[str, list[float]] = {way: [] for way in WAYS}
    rates = []
    for _ in range(ROUNDS):
        for way in WAYS:
            sent = UNBATCHED_COUNT if way == "unbatched" else count
            cpu, seconds = send(folder, way, readers, sent, rate, content)
            costs[way].append(1e9 * cpu / sent)
            if way == "socket":
                rates.append(sent / seconds)
    socket, memory, unbatched = (statistics.median(costs[way]) for way in WAYS)
    speed = f"{statistics.median(rates) / 1e6:.1f}" + ("" if rate else " (no limit)")
    figures = [f"{socket:.0f}", f"{memory:.0f}", f"{socket / memory:.2f}", f"{unbatched:,.0f}"]
    return [speed, content, str(readers), *figures]


def delay_row(folder: Path, way: str) -> list[str]:
    row = [way]
    for rate in (200, 7000):
        delays = send(folder, way, 1, 2 * rate, rate, "timed")[:-2]
        cuts = statistics.quantiles(delays, n=100)
        row.append(f"{1000 * cuts[49]:.2f} / {1000 * cuts[98]:.2f}")
    return row


def run(folder: Path) -> str:
    header = ["Million messages a second", "Text", "Readers", "Socket, ns", "Shared memory, ns"]
    costs = table(
        [*header, "Ratio", "Unbatched, ns"],
        [cost_row(folder, readers, *load) for load in LOADS for readers in (1, 2)],
    )
    delays = table(
        ["Delay in ms, median / 99%", "A lone message", "At 7,000 a second"],
        [delay_row(folder, way) for way in WAYS[:2]],
    )
    return f"{costs}\n\n{delays}"
