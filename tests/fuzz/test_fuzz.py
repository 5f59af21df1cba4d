"""A short run of each fuzz target, which tries the same inputs every time."""

import fcntl
import os
import re
import sys
import termios
import time
from concurrent.futures import ThreadPoolExecutor

import fuzzers
import pytest

PROGRAM = fuzzers.ROOT / "build/fuzz/fuzz"
TARGETS = sorted(path.stem for path in (fuzzers.HERE / "seeds").glob("*.txt"))
RUNS = 4000
SLOW = dict.fromkeys(
    ["control", "eve_alerts", "jail_state", "worker_reports", "syslog", *fuzzers.PYTHON_TARGETS],
    300,
)
SLOW |= dict.fromkeys(
    ["dates", "filter", "log_file", "presets", "redis", "seccomp_profile", "settings"], 1000
)


def fuzz(program, target, scratch, runs, digests=None):
    options = [*fuzzers.REPEATABLE, "-print_funcs=0", f"-runs={runs}"]
    done = fuzzers.run(program, target, scratch, *options, digests=digests, capture_output=True)
    return done.returncode, (done.stdout + done.stderr).decode(errors="replace")


def unread(pipe):
    return int.from_bytes(fcntl.ioctl(pipe, termios.FIONREAD, bytes(4)), sys.byteorder)


def test_each_target_has_seeds():
    assert sorted([*fuzzers.c_targets(PROGRAM), *fuzzers.PYTHON_TARGETS]) == TARGETS


@pytest.mark.parametrize("target", TARGETS)
def test_a_short_run_finds_no_fault(target, tmp_path):
    status, log = fuzz(PROGRAM, target, tmp_path, SLOW.get(target, RUNS))
    assert status == 0, log[-6000:]
    assert re.search(r"DONE\s+cov: [1-9]", log)


def test_a_stall_within_an_input_is_no_fault(tmp_path):
    """The checksums go to a pipe with room for one, so the second input waits."""
    os.mkfifo(tmp_path / "pipe")
    with ThreadPoolExecutor() as pool, open(tmp_path / "pipe", "r+b", buffering=0) as pipe:
        size = fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, 1)
        pipe.write(bytes(size - len("00000000\n")))
        run = pool.submit(fuzz, PROGRAM, "fail2ban_regex", tmp_path, 0, pipe.name)
        while not run.done() and unread(pipe) < size:
            time.sleep(0.1)
        time.sleep(3)
        pipe.read(size)
        status, log = run.result()
    assert status == 0, log[-6000:]


@pytest.mark.full
@pytest.mark.parametrize("target", TARGETS)
def test_a_short_run_meets_the_same_inputs_each_time(target, tmp_path):
    runs, met = SLOW.get(target, RUNS), []
    for scratch in (tmp_path / "a", tmp_path / "a folder with a longer name" / "é"):
        scratch.mkdir(parents=True)
        status, log = fuzz(PROGRAM, target, scratch, runs, scratch / "digests")
        assert status == 0, log[-6000:]
        met.append((scratch / "digests").read_text().split())
    assert len(met[0]) >= runs
    assert met[0] == met[1]


@pytest.mark.parametrize(
    ("target", "finding"),
    [("address", "stack-buffer-overflow|out of bounds"), ("literals", "wrong answer: pcre2_match")],
    ids=["overflow", "wrong answer"],
)
def test_a_planted_bug_is_found(target, finding, tmp_path):
    planted = PROGRAM.with_suffix(".planted")
    assert fuzz(planted, target, tmp_path, 0)[0] == 0, "the seeds alone find it"
    status, log = fuzz(planted, target, tmp_path, 1_000_000)
    assert status != 0
    assert re.search(finding, log), log[-6000:]
