"""Parity on flows that a sensor gets twice, by several routers, one way or without their start."""

import itertools
import random
from contextlib import ExitStack

import links
import pytest
import storms
import tls_flows

from lab import net, pcap
from lab.packets import CLIENT, SERVER, Tcp
from lab.sensor import timeless
from lab.suricata import MARKER_SID, OWN_RULES, write_rules
from lab.twins import Twins
from lab.verify import verify

SEEDS = [1, *(pytest.param(seed, marks=pytest.mark.full) for seed in range(2, 30))]
SETTINGS = storms.SETTINGS
WITHOUT_SPURIOUS = [rule for rule in storms.RULES if "spurious" not in rule]
# The stream of a session that waits for its server stays at its first byte.
SIZE_RULE = 'alert tcp any any -> any any (stream_size:client,<,5; content:"lure"; sid:51;)'
NOT_ESTABLISHED = "alert tcp any any -> any any (flow:not_established; dsize:77; sid:50;)"
STREAM_ANOMALIES = {"anomaly": {"types": {"stream": "yes"}}}


def check(suricata, folder, packets, rules, settings):
    capture = pcap.write(folder / "in.pcap", links.in_order(packets))
    files = [OWN_RULES, write_rules(folder, *rules), *suricata.event_rules]
    verdict = verify(suricata, folder, capture, files, settings)
    verdict.assert_same()
    return verdict


def too_low(setups, shares):
    return {
        name: round(shares[port], 2) for port, (name, _) in setups.items() if shares[port] < 0.9
    }


@pytest.fixture(scope="module")
def setups():
    return links.setups()


def packets_of(setups):
    return [packet for _, packets in setups.values() for packet in packets]


def test_most_of_each_long_flow_is_skipped(suricata, tmp_path, setups):
    shares = links.lagging_shares(suricata, tmp_path, packets_of(setups), SETTINGS)

    assert not too_low(setups, shares)


@pytest.mark.parametrize("suricata", [8, pytest.param(7, marks=pytest.mark.full)], indirect=True)
def test_most_of_tls_is_skipped_before_the_depth(suricata, tmp_path, setups):
    tls = {port: setup for port, setup in setups.items() if setup[0].startswith("tls")}
    shares = links.lagging_shares(
        suricata, tmp_path, packets_of(tls), {"stream.reassembly.depth": 0}
    )

    assert not too_low(tls, shares)


def storm(seed, flows, make, way):
    rng = random.Random(seed)
    made = [make(rng, storms.place(rng, number), number) for number in range(flows)]
    return [packet for flow in made for packet in way(flow.packets, rng)]


def any_flow(rng, where, number):
    make = storms.udp_flow if number % 8 == 0 else storms.tcp_flow
    return make(rng, where | {"vlans": where["vlans"][:1]}, 250, 0.01)


