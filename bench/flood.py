"""A UDP flood from 131,068 clients at a server that logs each invalid packet."""

import json
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

from jails import cpu_seconds, pids_of
from lab import ROOT, net
from lab.node import Node

FLOOD = ROOT / "build/bench/flood"
CLIENTS, LIMIT, CYCLE = 131068, 3, 30
# The first two legs hold the first ban cycle. The last two are a later one, in which bans expire.
LEGS = (8, 21.5, 8.5)
WAYS = {"file": "File", "socket": "SEQPACKET", "shared": "Shared memory"}


def make_pair(cleanup: ExitStack) -> net.Pair:
    """The sender has one CPU, on which the kernel also runs XDP. The server has all."""
    pair = net.Pair(cleanup)
    pair.client.cpu = net.CPUS[0]
    pair.server.run("ip link set eth0 address 02:00:00:00:00:01")
    pair.server.run(f"ip route add 10.3.0.0/24 via {net.CLIENT} dev eth0 onlink")
    pair.client.run("ip route add local 10.3.0.0/24 dev lo")
    return pair


def send(pair: net.Pair, node: Node, seconds: float) -> Counter[str]:
    def totals() -> Counter[str]:
        jails, bans = (node.status(part)["counters"] for part in ("jail", "ban"))
        cpu_ms = round(cpu_seconds(*pids_of(node)) * 1000)
        return Counter(jails, dropped=bans["dropped_packets"], cpu_ms=cpu_ms)

    before = totals()
    sent: Counter[str] = Counter(json.loads(pair.client.run(f"{FLOOD} send {seconds} {CLIENTS}")))
    return sent + (totals() - before)


def row(name: str, cycle: Counter[str], seconds: float) -> str:
    cells = [
        name,
        f"{cycle['invalid'] / seconds:,.0f}",
        f"{cycle['dropped'] / (cycle['invalid'] - LIMIT * CLIENTS):.2%}",
        f"{cycle['bans']:,}",
        f"{cycle['lines']:,}",
        f"{cycle['answers'] / cycle['valid']:.1%}",
        f"{cycle['cpu_ms'] / 1000:.1f}",
    ]
    return f"| {' | '.join(cells)} |"


def measure(folder: Path, way: str) -> str:
    with ExitStack() as cleanup:
        pair, log = make_pair(cleanup), folder / "server.log"
        jail = {
            "filter": {"failregex": "^invalid request from <ADDR>$", "datepattern": "{NONE}"},
            "maxretry": LIMIT,
            "bantime": CYCLE,
            "ipv6-prefix": 128,
            "files": way == "file" and log,
            "weirlog": way != "file",
        }
        node = Node(pair.server, folder, {"ban.interfaces": ["eth0"], "jails.flood": jail})
        log.touch()
        node.start()
        with (folder / "server.json").open("w") as output:
            target = log if way == "file" else node.run_dir / "log"
            server = pair.server.start(f"{FLOOD} serve {way} {target}", output)
        pair.server.wait_for_port(8080)
        first, middle, last = (send(pair, node, seconds) for seconds in LEGS)
        net.stop(server)
        logged = json.loads((folder / "server.json").read_text())["logged"]
        net.wait_for("every message", lambda: node.status("jail")["counters"]["lines"] == logged)
    return "\n".join(
        [
            row(f"{WAYS[way]}, first cycle", first + middle, sum(LEGS[:2])),
            row(f"{WAYS[way]}, later cycle", middle + last, sum(LEGS[1:])),
        ]
    )


def run(folder: Path) -> str:
    head = [
        "| Log | Invalid packets/s | Relative drop | Bans | Log messages | Valid packets answered "
        "| weir's CPU s |",
        "|---" * 7 + "|",
    ]
    return "\n".join(head + [measure(folder / way, way) for way in WAYS])
