"""Alerts on their way from Suricata's workers to a subscriber."""

import json
import select

from lab import net
from lab.engine import MARKER_RULE, Engine
from lab.packets import CLIENT, Flow
from lab.suricata import Suricata

RULES = 15
FLOOD = 6000  # packets; with an alert from each rule, more than the plugin keeps


def subscribe(site):
    """Return a subscriber, once the plugin has taken it on."""
    peer, flow = site.connect("alerts"), Flow((1, 1))
    peer.send(b"S")

    def heard():
        flow.datagram(CLIENT, b"MARKER")
        site.replay(flow)
        return select.select([peer], [], [], 0)[0]

    net.wait_for("an alert", heard)
    return peer


def test_stuck_subscriber_holds_nobody_up_and_its_losses_are_counted(cleanup):
    site = Engine(cleanup, Suricata(8))
    rules = [f'alert udp any any -> any 2 (content:"x"; sid:{100 + n};)' for n in range(RULES)]
    outputs = site.set_outputs({"eve-log": {"enabled": "yes", "types": ["stats"]}})
    sensor = site.start(outputs | {"weir.offload.mode": "off"}, [MARKER_RULE, *rules])
    stuck = subscribe(site)
    flood = Flow((1, 2))
    for _ in range(FLOOD):
        flood.datagram(CLIENT, b"x")
    site.replay(flood)
    sensor.finish()

    heard = [json.loads(message)["sid"] for message in iter(lambda: stuck.recv(2048), b"")]
    stats = sensor.stats()
    assert stats["detect"]["alert"] >= FLOOD * RULES
    assert stats["weir"]["suricata"]["alerts_sent"] == len(heard)
    assert stats["weir"]["suricata"]["alerts_lost"] == FLOOD * RULES + heard.count(1) - len(heard)
