"""Gathers what `weir top` and `weir metrics` show, from commands that may hang."""

import argparse
import json
import os
import signal
import time
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from weir.errors import WeirError

Json = dict[str, Any]

PARTS = ("offload", "ban", "jail", "action", "host", "fleet")
JAILS_MAX = 256
POLL_SECONDS = 0.01
# A dear command, such as the census of a million bans, gets at most this share of a CPU.
CPU_SHARE = 0.05
CHEAP_SECONDS = 0.1


def seconds(text: str) -> float:
    """The type of --interval."""
    try:
        if 0.1 <= (value := float(text.removesuffix("s"))) <= 86400:
            return value
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"must be 0.1 to 86400 seconds, not {text!r}")


def _drain(fd: int) -> list[str]:
    with open(fd, "rb") as file:
        file.seek(0)
        return [line.decode(errors="replace") for line in file.read().splitlines()]


def is_in_use(bans: Json) -> bool:
    """An empty store with nothing attached is what a mere `weir ban list` leaves."""
    attached = any(port["attach"] != "none" for port in bans["interfaces"])
    return bool(attached or bans["counters"]["bans"])


class Probe:
    """A weir command that is run time after time, and what it last said."""

    def __init__(self, subject: str, command: list[str], patience: float) -> None:
        self.subject, self.command, self.patience = subject, command, patience
        self.objects: list[Json] = []
        self.complaints: list[str] = []
        self.failed = False
        self.started = self.answered = 0.0
        self.costs = (0.0, 0.0)
        self._pid = 0

    @property
    def running(self) -> bool:
        return self._pid != 0

    @property
    def answer(self) -> Json:
        return self.objects[0] if self.objects else {}

    def is_due(self, interval: float) -> bool:
        # A virtual machine's stall counts as CPU time, and must not freeze the view 20 times over.
        cost = min(self.costs)
        pause = max(interval, cost / CPU_SHARE if cost > CHEAP_SECONDS else 0)
        return not self.started or time.monotonic() >= self.started + pause

    def start(self) -> None:
        self.started = time.monotonic()
        self._out, self._err = os.memfd_create("out"), os.memfd_create("err")
        files = [(os.POSIX_SPAWN_DUP2, self._out, 1), (os.POSIX_SPAWN_DUP2, self._err, 2)]
        # In a session of its own, so that Ctrl-Z cannot stop it while it holds the bans' lock.
        self._pid = os.posix_spawn(
            self.command[0], self.command, os.environ, file_actions=files, setsid=True
        )

    def reap(self) -> bool:
        """Take the answer, if it has come or is overdue."""
        if not self._pid:
            return False
        ended = os.waitid(os.P_PID, self._pid, os.WEXITED | os.WNOHANG | os.WNOWAIT)
        if not ended and time.monotonic() < self.started + self.patience:
            return False
        status = self.stop()
        self.answered, self.failed = time.monotonic(), status != 0
        out, err = _drain(self._out), _drain(self._err)
        self.objects = [] if self.failed else [json.loads(line) for line in out]
        self.complaints = [line.removeprefix("weir: ") for line in err]
        if self.failed and not ended:
            self.complaints.append(f"{self.subject}: no answer within {self.patience:g} seconds")
        elif self.failed and not err:
            self.complaints.append(f"{self.subject}: weir ended with status {status}")
        return True

    def wait(self) -> None:
        while self.running and not self.reap():
            time.sleep(POLL_SECONDS)

    def stop(self) -> int:
        pid, self._pid = self._pid, 0
        if not pid:
            return 0
        os.kill(pid, signal.SIGKILL)
        _, status, usage = os.wait4(pid, 0)
        self.costs = (self.costs[1], usage.ru_utime + usage.ru_stime)
        return os.waitstatus_to_exitcode(status)

    def forget(self) -> None:
        self.objects, self.complaints, self.failed, self.started = [], [], False, 0


