"""Lays out bytes on which a rule's checks hold."""

import re
import string
from functools import cache
from re import _parser as regex

from snort_reference import (
    OPERATORS,
    UNLIMITED,
    Unknown,
    argument,
    byte_order,
    jump_target,
    read_number,
    trace,
)

FILLER = b"~"
PREFERRED = [(string.ascii_lowercase + string.digits).encode(), range(33, 127), range(256)]
CATEGORIES = {"DIGIT": rb"\d", "SPACE": rb"\s", "WORD": rb"\w"}


def members(items):
    """The bytes of a character class."""
    found = set()
    for kind, value in items:
        if kind == regex.LITERAL:
            found.add(value)
        elif kind == regex.RANGE:
            found.update(range(value[0], value[1] + 1))
        elif kind == regex.CATEGORY:
            inside = set(
                b"".join(re.findall(CATEGORIES[value.name.split("_")[-1]], bytes(range(256))))
            )
            found |= set(range(256)) - inside if "NOT" in value.name else inside
    return set(range(256)) - found if items and items[0][0] == regex.NEGATE else found


@cache
def alphabet(items):
    allowed = members(items)
    if allowed <= set(b" \t\r\n\f\v") and 32 in allowed:
        return b" "
    return next(
        filter(None, (bytes(b for b in group if b in allowed) for group in PREFERRED)), b"?"
    )


@cache
def parsed(pattern, flags):
    return regex.parse(pattern, flags)


def sample(nodes, random, groups):
    """A string that the parsed expression probably matches."""
    made = b""
    for kind, value in nodes:
        if kind == regex.LITERAL:
            made += bytes([value])
        elif kind in (regex.IN, regex.NOT_LITERAL, regex.ANY):
            other = ((regex.NEGATE, None), (regex.LITERAL, value or 10))
            made += bytes([random.choice(alphabet(tuple(value) if kind == regex.IN else other))])
        elif kind == regex.BRANCH:
            made += sample(random.choice(value[1]), random, groups)
        elif kind == regex.SUBPATTERN:
            groups[value[0]] = sample(value[3], random, groups)
            made += groups[value[0]]
        elif kind == regex.GROUPREF:
            made += groups.get(value, b"")
        elif kind in (regex.MAX_REPEAT, regex.MIN_REPEAT):
            count = random.randint(value[0], min(value[1], value[0] + random.choice((0, 0, 2, 12))))
            made += b"".join(sample(value[2], random, groups) for _ in range(count))
    return made


def example(check, random):
    return sample(parsed(check.data, check.flags), random, {})


def encode_number(check, value):
    if "string" in check.words:
        return (b"%0*x" if "hex" in check.words else b"%0*d") % (check.size, max(value, 0))
    if mask := argument(check, "bitmask"):
        value *= mask & -mask
    return (value % 256**check.size).to_bytes(check.size, byte_order(check))


def split_chains(checks):
    """Runs of checks that depend on each other's cursor."""
    chains, current = [], None
    for check in checks:
        if check.kind == "reset":
            current = None
        elif check.relative and current:
            current.append(check)
        else:
            chains.append([check])
            moves = check.kind in ("content", "pcre", "byte_jump", "byte_extract")
            current = chains[-1] if moves and not check.negated else current
    return chains


def is_anchored(check):
    if check.kind == "pcre":
        return check.data.lstrip(b"(?:").startswith(b"^") and not check.flags & re.MULTILINE
    return check.kind != "content" or check.span is not None


def urgency(chain):
    first = chain[0]
    if first.negated or first.kind in ("size", "isdataat"):
        return 5
    if first.kind == "pcre":
        return 0 if is_anchored(first) else 4 if first.data.endswith(b"$") else 2
    return 1 if is_anchored(first) else 3


