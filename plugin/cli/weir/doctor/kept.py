"""Rules and settings that keep most traffic from being skipped."""

from collections.abc import Iterator

from weir import traffic

from .finding import NAMED, Finding, name_some, warning
from .machine import Json, Machine

# Below this share of all packets, little is to be won even if nothing is skipped.
LEAST_SHARE = 0.2
MOST = 0.5
MEND = "See what each costs, and how to do without it."


def explain_command(machine: Machine) -> str:
    return machine.command("explain", config=machine.suricata_yaml)


def estimated(machine: Machine, found: list[Json]) -> Iterator[Finding]:
    """From the findings of `weir explain`."""
    sids = list(
        dict.fromkeys(item["sid"] for item in found if "sid" in item and item["share"] >= MOST)
    )
    if sids:
        names = name_some([f"sid {sid}" for sid in sids])
        text = f"on a usual site, a rule would keep most traffic from being skipped: {names}"
        yield warning("kept", text, MEND, explain_command(machine))


def counted(machine: Machine, status: Json, suricata: str) -> Iterator[Finding]:
    counts = status.get("since_reload", {})
    if not traffic.is_telling(counts) or status["mode"] == "packet":
        return
    # An interface without the offload has a finding of its own.
    culprits = [culprit for culprit in counts["kept_by"] if "interface" not in culprit]
    off = sum(culprit["packets"] for culprit in counts["kept_by"] if "interface" in culprit)
    kept = counts["kept_rule"] + counts["kept_setting"] - off
    share = kept / max(counts["seen_packets"] - counts["kept_paused"] - off, 1)
    if kept > counts["skipped_packets"] and share >= LEAST_SHARE:
        names = ", ".join(map(traffic.name_culprit, culprits[:NAMED]))
        text = (
            f"in {suricata}, rules or settings keep {share:.0%} of all packets from being skipped"
        )
        yield warning("kept", f"{text}: {names}", MEND, explain_command(machine))
