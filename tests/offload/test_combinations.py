"""Parity where setups, rules and settings meet that other files test one by one."""

import random
import subprocess
from itertools import chain

import links
import pytest
import rulegen
import storms
import tls_flows

from lab import WEIR, net, pcap
from lab.packets import CLIENT, SERVER, Flow, Tcp
from lab.sensor import Sensor
from lab.suricata import OWN_RULES, QUICK_START, write_rules
from lab.tunnels import Mirror
from lab.verify import verify

SEEDS = [1, *(pytest.param(seed, marks=pytest.mark.full) for seed in range(2, 17))]
CHECKSUM_RULE = 'alert udp any any -> any any (msg:"checksum"; udpv4-csum:invalid; sid:77;)'
EVE_TYPES = [{"alert": {"tagged-packets": "yes"}}, "anomaly", "flow", "netflow", "http", "tls"]
OUTPUTS = [{"eve-log": {"enabled": "yes", "ethernet": "yes", "types": EVE_TYPES}}]


def check(suricata, folder, packets, rules, settings):
    capture = pcap.write(folder / "in.pcap", links.in_order(packets))
    files = [OWN_RULES, write_rules(folder, *rules), *suricata.event_rules]
    settings = {"stream.reassembly.depth": "8kb", "outputs": OUTPUTS} | settings
    verdict = verify(suricata, folder, capture, files, settings)
    verdict.assert_same()
    return verdict


def download_without_start(port, words=b""):
    """Suricata takes the sender for the client, until the other end makes a request."""
    rng = random.Random(port)
    flow = Tcp((port, 80), pace=500, timestamps=False)
    flow.stream(SERVER, rng.randbytes(100_000))
    flow.send(CLIENT, b"GET /next HTTP/1.1\r\nHost: a.example\r\n\r\n")
    flow.stream(SERVER, rng.randbytes(10_000) + words + rng.randbytes(400_000) + b"to the client")
    return flow.packets


@pytest.mark.once(suricata={7: 8})
def test_suricata_turns_a_flow_round_after_its_hand_over(suricata, tmp_path):
    packets = download_without_start(20000) + download_without_start(20001, b"let-go")
    packets += links.twice(download_without_start(20002), links.routed)
    # It turns round when Suricata gives up on it, with packets that it has yet to count.
    packets += download_without_start(20003)[:151]
    rules = [
        'alert ip any any -> any any (flow:to_client; content:"to the client"; sid:1;)',
        'alert ip any any -> any any (content:"let-go"; bypass; sid:2;)',
    ]
    verdict = check(suricata, tmp_path, packets, rules, {"stream.midstream": "yes"})

    assert {flow["dest_port"] for flow in verdict.records("flow")} == {80}
    assert verdict.sids() == {1: 3, 2: 1}
    assert verdict.summary["lagging_counters"]["skipped_packets"] > 0.8 * len(packets)


@pytest.mark.once(suricata={8: 7})
def test_pcap_log_is_blamed_for_tunnelled_flows(suricata, tmp_path):
    packets = Mirror("vxlan").wrap_all(links.datagrams(20000, 500))
    pcap_log = {"enabled": "yes", "filename": "log.pcap", "conditional": "tag"}
    verdict = check(
        suricata, tmp_path, packets, [], {"outputs": [*OUTPUTS, {"pcap-log": pcap_log}]}
    )

    assert verdict.counters["kept_setting"] > 0.9 * len(packets)


@pytest.mark.once(suricata={7: 8})
def test_spanning_interfaces_is_blamed_for_tunnelled_flows(cleanup, suricata, tmp_path):
    packets = Mirror("erspan-2").wrap_all(links.datagrams(20000, 500))
    source, host = net.Host(cleanup), net.Host(cleanup)
    taps = [net.add_tap(source, host) for _ in range(2)]
    ports = [{"interface": tap, "threads": 1} for tap in taps]
    settings = QUICK_START | {"af-packet": ports, "livedev.use-for-tracking": "no"}
    sensor = Sensor(suricata, host, tmp_path, taps[0])
    sensor.start([OWN_RULES], "socket", settings).ready()
    source.run(f"tcpreplay -q -i {taps[0]} {pcap.write(tmp_path / 'in.pcap', packets)}")
    sensor.drain()

    assert sensor.status()["since_reload"]["kept_by"] == [
        {"setting": "livedev.use-for-tracking", "packets": len(packets) - 15}
    ]


@pytest.mark.once(suricata={8: 7})
def test_verify_says_how_to_leave_out_checksums_in_a_tunnel(suricata, tmp_path):
    flow = Flow((20000, 9999))
    for _ in range(100):
        flow.datagram(CLIENT, b"\xf0" * 100, "corrupt")
    capture = pcap.write(tmp_path / "in.pcap", Mirror("vxlan").wrap_all(flow.packets))
    rules = write_rules(tmp_path, CHECKSUM_RULE)
    settings = QUICK_START | {"pcap-file.checksum-checks": "no"}
    command = [WEIR, "verify", "-c", suricata.configure(tmp_path, [rules], settings), "-r", capture]
    command += ["--suricata", suricata.program, "--plugin", suricata.plugin]
    said = subprocess.run(command, capture_output=True, text=True, check=False).stdout

    assert "disable sid 77." in said
    assert "checksum-checks" not in said


def by_any_road(packets, rng):
    def mirrored(packets):
        return storms.through_mirror(packets, rng, 0.002, fragments=True)

    if rng.random() < 0.3:
        packets = rng.choice(links.parts(packets, rng))
    if rng.random() < 0.3:
        packets = storms.through_span_port(packets, rng, 0.01)
    if rng.random() < 0.5:
        packets = links.any_way(packets, rng)
    return rng.choice(
        [
            lambda: packets,
            lambda: mirrored(packets),
            lambda: mirrored(packets),
            lambda: mirrored(packets) + mirrored(packets),
            lambda: packets + mirrored(packets),
            lambda: links.any_way(mirrored(packets), rng),
        ]
    )()


@pytest.mark.once(seed={1: 8})
@pytest.mark.parametrize("seed", SEEDS)
def test_storm(suricata, tmp_path, seed):
    """Rules on headers and counts meet flows that come in part, twice and in tunnels."""
    rng = random.Random(seed)
    makers = [(storms.udp_flow, 300), (storms.tcp_flow, 300), (tls_flows.tls_flow, 40)] * 8
    flows = []
    for number, (make, steps) in enumerate(makers):
        where = storms.place(rng, number)
        flows.append(make(rng, where | {"vlans": where["vlans"][:1]}, steps, 0.01).packets)
    plain = pcap.write(tmp_path / "plain.pcap", links.in_order(chain(*flows)))
    made, _ = rulegen.generate_conditions(plain, seed, suricata.series)
    rules = [rule.replace(" sid:", " sid:100") for rule in made]
    rules += [rule for rule in storms.RULES if "flowint:seen,==" not in rule]
    packets = [packet for flow in flows for packet in by_any_road(flow, rng)]
    switches = ["vlan.use-for-tracking", "decoder.recursion-level.use-for-tracking"]
    settings = {name: rng.choice(["true", "false"]) for name in switches}
    settings["stream.midstream"] = seed % 3 == 0
    verdict = check(suricata, tmp_path, packets, rules, settings)

    counters = verdict.summary["lagging_counters"]
    kept = sum(count for name, count in counters.items() if name.startswith("kept_"))
    assert counters["seen_packets"] == counters["skipped_packets"] + kept == len(packets)
    assert counters["skipped_packets"] > len(packets) / 10
    assert sum(sid > 1000 for sid in verdict.sids()) > len(made) / 4
