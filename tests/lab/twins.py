"""Two sensors on the same live traffic: Suricata alone, and with weir."""

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from datetime import datetime
from pathlib import Path
from typing import Self

from lab import Record, net
from lab.sensor import Sensor, timeless
from lab.suricata import OWN_RULES, QUICK_START, Settings, Suricata
from weir import eve

# A sensor that waits for a CPU hands over late, by as much as a whole transfer.
ANY_CPU = ",".join(map(str, net.CPUS))
ON_ANY_CPU = f"nice -n -15 taskset -c {ANY_CPU} {{suricata}} --af-packet"
# It yields, or it would take as much CPU as the tests that run at its priority.
SPIN = "import os\nwhile True: os.sched_yield()"


def pair_on_one_cpu(cleanup: ExitStack, mtu: int = 1500) -> net.Pair:
    """Hosts whose packets reach all sensors in one order.

    Where two CPUs move them, even two Suricatas without weir count retransmissions differently.
    """
    pair = net.Pair(cleanup, net.CPUS[0], mtu)
    pair.limit("300mbit")
    return pair


@contextmanager
def never_idle(host: net.Host) -> Iterator[None]:
    """An idle CPU lets another run its timers, which would then move some of the host's packets."""
    loop = host.start(f"chrt --idle 0 {sys.executable} -ISc '{SPIN}'")
    try:
        yield
    finally:
        loop.terminate()


class Twins:
    """With "socket" both listen on the host's own link; with "xdp", each on a mirror of it."""

    def __init__(
        self,
        cleanup: ExitStack,
        suricata: Suricata,
        folder: Path,
        attach: str,
        host: net.Host,
        link: str = "eth0",
        mtu: int = 1500,
    ) -> None:
        self.attach, self.host = attach, host
        sensor_host, links = host, [link, link]
        if attach == "xdp":
            sensor_host = net.Host(cleanup)
            links = [net.add_tap(host, sensor_host, mtu) for _ in range(2)]
            net.mirror(host, link, links)
        self.stock = Sensor(suricata, sensor_host, folder / "stock", links[0])
        self.weir = Sensor(suricata, sensor_host, folder / "weir", links[1])
        self.both = (self.stock, self.weir)

    def start(
        self,
        rules: Iterable[Path] = (),
        settings: Settings | None = None,
        capture: Settings | None = None,
    ) -> Self:
        rules = [OWN_RULES, *rules, *self.stock.suricata.event_rules]
        for sensor, attach in zip(self.both, (None, self.attach), strict=True):
            sensor.start(rules, attach, {**QUICK_START, **(settings or {})}, capture, ON_ANY_CPU)
        for sensor in self.both:
            sensor.ready()
        return self

    def skipped(self, transfer: Callable[[], object], counter: str = "skipped_packets") -> int:
        """Make the transfer, and return what it added to the counter."""
        before = self.weir.counter(counter)
        with never_idle(self.host):
            transfer()
            for sensor in self.both:
                sensor.drain()
        return self.weir.counter(counter) - before

    def finish(self) -> Self:
        for sensor in self.both:
            sensor.finish()
            assert sensor.stats()["capture"]["kernel_drops"] == 0
        return self

    def records(
        self, sensor: Sensor, event_type: str | None = None, port: int | None = None
    ) -> list[Record]:
        return [
            record
            for record in eve.read([sensor.eve])
            # The hosts announce themselves while one sensor has started and the other not.
            if record.get("proto") != "IPv6-ICMP"
            and event_type in (None, record["event_type"])
            and port in (None, record.get("src_port"), record.get("dest_port"))
        ]

    def sids(self, port: int | None = None) -> list[int]:
        return [alert["alert"]["signature_id"] for alert in self.records(self.weir, "alert", port)]

    def assert_same(
        self, port: int | None = None, keep: Callable[[Record], Record] = timeless
    ) -> None:
        stock, weir = (eve.collect(self.records(sensor, port=port), keep) for sensor in self.both)
        differences = eve.compare([stock], [weir])
        assert not differences, "\n".join(map(str, differences[:12]))

    def assert_same_end_times(self, port: int | None = None) -> None:
        stock, weir = (
            sorted(
                datetime.fromisoformat(record["flow"]["end"]).timestamp()
                for record in self.records(sensor, "flow", port)
            )
            for sensor in self.both
        )
        assert stock
        # Far less than the second that lies between two heartbeats.
        assert max(abs(one - other) for one, other in zip(stock, weir, strict=True)) < 0.1
