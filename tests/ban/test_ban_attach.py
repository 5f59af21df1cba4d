"""Where the program goes: a ban blocks on each kind of host, or weir says why it does not."""

import copy
import ctypes
import json
import os
import re
import shutil
import sqlite3
import struct
from contextlib import closing, suppress
from pathlib import Path

import pytest

from lab import ROOT, WEIR, net, vm
from lab.net import CLIENT, SERVER
from lab.node import SANITIZED, Node
from lab.sensor import Sensor
from lab.suricata import Suricata
from lab.wire import Wire, attached

GUEST = "203.0.113.50"
ALL = "protocol all u32 match u32 0 0"
FOREIGN_XDP = f"obj {ROOT}/build/bpf/drop.o sec xdp"
PAIR = [
    {"interface": "wan0", "copy-mode": "ips", "copy-iface": "lan0", "cluster-id": 71, "threads": 1},
    {"interface": "lan0", "copy-mode": "ips", "copy-iface": "wan0", "cluster-id": 72, "threads": 1},
]
AF_PACKET = f"af-packet: {json.dumps(PAIR)}\n"
needs_tcx = pytest.mark.skipif(not net.HAS_TCX, reason="tcx needs Linux 6.6")


def doctor(node, *options):
    """The sanitized program has no Python commands beside it."""
    plain = copy.copy(node)
    plain.program = WEIR
    return next(one for one in plain.json("doctor", *options) if one["check"] == "bans")


def assert_blocks(node, client, server=SERVER):
    assert not net.reaches(client, server)
    node.weir("ban", "status")
    node.weir("ban", "check", CLIENT)
    assert node.json("ban", "list")[0]["drops"]


def assert_admits(node, why):
    for words in (["status"], ["check", CLIENT]):
        done = node.ask("ban", *words)
        assert (done.returncode, why in done.stderr) == (1, True), done.stderr
    finding = doctor(node)
    assert (finding["level"], why in finding["text"]) == ("broken", True), finding


def wait_until_reached(client, server=SERVER):
    net.wait_for("an answer", lambda: net.reaches(client, server), 20)


def add_shaper(host):
    """As sqm-scripts and wondershaper do it."""
    host.run("ip link add ifb9 up type ifb")
    host.run("tc qdisc add dev eth0 handle ffff: ingress")
    host.run(
        f"tc filter add dev eth0 parent ffff: prio 1 {ALL} action mirred egress redirect dev ifb9"
    )


def add_first_program(cleanup, host):
    """A tcx program that accepts every packet, so that no later one runs."""
    code = ctypes.create_string_buffer(struct.pack("<B7xB7x", 0xB7, 0x95))  # return 0
    licence = ctypes.create_string_buffer(b"GPL")
    program = net.bpf(5, "IIQQ", 3, 2, ctypes.addressof(code), ctypes.addressof(licence))[0]
    cleanup.callback(os.close, program)
    with host.inside():
        link = net.bpf(28, "IIII", program, host.index("eth0"), net.TCX_INGRESS, 1 << 3)[0]
    cleanup.callback(os.close, link)


def test_auto_leaves_a_virtual_link_its_offloads(wire):
    for host in (wire.client, wire.server):
        host.run("ethtool -K eth0 tx on tso on gso on gro on")
    before = [host.run("ethtool -k eth0") for host in (wire.client, wire.server)]
    wire.node.weir("ban", "add", CLIENT)
    assert attached(wire.node) == {"eth0": "tc"}
    assert [host.run("ethtool -k eth0") for host in (wire.client, wire.server)] == before
    assert "xdp" not in wire.server.run("ip link")
    assert_blocks(wire.node, wire.client)


def test_native_insists(cleanup, tmp_path):
    wire = Wire(cleanup, tmp_path, {"ban.attach": "native"})
    wire.node.weir("ban", "add", CLIENT)
    assert attached(wire.node) == {"eth0": "xdp-native"}
    assert_blocks(wire.node, wire.client)

    wire.server.run("ip link add link eth0 name mac0 up type macvlan")
    wire.node.configure({"ban.attach": "native", "ban.interfaces": ["mac0"]})
    done = wire.node.ask("ban", "restore")
    assert (done.returncode, "cannot attach to mac0 with the driver's XDP" in done.stderr) == (
        1,
        True,
    )
    assert net.attachments(wire.server) == []
    assert_admits(wire.node, "mac0")


