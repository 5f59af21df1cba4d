"""What a process or a state folder holds, and whether that stays flat."""

import re
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

# By how much a gauge may rise. Any other must not rise at all.
ALLOWED = {
    "memory KB": 512,
    "mappings": 8,
    "BPF KB": 64,
    # What a status request or a search for logs holds for a moment.
    "descriptors": 3,
    "inotify watches": 3,
    "threads": 1,
    "files": 2,
    # jails.state and SQLite's write-ahead logs start over only at these sizes.
    "state KB": 1024,
    "write-ahead KB": 4096,
}
# Each of Suricata's threads has a heap of its own, and keeps a little more after some reloads.
ALLOWED_OVER_TWIN = ALLOWED | {"memory KB": 2048}


def _descriptors(pid):
    found = []
    for info in Path(f"/proc/{pid}/fdinfo").iterdir():
        with suppress(OSError):
            found.append(info.read_text())
    return found


def _fields(texts, name):
    return [int(value) for text in texts for value in re.findall(rf"^{name}:\s*(\d+)", text, re.M)]


def _read_process(pid):
    status, held = [Path(f"/proc/{pid}/status").read_text()], _descriptors(pid)
    return {
        "memory KB": sum(_fields(status, "(?:RssAnon|RssShmem|VmSwap)")),
        "mappings": Path(f"/proc/{pid}/maps").read_text().count("\n"),
        "descriptors": len(held),
        "inotify watches": sum(text.count("inotify wd:") for text in held),
        "threads": sum(_fields(status, "Threads")),
        "BPF maps": len(set(_fields(held, "map_id"))),
        "BPF programs": len(set(_fields(held, "prog_id"))),
        "BPF KB": sum(_fields(held, "memlock")) // 1024,
    }


def of_process(pid):
    """The least of a few readings."""
    readings = [_read_process(pid) for _ in range(3)]
    return {gauge: min(reading[gauge] for reading in readings) for gauge in readings[0]}


def of_folders(*folders):
    sizes = {}
    for path in (path for folder in folders for path in folder.rglob("*")):
        with suppress(FileNotFoundError):
            sizes[path] = path.stat().st_size
    ahead = [size for path, size in sizes.items() if path.name.endswith("-wal")]
    return {
        "files": len(sizes),
        "state KB": (sum(sizes.values()) - sum(ahead)) // 1024,
        "write-ahead KB": max(ahead, default=0) // 1024,
    }


@dataclass
class Trend:
    subject: str
    gauge: str
    early: list
    late: list
    twin: "Trend | None" = None

    @property
    def rise(self):
        """What only comes and goes cannot lift every late sample above every early one."""
        return max(min(self.late) - max(self.early), 0)

    @property
    def own_rise(self):
        return (
            max(self.rise - (max(self.twin.late) - min(self.twin.early)), 0)
            if self.twin
            else self.rise
        )

    @property
    def allowed(self):
        return (ALLOWED_OVER_TWIN if self.twin else ALLOWED).get(self.gauge, 0)


class Samples:
    """`twins` maps a subject to the one without weir, whose growth is not held against it."""

    def __init__(self, twins=None):
        self.series, self.twins = defaultdict(list), twins or {}

    def add(self, subjects):
        for subject, gauges in subjects.items():
            for gauge, value in gauges.items():
                self.series[subject, gauge].append(value)

    def _trend(self, subject, gauge):
        values = self.series[subject, gauge]
        warm, window = max(len(values) // 5, 3), max(len(values) // 6, 3)
        if warm + 2 * window > len(values):
            raise ValueError(f"{len(values)} samples are too few to tell a trend")
        twin = self._trend(self.twins[subject], gauge) if subject in self.twins else None
        return Trend(subject, gauge, values[warm : warm + window], values[-window:], twin)

    def trends(self):
        return [self._trend(*key) for key, values in self.series.items() if any(values)]

    def _leaks(self, trend):
        return trend.subject not in self.twins.values() and trend.own_rise > trend.allowed

    def leaks(self):
        return [(trend.subject, trend.gauge) for trend in self.trends() if self._leaks(trend)]

    def table(self):
        rows = [("", "", "After warm-up", "At the end", "Rise", "Allowed", "")]
        for trend in self.trends():
            judged = trend.subject not in self.twins.values()
            figures = (trend.own_rise, trend.allowed) if judged else (trend.rise, "")
            spans = (_span(trend.early), _span(trend.late))
            rows.append((trend.subject, trend.gauge, *spans, *figures, "LEAK" * self._leaks(trend)))
        form = "{:<17}{:<16}{:>18}{:>18}{:>7}{:>9}  {}"
        return "\n".join(form.format(*row).rstrip() for row in rows)


def _span(values):
    low, high = min(values), max(values)
    return f"{low:,}" if low == high else f"{low:,}-{high:,}"
