"""Captures that are recorded once and kept in .cache/captures. Delete one to record it anew."""

import socket
from collections.abc import Callable
from pathlib import Path

from lab import ROOT, net

FOLDER = ROOT / ".cache/captures"
CLIENT, SERVER = socket.inet_aton(net.CLIENT), socket.inet_aton(net.SERVER)


def kept(name: str, record: Callable[[Path], object]) -> Path:
    path = FOLDER / f"{name}.pcap"
    if not path.exists():
        FOLDER.mkdir(parents=True, exist_ok=True)
        record(partial := path.with_suffix(".part"))
        partial.with_suffix(".log").unlink(missing_ok=True)
        partial.rename(path)
    return path


def from_client(number: int, capture: Path, copy: Path) -> Path:
    """Copy it with another client address, which makes its flows new. The checksums still hold."""
    second = (CLIENT[1] - number) % 256
    rest = (int.from_bytes(CLIENT[2:]) + CLIENT[1] - second) % 0xFFFF
    client = bytes([CLIENT[0], second]) + rest.to_bytes(2)
    data = capture.read_bytes().replace(CLIENT + SERVER, client + SERVER)
    copy.write_bytes(data.replace(SERVER + CLIENT, SERVER + client))
    return copy
