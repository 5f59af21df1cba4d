"""What became of all packets: the share that is skipped, and the rest by cause."""

from typing import Any

Json = dict[str, Any]

CAUSES = {
    "start": "flow starts",
    "parsed": "parsed protocols",
    "loss": "loss",
    "rule": "a rule",
    "setting": "a setting",
    "paused": "a pause",
    "other": "other",
}
KEPT = [f"kept_{cause}" for cause in CAUSES]
# With fewer packets, shares tell little of a sensor.
ENOUGH_PACKETS = 2000


def is_telling(since_reload: Json) -> bool:
    """A plugin from before an upgrade has no such counts."""
    return bool(
        since_reload.get("seen_packets", 0) - since_reload.get("kept_paused", 0) >= ENOUGH_PACKETS
    )


def share_of(packets: int, counters: Json) -> float:
    return float(packets / max(counters["seen_packets"], 1))


def describe_rest(counters: Json) -> str:
    parts = [
        f"{share_of(packets, counters):.1%} {label}"
        for cause, label in CAUSES.items()
        if (packets := counters[f"kept_{cause}"])
    ]
    return ", ".join(parts) or "none"


def name_culprit(culprit: Json) -> str:
    """An entry of kept_by."""
    if "over_budget" in culprit:
        return "scans that cost too much"
    if "sid" in culprit:
        return f"sid {culprit['sid']}"
    return str(culprit["setting"]) + (
        f" of {culprit['interface']}" if "interface" in culprit else ""
    )
