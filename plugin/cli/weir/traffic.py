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


def skipped(counters: Json) -> int:
    """In an audit, what would have been."""
    return int(counters["skipped_packets"] + counters["would_skip_packets"])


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
    if "sid" in culprit:
        return f"sid {culprit['sid']}"
    return str(culprit["setting"]) + (
        f" of {culprit['interface']}" if "interface" in culprit else ""
    )
