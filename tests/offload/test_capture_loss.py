"""Flows of which the sensor misses packets that the peers got, as behind a busy mirror port."""

import itertools
import random
from collections import Counter

import links
import pytest
import tls_flows

from lab import pcap
from lab.packets import CLIENT, SERVER, START, Tcp
from lab.suricata import MARKER_SID, OWN_RULES, write_rules
from lab.verify import verify

SETTINGS = {"stream.reassembly.depth": "16kb"}
SEEDS = [1, 2, *(pytest.param(seed, marks=pytest.mark.full) for seed in range(3, 20))]
SIZE, OPENING, GAP_SID = 300_000, 20, 8


def request(path, more=b""):
    return b"GET " + path + b" HTTP/1.1\r\nHost: a.example\r\n" + more + b"\r\n"


def response(size):
    return b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n" % size


def http(flow, rng):
    flow.stream(CLIENT, request(b"/small"))
    flow.stream(SERVER, response(2) + b"ok")
    flow.stream(CLIENT, request(b"/big", b"Cookie: %s\r\n" % (b"c" * 1500)))
    flow.stream(SERVER, response(SIZE) + rng.randbytes(SIZE), 1400)
    flow.stream(CLIENT, request(b"/weir-test"))
    flow.stream(SERVER, response(len(links.MARKER)) + links.MARKER)


def upload(flow, rng):
    flow.stream(CLIENT, b"PUT / HTTP/1.1\r\nExpect: 100-continue\r\n")
    flow.stream(CLIENT, b"Host: a.example\r\nContent-Length: %d\r\n\r\n" % SIZE)
    flow.stream(SERVER, b"HTTP/1.1 100 Continue\r\n\r\n")
    flow.stream(CLIENT, rng.randbytes(SIZE), 1400)
    flow.stream(SERVER, response(len(links.MARKER)) + links.MARKER)


def tls(flow, rng, modern=True):
    tls_flows.shake_hands(flow, rng, modern)
    flow.stream(SERVER, tls_flows.data(rng, 300))
    flow.stream(CLIENT, tls_flows.data(rng, 1500))
    flow.stream(SERVER, tls_flows.data(rng, SIZE), 1400)
    tls_flows.heartbleed(flow)


def old_tls(flow, rng):
    tls(flow, rng, False)


def ssh(flow, rng):
    flow.stream(SERVER, b"SSH-2.0-OpenSSH_9.2\r\n")
    flow.stream(CLIENT, b"SSH-2.0-OpenSSH_9.2\r\n")
    for message in (b"\0\0\x05\xdc\x06\x1e" + bytes(1498), b"\0\0\0\x0c\x0a\x15" + bytes(10)):
        flow.stream(CLIENT, message)
        flow.stream(SERVER, message)
    flow.stream(SERVER, rng.randbytes(SIZE), 1400)
    flow.stream(CLIENT, rng.randbytes(100))


def unknown(flow, rng, greeting=400, side=CLIENT):
    flow.stream(side, rng.randbytes(greeting), 200)
    flow.stream(1 - side, rng.randbytes(SIZE), 1400)
    flow.stream(side, links.MARKER + bytes(100))


def terse_client(flow, rng):
    """It says too little for Suricata to tell the protocol, or to give up."""
    unknown(flow, rng, 3)


def terse_server(flow, rng):
    unknown(flow, rng, 3, SERVER)


PORTS = {http: 80, upload: 80, tls: 443, old_tls: 443, ssh: 22, unknown: 9999}
TERSE = {terse_client: 445, terse_server: 9999}


def whole_flow(talk, port, **options):
    ports = port, (PORTS | TERSE).get(talk, 80)
    flow = Tcp(ports, now=START + 1000 * (port % 1000), pace=1000, **options)
    # A SYN's window is not scaled, and must do until the sensor sees another.
    scaled, flow.windows = flow.windows, [65_000] * 2
    flow.open().windows = scaled
    talk(flow, random.Random(port))
    flow.close()
    return flow.packets


