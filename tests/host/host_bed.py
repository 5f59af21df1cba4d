"""A host detector whose scope holds only what a test starts through it."""

import json
import os
import shutil
import subprocess
from pathlib import Path

from lab import ROOT, net
from lab.node import Node

SANITIZED = ROOT / "build/tests/weir.sanitized"
ANOMALY, DELAYED, EXEC_STOPPED, KILLED, RETRAINING, FULL = range(1900200, 1900206)
USUAL = ["600", "601", "602"] * 6
STRANGE = [str(number) for number in range(700, 800)]


def details(record):
    alert = record["alert"]
    plain = {name: value for name, (value,) in alert["metadata"].items()}
    return plain | {"sid": alert["signature_id"], "action": alert["action"]}


def state_of(pid):
    return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0]


def await_read(player):
    """Wait for a player's "w r". When its line arrives, it may not have begun to read."""
    assert player.stdout.readline() == b"\n"
    net.wait_for("the read", lambda: state_of(player.pid) == "S")


def end(process):
    process.kill()
    process.communicate()


class Bed(Node):
    def __init__(self, cleanup, folder):
        super().__init__(net.Host(cleanup), folder, program=SANITIZED)
        self.cleanup = cleanup
        self.player = Path(shutil.copy(ROOT / "build/tests/host-player", folder / "player"))
        self.subject = Path(shutil.copy(ROOT / "build/tests/host-subject", folder / "subject"))

    def settle(self, **settings):
        host = {name.replace("_", "-"): value for name, value in settings.items()}
        scope = {} if "cgroups" in host else {"scope": "commands"}
        assert "scope" not in host
        self.configure({"host": scope | {"fold": "1h"} | host})
        return self

    def watch(self, **settings):
        return self.settle(**settings).start()

    def spawn(self, *command, **options):
        words = [self.program, "-c", self.config, "host", "run", "--", *command]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
        with self.host.inside():
            process = subprocess.Popen(words, **pipes | options)
        self.cleanup.callback(lambda: process.returncode is None and end(process))
        return process

    def run(self, *command, **options):
        process = self.spawn(*command, **options)
        process.communicate(timeout=120)
        return process

    def play(self, *words):
        return self.run(self.player, *words)

    def train(self, *words):
        self.play(*words or USUAL)
        self.weir("host", "normalize", self.player)

    def host_json(self, *words):
        return [json.loads(line) for line in self.weir("host", *words, "--json").splitlines()]

    def profile(self, path=None):
        (profile,) = self.host_json("show", path or self.player)
        return profile

    def executables(self):
        return {profile["executable"] for profile in self.host_json("profiles")}

    def counters(self):
        return self.status("host")["counters"]

    def alerts(self):
        """All so far: a save first writes those that wait to be folded."""
        self.ask("host", "save")
        return [details(record) for record in self.records()]


class Cgroup:
    """A new one below the test's own, which ends with all that is in it."""

    def __init__(self, cleanup, name):
        mounts = [line.split() for line in Path("/proc/mounts").read_text().splitlines()]
        root = next(mount[1] for mount in mounts if mount[2] == "cgroup2")
        own = Path("/proc/self/cgroup").read_text().partition("0::")[2].strip().rstrip("/")
        self.name = f"{own}/weir-test-{os.getpid()}-{name}"
        self.folder, self.cleanup = Path(root + self.name), cleanup
        self.folder.mkdir()
        cleanup.callback(self.folder.rmdir)

    def take(self, pid=0):
        (self.folder / "cgroup.procs").write_text(str(pid))

    def spawn(self, *command, **options):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
        process = subprocess.Popen(command, preexec_fn=self.take, **pipes | options)
        self.cleanup.callback(lambda: process.returncode is None and end(process))
        return process
