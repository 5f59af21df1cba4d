"""A server with jails, and a client that can take any address."""

import os
import socket
import time
from contextlib import ExitStack, suppress
from pathlib import Path

from lab import Record, net
from lab.node import SANITIZED, Node
from lab.suricata import Settings

SERVER, SERVER6 = "203.0.113.1", "2001:db8:5::1"
FILTER = {"failregex": r"^\s*failure from <HOST>$"}


def failure(address: str, times: int = 1) -> str:
    return f"failure from {address}\n" * times


def stamp(ago: float = 0, form: str = "%Y-%m-%d %H:%M:%S") -> str:
    return time.strftime(form, time.localtime(time.time() - ago))


def sshd_line(text: str, ago: float = 0, process: str = "sshd[123]") -> str:
    return f"{stamp(ago, '%b %e %H:%M:%S')} server {process}: {text}\n"


def append(path: Path, text: str | bytes) -> None:
    with path.open("ab") as log:
        log.write(os.fsencode(text))


def is_connected(connection: socket.socket) -> bool:
    with suppress(OSError):
        return bool(connection.getpeername())
    return False


class Jails:
    """Its jails read `log` with FILTER and ban at the third failure, unless they say otherwise."""

    def __init__(self, cleanup: ExitStack, folder: Path, program: Path = SANITIZED) -> None:
        self.cleanup, self.folder = cleanup, folder
        self.client, self.server = net.Host(cleanup), net.Host(cleanup)
        net.connect(self.client, "eth0", self.server, "eth0")
        routes = "route add default dev eth0\nroute add ::/0 dev eth0\n"
        own = f"addr add {SERVER}/24 dev eth0\naddr add {SERVER6}/64 dev eth0 nodad\n"
        self.server.run("ip -batch -", own + routes)
        self.client.run("ip -batch -", routes)
        self.node = Node(self.server, folder, program=program)
        self.log = folder / "test.log"
        self.log.touch(0o600)
        self.addresses: set[str] = set()
        self.ports: set[int] = set()

    def configure(self, settings: Settings | None = None, **jails: Record) -> None:
        usual: Record = {"files": self.log, "filter": FILTER, "maxretry": 3}
        full = {name: own if "preset" in own else usual | own for name, own in jails.items()}
        self.node.configure({"ban.interfaces": ["eth0"], "jails": full} | dict(settings or {}))

    def start(self, settings: Settings | None = None, **jails: Record) -> None:
        self.configure(settings, **jails or {"test": {}})
        self.node.start()

    def reload(self, settings: Settings | None = None, **jails: Record) -> None:
        self.configure(settings, **jails)
        self.node.weir("reload")

    @property
    def status(self) -> Record:
        return self.node.status("jail")

    def reach(self, counter: str, value: int) -> Record:
        """Wait until a counter of all jails has that value, and return them all."""

        def reached() -> Record:
            counters = self.status["counters"]
            return counters if counters[counter] >= value else {}

        counters = net.wait_for(f"{value} {counter}", reached)
        assert counters[counter] == value
        return counters

    def write(self, text: str, counted: int, counter: str = "failures") -> Record:
        """Append to the log, and wait until the counter has risen by so much."""
        before = self.status["counters"][counter]
        append(self.log, text)
        return self.reach(counter, before + counted)

    def bans(self) -> dict[tuple[str, str], Record]:
        return {(ban["jail"], ban["address"]): ban for ban in self.node.json("ban", "list")}

    def lengths(self) -> dict[tuple[str, str], int | None]:
        bans = self.bans().items()
        return {key: ban["expires"] and round(ban["expires"] - ban["since"]) for key, ban in bans}

    def take(self, address: str) -> None:
        if address not in self.addresses:
            self.client.run(f"ip addr add {address} dev eth0" + " nodad" * (":" in address))
            self.addresses.add(address)

    def listen(self, port: int, host: net.Host | None = None) -> socket.socket:
        with (host or self.server).inside():
            listener = socket.create_server(("", port), family=socket.AF_INET6, dualstack_ipv6=True)
        self.ports.add(port)
        return self.cleanup.enter_context(listener)

    def dial(self, address: str, port: int) -> socket.socket:
        """Begin to connect."""
        self.take(address)
        if port not in self.ports:
            self.listen(port)
        with self.client.inside():
            family = socket.AF_INET6 if ":" in address else socket.AF_INET
            connection = self.cleanup.enter_context(socket.socket(family))
        connection.bind((address, 0))
        connection.setblocking(False)
        connection.connect_ex((SERVER6 if ":" in address else SERVER, port))
        return connection

    def drops(self) -> int:
        return int(self.node.status("ban")["counters"]["dropped_packets"])

    def connect(self, address: str, port: int) -> None:
        """For where `served` would be misled, because other connections' packets are dropped."""
        with self.dial(address, port) as connection:
            net.wait_for(f"a connection from {address}", lambda: is_connected(connection))

    def served(self, address: str, port: int = 80) -> bool:
        """Whether a connection comes about, or else XDP drops it."""

        def outcome() -> bool:
            return is_connected(connection) or self.drops() > before

        before = self.drops()
        with self.dial(address, port) as connection:
            net.wait_for(f"an answer to {address}", outcome)
            return is_connected(connection)