class Canvas:
    """A buffer in which the bytes that nothing has asked for are None."""

    def __init__(self, random, prefix=b"", separator=b""):
        self.cells, self.random, self.names = [], random, {}
        self.prefix, self.separator = prefix, separator
        self.least = 0

    def filled(self, least=0):
        data = bytes(FILLER[0] if cell is None else cell for cell in self.cells)
        if self.prefix and self.cells[:1] in ([], [None]):
            data = self.prefix[:1] + data[1:]
        return data.ljust(least, FILLER)

    def fits(self, at, data):
        return all(cell in (None, byte) for cell, byte in zip(self.cells[at:], data, strict=False))

    def write(self, at, data):
        if not 0 <= at < 20_000:
            raise Unknown("no room")
        self.cells += [None] * (at + len(data) - len(self.cells))
        self.cells[at : at + len(data)] = data
        return at + len(data)

    def append(self, data, start=0, line=False):
        if self.cells:
            self.write(len(self.cells), b"\r\n" if line else self.separator)
        elif not (data.startswith(self.prefix) or line):
            self.write(0, self.prefix)
        return self.write(max(len(self.cells), start), data)

    def content(self, check, start):
        span = self.names.get(check.span, check.span)
        if check.negated:
            self.least = max(self.least, start + 1)
            return None
        if not check.relative and span is None:
            return self.append(check.data, start)
        last = len(self.cells) if span is None else start + span - len(check.data)
        places = range(max(start, 0), max(last, start, 0) + 1)
        return self.write(
            next((at for at in places if self.fits(at, check.data)), start), check.data
        )

    def pcre(self, check, cursor):
        if check.negated:
            return None
        if skip := re.fullmatch(rb"\^\.\{(\d+)\}", check.data):
            return self.write(cursor + int(skip[1]), b"")
        data = example(check, self.random)
        if check.relative or is_anchored(check):
            return self.write(cursor, data)
        return self.append(data, line=check.data.startswith(b"^"))

    def choose(self, check):
        if check.kind == "byte_extract":
            return self.random.randint(3, 120)
        if check.kind == "byte_jump":
            return (len(self.cells) + 16) * ("from_beginning" in check.words) + self.random.randint(
                0, 9
            )
        value = self.names.get(check.value, check.value)
        nearby = [value - 1, value, value + 1, 0, self.random.getrandbits(8 * check.size)]
        holds = OPERATORS[check.operator]
        good = [n for n in nearby if n >= 0 and bool(holds(n, value)) != check.negated]
        return self.random.choice(good[:2] or [0])

    def number(self, check, at):
        if at < 0 or not any(cell is not None for cell in self.cells[at : at + check.size]):
            self.write(at, encode_number(check, self.choose(check)))
        self.cells += [None] * (at + check.size - len(self.cells))
        self.cells[at : at + check.size] = [cell or 0 for cell in self.cells[at : at + check.size]]
        value, end = read_number(check, self.filled(), at) or (0, at)
        if check.kind == "byte_extract":
            self.names[check.value] = value
            return end
        if check.kind == "byte_jump":
            self.least = max(self.least, min(jump_target(check, value, end) + 1, 20_000))
            return jump_target(check, value, end)
        return None

    def lay(self, check, cursor):
        """Returns the new cursor, if the check moves it."""
        start = cursor + self.names.get(check.start, check.start)
        if check.kind == "content":
            return self.content(check, start)
        if check.kind == "pcre":
            return self.pcre(check, cursor)
        if check.kind.startswith("byte_"):
            return self.number(check, start)
        if not check.negated and start < UNLIMITED:
            self.least = max(self.least, start + (check.kind == "isdataat"))
        return None

    def satisfy(self, checks):
        for chain in sorted(split_chains(checks), key=urgency):
            shared = any(isinstance(value, str) for c in checks for value in (c.start, c.value))
            sure = not shared and urgency(chain) in (2, 3, 4)
            if sure and trace(chain, {chain[0].buffer: self.filled()}) is not None:
                continue
            cursor = 0
            for check in chain:
                moved = self.lay(check, cursor if check.relative else 0)
                cursor = cursor if moved is None else moved
        return self.filled(self.least)
