"""Snort's rule language as its manuals give it. It shares no code with the importer."""

import operator
import re
import signal
import warnings
from dataclasses import dataclass, field, replace
from functools import cache

BUFFERS = {
    **{"http_uri": "uri", "http_raw_uri": "raw_uri", "http_method": "method"},
    **{"http_header": "header", "http_raw_header": "raw_header", "http_cookie": "cookie"},
    **{"http_client_body": "body", "http_stat_code": "code", "http_stat_msg": "reason"},
}
STICKY = {"pkt_data": "payload", "raw_data": "payload", "file_data": "file"}
STICKY |= {"dce_stub_data": "stub", "sip_header": "sip_header"}
PCRE_BUFFERS = dict(zip("UIMHDCPSY", BUFFERS.values(), strict=True)) | {"B": "payload"}
PCRE_FLAGS = {"i": re.IGNORECASE, "s": re.DOTALL, "m": re.MULTILINE, "x": re.VERBOSE}
NUMBERS = {"itype", "icode", "icmp_id", "icmp_seq", "ttl", "id", "seq", "ack", "ip_proto"}
FIELDS = NUMBERS | {"flags", "fragbits", "dce_iface", "dce_opnum", "sip_method", "sip_stat_code"}
NO_CONDITION = {"msg", "rev", "gid", "reference", "classtype", "metadata", "tag"}
OPERATORS = {"<": operator.lt, ">": operator.gt, "=": operator.eq, "&": operator.and_}
OPERATORS |= {"<=": operator.le, ">=": operator.ge, "^": operator.xor}
TCP_FLAGS = {"F": 1, "S": 2, "R": 4, "P": 8, "A": 16, "U": 32, "2": 64, "1": 128}
FRAGMENT_BITS = {"M": 0x2000, "D": 0x4000, "R": 0x8000}
UNLIMITED = 1 << 32


class Unknown(Exception):
    """This model cannot say what Snort would do."""


@dataclass(frozen=True)
class Check:
    kind: str
    buffer: str
    relative: bool = False
    negated: bool = False
    data: bytes = b""
    flags: int = 0
    start: int | str = 0
    span: int | str | None = None
    # Of the byte options.
    size: int = 0
    operator: str = ""
    value: int | str = 0
    words: frozenset = frozenset()


@dataclass
class Original:
    dialect: int
    header: list
    sid: int = 0
    flow: set = field(default_factory=set)
    services: set = field(default_factory=set)
    checks: list = field(default_factory=list)
    fields: dict = field(default_factory=dict)
    flowbits: list = field(default_factory=list)
    count: int = 0
    keywords: set = field(default_factory=set)


def integer(text):
    return int(text, 0) if re.match(r"-?\d", text) else text


def bounds(text, inclusive):
    if match := re.fullmatch(r"(\d+)<(=?)>(\d+)", text):
        gap = not (inclusive or match[2])
        return int(match[1]) + gap, int(match[3]) - gap
    sign, digits = re.fullmatch(r"([<>=]*)(\d+)", text).groups()
    value = int(digits)
    choices = {"<": (0, value - 1), ">": (value + 1, UNLIMITED), ">=": (value, UNLIMITED)}
    return choices[sign] if sign else (value, value)


def unescape(text):
    parts = re.sub(r"\\(.)", lambda match: f"|{ord(match[1]):02x}|", text).split("|")
    return b"".join(
        bytes.fromhex(part) if at % 2 else part.encode("latin-1") for at, part in enumerate(parts)
    )


