"""One packet that takes another ring than its flow, and is overtaken or overtakes."""

import random
import time
from contextlib import ExitStack, contextmanager
from itertools import product

import pytest
import tls_flows
from rings import ONE, OTHER, PLAIN, Site
from storms import GATE_RULES

from lab.net import wait_for_next_second
from lab.packets import CLIENT, SERVER, Flow, Tcp
from lab.suricata import TWO_WORKERS
from lab.tunnels import Mirror, under_mpls

FLOWS, BEHIND = 64, 10
# A flow's next packet is the first of its slot.
UNTIL_SLOT = 16
ERROR_RULES = [*GATE_RULES, "alert icmp any any -> any any (itype:3; flowbits:set,gate; sid:3;)"]


@pytest.fixture
def site(cleanup, suricata):
    return Site(cleanup, suricata)


def start_of_a_second():
    if time.time() % 1 > 0.4:
        wait_for_next_second()


@contextmanager
def overtaken(site, send, late=OTHER, early=ONE):
    """Frees the late ring, with what is sent inside, only when the other has packets behind it."""
    with ExitStack() as stalls, site.late_ring(late):
        yield
        for _ in range(4):
            send(CLIENT, PLAIN, 2)
            send(SERVER, PLAIN, 2)
            time.sleep(0.02)
        stalls.enter_context(site.late_ring(early))
        send(CLIENT, b"\xf0 behind", BEHIND)


