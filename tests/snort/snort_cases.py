"""A rule for each buffer and option, with traffic that fires it and traffic that does not."""

import base64
import struct

from snort_traffic import (
    INTERFACE,
    TO_CLIENT,
    TO_SERVER,
    UDP,
    Case,
    dce,
    ftp,
    get,
    head,
    hello,
    modbus,
    ping,
    post,
    raw,
    reply,
    segment,
    session,
    several,
    sip,
    udp,
    uri_of,
)
from snort_wire import mail

from lab.packets import CLIENT, SERVER

SNORT_2 = {
    "modifiers": Case(
        'content:"POST"; http_method; uricontent:"/a"; content:"b=1"; depth:3; '
        'http_client_body; content:"c"; http_cookie;',
        [get(b"/a", b"Cookie: c", body=b"b=1")],
        [get(b"/a", b"Cookie: c", body=b" b=1"), get(b"/a", b"X: c", body=b"b=1")],
    ),
    "normalized urilen": Case("urilen:3,norm;", [get(b"/%61%62")], [get(b"/a")]),
    "raw cookie": Case(
        'content:"a%62"; http_raw_cookie; pcre:"/^a/K";',
        [head(b"Cookie: a%62")],
        [head(b"Cookie: ab")],
    ),
    "pcre flags of requests": Case(
        TO_SERVER
        + 'pcre:"/^POST$/M"; pcre:"/^.%61/I"; pcre:"/^.a$/U"; pcre:"/X:  y/D"; pcre:"/^z/P"; '
        'pcre:"/^c/C";',
        [get(b"/%61", b"X:  y", b"Cookie: c", body=b"z")],
        [get(b"/a", b"X:  y", b"Cookie: c", body=b"z")],
    ),
    "pcre flags of responses": Case(
        'pcre:"/^40/S"; pcre:"/^gone/Yi";',
        [reply(status=b"404 Gone")],
        [reply(status=b"404 Not Gone")],
    ),
    "pcre with other delimiters": Case(
        r'pcre:"m!a/b\;\Q.*\E[\w-.]flow:!";', [raw(b"a/b;.*-flow:")], [raw(b"a/b;xx-flow:")]
    ),
    "pcre with a hex escape of no digits": Case(
        r'pcre:"/a\x-\x62/";', [raw(b"a\0-b")], [raw(b"ax-b"), raw(b"a-b")]
    ),
    "a header after file_data": Case(
        TO_CLIENT + 'file_data; content:"MZ"; depth:2; content:"A: b"; http_header; content:"PE";',
        [reply(b"A: b", body=b"MZ PE")],
        [reply(b"A: b", b"B: PE", body=b"MZ"), reply(body=b"MZ PE A: b")],
    ),
    "raw headers without a direction": Case(
        'content:"X:  y"; http_raw_header;', [head(b"X:  y")], [head(b"X: y")], stated="direction"
    ),
    "rawbytes": Case(
        TO_CLIENT + 'file_data; content:"MZ"; content:"200 OK"; rawbytes;',
        [reply(body=b"MZ")],
        [reply(body=b"MZ", status=b"201 OK")],
    ),
    "a relative content in another buffer": Case(
        'content:"/a"; http_uri; content:"Host"; distance:0; http_header;',
        [get(b"/a")],
        [get(b"/a", b"X: y")],
        stated="cursor",
    ),
    "dsize beside a buffer": Case(
        'dsize:>60; content:"/u"; http_uri;', [uri_of(70)], [uri_of(5)], stated="packet"
    ),
    "base64": Case(
        'content:"key="; base64_decode:bytes 8,relative; base64_data; content:"secret"; '
        'depth:6; pkt_data; content:"end";',
        [raw(b"end key=" + base64.b64encode(b"secret"))],
        [raw(b"key=" + base64.b64encode(b"secret")), raw(b"end key=secret")],
    ),
    "detection_filter": Case(
        'content:"try"; detection_filter:track by_src, count 2, seconds 60;',
        [several(3, udp(b"try"))],
        [several(2, udp(b"try"))],
        UDP,
    ),
    "threshold": Case(
        'content:"try"; threshold:seconds 60, count 3, track by_dst, type both;',
        [several(3, udp(b"try"))],
        [several(2, udp(b"try"))],
        UDP,
    ),
    "stream_size": Case(
        'content:"a"; stream_size:server,=,1;',
        [raw(b"a")],
        [session((SERVER, b"hi"), (CLIENT, b"a"))],
    ),
    "ftpbounce": Case('content:"PORT"; ftpbounce;', [ftp(b"PORT 9,9,9,9,4,1")], [ftp(b"PORT")]),
    "ssl": Case(
        'ssl_version:tls1.0; ssl_state:server_hello; content:"mark";',
        [hello(b"\3\1", b"mark")],
        [hello(b"\3\3", b"mark"), hello(b"\3\1"), raw(b"mark", 443)],
    ),
    "a later fragment": Case(
        "fragoffset:!0;", [ping(fragment=1)], [ping(fragment=0x2000)], "ip any any -> any any"
    ),
    "a range of icmp_id is for echoes": Case(
        "icmp_id:>5; icode:<=1;",
        [ping(6), ping(6, icmp_type=0), ping(6, code=1)],
        [ping(5), ping(6, icmp_type=15), ping(6, code=2)],
        "icmp any any -> any any",
        "ipv4",
    ),
    "fragbits": Case(
        "fragbits:D;",
        [ping(fragment=0x4000)],
        [ping(), ping(fragment=0xC000)],
        "icmp any any -> any any",
    ),
    "sip_method": Case(
        "sip_method:!invite,!bye;",
        [sip(b"OPTIONS sip:a SIP/2.0")],
        [sip(), sip(b"BYE sip:a SIP/2.0")],
        UDP,
    ),
    "sip_body": Case(
        'sip_body; content:"v=0"; depth:3;',
        [sip()],
        [sip(line=b"v=0: x", body=b" v=0")],
        UDP,
        "sip-text",
    ),
    "rpc": Case(
        "rpc:100000,*,3;",
        [udp(struct.pack("!10I", 1, 0, 2, 100000, 2, 3, 0, 0, 0, 0))],
        [udp(struct.pack("!10I", 1, 0, 2, 100000, 2, 4, 0, 0, 0, 0))],
        UDP,
    ),
    "modbus": Case(
        "modbus_func:read_holding_registers; modbus_unit:1;",
        [modbus(3)],
        [modbus(4), modbus(3, 2)],
        stated="parser",
    ),
}

