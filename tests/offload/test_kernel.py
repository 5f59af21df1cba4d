"""The C tests, most of which run the real bytecode: here under sanitizers, and on Linux 6.1."""

import subprocess

import pytest

from lab import ROOT, vm

PROGRAMS = sorted(path.stem for path in (ROOT / "tests/offload/c").glob("test_*.c"))
SEEDS = [1, *(pytest.param(seed, marks=pytest.mark.full) for seed in range(2, 50))]


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("program", PROGRAMS)
def test_with_sanitizers(program, seed):
    command = [ROOT / f"build/tests/{program}.sanitized", str(seed), "600"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr


def test_on_debian_12_kernel(tmp_path):
    script = 'for test in /bin/test_*; do WEIR_DEBUG=1 $test 1 12; echo "$test ended with $?"; done'
    console = vm.run(tmp_path, script, [ROOT / "build/tests" / program for program in PROGRAMS])

    for program in PROGRAMS:
        assert f"/bin/{program} ended with 0" in console, console[-4000:]
