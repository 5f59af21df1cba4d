"""Mends the differences in what the two engines' HTTP buffers hold."""

import re

from weir.snort.buffers import COOKIE, HEADER, RAW_HEADER, URI, URL_DECODE
from weir.snort.differences import Difference
from weir.snort.expressions import literal
from weir.snort.model import TO_CLIENT, Buffer, Chain, Content, DataAt, Draft, Pcre, Step

ESCAPE = re.compile(r"\\x([0-9a-fA-F]{2})|\\(.)|\[\^(?>(?:[^\]\\]|\\.)*)\]|[+*?]\+|\+")
CONTROLS = {"r": "\r", "n": "\n", "t": "\t", "s": " "}
CLASS = re.compile(r"\\.|\[(?!\^)(?>(?:[^\]\\]|\\.)*)\]")
# What Suricata's normalized header buffer never holds.
NOT_IN_HEADER = re.compile(r"\n\r?\n|\r\n\r|(?i:cookie)(?::|$)|(?i:set-cookie)")
ODD_SPACING = re.compile(r"(?:\n[A-Za-z]|^[A-Z])[\w-]*:(?:[^ /]|  | \t)")
HEADER_NAME = re.compile(r"(?:^|\n)([\w-]+): ")
NOT_IN_COOKIE = re.compile(r"(?i)cookie:|\r\n")
LEADING_BREAK = re.compile(r"^(?:\\r|\\x0[dD])?(?:\\n|\\x0[aA])(?![*+?{])")
AT_END = re.compile(r"(?<!\\)(?:\$|\\[zZ])\)*$")
BREAK = len(b"\r\n")


def unescape(match: re.Match[str]) -> str:
    if match[1]:
        return chr(int(match[1], 16))
    return CONTROLS.get(match[2], match[2]) if match[2] else ""


def mentions(step: Step) -> str:
    """Roughly, the characters that the step looks for."""
    if isinstance(step, Content):
        return step.data.decode("latin-1")
    if not isinstance(step, Pcre) or step.locates:
        return ""
    # A plus is a character only in a class or after a backslash.
    pattern = CLASS.sub(
        lambda match: re.sub(r"(?<!\\)\+", r"\\+", match[0]) if match[0][0] == "[" else match[0],
        step.pattern,
    )
    return ESCAPE.sub(unescape, pattern)


def move(chain: Chain, buffer: Buffer) -> None:
    for step in chain:
        step.buffer = buffer


def needs_raw_header(chain: Chain) -> bool:
    names = []
    for step in chain:
        text = mentions(step)
        if NOT_IN_HEADER.search(text):
            return True
        if isinstance(step, Content):
            names += HEADER_NAME.findall(text.lower())
            if ODD_SPACING.search(text):
                return True
        elif isinstance(step, Pcre) and "m" not in step.flags and AT_END.search(step.pattern):
            return True
    return len(set(names)) < len(names)


def use_raw_headers(draft: Draft, chains: list[Chain]) -> None:
    headers = [chain for chain in chains if is_whole(chain[0].buffer, HEADER)]
    moved = [chain for chain in headers if needs_raw_header(chain)]
    if moved and any(step.variables for chain in headers for step in chain):
        moved = headers
    for chain in chains:
        if is_whole(chain[0].buffer, COOKIE) and any(
            map(NOT_IN_COOKIE.search, map(mentions, chain))
        ):
            moved.append(chain)
    for chain in moved:
        move(chain, RAW_HEADER._replace(side=chain[0].buffer.side))
        draft.differs(Difference.RAW_HEADER)


def is_whole(buffer: Buffer, kind: Buffer) -> bool:
    return buffer.keyword == kind.keyword and buffer.transforms in ((), (URL_DECODE,))


