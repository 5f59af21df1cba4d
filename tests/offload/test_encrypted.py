"""Encrypted flows that Suricata no longer parses."""

import random

import pytest
import tls_flows

from lab import pcap
from lab.packets import CLIENT, SERVER, Tcp
from lab.suricata import write_rules
from lab.verify import verify

NEW_KEYS = bytes.fromhex("0000000c0a15") + bytes(10)
RULE = "alert tcp any any -> any any (dsize:77; sid:1;)"


def ssh():
    flow = Tcp((20000, 22), pace=2000).open()
    for message in (b"SSH-2.0-OpenSSH_9.2\r\n", NEW_KEYS):
        for side in (CLIENT, SERVER):
            flow.stream(side, message)
    return flow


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
