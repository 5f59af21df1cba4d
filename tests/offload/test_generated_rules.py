"""Parity with rules that fire after the hand-over."""

import pytest
import rulegen
import storms
from conditions import mainly_on

from lab import pcap
from lab.suricata import write_rules
from lab.verify import verify

SETTINGS = {"stream.reassembly.depth": "16kb", "pcap-file.checksum-checks": "no"}
SEEDS = [1, 2, *(pytest.param(seed, marks=pytest.mark.full) for seed in range(3, 30))]
KINDS = {kind.__name__ for kind in rulegen.Maker.KINDS} | {"flowbits", "threshold", "pcre_only"}


@pytest.fixture(scope="module")
def built_traffic(tmp_path_factory):
    packets = storms.storm(0, flows=50, rate=0.002)
    return pcap.write(tmp_path_factory.mktemp("built") / "in.pcap", packets)


def run(suricata, folder, capture, seed, plugin=None):
    rules, kinds = rulegen.generate(capture, seed)
    verdict = verify(suricata, folder, capture, [write_rules(folder, *rules)], SETTINGS, plugin)
    return verdict, kinds


@pytest.mark.once(seed={1: 7, 2: 8})
@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("source", ["whole_corpus", "built_traffic"])
def test_rules_cut_from_late_packets(suricata, tmp_path, request, source, seed):
    verdict, kinds = run(suricata, tmp_path, request.getfixturevalue(source), seed)

    verdict.assert_same()
    assert {kinds[sid] for sid in verdict.sids()} == KINDS
    assert len(verdict.sids()) > len(kinds) / 2
    assert verdict.counters["hits"] > len(kinds) / 2
    assert verdict.counters["skipped_depth"] > 3000
    assert verdict.counters["skipped_udp"] > 1000


@mainly_on(8)
@pytest.mark.parametrize("seed", [1, *SEEDS[2:]])
@pytest.mark.parametrize(
    "source", [pytest.param("whole_corpus", marks=pytest.mark.full), "built_traffic"]
)
def test_conditions_on_headers_and_counts(suricata, tmp_path, request, source, seed):
    capture = request.getfixturevalue(source)
    rules, kinds = rulegen.generate_conditions(capture, seed, suricata.series, 5)
    verdict = verify(suricata, tmp_path, capture, [write_rules(tmp_path, *rules)], SETTINGS)

    verdict.assert_same()
    assert "error parsing signature" not in (verdict.folder / "stock-1/console").read_text()
    assert {kinds[sid] for sid in verdict.sids()} == set(kinds.values()) - {"silent_setter"}
    assert len(verdict.sids()) > len(kinds) / 2
    # One rule that made each packet of its flow a hit would break this. In real flows a header
    # field may never change, and then each packet has to alert.
    alerted = {alert.get("pcap_cnt") for alert in verdict.records("alert")}
    needed = len(alerted) if source == "whole_corpus" else 0
    assert verdict.counters["kept_rule"] - needed < 0.02 * verdict.counters["skipped_packets"]
    assert verdict.counters["skipped_depth"] > 6000
    assert verdict.counters["skipped_udp"] > 2000


def test_broken_scan_is_noticed(suricata, tmp_path, built_traffic):
    verdict, _ = run(suricata, tmp_path, built_traffic, 1, suricata.plugin.with_name("broken.so"))

    assert verdict.status == 1
    lost = [item for item in verdict.differences if item["difference"] == "missing"]
    assert len(lost) > 20
    assert {item["stock"]["event_type"] for item in lost} == {"alert"}
