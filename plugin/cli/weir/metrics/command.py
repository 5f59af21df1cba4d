"""The options of `weir metrics`, and the file that it keeps fresh."""

import argparse
import os
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from weir import probe
from weir.errors import WeirError, printable
from weir.metrics.exposition import render


def parse(arguments: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="weir metrics",
        description="Print Prometheus metrics, or write them for node-exporter's textfile "
        "collector. It needs no daemon. A part that is down shows as weir_up 0.",
    )
    parser.add_argument("-c", metavar="FILE", dest="config", help="weir.yaml, or a suricata.yaml")
    parser.add_argument(
        "-o", metavar="FILE", dest="output", type=Path, help="replace this file, such as weir.prom"
    )
    parser.add_argument(
        "--interval",
        metavar="SECONDS",
        type=probe.seconds,
        help="with -o: stay, and write it this often",
    )
    options = parser.parse_args(arguments)
    if options.interval and not options.output:
        parser.error("--interval needs -o FILE")
    return options


def replace(path: Path, text: str) -> None:
    """The folder belongs to node-exporter's user, so no link in it is followed."""
    try:
        if path.exists() and not path.is_file():
            raise WeirError(f"cannot write {path}: it is not a regular file")
        fd, aside = tempfile.mkstemp(".tmp", f".{path.name}.", path.parent)
        try:
            with open(fd, "w", encoding="utf-8") as file:
                os.fchmod(fd, 0o644)
                file.write(text)
            os.replace(aside, path)
        finally:
            Path(aside).unlink(missing_ok=True)
    except OSError as error:
        raise WeirError(f"cannot write {path}: {error.strerror}") from None


def write(watcher: probe.Watcher, output: Path | None) -> list[str]:
    """Returns what went wrong along the way."""
    snapshot = watcher.read()
    if output:
        replace(output, render(snapshot))
    else:
        sys.stdout.buffer.write(render(snapshot).encode())
    return snapshot.complaints


def complain(complaints: list[str], known: list[str]) -> list[str]:
    for line in complaints:
        if line not in known:
            print(f"weir: {printable(line)}", file=sys.stderr)
    return complaints


def keep_fresh(watcher: probe.Watcher, output: Path, interval: float) -> None:
    """Only a failure of the first round ends it. A later one is logged once."""
    known = complain(write(watcher, output), [])
    while True:
        time.sleep(max(watcher.parts.started + interval - time.monotonic(), 0))
        try:
            known = complain(write(watcher, output), known)
        except WeirError as error:
            known = complain([str(error)], known)


def main(home: Path, arguments: list[str]) -> int:
    options = parse(arguments)
    with probe.Watcher(home, options.config, profiles=False, live=False) as watcher:
        if not options.interval:
            return int(bool(complain(write(watcher, options.output), [])))
        with suppress(KeyboardInterrupt):
            keep_fresh(watcher, options.output, options.interval)
    return 0
