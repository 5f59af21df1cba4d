"""weir verify: Suricata with and without weir on a capture."""

import argparse
import hashlib
import json
import sys
import tempfile
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import Any

from weir import engine, eve, traffic
from weir.errors import WeirError, printable

# Runs can agree by chance on something that varies, so a difference must survive more of them.
EXTRA_ROUNDS = 2
SHOWN = 20
# The plugin's settings for each kind of run. AF_PACKET hands over a block of packets after 10 ms.
SIDES = {"weir": ["weir.offload.lag=0"], "lagging": ["weir.offload.lag=10ms"], "stock": None}


def parse(arguments: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="weir verify",
        description="Run Suricata on a capture with and without weir, and compare every field "
        "of the EVE output. Exits with 1 if they differ, if there was nothing to compare, or if "
        "the offload was not active. Needs the right to load BPF programs, but attaches none.",
    )
    parser.add_argument("-r", dest="capture", metavar="PCAP", required=True, type=Path)
    engine.add_arguments(parser)
    parser.add_argument(
        "--keep", metavar="DIR", type=Path, help="leave the logs in this new folder"
    )
    return parser.parse_args(arguments)


def progress(text: str) -> None:
    if sys.stderr.isatty():
        print(f"running Suricata ({text}) ...", file=sys.stderr, flush=True)


def print_checksum_advice(records: list[eve.Record]) -> None:
    about = [record for record in records if "checksum" in str(record)]
    # Suricata checks a packet in a tunnel whatever pcap-file.checksum-checks says.
    inner = {one["alert"]["signature_id"] for one in about if "tunnel" in one and "alert" in one}
    if about:
        print("Checksum rules do not see skipped packets. To leave them out,")
    if inner:
        print(f"disable sid {', '.join(map(str, sorted(inner)))}. No setting does it in a tunnel.")
    elif about:
        print("add --set pcap-file.checksum-checks=no")


def print_text(summary: dict[str, Any], differences: list[eve.Difference]) -> None:
    for difference in differences[:SHOWN]:
        print(printable(difference))
    if len(differences) > SHOWN:
        print(f"... and {len(differences) - SHOWN} more; --json lists them all")
    for kind, flow in summary["unstable"][:SHOWN]:
        print(printable(f"unstable between like runs: {kind}, {flow}"))
    print_checksum_advice([item.stock for item in differences if item.stock])
    if summary["only_when_lagging"]:
        print("These show only when Suricata lags behind the kernel, as it does live.")
    if summary["cut"]:
        print("The capture ends within a packet, and was compared up to there.")
    if not summary["same"] and not differences:
        print("nothing compared: Suricata alone wrote no record that each of its runs repeats")
        return
    verdict = "same" if summary["same"] else f"{len(differences)} differences"
    counters, lagging = summary["counters"], summary["lagging_counters"]
    skipped = counters["skipped_packets"]
    drops = f" and {summary['drops']} drops" if summary["drops"] else ""
    print(
        f"{verdict}: {summary['records']} records, {summary['alerts']} of them alerts{drops}; "
        f"weir skipped {traffic.share_of(skipped, counters):.1%} of all packets "
        f"({skipped} of {counters['seen_packets']})"
    )
    print(f"The rest: {traffic.describe_rest(counters)}.")
    if skipped:
        share = traffic.share_of(lagging["skipped_packets"], lagging)
        print(f"With Suricata behind the kernel, as it is live, weir skipped {share:.1%}.")
    if not skipped:
        print("No flow of this capture was handed over, so the comparison shows little.")


def print_json(summary: dict[str, Any], differences: list[eve.Difference]) -> None:
    for item in differences:
        line = {"difference": item.kind, "fields": item.fields}
        print(json.dumps(line | {"stock": item.stock, "weir": item.weir}))
    print(json.dumps(summary))


def bare_alerts(records: Iterable[eve.Record]) -> Iterator[eve.Record]:
    """Packet mode promises no more: Suricata sees only the hits of each flow."""
    for record in records:
        if record["event_type"] == "alert":
            of_flow = ("flow", "direction", "app_proto")
            yield {name: value for name, value in record.items() if name not in of_flow}


def pcap_log_records(folder: Path) -> Iterator[eve.Record]:
    """A record for each file that pcap-log wrote, so that the files are compared too."""
    for path in folder.glob("pcap-log*"):
        with path.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()
        yield {"event_type": "pcap-log", "bytes": path.stat().st_size, "sha256": digest}


def verify(suricata: engine.Engine, folder: Path, options: argparse.Namespace) -> bool:
    runs: dict[str, list[eve.Output]] = {side: [] for side in SIDES}
    reports: dict[str, dict[str, Any]] = {}

    def run_again(side: str) -> None:
        name = f"{side}-{len(runs[side]) + 1}"
        progress(name)
        run = suricata.run(folder / name, options.capture, SIDES[side])
        if side != "stock":
            report = reports.setdefault(side, run.report | {"cut": run.cut})
            if not report["active"]:
                raise WeirError(f"the offload was not active: {report['reason']}")
        records = chain(eve.read(run.eve_files), pcap_log_records(run.folder))
        bare = reports["weir"]["mode"] == "packet"
        runs[side].append(eve.collect(bare_alerts(records) if bare else records))

    def compare(side: str) -> list[eve.Difference]:
        while (found := eve.compare(runs["stock"], runs[side])) and len(runs[side]) <= EXTRA_ROUNDS:
            run_again(side)
            while len(runs["stock"]) < len(runs[side]):
                run_again("stock")
        return found

    for side in SIDES:
        run_again(side)
    at_once = compare("weir")
    differences = at_once or compare("lagging")
    same = not differences and eve.repeats(runs["stock"])
    summary = {
        "same": same,
        "cut": reports["weir"]["cut"],
        "records": eve.count(runs["stock"][0]),
        "alerts": eve.count(runs["stock"][0], "alert"),
        "drops": eve.count(runs["stock"][0], "drop"),
        "differences": len(differences),
        "only_when_lagging": bool(differences) and not at_once,
        "unstable": sorted(set().union(*map(eve.unstable, runs.values()))),
        "counters": reports["weir"]["counters"],
        "lagging_counters": reports["lagging"]["counters"],
    }
    (print_json if options.json else print_text)(summary, differences)
    return same


def main(home: Path, arguments: list[str]) -> int:
    options = parse(arguments)
    engine.check_capture(options.capture)
    suricata = engine.Engine(home, options)
    if options.keep:
        options.keep.mkdir(parents=True)
        return 0 if verify(suricata, options.keep.absolute(), options) else 1
    with tempfile.TemporaryDirectory(prefix="weir-verify-") as folder:
        return 0 if verify(suricata, Path(folder), options) else 1
