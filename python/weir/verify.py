"""weir verify: Suricata with and without weir on a capture."""

import argparse
import json
import sys
import tempfile
from pathlib import Path
from typing import Any

from weir import engine, eve
from weir.errors import WeirError, printable

STOCK_RUNS = 2
# Two runs can agree by chance on something that varies, so a difference earns more.
STOCK_RUNS_MAX = 4
SHOWN = 20


def parse(arguments: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="weir verify",
        description="Run Suricata on a capture with and without weir, and compare every field "
        "of the EVE output. Exits with 1 if they differ, or if the offload was not active. "
        "Needs the right to load BPF programs, but attaches none.",
    )
    parser.add_argument("-r", dest="capture", metavar="PCAP", required=True, type=Path)
    engine.add_arguments(parser)
    parser.add_argument("--keep", metavar="DIR", type=Path, help="leave the logs in this new folder")
    return parser.parse_args(arguments)


def progress(text: str) -> None:
    if sys.stderr.isatty():
        print(f"running Suricata {text} ...", file=sys.stderr, flush=True)


def print_text(summary: dict[str, Any], differences: list[eve.Difference]) -> None:
    for difference in differences[:SHOWN]:
        print(printable(difference))
    if len(differences) > SHOWN:
        print(f"... and {len(differences) - SHOWN} more; --json lists them all")
    for kind, flow in summary["unstable"][:SHOWN]:
        print(printable(f"unstable without weir too: {kind}, {flow}"))
    if any("checksum" in str(difference.stock) for difference in differences):
        print("Checksum rules do not see skipped packets. To leave them out, add")
        print("--set pcap-file.checksum-checks=no")
    verdict = "same" if summary["same"] else f"{len(differences)} differences"
    skipped = summary["counters"]["skipped_packets"]
    print(
        f"{verdict}: {summary['records']} records, {summary['alerts']} of them alerts; "
        f"weir skipped {skipped} packets"
    )
    if not skipped:
        print("No flow of this capture was handed over, so the comparison shows little.")


def print_json(summary: dict[str, Any], differences: list[eve.Difference]) -> None:
    for item in differences:
        line = {"difference": item.kind, "fields": item.fields}
        print(json.dumps(line | {"stock": item.stock, "weir": item.weir}))
    print(json.dumps(summary))


def verify(suricata: engine.Engine, folder: Path, options: argparse.Namespace) -> bool:
    progress("with weir")
    run = suricata.run(folder / "weir", options.capture, weir=[])
    if not run.report["active"]:
        raise WeirError(f"the offload was not active: {run.report['reason']}")
    ours = eve.collect(eve.read(run.eve_files))

    stock: list[eve.Output] = []
    differences: list[eve.Difference] = []
    while len(stock) < (STOCK_RUNS_MAX if differences else STOCK_RUNS):
        progress(f"without weir, run {len(stock) + 1}")
        alone = suricata.run(folder / f"stock-{len(stock) + 1}", options.capture, weir=None)
        stock.append(eve.collect(eve.read(alone.eve_files)))
        differences = [item for item in eve.compare(stock, ours) if not item.unstable]

    summary = {
        "same": not differences,
        "records": eve.count(stock[0]),
        "alerts": eve.count(stock[0], "alert"),
        "differences": len(differences),
        "unstable": eve.unstable_subjects(stock),
        "counters": run.report["counters"],
    }
    (print_json if options.json else print_text)(summary, differences)
    return not differences


def main(home: Path, arguments: list[str]) -> int:
    options = parse(arguments)
    if not options.capture.is_file():
        raise WeirError(f"{options.capture}: not a capture file")
    if options.rules and not Path(options.rules).is_file():
        raise WeirError(f"{options.rules}: not a rule file")
    suricata = engine.Engine(home, options)
    if options.keep:
        options.keep.mkdir(parents=True)
        return 0 if verify(suricata, options.keep.absolute(), options) else 1
    with tempfile.TemporaryDirectory(prefix="weir-verify-") as folder:
        return 0 if verify(suricata, Path(folder), options) else 1
