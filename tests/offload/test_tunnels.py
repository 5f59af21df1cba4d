"""Parity on mirrors that arrive in VXLAN, Geneve, GRE and ERSPAN."""

from collections import Counter

import pytest
import storms
import test_sessions
from test_sessions import MARKER, SEEDS, long_flow, noise

from lab import pcap
from lab.packets import CLIENT, SERVER, START, Flow
from lab.suricata import MARKER_SID, OWN_RULES, write_rules
from lab.tunnels import GENEVE_PORT, IPV4_ENDS, IPV6_ENDS, KINDS, VXLAN_PORT, Mirror, under_mpls
from lab.verify import verify

INNER_ENDS = [("10.1.0.1", "203.0.113.9"), ("2001:db8::1", "2001:db8::2")]
# A rule that could match any outer packet would keep everything from being skipped.
MIRROR_RULES = [rule for rule in storms.RULES if "flowint:seen,==" not in rule]
ON_7, ON_8 = pytest.mark.once(suricata={8: 7}), pytest.mark.once(suricata={7: 8})


def check(suricata, folder, packets, rules=(), settings=None):
    capture = pcap.write(folder / "in.pcap", sorted(packets, key=lambda packet: packet[0]))
    files = [OWN_RULES, write_rules(folder, *rules), *suricata.event_rules]
    verdict = verify(suricata, folder, capture, files, storms.SETTINGS | (settings or {}))
    verdict.assert_same()
    return verdict


def download(port, size=600_000, **options):
    flow = long_flow(port, pace=1000, **options)
    flow.stream(SERVER, noise(size) + MARKER)
    flow.close()
    return flow.packets


def test_long_flows_are_skipped_in_every_kind(suricata, tmp_path):
    packets, count = [], 0
    for kind in KINDS:
        for ends, inner, vlans in [
            (IPV4_ENDS, INNER_ENDS[0], ()),
            (IPV4_ENDS, INNER_ENDS[1], (5, 6)),
            (IPV6_ENDS, INNER_ENDS[0], (5,)),
        ]:
            count += 1
            mirror = Mirror(kind, ends, vlans=(9,) * (ends == IPV6_ENDS))
            packets += mirror.wrap_all(download(20000 + count, addresses=inner, vlans=vlans))
    verdict = check(suricata, tmp_path, packets)

    assert verdict.sids()[MARKER_SID] == count
    # Each flow is more than 4% of them.
    assert verdict.counters["skipped_packets"] > 0.965 * len(packets)
    assert verdict.summary["lagging_counters"]["skipped_packets"] > 0.9 * len(packets)


@pytest.mark.once(seed={1: 8, 2: 7})
@pytest.mark.parametrize("seed", [*SEEDS[:2], *SEEDS[3:]])
def test_storm(suricata, tmp_path, seed):
    packets = storms.storm(seed, flows=50, rate=0.02, mirrored=True)
    verdict = check(
        suricata, tmp_path, packets, [*MIRROR_RULES, storms.ICMP_RULE], storms.SHORT_TIMEOUTS
    )

    assert verdict.counters["skipped_packets"] > len(packets) / 4
    assert verdict.summary["lagging_counters"]["skipped_packets"] > len(packets) / 8
    assert set(verdict.sids()) >= {MARKER_SID, 1, 2, 3, 6, 99}


@pytest.mark.parametrize(
    "kind", ["erspan-2", *(pytest.param(kind, marks=pytest.mark.full) for kind in ("gre", "vxlan"))]
)
@pytest.mark.parametrize(
    "scene",
    [
        test_sessions.test_skipping_goes_on_through_loss_recovery_and_pauses,
        test_sessions.test_slow_flow_outlasts_its_timeout_and_idle_one_does_not,
        test_sessions.test_silent_side_speaks_a_known_protocol_late,
        test_sessions.test_host_tag_set_by_another_flow,
    ],
    ids=lambda scene: scene.__name__.removeprefix("test_"),
)
@ON_8
def test_session(suricata, tmp_path, monkeypatch, scene, kind):
    monkeypatch.setattr(test_sessions, "on_the_wire", Mirror(kind).wrap_all)
    scene(suricata, tmp_path)


