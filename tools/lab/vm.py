"""Debian 12's kernel, the oldest that weir supports, under qemu's software emulation."""

import re
import shutil
import subprocess
from collections.abc import Iterable
from pathlib import Path

from lab import ROOT

INIT = """#!/bin/busybox sh
/bin/busybox --install -s /bin
mount -t proc none /proc
mount -t devtmpfs none /dev
mount -t sysfs none /sys
mount -t bpf none /sys/fs/bpf
mount -t cgroup2 none /sys/fs/cgroup
echo "kernel $(uname -r)"
sh /script
poweroff -f
"""
QEMU = "qemu-system-x86_64 -accel tcg -cpu max -m 1024 -nographic -no-reboot -nic none"


def run(folder: Path, script: str, programs: Iterable[Path]) -> str:
    """Run a shell script with busybox and these programs in /bin, and return the console.

    Whatever the caller has put in folder/root is there too.
    """
    root = folder / "root"
    for name in ("bin", "dev", "proc", "sys", "tmp"):
        (root / name).mkdir(parents=True, exist_ok=True)
    shutil.copy(shutil.which("busybox") or "busybox", root / "bin")
    for program in programs:
        shutil.copy(program, root / "bin")
        needs = subprocess.run(["ldd", program], capture_output=True, text=True, check=False)
        if libraries := re.findall(r"/\S+", needs.stdout):
            subprocess.run(["cp", "--parents", "-L", *libraries, root], check=True)
    (root / "script").write_text(script)
    (root / "init").write_text(INIT)
    (root / "init").chmod(0o755)
    subprocess.run("find . | cpio -o -H newc --quiet >../initrd", shell=True, cwd=root, check=True)

    files = ["-kernel", f"{ROOT}/.cache/vmlinuz-6.1", "-initrd", f"{folder}/initrd"]
    console = subprocess.check_output(
        # The timer check panics in a guest that is kept waiting.
        [*QEMU.split(), *files, "-append", "console=ttyS0 quiet panic=-1 no_timer_check"],
        stdin=subprocess.DEVNULL,
        errors="replace",
        timeout=600,
    )
    if "kernel 6.1." not in console:
        raise RuntimeError(f"Linux 6.1 did not start: {console[-4000:]}")
    return console
