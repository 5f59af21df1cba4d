"""Starting, attaching, standing aside and stopping."""

import json
import os
import random
import re
import signal
import socket
import subprocess
import time
from contextlib import ExitStack
from itertools import pairwise
from pathlib import Path

import pytest
from storms import GATE_RULES

from lab import ROOT, net, pcap
from lab.engine import Engine
from lab.packets import CLIENT, Flow
from lab.suricata import MARKER_SID, OWN_RULES, QUICK_START, Suricata, write_rules
from weir import eve

pytestmark = pytest.mark.once
PACKETS = 3000
# Suricata gets time here to open a slot, set its terms and arm it, however busy the machine is.
HAND_OVER_STEPS = (100, 200, 300)
OLD_OPTMEM_MAX = 20480  # the default before Linux 6.9


class Offload(Engine):
    """At Suricata's usual sizes, with a way to send it a flow that has a late match."""

    def start(self, attach="socket", settings=None, rules=OWN_RULES, **options):
        self.sensor.start([rules], attach, QUICK_START | (settings or {}), **options).ready()
        return self.sensor

    def send(self, port=9999, patient=True, vlans=((),)):
        flow = Flow((20000, port))
        for _ in range(PACKETS - 1):
            flow.datagram(CLIENT, b"\xf0" * 500)
        flow.datagram(CLIENT, b"WEIR-TEST-MARKER")
        for number, (_, frame) in enumerate(flow.packets):
            if patient and number in HAND_OVER_STEPS:
                self.sensor.drain()
            for tags in vlans:
                self.wire.send(pcap.tagged(frame, *tags))

    def send_frames(self, frames, pause=0):
        for frame in frames:
            self.wire.send(frame)
            if pause:
                time.sleep(pause)

    def reopen_socket(self):
        self.host.run(f"ip link set {self.link} down")
        self.sensor.wait_for_log("failed to poll")
        self.host.run(f"ip link set {self.link} up")
        self.sensor.wait_for_log("back up")

    def assert_saw_flows(self, *ports):
        flows, alerts = self.records("flow"), self.records("alert")
        totals = sorted((flow["dest_port"], flow["flow"]["pkts_toserver"]) for flow in flows)
        assert totals == [(port, PACKETS) for port in ports]
        assert [alert["alert"]["signature_id"] for alert in alerts] == [MARKER_SID] * len(ports)

    def assert_offloads(self, attach):
        assert self.sensor.status()["interfaces"][0]["attach"] == attach
        self.send()
        assert self.sensor.counter() > PACKETS / 3
        self.sensor.finish()
        self.assert_saw_flows(9999)

    def assert_stands_aside(self, reason, lingers=False):
        shown = self.sensor.ask()
        assert shown.returncode == (reason != "mode is off")
        assert re.search(f"in process {self.sensor.process.pid}: off: .*{reason}", shown.stdout)
        lines = [line for line in self.sensor.log.splitlines() if " weir: " in line]
        assert len(lines) == 1
        assert re.search(f"offload is off: .*{reason}", lines[0])
        assert self.sensor.bpf_programs() == []
        self.send(patient=False)
        if lingers:
            net.wait_for("the last packet, which libpcap holds back", self.sensor.alerts)
        self.sensor.finish()
        assert "weir" not in self.sensor.stats()
        assert self.sensor.stats()["decoder"]["pkts"] == PACKETS
        assert "no Suricata" in self.sensor.ask().stderr

    @property
    def xdp(self):
        return json.loads(self.host.run(f"ip -j link show {self.link}"))[0].get("xdp")


@pytest.fixture
def site(cleanup, suricata):
    return Offload(cleanup, suricata)


@pytest.fixture
def one_site(cleanup):
    """For what does not depend on Suricata's version."""
    return Offload(cleanup, Suricata(8))


def test_status(site):
    sensor = site.start()
    site.send()
    shown = sensor.ask()

    assert shown.returncode == 0
    assert f"offload in process {sensor.process.pid}: on, exact mode" in shown.stdout
    assert re.search(rf"{site.link} +socket\n +\d\d\.\d% of all {PACKETS} packets", shown.stdout)
    assert re.search(r"\n +skipped +[1-3]\d\d\d packets", shown.stdout)
    assert f"sid {MARKER_SID}: 1" in shown.stdout


