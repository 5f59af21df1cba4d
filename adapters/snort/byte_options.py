"""The options that read numbers from a buffer, and base64_decode."""

import re

from weir.snort.differences import Difference
from weir.snort.model import Bytes, Draft, LeftOut
from weir.snort.values import NAME, U16, U32, amount, number, settings, words

OPERATOR = re.compile(r"!|!?(?:[<>]=?|[=&^])")
BASES = ("hex", "dec", "oct")
FORMAT = {"relative", "big", "little", "dce", "string", *BASES}


class Arguments:
    """An option's named arguments. Reading one that is a variable notes that the step uses it."""

    def __init__(self, listed: list[str], allowed: set[str], bare: set[str] = FORMAT) -> None:
        self.named = settings(listed, bare)
        self.uses: list[str] = []
        if "bitmask" in self.named and "bitmask" not in allowed:
            raise LeftOut("Suricata 7 takes no bitmask here")
        if unknown := set(self.named) - allowed:
            raise LeftOut(f"{min(unknown)[:40]!r} is unknown")

    def amount(self, text: str, low: int = -U16, high: int = U16) -> str:
        value = amount(text, low, high, octal=True)
        if isinstance(value, str):
            self.uses.append(value)
        return str(value)

    def size(self, text: str, low: int = 1) -> str:
        return str(number(text, low, 10 if "string" in self.named else 4))

    def numbered(self, name: str, low: int, high: int) -> list[str]:
        return [f"{name} {number(self.named[name], low, high)}"] if name in self.named else []

    def flags(self, *names: str) -> list[str]:
        return [name for name in names if name in self.named]

    def format(self) -> list[str]:
        if len(self.flags("big", "little", "dce")) > 1 or len(self.flags(*BASES)) > 1:
            raise LeftOut("there is more than one byte order or base")
        if "string" in self.named:
            self.named.pop("dce", None)
            # Without a base Snort reads decimal, and Suricata goes by the prefix.
            return ["string", *(self.flags(*BASES) or ["dec"])]
        if self.flags(*BASES):
            raise LeftOut("a base needs the word string")
        return self.flags("little", "dce")

    def add(self, draft: Draft, step: Bytes) -> None:
        step.relative, step.uses = "relative" in self.named, self.uses
        if "dce" in self.named and draft.buffer.protocol != "dcerpc":
            step.modifiers.remove("dce")
            step.modifiers.append("endian little" if step.keyword == "byte_math" else "little")
            draft.differs(Difference.DCE_ORDER)
        draft.add(step)


def positional(value: str, count: int) -> tuple[list[str], list[str]]:
    listed = words(value)
    if len(listed) < count:
        raise LeftOut(f"{count} arguments are needed")
    return listed[:count], listed[count:]


def variable(name: str) -> str:
    if not NAME.fullmatch(name):
        raise LeftOut(f"{name[:40]!r} is no name for a variable")
    return name


def byte_test(draft: Draft, value: str) -> None:
    (size, operator, operand, offset), rest = positional(value, 4)
    given = Arguments(rest, FORMAT | {"bitmask"})
    operator = operator.replace(" ", "")
    if not OPERATOR.fullmatch(operator):
        raise LeftOut(f"{operator[:40]!r} is no operator")
    arguments = [given.size(size), "!=" if operator == "!" else operator]
    arguments += [given.amount(operand, 0, U32), given.amount(offset)]
    modifiers = given.format() + given.numbered("bitmask", 1, U32)
    given.add(draft, Bytes("byte_test", arguments, modifiers))


def byte_jump(draft: Draft, value: str) -> None:
    (size, offset), rest = positional(value, 2)
    flags = ("align", "from_beginning", "from_end")
    given = Arguments(rest, FORMAT | {*flags, "multiplier", "post_offset"}, FORMAT | {*flags})
    if len(given.flags("from_beginning", "from_end")) > 1:
        raise LeftOut("from_beginning does not go with from_end")
    modifiers = given.numbered("multiplier", 1, U16) + given.format() + given.flags(*flags)
    modifiers += given.numbered("post_offset", -U16, U16)
    given.add(draft, Bytes("byte_jump", [given.size(size, 0), given.amount(offset)], modifiers))


def byte_extract(draft: Draft, value: str) -> None:
    (size, offset, name), rest = positional(value, 3)
    given = Arguments(rest, FORMAT | {"multiplier", "align"})
    if given.named.get("align", "2") not in ("2", "4"):
        raise LeftOut("align is 2 or 4")
    if "dce" in given.named:
        draft.differs(Difference.DCE_ORDER)
    arguments = [given.size(size), str(number(offset, -U16, U16)), variable(name)]
    modifiers = given.numbered("multiplier", 1, U16) + given.format()
    modifiers += given.numbered("align", 2, 4)
    given.add(draft, Bytes("byte_extract", arguments, modifiers, sets=name))


def byte_math(draft: Draft, value: str) -> None:
    needed = ("bytes", "offset", "oper", "rvalue", "result")
    bare = {"relative", "dce"}
    given = Arguments(words(value), {*needed, *bare, "endian", "string", "bitmask"}, bare)
    named = given.named
    if missing := [name for name in needed if name not in named]:
        raise LeftOut(f"{missing[0]} is missing")
    if named["oper"] not in ("+", "-", "*", "/", "<<", ">>"):
        raise LeftOut(f"{named['oper'][:40]!r} is no operator")
    if (
        named.get("endian", "big") not in ("big", "little")
        or named.get("string", "dec") not in BASES
    ):
        raise LeftOut("endian is big or little, and string is hex, dec or oct")
    arguments = [f"bytes {given.size(named['bytes'])}", *given.numbered("offset", -U16, U16)]
    arguments += [f"oper {named['oper']}", f"rvalue {given.amount(named['rvalue'], 0, U32)}"]
    arguments += [f"result {variable(named['result'])}"]
    modifiers = [f"{name} {named[name]}" for name in given.flags("endian", "string")]
    modifiers += given.flags("dce") + given.numbered("bitmask", 1, U32)
    given.add(draft, Bytes("byte_math", arguments, modifiers, sets=named["result"]))


def base64_decode(draft: Draft, value: str) -> None:
    given = Arguments(words(value), {"bytes", "offset", "relative"})
    arguments = given.numbered("bytes", 1, U16) + given.numbered("offset", 0, U16)
    given.add(draft, Bytes("base64_decode", arguments, []))


READERS = {
    read.__name__: read for read in (byte_test, byte_jump, byte_extract, byte_math, base64_decode)
}
