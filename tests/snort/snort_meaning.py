"""Plays traffic made from rules in both dialects to Suricata, with both conversions."""

import random
import re
from collections import Counter
from dataclasses import dataclass, field

import snort_lab
from snort_probes import Prober, ends
from snort_reference import Original, Parser, Unknown, fires
from snort_wire import Message

from lab import CORPUS
from lab.suricata import Suricata

DIALECTS = (2, 3)
FIRST_MARK = 100


def community(dialect):
    return CORPUS / f"rules/snort{dialect}-community.rules"


def rule_lines(dialect):
    """All rules, enabled, and with those that only set a flowbit made to alert."""
    text = community(dialect).read_text("latin-1").replace("flowbits:noalert;", "")
    lines = re.findall(r"^(?:# )?(alert .*)", text, re.MULTILINE)
    return {int(re.search(r"\bsid:(\d+);", line)[1]): line for line in lines}


@dataclass
class Probe:
    rule: Original
    change: str
    message: Message
    # What each dialect's original does with the message.
    expected: dict


@dataclass
class Plan:
    probes: list = field(default_factory=list)
    # Why sids have no probe.
    skipped: Counter = field(default_factory=Counter)

    def add(self, lines, most):
        """Add a sid's probes: a message that fires, and up to `most` changes of each verdict."""
        originals = {dialect: Parser(line, dialect).rule for dialect, line in lines.items()}
        distinct = {
            tuple(check for check in rule.checks if check.kind != "reset"): rule
            for rule in reversed(originals.values())
        }
        # Where only one of the two names its ends, those suit both.
        if originals[3].header[1:] == ["any", "any", "->", "any", "any"]:
            originals[3].header[1:] = originals[2].header[1:]
            originals[3].services.add(originals[3].header[0])
        found = []
        for rule in distinct.values():
            try:
                found += probes(rule, originals, most)
            except Unknown:
                continue
        if not found:
            raise Unknown("no message found")
        self.probes += found

    def marks(self):
        """A TTL for each set of flowbits, by which a helper rule sets them."""
        wanted = sorted({tuple(probe.rule.flowbits) for probe in self.probes} - {()})
        return {bits: FIRST_MARK + at for at, bits in enumerate(wanted)}

    def helper_rules(self):
        for bits, ttl in self.marks().items():
            setting = "".join(f"flowbits:set,{bit}; " for bit in bits)
            sid = 9_000_000 + ttl
            yield f"alert ip any any -> any any (ttl:{ttl}; {setting}noalert; sid:{sid};)\n"

    def conversations(self):
        marks = self.marks()
        for number, probe in enumerate(self.probes):
            addresses, ports = ends(probe.rule, probe.message, number)
            ttl = marks.get(tuple(probe.rule.flowbits), 64) if probe.message.flowbits else 64
            yield probe.message.packets(addresses, ports, ttl)


def probes(rule, originals, most):
    chance = random.Random(rule.sid)
    prober = Prober(rule, chance)
    first = prober.firing()
    changes = list(prober.neighbours(first))
    chance.shuffle(changes)
    # The port comes last: it says least about the conversion.
    changes.sort(key=lambda change: change[0] == "port")
    found, counts = [], Counter()
    for change, message in [("none", first), *changes]:
        if any(message == probe.message for probe in found):
            continue
        try:
            expected = {dialect: bool(fires(each, message)) for dialect, each in originals.items()}
        except Unknown:
            continue
        counts[expected[rule.dialect]] += 1
        if counts[expected[rule.dialect]] <= most:
            found.append(Probe(rule, change, message, expected))
        if min(counts[True], counts[False]) >= most:
            break
    return found


def make_plan(lines, most):
    plan = Plan()
    for sid in sorted(lines[2].keys() & lines[3].keys()):
        try:
            plan.add({dialect: lines[dialect][sid] for dialect in DIALECTS}, most)
        except Unknown as reason:
            plan.skipped[str(reason)] += 1
    return plan


def play(folder, lines, plan):
    """For each series and dialect, what fired on each probe; and the importer's records."""
    capture = snort_lab.write_capture(folder / "probes.pcap", plan.conversations())
    (folder / "marks.rules").write_text("".join(plan.helper_rules()))
    alerts, records = {}, {}
    for dialect in DIALECTS:
        result = snort_lab.convert_lines(
            folder, f"snort{dialect}", lines[dialect].values(), "--dialect", dialect
        )
        rules, records[dialect] = [result.path, folder / "marks.rules"], result.by_sid
        runs = {
            s: snort_lab.Run(Suricata(s), folder / f"{s}-{dialect}", rules, capture) for s in (7, 8)
        }
        alerts |= {(series, dialect): run.alerts() for series, run in runs.items()}
    return alerts, records
