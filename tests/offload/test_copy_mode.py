"""Suricata between two interfaces, with AF_PACKET's copy-mode."""

import socket
import subprocess
import time
from collections import Counter
from contextlib import ExitStack

import pytest
from ips import LOSE, RATE_FILTER, RULES, SMALL, Datagrams, Ips
from test_inline import (
    LATE_RULES,
    QUIC_MATCH,
    TRANSFERS,
    comparable,
    dropped_by,
    http_with_a_late_match,
    many_flows_with_loss,
    repeat_until_skipped,
    send_rounds,
    tls_with_a_late_record,
)

from lab import ROOT, WEIR, net
from lab.bump import Bump
from lab.net import CLIENT, CLIENT6, SERVER, SERVER6, wait_for
from lab.node import Node
from lab.sensor import Sensor
from lab.series import on
from lab.suricata import write_rules
from lab.traffic import MB, Traffic
from weir import eve

# After which the kernel no longer forwards for a Suricata that has stopped.
LEASE = 0.3


class Copier(Ips):
    def __init__(self, cleanup, suricata, folder, cpu=net.CPUS[0]):
        self.cleanup, self.suricata, self.folder = cleanup, suricata, folder
        self.gateway = Bump(cleanup, cpu)
        self.rules = write_rules(folder, *RULES)
        (folder / "threshold").write_text(RATE_FILTER)

    def start(self, with_weir=True, settings=None, capture=None):
        own = SMALL | {"threshold-file": self.folder / "threshold"} | (settings or {})
        rules = [self.rules, *self.suricata.event_rules]
        folder = self.folder / ("weir" if with_weir else "stock")
        self.sensor = self.gateway.launch(self.suricata, folder, rules, with_weir, own, capture)
        self.cleanup.callback(self.sensor.process.kill)
        self.sensor.ready()
        # Suricata discards what comes while its threads start. This also finds the neighbours.
        for address in (SERVER, SERVER6):
            wait_for("the link", lambda to=address: net.reaches(self.gateway.client, to, 1))
        return self.sensor

    def lose_segments(self, lossy):
        for host in (self.gateway.client, self.gateway.server):
            for program in ("iptables", "ip6tables"):
                host.run(f"{program} -A INPUT {LOSE}" if lossy else f"{program} -F")

    def settle(self):
        self.sensor.drain()

    def finish(self):
        return [one for one in super().finish() if 1 not in (one["src_port"], one["dest_port"])]


@pytest.fixture
def ips(cleanup, suricata, tmp_path):
    return Copier(cleanup, suricata, tmp_path)


def play(ips, flows, rounds, address=SERVER):
    """Returns what each flow delivered, and what came back."""
    streams = [Datagrams(ips, number, address) for number in range(flows)]
    watcher = watch(ips.gateway.client)
    send_rounds(streams, rounds, lambda: time.sleep(0.01 + flows / 4000))
    ips.settle()
    delivered = [stream.arrived() for stream in streams]
    for stream in streams:
        stream.close()
    return delivered, Counter(frame[23] for frame in received(watcher) if frame[12:14] == b"\x08\0")


def watch(host):
    with host.inside():
        watcher = socket.socket(socket.AF_PACKET, socket.SOCK_RAW)
    host.cleanup.enter_context(watcher).bind(("eth0", 3))
    watcher.setsockopt(socket.SOL_SOCKET, 33, 32 * MB)  # SO_RCVBUFFORCE
    watcher.setsockopt(263, 23, 1)  # PACKET_IGNORE_OUTGOING
    watcher.setblocking(False)
    return watcher


def received(watcher):
    frames = []
    try:
        while True:
            frames.append(watcher.recv(2000))
    except BlockingIOError:
        return frames


SETUPS = {
    "ips": {},
    "fanout-ipv6": {"capture": {"threads": 2}, "flows": 200, "rounds": 10, "address": SERVER6},
    "tap": {"capture": {"copy-mode": "tap"}},
    "autofp": {"settings": {"runmode": "autofp"}},
    "tap-v3-one-flow": {
        "capture": {"copy-mode": "tap", "tpacket-v3": "yes", "block-timeout": 1},
        "settings": {"livedev.use-for-tracking": "no"},
    },
}
FULL_ONLY = ("autofp", "tap-v3-one-flow")


