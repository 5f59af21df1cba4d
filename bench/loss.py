"""How much of a TLS download is skipped on a link that loses packets."""

from contextlib import ExitStack
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import captures
from lab import net, pcap
from lab.delay_line import LossyPair
from lab.traffic import MB, TLS_1_3, Traffic
from rig import Rig, table

LOSSES = [0, 0.001, 0.005, 0.02]
# The first is Linux's default. The second does not slow down for a loss, so it has more in flight.
CONTROLS = {"cubic": "CUBIC", "bbr": "BBR"}
SIZE = 10 * MB
SHORT_MICROSECONDS = 3_000_000


def record(control: str, loss: float, path: Path) -> None:
    with ExitStack() as cleanup:
        folder = Path(cleanup.enter_context(TemporaryDirectory(prefix="weir-bench-")))
        pair = LossyPair(cleanup, loss)
        pair.server.run(f"ip route add {net.CLIENT} dev eth0 congctl {control}")
        traffic = Traffic(pair, folder, SIZE, TLS_1_3)
        traffic.record(path, traffic.tls)


def capture(control: str, loss: float) -> Path:
    return captures.kept(f"loss-{control}-{loss * 100:g}", partial(record, control, loss))


def prepare() -> list[Path]:
    return [capture(control, loss) for control in CONTROLS for loss in LOSSES]


def share(rig: Rig, recorded: Path, short: bool) -> float:
    played = rig.fresh(recorded)
    if short:
        packets = list(pcap.read(played))
        end = packets[0][0] + SHORT_MICROSECONDS
        pcap.write(played, (packet for packet in packets if packet[0] < end))
    return rig.play("socket", played, "recorded", also=["alone"]).share


def run(rig: Rig, short: bool) -> str:
    rows = [
        [name, *(f"{share(rig, capture(control, loss), short):.0%}" for loss in LOSSES)]
        for control, name in CONTROLS.items()
    ]
    return table(["Skipped at a loss of", *(f"{loss * 100:g}%" for loss in LOSSES)], rows)
