"""Long and short flows with ET Open: Suricata alone, with its own bypass, and with weir."""

import itertools
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from statistics import geometric_mean

import chart
from lab import CORPUS, ET_OPEN, ROOT, net, pcap
from lab.traffic import Traffic
from rig import Cost, Rig, require_same, table
from weir import eve

ROUNDS = 5
SHORT_ROUNDS = 15
# Some captures hold merged frames; the few that are longer still are left out.
SHORT_MTU = 9000
BYPASS = {"stream.bypass": "yes", "app-layer.protocols.tls.encryption-handling": "bypass"}
OTHERS = {"bypass": "Suricata's bypass", "socket": "weir, socket filter", "xdp": "weir, XDP"}


def long_flows(rig: Rig, cleanup: ExitStack, folder: Path) -> dict[str, dict[str, Cost]]:
    pair = net.Pair(cleanup, net.CPUS[0])
    pair.limit("1gbit")
    traffic = Traffic(pair, folder / "www")
    ports = itertools.count(40000)
    transfers: dict[str, Callable[[], None]] = {
        "TLS download": traffic.tls,
        "HTTP, binary": traffic.http,
        "HTTP, text": traffic.http_text,
        "TCP upload": traffic.upload,
        "UDP tunnel": lambda: traffic.tunnel(next(ports)),
        "QUIC": traffic.quic,
    }
    # Each round is a new transfer, which is then played to every sensor.
    return {
        name: rig.play_rounds(traffic.record(folder / "flow.pcap", transfer) for _ in range(ROUNDS))
        for name, transfer in transfers.items()
    }


def report_long(results: dict[str, dict[str, Cost]]) -> str:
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
    (ROOT / "docs/internals/performance.svg").write_text(
        chart.bars(title, list(OTHERS.values()), bars)
    )
    header = ["40 MB flow", "Alone, ms", *OTHERS.values(), "Socket: Suricata + BPF, ms", "Skipped"]
    return table(header, rows)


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
    chosen = [
        capture
        for capture in sorted((CORPUS / "pcaps").iterdir())
        if not rig.play("probe", fresh([capture]), "--pps 20000").skipped
    ]
    rig.sensors.pop("probe").finish()
    rounds = (fresh(chosen) for _ in range(SHORT_ROUNDS))
    costs = rig.play_rounds(rounds, "--pps 40000")
    alone = costs.pop("alone")
    rows = [
        [OTHERS[name], f"{cost.total / alone.total - 1:+.1%}", f"{cost.bpf / alone.total:.1%}"]
        for name, cost in costs.items()
    ]
    title = f"{len(chosen)} captures, {alone.packets} packets, {alone.total / 1e6:.0f} ms alone"
    return table([title, "CPU", "BPF program's part"], rows)


def run(folder: Path) -> str:
    with ExitStack() as cleanup:
        rig = Rig(cleanup, folder)
        rules = [ET_OPEN, *rig.suricata.event_rules]
        for name, attach in (
            ("alone", None),
            ("bypass", None),
            ("socket", "socket"),
            ("xdp", "xdp"),
        ):
            rig.add(name, rules, attach, BYPASS if name == "bypass" else {})
        rig.measure_idle()
        parts = [report_long(long_flows(rig, cleanup, folder))]
        outputs = rig.finish()
        rows = [
            [
                OTHERS.get(name, "Alone"),
                str(eve.count(output, "alert")),
                f"{rig.idle[name] / 1e6:.1f}",
            ]
            for name, output in outputs.items()
        ]
        parts.append(table(["", "Alerts in all rounds", "Idle, ms a second"], rows))
        for name in ("socket", "xdp"):
            require_same(outputs["alone"], outputs[name])

        rig = Rig(cleanup, folder)
        for name, attach in (
            ("alone", None),
            ("socket", "socket"),
            ("xdp", "xdp"),
            ("probe", "socket"),
        ):
            rig.add(name, rules, attach, mtu=SHORT_MTU)
        rig.measure_idle()
        parts.append(short_flows(rig, folder))
        outputs = rig.finish()
        for name in ("socket", "xdp"):
            require_same(outputs["alone"], outputs[name])
    return "\n\n".join(parts)
