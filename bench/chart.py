"""Draws grouped bars as SVG."""

import math
from html import escape

COLOURS = ["#b0b0b0", "#1f6fb2", "#6db3e8"]
LEFT, TOP, WIDTH, BAR, GAP = 120, 60, 520, 14, 12


def text(x: float, y: float, words: str, anchor: str = "start") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}">{escape(words)}</text>'


def box(x: float, y: float, width: float, height: float, colour: str) -> str:
    return (
        f'<rect x="{x:.0f}" y="{y:.0f}" width="{width:.0f}" height="{height:.0f}" fill="{colour}"/>'
    )


def bars(title: str, series: list[str], groups: dict[str, list[float]]) -> str:
    unit = WIDTH / math.ceil(max(map(max, groups.values())))
    step = len(series) * BAR + GAP
    width, height = LEFT + WIDTH + 50, TOP + len(groups) * step
    shapes = [box(0, 0, width, height, "white"), text(LEFT, 18, title)]
    for number, name in enumerate(series):
        x = LEFT + 170 * number
        shapes += [box(x, 30, 12, 12, COLOURS[number]), text(x + 18, 41, name)]
    for row, (name, values) in enumerate(groups.items()):
        top = TOP + row * step
        shapes.append(text(LEFT - 8, top + step / 2, name, "end"))
        for number, value in enumerate(values):
            y = top + number * BAR
            shapes.append(box(LEFT, y, value * unit, BAR - 2, COLOURS[number]))
            shapes.append(text(LEFT + value * unit + 5, y + BAR - 4, f"{value:.1f}"))
    head = f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
    return "\n".join([head + 'font-family="sans-serif" font-size="12">', *shapes, "</svg>\n"])
