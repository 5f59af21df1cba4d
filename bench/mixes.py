"""site and pages: many flows at once, beside Suricata's own bypass and the floor."""

import campus
from rig import Cost, Rig, median_round, table

ROUNDS = 5
NAMES = {"alone": "Alone", "bypass": "Suricata's bypass", "socket": "weir", "floor": "Floor"}


def run(mix: str, rig: Rig, short: bool) -> str:
    rounds: list[dict[str, Cost]] = []
    for turn in range(1 if short else ROUNDS):
        played = rig.fresh(campus.capture(mix))
        sending = rig.time_sending(played, "recorded")
        costs = rig.play_all(played, turn, "recorded", ["alone", "bypass", "socket"])
        costs["floor"] = rig.play("floor", rig.fresh(campus.floor(mix)), "recorded")
        for cost in costs.values():
            cost.receiving -= sending
        rounds.append(costs)
    medians = median_round(rounds)
    costs = {name: medians[name] for name in NAMES}
    alone = costs["alone"]
    rows = [
        [
            NAMES[name],
            f"{cost.suricata / 1e6:.0f}" + (f" + {cost.bpf / 1e6:.0f}" if cost.bpf else ""),
            f"{alone.total / cost.total:.2f}x",
            f"{cost.whole / 1e6:.0f}",
            f"{alone.whole / cost.whole:.2f}x",
            f"{cost.share:.0%}" if cost.bpf else "",
        ]
        for name, cost in costs.items()
    ]
    title = f"{mix}, {alone.packets:,} packets"
    header = [title, "Suricata + BPF, ms", "Gain", "With the receive path, ms", "Gain", "Skipped"]
    return table(header, rows)
