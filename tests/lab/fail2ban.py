"""Debian's fail2ban, as `make servers` unpacks it."""

import shlex
import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path

from lab import ROOT
from lab.net import Host, stop, wait_for


@dataclass(frozen=True)
class Fail2ban:
    debian: int

    @property
    def root(self) -> Path:
        return ROOT / f".cache/fail2ban-{self.debian}/root"

    @property
    def bin(self) -> Path:
        """Holds fail2ban-client, -server and -regex."""
        return self.root.parent / "bin"

    @property
    def package(self) -> Path:
        return self.root / "usr/lib/python3/dist-packages/fail2ban"

    @property
    def etc(self) -> Path:
        return self.root / "etc/fail2ban"


class Server:
    """A fail2ban-server with Debian's settings but for its default jail, and weir's actions."""

    def __init__(self, release: Fail2ban, host: Host, folder: Path, jails: str) -> None:
        self.release, self.host, self.etc = release, host, folder / "fail2ban"
        self.log_file, self.database = folder / "fail2ban.log", folder / "fail2ban.sqlite3"
        short = Path(host.cleanup.enter_context(tempfile.TemporaryDirectory(prefix="weir-")))
        self.socket = short / "fail2ban.sock"
        shutil.copytree(release.etc, self.etc, ignore=shutil.ignore_patterns("defaults-debian.*"))
        for action in (ROOT / "fail2ban-actions").glob("weir*"):
            shutil.copy(action, self.etc / "action.d")
        # Otherwise it looks up the host's name, where no resolver answers.
        (self.etc / "jail.d/lab.conf").write_text("[DEFAULT]\nignoreself = false\n")
        (self.etc / "jail.local").write_text(jails)
        (self.etc / "fail2ban.local").write_text(
            f"[DEFAULT]\nsocket = {self.socket}\npidfile = {short}/pid\n"
            f"logtarget = {self.log_file}\ndbfile = {self.database}\nallowipv6 = yes\n"
        )

    def _command(self, program: str, *words: str) -> str:
        return shlex.join([str(self.release.bin / program), "-c", str(self.etc), *words])

    @property
    def log(self) -> str:
        return self.log_file.read_text(errors="replace") if self.log_file.exists() else ""

    def start(self) -> "Server":
        console = self.etc.parent / "fail2ban.console"
        with console.open("w") as output:
            command = self._command("fail2ban-server", "-xf", "start")
            self.process = self.host.start(f"env PYTHONUNBUFFERED=1 {command}", output)

        def ready() -> bool:
            if self.process.poll() is not None:
                raise RuntimeError(f"fail2ban ended: {console.read_text()}{self.log}")
            return "Server ready" in console.read_text()

        wait_for("fail2ban", ready, 600)
        return self

    def client(self, *words: str) -> str:
        return self.host.run(self._command("fail2ban-client", *words))

    def stop(self) -> None:
        stop(self.process)
