"""Checking touches nothing: Suricata saves its datasets and its matcher's cache as it ends."""

import subprocess

import pytest
from conditions import mainly_on, rule

from lab import WEIR, pcap
from lab.packets import CLIENT, Flow
from lab.suricata import Suricata, write_rules
from lab.verify import verify

KNOWN = "10.1.0.1"


@pytest.fixture
def capture(tmp_path):
    flows = [Flow((20000, 9999), (source, "203.0.113.9")) for source in (KNOWN, "10.1.0.2")]
    for flow in flows:
        flow.datagram(CLIENT, b"\xf0" * 99)
    return pcap.write(tmp_path / "in.pcap", [flow.packets[0] for flow in flows])


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in files}


def explain(suricata, config):
    words = ["-c", config, "--suricata", suricata.program, "--plugin", suricata.plugin]
    return subprocess.run([WEIR, "explain", *words], capture_output=True, text=True, check=False)


@mainly_on(8)
def test_state_is_loaded_but_not_saved(suricata, tmp_path, capture, monkeypatch):
    live = tmp_path / "live"
    for name in ("data/sub/a b", "data/relative", "data/loaded", "absolute"):
        (live / name).parent.mkdir(parents=True, exist_ok=True)
        (live / name).write_text(f"{KNOWN}\n")
    settings = {
        "default-data-dir": live / "data",
        "datasets": {
            "relative": {"type": "ipv4", "state": "relative"},
            "absolute": {"type": "ipv4", "state": str(live / "absolute")},
            "loaded": {"type": "ipv4", "load": "loaded"},
        },
    }
    sets = ["own,type ipv4, \\\n state sub/a b", "relative", "absolute", "loaded"]
    sets.append("fresh,type ipv4,save fresh")
    rules = [rule(sid, f"ip.src; dataset:set,{name};") for sid, name in enumerate(sets, start=1)]
    monkeypatch.chdir(live)  # where Suricata saves by default when it reads a capture
    before = contents(live)

    verdict = verify(suricata, tmp_path, capture, [write_rules(tmp_path, *rules)], settings)
    explained = explain(suricata, tmp_path / "suricata.yaml")

    assert contents(live) == before
    verdict.assert_same()
    assert verdict.sids() == {1: 1, 2: 1, 3: 1, 4: 1, 5: 2}
    assert explained.returncode == 0, explained.stderr


def test_a_rule_that_saves_elsewhere_is_refused(tmp_path, capture):
    rules = write_rules(tmp_path, rule(1, f"ip.src; dataset:set,a,type ipv4,save {tmp_path}/a;"))
    settings = {"datasets.rules.allow-absolute-filenames": "yes"}
    verdict = verify(Suricata(8), tmp_path, capture, [rules], settings)

    assert verdict.status == 1
    assert f"{rules}: a rule saves its dataset to {tmp_path}/a" in verdict.stderr
    assert not (tmp_path / "a").exists()


def test_the_matchers_cache_is_left_alone(tmp_path, capture):
    cache = tmp_path / "live-cache"
    cache.mkdir()
    settings = {"mpm-algo": "auto", "spm-algo": "auto", "detect.sgh-mpm-caching": "yes"}
    settings["detect.sgh-mpm-caching-path"] = cache
    rules = write_rules(tmp_path, rule(1, 'content:"|f0 f0 f0 f0|";'))
    verdict = verify(Suricata(8), tmp_path, capture, [rules], settings)

    verdict.assert_same()
    assert contents(cache) == {}
    assert contents(verdict.folder / "cache")
