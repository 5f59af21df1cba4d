"""A UDP flood from 131,068 clients at a server that logs each invalid packet, for one ban cycle."""

import json
from contextlib import ExitStack
from pathlib import Path

from jails import cpu_seconds, pids_of
from lab import ROOT, net
from lab.node import Node

FLOOD = ROOT / "build/bench/flood"
CLIENTS, LIMIT, CYCLE = 131068, 3, 30
WAYS = {"file": "File", "socket": "SEQPACKET", "shared": "Shared memory"}


def make_pair(cleanup: ExitStack) -> net.Pair:
    """The sender has one CPU, on which the kernel also runs XDP. The server has all."""
    pair = net.Pair(cleanup)
    pair.client.cpu = net.CPUS[0]
    pair.server.run("ip link set eth0 address 02:00:00:00:00:01")
    pair.server.run(f"ip route add 10.3.0.0/24 via {net.CLIENT} dev eth0 onlink")
    pair.client.run("ip route add local 10.3.0.0/24 dev lo")
    return pair


def measure(folder: Path, way: str, clients: int = CLIENTS, seconds: float = CYCLE) -> str:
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
        pids = pids_of(node)
        before = cpu_seconds(*pids)
        sent = json.loads(pair.client.run(f"{FLOOD} send {seconds} {clients}"))
        cpu, server_cpu = cpu_seconds(*pids) - before, cpu_seconds(server.pid)
        dropped = node.status("ban")["counters"]["dropped_packets"]
        counters = node.status("jail")["counters"]
        net.stop(server)
        logged = json.loads((folder / "server.json").read_text())["logged"]
    cells = [
        WAYS[way],
        f"{sent['invalid'] / seconds:,.0f}",
        f"{dropped / (sent['invalid'] - LIMIT * clients):.2%}",
        f"{counters['bans']:,}",
        f"{logged:,}",
        f"{counters['lines'] / logged:.1%}",
        f"{sent['answers'] / sent['valid']:.1%}",
        f"{cpu:.1f}",
        f"{server_cpu:.1f}",
    ]
    return f"| {' | '.join(cells)} |"


def run(folder: Path) -> str:
    head = [
        "| Log | Invalid packets/s | Relative drop | Bans | Log messages | Of them read "
        "| Valid packets answered | weir CPU s | Server CPU s |",
        "|---" * 9 + "|",
    ]
    return "\n".join(head + [measure(folder / way, way) for way in WAYS])
