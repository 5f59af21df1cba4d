"""Which packets a ban drops, at each place where the program can be attached."""

import fcntl
import ipaddress
import json
import os
import random
import socket
import struct
import time

import pytest

from lab import WEIR, net, vm
from lab.wire import (
    FIRST,
    GRE,
    ICMP,
    ICMPV6,
    LATER,
    TCP,
    UDP,
    Wire,
    ban_briefly,
    frame,
    packet,
    ports,
)

HOOKS = {"auto": "tc", "native": "xdp-native", "generic": "xdp-generic", "tc": "tc"}
V4, V6 = "192.0.2.7", "2001:db8:bad::7"


@pytest.fixture(params=HOOKS)
def hooked(request, cleanup, tmp_path):
    wire = Wire(cleanup, tmp_path, {"ban.attach": request.param})
    wire.node.weir("ban", "restore")
    assert wire.node.json("ban", "status")[0]["interfaces"] == [
        {"name": "eth0", "attach": HOOKS[request.param]}
    ]
    return wire


def check(wire, cases):
    frames = [one if one[0] == 2 else frame(one) for one, _ in cases.values()]
    assert dict(zip(cases, wire.passing(frames), strict=True)) == {
        name: passes for name, (_, passes) in cases.items()
    }


def test_a_ban_of_all_ports(hooked):
    hooked.node.weir("ban", "add", f"::ffff:{V4}", V6, "fe80::bad")
    solicitation, query = bytes([135]) + bytes(23), bytes([130]) + bytes(23)
    cases = {
        "tcp": (packet(V4), False),
        "next address": (packet("192.0.2.8"), True),
        "gre": (packet(V4, GRE), False),
        "later fragment": (packet(V4, fragment=LATER), False),
        "one tag": (frame(packet(V4), [5]), False),
        "three tags": (frame(packet(V4), [5, 0, 7]), False),
        "tags, not banned": (frame(packet("192.0.2.8"), [5, 6]), True),
        "mapped, in IPv6": (packet(f"::ffff:{V4}"), False),
        "compatible address": (packet(f"::{V4}"), True),
        "IPv6": (packet(V6), False),
        "IPv6, next address": (packet("2001:db8:bad::8"), True),
        "IPv6, two tags": (frame(packet(V6), [5, 6]), False),
        "IPv6, later fragment": (packet(V6, fragment=LATER), False),
        "ping": (packet(V6, ICMPV6, bytes([128]) + bytes(7)), False),
        "solicitation": (packet(V6, ICMPV6, solicitation, hops=255), True),
        "routed solicitation": (packet(V6, ICMPV6, solicitation, hops=254), False),
        "listener query": (packet("fe80::bad", ICMPV6, query, headers=[(0, 8)], hops=1), True),
        "query from afar": (packet(V6, ICMPV6, query, headers=[(0, 8)], hops=1), False),
        "arp": (frame(packet(V4)).replace(b"\x08\x00", b"\x08\x06", 1), True),
    }
    check(hooked, cases)
    assert [ban["drops"] for ban in hooked.node.json("ban", "list")] == [6, 6, 0]


def test_a_ban_of_some_ports(hooked):
    hooked.node.weir("ban", "add", V4, V6, "--ports", "ssh,1000:2000", "--protocols", "tcp")
    chain = [(0, 8), (60, 1200), (43, 24), (51, 16)]
    cases = {
        "options": (packet(V4, options=40), False),
        "options, other port": (packet(V4, TCP, ports(80), options=40), True),
        "headers": (packet(V6, headers=chain), False),
        "headers, other port": (packet(V6, TCP, ports(80), headers=chain), True),
        "too many headers": (packet(V6, TCP, ports(80), headers=[(60, 8)] * 13), False),
        "too many, not banned": (packet("2001:db8:bad::8", headers=[(60, 8)] * 13), True),
        "ping": (packet(V4, ICMP), True),
    }
    for source in (V4, V6):
        for port, passes in {21: 1, 22: 0, 23: 1, 999: 1, 1000: 0, 2000: 0, 2001: 1}.items():
            cases[source, port] = (packet(source, TCP, ports(port)), passes)
        cases[source, "udp"] = (packet(source, UDP), True)
        cases[source, "first"] = (packet(source, fragment=FIRST), False)
        cases[source, "first, other"] = (packet(source, TCP, ports(80), fragment=FIRST), True)
        cases[source, "later"] = (packet(source, fragment=LATER), True)
        cases[source, "hidden port"] = (packet(source, TCP, b"", fragment=FIRST), False)
    check(hooked, cases)


