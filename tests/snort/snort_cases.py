"""Small rules of our own, each with traffic that fires it in Snort and traffic that does not."""

import base64
import struct
from dataclasses import dataclass

from snort_wire import REQUEST, RESPONSE, converse, dce_call, dce_datagram, mail

from lab.packets import CLIENT, SERVER, Flow, Tcp, checksum

TCP = "tcp any any -> any any"
UDP = "udp any any -> any any"
TO_SERVER, TO_CLIENT = "flow:to_server,established;", "flow:to_client,established;"
INTERFACE = "12345678-1234-abcd-ef00-0123456789ab"


@dataclass
class Case:
    options: str
    fire: list
    miss: list
    header: str = TCP
    # The differences that the importer must state.
    stated: str = ""


def session(*turns, port=4444):
    return lambda ends: converse(Tcp((40000, port), ends, windows=[65535, 65535]), turns)


def raw(data, port=4444):
    return session((CLIENT, data), port=port)


def get(uri=b"/", *lines, body=b"", port=80, version=b"1.1"):
    length = [b"Content-Length: %d" % len(body)] * bool(body)
    first = b"%s %s HTTP/%s" % (b"POST" if body else b"GET", uri, version)
    request = b"\r\n".join([first, *length, *(lines or [b"Host: a.test"]), b"", body])
    return session((CLIENT, request), (SERVER, RESPONSE), port=port)


def head(*lines):
    return get(b"/", *lines)


def post(body):
    return get(body=body)


def reply(*lines, body=b"", status=b"200 OK", port=80):
    lines = [b"HTTP/1.1 " + status, *lines, b"Content-Length: %d" % len(body), b"", body]
    return session((CLIENT, REQUEST), (SERVER, b"\r\n".join(lines)), port=port)


def udp(data, port=4444):
    def packets(ends):
        flow = Flow((40000, port), ends)
        flow.datagram(CLIENT, data)
        return flow.packets

    return packets


def segment(flags=16, data=b"", window=500, **fields):
    def packets(ends):
        flow = Tcp((40000, 4444), ends, windows=[window, window], **fields)
        flow.segment(CLIENT, data, flags)
        return flow.packets

    return packets


def ping(ident=1, fragment=0, code=0):
    def packets(ends):
        flow, kind, rest = Flow((0, 0), ends), bytes([8, code]), struct.pack("!HHI", ident, 1, 0)
        flow.emit_ip(CLIENT, 1, kind + checksum(kind + rest) + rest, fragment)
        return flow.packets

    return packets


def several(count, make):
    return lambda ends: [packet for _ in range(count) for packet in make(ends)]


def sip(first=b"INVITE sip:a@b.test SIP/2.0", line=b"Subject: x", body=b"v=0\r\n"):
    return udp(b"\r\n".join([first, line, b"Content-Length: %d" % len(body), b"", body]), 5060)


def dce(opnum, stub=b"abcd", interface=INTERFACE):
    return session(*dce_call(interface, opnum, stub), port=135)


def hello(version, extra=b""):
    def record(kind, body):
        message = bytes([kind]) + len(body).to_bytes(3) + body
        return b"\x16" + version + len(message).to_bytes(2) + message

    start = version + extra.ljust(32, b"r") + b"\0"
    offer, answer = record(1, start + b"\0\2\0\x2f\1\0"), record(2, start + b"\0\x2f\0")
    return session((CLIENT, offer), (SERVER, answer), port=443)


def ftp(command):
    return session((SERVER, b"220 ok\r\n"), (CLIENT, b"USER a\r\n"), (SERVER, b"331 ok\r\n"),
                   (CLIENT, command + b"\r\n"), (SERVER, b"200 ok\r\n"), port=21)


def modbus(function, unit=1):
    request = struct.pack("!HHHBBHH", 1, 0, 6, unit, function, 0, 1)
    answer = struct.pack("!HHHBBBH", 1, 0, 5, unit, function, 2, 0)
    return session((CLIENT, request), (SERVER, answer), port=502)


def uri_of(size):
    return get(b"/".ljust(size, b"u"))


