"""Messages: the packets that carry them, and the buffers that Snort makes of them."""

import base64
import re
import struct
import uuid
from dataclasses import dataclass, field
from functools import cached_property
from urllib.parse import quote_from_bytes, unquote_to_bytes

from snort_reference import Unknown

from lab.packets import CLIENT, SERVER, Flow, Tcp, checksum

HEADER_LINE = re.compile(rb"[A-Za-z][\w-]*:[^\r\n\0]*")
# What the engines do with these depends on their settings.
ODD_PATH = re.compile(rb"//|/\.\.?(/|$)|[\\\0\x80-\xff]")
AS_IS = "".join(sorted(set(map(chr, range(33, 127))) - set("%+#")))
NDR = uuid.UUID("8a885d04-1ceb-11c9-9fe8-08002b104860").bytes_le + struct.pack("<I", 2)
REQUEST = b"GET /~ HTTP/1.1\r\nHost: example.test\r\n\r\n"
RESPONSE = b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n"


def decoded(data):
    return unquote_to_bytes(data.replace(b"+", b" "))


def mail(attachment):
    """The turns of an SMTP session, from the server's greeting on."""
    head = b"MIME-Version: 1.0\r\nContent-Type: multipart/mixed; boundary=part\r\n\r\n--part\r\n"
    head += b"Content-Type: application/octet-stream\r\nContent-Transfer-Encoding: base64\r\n"
    head += b'Content-Disposition: attachment; filename="file.bin"\r\n\r\n'
    text = head + base64.encodebytes(attachment).replace(b"\n", b"\r\n") + b"--part--\r\n.\r\n"
    said = [b"EHLO a.test\r\n", b"MAIL FROM:<a@a.test>\r\n", b"RCPT TO:<b@b.test>\r\n"]
    turns = [(SERVER, b"220 b.test ESMTP\r\n")]
    for command in [*said, b"DATA\r\n", text, b"QUIT\r\n"]:
        turns += [
            (CLIENT, command),
            (SERVER, b"354 go\r\n" if command == b"DATA\r\n" else b"250 ok\r\n"),
        ]
    return turns


def dce_call(interface, opnum, stub):
    def pdu(kind, body):
        return struct.pack("<BBBBIHHI", 5, 0, kind, 3, 0x10, 16 + len(body), 0, 1) + body

    sizes = struct.pack("<HHI", 4280, 4280, 0)
    context = struct.pack("<IHH", 1, 0, 1) + uuid.UUID(interface).bytes_le + struct.pack("<I", 1)
    accepted = struct.pack("<H4sHIHH", 4, b"135", 0, 1, 0, 0)
    return [
        (CLIENT, pdu(11, sizes + context + NDR)),
        (SERVER, pdu(12, sizes + accepted + NDR)),
        (CLIENT, pdu(0, struct.pack("<IHH", len(stub), 0, opnum) + stub)),
        (SERVER, pdu(2, struct.pack("<IHHI", 4, 0, 0, 0))),
    ]


def dce_datagram(interface, opnum, stub):
    head = struct.pack("<BBBB3sB16x", 4, 0, 0, 0, b"\x10", 0) + uuid.UUID(interface).bytes_le
    rest = struct.pack("<IIIHHHHHBB", 0, 1, 0, opnum, 0xFFFF, 0xFFFF, len(stub), 0, 0, 0)
    return head + bytes(range(16)) + rest + stub


def converse(flow, turns):
    flow.open()
    for side, data in turns:
        flow.stream(side, data, 1400)
    flow.close()
    return flow.packets


