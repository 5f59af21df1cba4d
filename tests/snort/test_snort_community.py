"""The community rules of Snort 2 and Snort 3: loading, meaning, and the offload."""

import re
from collections import Counter, defaultdict

import pytest
import snort_lab
from snort_meaning import DIALECTS, community, make_plan, play, rule_lines
from snort_probes import ends

from lab import CORPUS
from lab.packets import CLIENT, SERVER, Flow, Tcp
from lab.suricata import Suricata
from lab.verify import verify

pytestmark = pytest.mark.skipif(not CORPUS.exists(), reason=f"there is no corpus at {CORPUS}")

SERIES = (7, 8)
# The least number of sids on which all is right, for what the Snort 3 rule uses.
SPREAD = {
    **{"http_uri": 1550, "http_raw_uri": 150, "http_header": 380, "http_client_body": 160},
    **{"http_method": 90, "http_cookie": 22, "http_stat_code": 3, "file_data": 220},
    **{"pcre": 900, "bufferlen": 140, "isdataat": 180, "byte_test": 200, "byte_jump": 170},
    **{"byte_extract": 6, "dsize": 20, "flags": 10, "itype": 115, "flowbits": 220},
    **{"detection_filter": 25, "dce_iface": 14, "sip_method": 2, "raw_data": 6},
}
# How many sids may disagree for each reason.
EXPLANATIONS = {
    "left out": 4,
    "encoding": 45,
    "raw-header": 5,
    "sip-tcp": 3,
    "connect": 1,
    "file-services": 1,
    "the traffic sets the flowbit itself": 20,
    "Suricata adds a space after a header's colon": 60,
}


@pytest.fixture(scope="module")
def imported(tmp_path_factory):
    folder = tmp_path_factory.mktemp("community")
    return {
        d: snort_lab.convert(community(d), folder / f"{d}.rules", "--commented") for d in DIALECTS
    }


@pytest.mark.parametrize("dialect", DIALECTS)
def test_every_rule_is_accounted_for_and_loads(imported, dialect, tmp_path):
    result, lines = imported[dialect], rule_lines(dialect)
    runs = [snort_lab.Run(Suricata(s), tmp_path / str(s), [result.path]) for s in SERIES]

    assert result.by_sid.keys() == lines.keys()
    assert {record["dialect"] for record in result.of_type("rule")} == {dialect}
    assert len(result.rules) + result.summary["left_out"] == len(lines)
    assert len(result.rules) >= 0.998 * len(lines)
    assert [run.loaded for run in runs] == [len(result.rules)] * 2
    assert {need["name"] for need in result.of_type("need")} == {"SIP_SERVERS", "SIP_PORTS"}


@pytest.mark.parametrize("dialect", DIALECTS)
def test_labels_are_kept(imported, dialect):
    def labels(line):
        found = re.findall(r"\b(msg|sid|rev|reference|metadata|classtype):((?:\\.|[^;])*);", line)
        return sorted((name, re.sub(r"[\\ ]", "", value)) for name, value in found)

    lines = rule_lines(dialect)
    for rule in imported[dialect].rules:
        assert labels(rule) == labels(lines[int(re.search(r"\bsid:(\d+);", rule)[1])])


def explain(probe, series, dialect, record, fired, lines):
    """Why Suricata does not do with the message what Snort does, if there is a known reason."""
    stated, message = snort_lab.differences(record), probe.message
    buffers, undecoded = message.buffers(dialect), message.buffers(2)
    setters = " ".join(lines[dialect].get(sid, "") for sid in fired)
    as_sent = dialect == 3 and any(undecoded[name] != data for name, data in buffers.items())
    reasons = {
        "left out": record["status"] == "left-out",
        "the traffic sets the flowbit itself": probe.change == "flowbit"
        and any(f"set,{bit};" in setters.replace("isset", "") for bit in probe.rule.flowbits),
        "Suricata adds a space after a header's colon": message.kind == "http"
        and any(re.match(rb"[^:]*:[^ ]", line) for line in message.http[1])
        and any(check.buffer == "header" for check in probe.rule.checks),
        "sip-tcp": "sip-tcp" in stated and series == 7,
        "connect": "connect" in stated and series == 8,
        "file-services": "file-services" in stated and probe.change == "port",
        "encoding": "encoding" in stated and as_sent,
        "raw-header": "raw-header" in stated and (as_sent or "http_cookie" in probe.rule.keywords),
    }
    return next((reason for reason, holds in reasons.items() if holds), None)


