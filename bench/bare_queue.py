"""The least that an NFQUEUE can cost: every packet is parked unread, and accepted in batches."""

import ctypes
import socket
import struct
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from lab.net import Host

NETLINK_NETFILTER, SO_ATTACH_FILTER, RETURN = 12, 26, 6
CONFIG, BATCH_VERDICT = 0x302, 0x303
# A batch verdict that returns sooner found the queue empty.
EMPTY_SECONDS = 20e-6


def message(kind: int, number: int, attribute: int, value: bytes) -> bytes:
    body = struct.pack("!xxH", number) + struct.pack("HH", 4 + len(value), attribute) + value
    return struct.pack("IHH8x", 16 + len(body), kind, 1) + body


@contextmanager
def serving(host: Host, number: int) -> Iterator[None]:
    with host.inside():
        queue = socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, NETLINK_NETFILTER)
    discard = ctypes.create_string_buffer(struct.pack("HBBI", RETURN, 0, 0, 0))
    program = struct.pack("HP", 1, ctypes.addressof(discard))
    queue.setsockopt(socket.SOL_SOCKET, SO_ATTACH_FILTER, program)
    # Bind it, with whole packets and the length that Suricata asks for.
    queue.send(message(CONFIG, number, 1, b"\1\0\0\0"))
    queue.send(message(CONFIG, number, 2, struct.pack("!IB3x", 0xFFFF, 2)))
    queue.send(message(CONFIG, number, 3, struct.pack("!I", 4096)))
    accept_all = message(BATCH_VERDICT, number, 2, struct.pack("!II", 1, 2**31 - 1))
    done = threading.Event()

    def serve() -> None:
        while not done.is_set():
            began = time.perf_counter()
            queue.send(accept_all)
            if time.perf_counter() - began < EMPTY_SECONDS:
                time.sleep(EMPTY_SECONDS)

    thread = threading.Thread(target=serve)
    with queue:
        thread.start()
        try:
            yield
        finally:
            done.set()
            thread.join()
