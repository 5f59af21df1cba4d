"""Numbers, ranges and strings, as options hold them."""

import re

from weir.snort.model import Amount, LeftOut, Range

NUMBER = re.compile(r"([+-]?)(?:0[xX]([0-9a-fA-F]{1,16})|([0-9]{1,20}))")
NAME = re.compile(r"[A-Za-z_][\w.-]*", re.ASCII)
RANGE = re.compile(r"(\w*)(<=>|<>|<=|>=|!=|[<>=!-]|)(\w*)")
QUOTED = re.compile(r'(!?)\s*"(?>((?:[^"\\]++|\\.)*))"\s*(.*)', re.DOTALL)
UNDECODED = re.compile("[\udc80-\udcff]")
# Not str.isprintable(), which also fails joiners, wide spaces and characters newer than Python.
CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]")
U8, U16, U32 = 2**8 - 1, 2**16 - 1, 2**32 - 1


def number(text: str, low: int = 0, high: int = U32, octal: bool = False) -> int:
    if (
        len(text) < 9
        and text.isascii()
        and text.isdigit()
        and not octal
        and low <= int(text) <= high
    ):
        return int(text)
    if not (match := NUMBER.fullmatch(text.strip())):
        raise LeftOut(f"{text[:40]!r} is not a number")
    sign, hexadecimal, digits = match.groups()
    if hexadecimal:
        value = int(sign + hexadecimal, 16)
    else:
        value = int(sign + digits, 8 if octal and re.fullmatch("0[0-7]+", digits) else 10)
    if not low <= value <= high:
        raise LeftOut(f"{value} is not between {low} and {high}")
    return value


def amount(text: str, low: int = -U16, high: int = U16, octal: bool = False) -> Amount:
    return text if NAME.fullmatch(text) else number(text, low, high, octal)


def words(text: str) -> list[str]:
    """The arguments between commas, with single spaces."""
    return [word for part in text.split(",") if (word := " ".join(part.split()))]


def settings(listed: list[str], bare: set[str]) -> dict[str, str]:
    """Arguments by name. Those in bare take no value, so what follows one would be lost."""
    named = {name: value for name, _, value in (word.partition(" ") for word in listed)}
    if name := min((name for name in bare & named.keys() if named[name]), default=""):
        raise LeftOut(f"a comma is missing after {name}")
    return named


def unquoted(text: str) -> str:
    return text[1:-1] if len(text) > 1 and text[0] == text[-1] == '"' else text


def quoted(text: str) -> tuple[bool, str, str]:
    """Whether the string is negated, what is between the quotes, and what follows."""
    if not (match := QUOTED.fullmatch(text)):
        raise LeftOut("a string in quotes is missing")
    return bool(match[1]), match[2], match[3]


def raw(text: str) -> bytes:
    """The bytes that the file holds."""
    return text.encode("utf-8", "surrogateescape")


def prose(text: str) -> str:
    """Text for people: UTF-8 where it is that, else Latin-1, and on one line."""
    if text.isascii() and text.isprintable():
        return text
    text = UNDECODED.sub(lambda match: chr(ord(match[0]) & 0xFF), text)
    return CONTROL.sub(" ", text)


def limits(text: str, top: int, inclusive: bool = False) -> Range:
    """Read a comparison. inclusive is whether a<>b includes a and b."""
    match = RANGE.fullmatch("".join(text.split()))
    if not match or not (match[1] or match[3]):
        raise LeftOut(f"{text[:40]!r} is not a number or a range")
    left, operator, right = match.groups()
    if operator in ("<>", "<=>", "-"):
        gap = int(operator == "<>" and not inclusive)
        low, high = number(left or "0", 0, top) + gap, number(right or str(top), 0, top) - gap
    elif operator and left:
        raise LeftOut(f"{text[:40]!r} is not a number or a range")
    else:
        value = number(left or right, 0, top)
        bounds = {"<": (0, value - 1), "<=": (0, value), ">": (value + 1, top), ">=": (value, top)}
        low, high = bounds.get(operator, (value, value))
    if low > high:
        raise LeftOut(f"no value is {text[:40]}")
    return Range(low, None if low < high == top else high, operator.startswith("!"))


def comparison(wanted: Range) -> str:
    """In Suricata's syntax, where a<>b includes neither end."""
    low, high, negated = wanted
    if low == high:
        return f"!={low}" if negated else str(low)
    if high is None:
        return f">{low - 1}" if low else ""
    if not low:
        return f"<{high + 1}"
    return f"{low - 1}<>{high + 1}"
