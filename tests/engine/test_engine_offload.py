"""The audit mode, and `weir offload pause` and `resume`."""

import signal

import pytest

from lab import net, pcap
from lab.engine import AS_NOBODY, MARKER_RULE, Engine
from lab.packets import CLIENT, SERVER, Flow, Tcp
from lab.suricata import Suricata, write_rules
from lab.verify import verify

PLAIN = b"\xf0" * 200
PLAIN_FRAME = 42 + len(PLAIN)
# Skipped packets are hidden from checksum rules: a stated exception to the promise.
CHECKSUM_RULE = 'alert udp any any -> any any (msg:"sum"; udpv4-csum:invalid; sid:2;)'
SHALLOW = {"stream.reassembly.depth": "8kb"}


def counters(site):
    return site.node.status("offload")["counters"]


def sids(site):
    return [found["alert"]["signature_id"] for found in site.records()]


def flow_total(site):
    flows = [found["flow"] for found in site.records("flow")]
    return sum(flow["pkts_toserver"] + flow["pkts_toclient"] for flow in flows)


def send_until_more(site, flow, counter, least=100):
    goal = counters(site)[counter] + least

    def send_some():
        if isinstance(flow, Tcp):
            flow.stream(SERVER, PLAIN * 20, len(PLAIN))
        else:
            for _ in range(30):
                flow.datagram(CLIENT, PLAIN)
        site.replay(flow)
        return counters(site)[counter] >= goal

    net.wait_for(f"more {counter}", send_some)


@pytest.mark.parametrize(("series", "attach"), [(7, "socket"), (8, "xdp")])
def test_audit_names_the_alerts_that_would_be_lost(cleanup, series, attach):
    site = Engine(cleanup, Suricata(series))
    mirror = {"weir.offload.mirror": [site.link]} if attach == "xdp" else {}
    settings = SHALLOW | mirror | {"weir.offload.mode": "audit"}
    sensor = site.start(settings, [MARKER_RULE, CHECKSUM_RULE])
    flow, rounds, hidden = Flow((20000, 9999)), 0, 0
    while not hidden:
        send_until_more(site, flow, "would_skip_packets")
        # As a backlog, in which each packet must be told from those around it.
        sensor.process.send_signal(signal.SIGSTOP)
        for _ in range(3):
            flow.datagram(CLIENT, PLAIN[1:], "corrupt")
            flow.datagram(CLIENT, b"MARKER")
            flow.datagram(CLIENT, PLAIN)
        site.replay(flow)
        sensor.process.send_signal(signal.SIGCONT)
        rounds += 1
        # The corrupt packets are one byte shorter, which shows how many would have been skipped.
        now = counters(site)
        hidden = now["would_skip_packets"] * PLAIN_FRAME - now["would_skip_bytes"]
    download = Tcp((20001, 9999)).open()
    send_until_more(site, download, "would_skip_packets")
    download.stream(SERVER, b"MARKER")
    download.close()
    site.replay(download)
    net.wait_for("the alerts", lambda: sids(site).count(1) > 3 * rounds)

    assert site.node.status("offload")["would_lose"] == [{"sid": 2, "alerts": hidden}]
    assert f"and lost {hidden} alerts" in site.node.weir("status")
    sensor.finish()
    assert sids(site).count(2) == 3 * rounds
    assert sensor.log.count("would have lost an alert of sid 2,") == 1
    stats = sensor.stats()
    assert stats["decoder"]["pkts"] == flow_total(site) == site.sent
    assert stats["weir"]["offload"]["skipped_packets"] == 0
    assert stats["weir"]["offload"]["would_lose_alerts"] == hidden


def test_verify_skips_although_the_settings_ask_for_an_audit(tmp_path):
    flow = Flow((20000, 9999))
    for _ in range(200):
        flow.datagram(CLIENT, PLAIN)
    capture = pcap.write(tmp_path / "in.pcap", flow.packets)
    settings = {"weir.offload.mode": "audit", "weir.jails.attacks.preset": "suricata"}
    verdict = verify(
        Suricata(8),
        tmp_path,
        capture,
        [write_rules(tmp_path, MARKER_RULE)],
        settings | {"weir.state-dir": tmp_path / "state"},
    )

    verdict.assert_same()
    assert verdict.counters["skipped_packets"] > 100
    assert not (tmp_path / "run").exists()
    assert not (tmp_path / "state").exists()


def test_pause_and_resume_in_the_middle_of_a_flow(cleanup, suricata):
    site = Engine(cleanup, suricata)
    events = (suricata.etc / "rules/stream-events.rules").read_text()
    sensor = site.start(SHALLOW | AS_NOBODY, [MARKER_RULE, events])
    flow = Tcp((20000, 9999)).open()
    send_until_more(site, flow, "skipped_packets")

    assert (
        site.node.weir("offload", "pause") == f"offload in process {sensor.process.pid}: paused\n"
    )
    skipped = counters(site)["skipped_packets"]
    flow.stream(SERVER, PLAIN * 200 + b"MARKER", len(PLAIN))
    site.replay(flow)
    net.wait_for("the alert", lambda: sids(site))
    assert (counters(site)["skipped_packets"], counters(site)["flows"]) == (skipped, 0)
    assert "paused" in site.node.weir("status")

    site.node.weir("offload", "resume")
    send_until_more(site, flow, "skipped_packets")
    flow.stream(SERVER, b"MARKER")
    flow.close()
    site.replay(flow)
    sensor.finish()
    assert sids(site) == [1, 1]
    assert flow_total(site) == site.sent


def test_pause_holds_for_a_later_suricata_in_packet_mode(cleanup):
    site = Engine(cleanup, Suricata(8))
    assert "no offload runs" in site.node.ask("offload", "pause").stderr
    sensor = site.start({"weir.offload.mode": "packet"})
    flow = Flow((20000, 9999))
    for _ in range(50):
        flow.datagram(CLIENT, PLAIN)
    site.replay(flow)
    assert counters(site)["skipped_packets"] == 0
    sensor.config.write_text(sensor.config.read_text() + "weir.misspelt: yes\n")
    site.node.weir("offload", "resume")
    send_until_more(site, flow, "skipped_packets")
    sensor.finish()
    assert sensor.stats()["decoder"]["pkts"] == 50
    assert site.node.ask("offload", "halt").returncode == 2
