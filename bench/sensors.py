"""The parts that need Suricata with ET Open. They share their sensors, which are slow to start."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import campus
import hostile
import loss
import mixes
from lab import ET_OPEN
from rig import BYPASS, Rig, Setup, require_same, table
from weir import eve

FILTERED = Setup(None, mixes.TIMEOUTS, {"bpf-filter": f"not ether src {campus.SPARED}"})
SETUPS = {
    "alone": Setup(None, mixes.TIMEOUTS),
    "bypass": Setup(None, {**mixes.TIMEOUTS, **BYPASS}),
    "socket": Setup("socket", mixes.TIMEOUTS),
    "floor": FILTERED,
    "limit": FILTERED,
}


@dataclass
class Part:
    run: Callable[[Rig, bool], str]
    sensors: list[str]
    record: Callable[[], object] = list


PARTS = {
    **{
        mix: Part(partial(mixes.run, mix), list(mixes.SENSORS), partial(campus.floor, mix))
        for mix in ("pages", "site")
    },
    "loss": Part(loss.run, ["alone", "socket"], loss.prepare),
    "hostile": Part(hostile.run, ["alone", "socket"]),
}


def run(folder: Path, names: list[str], short: bool) -> Iterator[tuple[str, str]]:
    """Yield each part's name and table."""
    wanted = {sensor for name in names for sensor in PARTS[name].sensors}
    for name in names:
        PARTS[name].record()
    with ExitStack() as cleanup:
        rig = Rig(cleanup, folder)
        setups = {name: setup for name, setup in SETUPS.items() if name in wanted}
        rig.add_all([ET_OPEN, *rig.suricata.event_rules], setups)
        rig.measure_idle(1 if short else 4)
        for name in sorted(names, key=list(PARTS).index):
            yield name, PARTS[name].run(rig, short)
        outputs = rig.finish()
    require_same(outputs["alone"], outputs["socket"])
    rows = [
        [name, str(eve.count(output, "alert")), f"{rig.meters[name].idle / 1e6:.1f}"]
        for name, output in outputs.items()
    ]
    yield "sensors", table(["Sensor", "Alerts", "Idle, ms a second"], rows)
