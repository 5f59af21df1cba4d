"""Suricata as the IPS of a gateway, over NFQUEUE."""

import random
import socket
import ssl
import subprocess
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial

import pytest
from ips import (
    AUTOFP,
    EXTENSION_HEADERS,
    RULES,
    SMALL,
    WORKERS,
    Datagrams,
    Ips,
    transfer_at_once,
    unread,
)

from lab import ROOT, WEIR, net
from lab.gateway import FORWARD, LAN
from lab.net import SERVER, SERVER6, wait_for
from lab.packets import Flow
from lab.sensor import timeless
from lab.series import on
from lab.suricata import TWO_WORKERS, write_rules
from lab.traffic import MB, Traffic
from weir import eve

WORDS = [b"DROP-THIS", b"NOTE-THIS", b"SWAP-THIS", b"RATE-THIS", b"DENY-THIS", b"EXTENDED"]
TEREDO_PORT = 3544


@pytest.fixture
def ips(cleanup, suricata, tmp_path):
    return Ips(cleanup, suricata, tmp_path)


def send_rounds(streams, rounds, wait):
    """The same datagrams at each call."""
    chance = random.Random(1)
    for turn in range(rounds):
        for number, stream in enumerate(streams):
            # With several workers, the count of a rate_filter is certain only within one flow.
            words = [word for word in WORDS if not number or word != b"RATE-THIS"]
            # A chain of IPv6 headers holds every flow, so those come once flows are handed over.
            if turn < rounds * 3 // 4:
                words.remove(b"EXTENDED")
            stream.send(
                *(chance.choice(words) if chance.random() < 0.02 else b"" for _ in range(10))
            )
        wait()
    streams[0].send(b"EXTENDED", b"PASS-THIS DROP-THIS")


def play(ips, flows, rounds, address=SERVER, target=None):
    """Returns what each flow delivered."""
    streams = [Datagrams(ips, number, address, target) for number in range(flows)]
    send_rounds(streams, rounds, lambda: wait_for("room", lambda: ips.gateway.waiting() < 20))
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
    # The stated exception, for a packet that the kernel cannot tie to its flow.
    if kept.get("alert", {}).get("signature", "").endswith("only padding"):
        del kept["flow"]
    return kept


REPEAT = {"nfq": {"mode": "repeat", "repeat-mark": 1, "repeat-mask": 3}}
SETUPS = {
    "workers": {},
    "autofp-ipv6": {"options": AUTOFP, "flows": 200, "rounds": 8, "address": SERVER6},
    "batchcount-own-traffic": {
        "settings": {"nfq": {"batchcount": 20}},
        "address": LAN,
        "firewall": ["-A INPUT -p udp -j NFQUEUE"],
    },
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
    # Balancing goes by address, with a seed from the boot, so two flows get a queue by name.
    "two-queues-and-nat": {
        "options": "-q 4:5 --runmode workers",
        "firewall": [
            f"{FORWARD} --queue-num 4 -p udp --dport 20000",
            f"{FORWARD} --queue-num 5 -p udp --dport 20001",
            f"{FORWARD} --queue-balance 4:5",
            "-t nat -A POSTROUTING -j MASQUERADE",
        ],
    },
}
FULL_ONLY = ("workers", "ipv6")


