"""Parity on a cloud's mirror: the kernel's own VXLAN device, and replayed tunnels of each kind."""

import socket
import time
from collections import Counter
from functools import partial

import pytest
import storms
from test_tunnels import MIRROR_RULES

from lab import net, pcap
from lab.suricata import MARKER_SID, write_rules
from lab.traffic import MARKER, MB, Traffic
from lab.tunnels import IPV4_ENDS, VXLAN_PORT
from lab.twins import Twins, pair_on_one_cpu

MTU = 1700
ECHOES = 1500
SIZE = 20 * MB


def mirror_in_vxlan(host, sensor, link):
    """Send each direction of the host's eth0 to the sensor's own address, from a port of its own.

    Nothing listens there, so the sensor answers with ICMP errors.
    """
    for end, address in zip((host, sensor), IPV4_ENDS, strict=True):
        end.run(f"ip addr add {address}/24 dev {link}")
    host.run("tc qdisc add dev eth0 clsact")
    for number, hook in enumerate(("ingress", "egress"), 1):
        options = f"remote {IPV4_ENDS[1]} dstport {VXLAN_PORT} srcport 50000 60000 noudpcsum"
        host.run(f"ip link add {hook} mtu 1600 type vxlan id {number} {options}")
        host.set(f"ipv6/conf/{hook}/disable_ipv6", 1)
        host.run(f"ip link set {hook} up")
        action = f"action mirred egress mirror dev {hook}"
        host.run(f"tc filter add dev eth0 {hook} protocol all u32 match u32 0 0 {action}")
    # The first packets would wait for the answer to ARP.
    net.reaches(host, IPV4_ENDS[1])


def start_mirror(suricata, cleanup, folder, attach, workers, size, runmode="workers"):
    pair, sensor = pair_on_one_cpu(cleanup), net.Host(cleanup)
    pair.limit("80mbit")
    # The hosts would announce themselves while one sensor has started and the other not.
    for host in (pair.client, pair.server):
        host.set("ipv6/conf/eth0/disable_ipv6", 1)
    link = net.add_tap(pair.client, sensor, MTU)
    mirror_in_vxlan(pair.client, sensor, link)
    twins = Twins(cleanup, suricata, folder, attach, sensor, link, MTU)
    twins.host = pair.client
    twins.start(
        settings={"stream.reassembly.depth": "64kb", "runmode": runmode},
        capture={"threads": workers},
    )
    return twins, Traffic(pair, folder / "www", size)


@pytest.mark.once(attach={"socket": 8, "xdp": 7})
@pytest.mark.parametrize(("attach", "runmode"), [("socket", "workers"), ("xdp", "autofp")])
def test_vxlan_device(suricata, cleanup, tmp_path, attach, runmode):
    twins, traffic = start_mirror(suricata, cleanup, tmp_path, attach, 1, SIZE, runmode)
    packets = SIZE // 1448
    skipped = twins.skipped(traffic.http, "skipped_depth")
    twins.finish()

    twins.assert_same()
    twins.assert_same_end_times()
    assert MARKER_SID in twins.sids()
    assert twins.records(twins.weir, "flow", VXLAN_PORT)
    assert skipped > 0.9 * packets


@pytest.mark.once(suricata={7: 8})
def test_directions_with_different_workers(suricata, cleanup, tmp_path):
    """Suricata's stream engine then races with itself, and its events differ from run to run."""
    twins, traffic = start_mirror(suricata, cleanup, tmp_path, "socket", 4, SIZE // 8)
    # Whether an ICMP error finds its outer flow would be a race too.
    with twins.weir.host.inside():
        cleanup.enter_context(socket.socket(type=socket.SOCK_DGRAM)).bind(("", VXLAN_PORT))

    def echo(port):
        with traffic.server.inside():
            server = socket.socket(type=socket.SOCK_DGRAM)
        with server, traffic.client.inside(), socket.socket(type=socket.SOCK_DGRAM) as client:
            server.bind((net.SERVER, port))
            # Linux gives a connected socket a hash of its own, and so another port outside.
            client.connect((net.SERVER, port))
            for count in range(ECHOES):
                data = MARKER if count % 500 == 499 else b"\xf0" * 200
                client.send(data)
                server.sendto(*server.recvfrom(1000))
                client.recv(1000)
                time.sleep(0.0003)

    # Each has two ports outside, and so mostly two workers.
    transfers = [partial(echo, port) for port in range(9000, 9003)]
    skipped = [twins.skipped(transfer) for transfer in (*transfers, traffic.http)]
    twins.finish()

    def outcome(sensor):
        flows = [flow for flow in twins.records(sensor, "flow") if flow["proto"] == "UDP"]
        alerts = [alert["alert"]["signature_id"] for alert in twins.records(sensor, "alert")]
        # It is a race which side starts an inner flow.
        totals = Counter(
            flow["flow"]["bytes_toserver"] + flow["flow"]["bytes_toclient"] for flow in flows
        )
        return totals, alerts.count(MARKER_SID)

    assert outcome(twins.stock) == outcome(twins.weir)
    assert outcome(twins.weir)[1] >= 3 * 2 * ECHOES // 500
    assert sum(skipped[:3]) > 3 * ECHOES


@pytest.mark.once(attach={"socket": 7, "xdp": 8})
@pytest.mark.parametrize("attach", ["socket", "xdp"])
def test_replayed_storm(suricata, cleanup, tmp_path, attach):
    packets = storms.storm(5, flows=15, steps=1500, rate=0.004, mirrored=True)
    capture = pcap.write(tmp_path / "in.pcap", packets)
    source, host = net.Host(cleanup, net.CPUS[0]), net.Host(cleanup)
    link = net.add_tap(source, host, MTU)
    twins = Twins(cleanup, suricata, tmp_path, attach, host, link, MTU)
    twins.start([write_rules(tmp_path, *MIRROR_RULES)], storms.SETTINGS, capture={"threads": 1})
    source.run(f"tcpreplay -q -K --pps 8000 -i {link} {capture}")
    twins.finish()

    twins.assert_same()
    twins.assert_same_end_times()
    assert twins.weir.stats()["weir"]["offload"]["skipped_packets"] > len(packets) / 8
    assert {MARKER_SID, 3, 6} <= set(twins.sids())
