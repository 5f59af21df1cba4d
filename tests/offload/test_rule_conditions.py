"""Rules that no content narrows down must match as ever, and leave other packets to be skipped."""

import json
import socket
import struct
import subprocess

import pytest
import tls_flows
from conditions import (
    FAR_AWAY,
    ILL_REPUTED,
    LISTED,
    LISTED6,
    ONCE,
    alter_ipv4,
    mainly_on,
    rule,
    write_lists,
)

from lab import WEIR, net, pcap
from lab.engine import Engine
from lab.packets import CLIENT, SERVER, SYN, Flow, Tcp, checksum
from lab.suricata import QUICK_START, write_rules
from lab.verify import verify

FILLER = b"\xf0" * 200
IPV6 = ("2001:db8::1", "2001:db8:1::1")
UDP = "udp any any -> any any"
SETTINGS = {"stream.reassembly.depth": "8kb", "pcap-file.checksum-checks": "no"}
STEPS = 2400
RPC_CALL = struct.pack("!6I", 1, 0, 2, 100005, 1, 1) + FILLER

# Each of these applies to every flow, and matches some packet. The number is how often.
MATCHING = [
    ("fragbits:M;", 1),
    ("fragbits:R;", 1),
    ("fragbits:*D;", 1),
    ("fragoffset:>0;", 1),
    ("ipopts:nop;", 1),
    ("tos:32;", 1),
    ("tos:!0;", 1),
    ("id:60000;", 1),
    ("ttl:<5;", 6),
    ("ttl:2-4;", 6),
    ("ttl:!64;", 6),
    ("flags:A; window:1111;", 2),
    ("flags:A+; window:1111;", 2),
    ("flags:!P; window:1111;", 2),
    ("flags:PA,12; window:1111;", 0),
    ("flags:0;", 0),
    ("seq:205001;", None),
    ("ack:205201;", None),
    ("tcp.mss:<100;", 2),
    ('tcp.hdr; content:"|04 57|"; offset:14; depth:2;', 2),
    ('tcp.hdr; content:"|02 04 00 63|"; offset:20;', 2),
    ("udp.hdr; byte_test:2,=,85,4;", 2),
    ("ipv4.hdr; byte_test:1,<,5,8;", 4),
    ('ipv6.hdr; content:"|03|"; offset:7; depth:1;', 2),
    ('icmpv4.hdr; content:"|08|";', 0),
    ("icmp_id:7;", 0),
    ("rpc:100005,*,*;", 2),
    ("flow:stateless; sameip;", None),
    ("flow:stateless; app-layer-protocol:ssh;", None),
    ("flow:stateless; iprep:src,Bad,>,50;", None),
    ("flow:stateless; iprep:dst,Bad,>,50;", None),
    ("geoip:src,AQ;", None),
    ("geoip:dst,AQ;", None),
    ("ip.src; dataset:isset,four,type ipv4,load listed4;", None),
    ("ip.dst; dataset:isset,six,type ipv6,load listed6;", None),
    ("ip.dst; datarep:rated,>,100,type ipv4,load rated;", None),
    ('ip.src; content:"|c6 33 64|"; startswith;', None),
    ("ip.dst; dataset:set,seen,type ipv4;", None),
    ("stream_size:client,>,1000000000;", 0),
    ("stream_size:server,=,300001;", None),
    (f"stream_size:either,>,400000; {ONCE}", 3),
    ("stream_size:both,<,100000; dsize:>0;", None),
    ("flow.age:>900;", 0),
    (f"flow.age:>3; {ONCE}", 5),
    ("flow:established; flowbits:set,always; noalert;", 0),
]
MATCHING_ON_8 = [
    ("flow.bytes_toserver:>900000000;", 0),
    (f"flow.bytes_toclient:>300000; {ONCE}", 3),
    (f"flow.bytes:either,>350000; {ONCE}", 5),
    ("flow.pkts_toclient:=1500;", None),
    ("flow.pkts:toserver,1100-1103;", None),
    ("vlan.id:300;", None),
    ("tcp.wscale:>10;", 0),
]


def long_tcp(port, addresses=Flow.addresses):
    flow = Tcp((port, 9999), addresses, pace=2000).open()
    for step in range(STEPS):
        flow.ttl = 3 if flow.ipv4 and step in (1001, 1021) else 64
        flow.send(SERVER, FILLER)
        if step % 2 == 0:
            flow.windows[CLIENT] = 1111 if step == 1200 else 500
            flow.segment(CLIENT, options=b"\2\4\0\x63" * (step == 1300))
    flow.close()
    return flow


