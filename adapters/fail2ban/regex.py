"""Rewrites a Python regular expression so that it means the same to PCRE2."""

import re
import unicodedata
import zlib

from .ini import ConfigError

MAX_NAME = 32

ESCAPE = r"""\\(?: N\{[^}\\]*\} | u[0-9a-fA-F]{4} | U[0-9a-fA-F]{8}
    | 0[0-7]{0,2} | [0-7]{3} | [0-9]{1,2} | . )"""
TOKEN = re.compile(
    rf"""(?P<escape>{ESCAPE})
    | (?P<set>\[\^?\]?(?:\\.|[^\]\\])*\])
    | (?P<unclosed>(?:\[|\(\?\#(?![^)]*\))).*)
    | (?P<comment>\(\?\#[^)]*\))
    | \(\?(?P<on>[aiLmsux]*)(?:-(?P<off>[imsx]+))?(?P<flags>[:)])
    | (?P<opener>\(\?P[<=]|\(\?\()(?P<name>\w+)(?P<named>[>)])
    | (?P<braces>\{{[0-9,\s]*\}})
    | (?P<other>.)""",
    re.VERBOSE | re.DOTALL,
)
SET_ITEM = re.compile(rf"{ESCAPE}|\[", re.VERBOSE | re.DOTALL)
# fail2ban reads ((?i)text) as (?i:text).
FLAGGED_GROUP = re.compile(r"(?<!\\)\((?:\?:)?\(\?([a-z]+)\)")

WORD = "[0-9A-Z_a-z]"
ASCII_RANGES = {
    "d": "0-9",
    "D": r"\x00-/:-\x{10ffff}",
    "s": r"\t-\r ",
    "S": r"\x00-\x08\x0e-\x1f!-\x{10ffff}",
    "w": WORD[1:-1],
    # Without the long s and the Kelvin sign, which (?i) would take for s and k.
    "W": r"\x00-/:-@\[-\^`{-\x{17e}\x{180}-\x{2129}\x{212b}-\x{10ffff}",
}
ASCII_BOUNDS = {
    "b": f"(?:(?<={WORD})(?!{WORD})|(?<!{WORD})(?={WORD}))",
    "B": f"(?:(?<={WORD})(?={WORD})|(?<!{WORD})(?!{WORD}))",
}


def code_point(escape: str, in_set: bool) -> int | None:
    kind, rest = escape[1], escape[2:]
    if kind == "N":
        try:
            return ord(unicodedata.lookup(rest[1:-1]))
        except (KeyError, TypeError):
            raise ConfigError(f"{escape} names no character") from None
    if kind in "uU" and rest:
        return int(rest, 16)
    if re.fullmatch("[0-7]+", escape[1:]) and (in_set or kind == "0" or len(rest) == 2):
        return int(escape[1:], 8)
    return 0x0B if kind == "v" else None


def character(code: int, text: str, flags: set[str]) -> str:
    """Under (?a), only ASCII letters have another case."""
    return f"(?-i:{text})" if code > 0x7F and {"a", "i"} <= flags else text


def translate_escape(escape: str, flags: set[str], in_set: bool = False) -> str:
    kind = escape[1]
    if (code := code_point(escape, in_set)) is not None:
        return character(code, f"\\x{{{code:x}}}", set() if in_set else flags)
    if "a" in flags and kind in ASCII_RANGES:
        return ASCII_RANGES[kind] if in_set else f"[{ASCII_RANGES[kind]}]"
    if in_set:
        return escape
    if kind in "123456789":
        return f"\\g{{{escape[1:]}}}"
    if "a" in flags and kind in ASCII_BOUNDS:
        return ASCII_BOUNDS[kind]
    return r"\z" if kind == "Z" else escape


def translate_set(text: str, flags: set[str]) -> str:
    """To Python, [[:alpha:]] and [:a:] are plain sets of those characters."""
    inside = SET_ITEM.sub(
        lambda item: r"\[" if item[0] == "[" else translate_escape(item[0], flags, True), text[1:]
    )
    return ("[\\" if inside[0] in ":.=" else "[") + inside


def translate_braces(text: str) -> str:
    if re.fullmatch(r"\{,[0-9]*\}", text):
        return "{0" + text[1:]
    return text if re.fullmatch(r"\{[0-9]+(,[0-9]*)?\}", text) else "\\" + text


def short_name(name: str) -> str:
    if name.isascii() and len(name) <= MAX_NAME:
        return name
    return f"group_{zlib.crc32(name.encode()):x}"


def shared_flags(flags: str | set[str] | None) -> str:
    return "".join(flag for flag in "ims" if flag in (flags or ""))


class Translation:
    def __init__(self, pattern: str) -> None:
        self.tokens = list(TOKEN.finditer(FLAGGED_GROUP.sub(r"(?\1:", pattern)))
        # Flags with no group of their own apply to the whole pattern, wherever they stand.
        self.overall = {f for token in self.tokens if token["flags"] == ")" for f in token["on"]}
        self.scopes = [self.overall]

    def _flags(self, token: re.Match[str]) -> str:
        if "L" in token["on"]:
            raise ConfigError("the flag (?L) depends on a locale")
        if token["flags"] == ")":
            return ""
        dropped = {*(token["off"] or ""), *("a" if "u" in token["on"] else "")}
        self.scopes.append((self.scopes[-1] | set(token["on"])) - dropped)
        off = shared_flags(token["off"])
        return f"(?{shared_flags(token['on'])}{'-' if off else ''}{off}:"

    def _other(self, text: str) -> str:
        if text == "(":
            self.scopes.append(self.scopes[-1])
        elif text == ")" and len(self.scopes) > 1:
            self.scopes.pop()
        blank = "x" in self.scopes[-1] and text in " \t\r\v\f"
        return "" if blank else character(ord(text), text, self.scopes[-1])

    def _token(self, token: re.Match[str]) -> str:
        match token.lastgroup:
            case "escape":
                return translate_escape(token[0], self.scopes[-1])
            case "set":
                return translate_set(token[0], self.scopes[-1])
            case "unclosed":
                raise ConfigError(
                    f"{token[0][:30]!r} is not closed, so it is no regular expression"
                )
            case "comment":
                # Without it, its neighbours could join into another token.
                return "(?#)"
            case "flags":
                return self._flags(token)
            case "named":
                if token["opener"] != "(?P=":
                    self.scopes.append(self.scopes[-1])
                return token["opener"] + short_name(token["name"]) + token["named"]
            case "braces":
                return "".join(map(self._other, translate_braces(token[0])))
        return self._other(token[0])

    def text(self) -> str:
        flags = shared_flags(self.overall)
        parts = [f"(?{flags})" if flags else ""]
        for token in self.tokens:
            if token[0] == "#" and "x" in self.scopes[-1]:
                break
            parts.append(self._token(token))
        return "".join(parts)


def translate(pattern: str) -> str:
    """The pattern is one line. Tags and date directives pass unchanged."""
    anchor = next((word for word in ("{^LN-BEG}", "{UNB}") if pattern.startswith(word)), "")
    return anchor + Translation(pattern[len(anchor) :]).text()