@dataclass(frozen=True)
class Message:
    # raw, http, smtp, dce or sip
    kind: str
    transport: str
    side: int
    parts: dict
    fields: dict = field(default_factory=dict)
    encode_uri: bool = True
    established: bool = True
    usual_port: bool = True
    flowbits: bool = True
    repeats: int = 1

    def _uri(self):
        uri = self.parts.get("uri", b"/~")
        if self.encode_uri:
            uri = quote_from_bytes(uri, AS_IS).replace("%20", "+").encode()
        if not re.fullmatch(rb"/[!-\"$-~]*", uri) or ODD_PATH.search(decoded(uri.split(b"?")[0])):
            raise Unknown("odd URI")
        return uri

    def _first_line(self):
        if self.side == CLIENT:
            method = self.parts.get("method", b"POST" if "body" in self.parts else b"GET")
            line = b"%s %s HTTP/1.1" % (method, self._uri())
        else:
            line = b"HTTP/1.1 %s %s" % (
                self.parts.get("code", b"200"),
                self.parts.get("reason", b"OK"),
            )
        if not re.fullmatch(rb"[A-Za-z-]+ \S+ \S+|HTTP/1.1 [2-5]\d\d \S[ -~]*", line):
            raise Unknown("odd first line")
        return line

    @cached_property
    def http(self):
        """The first line, the header lines and the body."""
        block, body = self.parts.get("header", b"Via: 1\r\n\r\n"), self.parts.get("body", b"")
        lines = block.removesuffix(b"\r\n\r\n").split(b"\r\n")
        if "cookie" in self.parts:
            lines.insert(0, (b"Cookie: ", b"Set-Cookie: ")[self.side] + self.parts["cookie"])
        named = {line.split(b":")[0].lower(): line.partition(b":")[2].strip() for line in lines}
        length = named.get(b"content-length", b"%d" % len(body))
        if not block.endswith(b"\r\n\r\n") or not all(map(HEADER_LINE.fullmatch, lines)):
            raise Unknown("malformed header")
        if len(named) < len(lines) or {b"transfer-encoding", b"content-encoding"} & set(named):
            raise Unknown("header that changes the parsing")
        if any(re.search(rb"^[^:]*:(?: ?$| \s)|\s$", line) for line in lines):
            raise Unknown("header with odd spacing")
        if not length.isdigit() or not len(body) <= int(length) < 20_000:
            raise Unknown("wrong length")
        if b"content-length" not in named and (body or self.side == SERVER):
            lines.insert(0, b"Content-Length: " + length)
        return self._first_line(), lines, body.ljust(int(length), b"~")

    @cached_property
    def payload(self):
        if self.kind == "http":
            first, lines, body = self.http
            return b"\r\n".join([first, *lines, b"", body])
        if self.kind == "sip":
            method = self.fields.get("sip_method", "invite").upper()
            status = self.fields.get("sip_stat_code")
            first = f"SIP/2.0 {status} No" if status else f"{method} sip:a@b.test SIP/2.0"
            return first.encode() + b"\r\n" + self._sip_header() + b"\r\n"
        return self.parts.get("payload", b"")

    def _sip_header(self):
        return b"Call-ID: 1\r\nSubject: %s\r\n" % self.parts.get("sip_header", b"~")

    def _http_buffers(self, dialect):
        first, lines, body = self.http
        words = first.split(b" ", 2)
        start = b"\r\n" if dialect == 2 and self.side == SERVER else b""
        raw = start + b"\r\n".join([*lines, b"", b""])
        cookie = re.search(rb"(?im)^((?:set-)?cookie: *)([^\r]*)\r\n", raw)
        found = {"raw_header": raw, "header": raw, "file": body}
        if cookie:
            left = cookie[1] + b"\r\n" if dialect == 2 else b""
            found |= {"cookie": cookie[2], "header": raw.replace(cookie[0], left)}
        if self.side == CLIENT:
            found |= {
                "method": words[0],
                "raw_uri": words[1],
                "uri": decoded(words[1]),
                "body": body,
            }
        else:
            found |= {"code": words[1], "reason": words[2]}
        if dialect == 3:
            found |= {
                name: decoded(found[name]) for name in {"header", "cookie", "body"} & {*found}
            }
        return found

    def buffers(self, dialect):
        found = {"payload": self.payload}
        if self.kind == "http":
            return found | self._http_buffers(dialect)
        if self.kind == "sip":
            return found | {"sip_header": self._sip_header()}
        return self.parts | found

    def _turns(self):
        if self.kind == "smtp":
            return mail(self.parts["file"])
        if self.kind == "dce":
            return dce_call(
                self.fields["dce_iface"], self.fields["dce_opnum"], self.parts.get("stub", b"~")
            )
        if self.kind == "http":
            return [
                (CLIENT, (self.payload, REQUEST)[self.side]),
                (SERVER, (RESPONSE, self.payload)[self.side]),
            ]
        return [(self.side, self.payload)]

    def _datagram(self, flow):
        fields, data = self.fields, self.payload
        if self.transport == "icmp":
            kind = bytes([fields.get("itype", 8), fields.get("icode", 0)])
            rest = struct.pack("!HH", fields.get("icmp_id", 1), fields.get("icmp_seq", 1)) + data
            proto, body = 1, kind + checksum(kind + rest) + rest
        elif "ip_proto" in fields:
            proto, body = fields["ip_proto"], data or bytes(8)
        else:
            if self.kind == "dce":
                data = dce_datagram(
                    fields["dce_iface"], fields["dce_opnum"], self.parts.get("stub", b"~")
                )
            ports = flow.ports[self.side], flow.ports[1 - self.side]
            proto, body = 17, struct.pack("!HHHH", *ports, 8 + len(data), 0) + data
        flow.emit_ip(self.side, proto, body, fields.get("fragbits", 0))

    def _segment(self, flow):
        """One segment with given header fields."""
        if self.established:
            flow.open()
        seq = self.fields.get("seq", flow.seqs[self.side])
        ack = self.fields.get("ack", flow.seqs[1 - self.side] * self.established)
        head = struct.pack("!IIBBHI", seq, ack, 5 << 4, self.fields.get("flags", 16), 65535, 0)
        flow.ip_id = self.fields.get("id", 1) - 1
        flow.emit(self.side, 6, head + self.payload, 16)
        return flow.packets

    def packets(self, addresses, ports, ttl):
        ttl = self.fields.get("ttl", ttl)
        if self.transport != "tcp":
            flow = Flow(ports, addresses, ttl=ttl, ip_id=self.fields.get("id", 1))
            if self.side == SERVER and self.transport == "udp":
                flow.datagram(
                    CLIENT, b"OPTIONS sip:a SIP/2.0\r\n\r\n" if self.kind == "sip" else b"~"
                )
            for _ in range(self.repeats):
                self._datagram(flow)
            return flow.packets
        packets = []
        for count in range(self.repeats):
            flow = Tcp((ports[0] + count, ports[1]), addresses, ttl=ttl, timestamps=False)
            flow.windows = [65535, 65535]
            lone = self.fields.keys() & {"flags", "seq", "ack", "id"}
            packets += self._segment(flow) if lone else converse(flow, self._turns())
        return packets
