"""Messages that fire a rule, and messages one step away from those."""

import re
from dataclasses import replace

from snort_lab import address
from snort_layout import FILLER, Canvas, encode_number, example
from snort_reference import (
    BUFFERS,
    FRAGMENT_BITS,
    NUMBERS,
    UNLIMITED,
    Unknown,
    field_matches,
    fires,
    read_number,
    trace,
)
from snort_wire import HEADER_LINE, Message

from lab.packets import CLIENT, SERVER

ATTEMPTS = 36
PORTS = {"HTTP": 80, "FILE_DATA": 80, "ORACLE": 1521, "SSH": 22, "FTP": 21, "SIP": 5060}
ELSEWHERE = {"uri": "header", "header": "body", "body": "header", "cookie": "header"}


def side_of(rule):
    return SERVER if "to_client" in rule.flow else CLIENT


def kind_of(rule):
    used = {check.buffer for check in rule.checks}
    if "dce_iface" in rule.fields:
        return "dce"
    if any(keyword.startswith("sip_") for keyword in rule.keywords):
        return "sip"
    if "file" in used and rule.header[5] == "25":
        return "smtp"
    return "http" if rule.header[0] == "http" or used & {"file", *BUFFERS.values()} else "raw"


def port(text, default):
    if text.startswith("!") or text == "any":
        return default
    first = re.search(r"\$(\w+)_PORTS|\d+", text)
    return PORTS[first[1]] if first[1] else int(first[0])


def ends(rule, message, number):
    """The addresses and the ports of the client and the server."""
    _, source, sport, _, target, dport = rule.header
    homes = ["EXTERNAL" not in source, "EXTERNAL" not in target]
    if source == "any" or target == "any":
        homes[target == "any"] = not homes[target != "any"]
    addresses = [address(number, home) for home in homes]
    if homes[0] == homes[1]:
        addresses[1] = "192.168.0.1" if homes[1] else "12.0.0.1"
    for at, text in enumerate((source, target)):
        if fixed := re.match(r"\[?(\d[\d.]+)", text):
            addresses[at] = fixed[1]
    ports = [sport, dport]
    if message.side == SERVER:
        addresses, ports = addresses[::-1], ports[::-1]
    server = port(ports[1], 80 if message.kind == "http" else 4444) if message.usual_port else 6
    return tuple(addresses), (port(ports[0], 40000), server)


def field_values(name, text):
    """Values for a header field on both sides of the condition."""
    if name == "flags":
        # Those with ACK first, as a session needs it.
        return [value ^ 16 for value in range(256)]
    if name == "fragbits":
        return [0, *FRAGMENT_BITS.values()]
    if name in NUMBERS or name == "dce_opnum":
        numbers = map(int, re.findall(r"\d+", text))
        return [n + step for n in numbers for step in (0, 1, -1) if n + step >= 0]
    if name == "sip_stat_code":
        return [180, 181, 399, 400, 499, 500]
    return [text, text[:-1] + "9" if name == "dce_iface" else "register"]


def tidy_header(block, random):
    """Make header lines of what the checks asked for."""
    lines = block.removesuffix(b"\r\n\r\n").split(b"\r\n")
    for at, line in enumerate(lines):
        if re.fullmatch(rb"[A-Za-z][\w-]*", line) and random.random() < 0.5:
            line += b":"
        elif not HEADER_LINE.fullmatch(line):
            line = b"X-%d: %s" % (at, line if line[:1].strip() else b"1" + line)
        lines[at] = line + (b" 1" if line.endswith(b":") else b"1" if line.endswith(b" ") else b"")
    return b"\r\n".join([*lines, b"", b""])


