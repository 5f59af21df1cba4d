"""Compares the EVE output of Suricata runs, field by field."""

import json
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import reduce
from operator import and_, or_
from pathlib import Path
from typing import Any

Record = dict[str, Any]
# An event type within one flow.
Subject = tuple[str, str]
Output = dict[Subject, Counter[str]]


def read(paths: Iterable[Path]) -> Iterator[Record]:
    """Yield the records about traffic, without those about the engine itself."""
    for path in paths:
        with path.open(encoding="utf-8", errors="backslashreplace") as lines:
            for record in map(json.loads, lines):
                if record.get("event_type") not in ("stats", "engine"):
                    yield record


def steady(record: Record) -> Record:
    """Drop the fields that depend on when Suricata's flow manager happened to run."""
    kept = {key: value for key, value in record.items() if key not in ("flow_id", "parent_id")}
    if kept["event_type"] in ("flow", "netflow") or kept.get("pkt_src") == "stream (flow timeout)":
        del kept["timestamp"]
    if "capture_file" in kept:
        kept["capture_file"] = Path(kept["capture_file"]).name
    if "flow" in kept:
        unsteady = ("reason", "exception_policy")
        kept["flow"] = {key: value for key, value in kept["flow"].items() if key not in unsteady}
    return kept


def subject(record: Record) -> Subject:
    ends = sorted(
        f"{record.get(end + '_ip', '?')}:{record.get(end + '_port', 0)}" for end in ("src", "dest")
    )
    return record["event_type"], f"{record.get('proto', '?')} {ends[0]} - {ends[1]}"


def collect(records: Iterable[Record], keep: Callable[[Record], Record] = steady) -> Output:
    output: Output = defaultdict(Counter)
    for record in records:
        output[subject(record)][json.dumps(keep(record), sort_keys=True)] += 1
    return dict(output)


def count(output: Output, event_type: str | None = None) -> int:
    return sum(lines.total() for (kind, _), lines in output.items() if event_type in (None, kind))


def _leaves(value: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _leaves(item, f"{path}.{key}" if path else key)
    else:
        yield path, value


@dataclass
class Difference:
    """A record that one side lacks, or that the two wrote differently."""

    subject: Subject
    stock: Record | None
    weir: Record | None

    @property
    def kind(self) -> str:
        if self.stock and self.weir:
            return "changed"
        return "missing" if self.stock else "extra"

    @property
    def fields(self) -> dict[str, list[Any]]:
        if not (self.stock and self.weir):
            return {}
        stock, weir = dict(_leaves(self.stock)), dict(_leaves(self.weir))
        names = sorted(name for name in stock | weir if stock.get(name) != weir.get(name))
        return {name: [stock.get(name), weir.get(name)] for name in names}

    def __str__(self) -> str:
        record = self.stock or self.weir or {}
        text = f"{self.kind} {self.subject[0]}, {self.subject[1]}"
        if "alert" in record:
            text += f", sid {record['alert'].get('signature_id')}"
        if "pcap_cnt" in record:
            text += f", packet {record['pcap_cnt']}"
        changes = (f"; {name} was {old}, is {new}" for name, (old, new) in self.fields.items())
        return text + "".join(changes)


def _pair(
    missing: Counter[str], extra: Counter[str]
) -> Iterator[tuple[Record | None, Record | None]]:
    """Pair the records that differ by the packet and rule that they are about."""
    places: dict[Any, tuple[list[Record], list[Record]]] = defaultdict(lambda: ([], []))
    for side, lines in enumerate((missing, extra)):
        for record in map(json.loads, sorted(lines.elements())):
            place = record.get("pcap_cnt"), record.get("alert", {}).get("signature_id")
            places[place][side].append(record)
    for old, new in places.values():
        while old or new:
            yield old.pop() if old else None, new.pop() if new else None


def unstable(runs: list[Output]) -> set[Subject]:
    """Find what differs between runs that should be alike."""
    return {
        about
        for about in set().union(*runs)
        if any(run.get(about) != runs[0].get(about) for run in runs)
    }


def repeats(runs: list[Output]) -> bool:
    """Whether all runs share a record. Only such a record can be found missing elsewhere."""
    return any(reduce(and_, (run.get(about, Counter()) for run in runs)) for about in runs[0])


def compare(stock_runs: list[Output], weir_runs: list[Output]) -> list[Difference]:
    """List the records that all runs of one side wrote, and no run of the other did."""
    differences = []
    for about in sorted(set().union(*stock_runs, *weir_runs)):
        stock, weir = (
            [run.get(about, Counter()) for run in runs] for runs in (stock_runs, weir_runs)
        )
        missing = reduce(and_, stock) - reduce(or_, weir)
        extra = reduce(and_, weir) - reduce(or_, stock)
        differences += [Difference(about, old, new) for old, new in _pair(missing, extra)]
    return differences
