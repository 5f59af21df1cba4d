"""Suricata as the IPS of a gateway, over NFQUEUE."""

import itertools
import random
import signal
import socket
import struct
import subprocess
import threading
from collections import Counter
from contextlib import suppress

import pytest

from lab import ROOT, WEIR, net
from lab.gateway import FORWARD, Gateway
from lab.net import SERVER, SERVER6, wait_for
from lab.sensor import timeless
from lab.suricata import QUICK_START, Suricata, write_rules
from lab.traffic import MB, Traffic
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
]
RATE_FILTER = "rate_filter gen_id 1, sig_id 4, track by_rule, count 5, seconds 600, new_action drop, timeout 600\n"  # noqa: E501
WORDS = [b"DROP-THIS", b"NOTE-THIS", b"SWAP-THIS", b"RATE-THIS", b"DENY-THIS"]
WORKERS, AUTOFP = "-q 0 --runmode workers", "-q 0 --runmode autofp"
MSS = 1460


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
                self.sender.sendto(b"\xf0 %06d %-40s" % (self.count, word), self.target)
                self.count += 1

    def arrived(self):
        found = []
        with suppress(BlockingIOError):
            while True:
                found.append(self.receiver.recv(2000))
        return found

    def hand_over(self):
        before = self.ips.sensor.counter()

        def skips():
            self.send(*[b""] * 50)
            self.ips.settle()
            return self.ips.sensor.counter() > before + 50

        wait_for("the hand-over", skips)
        self.arrived()
        return self

    def close(self):
        self.sender.close()
        self.receiver.close()


def on(series):
    """Runs the test on that Suricata, and on the other only in `make test-full`."""
    other = pytest.param(Suricata(15 - series), marks=pytest.mark.full)
    return pytest.mark.parametrize(
        "suricata", [Suricata(series), other], ids=lambda one: f"suricata{one.series}"
    )


@pytest.fixture
def ips(cleanup, suricata, tmp_path):
    return Ips(cleanup, suricata, tmp_path)


def play(ips, flows, rounds, address=SERVER, target=None):
    """The same datagrams at each call. Returns what each flow delivered."""
    chance = random.Random(1)
    streams = [Datagrams(ips, number, address, target) for number in range(flows)]
    for _ in range(rounds):
        for number, stream in enumerate(streams):
            # With several workers, the count of a rate_filter is certain only within one flow.
            words = [word for word in WORDS if not number or word != b"RATE-THIS"]
            stream.send(
                *(chance.choice(words) if chance.random() < 0.02 else b"" for _ in range(10))
            )
        wait_for("room in the queue", lambda: ips.gateway.waiting() < 20)
    streams[0].send(b"PASS-THIS DROP-THIS")
    ips.settle()
    # The kernel forwards a packet just after it has left the queue.
    ips.sensor.drain()
    delivered = [stream.arrived() for stream in streams]
    for stream in streams:
        stream.close()
    return delivered


def comparable(record):
    kept = timeless(record)
    if "drop" in kept:
        kept["drop"] = {name: value for name, value in kept["drop"].items() if name != "ipid"}
    return kept


REPEAT = {"nfq": {"mode": "repeat", "repeat-mark": 1, "repeat-mask": 3}}
SETUPS = {
    "workers": {},
    "autofp": {"options": AUTOFP, "flows": 200, "rounds": 8},
    "batchcount": {"settings": {"nfq": {"batchcount": 20, "fail-open": "yes"}}},
    "ipv6": {"address": SERVER6},
    # Only a packet that has the repeat mark, and has kept the rest of its own, gets through.
    "repeat": {
        "settings": REPEAT,
        "firewall": [
            "-A FORWARD -m mark --mark 0 -j MARK --set-mark 0x12",
            "-A FORWARD -m mark --mark 0x12 -j NFQUEUE",
            "-A FORWARD -m mark ! --mark 0x11 -j DROP",
        ],
    },
    "two-queues-and-nat": {
        "options": "-q 4:5 --runmode workers",
        "firewall": [f"{FORWARD} --queue-balance 4:5", "-t nat -A POSTROUTING -j MASQUERADE"],
    },
    "own-traffic": {"address": "10.77.0.254", "firewall": ["-A INPUT -p udp -j NFQUEUE"]},
}
FULL_ONLY = ("ipv6", "own-traffic")


@pytest.mark.once(
    setup={
        "workers": 8,
        "autofp": 8,
        "batchcount": 7,
        "repeat": 7,
        "two-queues-and-nat": 8,
    }
)
@pytest.mark.parametrize(
    "setup",
    [pytest.param(name, marks=[pytest.mark.full] * (name in FULL_ONLY)) for name in SETUPS],
)
def test_the_same_datagrams_and_records(ips, setup):
    own = SETUPS[setup]
    flows, rounds = own.get("flows", 4), own.get("rounds", 40)
    target = ips.gateway.router if setup == "own-traffic" else None
    ips.gateway.firewall(*own.get("firewall", [FORWARD]))
    results = []
    for with_weir in (False, True):
        sensor = ips.start(with_weir, own.get("settings"), own.get("options", WORKERS))
        delivered = play(ips, flows, rounds, own.get("address", SERVER), target)
        skipped = sensor.counter()
        results.append((delivered, eve.collect(ips.finish(), comparable)))
    (stock, stock_records), (ours, our_records) = results

    assert ours == stock
    assert not (found := eve.compare([stock_records], [our_records])), list(map(str, found[:5]))
    words = Counter(datagram[9:].strip() for flow in ours for datagram in flow)
    assert {*words} - {b"RATE-THIS"} == {b"", b"NOTE-THIS", b"SWAP-DONE", b"PASS-THIS DROP-THIS"}
    assert words[b"RATE-THIS"] <= 5
    assert eve.count(our_records, "drop") > 5
    assert skipped > flows * rounds


