"""weir import snort: the command line."""

import argparse
import gc
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

from weir.errors import WeirError
from weir.files import write_aside
from weir.snort.inputs import Inputs
from weir.snort.needs import Needs
from weir.snort.report import Report
from weir.snort.ruleset import Job, Outcome

BANNER = "# Made from Snort rules by weir import snort, for Suricata 7 and 8."


def parse(arguments: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="weir import snort", description="Convert Snort 2 or 3 rules for Suricata 7 and 8."
    )
    add = parser.add_argument
    add(
        "rules",
        metavar="RULES",
        type=Path,
        nargs="+",
        help="a rule file, a directory, a tarball, snort.conf or snort.lua",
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
    add("--dialect", type=int, choices=(2, 3), help="default: detected")
    add("--strict", action="store_true", help="fail, and write nothing, if anything is left out")
    add("-v", "--verbose", action="store_true", help="list every rule that has a difference")
    add("--json", action="store_true", help="print one object a line")
    return parser.parse_args(arguments)


def gather(options: argparse.Namespace) -> Inputs:
    inputs = Inputs()
    paths = [path for path in (options.conf, *options.rules) if path]
    output = options.output.resolve()
    if is_ours(output):
        # It may lie in the directory that is read.
        inputs.reader.seen.add(output)
    skipped = set(inputs.reader.seen)
    for path in paths:
        inputs.add(path)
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
            yield outcome.text + "\n"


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
    inputs = gather(options)
    total = sum(len(rules) for _, rules in inputs.files)
    needs = Needs(inputs, options.yaml.read_text("latin-1") if options.yaml else None)
    outcomes = Job(needs, options.dialect, options.commented).run(
        inputs.files, progress_meter(total)
    )
    report = Report(outcomes, inputs.problems, needs.all())

    failure = ""
    if not any(outcome.text for outcome in outcomes):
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
