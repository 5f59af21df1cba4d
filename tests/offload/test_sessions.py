"""Parity on built traffic, where each packet can be placed."""

import random

import pytest
import storms

from lab import pcap
from lab.packets import ACK, CLIENT, PSH, RST, SERVER, START, Flow, Tcp
from lab.suricata import MARKER_SID, OWN_RULES, write_rules
from lab.tunnels import under_mpls
from lab.verify import verify

SHALLOW = {"stream.reassembly.depth": "8kb"}
MARKER = b"WEIR-TEST-MARKER"
SEEDS = [1, 2, 3, *(pytest.param(seed, marks=pytest.mark.full) for seed in range(4, 40))]


def noise(size):
    return random.Random(size).randbytes(size)


def long_flow(port=20000, **options):
    flow = Tcp((port, 9999), **options).open()
    flow.stream(SERVER, noise(100_000))
    return flow


def on_the_wire(packets):
    """test_tunnels.py puts a mirror here."""
    return packets


def check(suricata, folder, flows, rules=(), settings=None):
    packets = sorted((packet for flow in flows for packet in flow.packets), key=lambda p: p[0])
    capture = pcap.write(folder / "in.pcap", on_the_wire(packets))
    files = [OWN_RULES, write_rules(folder, *rules), *suricata.event_rules]
    return verify(suricata, folder, capture, files, {**SHALLOW, **(settings or {})})


def test_a_hand_over_takes_one_packet_in_each_direction(suricata, tmp_path):
    """A slot opens at the 16th packet. Each flow lies within a second, so it has no heartbeat."""
    starts = range(START + 100_000, START + 20_000_000, 1_000_000)
    flows = [long_flow(20000 + n, now=now, pace=2000) for n, now in enumerate(starts)]
    verdict = check(suricata, tmp_path, flows, settings={"stream.reassembly.depth": "4kb"})
    verdict.assert_same()

    packets = sum(len(flow.packets) for flow in flows)
    at_once, lagging = verdict.counters, verdict.summary["lagging_counters"]
    # One more teaches the kernel that frames of full size reach Suricata whole.
    assert packets - at_once["skipped_packets"] <= 18 * len(flows) + 1
    assert packets - lagging["skipped_packets"] <= 22 * len(flows)


@pytest.mark.once(seed={1: 7, 2: 8, 3: 8})
@pytest.mark.parametrize("seed", SEEDS)
def test_storm(suricata, tmp_path, seed):
    packets = storms.storm(seed)
    rules = [
        OWN_RULES,
        write_rules(tmp_path, *storms.RULES, storms.ICMP_RULE),
        *suricata.event_rules,
    ]
    capture = pcap.write(tmp_path / "in.pcap", packets)
    verdict = verify(suricata, tmp_path, capture, rules, storms.SETTINGS | storms.SHORT_TIMEOUTS)

    verdict.assert_same()
    assert verdict.counters["skipped_packets"] > len(packets) / 4
    for reason in ("depth", "acks", "udp", "bypassed"):
        assert verdict.counters[f"skipped_{reason}"] > 300
    assert set(verdict.sids()) >= {MARKER_SID, 1901008, 1, 2, 3, 5, 6, 7, 8, 9, 10, 11, 99}


@pytest.mark.once(seed={2: 7, 3: 8})
@pytest.mark.parametrize("seed", SEEDS[1:])
def test_span_port_copies_loses_and_reorders(suricata, tmp_path, seed):
    packets = storms.storm(seed, flows=60, rate=0.01, span_rate=0.01)
    rules = [OWN_RULES, write_rules(tmp_path, *storms.RULES), *suricata.event_rules]
    capture = pcap.write(tmp_path / "in.pcap", packets)
    verdict = verify(suricata, tmp_path, capture, rules, storms.SETTINGS)

    verdict.assert_same()
    assert verdict.summary["lagging_counters"]["skipped_packets"] > len(packets) / 10


def test_skipping_goes_on_through_loss_recovery_and_pauses(suricata, tmp_path):
    rng = random.Random(1)
    lossy, pausing = long_flow(pace=1000), long_flow(20001)
    for _ in range(60):
        lossy.stream(SERVER, noise(40_000))
        storms.lose(lossy, SERVER, rng, overshoot=False)
        pausing.now += 5_000_000
        pausing.stream(SERVER, noise(30_000))
    verdict = check(suricata, tmp_path, [lossy, pausing])

    verdict.assert_same()
    sent = len(lossy.packets) + len(pausing.packets)
    assert verdict.summary["lagging_counters"]["skipped_packets"] > 0.85 * sent


