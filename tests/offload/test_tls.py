"""Parity on TLS flows that are handed over before the stream depth."""

import random
from collections import defaultdict

import pytest
import storms
import tls_flows
from tls_flows import ALERT, DATA, HANDSHAKE, connection, data, heartbleed, record

from lab import pcap
from lab.packets import CLIENT, SERVER, START, Tcp
from lab.suricata import write_rules
from lab.verify import verify

# In 23, sequence numbers wrap just after a hand-over.
SEEDS = [1, 2, 23, *(pytest.param(seed, marks=pytest.mark.full) for seed in range(3, 23))]
HEARTBLEED, BAD_TYPE, BAD_LENGTH, DEPTH = 2230014, 2230002, 9, 5


def packets_of(flows):
    return sorted((packet for flow in flows for packet in flow.packets), key=lambda p: p[0])


def check(suricata, folder, packets, rules=(), settings=None, event_rules=True):
    capture = pcap.write(folder / "in.pcap", packets)
    files = [write_rules(folder, *tls_flows.RULES, *rules), *suricata.event_rules * event_rules]
    verdict = verify(suricata, folder, capture, files, settings)
    verdict.assert_same()
    return verdict


def ports_by_sid(verdict):
    """The clients' ports, which are the higher ones."""
    ports = defaultdict(set)
    for alert in verdict.records("alert"):
        ports[alert["alert"]["signature_id"]].add(max(alert["src_port"], alert["dest_port"]))
    return ports


@pytest.mark.once(seed={1: 8, 2: 7, 23: 8})
@pytest.mark.parametrize("seed", SEEDS)
def test_storm(suricata, tmp_path, seed):
    """With the event rules, Suricata keeps acknowledged bytes to compare them with copies."""
    packets = tls_flows.storm(seed)
    depth = {"stream.reassembly.depth": ["0", "200kb", "1mb"][seed % 3]}
    settings = storms.SETTINGS | storms.SHORT_TIMEOUTS | depth
    verdict = check(suricata, tmp_path, packets, settings=settings, event_rules=seed % 2)

    assert verdict.counters["skipped_encrypted"] > len(packets) / 5
    assert verdict.summary["lagging_counters"]["skipped_encrypted"] > len(packets) / 10
    assert set(verdict.sids()) >= {1, 2, 4, 6}


def test_records_that_matter_are_seen_after_skipped_ones(suricata, tmp_path):
    rng = random.Random(1)
    endings = [
        heartbleed,
        lambda flow: flow.stream(SERVER, record(HANDSHAKE, bytes(4))),
        lambda flow: flow.stream(SERVER, record(ALERT, rng.randbytes(26))),
        lambda flow: flow.stream(SERVER, data(rng, 700) + record(99, bytes(50)), 1400),
        lambda flow: flow.stream(SERVER, data(rng, 700) + record(DATA, bytes(17_409)), 1400),
        lambda flow: tls_flows.split_header(flow, SERVER, rng),
        lambda flow: flow.stream(SERVER, data(rng, 1_000_000), 1400),
    ]
    flows = [connection(20000 + n, modern=n > 2, pace=2000) for n in range(len(endings))]
    for flow, ending in zip(flows, endings, strict=True):
        ending(flow)
        flow.stream(SERVER, data(rng, 50_000), 1400)
        flow.close()
    verdict = check(suricata, tmp_path, packets_of(flows))

    ports = ports_by_sid(verdict)
    assert [ports[sid] for sid in (HEARTBLEED, BAD_TYPE, BAD_LENGTH, DEPTH)] == [
        {20000},
        {20003},
        {20004},
        {20006},
    ]
    assert verdict.counters["skipped_encrypted"] > 1200


@pytest.mark.once(suricata={7: 8})
def test_a_copy_that_replaces_a_record_under_the_host_os_policy(suricata, tmp_path):
    rng = random.Random(4)
    policies = ["old-linux", "solaris", "old-solaris", "hpux11", "bsd", "linux", "windows", "vista"]
    flows = []
    for number in range(len(policies)):
        flow = connection(20000 + number, addresses=("10.1.0.1", f"10.2.0.{number}"), pace=2000)
        flow.stream(CLIENT, data(rng, 20_000))
        flow.send(CLIENT, data(rng, 20))
        flow.segment(CLIENT, record(tls_flows.HEARTBEAT, b"\1\x40\0" + bytes(17)), seq=-25)
        flow.stream(SERVER, record(tls_flows.HEARTBEAT, b"\2" + bytes(16_000)), 1400)
        flows.append(flow)
    settings = {f"host-os-policy.{name}": [f"10.2.0.{n}"] for n, name in enumerate(policies)}
    verdict = check(suricata, tmp_path, packets_of(flows), settings=settings)

    assert ports_by_sid(verdict)[HEARTBLEED] == {20000, 20001, 20002, 20003}
    assert verdict.counters["skipped_encrypted"] > 4 * 80
    assert verdict.counters["kept_setting"] > 4 * 20


