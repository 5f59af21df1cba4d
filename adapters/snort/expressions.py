"""pcre, regex and the BER options, which all become PCRE2 expressions."""

import ctypes
import re
from functools import cache

from weir.snort import buffers
from weir.snort.differences import Difference
from weir.snort.model import PAYLOAD, Draft, LeftOut, Pcre
from weir.snort.values import U8, number, quoted, raw, words

BUFFER_FLAGS = {
    **{"U": "http_uri", "I": "http_raw_uri", "H": "http_header", "D": "http_raw_header"},
    **{"C": "http_cookie", "K": "http_raw_cookie", "P": "http_client_body", "M": "http_method"},
    **{"S": "http_stat_code", "Y": "http_stat_msg"},
}
COMMON_FLAGS = "ismxAEGO"
REGEX_FLAGS = {"nocase": "i", "dotall": "s", "multiline": "m", "relative": "R", "fast_pattern": ""}
TOKEN = re.compile(rb"\\Q.*?(?:\\E|\Z)|\\x[\da-fA-F{]|\\.|\[:\^?\w+:\]|\[\^?\]?|.", re.DOTALL)
NEEDS_CARE = re.compile(
    r'[^ -~]|[;"]|\\[QiIjJmMqTyYF]|\\x(?![\da-fA-F{])|\\[dswDSW]-|-\\[dswDSW]|(flow|pkt|alert):'
)
CLASS_ESCAPE = re.compile(rb"\\[dswDSW]")
# The first PCRE took these for the letter itself.
IDLE_ESCAPE = re.compile(rb"\\[iIjJmMqTyYF]")
HUGE_REFERENCE = re.compile(r"(?<!\\)\\[89][0-9]{8}")
BER_LENGTH = r"(?:[\x00-\x80]|\x81.|\x82..|\x83...|\x84....)"
EXTENDED = 0x80


def literal(data: bytes) -> str:
    return "".join(chr(byte) if bytes([byte]).isalnum() else f"\\x{byte:02x}" for byte in data)


def portable_token(token: bytes, extended: bool) -> str:
    if token.startswith(b"\\Q"):
        return literal(token[2:].removesuffix(b"\\E"))
    if IDLE_ESCAPE.fullmatch(token):
        return chr(token[1])
    if token == rb"\x":
        # Without digits it is a zero byte, which newer versions of PCRE2 refuse.
        return r"\x00"
    if extended and token.isspace():
        return " "
    if token[-1] in b';"' or not 32 <= token[-1] < 127:
        return literal(token[-1:])
    return token.decode()


def portable(pattern: str, flags: str) -> str:
    """Escape what would end the option or mislead Suricata's parser or PCRE2."""
    if not NEEDS_CARE.search(pattern):
        return pattern
    tokens = TOKEN.findall(raw(pattern))
    parts = []
    in_class = False
    for at, token in enumerate(tokens):
        if token == b"]" or (token.startswith(b"[") and not token.endswith(b":]")):
            in_class = token != b"]" and not (in_class and token.endswith(b"]"))
        neighbours = tokens[max(at - 1, 0) : at + 2]
        if in_class and token == b"-" and any(map(CLASS_ESCAPE.fullmatch, neighbours)):
            parts.append(r"\-")
        else:
            parts.append(portable_token(token, "x" in flags and not in_class))
    # Suricata takes these words for the names of captures.
    return re.sub(r"(flow|pkt|alert):", r"\1\\x3a", "".join(parts))


@cache
def library() -> ctypes.CDLL:
    pcre2 = ctypes.CDLL("libpcre2-8.so.0")
    pointer, size = ctypes.c_void_p, ctypes.c_size_t
    pcre2.pcre2_compile_8.restype = pointer
    pcre2.pcre2_compile_8.argtypes = [ctypes.c_char_p, size, ctypes.c_uint32, *[pointer] * 3]
    pcre2.pcre2_code_free_8.argtypes = [pointer]
    pcre2.pcre2_get_error_message_8.argtypes = [ctypes.c_int, ctypes.c_char_p, size]
    return pcre2