@pytest.mark.parametrize("was", ["native", "generic"])
def test_xdp_that_auto_once_chose_moves_to_tc(cleanup, tmp_path, was):
    wire = Wire(cleanup, tmp_path, {"ban.attach": was})
    wire.node.weir("ban", "add", CLIENT)
    store = wire.node.state_dir / "bans.db"
    with closing(sqlite3.connect(store)) as database, database:
        database.execute("UPDATE state SET attach = 0")
    wire.node.configure({"ban.attach": "auto"})
    wire.node.weir("ban", "restore")
    assert attached(wire.node) == {"eth0": "tc"}
    assert "xdp" not in wire.server.run("ip link")
    assert_blocks(wire.node, wire.client)


@needs_tcx
def test_a_process_from_before_tcx_can_take_the_program_off(wire):
    """fail2ban's `weir ban serve` outlives an upgrade. When it swaps the maps, it unpins the one
    link that it knows, and any other would go on dropping by the old maps."""
    wire.node.weir("ban", "add", CLIENT)
    (wire.node.bpffs / f"weir/ban/link-{wire.server.index('eth0')}").unlink()
    wait_until_reached(wire.client)


def test_detach_says_where_it_found_nothing(wire):
    wire.node.weir("ban", "add", CLIENT)
    assert wire.node.ask("ban", "detach").stderr == ""
    done = wire.node.ask("ban", "detach")
    assert (done.returncode, f"nothing is pinned in {wire.node.bpffs}" in done.stderr) == (0, True)


@pytest.mark.parametrize("attach", ["auto", pytest.param("tc", marks=needs_tcx)])
def test_behind_an_ingress_shaper(cleanup, tmp_path, attach):
    wire = Wire(cleanup, tmp_path, {"ban.attach": attach})
    add_shaper(wire.server)
    wait_until_reached(wire.client)
    wire.node.weir("ban", "add", CLIENT)
    assert_blocks(wire.node, wire.client)
    wire.node.weir("ban", "detach")
    wait_until_reached(wire.client)
    filters = wire.server.run("tc filter show dev eth0 ingress")
    assert ("ifb9" in filters, "weir" in filters) == (True, False)


@needs_tcx
def test_a_shaper_can_come_and_go_later(wire):
    wire.node.weir("ban", "add", CLIENT)
    add_shaper(wire.server)
    assert_blocks(wire.node, wire.client)
    wire.server.run("tc qdisc del dev eth0 ingress")
    assert_blocks(wire.node, wire.client)


@needs_tcx
def test_a_filter_that_is_put_before_weirs(cleanup, tmp_path):
    wire = Wire(cleanup, tmp_path, {"ban.attach": "tc"})
    wire.server.run("tc qdisc add dev eth0 clsact")
    wire.server.run(
        "tc filter add dev eth0 ingress prio 1 protocol arp u32 match u32 0 0 classid 1"
    )
    wire.node.weir("ban", "add", CLIENT)
    assert_blocks(wire.node, wire.client)
    wire.server.run("tc filter del dev eth0 ingress prio 1")
    wire.server.run(f"tc filter add dev eth0 ingress prio 1 {ALL} classid 1")
    wait_until_reached(wire.client)
    assert_admits(wire.node, "on eth0, another tc filter comes first")
    wire.node.weir("ban", "restore")
    assert_blocks(wire.node, wire.client)
    assert "weir" not in wire.server.run("tc filter show dev eth0 ingress")


@needs_tcx
@pytest.mark.parametrize("attach", ["auto", "tc"])
def test_a_program_that_is_put_before_weirs(cleanup, tmp_path, attach):
    wire = Wire(cleanup, tmp_path, {"ban.attach": attach})
    wire.node.weir("ban", "add", CLIENT)
    add_first_program(cleanup, wire.server)
    wait_until_reached(wire.client)
    assert_admits(wire.node, "on eth0, another tc filter comes first")
    wire.node.start()
    assert_blocks(wire.node, wire.client)
    add_first_program(cleanup, wire.server)
    net.wait_for("the daemon", lambda: not net.reaches(wire.client, SERVER), 20)