@pytest.mark.once
def test_false_headers_behind_a_hole(suricata, tmp_path):
    """The kernel gives up its search for a header in those, and finds its place again later."""
    rng, flow = random.Random(5), connection(20000, pace=2000)
    records = record(DATA, b"\x17\3\3\xff" * 2000) + data(rng, 300)
    flow.seqs[SERVER] += 1000
    for at in range(1000, len(records), 1400):
        flow.send(SERVER, records[at : at + 1400])
    flow.segment(SERVER, records[:1000], seq=-len(records))
    flow.stream(SERVER, data(rng, 300_000), 1400)
    heartbleed(flow)
    verdict = check(suricata, tmp_path, packets_of([flow]))

    assert ports_by_sid(verdict)[HEARTBLEED] == {20000}
    assert verdict.counters["skipped_encrypted"] > 250


def test_early_data_and_starttls(suricata, tmp_path):
    rng = random.Random(2)
    early = tls_flows.shake_hands(Tcp((20000, 443), pace=2000).open(), rng, early=True)
    mail = Tcp((20001, 25), pace=2000).open()
    for turn, line in enumerate(["220 a ESMTP", "EHLO b", "250 STARTTLS", "STARTTLS", "220 go"]):
        mail.stream(CLIENT if turn % 2 else SERVER, f"{line}\r\n".encode())
    tls_flows.shake_hands(mail, rng, modern=False)
    mail.stream(SERVER, data(rng, 100))
    for flow in (early, mail):
        flow.stream(CLIENT, data(rng, 300_000), 1400)
        heartbleed(flow)
    verdict = check(suricata, tmp_path, packets_of([early, mail]))

    assert ports_by_sid(verdict)[HEARTBLEED] == {20000, 20001}
    assert verdict.counters["skipped_encrypted"] > 380


@pytest.mark.once(longest={16_400: 8, 1395: 7})
@pytest.mark.parametrize("longest", [16_400, 1395])
def test_a_response_of_100_kb_is_mostly_skipped_behind_a_ring(suricata, tmp_path, longest):
    """Some servers start with records of one segment. A short response is not worth a slot."""
    flows = [connection(20000 + n, longest=longest, pace=2000) for n in range(20)]
    small = [connection(21000 + n, size=800 + 400 * n, pace=20_000) for n in range(20)]
    verdict = check(suricata, tmp_path, packets_of(flows + small))

    counters = verdict.summary["lagging_counters"]
    assert counters["skipped_packets"] > 0.7 * len(packets_of(flows))
    assert counters["flows_handed_over"] == len(flows)


@pytest.mark.once(case={"frame rule": 8, "frame log": 7, "full": 8, "stream_size": 7})
@pytest.mark.parametrize("case", ["frame rule", "frame log", "full", "stream_size"])
def test_what_needs_each_record_keeps_the_flow(suricata, tmp_path, case):
    head = "alert tls any any -> any any"
    rules, settings = {
        "frame rule": ([f'{head} (frame:tls.pdu; content:"|17 03 03|"; depth:3; sid:99;)'], {}),
        "frame log": ([], {"outputs.1.eve-log.types.1.frame.enabled": "yes"}),
        "full": ([], {"app-layer.protocols.tls.encryption-handling": "full"}),
        "stream_size": ([f"{head} (stream_size:server,>,70000; ssl_version:tls1.3; sid:99;)"], {}),
    }[case]
    verdict = check(suricata, tmp_path, connection(20000).packets, rules, settings)

    assert verdict.counters["skipped_packets"] == 0
    # Suricata 8 alone does not test that rule again after the handshake either.
    fires = bool(rules) and (case, suricata.series) != ("stream_size", 8)
    assert bool(verdict.sids()[99]) == fires
    assert bool(verdict.records("frame")) == (case == "frame log")


@pytest.mark.parametrize("action", ["", "flowint:runs,+,1; noalert;"], ids=["alert", "count"])
def test_a_negated_fast_pattern_matches_as_often_as_without_weir(suricata, tmp_path, action):
    rule = f'alert tls any any -> any any (tls.sni; content:!"allowed"; {action} sid:99;)'
    verdict = check(suricata, tmp_path, connection(20000).packets, [rule], event_rules=False)

    assert bool(verdict.sids()[99]) == (not action)
    assert bool(verdict.counters["skipped_packets"]) == (suricata.series > 7)


