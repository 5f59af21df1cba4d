"""The live view, on curses."""

import curses
import os
import sys
from contextlib import suppress

from weir.probe import Json, Watcher
from weir.top import page, view
from weir.top.layout import Line, Style, cut, width_of

KEYS = "q quit  p pause  0 all  1 offload  2 rules  3 jails  4 bans  5 host  6 fleet"
WAIT_MS = 50


def is_possible() -> bool:
    if not (sys.stdin and sys.stdin.isatty() and sys.stdout.isatty()):
        return False
    try:
        curses.setupterm()
    except curses.error:
        return False
    return curses.tigetstr("cup") is not None


class Screen:
    def __init__(self, window: curses.window, watcher: Watcher, interval: float) -> None:
        self.window, self.watcher, self.interval = window, watcher, interval
        self.rates = view.Rates()
        self.only: int | None = None
        self.paused = False
        self.styles: dict[Style, int] = {
            "plain": curses.A_NORMAL,
            "title": curses.A_REVERSE,
            "heading": curses.A_BOLD,
            "problem": curses.A_BOLD,
        }
        window.timeout(WAIT_MS)
        with suppress(curses.error):
            curses.curs_set(0)
        with suppress(curses.error, ValueError):
            curses.use_default_colors()
            curses.init_pair(1, curses.COLOR_RED, -1)
            self.styles["problem"] |= curses.color_pair(1)

    def _put(self, row: int, line: Line, width: int) -> None:
        text = line.text.encode(self.window.encoding, "replace").decode(self.window.encoding)
        if line.style == "title":
            text += " " * (width - width_of(text))
        # curses writes the last cell of the screen, but calls that an error.
        with suppress(curses.error):
            self.window.addstr(row, 0, text, self.styles[line.style])

    def draw(self, shown: Json) -> None:
        height, width = self.window.getmaxyx()
        has_keys = height >= 12
        self.window.erase()
        for row, line in enumerate(page.draw(shown, width, height - has_keys, self.only)):
            self._put(row, line, width)
        if has_keys or self.paused:
            keys = "PAUSED; p goes on" if self.paused else KEYS
            self._put(height - 1, Line(cut(keys, width), "heading"), width)
        self.window.refresh()

    def _press(self, key: int) -> None:
        if key in b"p ":
            self.paused = not self.paused
        elif key == ord("0"):
            self.only = None
        elif 0 <= key - ord("1") < len(page.SECTIONS):
            self.only = key - ord("1")
        elif key == ord("\f"):
            self.window.clear()

    def run(self) -> None:
        shown = view.build(self.watcher.snapshot(), self.rates)
        self.draw(shown)
        # A terminal that has hung up is none any more.
        while (key := self.window.getch()) not in (ord("q"), ord("Q")) and os.isatty(0):
            news = not self.paused and self.watcher.step(self.interval)
            if news:
                shown = view.build(self.watcher.snapshot(), self.rates)
            if 0 <= key < 256:
                self._press(key)
            if news or key >= 0:
                self.draw(shown)


def show(watcher: Watcher, interval: float) -> None:
    curses.wrapper(lambda window: Screen(window, watcher, interval).run())