@needs_tcx
def test_generic_xdp_where_tc_cannot_come_first(wire, cleanup):
    """tcx is full, so weir has the choices that it has before Linux 6.6."""
    with suppress(OSError):
        for _ in range(100):
            add_first_program(cleanup, wire.server)
    wire.node.weir("ban", "add", CLIENT)
    assert attached(wire.node) == {"eth0": "xdp-generic"}
    assert_blocks(wire.node, wire.client)

    wire.node.configure({"ban.attach": "tc"})
    assert "another tc filter comes first" in wire.node.ask("ban", "restore").stderr
    assert_admits(wire.node, "another tc filter comes first")


class Hypervisor:
    """Its address and default route are on a bridge, which joins eth0 and the guests."""

    def __init__(self, cleanup, folder, settings):
        self.cleanup, pair = cleanup, net.Pair(cleanup)
        self.client, self.host = pair.client, pair.server
        self.host.run("ip addr flush dev eth0")
        self.host.run("ip link add br0 up type bridge")
        self.host.run("ip link set eth0 master br0")
        self.host.run(f"ip addr add {SERVER}/24 dev br0")
        self.host.run("ip route replace default dev br0")
        self.node = Node(self.host, folder, settings, SANITIZED)

    def plug(self, port, address):
        other = net.Host(self.cleanup)
        net.connect(self.host, port, other, "eth0")
        self.host.run(f"ip link set {port} master br0")
        other.run(f"ip addr add {address}/24 dev eth0")
        other.run("ip route add default dev eth0")
        return other


@pytest.mark.parametrize(
    "settings",
    [{}, {"ban.interfaces": ["br0"], "ban.attach": "generic"}, {"ban.attach": "native"}],
    ids=["auto", "named", "native"],
)
def test_a_guest_on_the_bridge(cleanup, tmp_path, settings):
    site = Hypervisor(cleanup, tmp_path, settings)
    guest = site.plug("vnet0", GUEST)
    wait_until_reached(site.client, GUEST)
    site.node.weir("ban", "add", CLIENT)
    assert_blocks(site.node, site.client, GUEST)
    assert not net.reaches(site.client, SERVER)
    wait_until_reached(guest)
    site.node.weir("ban", "detach")
    assert net.attachments(site.host) == []


def test_a_port_that_joins_the_bridge_later(cleanup, tmp_path):
    """The default route is on an interface above the bridge, as it is with a VLAN."""
    site = Hypervisor(cleanup, tmp_path, {"ban.attach": "auto"})
    site.host.run("ip link add link br0 name mac0 up type macvlan")
    site.host.run("ip route replace default dev mac0")
    site.plug("vnet0", GUEST)
    site.node.weir("ban", "add", CLIENT)
    assert_blocks(site.node, site.client, GUEST)

    site.host.run("ip link del eth0")
    client = site.plug("eth1", CLIENT)
    wait_until_reached(client, GUEST)
    assert_admits(site.node, "not on eth1")
    site.node.start()
    assert_blocks(site.node, client, GUEST)


class Inline:
    """Suricata forwards between wan0 and lan0, and mgmt0 has the default route."""

    def __init__(self, cleanup, folder):
        self.client, self.host, server = (net.Host(cleanup) for _ in range(3))
        for port, end, address in (("wan0", self.client, CLIENT), ("lan0", server, SERVER)):
            net.connect(self.host, port, end, "eth0", quiet=True)
            end.run(f"ip addr add {address}/24 dev eth0")
            end.run("ip route add default dev eth0")
        net.connect(self.host, "mgmt0", net.Host(cleanup), "eth0")
        self.host.run("ip route add default dev mgmt0")
        self.node = Node(self.host, folder, program=SANITIZED)

    def configure(self, settings, text=AF_PACKET):
        self.node.configure(settings)
        self.node.config.write_text(self.node.config.read_text() + text)