SNORT_3 = {
    "content modifiers": Case(
        'content:"ab", offset 1, depth 3, nocase; '
        'content:"cd", distance 1, within 2, fast_pattern;',
        [raw(b".AB.cd"), raw(b"..ab.cd")],
        [raw(b"ab.cd"), raw(b"...ab.cd"), raw(b".ab..cd")],
    ),
    "wide content": Case(
        'content:"ab", width 16, endian little;', [raw(b"a\0b\0")], [raw(b"ab"), raw(b"\0a\0b")]
    ),
    "a buffer keyword resets the cursor": Case(
        'http_uri; content:"z"; http_method; content:"GET"; http_uri; content:"/a", within 2;',
        [get(b"/az")],
        [get(b"/z/a")],
    ),
    "service replaces the ports": Case(
        'http_uri; content:"/a"; service:http;',
        [get(b"/a"), get(b"/a", port=8123)],
        [get(b"/b")],
        "tcp any any -> any 80",
    ),
    "service without a parser": Case(
        'content:"SITE"; service:ftp;',
        [ftp(b"SITE x")],
        [raw(b"SITE x")],
        "tcp any any -> any 21",
        "service",
    ),
    "a service header keeps its ports": Case(
        'content:"/a";',
        [get(b"/a", port=8080)],
        [get(b"/a"), raw(b"\1/a", 8080)],
        "http any any -> any 8080",
    ),
    "short header": Case('content:"abc";', [udp(b"abc")], [raw(b"abc")], "udp"),
    "alert ssl": Case('content:"mark";', [hello(b"\3\3", b"mark")], [raw(b"mark", 443)], "ssl"),
    "alert pop3": Case(
        TO_SERVER + 'content:"TOP";', [raw(b"TOP 1", 110)], [raw(b"TOP 1")], "pop3", "service-ports"
    ),
    "alert file": Case(
        'content:"MZ", depth 2;',
        [reply(body=b"MZ.."), session(*mail(b"MZ.."), port=25)],
        [reply(body=b".MZ."), raw(b"MZ..")],
        "file",
        "file-services",
    ),
    "a field with a buffer of its own": Case(
        'http_header:field User-Agent; content:"bot", depth 3;',
        [head(b"user-agent: bot")],
        [head(b"User-Agent: a bot", b"X: bot")],
    ),
    "any field": Case(
        'http_header:field x-token, with_body; content:"ab"; bufferlen:3;',
        [head(b"A: b", b"X-TOKEN:  abc", b"C: d")],
        [head(b"X-Token: abcd"), head(b"X-Token: xyz", b"B: ab"), head(b"My-X-Token: abc")],
    ),
    "two fields": Case(
        'http_header:field a; content:"1"; http_header:field b; content:"2";',
        [head(b"A: 1", b"B: 2")],
        [head(b"A: 2", b"B: 1"), head(b"A: 12")],
    ),
    "a field that must be there": Case(
        'http_header:field x-token; content:!"a";',
        [head(b"X-Token: b")],
        [head(b"X-Token: a"), head(b"B: b")],
    ),
    "a field and nothing else": Case(
        "http_header:field referer;", [head(b"Referer: b")], [head(b"B: b")]
    ),
    "a raw field": Case(
        TO_SERVER + 'http_raw_header:field x; content:"%41", depth 3;',
        [head(b"X: %41")],
        [head(b"X: A", b"Y: %41")],
    ),
    "the URI's path": Case(
        'http_uri:path; content:".php"; isdataat:!0,relative;',
        [get(b"/a.ph%70?x")],
        [get(b"/a?x.php"), get(b"/a.phps")],
    ),
    "the URI's query": Case(
        'http_raw_uri:query; content:"a=", depth 2;',
        [get(b"/x?a=1")],
        [get(b"/a=1"), get(b"/x?b&a=1")],
    ),
    "the URI's host": Case(
        'http_uri:host; content:"evil"; http_uri:port; content:"81"; http_uri:scheme; '
        'content:"http";',
        [get(b"http://evil.test:81/")],
        [get(b"http://a.test:81/evil"), get(b"/evil:81/http")],
    ),
    "http_param": Case(
        'http_param:"id", nocase; content:"a b", depth 3;',
        [get(b"/?x=1&ID=a+b")],
        [get(b"/?id=1&x=a+b"), get(b"/?xid=a+b")],
        stated="parameter",
    ),
    "http_true_ip": Case(
        'http_true_ip; content:"9.9.9.9";',
        [head(b"X-Forwarded-For: 1.1.1.1, 9.9.9.9")],
        [head(b"X-Forwarded-For: 9.9.9.9, 1.1.1.1")],
        stated="true-ip",
    ),
    "the body is decoded": Case(
        'http_client_body; content:"eval(";',
        [post(b"x=%65val%28"), post(b"eval(")],
        [post(b"x=%66val(")],
    ),
    "headers are decoded": Case(
        TO_SERVER + 'http_header; content:"${jndi";',
        [head(b"X: %24%7Bjndi")],
        [head(b"X: %25{jndi")],
    ),
    "an encoded pattern is not": Case(
        'http_client_body; content:"%2e%2e";', [post(b"%2e%2e")], [post(b"..")], stated="encoding"
    ),
    "the raw body": Case(
        TO_SERVER + 'http_raw_body; content:"eval";', [post(b"eval")], [post(b"%65val")]
    ),
    "first lines": Case(
        'http_raw_request; content:"GET /a HTTP"; http_version; content:"1.0";',
        [get(b"/a", version=b"1.0")],
        [get(b"/a"), get(b"/b", version=b"1.0")],
    ),
    "the status line": Case(
        'http_raw_status; content:"404 Gone";', [reply(status=b"404 Gone")], [reply(b"X: 404 Gone")]
    ),
    "http_version_match": Case(
        TO_SERVER + 'http_version_match:"1.0 2.0";', [get(version=b"1.0")], [get()]
    ),
    "js_data": Case(
        TO_CLIENT + 'js_data; content:"eval";',
        [reply(body=b"eval")],
        [reply(b"X: eval", body=b"x")],
        stated="javascript",
    ),
    "bufferlen": Case("http_uri; bufferlen:5<>8;", [uri_of(6), uri_of(7)], [uri_of(5), uri_of(8)]),
    "bufferlen with its ends": Case(
        "http_uri; bufferlen:5<=>8;", [uri_of(5), uri_of(8)], [uri_of(4), uri_of(9)]
    ),
    "bufferlen below a negated content": Case(
        'http_uri; content:!"longer-than-that"; bufferlen:5;', [uri_of(5)], [uri_of(4), uri_of(6)]
    ),
    "dsize of 0 beside a negated content": Case(
        'dsize:0; content:!"abc";', [], [udp(b"k"), udp(b"keys")], UDP
    ),
    "bufferlen that all pass": Case("http_uri; bufferlen:>=0;", [uri_of(5)], [raw(b"key")]),
    "base64 in a decoded buffer": Case(
        'http_header; base64_decode:bytes 8,offset 3; base64_data; content:"secret";',
        [head(b"X: " + base64.b64encode(b"secret"))],
        [head(b"X: secret")],
    ),
    "a number from a decoded buffer": Case(
        "http_client_body; byte_extract:1,0,n; byte_test:1,=,n,1;",
        [get(b"/", body=b"%61a")],
        [get(b"/", body=b"%61%62"), get(b"/", body=b"%25a")],
    ),
    "a sum from a decoded buffer": Case(
        "http_client_body; byte_math:bytes 1,offset 0,oper +,rvalue 1,result n; byte_test:1,=,n,1;",
        [get(b"/", body=b"%61b")],
        [get(b"/", body=b"%61%61"), get(b"/", body=b"%26a")],
    ),
    "a jump in a decoded buffer": Case(
        'http_client_body; byte_jump:1,0; content:"k",distance 0,within 1;',
        [get(b"/", body=b"%02aak")],
        [get(b"/", body=b"%01aak")],
    ),
    "a byte of a decoded buffer": Case(
        "http_client_body; byte_test:1,=,97,0;", [get(b"/", body=b"%61")], [get(b"/", body=b"%62")]
    ),
    "the length of a decoded buffer": Case(
        "http_client_body; bufferlen:2;", [get(b"/", body=b"%61b")], [get(b"/", body=b"%61")]
    ),
    "data in a decoded buffer": Case(
        "http_client_body; isdataat:!2;", [get(b"/", body=b"%61b")], [get(b"/", body=b"%61bc")]
    ),
    "metadata in quotes": Case('content:"k"; metadata:"a b";', [raw(b"k")], [raw(b"x")]),
    "relative bufferlen": Case(
        'content:"key"; bufferlen:2,relative;', [raw(b"key12")], [raw(b"key1"), raw(b"key123")]
    ),
    "bufferlen of the payload": Case(
        'content:"k"; bufferlen:!3;', [udp(b"ke"), udp(b"keys")], [udp(b"key")], UDP
    ),
    "dsize excludes its ends": Case(
        'dsize:3<>5; rem:"odd";', [udp(b"abcd")], [udp(b"abc"), udp(b"abcde")], UDP
    ),
    "regex": Case(
        r'content:"key"; regex:"/^a.b/", nocase, dotall, relative, fast_pattern;',
        [raw(b"keyA\nB")],
        [raw(b"key a.b")],
    ),
    "ber": Case(
        'content:"key"; ber_skip:0x01,optional; ber_data:0x30; content:"in", within 2;',
        [raw(b"key\1\2ab\x30\2in"), raw(b"key\x30\x82\0\2in")],
        [raw(b"key\1\1ab\x30\2in"), raw(b"key\x31\2in")],
        stated="ber-length",
    ),
    "dce": Case(
        f'dce_iface:uuid {INTERFACE}, version <2; dce_opnum:"1 3-5"; dce_stub_data; '
        "byte_test:4,=,7,0,dce;",
        [dce(1, b"\7\0\0\0"), dce(3, b"\7\0\0\0"), dce(5, b"\7\0\0\0")],
        [
            dce(2, b"\7\0\0\0"),
            dce(6, b"\7\0\0\0"),
            dce(1, b"\0\0\0\7"),
            dce(1, b"\7\0\0\0", "0" + INTERFACE[1:]),
        ],
    ),
    "sip_header": Case(
        'sip_header; content:"() {";',
        [sip(line=b"X: () {")],
        [sip(b"INVITE () { SIP/2.0")],
        UDP,
        "sip-text",
    ),
    "a range of windows": Case(
        "window:100<=>200;",
        [segment(window=100), segment(window=200)],
        [segment(window=99), segment(window=201)],
    ),
    "stream_size": Case('content:"a"; stream_size:>4,to_server;', [raw(b"abcdef")], [raw(b"a")]),
}