# Suricata loads these Snort 2 rules as they are, and gives them another meaning.
SILENT = {
    "urilen includes its ends": Case("urilen:5<>7;", [uri_of(5), uri_of(7)], [uri_of(4), uri_of(8)]),
    "urilen counts the raw URI": Case("urilen:7;", [get(b"/%61%62")], [get(b"/%61bcdef")]),
    "a plus in the URI is a space": Case(
        'content:"or 1=1"; http_uri;', [get(b"/?a=or+1=1"), get(b"/?or%201=1")], [get(b"/?or-1=1")], stated="uri-space"),
    "a plus in the URI is a space to pcre": Case(
        r'pcre:"/union\s+select/U";', [get(b"/?union++select")], [get(b"/?unionselect")], stated="uri-space"),
    "headers end with a blank line": Case(
        TO_SERVER + 'content:"A: b|0D 0A 0D 0A|"; http_header;', [head(b"C: d", b"A: b")], [head(b"A: b", b"C: d")], stated="raw-header"),
    "headers end with a blank line for pcre": Case(
        TO_SERVER + r'pcre:"/A: b\r\n\r\n$/H";', [head(b"A: b")], [head(b"A: b", b"C: d")], stated="raw-header"),
    "the blank line counts for isdataat": Case(
        TO_SERVER + 'content:"A: b"; http_header; isdataat:4,relative;', [head(b"A: bc")], [head(b"A: b")], stated="http-cursor"),
    "response headers begin with a line break": Case(
        TO_CLIENT + 'content:"|0D 0A|Server: x"; http_header;',
        [reply(b"Server: x"), reply(b"A: b", b"Server: x")], [reply(b"X-Server: x")]),
    "the line break counts for a negated content": Case(
        TO_CLIENT + 'content:"A: b"; http_header; content:!"|0A|Server:"; http_header;',
        [reply(b"X-Server: x", b"A: b")], [reply(b"Server: x", b"A: b"), reply(b"A: b", b"Server: x")]),
    "the line break counts for offset": Case(
        TO_CLIENT + 'content:"Server"; offset:2; depth:6; http_header;', [reply(b"Server: x")], [reply(b"X-Server: x")]),
    "the line break counts for pcre": Case(
        TO_CLIENT + r'pcre:"/\r\nServer: x/H";', [reply(b"Server: x")], [reply(b"X-Server: x")]),
    "no space is added after the colon": Case(
        TO_SERVER + 'content:"Agent:bot"; http_header;', [head(b"Agent:bot")], [head(b"Agent: bot")], stated="raw-header"),
    "repeated headers stay apart": Case(
        TO_SERVER + 'content:"Tag: 1|0D 0A|Tag: 2"; http_header;', [head(b"Tag: 1", b"Tag: 2")], [head(b"Tag: 1, 2")], stated="raw-header"),
    "the cookie's name stays among the headers": Case(
        TO_SERVER + 'content:"Host"; http_header; content:!"Cookie:"; http_header;',
        [head(b"Host: a")], [head(b"Host: a", b"Cookie: c")], stated="raw-header"),
    "the cookie's name in the cookie buffer": Case(
        TO_SERVER + 'content:"Cookie: id=1"; http_cookie;', [head(b"Cookie: id=1")], [head(b"Cookie: id=2")], stated="raw-header"),
    "relative isdataat is an offset": Case('content:"key"; isdataat:2,relative;', [raw(b"key123")], [raw(b"key12")]),
    "negated relative isdataat": Case('content:"key"; isdataat:!1,relative;', [raw(b"key"), raw(b"key1")], [raw(b"key12")]),
    "isdataat at the very end": Case('content:"key"; isdataat:!0,relative;', [raw(b"key")], [raw(b"key1")]),
    "isdataat at the end after a jump": Case(
        'content:"key"; byte_jump:1,0,relative; isdataat:!0,relative;', [raw(b"key\2ab")], [raw(b"key\2abc")]),
    "isdataat tries each jump": Case(
        'content:"key"; byte_jump:1,0,relative; isdataat:2,relative;', [raw(b"key\7key\0abcd")], [raw(b"key\7abcdefghi")]),
    "isdataat with a variable": Case(
        'content:"key"; byte_extract:1,0,n,relative; isdataat:n,relative;', [raw(b"key\2abc")], [raw(b"key\2ab")]),
    "negated isdataat with a variable": Case(
        'content:"key"; byte_extract:2,0,n,relative; isdataat:!n,relative;', [raw(b"key\0\2ab"), raw(b"key\0\2")], [raw(b"key\0\2abc")]),
    "isdataat on an empty payload": Case("flags:S; isdataat:!0;", [segment(2)], [segment(2, b"a")]),
    "a negated content needs data": Case(
        'content:"key"; content:!"x"; within:5;', [raw(b"keya")], [raw(b"key"), raw(b"keyax")]),
    "a negated content needs data at its offset": Case(
        'content:"user"; http_client_body; content:!"snort"; offset:10; http_client_body;',
        [post(b"user=abcdef")], [post(b"user=abcde"), post(b"user=abcdesnort")]),
    "a negated content does not hold the cursor": Case(
        'content:"a="; content:!"never"; content:"1"; within:1;', [raw(b"a=0 a=1")], [raw(b"a=0 1"), raw(b"a=1 never")]),
    "fast_pattern:only ignores case": Case('content:"Evil"; fast_pattern:only;', [raw(b"eVIL")], [raw(b"Evi1")]),
    "dsize includes its ends": Case("dsize:3<>5;", [udp(b"abc"), udp(b"abcde")], [udp(b"ab"), udp(b"abcdef")], UDP),
    "ttl includes its ends": Case("ttl:3-5;", [segment(ttl=3), segment(ttl=5)], [segment(ttl=2), segment(ttl=6)]),
    "negated flags are all clear": Case("flags:!SF;", [segment(16)], [segment(2), segment(17)]),
    "negated fragbits are all clear": Case("fragbits:!MD; itype:8;", [ping()], [ping(fragment=0x4000)], "icmp any any -> any any"),
    "a string is decimal": Case('content:"n="; byte_test:3,=,10,0,relative,string;', [raw(b"n=010")], [raw(b"n=012")]),
    "byte_math leaves the cursor": Case(
        'content:"key"; byte_math:bytes 1,offset 0,oper +,rvalue 1,result n,relative; byte_test:1,=,n,1,relative;',
        [raw(b"key\1\2\7")], [raw(b"key\1\7\2")]),
    "a variable that is set twice": Case(
        'byte_extract:1,0,n; content:"a"; distance:n; within:1; byte_extract:1,0,n,relative; content:"b"; distance:n; within:1;',
        [raw(b"\1.a\3...b")], [raw(b"\1.a\3.b..")]),
    "within after a variable distance": Case(
        'byte_extract:1,0,n; content:"a"; distance:n; within:1;', [raw(b"\2..a")], [raw(b"\2...a"), raw(b"\2.a.")]),
    "variables of byte_extract and byte_math": Case(
        "byte_extract:1,0,n; byte_math:bytes 1,offset 1,oper +,rvalue 1,result m; byte_test:1,=,n,2; byte_test:1,=,m,3;",
        [raw(b"\1\4\1\5")], [raw(b"\1\4\5\5")]),
    "any of the flags": Case("flags:FU*;", [segment(17), segment(48)], [segment(16)]),
    "more fragments": Case("fragbits:M+;", [ping(fragment=0x2000), ping(fragment=0x6000)], [ping()], "ip any any -> any any"),
    "only_stream beside a buffer": Case(
        'flow:to_server,only_stream; content:"Host"; content:"/a"; http_uri;', [get(b"/a")], [get(b"/b")]),
    "DCE/RPC over UDP has no bind": Case(
        f"dce_iface:{INTERFACE}; dce_opnum:3; dce_stub_data; content:\"ab\"; depth:2;", [udp(dce_datagram(INTERFACE, 3, b"abcd"), 135)],
        [udp(dce_datagram(INTERFACE, 4, b"abcd"), 135), udp(dce_datagram("0" + INTERFACE[1:], 3, b"abcd"), 135)], UDP),
}