@on(8)
def test_a_scan_that_is_broken_on_purpose_delivers_the_marker(ips):
    rules = (
        f'drop udp any any -> any any (content:"DROP-{n}-{n}"; sid:{n + 1};)' for n in range(8)
    )
    write_rules(ips.folder, *rules)
    ips.start(settings={"plugins": [ROOT / f"build/{ips.suricata.series}/broken.so"]})
    stream = Datagrams(ips)

    def delivers_one():
        for number in range(8):
            stream.hand_over().send(b"DROP-%d-%d" % (number, number))
            ips.settle()
            if any(b"DROP" in datagram for datagram in stream.arrived()):
                return True
        return False

    wait_for("a marker to get through", delivers_one)


def upload(ips, data, port, stalls=False, address=SERVER):
    """What a server gets of the data, until its end or until Suricata has dropped a segment."""
    listener = ips.socket(ips.gateway.server, address, socket.SOCK_STREAM)
    listener.bind((address, port))
    listener.listen()
    client = ips.socket(ips.gateway.client, address, socket.SOCK_STREAM)
    client.connect((address, port))
    # Closing then sends a reset, and ends the retransmissions.
    client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", stalls, 0))
    server = ips.cleanup.enter_context(listener.accept()[0])
    server.settimeout(0.05)

    def send():
        with suppress(OSError):
            client.sendall(data)
            client.shutdown(socket.SHUT_WR)

    sender = threading.Thread(target=send)
    sender.start()
    got = bytearray()

    def ended():
        try:
            while chunk := server.recv(MB):
                got.extend(chunk)
        except TimeoutError:
            drops = (ips.sensor.folder / "drops.json").read_text().splitlines()
            return stalls and any(f":{port}," in line and '"rules"' in line for line in drops)
        return True

    wait_for("the upload", ended)
    with suppress(OSError):
        client.shutdown(socket.SHUT_RDWR)
    sender.join()
    client.close()
    return bytes(got)


def repeat_until_skipped(sensor, transfer, counter="skipped_packets"):
    """A Suricata that is kept waiting hands over late."""

    def skipped():
        transfer()
        return not sensor.has_weir or sensor.counter(counter) > 200

    wait_for(counter, skipped)


@pytest.mark.once(options={WORKERS: 7, AUTOFP: 8})
@pytest.mark.parametrize("options", [WORKERS, AUTOFP], ids=["workers", "autofp"])
def test_real_transfers_with_a_late_drop(cleanup, suricata, tmp_path, options):
    ips = Ips(cleanup, suricata, tmp_path, cpu=None)
    ips.gateway.limit("300mbit")
    traffic = Traffic(ips.gateway, tmp_path / "www", 4 * MB)
    # Each whole segment from there on holds the word, wherever the sender cuts them.
    marked = traffic.binary + b"DROP-THIS " * MSS
    summaries = []
    for port, with_weir in ((9100, False), (9200, True)):
        sensor = ips.start(with_weir, options=options)
        for transfer, state in ((traffic.tls, "encrypted_depth"), (traffic.http, "depth")):
            repeat_until_skipped(sensor, transfer, f"skipped_{state}")
        got = upload(ips, marked, port, stalls=True)
        assert b"DROP-THIS" not in got
        assert marked.startswith(got)
        assert len(got) > 3 * MB
        records = ips.finish()
        summaries.append(
            {
                (record["event_type"], record.get("alert", {}).get("action"), record["dest_port"])
                for record in records
                if port not in (record["src_port"], record["dest_port"])
                and record["event_type"] in ("tls", "http", "flow")
            }
            | {
                (record["event_type"], record["alert"]["action"])
                for record in records
                if record.get("alert", {}).get("signature_id") == 1
            }
        )

    assert summaries[0] == summaries[1] >= {("alert", "blocked"), ("drop", "blocked")}


@on(7)
def test_with_loss_on_both_sides(ips):
    data = random.Random(1).randbytes(3 * MB)
    lose = "-p tcp -m statistic --mode nth --every 301 --packet 100 -j DROP"
    ips.gateway.firewall(f"-A FORWARD {lose}", FORWARD, f"-t mangle -A POSTROUTING {lose}")
    ips.gateway.limit("100mbit")
    sensor = ips.start()

    ports = itertools.count(9200)

    def transfer():
        assert upload(ips, data, next(ports), address=SERVER6) == data

    repeat_until_skipped(sensor, transfer)
    assert b"DROP-THIS" not in upload(ips, data + b"DROP-THIS " * MSS, 9101, stalls=True)


