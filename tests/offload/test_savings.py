"""The share of all packets that is skipped, and the rest by cause, against independent counts."""

import json
import re
import signal
import socket

import pytest
import tls_flows
from causes import SHALLOW, blocker, download, kept, lookups, lossy, merged, pings, send, vxlan

from lab import net, pcap
from lab.engine import MARKER_RULE, Engine
from lab.packets import CLIENT, Flow
from lab.suricata import Suricata, write_rules
from lab.verify import verify


def add_port(engine, name):
    net.connect(engine.source, name, engine.host, name, quiet=True)
    with engine.source.inside():
        wire = engine.cleanup.enter_context(socket.socket(socket.AF_PACKET, socket.SOCK_RAW))
    wire.bind((name, 0))
    return wire


def ports(*names, **options):
    port = {"threads": 2, "ring-size": 32768, "cluster-type": "cluster_flow"} | options
    return [{"interface": name, "cluster-id": 900 + at} | port for at, name in enumerate(names)]


def datagrams(count):
    flow = Flow((20000, 9999))
    for number in range(count):
        flow.datagram(CLIENT, b"\xf0" * 200 + number.to_bytes(4))
    return flow.packets


@pytest.mark.parametrize("series", [8, pytest.param(7, marks=pytest.mark.full)])
def test_many_short_connections_and_a_long_one(cleanup, series):
    engine = Engine(cleanup, Suricata(series))
    other = add_port(engine, "other0")
    sensor = engine.start({"af-packet": ports(engine.link, "other0")})
    short = merged(*(download(2000 + n, 400_000, 80, http=True) for n in range(250)))
    long = download(3000, 12_000_000, 80, http=True).packets
    send(engine, short)
    send(engine, long)
    send(engine, datagrams(3000), other)

    status, text = sensor.status(), sensor.ask().stdout
    (top,) = json.loads(engine.node.weir("top", "--json", "--interval", "0.1", "--once"))["offload"]
    screen, metrics = engine.node.weir("top", "--once"), engine.node.weir("metrics")
    sensor.finish()

    sent, stats, counters = len(short) + len(long), sensor.stats(), status["counters"]
    first, second = (port["counters"] for port in status["interfaces"])
    assert stats["capture"]["kernel_drops"] == 0
    assert (first["seen_packets"], second["seen_packets"]) == (sent, 3000)
    assert counters["seen_packets"] == stats["weir"]["offload"]["seen_packets"] == sent + 3000
    assert sum(kept(counters).values()) == stats["decoder"]["pkts"]
    assert counters["skipped_packets"] == sent + 3000 - stats["decoder"]["pkts"]
    for own in (first, second):
        assert own["skipped_packets"] + sum(kept(own).values()) == own["seen_packets"]
    assert 0.7 * len(long) < first["skipped_packets"] < len(long)
    assert first["kept_parsed"] > 0.95 * len(short)
    assert first["kept_rule"] == first["kept_setting"] == first["kept_loss"] == 0

    share = first["skipped_packets"] / sent
    assert re.search(r"[\d.]+% .*", text)[0] == f"{share:.1%} of all {sent} packets skipped"
    assert f"{first['kept_parsed'] / sent:.1%} parsed protocols" in text
    assert re.search(
        rf"^{engine.link} +exact +- +\[ +\] +{share:.1%} +0 +\d+% +[89]\d% ", screen, re.M
    )
    assert top["interfaces"][0]["share_of_all_since_start"] == round(share, 4)
    assert f'interface="other0"}} {second["skipped_packets"]}\n' in metrics
    assert f'interface="{engine.link}",cause="parsed"}} {first["kept_parsed"]}\n' in metrics
    assert re.search(rf'^weir_offload_seen_packets_total.*"{engine.link}"}} {sent}$', metrics, re.M)
    # These are still of the packets of followed flows alone.
    followed = counters["skipped_packets"] + counters["passed_packets"]
    assert followed < len(long) + 3000
    assert top["share_since_start"] == round(counters["skipped_packets"] / followed, 4)


