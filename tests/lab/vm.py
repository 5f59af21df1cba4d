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
for module in /modules/*.ko; do [ ! -e $module ] || insmod $module; done
sh /script
poweroff -f
"""
QEMU = "qemu-system-x86_64 -accel tcg -cpu max -m 1024 -nographic -no-reboot -nic none"
NIC = "-netdev hubport,id=n{0},hubid=0 -device virtio-net-pci,netdev=n{0},romfile="
VIRTIO_NET = """virtio virtio_ring virtio_pci_legacy_dev virtio_pci_modern_dev virtio_pci
    failover net_failover virtio_net"""


def run(
    folder: Path, script: str, programs: Iterable[Path], modules: Iterable[str] = (), nics: int = 0
) -> str:
    """Run a shell script with busybox and these programs in /bin, and return the console.

    Whatever the caller has put in folder/root is there too. The modules are loaded in their
    order. The NICs are joined to each other, and to nothing else.
    """
    root = folder / "root"
    for name in ("bin", "dev", "modules", "proc", "sys", "tmp"):
        (root / name).mkdir(parents=True, exist_ok=True)
    shutil.copy(shutil.which("busybox") or "busybox", root / "bin")
    for program in programs:
        shutil.copy(program, root / "bin")
        needs = subprocess.run(["ldd", program], capture_output=True, text=True, check=False)
        if libraries := re.findall(r"/\S+", needs.stdout):
            subprocess.run(["cp", "--parents", "-L", *libraries, root], check=True)
    for number, name in enumerate([*(VIRTIO_NET.split() if nics else []), *modules]):
        shutil.copy(ROOT / f".cache/modules-6.1/{name}.ko", root / f"modules/{number:02}.ko")
    (root / "script").write_text(script)
    (root / "init").write_text(INIT)
    (root / "init").chmod(0o755)
    subprocess.run("find . | cpio -o -H newc --quiet >../initrd", shell=True, cwd=root, check=True)

    options = ["-kernel", f"{ROOT}/.cache/vmlinuz-6.1", "-initrd", f"{folder}/initrd"]
    options += [word for number in range(nics) for word in NIC.format(number).split()]
    console = subprocess.check_output(
        # The timer check panics in a guest that is kept waiting.
        [*QEMU.split(), *options, "-append", "console=ttyS0 quiet panic=-1 no_timer_check"],
        stdin=subprocess.DEVNULL,
        errors="replace",
        timeout=600,
    )
    if "kernel 6.1." not in console:
        raise RuntimeError(f"Linux 6.1 did not start: {console[-4000:]}")
    return console
