"""Parity on public captures, with ET Open and Suricata's event rules."""

import pytest

from lab import ET_OPEN, pcap
from lab.verify import verify

NO_CHECKSUMS = {"pcap-file.checksum-checks": "no"}
BYPASS = {"stream.bypass": "yes", "app-layer.protocols.tls.encryption-handling": "bypass"}
# The settings, and the least that must be skipped in each state.
CASES = {
    "default": (
        {},
        {
            "depth": 1200,
            "encrypted_depth": 2000,
            "encrypted": 40,
            "acks": 2000,
            "udp": 12000,
            "quic": 1200,
        },
    ),
    "32kb": ({"stream.reassembly.depth": "32kb"}, {"depth": 6000, "encrypted_depth": 4000}),
    "2kb": ({"stream.reassembly.depth": "2kb"}, {"depth": 10000, "encrypted_depth": 100}),
    "bypass": ({"stream.reassembly.depth": "32kb", **BYPASS}, {"bypassed": 15000}),
}


@pytest.mark.once(case={"default": 8, "2kb": 7})
@pytest.mark.parametrize(
    "case",
    [
        "default",
        "2kb",
        *(pytest.param(case, marks=pytest.mark.full) for case in ("bypass", "32kb")),
    ],
)
def test_whole_corpus(suricata, whole_corpus, tmp_path, case):
    settings, floors = CASES[case]
    rules = [ET_OPEN, *suricata.event_rules]
    verdict = verify(suricata, tmp_path, whole_corpus, rules, NO_CHECKSUMS | settings)

    verdict.assert_same()
    assert verdict.summary["alerts"] > 500
    for reason, floor in floors.items():
        assert verdict.counters[f"skipped_{reason}"] >= floor, verdict.counters
    assert verdict.counters["skipped_packets"] >= 0.2 * sum(1 for _ in pcap.read(whole_corpus))


@pytest.mark.full
@pytest.mark.parametrize("depth", ["1mb", "8kb"])
def test_each_capture_as_it_is(suricata, captures, tmp_path, depth):
    settings = NO_CHECKSUMS | {"stream.reassembly.depth": depth}
    rules = [ET_OPEN, *suricata.event_rules]
    verdicts = {
        capture.stem: verify(suricata, tmp_path / capture.stem, capture, rules, settings)
        for capture in captures
    }

    failed = {name: one.differences[:3] for name, one in verdicts.items() if one.status}
    # Suricata does not decode this tunnel, and `weir verify` fails where it compares nothing.
    assert failed == {"zeek-gre-aruba": []}
    assert verdicts["zeek-gre-aruba"].summary["records"] == 0
    assert sum(one.counters["skipped_packets"] for one in verdicts.values()) > 18000


@pytest.mark.full
@pytest.mark.parametrize("depth", ["32kb", "2kb"])
def test_as_an_ips(suricata, whole_corpus, tmp_path, depth):
    rules = tmp_path / "drop.rules"
    rules.write_bytes(ET_OPEN.read_bytes().replace(b"\nalert ", b"\ndrop "))
    settings = NO_CHECKSUMS | {"stream.reassembly.depth": depth}
    both = [rules, *suricata.event_rules]
    verdict = verify(suricata, tmp_path, whole_corpus, both, settings, options=["--simulate-ips"])

    verdict.assert_same()
    assert verdict.summary["drops"] > 1000
    assert verdict.counters["skipped_packets"] > 10000
