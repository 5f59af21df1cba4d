"""One interface whose packets reach Suricata by several rings, or wait on the way to one."""

import os
import time
from contextlib import ExitStack, contextmanager

import pytest
from storms import GATE_RULES

from lab import net
from lab.engine import Engine
from lab.packets import CLIENT, SERVER, Flow
from lab.suricata import QUICK_START, write_rules
from lab.tunnels import Mirror, under_mpls

# With cluster_cpu, a packet gets the ring of the CPU that sends it.
ONE, OTHER = net.CPUS[:2]
FLOWS, BEHIND = 64, 10
PLAIN = b"\xf0" * 200
HIT_RULE = 'alert udp any any -> any any (content:"a hit"; sid:1;)'
# Suricata reads sysfs, which shows the interfaces of the namespace that mounted it.
WITH_SYSFS = "unshare -m sh -c 'mount -t sysfs sysfs /sys && {}'"


class Site(Engine):
    def start(self, attach="socket", settings=None, rules=GATE_RULES, command=None, **capture):
        rules = [write_rules(self.folder, *rules)]
        command = command or "{suricata} --af-packet"
        self.sensor.start(rules, attach, QUICK_START | (settings or {}), capture, command).ready()
        self.flow = Flow((20000, 9999))
        return self.sensor

    def send(self, side, cpu, data=PLAIN, count=1, pause=0.0002):
        os.sched_setaffinity(0, [cpu])
        try:
            for _ in range(count):
                self.flow.datagram(side, data)
                self.wire.send(self.flow.packets[-1][1])
                if pause:
                    time.sleep(pause)
        finally:
            os.sched_setaffinity(0, net.CPUS)

    def hand_over(self, client_cpu, server_cpu):
        """Returns how many of the last 200 packets were skipped."""
        for count in (1, 20, 20, 20, 20, 100):
            before = self.sensor.counter()
            self.send(CLIENT, client_cpu, count=count)
            self.send(SERVER, server_cpu, count=count)
            self.sensor.drain()
        return self.sensor.counter() - before

    @contextmanager
    def late_ring(self, cpu):
        number = cpu % 2 + 1
        with self.sensor.hung_thread(f"W#0{number}-{self.link}", f"RX#0{number}-{self.link}"):
            yield
        self.sensor.drain()

    def turn_rps_on(self):
        mask = f"/sys/class/net/{self.link}/queues/rx-0/rps_cpus"
        self.host.run(WITH_SYSFS.format(f"echo {1 << OTHER:x} > {mask}"))

    @property
    def attach(self):
        return self.sensor.status()["interfaces"][0]["attach"]


@pytest.fixture
def site(cleanup, suricata):
    return Site(cleanup, suricata)


def by_cpu(site, runmode):
    rings = {"cluster-type": "cluster_cpu", "threads": 2}
    return site.start(settings={"runmode": runmode}, **rings)


@pytest.mark.once
@pytest.mark.parametrize("runmode", ["workers", "autofp"])
@pytest.mark.parametrize("moves", [False, True])
def test_flowbit_that_waits_in_another_ring(site, runmode, moves):
    """As on a card whose RSS is not symmetric, or whose interrupts are moved."""
    sensor = by_cpu(site, runmode)
    assert site.hand_over(ONE, ONE if moves else OTHER) > 150
    with site.late_ring(ONE):
        site.send(CLIENT, ONE, b"open-gate")
        for _ in range(5):
            site.send(SERVER, OTHER, count=4)
            time.sleep(0.03)
    site.send(SERVER, OTHER, b"\xf0 behind", 100)
    sensor.finish()

    assert sensor.alerts() == 1 + 100
    (totals,) = (record["flow"] for record in site.records("flow"))
    assert totals["pkts_toserver"] + totals["pkts_toclient"] == len(site.flow.packets)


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


@pytest.mark.once
def test_flowbit_of_one_packet_that_strays_into_another_ring(site):
    sensor = by_cpu(site, "workers")
    assert site.hand_over(ONE, ONE) > 150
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


@pytest.mark.once
@pytest.mark.parametrize("path", PATHS)
def test_flowbit_of_one_packet_with_other_outer_headers(site, path):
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

        for count in (10, 5, 5, 5, 5, 5):
            before = sensor.counter()
            send(CLIENT, PLAIN, count)
            send(SERVER, PLAIN, count)
            sensor.drain()
        assert sensor.counter() - before >= 6 * len(group)
        with overtaken(site, send, *rings):
            for flow, _, stray in group:
                send_one(flow, stray, CLIENT, b"open-gate")
    sensor.finish()

    assert sensor.alerts() == FLOWS * (1 + BEHIND)


@pytest.mark.once
def test_flowbit_of_an_icmp_error_in_another_ring(site):
    """With cluster_flow, since an error's hash lacks the ports. Each flow tries one late ring."""
    rules = [*GATE_RULES, "alert icmp any any -> any any (itype:3; flowbits:set,gate; sid:3;)"]
    sensor = site.start(rules=rules, threads=2)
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


@pytest.mark.once
@pytest.mark.parametrize("kind", ["cluster_round_robin", "cluster_random"])
def test_packets_that_go_to_any_ring_rule_the_offload_out(site, kind):
    sensor = site.start(threads=2, **{"cluster-type": kind})

    assert f"off: {site.link}: {kind} gives" in sensor.ask().stdout
    assert sensor.bpf_programs() == []


@pytest.mark.once
@pytest.mark.parametrize(("mode", "threads"), [("exact", 1), ("packet", 2)])
def test_any_ring_will_do_without_an_order_to_keep(site, mode, threads):
    capture = {"cluster-type": "cluster_round_robin", "threads": threads}
    site.start(settings={"weir.offload.mode": mode}, **capture)

    assert site.hand_over(ONE, ONE) > 150


@pytest.mark.once
@pytest.mark.parametrize("at_start", [True, False])
def test_mirror_with_rps_gets_the_socket_filter(site, at_start):
    if at_start:
        site.turn_rps_on()
    sensor = site.start("xdp", command=WITH_SYSFS.format("exec {suricata} --af-packet"))
    if not at_start:
        assert site.attach == "xdp-native"
        site.turn_rps_on()
    sensor.wait_for_log("mirror refused: it has RPS")
    sensor.ready()

    assert site.attach == "socket"
    assert site.hand_over(ONE, ONE) > 150


@pytest.mark.once
def test_packets_that_wait_behind_xdp_do_not_move_the_count_ahead(site):
    """They are stamped late. This Suricata has another namespace's sysfs, and cannot see RPS."""
    slow_rules = "".join(f"ip saddr 198.18.{n // 256}.{n % 256} drop\n" for n in range(2000))
    hook = f"type filter hook ingress device {site.link} priority 0;"
    site.host.run("nft -f -", f"table netdev slow {{ chain rules {{ {hook}\n{slow_rules} }}\n}}\n")
    site.turn_rps_on()
    sensor = site.start("xdp", rules=[HIT_RULE], threads=1)
    assert site.hand_over(ONE, ONE) > 150
    answers = len(site.flow.packets) // 2
    expected = []
    for _ in range(8):
        for _ in range(4):
            sent = len(site.flow.packets) - answers
            expected += range(sent + 1, sent + 31)
            site.send(CLIENT, ONE, b"\xf0 a hit", 30, pause=0)
            site.send(CLIENT, ONE, count=100, pause=0)
        sensor.drain()
    assert site.attach == "xdp-native"
    sensor.finish()

    assert [alert["flow"]["pkts_toserver"] for alert in site.records("alert")] == expected
