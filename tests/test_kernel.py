"""The C tests, which run the real bytecode: here under sanitizers, and on Linux 6.1."""

import re
import shutil
import subprocess

import pytest

from lab import ROOT

PROGRAMS = sorted(path.stem for path in (ROOT / "tests/c").glob("test_*.c"))
SEEDS = [1, 2, *(pytest.param(seed, marks=pytest.mark.full) for seed in range(3, 50))]

INIT = """#!/bin/busybox sh
/bin/busybox mount -t sysfs none /sys
echo "kernel $(/bin/busybox uname -r)"
for test in /tests/*; do WEIR_DEBUG=1 $test 1 12; echo "$test ended with $?"; done
/bin/busybox poweroff -f
"""


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("program", PROGRAMS)
def test_with_sanitizers(program, seed):
    command = [ROOT / f"build/tests/{program}.sanitized", str(seed), "600"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr


def test_on_debian_12_kernel(tmp_path):
    root = tmp_path / "root"
    for folder in ("bin", "sys", "tests"):
        (root / folder).mkdir(parents=True)
    shutil.copy(shutil.which("busybox"), root / "bin")
    for program in PROGRAMS:
        path = shutil.copy(ROOT / "build/tests" / program, root / "tests")
        libraries = re.findall(r"/\S+", subprocess.check_output(["ldd", path], text=True))
        subprocess.run(["cp", "--parents", "-L", *libraries, root], check=True)
    (root / "init").write_text(INIT)
    (root / "init").chmod(0o755)
    subprocess.run("find . | cpio -o -H newc --quiet >../initrd", shell=True, cwd=root, check=True)

    command = "qemu-system-x86_64 -accel tcg -cpu max -m 1024 -nographic -no-reboot -nic none"
    files = ["-kernel", ROOT / ".cache/vmlinuz-6.1", "-initrd", tmp_path / "initrd"]
    console = subprocess.check_output(
        [*command.split(), *files, "-append", "console=ttyS0 quiet panic=-1"],
        stdin=subprocess.DEVNULL,
        errors="replace",
        timeout=600,
    )

    assert "kernel 6.1." in console
    for program in PROGRAMS:
        assert f"/tests/{program} ended with 0" in console, console[-4000:]