def check(suricata, folder, packets, settings=None, more_rules=()):
    capture = pcap.write(folder / "in.pcap", links.in_order(packets))
    rules = [OWN_RULES, write_rules(folder, *tls_flows.RULES, *more_rules), *suricata.event_rules]
    verdict = verify(suricata, folder, capture, rules, SETTINGS | (settings or {}))
    verdict.assert_same()
    return verdict


@pytest.mark.parametrize("count", [1, 2, 3])
def test_a_flow_is_handed_over_whichever_packets_are_missed(suricata, tmp_path, count):
    """Packet 1 is the SYN/ACK, which has a test of its own."""
    cases = dict(enumerate(itertools.product(PORTS, [0, *range(2, OPENING)]), 20000))
    packets = []
    for port, (talk, first) in cases.items():
        whole = whole_flow(talk, port)
        packets += whole[:first] + whole[first + count :]
    verdict = check(suricata, tmp_path, packets)
    assert verdict.sids()[MARKER_SID] > 2 * OPENING

    # Where both directions lack their first bytes, Suricata reports that gap at each packet.
    gaps = Counter(
        max(alert["src_port"], alert["dest_port"])
        for alert in verdict.records("alert")
        if alert["alert"]["signature_id"] == GAP_SID
    )
    shares = links.lagging_shares(suricata, tmp_path, packets, SETTINGS)
    kept = [cases[port] for port in cases if shares[port] < 0.7]
    assert kept == [cases[port] for port in cases if gaps[port] > 100]
    assert len(kept) < count


@pytest.mark.once(missed={1: 7, 3: 8})
@pytest.mark.parametrize("missed", [1, 3])
def test_a_missed_syn_ack_or_hello_counts_as_loss(suricata, tmp_path, missed):
    packets = whole_flow(tls, 20000)
    del packets[missed]
    counters = check(suricata, tmp_path, packets, {"stream.reassembly.depth": "1mb"}).counters
    assert counters["kept_loss"] > 0.9 * len(packets)


@pytest.mark.parametrize("early", [0, 2, 12])
def test_a_request_that_comes_after_its_acknowledgement(suricata, tmp_path, early):
    """Suricata parses it at the server's next packet, and inspects it at the client's."""

    def talk(flow, rng):
        text = request(b"/gate")
        flow.stream(CLIENT, text[:early])
        flow.stream(SERVER, rng.randbytes(60_000), 1400)
        flow.send(CLIENT, text[early:])
        flow.send(SERVER, rng.randbytes(1400))
        (sooner, data), (later, acknowledgement) = flow.packets[-2:]
        flow.packets[-2:] = (sooner, acknowledgement), (later, data)
        flow.segment(CLIENT)
        flow.stream(SERVER, rng.randbytes(70_012), 1400)

    rules = [
        'alert http any any -> any any (http.uri; content:"/gate"; flowbits:set,gate; sid:21;)',
        "alert tcp any any -> any any (flow:to_client; flowbits:isset,gate; dsize:12; sid:22;)",
    ]
    verdict = check(suricata, tmp_path, whole_flow(talk, 20000), more_rules=rules)
    assert verdict.sids()[22] == (early > 0)


@pytest.mark.once(seed={1: 7, 2: 8})
@pytest.mark.parametrize("seed", SEEDS)
def test_storm_of_missed_packets(suricata, tmp_path, seed):
    """A direction that has lost its last bytes speaks again later, or their copy comes late."""
    rng, packets = random.Random(seed), []
    for port in range(20000, 20100):
        # Suricata refuses most late segments for their timestamps.
        whole = whole_flow(rng.choice([*PORTS, *TERSE]), port, timestamps=rng.random() < 0.3)
        for _ in range(rng.randint(1, 3)):
            at = rng.choice([rng.randrange(2, OPENING), rng.randrange(len(whole))])
            _, missed = whole.pop(at)
            if rng.random() < 0.5:
                later = whole[at - 1 : at + rng.choice([2, len(whole)])]
                packets.append((rng.choice(later)[0] + 1, missed))
        packets += whole
    depth = {"stream.reassembly.depth": ["100kb", "16kb", "0"][seed % 3]}
    verdict = check(suricata, tmp_path, packets, depth)
    assert verdict.summary["lagging_counters"]["skipped_packets"] > len(packets) / 10
