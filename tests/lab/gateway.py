"""A router between a client and a server, whose firewall gives packets to Suricata's queues."""

from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path

from lab import net
from lab.sensor import Sensor
from lab.suricata import Settings, Suricata

LAN, WAN = "10.77.0.254", "203.0.113.254"
CLIENT6 = "2001:db8:1::1"
OFFLOADS = "tx on rx on tso on gso on"
FORWARD = "-A FORWARD -j NFQUEUE"
# Debian's suricata.yaml logs no drops.
DROP_LOG: Settings = {
    "outputs.90": "eve-log",
    "outputs.90.eve-log": {
        "enabled": "yes",
        "filename": "drops.json",
        "types": [{"drop": {"alerts": "yes", "flows": "all"}}],
    },
}


class Gateway(net.Pair):
    def __init__(self, cleanup: ExitStack, cpu: int | None = None, offloads: bool = True) -> None:
        self.client, self.router, self.server = (net.Host(cleanup, cpu) for _ in range(3))
        for host, own, own6, link, via, via6 in (
            (self.client, net.CLIENT, CLIENT6, "lan", LAN, "2001:db8:1::fe"),
            (self.server, net.SERVER, net.SERVER6, "wan", WAN, "2001:db8::fe"),
        ):
            net.connect(host, "eth0", self.router, link)
            self.router.run(
                "ip -b -", f"addr add {via}/24 dev {link}\naddr add {via6}/64 dev {link} nodad\n"
            )
            host.run(
                "ip -b -",
                f"addr add {own}/24 dev eth0\naddr add {own6}/64 dev eth0 nodad\n"
                f"route add default via {via}\nroute add ::/0 via {via6}\n",
            )
            if offloads:
                host.run(f"ethtool -K eth0 {OFFLOADS}")
                self.router.run(f"ethtool -K {link} {OFFLOADS}")
        self.router.set("ipv4/ip_forward", 1)
        self.router.set("ipv6/conf/all/forwarding", 1)

    def firewall(self, *rules: str) -> None:
        """Replace the router's rules, for both IP versions."""
        for program in ("iptables", "ip6tables"):
            for rule in ("-F", *rules):
                self.router.run(f"{program} {rule}")

    def _sum_of_queues(self, column: int) -> int:
        with self.router.inside():
            queues = Path("/proc/thread-self/net/netfilter/nfnetlink_queue").read_text()
        return sum(int(line.split()[column]) for line in queues.splitlines())

    def waiting(self) -> int:
        """How many packets in the router's queues have no verdict yet."""
        return self._sum_of_queues(2)

    def queued(self) -> int:
        """How many packets they have had in all."""
        return self._sum_of_queues(7)

    def launch(
        self,
        suricata: Suricata,
        folder: Path,
        rules: Iterable[Path],
        with_weir: bool,
        settings: Settings | None = None,
        options: str = "-q 0 --runmode workers",
    ) -> Sensor:
        own = {"weir.offload.inline": "yes", **DROP_LOG, **(settings or {})}
        command = f"taskset -c {','.join(map(str, net.CPUS))} {{suricata}} {options}"
        sensor = Sensor(suricata, self.router, folder, "lan")
        return sensor.start(rules, "nfqueue" if with_weir else None, own, command=command)