def check(pattern: str, flags: str) -> None:
    if HUGE_REFERENCE.search(pattern):
        raise LeftOut("a back reference is too big for newer versions of PCRE2")
    error, offset = ctypes.c_int(), ctypes.c_size_t()
    options = EXTENDED if "x" in flags else 0
    code = library().pcre2_compile_8(
        pattern.encode(), len(pattern), options, ctypes.byref(error), ctypes.byref(offset), None
    )
    if not code:
        message = ctypes.create_string_buffer(256)
        library().pcre2_get_error_message_8(error.value, message, len(message))
        raise LeftOut(f"{message.value.decode()}, at offset {offset.value}")
    library().pcre2_code_free_8(code)


def delimited(text: str) -> tuple[str, str]:
    """The pattern and flags of /pattern/flags or m!pattern!flags."""
    text = text.strip()
    delimiter, rest = (text[1:2], text[2:]) if text.startswith("m") else ("/", text[1:])
    if not text.startswith(("m", "/")) or not delimiter or delimiter not in rest:
        raise LeftOut("the expression is not between slashes")
    pattern, _, flags = rest.rpartition(delimiter)
    return pattern, flags


def add(draft: Draft, pattern: str, flags: str, negated: bool) -> Pcre:
    if unknown := set(flags) - {*COMMON_FLAGS, *BUFFER_FLAGS, "R", "B"}:
        raise LeftOut(f"Snort has no flag {min(unknown)!r}")
    pattern = portable(pattern, flags) or "(?:)"
    check(pattern, flags)
    common = "".join(flag for flag in COMMON_FLAGS if flag in flags)
    step = Pcre(pattern, common, negated=negated, relative="R" in flags)
    draft.add(step)
    named = {buffers.SIMPLE[BUFFER_FLAGS[flag]] for flag in flags if flag in BUFFER_FLAGS}
    if len(named) > 1:
        raise LeftOut("the flags name more than one buffer")
    if named or "B" in flags:
        step.buffer = named.pop() if named else PAYLOAD
    return step


def pcre(draft: Draft, value: str) -> None:
    negated, text, rest = quoted(value)
    if rest:
        # Snort 2 allows bare quotes inside.
        if not rest.endswith('"'):
            raise LeftOut(f"{rest[:40]!r} follows the expression")
        text = value[value.index('"') + 1 : -1]
    add(draft, *delimited(text), negated)


def regex(draft: Draft, value: str) -> None:
    negated, text, rest = quoted(value)
    pattern, flags = delimited(text) if re.fullmatch(r"/.*/[ismxRO]*", text) else (text, "")
    for word in words(rest):
        if word not in REGEX_FLAGS:
            raise LeftOut(f"{word[:40]!r} is unknown")
        flags += REGEX_FLAGS[word]
    add(draft, pattern, flags, negated).hyperscan = True


def ber_data(draft: Draft, value: str) -> None:
    draft.add(Pcre(rf"^\x{number(value, 0, U8):02x}{BER_LENGTH}", "s", relative=True))


def ber_skip(draft: Draft, value: str) -> None:
    kind, *rest = words(value) or [""]
    if rest not in ([], ["optional"]):
        raise LeftOut(f"{rest[0][:40]!r} is unknown")
    tag = rf"\x{number(kind, 0, U8):02x}"
    lengths = "|".join(rf"\x{size:02x}.{{{size}}}" for size in range(128))
    absent = f"|(?=[^{tag}])" if rest else ""
    draft.add(Pcre(f"^(?:{tag}(?:{lengths}){absent})", "s", relative=True))
    draft.differs(Difference.BER_LENGTH)


READERS = {"pcre": pcre, "regex": regex, "ber_data": ber_data, "ber_skip": ber_skip}
