"""make bench [PARTS="flows scan ..."]: the figures of docs/internals/performance.md."""

import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import bans
import bystander
import fleet
import flood
import flows
import host
import hostile
import jails
import paper
import scale
import scan
import seccomp
import snort
import transport
from lab import CORPUS

PARTS: dict[str, Callable[[Path], str]] = {
    "flows": flows.run,
    "scan": scan.run,
    "hostile": hostile.run,
    "start": scale.start,
    "many": scale.many_flows,
    "paper": paper.run,
    "bans": bans.run,
    "bystander": bystander.run,
    "jails": jails.run,
    "flood": flood.run,
    "transport": transport.run,
    "host": host.run,
    "seccomp": seccomp.run,
    "snort": snort.run,
    "fleet": fleet.run,
}


def main(names: list[str]) -> None:
    if unknown := set(names) - set(PARTS):
        sys.exit(f"weir: {', '.join(unknown)}: not among the parts {', '.join(PARTS)}")
    if not CORPUS.exists():
        sys.exit(
            f"weir: the benchmarks need the corpus at {CORPUS}; see docs/internals/performance.md"
        )
    for name in names or PARTS:
        print(f"## {name}\n", flush=True)
        with tempfile.TemporaryDirectory(prefix="weir-bench-") as folder:
            print(PARTS[name](Path(folder)), "\n", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
