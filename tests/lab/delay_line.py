"""A link that is slow, long and lossy, on kernels without netem too."""

import random
import select
import socket
import threading
import time
from collections import deque
from contextlib import ExitStack

from lab import net

ETH_P_ALL = 3
SO_RCVBUFFORCE = 33


class LossyPair(net.Pair):
    """A client and a server, with a thread between them that carries their frames.

    In each direction it loses a share at random, and has a queue that holds one round trip.
    """

    def __init__(
        self, cleanup: ExitStack, loss: float, mbits: float = 100, round_trip: float = 0.02
    ) -> None:
        self.loss, self.rate, self.round_trip = loss, mbits * 1e6 / 8, round_trip
        self.client, self.server, middle = (net.Host(cleanup, net.CPUS[0]) for _ in range(3))
        self.ends = []
        for host, link, own in ((self.client, "in", net.CLIENT), (self.server, "out", net.SERVER)):
            net.connect(host, "eth0", middle, link, quiet=True)
            host.run(f"ip addr add {own}/24 dev eth0")
            host.run("ip route add default dev eth0")
            with middle.inside():
                end = cleanup.enter_context(socket.socket(socket.AF_PACKET, socket.SOCK_RAW))
                end.bind((link, ETH_P_ALL))
            end.setsockopt(socket.SOL_SOCKET, SO_RCVBUFFORCE, 1 << 24)
            self.ends.append(end)
        self.ended = threading.Event()
        thread = threading.Thread(target=self._carry)
        thread.start()
        cleanup.callback(thread.join)
        cleanup.callback(self.ended.set)

    def _carry(self) -> None:
        rng = random.Random(1)
        lines: list[deque[tuple[float, bytes]]] = [deque(), deque()]
        busy_until = [0.0, 0.0]
        while not self.ended.is_set():
            now = time.monotonic()
            wait = min((line[0][0] - now for line in lines if line), default=0.1)
            for end in select.select(self.ends, [], [], max(wait, 0))[0]:
                side, frame, now = self.ends.index(end), end.recv(2048), time.monotonic()
                if rng.random() >= self.loss and busy_until[side] - now < self.round_trip:
                    busy_until[side] = max(busy_until[side], now) + len(frame) / self.rate
                    lines[side].append((busy_until[side] + self.round_trip / 2, frame))
            for line, end in zip(lines, self.ends[::-1], strict=True):
                while line and line[0][0] <= time.monotonic():
                    end.send(line.popleft()[1])
