"""A real systemd-journald, in a mount namespace where none of the host's journal is to be seen."""

import shlex
import shutil
import signal
import socket
import struct
import tempfile
import uuid
from pathlib import Path

from lab.net import Host, wait_for

SETTINGS = """[Journal]
Storage=volatile
ReadKMsg=no
Audit=no
ForwardToSyslog=no
ForwardToWall=no
RateLimitBurst=0
RuntimeMaxUse=64M
"""
SCRIPT = """
mount --bind "$0" /run
mount -t tmpfs none /var/log
mount --bind /run/machine-id /etc/machine-id
[ ! -e /dev/kmsg ] || mount --bind /dev/null /dev/kmsg
exec env SYSTEMD_LOG_TARGET=console /lib/systemd/systemd-journald
"""


class Journald:
    def __init__(self, host: Host) -> None:
        self.host = host
        self.run = Path(host.cleanup.enter_context(tempfile.TemporaryDirectory(prefix="weir-")))
        self.run.chmod(0o755)
        self.directory = self.run / "log/journal"
        self.native, self.syslog = (self.run / "systemd/journal" / n for n in ("socket", "dev-log"))

    def start(self) -> "Journald":
        (self.run / "machine-id").write_text(uuid.uuid4().hex + "\n")
        (self.run / "systemd/journald.conf.d").mkdir(parents=True)
        (self.run / "systemd/journald.conf.d/zz-weir.conf").write_text(SETTINGS)
        self.directory.mkdir(parents=True)
        shutil.chown(self.directory, group="systemd-journal")
        self.directory.chmod(0o2755)
        private = ["unshare", "--mount", "--propagation", "private"]
        self.process = self.host.start(shlex.join([*private, "sh", "-ec", SCRIPT, str(self.run)]))
        wait_for("journald", self.files)
        return self

    def files(self) -> list[Path]:
        return list(self.directory.glob("*/*.journal"))

    def send(self, message: str, **fields: str) -> None:
        packet = b"".join(
            name.encode() + b"\n" + struct.pack("<Q", len(value.encode())) + value.encode() + b"\n"
            for name, value in {"MESSAGE": message, **fields}.items()
        )
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as end:
            end.sendto(packet, str(self.native))

    def rotate(self) -> None:
        before = len(self.files())
        self.process.send_signal(signal.SIGUSR2)
        wait_for("a new journal file", lambda: len(self.files()) > before)

    def wrap(self, program: Path) -> Path:
        """A program that runs the given one where this journal is the system's."""
        wrapper = self.run / program.name
        command = shlex.join(["nsenter", f"--mount=/proc/{self.process.pid}/ns/mnt", str(program)])
        wrapper.write_text(f'#!/bin/sh\nexec {command} "$@"\n')
        wrapper.chmod(0o755)
        return wrapper