@pytest.mark.parametrize("attach", ["socket", "xdp"])
def test_daemon_that_drops_root_and_reloads(site, cleanup, attach):
    rules = write_rules(site.folder, 'alert udp any any -> any any (content:"not yet"; sid:1;)')
    pid_file = site.folder / "pid"
    settings = {"run-as.user": "nobody", "run-as.group": "nogroup", "pid-file": pid_file}
    for name in ("classification-file", "reference-config-file", "threshold-file"):
        settings[name] = "/dev/null"
    sensor = site.start(attach, settings, rules, command="{suricata} --af-packet -D")
    pid = int(pid_file.read_text())
    process = os.pidfd_open(pid)

    def stop():
        if os.path.exists(f"/proc/{pid}/task") and "Exiting" not in sensor.log:
            signal.pidfd_send_signal(process, signal.SIGTERM)

    cleanup.callback(os.close, process)
    cleanup.callback(stop)
    assert sensor.status()["pid"] == pid
    assert re.search(r"Uid:\s+65534", Path(f"/proc/{pid}/status").read_text())
    rules.write_text(f'alert udp any any -> any any (content:"WEIR-TEST"; sid:{MARKER_SID};)\n')
    signal.pidfd_send_signal(process, signal.SIGUSR2)
    sensor.wait_for_log("rule reload complete")
    site.send()
    assert sensor.counter() > PACKETS / 3
    net.wait_for("the alert", lambda: '"alert"' in sensor.eve.read_text())
    stop()
    net.wait_for("the end", lambda: "no Suricata" in sensor.ask().stderr)
    site.assert_saw_flows(9999)


@pytest.mark.parametrize(
    ("attach", "where"), [("socket", "yaml"), ("socket", "command"), ("xdp", "yaml")]
)
def test_bpf_filter_keeps_its_effect(site, attach, where):
    if where == "yaml":
        sensor = site.start(attach, capture={"bpf-filter": "not port 8888"})
    else:
        sensor = site.start(attach, command="{suricata} --af-packet not port 8888")
    site.send(8888, patient=False)
    site.assert_offloads("socket")
    assert ("bpf-filter" in sensor.log) == (attach == "xdp")


@pytest.mark.parametrize("text", ["inbound", "not outbound"])
def test_bpf_filter_on_the_direction(site, text):
    site.start(capture={"bpf-filter": text})
    flow = Flow((20000, 8888))
    flow.datagram(CLIENT, b"WEIR-TEST-MARKER")
    with site.host.inside(), socket.socket(socket.AF_PACKET, socket.SOCK_RAW) as wire:
        wire.sendto(flow.packets[0][1], (site.link, 0))
    site.assert_offloads("socket")


def test_bpf_filter_that_weir_cannot_run_stays_in_place(site):
    cpu_number = "ether[0xfffff024:4]"
    site.start(capture={"bpf-filter": f"{cpu_number} < 99999 and not port 8888"})
    site.send(8888, patient=False)
    site.assert_stands_aside("its bpf-filter stays in place")


def test_socket_that_is_reopened_gets_both_filters_again(site):
    sensor = site.start(capture={"bpf-filter": "not port 8888", "threads": 1})
    site.reopen_socket()
    sensor.ready()
    site.send(8888, patient=False)
    site.assert_offloads("socket")


@pytest.mark.parametrize("attach", ["socket", "xdp"])
def test_status_while_suricata_has_no_socket(site, attach):
    sensor = site.start(attach, capture={"threads": 2})

    def code():
        return sensor.status()["interfaces"][0]["reason_code"]

    site.host.run(f"ip link set {site.link} down")
    net.wait_for("the reason", lambda: code() == "no-socket")
    shown = sensor.ask()
    assert shown.returncode == 1
    assert ": Suricata has no socket on it" in shown.stdout
    site.host.run(f"ip link set {site.link} up")
    net.wait_for("the reason to go", lambda: code() is None)
    assert sensor.ask().returncode == 0


