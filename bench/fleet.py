"""The fleet: from a ban to its drop on another node, catching up, and Redis's part in both."""

import json
import socket
import statistics
import subprocess
import time
from contextlib import ExitStack
from ipaddress import IPv4Address
from pathlib import Path

from lab import WEIR, net
from lab.fleet import CLIENT, Fleet
from lab.node import Node
from rig import table

TRIALS, BANS, FOLLOWERS = 100, 100_000, 10
PORT = 9


def redis_totals(fleet: Fleet) -> tuple[float, int, int]:
    """Its CPU seconds, the bytes that it has sent, and its memory."""
    info = dict(line.split(":", 1) for line in fleet.ask_redis("INFO").splitlines() if ":" in line)
    cpu = float(info["used_cpu_sys"]) + float(info["used_cpu_user"])
    return cpu, int(info["total_net_output_bytes"]), int(info["used_memory"])


def start(node: Node) -> Node:
    node.start()
    net.wait_for("the link", lambda: node.status("fleet")["active"], 300)
    return node


class Writer:
    def __init__(self, cleanup: ExitStack, node: Node) -> None:
        with node.host.inside():
            command = [str(WEIR), "-c", str(node.config), "ban", "serve"]
            process = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0
            )
        cleanup.enter_context(process)
        assert process.stdin
        assert process.stdout
        self.requests, self.answers = process.stdin, process.stdout

    def send(self, verb: str, address: object) -> None:
        request = {"do": verb, "address": str(address), "jail": "bench"}
        self.requests.write(json.dumps(request).encode() + b"\n")

    def wait(self) -> None:
        if b"error" in (answer := self.answers.readline()):
            raise RuntimeError(answer)


def delays(
    cleanup: ExitStack, fleet: Fleet, writer: Writer, node: Node, address: str
) -> list[float]:
    """Milliseconds from asking for a ban to the first of the client's packets that is dropped."""
    with node.host.inside():
        server = cleanup.enter_context(socket.socket(type=socket.SOCK_DGRAM))
    with fleet.client.inside():
        client = cleanup.enter_context(socket.socket(type=socket.SOCK_DGRAM))
    server.bind(("", PORT))
    server.settimeout(0.02)

    def arrives() -> bool:
        client.sendto(b"x", (address, PORT))
        try:
            return bool(server.recv(1))
        except TimeoutError:
            return False

    found = []
    for _ in range(TRIALS):
        net.wait_for("the client", arrives)
        began = time.monotonic()
        writer.send("add", CLIENT)
        while (sent := time.monotonic()) and arrives():
            time.sleep(0.00005)
        found.append((sent - began) * 1000)
        writer.wait()
        writer.send("del", CLIENT)
        writer.wait()
    return found


def redis_cost(fleet: Fleet, writer: Writer, first: IPv4Address) -> tuple[float, float]:
    """Microseconds of Redis's CPU and bytes sent for a ban that comes by itself."""
    before = redis_totals(fleet)
    for number in range(300):
        writer.send("add", first + number)
        writer.wait()
        time.sleep(0.015)
    after = redis_totals(fleet)
    return (after[0] - before[0]) / 300 * 1e6, (after[1] - before[1]) / 300


def idle_cost(fleet: Fleet) -> float:
    before = redis_totals(fleet)[0]
    time.sleep(5)
    return (redis_totals(fleet)[0] - before) / 5 * 1e6


def small_changes(folder: Path) -> list[list[str]]:
    with ExitStack() as cleanup:
        fleet = Fleet(cleanup, folder)
        fleet.start_redis()
        origin, other = start(fleet.add("origin")), start(fleet.add("other", publish="none"))
        writer, rows = Writer(cleanup, origin), []
        for name, node in (("origin", origin), ("other", other)):
            found = sorted(delays(cleanup, fleet, writer, node, fleet.addresses[name]))
            where = "the same node" if node is origin else "another node"
            rows.append(
                [
                    f"Ban to drop on {where}: median, 95th percentile",
                    f"{statistics.median(found):.2f} ms, {found[TRIALS * 95 // 100]:.2f} ms",
                ]
            )
        few, idle_few = redis_cost(fleet, writer, IPv4Address("100.64.0.0")), idle_cost(fleet)
        for number in range(FOLLOWERS):
            start(fleet.add(f"n{number}", publish="none"))
        many, idle_many = redis_cost(fleet, writer, IPv4Address("100.65.0.0")), idle_cost(fleet)
    each = [(more - less) / FOLLOWERS for less, more in zip(few, many, strict=True)]
    return [
        *rows,
        ["Redis, for a ban with two nodes", f"{few[0]:.0f} us"],
        ["Redis, for a ban and each further node", f"{each[0]:.0f} us, {each[1]:.0f} bytes sent"],
        ["Redis, for each idle node", f"{(idle_many - idle_few) / FOLLOWERS:.0f} us a second"],
    ]


def catching_up(folder: Path) -> list[list[str]]:
    with ExitStack() as cleanup:
        fleet = Fleet(cleanup, folder)
        fleet.start_redis()
        origin, late = fleet.add("origin"), fleet.add("late", publish="none")
        first = IPv4Address("100.64.0.0")
        lines = "\n".join(str(first + number) for number in range(BANS))
        began = time.monotonic()
        origin.weir("ban", "add", "-", "--time", "1h", stdin=lines)
        local = time.monotonic() - began
        start(origin)
        net.wait_for("Redis", lambda: int(fleet.ask_redis("ZCARD", "weir:ends")) == BANS, 300)
        origin.stop()

        before, began = redis_totals(fleet), time.monotonic()
        late.start()
        net.wait_for("catching up", lambda: "linked" in late.log, 300)
        took, after = time.monotonic() - began, redis_totals(fleet)
        if (held := late.status("ban")["counters"]["bans"]) != BANS:
            raise RuntimeError(f"the node took {held} bans")
    return [
        [
            "A new node takes 100,000 bans",
            f"{took:.1f} s, {took / local:.1f}x `weir ban add` of them",
        ],
        [
            "Redis, for that",
            f"{after[0] - before[0]:.2f} s, {(after[1] - before[1]) / 1e6:.0f} MB sent",
        ],
        ["Redis's memory with those bans", f"{after[2] / 1e6:.0f} MB"],
    ]


def run(folder: Path) -> str:
    for name in ("small", "late"):
        (folder / name).mkdir()
    return table(
        ["Measure", "Figure"], small_changes(folder / "small") + catching_up(folder / "late")
    )
