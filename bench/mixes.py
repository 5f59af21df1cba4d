"""site and pages: many flows at once, beside Suricata's own bypass and the floor."""

from dataclasses import astuple
from statistics import mean, quantiles

import campus
import least
from rig import Cost, Rig, table

ROUNDS = {"site": 15, "pages": 41}
SENSORS = {
    "alone": "Alone",
    "bypass": "Suricata's bypass",
    "socket": "weir",
    "floor": "Floor",
    "limit": "Limit",
}


def spread(rounds: list[dict[str, Cost]], name: str) -> str:
    """The quartiles of its ratio to the floor in the same round."""
    if name == "floor" or len(rounds) == 1:
        return ""
    low, _, high = quantiles(costs[name].total / costs["floor"].total for costs in rounds)
    return f" ({low:.2f}-{high:.2f})"


def mean_cost(costs: list[Cost]) -> Cost:
    """Not the median, which would take each sensor's figure from another round as speed drifts."""
    return Cost(*(round(mean(values)) for values in zip(*map(astuple, costs), strict=True)))


def run(mix: str, rig: Rig, short: bool) -> str:
    rounds: list[dict[str, Cost]] = []
    for turn in range(1 if short else ROUNDS[mix]):
        played = rig.fresh(campus.capture(mix))
        sending = rig.time_sending(played, "recorded")
        costs = rig.play_all(played, turn, "recorded", ["alone", "bypass", "socket"])
        costs["floor"] = rig.play("floor", rig.fresh(campus.floor(mix)), "recorded")
        limit = costs["limit"] = rig.play("limit", rig.fresh(campus.closed_floor(mix)), "recorded")
        limit.bpf = least.run_time(rig, campus.closed_floor(mix), "recorded")
        limit.receiving += limit.bpf
        for cost in costs.values():
            cost.receiving -= sending
        rounds.append(costs)
    costs = {name: mean_cost([each[name] for each in rounds]) for name in SENSORS}
    alone = costs["alone"]
    rows = [
        [
            SENSORS[name],
            f"{cost.suricata / 1e6:.0f}" + (f" + {cost.bpf / 1e6:.0f}" if cost.bpf else ""),
            f"{alone.total / cost.total:.2f}x",
            f"{cost.total / costs['floor'].total:.2f}x{spread(rounds, name)}",
            f"{cost.whole / 1e6:.0f}",
            f"{alone.whole / cost.whole:.2f}x",
            f"{cost.share:.0%}" if cost.skipped else "",
        ]
        for name, cost in costs.items()
    ]
    title = f"{mix}, {alone.packets:,} packets"
    header = [title, "Suricata + BPF, ms", "Gain", "Of the floor", "With the receive path, ms"]
    return table([*header, "Gain", "Skipped"], rows)
