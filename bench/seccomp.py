"""What filters add to a call, cached and not."""

import json
import os
import random
import statistics
import subprocess
from contextlib import ExitStack
from pathlib import Path

from lab import CORPUS, ROOT, WEIR, cbpf
from lab.cbpf import Op
from lab.net import CPUS, Host
from lab.node import Node
from rig import table

PROGRAM = ROOT / "build/bench/seccomp"
DOCKER = CORPUS / "seccomp/docker-default.json"
CALLS = {"getpid": "g", "personality": "p"}
ROUNDS = 150


def learn(folder: Path, cleanup: ExitStack) -> Path:
    node = Node(Host(cleanup), folder / "node")
    node.weir("host", "run", "--", PROGRAM, stdin="".join(CALLS.values()))
    node.weir("seccomp", "export", "--format", "raw", "-o", folder / "exported", PROGRAM)
    return folder / "exported"


def stacks(folder: Path, cleanup: ExitStack) -> dict[str, list[Path]]:
    allow = cbpf.write(folder / "allow", [Op(cbpf.RET, cbpf.ALLOW)])
    # Reading an argument first turns the cache off for any filter, as on a kernel without one.
    look = cbpf.write(folder / "look", [Op(cbpf.LD_ABS, cbpf.ARGS), Op(cbpf.RET, cbpf.ALLOW)])
    exported = learn(folder, cleanup)
    return {
        "none": [],
        "allow all": [allow],
        "allow all, 2 filters": [allow] * 2,
        "allow all, 8 filters": [allow] * 8,
        "read an argument": [look],
        "read an argument, 2 filters": [look] * 2,
        "read an argument, 8 filters": [look] * 8,
        "Docker's": [DOCKER],
        "read an argument, then Docker's": [look, DOCKER],
        "exported": [exported],
        "read an argument, then exported": [look, exported],
    }


def verdicts(files: list[Path]) -> dict[str, str]:
    if not files:
        return dict.fromkeys(CALLS, "")
    command = [str(WEIR), "seccomp", "explain", "--json", *map(str, files)]
    lines = subprocess.run(command, capture_output=True, check=True).stdout.splitlines()
    return {row["syscall"]: row["verdict"] for row in map(json.loads, lines)}


def start(files: list[Path], cleanup: ExitStack) -> "subprocess.Popen[bytes]":
    under = [str(WEIR), "seccomp", "run", *map(str, files), "--"] if files else []
    pipe, quiet = subprocess.PIPE, subprocess.DEVNULL
    process = subprocess.Popen([*under, PROGRAM], stdin=pipe, stdout=pipe, stderr=quiet, bufsize=0)
    os.sched_setaffinity(process.pid, CPUS[-1:])
    return cleanup.enter_context(process)


def burst(process: "subprocess.Popen[bytes]", call: str) -> float:
    assert process.stdin
    assert process.stdout
    process.stdin.write(CALLS[call].encode())
    return float(process.stdout.readline())


def run(folder: Path) -> str:
    rng = random.Random(1)
    with ExitStack() as cleanup:
        cases = stacks(folder, cleanup)
        processes = {name: start(files, cleanup) for name, files in cases.items()}
        times: dict[tuple[str, str], list[float]] = {
            (name, call): [] for name in cases for call in CALLS
        }
        # Short bursts in a shuffled order share the machine's noise fairly.
        for _ in range(ROUNDS):
            for name, call in rng.sample(list(times), len(times)):
                times[name, call].append(burst(processes[name], call))

    rows = []
    for name, files in cases.items():
        row, verdict = [name], verdicts(files)
        for call in CALLS:
            own, bare = (statistics.median(times[case, call]) for case in (name, "none"))
            row += [verdict[call], f"{own:.0f}", f"{own / bare:.2f}x"]
        rows.append(row)
    return table(["Filters", *(cell for call in CALLS for cell in (call, "ns", "Ratio"))], rows)
