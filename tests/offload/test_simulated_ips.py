"""Parity of drops under --simulate-ips, on built traffic where each packet can be placed."""

import random
from collections import Counter
from functools import partial

import pytest
import storms

from lab import net, pcap
from lab.packets import CLIENT, SERVER, START, Flow, Tcp
from lab.series import on
from lab.suricata import write_rules
from lab.traffic import Traffic
from lab.verify import verify

SEEDS = [1, *(pytest.param(seed, marks=pytest.mark.full) for seed in range(2, 30))]
ACTIONS = [
    'drop ip any any -> any any (content:"WEIR-TEST-MARKER"; sid:20;)',
    'pass ip any any -> any any (content:"lure"; sid:21;)',
]


def check(suricata, folder, packets, rules, settings=None):
    capture = pcap.write(folder / "in.pcap", sorted(packets, key=lambda packet: packet[0]))
    files = [write_rules(folder, *rules), *suricata.event_rules]
    settings = storms.SETTINGS | (settings or {})
    return verify(suricata, folder, capture, files, settings, options=["--simulate-ips"])


@pytest.mark.once(seed={1: 8})
@pytest.mark.parametrize("seed", SEEDS)
def test_storm(suricata, tmp_path, seed):
    packets = storms.storm(seed, flows=80, span_rate=0.005 * (seed % 2 == 0))
    packets += long_flow(12000).packets[3:]
    verdict = check(suricata, tmp_path, packets, storms.RULES + ACTIONS, storms.SHORT_TIMEOUTS)

    verdict.assert_same()
    assert verdict.counters["skipped_depth"] > 1000
    reasons = {record["drop"]["reason"] for record in verdict.records("drop")}
    assert reasons >= {"rules", "stream error", "stream midstream"}


def long_flow(port, **options):
    flow = Tcp((port, 9999), **options).open()
    flow.stream(SERVER, bytes(100_000))
    return flow


def drops(verdict, run):
    """How many packets each flow lost, by its client's port."""
    records = verdict.records("drop", run)
    return Counter(max(record["src_port"], record["dest_port"]) for record in records)


def after_a_quic_handshake(cleanup, folder):
    """A real connection's packets, as a flow that more can be added to."""
    traffic = Traffic(net.Pair(cleanup, net.CPUS[0]), folder / "www", 1000)
    packets = list(pcap.read(traffic.record(folder / "quic.pcap", traffic.quic)))
    port = int.from_bytes(packets[0][1][34:36])
    return Flow((port, 443), (net.CLIENT, net.SERVER), now=packets[-1][0], packets=packets)


@on(8)
def test_skipping_goes_on_through_loss_and_ends_at_a_parser_error(cleanup, suricata, tmp_path):
    rng = random.Random(1)
    lossy = long_flow(20000, pace=1000)
    for _ in range(60):
        lossy.stream(SERVER, bytes(40_000))
        storms.lose(lossy, SERVER, rng, overshoot=False)
    # The parser fails on a packet that is too short, and the exception policy drops the flow.
    quic = after_a_quic_handshake(cleanup, tmp_path)
    for count in range(1000):
        quic.datagram(count % 2, b"\x0c\0" if count == 900 else b"\x01" + rng.randbytes(100))
    verdict = check(suricata, tmp_path, lossy.packets + quic.packets, [])

    verdict.assert_same()
    assert drops(verdict, "lagging-1") == {quic.ports[CLIENT]: 100}
    lagging = verdict.summary["lagging_counters"]
    assert lagging["skipped_quic"] > 500
    assert lagging["skipped_depth"] + lagging["skipped_acks"] > 0.85 * len(lossy.packets)


def in_fragments(flow, first):
    flow.first_fragment = first
    flow.send(SERVER, b"trigger" + bytes(100), shape="fragmented")


def behind_two_headers(flow):
    flow.send(SERVER, b"trigger", shape="options")
    time, frame = flow.packets.pop()
    length = (len(frame) - 54 + 8).to_bytes(2)
    hop_by_hop = bytes([60, 0, 1, 4, 0, 0, 0, 0])
    flow.packets.append(
        (time, frame[:18] + length + b"\0" + frame[21:54] + hop_by_hop + frame[54:])
    )


