"""Seeded flows in which everything that can go wrong sometimes does."""

import random

from lab.packets import (
    ACK,
    CLIENT,
    ECE,
    FIN,
    PSH,
    RST,
    SERVER,
    START,
    SYN,
    URG,
    WINDOW_SCALE,
    Flow,
    Tcp,
)
from lab.tunnels import IPV4_ENDS, IPV6_ENDS, KINDS, Mirror

TIMEOUT = 6
SETTINGS = {
    "stream.reassembly.depth": "8kb",
    "host-os-policy.linux": ["10.1.0.0/25", "203.0.113.0/25"],
    "outputs.1.eve-log.ethernet": "yes",
}
SHORT_TIMEOUTS = {
    f"flow-timeouts.{proto}.{state}": TIMEOUT
    for proto in ("tcp", "udp")
    for state in ("new", "established", "bypassed")
}
WORDS = [b"WEIR-TEST-MARKER", b"open-gate", b"shut-gate", b"count-me", b"tag-me", b"lure"]
RULES = [
    f'alert {head} (msg:"storm"; {body} sid:{sid};)'
    for sid, (head, body) in enumerate(
        [
            ("ip any any -> any any", 'content:"open-gate"; flowbits:set,gate;'),
            ("ip any any -> any any", 'content:"shut-gate"; flowbits:unset,gate;'),
            ("ip any any -> any any", "flowbits:isset,gate; dsize:<300;"),
            ("ip any any -> any any", 'content:"count-me"; flowint:seen,+,1; noalert;'),
            ("ip any any -> any any", "flowint:seen,==,2; flowint:seen,+,1;"),
            ("ip any any -> any any", 'content:"tag-me"; tag:session,4,packets;'),
            ("tcp any any -> any any", 'content:"lure"; stream_size:client,<,300;'),
            (
                "tcp any any -> any any",
                "dsize:77; threshold:type both,track by_src,count 2,seconds 900;",
            ),
            ("ip any any -> any any", 'content:"let-go"; bypass;'),
            ("http any any -> any any", 'http.uri; content:"/gate"; flowbits:set,gate;'),
            ("tcp any any -> any any", "stream-event:pkt_spurious_retransmission;"),
        ],
        start=1,
    )
]
# Once the first has matched, the second matches packets that were skipped before.
GATE_RULES = [
    'alert udp any any -> any any (content:"open-gate"; flowbits:set,gate; sid:1;)',
    'alert udp any any -> any any (flowbits:isset,gate; content:"behind"; sid:2;)',
]
ICMP_RULE = 'alert icmp any any -> any any (msg:"storm"; itype:3; sid:99;)'


def payload(rng):
    data = rng.randbytes(rng.choice([1000, 1000, 1000, 1400, 77, rng.randint(1, 1400)]))
    if rng.random() < 0.03:
        at = rng.randint(0, len(data))
        data = (data[:at] + rng.choice(WORDS * 8 + [b"let-go"]) + data[at:])[:1400]
    return data


def lose(flow, side, rng, overshoot=True):
    """Up to three segments go missing among many, and the receiver reports each arrival."""
    start, missing, blocks = flow.seqs[side], [], []
    for count in range(rng.choice([2, 6, 14])):
        data, at = payload(rng), flow.seqs[side]
        if not count or (rng.random() < 0.1 and len(missing) < 3):
            missing.append((at, data))
            flow.seqs[side] += len(data)
            continue
        flow.send(side, data)
        left = blocks.pop(0)[0] if blocks and blocks[0][1] == at else at
        blocks.insert(0, (left, flow.seqs[side]))
        edges = b"".join((edge % 2**32).to_bytes(4) for block in blocks for edge in block)
        sack = bytes([1, 1, 5, 2 + len(edges)]) + edges
        flow.segment(1 - side, ack=start - flow.seqs[side], options=sack)
    if overshoot and rng.random() < 0.3:
        # Suricata widens the window by what was reported, and this ends near that edge.
        edge = start + (flow.windows[1 - side] << WINDOW_SCALE) - flow.seqs[side]
        flow.segment(side, bytes(100), seq=edge + rng.randint(0, 12_000))
    for at, data in missing:
        flow.segment(side, data, seq=at - flow.seqs[side])


def close_window(flow, side, rng):
    flow.windows[1 - side] = 0
    flow.segment(1 - side)
    if rng.random() < 0.5:
        flow.segment(side, b"?")
        flow.segment(1 - side)
    flow.windows[1 - side] = 500
    flow.segment(1 - side)