class Parser:
    def __init__(self, line, dialect):
        head, body = re.fullmatch(r"[#\s]*(.*?)\((.*)\)\s*", line).groups()
        header = head.split()[1:]
        self.rule = Original(
            dialect, header + ["any", "any", "->", "any", "any"][len(header) - 1 :]
        )
        self.checks, self.buffer = self.rule.checks, "payload"
        for option in re.findall(r'(?:"(?:\\.|[^"\\])*"|\\.|[^;"])+(?=;)', body):
            name, _, value = option.strip().partition(":")
            self.option(name, value.strip())

    def option(self, name, value):
        self.rule.keywords.add(name)
        listed = [word.strip() for word in value.split(",")]
        if name in FIELDS:
            self.rule.fields[name] = value.removeprefix("uuid ").strip('"').lower()
        elif name in STICKY or (name in BUFFERS and self.rule.dialect == 3 and not value):
            self.buffer = (STICKY | BUFFERS)[name]
            self.checks.append(Check("reset", self.buffer))
        elif name in BUFFERS and not value:
            self.modify(buffer=BUFFERS[name])
        elif name in (
            "nocase",
            "rawbytes",
            "fast_pattern",
            "offset",
            "depth",
            "distance",
            "within",
        ):
            self.modifier(name, value)
        elif name.startswith("byte_"):
            self.byte_option(name, listed)
        elif name in ("content", "pcre"):
            getattr(self, name)(*re.fullmatch(r'(!?)"(.*)"(.*)', value).groups())
        elif name in ("urilen", "bufferlen", "dsize", "isdataat"):
            self.length(name, listed)
        elif name not in NO_CONDITION:
            self.general(name, listed)

    def general(self, name, listed):
        if name == "sid":
            self.rule.sid = int(listed[0])
        elif name in ("flow", "service"):
            (self.rule.flow if name == "flow" else self.rule.services).update(listed)
        elif name == "flowbits":
            self.rule.flowbits += [max(listed[1].split("|"))] if listed[0] == "isset" else []
        elif name == "detection_filter":
            self.rule.count = int(listed[1].split()[1])
        else:
            raise Unknown(name)

    def modify(self, **changes):
        at = max(at for at, check in enumerate(self.checks) if check.kind == "content")
        self.checks[at] = replace(self.checks[at], **changes)

    def modifier(self, name, value):
        if name == "nocase" or value == "only":
            self.modify(flags=re.IGNORECASE)
        elif name == "rawbytes":
            self.modify(buffer="payload")
        elif not name.startswith("fast_pattern"):
            which = "start" if name in ("offset", "distance") else "span"
            self.modify(**{which: integer(value)}, relative=name in ("distance", "within"))

    def content(self, bang, text, rest):
        self.checks.append(Check("content", self.buffer, False, bool(bang), unescape(text)))
        for word in rest.split(",")[1:]:
            self.modifier(*word.strip().partition(" ")[::2])

    def place(self, relative):
        """In Snort 2, an option that is relative to an HTTP content goes on in that buffer."""
        last = [check for check in self.checks if check.kind != "size" and not check.negated][-1:]
        return last[0].buffer if relative and last else self.buffer

    def pcre(self, bang, text, _):
        pattern, letters = re.fullmatch(r"/(.*)/(\w*)", text).groups()
        if "G" in letters:
            raise Unknown("ungreedy pcre")
        named = [PCRE_BUFFERS[letter] for letter in letters if letter in PCRE_BUFFERS]
        flags = sum(PCRE_FLAGS.get(letter, 0) for letter in letters)
        buffer = named[0] if named else self.place("R" in letters)
        check = Check("pcre", buffer, "R" in letters, bool(bang), pattern.encode("latin-1"), flags)
        expression(check.data, flags)
        self.checks.append(check)

    def length(self, name, listed):
        relative = "relative" in listed
        buffer = {"urilen": "uri" if "norm" in listed else "raw_uri", "dsize": "payload"}.get(name)
        buffer = buffer or self.place(relative)
        if name == "isdataat":
            offset = integer(listed[0].lstrip("!"))
            self.checks.append(Check(name, buffer, relative, "!" in listed[0], start=offset))
        else:
            low, high = bounds(listed[0], inclusive=self.rule.dialect == 2)
            self.checks.append(Check("size", buffer, relative, start=low, span=high))

    def byte_option(self, name, listed):
        relative = "relative" in listed
        check = Check(name, self.place(relative), relative, size=int(listed[0]))
        if name == "byte_test":
            sign, value, offset, *words = listed[1:]
            check = replace(check, negated="!" in sign, operator=sign.lstrip("!") or "=")
        elif name == "byte_extract":
            offset, value, *words = listed[1:]
        else:
            value, offset, *words = "0", *listed[1:]
        words = frozenset(words) - {"relative"}
        self.checks.append(replace(check, start=integer(offset), value=integer(value), words=words))


@cache
def expression(pattern, flags):
    try:
        with warnings.catch_warnings(action="ignore"):
            return re.compile(pattern, flags)
    except (re.error, OverflowError):
        raise Unknown("pcre that Python does not take") from None


def give_up(*_):
    raise Unknown("pcre that backtracks without end")


def search(compiled, data):
    """Both engines limit their backtracking, and Python does not."""
    if signal.getsignal(signal.SIGVTALRM) is not give_up:
        signal.signal(signal.SIGVTALRM, give_up)
    signal.setitimer(signal.ITIMER_VIRTUAL, 0.03)
    try:
        return compiled.search(data)
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)


def argument(check, name):
    return next((int(word.split()[1], 0) for word in check.words if word.startswith(name)), 0)


