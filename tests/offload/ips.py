"""A gateway whose IPS is Suricata over NFQUEUE, and flows to send through it."""

import asyncio
import json
import signal
import socket
import struct
from contextlib import contextmanager, suppress

from lab import net
from lab.gateway import FORWARD, Gateway
from lab.net import SERVER, wait_for
from lab.suricata import QUICK_START, write_rules
from lab.traffic import MB
from weir import eve

SMALL = QUICK_START | {
    "stream.reassembly.depth": "32kb",
    "weir.offload.max-flows": 512,
    "flow.prealloc": 500,
    "defrag.prealloc": "no",
}
RULES = [
    'drop ip any any -> any any (content:"DROP-THIS"; sid:1;)',
    'alert ip any any -> any any (content:"NOTE-THIS"; sid:2;)',
    'alert udp any any -> any any (content:"SWAP-THIS"; replace:"SWAP-DONE"; sid:3;)',
    'alert udp any any -> any any (content:"RATE-THIS"; sid:4;)',
    'pass udp any any -> any any (content:"PASS-THIS"; sid:5;)',
    'reject udp any any -> any any (content:"DENY-THIS"; sid:6;)',
    "drop udp any any -> any 20099 (udpv4-csum:invalid; sid:8;)",
]
RATE_FILTER = "rate_filter gen_id 1, sig_id 4, track by_rule, count 5, seconds 600, new_action drop, timeout 600\n"  # noqa: E501
LOSE = "-p tcp -m statistic --mode nth --every 101 --packet 50 -j DROP"
WORKERS, AUTOFP = "-q 0 --runmode workers", "-q 0 --runmode autofp"
# Two headers of nothing but padding. The kernel program reads past only one.
EXTENSION_HEADERS = [
    (socket.IPPROTO_IPV6, option, bytes([0, 0, 1, 4, 0, 0, 0, 0]))
    for option in (socket.IPV6_HOPOPTS, socket.IPV6_DSTOPTS)
]


class Ips:
    def __init__(self, cleanup, suricata, folder, cpu=net.CPUS[0]):
        self.cleanup, self.suricata, self.folder = cleanup, suricata, folder
        self.gateway = Gateway(cleanup, cpu)
        self.gateway.firewall(FORWARD)
        self.rules = write_rules(folder, *RULES)
        (folder / "threshold").write_text(RATE_FILTER)

    def start(self, with_weir=True, settings=None, options=WORKERS):
        own = SMALL | {"threshold-file": self.folder / "threshold"} | (settings or {})
        rules = [self.rules, *self.suricata.event_rules]
        folder = self.folder / ("weir" if with_weir else "stock")
        self.sensor = self.gateway.launch(self.suricata, folder, rules, with_weir, own, options)
        self.cleanup.callback(self.sensor.process.kill)
        return self.sensor.ready()

    def lose_segments(self, lossy):
        """Both before Suricata and behind it."""
        rules = [f"-t mangle -A POSTROUTING {LOSE}", f"-A FORWARD {LOSE}"]
        self.gateway.firewall(*(rules if lossy else ["-t mangle -F"]), FORWARD)

    def settle(self):
        wait_for("every verdict", lambda: not self.gateway.waiting())

    def finish(self):
        """Its records, but for the chatter of IPv6."""
        self.settle()
        self.sensor.finish()
        records = eve.read([self.sensor.eve, self.sensor.folder / "drops.json"])
        return [record for record in records if record.get("proto") in ("TCP", "UDP")]

    def socket(self, host, address, kind):
        with host.inside():
            made = socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET, kind)
        made.settimeout(60)
        made.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        return self.cleanup.enter_context(made)

    def connect(self, port, address=SERVER):
        """The client's and the server's end. Closing sends a reset, which ends retransmissions."""
        with self.socket(self.gateway.server, address, socket.SOCK_STREAM) as listener:
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            listener.bind((address, port))
            listener.listen()
            client = self.socket(self.gateway.client, address, socket.SOCK_STREAM)
            client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            client.connect((address, port))
            return client, self.cleanup.enter_context(listener.accept()[0])

    def drops(self):
        """The records so far, but for a line that is still being written."""
        lines = (self.sensor.folder / "drops.json").read_text().split("\n")
        return [json.loads(line) for line in lines[:-1]]

    @contextmanager
    def stopped(self):
        self.sensor.process.send_signal(signal.SIGSTOP)
        wait_for(
            "the stop", lambda: {fields[2] for fields in self.sensor._threads("stat")} == {"T"}
        )
        yield
        self.sensor.process.send_signal(signal.SIGCONT)

    def hung_worker(self):
        return self.sensor.hung_thread("W#01", "W-NFQ#0", "W#01-lan")


class Datagrams:
    """One UDP flow, from a fixed port."""

    def __init__(self, ips, number=0, address=SERVER, target=None):
        self.ips = ips
        self.sender = ips.socket(ips.gateway.client, address, socket.SOCK_DGRAM)
        self.receiver = ips.socket(target or ips.gateway.server, address, socket.SOCK_DGRAM)
        self.receiver.setsockopt(socket.SOL_SOCKET, 33, 32 * MB)  # SO_RCVBUFFORCE
        self.receiver.setblocking(False)
        self.target = (address, 20000 + number)
        self.receiver.bind(self.target)
        self.sender.bind(("", 30000 + number))
        self.count = 0

    def send(self, *words):
        with self.ips.gateway.client.inside():
            for word in words:
                headers = EXTENSION_HEADERS * (word == b"EXTENDED" and ":" in self.target[0])
                datagram = b"\xf0 %06d %-40s" % (self.count, word)
                self.sender.sendmsg([datagram], headers, 0, self.target)
                self.count += 1

    def arrived(self):
        found = []
        with suppress(BlockingIOError):
            while True:
                found.append(self.receiver.recv(2000))
        return found

    def hand_over(self):
        """Without weir, it only starts the flow."""
        sensor = self.ips.sensor
        before = sensor.counter()

        def skips():
            self.send(*[b""] * 50)
            self.ips.settle()
            return not sensor.has_weir or sensor.counter() > before + 50

        wait_for("the hand-over", skips)
        self.flush()
        return self

    def flush(self, *words):
        """Sends the words, and returns all that arrive before one more."""
        self.send(*words, b"last")
        found = []
        wait_for("the last", lambda: found.extend(self.words()) or b"last" in found)
        return found[:-1]

    def words(self):
        return [datagram[9:].strip() for datagram in self.arrived()]

    def close(self):
        self.sender.close()
        self.receiver.close()


async def _transfer(client, server, data, late):
    loop, got = asyncio.get_running_loop(), bytearray()
    sending = asyncio.create_task(loop.sock_sendall(client, data))
    while len(got) < len(data) and (chunk := await loop.sock_recv(server, MB)):
        got += chunk
    await sending
    # Only now, so that it starts a segment.
    await loop.sock_sendall(client, late)
    return got


def transfer_at_once(connections, payloads):
    """Sends each one's data, and once that has arrived, its late part. Returns what arrived."""

    async def transfer_all():
        pairs = zip(connections, payloads, strict=True)
        jobs = asyncio.gather(*(_transfer(*ends, *payload) for ends, payload in pairs))
        return await asyncio.wait_for(jobs, 120)

    for ends in connections:
        for end in ends:
            end.setblocking(False)
    return asyncio.run(transfer_all())


def unread(end):
    """What a connection has delivered by now."""
    got = bytearray()
    end.setblocking(False)
    with suppress(BlockingIOError):
        while chunk := end.recv(MB):
            got += chunk
    return bytes(got)
