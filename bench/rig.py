"""Sensors side by side, each of which is given the same packets in turn."""

import os
import time
from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from lab import ROOT, net
from lab.sensor import Sensor, timeless
from lab.suricata import Settings, Suricata
from weir import eve

BPF_ENABLE_STATS = 32
HYPERSCAN_CACHE = ROOT / ".cache/hyperscan"


@dataclass
class Cost:
    """Nanoseconds, with what the sensor uses when idle taken off."""

    suricata: float
    bpf: float
    packets: int
    skipped: int
    alerts: int

    @property
    def total(self) -> float:
        return self.suricata + self.bpf

    @property
    def share(self) -> float:
        return self.skipped / self.packets


def time_programs(cleanup: ExitStack) -> None:
    timing = net.bpf(BPF_ENABLE_STATS, "I", 0)[0]
    cleanup.callback(os.close, timing)


class Rig:
    def __init__(self, cleanup: ExitStack, folder: Path, series: int = 8) -> None:
        self.folder, self.suricata = folder, Suricata(series)
        # The kernel does the sensor's BPF work on the sender's CPU, so nothing counts twice.
        self.sender, self.host = net.Host(cleanup, net.CPUS[0]), net.Host(cleanup, net.CPUS[-1])
        self.sensors: dict[str, Sensor] = {}
        self.idle: dict[str, float] = {}
        time_programs(cleanup)

    def add(
        self,
        name: str,
        rules: Iterable[Path],
        attach: str | None,
        settings: Settings | None = None,
        mtu: int = 1500,
    ) -> Sensor:
        link = net.add_tap(self.sender, self.host, mtu)
        cache = {"detect.sgh-mpm-caching": "yes", "detect.sgh-mpm-caching-path": HYPERSCAN_CACHE}
        sensor = Sensor(self.suricata, self.host, self.folder / link, link)
        sensor.start(rules, attach, {**cache, **(settings or {})}, {"threads": 1})
        self.sensors[name] = sensor.ready()
        return sensor

    def play_rounds(self, captures: Iterable[Path], pace: str = "--mbps 1000") -> dict[str, Cost]:
        """Return each sensor's round of median cost."""
        rounds = [self.play_all(capture, turn, pace) for turn, capture in enumerate(captures)]
        return {
            name: sorted((costs[name] for costs in rounds), key=lambda cost: cost.total)[
                len(rounds) // 2
            ]
            for name in self.sensors
        }

    def measure_idle(self, seconds: float = 4) -> None:
        """Note each sensor's nanoseconds of CPU for each idle second."""
        time.sleep(1)
        before = {name: sensor.cpu_ns() for name, sensor in self.sensors.items()}
        time.sleep(seconds)
        for name, sensor in self.sensors.items():
            self.idle[name] = (sensor.cpu_ns() - before[name]) / seconds

    def play(self, name: str, capture: Path, pace: str = "--mbps 1000") -> Cost:
        sensor = self.sensors[name]
        skipped, alerts, bpf = sensor.counter(), sensor.alerts(), sensor.bpf_ns()
        cpu, started = sensor.cpu_ns(), time.monotonic()
        sent = self.sender.run(f"tcpreplay --no-flow-stats -K {pace} -i {sensor.link} {capture}")
        sensor.drain()
        return Cost(
            suricata=sensor.cpu_ns() - cpu - self.idle[name] * (time.monotonic() - started),
            bpf=sensor.bpf_ns() - bpf,
            packets=int(sent.split("Successful packets:")[1].split()[0]),
            skipped=sensor.counter() - skipped,
            alerts=sensor.alerts() - alerts,
        )

    def play_all(self, capture: Path, turn: int = 0, pace: str = "--mbps 1000") -> dict[str, Cost]:
        """Give the capture to each sensor, starting with another one at each turn."""
        names = list(self.sensors)
        turn %= len(names)
        return {name: self.play(name, capture, pace) for name in names[turn:] + names[:turn]}

    def finish(self) -> dict[str, eve.Output]:
        """Stop the sensors and return their output. A run that dropped packets is no result."""
        for name, sensor in self.sensors.items():
            sensor.finish()
            if drops := sensor.stats()["capture"]["kernel_drops"]:
                raise RuntimeError(f"{name} dropped {drops} packets")
        return {
            name: eve.collect(eve.read([sensor.eve]), timeless)
            for name, sensor in self.sensors.items()
        }


def require_same(stock: eve.Output, ours: eve.Output) -> None:
    if differences := eve.compare([stock], [ours]):
        raise RuntimeError("weir's output differs:\n" + "\n".join(map(str, differences[:20])))


def table(header: list[str], rows: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    lines = [header, ["-" * width for width in widths], *rows]
    return "\n".join(
        "| "
        + " | ".join(cell.ljust(width) for cell, width in zip(line, widths, strict=True))
        + " |"
        for line in lines
    )