def test_a_push_is_passed_only_if_it_is_the_first_of_its_side(suricata, tmp_path):
    """The flow record has each side's flags."""
    passed = {}
    for early in (CLIENT, SERVER):
        flow = Tcp((20000, 9999)).open()
        for side in (SERVER, CLIENT):
            for _ in range(3):
                flow.send(side, noise(1000), ACK | PSH * (side == early))
                flow.segment(1 - side)
        for number in range(200):
            flow.send(SERVER, noise(1000), ACK | PSH * (number == 150))
            flow.segment(CLIENT)
        (tmp_path / str(early)).mkdir()
        verdict = check(suricata, tmp_path / str(early), [flow])
        verdict.assert_same()
        assert verdict.counters["skipped_packets"] > 300
        passed[early] = verdict.counters["passed_packets"]
    assert passed[CLIENT] == passed[SERVER] + 1


def test_flow_on_which_every_packet_hits_is_taken_back(suricata, tmp_path):
    flow = Flow((20000, 9999))
    for _ in range(20_000):
        flow.datagram(CLIENT, b"\xf0 count me")
    rule = (
        'alert udp any any -> any any (content:"count"; xbits:set,x,track ip_src; noalert; sid:1;)'
    )
    verdict = check(suricata, tmp_path, [flow], [rule])

    verdict.assert_same()
    assert verdict.counters["flows_given_up"] == 2
    assert verdict.counters["scanned_packets"] < 1600


def test_segment_does_not_take_the_snapshot_of_its_later_copy(suricata, tmp_path):
    flow = long_flow()
    for _ in range(30):
        flow.stream(SERVER, noise(300_000))
        flow.send(SERVER, MARKER)
        flow.send(SERVER, MARKER)
        second = flow.packets[-1][1]
        flow.stream(SERVER, noise(20_000))
        flow.packets.append((flow.now, second))
    verdict = check(suricata, tmp_path, [flow])

    verdict.assert_same()
    assert verdict.sids()[MARKER_SID] >= 60
    assert verdict.summary["lagging_counters"]["skipped_depth"] > 3000


def with_a_label(flow, data):
    flow.datagram(CLIENT, data)
    flow.packets += under_mpls(flow.packets.pop(), labels=1)


def in_fragments_far_apart(flow, data):
    flow.datagram(CLIENT, data + bytes(100), "fragmented")
    _, last = flow.packets.pop()
    for _ in range(300):
        flow.datagram(SERVER, b"\xf0" + noise(300))
    flow.packets.append((flow.now, last))


@pytest.mark.parametrize("send", [with_a_label, in_fragments_far_apart])
def test_flowbit_from_a_packet_that_the_kernel_cannot_tie_to_its_flow(suricata, tmp_path, send):
    ends = [("10.1.0.1", "203.0.113.9"), ("2001:db8::1", "2001:db8::2")]
    flows = [Flow((20000 + n, 9999), ends[n % 2], now=START + 300_000 * n) for n in range(6)]
    for flow in flows:
        send(flow, b"\xf0 hello")
        for _ in range(600):
            flow.datagram(SERVER, b"\xf0" + noise(300))
        send(flow, b"open-gate")
        for _ in range(100):
            flow.datagram(SERVER, b"\xf0 behind")
    verdict = check(suricata, tmp_path, flows, storms.GATE_RULES)

    verdict.assert_same()
    assert verdict.sids("lagging-1")[2] == 600
    assert (verdict.counters["skipped_udp"] > 3000) == (send is in_fragments_far_apart)


def test_busy_flows_are_not_evicted_at_the_memcap(suricata, tmp_path):
    busy = [long_flow(20000 + number) for number in range(30)]
    for flow in busy:
        for _ in range(14):
            for _ in range(25):
                flow.now += 10_000
                flow.stream(SERVER, noise(500))
            flow.stream(SERVER, b"still here")
    flood = [
        Flow((1024 + number, 7), ("10.9.0.1", "10.9.0.2"), now=START + 200_000 + 80 * number)
        for number in range(40_000)
    ]
    for flow in flood:
        flow.datagram(CLIENT, b"x")
    rule = 'alert tcp any any -> any any (flow:established; dsize:10; content:"still"; sid:1;)'
    settings = {"flow.memcap": "2mb", "flow.hash-size": 4096, "flow.prealloc": 1000}
    verdict = check(suricata, tmp_path, busy + flood, [rule], settings)

    for run in ("stock-1", "weir-1", "lagging-1"):
        assert "emergency mode entered" in (verdict.folder / run / "console").read_text()
        assert verdict.sids(run)[1] == 420
    assert verdict.counters["skipped_depth"] > 5000