@pytest.mark.once(setup={"ips": 7, "fanout-ipv6": 8, "tap": 8})
@pytest.mark.parametrize(
    "setup",
    [pytest.param(name, marks=[pytest.mark.full] * (name in FULL_ONLY)) for name in SETUPS],
)
def test_the_same_datagrams_and_records(ips, setup):
    own = SETUPS[setup]
    flows, rounds = own.get("flows", 4), own.get("rounds", 60)
    results = []
    for with_weir in (False, True):
        sensor = ips.start(with_weir, own.get("settings"), own.get("capture"))
        delivered = play(ips, flows, rounds, own.get("address", SERVER))
        skipped = sensor.counter()
        results.append((delivered, eve.collect(ips.finish(), comparable)))
    (stock, stock_records), (ours, our_records) = results

    assert ours == stock
    assert not (found := eve.compare([stock_records], [our_records])), list(map(str, found[:5]))
    words = Counter(datagram[9:].strip() for flow in ours[0] for datagram in flow)
    assert words[b"NOTE-THIS"]
    assert socket.IPPROTO_UDP not in ours[1]
    if "tap" in setup:
        assert words.total() == flows * rounds * 10 + 2
    else:
        assert not {*words} & {b"DROP-THIS", b"DENY-THIS"}
        # Suricata replaces only over NFQUEUE.
        assert words[b"SWAP-THIS"]
        assert words[b"PASS-THIS DROP-THIS"] == 1
        assert words[b"RATE-THIS"] <= 5
    assert skipped > flows * rounds


def quic_with_late_matches(ips, traffic):
    """How many matching packets reached the client, and how many were logged as dropped."""
    client = ips.gateway.client
    for rule in ("-F", f"-A PREROUTING {QUIC_MATCH}"):
        client.run(f"iptables -t mangle {rule}")
    logged = len(dropped_by(ips, 11))
    traffic.quic()
    ips.settle()
    arrived = int(client.run("iptables -t mangle -vxnL PREROUTING 1").split()[0])
    return arrived, len(dropped_by(ips, 11)) - logged


@on(8)
def test_real_transfers_with_late_drops(cleanup, suricata, tmp_path):
    ips = Copier(cleanup, suricata, tmp_path, cpu=None)
    write_rules(ips.folder, *RULES, *LATE_RULES)
    ips.gateway.limit("100mbit")
    traffic = Traffic(ips.gateway, tmp_path / "www", 4 * MB)
    (traffic.folder / "bad.bin").write_bytes(traffic.binary + b"DROP-THIS " * 1000)

    def outcome(with_weir):
        sensor = ips.start(with_weir, TRANSFERS)
        http = repeat_until_skipped(
            sensor, "skipped_depth", lambda _: http_with_a_late_match(ips, traffic)
        )
        tls = repeat_until_skipped(
            sensor, "skipped_depth", lambda _: tls_with_a_late_record(ips, traffic)
        )
        arrived, logged = repeat_until_skipped(
            sensor, "skipped_quic", lambda _: quic_with_late_matches(ips, traffic)
        )
        assert tls == traffic.binary
        assert http.startswith(traffic.binary[:-2000])
        assert b"DROP-THIS" not in http
        assert logged > arrived == 0
        ports, ends = repeat_until_skipped(
            sensor,
            "skipped_depth",
            lambda tries: many_flows_with_loss(ips, 10000 + 200 * tries, 120_000),
        )
        records = ips.finish()
        alerts = {
            (one["dest_port"] - ports[0], one["event_type"], one["alert"]["action"])
            for one in records
            if one["dest_port"] in ports and one.get("alert", {}).get("signature_id") in (1, 2)
        }
        return ends, alerts, {one["event_type"] for one in records} & {"http", "tls", "quic"}

    ends, alerts, protocols = outcome(False)

    assert outcome(True) == (ends, alerts, protocols)
    assert Counter(ends) == {b"": 40, b"NOTE-THIS": 160}
    assert len(alerts) == 160 + 2 * 40
    assert len(protocols) == 3


def check_reload(ips, stream):
    assert stream.flush(b"NEW-WORD") == [b"NEW-WORD"]
    write_rules(ips.folder, *RULES, 'drop udp any any -> any any (content:"NEW-WORD"; sid:7;)')
    ips.sensor.reload()
    assert stream.flush(b"NEW-WORD", b"a") == [b"a"]
    assert stream.hand_over().flush(b"a", b"NEW-WORD", b"b") == [b"a", b"b"]


