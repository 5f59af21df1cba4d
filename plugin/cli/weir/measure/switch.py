"""What a measurement changes on the machine. The kernel undoes both when the process ends."""

import ctypes
import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from weir.errors import WeirError

# As in plugin/suricata/offload/pause.h.
LOCK_FILE = "offload.measure"
RUNNING_BYTE, PAUSED_BYTE = 0, 1
BPF_STATS_RUN_TIME = 0


@contextmanager
def kernel_timed() -> Iterator[None]:
    """The kernel times BPF programs while this descriptor is open."""
    fd = ctypes.CDLL("libbpf.so.1").bpf_enable_stats(BPF_STATS_RUN_TIME)
    if fd < 0:
        raise WeirError(f"cannot time BPF programs, which takes CAP_SYS_ADMIN: {os.strerror(-fd)}")
    try:
        yield
    finally:
        os.close(fd)


class Switch:
    """Pauses the offload by holding a lock that the plugins look for."""

    def __init__(self, run_dir: Path) -> None:
        self.path = run_dir / LOCK_FILE
        self.fd = os.open(self.path, os.O_WRONLY | os.O_CREAT | os.O_NOFOLLOW)
        os.fchmod(self.fd, 0o644)  # for Suricata's user
        try:
            fcntl.lockf(self.fd, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, RUNNING_BYTE)
        except BlockingIOError:
            raise WeirError(f"another measurement runs, and holds {self.path}") from None

    @property
    def removed(self) -> bool:
        """As `weir offload resume` does."""
        return not os.fstat(self.fd).st_nlink

    def set(self, paused: bool) -> None:
        fcntl.lockf(
            self.fd, fcntl.LOCK_EX | fcntl.LOCK_NB if paused else fcntl.LOCK_UN, 1, PAUSED_BYTE
        )

    def close(self) -> None:
        if not self.removed:
            self.path.unlink()
        os.close(self.fd)
