"""A server with jails, and a client that can take any address."""

import os
import socket
import time
from contextlib import suppress

from lab import ROOT, net
from lab.node import Node

SANITIZED = ROOT / "build/tests/weir.sanitized"
SERVER, SERVER6 = "203.0.113.1", "2001:db8:5::1"
FILTER = {"failregex": r"^\s*failure from <HOST>$"}


def failure(address, times=1):
    return f"failure from {address}\n" * times


def stamp(ago=0, form="%Y-%m-%d %H:%M:%S"):
    return time.strftime(form, time.localtime(time.time() - ago))


def sshd_line(text, ago=0, process="sshd[123]"):
    return f"{stamp(ago, '%b %e %H:%M:%S')} server {process}: {text}\n"


def append(path, text):
    with path.open("ab") as log:
        log.write(os.fsencode(text))


def is_connected(connection):
    with suppress(OSError):
        return bool(connection.getpeername())
    return False


class Site:
    """Its jails read `log` with FILTER and ban at the third failure, unless they say otherwise."""

    def __init__(self, cleanup, folder, program=SANITIZED):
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
        self.addresses, self.ports = set(), set()

    def configure(self, settings=None, **jails):
        usual = {"files": self.log, "filter": FILTER, "maxretry": 3}
        full = {name: own if "preset" in own else usual | own for name, own in jails.items()}
        self.node.configure({"ban.interfaces": ["eth0"], "jails": full} | (settings or {}))

    def start(self, settings=None, **jails):
        self.configure(settings, **jails or {"test": {}})
        self.node.start()

    def reload(self, settings=None, **jails):
        self.configure(settings, **jails)
        self.node.weir("reload")

    def movable_clock(self, monkeypatch):
        """The file whose seconds are added to the clock of each process that starts from now on."""
        step = self.folder / "step"
        monkeypatch.setenv("LD_PRELOAD", str(ROOT / "build/tests/step.so"))
        monkeypatch.setenv("STEP_FILE", str(step))
        return step

    def close(self):
        """The sanitizers have their say at the end."""
        if hasattr(self.node, "daemon") and self.node.daemon.poll() is None:
            self.node.stop()
            assert "Sanitizer" not in self.node.log
            assert "runtime error" not in self.node.log

    @property
    def status(self):
        return self.node.status("jail")

    def reach(self, counter, value):
        """Wait until a counter of all jails has that value, and return them all."""

        def reached():
            counters = self.status["counters"]
            return counters if counters[counter] >= value else None

        counters = net.wait_for(f"{value} {counter}", reached)
        assert counters[counter] == value
        return counters

    def write(self, text, counted, counter="failures"):
        """Append to the log, and wait until the counter has risen by so much."""
        before = self.status["counters"][counter]
        append(self.log, text)
        return self.reach(counter, before + counted)

    def bans(self):
        return {(ban["jail"], ban["address"]): ban for ban in self.node.json("ban", "list")}

    def lengths(self):
        bans = self.bans().items()
        return {key: ban["expires"] and round(ban["expires"] - ban["since"]) for key, ban in bans}

    def take(self, address):
        if address not in self.addresses:
            self.client.run(f"ip addr add {address} dev eth0" + " nodad" * (":" in address))
            self.addresses.add(address)

    def listen(self, port, host=None):
        with (host or self.server).inside():
            listener = socket.create_server(("", port), family=socket.AF_INET6, dualstack_ipv6=True)
        self.ports.add(port)
        return self.cleanup.enter_context(listener)

    def dial(self, address, port):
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

    def drops(self):
        return self.node.status("ban")["counters"]["dropped_packets"]

    def connect(self, address, port):
        """For where `served` would be misled, because other connections' packets are dropped."""
        with self.dial(address, port) as connection:
            net.wait_for(f"a connection from {address}", lambda: is_connected(connection))

    def served(self, address, port=80):
        """Whether a connection comes about, or else XDP drops it."""

        def outcome():
            return is_connected(connection) or self.drops() > before

        before = self.drops()
        with self.dial(address, port) as connection:
            net.wait_for(f"an answer to {address}", outcome)
            return is_connected(connection)
