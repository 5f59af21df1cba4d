"""A snapshot in Prometheus's text format."""

import time

from weir.errors import printable
from weir.metrics import catalog
from weir.metrics.catalog import Catalog, Metric
from weir.probe import PARTS, Json, Snapshot


def quote(value: object) -> str:
    """Printable too, since people read this format on terminals."""
    return '"' + printable(value).replace("\\", "\\\\").replace('"', '\\"') + '"'


class Exposition:
    def __init__(self) -> None:
        self._families: dict[tuple[str, str], dict[str, float]] = {}

    def add(self, metric: Metric, value: float, **labels: object) -> None:
        """Values with the same labels are summed: one duplicate would spoil the whole file."""
        pairs = [*labels.items(), *([metric.label] if metric.label else [])]
        key = ",".join(f"{name}={quote(text)}" for name, text in pairs)
        series = self._families.setdefault((f"weir_{metric.name}", metric.help), {})
        series[key] = series.get(key, 0) + value * metric.scale

    def add_all(self, metrics: Catalog, counters: Json, **labels: object) -> None:
        for name, value in counters.items():
            if metric := metrics.get(name):
                self.add(metric, value, **labels)

    def text(self) -> str:
        lines = []
        for (name, description), series in self._families.items():
            lines.append(f"# HELP {name} {description}\n")
            lines.append(f"# TYPE {name} {'counter' if name.endswith('_total') else 'gauge'}\n")
            for labels, value in series.items():
                lines.append(f"{name}{labels and '{' + labels + '}'} {round(value, 3)}\n")
        return "".join(lines)


def add_health(out: Exposition, snapshot: Snapshot) -> None:
    out.add(catalog.INFO, 1, version=snapshot.version)
    out.add(catalog.WRITTEN, time.time())
    out.add(catalog.COMPLAINTS, len(snapshot.complaints))
    out.add(catalog.DAMAGED, len(snapshot.first("state").get("damaged", [])))
    out.add(catalog.RELOADED, not any("reload_error" in status for status in snapshot.parts))
    for part in PARTS:
        out.add(catalog.UP, snapshot.state(part) == "on", part=part)
        out.add(catalog.PROCESSES, sum("pid" in status for status in snapshot.of(part)), part=part)


def add_interfaces(out: Exposition, status: Json, **labels: object) -> None:
    for port in status.get("interfaces", []):
        on = port["attach"] != "none" and (port["attach"] != "socket" or port["sockets"] > 0)
        # An offload's reason may only tell why it fell back. That of a ban means a leak.
        on = on and not (status["part"] == "ban" and port.get("reason"))
        out.add(catalog.ATTACHED, on, part=status["part"], interface=port["name"], **labels)


def add_offload(out: Exposition, sensor: str, status: Json) -> None:
    info = {"mode": status["mode"], "suricata": status["built_for"], "version": status["version"]}
    out.add(catalog.OFFLOAD_INFO, 1, sensor=sensor, **info)
    out.add(catalog.PAUSED, status["paused"], sensor=sensor)
    out.add(catalog.MAP_BYTES, status["map_bytes"], sensor=sensor)
    for port in status["interfaces"]:
        # A plugin from before an upgrade does not count by interface.
        counters = port.get("counters", {})
        out.add_all(catalog.TRAFFIC, counters, sensor=sensor, interface=port["name"])
    out.add_all(catalog.OFFLOAD, status["counters"], sensor=sensor)
    add_interfaces(out, status, sensor=sensor)
    for rule in status["costliest_rules"]:
        out.add(catalog.RULE_HITS, rule["hits"], sensor=sensor, sid=rule["sid"])


def add_bans(out: Exposition, snapshot: Snapshot) -> None:
    status, census = snapshot.first("ban"), snapshot.census
    out.add_all(catalog.BAN, status.get("counters", {}))
    add_interfaces(out, status)
    if "count" not in census:
        return
    # With zeros, since a sum over no series would be a gap in a graph.
    counts = dict.fromkeys(["manual", *snapshot.first("jail").get("jails", [])], 0)
    counts |= snapshot.banned()
    for jail, count in counts.items():
        out.add(catalog.BANNED, count, jail=jail)
    if rest := census["count"] - sum(counts.values()):
        out.add(catalog.BANNED, rest, jail="(other)")


def add_jails(out: Exposition, status: Json) -> None:
    out.add(catalog.WORKER_RESTARTS, status["counters"]["worker_restarts"])
    out.add(catalog.SAVED, status["saved"])
    for name, counters in status["jails"].items():
        out.add_all(catalog.JAIL, counters, jail=name)
    for name, counters in status["sources"].items():
        out.add_all(catalog.SOURCE, counters, source=name)
        out.add(catalog.PROBLEMS, len(counters["problems"]), source=name)


def render(snapshot: Snapshot) -> str:
    out = Exposition()
    add_health(out, snapshot)
    for sensor, status in snapshot.sensors().items():
        add_offload(out, sensor, status)
    add_bans(out, snapshot)
    if "jails" in (jails := snapshot.first("jail")):
        add_jails(out, jails)
    for name, counters in snapshot.first("action").get("actions", {}).items():
        out.add_all(catalog.ACTION, counters, action=name)
    if "counters" in (host := snapshot.first("host")):
        out.add(catalog.HOST_PAUSED, host["paused"])
        out.add_all(catalog.HOST, host["counters"])
    out.add_all(catalog.FLEET, snapshot.first("fleet").get("counters", {}))
    return out.text()