def check_pause(ips, stream):
    command = [WEIR, "-c", ips.sensor.config, "offload"]
    subprocess.run([*command, "pause"], check=True, capture_output=True)
    skipped = ips.sensor.counter()
    assert stream.flush(*[b"a"] * 100, b"DROP-THIS") == [b"a"] * 100
    assert ips.sensor.counter() == skipped
    subprocess.run([*command, "resume"], check=True, capture_output=True)


def check_stop_and_full_ring(ips, stream):
    with ips.stopped():
        time.sleep(LEASE)
        stream.send(*[b"%d" % number for number in range(6000)])
        assert stream.arrived() == []
    ips.settle()
    numbers = [int(word) for word in stream.flush()]
    assert numbers == list(range(len(numbers)))
    assert 4000 < len(numbers) < 6000


def check_link_flap(ips, stream):
    """Suricata opens a new socket, which would send back what the kernel forwards."""
    watcher = watch(ips.gateway.client)
    ips.gateway.box.run("ip -b -", "link set wan down\nlink set wan up\n")
    until = time.monotonic() + 1
    while time.monotonic() < until:
        stream.send(b"")
        time.sleep(0.002)
    stream.hand_over()
    assert not [frame for frame in received(watcher) if b"\xf0 0" in frame]


def check_reopened_socket(ips, stream):
    """The kernel has not counted what a new socket took before it got its filter."""
    client, sensor = ips.gateway.client, ips.sensor
    mac = ips.gateway.server.run("ip -br link show eth0").split()[2]
    client.run(f"ip neigh replace {SERVER} lladdr {mac} dev eth0")
    reopened = sensor.log.count("lan: interface is back up")
    net.wait_for_next_second()
    stream.flush()
    with ExitStack() as worker:
        with ips.sensor.hung_thread("weir"):
            ips.gateway.box.run("ip -b -", "link set lan down\nlink set lan up\n")
            sensor.wait_for_log("lan: interface is back up", reopened + 1)
            worker.enter_context(ips.hung_worker())
            stream.send(b"first")
        time.sleep(0.12)
        stream.send(b"second")
        assert stream.arrived() == []
    assert stream.flush() == [b"first", b"second"]


def check_tags(ips, stream):
    """Suricata makes each outer tag 802.1Q, and loses a tag of 0."""
    watcher = watch(ips.gateway.server)
    stream.flush()
    plain = next(frame for frame in received(watcher) if b"last" in frame)
    sender = watch(ips.gateway.client)
    watcher.setsockopt(263, 8, 1)  # PACKET_AUXDATA

    def tags_after(tag):
        before = ips.sensor.counter()
        for _ in range(40):
            sender.send(plain[:12] + bytes.fromhex(tag) + plain[12:])
            time.sleep(0.002)
        ips.settle()
        found = Counter()
        while found.total() < 40:
            frame, [(_, _, aux)], *_ = watcher.recvmsg(2000, 100)
            if frame == plain:
                found[aux[18:20][::-1].hex() + aux[16:18][::-1].hex()] += 1
        return found, ips.sensor.counter() > before

    assert tags_after("81000005") == ({"81000005": 40}, True)
    assert tags_after("88a80006") == ({"81000006": 40}, False)
    assert tags_after("81000000") == ({"00000000": 40}, False)


def check_tunnel(ips, stream):
    """Suricata sends a tunnel with its inner packet, so the kernel cannot know when it has."""
    watcher = watch(ips.gateway.server)
    stream.flush()
    inner = next(frame for frame in received(watcher) if b"last" in frame)
    skipped = ips.sensor.counter()
    for word in [b"last     "] * 40 + [b"DROP-THIS"]:
        vxlan = bytes.fromhex("0800000000000100") + inner.replace(b"last     ", word)
        stream.sender.sendto(vxlan, (SERVER, 4789))
        time.sleep(0.002)
    ips.settle()
    assert sum(frame.endswith(inner[-50:]) for frame in received(watcher)) == 40
    assert ips.sensor.counter() == skipped


def check_untied_packet(ips, _):
    """The kernel cannot tell whose it is, and must not forward what follows before it."""
    stream = Datagrams(ips, 20, SERVER6).hand_over()
    with ips.stopped():
        stream.send(b"EXTENDED", b"a")
        assert stream.arrived() == []
    assert stream.flush() == [b"EXTENDED", b"a"]