@on(7)
def test_flowbit_from_a_segment_whose_header_is_hard_to_find(suricata, tmp_path):
    ipv4, ipv6 = ("10.1.0.1", "203.0.113.9"), ("2001:db8::1", "2001:db8::2")
    ways = [(ends, partial(in_fragments, first=size)) for ends in (ipv4, ipv6) for size in (8, 24)]
    packets = []
    for number, (ends, send) in enumerate([*ways, (ipv6, behind_two_headers)]):
        flow = long_flow(20000 + number, addresses=ends, now=START + 2_000_000 * number, pace=500)
        send(flow)
        flow.stream(SERVER, bytes(20_000))
        packets += flow.packets
    rules = [
        'alert tcp any any -> any any (content:"trigger"; flowbits:set,bad; sid:1;)',
        "drop tcp any any -> any any (flowbits:isset,bad; sid:2;)",
    ]
    verdict = check(suricata, tmp_path, packets, rules)

    assert drops(verdict, "lagging-1") == drops(verdict, "stock-1")
    verdict.assert_same()
    assert all(drops(verdict, "stock-1")[20000 + number] >= 30 for number in range(5))
    assert verdict.summary["lagging_counters"]["skipped_depth"] > 200


@on(7)
def test_flow_that_was_evicted_in_a_pause_is_dropped(suricata, tmp_path):
    """The kernel gets the flows' packets while those that evict them still wait for Suricata."""
    idle = [long_flow(20000 + number) for number in range(10)]
    for number, flow in enumerate(idle):
        flow.now, flow.pace = START + 7_100_000 + 400 + number, 10
        for _ in range(50):
            flow.send(SERVER, bytes(100))
    flood = [
        Flow((1024 + number, 7), ("10.9.0.1", "10.9.0.2"), now=START + 7_100_000 + number // 10)
        for number in range(3000)
    ]
    for flow in flood:
        flow.datagram(CLIENT, b"x")
    packets = [packet for flow in idle + flood for packet in flow.packets]
    settings = {"flow.memcap": "1mb", "flow.hash-size": 8192, "flow.prealloc": 1000}
    verdict = check(suricata, tmp_path, packets, [], settings)

    # Which flows Suricata finds to evict differs from run to run.
    for run in ("stock-1", "weir-1", "lagging-1"):
        assert {count for port, count in drops(verdict, run).items() if port >= 20000} == {50}
    assert verdict.counters["skipped_depth"] > 500


@pytest.mark.once(options={(): 7, ("--simulate-ips",): 8})
@pytest.mark.parametrize("options", [(), ("--simulate-ips",)], ids=["passive", "ips"])
def test_hit_on_a_rule_with_a_rate_filter_holds_the_flow(suricata, tmp_path, options):
    """Two flows hit as often, but only one's rule has a filter. Less of that one is skipped."""
    flows = [Flow((20000, 9999)), Flow((20001, 443))]
    for flow, first, word in zip(
        flows, (b"\xf0", b"\x40"), (b"limited", b"unlimited"), strict=True
    ):
        for count in range(4000):
            flow.datagram(count % 2, first + (word if count % 200 == 199 else b"").ljust(99))
    rules = write_rules(
        tmp_path,
        'alert udp any 9999 -> any any (content:"limited"; sid:1;)',
        'alert udp any 443 -> any any (content:"limited"; sid:2;)',
    )
    limit = "track by_rule, count 5, seconds 600, new_action drop, timeout 600"
    (tmp_path / "threshold").write_text(f"rate_filter gen_id 1, sig_id 1, {limit}\n")
    capture = pcap.write(tmp_path / "in.pcap", sorted(flows[0].packets + flows[1].packets))
    settings = {"threshold-file": tmp_path / "threshold"}
    verdict = verify(suricata, tmp_path, capture, [rules], settings, options=options)

    verdict.assert_same()
    assert verdict.sids() == {1: 20, 2: 20}
    assert drops(verdict, "lagging-1") == ({20000: 15} if options else {})
    lagging = verdict.summary["lagging_counters"]
    assert 1000 < lagging["skipped_udp"] < lagging["skipped_quic"] - 500
