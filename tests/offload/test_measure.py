"""weir offload measure."""

import json
import random
import signal
import subprocess
import threading
from contextlib import ExitStack
from pathlib import Path

import pytest

from lab import WEIR, net
from lab.engine import Engine
from lab.packets import CLIENT, Flow
from lab.suricata import Suricata
from weir.measure.statistics import Turn, judge

STATS_SETTING = Path("/proc/sys/kernel/bpf_stats_enabled")
QUICK = ("--time", "2.4", "--turn", "0.3")


@pytest.fixture(scope="module", params=[8, pytest.param(7, marks=pytest.mark.full)])
def engine(request):
    with ExitStack() as cleanup:
        engine = Engine(cleanup, Suricata(request.param))
        engine.start()
        yield engine


@pytest.fixture
def traffic(engine):
    flow, done = Flow((20000, 9999)), threading.Event()
    flow.datagram(CLIENT, b"\xf0" * 1000)

    def send():
        while not done.wait(0.005):
            for _ in range(50):
                engine.wire.send(flow.packets[0][1])

    sender = threading.Thread(target=send)
    sender.start()
    yield
    done.set()
    sender.join()


def start(engine, *words):
    # A test run in the background would hand down that SIGINT is ignored.
    command = ["env", "--default-signal", WEIR, "-c", engine.node.config, "offload", "measure"]
    command += words
    process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
    engine.cleanup.callback(process.kill)
    return process


def finish(process):
    out, err = process.communicate(timeout=120)
    return process.returncode, out, err


def in_a_pause(engine):
    process = start(engine, "--time", "600", "--turn", "0.5")
    net.wait_for("a pause", lambda: engine.sensor.status()["paused"])
    return process


def test_it_measures_both_ways(engine, traffic):
    status, out, err = finish(start(engine, *QUICK, "--json"))
    result = json.loads(out)
    on, paused = result["on"], result["paused"]
    # The verdict depends on what else the machine does.
    assert (status, err) == (result["ratio"] is None, "")
    assert (result["sensor"], result["rounds"]) == (engine.link, 4)
    assert on["skipped_share"] > 0.5
    assert paused["skipped_share"] == 0
    for way in (on, paused):
        assert min(way["packets"], way["suricata_ns"], way["kernel_ns"], way["spread_ns"]) > 0
        assert way["total_ns"] == pytest.approx(way["suricata_ns"] + way["kernel_ns"], abs=1)
    assert not engine.sensor.status()["paused"]
    assert not list(engine.node.run_dir.glob("offload.*"))


def test_it_says_that_there_is_no_traffic(engine):
    status, out, _ = finish(start(engine, "--time", "0.8"))
    assert (status, out.splitlines()[-1]) == (1, "There is too little traffic to tell.")


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT, signal.SIGHUP], ids=str)
def test_the_offload_resumes_however_it_ends(engine, traffic, number):
    setting = STATS_SETTING.read_text()
    process = in_a_pause(engine)
    assert STATS_SETTING.read_text() == setting
    process.send_signal(number)
    finish(process)

    # By its worker, since asking the plugin would make it look.
    def rests():
        before = wakeups(engine)
        threading.Event().wait(0.3)
        return wakeups(engine) - before < 10

    net.wait_for("Suricata's worker to rest", rests)
    assert not engine.sensor.status()["paused"]
    assert STATS_SETTING.read_text() == setting


def wakeups(engine):
    tasks = Path(f"/proc/{engine.engine.pid}/task").glob("*")
    (worker,) = (task for task in tasks if (task / "comm").read_text().startswith("W#"))
    return int((worker / "schedstat").read_text().split()[2])


def test_the_operator_has_the_last_word(engine):
    process = in_a_pause(engine)
    assert "another measurement runs" in finish(start(engine))[2]
    engine.node.weir("offload", "resume")
    assert finish(process) == (1, "", "weir: `weir offload resume` ended the measurement\n")

    process = in_a_pause(engine)
    engine.node.weir("offload", "pause")
    assert finish(process) == (1, "", "weir: `weir offload pause` ended the measurement\n")
    assert "run `weir offload resume` first" in finish(start(engine))[2]
    assert engine.sensor.status()["paused"]
    engine.node.weir("offload", "resume")
    assert finish(start(engine, "--time", "5", "--turn", "1"))[0] == 2


def rounds(rng, ratio, noise=0.05, rate=lambda: 50_000, count=15):
    def turn(cost, kernel):
        packets = int(rate())
        cpu = packets * cost * rng.lognormvariate(0, noise)
        return Turn(1, packets, packets, 0, cpu * (1 - kernel), cpu * kernel)

    return [(turn(1e-6, 0.3), turn(1e-6 * ratio / 0.9, 0.1)) for _ in range(count)]


@pytest.mark.parametrize(("ratio", "verdict"), [(3, "saves"), (0.8, "costs"), (1, "same")])
def test_the_interval_holds_the_true_ratio(ratio, verdict):
    results = [judge(rounds(random.Random(seed), ratio)) for seed in range(300)]
    inside = sum(one["ratio_low"] <= ratio <= one["ratio_high"] for one in results)
    assert 0.91 < inside / len(results) < 0.99
    assert sum(one["verdict"] == verdict for one in results) > 0.91 * len(results)


@pytest.mark.parametrize("seed", range(20))
def test_uneven_traffic_gets_no_ratio(seed):
    rng = random.Random(seed)
    bursts = rounds(rng, 3, rate=lambda: rng.choice([0, 1000, 90_000]))
    for uneven in (bursts, rounds(rng, 1.1, noise=1)):
        result = judge(uneven)
        assert (result["verdict"], result["ratio"]) == ("too-uneven", None)
