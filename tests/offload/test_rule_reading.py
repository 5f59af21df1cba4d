"""What weir relies on when it reads a rule, and parity where Suricata runs one unusually."""

import re
import subprocess
from fnmatch import fnmatchcase

import pytest

from lab import ROOT, pcap
from lab.packets import CLIENT, SERVER, Flow, Tcp
from lab.suricata import Suricata, write_rules
from lab.verify import verify

# Keywords of transactions and frames. Suricata runs no such rule on a packet that weir may skip.
OF_PROTOCOLS = """
    app-layer-state cip_service dcerpc.* dhcp.* dnp3[._]* dns.* email.* enip[._]* file* frame
    ftp.* ftpbounce ftpdata_command http[._]* http2.* ike.* ja3.* ja3s.* ja4.* krb5[._]* ldap.*
    mdns.* modbus mqtt.* nfs[._]* ntp.* pgsql.* quic.* rfb.* sdp.* sip.* smb.* smtp.* snmp.* ssh.*
    ssl_* tls[._]* uricontent urilen websocket.*
"""
# Transforms, and what else works only on a buffer. A packet rule with one may match.
OF_BUFFERS = """
    absent compress_whitespace domain dotprefix from_base64 gunzip header_lowercase luaxform
    pcrexform strip_pseudo_headers strip_whitespace tld to_lowercase to_md5 to_sha1 to_sha256
    to_uppercase url_decode xor zlib_deflate
"""
# Suricata takes these, but does not list them.
ALIASES = {"flags", "seq", "ack", "window"}
FILLER = b"\xf0" * 1000


def listed_by_weir():
    source = (ROOT / "plugin/suricata/engine/keywords.c").read_text()
    return set(re.findall(r'^    \{"([^"]+)", \w+\},$', source, re.M))


def listed_by(suricata):
    text = subprocess.check_output([suricata.program, "--list-keywords"], text=True)
    return set(re.findall(r"^- (\S+)$", text, re.M))


def test_each_keyword_is_classified_once(suricata):
    """For a new one, read what it does in Suricata's source, and list it in keywords.c or above."""
    names = listed_by(suricata)
    patterns = (OF_PROTOCOLS + OF_BUFFERS).split()
    left_out = {name for name in names if any(fnmatchcase(name, item) for item in patterns)}

    assert len(names) > 250
    assert names - left_out == names & listed_by_weir()


def test_each_listed_keyword_exists():
    assert listed_by_weir() - listed_by(Suricata(7)) - listed_by(Suricata(8)) == ALIASES


def test_each_signature_flag_is_known(suricata):
    """For a new one, read what it does in Suricata's source, and list it in signature.c or here."""
    headers = subprocess.check_output([ROOT / "tools/find-headers", suricata.program], cwd=ROOT)
    header = (ROOT / headers.decode().strip() / "src/detect.h").read_text()
    flags = set(re.findall(r"#define (SIG_FLAG_(?!INIT_)\w+)[\s\\]+BIT_U32", header))
    source = (ROOT / "plugin/suricata/engine/signature.c").read_text()
    known = set(re.findall(r"SIG_FLAG_\w+", source.partition("#define KNOWN_FLAGS")[2]))
    of_target = {"SIG_FLAG_SRC_IS_TARGET", "SIG_FLAG_DEST_IS_TARGET"}  # SIG_FLAG_HAS_TARGET
    of_firewall = {"SIG_FLAG_FIREWALL", "SIG_FLAG_FW_HOOK_LTE"}  # where the offload is off

    assert len(flags) > 15
    assert flags - known - of_firewall == of_target


def check(suricata, folder, flows, rules, settings=None, plugin=None):
    packets = sorted((packet for flow in flows for packet in flow.packets), key=lambda p: p[0])
    capture = pcap.write(folder / "in.pcap", packets)
    settings = {"stream.reassembly.depth": "8kb", **(settings or {})}
    verdict = verify(suricata, folder, capture, [write_rules(folder, *rules)], settings, plugin)
    verdict.assert_same()
    return verdict


def datagrams(late):
    flow = Flow((20000, 9999))
    for count in range(200):
        flow.datagram(CLIENT, late if count % 50 == 49 else FILLER)
    return flow


