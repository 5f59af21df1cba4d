"""Turns snapshots into the object that `weir top --json` prints, and the screen shows."""

import time
from collections import Counter
from collections.abc import Hashable

from weir import traffic
from weir.probe import PARTS, Json, Snapshot

PROGRAMS_SHOWN = 100


class Rates:
    """How fast counters rise. None for one that is new, or has begun again."""

    def __init__(self) -> None:
        self._old: dict[Hashable, tuple[float, int, float | None]] = {}
        self._new = self._old.copy()

    def turn(self) -> None:
        """Begin a view, and forget the counters that the last one did not have."""
        self._old, self._new = self._new, {}

    def of(self, key: Hashable, at: float, value: int) -> float | None:
        then, before, rate = self._old.get(key, (at, value, None))
        if at != then:
            rate = round((value - before) / (at - then), 3) if value >= before else None
        self._new[key] = at, value, rate
        return rate

    def add(self, owner: Hashable, status: Json, **counters: int) -> Json:
        """The counters, each with its NAME_rate."""
        found: Json = {}
        for name, value in counters.items():
            rate = self.of((owner, status.get("pid"), name), status["at"], value)
            found |= {name: value, f"{name}_rate": rate}
        return found


def pick(counters: Json, *names: str) -> Json:
    return {name: counters.get(name, 0) for name in names}


def share(skipped: float | None, passed: float | None) -> float | None:
    if skipped is None or passed is None or not skipped + passed:
        return None
    return round(skipped / (skipped + passed), 4)


def busiest(rows: list[Json], counter: str) -> list[Json]:
    return sorted(rows, key=lambda row: (-(row[f"{counter}_rate"] or 0), -row[counter]))


def skipped_share(row: Json, suffix: str) -> float | None:
    """Not rounded: the screen would round it again, and then differ from `weir status`."""
    part, whole = row[f"skipped_packets{suffix}"], row[f"seen_packets{suffix}"]
    return min(part / whole, 1) if whole and part is not None else None


def of_all(owner: Hashable, status: Json, counters: Json, rates: Rates) -> Json:
    """What became of all packets. A plugin from before an upgrade has not counted them."""
    skipped = "would_skip_packets" if status["mode"] == "audit" else "skipped_packets"
    counts = pick(counters, "seen_packets", *traffic.KEPT)
    row = rates.add(owner, status, skipped_packets=counters.get(skipped, 0), **counts)
    for name, suffix in (("share_of_all", "_rate"), ("share_of_all_since_start", "")):
        exact = skipped_share(row, suffix)
        row[name] = exact and round(exact, 4)
    return row


def offload(sensor: str, status: Json, rates: Rates) -> Json:
    counters = status["counters"]
    skipped = "would_skip" if status["mode"] == "audit" else "skipped"
    row: Json = {"sensor": sensor} | pick(status, "pid", "mode", "paused")
    row |= of_all(sensor, status, counters, rates)
    row |= pick(counters, "flows", "map_full", "would_lose_alerts")
    row |= rates.add(
        sensor,
        status,
        skipped_bytes=counters[f"{skipped}_bytes"],
        **pick(counters, "passed_packets", "hits"),
    )
    return row | {
        "share": share(row["skipped_packets_rate"], row["passed_packets_rate"]),
        "share_since_start": share(row["skipped_packets"], row["passed_packets"]),
        "interfaces": [
            {"name": port["name"]}
            | of_all((sensor, port["name"]), status, port.get("counters", {}), rates)
            for port in status["interfaces"]
        ],
    }


def rules(sensor: str, status: Json, rates: Rates) -> list[Json]:
    # A rule for both directions is listed twice.
    hits: Counter[int] = Counter()
    for rule in status["costliest_rules"]:
        hits[rule["sid"]] += rule["hits"]
    return [
        {"sensor": sensor, "sid": sid} | rates.add((sensor, sid), status, hits=count)
        for sid, count in hits.items()
    ]


def jails(snapshot: Snapshot, rates: Rates) -> list[Json]:
    """weir's own jails, and then those of fail2ban or the fleet, which have only bans here."""
    status, banned = snapshot.first("jail"), snapshot.banned()
    own = []
    for name, jail in status.get("jails", {}).items():
        bans = jail["dry_bans" if jail["dry_run"] else "bans"]
        row = {"jail": name, "banned": banned.pop(name, 0)} | pick(jail, "dry_run", "tracked")
        own.append(row | rates.add(name, status, bans=bans, **pick(jail, "lines", "failures")))
    others = [{"jail": name, "banned": count} for name, count in banned.items()]
    return busiest(own, "failures") + others


def bans(snapshot: Snapshot, rates: Rates) -> Json | None:
    status, census = snapshot.first("ban"), snapshot.census
    if not status and "count" not in census:
        return None
    found = {"banned": census.get("count"), "latest": census.get("latest", [])}
    if "counters" in status:
        found |= pick(status, "interfaces") | pick(status["counters"], "max_bans")
        found |= rates.add("ban", status, **pick(status["counters"], "dropped_packets"))
    return found


def host(snapshot: Snapshot, rates: Rates) -> Json | None:
    status = snapshot.first("host")
    if "counters" not in status:
        return None
    programs = []
    for profile in snapshot.profiles:
        if profile["anomalies"]:
            key = pick(profile, "executable", "interpreter", "image")
            counts = rates.add((*key.values(),), profile, **pick(profile, "calls", "anomalies"))
            programs.append(key | pick(profile, "state") | counts)
    counters = status["counters"]
    return (
        pick(counters, "profiles", "normal")
        # A daemon from before an upgrade has no facts.
        | {"alerting": counters.get("alerting_profiles", counters.get("normal", 0))}
        | rates.add("host", status, **pick(counters, "calls", "anomalies", "alerts"))
        | {"programs": busiest(programs, "anomalies")[:PROGRAMS_SHOWN]}
    )


def fleet(snapshot: Snapshot, rates: Rates) -> Json | None:
    status = snapshot.first("fleet")
    if "counters" not in status:
        return None
    sent = rates.add("fleet", status, **pick(status["counters"], "published", "received"))
    linked = bool(status["counters"]["linked"])
    return {"linked": linked} | pick(status["counters"], "lag_ms", "pending") | sent


def problems(snapshot: Snapshot) -> list[str]:
    found = list(snapshot.complaints)
    for status in snapshot.parts:
        part = status.get("silent_part", status["part"])
        if not status["active"]:
            found.append(f"{part}: {status.get('reason')}")
        if "reload_error" in status:
            found.append(f"the last reload failed: {status['reload_error']}")
        for port in status.get("interfaces", []):
            is_off = port["attach"] == "none" or port.get("reason_code") == "no-socket"
            if is_off and port.get("reason"):
                found.append(f"{part} on {port['name']}: {port['reason']}")
        for source in status.get("sources", {}).values():
            found += [f"{subject}: {text}" for subject, text in source["problems"].items()]
    return list(dict.fromkeys(found))


def build(snapshot: Snapshot, rates: Rates) -> Json:
    rates.turn()
    sensors = snapshot.sensors().items()
    return {
        "time": round(time.time(), 3),
        "parts": {part: snapshot.state(part) for part in PARTS},
        "problems": problems(snapshot),
        "offload": [offload(*sensor, rates) for sensor in sensors],
        "rules": busiest([row for sensor in sensors for row in rules(*sensor, rates)], "hits"),
        "jails": jails(snapshot, rates),
        "bans": bans(snapshot, rates),
        "host": host(snapshot, rates),
        "fleet": fleet(snapshot, rates),
    }
