"""A server that bans, and a client that sends it whatever frames a test builds."""

import ipaddress
import itertools
import socket
import struct
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from lab import Record, net
from lab.node import SANITIZED, Node
from lab.packets import checksum
from lab.pcap import tagged
from lab.suricata import Settings

TCP, UDP, ICMP, ICMPV6, GRE = 6, 17, 1, 58, 47
ETH_P_ALL = 3
MARKER_TYPE = 0x88B5
FIRST, LATER = 0x2000, 0x0010


def ports(port: int) -> bytes:
    return struct.pack("!HH", 40000, port) + bytes(16)


def packet(
    source: str,
    protocol: int = TCP,
    body: bytes | None = None,
    *,
    fragment: int = 0,
    options: int = 0,
    headers: Sequence[tuple[int, int]] = (),
    hops: int = 64,
) -> bytes:
    """An IP packet. options is a size for IPv4, and headers are kinds and sizes for IPv6."""
    body = ports(22) if body is None else body
    address = ipaddress.ip_address(source)
    if address.version == 4:
        ends = address.packed + socket.inet_aton("198.18.0.1")
        size = 20 + options
        head = struct.pack(
            "!BBHHHBB", 0x40 | size // 4, 0, size + len(body), 1, fragment, hops, protocol
        )
        return head + checksum(head + ends) + ends + bytes(options) + body
    if fragment:
        offset = (fragment & 0x1FFF) << 3 | fragment >> 13
        body, protocol = struct.pack("!BBHI", protocol, 0, offset, 1) + body, 44
    for kind, size in reversed(headers):
        length = size // 4 - 2 if kind == 51 else size // 8 - 1
        body, protocol = bytes([protocol, length]) + bytes(size - 2) + body, kind
    ends = address.packed + ipaddress.ip_address("2001:db8:ffff::1").packed
    return struct.pack("!IHBB", 6 << 28, len(body), protocol, hops) + ends + body


def frame(ip: bytes, vlans: Iterable[Any] = ()) -> bytes:
    kind = b"\x08\x00" if ip[0] >> 4 == 4 else b"\x86\xdd"
    return tagged(b"\x02\0\0\0\0\x01\x02\0\0\0\0\x02" + kind + ip, *vlans)


def attached(node: Node) -> dict[str, str]:
    return {link["name"]: link["attach"] for link in node.json("ban", "status")[0]["interfaces"]}


def ban_briefly(node: Node, address: str, duration: str) -> Record:
    """Returns the record's details. weir ignores a ban that a stall has outlasted."""
    before = len(node.records())

    def stored() -> list[Record]:
        node.weir("ban", "add", address, "--time", duration)
        return node.records()[before:]

    return dict(net.wait_for("a brief ban", stored)[0]["alert"]["metadata"])


class Wire:
    """What passes the server's eth0 is redirected by a later tc filter to where a test sees it."""

    def __init__(
        self,
        cleanup: ExitStack,
        folder: Path,
        settings: Settings | None = None,
        mtu: int = 1500,
        program: Path = SANITIZED,
    ) -> None:
        self.pair = net.Pair(cleanup, net.CPUS[0], mtu)
        self.client, self.server = self.pair.client, self.pair.server
        self.node = Node(self.server, folder, settings, program)
        self.numbers = itertools.count(1)
        self.cleanup = cleanup
        self.sender: socket.socket | None = None

    def _listen(self) -> socket.socket:
        net.connect(self.server, "seen0", self.server, "seen1", 9000, quiet=True)
        self.server.run("tc qdisc replace dev eth0 clsact")
        self.server.run(
            "tc filter add dev eth0 ingress prio 100 protocol all u32 match u32 0 0 "
            "action mirred egress mirror dev seen0"
        )
        # At the sending end, since frames can overtake each other on their way to the other.
        self.listener = self._socket(self.server, "seen0", ETH_P_ALL)
        self.listener.setsockopt(socket.SOL_SOCKET, 33, 1 << 24)  # SO_RCVBUFFORCE
        self.listener.settimeout(30)
        return self._socket(self.client, "eth0", 0)

    def _socket(self, host: net.Host, link: str, protocol: int) -> socket.socket:
        with host.inside():
            raw = self.cleanup.enter_context(socket.socket(socket.AF_PACKET, socket.SOCK_RAW))
            raw.bind((link, protocol))
        return raw

    def passing(self, frames: Sequence[bytes]) -> list[bool]:
        """Say of each frame whether it got past the ban program. Its source MAC is its number."""
        self.sender = self.sender or self._listen()
        macs: list[bytes] = []
        seen: set[bytes] = set()
        for at in range(0, len(frames), 100):
            marker = bytes(12) + MARKER_TYPE.to_bytes(2) + bytes(50)
            with self.client.inside():
                for one in [*frames[at : at + 100], marker]:
                    macs.append(b"\x06\0" + next(self.numbers).to_bytes(4))
                    self.sender.send(one[:6] + macs[-1] + one[12:])
            last = macs.pop()
            while last not in seen:
                seen.add(self.listener.recv(64)[6:12])
        return [mac in seen for mac in macs]

    def passes(self, source: str, *details: Any, **options: Any) -> bool:
        return self.passing([frame(packet(source, *details, **options))])[0]
