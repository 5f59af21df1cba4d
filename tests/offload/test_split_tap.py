"""A tap with an interface for each direction, and so a flow on two rings and two threads."""

import os
import random
import socket
import time
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

import pytest
import tls_flows

from lab import net, pcap
from lab.packets import CLIENT, SERVER
from lab.sensor import Sensor, timeless
from lab.suricata import MARKER_SID, OWN_RULES, QUICK_START
from lab.traffic import MB, Traffic
from lab.twins import ON_ANY_CPU, pair_on_one_cpu
from weir import eve

CPU = net.CPUS[0]
SETTINGS = QUICK_START | {"livedev.use-for-tracking": "no", "stream.reassembly.depth": "128kb"}
TRANSFERS = ("tls", "http", "upload", "udp", "quic")
# Longer than a block of the ring stays open.
RING_LAG = 0.03
# Packets that are sent to a worker that does not run. Those of one open block still race.
LONGEST_LEAD = 100


@pytest.fixture(scope="module")
def recordings(tmp_path_factory):
    """The frames of real transfers, each with whether the server sent it."""
    folder = tmp_path_factory.mktemp("recordings")
    with ExitStack() as cleanup:
        traffic = Traffic(pair_on_one_cpu(cleanup), folder / "www", 6 * MB)
        paths = [traffic.record(folder / name, getattr(traffic, name)) for name in TRANSFERS]
    server = socket.inet_aton(net.SERVER)
    return {
        path.name: [(frame[26:30] == server, frame) for _, frame in pcap.read(path)]
        for path in paths
    }


class Tap:
    def __init__(self, cleanup, suricata, folder, attach, capture):
        self.source, host = net.Host(cleanup, CPU), net.Host(cleanup)
        self.in_turn = False
        links = [net.add_tap(self.source, host) for _ in range(2)]
        ports = [
            {"interface": link, "cluster-id": number, "threads": 1, "ring-size": 20000, **capture}
            for number, link in enumerate(links, 1)
        ]
        own = SETTINGS | {"af-packet": ports, "weir.offload.mirror": links * (attach == "xdp")}
        rules = [OWN_RULES, *suricata.event_rules]
        self.sensor = Sensor(suricata, host, folder, links[0])
        self.sensor.start(rules, attach, own, command=ON_ANY_CPU)
        with self.source.inside():
            self.ends = [socket.socket(socket.AF_PACKET, socket.SOCK_RAW) for _ in links]
        for end, link in zip(self.ends, links, strict=True):
            cleanup.enter_context(end).bind((link, 0))

    def ready(self):
        names = Path(f"/proc/{self.sensor.ready().process.pid}/task").glob("*/comm")
        self.workers = [name.parent for name in names if name.read_text().startswith("W#")]

    def go_first(self):
        """Its workers then take each packet before the next is sent, so the rings cannot race."""
        for worker in self.workers:
            os.sched_setaffinity(int(worker.name), [CPU])
            os.sched_setscheduler(int(worker.name), os.SCHED_FIFO, os.sched_param(1))
        self.in_turn = True

    def wait_for_workers(self):
        """A worker that waits for the disk, a lock or its CPU would be overtaken."""
        while not all("poll" in (worker / "wchan").read_text() for worker in self.workers):
            time.sleep(0.001)

    def play(self, frames, pause=lambda number: 0):
        """Returns the share that was skipped."""
        before = self.sensor.counter()
        with self.source.inside():
            for number, (from_server, frame) in enumerate(frames):
                turns = from_server != frames[number - 1][0]
                if (self.in_turn and turns) or number % LONGEST_LEAD == 0:
                    self.wait_for_workers()
                self.ends[from_server].send(frame)
                if seconds := pause(number):
                    time.sleep(seconds)
        self.sensor.drain()
        return (self.sensor.counter() - before) / len(frames)

    def records(self):
        # With real-time workers, Suricata 7 can spin for good as it ends.
        for worker in self.workers:
            os.sched_setscheduler(int(worker.name), os.SCHED_OTHER, os.sched_param(0))
        self.sensor.finish()
        assert self.sensor.stats()["capture"]["kernel_drops"] == 0
        return [one for one in eve.read([self.sensor.eve]) if one.get("proto") in ("TCP", "UDP")]


def markers(records):
    alerts = (one for one in records if one.get("alert", {}).get("signature_id") == MARKER_SID)
    return Counter((one["src_port"], one["dest_port"]) for one in alerts)


