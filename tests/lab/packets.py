"""Builds frames, for traffic that no real program makes on demand."""

import ipaddress
import struct
from dataclasses import dataclass, field

from lab.pcap import Packet, tagged

FIN, SYN, RST, PSH, ACK, URG, ECE = 1, 2, 4, 8, 16, 32, 64
CLIENT, SERVER = 0, 1
START = 1_700_000_000_000_000
WINDOW_SCALE = 7


def checksum(data: bytes) -> bytes:
    total = int.from_bytes(data + b"\0" * (len(data) % 2)) % 0xFFFF
    return (0xFFFF - total).to_bytes(2) if total else b"\0\0"


@dataclass
class Flow:
    """A conversation; each pair is for the client and the server."""

    ports: tuple[int, int]
    addresses: tuple[str, str] = ("10.1.0.1", "203.0.113.9")
    vlans: tuple[int, ...] = ()
    now: int = START
    pace: int = 100  # microseconds between packets
    ttl: int = 64
    mac: int = 2
    ip_id: int = 0
    fragments: bool = True
    first_fragment: int = 64  # bytes
    packets: list[Packet] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.ends = [ipaddress.ip_address(address).packed for address in self.addresses]
        self.ipv4 = len(self.ends[0]) == 4

    def emit_ip(
        self, side: int, proto: int, body: bytes, fragment: int = 0, options: bytes = b""
    ) -> None:
        ends = self.ends[side] + self.ends[1 - side]
        if self.ipv4:
            size = 20 + len(options)
            head = struct.pack(
                "!BBHHHBB",
                0x40 | size // 4,
                0,
                size + len(body),
                self.ip_id,
                fragment,
                self.ttl,
                proto,
            )
            packet = b"\x08\x00" + head + checksum(head + ends + options) + ends + options + body
        else:
            if options:
                body, proto = bytes([proto, 0, 1, 4, 0, 0, 0, 0]) + body, 60
            if fragment:
                offset = (fragment & 0x1FFF) << 3 | fragment >> 13
                body, proto = struct.pack("!BBHI", proto, 0, offset, self.ip_id) + body, 44
            packet = (
                struct.pack("!HIHBB", 0x86DD, 6 << 28, len(body), proto, self.ttl) + ends + body
            )
        macs = bytes([self.mac, 0, 0, 0, 0, 1 - side, self.mac, 0, 0, 0, 0, side])
        self.now += self.pace
        self.packets.append((self.now, tagged(macs + packet, *self.vlans)))

    def emit(self, side: int, proto: int, rest: bytes, sum_at: int, shape: str = "") -> None:
        """Send a segment or datagram, which shape can corrupt, fragment or give IP options."""
        body = struct.pack("!HH", self.ports[side], self.ports[1 - side]) + rest
        pseudo = b"".join(self.ends) + struct.pack("!HH", proto, len(body))
        total = checksum(pseudo + body + (b"\x55" if shape == "corrupt" else b""))
        if proto == 17 and total == b"\0\0":
            total = b"\xff\xff"  # in UDP, zero means no checksum
        self.emit_shaped(side, proto, body[:sum_at] + total + body[sum_at + 2 :], shape)

    def emit_shaped(self, side: int, proto: int, body: bytes, shape: str) -> None:
        self.ip_id = (self.ip_id + 1) % 65536
        if shape == "fragmented" and self.fragments and len(body) > self.first_fragment:
            self.emit_ip(side, proto, body[: self.first_fragment], 0x2000)
            self.emit_ip(side, proto, body[self.first_fragment :], self.first_fragment // 8)
        else:
            self.emit_ip(side, proto, body, options=b"\1\1\1\1" if shape == "options" else b"")

    def datagram(self, side: int, data: bytes, shape: str = "") -> None:
        self.emit(side, 17, struct.pack("!HH", 8 + len(data), 0) + data, 6, shape)

    def unreachable(self, code: int = 1, router: str | None = None) -> None:
        """Send an ICMP error that quotes the flow's last packet, if that is plain IPv4."""
        quoted = self.packets[-1][1][14 + 4 * len(self.vlans) :][:48]
        if self.ipv4:
            head, rest = bytes([3, code]), bytes(4) + quoted
            side = int(quoted[12:16] == self.ends[CLIENT])
            own = self.ends[side]
            self.ends[side] = ipaddress.ip_address(router).packed if router else own
            self.emit_ip(side, 1, head + checksum(head + rest) + rest)
            self.ends[side] = own


@dataclass
class Tcp(Flow):
    seqs: list[int] = field(default_factory=lambda: [1000, 5000])
    windows: list[int] = field(default_factory=lambda: [500, 500])
    clocks: list[int] = field(default_factory=lambda: [0, 0])
    timestamps: bool = True
    tick: int = 100  # microseconds, of their clock

    def segment(
        self,
        side: int,
        data: bytes = b"",
        flags: int = ACK,
        *,
        seq: int = 0,
        ack: int = 0,
        age: int = 0,
        options: bytes = b"",
        shape: str = "",
    ) -> None:
        """Send without moving on. seq, ack and age are offsets from the true values."""
        if self.timestamps:
            clock = (self.now - START) // self.tick + 1_000_000 - age
            options = struct.pack("!III", 0x0101080A, clock, self.clocks[1 - side]) + options
            self.clocks[side] = clock
        numbers = (
            (self.seqs[side] + seq) % 2**32,
            (self.seqs[1 - side] + ack) % 2**32 if flags & ACK else 0,
        )
        size = 20 + len(options)
        head = struct.pack(
            "!IIBBHHH", *numbers, size << 2, flags, self.windows[side], 0, flags & URG and 1
        )
        self.emit(side, 6, head + options + data, 16, shape)

    def send(self, side: int, data: bytes, flags: int = ACK, shape: str = "") -> None:
        self.segment(side, data, flags, shape=shape)
        self.seqs[side] += len(data) + bool(flags & (SYN | FIN))

    def open(self, scale: int = WINDOW_SCALE) -> "Tcp":
        for side, flags in ((CLIENT, SYN), (SERVER, SYN | ACK)):
            self.segment(side, flags=flags, options=bytes([1, 3, 3, scale, 1, 1, 4, 2]))
            self.seqs[side] += 1
        self.segment(CLIENT)
        return self

    def stream(self, side: int, data: bytes, size: int = 1000) -> None:
        """Send the data in segments, of which every second is acknowledged, and the last."""
        for count, at in enumerate(range(0, len(data), size)):
            self.send(side, data[at : at + size], ACK | PSH * (count % 2))
            if count % 2 or at + size >= len(data):
                self.segment(1 - side)

    def close(self) -> None:
        self.send(CLIENT, b"", FIN | ACK)
        self.send(SERVER, b"", FIN | ACK)
        self.segment(CLIENT)