@ON_7
def test_one_outer_flow_for_all(suricata, tmp_path):
    """Its records and alerts hold the counts of the moment, among many short inner flows."""
    mirror = Mirror("vxlan", IPV6_ENDS, source_port=50000)
    long = [packet for port in (20000, 20001) for packet in download(port, 2_000_000)]
    others = []
    for number in range(3000):
        flow = Flow((30000 + number, 7), now=START + 1000 * number)
        flow.datagram(CLIENT, b"\xf0")
        if number % 100 == 99:
            flow.packets.append((flow.now, storms.ARP + MARKER))
        others += flow.packets
    verdict = check(suricata, tmp_path, mirror.wrap_all(long + others))

    alerts = [alert["dest_port"] for alert in verdict.records("alert", "lagging-1")]
    assert alerts.count(VXLAN_PORT) == 30
    assert verdict.summary["lagging_counters"]["skipped_packets"] > 0.9 * len(long)


@ON_8
def test_outer_flow_times_out_as_without_weir(suricata, tmp_path):
    packets = []
    for number, gap in enumerate([storms.TIMEOUT - 0.5, storms.TIMEOUT + 1.5]):
        flow = long_flow(20000 + number)
        for pause in (0.9, gap):
            flow.now += int(pause * 1e6)
            flow.stream(SERVER, noise(50_000))
        packets += Mirror("geneve", source_port=50000 + number).wrap_all(flow.packets)
    verdict = check(suricata, tmp_path, packets, settings={"flow-timeouts.udp.new": storms.TIMEOUT})

    outer = [flow["src_port"] for flow in verdict.records("flow") if flow["proto"] == "UDP"]
    assert sorted(outer) == [50000, 50001, 50001]
    assert verdict.counters["skipped_packets"] > 0.8 * len(packets)


def test_rules_on_the_outer_packet(suricata, tmp_path):
    """Each tunnel has a source of its own, and the rules for it leave so much to be skipped."""
    cases = [
        ("gre", "ip {} any -> any any (", False),
        ("gre-ip", "ip {} any -> any any (id:500;", True),
        ("erspan-1", "ip {} any -> any any (ip_proto:47; ttl:64;", False),
        ("erspan-2", 'udp {} any -> any any (content:"tag"; tag:host,90,packets,src;', False),
        ("vxlan", "udp {} any -> any any (ttl:64;", False),
        ("vxlan", "udp {} any -> any any (dsize:<100;", True),
        ("vxlan", "ip {} any -> any any (", True),
        ("geneve", 'udp {} any -> any any (content:"|65 58|";', True),
        ("gre", "ip {} any -> any 53 (", True),
        ("vxlan", "ip {} any -> any any (id:500;", True),
    ]
    packets, rules, skippable = [], [], 0
    for number, (kind, rule, skips) in enumerate(cases, 1):
        mirror = Mirror(kind, (f"172.31.1.{number}", "172.31.0.2"))
        rules.append(f"alert {rule.format(mirror.ends[0])} sid:{number};)")
        flow = download(20000 + number)
        packets += mirror.wrap_all(flow)
        skippable += skips * len(flow)
    trigger = Flow((1, 2), ("172.31.1.4", "172.31.0.2"), now=START + 500_000)
    trigger.datagram(CLIENT, b"tag")
    verdict = check(suricata, tmp_path, packets + trigger.packets, rules)

    assert set(verdict.sids()) >= {1, 2, 3, 4, 5, 6, 7, 10}
    assert verdict.sids()[1] == len(flow)
    assert len(verdict.records("packet")) > 80
    assert verdict.counters["skipped_packets"] > 0.85 * skippable
    assert "could match its outer packets" in (verdict.folder / "weir-1/console").read_text()


@ON_8
def test_dataset_that_an_outer_packet_writes(suricata, tmp_path):
    """The packet is of another flow, and still in the ring when the rule starts to match."""
    packets = []
    for number in range(6):
        ends = (f"172.31.1.{number + 1}", "172.31.0.2")
        start = START + 200_000 * number
        flow, trigger = Flow((20000 + number, 9999), now=start), Flow((1, 2), now=start + 100_000)
        for _ in range(1100):
            flow.datagram(CLIENT, b"\xf0" * 99)
        trigger.datagram(CLIENT, b"\xf0")
        packets += Mirror("vxlan", ends, 50000).wrap_all(flow.packets)
        packets += Mirror("vxlan", ends, 50001).wrap_all(trigger.packets)
    rules = [
        "alert udp any 50001 -> any any (ip.src; dataset:set,seen,type ipv4; sid:1;)",
        "alert udp any 50000 -> any any (ip.src; dataset:isset,seen,type ipv4; sid:2;)",
    ]
    verdict = check(suricata, tmp_path, packets, rules)

    assert verdict.sids("lagging-1")[2] == 6 * 99
    assert verdict.summary["lagging_counters"]["skipped_packets"] > len(packets) / 2