@pytest.mark.parametrize("room", [OLD_OPTMEM_MAX, 131072])
def test_socket_holds_the_filter_itself_where_it_has_room(one_site, room):
    one_site.host.set("core/optmem_max", room)
    one_site.start(capture={"threads": 1})
    held = max(map(int, re.findall(r",o(\d+),", one_site.host.run("ss -0Hm"))))

    assert (held > OLD_OPTMEM_MAX) == (room > OLD_OPTMEM_MAX)
    one_site.assert_offloads("socket")


def test_rules_that_load_after_the_start(site):
    sensor = site.start(settings={"detect.delayed-detect": "yes"})
    sensor.wait_for_log("rule reload complete")
    site.assert_offloads("socket")


def test_generic_xdp(one_site):
    # A macvlan has no XDP of its own.
    lower = one_site.link
    one_site.host.run(f"ip link add link {lower} name upper type macvlan mode passthru")
    one_site.host.set("ipv6/conf/upper/disable_ipv6", 1)
    one_site.host.run("ip link set upper up")
    one_site.sensor.link = "upper"
    one_site.start("xdp")
    assert "xdp-generic: its driver has no XDP" in one_site.sensor.ask().stdout
    one_site.assert_offloads("xdp-generic")


@pytest.mark.parametrize("disable", ["yes", "no"])
def test_offloading_is_disabled_before_xdp_is_attached(site, disable):
    """Some drivers refuse XDP under LRO. A veth has none, but GRO is turned off along with it."""
    site.host.run(f"ethtool -K {site.link} gro on")
    settings = {"capture.disable-offloading": disable, "logging.outputs.1.file.level": "perf"}
    sensor = site.start("xdp", settings | {"logging.default-log-level": "perf"})
    before, attached, _ = sensor.log.partition("offload is on")
    sensor.finish()

    assert attached
    assert ("disabling gro" in before) == (disable == "yes")
    assert "generic-receive-offload: on" in site.host.run(f"ethtool -k {site.link}")


@pytest.mark.parametrize("attach", ["socket", "xdp"])
def test_nothing_stays_after_sigkill(site, attach):
    sensor = site.start(attach)
    programs = set(sensor.bpf_programs())
    assert len(programs) == {"socket": 2, "xdp": 3}[attach]
    assert bool(site.xdp) == (attach == "xdp")
    sensor.process.kill()
    sensor.process.wait()

    def loaded():
        return {program["id"] for program in json.loads(site.host.run("bpftool -j prog list"))}

    net.wait_for("the programs to go", lambda: not programs & loaded(), 10)
    assert not site.xdp
    assert sensor.ask().returncode == 1
    (site.folder / "suricata.log").unlink()
    site.start(attach)
    assert len(list((site.folder / "run").iterdir())) == 3  # the new process's sockets


REAL_TRAFFIC = {
    "has an address": ["ip addr add 10.9.9.9/32 dev {link}"],
    "has an address, so": ["ip addr add 2001:db8::9/128 dev {link} nodad"],
    "has a route": ["ip route add 10.9.0.0/16 dev {link} table 7"],
    "has a route, so": [
        "ip link add other type veth",
        "ip link set other up",
        "ip route add 10.9.0.0/16 nexthop dev other nexthop dev {link}",
    ],
    "has a bridge": ["ip link add br0 type bridge", "ip link set {link} master br0"],
    "upper device up0 has an address": [
        "ip link add link {link} name up0 type macvlan",
        "ip addr add 10.9.9.9/24 dev up0",
    ],
}


@pytest.mark.parametrize("reason", REAL_TRAFFIC)
def test_mirror_is_refused_where_traffic_may_be_real(one_site, reason):
    one_site.host.set(f"ipv6/conf/{one_site.link}/disable_ipv6", 0)
    for command in REAL_TRAFFIC[reason]:
        one_site.host.run(command.format(link=one_site.link))
    sensor = one_site.start("xdp")

    assert not one_site.xdp
    assert re.search(f"mirror refused: .*{reason}", sensor.log)
    assert re.search(f"socket: mirror refused: .*{reason}", sensor.ask().stdout)


