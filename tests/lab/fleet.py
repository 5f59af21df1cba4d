"""Nodes, a Redis and a client on one switch."""

import shlex
from contextlib import ExitStack
from pathlib import Path

from lab import ROOT, WEIR, net
from lab.node import Node
from lab.suricata import Settings

SERVERS = ROOT / ".cache/servers/bin"
REDIS, CLIENT = "10.80.0.250", "10.80.0.200"


class Fleet:
    def __init__(self, cleanup: ExitStack, folder: Path, program: Path = WEIR) -> None:
        self.cleanup, self.folder, self.program = cleanup, folder, program
        self.switch = net.Host(cleanup)
        self.switch.run("ip link add br0 up type bridge")
        self.hub, self.client = self._plug("redis", REDIS), self._plug("client", CLIENT)
        self.addresses: dict[str, str] = {}
        self.hosts: dict[str, net.Host] = {}

    def _plug(self, name: str, address: str) -> net.Host:
        host = net.Host(self.cleanup)
        net.connect(host, "eth0", self.switch, f"to-{name}", quiet=True)
        self.switch.run(f"ip link set to-{name} master br0")
        host.run(f"ip addr add {address}/24 dev eth0")
        host.run("ip route add default dev eth0")
        return host

    def start_redis(self, *options: object) -> None:
        """It keeps nothing but what a SAVE has written."""
        words = [SERVERS / "redis-server", "--dir", self.folder, "--save", "", *options]
        self.redis = self.hub.start(shlex.join(map(str, [*words, "--protected-mode", "no"])))
        self.hub.wait_for_port(6379)

    def kill_redis(self) -> None:
        self.redis.kill()
        self.redis.wait()

    def ask_redis(self, *words: object, stdin: str = "") -> str:
        return self.hub.run(shlex.join(map(str, [SERVERS / "redis-cli", *words])), stdin).strip()

    def settings(self, name: str, **fleet: object) -> dict[str, object]:
        return {"fleet": {"redis": REDIS, "node": name, "publish": "all", **fleet}}

    def add(self, name: str, more: Settings | None = None, **fleet: object) -> Node:
        """Make a node whose daemon is not started yet."""
        self.addresses[name] = f"10.80.0.{len(self.addresses) + 1}"
        host = self.hosts[name] = self._plug(name, self.addresses[name])
        settings = {**self.settings(name, **fleet), **(more or {})}
        return Node(host, self.folder / name, settings, self.program)

    def cut(self, name: str, off: bool) -> None:
        """Let nothing pass between this node and Redis, or end that."""
        for host, peer in ((self.hub, self.addresses[name]), (self.hosts[name], REDIS)):
            host.run(
                f"ip neigh del {peer} dev eth0"
                if not off
                else f"ip neigh replace {peer} dev eth0 lladdr 02:00:00:00:00:99"
            )
