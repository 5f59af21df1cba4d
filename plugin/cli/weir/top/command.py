"""The options of `weir top`, and its output where there is no screen."""

import argparse
import io
import json
import shutil
import signal
import sys
import time
from contextlib import suppress
from pathlib import Path

from weir import probe
from weir.top import page, screen, view

# Of a report that goes to a file or pipe.
WIDTH, HEIGHT = 120, 60


def parse(arguments: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="weir top",
        description="Watch the skipped share, the costliest rules, jails, bans and anomalies. "
        "With --json or without a terminal it prints one report, or one for each --interval.",
        epilog=f"Keys: {screen.KEYS}",
    )
    parser.add_argument("-c", metavar="FILE", dest="config", help="weir.yaml, or a suricata.yaml")
    parser.add_argument("--once", action="store_true", help="print one report, and end")
    parser.add_argument("--json", action="store_true", help="one object a line")
    parser.add_argument(
        "--interval",
        metavar="SECONDS",
        type=probe.seconds,
        help="the time over which rates are taken (default: 1)",
    )
    return parser.parse_args(arguments)


def report(watcher: probe.Watcher, interval: float, as_json: bool, again: bool) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    rates = view.Rates()
    view.build(watcher.read(), rates)
    while True:
        time.sleep(max(watcher.parts.started + interval - time.monotonic(), 0))
        shown = view.build(watcher.read(), rates)
        if as_json:
            print(json.dumps(shown, separators=(",", ":")), flush=True)
        else:
            lines = page.draw(shown, shutil.get_terminal_size((WIDTH, HEIGHT)).columns, HEIGHT)
            print(*(line.text for line in lines), *[""] * again, sep="\n", flush=True)
        if not again:
            return


def main(home: Path, arguments: list[str]) -> int:
    options = parse(arguments)
    interval = options.interval or 1
    signal.signal(signal.SIGQUIT, signal.default_int_handler)
    live = not options.once and not options.json and screen.is_possible()
    watcher = probe.Watcher(home, options.config, profiles=True, live=live)
    with watcher, suppress(KeyboardInterrupt):
        if live:
            watcher.read_parts()
            screen.show(watcher, interval)
        else:
            report(watcher, interval, options.json, bool(options.interval) and not options.once)
    return 0