def settle_decoding(draft: Draft, chains: list[Chain]) -> None:
    """Decode where Snort does, unless that would take away what the rule looks for."""
    texts: dict[Buffer, str] = {}
    for chain in chains:
        buffer = chain[0].buffer
        if buffer.keyword == URI.keyword or buffer.transforms == (URL_DECODE,):
            texts[buffer] = texts.get(buffer, "") + "".join(map(mentions, chain))
    for chain in chains:
        buffer = chain[0].buffer
        text = texts.get(buffer, "")
        encoded = "%" in text or "+" in text
        if buffer.keyword != URI.keyword:
            if encoded:
                move(chain, buffer._replace(transforms=()))
                draft.differs(Difference.ENCODING)
        elif " " in text and not encoded:
            move(chain, buffer._replace(transforms=(*buffer.transforms, URL_DECODE)))
            draft.differs(Difference.URI_SPACE)
        elif " " in text or "+" in text:
            draft.differs(Difference.URI_PLUS)


def drop_leading_break(chain: Chain) -> list[Chain]:
    """Snort 2's response headers begin with a line break. Returns chains to add."""
    first = chain[0]
    if isinstance(first, Pcre):
        first.pattern = LEADING_BREAK.sub(lambda match: rf"(?:\A|{match[0]})", first.pattern)
    if not isinstance(first, Content) or first.variables:
        return []
    assert isinstance(first.start, int)
    rest = first.data.removeprefix(b"\r").removeprefix(b"\n")
    cut = len(first.data) - len(rest) if first.data.startswith((b"\r\n", b"\n")) else 0
    end = first.start + first.span - BREAK if isinstance(first.span, int) else None
    if cut and rest and first.start <= BREAK - cut:
        near = "" if end is None else f"{{0,{max(end - len(first.data), 0)}}}?"
        later = (
            literal(first.data[:cut]) if end is None else rf"\A.{near}{literal(first.data[:cut])}"
        )
        choices = r"\A" if end is not None and end < len(first.data) else rf"\A|{later}"
        flags = "is" if first.nocase else "s"
        chain[0] = Pcre(f"(?:{choices}){literal(rest)}", flags, negated=first.negated)
        chain[0].buffer = first.buffer
        hint = Content(rest, first.nocase, fast=first.fast, buffer=first.buffer)
        return [] if first.negated else [[hint]]
    first.start = max(first.start - BREAK, 0)
    if end is not None:
        first.span = max(end - first.start, len(first.data))
    return []


def drop_trailing_break(chain: Chain) -> None:
    """Snort 2's headers end with one line break more."""
    for at, step in enumerate(chain):
        if not isinstance(step, DataAt) or not isinstance(step.offset, int):
            continue
        if step.offset >= BREAK:
            step.offset -= BREAK
        else:
            pattern = "(?!)" if step.negated else "^"
            chain[at] = Pcre(pattern, relative=True, buffer=step.buffer)
    if len(chain) > 1:
        chain[1:] = [
            step for step in chain[1:] if not (isinstance(step, Pcre) and step.pattern == "^")
        ]


def note_connect(draft: Draft, chains: list[Chain]) -> None:
    methods = [chain[0] for chain in chains if chain[0].buffer.keyword == "http.method"]
    tunnels = any(mentions(step).upper() == "CONNECT" and not step.negated for step in methods)
    if tunnels and any(chain[0].buffer.keyword.startswith("http.header") for chain in chains):
        draft.differs(Difference.CONNECT)


def mend(draft: Draft, chains: list[Chain]) -> None:
    if not any(chain[0].buffer.protocol == "http" for chain in chains):
        return
    note_connect(draft, chains)
    use_raw_headers(draft, chains)
    settle_decoding(draft, chains)
    if draft.dialect == 3:
        return
    for chain in list(chains):
        if chain[0].buffer == HEADER:
            drop_trailing_break(chain)
        if chain[0].buffer in (HEADER, RAW_HEADER) and draft.side == TO_CLIENT:
            chains += drop_leading_break(chain)
