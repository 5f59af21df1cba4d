"""Long and short flows with ET Open: Suricata alone, with its own bypass, and with weir."""

import itertools
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from statistics import geometric_mean, median
from tempfile import TemporaryDirectory

import campus
import captures
import chart
import least
from lab import CORPUS, ET_OPEN, ROOT, net, pcap
from lab.traffic import Traffic
from rig import BYPASS, GIGABIT, Cost, Rig, Setup, median_round, require_same, table
from weir import eve

ROUNDS = 11
SHORT_ROUNDS = 31
# Some captures hold merged frames; the few that are longer still are left out.
SHORT_MTU = 9000
OTHERS = {"bypass": "Suricata's bypass", "socket": "weir, socket filter", "xdp": "weir, XDP"}
TRANSFERS: dict[str, tuple[str, Callable[[Traffic], None]]] = {
    "TLS download": ("tls", Traffic.tls),
    "HTTP, binary": ("http", Traffic.http),
    "HTTP, text": ("text", Traffic.http_text),
    "TCP upload": ("upload", Traffic.upload),
    "UDP tunnel": ("tunnel", lambda traffic: traffic.tunnel(40000)),
    "QUIC": ("quic", Traffic.quic),
}
WITH_LIMIT = ("TLS download", "UDP tunnel", "QUIC")


def record(transfer: Callable[[Traffic], None], path: Path) -> None:
    with ExitStack() as cleanup:
        folder = Path(cleanup.enter_context(TemporaryDirectory(prefix="weir-bench-")))
        pair = net.Pair(cleanup, net.CPUS[0])
        pair.limit("1gbit")
        traffic = Traffic(pair, folder)
        traffic.record(path, partial(transfer, traffic))


def prepare() -> dict[str, Path]:
    return {
        name: captures.kept(f"long-{short}", partial(record, transfer))
        for name, (short, transfer) in TRANSFERS.items()
    }


def report_long(results: dict[str, dict[str, Cost]], draw: bool) -> str:
    gains = {
        name: {other: costs["alone"].total / costs[other].total for other in OTHERS}
        for name, costs in results.items()
    }
    means = {other: geometric_mean(gain[other] for gain in gains.values()) for other in OTHERS}
    rows = [
        [
            name,
            f"{costs['alone'].total / 1e6:.0f}",
            *(f"{gains[name][other]:.1f}x" for other in OTHERS),
            f"{costs['socket'].suricata / 1e6:.0f} + {costs['socket'].bpf / 1e6:.0f}",
            f"{costs['socket'].share:.0%}",
        ]
        for name, costs in results.items()
    ]
    rows.append(["Geometric mean", "", *(f"{means[other]:.1f}x" for other in OTHERS), "", ""])
    bars = {name: list(gain.values()) for name, gain in (gains | {"Geometric mean": means}).items()}
    title = "How many times less CPU than Suricata alone"
    if draw:
        drawing = chart.bars(title, list(OTHERS.values()), bars)
        (ROOT / "docs/internals/performance.svg").write_text(drawing)
    header = ["40 MB flow", "Alone, ms", *OTHERS.values(), "Socket: Suricata + BPF, ms", "Skipped"]
    return table(header, rows)


def limit_row(rig: Rig, name: str, capture: Path, costs: dict[str, Cost]) -> list[str]:
    frames = ((time, campus.spare(frame)) for time, frame in pcap.read(capture))
    spared = pcap.write(rig.folder / "spared.pcap", frames)
    spent, timing = (
        median(least.run_time(rig, spared, GIGABIT, program) for _ in range(ROUNDS))
        for program in ("least", "empty")
    )
    alone, ours = costs["alone"], costs["socket"]
    times = [f"{bpf / ours.packets:.0f}" for bpf in (ours.bpf, spent, timing)]
    return [name, *times, f"{alone.total / (ours.suricata + spent):.1f}x"]


def short_flows(rig: Rig, folder: Path) -> str:
    """Each round is in a VLAN of its own, which makes its flows new."""
    vlans = itertools.count(100)

    def fresh(captures: list[Path]) -> Path:
        vlan = next(vlans)
        frames = (
            (time, pcap.tagged(frame, vlan))
            for time, frame in pcap.in_sequence(captures)
            if len(frame) <= SHORT_MTU
        )
        return pcap.write(folder / "short.pcap", frames)

    # At a pace that leaves no backlog, so that whatever can be skipped is.
    probed = {
        capture: rig.play("probe", fresh([capture]), "20000pps")
        for capture in sorted((CORPUS / "pcaps").iterdir())
    }
    chosen = [capture for capture, cost in probed.items() if not cost.skipped]
    packets = sum(cost.packets for cost in probed.values())
    share = sum(cost.skipped for cost in probed.values()) / packets
    rig.sensors.pop("probe").finish()
    rounds = [rig.play_all(fresh(chosen), turn, "40000pps") for turn in range(SHORT_ROUNDS)]
    alone = median_round(rounds)["alone"]
    # Round by round, since the machine's speed drifts by more than these costs.
    rows = [
        [
            OTHERS[name],
            f"{median(costs[name].total / costs['alone'].total for costs in rounds) - 1:+.1%}",
            f"{median(costs[name].bpf / costs['alone'].total for costs in rounds):.1%}",
        ]
        for name in ("socket", "xdp")
    ]
    title = f"{len(chosen)} captures, {alone.packets} packets, {alone.total / 1e6:.0f} ms alone"
    whole = f"All {len(probed)} captures: {packets} packets, {share:.0%} skipped"
    return whole + "\n\n" + table([title, "CPU", "BPF program's part"], rows)


def run(folder: Path, short: bool) -> str:
    recorded = prepare()
    with ExitStack() as cleanup:
        rig = Rig(cleanup, folder)
        setups = {"alone": Setup(), "bypass": Setup(settings=BYPASS)}
        setups |= {attach: Setup(attach) for attach in ("socket", "xdp")}
        rig.add_all([ET_OPEN, *rig.suricata.event_rules], setups)
        rig.measure_idle(1 if short else 4)
        results, limits = {}, []
        for name, capture in recorded.items():
            rounds = (rig.fresh(capture) for _ in range(1 if short else ROUNDS))
            results[name] = rig.play_rounds(rounds)
            if name in WITH_LIMIT:
                limits.append(limit_row(rig, name, capture, results[name]))
        header = ["40 MB flow", "weir's BPF, ns a packet", "The least, ns", "An empty program, ns"]
        header.append("Gain at the least")
        parts = [report_long(results, draw=not short), table(header, limits)]
        outputs = rig.finish()
        rows = [
            [
                OTHERS.get(name, "Alone"),
                str(eve.count(output, "alert")),
                f"{rig.meters[name].idle / 1e6:.1f}",
            ]
            for name, output in outputs.items()
        ]
        parts.append(table(["", "Alerts in all rounds", "Idle, ms a second"], rows))
        for name in ("socket", "xdp"):
            require_same(outputs["alone"], outputs[name])
    return "\n\n".join(parts)


def corpus(folder: Path) -> str:
    with ExitStack() as cleanup:
        rig = Rig(cleanup, folder)
        setups = {"alone": Setup(), "socket": Setup("socket"), "xdp": Setup("xdp")}
        rules = [ET_OPEN, *rig.suricata.event_rules]
        rig.add_all(rules, {**setups, "probe": Setup("socket")}, SHORT_MTU)
        rig.measure_idle()
        report = short_flows(rig, folder)
        outputs = rig.finish()
    for name in ("socket", "xdp"):
        require_same(outputs["alone"], outputs[name])
    return report
