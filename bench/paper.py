"""The experiment of Wang and Chang (2022), with packet mode against Suricata alone.

Their peer was Snort's Aho-Corasick, so Suricata runs with its own too, beside Hyperscan.

One sender cannot make weir lose packets, so this gives CPU for each packet, not the highest rate.
"""

import random
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

import contents
from lab import pcap
from lab.packets import CLIENT, Flow
from rig import Rig, Setup, table
from weir import eve

ROUNDS = 3
PACKETS = 20000
FLOWS = 100
HEADERS = 42
RULES, SHARE, LENGTH = 6000, 0.01, 1500
# The share of packets that raise an alert, and the length of a frame.
LOADS = [(SHARE, 100), (SHARE, 500), (SHARE, LENGTH), (0.05, LENGTH), (0.10, LENGTH)]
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


def traffic(path: Path, words: list[bytes], share: float, length: int) -> Path:
    rng = random.Random(2)
    flows = [Flow((30000 + number, 9100)) for number in range(FLOWS)]
    packets = []
    for number in range(PACKETS):
        data = bytearray(b"\xf0" + rng.randbytes(length - HEADERS - 1))
        if words and rng.random() < share:
            word = rng.choice(words)
            at = rng.randint(1, len(data) - len(word))
            data[at : at + len(word)] = word
        flows[number % FLOWS].datagram(CLIENT, bytes(data))
        packets.append(flows[number % FLOWS].packets.pop())
    return pcap.write(path, packets)


def measure(folder: Path, count: int, loads: list[tuple[float, int]]) -> list[list[str]]:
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
        for share, length in loads:
            capture = traffic(folder / "paper.pcap", words, share, length)
            costs = rig.play_rounds([capture] * ROUNDS, "80000pps")
            hyperscan, ac, ours = (costs[name].total / PACKETS / 1000 for name in SETUPS)
            bpf = costs["weir"].bpf / PACKETS / 1000
            # Suricata's time is net of its idle time, which can leave nothing.
            rest = f"{ours - bpf:.2f}" if ours > bpf else "~0"
            figures = [f"{hyperscan:.2f}", f"{ac:.2f}", f"{rest} + {bpf:.2f}"]
            figures += [f"{hyperscan / ours:.1f}x", f"{ac / ours:.1f}x"]
            rows.append([str(count), f"{share:.0%}" if words else "0%", str(length), *figures])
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
        rows += measure(folder, count, [(SHARE, LENGTH)])
    header = ["Rules", "Alert traffic", "Frame, bytes", "Hyperscan, us", "`mpm-algo: ac`, us"]
    return table([*header, "Suricata + BPF, us", "Over Hyperscan", "Over `ac`"], rows)
