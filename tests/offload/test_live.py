"""Parity on live transfers between real programs, in both attach modes."""

import http.client
import signal
import socket
import struct
import threading
import time
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial

import pytest
import storms

from lab import net, pcap
from lab.net import CLIENT, SERVER, SERVER6
from lab.packets import RST, Tcp
from lab.sensor import timeless
from lab.suricata import MARKER_SID, write_rules
from lab.traffic import MARKER, MB, Traffic
from lab.twins import Twins, pair_on_one_cpu

SIZE = 20 * MB
TIMEOUT = 4
LATE_RULE = 'alert tcp any any -> any any (msg:"new"; content:"only after the reload"; sid:77;)'
TCP_REPAIR, TCP_REPAIR_QUEUE, TCP_QUEUE_SEQ, SEND_QUEUE = 19, 20, 21, 2
CPU = net.CPUS[0]
ATTACH = ["socket", "xdp"]
EACH_PLAY_ONCE = pytest.mark.once(played={"socket": 8, "xdp": 7})


@dataclass
class Stage:
    traffic: Traffic
    twins: Twins
    reloaded_rules: object

    @contextmanager
    def connection(self, port, first_seq=None, reader=None, buffer=None):
        """Yield a client's socket, and check that the server got all that was sent on it."""
        sent, received = [], []
        with self.traffic.server.inside():
            listener = socket.create_server((SERVER, port))
        if buffer:
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, buffer)

        def serve():
            with listener, listener.accept()[0] as peer:
                while data := peer.recv(1 << 20):
                    received.append(data)
                    if reader:
                        reader(len(received))

        with self.traffic.client.inside(), socket.socket() as client:
            thread = threading.Thread(target=serve, daemon=True)
            thread.start()
            if first_seq:
                client.setsockopt(socket.IPPROTO_TCP, TCP_REPAIR, 1)
                client.setsockopt(socket.IPPROTO_TCP, TCP_REPAIR_QUEUE, SEND_QUEUE)
                client.setsockopt(socket.IPPROTO_TCP, TCP_QUEUE_SEQ, struct.pack("I", first_seq))
                client.setsockopt(socket.IPPROTO_TCP, TCP_REPAIR, 0)
            client.settimeout(60)
            client.connect((SERVER, port))
            yield client, lambda data: (client.sendall(data), sent.append(data))
        thread.join(60)
        assert b"".join(received) == b"".join(sent)

    def upload(self, port, **options):
        with self.connection(port, **options) as (_, send):
            send(self.traffic.binary)


@contextmanager
def firewall(host, hook, match, action):
    chain = f"type filter hook {hook} priority 0; {match} counter {action};"
    host.run("nft -f -", f"table ip trouble {{ chain some {{ {chain} }}; }}")
    yield
    assert "counter packets 0" not in host.run("nft list table ip trouble")
    host.run("nft delete table ip trouble")


def tls(stage, port):
    stage.traffic.download(f"https://{SERVER}", options=f"--local-port {port}")


def tls_pages(stage, port):
    """One connection, which ends before the stream depth."""
    (stage.traffic.folder / "page").write_bytes(stage.traffic.binary[:100_000])
    pages = f"-o /dev/null https://{SERVER}/page " * 9
    stage.traffic.client.run(f"curl -ksSf --noproxy * --local-port {port} --rate 10/s {pages}")


def http_binary(stage, port):
    stage.traffic.download(f"http://{SERVER}", options=f"--local-port {port}")


def http_text_ipv6(stage, port):
    stage.traffic.download(f"http://[{SERVER6}]", "file.txt", f"--local-port {port}")


def tcp_upload(stage, port):
    stage.traffic.upload(port=port)


def udp(stage, port):
    stage.traffic.udp(port)


def loss(stage, port):
    with firewall(
        stage.traffic.server, "input", f"tcp dport {port} numgen inc mod 2500 == 2499", "drop"
    ):
        stage.upload(port)


