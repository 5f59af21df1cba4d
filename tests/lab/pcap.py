"""Reads and writes Ethernet captures."""

import struct
import subprocess
from collections.abc import Iterable, Iterator
from pathlib import Path

# Microseconds, and the frame.
Packet = tuple[int, bytes]
HEADER = struct.pack("<IHHiIII", 0xA1B2C3D4, 2, 4, 0, 0, 262144, 1)
RECORD = struct.Struct("<IIII")


def read(path: Path) -> Iterator[Packet]:
    data = path.read_bytes()
    if data[:4] != HEADER[:4]:
        with path.open("rb") as file:
            command = ["tcpdump", "-r", "-", "-w", "-"]
            data = subprocess.run(command, stdin=file, capture_output=True, check=True).stdout
    at = len(HEADER)
    while at < len(data):
        seconds, micros, size, _ = RECORD.unpack_from(data, at)
        at += RECORD.size + size
        yield seconds * 1_000_000 + micros, data[at - size : at]


def write(path: Path, packets: Iterable[Packet]) -> Path:
    with path.open("wb") as file:
        file.write(HEADER)
        for time, frame in packets:
            file.write(RECORD.pack(*divmod(time, 1_000_000), len(frame), len(frame)) + frame)
    return path


def in_sequence(paths: Iterable[Path]) -> Iterator[Packet]:
    """Play captures one after another, on a clock that never runs backwards.

    If it does, Suricata's output depends on when its flow manager wakes.
    """
    now = 1_700_000_000_000_000
    for path in paths:
        now += 1_000_000_000
        latest = 0
        for time, frame in read(path):
            now += max(time - latest, 0) if latest else 0
            latest = max(time, latest)
            yield now, frame


def tagged(frame: bytes, *vlans: int) -> bytes:
    return frame[:12] + b"".join(struct.pack("!HH", 0x8100, vlan) for vlan in vlans) + frame[12:]
