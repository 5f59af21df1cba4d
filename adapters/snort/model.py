"""What a rule means, between Snort's text and Suricata's."""

from dataclasses import dataclass, field
from typing import NamedTuple

from weir.snort.differences import Difference

# A number, or the name of a variable that byte_extract or byte_math sets.
Amount = int | str
TO_SERVER, TO_CLIENT = "to_server", "to_client"


class LeftOut(Exception):
    """The rule cannot be converted, for the reason in the message."""


class Place(NamedTuple):
    file: str
    line: int

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


class Rule(NamedTuple):
    """A Snort rule, split but not interpreted."""

    header: tuple[str, ...]
    options: list[tuple[str, str]]


class Range(NamedTuple):
    """Both ends are included; no high end means no limit."""

    low: int
    high: int | None
    negated: bool = False


class Buffer(NamedTuple):
    """One of Suricata's sticky buffers, and what a rule needs to be like to use it."""

    keyword: str
    protocol: str = ""
    side: str = ""
    transforms: tuple[str, ...] = ()
    # For a part that has no buffer: an expression that ends where the part begins.
    start: str = ""


PAYLOAD = Buffer("pkt_data")


@dataclass(slots=True, kw_only=True)
class Step:
    """A test on a buffer."""

    buffer: Buffer = PAYLOAD
    relative: bool = False
    negated: bool = False

    @property
    def moves(self) -> bool:
        """Whether the next relative step starts after this one."""
        return False

    @property
    def variables(self) -> list[str]:
        return []


@dataclass(slots=True)
class Select(Step):
    """Turns to the start of a buffer, which must exist."""


@dataclass(slots=True)
class Content(Step):
    data: bytes
    nocase: bool = False
    # offset and depth, or distance and within
    start: Amount = 0
    span: Amount | None = None
    fast: bool = False
    fast_part: tuple[int, int] | None = None
    replacement: bytes = b""

    @property
    def moves(self) -> bool:
        return not self.negated

    @property
    def variables(self) -> list[str]:
        return [amount for amount in (self.start, self.span) if isinstance(amount, str)]


@dataclass(slots=True)
class Pcre(Step):
    pattern: str
    flags: str = ""
    hyperscan: bool = False
    # It finds a part of the message, and is not of the rule's author.
    locates: bool = False

    @property
    def moves(self) -> bool:
        return not self.negated


@dataclass(slots=True)
class DataAt(Step):
    """There is a byte at this offset: Snort's isdataat."""

    offset: Amount

    @property
    def variables(self) -> list[str]:
        return [self.offset] if isinstance(self.offset, str) else []


@dataclass(slots=True)
class Size(Step):
    range: Range


@dataclass(slots=True)
class Bytes(Step):
    """byte_test, byte_jump, byte_extract, byte_math or base64_decode."""

    keyword: str
    # In Suricata's syntax; relative goes between the two.
    arguments: list[str]
    modifiers: list[str]
    uses: list[str] = field(default_factory=list)
    sets: str = ""

    @property
    def moves(self) -> bool:
        return self.keyword in ("byte_jump", "byte_extract")

    @property
    def variables(self) -> list[str]:
        return self.uses


# Steps on one buffer, each but the first of which depends on those before it.
Chain = list[Step]


@dataclass(slots=True)
class Draft:
    """A rule under conversion."""

    dialect: int
    action: str = "alert"
    protocol: str = "ip"
    # source, its ports, arrow, destination, its ports
    ends: list[str] = field(default_factory=list)
    flow: list[str] = field(default_factory=list)
    services: list[str] = field(default_factory=list)
    # The application protocols that the rule's keywords need.
    parsers: set[str] = field(default_factory=set)
    buffer: Buffer = PAYLOAD
    steps: list[Step] = field(default_factory=list)
    # Options in Suricata's syntax: other conditions, what a match does, and what describes it.
    conditions: list[tuple[str, str]] = field(default_factory=list)
    effects: list[tuple[str, str]] = field(default_factory=list)
    labels: list[tuple[str, str]] = field(default_factory=list)
    dsize: Range | None = None
    differences: dict[Difference, str] = field(default_factory=dict)

    @property
    def side(self) -> str:
        return TO_SERVER if TO_SERVER in self.flow else TO_CLIENT if TO_CLIENT in self.flow else ""

    def differs(self, difference: Difference, detail: str = "") -> None:
        self.differences.setdefault(difference, detail)

    def add(self, step: Step) -> None:
        """Add a step on the current buffer."""
        step.buffer = self.buffer
        self.steps.append(step)

    def select(self, buffer: Buffer) -> None:
        self.buffer = buffer
        self.add(Select())
