"""One flow's packets as a SPAN port, a router or an asymmetric route shows them."""

import random
import subprocess
from collections import Counter
from functools import partial

import tls_flows

from lab import pcap
from lab.packets import CLIENT, SERVER, Flow, Tcp, checksum
from lab.pcap import tagged
from lab.suricata import OWN_RULES, QUICK_START, write_rules
from weir import eve

MARKER = b"WEIR-TEST-MARKER"
# Checksum rules do not see skipped packets, so this counts those that reach Suricata.
COUNTING_RULE = "alert ip any any -> any any (ipv4-csum:valid; flowint:seen,+,1; noalert; sid:900;)"


def in_order(packets):
    return sorted(packets, key=lambda packet: packet[0])


def ip_at(frame):
    at = 14
    while frame[at - 2 : at] == b"\x81\0":
        at += 4
    return at


def with_macs(frame, first):
    return bytes([first]) + frame[1:6] + bytes([first]) + frame[7:]


def routed(frame, mac=0x12):
    """The frame behind a router."""
    at, new = ip_at(frame), bytearray(with_macs(frame, mac))
    if frame[at] >> 4 == 6:
        new[at + 7] -= 1
    else:
        new[at + 8] -= 1
        new[at + 10 : at + 12] = b"\0\0"
        new[at + 10 : at + 12] = checksum(bytes(new[at : at + (frame[at] & 15) * 4]))
    return bytes(new)


def twice(packets, change=bytes):
    return [(time, copy) for time, frame in packets for copy in (frame, change(frame))]


def around_router(packets, delay, vlans=()):
    """Both sides of a router, which queues what it forwards for that many microseconds."""
    copies = [(time + delay, tagged(routed(frame), *vlans)) for time, frame in packets]
    return in_order(packets + copies)


def by_turns(packets, count):
    """Over that many routers."""
    return [
        (time, routed(frame, 0x12 + 4 * (at % count))) for at, (time, frame) in enumerate(packets)
    ]


def on_vlans(packets, *vlans):
    return [(time, tagged(frame, *vlans)) for time, frame in packets]


def sent_by(packets, side):
    return [packet for packet in packets if packet[1][11] == side]


def any_way(packets, rng):
    """One of the ways in which a sensor gets a flow that has both directions and a start."""
    delay = rng.choice([50, 700, 4000, 12_000])
    return rng.choice(
        [
            lambda: twice(packets),
            lambda: twice(packets, routed),
            lambda: around_router(packets, delay),
            lambda: around_router(packets, delay),
            lambda: around_router(packets, delay, (30,)),
            lambda: by_turns(packets, rng.choice([2, 4, 7, 9])),
            lambda: on_vlans(packets, 0),
        ]
    )()