@pytest.mark.parametrize("series", [7, pytest.param(8, marks=pytest.mark.full)])
def test_an_audit_a_pause_a_reload_and_a_full_ring(cleanup, series):
    engine = Engine(cleanup, Suricata(series))
    settings = SHALLOW | {"weir.offload.mode": "audit"}
    settings["af-packet"] = ports(engine.link, threads=1, **{"ring-size": 4096})
    sensor = engine.start(settings, [MARKER_RULE, blocker(7, 9001)])
    free, blocked = download(2000, 2_000_000).packets, download(2001, 1_000_000, 9001).packets
    send(engine, free)
    send(engine, blocked)
    status = sensor.status()
    counters = status["counters"]
    assert counters["seen_packets"] == len(free) + len(blocked)
    # A packet whose mark was evicted counts as both. If all wait in the ring, two are expected.
    twice = counters["would_skip_packets"] + sum(kept(counters).values()) - counters["seen_packets"]
    assert 0 <= twice < 15
    assert status["since_reload"]["kept_by"] == [{"sid": 7, "packets": counters["kept_rule"]}]
    share = counters["would_skip_packets"] / counters["seen_packets"]
    text = sensor.ask().stdout
    assert f"{share:.1%} of all {counters['seen_packets']} packets would be skipped" in text
    assert re.search(r"kept by +[\d.]+% sid 7\n", text)

    sensor.reload()
    engine.node.weir("offload", "pause")
    send(engine, datagrams(500))
    since = sensor.status()["since_reload"]
    assert (since["seen_packets"], since["kept_paused"], since["kept_by"]) == (500, 500, [])

    engine.engine.signal(signal.SIGSTOP)
    for _, frame in datagrams(1) * 60_000:
        engine.wire.send(frame)
    engine.engine.signal(signal.SIGCONT)
    sensor.drain()
    assert sensor.counter("seen_packets") == counters["seen_packets"] + 60_500
    assert re.search(r"\d\d\.\d% dropped by Suricata's capture", sensor.ask().stdout)


def test_each_packet_has_its_cause(suricata, tmp_path):
    fragmented = Flow((20001, 9998))
    fragmented.datagram(CLIENT, bytes(300), "fragmented")
    web, losses = download(2000, 300_000, 80, http=True), lossy(2001, 100)
    blocked, free = download(2002, 9_000_000, 9001), download(2003, 3_000_000)
    queries, echoes = lookups(77), pings(33)
    packets = merged(
        web, losses, blocked, free, queries, echoes, fragmented, vxlan(pings(9).packets)
    )
    rules = write_rules(tmp_path, MARKER_RULE, blocker(2, 9001))
    verdict = verify(suricata, tmp_path, pcap.write(tmp_path / "in.pcap", packets), [rules])
    verdict.assert_same()

    for counters in (verdict.counters, verdict.summary["lagging_counters"]):
        assert counters["seen_packets"] == len(packets)
        assert counters["skipped_packets"] + sum(kept(counters).values()) == len(packets)
    # The raw stream of each of the two long flows is inspected up to the depth.
    to_depth, tls_start = len(download(1, 1 << 20).packets), 32
    assert kept(verdict.counters) == {
        "start": pytest.approx(2 * to_depth + tls_start, abs=50),
        "parsed": pytest.approx(len(web.packets) + 77, abs=20),
        "loss": pytest.approx(len(losses.packets) - tls_start, abs=15),
        "rule": pytest.approx(0.85 * (len(blocked.packets) - to_depth), rel=0.2),
        "setting": 0,
        "paused": 0,
        "other": pytest.approx(33 + 9 + 1, abs=5),
    }


def test_a_kernel_that_starts_behind_sees_no_loss(tmp_path):
    """It takes up some of these flows at data, and others at an acknowledgement."""
    flows = [download(2000 + n, 400_000, 80, http=True, pace=100 + 7 * n) for n in range(12)]
    capture = pcap.write(tmp_path / "in.pcap", merged(*flows))
    verdict = verify(Suricata(8), tmp_path, capture, [write_rules(tmp_path)], SHALLOW)
    counters = verdict.summary["lagging_counters"]
    assert (counters["flows_handed_over"], counters["kept_loss"]) == (12, 0)


def test_the_packets_of_a_tunnel_count_once(suricata, tmp_path):
    packets = vxlan(download(2000, 3_000_000, 80, http=True).packets).packets
    capture = pcap.write(tmp_path / "in.pcap", packets)
    counters = verify(suricata, tmp_path, capture, [write_rules(tmp_path)]).counters
    assert counters["skipped_packets"] + sum(kept(counters).values()) == len(packets)
    assert counters["seen_packets"] == len(packets)
    assert counters["kept_parsed"] == pytest.approx(len(download(1, 1 << 20).packets), abs=40)


SETTINGS = {
    "stream.reassembly.depth": (0, lambda: download(2000, 4_000_000, 80, http=True)),
    "app-layer.protocols.tls.encryption-handling": (
        "full",
        lambda: tls_flows.connection(1, 900_000),
    ),
}


@pytest.mark.once(name=dict(zip(SETTINGS, (7, 8), strict=True)))
@pytest.mark.parametrize("name", SETTINGS)
def test_a_setting_is_named(suricata, tmp_path, name):
    value, make = SETTINGS[name]
    capture = pcap.write(tmp_path / "in.pcap", make().packets)
    verdict = verify(suricata, tmp_path, capture, [write_rules(tmp_path)], {name: value})
    since = json.loads((verdict.folder / "weir-1/report.json").read_text())["since_reload"]
    assert since["kept_by"] == [{"setting": name, "packets": verdict.counters["kept_setting"]}]
    assert since["kept_setting"] > 0.7 * since["seen_packets"]
