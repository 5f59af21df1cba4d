"""Sensors side by side, each of which is given the same packets in turn."""

import itertools
import os
import time
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

import captures
from lab import ROOT, net
from lab.sensor import Sensor, timeless
from lab.suricata import Settings, Suricata
from weir import eve

BPF_ENABLE_STATS = 32
HYPERSCAN_CACHE = ROOT / ".cache/hyperscan"
PLAY = ROOT / "build/bench/play"
BYPASS = {"stream.bypass": "yes", "app-layer.protocols.tls.encryption-handling": "bypass"}
GIGABIT = "1000mbps"
# The worker and the recycler end flows. The other threads' idle work would drown that.
ENDING_THREADS = ("W#", "FR#")


@dataclass
class Cost:
    """Nanoseconds, with what the sensor uses when idle taken off."""

    suricata: float
    bpf: float
    receiving: float  # the kernel's receive path, BPF included, and at first the sending too
    packets: int
    skipped: int
    alerts: int
    ending: float = 0  # on ending earlier flows since the sensor's last play; not in the total

    @property
    def total(self) -> float:
        return self.suricata + self.bpf

    @property
    def whole(self) -> float:
        return self.suricata + self.receiving

    @property
    def share(self) -> float:
        return self.skipped / self.packets


@dataclass
class Setup:
    attach: str | None = None
    settings: Settings = field(default_factory=dict)
    capture: Settings = field(default_factory=dict)


class Meter:
    """The CPU time of a sensor's threads, or of some kinds of them, less what they use idle."""

    def __init__(self, sensor: Sensor, *kinds: str) -> None:
        self.sensor, self.kinds = sensor, kinds
        self.idle = 0.0  # nanoseconds a second
        self.start()

    def start(self) -> None:
        self.cpu, self.started = self.sensor.cpu_ns(*self.kinds), time.monotonic()

    def read(self) -> float:
        used = self.sensor.cpu_ns(*self.kinds) - self.cpu
        return used - self.idle * (time.monotonic() - self.started)

    def note_idle(self) -> None:
        """For a sensor that has had no traffic since the start."""
        self.idle += self.read() / (time.monotonic() - self.started)


def median_round(rounds: list[dict[str, Cost]]) -> dict[str, Cost]:
    """Each sensor's round of median cost."""
    return {
        name: sorted((costs[name] for costs in rounds), key=lambda cost: cost.total)[
            len(rounds) // 2
        ]
        for name in sorted(rounds[0])
    }


def time_programs(cleanup: ExitStack) -> None:
    timing = net.bpf(BPF_ENABLE_STATS, "I", 0)[0]
    cleanup.callback(os.close, timing)


class Rig:
    def __init__(self, cleanup: ExitStack, folder: Path, series: int = 8) -> None:
        self.folder, self.suricata = folder, Suricata(series)
        # The kernel does the sensor's BPF work on the sender's CPU, so nothing counts twice.
        self.sender, self.host = net.Host(cleanup, net.CPUS[0]), net.Host(cleanup, net.CPUS[-1])
        self.sensors: dict[str, Sensor] = {}
        self.meters: dict[str, Meter] = {}
        self.ending_meters: dict[str, Meter] = {}
        self.clients = itertools.count(1)
        self.unheard = net.add_tap(self.sender, self.host)
        time_programs(cleanup)

    def add_all(self, rules: list[Path], setups: dict[str, Setup], mtu: int = 1500) -> None:
        """Start the sensors side by side on all CPUs, and then move them to their own."""
        cache = {"detect.sgh-mpm-caching": "yes", "detect.sgh-mpm-caching-path": HYPERSCAN_CACHE}
        for name, setup in setups.items():
            link = net.add_tap(self.sender, self.host, mtu)
            sensor = self.sensors[name] = Sensor(self.suricata, self.host, self.folder / link, link)
            filled = any(HYPERSCAN_CACHE.glob("*"))
            settings, capture = {**cache, **setup.settings}, {"threads": 1, **setup.capture}
            sensor.start(rules, setup.attach, settings, capture)
            self._move(sensor, net.CPUS)
            if not filled:
                sensor.ready()
        for name in setups:
            sensor = self.sensors[name].ready()
            self._move(sensor, net.CPUS[-1:])
            self.meters[name] = Meter(sensor)
            self.ending_meters[name] = Meter(sensor, *ENDING_THREADS)

    def _move(self, sensor: Sensor, cpus: list[int]) -> None:
        self.host.run(f"taskset -acp {','.join(map(str, cpus))} {sensor.process.pid}")

    def add(
        self, name: str, rules: list[Path], attach: str | None, settings: Settings | None = None
    ) -> Sensor:
        self.add_all(rules, {name: Setup(attach, settings or {})})
        return self.sensors[name]

    def fresh(self, capture: Path, name: str = "fresh") -> Path:
        return captures.from_client(next(self.clients), capture, self.folder / f"{name}.pcap")

    def play_rounds(
        self, rounds: Iterable[Path], pace: str = GIGABIT, names: Sequence[str] = ()
    ) -> dict[str, Cost]:
        return median_round(
            [self.play_all(capture, turn, pace, names) for turn, capture in enumerate(rounds)]
        )

    def measure_idle(self, seconds: float = 4) -> None:
        meters = [*self.meters.values(), *self.ending_meters.values()]
        time.sleep(seconds / 4)
        for meter in meters:
            meter.start()
        time.sleep(seconds)
        for meter in meters:
            meter.note_idle()

    def _send(self, capture: Path, pace: str, links: list[str]) -> tuple[int, int]:
        packets, nanoseconds = self.sender.run(f"{PLAY} {capture} {pace} {' '.join(links)}").split()
        return int(packets), int(nanoseconds)

    def time_sending(self, capture: Path, pace: str) -> int:
        """The nanoseconds that it takes to send to an interface on which nothing listens."""
        return self._send(capture, pace, [self.unheard])[1]

    def play(self, name: str, capture: Path, pace: str = GIGABIT, also: Sequence[str] = ()) -> Cost:
        sensor = self.sensors[name]
        skipped, alerts, bpf = sensor.counter(), sensor.alerts(), sensor.bpf_ns()
        ending = self.ending_meters[name].read()
        self.meters[name].start()
        links = [self.sensors[one].link for one in (name, *also)]
        packets, sending = self._send(capture, pace, links)
        sensor.drain()
        self.ending_meters[name].start()
        return Cost(
            suricata=self.meters[name].read(),
            bpf=sensor.bpf_ns() - bpf,
            receiving=sending,
            packets=packets,
            skipped=sensor.counter() - skipped,
            alerts=sensor.alerts() - alerts,
            ending=ending,
        )

    def play_all(
        self, capture: Path, turn: int = 0, pace: str = GIGABIT, names: Sequence[str] = ()
    ) -> dict[str, Cost]:
        """Give the capture to each sensor, starting with another one at each turn."""
        names = list(names or self.sensors)
        turn %= len(names)
        return {name: self.play(name, capture, pace) for name in names[turn:] + names[:turn]}

    def finish(self) -> dict[str, eve.Output]:
        """Stop the sensors and return their output. A run that dropped packets is no result."""
        for sensor in self.sensors.values():
            self._move(sensor, net.CPUS)
        with ThreadPoolExecutor(len(self.sensors)) as pool:
            list(pool.map(Sensor.finish, self.sensors.values()))
        for name, sensor in self.sensors.items():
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