def test_on_a_pair_that_suricata_copies_between(cleanup, tmp_path):
    site = Inline(cleanup, tmp_path)
    node, plain = site.node, site.node.config
    sensor = Sensor(Suricata(8), site.host, tmp_path / "ips", "wan0")
    sensor.start([], None, {"af-packet": PAIR, **node.places}).ready()
    wait_until_reached(site.client)
    node.weir("ban", "add", CLIENT)
    finding = doctor(node, "--suricata", sensor.suricata.program, "--suricata-yaml", sensor.config)
    assert (finding["level"], "not enforced on wan0" in finding["text"]) == ("broken", True)

    node.config = sensor.config
    node.weir("ban", "restore")
    assert_blocks(node, site.client)
    hooks = {"mgmt0": "tc", "wan0": "xdp-generic", "lan0": "xdp-generic"}
    assert attached(node) == hooks

    # A command that knows nothing of Suricata's file must not move the program behind the copy.
    node.weir("ban", "restore", "-c", plain)
    assert_blocks(node, site.client)
    node.weir("ban", "del", CLIENT)
    wait_until_reached(site.client)


def test_a_pair_that_comes_after_the_bans(cleanup, tmp_path):
    site = Inline(cleanup, tmp_path)
    settings = {"ban.interfaces": ["wan0"]}
    site.configure(settings, "")
    site.node.weir("ban", "add", CLIENT)
    assert attached(site.node) == {"wan0": "tc"}
    site.configure(settings)
    assert_admits(site.node, "Suricata forwards wan0's packets before tc")
    site.node.weir("ban", "restore")
    assert attached(site.node) == {"wan0": "xdp-generic"}


@pytest.mark.parametrize("obstacle", ["setting", "program"])
def test_a_pair_that_cannot_have_xdp(cleanup, tmp_path, obstacle):
    site = Inline(cleanup, tmp_path)
    site.configure({"ban.attach": "tc" if obstacle == "setting" else "auto"})
    if obstacle == "program":
        site.host.run(f"ip link set lan0 xdpgeneric {FOREIGN_XDP}")
    assert (
        "Suricata forwards lan0's packets before tc" in site.node.ask("ban", "add", CLIENT).stderr
    )
    assert attached(site.node)["lan0"] == "none"
    assert_admits(site.node, "Suricata forwards lan0's packets before tc")


@pytest.mark.parametrize(
    ("text", "copied"),
    [
        ("[{interface: wan0, copy-iface: lan0}, {interface: default, copy-mode: tap}]", True),
        ("[{interface: wan0}]\naf-packet.0.copy-mode: ips\naf-packet.0.copy-iface: lan0", True),
        ("[{interface: wan0, copy-mode: none, copy-iface: lan0}]", False),
        ("[{interface: wan0, copy-mode: ips}, {copy-iface: lan0}, wan0, [wan0], ~]", False),
        ("[{interface: gone0, copy-mode: ips, copy-iface: gone1}]", False),
    ],
)
def test_copy_mode_is_read_as_suricata_reads_it(cleanup, tmp_path, text, copied):
    site = Inline(cleanup, tmp_path)
    (tmp_path / "capture.yaml").write_text(f"af-packet: {text}\n")
    site.configure({}, "include: capture.yaml\n")
    site.node.weir("ban", "add", CLIENT)
    assert attached(site.node) == {"mgmt0": "tc"} | ({"wan0": "xdp-generic"} if copied else {})
    site.node.weir("ban", "status")


def test_forwarding_that_goes_past_the_kernel(cleanup, tmp_path):
    site = Inline(cleanup, tmp_path)
    site.configure({}, f"netmap: {json.dumps(PAIR)}\n")
    site.node.weir("ban", "add", CLIENT)
    assert_admits(site.node, "Suricata forwards with netmap")


def test_one_missing_interface_does_not_turn_bans_off(cleanup, tmp_path):
    wire = Wire(cleanup, tmp_path, {"ban.interfaces": ["eth0", "ppp0"]})
    wire.node.start().weir("ban", "add", CLIENT)
    assert not net.reaches(wire.client, SERVER)
    status = wire.node.status("ban")
    assert (status["active"], status["reason"]) == (True, "there is no interface ppp0")
    assert attached(wire.node) == {"eth0": "tc", "ppp0": "none"}
    shown = wire.node.ask("status")
    assert ": on, but there is no interface ppp0\n" in shown.stdout
    assert shown.returncode == 1
    wire.node.weir("ban", "check", CLIENT)


