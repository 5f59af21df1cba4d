"""The experiment of Wang and Chang (2022), with packet mode against Suricata alone.

Their peer was Snort's Aho-Corasick, so Suricata runs with its own too, beside Hyperscan.

One sender cannot make weir lose packets, so this gives CPU for each packet, not the highest rate.
"""

import random
from collections import Counter
from contextlib import ExitStack
from pathlib import Path
from statistics import median

import contents
import least
from lab import pcap
from lab.packets import CLIENT, Flow
from rig import Rig, Setup, table
from weir import eve

ROUNDS = 15
PACKETS = 20000
FLOWS = 100
HEADERS = 42
RULES, SHARE = 6000, 0.01
SMALL, LARGE = 100, 1500
# In the paper's default traffic most frames are very small or very large.
MIXED = (SMALL, LARGE)
# The share of packets that raise an alert, and the lengths of frames, which are equally likely.
Load = tuple[float, tuple[int, ...]]
LOADS: list[Load] = [(SHARE, MIXED), (SHARE, (SMALL,)), (SHARE, (500,)), (SHARE, (LARGE,))]
LOADS += [(0.05, MIXED), (0.10, MIXED)]
PACE = "80000pps"
SETUPS = {
    "hyperscan": Setup(),
    "ac": Setup(settings={"mpm-algo": "ac"}),
    "weir": Setup("xdp", {"weir.offload.mode": "packet"}),
}


def patterns(count: int) -> list[bytes]:
    """ET Open's longest content of each rule, whatever buffer it was for."""
    lines = (line for line in contents.all_rules() if contents.CONTENT.search(line))
    words = sorted({word[:50] for word in map(contents.longest, lines) if len(word) >= 6})
    return random.Random(1).sample(words, count)


def traffic(path: Path, words: list[bytes], share: float, lengths: tuple[int, ...]) -> Path:
    rng = random.Random(2)
    flows = [Flow((30000 + number, 9100)) for number in range(FLOWS)]
    packets = []
    for number in range(PACKETS):
        data = bytearray(b"\xf0" + rng.randbytes(rng.choice(lengths) - HEADERS - 1))
        if words and rng.random() < share:
            word = rng.choice(words)
            at = rng.randint(1, len(data) - len(word))
            data[at : at + len(word)] = word
        flows[number % FLOWS].datagram(CLIENT, bytes(data))
        packets.append(flows[number % FLOWS].packets.pop())
    return pcap.write(path, packets)


def figures(rig: Rig, capture: Path) -> list[str]:
    costs = rig.play_rounds([capture] * ROUNDS, PACE)
    # No frame is marked, so the least program only copies and counts them.
    copying = median(least.run_time(rig, capture, PACE) for _ in range(ROUNDS))
    hyperscan, ac, ours = (costs[name] for name in SETUPS)

    def each(nanoseconds: float) -> str:
        return f"{nanoseconds / PACKETS / 1000:.2f}"

    # Suricata's time is net of its idle time, which can leave nothing.
    rest = each(ours.suricata) if ours.suricata > 0 else "~0"
    return [
        each(hyperscan.total),
        each(ac.total),
        f"{rest} + {each(ours.bpf)}",
        f"{ac.total / ours.total:.1f}x",
        f"{hyperscan.total / ours.total:.1f}x",
        f"{hyperscan.total / (max(ours.suricata, 0) + copying):.1f}x",
    ]


def measure(folder: Path, count: int, loads: list[Load]) -> list[list[str]]:
    words = patterns(count)
    rules = folder / "paper.rules"
    lines = (
        f'alert udp any any -> any any (msg:"r"; content:"|{word.hex(" ")}|"; sid:{sid};)\n'
        for sid, word in enumerate(words, 1)
    )
    rules.write_text("".join(lines))
    rows = []
    with ExitStack() as cleanup:
        rig = Rig(cleanup, folder)
        rig.add_all([rules], SETUPS)
        rig.measure_idle(2)
        for share, lengths in loads:
            capture = traffic(folder / "paper.pcap", words, share, lengths)
            load = [str(count), f"{share:.0%}" if words else "0%", " and ".join(map(str, lengths))]
            rows.append(load + figures(rig, capture))
        rig.finish()
        alerts = [
            Counter(
                (r["src_port"], r["alert"]["signature_id"])
                for r in eve.read([sensor.eve])
                if "alert" in r
            )
            for sensor in rig.sensors.values()
        ]
    if any(other != alerts[0] for other in alerts):
        raise RuntimeError(f"packet mode's alerts differ with {count} rules")
    return rows


def run(folder: Path, short: bool) -> str:
    rows = measure(folder, RULES, LOADS)
    for count in () if short else (0, 1000, 12000):
        rows += measure(folder, count, [(SHARE, MIXED)])
    header = ["Rules", "Alert traffic", "Frame, bytes", "Hyperscan, us", "`mpm-algo: ac`, us"]
    header += ["Suricata + BPF, us", "Over `ac`", "Over Hyperscan", "If the scan were free"]
    return table(header, rows)