@pytest.mark.parametrize("attach", HOOKS)
def test_jumbo_frames_with_the_port_far_inside(cleanup, tmp_path, attach):
    wire = Wire(cleanup, tmp_path, {"ban.attach": attach}, mtu=9000)
    wire.node.weir("ban", "add", V6, "--ports", "22")
    far = [(60, 2048)] * 4
    assert not wire.passes(V6, headers=far)
    assert wire.passes(V6, TCP, ports(80), headers=far)


def random_prefix(rng, near):
    base = ipaddress.ip_address(rng.choice(near)) + rng.getrandbits(rng.choice([2, 6, 12]))
    cut = rng.choice([0, 0, 0, 1, 3, 4, 7, 8, 9])
    return ipaddress.ip_network((base, base.max_prefixlen - cut), strict=False)


@pytest.mark.parametrize(
    "seed", [1, *(pytest.param(seed, marks=pytest.mark.full) for seed in range(2, 30))]
)
def test_against_a_plain_model(wire, seed):
    rng, near = random.Random(seed), ["100.64.0.0", "2001:db8:1::"]
    scopes = [(None, None), ("22", None), ("20:30,80", "tcp"), (None, "udp"), (None, "icmp")]
    bans, allowed = {}, set()

    def drops(source, protocol, port):
        ranges = {None: range(65536), "22": [22], "20:30,80": [*range(20, 31), 80]}
        protocols = {"tcp": [TCP], "udp": [UDP], "icmp": [ICMP], None: [TCP, UDP]}
        return not any(source in prefix for prefix in allowed) and any(
            source in prefix
            and (
                scope == (None, None)
                or (protocol in protocols[scope[1]] and port in ranges[scope[0]])
            )
            for (prefix, _), scope in bans.items()
        )

    for _ in range(8):
        fresh = {
            (random_prefix(rng, near), rng.choice("abc")): rng.choice(scopes) for _ in range(25)
        }
        fresh = {
            key: scope
            for key, scope in fresh.items()
            if not any(
                key[0].version == prefix.version and key[0].subnet_of(prefix) for prefix in allowed
            )
        }
        lines = [
            json.dumps(
                {
                    "address": str(prefix),
                    "jail": jail,
                    "ports": scope[0],
                    "protocols": scope[1],
                    "expires": time.time() + rng.randint(600, 900),
                }
            )
            for (prefix, jail), scope in fresh.items()
        ]
        wire.node.weir("ban", "add", "-", stdin="\n".join(lines))
        bans |= fresh

        jail, action = rng.choice("abc"), rng.choice(["del", "del", "flush", "allow", "reboot"])
        own = [key for key in bans if key[1] == jail]
        gone = {"del": own[::2], "flush": own}.get(action, [])
        if action == "allow":
            allowed.add(prefix := random_prefix(rng, near))
            wire.node.weir("ban", "allow", prefix)
        elif action == "reboot":
            wire.node.reboot()
            wire.node.weir("ban", "restore")
        elif gone:
            wire.node.weir(
                "ban", action, "--jail", jail, *(key[0] for key in gone if action == "del")
            )
        for key in gone:
            del bans[key]

        probes = [
            (
                random_prefix(rng, near)[-1],
                rng.choice([TCP, UDP, ICMP]),
                rng.choice([22, 25, 80, 81]),
            )
            for _ in range(300)
        ]
        frames = [frame(packet(source, protocol, ports(port))) for source, protocol, port in probes]
        expected = [not drops(*probe) for probe in probes]
        assert wire.passing(frames) == expected
        assert len(set(expected)) == 2
    listed = {
        (ipaddress.ip_network(ban["address"]), ban["jail"]) for ban in wire.node.json("ban", "list")
    }
    assert listed == set(bans)