def parts(packets, rng):
    """Five ways to see less: one direction, or no start, or a direction that shows up late."""
    side, cut = rng.randint(0, 1), rng.randint(1, len(packets) // 2)
    return [
        sent_by(packets, side),
        sent_by(packets, side),
        packets[cut:],
        sent_by(packets[:cut], side) + packets[cut:],
        packets[:1] + packets[2:],
    ]


def long_flow(port, kind, steps=1000):
    """A transfer with eight segments in flight, in which the receiver may speak now and then."""
    rng = random.Random(port)
    seqs = [port * 123_456_789 % 2**32, 5000]
    flow = Tcp((port, 443 if "tls" in kind else 9999), pace=2000, seqs=seqs, tick=1000).open()
    side = CLIENT if kind == "upload" else SERVER
    make = partial(tls_flows.data, rng) if "tls" in kind else rng.randbytes
    if "tls" in kind:
        tls_flows.shake_hands(flow, rng)
    elif kind == "both":
        flow.segment(SERVER)
        flow.stream(CLIENT, make(10_000))
    flow.now, flow.pace = flow.now + 2000, 300
    data, said = make(steps * 400), 0
    for count, at in enumerate(range(0, len(data), 200)):
        flow.segment(side, data[at : at + 200], ack=-said)
        flow.seqs[side] += len(data[at : at + 200])
        behind = -min(at, 1600)
        if count % 2:
            flow.segment(1 - side, ack=behind)
        if count % 50 == 20:
            said = 0
        elif count % 50 == 10 and kind in ("tls", "both"):
            words = make(40)
            flow.segment(1 - side, words, ack=behind)
            flow.seqs[1 - side] += len(words)
            said = len(words)
    flow.send(side, MARKER)
    flow.segment(1 - side)
    return flow.packets


def datagrams(port, count=3000):
    flow = Flow((port, 9999), pace=500)
    for number in range(count):
        flow.datagram(number % 2, b"\xf0" * 100)
    flow.datagram(CLIENT, MARKER)
    return flow.packets


def alerting_flow(rng, port):
    """A request that stays in Suricata's stream while the server's window is large, and a marker in
    the middle of the answer."""
    flow = Tcp((port, 9999), pace=1000).open()
    flow.segment(SERVER)
    flow.stream(CLIENT, rng.randbytes(6000), 500)
    flow.stream(SERVER, rng.randbytes(100_000))
    for window in (rng.randint(5, 60), 500):
        flow.windows[SERVER] = window
        flow.stream(SERVER, rng.randbytes(30_000))
    flow.stream(SERVER, MARKER + rng.randbytes(100_000))
    return flow.packets


def setups(steps=1000):
    """Long flows by their client's port, with a name and their packets."""
    ways = {
        "twice": twice,
        "around a router": partial(around_router, delay=1000),
        "around a router, on two VLANs": partial(around_router, delay=1000, vlans=(30,)),
        "over four routers": partial(by_turns, count=4),
        "on VLAN 0": lambda packets: on_vlans(packets, 0),
    }
    cases = [(kind, *way) for kind in ("download", "both", "tls", "udp") for way in ways.items()]
    for kind in ("download", "upload"):
        cases += [
            (kind, "from the client", partial(sent_by, side=CLIENT)),
            (kind, "from the server", partial(sent_by, side=SERVER)),
            (kind, "without its start", lambda packets: packets[100:]),
        ]
    cases += [
        ("upload", "twice, from the client", lambda packets: twice(sent_by(packets, CLIENT))),
        ("download", "on VLAN 0 with a priority", lambda packets: on_vlans(packets, 0x6000)),
        ("download", "on VLAN 7 in VLAN 0", lambda packets: on_vlans(packets, 0, 7)),
    ]
    return {
        port: (
            f"{kind} {name}",
            way(datagrams(port, 3 * steps) if kind == "udp" else long_flow(port, kind, steps)),
        )
        for port, (kind, name, way) in enumerate(cases, 12000)
    }


def shares(flow_records):
    """What COUNTING_RULE did not see of each client's port."""
    seen, sent = Counter(), Counter()
    for record in flow_records:
        port = max(record["src_port"], record["dest_port"])
        seen[port] += record["metadata"]["flowints"]["seen"]
        sent[port] += record["flow"]["pkts_toserver"] + record["flow"]["pkts_toclient"]
    return {port: 1 - seen[port] / sent[port] for port in sent}


def lagging_shares(suricata, folder, packets, settings):
    capture = pcap.write(folder / "in.pcap", in_order(packets))
    rules = [OWN_RULES, write_rules(folder, COUNTING_RULE), *suricata.event_rules]
    offline = {"plugins": [suricata.plugin], "weir.offload": {"offline": "yes", "lag": "10ms"}}
    config = suricata.configure(folder, rules, QUICK_START | settings | offline)
    command = [suricata.program, "-c", config, "-r", capture, "-l", folder, "--runmode", "single"]
    subprocess.run(command, check=True, capture_output=True)
    records = eve.read([folder / "eve.json"])
    return shares(record for record in records if record["event_type"] == "flow")
