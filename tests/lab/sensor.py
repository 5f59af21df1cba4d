"""A Suricata that captures live."""

import itertools
import json
import os
import re
import signal
import subprocess
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TextIO

from lab import WEIR
from lab.net import Host, libc, stop, wait_for
from lab.suricata import Settings, Suricata

# Holds a whole 40 MB transfer, so that a busy machine makes Suricata late but drops nothing.
RING = 65536
PTRACE_DETACH, PTRACE_SEIZE, PTRACE_INTERRUPT, WALL = 17, 0x4206, 0x4207, 0x40000000
_clusters = itertools.count(1)


class Sensor:
    def __init__(self, suricata: Suricata, host: Host, folder: Path, link: str) -> None:
        self.suricata, self.host, self.folder, self.link = suricata, host, folder, link
        self.config = folder / "suricata.yaml"

    def start(
        self,
        rules: Iterable[Path],
        attach: str | None,
        settings: Settings | None = None,
        capture: Settings | None = None,
        command: str = "{suricata} --af-packet",
    ) -> "Sensor":
        """Start it without weir, or with weir attached as "socket" or "xdp"."""
        port = {"interface": self.link, "cluster-type": "cluster_flow", "defrag": "yes"}
        own: dict[str, object] = {
            "af-packet": [
                {
                    **port,
                    "cluster-id": next(_clusters),
                    "ring-size": RING,
                    **(capture or {}),
                }
            ],
            "stream.reassembly.randomize-chunk-size": "no",
        }
        if attach:
            own["plugins"] = [self.suricata.plugin]
        if attach == "xdp":
            own["weir.offload.mirror"] = [self.link]
        self.suricata.configure(self.folder, rules, {**own, **(settings or {})})
        program = f"{self.suricata.program} -c {self.config} --no-random"
        with (self.folder / "console").open("w") as console:
            self.process = self.host.start(command.format(suricata=program), console)
        self.has_weir = attach is not None
        return self

    @property
    def log(self) -> str:
        path = self.folder / "suricata.log"
        return path.read_text() if path.exists() else ""

    def wait_for_log(self, text: str, times: int = 1) -> None:
        def logged() -> bool:
            if self.process.poll():
                raise RuntimeError(f"Suricata ended: {(self.folder / 'console').read_text()}")
            return self.log.count(text) >= times

        wait_for(f"'{text}' in {self.folder}", logged, 600)

    def ready(self) -> "Sensor":
        self.wait_for_log("Engine started")
        if self.has_weir:
            wait_for("weir's socket filters", self._attached)
        return self

    def _attached(self) -> bool:
        ports = self.status().get("interfaces", [])
        return all(port["attach"] != "socket" or port["sockets"] for port in ports)

    def ask(self, *options: str) -> "subprocess.CompletedProcess[str]":
        command = [str(WEIR), "-c", str(self.config), "status", *options]
        return subprocess.run(command, capture_output=True, text=True, check=False)

    def status(self) -> dict[str, Any]:
        status: dict[str, Any] = json.loads(self.ask("--json").stdout or "{}")
        return status

    def counter(self, name: str = "skipped_packets") -> int:
        return int(self.status()["counters"][name]) if self.has_weir else 0

    def reload(self) -> None:
        done = self.log.count("rule reload complete")
        self.process.send_signal(signal.SIGUSR2)
        self.wait_for_log("rule reload complete", done + 1)

    @contextmanager
    def stalled_reload(self, rule_file: Path) -> Iterator[TextIO]:
        """Starts a reload, which reads this file from the caller until the block ends."""

        def open_pipe() -> int:
            with suppress(OSError):  # until it has a reader
                return os.open(rule_file, os.O_WRONLY | os.O_NONBLOCK)
            return 0

        rule_file.unlink()
        os.mkfifo(rule_file)
        self.process.send_signal(signal.SIGUSR2)
        with open(wait_for("the reload", open_pipe), "w") as pipe:
            yield pipe

    def _threads(self, name: str, kinds: tuple[str, ...] = ()) -> list[list[str]]:
        """The fields in this file of each thread that lives long enough to be read."""
        found = []
        for task in Path(f"/proc/{self.process.pid}/task").glob("*"):
            with suppress(FileNotFoundError, ProcessLookupError):
                if not kinds or (task / "comm").read_text().startswith(kinds):
                    found.append((task / name).read_text().split())
        return found

    @contextmanager
    def hung_thread(self, *wanted: str) -> Iterator[None]:
        """Stops the thread that has one of these names, as a debugger would."""
        names = Path(f"/proc/{self.process.pid}/task").glob("*/comm")
        thread = int(next(name for name in names if name.read_text().strip() in wanted).parent.name)
        for request in (PTRACE_SEIZE, PTRACE_INTERRUPT):
            assert libc.ptrace(request, thread, None, None) == 0
        os.waitpid(thread, WALL)
        try:
            yield
        finally:
            libc.ptrace(PTRACE_DETACH, thread, None, None)

    def cpu_ns(self, *kinds: str) -> int:
        """Of all threads, or of those whose names start with one of the kinds."""
        return sum(int(fields[0]) for fields in self._threads("schedstat", kinds))

    def _descriptor_fields(self, name: str) -> list[int]:
        values = []
        for info in Path(f"/proc/{self.process.pid}/fdinfo").iterdir():
            with suppress(OSError):
                text = info.read_text()
                if "prog_type:" in text:
                    values += [int(value) for value in re.findall(rf"^{name}:\s*(\d+)", text, re.M)]
        return values

    def bpf_programs(self) -> list[int]:
        return self._descriptor_fields("prog_id")

    def verified_instructions(self) -> list[int]:
        return self._descriptor_fields("verified_insns")

    def bpf_ns(self) -> int:
        """The run time of its BPF programs, which the kernel counts only when asked to."""
        return sum(self._descriptor_fields("run_time_ns"))

    def _workers_busy(self) -> bool:
        return any(
            name.startswith(("(W#", "(RX#", "(TX#")) and state in ("R", "D")
            for _, name, state, *_ in self._threads("stat")
        )

    def drain(self) -> None:
        """Wait until the workers have slept for longer than a ring block can stay open."""
        idle_since = time.monotonic()
        while time.monotonic() - idle_since < 0.1:
            time.sleep(0.005)
            if self._workers_busy():
                idle_since = time.monotonic()

    def finish(self) -> None:
        self.drain()
        stop(self.process)
        if self.process.returncode:
            raise RuntimeError(f"Suricata ended with {self.process.returncode}: {self.log[-2000:]}")

    @property
    def eve(self) -> Path:
        return self.folder / "eve.json"

    def alerts(self) -> int:
        return self.eve.read_bytes().count(b'"event_type":"alert"')

    def stats(self) -> dict[str, Any]:
        lines = [line for line in self.eve.read_text("latin-1").splitlines() if '"stats"' in line]
        stats: dict[str, Any] = json.loads(lines[-1])["stats"]
        return stats


def timeless(record: dict[str, Any]) -> dict[str, Any]:
    """Drop what differs between two sensors that were given the same packets."""
    local = ("timestamp", "in_iface", "flow_id", "parent_id")
    kept = {name: value for name, value in record.items() if name not in local}
    if "flow" in kept:
        clocked = ("start", "end", "age", "reason", "exception_policy")
        kept["flow"] = {name: value for name, value in kept["flow"].items() if name not in clocked}
    return kept
