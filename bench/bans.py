"""Bans: through fail2ban, for each packet, and after a reboot; each beside nftables."""

import json
import random
import re
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from ipaddress import IPv4Address
from pathlib import Path

from lab import ROOT, WEIR, net
from lab.fail2ban import Fail2ban, Server
from lab.node import Node
from rig import table, time_programs

BANNED, FREE = IPv4Address("100.64.0.0"), IPv4Address("11.0.0.0")
ROUNDS, PACKETS = 7, 300_000
JAIL = """
[DEFAULT]
ignoreip =
[load]
enabled = true
backend = polling
filter =
failregex = ^ *failed <ADDR>$
logpath = {log}
port = ssh
maxretry = 1
bantime = 1h
banaction = {action}
"""
NFT_SET = """
table inet bench {{
    set banned {{ type ipv4_addr; {elements} }}
    chain in {{ type filter hook {hook}; tcp dport 22 ip saddr @banned drop; }}
}}
"""


def addresses(count: int) -> list[str]:
    return [str(BANNED + number) for number in range(count)]


def seconds(work: Callable[[], object]) -> float:
    began = time.monotonic()
    work()
    return time.monotonic() - began


def through_fail2ban(folder: Path, action: str, count: int) -> float:
    """Bans a second, from the first to the last that fail2ban logs."""
    with ExitStack() as cleanup:
        host = net.Pair(cleanup).server
        node, log = Node(host, folder), folder / "load.log"
        log.touch()
        options = f"[weir={WEIR}, config={node.config}]" if action.startswith("weir") else ""
        server = Server(Fail2ban(12), host, folder, JAIL.format(log=log, action=action + options))
        server.start().client("set", "load", "banip", "192.0.2.1")
        log.write_text(
            "".join(f"{time.strftime('%b %e %T')} failed {one}\n" for one in addresses(count))
        )
        while server.log.count("] Ban 100.") < count:
            time.sleep(0.5)
        stamps = re.findall(r" (\d+):(\d+):(\d+),(\d+) .*\] Ban 100\.", server.log)
        first, last = (
            (int(h) * 60 + int(m)) * 60 + int(s) + int(ms) / 1e3
            for h, m, s, ms in (stamps[0], stamps[-1])
        )
        held = node.weir("ban", "list") if options else host.run("nft list ruleset")
        if len(re.findall(r"100\.64\.", held)) < count - 1:
            raise RuntimeError(f"{action} lost bans: {server.log[-2000:]}")
        server.process.kill()
        return (count - 1) / ((last - first) % 86400)


def actions(folder: Path) -> str:
    counts = {"nftables-multiport": 300, "weir": 300, "weir.py": 6000}
    rates = {name: through_fail2ban(folder / name, name, count) for name, count in counts.items()}
    rows = [
        [name, f"{rate:.0f}", f"{rate / rates['nftables-multiport']:.1f}x"]
        for name, rate in rates.items()
    ]
    return table(["banaction", "Bans a second", "Ratio"], rows)


class Target:
    """A host behind a veth, which with GRO on receives through NAPI as a driver does."""

    def __init__(self, cleanup: ExitStack, folder: Path) -> None:
        self.pair = net.Pair(cleanup, net.CPUS[0])
        self.host, self.node = self.pair.server, Node(self.pair.server, folder)
        self.node.configure({"ban.attach": "native"})
        self.host.run("ip link set eth0 address 02:00:00:00:00:01")
        self.host.run("ethtool -K eth0 gro on")

    def ban(self, count: int, *options: str) -> "Target":
        self.node.weir(
            "ban",
            "add",
            "-",
            "--ports",
            "22",
            "--protocols",
            "tcp",
            *options,
            stdin="\n".join(addresses(count)),
        )
        return self

    def nft(self, hook: str, count: int) -> "Target":
        elements = f"elements = {{ {','.join(addresses(count))} }}"
        self.host.run("nft -f -", NFT_SET.format(hook=hook, elements=elements))
        return self

    def drop_all(self) -> "Target":
        self.host.run(f"ip link set eth0 xdpdrv object {ROOT}/build/bpf/drop.o section xdp")
        return self

    def cost(self, first: IPv4Address, sources: int) -> float:
        """Nanoseconds of one CPU for sending a packet and for all that its receiver does."""
        command = f"{ROOT}/build/bench/blast eth0 {first} {sources} {net.SERVER} {PACKETS}"
        return float(self.pair.client.run(command))

    def dropped(self) -> int:
        return int(self.node.json("ban", "status")[0]["counters"]["dropped_packets"])

    def program_cost(self, first: IPv4Address, sources: int) -> float:
        """The same for the XDP program alone, by the kernel's clock."""

        def totals() -> tuple[int, int]:
            shown = json.loads(
                self.host.run(f"bpftool -j prog show pinned {self.node.bpffs}/weir/ban/xdp")
            )
            return shown.get("run_time_ns", 0), shown.get("run_cnt", 0)

        before = totals()
        self.cost(first, sources)
        after = totals()
        return (after[0] - before[0]) / (after[1] - before[1])


def medians(measures: dict[str, Callable[[], float]]) -> dict[str, float]:
    rounds = [{name: measure() for name, measure in measures.items()} for _ in range(ROUNDS)]
    return {name: statistics.median(one[name] for one in rounds) for name in measures}


