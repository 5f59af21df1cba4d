"""What a check reports."""

from dataclasses import dataclass
from enum import StrEnum

NAMED = 3


class Level(StrEnum):
    OK = "ok"
    UNCHECKED = "unchecked"
    WARNING = "warning"
    BROKEN = "broken"


@dataclass(frozen=True)
class Finding:
    level: Level
    check: str
    text: str
    mend: str | None = None
    command: str | None = None  # for a root shell
    file: str | None = None
    paste: str | None = None  # lines to add at the end of that file


def ok(check: str, text: str) -> Finding:
    return Finding(Level.OK, check, text)


def unchecked(check: str, text: str, mend: str, command: str | None = None) -> Finding:
    return Finding(Level.UNCHECKED, check, text, mend, command)


def warning(check: str, text: str, mend: str, command: str | None = None) -> Finding:
    return Finding(Level.WARNING, check, text, mend, command)


def broken(check: str, text: str, mend: str, command: str | None = None) -> Finding:
    return Finding(Level.BROKEN, check, text, mend, command)


def name_some(names: list[str], most: int = NAMED) -> str:
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more