@pytest.mark.parametrize("tested", ["resent", "never|resent"])
def test_a_flowbit_set_after_skipped_records_alerts_on_the_same_packet(suricata, tmp_path, tested):
    rules = [
        'alert tls any any -> any any (tls.sni; content:"example"; flowbits:set,named; sid:97;)',
        "alert tcp any any -> any any"
        " (stream-event:pkt_spurious_retransmission; flowbits:set,resent; sid:98;)",
        f"alert tls any any -> any any (flowbits:isset,{tested}; tls.version:1.2; sid:99;)",
    ]
    rng = random.Random(3)
    flows = [connection(20000 + n, 30_000 + 1400 * n, modern=False, pace=2000) for n in range(4)]
    for flow in flows:
        for _ in range(3):
            flow.stream(CLIENT, data(rng, 300))
            flow.stream(SERVER, data(rng, 20_000), 1400)
        flow.segment(SERVER, bytes(100), seq=-20_000)
        flow.stream(SERVER, data(rng, 20_000), 1400)
        flow.close()
    verdict = check(suricata, tmp_path, packets_of(flows), rules)

    # Suricata 8 does not come back to a rule on the hello.
    assert len(ports_by_sid(verdict)[99 if suricata.series == 7 else 98]) == len(flows)


def upload_with_a_hole(in_flight, acknowledged, hole, behind):
    """A heartbeat waits behind the hole and `behind` more bytes, until the hole is filled."""
    rng = random.Random(5)
    flow = connection(20000, windows=[65535, 65535], pace=20)

    def burst(records):
        for at in range(0, len(records), 1400):
            flow.send(CLIENT, records[at : at + 1400])

    flow.stream(CLIENT, data(rng, 3000))
    burst(data(rng, in_flight))
    if acknowledged:
        flow.segment(SERVER, ack=acknowledged - in_flight)
        burst(data(rng, 3000))
    lost, start = data(rng, hole), flow.seqs[CLIENT]
    flow.seqs[CLIENT] += len(lost)
    burst(data(rng, behind))
    flow.send(CLIENT, record(tls_flows.HEARTBEAT, b"\1\x40\0" + bytes(16)))
    for at in range(0, len(lost), 1400):
        flow.segment(CLIENT, lost[at : at + 1400], seq=start + at - flow.seqs[CLIENT])
    flow.segment(SERVER)
    flow.stream(SERVER, record(tls_flows.HEARTBEAT, b"\2" + bytes(16_000)), 1400)
    flow.close()
    return flow.packets


@pytest.mark.parametrize(
    ("sizes", "settings"),
    [
        ((20_000, 0, 270_000, 3000), {}),
        ((70_000, 0, 290_000, 3000), {"stream.reassembly.max-regions": 1}),
        ((7_500_000, 5_000_000, 1400, 4_500_000), {"stream.reassembly.depth": "0"}),
    ],
    ids=["region count", "max-regions", "max-region-size"],
)
def test_a_large_loss_after_skipped_records(suricata, tmp_path, sizes, settings):
    """Where Suricata puts bytes behind a hole, and if at all, depends on its buffer's size."""
    event = "app-layer-event:tls.dataleak_heartbeat_mismatch"
    rule = f"alert tls any any -> any any ({event}; sid:99;)"
    packets = upload_with_a_hole(*sizes)
    verdict = check(suricata, tmp_path, packets, [rule], settings, event_rules=False)

    assert verdict.counters["skipped_encrypted"] > sizes[0] / 1400
    # Suricata 7's buffer is never large enough to do without a second region.
    refused = suricata.series == 7 and "stream.reassembly.max-regions" in settings
    assert bool(verdict.sids()[99]) != refused


def test_skipped_records_take_no_more_of_the_memcap(suricata, tmp_path):
    """The cap is just enough for Suricata alone. A hit makes weir fill each flow's buffer."""
    flows = []
    for n in range(20):
        flow = connection(20000 + n, 40_000 + 700 * n, now=START + n * 100_000, pace=1000)
        flow.send(SERVER, data(random.Random(n), 72))
        flow.segment(CLIENT)
        flow.now = START + 3_000_000 + n * 20_000
        flow.send(CLIENT, record(tls_flows.HEARTBEAT, b"\1\x40\0" + bytes(16)))
        flow.stream(SERVER, record(tls_flows.HEARTBEAT, b"\2" + bytes(1000)))
        flow.now += 1_000_000
        flow.close()
        flows.append(flow)
    settings = {"stream.reassembly.memcap": {7: "1100kb", 8: "1500kb"}[suricata.series]}
    verdict = check(suricata, tmp_path, packets_of(flows), settings=settings)

    assert verdict.counters["flows_handed_over"] == len(flows)
    assert len(ports_by_sid(verdict)[HEARTBLEED]) == len(flows)
