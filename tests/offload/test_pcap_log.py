"""pcap-log writes the same files with weir as without."""

import json
import random
import subprocess

import links
import pytest
import ssh_flows
import storms
import tls_flows

from lab import WEIR, pcap
from lab.packets import CLIENT, SERVER
from lab.suricata import OWN_RULES, write_rules
from lab.verify import verify
from weir import eve

MODES = {
    "alerts": {"conditional": "alerts"},
    "tag": {"conditional": "tag"},
    "depth": {"use-stream-depth": "yes"},
    "alerts-depth": {"conditional": "alerts", "use-stream-depth": "yes"},
}
SEEDS = [1, *(pytest.param(seed, marks=pytest.mark.full) for seed in range(2, 12))]
RULES = [
    'alert ip any any -> any any (content:"WEIR-TEST-MARKER"; tag:session,4,packets; sid:1;)',
    'alert ip any any -> any any (content:"tag-me"; tag:session,30,packets; sid:2;)',
    'alert ip any any -> any any (content:"open-gate"; flowbits:set,gate; noalert; sid:3;)',
    'alert ip any any -> any any (flowbits:isset,gate; content:"count-me"; sid:4;)',
    'alert tcp any any -> any any (content:"let-go"; bypass; sid:5;)',
    "alert tls any any -> any any "
    "(app-layer-event:tls.dataleak_heartbeat_mismatch; tag:session; sid:6;)",
    "alert tcp any any <> any 22 (window:777; tag:session,4,packets; sid:7;)",
]


def settings_of(mode):
    outputs = [
        {"eve-log": {"enabled": "yes", "types": ["alert", "flow"]}},
        {"pcap-log": {"enabled": "yes", "filename": "log.pcap", **MODES[mode]}},
    ]
    return {"stream.reassembly.depth": "8kb", "outputs": outputs}


def written(verdict, run):
    return list(pcap.read(next((verdict.folder / run).glob("pcap-log*"))))


def alerts_before_its_depth(rng, port):
    flow = tls_flows.connection(port, 3000, pace=20_000)
    for _ in range(20):
        flow.stream(SERVER, tls_flows.data(rng, 100))
    flow.stream(CLIENT, tls_flows.record(tls_flows.HEARTBEAT, bytes(19)))
    flow.stream(SERVER, tls_flows.record(tls_flows.HEARTBEAT, bytes(900)))
    return flow.packets


@pytest.mark.once(mode={"alerts": 8, "tag": 7, "depth": 8, "alerts-depth": 7})
@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("mode", MODES)
def test_files_hold_the_same_packets(suricata, tmp_path, mode, seed):
    rng = random.Random(seed)
    packets = storms.storm(seed, flows=25, steps=200, rate=0.01)
    packets += alerts_before_its_depth(rng, 12000)
    for port in range(13000, 13006):
        packets += links.alerting_flow(rng, port)
        packets += ssh_flows.transfer(rng, storms.place(rng, port % 100 + 100))
    capture = pcap.write(tmp_path / "in.pcap", links.in_order(packets))
    rules = [OWN_RULES, write_rules(tmp_path, *RULES), *suricata.event_rules]
    verdict = verify(suricata, tmp_path, capture, rules, settings_of(mode))

    verdict.assert_same()
    assert len(written(verdict, "stock-1")) > 100
    for run in ("weir-1", "lagging-1"):
        assert written(verdict, run) == written(verdict, "stock-1")
    assert verdict.summary["lagging_counters"]["skipped_packets"] > len(packets) / 6
    assert {6, 7} <= set(verdict.sids())
    assert (
        verdict.summary["records"] == len(list(eve.read(verdict.folder.glob("stock-1/eve*")))) + 1
    )


@pytest.mark.once(mode={"alerts": 7, "tag": 8, "depth": 7})
@pytest.mark.parametrize("mode", ["alerts", "tag", "depth"])
def test_most_of_a_long_flow_is_skipped(suricata, tmp_path, mode):
    kinds = dict(enumerate(["download", "upload", "quiet tls"], 12000))
    packets = [packet for port in kinds for packet in links.long_flow(port, kinds[port])]
    shares = links.lagging_shares(suricata, tmp_path, packets, settings_of(mode))

    assert all(shares[port] > 0.9 for port in kinds), shares


@pytest.mark.parametrize("suricata", [8], indirect=True)
def test_explain_blames_it_for_what_it_keeps(suricata, tmp_path):
    packets = links.alerting_flow(random.Random(1), 13000)
    capture = pcap.write(tmp_path / "in.pcap", packets)
    config = suricata.configure(tmp_path, [OWN_RULES], settings_of("alerts"))
    words = ["--suricata", suricata.program, "--plugin", suricata.plugin, "--json"]
    command = [WEIR, "explain", "-c", config, "-r", capture, *words]
    lines = subprocess.run(command, capture_output=True, check=False).stdout.splitlines()

    shares = {item.get("setting"): item.get("share") for item in map(json.loads, lines)}
    assert shares["pcap-log"] == pytest.approx(150 / len(packets), abs=0.02)
