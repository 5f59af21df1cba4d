"""What `weir top` shows of a view, and in which words."""

import socket
import time
from collections.abc import Callable

from weir.probe import Json
from weir.top.layout import Column, Line, Section, arrange
from weir.top.view import skipped_share

BAR = 10
NOTHING = (
    "Nothing runs: no daemon, no Suricata with weir.so, and no stored bans. See `weir doctor`."
)


def amount(value: float | None) -> str:
    """In at most five characters."""
    if value is None:
        return "-"
    if value < 9999.5:
        return f"{value:.1f}" if isinstance(value, float) and 0 < value < 99.95 else f"{value:.0f}"
    for prefix in "kMGTPE":
        value /= 1000
        if value < 999.5:
            return f"{value:.{int(value < 99.95)}f}{prefix}"
    return "many"


def percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.1%}"


def span(seconds: float) -> str:
    for unit, length in (("d", 86400), ("h", 3600), ("m", 60)):
        if seconds >= 2 * length:
            return f"{seconds // length:.0f}{unit}"
    return f"{max(seconds, 0):.0f}s"


def figure(heading: str, key: str, rank: int = 0) -> Column:
    """Wide enough for any amount, so that the columns stand still."""
    return Column(heading, lambda row: f"{amount(row.get(key)):>5}", rank)


def text(heading: str, cell: Callable[[Json], str], rank: int = 0) -> Column:
    return Column(heading, cell, rank, is_text=True)


def bar(row: Json) -> str:
    return f"[{'#' * round((row['share_of_all'] or 0) * BAR):{BAR}}]"


def cause(heading: str, rank: int, *names: str) -> Column:
    """Over the last interval, or since the start if that had no packet."""

    def cell(row: Json) -> str:
        suffix = "_rate" if row["seen_packets_rate"] else ""
        packets = sum(row[f"kept_{name}{suffix}"] or 0 for name in names)
        seen = row[f"seen_packets{suffix}"]
        return f"{min(packets / seen, 1):4.0%}" if seen else "   -"

    return Column(heading, cell, rank)


def interface_rows(sensor: Json) -> list[Json]:
    """What is counted only for the whole sensor goes with its first interface."""
    _, space, number = sensor["sensor"].partition(" ")
    shared = {name: sensor[name] for name in ("mode", "paused", "pid")}
    return [
        (shared if at else sensor) | port | {"name": port["name"] + space + number}
        for at, port in enumerate(sensor["interfaces"])
    ]


def offload(view: Json) -> Section | None:
    audits = [row for row in view["offload"] if row["mode"] == "audit"]
    lost = sum(row["would_lose_alerts"] for row in audits)
    summary = "the share of all packets that is skipped, and the rest by cause"
    if audits:
        summary = f"audit: nothing is really skipped; {lost} alerts would have been lost"
    columns = [
        text("INTERFACE", lambda row: row["name"]),
        text("MODE", lambda row: "paused" if row["paused"] else row["mode"], 1),
        Column("SKIPPED", lambda row: percent(skipped_share(row, "_rate"))),
        Column("", bar, 7),
        Column("OVERALL", lambda row: percent(skipped_share(row, "")), 2),
        figure("SEEN/S", "seen_packets_rate", 1),
        cause("STARTS", 3, "start"),
        cause("PARSED", 3, "parsed"),
        cause("LOSS", 3, "loss"),
        cause("RULE", 3, "rule"),
        cause("SETTING", 3, "setting"),
        cause("OTHER", 4, "other", "paused"),
        figure("BYTES/S", "skipped_bytes_rate", 6),
        figure("FLOWS", "flows", 5),
        figure("HITS/S", "hits_rate", 8),
        Column("PID", lambda row: str(row["pid"]), 9),
    ]
    rows = [row for sensor in view["offload"] for row in interface_rows(sensor)]
    return Section("Offload", summary, columns, rows) if rows else None