SNORT_2 = {
    "modifiers": Case(
        'content:"POST"; http_method; uricontent:"/a"; content:"b=1"; depth:3; http_client_body; content:"c"; http_cookie;',
        [get(b"/a", b"Cookie: c", body=b"b=1")], [get(b"/a", b"Cookie: c", body=b" b=1"), get(b"/a", b"X: c", body=b"b=1")]),
    "normalized urilen": Case("urilen:3,norm;", [get(b"/%61%62")], [get(b"/a")]),
    "raw cookie": Case('content:"a%62"; http_raw_cookie; pcre:"/^a/K";', [head(b"Cookie: a%62")], [head(b"Cookie: ab")]),
    "pcre flags of requests": Case(
        TO_SERVER + 'pcre:"/^POST$/M"; pcre:"/^.%61/I"; pcre:"/^.a$/U"; pcre:"/X:  y/D"; pcre:"/^z/P"; pcre:"/^c/C";',
        [get(b"/%61", b"X:  y", b"Cookie: c", body=b"z")], [get(b"/a", b"X:  y", b"Cookie: c", body=b"z")]),
    "pcre flags of responses": Case('pcre:"/^40/S"; pcre:"/^gone/Yi";', [reply(status=b"404 Gone")], [reply(status=b"404 Not Gone")]),
    "pcre with other delimiters": Case(r'pcre:"m!a/b\;\Q.*\E[\w-.]flow:!";', [raw(b"a/b;.*-flow:")], [raw(b"a/b;xx-flow:")]),
    "a header after file_data": Case(
        TO_CLIENT + 'file_data; content:"MZ"; depth:2; content:"A: b"; http_header; content:"PE";',
        [reply(b"A: b", body=b"MZ PE")], [reply(b"A: b", b"B: PE", body=b"MZ"), reply(body=b"MZ PE A: b")]),
    "rawbytes": Case(TO_CLIENT + 'file_data; content:"MZ"; content:"200 OK"; rawbytes;', [reply(body=b"MZ")], [reply(body=b"MZ", status=b"201 OK")]),
    "a relative content in another buffer": Case(
        'content:"/a"; http_uri; content:"Host"; distance:0; http_header;', [get(b"/a")], [get(b"/a", b"X: y")], stated="cursor"),
    "dsize beside a buffer": Case('dsize:>60; content:"/u"; http_uri;', [uri_of(70)], [uri_of(5)], stated="packet"),
    "base64": Case(
        'content:"key="; base64_decode:bytes 8,relative; base64_data; content:"secret"; depth:6; pkt_data; content:"end";',
        [raw(b"end key=" + base64.b64encode(b"secret"))], [raw(b"key=" + base64.b64encode(b"secret")), raw(b"end key=secret")]),
    "detection_filter": Case(
        'content:"try"; detection_filter:track by_src, count 2, seconds 60;', [several(3, udp(b"try"))], [several(2, udp(b"try"))], UDP),
    "threshold": Case(
        'content:"try"; threshold:seconds 60, count 3, track by_dst, type both;', [several(3, udp(b"try"))], [several(2, udp(b"try"))], UDP),
    "stream_size": Case('content:"a"; stream_size:server,=,1;', [raw(b"a")], [session((SERVER, b"hi"), (CLIENT, b"a"))]),
    "ftpbounce": Case('content:"PORT"; ftpbounce;', [ftp(b"PORT 9,9,9,9,4,1")], [ftp(b"PORT")]),
    "ssl": Case(
        'ssl_version:tls1.0; ssl_state:server_hello; content:"mark";', [hello(b"\3\1", b"mark")], [hello(b"\3\3", b"mark"), hello(b"\3\1"), raw(b"mark", 443)]),
    "fragbits": Case("fragbits:D;", [ping(fragment=0x4000)], [ping(), ping(fragment=0xC000)], "icmp any any -> any any"),
    "sip_method": Case("sip_method:!invite,!bye;", [sip(b"OPTIONS sip:a SIP/2.0")], [sip(), sip(b"BYE sip:a SIP/2.0")], UDP),
    "sip_body": Case('sip_body; content:"v=0"; depth:3;', [sip()], [sip(line=b"v=0: x", body=b" v=0")], UDP, "sip-text"),
    "rpc": Case(
        "rpc:100000,*,3;", [udp(struct.pack("!10I", 1, 0, 2, 100000, 2, 3, 0, 0, 0, 0))], [udp(struct.pack("!10I", 1, 0, 2, 100000, 2, 4, 0, 0, 0, 0))], UDP),
    "modbus": Case("modbus_func:read_holding_registers; modbus_unit:1;", [modbus(3)], [modbus(4), modbus(3, 2)], stated="parser"),
}

