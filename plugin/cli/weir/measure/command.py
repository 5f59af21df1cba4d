"""weir offload measure: the CPU that a packet costs with the offload on, and paused."""

import argparse
import json
import random
import signal
import sys
import time
from contextlib import closing, suppress
from pathlib import Path

from weir import probe, traffic
from weir.errors import WeirError, printable
from weir.measure.statistics import FEWEST_ROUNDS, Round, Turn, judge
from weir.measure.switch import Switch, kernel_timed
from weir.probe import Json

# The start of a turn is not counted: flows are taken back or handed over, and the ring empties.
SETTLING = 0.25
DROPS_WORTH_A_WORD = 0.01
CANNOT_TELL = {
    "too-little": "There is too little traffic to tell.",
    "too-uneven": "The traffic is too uneven to tell. Try a longer --time and --turn, or a "
    "busier hour.",
}


def parse(arguments: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="weir offload measure",
        description="Pause and resume the offload in turns, and report the CPU that a packet "
        "costs both ways. In a pause Suricata gets every packet. The offload resumes however "
        "this ends. Exits with 1 if the traffic is too little or too uneven to tell.",
    )
    add = parser.add_argument
    add(
        "-c",
        dest="config",
        metavar="FILE",
        help="the weir.yaml or suricata.yaml that names run-dir",
    )
    add("--time", metavar="SECONDS", type=probe.seconds, default=60, help="in all (default: 60)")
    add("--turn", metavar="SECONDS", type=probe.seconds, help="of each turn (default: up to 2)")
    add("--json", action="store_true", help="print one object for each Suricata")
    options = parser.parse_args(arguments)
    options.turn = options.turn or max(min(2, options.time / (2 * FEWEST_ROUNDS)), 0.1)
    options.rounds = int(options.time / (2 * options.turn) + 1e-9)
    if options.rounds < FEWEST_ROUNDS:
        parser.error(f"--time must hold at least {2 * FEWEST_ROUNDS} turns")
    return options


def read(watcher: probe.Watcher) -> dict[str, Json]:
    """Asking also makes each plugin look at once whether it should pause."""
    watcher.read_parts()
    return watcher.snapshot().sensors()


def measurable(sensors: dict[str, Json]) -> dict[str, int]:
    """The process of each sensor that skips packets."""
    for status in sensors.values():
        if "seen_packets" not in status["counters"]:
            raise WeirError(f"process {status['pid']} runs an older weir.so; restart Suricata")
        if status["paused"]:
            raise WeirError("the offload is paused; run `weir offload resume` first")
    found = {name: status["pid"] for name, status in sensors.items() if status["mode"] != "audit"}
    if not found:
        raise WeirError("there is nothing to measure, since an audit skips nothing")
    return found


def between(first: Json, last: Json) -> Turn:
    def rise(section: str, name: str) -> int:
        value: int = last[section][name] - first[section][name]
        return value

    skipped = rise("counters", "skipped_packets")
    return Turn(
        seconds=last["at"] - first["at"],
        seen=rise("counters", "seen_packets"),
        handled=skipped + sum(rise("counters", name) for name in traffic.KEPT),
        skipped=skipped,
        suricata=rise("seconds", "cpu"),
        kernel=rise("seconds", "bpf"),
    )


class Measurement:
    def __init__(self, watcher: probe.Watcher, switch: Switch, pids: dict[str, int]) -> None:
        self.watcher, self.switch, self.pids = watcher, switch, pids

    def sample(self, paused: bool) -> dict[str, Json]:
        sensors = read(self.watcher)
        if self.switch.removed:
            raise WeirError("`weir offload resume` ended the measurement")
        for name, pid in self.pids.items():
            if sensors.get(name, {}).get("pid") != pid:
                raise WeirError(f"process {pid} ended or stopped answering during the measurement")
            if sensors[name]["paused"] and not paused:
                raise WeirError("`weir offload pause` ended the measurement")
            if paused and not sensors[name]["paused"]:
                raise WeirError(f"process {pid} did not pause; may it read {self.switch.path}?")
        return sensors

    def turn(self, paused: bool, seconds: float) -> dict[str, Turn]:
        began = time.monotonic()
        self.switch.set(paused)
        self.sample(paused)
        time.sleep(seconds * SETTLING)
        first = self.sample(paused)
        time.sleep(max(began + seconds - time.monotonic(), seconds / 2))
        last = self.sample(paused)
        return {name: between(first[name], last[name]) for name in self.pids}

    def run(self, count: int, seconds: float) -> dict[str, list[Round]]:
        rounds: dict[str, list[Round]] = {name: [] for name in self.pids}
        for number in range(count):
            if sys.stderr.isatty():
                print(f"round {number + 1} of {count} ...", end="\r", file=sys.stderr, flush=True)
            # In random order, so that traffic with a rhythm favours neither.
            turns = {
                paused: self.turn(paused, seconds) for paused in random.sample([False, True], 2)
            }
            for name, own in rounds.items():
                own.append((turns[False][name], turns[True][name]))
        return rounds


def verdict_in_words(result: Json) -> str:
    if result["verdict"] in CANNOT_TELL:
        return CANNOT_TELL[result["verdict"]]
    ratio = (
        f"Suricata alone needs {result['ratio']:.2f} times the CPU "
        f"({result['ratio_low']:.2f} to {result['ratio_high']:.2f}, at 95% confidence)."
    )
    if result["verdict"] == "same":
        return f"weir makes no clear difference here: {ratio}"
    return f"weir {result['verdict']} {abs(1 - 1 / result['ratio']):.0%} here: {ratio}"


def print_text(result: Json) -> None:
    heading = f"{result['sensor']} (process {result['pid']}), {result['rounds']} rounds"
    print(printable(f"{heading}; CPU in ns for each packet"))
    print(
        f"{'':8}{'PACKETS':>12}{'SKIPPED':>9}{'SURICATA':>10}{'KERNEL':>8}{'TOTAL':>9}{'SPREAD':>8}"
    )
    for way in ("on", "paused"):
        cost = {name: "-" if value is None else value for name, value in result[way].items()}
        print(
            f"{way:8}{cost['packets']:>12}{cost['skipped_share']:>9.1%}{cost['suricata_ns']:>10}"
            f"{cost['kernel_ns']:>8}{cost['total_ns']:>9}{cost['spread_ns']:>8}"
        )
    print(verdict_in_words(result))
    for way in ("on", "paused"):
        if (dropped := result[way]["dropped_share"]) >= DROPS_WORTH_A_WORD:
            print(f"While {way}, Suricata did not keep up with {dropped:.1%} of the packets.")


def main(home: Path, arguments: list[str]) -> int:
    options = parse(arguments)
    # Ctrl-Z in a pause would make it last.
    signal.signal(signal.SIGTSTP, signal.SIG_IGN)
    with probe.Watcher(home, options.config, profiles=False, live=False) as watcher:
        watcher.read_parts()
        run_dir = Path(watcher.parts.answer["run_dir"])
        if not watcher.snapshot().sensors():
            raise WeirError(f"no offload has reported to {run_dir}; see `weir status`")
        try:
            with closing(Switch(run_dir)) as switch:
                pids = measurable(read(watcher))
                with kernel_timed():
                    rounds = Measurement(watcher, switch, pids).run(options.rounds, options.turn)
        finally:
            with suppress(WeirError):
                read(watcher)
    results = [{"sensor": name, "pid": pids[name]} | judge(own) for name, own in rounds.items()]
    for result in results:
        if options.json:
            print(json.dumps(result))
        else:
            print_text(result)
    return int(any(result["verdict"] in CANNOT_TELL for result in results))
