"""Traffic that is built to hit, to nearly hit, or to make the scan slow, in every packet."""

import itertools
import random
from collections.abc import Callable
from pathlib import Path

import contents
from lab import pcap
from lab.packets import CLIENT, SERVER, Flow, Tcp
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

    def repeated(word: bytes, count: int) -> Callable[[], bytes]:
        gap = SIZE // count - len(word)
        return lambda: b"".join(rng.randbytes(gap) + word for _ in range(count))

    def datagrams(payload: Callable[[], bytes]) -> Path:
        flow = Flow((next(ports), 9100))
        # No parser takes this first byte.
        payloads = [b"\xf0" + payload()[1:] for _ in range(500)]
        flow.datagram(CLIENT, b"\xf0")
        flow.datagram(SERVER, b"\xf0")
        for data in rng.choices(payloads, k=PACKETS):
            flow.datagram(CLIENT, data)
        return pcap.write(rig.folder / "hostile.pcap", flow.packets)

    def upload(payload: Callable[[], bytes]) -> Path:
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
        # Rules with this pattern search the rest of the packet for another content.
        "3 searches in each": repeated(b"${upper:", 3),
        "30 searches in each": repeated(b"${upper:", 30),
        # Many rules have this pattern, and each of them is run at each place.
        "30 patterns of two bytes in each": repeated(b"y\x9e", 30),
    }
    plays = [(name, upload, payload) for name, payload in kinds.items()]
    plays += [(f"UDP, {name}", datagrams, kinds[name]) for name in kinds if "searches" in name]
    cheap, costly = repeated(b"${upper:", 1), kinds["30 searches in each"]
    # Nearly as many costly ones as a flow could have if only passed packets counted against it.
    plays += [
        ("UDP, 1 or 30 searches", datagrams, lambda: rng.choices([cheap, costly], [5, 4])[0]())
    ]
    rows = []
    for name, capture, payload in plays:
        rounds = (capture(payload) for _ in range(1 if short else ROUNDS))
        alone, ours = rig.play_rounds(rounds, "300mbps", ["alone", "socket"]).values()
        figures = [f"{alone.total / 1e6:.0f}", f"{ours.total / alone.total:.2f}"]
        rows.append([name, *figures, f"{ours.share:.0%}"])
    return table(["40 MB to a server", "Alone, ms", "With weir / alone", "Skipped"], rows)