def test_reload_pause_stop_and_kill(ips):
    sensor = ips.start()
    stream = Datagrams(ips).hand_over()

    def delivered(*words):
        stream.send(*words, b"last")
        found = []
        wait_for("the last", lambda: found.extend(stream.arrived()) or b"last" in b"".join(found))
        return [datagram[9:].strip() for datagram in found[:-1]]

    assert delivered(b"NEW-WORD") == [b"NEW-WORD"]
    write_rules(ips.folder, *RULES, 'drop udp any any -> any any (content:"NEW-WORD"; sid:7;)')
    sensor.reload()
    assert delivered(b"NEW-WORD", b"a") == [b"a"]
    stream.hand_over()
    assert delivered(b"a", b"NEW-WORD", b"b") == [b"a", b"b"]

    subprocess.run([WEIR, "-c", sensor.config, "offload", "pause"], check=True)
    skipped = sensor.counter()
    assert delivered(*[b"a"] * 100, b"DROP-THIS") == [b"a"] * 100
    assert sensor.counter() == skipped
    subprocess.run([WEIR, "-c", sensor.config, "offload", "resume"], check=True)

    # Nothing moves while Suricata does not, and a full queue loses only what it has no room for.
    stream.hand_over()
    ips.sensor.drain()
    stream.arrived()
    sensor.process.send_signal(signal.SIGSTOP)
    wait_for("the stop", lambda: {fields[2] for fields in sensor._threads("stat")} == {"T"})
    stream.send(*[b"a"] * 5000)
    waiting = ips.gateway.waiting()
    assert stream.arrived() == []
    assert 4000 < waiting < 5000
    sensor.process.send_signal(signal.SIGCONT)
    ips.settle()
    assert waiting - 10 < len(delivered()) <= waiting

    stream.hand_over()
    net.kill(sensor.process)
    stream.arrived()
    stream.send(*[b"a"] * 100)
    ips.gateway.firewall(f"{FORWARD} --queue-bypass")
    assert delivered(b"DROP-THIS") == [b"DROP-THIS"]


@on(8)
def test_route_mode(ips):
    """A second Suricata reads the next queue, and drops what the first has skipped."""
    rules = write_rules(ips.folder / "2", 'drop udp any any -> any any (content:"NEXT"; sid:1;)')
    second = ips.gateway.launch(ips.suricata, ips.folder / "2", [rules], False, SMALL, "-q 9")
    ips.cleanup.callback(second.ready().process.kill)
    ips.start(settings={"nfq": {"mode": "route", "route-queue": 9}})
    stream = Datagrams(ips).hand_over()
    stream.send(*[b"NEXT", b"fine"] * 50)
    found = []
    wait_for("the datagrams", lambda: found.extend(stream.arrived()) or len(found) >= 50)
    assert b"NEXT" not in b"".join(found)


@on(7)
def test_a_flow_on_two_queues(ips):
    """A flow that shows up on a second queue stays with Suricata from then on."""
    ips.gateway.firewall("-A FORWARD -i wan -j NFQUEUE --queue-num 1", FORWARD)
    sensor = ips.start(options="-q 0 -q 1 --runmode workers")
    stream = Datagrams(ips).hand_over()
    stream.receiver.sendto(b"\xf0 back", (net.CLIENT, 30000))
    stream.sender.recv(100)
    skipped = sensor.counter()
    for _ in range(10):
        stream.send(*[b""] * 50)
        ips.settle()
    assert sensor.counter() == skipped


@on(8)
def test_audit(ips):
    sensor = ips.start(settings={"weir.offload.mode": "audit"})
    delivered = play(ips, 2, 40)
    assert sum(b"DROP-THIS" in datagram for flow in delivered for datagram in flow) == 1
    assert sensor.counter("would_skip_packets") > 100
    assert sensor.counter() == sensor.counter("would_lose_alerts") == 0


@on(7)
def test_a_rule_that_drops_for_a_checksum(ips):
    """The kernel does not check UDP's sums, so a rule that drops for them must see every packet."""
    write_rules(ips.folder, "drop udp any any -> any 20001 (udpv4-csum:invalid; sid:1;)")
    sensor = ips.start()
    Datagrams(ips).hand_over()
    skipped, stream = sensor.counter(), Datagrams(ips, 1)
    for _ in range(10):
        stream.send(*[b""] * 50)
        ips.settle()
    assert sensor.counter() == skipped


@pytest.mark.once(setting={"weir.offload.inline": 8, "weir.offload.mode": 7})
@pytest.mark.parametrize("setting", ["weir.offload.inline", "weir.offload.mode"])
def test_standing_aside(ips, setting):
    value, reason = ("no", setting) if "inline" in setting else ("packet", "packet mode")
    status = ips.start(settings={setting: value}).status()

    assert (status["active"], status["reason_code"]) == (False, "ips-mode")
    assert reason in status["reason"]
    assert sum(b"DROP-THIS" in datagram for datagram in play(ips, 1, 20)[0]) == 1
