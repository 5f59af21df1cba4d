"""Encrypted flows that Suricata no longer parses."""

import json
import random

import pytest
import ssh_flows
import storms
import tls_flows

from lab import pcap
from lab.packets import CLIENT, SERVER, Tcp
from lab.suricata import OWN_RULES, Suricata, write_rules
from lab.verify import verify

RULE = "alert tcp any any -> any any (dsize:77; sid:1;)"
SEEDS = [1, 2, *(pytest.param(seed, marks=pytest.mark.full) for seed in range(3, 20))]
SSH_SETTING = "app-layer.protocols.ssh.encryption-handling"
# On an encrypted flow, the first three run only on a packet that brings a chunk to inspect.
SSH_RULES = [
    f"alert {head} any any -> any any ({body} sid:{sid};)"
    for sid, (head, body) in enumerate(
        [
            ("tcp", r'pcre:"/\x01[\x00-\x0f]/"; flowbits:set,chunk;'),
            ("tcp", 'content:!"never"; flow:to_server;'),
            ("tcp-pkt", "dsize:>20; flow:to_server;"),
            ("tcp", "flowbits:isset,chunk; window:777; flowbits:unset,chunk;"),
            ("tcp", "flow:to_server; flags:PA; window:888; flowbits:set,pushed;"),
            ("tcp", "flow:to_client; flowbits:isset,pushed; flowbits:unset,pushed;"),
            ("tcp", "stream_size:client,>,3000; stream_size:client,<,3050; flow:to_client;"),
            ("tcp", "stream-event:reassembly_depth_reached;"),
            ("tcp", "stream-event:pkt_spurious_retransmission;"),
            ("tcp", "stream-event:reassembly_overlap_different_data; flowbits:set,pushed;"),
        ],
        start=1,
    )
]


def ssh():
    return ssh_flows.shake_hands(Tcp((20000, 22), pace=2000).open())


def tls():
    return tls_flows.connection(20000, 1000, pace=2000)


@pytest.mark.parametrize("bypass", ["no", pytest.param("yes", marks=pytest.mark.full)])
def test_they_are_skipped_whether_or_not_suricata_bypasses_them(suricata, tmp_path, bypass):
    rng = random.Random(1)
    flows = [ssh(), tls()]
    for flow in flows:
        for side in (SERVER, CLIENT):
            flow.stream(side, tls_flows.data(rng, 200_000), 1400)
            flow.stream(side, tls_flows.data(rng, 72))
        flow.close()
    packets = sorted((packet for flow in flows for packet in flow.packets), key=lambda p: p[0])
    capture = pcap.write(tmp_path / "in.pcap", packets)
    rules = [write_rules(tmp_path, RULE), *suricata.event_rules]
    settings = {"app-layer.protocols.tls.encryption-handling": "bypass", "stream.bypass": bypass}
    verdict = verify(suricata, tmp_path, capture, rules, settings)

    verdict.assert_same()
    assert verdict.sids()[1]
    assert {flow["app_proto"] for flow in verdict.records("flow")} == {"ssh", "tls"}
    assert verdict.counters["skipped_packets"] > 0.9 * len(packets)


def test_an_ips_inspects_a_stream_once_more_at_its_next_data(suricata, tmp_path):
    """The parser gives up at a bad record, while the server is silent."""
    rng = random.Random(2)
    flow = tls_flows.shake_hands(Tcp((20000, 443), pace=2000).open(), rng, modern=False)
    flow.stream(CLIENT, tls_flows.data(rng, 3000) + tls_flows.record(99, bytes(50)))
    for side in (CLIENT, SERVER):
        flow.stream(side, tls_flows.data(rng, 200_000), 1400)
    capture = pcap.write(tmp_path / "in.pcap", flow.packets)
    rule = r'alert tcp any 443 -> any any (pcre:"/\x17\x03\x03/"; sid:1;)'
    settings = {"app-layer.error-policy": "ignore"}
    rules = [write_rules(tmp_path, rule)]
    verdict = verify(suricata, tmp_path, capture, rules, settings, options=["--simulate-ips"])

    verdict.assert_same()
    assert verdict.sids()[1] == 1
    assert verdict.counters["skipped_packets"] > 0.8 * len(flow.packets)


