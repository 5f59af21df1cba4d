"""A host detector whose scope holds only what a test starts through it."""

import json
import os
import shutil
import subprocess
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Self

from lab import ROOT, Record, net
from lab.node import SANITIZED, Node

ANOMALY, DELAYED, EXEC_STOPPED, KILLED, RETRAINING, FULL = range(1900200, 1900206)
STARTS, WRITTEN, MEMFD, CONNECTS, LISTENS, WRITES, READS = range(1900210, 1900217)
USUAL = ["600", "601", "602"] * 6
STRANGE = [str(number) for number in range(700, 800)]
Child = subprocess.Popen[Any]


def details(record: Record) -> Record:
    alert = record["alert"]
    plain = {name: value for name, (value,) in alert["metadata"].items()}
    return plain | {"sid": alert["signature_id"], "action": alert["action"]}


def await_read(player: Child) -> None:
    """Wait for a player's "w r". When its line arrives, it may not have begun to read."""
    assert player.stdout
    assert player.stdout.readline() == b"\n"
    net.wait_for("the read", lambda: net.state_of(player.pid) == "S")


def end(process: Child) -> None:
    if process.returncode is None:
        process.kill()
        process.communicate()


class Detector(Node):
    def __init__(self, cleanup: ExitStack, folder: Path) -> None:
        super().__init__(net.Host(cleanup), folder, program=SANITIZED)
        self.cleanup = cleanup
        self.player = Path(shutil.copy(ROOT / "build/tests/host-player", folder / "player"))
        self.subject = Path(shutil.copy(ROOT / "build/tests/host-subject", folder / "subject"))

    def settle(self, **settings: object) -> Self:
        host = {name.replace("_", "-"): value for name, value in settings.items()}
        scope: Record = {} if "cgroups" in host else {"scope": "commands"}
        assert "scope" not in host
        self.configure({"host": scope | {"fold": "1h"} | host})
        return self

    def watch(self, **settings: object) -> Self:
        return self.settle(**settings).start()

    def spawn(self, *command: str | Path, **options: Any) -> Child:
        words: list[str | Path] = [self.program, "-c", self.config, "host", "run", "--", *command]
        pipes: Record = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
        with self.host.inside():
            process = subprocess.Popen(words, **pipes | options)
        self.cleanup.callback(end, process)
        return process

    def run(self, *command: str | Path, **options: Any) -> Child:
        process = self.spawn(*command, **options)
        process.communicate(timeout=120)
        return process

    def play(self, *words: str | Path) -> Child:
        return self.run(self.player, *words)

    def train(self, *words: str | Path) -> None:
        self.play(*words or USUAL)
        self.weir("host", "normalize", self.player)

    def host_json(self, *words: object) -> list[Record]:
        return [json.loads(line) for line in self.weir("host", *words, "--json").splitlines()]

    def profile(self, path: Path | None = None) -> Record:
        (profile,) = self.host_json("show", path or self.player)
        return profile

    def executables(self) -> set[str]:
        return {profile["executable"] for profile in self.host_json("profiles")}

    def counters(self) -> Record:
        return dict(self.status("host")["counters"])

    def alerts(self) -> list[Record]:
        """All so far: a save first writes those that wait to be folded."""
        self.ask("host", "save")
        return [details(record) for record in self.records()]


class Cgroup:
    """A new one below the test's own, which ends with all that is in it."""

    def __init__(self, cleanup: ExitStack, name: str) -> None:
        mounts = [line.split() for line in Path("/proc/mounts").read_text().splitlines()]
        root = next(mount[1] for mount in mounts if mount[2] == "cgroup2")
        own = Path("/proc/self/cgroup").read_text().partition("0::")[2].strip().rstrip("/")
        self.name = f"{own}/weir-test-{os.getpid()}-{name}"
        self.folder, self.cleanup = Path(root + self.name), cleanup
        self.folder.mkdir()
        cleanup.callback(self.folder.rmdir)

    def take(self, pid: int = 0) -> None:
        (self.folder / "cgroup.procs").write_text(str(pid))

    def spawn(self, *command: str | Path, **options: Any) -> Child:
        pipes: Record = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
        process = subprocess.Popen(command, preexec_fn=self.take, **pipes | options)
        self.cleanup.callback(end, process)
        return process
