"""Dispatches the commands that the weir program passes on."""

import signal
import sys
from pathlib import Path

from weir import explain, verify
from weir.errors import WeirError, printable

COMMANDS = {"explain": explain.main, "verify": verify.main}


def main(home: str, command: str, *arguments: str) -> int:
    """Run a command. home is the folder of the weir program and of weir.so."""
    # As an exception, so that Suricata is stopped and scratch folders are removed.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    try:
        return COMMANDS[command](Path(home), list(arguments))
    except (WeirError, OSError) as error:
        print(f"weir: {printable(error)}", file=sys.stderr)
    except KeyboardInterrupt:
        print("weir: interrupted", file=sys.stderr)
    return 1