@pytest.mark.parametrize(
    "ignored",
    ['content:"zz";', 'content:!"K";', "isdataat:500;", "byte_test:1,=,0,0;"],
)
def test_payload_keywords_after_base64_decode_are_not_checked(suricata, tmp_path, ignored):
    # The prefilter would else look for the last content.
    decode = 'content:"K="; fast_pattern; base64_decode:bytes 16,relative;'
    body = f'{decode} base64_data; content:"evil"; pkt_data; {ignored}'
    rule = f"alert udp any any -> any any ({body} sid:1;)"
    verdict = check(suricata, tmp_path, [datagrams(b"\xf0K=ZXZpbCBldmlsIGV2")], [rule])

    assert verdict.sids()[1] == 4
    assert verdict.counters["skipped_udp"] > 150


def test_keywords_are_found_however_they_are_written(suricata, tmp_path):
    body = r'msg:"a\; tcp.hdr\; (b: c)";	CONTENT :"la\;te" ;NoCase; sid:1;'
    verdict = check(
        suricata, tmp_path, [datagrams(b"la;te")], [f"alert udp any any -> any any ({body} )"]
    )

    assert verdict.sids()[1] == 4
    assert verdict.counters["skipped_udp"] > 150


def test_no_keyword_is_relied_on_beside_one_that_is_not_listed(suricata, tmp_path):
    body = 'content:"late"; fast_pattern; udp.hdr; to_md5; bsize:16;'
    rule = f"alert udp any any -> any 9999 ({body} sid:1;)"
    verdict = check(suricata, tmp_path, [datagrams(b"late")], [rule])

    assert verdict.sids()[1] == 4
    assert verdict.counters["skipped_udp"] == 0


@pytest.mark.parametrize("flagged", [False, True])
def test_nothing_of_a_rule_with_an_unknown_flag_is_relied_on(tmp_path, monkeypatch, flagged):
    suricata, rule = Suricata(8), 'alert tcp any any -> any 1 (content:"late"; sid:1;)'
    if flagged:
        monkeypatch.setenv("WEIR_TEST_UNKNOWN_FLAG", "1")
    plugin = suricata.plugin.with_name("broken.so")
    verdict = check(suricata, tmp_path, [datagrams(b"late")], [rule], plugin=plugin)

    assert (verdict.counters["skipped_udp"] == 0) == flagged


@pytest.mark.parametrize(("end", "tagged"), [("src", "203.0.113.9"), ("dst", "10.1.0.1")])
def test_host_tag_of_a_rule_on_both_directions(tmp_path, end, tagged):
    """It matches on the response, whose source is the rule's destination."""
    busy = Flow((20000, 9999), (tagged, "198.51.100.1"))
    for _ in range(400):
        busy.datagram(CLIENT, FILLER)
    web = Tcp((20001, 80), now=busy.now - 20_000).open()
    web.stream(CLIENT, b"GET /tag HTTP/1.1\r\nHost: a\r\n\r\n")
    web.stream(SERVER, b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n")
    web.close()
    body = f'http.uri; content:"/tag"; http.stat_code; content:"200"; tag:host,50,packets,{end};'
    rule = f"alert http 10.1.0.1 any => 203.0.113.9 any ({body} sid:1;)"
    verdict = check(Suricata(8), tmp_path, [busy, web], [rule])

    assert sum(record["proto"] == "UDP" for record in verdict.records("packet")) > 30


def ssh_flow():
    flow = Tcp((20000, 22)).open()
    for side in (CLIENT, SERVER):
        flow.stream(side, b"SSH-2.0-test\r\n")
    for side in (CLIENT, SERVER):
        flow.stream(side, b"\0\0\0\x0c\x0a\x15" + bytes(10))  # new keys
    return flow


def plain_flow():
    flow = Tcp((20000, 9999)).open()
    flow.stream(SERVER, FILLER * 20 + b"first")
    return flow


UNINSPECTED = {
    "passed": (plain_flow, 'pass:flow tcp any any -> any any (content:"first"; sid:2;)'),
    "encrypted": (ssh_flow, "# Suricata stops inspecting by itself"),
}


@pytest.mark.parametrize(
    ("hook", "state"),
    [
        ("pre_stream", "passed"),
        ("pre_flow", "passed"),
        ("pre_flow", "encrypted"),
    ],
)
def test_early_hooks_run_on_flows_that_are_not_inspected(tmp_path, hook, state):
    make, other_rule = UNINSPECTED[state]
    flow = make()
    for _ in range(4):
        flow.stream(SERVER, FILLER * 100)
        flow.stream(SERVER, b"x" * 77)
    rule = f"alert tcp:{hook} any any -> any any (dsize:77; sid:1;)"
    verdict = check(Suricata(8), tmp_path, [flow], [rule, other_rule])

    assert verdict.sids()[1] >= 4
    assert verdict.counters["skipped_packets"] > 300
