"""Small conversations, for rules of our own. Each is a function of the two addresses."""

import struct
from dataclasses import dataclass

from snort_wire import REQUEST, RESPONSE, converse, dce_call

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


def ping(ident=1, fragment=0, code=0, icmp_type=8):
    def packets(ends):
        flow, kind, rest = (
            Flow((0, 0), ends),
            bytes([icmp_type, code]),
            struct.pack("!HHI", ident, 1, 0),
        )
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
    return session(
        (SERVER, b"220 ok\r\n"),
        (CLIENT, b"USER a\r\n"),
        (SERVER, b"331 ok\r\n"),
        (CLIENT, command + b"\r\n"),
        (SERVER, b"200 ok\r\n"),
        port=21,
    )


def modbus(function, unit=1):
    request = struct.pack("!HHHBBHH", 1, 0, 6, unit, function, 0, 1)
    answer = struct.pack("!HHHBBBH", 1, 0, 5, unit, function, 2, 0)
    return session((CLIENT, request), (SERVER, answer), port=502)


def uri_of(size):
    return get(b"/".ljust(size, b"u"))