def test_the_kernel_ends_a_ban_with_no_process_running(wire):
    wire.node.weir("ban", "add", "192.0.2.0/24", "--ports", "80", "--jail", "web")
    assert wire.passes(V4)
    ends = float(ban_briefly(wire.node, V4, "1.5s")["expires"][0])
    net.wait_for("the end", lambda: wire.passes(V4))
    assert time.time() >= ends - 0.01
    assert not wire.passes(V4, TCP, ports(80))

    wire.node.weir("ban", "del", V4, "--if-exists")
    expiry = wire.node.records()[-1]["alert"]["metadata"]
    assert (expiry["weir_event"], expiry["address"]) == (["expire"], [V4])
    assert wire.node.json("ban", "status")[0]["counters"]["bans"] == 1


def test_a_published_container_port_and_an_open_connection(wire, cleanup):
    container = net.Host(cleanup)
    net.connect(wire.server, "docker0", container, "eth0")
    wire.server.run("ip addr add 172.17.0.1/16 dev docker0")
    container.run("ip addr add 172.17.0.2/16 dev eth0")
    container.run("ip route add default via 172.17.0.1")
    wire.server.set("ipv4/ip_forward", 1)
    rule = "type nat hook prerouting priority -100; tcp dport 8080 dnat to 172.17.0.2:80;"
    wire.server.run("nft -f -", f"table ip docker {{ chain published {{ {rule} }}; }}")
    with container.inside():
        service = cleanup.enter_context(socket.create_server(("", 80)))
    with wire.client.inside():
        client = cleanup.enter_context(socket.create_connection((net.SERVER, 8080), 30))
    served = cleanup.enter_context(service.accept()[0])

    wire.node.weir("ban", "add", net.CLIENT, "--ports", "8080")
    client.send(b"more")
    assert not net.reaches(wire.client, net.SERVER, 8080)
    with pytest.raises(BlockingIOError):
        served.recv(4, socket.MSG_DONTWAIT)
    net.wait_for("SSH", lambda: net.reaches(wire.client, net.SERVER, 22))

    wire.node.weir("ban", "del", net.CLIENT)
    served.settimeout(30)
    assert served.recv(4) == b"more"


def test_neighbour_discovery_survives_a_ban_of_the_link(wire):
    wire.node.weir("ban", "add", "2001:db8::/64", "fe80::/10", "--force")
    assert not net.reaches(wire.client, net.SERVER6)
    net.wait_for(
        "a neighbour", lambda: "REACHABLE" in wire.client.run(f"ip neigh show {net.SERVER6}")
    )
    assert not net.reaches(wire.server, net.CLIENT6)
    assert wire.passes(net.SERVER6)


def test_a_link_without_ethernet_headers(cleanup, tmp_path):
    wire = Wire(cleanup, tmp_path, {"ban.interfaces": "tun0"})
    with wire.server.inside():
        tun = os.open("/dev/net/tun", os.O_RDWR)
        cleanup.callback(os.close, tun)
        fcntl.ioctl(tun, 0x400454CA, struct.pack("16sH", b"tun0", 0x1001))  # TUNSETIFF, no prefix
    wire.server.run("ip link set tun0 up")
    wire.node.weir("ban", "add", V4, V6, "--ports", "22")
    for source in (V4, V6, "192.0.2.8"):
        for port in (22, 22, 80):
            os.write(tun, packet(source, TCP, ports(port)))

    assert wire.node.json("ban", "status")[0]["interfaces"] == [{"name": "tun0", "attach": "tc"}]
    assert [ban["drops"] for ban in wire.node.json("ban", "list")] == [2, 2]


def test_on_debian_12_kernel(tmp_path):
    """Both programs pass its verifier. Its tc is in modules, which the test machine lacks."""
    script = """
    ip link set lo up
    ip addr add 192.0.2.1/24 dev lo
    mkdir -p /etc/weir
    echo "weir.ban.interfaces: lo" >/etc/weir/weir.yaml
    weir ban add 192.0.2.7 --protocols icmp || WEIR_DEBUG=1 weir ban restore
    ping -c 1 -W 1 192.0.2.7 >/dev/null || echo stopped
    ping -c 1 -W 9 192.0.2.8 >/dev/null && echo passed
    weir ban status
    weir ban detach && ping -c 1 -W 9 192.0.2.7 >/dev/null && echo detached
    """
    console = vm.run(tmp_path, script, [WEIR])
    expected = ["stopped", "passed", "1 packets dropped", "xdp-generic", "detached"]
    assert [text for text in expected if text not in console] == [], console[-4000:]
