"""Each silent difference, buffer and option, in real Suricata."""

import pytest
import snort_lab
from snort_cases import SNORT_2, SNORT_3
from snort_silent import SILENT

from lab.suricata import Suricata

GROUPS = {"silent": (2, SILENT), "snort2": (2, SNORT_2), "snort3": (3, SNORT_3)}
CASES = {
    (group, name): case for group, (_, cases) in GROUPS.items() for name, case in cases.items()
}
SIDS = {key: 1000 + at for at, key in enumerate(CASES)}
MESSAGES = [(key, make) for key, case in CASES.items() for make in case.fire + case.miss]


def originals(group):
    cases = {key: case for key, case in CASES.items() if key[0] == group}
    return [f"alert {case.header} ({case.options} sid:{SIDS[key]};)" for key, case in cases.items()]


def verdicts(alerts, key):
    return [bool(alerts[at][SIDS[key]]) for at, (owner, _) in enumerate(MESSAGES) if owner == key]


def expected(key):
    return [True] * len(CASES[key].fire) + [False] * len(CASES[key].miss)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("cases")


@pytest.fixture(scope="module")
def imported(folder):
    return {
        group: snort_lab.convert_lines(folder, group, originals(group), "--dialect", dialect)
        for group, (dialect, _) in GROUPS.items()
    }


@pytest.fixture(scope="module")
def alerts(folder, imported):
    """For each series, the alerts with the converted rules and with the silent ones as they are."""
    ends = [
        (snort_lab.address(at, True), snort_lab.address(at, False)) for at in range(len(MESSAGES))
    ]
    conversations = (make(pair) for pair, (_, make) in zip(ends, MESSAGES, strict=True))
    capture = snort_lab.write_capture(folder / "cases.pcap", conversations)
    rules = {
        "converted": [each.path for each in imported.values()],
        "original": [folder / "silent.snort"],
    }
    runs = {
        (series, kind): snort_lab.Run(Suricata(series), folder / f"{kind}-{series}", paths, capture)
        for series in (7, 8)
        for kind, paths in rules.items()
    }
    return {key: run.alerts() for key, run in runs.items()}


@pytest.mark.parametrize("key", CASES, ids="-".join)
def test_converted_rule_fires_as_in_snort(alerts, imported, key):
    record = imported[key[0]].by_sid[SIDS[key]]
    assert "reason" not in record
    assert snort_lab.differences(record) == set(CASES[key].stated.split())
    for series in (7, 8):
        assert verdicts(alerts[series, "converted"], key) == expected(key), f"Suricata {series}"


@pytest.mark.parametrize("name", SILENT)
def test_original_rule_means_something_else(alerts, name):
    key = "silent", name
    assert any(verdicts(alerts[series, "original"], key) != expected(key) for series in (7, 8))
