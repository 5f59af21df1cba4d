"""A jail's line rate while it bans, without actions and with one that hangs."""

import statistics
import time
from contextlib import ExitStack
from pathlib import Path

from jails import FAILURES, append, cpu_seconds, make_block, pids_of, sshd_line
from lab import Record, net
from lab.node import Node

ROUNDS = 5
BLOCKS = 100
BANS = 1000  # in each round
MAXRETRY = 3
HANGS = {"actions.hangs": {"command": ["sleep", "3600"], "timeout": "1h"}}


def start(cleanup: ExitStack, folder: Path, actions: Record) -> Node:
    folder.mkdir()
    (folder / "auth.log").touch()
    # The block's own failures come from addresses that are ignored, so that the bans are counted.
    jail = {"preset": "sshd", "files": folder / "auth.log", "maxretry": MAXRETRY}
    jail |= {"ignoreip": ["10.4.0.0/16", "192.0.2.0/24"]}
    settings = {"ban.interfaces": ["eth0"], "jails.sshd": jail} | actions
    return Node(net.Pair(cleanup).server, folder, settings).start()


def round_text(number: int) -> str:
    block, each = make_block(0.01), BANS // BLOCKS
    addresses = [f"10.{100 + number}.{n // 250}.{n % 250 + 1}" for n in range(BANS)]
    attacks = [sshd_line(FAILURES[0], address, 999) * MAXRETRY for address in addresses]
    return "".join(block + "".join(attacks[n * each : (n + 1) * each]) for n in range(BLOCKS))


def measure(node: Node, text: str, bans: int) -> tuple[float, float]:
    """Lines a second until the last ban, and for each CPU-second until all are recorded."""
    pids, lines = pids_of(node), text.count("\n")
    before, began = cpu_seconds(*pids), time.monotonic()
    append(node.folder / "auth.log", text)
    while node.status("jail")["counters"]["bans"] < bans:
        time.sleep(0.02)
    seconds = time.monotonic() - began
    net.wait_for("the records", lambda: node.log.count("jail sshd banned") == bans)
    time.sleep(0.4)
    cpu = cpu_seconds(*pids) - before
    (node.folder / "auth.log").write_text("")
    return lines / seconds, lines / cpu


def run(folder: Path) -> str:
    with ExitStack() as cleanup:
        nodes = [start(cleanup, folder / "none", {}), start(cleanup, folder / "hangs", HANGS)]
        runs = []
        for number in range(ROUNDS):
            text = round_text(number)
            runs.append([measure(node, text, BANS * (number + 1)) for node in nodes])
        counters = nodes[1].status("action")["counters"]
    if counters["done"] or counters["waiting"] + counters["dropped"] != ROUNDS * BANS:
        raise RuntimeError(f"the action did not hang, or did not get each ban: {counters}")
    rows = ["| | No action | An action that hangs |", "|---|---|---|"]
    for index, name in enumerate(("Lines a second", "Lines per CPU-second")):
        none, hangs = (statistics.median(run[side][index] for run in runs) for side in (0, 1))
        rows.append(f"| {name} | {none:,.0f} | {hangs:,.0f} ({hangs / none:.2f}x) |")
    return "\n".join(rows)
