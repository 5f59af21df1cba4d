"""Splits a rule into header and options, and tells the dialects apart."""

import re
from functools import lru_cache

from weir.snort.model import LeftOut, Rule

# Atomic groups, since Python 3.11.2 (Debian 12) runs too far with *+ after a group.
STRING = r'"(?>(?:[^"\\]++|\\.)*)"'
OPTION = re.compile(rf'\s*([\w.-]+)\s*(?::(?>((?:[^;"\\]++|{STRING}|\\.)*)))?(?:;[\s;]*|\Z)', re.S)
# Snort 2 ends an option at the first bare semicolon, whatever the quotes.
LOOSE_OPTION = re.compile(r"\s*([\w.-]+)\s*(?::(?>((?:[^;\\]++|\\.)*)))?(?:;[\s;]*|\Z)", re.S)
HEAD = re.compile(r"(?>(?:[^($]++|\$\([^)]*\)|\$)*)")
LIST_SPACE = re.compile(r"(?<=[\[,!]) | (?=[\],])")
ARROW = re.compile(r"->|<>")
SID = re.compile(r"[;(\s]sid\s*:\s*([0-9]{1,10})\b")

MODIFIERS = {"nocase", "offset", "depth", "distance", "within", "fast_pattern", "rawbytes"}
HTTP_MODIFIERS = {
    *("http_uri", "http_raw_uri", "http_header", "http_raw_header", "http_method"),
    *("http_cookie", "http_raw_cookie", "http_client_body", "http_stat_code", "http_stat_msg"),
}
ONLY_2 = MODIFIERS | {"uricontent", "urilen", "threshold", "ftpbounce"}
ONLY_3 = {
    *("service", "bufferlen", "regex", "raw_data", "js_data", "vba_data", "ber_data", "ber_skip"),
    *("http_param", "http_raw_body", "http_raw_request", "http_raw_status", "http_version"),
    *("http_trailer", "http_raw_trailer", "http_true_ip", "rem", "enable"),
}
BUFFER_FLAG = re.compile(r'/[a-zA-Z]*?[UIPHDMCKSYB][a-zA-Z]*"\Z')
TESTS = {"content", "pcre", "isdataat", "byte_test", "byte_jump", "byte_extract", "byte_math"}


def split_options(body: str, pattern: re.Pattern[str]) -> list[tuple[str, str]]:
    options = []
    at = 0
    while at < len(body):
        if not (match := pattern.match(body, at)):
            raise LeftOut(f"a quote, colon or semicolon is missing near {body[at : at + 40]!r}")
        options.append((match[1].lower(), (match[2] or "").strip()))
        at = match.end()
    return options


@lru_cache(maxsize=4096)
def split_header(text: str) -> tuple[str, ...]:
    return tuple(LIST_SPACE.sub("", " ".join(ARROW.sub(r" \g<0> ", text).split())).split())


def split(text: str) -> Rule:
    match = HEAD.match(text)
    head = match[0] if match else ""
    body = text[len(head) :].rstrip("; \t")
    if not body.startswith("("):
        raise LeftOut("the rule has no options")
    if not body.endswith(")"):
        raise LeftOut("the closing parenthesis is missing")
    body = body[1:-1].strip()
    try:
        options = split_options(body, OPTION)
    except LeftOut:
        options = split_options(body, LOOSE_OPTION)
    return Rule(split_header(head), options)


def find_sid(text: str) -> int | None:
    """For a rule that cannot be split."""
    match = SID.search(text)
    return int(match[1]) if match else None


def dialect(rule: Rule) -> int | None:
    """The dialect, if only one of them allows the rule."""
    signs_of_3 = len(rule.header) < 7
    content = pending = False
    for name, value in rule.options:
        if name in ONLY_2 or (name == "pcre" and BUFFER_FLAG.search(value[-24:])):
            return 2
        if name in HTTP_MODIFIERS:
            signs_of_3 |= bool(value) or not content
            content, pending = False, True
        elif name in TESTS:
            content |= name == "content"
            pending = False
            signs_of_3 |= name == "content" and not value.endswith('"')
        else:
            signs_of_3 |= name in ONLY_3
    if signs_of_3 or rule.header[1].lower() not in ("tcp", "udp", "icmp", "ip"):
        return 3
    # Snort 3 would have nothing to test in the last buffer.
    return 2 if pending else None


def depends_on_dialect(rule: Rule) -> bool:
    return any(
        name in HTTP_MODIFIERS or (name == "dsize" and "<>" in value)
        for name, value in rule.options
    )
