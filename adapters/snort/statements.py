"""Cuts a file's text into rules and directives, each on one line."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from weir.snort.syntax import STRING

Line = tuple[int, str]

ACTIONS = "alert|log|pass|drop|sdrop|reject|block|react|rewrite|activate|dynamic|file_id"
RULE_START = re.compile(
    rf"(?:{ACTIONS})(?:\s*\(|\s+[\w-]+\s*(?:\(|$)|\s+[\w-]+\s+(?:any\b|[$\[!0-9]|\w*:\w*:)|$)"
    r"|\w+\s+(?:tcp|udp|icmp|ip)\s[^(\"]*(?:->|<>)",
    re.IGNORECASE,
)
DIRECTIVE = re.compile(r"(?:include|var|ipvar|portvar|config|event_filter|suppress)\s")
STRING_OR_COMMENT = re.compile(rf'{STRING}|"(?=.)(?:.*)|\\.|(?<![^\s;()])(#|/\*)')


class Statement(NamedTuple):
    line: int
    text: str
    is_rule: bool
    commented: bool = False


def is_complete(text: str) -> bool:
    """A parenthesis before a semicolon may be that of a reference, as in wiki/Worm_(computing)."""
    if not text.endswith(");"):
        return text.endswith(")")
    last = text[:-2].rpartition(";")[2].lstrip(" \t(")
    return not (last.startswith(("reference", "metadata")) and last.count("(") > last.count(")"))


def continued(lines: Iterable[Line]) -> Iterator[Line]:
    """Join each line that ends in a backslash to the next. Comments pass by."""
    first = quotes = 0
    parts: list[str] = []
    for number, line in lines:
        text = line.strip()
        if text.startswith("#") and not quotes % 2:
            yield number, text
            continue
        if parts and RULE_START.match(text) and is_complete("".join(parts[-2:]).rstrip()):
            yield first, "".join(parts)
            parts, quotes = [], 0
        if not parts:
            first = number
        elif line[:1].isspace() and not quotes % 2:
            text = " " + text
        if text.endswith("\\"):
            parts.append(text[:-1])
            quotes += re.sub(r"\\.", "", text).count('"')
        else:
            yield first, "".join(parts) + text if parts else text
            parts, quotes = [], 0
    if parts:
        yield first, "".join(parts)


class Comments:
    """Takes the comments out of lines, and keeps them."""

    def __init__(self) -> None:
        self.lines: list[Line] = []
        # What ends the comment that is open, and where that began.
        self.closer = ""
        self.opened = 0

    def strip(self, lines: Iterable[Line]) -> Iterator[Line]:
        for number, text in lines:
            if self.closer == "#end":
                self.closer = "" if text.lower().startswith("#end") else self.closer
                self.lines.append((number, text.lstrip("#")))
            elif text.rstrip().lower() == "#begin" and not self.closer:
                self.closer, self.opened = "#end", number
            elif text.startswith("#") and not self.closer:
                self.lines.append((number, text.lstrip("#")))
            elif self.closer or "#" in text or "/*" in text:
                yield number, self._code(number, text)
            else:
                yield number, text

    def _code(self, number: int, text: str) -> str:
        kept = []
        in_comment = bool(self.closer)
        at = 0
        while at < len(text):
            if self.closer:
                end = text.find("*/", at)
                self.lines.append((number, text[at:] if end < 0 else text[at:end]))
                at, self.closer = (len(text), "*/") if end < 0 else (end + 2, "")
                continue
            marks = (match for match in STRING_OR_COMMENT.finditer(text, at) if match[1])
            mark = next(marks, None)
            kept.append(text[at : mark.start() if mark else None])
            if not mark or mark[1] == "#":
                break
            at, self.closer, self.opened = mark.end(), "*/", number
        code = " ".join(kept).strip()
        # In Snort 2, these marks can be part of a reference or of metadata.
        if not (in_comment or is_complete(code)) and text.endswith(";)") and RULE_START.match(text):
            self.closer = ""
            return text
        return code


def assemble(lines: Iterable[Line]) -> Iterator[Statement]:
    """A rule goes on until its parenthesis closes, or else until the next statement starts."""
    first = 0
    parts: list[str] = []
    for number, text in lines:
        if not text:
            continue
        starts = bool(RULE_START.match(text))
        if parts and (starts or DIRECTIVE.match(text)):
            yield Statement(first, " ".join(parts), True)
            parts = []
        if not parts and not starts:
            yield Statement(number, text, "sid:" in text and not DIRECTIVE.match(text))
            continue
        first = first if parts else number
        parts.append(text)
        if is_complete(text):
            yield Statement(first, " ".join(parts), True)
            parts = []
    if parts:
        yield Statement(first, " ".join(parts), True)


def scan(text: str) -> tuple[list[Statement], int]:
    """The statements, also the rules in comments; and the line of a comment that never ends."""
    comments = Comments()
    lines = enumerate(text.replace("\r\n", "\n").replace("\r", "\n").split("\n"), 1)
    found = list(assemble(comments.strip(continued(lines))))
    for line, rule, is_rule, _ in assemble(Comments().strip(continued(comments.lines))):
        if is_rule and RULE_START.match(rule) and re.search(r"\bsid\s*:", rule):
            found.append(Statement(line, rule, True, commented=True))
    return sorted(found), comments.opened if comments.closer else 0
