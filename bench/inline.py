"""Gateways over NFQUEUE and AF_PACKET with ET Open: no IPS, Suricata alone, and with weir."""

import json
import os
import random
import socket
import struct
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack, nullcontext, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import median, quantiles

import bare_queue
from lab import ET_OPEN, net
from lab.bump import LINKS, Bump
from lab.gateway import FORWARD, Gateway
from lab.sensor import Sensor
from lab.suricata import Suricata, write_rules
from lab.traffic import MB, Traffic, with_markers
from rig import HYPERSCAN_CACHE, table

ROUNDS = 5
SIZE = 200 * MB
PACED_SIZE = 40 * MB
PINGS = 500
BURSTS, BURST = 2000, 4
SO_TIMESTAMPNS, SO_RCVBUFFORCE = 35, 33
WAYS = ("No IPS", "Suricata", "With weir")
CACHE = {"detect.sgh-mpm-caching": "yes", "detect.sgh-mpm-caching-path": HYPERSCAN_CACHE}
BARE = "The queue alone"
DELAYS = ("Median", "99th percentile", "Longest")


@dataclass
class Result:
    seconds: float
    cpu: float  # seconds, of the whole machine
    skipped: float  # the share of the packets that came to the IPS


def idle_seconds() -> float:
    fields = Path("/proc/stat").read_text().split()
    return (int(fields[4]) + int(fields[5])) / os.sysconf("SC_CLK_TCK")


class Site(ABC):
    gateway: net.Pair
    sensors: dict[str, Sensor]

    @abstractmethod
    def choose(self, way: str) -> None:
        """Sends the traffic that follows this way."""

    @abstractmethod
    def packets(self) -> int:
        """How many have come to the IPS."""

    def pace(self) -> None:
        """Single packets at 200 Mbit/s, as a slower link before the gateway would deliver them."""
        for way in WAYS:
            self.choose(way)
            self.gateway.server.run(f"ethtool -K eth0 {net.NO_OFFLOADS}")
            self.gateway.server.run(
                "tc qdisc replace dev eth0 root tbf rate 200mbit burst 4k limit 4m"
            )

    def fetch(self, url: str, options: str = "") -> None:
        self.gateway.client.run(f"curl -ksSf --noproxy * {options} -o /dev/null {url}")

    def measure(self, way: str, transfer: Callable[[], None]) -> Result:
        self.choose(way)
        ours = self.sensors["With weir"]
        skipped, queued = ours.counter(), self.packets()
        began, idle = time.monotonic(), idle_seconds()
        transfer()
        seconds = time.monotonic() - began
        cpu = seconds * (os.cpu_count() or 1) - (idle_seconds() - idle)
        share = (ours.counter() - skipped) / max(self.packets() - queued, 1)
        return Result(seconds, cpu, share)

    def compare(
        self, transfer: Callable[[], None], count: int, ways: Sequence[str] = WAYS
    ) -> list[Result]:
        """Each way's medians."""
        rounds = [[self.measure(way, transfer) for way in ways] for _ in range(count)]
        return [
            Result(
                median(one.seconds for one in results),
                median(one.cpu for one in results),
                median(one.skipped for one in results),
            )
            for results in zip(*rounds, strict=True)
        ]

    def round_trips(self, way: str) -> list[float]:
        """Of one UDP flow that asks every millisecond, in microseconds."""
        self.choose(way)
        with self.gateway.server.inside():
            server = socket.socket(type=socket.SOCK_DGRAM)
        with server, self.gateway.client.inside(), socket.socket(type=socket.SOCK_DGRAM) as client:
            server.bind((net.SERVER, 9300))
            times = []
            for _ in range(PINGS):
                time.sleep(0.001)
                began = time.perf_counter()
                client.sendto(b"\xf0" * 100, (net.SERVER, 9300))
                server.sendto(*server.recvfrom(100))
                client.recv(100)
                times.append((time.perf_counter() - began) * 1e6)
        return times

    def one_way_delays(self, way: str) -> list[float]:
        """Of a UDP stream that is busy enough for skipped packets to gather, in microseconds."""
        self.choose(way)
        with self.gateway.server.inside():
            server = socket.socket(type=socket.SOCK_DGRAM)
        with server, self.gateway.client.inside(), socket.socket(type=socket.SOCK_DGRAM) as client:
            server.setsockopt(socket.SOL_SOCKET, SO_RCVBUFFORCE, 64 * MB)
            server.setsockopt(socket.SOL_SOCKET, SO_TIMESTAMPNS, 1)
            server.settimeout(10)
            server.bind((net.SERVER, 9301))
            for _ in range(BURSTS):
                time.sleep(0.0001)
                for _ in range(BURST):
                    client.sendto(b"\xf0" * 100 + time.time_ns().to_bytes(8), (net.SERVER, 9301))
            times = []
            for _ in range(BURSTS * BURST):
                data, [(_, _, stamp)], _, _ = server.recvmsg(200, 100)
                seconds, nanoseconds = struct.unpack("ll", stamp)
                times.append((seconds * 10**9 + nanoseconds - int.from_bytes(data[100:])) / 1e3)
        return times

    def delays(self, measure: Callable[[str], list[float]], count: int) -> list[list[str]]:
        """Each way's median, 99th percentile and longest, as medians of the rounds."""
        rounds = [[measure(way) for way in WAYS] for _ in range(count)]
        figures: list[Callable[[list[float]], float]] = [
            median,
            lambda times: quantiles(times, n=100)[98],
            max,
        ]
        return [
            [way, *(f"{median(map(figure, results)):.0f}" for figure in figures)]
            for way, *results in zip(WAYS, *rounds, strict=True)
        ]