SNORT_3 = {
    "content modifiers": Case(
        'content:"ab", offset 1, depth 3, nocase; content:"cd", distance 1, within 2, fast_pattern;',
        [raw(b".AB.cd"), raw(b"..ab.cd")], [raw(b"ab.cd"), raw(b"...ab.cd"), raw(b".ab..cd")]),
    "wide content": Case('content:"ab", width 16, endian little;', [raw(b"a\0b\0")], [raw(b"ab"), raw(b"\0a\0b")]),
    "a buffer keyword resets the cursor": Case(
        'http_uri; content:"z"; http_method; content:"GET"; http_uri; content:"/a", within 2;', [get(b"/az")], [get(b"/z/a")]),
    "service replaces the ports": Case(
        'http_uri; content:"/a"; service:http;', [get(b"/a"), get(b"/a", port=8123)], [get(b"/b")], "tcp any any -> any 80"),
    "service without a parser": Case(
        'content:"SITE"; service:ftp;', [ftp(b"SITE x")], [raw(b"SITE x")], "tcp any any -> any 21", "service"),
    "a service header keeps its ports": Case(
        'content:"/a";', [get(b"/a", port=8080)], [get(b"/a"), raw(b"\1/a", 8080)], "http any any -> any 8080"),
    "short header": Case('content:"abc";', [udp(b"abc")], [raw(b"abc")], "udp"),
    "alert ssl": Case('content:"mark";', [hello(b"\3\3", b"mark")], [raw(b"mark", 443)], "ssl"),
    "alert pop3": Case(TO_SERVER + 'content:"TOP";', [raw(b"TOP 1", 110)], [raw(b"TOP 1")], "pop3", "service-ports"),
    "alert file": Case(
        'content:"MZ", depth 2;', [reply(body=b"MZ.."), session(*mail(b"MZ.."), port=25)], [reply(body=b".MZ."), raw(b"MZ..")], "file", "file-services"),
    "a field with a buffer of its own": Case(
        'http_header:field User-Agent; content:"bot", depth 3;', [head(b"user-agent: bot")], [head(b"User-Agent: a bot", b"X: bot")]),
    "any field": Case(
        'http_header:field x-token, with_body; content:"ab"; bufferlen:3;',
        [head(b"A: b", b"X-TOKEN:  abc", b"C: d")], [head(b"X-Token: abcd"), head(b"X-Token: xyz", b"B: ab"), head(b"My-X-Token: abc")]),
    "two fields": Case(
        'http_header:field a; content:"1"; http_header:field b; content:"2";', [head(b"A: 1", b"B: 2")], [head(b"A: 2", b"B: 1"), head(b"A: 12")]),
    "a field that must be there": Case('http_header:field x-token; content:!"a";', [head(b"X-Token: b")], [head(b"X-Token: a"), head(b"B: b")]),
    "a field and nothing else": Case("http_header:field referer;", [head(b"Referer: b")], [head(b"B: b")]),
    "a raw field": Case(TO_SERVER + 'http_raw_header:field x; content:"%41", depth 3;', [head(b"X: %41")], [head(b"X: A", b"Y: %41")]),
    "the URI's path": Case('http_uri:path; content:".php"; isdataat:!0,relative;', [get(b"/a.ph%70?x")], [get(b"/a?x.php"), get(b"/a.phps")]),
    "the URI's query": Case('http_raw_uri:query; content:"a=", depth 2;', [get(b"/x?a=1")], [get(b"/a=1"), get(b"/x?b&a=1")]),
    "the URI's host": Case(
        'http_uri:host; content:"evil"; http_uri:port; content:"81"; http_uri:scheme; content:"http";',
        [get(b"http://evil.test:81/")], [get(b"http://a.test:81/evil"), get(b"/evil:81/http")]),
    "http_param": Case(
        'http_param:"id", nocase; content:"a b", depth 3;', [get(b"/?x=1&ID=a+b")], [get(b"/?id=1&x=a+b"), get(b"/?xid=a+b")], stated="parameter"),
    "http_true_ip": Case(
        'http_true_ip; content:"9.9.9.9";', [head(b"X-Forwarded-For: 1.1.1.1, 9.9.9.9")], [head(b"X-Forwarded-For: 9.9.9.9, 1.1.1.1")], stated="true-ip"),
    "the body is decoded": Case('http_client_body; content:"eval(";', [post(b"x=%65val%28"), post(b"eval(")], [post(b"x=%66val(")]),
    "headers are decoded": Case(TO_SERVER + 'http_header; content:"${jndi";', [head(b"X: %24%7Bjndi")], [head(b"X: %25{jndi")]),
    "an encoded pattern is not": Case('http_client_body; content:"%2e%2e";', [post(b"%2e%2e")], [post(b"..")], stated="encoding"),
    "the raw body": Case(TO_SERVER + 'http_raw_body; content:"eval";', [post(b"eval")], [post(b"%65val")]),
    "first lines": Case(
        'http_raw_request; content:"GET /a HTTP"; http_version; content:"1.0";', [get(b"/a", version=b"1.0")], [get(b"/a"), get(b"/b", version=b"1.0")]),
    "the status line": Case('http_raw_status; content:"404 Gone";', [reply(status=b"404 Gone")], [reply(b"X: 404 Gone")]),
    "http_version_match": Case(TO_SERVER + 'http_version_match:"1.0 2.0";', [get(version=b"1.0")], [get()]),
    "js_data": Case(TO_CLIENT + 'js_data; content:"eval";', [reply(body=b"eval")], [reply(b"X: eval", body=b"x")], stated="javascript"),
    "bufferlen": Case("http_uri; bufferlen:5<>8;", [uri_of(6), uri_of(7)], [uri_of(5), uri_of(8)]),
    "bufferlen with its ends": Case("http_uri; bufferlen:5<=>8;", [uri_of(5), uri_of(8)], [uri_of(4), uri_of(9)]),
    "relative bufferlen": Case('content:"key"; bufferlen:2,relative;', [raw(b"key12")], [raw(b"key1"), raw(b"key123")]),
    "bufferlen of the payload": Case('content:"k"; bufferlen:!3;', [udp(b"ke"), udp(b"keys")], [udp(b"key")], UDP),
    "dsize excludes its ends": Case("dsize:3<>5; rem:\"odd\";", [udp(b"abcd")], [udp(b"abc"), udp(b"abcde")], UDP),
    "regex": Case(
        r'content:"key"; regex:"/^a.b/", nocase, dotall, relative, fast_pattern;', [raw(b"keyA\nB")], [raw(b"key a.b")]),
    "ber": Case(
        'content:"key"; ber_skip:0x01,optional; ber_data:0x30; content:"in", within 2;',
        [raw(b"key\1\2ab\x30\2in"), raw(b"key\x30\x82\0\2in")], [raw(b"key\1\1ab\x30\2in"), raw(b"key\x31\2in")], stated="ber-length"),
    "dce": Case(
        f'dce_iface:uuid {INTERFACE}, version <2; dce_opnum:"1 3-5"; dce_stub_data; byte_test:4,=,7,0,dce;',
        [dce(1, b"\7\0\0\0"), dce(3, b"\7\0\0\0"), dce(5, b"\7\0\0\0")],
        [dce(2, b"\7\0\0\0"), dce(6, b"\7\0\0\0"), dce(1, b"\0\0\0\7"), dce(1, b"\7\0\0\0", "0" + INTERFACE[1:])]),
    "sip_header": Case('sip_header; content:"() {";', [sip(line=b"X: () {")], [sip(b"INVITE () { SIP/2.0")], UDP, "sip-text"),
    "a range of windows": Case("window:100<=>200;", [segment(window=100), segment(window=200)], [segment(window=99), segment(window=201)]),
    "a range of ICMP ids": Case("icmp_id:>5; icode:<=1;", [ping(6), ping(6, code=1)], [ping(5), ping(6, code=2)], "icmp"),
    "stream_size": Case('content:"a"; stream_size:>4,to_server;', [raw(b"abcdef")], [raw(b"a")]),
}