@pytest.mark.once(armed={False: 8, True: 7})
@pytest.mark.parametrize("armed", [True, False])
def test_flowbit_of_one_packet_that_strays_into_another_ring(site, armed):
    sensor = site.start_by_cpu()
    if armed:
        assert site.hand_over(ONE, ONE) > 150
    else:
        site.send(CLIENT, ONE, count=UNTIL_SLOT // 2)
        site.send(SERVER, ONE, count=UNTIL_SLOT // 2)
        sensor.drain()
    start_of_a_second()
    with overtaken(site, lambda side, data, count: site.send(side, ONE, data, count)):
        site.send(CLIENT, OTHER, b"open-gate")
    sensor.finish()

    assert sensor.alerts() == 1 + BEHIND


def plain(packet):
    return [packet]


# How a flow's packets come, and how its one stray packet does, by the flow's number.
PATHS = {
    "under MPLS": lambda number: (plain, under_mpls),
    "from another port": lambda number: (
        Mirror("vxlan", source_port=40000 + number).wrap,
        Mirror("vxlan", source_port=50000 + number).wrap,
    ),
    "from another mirror": lambda number: (
        Mirror("erspan-2", (f"172.31.1.{number}", "172.31.0.2")).wrap,
        Mirror("erspan-2", (f"172.31.2.{number}", "172.31.0.2")).wrap,
    ),
}


@pytest.mark.once(armed=dict.fromkeys([False, True], 8))
@pytest.mark.parametrize("path", PATHS)
@pytest.mark.parametrize("armed", [True, False])
def test_flowbit_of_one_packet_with_other_outer_headers(site, path, armed):
    """cluster_flow hashes those. Each flow tries one late ring."""
    sensor = site.start(threads=2)
    flows = [(Flow((20000 + number, 9999)), *PATHS[path](number)) for number in range(FLOWS)]

    def send_one(flow, wrap, side, data):
        flow.datagram(side, data)
        for _, frame in wrap(flow.packets[-1]):
            site.wire.send(frame)

    for group, rings in ((flows[::2], (ONE, OTHER)), (flows[1::2], (OTHER, ONE))):

        def send(side, data, count, group=group):
            for flow, usual, _ in group * count:
                send_one(flow, usual, side, data)

        for count in (10, 5, 5, 5, 5, 5) if armed else (UNTIL_SLOT // 2,):
            before = sensor.counter()
            send(CLIENT, PLAIN, count)
            send(SERVER, PLAIN, count)
            sensor.drain()
        assert sensor.counter() - before >= 6 * len(group) * armed
        start_of_a_second()
        with overtaken(site, send, *rings):
            for flow, _, stray in group:
                send_one(flow, stray, CLIENT, b"open-gate")
    sensor.finish()

    assert sensor.alerts() == FLOWS * (1 + BEHIND)


@pytest.mark.once
def test_flowbit_of_an_icmp_error_in_another_ring(site):
    """With cluster_flow, since an error's hash lacks the ports. Each flow tries one late ring."""
    sensor = site.start(rules=ERROR_RULES, threads=2)
    flows = [Flow((20000 + number, 9999)) for number in range(FLOWS)]

    def send(data, count):
        for site.flow in flows:
            site.send(CLIENT, ONE, data, count, pause=0)

    for count in (20, 5, 5, 5, 5):
        send(PLAIN, count)
        sensor.drain()
    assert sensor.counter() >= 5 * FLOWS
    for late, half in ((ONE, flows[::2]), (OTHER, flows[1::2])):
        with site.late_ring(late):
            for flow in half:
                flow.unreachable()
                site.wire.send(flow.packets[-1][1])
            for _ in range(4):
                send(PLAIN, 2)
                time.sleep(0.03)
    before = sensor.counter()
    send(b"\xf0 behind", 5)
    for _ in range(4):
        sensor.drain()
        send(PLAIN, 10)
    skipped = sensor.counter() - before
    sensor.finish()

    assert sensor.alerts() == FLOWS * (1 + 5)
    assert skipped >= 10 * FLOWS


def play(site, flows, step):
    """Returns how many packets were sent."""
    frames = []
    for flow in flows:
        sent = len(flow.packets)
        step(flow)
        frames += [frame for _, frame in flow.packets[sent:]]
    for frame in frames:
        site.wire.send(frame)
    return len(frames)


def skipped_share(site, flows, step, rounds):
    """Of the last round."""
    for _ in range(rounds):
        before = site.sensor.counter()
        sent = play(site, flows, step)
        site.sensor.drain()
    return (site.sensor.counter() - before) / sent


def chat(flow, count=4):
    for side in (CLIENT, SERVER) * count:
        flow.datagram(side, PLAIN)


@pytest.mark.once
@pytest.mark.parametrize("runmode", ["workers", "autofp"])
def test_flowbit_of_an_icmp_error_from_before_the_hand_over(site, runmode):
    sensor = site.start(rules=ERROR_RULES, settings={"runmode": runmode}, threads=2)
    for late in (ONE, OTHER):
        flows = [Flow((20000 + FLOWS * late + number, 9999)) for number in range(FLOWS // 2)]
        play(site, flows, chat)
        sensor.drain()
        start_of_a_second()
        with site.late_ring(late):
            play(site, flows, Flow.unreachable)
            for _ in range(5):
                play(site, flows, chat)
                time.sleep(0.03)
        play(site, flows, lambda flow: flow.datagram(CLIENT, b"\xf0 behind"))
        sensor.drain()
    assert sensor.counter() >= FLOWS
    sensor.finish()

    assert sensor.alerts() == FLOWS * 2


def download(flow):
    flow.stream(SERVER, b"\xf0" * 6000)


def fragment(flow):
    flow.send(SERVER, PLAIN, shape="fragmented")


def routers_error(flow):
    """Of two workers, ippair picks one by the addresses' first bytes."""
    flow.unreachable(router="198.51.100.1")


@pytest.mark.once
@pytest.mark.parametrize(
    ("runmode", "stray"),
    [*product(["workers", "autofp"], [Tcp.unreachable, fragment]), ("autofp", routers_error)],
)
def test_packet_that_overtakes_its_flow(site, runmode, stray):
    """It must not move the counts or the session past the hit that waits in the flow's ring."""
    rules = [
        'alert tcp any any -> any any (content:"a hit"; sid:1;)',
        "alert tcp any any -> any any (stream-event:pkt_invalid_timestamp; sid:2;)",
    ]
    settings = {"runmode": runmode, "stream.reassembly.depth": "4kb"}
    by_worker = stray is routers_error
    if by_worker:
        settings |= TWO_WORKERS | {"autofp-scheduler": "ippair"}
    sensor = site.start(rules=rules, settings=settings, threads=2 - by_worker, defrag="no")
    flows = [Tcp((20000 + number, 9999), ip_id=1000 * number) for number in range(FLOWS // 4)]
    expected = []

    def begin(flow):
        flow.open().segment(SERVER)  # a SYN's window is not scaled
        flow.stream(CLIENT, b"\xf0" * 6000)

    def hit(flow):
        flow.send(SERVER, b"\xf0 a hit")
        expected.append((flow.ports[CLIENT], len(flow.packets) - uncounted))
        download(flow)
        stray(flow)

    play(site, flows, begin)
    for turn, late in enumerate((ONE, OTHER)):
        # Suricata counts a fragmented packet once, and an ICMP error for the flow that it quotes.
        uncounted = turn * (stray is fragment)
        assert skipped_share(site, flows, download, 5) > 0.7
        with sensor.hung_thread(f"W#0{turn + 1}") if by_worker else site.late_ring(late):
            play(site, flows, hit)
            time.sleep(0.05)
    assert skipped_share(site, flows, download, 4) > 0.7
    sensor.finish()

    alerts = site.records("alert")
    assert {alert["alert"]["signature_id"] for alert in alerts} == {1}
    counts = [
        (one["dest_port"], one["flow"]["pkts_toserver"] + one["flow"]["pkts_toclient"])
        for one in alerts
    ]
    # As without weir, a count includes the stray if that was first.
    for (port, count), (own_port, sent) in zip(sorted(counts), sorted(expected), strict=True):
        assert port == own_port
        assert count in (sent, sent + 1)
    assert sorted(counts) != sorted(expected) or not by_worker


@pytest.mark.once
def test_heartbleed_after_a_fragment_that_overtakes_skipped_records(site):
    rules = [
        "alert tls any any -> any any (app-layer-event:tls.dataleak_heartbeat_mismatch; sid:1;)"
    ]
    sensor = site.start(rules=rules, settings={"stream.reassembly.depth": "10mb"}, threads=2)
    rng = random.Random(1)

    def records(flow):
        flow.stream(SERVER, tls_flows.data(rng, 6000, 2000))

    def overtake(flow):
        records(flow)
        flow.send(SERVER, tls_flows.data(rng, 900, 900), shape="fragmented")

    for late in (ONE, OTHER):
        addresses = (f"2001:db8::{late}:1", "2001:db8:1::9")
        flows = [Tcp((20000 + number, 443), addresses, ip_id=1000 * number) for number in range(16)]
        play(site, flows, lambda flow: tls_flows.shake_hands(flow.open(), rng, False))
        assert skipped_share(site, flows, records, 6) > 0.7
        # The second's first packet is passed, and waits in the flow's ring.
        wait_for_next_second()
        with site.late_ring(late):
            play(site, flows, overtake)
            time.sleep(0.05)
        for step in (records, tls_flows.heartbleed, Tcp.close):
            play(site, flows, step)
        sensor.drain()
    sensor.finish()

    assert len({alert["flow_id"] for alert in site.records("alert")}) == 2 * 16


@pytest.mark.once
def test_icmp_error_that_suricata_ties_to_no_flow(site):
    """The kernel counts it, so the plugin waits for it, but only for a second."""
    site.start(threads=2)
    flows = [Flow((20000 + number, 9999)) for number in range(8)]
    assert skipped_share(site, flows, chat, 6) > 0.7
    play(site, flows, lambda flow: flow.unreachable(code=16))
    assert skipped_share(site, flows, chat, 1) == 0
    time.sleep(1)

    assert skipped_share(site, flows, chat, 4) > 0.7
