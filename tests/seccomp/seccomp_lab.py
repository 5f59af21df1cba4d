"""weir's verdicts on one side, and the real kernel's on the other."""

import errno
import json
import signal
import subprocess
from contextlib import contextmanager

from lab import ROOT, cbpf
from lab.cbpf import Op

WEIR = ROOT / "build/tests/weir.sanitized"
PROBE = ROOT / "build/tests/seccomp-probe"
KILLED = f"signal {signal.SIGSYS:d}"
# These tests may get only the CPU that others leave, and libseccomp can need 3 s of it.
PATIENCE = 900
BITS = {"x86_64": 64, "x86": 32}
GETUID, GETPPID = 102, 110
# These change nothing and never fail, whatever their arguments.
HARMLESS = {"getpid", "getppid", "gettid", "getuid", "geteuid", "getgid", "getegid", "getpgrp"}
ONLY_IO = [Op(cbpf.LD_ABS), Op(cbpf.JGT, 1, 1), Op(cbpf.RET, cbpf.ALLOW), Op(cbpf.RET, cbpf.ERRNO)]


def weir(*arguments, status=0, config=None, program=WEIR, **options):
    command = [program, *(["-c", config] if config else []), "seccomp", *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE, **options)
    assert done.returncode == status, done.stderr
    assert "Sanitizer" not in done.stderr
    assert "runtime error" not in done.stderr
    return done


def explain(*arguments, **options):
    return list(
        map(json.loads, weir("explain", "--json", *arguments, **options).stdout.splitlines())
    )


def by_name(*arguments, **options):
    return {row["syscall"]: row for row in explain(*arguments, **options)}


def named(rows, verdict):
    return {name for name, row in rows.items() if row["verdict"] == verdict}


def save(folder, *programs):
    return [cbpf.write(folder / f"{i}.bpf", program) for i, program in enumerate(programs)]


def lines(trials):
    return "".join(" ".join(map(str, trial)) + "\n" for trial in trials)


def learn(node, trials):
    node.weir("host", "run", "--", PROBE, "calls", stdin=lines(trials))


def make_calls(trials, files=(), under=()):
    """The result of each (bits, number, argument...)."""
    command = [*under, PROBE, "calls", *files]
    results = subprocess.check_output(
        command, input=lines(trials), text=True, timeout=PATIENCE
    ).splitlines()
    assert len(results) == len(trials)
    return results


def passed(result):
    return result.isdigit()


def result_of(action):
    """What a call gets from an action that does not let it run. Nothing listens or traces."""
    kind, _, code = action.partition(" ")
    if kind == "errno":
        return str(-(int(code) if code.isdigit() else getattr(errno, code)))
    return str(-errno.ENOSYS) if kind in ("trace", "notify") else KILLED


@contextmanager
def holding(files=(), under=()):
    """A child of ours that waits under the filters."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([*under, PROBE, "hold", *files], **pipes) as child:
        try:
            assert child.stdout.readline() == b"\n"
            yield child
        finally:
            child.kill()


def parse_bitmaps(line):
    both = bytes.fromhex(line)
    assert len(both) == 128
    return {
        "x86_64": int.from_bytes(both[:64], "little"),
        "x86": int.from_bytes(both[64:], "little"),
    }


def check_bitmaps(maps, bare, rows):
    """The calls that weir calls cached are exactly those whose bit is set.

    bare are the bitmaps under ONLY_IO. The kernel leaves the bits past its last call set.
    """
    size = {arch: (~bits % 2**512).bit_length() for arch, bits in bare.items()}
    known = [row for row in rows if row["nr"] < size.get(row["arch"], 0)]
    assert len(known) > 350
    assert [
        row for row in known if (row["verdict"] == "cached") != maps[row["arch"]] >> row["nr"] & 1
    ] == []


class Bitmaps:
    def __init__(self, reader, folder):
        self.reader = reader
        with holding(save(folder, ONLY_IO)) as child:
            self.bare = self.read(child.pid)

    def read(self, pid):
        print(pid, file=self.reader.stdin, flush=True)
        return parse_bitmaps(self.reader.stdout.readline())

    def check(self, pid, rows):
        check_bitmaps(self.read(pid), self.bare, rows)
