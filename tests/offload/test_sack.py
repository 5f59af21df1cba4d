"""Suricata widens a window by what was acknowledged selectively, and weir skips some of that."""

import random

import pytest
from test_sessions import check, long_flow

from lab.packets import CLIENT, SERVER, START

SEEDS = [1, 2, *(pytest.param(seed, marks=pytest.mark.full) for seed in range(3, 20))]
SEGMENT = 1000
# Suricata's own rule has a threshold.
OUT_OF_WINDOW = "alert tcp any any -> any any (stream-event:est_packet_out_of_window; sid:1;)"


class Recovery:
    """The server sends a burst, and the client reports on it. Places count from its start."""

    def __init__(self, flow, segments):
        self.flow, self.start, self.sent = flow, flow.seqs[SERVER], segments * SEGMENT
        self.acked, self.blocks = 0, []
        for _ in range(segments):
            flow.send(SERVER, bytes(SEGMENT))

    def report(self):
        edges = [(self.start + edge) % 2**32 for block in self.blocks for edge in block]
        option = bytes([1, 1, 5, 2 + 4 * len(edges)]) + b"".join(e.to_bytes(4) for e in edges)
        self.flow.segment(CLIENT, ack=self.acked - self.sent, options=option * bool(edges))

    def end(self):
        self.acked, self.blocks = self.sent, []
        self.report()


def new_block(recovery, rng):
    """Now and then it lies beyond the data, or beyond the window."""
    left = rng.randint(recovery.acked, rng.choice([recovery.sent] * 4 + [90_000]))
    block = [left, left + rng.randint(1, 3000)]
    recovery.blocks.insert(rng.choice([0, 0, 0, 2]), block)
    del recovery.blocks[3:]


def lengthen(recovery, rng):
    for block in recovery.blocks[:1]:
        block[1] = max(block[1], min(block[1] + rng.randint(0, 6000), recovery.sent))


def forget(recovery, rng):
    """Suricata keeps a range that is no longer reported."""
    recovery.blocks = []


def advance(recovery, rng):
    """By a little, or to just before the end of a block, which is then not reported."""
    recovery.acked += rng.randint(1, 3000)
    if recovery.blocks and rng.random() < 0.25:
        recovery.acked = max(recovery.acked, recovery.blocks[0][1] - rng.choice([0, 2000]))
        forget(recovery, rng)
    recovery.acked = min(recovery.acked, recovery.sent)


def widen(recovery, rng):
    window = recovery.flow.windows[CLIENT]
    recovery.flow.windows[CLIENT] = max(window + rng.choice([1, 10, 100]), rng.choice([0, 600]))


def narrow(recovery, rng):
    recovery.flow.windows[CLIENT] = rng.choice([max(recovery.flow.windows[CLIENT] - 40, 1), 100])


def hide_range(recovery, rng):
    """The ACK passes all that was reported last, and a range beyond it still counts."""
    for step in (forget, new_block, advance):
        step(recovery, rng)
        recovery.report()
    recovery.acked = min(max([recovery.acked, *(end for _, end in recovery.blocks)]), recovery.sent)
    forget(recovery, rng)


def report_too_soon(recovery, rng):
    """Suricata takes a block beyond the window only once that is wider."""
    for step in (narrow, new_block):
        step(recovery, rng)
        recovery.report()
    widen(recovery, rng)


def report_with_window(recovery, rng):
    """Suricata holds a block against the window from before its packet, so it takes the repeat."""
    recovery.flow.windows[CLIENT] = 700
    recovery.blocks = [[85_000, 85_000 + rng.randint(1, 3000)]]
    recovery.report()


STEPS = [new_block, widen, narrow] * 2 + [lengthen, advance] * 4
STEPS += [hide_range, report_too_soon, report_with_window]


def find_edge(flow):
    """Suricata alerts on each of these that ends beyond its window, which shows where that is."""
    for distance in range(130_000, 0, -700):
        flow.segment(SERVER, bytes(2), seq=distance)


def odd_recovery(rng, number):
    start = rng.choice([rng.getrandbits(32), 2**32 - rng.randint(100_000, 150_000)])
    flow = long_flow(20000 + number, now=START + 1000 * number, seqs=[1000, start])
    recovery = Recovery(flow, rng.choice([20, 60]))
    for step in [new_block] * rng.randint(1, 4) + rng.choices(STEPS, k=rng.randint(1, 16)):
        step(recovery, rng)
        recovery.report()
    if rng.random() < 0.3:
        rng.choice([narrow, widen])(recovery, rng)
        recovery.end()
    find_edge(flow)
    return flow


@pytest.mark.once(seed={1: 7, 2: 8})
@pytest.mark.parametrize("seed", SEEDS)
def test_the_window_ends_where_it_does_without_weir(suricata, tmp_path, seed):
    rng = random.Random(seed)
    flows = [odd_recovery(rng, number) for number in range(250)]
    verdict = check(suricata, tmp_path, flows, [OUT_OF_WINDOW])

    verdict.assert_same()
    assert verdict.sids()[1] > 10 * len(flows)
    assert verdict.counters["skipped_packets"] > 150 * len(flows)


def test_sacks_are_skipped_while_a_long_hole_fills(suricata, tmp_path):
    """As after BBR's start: each repeated segment moves the ACK, and the blocks stay."""
    flow = long_flow()
    for _ in range(20):
        recovery = Recovery(flow, 60)
        recovery.blocks = [[56_000, 57_000], [54_000, 55_000], [52_000, 53_000]]
        for recovery.acked in range(0, 50_000, SEGMENT):
            recovery.report()
            flow.segment(SERVER, bytes(SEGMENT), seq=recovery.acked - recovery.sent)
        recovery.end()
    verdict = check(suricata, tmp_path, [flow])

    verdict.assert_same()
    assert verdict.counters["skipped_packets"] > 0.95 * len(flow.packets)