class Router(Site):
    """Both Suricatas run all the time, and the firewall picks one's queue."""

    gateway: Gateway

    def __init__(self, cleanup: ExitStack, folder: Path, rules: Iterable[Path], size: int) -> None:
        self.gateway, suricata = Gateway(cleanup), Suricata(8)
        rules = [*rules, *suricata.event_rules]
        self.sensors = {}
        for queue, way in enumerate(WAYS[1:]):
            options = f"-q {queue} --runmode workers"
            self.sensors[way] = self.gateway.launch(
                suricata, folder / str(queue), rules, way == "With weir", CACHE, options
            )
        self.traffic = Traffic(self.gateway, folder / "www", size)
        for sensor in self.sensors.values():
            sensor.ready()

    def choose(self, way: str) -> None:
        queue = (*WAYS, BARE).index(way) - 1
        self.gateway.firewall(*([f"{FORWARD} --queue-num {queue}"] if queue >= 0 else []))

    def packets(self) -> int:
        return self.gateway.queued()

    def measure(self, way: str, transfer: Callable[[], None]) -> Result:
        with bare_queue.serving(self.gateway.router, 2) if way == BARE else nullcontext():
            return super().measure(way, transfer)

    def limit(self, rounds: int) -> str:
        """How near weir comes to a queue that does no work at all."""
        ways = (*WAYS[1:], BARE)
        results = self.compare(partial(self.fetch, f"https://{net.SERVER}/file.bin"), rounds, ways)
        rows = [
            [way, f"{SIZE * 8 / one.seconds / 1e9:.2f}", f"{results[0].seconds / one.seconds:.1f}x"]
            for way, one in zip(ways, results, strict=True)
        ]
        return table(["The limit on TLS", "Gbit/s", "Rate"], rows)


class Bumps(Site):
    """A client, a box with copy-mode and a server for each way. With no IPS the box is a bridge."""

    gateway: Bump

    def __init__(self, cleanup: ExitStack, folder: Path, rules: Iterable[Path], size: int) -> None:
        self.bumps, suricata = {way: Bump(cleanup) for way in WAYS}, Suricata(8)
        rules = [*rules, *suricata.event_rules]
        self.sensors = {
            way: self.bumps[way].launch(
                suricata, folder / str(at), rules, way == "With weir", CACHE
            )
            for at, way in enumerate(WAYS[1:])
        }
        ports = "".join(f"link set {link} master bridge\n" for link in LINKS)
        self.bumps["No IPS"].box.run("ip -b -", f"link add name bridge up type bridge\n{ports}")
        (folder / "file.bin").write_bytes(with_markers(random.Random(1).randbytes(size)))
        for at, bump in enumerate(self.bumps.values()):
            served = Traffic(bump, folder / f"www{at}", MB).folder / "file.bin"
            served.unlink()
            served.hardlink_to(folder / "file.bin")
        for sensor in self.sensors.values():
            sensor.ready()

    def choose(self, way: str) -> None:
        self.gateway = self.bumps[way]

    def packets(self) -> int:
        links = json.loads(self.gateway.box.run("ip -j -s link"))
        return sum(link["stats64"]["rx"]["packets"] for link in links if link["ifname"] in LINKS)