def byte_order(check):
    return "little" if check.words & {"little", "dce"} else "big"


def read_number(check, data, at):
    """The number, and where it ends."""
    chunk = data[at : at + check.size]
    if at < 0 or len(chunk) < check.size:
        return None
    if "string" in check.words:
        hexadecimal = "hex" in check.words
        match = re.match(rb"\s*[0-9a-fA-F]+" if hexadecimal else rb"\s*\d+", chunk)
        return match and (int(match[0], 16 if hexadecimal else 10), at + match.end())
    value = int.from_bytes(chunk, byte_order(check))
    if mask := argument(check, "bitmask"):
        value = (value & mask) // (mask & -mask)
    return value, at + check.size


def jump_target(check, value, end):
    value += -value % 4 if "align" in check.words else 0
    return (0 if "from_beginning" in check.words else end) + value + argument(check, "post_offset")


def content_matches(check, data, start, span):
    start, end = max(start, 0), len(data) if span is None else start + span
    data, wanted = (data.lower(), check.data.lower()) if check.flags else (data, check.data)
    at = data.find(wanted, start, max(end, 0))
    if check.negated and at < 0 and start < len(data):
        yield start, None
    while at >= 0 and not check.negated:
        yield at, at + len(wanted)
        at = data.find(wanted, at + 1, end)


def number_matches(check, data, at, names):
    if not (found := read_number(check, data, at)):
        return
    value, end = found
    if check.kind == "byte_extract":
        names[check.value] = value
        yield at, end
    elif check.kind == "byte_jump":
        if (target := jump_target(check, value, end)) <= len(data):
            yield at, target
    elif (
        bool(OPERATORS[check.operator](value, names.get(check.value, check.value))) != check.negated
    ):
        yield at, None


def matches(check, data, cursor, names):
    """Each way in which the check holds: where it looked, and the new cursor if it moves."""
    start = cursor + names.get(check.start, check.start)
    if check.kind == "reset":
        yield 0, 0
    elif check.kind == "content":
        yield from content_matches(check, data, start, names.get(check.span, check.span))
    elif check.kind == "pcre":
        match = search(expression(check.data, check.flags), data[cursor:])
        if bool(match) != check.negated:
            yield (cursor + match.start(), cursor + match.end()) if match else (cursor, None)
    elif check.kind == "isdataat":
        if (start < len(data)) != check.negated:
            yield start, None
    elif check.kind == "size":
        if check.start <= len(data) - cursor <= check.span:
            yield cursor, None
    else:
        yield from number_matches(check, data, start, names)


def trace(checks, buffers, cursor=("", 0), names=None):
    """If all checks hold, for each of them the cursor before it, its place and its end."""
    if not checks:
        return []
    check, names = checks[0], {} if names is None else names
    if not (data := buffers.get(check.buffer, b"")) and check.buffer != "payload":
        return None
    before = cursor[1] if check.relative and cursor[0] == check.buffer else 0
    independent = not any(later.relative for later in checks[1:])
    for at, end in matches(check, data, before, names):
        rest = trace(checks[1:], buffers, cursor if end is None else (check.buffer, end), names)
        if rest is not None:
            return [(before, at, end), *rest]
        if independent:
            break
    return None


def bits_match(text, value, table):
    wanted, _, ignored = text.upper().partition(",")
    mask = sum(table.get(letter, 0) for letter in wanted)
    value &= ~sum(table[letter] for letter in ignored)
    if "+" in wanted:
        return value & mask == mask
    if "*" in wanted or "!" in wanted:
        return bool(value & mask) == ("*" in wanted)
    return value == mask


def field_matches(name, text, value):
    if name in NUMBERS:
        low, high = bounds(text, inclusive=False)
        return low <= value <= high
    if name in ("flags", "fragbits"):
        return bits_match(text, value, TCP_FLAGS if name == "flags" else FRAGMENT_BITS)
    if name == "dce_opnum":
        ranges = [item.split("-") for item in text.split(",")]
        return any(int(ends[0]) <= value <= int(ends[-1]) for ends in ranges)
    if name == "sip_stat_code":
        return str(value).startswith(text)
    return value == text


def fires(rule, message):
    by_service = rule.dialect == 3 and message.kind in rule.services & {"http", "smtp"}
    return (
        (message.usual_port or by_service)
        and (message.flowbits or not rule.flowbits)
        and message.repeats > rule.count
        and all(
            name in message.fields and field_matches(name, text, message.fields[name])
            for name, text in rule.fields.items()
        )
        and trace(rule.checks, message.buffers(rule.dialect)) is not None
    )