@pytest.mark.once(
    setup={
        "autofp-ipv6": 8,
        "batchcount-own-traffic": 7,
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
    target = ips.gateway.router if own.get("address") == LAN else None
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
    harmless = {b"", b"EXTENDED", b"NOTE-THIS", b"SWAP-DONE", b"PASS-THIS DROP-THIS"}
    assert {*words} - {b"RATE-THIS"} == harmless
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


LATE_RULES = [
    # The header of a record with 777 bytes.
    'drop tcp any 9443 -> any any (content:"|17 03 03 03 1a|"; depth:5; sid:10;)',
    'drop udp any 443 -> any any (flow:established; content:"*"; offset:500; depth:1; sid:11;)',
]
# What the second matches, to the firewall. The UDP payload starts at byte 28.
QUIC_MATCH = "-p udp --sport 443 -m u32 --u32 525&0xff=0x2a"
TRANSFERS = {
    # By default, no rule sees encrypted payload.
    "app-layer.protocols.tls.encryption-handling": "full",
    # Suricata's QUIC parser fails on one short packet in thousands.
    "app-layer.error-policy": "ignore",
}


def repeat_until_skipped(sensor, counter, transfer):
    """A Suricata that is kept waiting hands over late. Returns the last transfer's result."""
    results = []

    def skipped():
        before = sensor.counter(counter)
        results.append(transfer(len(results)))
        return not sensor.has_weir or sensor.counter(counter) > before + 200

    wait_for(counter, skipped)
    return results[-1]


def dropped_by(ips, sid):
    return [drop for drop in ips.drops() if drop.get("alert", {}).get("signature_id") == sid]


def http_with_a_late_match(ips, traffic):
    """What the client gets of the body."""
    with ips.socket(ips.gateway.client, SERVER, socket.SOCK_STREAM) as client:
        client.connect((SERVER, 80))
        client.send(b"GET /bad.bin HTTP/1.1\r\nHost: files.example\r\n\r\n")
        port, got = client.getsockname()[1], bytearray()
        while len(got) < traffic.size - 1460:
            got += client.recv(MB)
        wait_for("the drop", lambda: port in [one["dest_port"] for one in dropped_by(ips, 1)])
        ips.settle()
        return (got + unread(client)).partition(b"\r\n\r\n")[2]


def tls_with_a_late_record(ips, traffic):
    """What the client gets of a download whose last record matches."""
    ours, theirs = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    ours.load_verify_locations(traffic.folder / "cert.pem")
    theirs.load_cert_chain(traffic.folder / "cert.pem", traffic.folder / "key.pem")
    client, server = ips.connect(9443)
    port = client.getsockname()[1]
    with ThreadPoolExecutor() as pool:
        accepted = pool.submit(theirs.wrap_socket, server, server_side=True)
        with (
            ours.wrap_socket(client, server_hostname="files.example") as client,
            accepted.result() as server,
        ):
            pool.submit(server.sendall, traffic.binary)
            got = bytearray()
            while len(got) < traffic.size:
                got += client.recv(MB)
            server.sendall(bytes(777))
            wait_for("the drop", lambda: port in [one["dest_port"] for one in dropped_by(ips, 10)])
            client.setblocking(False)
            with pytest.raises(ssl.SSLWantReadError):
                client.recv(MB)
    return got


def quic_with_late_matches(ips, traffic):
    """How many matching packets came to the queue, left it, and were logged as dropped."""
    router = ips.gateway.router
    # The counts are of single datagrams.
    ips.gateway.server.run("ethtool -K eth0 tx-udp-segmentation off")
    for rule in ("-F", f"-A PREROUTING {QUIC_MATCH}", f"-A POSTROUTING {QUIC_MATCH}"):
        router.run(f"iptables -t mangle {rule}")
    logged = len(dropped_by(ips, 11))

    def count(chain):
        return int(router.run(f"iptables -t mangle -vxnL {chain} 1").split()[0])

    wait_for("a match", lambda: traffic.quic() or count("PREROUTING"))
    ips.settle()
    return count("PREROUTING"), count("POSTROUTING"), len(dropped_by(ips, 11)) - logged


def many_flows_with_loss(ips, port, size=100_000):
    """200 uploads at once, over both IP versions. Every fifth ends with a match."""
    ports = range(port, port + 200)
    connections = [ips.connect(port, SERVER6 if port % 2 else SERVER) for port in ports]
    data = random.Random(1).randbytes(size)
    late = [b"DROP-THIS" if port % 5 == 0 else b"NOTE-THIS" for port in ports]
    ips.lose_segments(True)
    got = transfer_at_once(connections, [(data, word) for word in late])

    def ended():
        for delivered, (_, server) in zip(got, connections, strict=True):
            delivered += unread(server)
        dropped = {drop["dest_port"] for drop in dropped_by(ips, 1)}
        return all(port in dropped or one != data for port, one in zip(ports, got, strict=True))

    wait_for("the late parts", ended)
    ips.lose_segments(False)
    for ends in connections:
        for end in ends:
            end.close()
    assert all(delivered.startswith(data) for delivered in got)
    return ports, [bytes(delivered[len(data) :]) for delivered in got]


@on(8)
@pytest.mark.parametrize(
    "options", [WORKERS, pytest.param(AUTOFP, marks=pytest.mark.full)], ids=["workers", "autofp"]
)
def test_real_transfers_with_late_drops(cleanup, suricata, tmp_path, options):
    ips = Ips(cleanup, suricata, tmp_path, cpu=None)
    write_rules(ips.folder, *RULES, *LATE_RULES)
    ips.gateway.limit("300mbit")
    traffic = Traffic(ips.gateway, tmp_path / "www", 2 * MB)
    # Each whole segment from there on holds the word, wherever the sender cuts them.
    (traffic.folder / "bad.bin").write_bytes(traffic.binary + b"DROP-THIS " * 1000)

    def outcome(with_weir):
        sensor = ips.start(with_weir, TRANSFERS, options)
        http = repeat_until_skipped(
            sensor, "skipped_depth", lambda _: http_with_a_late_match(ips, traffic)
        )
        tls = repeat_until_skipped(
            sensor, "skipped_depth", lambda _: tls_with_a_late_record(ips, traffic)
        )
        came, left, logged = repeat_until_skipped(
            sensor, "skipped_quic", lambda _: quic_with_late_matches(ips, traffic)
        )
        assert tls == traffic.binary
        assert http.startswith(traffic.binary[:-2000])
        assert b"DROP-THIS" not in http
        assert (left, logged) == (0, came)
        ports, ends = repeat_until_skipped(
            sensor, "skipped_depth", lambda tries: many_flows_with_loss(ips, 10000 + 200 * tries)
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
    assert Counter(alert[1:] for alert in alerts) == {
        ("alert", "allowed"): 160,
        ("alert", "blocked"): 40,
        ("drop", "blocked"): 40,
    }
    assert len(protocols) == 3


def across_a_reload(ips):
    stream = Datagrams(ips).hand_over()
    found = [stream.flush(b"NEW-WORD")]
    write_rules(ips.folder, *RULES, 'drop udp any any -> any any (content:"NEW-WORD"; sid:7;)')
    ips.sensor.reload()
    found.append(stream.flush(b"NEW-WORD", b"a"))
    found.append(stream.hand_over().flush(b"a", b"NEW-WORD", b"b"))
    write_rules(ips.folder, *RULES)
    return found


def in_a_pause(ips):
    stream, sensor = Datagrams(ips, 1).hand_over(), ips.sensor
    command = [WEIR, "-c", sensor.config, "offload"]
    subprocess.run([*command, "pause"], check=sensor.has_weir, capture_output=True)
    skipped = sensor.counter()
    found = stream.flush(*[b"a"] * 100, b"DROP-THIS")
    assert sensor.counter() == skipped
    subprocess.run([*command, "resume"], check=sensor.has_weir, capture_output=True)
    return found


def with_a_rule_that_drops_for_a_checksum(ips):
    """The kernel does not check UDP's sums, so that rule must see every packet to its port."""
    skipped, stream = ips.sensor.counter(), Datagrams(ips, 99)
    found = [len(stream.flush(*[b""] * 50)) for _ in range(5)]
    assert ips.sensor.counter() == skipped
    return found


def with_a_full_queue(ips):
    """What arrives while Suricata is stopped, and what after."""
    stream = Datagrams(ips, 2).hand_over()
    ips.settle()
    with ips.stopped():
        stream.send(*[b"DROP-THIS" if count % 500 == 499 else b"a" for count in range(5000)])
        meanwhile = Counter(stream.words())
    ips.settle()
    return meanwhile, Counter(stream.flush())


def with_a_hung_worker(ips):
    """Which flows go on, and what each has delivered in the end."""
    streams = [Datagrams(ips, 10 + number).hand_over() for number in range(8)]
    ips.settle()
    with ips.hung_worker():
        for stream in streams[:4]:
            stream.send(b"DROP-THIS", b"a")
        # A flow without a match goes on until its next heartbeat.
        time.sleep(1)
        for stream in streams[4:]:
            stream.send(b"a", b"a")
        ips.sensor.drain()
        meanwhile = [stream.words() for stream in streams]
    return meanwhile, [stream.flush() for stream in streams]


def behind_a_flow_drop_that_the_kernel_cannot_foresee(ips):
    """It cannot tie the request to its flow. Returns what follows it, and how much was logged."""
    client, server = ips.connect(9000, SERVER6)
    server.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def download(_):
        for _ in range(20):
            transfer_at_once([(server, client)], [(bytes(20_000), b"")])

    repeat_until_skipped(ips.sensor, "skipped_depth", download)
    ips.settle()
    for header in EXTENSION_HEADERS:
        client.setsockopt(*header)
    with ips.stopped():
        client.send(b"DROP-THIS")
        for _ in range(5):
            server.send(bytes(1400))
    ips.settle()
    logged = {drop["drop"]["tcpseq"] for drop in ips.drops() if drop["src_port"] == 9000}
    return unread(client), unread(server), len(logged)


def after_sigkill(ips):
    stream = Datagrams(ips, 3).hand_over()
    net.kill(ips.sensor.process)
    stream.send(*[b"a"] * 100)
    ips.gateway.firewall(f"{FORWARD} --queue-bypass")
    return stream.flush(b"DROP-THIS")


EVENTS = [
    across_a_reload,
    in_a_pause,
    with_a_rule_that_drops_for_a_checksum,
    with_a_full_queue,
    with_a_hung_worker,
    behind_a_flow_drop_that_the_kernel_cannot_foresee,
    after_sigkill,
]


@pytest.mark.once(options={WORKERS: 8, AUTOFP: 7})
@pytest.mark.parametrize(
    ("options", "fail_open"), [(WORKERS, "yes"), (AUTOFP, "no")], ids=["workers", "autofp"]
)
def test_the_same_traffic_through_events(suricata, tmp_path, options, fail_open):
    settings = TWO_WORKERS | {"nfq": {"fail-open": fail_open}}

    def outcome(with_weir):
        with ExitStack() as cleanup:
            ips = Ips(cleanup, suricata, tmp_path)
            ips.start(with_weir, settings, options)
            return {event: event(ips) for event in EVENTS}

    stock, ours = outcome(False), outcome(True)

    assert ours == stock
    assert ours[across_a_reload] == [[b"NEW-WORD"], [b"a"], [b"a", b"b"]]
    assert ours[in_a_pause] == [b"a"] * 100
    overflow = {b"a": 902, b"DROP-THIS": 2} if fail_open == "yes" else {}
    assert ours[with_a_full_queue] == (overflow, {b"a": 4088})
    assert [] in ours[with_a_hung_worker][0]
    assert any(ours[with_a_hung_worker][0]) == (options == AUTOFP)
    assert ours[behind_a_flow_drop_that_the_kernel_cannot_foresee] == (b"", b"", 5)
    assert ours[after_sigkill] == [b"DROP-THIS"]


def has_delivered_all(stream, numbers):
    numbers += [int(datagram[2:8]) for datagram in stream.arrived()]
    return len(numbers) >= stream.count


@on(8)
def test_a_hung_worker_reorders_no_flow_of_the_other(ips):
    """So many flows that some share a bucket of any table, whatever its seed."""
    sensor = ips.start(settings=TWO_WORKERS, options=AUTOFP)
    streams = [Datagrams(ips, 100 + number) for number in range(400)]

    def all_are_skipped():
        before = sensor.counter()
        for stream in streams:
            stream.send(b"", b"")
        ips.settle()
        return sensor.counter() - before > 1.8 * len(streams)

    wait_for("the hand-overs", all_are_skipped)
    with ips.hung_worker():
        for words in ([b"NOTE-THIS"], [b"", b"NOTE-THIS"]):
            for stream in streams:
                stream.send(*words)
        sensor.drain()
    for stream in streams:
        numbers = []
        wait_for("the rest", partial(has_delivered_all, stream, numbers))
        assert numbers == list(range(stream.count))


def fragments():
    """Three each, since the workers get them in turn."""
    return [b"x" * 3500] * 2


def teredo():
    """The inner flow picks a worker, for which the outer packet waits."""
    flows = [Flow((port, 9), ("2001:db8::a", "2001:db8::b")) for port in range(1000, 1016)]
    for flow in flows:
        flow.datagram(0, b"inner")
    return [flow.packets[0][1][14:] for flow in flows]


@pytest.mark.once(strays={fragments: 7, teredo: 8})
@pytest.mark.parametrize("strays", [fragments, teredo])
def test_a_packet_on_a_hung_worker_does_not_reorder_the_rest_of_its_flow(ips, strays):
    sensor = ips.start(settings=TWO_WORKERS, options=AUTOFP)
    stream, skipped = Datagrams(ips, TEREDO_PORT - 20000), 0
    for worker in ("W#01", "W#02"):
        first, before = stream.hand_over().count, sensor.counter()
        with sensor.hung_thread(worker):
            for data in strays():
                stream.sender.sendto(data, stream.target)
            # Each may take a round of its own to arm the flow.
            for word in [b""] * 10 + [b"NOTE-THIS"]:
                stream.send(word)
                sensor.drain()
        ips.settle()
        sensor.drain()
        skipped += sensor.counter() - before
        numbers = [int(one[2:8]) for one in stream.arrived() if one.startswith(b"\xf0")]
        assert numbers == list(range(first, stream.count))
    assert skipped > 2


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
    (queue, *_) = (
        port["counters"]
        for port in sensor.status()["interfaces"]
        if port["counters"]["would_skip_packets"]
    )
    assert queue["seen_packets"] > queue["would_skip_packets"]
    assert queue["kept_start"] > 0
    assert sensor.counter() == sensor.counter("would_lose_alerts") == 0


@pytest.mark.once(setting={"weir.offload.inline": 8, "weir.offload.mode": 7})
@pytest.mark.parametrize("setting", ["weir.offload.inline", "weir.offload.mode"])
def test_standing_aside(ips, setting):
    value, reason = ("no", setting) if "inline" in setting else ("packet", "packet mode")
    status = ips.start(settings={setting: value}).status()

    assert (status["active"], status["reason_code"]) == (False, "ips-mode")
    assert reason in status["reason"]
    assert sum(b"DROP-THIS" in datagram for datagram in play(ips, 1, 20)[0]) == 1