def check_hung_worker(ips, stream):
    with ips.hung_worker():
        time.sleep(1)
        stream.send(*[b"a"] * 10)
        assert stream.arrived() == []
    assert stream.flush() == [b"a"] * 10


def check_kill(ips, stream):
    net.kill(ips.sensor.process)
    stream.send(*[b"a"] * 100)
    time.sleep(0.1)
    assert stream.arrived() == []
    wait_for("the tc programs to go", lambda: not net.attachments(ips.gateway.box))


@on(7)
def test_events_in_the_life_of_a_flow(ips):
    ips.start()
    checks = [check_reload, check_pause, check_stop_and_full_ring, check_hung_worker]
    checks += [check_link_flap, check_reopened_socket, check_tags, check_tunnel]
    checks += [check_untied_packet, check_kill]
    for number, check in enumerate(checks):
        check(ips, Datagrams(ips, number).hand_over())


@on(8)
def test_a_scan_that_is_broken_on_purpose_delivers_the_marker(ips):
    rules = (
        f'drop udp any any -> any any (content:"DROP-{n}-{n}"; sid:{n + 1};)' for n in range(8)
    )
    write_rules(ips.folder, *rules)
    ips.start(settings={"plugins": [ROOT / f"build/{ips.suricata.series}/broken.so"]})
    stream = Datagrams(ips)
    wait_for(
        "a marker to get through",
        lambda: any(stream.hand_over().flush(b"DROP-%d-%d" % (n, n)) for n in range(8)),
    )


@on(7)
def test_audit(ips):
    sensor = ips.start(settings={"weir.offload.mode": "audit"})
    delivered, _ = play(ips, 2, 60)
    assert sum(b"DROP-THIS" in datagram for flow in delivered for datagram in flow) == 1
    assert all(flow == sorted(set(flow)) for flow in delivered)
    assert sensor.counter("would_skip_packets") > 100
    assert sensor.counter() == sensor.counter("would_lose_alerts") == 0


@on(8)
def test_status_once_another_program_takes_the_packets(ips):
    sensor = ips.start()
    stream = Datagrams(ips).hand_over()
    node = Node(
        ips.gateway.box, ips.folder / "node", {"ban.interfaces": ["wan"], "ban.attach": "tc"}
    )
    node.weir("ban", "add", SERVER)
    unbanned = ips.socket(ips.gateway.server, SERVER6, socket.SOCK_DGRAM)

    def is_off():
        # A CPU skips a packet only if the tc program got the one before it there.
        with ips.gateway.server.inside():
            unbanned.sendto(b"", (CLIENT6, 9))
            stream.receiver.sendto(b"\xf0", (CLIENT, 30000))
        return not sensor.status()["active"]

    wait_for("the offload to end", is_off)
    shown = sensor.ask()
    assert shown.returncode == 1
    assert "off: wan: weir's tc program no longer gets its packets" in shown.stdout
    assert stream.flush(b"a", b"DROP-THIS") == [b"a"]


@on(8)
def test_beside_a_sensor_on_one_interface(ips):
    """Linux runs the older socket's filter last, and first clears the packet's control block."""
    other = Sensor(ips.suricata, ips.gateway.box, ips.folder / "other", "lan")
    other.start([ips.rules], "socket", SMALL, {"cluster-id": 77, "threads": 1, "defrag": "no"})
    other.ready()
    sensor, stream = ips.start(), Datagrams(ips)
    stream.receiver.connect((CLIENT, 30000))

    def reasons_after_traffic():
        for _ in range(50):
            stream.receiver.send(b"\xf0")
            assert stream.flush() == []
        return {port["name"]: port["reason"] or "" for port in sensor.status()["interfaces"]}

    wait_for("a reason", lambda: "another program" in reasons_after_traffic()["lan"], 10)
    assert not reasons_after_traffic()["wan"]
    other.finish()
    wait_for("the reason to go", lambda: not reasons_after_traffic()["lan"], 10)
    stream.hand_over()


@on(8)
def test_standing_aside_where_the_kernel_defragments(ips):
    status = ips.start(capture={"threads": 2, "defrag": "yes"}).status()

    assert (status["active"], status["reason_code"]) == (False, "copy-mode")
    assert "defrag: no" in status["reason"]
    assert Datagrams(ips).flush(b"a", b"DROP-THIS") == [b"a"]
