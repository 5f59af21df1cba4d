"""Encrypted flows that Suricata no longer parses."""

import random

import pytest
import tls_flows

from lab import pcap
from lab.packets import CLIENT, SERVER, Tcp
from lab.suricata import write_rules
from lab.verify import verify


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