def drops(folder: Path) -> str:
    with ExitStack() as cleanup:
        weir = Target(cleanup, folder / "xdp").ban(1000)
        targets = {
            "nftables set at input, as fail2ban's": Target(cleanup, folder / "input").nft(
                "input priority -1", 1000
            ),
            "nftables set at ingress": Target(cleanup, folder / "ingress").nft(
                "ingress device eth0 priority 0", 1000
            ),
            "weir": weir,
            "The floor: XDP that drops all": Target(cleanup, folder / "floor").drop_all(),
        }
        rows = []
        for sources in (1, 1000):
            costs = medians(
                {name: partial(target.cost, BANNED, sources) for name, target in targets.items()}
            )
            rows += [
                [str(sources), name, f"{cost:.0f}", f"{cost / costs['weir']:.1f}x"]
                for name, cost in costs.items()
            ]
        if weir.dropped() != 2 * ROUNDS * PACKETS:
            raise RuntimeError(f"weir dropped {weir.dropped()} of {2 * ROUNDS * PACKETS} packets")
    return table(["Sources", "Dropped by", "All, ns", "To weir"], rows)


def scale(folder: Path) -> str:
    with ExitStack() as cleanup:
        time_programs(cleanup)
        targets = {count: Target(cleanup, folder / str(count)) for count in (1000, 1_000_000)}
        loading = {count: seconds(partial(target.ban, count)) for count, target in targets.items()}
        costs = medians(
            {
                str(count): partial(target.program_cost, FREE, 1 << 24)
                for count, target in targets.items()
            }
        )
        if any(target.dropped() for target in targets.values()):
            raise RuntimeError("weir dropped packets that are not banned")
        rows = []
        for count, target in targets.items():
            shown = json.loads(
                target.host.run(f"bpftool -j map show pinned {target.node.bpffs}/weir/ban/bans")
            )
            held = target.node.json("ban", "status")[0]["counters"]["bans"]
            target.node.reboot()
            restoring = seconds(partial(target.node.weir, "ban", "restore"))
            rows.append(
                [
                    f"{held:,}",
                    f"{costs[str(count)]:.0f}",
                    f"{costs[str(count)] / costs['1000']:.2f}x",
                    f"{shown['bytes_memlock'] / 1e6:.0f}",
                    f"{loading[count]:.2f}",
                    f"{restoring:.2f}",
                ]
            )
    return table(
        ["Bans", "ns a packet that is not banned", "Ratio", "Map, MB", "Adding, s", "Restoring, s"],
        rows,
    )


def restore(folder: Path) -> str:
    with ExitStack() as cleanup:
        target = Target(cleanup, folder / "restore").ban(20_000, "--time", "1h")
        target.node.reboot()
        own = seconds(partial(target.node.weir, "ban", "restore"))
        target.cost(BANNED, 20_000)
        if target.dropped() != PACKETS:
            raise RuntimeError("not all bans were restored")
        peer = seconds(partial(target.nft, "input priority -1", 20_000))
    return table(
        ["20,000 bans", "Seconds"],
        [["`weir ban restore`", f"{own:.2f}"], ["`nft -f` of one set", f"{peer:.2f}"]],
    )


def refresh(folder: Path) -> str:
    """Packets from a part of the list that stays are sent throughout, and all must be dropped."""
    rng, count, changed, steady = random.Random(1), 1_000_000, 10_000, 1000
    networks = rng.sample(range(11 << 16, 100 << 16), count + changed - steady)
    prefixes = [f"{IPv4Address(one << 8)}/{rng.choice((24, 28, 32))}" for one in networks]
    old, new = addresses(steady) + prefixes[:-changed], addresses(steady) + prefixes[changed:]
    with ExitStack() as cleanup:
        target, file = Target(cleanup, folder / "refresh"), folder / "list.txt"
        load = partial(target.node.weir, "ban", "add", "--replace", "--jail", "l", "--file", file)
        file.write_text("\n".join(old))
        first = seconds(load)
        file.write_text("\n".join(new))
        with ThreadPoolExecutor() as pool:
            refreshing, sent = pool.submit(seconds, load), 0
            while not refreshing.done():
                target.cost(BANNED, steady)
                sent += PACKETS
        record = target.node.records()[-1]["alert"]["metadata"]
        if (record["added"], record["removed"]) != ([str(changed)], [str(changed)]):
            raise RuntimeError(f"the refresh did something else: {record}")
        script = NFT_SET.replace("ipv4_addr;", "ipv4_addr; flags interval;").format(
            hook="input priority -1", elements=f"elements = {{ {','.join(new)} }}"
        )
        peer = seconds(partial(target.host.run, "nft -f -", script))
        passed = f"{sent - target.dropped()} of {sent:,}"
    rows = [
        ["weir, the first load", f"{first:.1f}", ""],
        ["weir, with 1% changed", f"{refreshing.result():.1f}", passed],
        ["`nft -f` of the whole set", f"{peer:.1f}", ""],
    ]
    return table(["A million prefixes", "Seconds", "Packets that passed meanwhile"], rows)


def run(folder: Path) -> str:
    return "\n\n".join(part(folder) for part in (actions, drops, restore, scale, refresh))