def test_a_rule_for_small_streams_stops_costing_once_they_have_grown(suricata, tmp_path):
    flow = tls_flows.connection(20000, 600_000, pace=2000)
    capture = pcap.write(tmp_path / "in.pcap", flow.packets)
    rule = "alert tcp any 443 -> any any (stream_size:server,<,30000; ttl:>1; sid:1;)"
    verdict = verify(suricata, tmp_path, capture, [write_rules(tmp_path, rule)])

    verdict.assert_same()
    assert verdict.sids()[1] > 10
    assert verdict.counters["scanned_packets"] < 0.1 * len(flow.packets)
    assert verdict.counters["skipped_packets"] > 0.9 * len(flow.packets)


@pytest.mark.parametrize(("make", "series"), [(tls, 7), (tls, 8), (ssh, 8)])
def test_data_that_differs_from_a_window_probe(tmp_path, make, series):
    """Suricata stores the probe's byte, and goes on expecting that sequence number."""
    rng, flow, suricata = random.Random(1), make(), Suricata(series)
    flow.stream(SERVER, tls_flows.data(rng, 1_200_000 if make is ssh else 50_000), 1400)
    # The rest is within a second, since each second's first packet is passed anyway.
    flow.now += 1_100_000 - flow.now % 1_000_000
    flow.windows[SERVER] = 0
    flow.segment(SERVER)
    flow.segment(CLIENT, b"\x18")
    flow.segment(SERVER)
    flow.windows[SERVER] = 500
    flow.stream(SERVER, tls_flows.data(rng, 50_000), 1400)
    flow.send(CLIENT, tls_flows.record(tls_flows.DATA, b"\1\x40\0" + bytes(16)))
    flow.stream(SERVER, tls_flows.data(rng, 50_000), 1400)
    capture = pcap.write(tmp_path / "in.pcap", flow.packets)
    rules = [OWN_RULES, write_rules(tmp_path, *SSH_RULES), *suricata.event_rules]
    verdict = verify(suricata, tmp_path, capture, rules)

    verdict.assert_same()
    assert (verdict.sids()[10], verdict.sids()[6]) == (1, 1)
    assert verdict.counters["skipped_packets"] > 50


@pytest.mark.parametrize(("series", "handling"), [(7, None), (8, None), (8, "bypass")])
def test_a_download_over_ssh_is_skipped_between_window_adjustments(tmp_path, series, handling):
    """By default Suricata 8 reassembles SSH up to the depth, if any rule reads the raw stream."""
    rng, flow = random.Random(1), ssh()
    flow.pace = 100
    for _ in range(200):
        flow.stream(SERVER, rng.randbytes(64_000), 1400)
        flow.stream(CLIENT, rng.randbytes(36))
    capture = pcap.write(tmp_path / "in.pcap", flow.packets)
    settings = {SSH_SETTING: handling} if handling else {}
    verdict = verify(Suricata(series), tmp_path, capture, [OWN_RULES], settings)

    verdict.assert_same()
    since = json.loads((verdict.folder / "lagging-1/report.json").read_text())["since_reload"]
    if (series, handling) == (8, None):
        assert [culprit["setting"] for culprit in since["kept_by"]] == [SSH_SETTING]
        assert since["kept_setting"] > len(flow.packets) / 13
        assert since["skipped_packets"] > 0.8 * len(flow.packets)
    else:
        assert since["kept_by"] == []
        assert since["skipped_packets"] > 0.97 * len(flow.packets)


@pytest.mark.once(seed={1: 8, 2: 8})
@pytest.mark.parametrize("seed", SEEDS)
def test_storm_of_ssh(suricata, tmp_path, seed):
    rng = random.Random(seed)
    flows = [ssh_flows.transfer(rng, storms.place(rng, number)) for number in range(40)]
    seen = [storms.through_span_port(flow, rng, 0.005 * (seed % 2)) for flow in flows]
    packets = sorted((packet for flow in seen for packet in flow), key=lambda p: p[0])
    rules = [OWN_RULES, write_rules(tmp_path, *SSH_RULES), *suricata.event_rules]
    capture = pcap.write(tmp_path / "in.pcap", packets)
    verdict = verify(suricata, tmp_path, capture, rules, storms.SETTINGS)

    verdict.assert_same()
    assert verdict.summary["lagging_counters"]["skipped_packets"] > len(packets) / 4
    assert suricata.series == 7 or set(verdict.sids()) >= set(range(1, len(SSH_RULES) + 1))
