"""A machine that runs weir, with settings, state and pins of its own."""

import json
import shlex
import subprocess
import tempfile
from pathlib import Path
from typing import Self

from lab import ROOT, WEIR, Record
from lab.net import Host, attachments, kill, libc, stop, wait_for
from lab.suricata import Settings

SANITIZED = ROOT / "build/tests/weir.sanitized"
MNT_DETACH = 2


def read_records(*paths: Path) -> list[Record]:
    """Those that are whole so far."""
    texts = [path.read_text() for path in paths if path.exists()]
    return [json.loads(line) for text in texts for line in text.split("\n")[:-1]]


class Node:
    def __init__(
        self, host: Host, folder: Path, settings: Settings | None = None, program: Path = WEIR
    ) -> None:
        self.host, self.folder, self.program = host, folder, program
        self.config, self.eve = folder / "weir.yaml", folder / "weir-eve.json"
        self.bpffs = folder / "bpf"
        self.bpffs.mkdir(parents=True)
        self._mount()
        host.cleanup.callback(self._unmount)
        # Short, for the paths of sockets, and open to the users that servers run as.
        short = Path(host.cleanup.enter_context(tempfile.TemporaryDirectory(prefix="weir-")))
        short.chmod(0o755)
        self.run_dir, self.state_dir = short / "run", folder / "state"
        self.configure(settings or {})

    def _mount(self) -> None:
        subprocess.run(["mount", "-t", "bpf", "weir-test", self.bpffs], check=True)

    def _unmount(self) -> None:
        libc.umount2(bytes(self.bpffs), MNT_DETACH)

    @property
    def places(self) -> dict[str, object]:
        """The dotted settings that keep weir inside this node, also for a suricata.yaml."""
        return {
            "weir.run-dir": self.run_dir,
            "weir.state-dir": self.state_dir,
            "weir.pin-dir": self.bpffs / "weir",
            "weir.eve.filename": self.eve,
        }

    def configure(self, settings: Settings) -> None:
        """Write weir.yaml. The names are those below weir:, and may be dotted."""
        pairs = self.places | {f"weir.{name}": value for name, value in settings.items()}
        lines = [f"{name}: {json.dumps(value, default=str)}\n" for name, value in pairs.items()]
        self.config.write_text("".join(lines))

    def ask(self, *words: object, stdin: str = "") -> "subprocess.CompletedProcess[str]":
        command = [str(word) for word in (self.program, "-c", self.config, *words)]
        with self.host.inside():
            return subprocess.run(
                command,
                input=stdin,
                capture_output=True,
                encoding="utf-8",
                errors="surrogateescape",
                timeout=300,
                check=False,
            )

    def weir(self, *words: object, stdin: str = "") -> str:
        """Run a command that must succeed."""
        done = self.ask(*words, stdin=stdin)
        if done.returncode:
            raise RuntimeError(f"weir {words} ended with {done.returncode}: {done.stderr}")
        return done.stdout

    def json(self, *words: object) -> list[Record]:
        return [json.loads(line) for line in self.ask(*words, "--json").stdout.splitlines()]

    def status(self, part: str) -> Record:
        return next((found for found in self.json("status") if found["part"] == part), {})

    def banned(self) -> set[str]:
        return {
            json.loads(line)["address"] for line in self.weir("ban", "list", "--json").splitlines()
        }

    def records(self) -> list[Record]:
        return read_records(self.eve)

    @property
    def log(self) -> str:
        """What the latest daemon has written to standard error."""
        return (self.folder / "daemon.log").read_text(errors="replace")

    def start(self) -> Self:
        """Start the daemon, and wait until it serves."""
        with (self.folder / "daemon.log").open("w") as log:
            command = shlex.join([str(self.program), "-c", str(self.config), "run"])
            self.daemon = self.host.start(command, log)

        def running() -> bool:
            if self.daemon.poll() is not None:
                raise RuntimeError(f"the daemon ended: {self.log}")
            return "weir: running" in self.log

        wait_for("the daemon", running)
        return self

    def stop(self) -> None:
        stop(self.daemon)
        if self.daemon.returncode:
            raise RuntimeError(f"the daemon ended with {self.daemon.returncode}: {self.log}")
        if "Sanitizer" in self.log or "runtime error" in self.log:
            raise RuntimeError(f"a sanitizer found a fault: {self.log}")

    def close(self) -> None:
        """Stop the daemon if it still runs, so that the sanitizers can report leaks."""
        if hasattr(self, "daemon") and self.daemon.poll() is None:
            self.stop()

    def kill(self) -> None:
        kill(self.daemon)

    def reboot(self) -> None:
        """Lose what a reboot loses: the pins, and with them the XDP and tcx programs."""
        self._unmount()
        self._mount()
        wait_for("the programs to detach", lambda: not attachments(self.host))
