"""A sensor with two rings on one interface, either of which can be made late."""

import os
import time
from contextlib import contextmanager

from storms import GATE_RULES

from lab import net
from lab.engine import Engine
from lab.packets import CLIENT, SERVER, Flow
from lab.suricata import QUICK_START, write_rules

# With cluster_cpu, a packet gets the ring of the CPU that sends it.
ONE, OTHER = net.CPUS[:2]
PLAIN = b"\xf0" * 200
# Suricata reads sysfs, which shows the interfaces of the namespace that mounted it.
WITH_SYSFS = "unshare -m sh -c 'mount -t sysfs sysfs /sys && {}'"


class Site(Engine):
    def start(self, attach="socket", settings=None, rules=GATE_RULES, command=None, **capture):
        rules = [write_rules(self.folder, *rules)]
        command = command or "{suricata} --af-packet"
        self.sensor.start(rules, attach, QUICK_START | (settings or {}), capture, command).ready()
        self.flow = Flow((20000, 9999))
        return self.sensor

    def start_by_cpu(self, runmode="workers"):
        rings = {"cluster-type": "cluster_cpu", "threads": 2}
        return self.start(settings={"runmode": runmode}, **rings)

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


def start_both(cleanup, suricata, rule, settings, options=""):
    """A site without weir and one with it, each with one ring."""
    sites = [Site(cleanup, suricata), Site(cleanup, suricata)]
    for site, attach in zip(sites, (None, "socket"), strict=True):
        site.start(attach, settings, [rule], "{suricata} --af-packet " + options, threads=1)
    return sites


def play(sites, flows, drain=True):
    """Sends what the flows have made since the last time, no more at once than a ring holds."""
    frames = [frame for flow in flows for _, frame in flow.packets]
    for flow in flows:
        flow.packets.clear()
    for at in range(0, len(frames), 30_000):
        for site in sites:
            for frame in frames[at : at + 30_000]:
                site.wire.send(frame)
        for site in sites if drain else ():
            site.sensor.drain()
