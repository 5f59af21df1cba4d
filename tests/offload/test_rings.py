"""One interface whose packets reach Suricata by several rings, or wait on the way to one."""

import time

import pytest
from rings import ONE, OTHER, WITH_SYSFS, Site

from lab.packets import CLIENT, SERVER

HIT_RULE = 'alert udp any any -> any any (content:"a hit"; sid:1;)'


@pytest.fixture
def site(cleanup, suricata):
    return Site(cleanup, suricata)


@pytest.mark.once
@pytest.mark.parametrize("runmode", ["workers", "autofp"])
@pytest.mark.parametrize("moves", [False, True])
def test_flowbit_that_waits_in_another_ring(site, runmode, moves):
    """As on a card whose RSS is not symmetric, or whose interrupts are moved."""
    sensor = site.start_by_cpu(runmode)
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