def long_udp(port, addresses=Flow.addresses):
    flow = Flow((port, 9999), addresses, pace=2000)
    # By step: a byte of the IPv4 header, and its value.
    altered = {1100: (1, 32), 1200: (6, 0x80), 1300: (6, 0x40)}
    for step in range(STEPS):
        # The first packet with a new TTL is always passed.
        flow.ttl = 3 if step in (1000, 1020) else 64
        flow.ip_id = 59999 if step == 1400 else step
        shape = {1500: "fragmented", 1600: "options"}.get(step, "") * flow.ipv4
        flow.datagram(CLIENT, {1700: FILLER[:77], 1800: RPC_CALL}.get(step, FILLER), shape)
        if flow.ipv4 and step in altered:
            alter_ipv4(flow, *altered[step])
    return flow


def short_flows():
    """Each is handed over, and one rule matches all its packets."""
    hosts = (LISTED, ILL_REPUTED, FAR_AWAY, "10.1.0.9")
    flows = [Flow((21000, 9999), ("10.1.0.9", host)) for host in hosts]
    flows += [Flow((21000, 9999), (IPV6[0], LISTED6)), Flow((21000, 9999), vlans=(300,))]
    for flow in flows:
        flow.pace = 5000
        for step in range(50):
            flow.datagram(step % 2, FILLER)
    ssh = Tcp((21000, 22), pace=5000).open()
    for data in (b"SSH-2.0-test\r\n", b"\0\0\0\x0c\x0a\x15" + bytes(10), FILLER * 15):
        ssh.stream(CLIENT, data, 200)
        ssh.stream(SERVER, data, 200)
    return [*flows, ssh]


def check(suricata, folder, flows, rules, settings=None):
    packets = sorted((packet for flow in flows for packet in flow.packets), key=lambda p: p[0])
    capture = pcap.write(folder / "in.pcap", packets)
    settings = SETTINGS | write_lists(folder) | (settings or {})
    verdict = verify(suricata, folder, capture, [write_rules(folder, *rules)], settings)
    verdict.assert_same()
    assert "error parsing signature" not in (verdict.folder / "stock-1/console").read_text()
    return verdict


def least_skipped(verdict):
    return min(verdict.summary[run]["skipped_packets"] for run in ("counters", "lagging_counters"))


def test_no_condition_ends_the_offload(suricata, tmp_path):
    cases = dict(enumerate(MATCHING + MATCHING_ON_8 * (suricata.series == 8), start=1))
    flows = [long_tcp(20000), long_tcp(20001, IPV6), long_udp(20002), long_udp(20003, IPV6)]
    flows.append(tls_flows.connection(20004, 1400 * STEPS, pace=2000))
    rules = [rule(sid, body) for sid, (body, _) in cases.items()]
    verdict = check(suricata, tmp_path, flows + short_flows(), rules)
    sids = verdict.sids()

    wrong = {
        body: sids[sid]
        for sid, (body, count) in cases.items()
        if (sids[sid] < 1 if count is None else sids[sid] != count)
    }
    assert wrong == {}
    assert least_skipped(verdict) > 0.9 * sum(len(flow.packets) for flow in flows)


@mainly_on(7)
def test_a_flowbit_is_set_again_after_it_was_unset(suricata, tmp_path):
    flow = Flow((20000, 9999), pace=1000)
    for step in range(2000):
        flow.datagram(CLIENT, {500: b"unset", 502: b"probe", 900: b"probe"}.get(step, FILLER))
    rules = [
        rule(1, "dsize:>100; flowbits:set,bit; noalert;"),
        rule(2, 'content:"unset"; flowbits:unset,bit; noalert;'),
        rule(3, 'content:"probe"; flowbits:isset,bit;'),
    ]
    verdict = check(suricata, tmp_path, [flow], rules)

    assert verdict.sids() == {3: 2}
    assert least_skipped(verdict) > 0.9 * len(flow.packets)


@mainly_on(8)
def test_a_rule_writes_the_dataset_while_a_flow_is_skipped(suricata, tmp_path):
    """In the lagging run, the kernel is past that packet long before Suricata gets to it."""
    hosts = [(f"198.51.100.{number}", "10.1.0.1") for number in range(10, 14)]
    flows = [Flow((20000, 9999), addresses, pace=500) for addresses in hosts]
    for flow in flows:
        for step in range(2000):
            flow.datagram(CLIENT, b"a Bad word" if (step, flow) == (1950, flows[2]) else FILLER)
    late = flows[0].now - 25_000
    knock = Tcp((30000, 23), hosts[0], now=late)
    knock.segment(CLIENT, flags=SYN)
    ping = Flow((0, 0), hosts[1], now=late)
    ping.emit_ip(CLIENT, 1, b"\x08\0" + checksum(b"\x08\0") + bytes(4))
    add = "ip.src; dataset:set,bad,type ipv4;"
    rules = [
        rule(1, "ip.src; dataset:isset,bad,type ipv4;", UDP),
        rule(2, f"flags:S; {add}", "tcp any any -> any 23"),
        rule(3, add, "icmp any any -> any any"),
        # Suricata writes the dataset before it finds that the second content is missing.
        rule(4, f'content:"a Bad word"; content:"no"; depth:2; {add}', UDP),
    ]
    verdict = check(suricata, tmp_path, [*flows, knock, ping], rules)

    sources = [alert["src_ip"] for alert in verdict.records("alert") if alert["proto"] == "UDP"]
    assert all(sources.count(source) > 45 for source, _ in hosts[:3])
    assert least_skipped(verdict) > 0.9 * 8000


