"""Wraps frames as a cloud's or a switch's mirror does."""

import struct
import zlib
from collections.abc import Callable
from dataclasses import dataclass

from lab.packets import CLIENT, Flow
from lab.pcap import Packet

VXLAN_PORT, GENEVE_PORT = 4789, 6081
ETHERNET, ERSPAN = b"\x65\x58", b"\x88\xbe"
VNI = b"\0\0\x2a\0"
# As long as those of AWS's Gateway Load Balancer.
OPTIONS = b"".join(
    struct.pack("!HBB", 0x108, kind, words) + bytes(4 * words)
    for kind, words in ((1, 2), (2, 2), (3, 1))
)
IPV4_ENDS, IPV6_ENDS = ("172.31.0.1", "172.31.0.2"), ("fd00::1", "fd00::2")


def without_link(frame: bytes) -> tuple[bytes, bytes]:
    """The EtherType, and what follows the tags."""
    at = 12
    while frame[at : at + 2] == b"\x81\0":
        at += 4
    return frame[at : at + 2], frame[at + 2 :]


def under_mpls(packet: Packet, labels: int = 2) -> list[Packet]:
    time, frame = packet
    stack = bytes.fromhex("8847" + "00100040" * (labels - 1) + "00100140")
    return [(time, frame[:12] + stack + frame[14:])]


def in_ip(header: bytes, rest: bytes) -> Callable[[bytes], bytes]:
    return lambda frame: header + rest.join(without_link(frame))


# The UDP port, or 0 for GRE, and what becomes of a frame.
KINDS: dict[str, tuple[int, Callable[[bytes], bytes]]] = {
    "vxlan": (VXLAN_PORT, lambda frame: b"\x08\0\0\0" + VNI + frame),
    "geneve": (GENEVE_PORT, lambda frame: b"\0\0" + ETHERNET + VNI + frame),
    "geneve-ip": (GENEVE_PORT, in_ip(b"\x08\0", VNI + OPTIONS)),
    "gre-ip": (0, in_ip(b"\0\0", b"")),
    "gre": (0, lambda frame: b"\xb0\0" + ETHERNET + bytes(12) + frame),
    "erspan-1": (0, lambda frame: b"\0\0" + ERSPAN + frame),
    "erspan-2": (0, lambda frame: b"\x10\0" + ERSPAN + bytes(4) + b"\x10\0" + bytes(6) + frame),
}


@dataclass
class Mirror:
    """Sends both directions one way."""

    kind: str
    ends: tuple[str, str] = IPV4_ENDS
    source_port: int = 0  # else one for each direction of each flow
    port: int = 0  # in place of the usual one
    vlans: tuple[int, ...] = ()

    def __post_init__(self) -> None:
        self.outer = Flow((0, 0), self.ends, self.vlans, pace=0, first_fragment=256)

    def carry(self, time: int, body: bytes, source_port: int = 0, shape: str = "") -> list[Packet]:
        outer, port = self.outer, KINDS[self.kind][0]
        outer.now, outer.packets = time, []
        outer.ports = self.source_port or source_port, self.port or port
        if port:
            outer.datagram(CLIENT, body, shape)
        else:
            outer.emit_shaped(CLIENT, 47, body, shape)
        return outer.packets

    def wrap(self, packet: Packet, shape: str = "") -> list[Packet]:
        time, frame = packet
        kind, ip = without_link(frame)
        ends = ip[12:20] if kind == b"\x08\0" else ip[8:40]
        return self.carry(time, KINDS[self.kind][1](frame), 49152 + zlib.crc32(ends) % 16384, shape)

    def wrap_all(self, packets: list[Packet]) -> list[Packet]:
        return [outer for packet in packets for outer in self.wrap(packet)]