def test_wrong_checksums_cannot_steer_the_session_to_a_reset(suricata, tmp_path):
    flow = long_flow()
    storms.steer_and_reset(flow, SERVER, None)
    flow.stream(SERVER, noise(50_000) + MARKER)
    verdict = check(suricata, tmp_path, [flow])

    verdict.assert_same()
    assert verdict.records("flow")[0]["tcp"]["state"] == "established"
    assert verdict.counters["skipped_depth"] > 100


def test_reset_at_the_last_number_that_suricata_saw_is_refused(suricata, tmp_path):
    flow = long_flow()
    for behind in range(90_000, 0, -1000):
        flow.stream(SERVER, noise(20_000))
        flow.segment(SERVER, flags=RST, seq=-behind)
    flow.stream(SERVER, MARKER)
    verdict = check(suricata, tmp_path, [flow])

    verdict.assert_same()
    assert verdict.records("flow")[0]["tcp"]["state"] == "established"
    assert verdict.counters["skipped_depth"] > 1000


def test_checksum_rules_do_not_see_skipped_packets(suricata, tmp_path):
    flow = Flow((20000, 9999))
    for _ in range(100):
        flow.datagram(CLIENT, b"\xf0" * 100, "corrupt")
    verdict = check(suricata, tmp_path, [flow])

    assert verdict.status == 1
    assert verdict.sids("stock-1")[2200075] == 100
    assert verdict.sids()[2200075] == 100 - verdict.counters["skipped_packets"] < 30
    assert {
        (item["difference"], item["stock"]["alert"]["signature_id"]) for item in verdict.differences
    } == {("missing", 2200075)}


def test_slow_flow_outlasts_its_timeout_and_idle_one_does_not(suricata, tmp_path):
    slow, almost, idle = (long_flow(port) for port in (20001, 20002, 20003))
    for _ in range(100):
        slow.now += 200_000
        slow.stream(SERVER, noise(500))
    # The last packet that Suricata saw is older than the timeout; the last skipped one is not.
    for flow, gap in ((almost, storms.TIMEOUT - 0.5), (idle, storms.TIMEOUT + 1.5)):
        flow.now += 900_000
        flow.stream(SERVER, noise(500))
        flow.now += int(gap * 1e6)
    for flow in (slow, almost, idle):
        flow.stream(SERVER, b"uid=0(root) gid=0")
    verdict = check(suricata, tmp_path, [slow, almost, idle], settings=storms.SHORT_TIMEOUTS)

    verdict.assert_same()
    assert sorted(alert["dest_port"] for alert in verdict.records("alert")) == [20001, 20002]
    assert verdict.counters["skipped_depth"] > 300


@pytest.mark.parametrize("tracking", ["yes", "no"])
def test_vlans(suricata, tmp_path, tracking):
    flows = [Flow((20000, 9999), vlans=vlans) for vlans in ((), (7,), (7, 8), (7, 9), (1, 2, 3))]
    for number, flow in enumerate(flows):
        flow.now += number * 100_000
        for count in range(200):
            flow.datagram(CLIENT, MARKER if count == 150 else b"\xf0" * 99)
    verdict = check(suricata, tmp_path, flows, settings={"vlan.use-for-tracking": tracking})

    verdict.assert_same()
    assert len(verdict.records("flow")) == (5 if tracking == "yes" else 1)
    assert verdict.counters["skipped_udp"] > 700


def test_silent_side_speaks_a_known_protocol_late(suricata, tmp_path):
    flow = Flow((20000, 53))
    for _ in range(100):
        flow.datagram(CLIENT, b"\xff" * 3)
    answer = bytes.fromhex("123481800001000000000000") + b"\1a\7example\0\0\1\0\1"
    for _ in range(30):
        flow.datagram(SERVER, answer)
        flow.datagram(CLIENT, b"\xff" * 3)
    verdict = check(suricata, tmp_path, [flow])

    verdict.assert_same()
    assert len(verdict.records("dns")) == 30
    assert 50 < verdict.counters["skipped_udp"] < 100


