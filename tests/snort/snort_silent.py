"""Snort 2 rules that Suricata loads as they are, and gives another meaning."""

from snort_traffic import (
    INTERFACE,
    TO_CLIENT,
    TO_SERVER,
    UDP,
    Case,
    get,
    head,
    ping,
    post,
    raw,
    reply,
    segment,
    udp,
    uri_of,
)
from snort_wire import dce_datagram

SILENT = {
    "urilen includes its ends": Case(
        "urilen:5<>7;", [uri_of(5), uri_of(7)], [uri_of(4), uri_of(8)]
    ),
    "urilen counts the raw URI": Case("urilen:7;", [get(b"/%61%62")], [get(b"/%61bcdef")]),
    "a plus in the URI is a space": Case(
        'content:"or 1=1"; http_uri;',
        [get(b"/?a=or+1=1"), get(b"/?or%201=1")],
        [get(b"/?or-1=1")],
        stated="uri-space",
    ),
    "a plus in the URI is a space to pcre": Case(
        r'pcre:"/union\s+select/U";',
        [get(b"/?union++select")],
        [get(b"/?unionselect")],
        stated="uri-space",
    ),
    "headers end with a blank line": Case(
        TO_SERVER + 'content:"A: b|0D 0A 0D 0A|"; http_header;',
        [head(b"C: d", b"A: b")],
        [head(b"A: b", b"C: d")],
        stated="raw-header",
    ),
    "headers end with a blank line for pcre": Case(
        TO_SERVER + r'pcre:"/A: b\r\n\r\n$/H";',
        [head(b"A: b")],
        [head(b"A: b", b"C: d")],
        stated="raw-header",
    ),
    "the blank line counts for isdataat": Case(
        TO_SERVER + 'content:"A: b"; http_header; isdataat:4,relative;',
        [head(b"A: bc")],
        [head(b"A: b")],
        stated="http-cursor",
    ),
    "response headers begin with a line break": Case(
        TO_CLIENT + 'content:"|0D 0A|Server: x"; http_header;',
        [reply(b"Server: x"), reply(b"A: b", b"Server: x")],
        [reply(b"X-Server: x")],
    ),
    "the line break counts for a negated content": Case(
        TO_CLIENT + 'content:"A: b"; http_header; content:!"|0A|Server:"; http_header;',
        [reply(b"X-Server: x", b"A: b")],
        [reply(b"Server: x", b"A: b"), reply(b"A: b", b"Server: x")],
    ),
    "the line break counts for offset": Case(
        TO_CLIENT + 'content:"Server"; offset:2; depth:6; http_header;',
        [reply(b"Server: x")],
        [reply(b"X-Server: x")],
    ),
    "the line break counts for pcre": Case(
        TO_CLIENT + r'pcre:"/\r\nServer: x/H";', [reply(b"Server: x")], [reply(b"X-Server: x")]
    ),
    "no space is added after the colon": Case(
        TO_SERVER + 'content:"Agent:bot"; http_header;',
        [head(b"Agent:bot")],
        [head(b"Agent: bot")],
        stated="raw-header",
    ),
    "repeated headers stay apart": Case(
        TO_SERVER + 'content:"Tag: 1|0D 0A|Tag: 2"; http_header;',
        [head(b"Tag: 1", b"Tag: 2")],
        [head(b"Tag: 1, 2")],
        stated="raw-header",
    ),
    "the cookie's name stays among the headers": Case(
        TO_SERVER + 'content:"Host"; http_header; content:!"Cookie:"; http_header;',
        [head(b"Host: a")],
        [head(b"Host: a", b"Cookie: c")],
        stated="raw-header",
    ),
    "the cookie's name in the cookie buffer": Case(
        TO_SERVER + 'content:"Cookie: id=1"; http_cookie;',
        [head(b"Cookie: id=1")],
        [head(b"Cookie: id=2")],
        stated="raw-header",
    ),
    "relative isdataat is an offset": Case(
        'content:"key"; isdataat:2,relative;', [raw(b"key123")], [raw(b"key12")]
    ),
    "negated relative isdataat": Case(
        'content:"key"; isdataat:!1,relative;', [raw(b"key"), raw(b"key1")], [raw(b"key12")]
    ),
    "isdataat at the very end": Case(
        'content:"key"; isdataat:!0,relative;', [raw(b"key")], [raw(b"key1")]
    ),
    "isdataat at the end after a jump": Case(
        'content:"key"; byte_jump:1,0,relative; isdataat:!0,relative;',
        [raw(b"key\2ab")],
        [raw(b"key\2abc")],
    ),
    "isdataat tries each jump": Case(
        'content:"key"; byte_jump:1,0,relative; isdataat:2,relative;',
        [raw(b"key\7key\0abcd")],
        [raw(b"key\7abcdefghi")],
    ),
    "isdataat with a variable": Case(
        'content:"key"; byte_extract:1,0,n,relative; isdataat:n,relative;',
        [raw(b"key\2abc")],
        [raw(b"key\2ab")],
    ),
    "negated isdataat with a variable": Case(
        'content:"key"; byte_extract:2,0,n,relative; isdataat:!n,relative;',
        [raw(b"key\0\2ab"), raw(b"key\0\2")],
        [raw(b"key\0\2abc")],
    ),
    "isdataat on an empty payload": Case("flags:S; isdataat:!0;", [segment(2)], [segment(2, b"a")]),
    "a negated content needs data": Case(
        'content:"key"; content:!"x"; within:5;', [raw(b"keya")], [raw(b"key"), raw(b"keyax")]
    ),
    "a negated content needs data at its offset": Case(
        'content:"user"; http_client_body; content:!"snort"; offset:10; http_client_body;',
        [post(b"user=abcdef")],
        [post(b"user=abcde"), post(b"user=abcdesnort")],
    ),
    "a negated content does not hold the cursor": Case(
        'content:"a="; content:!"never"; content:"1"; within:1;',
        [raw(b"a=0 a=1")],
        [raw(b"a=0 1"), raw(b"a=1 never")],
    ),
    "fast_pattern:only ignores case": Case(
        'content:"Evil"; fast_pattern:only;', [raw(b"eVIL")], [raw(b"Evi1")]
    ),
    "dsize includes its ends": Case(
        "dsize:3<>5;", [udp(b"abc"), udp(b"abcde")], [udp(b"ab"), udp(b"abcdef")], UDP
    ),
    "ttl includes its ends": Case(
        "ttl:3-5;", [segment(ttl=3), segment(ttl=5)], [segment(ttl=2), segment(ttl=6)]
    ),
    "negated flags are all clear": Case("flags:!SF;", [segment(16)], [segment(2), segment(17)]),
    "negated fragbits are all clear": Case(
        "fragbits:!MD; itype:8;", [ping()], [ping(fragment=0x4000)], "icmp any any -> any any"
    ),
    "a string is decimal": Case(
        'content:"n="; byte_test:3,=,10,0,relative,string;', [raw(b"n=010")], [raw(b"n=012")]
    ),
    "byte_math leaves the cursor": Case(
        'content:"key"; byte_math:bytes 1,offset 0,oper +,rvalue 1,result n,relative; '
        "byte_test:1,=,n,1,relative;",
        [raw(b"key\1\2\7")],
        [raw(b"key\1\7\2")],
    ),
    "a variable that is set twice": Case(
        'byte_extract:1,0,n; content:"a"; distance:n; within:1; '
        'byte_extract:1,0,n,relative; content:"b"; distance:n; within:1;',
        [raw(b"\1.a\3...b")],
        [raw(b"\1.a\3.b..")],
    ),
    "within after a variable distance": Case(
        'byte_extract:1,0,n; content:"a"; distance:n; within:1;',
        [raw(b"\2..a")],
        [raw(b"\2...a"), raw(b"\2.a.")],
    ),
    "variables of byte_extract and byte_math": Case(
        "byte_extract:1,0,n; byte_math:bytes 1,offset 1,oper +,rvalue 1,result m; "
        "byte_test:1,=,n,2; byte_test:1,=,m,3;",
        [raw(b"\1\4\1\5")],
        [raw(b"\1\4\5\5")],
    ),
    "any of the flags": Case("flags:FU*;", [segment(17), segment(48)], [segment(16)]),
    "more fragments": Case(
        "fragbits:M+;",
        [ping(fragment=0x2000), ping(fragment=0x6000)],
        [ping()],
        "ip any any -> any any",
    ),
    "fragoffset counts bytes": Case(
        "fragoffset:16;",
        [ping(fragment=2), ping(fragment=0x2002)],
        [ping(fragment=16), ping(fragment=1), ping(fragment=3)],
        "ip any any -> any any",
        "ipv4",
    ),
    "fragoffset counts bytes in a range": Case(
        "fragoffset:>17;",
        [ping(fragment=3), ping(fragment=100)],
        [ping(fragment=2), ping(fragment=0x4000)],
        "ip any any -> any any",
        "ipv4",
    ),
    "only_stream beside a buffer": Case(
        'flow:to_server,only_stream; content:"Host"; content:"/a"; http_uri;',
        [get(b"/a")],
        [get(b"/b")],
    ),
    "DCE/RPC over UDP has no bind": Case(
        f'dce_iface:{INTERFACE}; dce_opnum:3; dce_stub_data; content:"ab"; depth:2;',
        [udp(dce_datagram(INTERFACE, 3, b"abcd"), 135)],
        [
            udp(dce_datagram(INTERFACE, 4, b"abcd"), 135),
            udp(dce_datagram("0" + INTERFACE[1:], 3, b"abcd"), 135),
        ],
        UDP,
    ),
}