@pytest.mark.once(attach={"socket": 8, "xdp": 7})
@pytest.mark.parametrize("attach", ["socket", "xdp"])
def test_the_same_records_while_the_rings_are_read_in_turn(
    cleanup, suricata, tmp_path, recordings, attach
):
    taps = [
        Tap(cleanup, suricata, tmp_path / str(way), way, {"tpacket-v3": "no"})
        for way in (None, attach)
    ]
    for tap in taps:
        tap.ready()
        tap.go_first()
        shares = {name: tap.play(frames) for name, frames in recordings.items()}
    stock, ours = (tap.records() for tap in taps)

    found = eve.compare([eve.collect(stock, timeless)], [eve.collect(ours, timeless)])
    assert not found, list(map(str, found[:8]))
    assert len(markers(ours)) == 3
    assert min(shares.values()) > 0.9, shares


@pytest.mark.once(attach={"socket": 7})
@pytest.mark.parametrize("attach", ["socket"])
def test_the_same_totals_and_matches_while_the_rings_race(
    cleanup, suricata, tmp_path, recordings, attach
):
    """With the usual blocks of up to 10 ms, Suricata's stream events differ from run to run."""

    def pause(number):
        # Suricata has no session at all if it gets the handshake in another order.
        return RING_LAG if number < 3 else 0.001 * (number % 5 == 0)

    taps = [
        Tap(cleanup, suricata, tmp_path / str(way), way, {"tpacket-v3": "yes"})
        for way in (None, attach)
    ]
    for tap in taps:
        tap.ready()
        shares = {name: tap.play(recordings[name], pause) for name in ("tls", "upload", "udp")}
    stock, ours = (tap.records() for tap in taps)

    def totals(records):
        flows = (one["flow"] for one in records if one["event_type"] == "flow")
        return sorted([flow[name] for name in sorted(flow) if "_to" in name] for flow in flows)

    assert totals(ours) == totals(stock)
    assert markers(ours) == markers(stock)
    assert len(markers(ours)) == 2
    assert min(shares.values()) > 0.9, shares


@pytest.mark.once(seconds={1: 7, 2: 8})
@pytest.mark.parametrize("seconds", [1, 2])
def test_a_heartbeat_after_an_ack_that_overtook_skipped_records(
    cleanup, suricata, tmp_path, seconds
):
    """The server's worker is late by one flight, of which each second's first segment is passed."""
    heartbleed = 2230014
    flow = tls_flows.connection(20000, 50_000, windows=[4000, 4000])
    records = tls_flows.data(random.Random(1), 60_000)

    def frames():
        packets, flow.packets = flow.packets, []
        return [(frame[11] == SERVER, frame) for _, frame in packets]

    flow.stream(SERVER, records[:8000], 1400)
    start = frames()
    for at in range(8000, 29_000, 1400):
        flow.send(SERVER, records[at : at + 1400])
    flow.segment(CLIENT)
    flight = frames()
    flow.send(CLIENT, tls_flows.record(tls_flows.HEARTBEAT, b"\1\x40\0" + bytes(16)))
    flow.stream(SERVER, records[29_000:], 1400)
    flow.stream(SERVER, tls_flows.record(tls_flows.HEARTBEAT, b"\2" + bytes(1000)))
    flow.close()
    end = frames()

    def heartbleeds(way):
        tap = Tap(cleanup, suricata, tmp_path / str(way), way, {"tpacket-v3": "no"})
        tap.ready()
        # A worker that is late by chance would make a gap before the flight.
        tap.in_turn = True
        tap.play(start, lambda number: 0.005)
        skipped = tap.sensor.counter()
        with tap.sensor.hung_thread(f"W#01-{tap.ends[SERVER].getsockname()[0]}"):
            for number, (from_server, frame) in enumerate(flight):
                # A new second, but no pause so long that it holds the flow.
                if number in (0, 10)[:seconds]:
                    time.sleep(1.05)
                tap.ends[from_server].send(frame)
            tap.sensor.drain()
        tap.sensor.drain()
        assert (tap.sensor.counter() > skipped) == bool(way)
        tap.play(end, lambda number: 0.005)
        sids = Counter(one.get("alert", {}).get("signature_id") for one in tap.records())
        return sids[heartbleed]

    assert [heartbleeds(way) for way in (None, "socket")] == [2, 2]
