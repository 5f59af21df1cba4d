"""A bump in the wire: a box without addresses, between whose two ports Suricata copies packets."""

from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path

from lab import net
from lab.gateway import DROP_LOG
from lab.sensor import Sensor
from lab.suricata import Settings, Suricata
from lab.twins import ON_ANY_CPU

LINKS = ("lan", "wan")


class Bump(net.Pair):
    def __init__(self, cleanup: ExitStack, cpu: int | None = None) -> None:
        self.client, self.box, self.server = (net.Host(cleanup, cpu) for _ in range(3))
        ends = ((self.client, net.CLIENT, net.CLIENT6), (self.server, net.SERVER, net.SERVER6))
        for link, (host, own, own6) in zip(LINKS, ends, strict=True):
            net.connect(host, "eth0", self.box, link)
            self.box.set(f"ipv6/conf/{link}/disable_ipv6", 1)
            host.run(
                "ip -b -",
                f"addr add {own}/24 dev eth0\naddr add {own6}/64 dev eth0 nodad\n"
                "route add default dev eth0\n",
            )

    def launch(
        self,
        suricata: Suricata,
        folder: Path,
        rules: Iterable[Path],
        with_weir: bool,
        settings: Settings | None = None,
        capture: Settings | None = None,
    ) -> Sensor:
        shared = {"copy-mode": "ips", "threads": 1, "defrag": "no", "ring-size": 4096}
        ports = [
            {
                "interface": one,
                "copy-iface": other,
                "cluster-id": number,
                **shared,
                **(capture or {}),
            }
            for number, (one, other) in enumerate((LINKS, LINKS[::-1]), 1)
        ]
        own = {"af-packet": ports, "weir.offload.inline": "yes", **DROP_LOG, **(settings or {})}
        sensor = Sensor(suricata, self.box, folder, LINKS[0])
        return sensor.start(rules, "socket" if with_weir else None, own, command=ON_ANY_CPU)
