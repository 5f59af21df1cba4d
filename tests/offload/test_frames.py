"""Parity where each frame is of another kind than the last, whose bytes are still in the buffer."""

import random

import pytest
import storms

from lab import pcap
from lab.packets import ACK, CLIENT, PSH, SERVER, START, Flow, Tcp
from lab.suricata import write_rules
from lab.tunnels import KINDS, Mirror
from lab.verify import verify

SEEDS = [1, 2, *(pytest.param(seed, marks=pytest.mark.full) for seed in range(3, 10))]
WORD = b"needle"
RULES = [
    f"alert {proto} any any -> any any ({body} sid:{sid};)"
    for sid, (proto, body) in enumerate(
        [
            ("ip", 'content:"needle"; startswith;'),
            ("ip", 'content:"needle"; endswith;'),
            ("ip", 'content:"needle"; byte_test:1,>,127,0,relative;'),
            ("tcp", 'content:"needle"; tcp.hdr; content:"|18|"; offset:13; depth:1;'),
            ("tcp", "window:60001;"),
        ],
        start=1,
    )
]
# The kernel reads 128 bytes for the headers, and sums and scans 1,536 at a time.
USUAL_FRAMES = [60, 61, 127, 128, 129, 130, 255, 257, 1514, 1569, 1570, 1571, 1603, 9013]
# GRO makes IP packets of up to 65,535 bytes.
MERGED_FRAMES = [65_535, 65_536, 65_549]


def payload(rng, flow, frames):
    headers = 14 + 4 * len(flow.vlans) + (20 if flow.ipv4 else 40)
    headers += 20 + 12 * flow.timestamps if isinstance(flow, Tcp) else 8
    data = bytearray(rng.randbytes(max(rng.choice(frames) - headers, len(WORD))))
    if rng.random() < 0.1:
        last = len(data) - len(WORD)
        at = rng.choice([0, last, rng.randint(0, last), min(max(125 - headers, 0), last)])
        data[at : at + len(WORD)] = WORD
    return bytes(data)


def make_flow(rng, number, steps):
    where = storms.place(rng, number) | {"ports": (20000 + number, 9999), "pace": 3000}
    where["now"] = START + rng.randrange(3000)
    merged = number < 3
    if number % 3 == 0:
        flow = Flow(**where)
        flow.datagram(CLIENT, b"\xf0" * 50)
    else:
        flow = Tcp(**where, timestamps=rng.random() < 0.5, windows=[60_000, 60_000]).open()
        flow.stream(SERVER, rng.randbytes(10_000))
    for _ in range(steps):
        data = payload(rng, flow, MERGED_FRAMES if merged and rng.random() < 0.2 else USUAL_FRAMES)
        if not isinstance(flow, Tcp):
            flow.datagram(CLIENT, data)
            continue
        if rng.random() < 0.01:
            flow.segment(SERVER, data[::-1], shape="corrupt")
        if rng.random() < 0.01:
            storms.lose(flow, SERVER, rng, overshoot=False)
        flow.windows[SERVER] = 60_000 + (rng.random() < 0.02)
        flow.send(SERVER, data, ACK | PSH * rng.randint(0, 1))
        if rng.random() < 0.4:
            flow.segment(CLIENT)
    if merged:
        return flow.packets
    if number % 4 == 0:
        return Mirror(rng.choice(list(KINDS))).wrap_all(flow.packets)
    # Ethernet's padding is no payload.
    return [(time, frame + WORD * rng.choice([0, 0, 1, 12])) for time, frame in flow.packets]


def mix(seed):
    rng = random.Random(seed)
    flows = [make_flow(rng, number, 200) for number in range(24)]
    # After a frame whose payload it did not need, the kernel copies only the next one's headers.
    for port in range(30_000, 31_000):
        stranger = Flow((port, 9999), now=START + rng.randrange(900_000))
        stranger.datagram(CLIENT, b"\xf0" * 200)
        flows.append(stranger.packets)
    return sorted((packet for flow in flows for packet in flow), key=lambda packet: packet[0])


@pytest.mark.once(seed={1: 7, 2: 8})
@pytest.mark.parametrize("seed", SEEDS)
def test_frames_of_changing_kinds(suricata, tmp_path, seed):
    packets = mix(seed)
    capture = pcap.write(tmp_path / "in.pcap", packets)
    rules = [write_rules(tmp_path, *RULES), *suricata.event_rules]
    verdict = verify(suricata, tmp_path, capture, rules, storms.SETTINGS)

    verdict.assert_same()
    assert set(verdict.sids()) >= {1, 2, 3, 4, 5}
    # A frame that is read wrongly fails its checksum, and is passed.
    assert verdict.counters["skipped_packets"] > 0.65 * len(packets)