def test_mirror_ends_when_the_interface_gets_an_address(one_site):
    one_site.host.set(f"ipv6/conf/{one_site.link}/disable_ipv6", 0)
    sensor = one_site.start("xdp")
    assert one_site.xdp, "a link-local address is no reason to refuse"
    one_site.host.set(f"ipv6/conf/{one_site.link}/disable_ipv6", 1)
    one_site.host.run(f"ip addr add 10.9.9.9/24 dev {one_site.link}")
    net.wait_for("XDP to go", lambda: not one_site.xdp, 10)
    sensor.ready()
    one_site.send()
    assert sensor.counter() > PACKETS / 3


def test_mirror_needs_a_card_that_leaves_vlan_tags_in_the_frames(one_site):
    one_site.host.run(f"ethtool -K {one_site.link} rxvlan on")
    sensor = one_site.start("xdp")
    assert one_site.xdp
    assert "rx-vlan-offload: off" in one_site.host.run(f"ethtool -k {one_site.link}")
    one_site.host.run(f"ethtool -K {one_site.link} rxvlan on")
    net.wait_for("XDP to go", lambda: not one_site.xdp, 10)
    sensor.wait_for_log("mirror refused: the card hides VLAN tags")


@pytest.mark.parametrize("when", ["at the start", "later"])
def test_mirror_ends_while_gro_merges_what_xdp_saw_apart(one_site, when):
    merge = f"ethtool -K {one_site.link} gro on"
    one_site.host.run(merge)
    sensor = one_site.start("xdp", {} if when == "later" else {"capture.disable-offloading": "no"})
    assert bool(one_site.xdp) == (when == "later")
    one_site.host.run(merge)
    net.wait_for("XDP to go", lambda: not one_site.xdp, 10)
    assert "socket: mirror refused: GRO" in sensor.ready().ask().stdout
    one_site.assert_offloads("socket")


def send_through_trunk(site, txvlan):
    net.connect(site.source, "in", site.source, "trunk", quiet=True)
    net.mirror(site.source, "trunk", [site.link])
    site.source.run(f"ethtool -K {site.link} txvlan {txvlan}")
    site.wire.bind(("in", 0))


@pytest.mark.parametrize(
    ("txvlan", "tags"), [("on", [7]), ("off", [7]), ("on", [7, 9]), ("off", [7, 9])], ids=str
)
def test_mirror_ends_if_a_veths_peer_keeps_tags_out_of_the_frames(site, txvlan, tags):
    """A trunk has each packet twice. Without its outer tag, XDP takes one copy for the other."""
    send_through_trunk(site, txvlan)
    sensor = site.start("xdp", capture={"threads": 1, "ring-size": 4 * PACKETS})
    assert site.xdp

    site.send(vlans=[tags[1:], tags])
    if txvlan == "on":
        net.wait_for("XDP to go", lambda: not site.xdp, 10)
        assert re.search("socket: mirror refused: .*VLAN 7", sensor.ready().ask().stdout)
    before = sensor.counter()
    site.send(9998, vlans=[tags[1:], tags])
    assert sensor.counter() - before > PACKETS
    assert bool(site.xdp) == (txvlan == "off")
    sensor.finish()
    site.assert_saw_flows(9998, 9998, 9999, 9999)


def test_mirror_ends_if_a_vlans_tag_is_hidden_later_but_not_for_a_late_ring(site):
    send_through_trunk(site, "off")
    sensor = site.start("xdp", capture={"threads": 1})
    flow = Flow((20000, 9999))
    flow.datagram(CLIENT, b"x")
    frame = pcap.tagged(flow.packets[0][1], 7)

    with sensor.hung_thread(f"W#01-{site.link}"):
        site.wire.send(frame)
        time.sleep(3.5)
    sensor.drain()
    # The answer comes after the plugin has checked the interface again.
    assert sensor.status()["interfaces"][0]["attach"] == "xdp-native"

    site.source.run(f"ethtool -K {site.link} txvlan on")
    net.wait_for("XDP to go", lambda: site.wire.send(frame) and not site.xdp, 20)
    assert re.search("socket: mirror refused: .*VLAN 7", sensor.ready().ask().stdout)


@pytest.mark.parametrize("attach", ["socket", "xdp"])
def test_the_programs_are_far_from_the_verifiers_limit(site, attach):
    """That is a million, and one kernel may follow twice as many paths as another."""
    assert 10_000 < max(site.start(attach).verified_instructions()) < 500_000