@pytest.mark.once(attach={"socket": 7, "xdp": 8})
@pytest.mark.parametrize("attach", ["socket", "xdp"])
def test_lists_that_change_at_run_time(cleanup, suricata, attach):
    site = Engine(cleanup, suricata)
    host, path = "10.1.0.1", site.folder / "commands"
    (site.folder / "allowed").write_text(f"{host}\n")
    rules = [
        rule(1, "ip.src; dataset:isset,bad,type ipv4;"),
        rule(2, "ip.src; dataset:isnotset,good,type ipv4,load allowed;"),
        rule(3, "flow:stateless; iprep:src,Bad,>,50;"),
    ]
    settings = {"unix-command.enabled": "yes", "unix-command.filename": path}
    settings |= QUICK_START | write_lists(site.folder)
    rule_file = write_rules(site.folder, *rules)
    sensor = site.sensor.start([rule_file], attach, settings).ready()
    commands = cleanup.enter_context(socket.socket(socket.AF_UNIX))
    net.wait_for("the unix socket", lambda: commands.connect_ex(str(path)) == 0)
    answers = cleanup.enter_context(commands.makefile())
    flow = Flow((20000, 9999))

    def ask(message):
        commands.sendall(json.dumps(message).encode() + b"\n")
        assert json.loads(answers.readline())["return"] == "OK"

    def change(action, name):
        arguments = {"setname": name, "settype": "ipv4", "datavalue": host}
        ask({"command": f"dataset-{action}", "arguments": arguments})
        ask({"command": "uptime"})

    def send(count):
        for _ in range(count):
            flow.datagram(CLIENT, FILLER)
            site.wire.send(flow.packets[-1][1])

    def get_skipped():
        before = sensor.counter()
        net.wait_for("skipping", lambda: send(30) or sensor.counter() > before + 50)

    def burst():
        send(100)
        sensor.drain()

    ask({"version": "0.2"})
    for name, action, undo in [
        ("bad", "add", "remove"),
        ("good", "remove", "add"),
        ("good", "clear", "add"),
    ]:
        get_skipped()
        sensor.drain()
        send(5)  # so that the burst is not the first of its second
        sensor.drain()
        change(action, name)
        burst()
        change(undo, name)
    get_skipped()
    sensor.drain()
    (site.folder / "reputation").write_text(f"{host},1,100\n")
    # The old rules see the new reputation while the reload waits for the rest of the file.
    with sensor.stalled_reload(rule_file) as pipe:
        burst()
        pipe.write("\n".join([*rules, ""]))
    sensor.wait_for_log("rule reload complete")
    burst()
    sensor.finish()

    sids = [alert["alert"]["signature_id"] for alert in site.records("alert")]
    assert [sids.count(sid) for sid in (1, 2, 3)] == [100, 200, 200]


@mainly_on(7)
def test_explain_blames_only_what_blocks(suricata, tmp_path):
    bodies = [body for body, _ in MATCHING + MATCHING_ON_8 * (suricata.series == 8)]
    # These match most packets of a long flow, at least for a while.
    broad = [body for body in bodies if ONCE in body or body in ("ttl:!64;", "fragbits:*D;")]
    harmless = [body for body in bodies if body not in broad]
    harmless += ["flow:not_established; dsize:>0;", 'ja4.hash; content:"q13d";']
    kinds = {
        "flags:A+;": "blocks",
        "ttl:>9;": "blocks",
        "flow:stateless; xbits:isset,bad,track ip_src;": "blocks",
        "ip.src; dataset:isset,text,type string;": "blocks",
        "ip.src; dataset:isset,seen;": "gated",
        "ip.src; dataset:isnotset,four;": "gated",
        "stream_size:server,>,1000;": "gated",
    }
    bodies = [*harmless, *kinds]
    rules = write_rules(tmp_path, *(rule(sid, body) for sid, body in enumerate(bodies, start=1)))
    config = suricata.configure(tmp_path, [rules], QUICK_START | write_lists(tmp_path))
    command = [WEIR, "explain", "-c", config, "--json"]
    command += ["--suricata", suricata.program, "--plugin", suricata.plugin]
    found = map(json.loads, subprocess.check_output(command).splitlines())

    assert {bodies[item["sid"] - 1]: item["kind"] for item in found if "sid" in item} == kinds