@pytest.mark.parametrize(("port", "prefix", "cut"), [(4789, "0800000000000100", 0), (3544, "", 14)])
def test_tunnel_that_starts_late_is_decoded(suricata, tmp_path, port, prefix, cut):
    inner, outer = Flow((1, 2), ("2001:db8::1", "2001:db8::2")), Flow((20000, port))
    inner.datagram(CLIENT, b"inside")
    for _ in range(100):
        outer.datagram(CLIENT, b"\xff" * 60)
    outer.datagram(CLIENT, bytes.fromhex(prefix) + inner.packets[0][1][cut:])
    rule = 'alert udp any any -> any 2 (msg:"inner"; content:"inside"; sid:1;)'
    verdict = check(suricata, tmp_path, [outer], [rule])

    verdict.assert_same()
    assert verdict.sids()[1] == 1
    assert (verdict.counters["skipped_udp"] > 50) == (port == 3544)


def test_host_tag_set_by_another_flow(suricata, tmp_path):
    tagged = long_flow()
    other = long_flow(20001, addresses=("10.2.0.1", "203.0.113.10"))
    trigger = Flow((20002, 9999), now=tagged.now - 5000)
    trigger.datagram(CLIENT, b"tag the host")
    body = 'content:"tag the host"; tag:host,20,packets,src; sid:1;'
    rule = f"alert udp 10.1.0.0/16 any -> any any ({body})"
    verdict = check(suricata, tmp_path, [tagged, other, trigger], [rule])

    verdict.assert_same()
    assert len(verdict.records("packet")) > 15
    assert verdict.counters["skipped_depth"] > 70


@pytest.mark.parametrize(
    "condition",
    [
        "tcp.window:500; dsize:1000;",
        'tcp.hdr; content:"|80 18|"; offset:12; depth:2;',
        "tcp.flags:AP;",
        'content:!"absent";',
        'pcre:"/^[\\x00-\\x3f]/";',
        "ttl:64; flow:to_client;",
    ],
)
def test_what_the_kernel_cannot_check_may_match(suricata, tmp_path, condition):
    rule = f'alert tcp any 9999 -> any 20000 (msg:"t"; {condition} sid:1;)'
    verdict = check(suricata, tmp_path, [long_flow(), long_flow(20001)], [rule])

    verdict.assert_same()
    assert verdict.sids()[1] > 10
    assert verdict.counters["skipped_depth"] > 70


def test_direction_addresses_and_bounds_keep_packets_from_suricata(suricata, tmp_path):
    flow = long_flow()
    for _ in range(50):
        flow.stream(SERVER, b"." * 100 + b"needle" + b"." * 100)
    heads_and_bodies = [
        ("any any -> any any", 'flow:to_server; content:"needle";'),
        ("any any -> 192.0.2.0/24 any", 'content:"needle";'),
        ("$HOME_NET any -> any any", 'content:"needle";'),
        ("any 80 -> any any", 'content:"needle";'),
        ("any any -> any any", 'content:"NEEDLE";'),
        ("any any -> any any", 'content:"needle"; offset:101;'),
        ("any any -> any any", 'content:"needle"; depth:105;'),
        ("any any -> any any", 'content:"needle"; dsize:205;'),
        ("any any -> any any", 'content:"needle"; content:"thread"; distance:0;'),
        ("any any -> any any", 'content:"needle"; byte_test:1,=,1,0,relative;'),
        ("any any -> any any", 'content:"needle"; isdataat:101,relative;'),
        ("any any -> any any", 'content:"needle"; stream_size:server,<,5000;'),
    ]
    rules = [
        f'alert tcp {head} (msg:"t"; {body} sid:{sid};)'
        for sid, (head, body) in enumerate(heads_and_bodies, 1)
    ]
    verdict = check(suricata, tmp_path, [flow], rules)

    verdict.assert_same()
    assert verdict.counters["scanned_packets"] > 130
    assert verdict.counters["hits"] == 0


def test_full_map_means_no_hand_over(suricata, tmp_path):
    flows = [long_flow(port) for port in range(20000, 20005)]
    for flow in flows:
        flow.stream(SERVER, MARKER)
    verdict = check(suricata, tmp_path, flows, settings={"weir.offload.max-flows": 2})

    verdict.assert_same()
    assert verdict.sids()[MARKER_SID] == 5
    assert (verdict.counters["flows_handed_over"], verdict.counters["map_full"]) == (2, 3)


