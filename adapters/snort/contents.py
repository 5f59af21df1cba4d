"""content and its modifiers, and the options on a buffer's length."""

import re
from collections.abc import Callable
from functools import partial

from weir.snort import buffers
from weir.snort.model import PAYLOAD, Content, DataAt, Draft, LeftOut, Size
from weir.snort.values import U16, U32, amount, limits, number, quoted, raw, settings, words

PIECE = re.compile(rb"\|([^|]*)\||\\(.)|([^|\\]+)|.", re.DOTALL)
# Whether each makes a content relative.
POSITIONS = {"offset": False, "depth": False, "distance": True, "within": True}


def decode(text: str) -> bytes:
    data = raw(text)
    if b"|" not in data and b"\\" not in data:
        return data
    pieces = []
    for match in PIECE.finditer(data):
        if match.lastindex is None:
            raise LeftOut("a | is not closed")
        try:
            pieces.append(match[match.lastindex] if match[1] is None else from_hex(match[1]))
        except ValueError:
            raise LeftOut(f"{match[0][:40].decode('latin-1')!r} is not hexadecimal") from None
    return b"".join(pieces)


def from_hex(digits: bytes) -> bytes:
    return bytes.fromhex(digits.decode())


def position(step: Content, name: str, value: str) -> None:
    placed = step.relative or step.start != 0 or step.span is not None
    if placed and step.relative != POSITIONS[name]:
        raise LeftOut("offset and depth do not go with distance and within")
    step.relative = POSITIONS[name]
    if name in ("offset", "distance"):
        step.start = amount(value, -U16 if step.relative else 0)
        return
    step.span = amount(value, 1)
    if isinstance(step.span, int) and step.span < len(step.data):
        raise LeftOut(f"{name} {step.span} is less than the content's {len(step.data)} bytes")


def fast_pattern(step: Content, value: str) -> None:
    step.fast = True
    if value == "only":
        # Snort 2 leaves such a content to its prefilter, which ignores case.
        step.nocase = True
    elif value:
        start, _, size = value.partition(",")
        step.fast_part = number(start), number(size)


def modify(step: Content, name: str, value: str) -> None:
    start, size = step.fast_part or (0, len(step.data))
    if name in POSITIONS:
        position(step, name, value)
    elif name == "nocase":
        step.nocase = True
    elif name == "fast_pattern":
        fast_pattern(step, value)
    elif name == "fast_pattern_offset":
        step.fast, step.fast_part = True, (number(value), size)
    elif name == "fast_pattern_length":
        step.fast, step.fast_part = True, (start, number(value))
    elif name == "rawbytes":
        step.buffer = PAYLOAD
    else:
        raise LeftOut(f"the modifier {name[:40]!r} is unknown")


def content(draft: Draft, value: str) -> None:
    negated, text, rest = quoted(value)
    step = Content(decode(text), negated=negated)
    if not step.data:
        raise LeftOut("the string is empty")
    if rest and not rest.startswith(","):
        raise LeftOut(f"{rest[:40]!r} follows the string")
    draft.add(step)
    if not rest:
        return
    modifiers = settings(words(rest), {"nocase", "rawbytes"})
    step.data = widened(step.data, modifiers.pop("width", "8"), modifiers.pop("endian", "big"))
    for name, argument in modifiers.items():
        modify(step, name, argument)


def widened(data: bytes, width: str, endian: str) -> bytes:
    if width not in ("8", "16", "32") or endian not in ("big", "little"):
        raise LeftOut("width is 8, 16 or 32, and endian is big or little")
    if width == "8":
        return data
    return data.decode("latin-1").encode(f"utf-{width}-{endian[0]}e")


def uricontent(draft: Draft, value: str) -> None:
    content(draft, value)
    draft.steps[-1].buffer = buffers.URI


def modifier(name: str, draft: Draft, value: str) -> None:
    modify(buffers.last_content(draft), name, value)


def isdataat(draft: Draft, value: str) -> None:
    offset, *flags = words(value) or [""]
    if unknown := set(flags) - {"relative", "rawbytes"}:
        raise LeftOut(f"{min(unknown)[:40]!r} is unknown")
    step = DataAt(amount(offset.lstrip("! "), 0), negated=offset.startswith("!"))
    step.relative = "relative" in flags
    draft.add(step)
    if "rawbytes" in flags:
        step.buffer = PAYLOAD


def bufferlen(draft: Draft, value: str) -> None:
    text, *flags = words(value) or [""]
    if flags not in ([], ["relative"]):
        raise LeftOut(f"{flags[0][:40]!r} is unknown")
    draft.add(Size(limits(text, U32), relative=bool(flags)))


def urilen(draft: Draft, value: str) -> None:
    text, *flags = words(value) or [""]
    if flags not in ([], ["raw"], ["norm"]):
        raise LeftOut(f"{flags[0][:40]!r} is unknown")
    buffer = buffers.URI if flags == ["norm"] else buffers.RAW_URI
    draft.steps.append(Size(limits(text, U32, inclusive=True), buffer=buffer))


def replace(draft: Draft, value: str) -> None:
    step = buffers.last_content(draft)
    step.replacement = decode(quoted(value)[1])
    if len(step.replacement) != len(step.data) or step.negated or step.buffer != PAYLOAD:
        raise LeftOut("Suricata replaces only a content in the payload, with as many bytes")


READERS: dict[str, Callable[[Draft, str], None]] = {
    **{
        name: partial(modifier, name) for name in (*POSITIONS, "nocase", "fast_pattern", "rawbytes")
    },
    **{read.__name__: read for read in (content, uricontent, isdataat, bufferlen, urilen, replace)},
}