def reordering(stage, port):
    """Some segments take a queue that lets them out late."""
    client = stage.traffic.client
    client.run("tc qdisc replace dev eth0 root handle 1: htb default 1")
    client.run(
        "tc class add dev eth0 parent 1: classid 1:1 htb rate 300mbit burst 64k quantum 9000"
    )
    client.run("tc class add dev eth0 parent 1: classid 1:2 htb rate 6mbit burst 1 cburst 1")
    with firewall(
        client, "output", f"tcp dport {port} numgen inc mod 3000 > 2995", 'meta priority set "1:2"'
    ):
        stage.upload(port)
    client.run("tc qdisc replace dev eth0 root tbf rate 300mbit burst 128k limit 16m")


def window_changes(stage, port):
    stage.upload(port, buffer=200_000, reader=lambda reads: time.sleep(0.05 * (reads % 50 == 0)))


def sequence_wrap(stage, port):
    stage.upload(port, first_seq=2**32 - SIZE // 2)


def forged_reset(stage, port):
    """Resets with numbers that were right for a packet that Suricata saw before the hand-over."""
    data, first_seq = stage.traffic.binary, 1_000_000
    with stage.connection(port, first_seq=first_seq) as (client, send):
        send(data[: SIZE // 2])
        time.sleep(0.5)
        forger = Tcp((client.getsockname()[1], port), (CLIENT, SERVER), timestamps=False)
        with socket.socket(type=socket.SOCK_RAW, proto=socket.IPPROTO_RAW) as raw:
            for offset in (1_100_000, 2_000_000, SIZE // 2 - 5000, SIZE // 2 + 5000):
                forger.seqs[0] = first_seq + 1 + offset
                forger.segment(0, flags=RST)
                raw.sendto(forger.packets[-1][1][14:], (SERVER, 0))
        send(data[SIZE // 2 :])


def keep_alive(stage, port):
    with stage.traffic.client.inside():
        client = http.client.HTTPConnection(SERVER, timeout=60, source_address=(CLIENT, port))
        for path in ["/file.bin", *["/weir-test"] * 10] * 2:
            client.request("GET", path)
            assert client.getresponse().read() == (stage.traffic.folder / path[1:]).read_bytes()
        client.close()


def reused_port(stage, port):
    for _ in range(2):
        # The server closes first, so that the client's port is free at once.
        options = f"--local-port {port} --http1.0 --ignore-content-length"
        stage.traffic.download(f"http://{SERVER}", options=options)
        net.wait_for("the port", lambda: not stage.traffic.client.run(f"ss -Htan sport = :{port}"))


def slow_flow(stage, port):
    with stage.connection(port) as (_, send):
        # In one burst, all of it can be past before the hand-over.
        for at in range(0, 3 * MB, MB // 4):
            send(stage.traffic.binary[at : at + MB // 4])
            stage.twins.weir.drain()
        for _ in range(TIMEOUT * 30):
            time.sleep(0.05)
            send(b"a trickle")
        send(MARKER)


def reload_in_mid_flow(stage, port):
    filler = stage.traffic.binary[: 5 * MB]
    with stage.connection(port) as (client, send):
        send(filler)
        stage.reloaded_rules.write_text(LATE_RULE + "\n")
        for sensor in stage.twins.both:
            reloading = threading.Thread(target=sensor.reload)
            reloading.start()
            while reloading.is_alive():
                send(filler[:2000])
                time.sleep(0.01)
        for _ in range(2):
            time.sleep(0.2)
            client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            send(b"only after the reload" + MARKER)
            time.sleep(0.2)
            send(filler)


# The least that must be skipped, and rules that must fire.
SCENES = {
    tls: (10000, []),
    tls_pages: (400, []),
    http_binary: (10000, [MARKER_SID]),
    http_text_ipv6: (10000, [MARKER_SID]),
    tcp_upload: (10000, [MARKER_SID]),
    udp: (5000, [MARKER_SID]),
    loss: (10000, [MARKER_SID]),
    reordering: (8000, [MARKER_SID]),
    window_changes: (10000, [MARKER_SID]),
    sequence_wrap: (10000, [MARKER_SID]),
    forged_reset: (8000, [MARKER_SID]),
    keep_alive: (20000, [MARKER_SID] + [1901008] * 20),
    reused_port: (20000, [MARKER_SID] * 4),
    slow_flow: (500, [MARKER_SID]),
    reload_in_mid_flow: (5000, [77, 77]),
}
PORTS = {scene: 21000 + number for number, scene in enumerate(SCENES)}


@pytest.fixture(scope="module", params=ATTACH)
def played(request, suricata, tmp_path_factory):
    folder = tmp_path_factory.mktemp("live")
    with ExitStack() as cleanup:
        pair = pair_on_one_cpu(cleanup)
        # So that the firewall counts segments.
        pair.client.run("ip link set eth0 gso_max_segs 1")
        rules = write_rules(folder, "# replaced by a reload")
        twins = Twins(cleanup, suricata, folder, request.param, pair.client)
        stage = Stage(Traffic(pair, folder / "www", SIZE), twins, rules)
        twins.start([rules], {"flow-timeouts.tcp.established": TIMEOUT})
        skipped = {scene: twins.skipped(partial(scene, stage, PORTS[scene])) for scene in SCENES}
        status = twins.weir.status()
        twins.finish()
    return twins, skipped, status


@EACH_PLAY_ONCE
@pytest.mark.parametrize("scene", SCENES, ids=lambda scene: scene.__name__)
def test_scene(played, scene):
    twins, skipped, _ = played
    floor, expected = SCENES[scene]
    port = PORTS[scene]

    twins.assert_same(port)
    twins.assert_same_end_times(port)
    fired = twins.sids(port)
    assert all(fired.count(sid) >= expected.count(sid) for sid in expected), fired
    assert len(twins.records(twins.weir, "flow", port)) == 1 + (scene is reused_port)
    assert skipped[scene] >= floor


@EACH_PLAY_ONCE
def test_counters_and_attachment(played):
    twins, skipped, status = played
    stats = twins.weir.stats()

    assert (
        status["interfaces"][0]["attach"] == {"socket": "socket", "xdp": "xdp-native"}[twins.attach]
    )
    assert stats["weir"]["offload"]["skipped_packets"] == sum(skipped.values())
    assert stats["decoder"]["pkts"] < twins.stock.stats()["decoder"]["pkts"] / 2
    assert 77 in [rule["sid"] for rule in status["costliest_rules"]]


@pytest.mark.once(attach={"socket": 7, "xdp": 8})
@pytest.mark.parametrize("workers", [1, 3])
@pytest.mark.parametrize("attach", ATTACH)
def test_replayed_storm(suricata, cleanup, tmp_path, attach, workers):
    """VLANs, fragments and forged segments behind a ring that lags."""
    # Fragments can reach another worker than their flow, and race with it.
    packets = storms.storm(5, flows=15, steps=2500, rate=0.004, fragments=workers == 1)
    capture = pcap.write(tmp_path / "in.pcap", packets)
    source, host = net.Host(cleanup, CPU), net.Host(cleanup)
    link = net.add_tap(source, host, 1600)
    twins = Twins(cleanup, suricata, tmp_path, attach, host, link, 1600)
    # Each worker has its own clock for thresholds that span flows.
    rules = write_rules(tmp_path, *(rule for rule in storms.RULES if "threshold" not in rule))
    twins.start([rules], storms.SETTINGS, capture={"threads": workers})
    source.run(f"tcpreplay -q -K --pps 20000 -i {link} {capture}")
    twins.finish()

    twins.assert_same()
    twins.assert_same_end_times()
    assert twins.weir.stats()["weir"]["offload"]["skipped_packets"] > len(packets) / 5
    assert {MARKER_SID, 3, 5, 6} <= set(twins.sids())


@pytest.mark.once
@pytest.mark.parametrize(
    ("attach", "frames"), [("socket", "jumbo"), ("xdp", "jumbo"), ("socket", "merged")]
)
def test_large_frames(suricata, cleanup, tmp_path, attach, frames):
    pair = pair_on_one_cpu(cleanup, 9000 if frames == "jumbo" else 1500)
    if frames == "merged":
        for host in (pair.client, pair.server):
            host.run("ethtool -K eth0 tx on tso on gso on gro on")
    traffic = Traffic(pair, tmp_path / "www", 2 * SIZE)
    twins = Twins(cleanup, suricata, tmp_path, attach, pair.client, mtu=9000)
    ring = {"tpacket-v3": "yes", "block-size": 1 << 17, "ring-size": 8192}
    twins.start(settings={"capture.disable-offloading": "no"}, capture=ring)
    skipped = twins.skipped(traffic.http, "skipped_bytes")
    counters = twins.weir.status()["counters"]
    twins.finish()

    twins.assert_same()
    assert MARKER_SID in twins.sids()
    assert skipped > SIZE
    assert counters["skipped_bytes"] / counters["skipped_depth"] > 5000


@pytest.mark.once(runmode={"workers": 7, "autofp": 8})
@pytest.mark.parametrize("runmode", ["workers", "autofp"])
def test_directions_on_different_cpus(suricata, cleanup, tmp_path, runmode):
    pair = net.Pair(cleanup)
    pair.client.cpu, pair.server.cpu = CPU, net.CPUS[-1]
    traffic = Traffic(pair, tmp_path / "www", SIZE)
    pair.limit("300mbit")
    twins = Twins(cleanup, suricata, tmp_path, "socket", pair.client)
    twins.start(settings={"runmode": runmode}, capture={"threads": 2})
    skipped = twins.skipped(lambda: [traffic.http() for _ in range(3)])
    twins.finish()

    def whatever_the_order(record):
        """Two sockets may get packets of the two directions in different orders.

        That moves an alert's counts, how much was acknowledged when the depth was reached, and
        which segments count as retransmitted.
        """
        record.get("metadata", {}).get("flowints", {}).pop("tcp.retransmission.count", None)
        record.get("http", {}).pop("length", None)
        record.get("fileinfo", {}).pop("size", None)
        return timeless(record | {"flow": {}} if record["event_type"] == "alert" else record)

    twins.assert_same(keep=whatever_the_order)
    assert twins.sids().count(MARKER_SID) >= 6
    assert skipped > 20000


def test_ring_that_drops_loses_no_later_alert(suricata, cleanup, tmp_path):
    pair = pair_on_one_cpu(cleanup)
    twins = Twins(cleanup, suricata, tmp_path, "socket", pair.client)
    stage = Stage(Traffic(pair, tmp_path / "www", SIZE), twins, None)
    sensor = twins.weir
    rule = 'alert tcp any any -> any any (msg:"t"; content:"hit"; pcre:"/never/"; sid:1;)'
    ring = {"threads": 1, "ring-size": 1100, "tpacket-v3": "no"}
    twins.start([write_rules(tmp_path, rule)], capture=ring)
    with stage.connection(21000) as (_, send):
        for at in range(0, 5 * MB, 100_000):
            send(stage.traffic.binary[at : at + 100_000])
            time.sleep(0.01)
        sensor.process.send_signal(signal.SIGSTOP)
        send(b"hit " * MB)
        time.sleep(0.5)
        sensor.process.send_signal(signal.SIGCONT)
        sensor.drain()
        before = sensor.counter()
        for at in range(0, 10 * MB, 100_000):
            send(stage.traffic.binary[at : at + 100_000])
            time.sleep(0.01)
        send(MARKER)
    sensor.finish()

    assert sensor.stats()["capture"]["kernel_drops"] > 500
    assert sensor.stats()["weir"]["offload"]["skipped_packets"] > before + 1000
    assert MARKER_SID in twins.sids()
    assert twins.records(sensor, "flow", 21000)[0]["tcp"]["state"] == "closed"
