"""Suricata with weir and its twin without, which get the same frames and the same rules."""

import random
import signal
import socket

from lab import net
from lab.packets import CLIENT, SERVER, Flow, Tcp
from lab.sensor import Sensor

INSIDE = "10.1.0.1"
ATTACK_SID, FIRST_PLANTED_SID, FIRST_FILLER_SID = 1, 1000, 100_000
FILLERS = 300
PLAIN = b"\xf0" * 200
SETTINGS = {
    "mpm-algo": "ac-ks",
    "spm-algo": "bm",
    "stream.reassembly.depth": "8kb",
    "weir.offload.max-flows": 1024,
    # The long flows must outlast a stall, and the short ones leave soon.
    "flow-timeouts.udp.new": 3600,
    "flow-timeouts.tcp.closed": 1,
}


def rule(sid, content):
    return f'alert ip any any -> any any (msg:"soak"; content:"{content}"; sid:{sid};)\n'


def marker(number):
    return f"planted in round {number}."


class Sensors:
    """Each listens on two taps. weir has a socket filter on the first, and XDP on the second."""

    def __init__(self, cleanup, suricata, node, folder):
        self.node, self.rules = node, folder / "soak.rules"
        self.source, self.wires, self.links = net.Host(cleanup, net.CPUS[0]), [], {}
        self.weir = self._place(cleanup, suricata, node.host, folder / "with")
        self.twin = self._place(cleanup, suricata, net.Host(cleanup), folder / "without")
        self.both = (self.weir, self.twin)
        self.download, self.datagrams = Tcp((20000, 9999)).open(), Flow((20001, 9999))

    def _place(self, cleanup, suricata, host, folder):
        links = [net.add_tap(self.source, host) for _ in range(2)]
        for link in links:
            with self.source.inside():
                wire = cleanup.enter_context(socket.socket(socket.AF_PACKET, socket.SOCK_RAW))
            wire.bind((link, 0))
            self.wires.append(wire)
        sensor = Sensor(suricata, host, folder, links[0])
        self.links[sensor] = links
        return sensor

    def start(self):
        self._write_rules(0)
        for sensor in self.both:
            ports = [
                {"interface": link, "cluster-id": 1 + at, "threads": 1, "ring-size": 32768}
                for at, link in enumerate(self.links[sensor])
            ]
            own = {"af-packet": ports, "weir.offload.mirror": self.links[sensor][1:]}
            attach = "socket" if sensor is self.weir else None
            sensor.start([self.rules], attach, SETTINGS | self.node.places | own)
        self.twin.ready()
        self.weir.wait_for_log("Engine started")

    def _write_rules(self, number):
        """Every set differs, so that no automaton of an earlier one can serve again."""
        draw = random.Random(number)
        fillers = [rule(FIRST_FILLER_SID + n, draw.randbytes(6).hex()) for n in range(FILLERS)]
        planted = rule(FIRST_PLANTED_SID + number, marker(number))
        self.rules.write_text("".join([rule(ATTACK_SID, "ATTACK"), planted, *fillers]))

    def begin_reload(self, number):
        self._write_rules(number)
        for sensor in self.both:
            sensor.process.send_signal(signal.SIGUSR2)

    def _send(self, flow, tap):
        """From one CPU, since each has a queue of its own and a frame could overtake another."""
        with self.source.inside():
            for _, frame in flow.packets:
                for wire in self.wires[tap::2]:
                    wire.send(frame)
        flow.packets.clear()

    def _flow_on(self, data=PLAIN, times=10):
        self.download.stream(SERVER, data * times, len(data))
        for _ in range(times):
            self.datagrams.datagram(CLIENT, data)
        self._send(self.download, 0)
        self._send(self.datagrams, 1)

    def end_reload(self, number):
        def reloaded():
            self._flow_on(times=1)
            return all(sensor.log.count("rule reload complete") == number for sensor in self.both)

        net.wait_for(f"rule reload {number}", reloaded)

    def skipped(self):
        counters = self.node.status("offload")["counters"]
        return counters["skipped_depth"], counters["skipped_udp"]

    def plant(self, number):
        """Hide what the newest rule looks for in both long flows, once they are skipped again."""
        before = self.skipped()

        def skipping():
            self._flow_on()
            return all(now > then for now, then in zip(self.skipped(), before, strict=True))

        net.wait_for("both long flows to be skipped", skipping)
        self._flow_on(marker(number).encode(), 1)
        self._flow_on()

    def attack(self, address):
        """A short flow, which is also handed over before it ends."""
        flow = Tcp((30000, 9999), (address, INSIDE)).open()
        flow.stream(CLIENT, b"ATTACK")
        flow.stream(SERVER, PLAIN * 80, len(PLAIN))
        flow.close()
        self._send(flow, 0)

    def finish(self):
        for sensor in self.both:
            sensor.finish()
