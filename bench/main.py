"""make bench [PARTS="site scan ..."] [SHORT=1] [ET_OPEN=FILE]: the figures of performance.md."""

import os
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import actions
import bans
import bystander
import fleet
import flood
import flows
import host
import host_facts
import inline
import jails
import paper
import scale
import scan
import seccomp
import sensors
import snort
import transport
from lab import CORPUS, ET_OPEN

SHORT = bool(os.environ.get("SHORT"))
PARTS: dict[str, Callable[[Path], str]] = {
    "flows": lambda folder: flows.run(folder, SHORT),
    "inline": lambda folder: inline.run(folder, SHORT),
    "corpus": flows.corpus,
    "scan": scan.run,
    "start": scale.start,
    "many": scale.many_flows,
    "paper": lambda folder: paper.run(folder, SHORT),
    "bans": bans.run,
    "bystander": bystander.run,
    "jails": jails.run,
    "actions": actions.run,
    "flood": flood.run,
    "transport": transport.run,
    "host": host.run,
    "facts": host_facts.run,
    "seccomp": seccomp.run,
    "snort": snort.run,
    "fleet": fleet.run,
}
ALL = [*sensors.PARTS, *PARTS]
NEED_CORPUS = {"corpus", "snort", "seccomp"}


def main(names: list[str]) -> None:
    if unknown := set(names) - set(ALL):
        sys.exit(f"weir: {', '.join(unknown)}: not among the parts {', '.join(ALL)}")
    if not ET_OPEN.is_file():
        sys.exit(f"weir: {ET_OPEN} is missing: give the rules as make bench ET_OPEN=FILE")
    if not CORPUS.exists() and (needy := NEED_CORPUS & set(names)):
        sys.exit(f"weir: {', '.join(needy)}: the corpus is not at {CORPUS}")
    names = names or [name for name in ALL if CORPUS.exists() or name not in NEED_CORPUS]
    if shared := [name for name in names if name in sensors.PARTS]:
        with tempfile.TemporaryDirectory(prefix="weir-bench-") as folder:
            for name, report in sensors.run(Path(folder), shared, SHORT):
                print(f"## {name}\n\n{report}\n", flush=True)
    for name in filter(PARTS.__contains__, names):
        print(f"## {name}\n", flush=True)
        with tempfile.TemporaryDirectory(prefix="weir-bench-") as folder:
            print(PARTS[name](Path(folder)), "\n", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