def test_decoder_settings(suricata, tmp_path):
    """What Suricata does not decode is a UDP flow like any other, with its payload inspected."""
    mirrors = [Mirror("vxlan", port=8472), Mirror("vxlan"), Mirror("geneve")]
    packets = [
        packet
        for n, mirror in enumerate(mirrors)
        for packet in mirror.wrap_all(download(20000 + n))
    ]
    # Where the depth does not tell flows apart, which takes Suricata 8, these are one.
    mixed = Flow((20009, 9999), pace=1000)
    for count in range(900):
        mixed.datagram(CLIENT, MARKER if count % 300 == 299 else b"\xf0" * 99)
    for count, packet in enumerate(mixed.packets):
        packets += Mirror("gre-ip").wrap(packet) if count // 300 == 1 else [packet]
    settings = {
        "decoder.vxlan.ports": 8472,
        "decoder.geneve.enabled": "no",
        "decoder.recursion-level.use-for-tracking": "no",
    }
    verdict = check(suricata, tmp_path, packets, settings=settings)

    ports = Counter(alert["dest_port"] for alert in verdict.records("alert"))
    assert ports == {20000: 1, VXLAN_PORT: 1, GENEVE_PORT: 1, 9999: 3}
    flows = [flow for flow in verdict.records("flow") if flow["src_port"] == 20009]
    assert len(flows) == (1 if suricata.series == 8 else 2)
    assert verdict.counters["skipped_packets"] > 0.9 * len(packets)


def with_labels(flow, mirror):
    return under_mpls(flow.packets[-1])


def in_ip(flow, mirror):
    time, frame = flow.packets[-1]
    outer = Flow((0, 0), IPV4_ENDS, now=time, pace=0)
    outer.emit_ip(CLIENT, 4, frame[14:])
    return outer.packets


def in_outer_fragments(flow, mirror):
    return mirror.wrap(flow.packets[-1], "fragmented")


def with_outer_options(flow, mirror):
    return mirror.wrap(flow.packets[-1], "options")


def as_icmp_error_about_options(flow, mirror):
    flow.datagram(CLIENT, b"open-gate", "options")
    flow.unreachable()
    return flow.packets[-1:]


def test_flowbit_from_the_first_packet_that_comes_another_way(suricata, tmp_path):
    ways = [(with_labels, None)]
    for kind in ("vxlan", "gre"):
        ways += [(in_outer_fragments, Mirror(kind)), (with_outer_options, Mirror(kind))]
    # Suricata 7 leaves IP in IP undecoded, and looks for a quote's ports among its options.
    if suricata.series == 8:
        ways += [(in_ip, Mirror("gre-ip")), (as_icmp_error_about_options, None)]
    packets = []
    for number, (way, mirror) in enumerate(ways * 3):
        flow = Flow((20000 + number, 9999), now=START + 300_000 * number)
        wrap = mirror.wrap_all if mirror else list
        for _ in range(400):
            flow.datagram(CLIENT, b"\xf0" + noise(300))
        packets += wrap(flow.packets)
        flow.datagram(CLIENT, b"open-gate" + bytes(400))
        packets += way(flow, mirror)
        flow.packets = []
        for _ in range(50):
            flow.datagram(CLIENT, b"\xf0" * 60)
        packets += wrap(flow.packets)
    rules = [
        'alert ip any any -> any any (content:"open-gate"; flowbits:set,gate; sid:1;)',
        "alert udp any any -> any 9999 (flowbits:isset,gate; dsize:<300; sid:2;)",
    ]
    verdict = check(suricata, tmp_path, packets, rules)

    assert verdict.sids("lagging-1")[2] == 50 * 3 * len(ways)
    assert verdict.summary["lagging_counters"]["skipped_udp"] > 100 * 3 * len(ways)
