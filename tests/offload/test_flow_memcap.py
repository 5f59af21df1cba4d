"""The plugin's pointers make each flow larger, and must not cost Suricata any."""

import time

import pytest
from rings import Site, play, start_both

from lab.packets import CLIENT, SERVER, Flow, Tcp

RULE = 'alert tcp any any -> any any (flow:established; content:"MARKER"; sid:1;)'
SMALL = {"flow.hash-size": 4096, "flow.prealloc": 100}
# No flow may make room by timing out.
PATIENT = {f"flow-timeouts.udp.{state}": 600 for state in ("new", "emergency-new")}
# The settings, the command's options, and more flows than fit.
CAPS = {
    "in the file": (SMALL | {"flow.memcap": "2mb"}, "", 7000),
    "on the command line": (SMALL, "--set flow.memcap=3mb", 11_000),
    "by default": ({"flow": {"prealloc": 100}}, "", 105_000),
}


def strangers(count):
    flows = [
        Flow((1024 + number % 50_000, 7 + number // 50_000), ("10.9.0.1", "10.9.0.2"))
        for number in range(count)
    ]
    for flow in flows:
        flow.datagram(CLIENT, b"x")
    return flows


def flows_that_fit(site):
    site.sensor.finish()
    counts = site.sensor.stats()["flow"]
    assert counts["get_used_eval"] > 0
    return counts["total"] - counts["get_used"]


@pytest.mark.once
@pytest.mark.parametrize("cap", CAPS)
def test_as_many_flows_fit(cleanup, suricata, cap):
    settings, options, count = CAPS[cap]
    sites = start_both(cleanup, suricata, RULE, settings | PATIENT, options)
    play(sites, strangers(count))
    # At the cap, a worker asks for the last spare flows only once a second.
    time.sleep(1.1)
    play(sites, strangers(count))

    alone, with_weir = map(flows_that_fit, sites)
    assert with_weir == alone


@pytest.mark.once
def test_idle_flows_keep_their_alerts_just_below_the_cap(cleanup, suricata):
    sites = start_both(cleanup, suricata, RULE, SMALL | {"flow.memcap": "2mb"})
    idle = [Tcp((20000 + number, 9999)).open() for number in range(300)]
    play(sites, idle)
    # Suricata evicts no established flow that was seen in the last five seconds.
    time.sleep(6.1)
    play(sites, strangers(5600))
    for flow in idle:
        flow.stream(SERVER, b"MARKER")
    play(sites, idle)
    for site in sites:
        site.sensor.finish()

    assert [site.sensor.alerts() for site in sites] == [300, 300]


@pytest.mark.once
def test_suricata_starts_with_all_flows_that_fit_preallocated(cleanup, suricata):
    """If they did not fit, it would take memory without end."""
    site = Site(cleanup, suricata)
    site.start(
        settings=SMALL | {"flow.memcap": "2mb", "flow.prealloc": 6000},
        command=f"prlimit --data={2 << 30} {{suricata}} --af-packet",
        threads=1,
    )

    assert site.attach == "socket"
