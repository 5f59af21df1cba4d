"""Suricata with the plugin: kills under load, and an interface that goes away and returns."""

import signal
import socket
import threading
from contextlib import suppress

import pytest

from lab import net
from lab.engine import AS_NOBODY, Engine, Process, wait_until_joined
from lab.packets import CLIENT, Flow
from lab.suricata import Suricata

OUTSIDE = "203.0.113.{}"
JAIL = {
    "weir.ban.interfaces": ["lo"],
    "weir.jails.attacks": {"suricata": {"sids": [1], "handshake": "no"}, "maxretry": 1},
}


def chatter(number, count=100):
    flow = Flow((20000 + number, 9999), (OUTSIDE.format(number), "10.1.0.1"))
    for _ in range(count):
        flow.datagram(CLIENT, b"\xf0" * 200)
    return flow


def alerted(site):
    return {record["src_ip"] for record in site.records() if record["alert"]["signature_id"] == 1}


def attack(site, number):
    """A flow that the kernel has taken over, and then a match in it."""
    flow, skipped = chatter(number), skipped_packets(site)

    def skips():
        flow.datagram(CLIENT, b"\xf0" * 200)
        site.replay(flow)
        return skipped_packets(site) > skipped

    net.wait_for("the offload", skips)
    flow.datagram(CLIENT, b"MARKER")
    site.replay(flow)
    net.wait_for("the alert", lambda: OUTSIDE.format(number) in alerted(site))


def skipped_packets(site):
    return site.node.status("offload")["counters"]["skipped_packets"]


def keep_busy(site):
    """Sends flows that match nothing until the test ends, at a rate that the ring can hold."""
    frames = [frame for number in range(100, 110) for _, frame in chatter(number, 1).packets]
    done = threading.Event()

    def send():
        while not done.wait(0.02):
            for frame in frames:
                with suppress(OSError):
                    site.wire.send(frame)

    sender = threading.Thread(target=send)
    sender.start()
    site.cleanup.callback(sender.join)
    site.cleanup.callback(done.set)


def joined(site, unless=None):
    """The daemon, once its jails hear Suricata."""

    net.wait_for("the daemon", lambda: site.node.status("jail").get("pid") not in (None, unless))
    wait_until_joined(site)
    return Process(site.cleanup, site.node.status("jail")["pid"])


def assert_bans(site, *numbers):
    attack(site, numbers[-1])
    net.wait_for("the ban", lambda: site.node.banned() == set(map(OUTSIDE.format, numbers)))


def test_daemon_and_suricata_are_killed_under_load(cleanup):
    site = Engine(cleanup, Suricata(8))
    sensor = site.start(JAIL | AS_NOBODY)
    keep_busy(site)
    first = joined(site)
    assert_bans(site, 1)

    first.signal(signal.SIGKILL)
    sensor.wait_for_log(f"process {first.pid} was killed by signal 9; starting again")
    second = joined(site, unless=first.pid)
    assert_bans(site, 1, 2)

    site.engine.signal(signal.SIGKILL)
    assert site.engine.ended(60)
    assert second.ended(60)
    assert site.node.ask("ban", "status").returncode == 0
    site.start(JAIL | AS_NOBODY)
    joined(site)
    assert_bans(site, 1, 2, 3)


@pytest.mark.parametrize(
    ("series", "attach"),
    [
        (7, "socket"),
        (8, "xdp"),
        pytest.param(8, "socket", marks=pytest.mark.full),
        pytest.param(7, "xdp", marks=pytest.mark.full),
    ],
)
def test_interface_that_returns_is_offloaded_again(cleanup, series, attach):
    site = Engine(cleanup, Suricata(series))
    sensor = site.start({"weir.offload.mirror": [site.link]} if attach == "xdp" else {})
    attack(site, 1)
    site.host.run(f"ip link del {site.link}")
    sensor.wait_for_log("failed to poll")

    source = net.Host(cleanup)
    net.connect(source, site.link, site.host, site.link, quiet=True)
    with source.inside():
        site.wire = cleanup.enter_context(socket.socket(socket.AF_PACKET, socket.SOCK_RAW))
    site.wire.bind((site.link, 0))
    sensor.wait_for_log("back up")
    attack(site, 2)
    (port,) = site.node.status("offload")["interfaces"]
    assert port["attach"] == "socket"
    assert ("the interface went away" in (port["reason"] or "")) == (attach == "xdp")