def test_full_arena_means_no_hand_over(suricata, tmp_path):
    ports = range(20000, 20500)
    rules = [
        f'alert udp any {port} -> any any (msg:"t"; content:"{port} here"; sid:{port};)'
        for port in ports
    ]
    flows = [Flow((port, 9999)) for port in ports]
    for flow in flows:
        for _ in range(25):
            flow.datagram(CLIENT, b"\xf0" * 20)
        flow.datagram(CLIENT, b"%d here" % flow.ports[CLIENT])
    verdict = check(suricata, tmp_path, flows, rules)

    verdict.assert_same()
    assert set(verdict.sids()) == set(ports)
    assert verdict.counters["map_full"] > 50
    assert verdict.counters["flows_handed_over"] > 100


def test_flow_that_hits_in_every_packet_is_given_up(suricata, tmp_path):
    flow = long_flow()
    flow.stream(SERVER, b"near miss " * 10 * 8000, 100)
    rule = 'alert tcp any any -> any any (msg:"t"; content:"near miss"; pcre:"/never/"; sid:1;)'
    verdict = check(suricata, tmp_path, [flow], [rule])

    verdict.assert_same()
    assert verdict.counters["flows_given_up"] == 2
    assert verdict.counters["hits"] < 1600


def test_flow_whose_scans_cost_more_than_they_save_is_given_up(suricata, tmp_path):
    """And for longer than usual: a rest of 8,192 packets would leave room for a second trial."""
    flow, costly = long_flow(), b"abcdefgh".ljust(70, b".") * 20
    flow.stream(SERVER, costly * 4000 + b"e e" + costly * 2000, len(costly))
    rule = 'alert tcp any any -> any any (content:"abcdefgh"; content:"e e"; sid:1;)'
    verdict = check(suricata, tmp_path, [flow], [rule])

    verdict.assert_same()
    assert verdict.sids()[1]
    assert verdict.counters["flows_given_up"] == 1
    assert verdict.counters["hits"] < 300
    assert verdict.counters["scanned_packets"] < 1600


@pytest.mark.once
@pytest.mark.parametrize(("words", "given_up"), [(0, 0), (3, 1)])
def test_frequent_hits_are_borne_only_beside_cheap_scans(suricata, tmp_path, words, given_up):
    flow = Flow((20000, 9999), pace=20_000)
    for number in range(3000):
        data = b"near miss" if number % 5 < 2 else b"abcdefgh" * words
        flow.datagram(CLIENT, (b"\xf0" + data).ljust(1400, b"."))
    bodies = ['content:"near miss"; pcre:"/never/";', 'content:"abcdefgh"; content:"e e";']
    rules = [f"alert udp any any -> any any ({body} sid:{n + 1};)" for n, body in enumerate(bodies)]
    verdict = check(suricata, tmp_path, [flow], rules)

    verdict.assert_same()
    assert verdict.counters["skipped_udp"] > 700
    assert verdict.counters["flows_given_up"] == given_up


@pytest.mark.once
def test_a_direction_without_rules_pays_for_the_hits_of_the_other(suricata, tmp_path):
    flow = Flow((20000, 9999), pace=2000)
    for number in range(6000):
        flow.datagram(SERVER if number % 10 else CLIENT, b"\xf0 near miss")
    rule = 'alert udp any any -> any 9999 (content:"near miss"; pcre:"/never/"; sid:1;)'
    verdict = check(suricata, tmp_path, [flow], [rule])

    verdict.assert_same()
    assert verdict.counters["hits"] > 512
    assert verdict.counters["flows_given_up"] == 0


@pytest.mark.once
def test_many_rules_without_a_pattern_fit_the_budget_of_small_packets(suricata, tmp_path):
    flow = Flow((20000, 9999), pace=2000)
    for number in range(1000):
        flow.datagram(CLIENT, b"\xf0" + bytes(19) if number % 100 else b"\xf0\0\x08")
    rules = [f"alert udp any any -> any any (byte_test:2,=,{n},1; sid:{n};)" for n in range(1, 200)]
    verdict = check(suricata, tmp_path, [flow], rules)

    verdict.assert_same()
    assert verdict.sids()[8] == 10
    assert verdict.counters["skipped_udp"] > 900
