"""How weir's costs grow with the number of rules and of flows."""

import json
import random
import re
import statistics
import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import contents
from lab import ET_OPEN, pcap
from lab.packets import CLIENT, SERVER, Flow, Tcp
from lab.suricata import Suricata
from rig import Rig, table

STARTS = 3
WARM_UP = 24


def copies(times: int) -> Iterator[str]:
    """ET Open's raw rules, each copy with other sids and with one byte of each content changed."""

    def vary(match: re.Match[str], copy: int) -> str:
        data = contents.decode(match[1])
        changed = data[:-1] + bytes([data[-1] ^ copy])
        return f' content:"|{changed.hex(" ")}|"'

    for copy in range(times):
        for rule in contents.raw_rules():
            varied = contents.CONTENT.sub(partial(vary, copy=copy), rule)
            yield re.sub(r" sid:(\d+)", rf" sid:{copy + 1}\g<1>", varied)


def start_once(folder: Path, rules: Path, capture: Path) -> list[float]:
    """Return the seconds of the whole run and of weir in it, and weir's bytes."""
    suricata = Suricata(8)
    report = folder / "report.json"
    settings = {"plugins": [suricata.plugin], "weir.offload.offline": "yes"}
    config = suricata.configure(folder, [rules], settings | {"weir.offload.report": report})
    began = time.monotonic()
    command: list[str | Path] = [suricata.program, "-c", config, "-r", capture, "-l", folder]
    command += ["--runmode", "single"]
    subprocess.run(command, check=True, capture_output=True)
    whole = time.monotonic() - began
    status = json.loads(report.read_text())
    if status["counters"]["flows_handed_over"] != 2:
        raise RuntimeError("a flow was not handed over, so its group was not compiled")
    seconds = status["seconds"]
    sizes = [status["counters"]["group_bytes"], status["map_bytes"]]
    return [whole, seconds["loading"], seconds["reading"], seconds["compiling"], *sizes]


def start(folder: Path) -> str:
    flow = Flow((30000, 9100))
    for _ in range(WARM_UP):
        flow.datagram(CLIENT, b"\xf0" * 100)
    upload = Tcp((30000, 9100)).open()
    upload.segment(SERVER)  # only now is its window scaled
    upload.stream(CLIENT, random.Random(1).randbytes(1_200_000))
    capture = pcap.write(folder / "in.pcap", flow.packets + upload.packets)
    sets = {"ET Open": ET_OPEN}
    for times in (1, 10):
        sets[f"{times * len(contents.raw_rules())} raw rules"] = path = folder / f"{times}.rules"
        path.write_text("\n".join(copies(times)), "latin-1")

    rows = []
    for name, rules in sets.items():
        runs = [start_once(folder / "run", rules, capture) for _ in range(STARTS)]
        whole, load, read, build, groups, maps = map(statistics.median, zip(*runs, strict=True))
        times_ms = [f"{1000 * seconds:.1f}" for seconds in (load, read, build)]
        added = f"{(load + read) / (whole - load - read):.1%}"
        rows.append(
            [name, f"{whole:.1f}", added, *times_ms, f"{groups / 1e6:.1f}", f"{maps / 1e6:.0f}"]
        )
    header = ["Rules", "Start, s", "Added by weir", "Loading BPF, ms", "Reading rules, ms"]
    return table([*header, "Compiling groups, ms", "Groups, MB", "All maps, MB"], rows)


def many_flows(folder: Path) -> str:
    """The cost of a packet of 1,000 busy flows, among more and more that are handed over."""
    rng = random.Random(1)
    payloads = [b"\xf0" + rng.randbytes(1399) for _ in range(100)]

    def frames(flows: list[Flow], rounds: int, size: int) -> Iterator[pcap.Packet]:
        for _ in range(rounds):
            for flow in flows:
                flow.datagram(CLIENT, rng.choice(payloads)[:size])
                yield flow.packets.pop()

    rows = []
    with ExitStack() as cleanup:
        rig = Rig(cleanup, folder)
        room = {"weir.offload.max-flows": 131072, "flow-timeouts.udp.new": 600}
        sensor = rig.add("weir", [ET_OPEN, *rig.suricata.event_rules], "socket", room)
        rig.measure_idle()
        flows: list[Flow] = []
        for total in (1000, 100_000):
            while len(flows) < total:
                numbers = range(len(flows), len(flows) + 1000)
                batch = [
                    Flow((30000 + n % 1000, 9100), (f"10.2.{n // 1000}.1", "203.0.113.9"))
                    for n in numbers
                ]
                rig.play(
                    "weir",
                    pcap.write(folder / "in.pcap", frames(batch, WARM_UP, 20)),
                    "50000pps",
                )
                flows += batch
            busy = rng.sample(flows, 1000)
            capture = pcap.write(folder / "in.pcap", frames(busy, 100, 1400))
            cost = rig.play_rounds([capture] * 3)["weir"]
            figures = [f"{cost.bpf / cost.packets / 1000:.2f}", f"{cost.share:.0%}"]
            rows.append(
                [
                    str(sensor.counter("flows")),
                    *figures,
                    f"{sensor.status()['map_bytes'] / 1e6:.0f}",
                ]
            )
        rig.finish()
    return table(["Flows in the kernel", "BPF, us a packet", "Skipped", "All maps, MB"], rows)
