"""Picks patterns from ET Open, for measurements that need many plain contents."""

import re
from functools import cache

from lab import ET_OPEN

CONTENT = re.compile(r'[ (;]content:"((?:[^"\\]|\\.)+)"')
BUFFER = re.compile(r"; (http[._]|dns[._]|tls[._]|ja3|file[._]|ssh[._]|uricontent|base64_data)")


def all_rules() -> list[str]:
    return [line for line in ET_OPEN.read_text("latin-1").splitlines() if line.startswith("alert")]


@cache
def raw_rules() -> list[str]:
    """The rules that look for a content in raw TCP or UDP payload."""
    return [
        line
        for line in all_rules()
        if line.startswith(("alert tcp", "alert udp"))
        and CONTENT.search(line)
        and not BUFFER.search(line)
    ]


def decode(content: str) -> bytes:
    parts = content.split("|")
    return b"".join(
        bytes.fromhex(part.replace(" ", ""))
        if index % 2
        else part.replace("\\", "").encode("latin-1")
        for index, part in enumerate(parts)
    )


def longest(rule: str) -> bytes:
    """The fast pattern as the paper chooses it."""
    return max(map(decode, CONTENT.findall(rule)), key=len)
