"""weir doctor"""

import argparse
import json
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import asdict
from pathlib import Path

from weir.errors import WeirError, printable

from .fail2ban import check_fail2ban
from .finding import Finding, Level, unchecked
from .interfaces import check_interfaces
from .kernel import check_kernel, check_rights
from .machine import SURICATA_YAML, Machine
from .running import check_running
from .settings import check_settings
from .state import check_state
from .suricata import check_suricata

Check = Callable[[Machine], Iterator[Finding]]

# Causes come before what follows from them.
AREAS: dict[str, Check] = {
    "rights": check_rights,
    "settings": check_settings,
    "kernel": check_kernel,
    "interfaces": check_interfaces,
    "suricata": check_suricata,
    "fail2ban": check_fail2ban,
    "state": check_state,
    "running": check_running,
}
INDENT = " " * 12


def parse_arguments(arguments: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="weir doctor",
        description="Checks the rights, settings, kernel, interfaces, Suricata, fail2ban, stored "
        "state and what runs, and says how to mend each finding. It changes nothing, and exits "
        "with 1 if something is broken.",
    )
    add = parser.add_argument
    add("-c", dest="config", type=Path, metavar="FILE", help="weir.yaml, or a suricata.yaml")
    add("--suricata", metavar="PROGRAM", help="default: on PATH")
    add("--suricata-yaml", type=Path, metavar="FILE", help=f"default: -c's, else {SURICATA_YAML}")
    add("--fail2ban", type=Path, metavar="DIR", help="its settings (default: /etc/fail2ban)")
    add("--json", action="store_true", help="print one object a line")
    return parser.parse_args(arguments)


def examine(machine: Machine, check: Check) -> list[Finding]:
    """What stops one area's checks does not stop the others."""
    findings: list[Finding] = []
    try:
        for finding in check(machine):
            findings.append(finding)
    except (WeirError, OSError) as error:
        findings.append(unchecked("stopped", str(error), "Remove that cause, and ask again."))
    return list(dict.fromkeys(findings))


def lines_of(finding: Finding) -> Iterator[str]:
    yield f"  {finding.level:9} {finding.text}"
    if finding.mend:
        yield INDENT + finding.mend
    if finding.command:
        yield f"{INDENT}  {finding.command}"
    if finding.paste:
        yield f"{INDENT}At the end of {finding.file}, without the indent:"
        yield from (f"{INDENT}  {line}" for line in finding.paste.split("\n"))


def summary(counts: Counter[Level]) -> str:
    names = {Level.WARNING: "Warnings", Level.UNCHECKED: "Not checked"}
    verdict = f"Broken: {counts[Level.BROKEN]}." if counts[Level.BROKEN] else "Nothing is broken."
    rest = [f"{name}: {counts[level]}." for level, name in names.items() if counts[level]]
    return " ".join([verdict, *rest])


def main(home: Path, arguments: list[str]) -> int:
    options = parse_arguments(arguments)
    machine, counts = Machine(home, options), Counter[Level]()
    for area, check in AREAS.items():
        findings = examine(machine, check)
        counts.update(finding.level for finding in findings)
        if options.json:
            for finding in findings:
                print(json.dumps({"area": area, **asdict(finding)}))
        elif findings:
            lines = (printable(line) for finding in findings for line in lines_of(finding))
            print(area, *lines, sep="\n", flush=True)
    if not options.json:
        print(f"\n{summary(counts)}")
    return int(counts[Level.BROKEN] > 0)
