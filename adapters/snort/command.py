"""weir import snort: the command line."""

import argparse
import gc
import os
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import IO

from weir.errors import WeirError
from weir.files import write_aside
from weir.snort import download, et_open, selection, suricata_yaml
from weir.snort.inputs import Inputs
from weir.snort.needs import Needs
from weir.snort.report import Report
from weir.snort.ruleset import Job, Outcome, note_twins

BANNER = "# Made from Snort rules by weir import snort, for Suricata 7 and 8."


def parse(arguments: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="weir import snort", description="Convert Snort 2 or 3 rules for Suricata 7 and 8."
    )
    add = parser.add_argument
    add(
        "rules",
        metavar="RULES",
        nargs="+",
        help="a rule file, a directory, a tarball, snort.conf, snort.lua, a URL, or - for stdin",
    )
    add("-o", "--output", metavar="FILE", type=Path, required=True, help="the rule file to write")
    add(
        "--conf",
        metavar="FILE",
        type=Path,
        help="snort.conf or snort.lua, for its variables, includes and thresholds",
    )
    add(
        "-c",
        dest="yaml",
        metavar="YAML",
        type=Path,
        help="suricata.yaml, to see which variables it lacks; default: those it comes with",
    )
    add("--commented", action="store_true", help="also convert and enable commented-out rules")
    add(
        "--keep-commented",
        action="store_true",
        help="also convert the rules that are off, and write them commented out",
    )
    add(
        "--policy",
        choices=selection.POLICIES,
        help="enable the rules of this policy, and no others",
    )
    add(
        "--et-open",
        metavar="FILE",
        type=Path,
        help=f"ET Open's rules, to report those it has too; default: {et_open.INSTALLED}",
    )
    add("--skip-et-open", action="store_true", help="do not write the rules that ET Open has")
    add("--dialect", type=int, choices=(2, 3), help="default: detected")
    add("--strict", action="store_true", help="fail, and write nothing, if anything is left out")
    add("-v", "--verbose", action="store_true", help="list every rule that has a difference")
    add("--json", action="store_true", help="print one object a line")
    options = parser.parse_args(arguments)
    if options.commented and (options.keep_commented or options.policy):
        parser.error("--commented enables every rule, so it excludes --keep-commented and --policy")
    return options


def copy_input(file: IO[bytes]) -> None:
    while chunk := os.read(0, download.MB):
        if file.write(chunk) and file.tell() > download.MOST_BYTES:
            limit = download.MOST_BYTES // download.MB
            raise WeirError(f"stdin: the input is larger than the limit of {limit} MB")


def read_et_open(options: argparse.Namespace) -> dict[int, str]:
    if options.et_open or os.access(et_open.INSTALLED, os.R_OK):
        return et_open.read(options.et_open or et_open.INSTALLED)
    if options.skip_et_open:
        raise WeirError(f"cannot read {et_open.INSTALLED}; run suricata-update, or use --et-open")
    return {}


def gather(options: argparse.Namespace) -> Inputs:
    inputs = Inputs()
    paths = []
    output = options.output.resolve()
    if is_ours(output):
        # It may lie in the directory that is read.
        inputs.reader.seen.add(output)
    skipped = set(inputs.reader.seen)
    for name in [str(options.conf)] * bool(options.conf) + options.rules:
        if name == "-":
            inputs.receive("stdin", copy_input)
        elif download.is_url(name):
            inputs.receive(download.shown(name), partial(download.fetch, name))
        else:
            paths.append(Path(name))
            inputs.add(paths[-1])
    if output in inputs.reader.seen - skipped or output in map(Path.resolve, paths):
        raise WeirError(f"{options.output} is part of the input; choose another file for -o")
    return inputs


def is_ours(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(BANNER)) == BANNER.encode()


def output_lines(outcomes: list[Outcome]) -> Iterator[str]:
    yield BANNER + "\n"
    for outcome in outcomes:
        if outcome.differences:
            names = " ".join(difference.label for difference in outcome.differences)
            yield f"# Differs from Snort: {names}\n"
        if outcome.text:
            yield f"{'' if outcome.enabled else '# '}{outcome.text}\n"


def progress_meter(total: int) -> Callable[[int], None]:
    def show(done: int) -> None:
        if (done % 2000 == 0 or done == total) and total > 2000 and sys.stderr.isatty():
            text = f"{done} of {total} rules" if done < total else ""
            print(f"\r\033[K{text}", end="", file=sys.stderr, flush=True)

    return show


def main(home: Path, arguments: list[str]) -> int:
    options = parse(arguments)
    # Nothing here makes cycles, and each collection walks all rules so far.
    gc.disable()
    defined = suricata_yaml.variables(options.yaml) if options.yaml else None
    known = read_et_open(options)
    inputs = gather(options)
    total = sum(len(rules) for _, rules in inputs.files)
    needs = Needs(inputs, defined)
    job = Job(needs, options.dialect, options.commented, options.keep_commented, options.policy)
    outcomes = job.run(inputs.files, progress_meter(total))
    note_twins(outcomes, known, options.skip_et_open)
    report = Report(outcomes, inputs.problems, needs.all(), options.policy)

    failure = ""
    if options.policy and total and not any(outcome.enabled for outcome in outcomes):
        failure = f"no rule has the metadata policy {options.policy}-ips"
    elif not any(outcome.text or outcome.et_open for outcome in outcomes):
        failure = "no rule was converted" if total else "no Snort rule was found in the input"
    elif options.strict and (inputs.problems or report.summary()["left_out"]):
        failure = "not everything was converted"
    else:
        write_aside(options.output, output_lines(outcomes))
    for line in report.json_lines() if options.json else report.text_lines(options.verbose):
        print(line)
    if failure:
        raise WeirError(f"{failure}; {options.output} was not written")
    return 0