@pytest.mark.once(seed={1: 7})
@pytest.mark.parametrize("seed", SEEDS)
def test_storm_of_copies(suricata, tmp_path, seed):
    packets = storm(seed, 40, any_flow, links.any_way)
    packets += links.by_turns(links.long_flow(12000, "download", 50), 9)
    tracking = {"vlan.use-for-tracking": ["no", "yes"][seed // 2 % 2]}
    verdict = check(suricata, tmp_path, packets, storms.RULES, SETTINGS | tracking)

    assert verdict.summary["lagging_counters"]["skipped_packets"] > len(packets) / 6
    macs = [record["ether"]["src_macs"] for record in verdict.records("flow")]
    assert max(map(len, macs)) > 5


@pytest.mark.once(seed={1: 8})
@pytest.mark.parametrize("seed", SEEDS)
def test_storm_of_tls_copies(suricata, tmp_path, seed):
    def make(rng, where, number):
        return tls_flows.tls_flow(rng, where | {"vlans": ()}, 40, 0.05)

    packets = storm(seed, 24, make, links.any_way)
    packets += links.around_router(links.long_flow(12000, "tls", 300), 1000)
    settings = SETTINGS | {"stream.reassembly.depth": ["0", "200kb", "1mb"][seed % 3]}
    verdict = check(suricata, tmp_path, packets, tls_flows.RULES, settings)

    assert verdict.summary["lagging_counters"]["skipped_encrypted"] > len(packets) / 10


@pytest.mark.once(seed={1: 8})
@pytest.mark.parametrize("seed", SEEDS)
def test_storm_without_sessions(suricata, tmp_path, seed):
    def make(rng, where, number):
        return storms.tcp_flow(rng, where, 400, 0.02)

    ways = itertools.cycle(range(5))
    packets = storm(seed, 50, make, lambda flow, rng: links.parts(flow, rng)[next(ways)])
    rules = [*(storms.RULES if seed % 2 else WITHOUT_SPURIOUS), NOT_ESTABLISHED, SIZE_RULE]
    verdict = check(suricata, tmp_path, packets, rules, SETTINGS | storms.SHORT_TIMEOUTS)

    assert verdict.summary["lagging_counters"]["skipped_no_session"] > len(packets) / 5
    assert set(verdict.sids()) >= {MARKER_SID, 1, 3, 6, 50, 51}


@pytest.mark.once
def test_an_event_may_be_named_in_capitals(suricata, tmp_path):
    flow = Tcp((20000, 9999), pace=500, seqs=[2**31 - 50_500, 5000]).open()
    flow.stream(CLIENT, bytes(100_000))
    rule = "alert tcp any any -> any any (stream-event:PKT_SPURIOUS_RETRANSMISSION; sid:1;)"
    capture = pcap.write(tmp_path / "in.pcap", links.sent_by(flow.packets, CLIENT))
    verdict = verify(suricata, tmp_path, capture, [write_rules(tmp_path, rule)])

    verdict.assert_same()
    assert verdict.sids()[1] == 50


@pytest.mark.parametrize("suricata", [8, pytest.param(7, marks=pytest.mark.full)], indirect=True)
def test_handshake_that_ends_after_skipped_packets(suricata, tmp_path):
    flows = [Tcp((20000 + number, 9999), pace=500) for number in range(2)]
    for flow, start in zip(flows, (0, 1), strict=True):
        flow.open()
        handshake, flow.packets = flow.packets, flow.packets[:start]
        for _ in range(300):
            flow.segment(CLIENT)
        flow.packets += [(flow.now, frame) for _, frame in handshake[start:]]
        flow.stream(SERVER, bytes(300_000) + links.MARKER)
    packets = flows[0].packets + flows[1].packets
    anomalies = [{"eve-log": {"enabled": "yes", "types": ["alert", "flow", STREAM_ANOMALIES]}}]
    waiting = links.sent_by(links.long_flow(12000, "upload", 100), CLIENT)
    settings = {"stream.reassembly.depth": "8kb", "outputs": anomalies}
    verdict = check(suricata, tmp_path, packets + waiting, [], settings)

    assert verdict.counters["skipped_no_session"] > 500
    assert verdict.counters["skipped_depth"] > 500
    assert len(verdict.records("anomaly")) > 200


@pytest.mark.once(attach={"socket": 7, "xdp": 8})
@pytest.mark.parametrize("attach", ["socket", "xdp"])
def test_live(suricata, tmp_path, setups, attach):
    """With the socket filter pcap-log is on too, which needs a TLS client's records."""
    logs = attach == "socket"
    logged = links.alerting_flow(random.Random(1), 13000)
    capture = pcap.write(tmp_path / "in.pcap", links.in_order(packets_of(setups) + logged))
    pcap_log = {"enabled": "yes", "filename": "log.pcap", "conditional": "alerts"}
    eve_log = {"enabled": "yes", "ethernet": "yes", "types": ["alert", "anomaly", "flow", "stats"]}
    settings = {
        "stream.reassembly.depth": "8kb",
        "outputs": [{"eve-log": eve_log}, {"pcap-log": pcap_log}][: 1 + logs],
    }
    with ExitStack() as cleanup:
        source, host = net.Host(cleanup, net.CPUS[0]), net.Host(cleanup)
        link = net.add_tap(source, host, 1600)
        twins = Twins(cleanup, suricata, tmp_path, attach, host, link, 1600)
        twins.start([write_rules(tmp_path, links.COUNTING_RULE)], settings, {"threads": 1})
        source.run(f"tcpreplay -q -K --pps 25000 -i {link} {capture}")
        twins.finish()

    def uncounted(record):
        record.get("metadata", {}).get("flowints", {}).pop("seen", None)
        record.pop("capture_file", None)
        return timeless(record)

    twins.assert_same(keep=uncounted)
    assert twins.sids().count(MARKER_SID) >= 25
    low = too_low(setups, links.shares(twins.records(twins.weir, "flow")))
    assert not [name for name in low if not (logs and name.startswith("tls"))], low
    stock, weir = (
        [frame for path in sensor.folder.glob("log.pcap.*") for _, frame in pcap.read(path)]
        for sensor in twins.both
    )
    assert (len(stock) > 100) == logs
    assert weir == stock
