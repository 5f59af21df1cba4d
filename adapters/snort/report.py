"""Tells what became of each rule, for people and as JSON."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby

from weir.errors import printable
from weir.snort.differences import Difference
from weir.snort.model import Place
from weir.snort.needs import Need
from weir.snort.ruleset import COMMENTED, DIFFERS, EXACT, IN_ET_OPEN, LEFT_OUT, Outcome

EXAMPLES = 3
REMARKS = {"missing": "", "guessed": "  # a guess: the input does not define it", "other": ""}


@dataclass
class Report:
    outcomes: list[Outcome]
    problems: list[tuple[Place, str]]
    needs: list[Need]
    policy: str | None = None

    def summary(self) -> dict[str, int]:
        counts = Counter(outcome.status for outcome in self.outcomes)
        statuses = (EXACT, DIFFERS, LEFT_OUT, COMMENTED, IN_ET_OPEN)
        return {"rules": len(self.outcomes)} | {
            status.replace("-", "_"): counts[status] for status in statuses
        }

    def json_lines(self) -> Iterator[str]:
        for outcome in self.outcomes:
            yield json.dumps(rule_record(outcome))
        for place, problem in self.problems:
            yield json.dumps({"type": "problem", **place._asdict(), "reason": problem})
        for need in self.needs:
            yield json.dumps({"type": "need", **need._asdict()})
        yield json.dumps({"type": "summary", **self.summary()})

    def _differences(self, verbose: bool) -> Iterator[str]:
        groups: dict[Difference, list[Outcome]] = defaultdict(list)
        for outcome in self.outcomes:
            for difference in outcome.differences:
                groups[difference].append(outcome)
        for difference, outcomes in sorted(groups.items(), key=lambda group: -len(group[1])):
            yield f"{difference.label} ({len(outcomes)}): {difference.value}"
            for outcome in outcomes if verbose else outcomes[:EXAMPLES]:
                detail = outcome.differences[difference]
                yield f"  {where(outcome)}" + (f": {detail}" if detail else "")
            if not verbose and len(outcomes) > EXAMPLES:
                yield f"  and {len(outcomes) - EXAMPLES} more; --verbose lists all"

    def _twins(self, verbose: bool) -> Iterator[str]:
        twins = [outcome for outcome in self.outcomes if outcome.et_open and outcome.text]
        for outcome in twins if verbose else twins[:EXAMPLES]:
            yield f"{where(outcome)} is sid {outcome.et_open}"
        if not verbose and len(twins) > EXAMPLES:
            yield f"and {len(twins) - EXAMPLES} more; --verbose lists all"

    def _sections(self, verbose: bool) -> Iterator[tuple[str, list[str]]]:
        yield "Converted with a difference:", indented(self._differences(verbose))
        left_out = (outcome for outcome in self.outcomes if outcome.reason)
        yield "Left out:", indented(f"{where(outcome)}: {outcome.reason}" for outcome in left_out)
        yield (
            "ET Open has these too, so both alert; see --skip-et-open:",
            indented(self._twins(verbose)),
        )
        yield "Problems:", indented(f"{place}: {problem}" for place, problem in self.problems)
        variables = [need for need in self.needs if need.where.endswith("-groups")]
        lacking = [need for need in variables if need.why != "other"]
        yield "Suricata lacks these variables. Add them at the end of suricata.yaml:", yaml(lacking)
        other = [need for need in variables if need.why == "other"]
        yield "Snort's configuration has other values for these:", yaml(other)
        rest = (need for need in self.needs if not need.where.endswith("-groups"))
        for file, needs in groupby(rest, lambda need: need.where):
            yield f"Add to Suricata's {file}:", [need.definition for need in needs]

    def text_lines(self, verbose: bool) -> Iterator[str]:
        for heading, lines in self._sections(verbose):
            if lines:
                yield from (heading, *map(printable, lines), "")
        counts = self.summary()
        line = "{rules} rules: {exact} converted exactly, {differs} with a difference, "
        line += "{left_out} left out"
        if counts["in_et_open"]:
            line += ", {in_et_open} skipped as ET Open has them"
        if counts["commented"] and self.policy:
            line += ", {commented} outside the policy"
        elif counts["commented"]:
            line += ", {commented} commented out (--commented converts those too)"
        if off := sum(1 for outcome in self.outcomes if outcome.text and not outcome.enabled):
            line += f"; {off} of the converted are commented out"
        yield line.format(**counts)


def where(outcome: Outcome) -> str:
    return f"{outcome.place}" + ("" if outcome.sid is None else f": sid {outcome.sid}")


def indented(lines: Iterator[str]) -> list[str]:
    return [f"  {line}" for line in lines]


def yaml(variables: list[Need]) -> list[str]:
    """Dotted names, since a second "vars:" would replace all of Suricata's variables."""
    return [f"vars.{need.where}.{need.definition}{REMARKS[need.why]}" for need in variables]


def rule_record(outcome: Outcome) -> dict[str, object]:
    record: dict[str, object] = {"type": "rule", **outcome.place._asdict()}
    record |= {"gid": outcome.gid, "sid": outcome.sid, "dialect": outcome.dialect}
    record["status"] = outcome.status
    if outcome.text:
        record["enabled"] = outcome.enabled
    if outcome.et_open:
        record["et_open"] = outcome.et_open
    if outcome.reason:
        record["reason"] = outcome.reason
    if outcome.differences:
        record["differences"] = [
            {"name": difference.label, "text": difference.value, "detail": detail}
            for difference, detail in outcome.differences.items()
        ]
    return record