@pytest.mark.parametrize("most", [2, pytest.param(1000, marks=pytest.mark.full)])
def test_meaning(tmp_path, most):
    lines = {dialect: rule_lines(dialect) for dialect in DIALECTS}
    plan = make_plan(lines, most)
    alerts, records = play(tmp_path, lines, plan)

    agreed, disagreed = defaultdict(set), defaultdict(set)
    for number, probe in enumerate(plan.probes):
        sid = probe.rule.sid
        if probe.expected[2] == probe.expected[3]:
            agreed[sid].add(probe.expected[2])
        for (series, dialect), fired in alerts.items():
            if bool(fired[number][sid]) != probe.expected[dialect]:
                why = explain(probe, series, dialect, records[dialect][sid], +fired[number], lines)
                disagreed[why or f"Suricata {series}, Snort {dialect}: {probe.change}"].add(sid)
    wrong = set().union(*disagreed.values())
    right = [sid for sid, verdicts in agreed.items() if len(verdicts) == 2 and sid not in wrong]
    spread = Counter(
        name for sid in right for name in set(re.findall(r" (\w+)[:;]", lines[3][sid]))
    )
    print(f"{len(plan.probes)} messages, {len(right)} sids right, {len(wrong)} not", plan.skipped)
    print({name: spread[name] for name in SPREAD}, *map(str, disagreed.items()), sep="\n")

    assert {
        why: sids for why, sids in disagreed.items() if len(sids) > EXPLANATIONS.get(why, 0)
    } == {}
    assert len(right) >= 3600
    assert {name: spread[name] for name, least in SPREAD.items() if spread[name] < least} == {}


def late_hits(plan):
    """Flows that are handed over first, and only then carry what a rule looks for."""
    for number, probe in enumerate(plan.probes):
        message = probe.message
        plain = message.kind == "raw" and not (
            message.fields or probe.rule.count or probe.rule.flowbits
        )
        if probe.change != "none" or not plain or message.transport == "icmp" or number % 3:
            continue
        addresses, ports = ends(probe.rule, message, number)
        if message.transport == "udp":
            flow = Flow(ports, addresses)
            for count in range(40):
                flow.datagram(count % 2, b"\xf0 quiet" * 20)
            flow.datagram(message.side, message.payload)
        else:
            flow = Tcp(ports, addresses, windows=[65535, 65535]).open()
            for side in (CLIENT, SERVER, message.side):
                flow.stream(side, b"\xf0 quiet" * 600, 300)
            flow.stream(message.side, message.payload, 1400)
            flow.close()
        yield flow.packets


@pytest.fixture(scope="module")
def late_capture(tmp_path_factory):
    lines = {dialect: rule_lines(dialect) for dialect in DIALECTS}
    lines[3] = {sid: line for sid, line in lines[3].items() if "http_" not in line}
    path = tmp_path_factory.mktemp("late") / "late.pcap"
    return snort_lab.write_capture(path, late_hits(make_plan(lines, 1)))


@pytest.mark.parametrize(
    ("series", "dialect"),
    [(7, 2), (8, 3), *(pytest.param(*pair, marks=pytest.mark.full) for pair in [(7, 3), (8, 2)])],
)
def test_verify_with_alerts_after_the_hand_over(imported, late_capture, tmp_path, series, dialect):
    settings = {
        name: value for name, value in snort_lab.SETTINGS.items() if name.startswith("vars")
    }
    settings["stream.reassembly.depth"] = "2kb"
    verdict = verify(Suricata(series), tmp_path, late_capture, [imported[dialect].path], settings)

    verdict.assert_same()
    late = [alert for alert in verdict.records("alert") if alert["flow"]["pkts_toserver"] >= 20]
    assert len({alert["alert"]["signature_id"] for alert in late}) >= 200
    assert verdict.counters["flows_handed_over"] >= 400
    assert verdict.counters["hits"] >= 400
    assert verdict.counters["skipped_depth"] >= 10_000
    assert verdict.counters["skipped_udp"] >= 1000
