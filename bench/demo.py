"""make demo: the same transfers through Suricata without and with weir."""

import sys
import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

import inline
from lab import ROOT, net
from lab.traffic import Traffic
from rig import Rig, require_same, table


def main(series: int) -> None:
    with ExitStack() as cleanup:
        folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="weir-demo-")))
        print("Recording transfers of 40 MB in network namespaces ...", flush=True)
        traffic = Traffic(net.Pair(cleanup, net.CPUS[0]), folder / "www")
        transfers: dict[str, Callable[[], None]] = {
            "TLS download (curl, nginx)": traffic.tls,
            "HTTP download (curl, nginx)": traffic.http,
            "TCP upload (socat)": traffic.upload,
            "UDP stream": traffic.udp,
        }
        captures = {
            name: traffic.record(folder / f"{number}.pcap", transfer)
            for number, (name, transfer) in enumerate(transfers.items())
        }

        print(f"Playing them to Suricata {series}, without and with weir ...\n", flush=True)
        rig = Rig(cleanup, folder, series)
        rules = [ROOT / "rules/weir.rules", *rig.suricata.event_rules]
        rig.add("alone", rules, None)
        rig.add("weir", rules, "socket")
        rig.measure_idle(2)
        rows = []
        for name, capture in captures.items():
            costs = rig.play_all(capture)
            alone, ours = costs["alone"], costs["weir"]
            times = [f"{cost.total / 1e6:.0f} ms" for cost in (alone, ours)]
            rows.append([name, str(alone.alerts), str(ours.alerts), f"{ours.share:.0%}", *times])
        header = ["", "Alerts alone", "with weir", "Skipped", "CPU alone", "with weir"]
        print(table(header, rows), "\n\n$ weir status\n", rig.sensors["weir"].ask().stdout, sep="")

        outputs = rig.finish()
        require_same(outputs["alone"], outputs["weir"])
        print("Every alert, protocol record and flow total is the same, field by field.")
        print("CPU with weir includes its program in the kernel. The rules are rules/weir.rules")
        print(
            "and Suricata's event rules; docs/internals/performance.md has the figures for ET Open."
        )
        print("\nThe same Suricata as a gateway's IPS, over NFQUEUE ...\n", flush=True)
        print(inline.demo(folder / "gateway"))


if __name__ == "__main__":
    main(int(sys.argv[1]))