def steer_and_reset(flow, side, rng):
    """Segments that Suricata ignores, then a reset that is valid only if they counted."""
    for step in range(3):
        flow.segment(side, bytes(100), seq=100 * step, shape="corrupt")
    flow.segment(side, flags=RST | ACK, seq=300)


def overrun(flow, side, rng):
    for _ in range(70):
        flow.send(side, bytes(1400))


def request(flow, side, rng):
    path = rng.choice([b"/weir-test", b"/gate", b"/other"])
    text = b"GET " + path + b" HTTP/1.1\r\nHost: a.example\r\n\r\n"
    cut = rng.choice([len(text), 7, 20])
    flow.send(1 - side, text[:cut], ACK | PSH)
    flow.stream(side, payload(rng) * rng.randint(0, 4))
    flow.stream(1 - side, text[cut:])


def reuse(flow, side, rng):
    if rng.random() < 0.2:
        flow.close()
        flow.seqs = [rng.getrandbits(32), rng.getrandbits(32)]
        flow.open()


def unseen(flow, side, rng):
    flow.seqs[side] += rng.randint(1, 3000)


def keep_alive(flow, side, rng):
    flow.segment(side, b"\0" * rng.randint(0, 1), seq=-1)
    flow.segment(1 - side)


def resize(flow, side, rng):
    flow.windows[rng.randint(0, 1)] = rng.randint(100, 2000)


TCP_TROUBLE = [
    lose,
    close_window,
    steer_and_reset,
    overrun,
    request,
    request,
    reuse,
    unseen,
    keep_alive,
    resize,
    resize,
    lambda flow, side, rng: flow.segment(side, payload(rng), seq=-rng.randint(1, 9000)),
    lambda flow, side, rng: flow.segment(side, payload(rng), seq=rng.randint(1, 1 << 24)),
    lambda flow, side, rng: flow.segment(
        1 - side, ack=rng.choice([-1, 1]) * rng.randint(1, 1 << 18)
    ),
    lambda flow, side, rng: flow.segment(side, payload(rng), age=rng.choice([3, 20, 9000])),
    lambda flow, side, rng: flow.segment(side, flags=rng.choice([RST, FIN | ACK]), seq=1 << 22),
    lambda flow, side, rng: flow.segment(side, flags=RST, seq=-rng.randint(1, 5000), age=30),
    lambda flow, side, rng: flow.segment(side, flags=rng.choice([SYN, SYN | ACK, ACK | ECE, PSH])),
    lambda flow, side, rng: flow.segment(side, options=b"\x08\x03\0\0"),
    lambda flow, side, rng: flow.send(side, payload(rng), ACK | URG),
    lambda flow, side, rng: flow.send(
        side, payload(rng), shape=rng.choice(["fragmented", "options"])
    ),
]
UDP_TROUBLE = [
    lambda flow, side, rng: flow.datagram(1 - side, b"\xf0" + payload(rng)),
    lambda flow, side, rng: flow.datagram(
        side, payload(rng), rng.choice(["fragmented", "options"])
    ),
    lambda flow, side, rng: flow.datagram(side, b""),
]


def idle(flow, side, rng):
    flow.now += int(
        rng.choice([0.4, 0.9, 0.9, 1.2, TIMEOUT - 0.3, TIMEOUT - 1.1, TIMEOUT + 0.3]) * 1e6
    )


def reroute(flow, side, rng):
    flow.ttl, flow.mac = rng.choice(
        [(flow.ttl, rng.choice([2, 6, 10])), (rng.randint(2, 255), flow.mac)]
    )


ANY_TROUBLE = [idle, idle, reroute, lambda flow, side, rng: flow.unreachable()]


def through_span_port(packets, rng, rate):
    """One flow's packets, of which some are copied, lost or late. The times stay in order."""
    places = []
    for at, (_, frame) in enumerate(packets):
        fate = rng.choice(["copied", "copied", "lost", "late"]) if rng.random() < rate else ""
        if fate != "lost":
            places.append((at + (fate == "late") * rng.uniform(1, 4), frame))
        if fate == "copied":
            places.append((at + rng.choice([0.5, rng.uniform(1, 40)]), frame))
    places.sort(key=lambda place: place[0])
    return [(packets[min(int(at), len(packets) - 1)][0], frame) for at, frame in places]


