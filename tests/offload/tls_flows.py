"""Built TLS connections, in which each record can be placed."""

import random
import struct

import storms

from lab.packets import ACK, CLIENT, PSH, RST, SERVER, Tcp

CHANGE_CIPHER, ALERT, HANDSHAKE, DATA, HEARTBEAT = range(20, 25)
RULES = [
    f'alert {head} (msg:"tls"; {body} sid:{sid};)'
    for sid, (head, body) in enumerate(
        [
            ("tls any any -> any any", 'tls.sni; content:"example";'),
            ("tcp any any -> any any", "dsize:77; flowbits:set,odd;"),
            ("tcp any any -> any any", "dsize:78; flowbits:unset,odd;"),
            ("tls any any -> any any", "flowbits:isset,odd; ssl_version:tls1.2,tls1.3;"),
            ("tcp any any -> any any", "stream-event:reassembly_depth_reached;"),
            ("tcp any any -> any any", "stream-event:pkt_spurious_retransmission;"),
            ("tcp any any -> any any", "stream-event:est_pkt_before_last_ack;"),
            ("tcp any any -> any any", "stream-event:reassembly_seq_gap;"),
            ("tls any any -> any any", "app-layer-event:tls.invalid_record_length;"),
        ],
        start=1,
    )
]


def record(kind, body, version=0x0303):
    return struct.pack("!BHH", kind, version, len(body)) + body


def sized(body, width=2):
    return len(body).to_bytes(width) + body


def extension(number, body):
    return number.to_bytes(2) + sized(body)


def hello(kind, choices, extensions):
    body = b"\3\3" + bytes(range(32)) + b"\0" + choices + sized(extensions)
    return record(HANDSHAKE, bytes([kind]) + sized(body, 3))


def shake_hands(flow, rng, modern=True, early=False):
    """TLS 1.3, or a resumed TLS 1.2 session."""
    offered = extension(0, sized(b"\0" + sized(b"a.example")))
    offered += extension(43, b"\2\3\4") * modern + extension(42, b"") * early
    flow.stream(CLIENT, hello(1, sized(b"\x13\x01") + b"\1\0", offered))
    if early:
        flow.stream(CLIENT, data(rng, 20_000))
    finished = record(CHANGE_CIPHER, b"\1") + record(DATA if modern else HANDSHAKE, bytes(40))
    chosen = extension(43, b"\3\4") if modern else extension(23, b"")
    flow.stream(SERVER, hello(2, b"\x13\x01\0", chosen) + finished)
    flow.stream(CLIENT, finished + data(rng, 200))
    return flow


def data(rng, size, longest=16_400):
    """Application records with at least that many bytes."""
    records = []
    while size > 0:
        records.append(record(DATA, rng.randbytes(max(20, min(size, longest)))))
        size -= len(records[-1])
    return b"".join(records)


def connection(port, size=100_000, modern=True, longest=16_400, **options):
    rng = random.Random(port)
    flow = shake_hands(Tcp((port, 443), **options).open(), rng, modern)
    flow.stream(SERVER, data(rng, size, longest), 1400)
    return flow


def heartbleed(flow):
    flow.stream(CLIENT, record(HEARTBEAT, b"\1\x40\0" + bytes(16)))
    flow.stream(SERVER, record(HEARTBEAT, b"\2" + bytes(16_000)), 1400)


def split_header(flow, side, rng):
    kind = rng.choice([DATA, DATA, HEARTBEAT])
    both = data(rng, 500) + record(kind, rng.randbytes(300))
    cut = 505 + rng.randint(1, 4)
    flow.send(side, both[:cut])
    flow.send(side, both[cut:])


def lose(flow, side, rng):
    records = data(rng, 4000, rng.choice([900, 16_400]))
    flow.seqs[side] += 1000
    for at in range(1000, len(records), 1000):
        flow.send(side, records[at : at + 1000])
        edges = (flow.seqs[side] - min(at + 1000, len(records)) + 1000) % 2**32, flow.seqs[side]
        sack = struct.pack("!III", 0x0101050A, edges[0], edges[1] % 2**32)
        flow.segment(1 - side, ack=-min(at + 1000, len(records)), options=sack)
    flow.segment(side, records[:1000], seq=-len(records))


def resend(flow, side, rng):
    """A copy of one of the sender's last segments."""
    own = [frame for _, frame in flow.packets[-60:] if frame[11] == side and len(frame) > 200]
    if own:
        flow.now += flow.pace
        flow.packets.append((flow.now, rng.choice(own)))


def odd_record(flow, side, rng):
    kind, size = rng.choice(
        [
            *[(ALERT, 26), (HANDSHAKE, 300), (HEARTBEAT, 40), (CHANGE_CIPHER, 1), (DATA, 3)] * 3,
            (99, 50),
            (DATA, 0),
            (DATA, 17_500),
        ]
    )
    before = data(rng, rng.choice([0, 600]))
    flow.stream(side, before + record(kind, rng.randbytes(size)), 1400)


def forge(flow, side, rng):
    """Suricata ignores the first of these, which would hide the second."""
    flow.segment(side, data(rng, 40), shape="corrupt")
    flow.send(side, record(HEARTBEAT, b"\1\x40\0" + bytes(37)))


TROUBLE = [
    split_header,
    lose,
    lose,
    resend,
    resend,
    resend,
    odd_record,
    forge,
    storms.close_window,
    storms.keep_alive,
    storms.resize,
    *storms.ANY_TROUBLE,
    lambda flow, side, rng: flow.send(side, data(rng, rng.choice([72, 73]))),
    lambda flow, side, rng: flow.send(side, data(rng, 72)),
    lambda flow, side, rng: flow.stream(1 - side, data(rng, 3000)),
    lambda flow, side, rng: flow.stream(1 - side, data(rng, 30)),
    lambda flow, side, rng: flow.send(side, data(rng, 900), shape="fragmented"),
    lambda flow, side, rng: rng.random() < 0.2 and storms.unseen(flow, side, rng),
    lambda flow, side, rng: rng.random() < 0.3 and heartbleed(flow),
]


def tls_flow(rng, where, steps, rate):
    seqs = [rng.choice([rng.getrandbits(32), 2**32 - rng.randint(1, 200_000)]) for _ in range(2)]
    where["ports"] = where["ports"][CLIENT], 443
    flow = Tcp(**where, seqs=seqs, timestamps=rng.random() < 0.8).open()
    flow.windows = [rng.choice([500, 500, 4000])] * 2
    modern = rng.random() < 0.6
    shake_hands(flow, rng, modern, early=modern and rng.random() < 0.2)
    side, longest = rng.choice([CLIENT, SERVER, SERVER]), rng.choice([16_400, 16_400, 1395, 200])
    for _ in range(steps):
        if rng.random() < rate:
            rng.choice(TROUBLE)(flow, side, rng)
        records = data(rng, rng.choice([300, 3000, 17_000]), longest)
        for at in range(0, len(records), 1400):
            flow.send(side, records[at : at + 1400], ACK | PSH * (rng.random() < 0.2))
            if rng.random() < 0.4:
                flow.segment(1 - side)
    rng.choice([flow.close, lambda: flow.segment(side, flags=RST), lambda: None])()
    return flow


def storm(seed, flows=60, steps=60, rate=0.1):
    rng = random.Random(seed)
    made = [tls_flow(rng, storms.place(rng, number), steps, rate) for number in range(flows)]
    return sorted((packet for flow in made for packet in flow.packets), key=lambda p: p[0])