def test_another_xdp_program_is_left_alone(site):
    site.host.run(f"ip link set {site.link} xdpgeneric obj {ROOT}/build/bpf/paper.o sec xdp")
    before = site.xdp
    site.start("xdp")
    site.assert_stands_aside("another XDP program")
    assert site.xdp == before


def outputs(*more):
    return [{"eve-log": {"enabled": "yes", "types": ["alert", "flow", "stats"]}}, *more]


OBSTACLES = {
    "pcap-log": {"outputs": outputs({"pcap-log": {"enabled": "yes", "filename": "all.pcap"}})},
    "tcp-data": {"outputs": outputs({"tcp-data": {"enabled": "yes", "type": "file"}})},
    "stream type": {
        "outputs": outputs(
            {"eve-log": {"enabled": "yes", "filename": "s.json", "types": ["stream"]}}
        )
    },
    "multi-tenancy": {
        "multi-detect": {"enabled": "yes", "selector": "direct", "default": "yes", "tenants": []}
    },
    "stream.inline": {"stream.inline": "yes"},
    "mode is off": {"weir.offload.mode": "off"},
    'mode is "fast", but must be': {"weir.offload.mode": "fast"},
    "weir.offload.miror is not a setting": {"weir.offload.miror": ["eth1"]},
}


@pytest.mark.parametrize("reason", OBSTACLES)
def test_setting_that_rules_the_offload_out(site, reason):
    site.start(settings=OBSTACLES[reason])
    site.assert_stands_aside(reason)


@pytest.mark.parametrize(("mode", "reason"), [("tap", "copy-mode tap"), ("ips", "IPS mode")])
def test_copy_modes(site, cleanup, mode, reason):
    far = net.Host(cleanup)
    links = [site.link, net.add_tap(far, site.host)]
    ports = [
        {
            "interface": one,
            "copy-mode": mode,
            "copy-iface": other,
            "cluster-id": number,
            "threads": 1,
            "ring-size": 2 * PACKETS,
        }
        for number, (one, other) in enumerate((links, links[::-1]), 1)
    ]
    site.start(settings={"af-packet": ports})
    site.assert_stands_aside(reason)
    forwarded = json.loads(far.run(f"ip -j -s link show {links[1]}"))[0]["stats64"]["rx"]
    assert forwarded["packets"] == PACKETS


def gate_frames(port):
    """A datagram that alerts only behind the other one."""
    flow = Flow((20000, port), ("2001:db8::1", "2001:db8::2"))
    flow.datagram(CLIENT, b"\xf0 behind")
    flow.datagram(CLIENT, b"open-gate")
    return [frame for _, frame in flow.packets]


def test_backlog_of_identical_datagrams_does_not_hand_a_flow_over(site):
    """Each looks like the later one for which the kernel takes its first snapshot."""
    rules = write_rules(site.folder, *GATE_RULES)
    sensor = site.start(rules=rules, capture={"threads": 1})
    # The first flow since the start, and one that has waited for long.
    for port, stall in ((1, 0), (2, 1.1)):
        same, gate = gate_frames(port)
        sensor.process.send_signal(signal.SIGSTOP)
        site.send_frames([same] * 20_000 + [gate])
        time.sleep(stall)
        sensor.process.send_signal(signal.SIGCONT)
        site.send_frames([same] * 500, pause=0.0001)
        sensor.drain()
    sensor.finish()

    assert sensor.stats()["capture"]["kernel_drops"] == 0
    assert sensor.alerts() == 2 * (1 + 500)


