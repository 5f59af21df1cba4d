"""A short run of `make soak`, and proof that it would notice a leak."""

import subprocess
import sys

import pytest
import soak_gauges

import soak
from lab.suricata import Suricata

# Takes a little more of everything for each line. With the argument "tidy" it gives that back.
LEAKER = """
import ctypes, mmap, os, struct, sys, threading
SYS_BPF = {"x86_64": 321, "aarch64": 280}[os.uname().machine]
held = []
for line in sys.stdin:
    array = ctypes.create_string_buffer(struct.pack("4I", 2, 4, 8, 4000), 72)
    bpf_map = ctypes.CDLL(None).syscall(SYS_BPF, 0, array, 72)
    memory, done = mmap.mmap(-1, 1 << 20), threading.Event()
    memory.write(bytes(1 << 20))
    thread = threading.Thread(target=done.wait, daemon=True)
    thread.start()
    held.append(memory)
    if sys.argv[1] == "tidy":
        os.close(bpf_map), memory.close(), done.set(), thread.join()
        while len(os.listdir("/proc/self/task")) > 1:
            pass
    print(flush=True)
"""


def test_all_parts_stay_flat_and_miss_nothing(tmp_path):
    # With fewer rounds, the warm-up ends before the heaps of the daemon's threads have settled.
    samples, planted = soak.soak(Suricata(8), tmp_path, 30)
    assert soak.faults(samples, planted) == [], samples.table()
    measured = {(trend.subject, trend.gauge) for trend in samples.trends()}
    assert {(soak.WITH_WEIR, "BPF programs"), ("edge daemon", "BPF maps")} <= measured


@pytest.mark.parametrize("twin", [None, "tidy", "leaky"])
def test_a_leak_is_noticed_unless_the_twin_has_it_too(cleanup, tmp_path, twin):
    def start(manner):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
        process = subprocess.Popen([sys.executable, "-c", LEAKER, manner], **pipes)
        return cleanup.enter_context(process)

    processes = {"weir": start("leaky"), "tidy": start("tidy"), "leaky": start("leaky")}
    samples = soak_gauges.Samples({"weir": twin} if twin else {})
    for number in range(24):
        for name, process in processes.items():
            process.stdin.write(b"\n")
            process.stdout.readline()
            samples.add({name: soak_gauges.of_process(process.pid)})
        (tmp_path / f"{number}.db").write_bytes(bytes(100_000))
        samples.add({"state": soak_gauges.of_folders(tmp_path)})

    def leaks(subject):
        return {gauge for name, gauge in samples.leaks() if name == subject}

    expected = {"memory KB", "descriptors", "threads", "BPF maps", "BPF KB"}
    assert leaks("weir") - {"mappings"} == (set() if twin == "leaky" else expected)
    assert (leaks("tidy"), leaks("state")) == (set(), {"files", "state KB"})
    assert "LEAK" in samples.table()
    assert soak.faults(samples, {"bans": (5, 4)})[-1] == "bans: 4, not 5"
