"""Fits tables into so many columns and lines."""

import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from weir.errors import printable
from weir.probe import Json

GAP = "  "
# What a column of text keeps before others are left out for it.
LEAST_TEXT = 18

Style = Literal["plain", "title", "heading", "problem"]


class Line(NamedTuple):
    text: str
    style: Style = "plain"


class Column(NamedTuple):
    heading: str
    cell: Callable[[Json], str]
    rank: int = 0  # the highest is the first to go from a narrow screen
    is_text: bool = False


@dataclass
class Section:
    title: str
    summary: str
    columns: Sequence[Column] = ()
    rows: Sequence[Json] = ()


def _cells(char: str) -> int:
    if unicodedata.category(char) in ("Mn", "Me"):
        return 0
    return 2 if unicodedata.east_asian_width(char) in "WF" else 1


def width_of(text: str) -> int:
    return len(text) if text.isascii() else sum(map(_cells, text))


def cut(text: str, width: int) -> str:
    """Printable, and with a + in place of what does not fit."""
    text = printable(text)
    if width_of(text) <= width:
        return text
    text = text[: max(width - 1, 0)]
    while text and width_of(text) >= width:
        text = text[:-1]
    return (text + "+")[:width]


def pad(text: str, width: int, left: bool) -> str:
    text = cut(text, width)
    space = " " * (width - width_of(text))
    return text + space if left else space + text


def choose_widths(columns: Sequence[Column], wanted: list[int], width: int) -> dict[int, int]:
    """Leave out the least needed columns until the rest fit, and share the room among the texts."""
    widths = {
        at: min(want, LEAST_TEXT) if columns[at].is_text else want for at, want in enumerate(wanted)
    }

    def room() -> int:
        return width - sum(widths.values()) - len(GAP) * (len(widths) - 1)

    while room() < 0 and len(widths) > 1:
        del widths[max(widths, key=lambda at: (columns[at].rank, at))]
    for at in sorted(widths, key=lambda at: wanted[at]):
        widths[at] += min(wanted[at] - widths[at], max(room(), 0))
    return widths


def table(columns: Sequence[Column], rows: Sequence[Json], width: int) -> list[Line]:
    grid = [[column.heading for column in columns]]
    grid += [[printable(column.cell(row)) for column in columns] for row in rows]
    wanted = [max(map(width_of, cells)) for cells in zip(*grid, strict=True)]
    widths = choose_widths(columns, wanted, width)
    texts = [
        GAP.join(pad(cells[at], size, columns[at].is_text) for at, size in widths.items()).rstrip()
        for cells in grid
    ]
    return [Line(text, "plain" if at else "heading") for at, text in enumerate(texts)]


def share_rows(sections: list[Section], room: int) -> list[int]:
    """Deal out rows in turn. A section's first also takes a line for the heading."""
    counts = [0] * len(sections)
    for turn in range(max(room, 0)):
        for at, section in enumerate(sections):
            cost = 1 if turn else 2
            if counts[at] == turn and turn < len(section.rows) and cost <= room:
                counts[at] += 1
                room -= cost
    return counts


def arrange(head: list[Line], sections: list[Section], width: int, height: int) -> list[Line]:
    spaced = height >= len(head) + sum(3 + min(len(section.rows), 5) for section in sections)
    room = height - len(head) - (1 + spaced) * len(sections)
    lines = list(head)
    for section, count in zip(sections, share_rows(sections, room), strict=True):
        lines += [Line("")] * spaced
        lines.append(Line(f"{section.title}{GAP}{section.summary}".rstrip(), "title"))
        if count:
            lines += table(section.columns, section.rows[:count], width)
    return [Line(cut(text, width), style) for text, style in lines[:height]]
