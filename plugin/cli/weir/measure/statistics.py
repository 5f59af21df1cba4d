"""Turns the turns of a measurement into costs, a ratio and a verdict."""

import math
from dataclasses import dataclass
from statistics import fmean, stdev

from weir.probe import Json

FEWEST_ROUNDS = 4
FEWEST_PACKETS = 200  # in a usual turn
# Suricata has costs that do not grow with the traffic, so turns must be about as busy. This is the
# most for the standard deviation of their packet rates, over the mean.
MOST_VARIATION = 0.5
# How far apart the ends of the ratio's interval may be, and for calling two costs the same.
WIDEST, WIDEST_SAME = 2.0, 1.2
# Student's t for 95%, by degrees of freedom. One that is between two takes the lower's.
T_95 = {3: 3.182, 4: 2.776, 5: 2.571, 6: 2.447, 7: 2.365, 9: 2.262, 14: 2.145, 29: 2.045}


@dataclass(frozen=True)
class Turn:
    seconds: float
    seen: int
    handled: int  # skipped, or read by Suricata
    skipped: int
    suricata: float  # seconds of CPU
    kernel: float


Round = tuple[Turn, Turn]  # on, and paused


def costs(turns: list[Turn]) -> Json:
    """A packet that a full ring dropped cost Suricata nothing, so it does not count."""
    handled, seen = sum(turn.handled for turn in turns), sum(turn.seen for turn in turns)
    each = [(turn.suricata + turn.kernel) / turn.handled for turn in turns if turn.handled]
    suricata, kernel = sum(turn.suricata for turn in turns), sum(turn.kernel for turn in turns)

    def nanoseconds(seconds: float) -> int | None:
        return round(seconds * 1e9 / handled) if handled else None

    return {
        "packets": seen,
        "skipped_share": round(sum(turn.skipped for turn in turns) / max(seen, 1), 4),
        "dropped_share": round(max(seen - handled, 0) / max(seen, 1), 4),
        "suricata_ns": nanoseconds(suricata),
        "kernel_ns": nanoseconds(kernel),
        "total_ns": nanoseconds(suricata + kernel),
        "spread_ns": round(stdev(each) * 1e9) if len(each) > 1 else None,
    }


def log_ratio(rounds: list[Round]) -> float:
    """Suricata without weir would not spend the kernel time of a pause."""
    with_weir = sum(on.suricata + on.kernel for on, _ in rounds) / sum(
        on.handled for on, _ in rounds
    )
    alone = sum(off.suricata for _, off in rounds) / sum(off.handled for _, off in rounds)
    return math.log(alone / with_weir)


def interval(rounds: list[Round]) -> tuple[float, float, float]:
    """The ratio and its 95% interval, by a jackknife over the rounds."""
    count, middle = len(rounds), log_ratio(rounds)
    without = [log_ratio(rounds[:at] + rounds[at + 1 :]) for at in range(count)]
    error = stdev(without) * (count - 1) / math.sqrt(count)
    reach = error * T_95[max(freedom for freedom in T_95 if freedom < count)]
    return math.exp(middle), math.exp(middle - reach), math.exp(middle + reach)


def judge(rounds: list[Round]) -> Json:
    turns = [turn for both in rounds for turn in both]
    found: Json = {"rounds": len(rounds), "ratio": None, "ratio_low": None, "ratio_high": None}
    found |= {"on": costs([on for on, _ in rounds]), "paused": costs([off for _, off in rounds])}
    if fmean(turn.handled for turn in turns) < FEWEST_PACKETS:
        return found | {"verdict": "too-little"}
    rates = [turn.seen / turn.seconds for turn in turns]
    idle = not all(turn.handled and turn.suricata for turn in turns)
    if idle or stdev(rates) > MOST_VARIATION * fmean(rates):
        return found | {"verdict": "too-uneven"}
    ratio, low, high = interval(rounds)
    if high / low > (WIDEST_SAME if low <= 1 <= high else WIDEST):
        return found | {"verdict": "too-uneven"}
    found |= {"ratio": round(ratio, 3), "ratio_low": round(low, 3), "ratio_high": round(high, 3)}
    return found | {"verdict": "saves" if low > 1 else "costs" if high < 1 else "same"}
