"""site and pages: many flows at once, beside Suricata's own bypass and the floor."""

import time
from dataclasses import astuple
from statistics import NormalDist, mean, stdev

import campus
import least
from rig import Cost, Rig, table

ROUNDS = 41
# By default a flow that is not closed lasts up to ten minutes, and its end would not be counted.
TIMEOUTS = {
    f"flow-timeouts.{protocol}.{mode}{state}": seconds
    for protocol in ("tcp", "udp")
    for state in ("established", "bypassed")
    for mode, seconds in (("", 60), ("emergency-", 30))
}
# By then flows end as fast as they start: a play, the timeout, and a pass over the flow table.
WARM_UP_SECONDS = 75
SENSORS = {
    "alone": "Alone",
    "bypass": "Suricata's bypass",
    "socket": "weir",
    "floor": "Floor",
    "limit": "Limit",
}
CAPTURES = {"floor": campus.floor, "limit": campus.closed_floor}


def margin(rounds: list[dict[str, Cost]], name: str) -> str:
    """Half the 95% interval of its mean's ratio to the floor's."""
    if name == "floor" or len(rounds) == 1:
        return ""
    own, floor = ([costs[each].total for costs in rounds] for each in (name, "floor"))
    ratio = mean(own) / mean(floor)
    deviation = stdev(one - ratio * other for one, other in zip(own, floor, strict=True))
    return f" ± {NormalDist().inv_cdf(0.975) * deviation / len(rounds) ** 0.5 / mean(floor):.2f}"


def mean_cost(costs: list[Cost]) -> Cost:
    """Not the median, which would take each sensor's figure from another round as speed drifts."""
    return Cost(*(round(mean(values)) for values in zip(*map(astuple, costs), strict=True)))


def play_round(mix: str, rig: Rig, turn: int) -> dict[str, Cost]:
    """Starts with another sensor at each turn."""
    whole = rig.fresh(campus.capture(mix))
    marked = {name: rig.fresh(capture(mix), name) for name, capture in CAPTURES.items()}
    sending = rig.time_sending(whole, "recorded")
    names, first = list(SENSORS), turn % len(SENSORS)
    costs = {}
    for name in names[first:] + names[:first]:
        cost = costs[name] = rig.play(name, marked.get(name, whole), "recorded")
        cost.suricata += cost.ending
        cost.receiving -= sending
    limit = costs["limit"]
    limit.bpf = least.run_time(rig, campus.closed_floor(mix), "recorded")
    limit.receiving += limit.bpf
    return costs


def run(mix: str, rig: Rig, short: bool) -> str:
    warm_at = time.monotonic() + (0 if short else WARM_UP_SECONDS)
    while time.monotonic() < warm_at:
        play_round(mix, rig, 0)
    rounds = [play_round(mix, rig, turn) for turn in range(1 if short else ROUNDS)]
    costs = {name: mean_cost([each[name] for each in rounds]) for name in SENSORS}
    alone = costs["alone"]
    rows = [
        [
            SENSORS[name],
            f"{cost.suricata / 1e6:.0f}" + (f" + {cost.bpf / 1e6:.0f}" if cost.bpf else ""),
            f"{alone.total / cost.total:.2f}x",
            f"{cost.total / costs['floor'].total:.2f}x{margin(rounds, name)}",
            f"{cost.ending / 1e6:.0f}",
            f"{cost.whole / 1e6:.0f}",
            f"{alone.whole / cost.whole:.2f}x",
            f"{cost.share:.0%}" if cost.skipped else "",
        ]
        for name, cost in costs.items()
    ]
    title = f"{mix}, {alone.packets:,} packets"
    header = [title, "Suricata + BPF, ms", "Gain", "Of the floor", "Ending flows, ms"]
    return table([*header, "With the receive path, ms", "Gain", "Skipped"], rows)