@dataclass
class Snapshot:
    version: str
    parts: list[Json]  # as in `weir status --json`, each with the monotonic time "at"
    census: Json
    profiles: list[Json]
    complaints: list[str]

    def of(self, part: str) -> list[Json]:
        return [status for status in self.parts if status["part"] == part]

    def first(self, part: str) -> Json:
        return next(iter(self.of(part)), {})

    def state(self, part: str) -> str:
        """The worst among its processes: on, off, silent, or absent if it has none."""
        if any(status.get("silent_part") == part for status in self.parts):
            return "silent"
        if not self.of(part):
            return "absent"
        return "on" if all(status["active"] for status in self.of(part)) else "off"

    def banned(self) -> dict[str, int]:
        """The bans of the largest jails. Any number of those can be named in `weir ban add`."""
        return dict(Counter(self.census.get("jails", {})).most_common(JAILS_MAX))

    def sensors(self) -> dict[str, Json]:
        """Each offload that is on, under a name that outlasts a restart: its interfaces."""
        named: dict[str, Json] = {}
        for status in sorted(self.of("offload"), key=lambda status: status["pid"]):
            if "counters" in status:
                name = ",".join(sorted(port["name"] for port in status["interfaces"])) or "none"
                alike = sum(other.partition(" ")[0] == name for other in named)
                named[f"{name} #{alike + 1}" if alike else name] = status
        return named


class Watcher:
    """Runs the probes side by side."""

    def __init__(self, home: Path, config: str | None, profiles: bool, live: bool) -> None:
        weir = [str(home / "weir"), *(["-c", config] if config else [])]
        self.parts = Probe("status", [*weir, "peek", "prompt-parts" if live else "parts"], 30)
        self.census = Probe("stored bans", [*weir, "peek", "census"], 60)
        self.bans = Probe("bans", [*weir, "peek", "bans"], 10)
        self.profiles = Probe("profiles", [*weir, "host", "profiles", "--json"], 10)
        self._probes = [self.parts, self.census, self.bans] + [self.profiles] * profiles

    def __enter__(self) -> "Watcher":
        return self

    def __exit__(self, *_: object) -> None:
        for probe in self._probes:
            probe.stop()

    def _is_needed(self, probe: Probe) -> bool:
        answered = {status["part"]: status for status in self.parts.answer.get("parts", [])}
        if probe is self.bans:
            return bool(self.parts.answer) and "ban" not in answered
        if probe is self.profiles:
            return bool(answered.get("host", {}).get("counters", {}).get("anomalies"))
        return True

    def _tend(self, probe: Probe, interval: float) -> None:
        if not self._is_needed(probe):
            probe.forget()
        elif not probe.running and probe.is_due(interval):
            probe.start()

    def step(self, interval: float) -> bool:
        """Start what is due, without waiting. True if there is news."""
        news = sum(probe.reap() for probe in self._probes)
        for probe in self._probes:
            self._tend(probe, interval)
        return bool(news)

    def read_parts(self) -> None:
        """Fails for what makes all asking futile, such as a missing file or right."""
        self.parts.start()
        self.parts.wait()
        if self.parts.failed:
            raise WeirError("; ".join(self.parts.complaints))

    def read(self) -> Snapshot:
        """Ask anew, and wait for the answers. A dear probe may keep its last."""
        self.read_parts()
        for probe in self._probes:
            if probe is not self.parts:
                self._tend(probe, 0)
        for probe in self._probes:
            probe.wait()
        return self.snapshot()

    def snapshot(self) -> Snapshot:
        answer, bans = self.parts.answer, self.bans.answer
        parts = [status | {"at": answer["at"]} for status in answer.get("parts", [])]
        if "status" in bans and is_in_use(bans["status"]):
            parts.append(bans["status"] | {"part": "ban", "at": bans["at"]})
        complaints = (line for probe in self._probes for line in probe.complaints)
        return Snapshot(
            answer.get("version", ""),
            parts,
            self.census.answer,
            [profile | {"at": self.profiles.answered} for profile in self.profiles.objects],
            list(dict.fromkeys(complaints)),
        )