@pytest.mark.parametrize("settings", [{}, {"ban.allow": ["192.0.2.1"]}], ids=["alone", "allow"])
def test_a_dry_run_attaches_nothing(cleanup, tmp_path, settings):
    log = tmp_path / "log"
    log.touch()
    jail = {"files": [log], "maxretry": 1, "filter": {"failregex": "bad <ADDR>"}}
    wire = Wire(cleanup, tmp_path, settings | {"jails.try": jail | {"dry-run": True}})
    node = wire.node.start()
    log.write_text(f"bad {CLIENT}\n")
    net.wait_for("the report", lambda: "would ban" in node.log)
    node.weir("reload")
    assert "dry run" in node.weir("status")
    assert doctor(node)["text"] == "no bans are stored"
    node.stop()
    assert net.attachments(wire.server) == []
    assert not (node.bpffs / "weir").exists()

    # Bans that are stored are real, whatever the jails do.
    node.weir("ban", "add", CLIENT)
    node.reboot()
    node.start()
    assert_blocks(node, wire.client)


ON_NICS = """
ip() { /bin/ip "$@"; }
look() {
    /bin/ip netns exec far ping -c 1 -W 1 $2 >/dev/null && result=reached || result=dropped
    echo "$1: $result," $(weir ban status 2>&1 | sed /^bans/d)
}
mkdir -p /etc/weir /run
ip netns add far
ip link set eth1 netns far up
ip -n far addr add 192.0.2.7/24 dev eth1
ip link set eth0 up
ip addr add 192.0.2.1/24 dev eth0
ip route add default dev eth0
/bin/ip netns exec far ping -c 1 -W 30 192.0.2.1 >/dev/null && echo linked
weir ban add 192.0.2.7
look nic 192.0.2.1

weir ban detach
ip link set eth0 mtu 9000
weir ban restore
look jumbo 192.0.2.1

/bin/tc qdisc del dev eth0 clsact
/bin/tc qdisc add dev eth0 ingress
/bin/tc filter add dev eth0 ingress prio 1 protocol all u32 match u32 0 0 classid 1
weir ban restore
look shaper 192.0.2.1

weir ban detach
/bin/tc qdisc del dev eth0 ingress
ip addr flush dev eth0
ip link set eth0 mtu 1500 down
ip link add bond1 up type bond mode active-backup
ip link set eth0 master bond1
ip link add br0 up type bridge
ip link set bond1 master br0
ip link add link br0 name vlan5 up type vlan id 5
ip addr add 198.51.100.1/24 dev vlan5
ip route add default dev vlan5
ip -n far link add link eth1 name vlan5 up type vlan id 5
ip -n far addr add 198.51.100.7/24 dev vlan5
/bin/ip netns exec far ping -c 1 -W 30 198.51.100.1 >/dev/null && echo tagged
weir ban add 198.51.100.7
look stack 198.51.100.1
"""


def test_real_nics_on_debian_12_kernel(tmp_path):
    """It has no tcx, and its virtio driver refuses XDP with jumbo frames, as cloud NICs do."""
    modules = "sch_ingress cls_bpf cls_u32 llc stp bridge garp mrp 8021q tls bonding".split()
    programs = [WEIR, *(Path(shutil.which(name)) for name in ("ip", "tc"))]
    lines = vm.run(tmp_path, ON_NICS, programs, modules, nics=2).splitlines()
    expected = [
        "linked",
        "nic: dropped, eth0 xdp-native",
        "jumbo: dropped, eth0 tc",
        "shaper: dropped, eth0 xdp-generic",
        "tagged",
        "stack: dropped, vlan5 tc bond1 xdp-native",
    ]
    assert [line for line in expected if line not in lines] == [], "\n".join(lines[-40:])


def test_the_units_capabilities_suffice(wire):
    unit = (ROOT / "dist/systemd/weir-bans.service.in").read_text()
    names = ",".join(f"+{name.lower()}" for name in re.findall(r"CAP_(\w+)", unit))
    weir = f"setpriv --bounding-set -all,{names} {WEIR} -c {wire.node.config} ban"
    wire.server.run(f"{weir} add {CLIENT}")
    assert "eth0      tc" in wire.server.run(f"{weir} status")
    assert not net.reaches(wire.client, SERVER)
    wire.server.run(f"{weir} detach")
    assert net.attachments(wire.server) == []