def rules(view: Json) -> Section | None:
    columns = [
        Column("SID", lambda row: f"{row['sid']:10}"),
        figure("HITS/S", "hits_rate"),
        figure("HITS", "hits", 1),
        text("SENSOR", lambda row: row["sensor"], 2),
    ]
    summary = "each hit passes a packet to Suricata" if view["rules"] else "no hits yet"
    return Section("Costliest rules", summary, columns, view["rules"]) if view["offload"] else None


def jails(view: Json) -> Section | None:
    columns = [
        text("JAIL", lambda row: row["jail"] + " (dry run)" * row.get("dry_run", False)),
        figure("BANNED", "banned"),
        figure("LINES/S", "lines_rate", 2),
        figure("FAILS/S", "failures_rate", 1),
        figure("BANS/S", "bans_rate", 3),
        figure("FAILURES", "failures", 4),
        figure("BANS", "bans", 5),
        figure("TRACKED", "tracked", 6),
    ]
    rows = view["jails"]
    if not any("lines" in row for row in rows):
        del columns[2:]
    return Section("Jails", str(len(rows)), columns, rows) if rows else None


def bans(view: Json) -> Section | None:
    found, now = view["bans"], view["time"]
    if not found:
        return None
    summary = "counting" if found["banned"] is None else f"{found['banned']:,} banned"
    if "dropped_packets" in found:
        ports = ", ".join(f"{port['name']} {port['attach']}" for port in found["interfaces"])
        rate, total = amount(found["dropped_packets_rate"]), amount(found["dropped_packets"])
        summary += f"; drops {rate}/s, {total} in all; {ports}"
    columns = [
        text("LATEST", lambda ban: ban["address"]),
        text("JAIL", lambda ban: ban["jail"], 1),
        Column("AGE", lambda ban: f"{span(now - ban['since']):>4}", 2),
        Column("LEFT", lambda ban: span(ban["expires"] - now) if ban["expires"] else "forever", 2),
        text("REASON", lambda ban: ban["reason"] or "", 3),
    ]
    return Section("Bans", summary, columns, found["latest"])


def anomalies(view: Json) -> Section | None:
    if not (found := view["host"]):
        return None
    summary = (
        f"{amount(found['anomalies_rate'])}/s in {amount(found['calls_rate'])} calls/s; "
        f"{amount(found['alerts'])} alerts; {found['alerting']} of {found['profiles']} "
        "profiles can alert"
    )
    columns = [
        figure("ANOMALIES", "anomalies"),
        figure("/S", "anomalies_rate", 1),
        figure("CALLS/S", "calls_rate", 3),
        text("STATE", lambda row: row["state"], 2),
        text("PROGRAM", lambda row: row["executable"]),
    ]
    return Section("Anomalies", summary, columns, found["programs"])


def fleet(view: Json) -> Section | None:
    if not (found := view["fleet"]):
        return None
    return Section(
        "Fleet",
        f"link {'up' if found['linked'] else 'down'}, lag {found['lag_ms']} ms; "
        f"sent {amount(found['published_rate'])}/s, received {amount(found['received_rate'])}/s; "
        f"{amount(found['pending'])} pending",
    )


# In the order of the keys 1 to 6.
SECTIONS = (offload, rules, jails, bans, anomalies, fleet)


def draw(view: Json, width: int, height: int, only: int | None = None) -> list[Line]:
    """All that there is to show, or only the section with that index."""
    clock = time.strftime("%T", time.localtime(view["time"]))
    states = [f"{part} {state}" for part, state in view["parts"].items() if state != "absent"]
    head = [Line(f"weir  {clock}  {', '.join(states) or 'nothing on'}  {socket.gethostname()}")]
    problems = view["problems"][: max(height // 6, 1)]
    head += [Line(f"! {problem}", "problem") for problem in problems]
    if more := len(view["problems"]) - len(problems):
        head[-1] = Line(f"! ({more} more) {problems[-1]}", "problem")
    chosen = SECTIONS if only is None else [SECTIONS[only]]
    sections = [section for make in chosen if (section := make(view))]
    if not sections and (only is not None or not problems):
        head.append(Line(NOTHING if only is None else f"No {chosen[0].__name__} here."))
    return arrange(head, sections, width, height)
