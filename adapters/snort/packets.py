"""The options on a packet's headers and on its flow."""

import re
from collections.abc import Callable
from functools import partial

from weir.snort.differences import Difference
from weir.snort.model import TO_CLIENT, TO_SERVER, Buffer, Bytes, Draft, LeftOut, Range
from weir.snort.values import U8, U16, U32, comparison, limits, number, unquoted, words

IPV4, TCP, ICMP = Buffer("ipv4.hdr"), Buffer("tcp.hdr"), Buffer("icmpv4.hdr")
# Suricata's keywords for these take one value. A range is tested at this offset and size.
FIELDS = {
    "id": (IPV4, 4, 2),
    "tos": (IPV4, 1, 1),
    "seq": (TCP, 4, 4),
    "ack": (TCP, 8, 4),
    "window": (TCP, 14, 2),
    "icmp_id": (ICMP, 4, 2),
    "icmp_seq": (ICMP, 6, 2),
}
FLOW = {
    **{"from_client": TO_SERVER, "from_server": TO_CLIENT, TO_SERVER: TO_SERVER},
    **{word: word for word in (TO_CLIENT, "established", "not_established", "stateless")},
    **{word: word for word in ("no_stream", "only_stream", "no_frag", "only_frag")},
}
OPPOSITES = [
    {TO_SERVER, TO_CLIENT},
    {"established", "not_established", "stateless"},
    {"no_stream", "only_stream"},
    {"no_frag", "only_frag"},
]
TCP_FLAGS = "FSRPAUEC"
RESERVED_FLAGS = str.maketrans("12", "CE")
FRAGMENT_BITS = {"R": 0x80, "D": 0x40, "M": 0x20}
IP_OPTIONS = {"rr", "eol", "nop", "ts", "sec", "esec", "lsrr", "ssrr", "satid", "any"}
PROTOCOLS = {"icmp": 1, "igmp": 2, "tcp": 6, "udp": 17, "ipv6": 41, "gre": 47, "esp": 50}
PROTOCOLS |= {"ah": 51, "ipv6-icmp": 58, "ospf": 89, "pim": 103, "sctp": 132}
STREAM_SIDES = {TO_SERVER: "client", TO_CLIENT: "server", "either": "either", "both": "both"}


def flow(draft: Draft, value: str) -> None:
    for word in words(value.lower()):
        if word not in FLOW:
            raise LeftOut(f"{word[:40]!r} is unknown")
        if FLOW[word] not in draft.flow:
            draft.flow.append(FLOW[word])
    for opposites in OPPOSITES:
        if len(both := opposites.intersection(draft.flow)) > 1:
            raise LeftOut(f"{' and '.join(sorted(both))} exclude each other")


def dsize(draft: Draft, value: str) -> None:
    if draft.dsize:
        raise LeftOut("Suricata takes it once")
    draft.dsize = limits(value, U16, inclusive=draft.dialect == 2)


def octet(name: str, draft: Draft, value: str) -> None:
    text = comparison(limits(value, U8, inclusive=name == "ttl" and draft.dialect == 2))
    if not text:
        raise LeftOut("Suricata takes no test that every value passes")
    draft.conditions.append((name, text))


def field(name: str, draft: Draft, value: str) -> None:
    buffer, offset, size = FIELDS[name]
    low, high, negated = limits(value, 256**size - 1)
    if low == high and not negated:
        draft.conditions.append((name, str(low)))
        return
    if buffer == ICMP:
        # Only an echo (type 8) and its reply (0) have these fields.
        test_bits(draft, ICMP, 0, "!&", U8 - 8)
        draft.differs(Difference.IPV4, name)
    tests: dict[str, int | None] = {"!=": low} if negated else {">=": low, "<=": high}
    for operator, bound in tests.items():
        if bound is not None:
            arguments = [str(size), operator, str(bound), str(offset)]
            draft.steps.append(Bytes("byte_test", arguments, [], buffer=buffer))


def bits(text: str, allowed: str) -> tuple[str, str]:
    """The modifier, which Snort takes anywhere, and the letters."""
    modifiers = re.sub(r"[^+*!]", "", text)
    letters = set(re.sub(r"[+*!\s]", "", text))
    if len(modifiers) > 1 or not letters or letters - set(allowed):
        raise LeftOut(f"{text[:40]!r} is not some of {allowed} and one of + * !")
    return modifiers, "".join(letter for letter in allowed if letter in letters)


def test_bits(draft: Draft, buffer: Buffer, offset: int, operator: str, mask: int) -> None:
    arguments = ["1", operator, str(mask), str(offset)]
    draft.steps.append(Bytes("byte_test", arguments, [], buffer=buffer))


def flags(draft: Draft, value: str) -> None:
    """Suricata's ! means "not all of these", and its * misses packets that have just one."""
    wanted, _, mask = value.upper().translate(RESERVED_FLAGS).partition(",")
    modifier, letters = bits(wanted, TCP_FLAGS + "0")
    ignored = bits(mask, TCP_FLAGS)[1] if mask else ""
    if letters == "0" and ignored:
        modifier, letters = "!", TCP_FLAGS
    if modifier in ("!", "*") and letters != "0":
        tested = sum(1 << TCP_FLAGS.index(flag) for flag in set(letters) - {*ignored, "0"})
        test_bits(draft, TCP, 13, "&" if modifier == "*" else "!&", tested)
    else:
        draft.conditions.append(("flags", modifier + letters + (f",{ignored}" if ignored else "")))


