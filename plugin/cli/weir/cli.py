"""Dispatches the commands that the weir program passes on."""

import importlib
import signal
import sys
from pathlib import Path

from weir.errors import WeirError, printable

# Each has a main(home, arguments), and is loaded only when it is asked for.
COMMANDS = {
    "doctor": "weir.doctor.command",
    "explain": "weir.explain",
    "measure": "weir.measure.command",
    "metrics": "weir.metrics.command",
    "top": "weir.top.command",
    "verify": "weir.verify",
}
IMPORTERS = {
    "snort": "Suricata rules from Snort 2 or 3 rules",
    "fail2ban": "a weir: section from fail2ban's jails, and its live bans",
}


def run(module: str, home: Path, arguments: list[str]) -> int:
    status: int = importlib.import_module(module).main(home, arguments)
    return status


def run_importer(home: Path, arguments: list[str]) -> int:
    """The importer gets -c FILE as one of its own options."""
    config = arguments[:2] if arguments[:1] == ["-c"] else []
    kind, *rest = arguments[len(config) :] or [""]
    if kind in IMPORTERS:
        return run(f"weir.{kind}.command", home, config + rest)
    asked = kind in ("-h", "--help")
    lines = ["Usage: weir import KIND [OPTION...]", "", "Kinds, each with --help:"]
    lines += [f"  {name:10} {summary}" for name, summary in IMPORTERS.items()]
    print(*lines, sep="\n", file=sys.stdout if asked else sys.stderr)
    return 0 if asked else 2


def main(home: str, command: str, *arguments: str) -> int:
    """Run a command. home is the folder of the weir program and of weir.so."""
    # As an exception, so that Suricata is stopped and scratch folders are removed.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    try:
        if command == "import":
            return run_importer(Path(home), list(arguments))
        return run(COMMANDS[command], Path(home), list(arguments))
    except (WeirError, OSError) as error:
        print(f"weir: {printable(error)}", file=sys.stderr)
    except KeyboardInterrupt:
        print("weir: interrupted", file=sys.stderr)
    return 1