class Prober:
    def __init__(self, rule, random):
        self.rule, self.random, self.kind = rule, random, kind_of(rule)
        self.checks = rule.checks

    def _merge(self, attempt):
        """In HTTP, several buffers are views of one part of the message."""
        if self.kind == "http":
            parts = {"raw_uri": "uri", "raw_header": "header", "file": "body"}
            parts["payload"] = ("header", "body", "uri")[attempt % (3 - side_of(self.rule))]
            self.checks = [
                replace(c, buffer=parts.get(c.buffer, c.buffer)) for c in self.rule.checks
            ]

    def _part(self, name, attempt):
        prefix = b"/" if attempt % 2 == 0 else b"/~?"
        separator = self.random.choice((b"\r\n", b"\r\n", b"")) if name == "header" else b""
        canvas = Canvas(self.random, prefix if name == "uri" else b"", separator)
        data = canvas.satisfy([check for check in self.checks if check.buffer == name])
        if name == "header":
            return tidy_header(data, self.random)
        return data or (b"POST" if name == "method" else FILLER * (name != "payload"))

    def _message(self, attempt):
        self._merge(attempt)
        rule = self.rule
        parts = {
            name: self._part(name, attempt) for name in sorted({c.buffer for c in self.checks})
        }
        fields = {
            name: next(
                value for value in field_values(name, text) if field_matches(name, text, value)
            )
            for name, text in rule.fields.items()
        }
        transport = {"http": "tcp", "ip": "udp"}.get(rule.header[0], rule.header[0])
        raw = any(check.buffer == "raw_uri" and check.data for check in rule.checks)
        message = Message(self.kind, transport, side_of(rule), parts, fields, not raw)
        return replace(message, established="established" in rule.flow, repeats=rule.count + 1)

    def firing(self):
        for attempt in range(ATTEMPTS):
            try:
                if fires(self.rule, message := self._message(attempt)):
                    return message
            except Unknown:
                continue
        raise Unknown("no message found")

    def _content_edits(self, check, data, before, at, end):
        size = len(check.data)
        slack = None
        if isinstance(check.span, int) and isinstance(check.start, int):
            slack = before + check.start + check.span - size - at
        if check.negated:
            for shift in [0] if slack is None else [slack, slack + 1]:
                place = (
                    at + shift
                    if check.relative or check.span
                    else len(data.removesuffix(b"\r\n\r\n"))
                )
                yield (
                    "present",
                    data[:place].ljust(place, FILLER)
                    + check.data
                    + data[place + size * bool(check.span) :],
                )
            if check.relative or check.start:
                yield "nothing left", data[:at]
            return
        letters = [n for n in range(at, end) if data[n] not in b"\r\n: "] or [at]
        spot = self.random.choice(letters)
        yield "one byte", data[:spot] + (b"y" if data[spot] in b"xX" else b"x") + data[spot + 1 :]
        yield "case", data[:at] + data[at:end].swapcase() + data[end:]
        for shift in [] if slack is None else [slack, slack + 1]:
            yield "later", data[:at] + FILLER * shift + data[at:]
        if check.start and at:
            yield "earlier", data[: at - 1] + data[at:]
        if check.relative and not check.start and at == before and at:
            yield "order", data[at:end] + data[:at] + data[end:]

    def _edits(self, check, data, before, at, end):
        if check.kind == "content":
            yield from self._content_edits(check, data, before, at, end)
        elif check.kind == "pcre" and check.negated:
            yield "present", data[:at] + example(check, self.random) + data[at:]
        elif check.kind == "pcre":
            spot = self.random.randrange(at, max(end, at + 1))
            yield "shorter", data[: end - 1] + data[end:]
            yield "longer", data[:end] + b"x" + data[end:]
            yield "one byte", data[:spot] + b"!" + data[spot + 1 :]
            yield "case", data[:at] + data[at:end].swapcase() + data[end:]
        elif check.kind in ("isdataat", "size"):
            sizes = (
                [check.start - 1, check.start, check.span, check.span + 1] if check.span else [0, 1]
            )
            for size in sizes:
                if 0 <= at + size < UNLIMITED - 1:
                    yield "length", data[: at + size].ljust(at + size, FILLER)
        elif check.kind != "reset":
            value = read_number(check, data, at)[0]
            limit = check.value if check.operator and isinstance(check.value, int) else value
            for other in (limit - 1, limit, limit + 1, limit + 4, value ^ limit):
                yield "number", data[:at] + encode_number(check, other) + data[at + check.size :]

    def _moved(self, message, check, at, end):
        """The content in a neighbouring part of an HTTP message."""
        parts, other = dict(message.parts), ELSEWHERE[check.buffer]
        parts[check.buffer] = parts[check.buffer][: end - 1] + b"x" + parts[check.buffer][end:]
        addition = b"X-Moved: %s\r\n" % check.data if other == "header" else check.data
        parts[other] = addition + parts.get(other, b"\r\n" if other == "header" else b"")
        return replace(message, parts=parts)

    def _around_checks(self, message):
        for check, place in zip(self.checks, trace(self.checks, message.parts) or [], strict=False):
            for name, data in self._edits(check, message.parts[check.buffer], *place):
                parts = message.parts | {check.buffer: data}
                yield f"{check.kind} {name}", replace(message, parts=parts)
            if check.kind == "content" and not check.negated and check.buffer in ELSEWHERE:
                yield "content elsewhere", self._moved(message, check, *place[1:])

    def neighbours(self, message):
        """What was changed, and the message. Some of them still fire."""
        yield from self._around_checks(message)
        for name, text in self.rule.fields.items():
            usual = message.fields[name]
            flipped = [usual ^ 1 << bit for bit in (0, 3, 5, 6)] if name == "flags" else None
            for value in flipped or field_values(name, text):
                yield name, replace(message, fields=message.fields | {name: value})
        if self.rule.flowbits:
            yield "flowbit", replace(message, flowbits=False)
        if self.rule.count:
            yield "count", replace(message, repeats=self.rule.count)
        server = self.rule.header[5 if message.side == CLIENT else 2]
        if re.fullmatch(r"[\[\],\d]+|\$\w+", server) and message.transport != "icmp":
            yield "port", replace(message, usual_port=False)