def test_flow_is_back_in_step_after_the_ring_dropped_much_of_it(site):
    """The plugin's count of passed packets is then far behind the kernel's."""
    rules = write_rules(site.folder, 'alert udp any any -> any any (content:"a hit"; sid:1;)')
    sensor = site.start(rules=rules, capture={"threads": 1, "ring-size": 1100, "tpacket-v3": "no"})
    flow, other = Flow((20000, 9999)), Flow((1, 1))
    other.emit_ip(CLIENT, 253, bytes(30))

    def send(count, pause=0.0002):
        for number in range(count):
            flow.datagram(CLIENT, b"\xf0 plain" if number % 20 else b"\xf0 a hit")
        site.send_frames([frame for _, frame in flow.packets[-count:]], pause)

    send(500)
    with sensor.hung_thread(f"W#01-{site.link}"):
        site.send_frames([other.packets[0][1]] * 1500)
        send(5000, pause=0)
    sensor.drain()
    for _ in range(5):
        send(100)
        sensor.drain()
    before = sensor.counter()
    send(2000)
    skipped = sensor.counter() - before
    sensor.finish()

    alerts = [record for record in eve.read([sensor.eve]) if record["event_type"] == "alert"]
    counts = [alert["flow"]["pkts_toserver"] for alert in alerts[-100:]]
    assert sensor.stats()["capture"]["kernel_drops"] > 4000
    assert {later - count for count, later in pairwise(counts)} == {20}
    assert skipped > 1500


def test_backlog_from_before_the_socket_got_its_filter(site):
    """The flow has its slot, and the plugin counts packets that the kernel never saw."""
    rules = write_rules(site.folder, *GATE_RULES)
    sensor = site.start(rules=rules, capture={"threads": 1})
    same, gate = gate_frames(1)
    with ExitStack() as worker:
        with sensor.hung_thread("weir"):
            site.reopen_socket()
            site.send_frames([same] * 100)
            sensor.drain()
            worker.enter_context(sensor.hung_thread(f"W#01-{site.link}"))
            site.send_frames([same] * 20_000 + [gate])
        sensor.ask()
        sensor.ready()
        site.send_frames([same] * 10)
    site.send_frames([same] * 5000)
    harmless = [same[:-1] + b"!"] * 100
    net.wait_for("the hand-over", lambda: site.send_frames(harmless) or sensor.counter())
    sensor.finish()

    assert sensor.stats()["capture"]["kernel_drops"] == 0
    assert sensor.alerts() == 1 + 10 + 5000


@pytest.mark.parametrize("blocks", ["no", "yes"])
def test_identical_datagrams_that_arrive_as_their_slot_opens(site, blocks):
    """If the plugin counts some that the kernel did not, it arms the flow ahead of the gate."""
    rules = write_rules(site.folder, *GATE_RULES)
    sensor = site.start(rules=rules, capture={"threads": 1, "tpacket-v3": blocks})
    rng, ports = random.Random(1), range(10_000, 10_300)
    for port in ports:
        same, gate = gate_frames(port)
        site.send_frames([same] * rng.randrange(16, 200) + [gate] + [same] * 50)
        time.sleep(rng.uniform(0, 0.01))
    harmless = [gate_frames(port)[0][:-1] + b"!" for port in ports]
    net.wait_for(
        "each flow's hand-over",
        lambda: site.send_frames(harmless) or sensor.counter("flows_handed_over") >= len(ports),
    )
    sensor.finish()

    assert sensor.stats()["capture"]["kernel_drops"] == 0
    assert sensor.alerts() == len(ports) * (1 + 50)


def test_capture_other_than_af_packet(site):
    site.start(command=f"{{suricata}} --pcap={site.link} --set pcap.0.buffer-size=50000000")
    site.assert_stands_aside("AF_PACKET", lingers=True)


def test_no_right_to_load_programs(site):
    site.start(command="setpriv --bounding-set -bpf,-sys_admin {suricata} --af-packet")
    site.assert_stands_aside("no right to load BPF")


def test_plugin_built_for_another_suricata(site):
    other = Suricata(15 - site.sensor.suricata.series)
    site.start(settings={"plugins": [other.plugin]})
    site.assert_stands_aside(f"built for Suricata {other.series}")


@pytest.mark.parametrize("mode", ["-T", "-r"])
def test_checks_touch_nothing_live(suricata, tmp_path, mode):
    config = suricata.configure(tmp_path, [OWN_RULES], {"plugins": [suricata.plugin]})
    flow = Flow((1, 2))
    flow.datagram(CLIENT, b"data")
    capture = [pcap.write(tmp_path / "in.pcap", flow.packets)] * (mode == "-r")
    command = [suricata.program, "-c", config, "-l", tmp_path, mode, *capture]
    subprocess.run(command, check=True, capture_output=True)

    assert not (tmp_path / "run").exists()
    assert " weir: " not in (tmp_path / "suricata.log").read_text()
