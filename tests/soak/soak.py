"""Runs all parts of weir together through many reloads, and fails on a leak or a miss."""

import argparse
import json
import signal
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

from soak_gauges import Samples
from soak_scene import TWIN, WITH_WEIR, Scene

from lab.suricata import Suricata

LEAST_ROUNDS = 14


def soak(suricata, folder, rounds):
    """Return the samples, and what was due and came of each thing planted."""
    samples = Samples({WITH_WEIR: TWIN})
    with ExitStack() as cleanup:
        scene = Scene(cleanup, suricata, folder)
        scene.start()
        for number in range(1, rounds + 1):
            scene.play_round()
            samples.add(scene.sample())
            if sys.stderr.isatty():
                print(f"round {number} of {rounds}", end="\r", file=sys.stderr)
        return samples, scene.finish()


def faults(samples, planted):
    leaks = [f"{subject}: {gauge} did not stay flat" for subject, gauge in samples.leaks()]
    misses = [f"{name}: {came}, not {due}" for name, (due, came) in planted.items() if came != due]
    return leaks + misses


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=200, help="reloads of rules and daemons")
    parser.add_argument("--suricata", type=int, default=8, choices=[7, 8])
    parser.add_argument("--samples", type=Path, help="a file for every sample, as JSON lines")
    options = parser.parse_args()
    if options.rounds < LEAST_ROUNDS:
        parser.error(f"a trend needs {LEAST_ROUNDS} rounds")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with tempfile.TemporaryDirectory(prefix="weir-soak-") as folder:
        samples, planted = soak(Suricata(options.suricata), Path(folder), options.rounds)
    if options.samples:
        rows = [json.dumps([*key, values]) + "\n" for key, values in samples.series.items()]
        options.samples.write_text("".join(rows))
    print(samples.table(), end="\n\n")
    for name, (due, came) in planted.items():
        print(f"{name:<33}{came:>9,} of {due:,}")
    found = faults(samples, planted)
    print("", *found or [f"flat through {options.rounds} reloads, and nothing missed"], sep="\n")
    return bool(found)


if __name__ == "__main__":
    sys.exit(main())
