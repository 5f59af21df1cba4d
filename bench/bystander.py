"""What bans cost traffic that is not banned: one TCP stream over a veth with its offloads on."""

import socket
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

from bans import BANNED, addresses
from lab import net
from lab.node import Node
from rig import table

ROUNDS, SECONDS, BANS = 41, 0.25, 1000
CHUNK = 1 << 18
NO_BANS = "no bans"
# A veth hands on what TSO built. With the sender's TSO off, it merges frames as a NIC does.
SENDERS = {"TSO": "tso on", "GRO": "tso off"}


class Stream:
    """Both ends run on one CPU, so the rate shows all the work that a byte takes."""

    def __init__(self, cleanup: ExitStack, folder: Path, sender: str, attach: str | None) -> None:
        self.pair, self.hook = net.Pair(cleanup, net.CPUS[0]), "none"
        client, server = self.pair.client, self.pair.server
        for host in (client, server):
            host.run("ethtool -K eth0 tx on rx on sg on tso on gso on gro on")
        client.run(f"ethtool -K eth0 {sender}")
        if attach:
            node = Node(server, folder, {"ban.attach": attach})
            node.weir("ban", "add", "-", stdin="\n".join(addresses(BANS)))
            self.hook = node.json("ban", "status")[0]["interfaces"][0]["attach"]
        client.run(f"ip addr add {BANNED}/32 dev eth0")
        if attach and net.reaches(client, net.SERVER, source=str(BANNED)):
            raise RuntimeError(f"with attach: {attach}, a banned source gets through")
        with server.inside():
            self.listener = cleanup.enter_context(socket.create_server(("", 5201)))

    def _receive(self) -> int:
        buffer, total = bytearray(CHUNK), 0
        with self.pair.server.inside(), self.listener.accept()[0] as peer:
            while size := peer.recv_into(buffer):
                total += size
        return total

    def gbits(self) -> float:
        data, source = bytes(CHUNK), (net.CLIENT, 0)
        with ThreadPoolExecutor(1) as pool, self.pair.client.inside():
            with socket.create_connection((net.SERVER, 5201), 30, source) as peer:
                received, began = pool.submit(self._receive), time.monotonic()
                while time.monotonic() < began + SECONDS:
                    peer.sendall(data)
            return received.result() * 8e-9 / (time.monotonic() - began)


def compare(folder: Path, offload: str) -> list[list[str]]:
    """A second host without bans shows the noise."""
    setups = {NO_BANS: None, f"{NO_BANS}, again": None}
    with ExitStack() as cleanup:
        streams = {
            name: Stream(cleanup, folder / offload / name, SENDERS[offload], attach)
            for name, attach in (
                setups | {one: one for one in ("auto", "native", "generic")}
            ).items()
        }
        names = list(streams)
        rounds = [
            {name: streams[name].gbits() for name in (names if turn % 2 else names[::-1])}
            for turn in range(ROUNDS)
        ]
    return [
        [
            offload,
            name,
            stream.hook,
            f"{statistics.median(rates[name] for rates in rounds):.1f}",
            f"{statistics.median(1 - rates[name] / rates[NO_BANS] for rates in rounds):.1%}",
        ]
        for name, stream in streams.items()
    ]


def run(folder: Path) -> str:
    rows = [row for offload in SENDERS for row in compare(folder, offload)]
    return table(["Merged by", "`attach`", "Hook", "Gbit/s", "Rate lost"], rows)