def place(rng, number):
    addresses = f"10.1.0.{number % 250 + 1}", f"203.0.113.{rng.randint(1, 250)}"
    if rng.random() < 0.3:
        addresses = f"2001:db8::{number + 1:x}", "2001:db8:1::1"
    vlans = rng.choice([(), (), (10,), (10, 20)])
    now = START + rng.randint(0, 2_000_000)
    return {
        "ports": (20000 + number, rng.choice([80, 9999])),
        "addresses": addresses,
        "vlans": vlans,
        "now": now,
        # A lagging ring holds many packets of a fast flow, and few of a slow one.
        "pace": rng.choice([100, 1000, 3000]),
    }


def tcp_flow(rng, where, steps, rate):
    seqs = [rng.choice([rng.getrandbits(32), 2**32 - rng.randint(1, 200_000)]) for _ in range(2)]
    flow = Tcp(**where, seqs=seqs, timestamps=rng.random() < 0.8).open()
    side = rng.choice([CLIENT, SERVER])
    if flow.ports[SERVER] == 80:
        side = SERVER
        flow.stream(CLIENT, b"GET /big HTTP/1.1\r\nHost: a.example\r\n\r\n")
        flow.stream(SERVER, b"HTTP/1.1 200 OK\r\nContent-Length: 99999999\r\n\r\n")
    elif rng.random() < 0.4:
        flow.stream(1 - side, rng.randbytes(10000))
    for _ in range(steps):
        if rng.random() < rate:
            rng.choice(TCP_TROUBLE + ANY_TROUBLE)(flow, side, rng)
        flow.send(side, payload(rng), ACK | PSH * (rng.random() < 0.2))
        if rng.random() < 0.4:
            flow.segment(1 - side)
    rng.choice([flow.close, lambda: flow.segment(side, flags=RST), lambda: None])()
    return flow


def udp_flow(rng, where, steps, rate):
    flow = Flow(**where)
    flow.datagram(CLIENT, b"\xf0" * 50)
    for _ in range(steps):
        if rng.random() < rate:
            rng.choice(UDP_TROUBLE + ANY_TROUBLE)(flow, CLIENT, rng)
        flow.datagram(CLIENT, payload(rng))
    return flow


# Suricata inspects the outer payload of a packet that it finds no IP header in.
ARP = bytes(12) + b"\x08\x06" + bytes.fromhex("0001080006040001") + bytes(20)
MIRROR_TROUBLE = ["fragmented", "options", "rerouted", "arp", "garbage", "cut", "refused"]


def through_mirror(packets, rng, rate, fragments):
    """One flow's packets in a tunnel that it may share, and in which things go wrong too."""
    kind = rng.choice([*KINDS, "vxlan", "vxlan"])
    ends, port = rng.choice([IPV4_ENDS, IPV6_ENDS]), rng.choice([0, 50000, 50001])
    mirror = Mirror(kind, ends, port, vlans=rng.choice([(), (), (30,)]))
    mirror.outer.ip_id, mirror.outer.fragments = rng.getrandbits(16), fragments
    wrapped = []
    for time, frame in packets:
        fate = rng.choice(MIRROR_TROUBLE) if rng.random() < rate else ""
        if fate == "rerouted":
            reroute(mirror.outer, CLIENT, rng)
        elif fate == "arp":
            wrapped += mirror.wrap((time, ARP + payload(rng) + rng.choice(WORDS)))
        elif fate == "garbage":
            wrapped += mirror.carry(time, payload(rng) + rng.choice(WORDS), 50000)
        elif fate == "cut":
            wrapped += mirror.wrap((time, frame[: rng.randint(20, len(frame))]))
        mirror.wrap((time, frame), fate)
        if fate == "refused":
            mirror.outer.unreachable()
        wrapped += mirror.outer.packets
    return wrapped


def storm(seed, flows=120, steps=300, rate=0.04, fragments=True, span_rate=0, mirrored=False):
    rng = random.Random(seed)
    makers = [udp_flow if number % 5 == 0 else tcp_flow for number in range(flows)]
    made = [
        make(rng, place(rng, number) | {"fragments": fragments}, steps, rate)
        for number, make in enumerate(makers)
    ]
    seen = [through_span_port(flow.packets, rng, span_rate) for flow in made]
    if mirrored:
        seen = [through_mirror(flow, rng, rate / 10, fragments) for flow in seen]
    return sorted((packet for flow in seen for packet in flow), key=lambda packet: packet[0])
