"""Frames with link headers behind which nothing is skipped, in the midst of skipped flows."""

import pytest
from rings import play, start_both

from lab import net, pcap
from lab.packets import CLIENT, SERVER, START, Flow, Tcp
from lab.sensor import timeless
from lab.suricata import write_rules
from lab.verify import verify
from weir import eve

SHALLOW = {"stream.reassembly.depth": "8kb"}
FILLER = b"\xf0" * 1000
MARKER_RULE = 'alert tcp any any -> any any (flow:established; content:"MARKER"; sid:1;)'
ENDS = [("10.1.0.1", "203.0.113.9"), ("2001:db8::1", "2001:db8::2")]
# A flow's VLANs, and headers in place of its tags and EtherType that leave a packet in that flow.
HEADERS = [
    ((7,), "9100 0007 {type}"),
    ((7, 9), "88a8 0007 9100 0009 {type}"),
    ((7, 9), "9100 0007 8100 0009 {type}"),
    ((7, 9), "8100 0007 8100 0009 8100 0000 {type}"),
    ((7, 9), "88a8 0007 88e7 00000001 {macs} 8100 0009 {type}"),
    ((7,), "8926 00010001 8100 0007 {type}"),
    ((), "8903 0000 {macs} {type}"),
    ((), "894f 0002 02{nsh} 00000101"),
    ((), "894f 0006 0103 00000101" + "00" * 16 + "{macs} {type}"),
    ((), "894f 0002 0205 00000101 00100140"),
    ((7,), "8100 0007 8864 1100 0001 {ppp_size} 00{ppp}"),
    ((), "8864 1100 0001 {short_ppp_size} {ppp}"),
    ((), "8848" + "00100040" * 7 + "00100140"),
    ((7,), "8847 00100140 00000000 {macs} 8100 0007 {type}"),
]


def send_behind(headers, flow):
    flow.send(SERVER, b"MARKER")
    now, frame = flow.packets.pop()
    at = 14 + 4 * len(flow.vlans)
    filled = headers.format(
        macs=frame[:12].hex(),
        type=frame[at - 2 : at].hex(),
        nsh="01" if flow.ipv4 else "02",
        ppp="21" if flow.ipv4 else "57",
        ppp_size=f"{len(frame) - at + 2:04x}",
        short_ppp_size=f"{len(frame) - at + 1:04x}",
    )
    flow.packets.append((now, frame[:12] + bytes.fromhex(filled) + frame[at:]))


def open_flows(ends):
    return [
        (headers, Tcp((20000 + n, 9999), ends, vlans, now=START + 200_000 * n).open())
        for n, (vlans, headers) in enumerate(HEADERS)
    ]


@pytest.mark.once
@pytest.mark.parametrize("ends", ENDS, ids=["ipv4", "ipv6"])
def test_a_match_behind_them_in_a_skipped_flow(suricata, tmp_path, ends):
    packets = []
    for headers, flow in open_flows(ends):
        flow.stream(SERVER, FILLER * 600)
        send_behind(headers, flow)
        flow.stream(SERVER, FILLER * 100)
        flow.close()
        packets += flow.packets
    capture = pcap.write(tmp_path / "in.pcap", sorted(packets))
    rules = [write_rules(tmp_path, MARKER_RULE), *suricata.event_rules]
    verdict = verify(suricata, tmp_path, capture, rules, SHALLOW)

    verdict.assert_same()
    assert verdict.sids()[1] == len(HEADERS)
    assert verdict.summary["lagging_counters"]["skipped_depth"] > 300 * len(HEADERS)


def download(sites, flows, rounds):
    for _ in range(rounds):
        for flow in flows:
            flow.stream(SERVER, FILLER * 30)
        play(sites, flows)


def assert_same(sites):
    for site in sites:
        site.sensor.finish()
    alone, ours = (eve.collect(eve.read([site.sensor.eve]), timeless) for site in sites)
    assert not (found := eve.compare([alone], [ours])), list(map(str, found[:5]))


@pytest.mark.once
def test_where_linux_strips_the_first_tag(cleanup, suricata):
    sites = start_both(cleanup, suricata, MARKER_RULE, SHALLOW)
    sensor, wrapped = sites[1].sensor, open_flows(ENDS[0])
    flows = [flow for _, flow in wrapped]
    download(sites, flows, 4)
    net.wait_for_next_second()
    download(sites, flows, 1)
    assert sensor.counter("flows_handed_over") == len(HEADERS)

    with sensor.hung_thread(f"W#01-{sites[1].link}"):
        for headers, flow in wrapped:
            send_behind(headers, flow)
            flow.stream(SERVER, FILLER * 10)
        play(sites, flows, drain=False)

    assert_same(sites)
    assert sensor.alerts() == len(HEADERS)


@pytest.mark.once(tracking={"no": 7})
@pytest.mark.parametrize("tracking", ["yes", "no"])
def test_after_a_frame_with_a_third_vlan_id(cleanup, suricata, tracking):
    """Suricata 7 leaves that id on later packets, which then start new flows without a session."""
    rule = "alert tcp any any -> any any (flow:not_established; dsize:1000; sid:1;)"
    sites = start_both(cleanup, suricata, rule, SHALLOW | {"vlan.use-for-tracking": tracking})
    sensor, flow = sites[1].sensor, Tcp((20000, 9999)).open()
    other = Flow((20001, 7777), vlans=(100, 7, 3))
    download(sites, [flow], 5)
    before = sensor.counter()
    assert before > 45

    other.datagram(CLIENT, b"x")
    play(sites, [other])
    download(sites, [flow], 6)
    skipped, shown = sensor.counter() - before, sensor.ask()

    assert_same(sites)
    if suricata.series == 7 and tracking == "yes":
        assert (skipped, sensor.alerts(), shown.returncode) == (0, 180, 1)
        assert "off: a frame had three VLAN tags" in shown.stdout
        assert sensor.log.count("offload is off: a frame had three VLAN tags") == 1
    else:
        assert (sensor.alerts(), shown.returncode) == (0, 0)
        assert skipped > 200
