"""How long Suricata keeps acknowledged bytes. A copy of those that it keeps raises an event."""

import random
from contextlib import ExitStack

import pytest
import ssh_flows
import tls_flows
from rings import play, start_both

from lab import pcap
from lab.packets import CLIENT, SERVER, Tcp
from lab.series import on
from lab.suricata import OWN_RULES, Suricata, write_rules
from lab.verify import verify

OLD_SEGMENT_RULE = "alert tcp any any -> any any (stream-event:est_pkt_before_last_ack; sid:1;)"
OVERLAP_RULE = "alert tcp any any -> any any (stream-event:%s; sid:2;)"
OVERLAP = "reassembly_overlap_different_data"
SHALLOW = {"stream.reassembly.depth": "32kb"}


@pytest.mark.parametrize("unacknowledged", [0, 500])
def test_skipped_acknowledgements_drop_stored_bytes(tmp_path, unacknowledged):
    """Suricata keeps the smallest window's worth, and ignores a copy of what lies before that."""
    rng, suricata = random.Random(1), Suricata(8)
    flows = [ssh_flows.shake_hands(Tcp((20000 + n, 22), pace=1000).open()) for n in range(2)]
    for flow, age in zip(flows, (1700, 1300), strict=True):
        flow.stream(SERVER, rng.randbytes(20_000), 1400)
        flow.stream(CLIENT, rng.randbytes(3000), 100)
        flow.stream(SERVER, rng.randbytes(100_000), 1400)
        flow.send(CLIENT, rng.randbytes(unacknowledged))
        flow.windows[SERVER] = 8
        flow.segment(SERVER, ack=-unacknowledged)
        flow.segment(CLIENT)
        flow.windows[SERVER] = 500
        flow.stream(SERVER, rng.randbytes(14_000), 1400)
        flow.segment(CLIENT, rng.randbytes(100), seq=-age - unacknowledged)
    packets = sorted((packet for flow in flows for packet in flow.packets), key=lambda p: p[0])
    rules = [OWN_RULES, write_rules(tmp_path, OLD_SEGMENT_RULE), *suricata.event_rules]
    settings = {"stream.reassembly.depth": "16kb", "stream.reassembly.randomize-chunk-size": "no"}
    verdict = verify(suricata, tmp_path, pcap.write(tmp_path / "in.pcap", packets), rules, settings)

    verdict.assert_same()
    assert verdict.sids()[1] == 1
    assert verdict.counters["skipped_packets"] > 200


@pytest.mark.once
@pytest.mark.parametrize(
    "event",
    [OVERLAP.upper(), OVERLAP + "; threshold:type nonsense", "reassembly_seq_gap"],
    ids=["capitals", "refused", "none"],
)
def test_any_overlap_rule_that_suricata_has_read_keeps_a_window(suricata, tmp_path, event):
    plain = Tcp((20000, 9999), pace=1000).open()
    plain.segment(SERVER)
    plain.stream(CLIENT, b"a" * 10_240, 1024)
    plain.stream(SERVER, bytes(200_000), 1400)
    plain.segment(CLIENT, b"b" * 100, seq=-8000)
    tls = tls_flows.connection(20001, 200_000, pace=1000)
    tls.stream(CLIENT, tls_flows.data(random.Random(1), 28_000), 1400)
    tls.stream(SERVER, tls_flows.data(random.Random(1), 20_000), 1400)
    tls.segment(CLIENT, b"b" * 100, seq=-8000)
    capture = pcap.write(tmp_path / "in.pcap", sorted(plain.packets + tls.packets))
    rules = [OWN_RULES, write_rules(tmp_path, OLD_SEGMENT_RULE, OVERLAP_RULE % event)]
    verdict = verify(suricata, tmp_path, capture, rules, SHALLOW)

    verdict.assert_same()
    assert verdict.sids()[1] == (2 if OVERLAP in event.lower() else 0)
    assert verdict.counters["skipped_packets"] > 300


@on(8)
def test_a_window_is_kept_while_the_first_overlap_rule_loads(suricata):
    flow = Tcp((20000, 9999)).open()
    flow.segment(SERVER)
    rules = OWN_RULES.read_text() + OLD_SEGMENT_RULE
    with ExitStack() as cleanup:
        sites = start_both(cleanup, suricata, rules, SHALLOW)
        with ExitStack() as pipes:
            for site in sites:
                pipe = pipes.enter_context(site.sensor.stalled_reload(site.folder / "test.rules"))
                print(rules, OVERLAP_RULE % OVERLAP, "nonsense", sep="\n", file=pipe)
                pipe.flush()
                site.sensor.wait_for_log("nonsense")
            flow.stream(CLIENT, b"a" * 10_240, 1024)
            for _ in range(5):
                flow.stream(SERVER, bytes(40_000), 1400)
                play(sites, [flow])
            flow.segment(CLIENT, b"b" * 100, seq=-8000)
            play(sites, [flow])
        assert sites[1].sensor.counter() > 50
        for site in sites:
            site.sensor.wait_for_log("rule reload complete")
            site.sensor.finish()
            assert [alert["alert"]["signature_id"] for alert in site.records("alert")].count(1) == 1


@on(8)
def test_a_very_large_window_is_kept_whole(suricata, tmp_path):
    flow = Tcp((20000, 9999), pace=10, windows=[2048, 2048]).open(scale=14)
    flow.segment(SERVER)
    flow.stream(CLIENT, bytes(18 << 20), 60_000)
    flow.stream(SERVER, bytes(22 << 20), 60_000)
    flow.stream(CLIENT, bytes(100))
    flow.stream(SERVER, bytes(1 << 20), 8000)
    flow.segment(CLIENT, b"??", seq=-(17 << 20))
    rules = [OWN_RULES, write_rules(tmp_path, OLD_SEGMENT_RULE, OVERLAP_RULE % OVERLAP)]
    capture = pcap.write(tmp_path / "in.pcap", flow.packets)
    verdict = verify(suricata, tmp_path, capture, rules, {"stream.reassembly.depth": "20mb"})

    verdict.assert_same()
    assert verdict.sids()[1] == 1
    assert verdict.counters["skipped_packets"] > 150