def demo(folder: Path) -> str:
    """A clean download, and one with a late match on a drop rule."""
    rule = 'drop tcp any any -> any any (msg:"WEIR drop marker"; content:"DROP-THIS"; sid:1901100;)'
    with ExitStack() as cleanup:
        site = Router(cleanup, folder, [write_rules(folder, rule)], SIZE)
        (folder / "www/bad.bin").write_bytes(site.traffic.binary[: 5 * MB] + b"DROP-THIS " * 1000)
        results = site.compare(partial(site.fetch, f"https://{net.SERVER}/file.bin"), 1)
        rows: list[list[str]] = []
        for way, result in zip(WAYS, results, strict=True):
            site.choose(way)
            copy = folder / f"copy{len(rows)}"
            with suppress(RuntimeError):
                site.gateway.client.run(
                    f"curl -sN --noproxy * -m 2 -o {copy} http://{net.SERVER}/bad.bin"
                )
            got = copy.read_bytes()
            if (b"DROP-THIS" in got) != (way == "No IPS"):
                raise RuntimeError(f"{way}: the drop rule did not decide the marker's fate")
            fate = "delivered" if b"DROP-THIS" in got else f"stopped at {len(got) / MB:.1f} MB"
            rate = f"{SIZE * 8 / result.seconds / 1e9:.2f}"
            rows.append([way, rate, f"{result.skipped:.0%}", fate])
    return table(["Gateway", "TLS, Gbit/s", "Skipped", "A file with a drop marker at 5 MB"], rows)


def report(site: Site, rounds: int) -> str:
    urls = {
        "TLS download": f"https://{net.SERVER}/file.bin",
        "HTTP, binary": f"http://{net.SERVER}/file.bin",
    }
    rates = []
    for name, url in urls.items():
        results = site.compare(partial(site.fetch, url), rounds)
        _, alone, ours = results
        rates.append(
            [
                name,
                *(f"{SIZE * 8 / one.seconds / 1e9:.2f}" for one in results),
                f"{alone.seconds / ours.seconds:.1f}x",
                f"{alone.cpu / ours.cpu:.1f}x",
                f"{ours.skipped:.0%}",
            ]
        )

    round_trips = site.delays(site.round_trips, rounds)
    one_way = site.delays(site.one_way_delays, rounds)

    site.pace()
    results = site.compare(partial(site.fetch, urls["TLS download"], f"-r 1-{PACED_SIZE}"), rounds)
    _, alone, ours = results
    loads = [f"{one.cpu / one.seconds:.0%}" for one in results]
    paced = ["TLS download", *loads, f"{alone.cpu / ours.cpu:.1f}x", f"{ours.skipped:.0%}"]
    return "\n\n".join(
        [
            table(["Gbit/s", *WAYS, "Rate", "Less CPU", "Skipped"], rates),
            table(["At 200 Mbit/s, share of a core", *WAYS, "Less CPU", "Skipped"], [paced]),
            table(["Round trip, µs", *DELAYS], round_trips),
            table(["One way in a stream, µs", *DELAYS], one_way),
        ]
    )


def run(folder: Path, short: bool) -> str:
    parts = []
    for name, kind in (("NFQUEUE", Router), ("AF_PACKET", Bumps)):
        with ExitStack() as cleanup:
            site = kind(cleanup, folder / name, [ET_OPEN], SIZE)
            rounds = 1 if short else ROUNDS
            # Before the report, which leaves the server paced.
            limit = [site.limit(rounds)] if isinstance(site, Router) else []
            parts += [f"Over {name}:", report(site, rounds), *limit]
    return "\n\n".join(parts)
