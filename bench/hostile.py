"""Traffic that is built to hit, or nearly hit, in every packet."""

import itertools
import random
from collections.abc import Callable
from pathlib import Path

import contents
from lab import pcap
from lab.packets import CLIENT, SERVER, Tcp
from rig import Rig, table

ROUNDS = 7
PACKETS = 28000
SIZE = 1440


def run(rig: Rig, short: bool) -> str:
    rng = random.Random(1)
    words = [word for word in map(contents.longest, contents.raw_rules()) if len(word) > 7]
    ports = itertools.count(30000)

    def sprinkled(count: int) -> bytes:
        """All but the last byte of some contents, in random data."""
        parts = [rng.randbytes(SIZE // count) + word[:-1] for word in rng.sample(words, count)]
        return b"".join(parts)[-SIZE:]

    def capture(payload: Callable[[], bytes]) -> Path:
        flow = Tcp((next(ports), 9100)).open()
        flow.windows[SERVER] = 4000
        flow.segment(SERVER)
        payloads = [payload() for _ in range(500)]
        for _ in range(PACKETS // 20):
            for data in rng.choices(payloads, k=20):
                flow.send(CLIENT, data)
            flow.segment(SERVER)
        flow.close()
        return pcap.write(rig.folder / "hostile.pcap", flow.packets)

    kinds: dict[str, Callable[[], bytes]] = {
        # For sid 2017707, all but its pcre.
        "A hit in each packet": lambda: rng.randbytes(SIZE - 100)
        + SIZE.to_bytes(4, "little")
        + b"....\x01\x01y\x9e"
        + rng.randbytes(88),
        "5 near misses in each": lambda: sprinkled(5),
        "20 near misses in each": lambda: sprinkled(20),
        "Nothing but near misses": lambda: b"".join(word[:-1] for word in rng.sample(words, 200))[
            :SIZE
        ],
    }
    rows = []
    for name, payload in kinds.items():
        rounds = (capture(payload) for _ in range(1 if short else ROUNDS))
        alone, ours = rig.play_rounds(rounds, "300mbps", ["alone", "socket"]).values()
        figures = [f"{alone.total / 1e6:.0f}", f"{ours.total / alone.total:.2f}"]
        rows.append([name, *figures, f"{ours.share:.0%}"])
    return table(["40 MB upload", "Alone, ms", "With weir / alone", "Skipped"], rows)
