"""Converts all rules, and accounts for each."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from weir.snort import convert, et_open, selection, syntax
from weir.snort.differences import Difference
from weir.snort.model import Draft, LeftOut, Place, Rule
from weir.snort.needs import Needs
from weir.snort.selection import FLOWBIT_CHANGE, FLOWBIT_SET, FLOWBIT_TEST, flowbits
from weir.snort.statements import Statement

EXACT, DIFFERS, LEFT_OUT, COMMENTED = "exact", "differs", "left-out", "commented"
IN_ET_OPEN = "in-et-open"
GID = re.compile(r"[;(]\s*gid\s*:\s*([0-9]{1,10})\s*[;)]")
LONGEST_STATEMENT = 1 << 16
# How many of a file's rules are asked for the dialect of those that do not show it.
VOTES = 200


@dataclass(slots=True)
class Outcome:
    place: Place
    original: str
    commented: bool
    sid: int | None
    gid: int = 1
    rev: int = 0
    dialect: int | None = None
    text: str = ""
    reason: str = ""
    differences: dict[Difference, str] = field(default_factory=dict)
    enabled: bool = True
    # The sid of the same rule in ET Open.
    et_open: int | None = None

    @property
    def status(self) -> str:
        if self.text:
            return DIFFERS if self.differences else EXACT
        return LEFT_OUT if self.reason else IN_ET_OPEN if self.et_open else COMMENTED

    def leave_out(self, reason: str) -> None:
        self.text, self.reason, self.differences = "", reason, {}


def split(text: str) -> Rule:
    if len(text) > LONGEST_STATEMENT:
        raise LeftOut(f"the rule is longer than the limit of {LONGEST_STATEMENT} characters")
    return syntax.split(text)


def votes(rules: list[Statement]) -> Counter[int]:
    counts: Counter[int] = Counter()
    for statement in rules:
        try:
            if dialect := syntax.dialect(split(statement.text)):
                counts[dialect] += 1
        except LeftOut:
            continue
        if counts.total() == VOTES:
            break
    return counts


@dataclass
class Job:
    needs: Needs
    dialect: int | None = None
    commented: bool = False
    keep_commented: bool = False
    policy: str | None = None
    helpers: set[str] = field(default_factory=set)

    def _draft(self, outcome: Outcome, usual: int | None) -> Draft:
        rule = split(outcome.original)
        dialect = self.dialect or syntax.dialect(rule) or usual
        outcome.dialect = dialect or 2
        draft = convert.read(rule, outcome.dialect)
        if not dialect and syntax.depends_on_dialect(rule):
            draft.differs(Difference.DIALECT)
        return draft

    def _convert(self, place: Place, statement: Statement, usual: int | None) -> Outcome:
        text = statement.text
        outcome = Outcome(place, text, selection.is_commented(statement), None)
        if self.policy:
            outcome.commented = not (text in self.helpers or selection.in_policy(text, self.policy))
        outcome.enabled = self.commented or not outcome.commented
        try:
            if outcome.enabled or self.keep_commented:
                draft = self._draft(outcome, usual)
                if text in self.helpers and not any("noalert" in e for e in draft.effects):
                    draft.effects.append(("flowbits", "noalert"))
                named = dict(draft.labels)
                outcome.sid, outcome.gid = int(named["sid"]), int(named.get("gid", 1))
                outcome.rev = int(named.get("rev", 0))
                self.needs.complete(draft, outcome.gid, outcome.sid)
                outcome.text, outcome.differences = convert.finish(draft), draft.differences
                self.needs.note(draft)
        except LeftOut as error:
            outcome.leave_out(str(error))
        if outcome.sid is None:
            gid = GID.search(text)
            outcome.sid, outcome.gid = syntax.find_sid(text), int(gid[1]) if gid else 1
        return outcome

    def _each(self, files: list[tuple[str, list[Statement]]]) -> Iterator[Outcome]:
        counts = [Counter() if self.dialect else votes(rules) for _, rules in files]
        overall = sum(counts, Counter())
        for (name, rules), own in zip(files, counts, strict=True):
            usual = next((dialect for dialect, _ in (own or overall).most_common(1)), None)
            for statement in rules:
                yield self._convert(Place(name, statement.line), statement, usual)

    def run(
        self, files: list[tuple[str, list[Statement]]], progress: Callable[[int], None]
    ) -> list[Outcome]:
        if self.policy:
            texts = [statement.text for _, rules in files for statement in rules]
            self.helpers = selection.helpers(texts, self.policy)
        outcomes = []
        for outcome in self._each(files):
            outcomes.append(outcome)
            progress(len(outcomes))
        resolve_clashes(outcomes)
        note_lost_flowbits(outcomes)
        return outcomes


def resolve_clashes(outcomes: list[Outcome]) -> None:
    """Both engines keep the highest rev of a sid. A commented-out rule yields to any other."""
    converted = [outcome for outcome in outcomes if outcome.text]
    kept: dict[tuple[int, int | None], Outcome] = {}
    for outcome in converted:
        rival = kept.setdefault((outcome.gid, outcome.sid), outcome)
        if (not outcome.commented, outcome.rev) > (not rival.commented, rival.rev):
            kept[outcome.gid, outcome.sid] = outcome
    for outcome in converted:
        if (winner := kept[outcome.gid, outcome.sid]) is not outcome:
            outcome.leave_out(
                f"the sid clashes with rev {winner.rev} at {winner.place}, which is kept"
            )


def note_twins(outcomes: list[Outcome], rules: dict[int, str], skip: bool) -> None:
    for outcome in outcomes:
        if outcome.text and outcome.gid == 1 and outcome.sid:
            outcome.et_open = et_open.twin(rules, outcome.sid, outcome.text)
        # ET names its flowbits differently, and its rules only alert.
        replaceable = outcome.text.startswith("alert ") and not FLOWBIT_CHANGE.search(outcome.text)
        if skip and outcome.et_open and replaceable:
            outcome.text, outcome.differences = "", {}


def note_lost_flowbits(outcomes: list[Outcome]) -> None:
    lost: set[str] = set()
    for outcome in outcomes:
        if outcome.reason:
            lost |= flowbits(FLOWBIT_SET, outcome.original)
    if not lost:
        return
    for outcome in outcomes:
        lost -= flowbits(FLOWBIT_SET, outcome.text)
    for outcome in outcomes:
        if names := flowbits(FLOWBIT_TEST, outcome.text) & lost:
            outcome.differences[Difference.FLOWBIT] = ",".join(sorted(names))
