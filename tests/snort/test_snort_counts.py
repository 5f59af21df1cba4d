"""How often a converted rule alerts on one flow, for each of Suricata's types of rule."""

import pytest
import snort_lab
from snort_wire import REQUEST, RESPONSE, converse

from lab.packets import ACK, CLIENT, PSH, SERVER, Flow, Tcp, checksum
from lab.suricata import Suricata

FILTER = "detection_filter:track by_src, count 40, seconds 10;"
EVERY_TENTH = "threshold:type threshold, track by_src, count 10, seconds 10;"
ESTABLISHED = "flow:to_server,established;"


def datagrams(ends):
    flow = Flow((4000, 5000), ends)
    for _ in range(100):
        flow.datagram(CLIENT, b"flood")
    return flow.packets


def pings(ends):
    flow = Flow((0, 0), ends)
    for _ in range(100):
        flow.emit_ip(CLIENT, 1, b"\x08\0" + checksum(b"\x08\0\0\1\0\1") + b"\0\1\0\1")
    return flow.packets


def segments(ends):
    """The client sends 102 packets, 100 of them with data, and never closes."""
    flow = Tcp((4000, 5000), ends).open()
    for count in range(100):
        flow.send(CLIENT, b"flood", ACK | PSH)
        if count % 10 == 9:
            flow.segment(SERVER)
    return flow.packets


def requests(ends):
    return converse(Tcp((4000, 80), ends), [(CLIENT, REQUEST), (SERVER, RESPONSE)] * 100)


# The protocol, the options, the traffic, Snort's number of alerts, and the stated difference.
CASES = {
    "header only": ("udp", "", datagrams, 100, ""),
    "detection_filter": ("udp", FILTER, datagrams, 60, ""),
    "threshold": ("udp", EVERY_TENTH, datagrams, 10, ""),
    "limit": ("udp", "threshold:type limit, track by_dst, count 7, seconds 9;", datagrams, 7, ""),
    "both": ("udp", "threshold:type both, track by_dst, count 50, seconds 9;", datagrams, 1, ""),
    "ip": ("ip", FILTER, datagrams, 60, ""),
    "ip_proto": ("ip", "ip_proto:17;" + FILTER, datagrams, 60, ""),
    "icmp": ("icmp", FILTER, pings, 60, ""),
    "itype": ("icmp", "itype:8;" + FILTER, pings, 60, ""),
    "a flowbit that is set": ("udp", "flowbits:set,seen;", datagrams, 100, ""),
    "tag": ("udp", "tag:session,1,packets;" + FILTER, datagrams, 60, ""),
    "udp content": ("udp", 'content:"flood";' + FILTER, datagrams, 60, ""),
    "tcp header only": ("tcp", "", segments, 102, ""),
    "direction": ("tcp", "flow:to_server;", segments, 102, ""),
    "stateless": ("tcp", "flow:stateless;" + FILTER, segments, 62, ""),
    # In Suricata, a connection is established only after the handshake's last ACK.
    "established": ("tcp", ESTABLISHED, segments, 100, ""),
    "none of the flags": ("tcp", "flags:!SR;", segments, 101, ""),
    "flags and content": ("tcp", 'flags:PA; content:"flood";' + FILTER, segments, 60, ""),
    "dsize and content": ("tcp", 'dsize:5; content:"flood";' + FILTER, segments, 60, ""),
    "stream": ("tcp", 'content:"flood";' + FILTER, segments, 60, "split-match"),
    "stream threshold": ("tcp", 'content:"flood";' + EVERY_TENTH, segments, 10, "split-match"),
    "anchored": ("tcp", 'content:"flood"; depth:5;' + FILTER, segments, 60, "split-match"),
    "no_stream": ("tcp", 'flow:no_stream; content:"flood";' + FILTER, segments, 60, ""),
    "requests": ("tcp", 'content:"GET"; http_method;', requests, 100, ""),
    "counted requests": ("tcp", 'content:"GET"; http_method;' + FILTER, requests, 60, ""),
}
NUMBERS = {name: number for number, name in enumerate(CASES, 1)}


@pytest.fixture(scope="module")
def played(tmp_path_factory):
    folder = tmp_path_factory.mktemp("counts")
    lines, conversations = [], []
    for name, (protocol, options, traffic, _, _) in CASES.items():
        ends = snort_lab.address(NUMBERS[name], True), snort_lab.address(NUMBERS[name], False)
        lines.append(f"alert {protocol} any any -> {ends[1]} any ({options} sid:{NUMBERS[name]};)")
        conversations.append(traffic(ends))
    imported = snort_lab.convert_lines(folder, "counts", lines, "--dialect", 2)
    capture = snort_lab.write_capture(folder / "counts.pcap", conversations)
    runs = [snort_lab.Run(Suricata(s), folder / str(s), [imported.path], capture) for s in (7, 8)]
    return imported, [run.alerts() for run in runs]


@pytest.mark.parametrize("name", CASES)
def test_a_rule_alerts_as_often_as_in_snort(played, name):
    (imported, alerts), number = played, NUMBERS[name]
    *_, wanted, stated = CASES[name]
    assert [fired[number][number] for fired in alerts] == [wanted, wanted]
    assert snort_lab.differences(imported.by_sid[number]) == set(stated.split())


def test_counts_that_cannot_be_kept_are_stated(tmp_path):
    lines = [
        "alert http (sid:1;)",
        f'alert http (content:"a"; {FILTER} sid:2;)',
        f"alert tcp any any -> any any (ssl_state:client_hello; {FILTER} sid:3;)",
        "alert tcp any any -> any any (ssl_state:client_hello; sid:4;)",
    ]
    records = snort_lab.convert_lines(tmp_path, "in", lines, "--dialect", 3).of_type("rule")
    assert [snort_lab.differences(record) for record in records] == [{"frequency"}] * 3 + [set()]