def fragbits(draft: Draft, value: str) -> None:
    """Suricata's keyword has the same !, and does not heed +."""
    modifier, letters = bits(value.upper(), "MDR")
    wanted = [FRAGMENT_BITS[letter] for letter in letters]
    if modifier in ("!", "*"):
        test_bits(draft, IPV4, 6, "&" if modifier == "*" else "!&", sum(wanted))
        return
    for bit in wanted:
        test_bits(draft, IPV4, 6, "&", bit)
    if not modifier:
        test_bits(draft, IPV4, 6, "!&", sum(FRAGMENT_BITS.values()) - sum(wanted))


def fragoffset(draft: Draft, value: str) -> None:
    """Snort counts bytes. Suricata does so for IPv6, but counts eights of them for IPv4."""
    low, high, negated = limits(value, U16)
    first, last = -(-low // 8), (U16 if high is None else high) // 8
    if negated and low % 8:
        return
    if first > last:
        raise LeftOut("the rule can never match: a fragment's offset is a multiple of 8")
    if last == 0 or (first, last, negated) == (1, U16 // 8, False):
        draft.conditions.append(("fragoffset", ">0" if negated or first else "0"))
        return
    for operator, bound in ({"!=": first} if negated else {">=": first, "<=": last}).items():
        arguments = ["2", operator, str(bound), "6"]
        draft.steps.append(Bytes("byte_test", arguments, [f"bitmask {U16 // 8}"], buffer=IPV4))
    draft.differs(Difference.IPV4, "fragoffset")


def ipopts(draft: Draft, value: str) -> None:
    if value.lower() not in IP_OPTIONS:
        raise LeftOut(f"Suricata does not know {value[:40]!r}")
    draft.conditions.append(("ipopts", value.lower()))


def ip_proto(draft: Draft, value: str) -> None:
    operator = value[0] if value[:1] in ("!", "<", ">") else ""
    name = value[len(operator) :].strip().lower()
    wanted = PROTOCOLS.get(name) or number(name, 0, U8)
    if draft.protocol == "ip":
        draft.conditions.append(("ip_proto", f"{operator}{wanted}"))
    elif operator or PROTOCOLS.get(draft.protocol) != wanted:
        raise LeftOut("Suricata takes it in ip rules only")


def admits(draft: Draft, transport: str) -> bool:
    """Whether each ip_proto of the rule lets this protocol pass."""
    own = PROTOCOLS[transport]
    for text in (text for name, text in draft.conditions if name == "ip_proto"):
        given = int(text.lstrip("!<>"))
        if not {"!": own != given, "<": own < given, ">": own > given}.get(text[0], own == given):
            return False
    return True


def sameip(draft: Draft, value: str) -> None:
    draft.conditions.append(("sameip", ""))


def stream_size(draft: Draft, value: str) -> None:
    first, *rest = words(value) or [""]
    if len(rest) == 2:
        side, wanted = first, limits("".join(rest), U32)
    else:
        side, wanted = STREAM_SIDES.get(rest[0] if rest else "either", ""), limits(first, U32)
    if side not in STREAM_SIDES.values():
        raise LeftOut("the direction is unknown")
    draft.conditions += [("stream_size", f"{side},{test}") for test in size_tests(wanted, side)]


def size_tests(wanted: Range, side: str) -> list[str]:
    low, high, negated = wanted
    if low == high:
        return [f"!=,{low}" if negated else f"=,{low}"]
    tests = [f">,{low - 1}"] * bool(low) + ([] if high is None else [f"<,{high + 1}"])
    if len(tests) > 1 and side == "either":
        raise LeftOut("Suricata takes no range for either direction")
    return tests


def flowbits(draft: Draft, value: str) -> None:
    action, *rest = words(value) or [""]
    if action == "noalert":
        draft.effects.append(("flowbits", action))
        return
    if action not in ("set", "unset", "toggle", "isset", "isnotset"):
        raise LeftOut(f"Suricata has no {action[:40]!r}")
    names = unquoted(rest[0]).replace(" ", "") if rest else ""
    if names in ("any", "all") and len(rest) > 1:
        raise LeftOut("Suricata has no groups of flowbits")
    testing = action.startswith("is")
    either = r"|[\w.-]+(\|[\w.-]+)+" if testing else ""
    if not re.fullmatch(rf"[\w.-]+(&[\w.-]+)*{either}", names, re.ASCII):
        raise LeftOut(f"{names[:40]!r} is not a name or a list of names")
    options = draft.conditions if testing else draft.effects
    options += [("flowbits", f"{action},{name}") for name in names.split("&")]


READERS: dict[str, Callable[[Draft, str], None]] = {
    **{name: partial(octet, name) for name in ("ttl", "itype", "icode")},
    **{name: partial(field, name) for name in FIELDS},
    **{read.__name__: read for read in (flow, dsize, flags, fragbits, fragoffset, ipopts)},
    **{read.__name__: read for read in (ip_proto, sameip, stream_size, flowbits)},
}
