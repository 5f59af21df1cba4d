"""Delays and kills, and who is spared."""

import os
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest

from lab import WEIR, net
from lab.detector import ANOMALY, DELAYED, KILLED, STRANGE, USUAL
from lab.net import state_of


def test_kill_comes_above_its_lfc(bed):
    bed.watch(responses=[{"executable": bed.player, "kill-above": 5}]).train()
    assert bed.play(*USUAL, *STRANGE[:4]).returncode == 0
    assert bed.play(*USUAL, *STRANGE).returncode == -signal.SIGKILL
    assert [(alert["sid"], alert["lfc"]) for alert in bed.alerts()] == [
        (ANOMALY, "5"),
        (KILLED, "6"),
    ]


def test_responses_spare_whom_they_must(bed):
    names = ("plain", "protected", "exempt", "weir", "untrained")
    programs = [shutil.copy(bed.player, bed.folder / name) for name in names]
    (bed.folder / "link").symlink_to(bed.folder)
    rules = [{"executable": f"{bed.folder}/link/", "kill-above": 0}, {"executable": programs[2]}]
    bed.watch(responses=rules, protect=[programs[1]])
    for program in programs:
        bed.run(program, *USUAL)
    bed.weir("host", "normalize", *programs[:4])
    ends = [bed.run(program, *STRANGE).returncode for program in programs]
    assert ends == [-signal.SIGKILL, 0, 0, 0, 0]

    bed.settle().weir("reload")
    assert bed.run(programs[0], *STRANGE).returncode == 0


def test_anomalies_do_not_outlast_an_unwatched_program(bed):
    between, last = (shutil.copy(bed.player, bed.folder / name) for name in ("between", "last"))
    bed.watch(exclude=[between], responses=[{"executable": last, "kill-above": 3}])
    bed.play(*USUAL, "x", last, *USUAL)
    bed.weir("host", "normalize", "--all")
    assert bed.play(*STRANGE[:9], "x", last, *USUAL).returncode == -signal.SIGKILL
    assert bed.play(*STRANGE[:9], "x", between, *USUAL * 8, "x", last, *USUAL).returncode == 0


def test_pid_1_is_spared(bed):
    """In a PID namespace of the test's own, which also holds the daemon."""
    bed.settle(responses=[{"executable": bed.player, "kill-above": 0}], fold="0")
    bed.train("600", "601", "[", "]")
    weir = f"{WEIR} -c {bed.config}"
    script = f"""
        {weir} run &
        until {weir} host ps; do sleep 0.05; done >/dev/null 2>&1
        exec {weir} host run {bed.player} 600 601 [ 700 ] 701 702 703 w r
    """
    command = ["unshare", "--pid", "--kill-child", "--mount-proc", "sh", "-c", script]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"\n"
        alerts = {(alert["pid"] == "1", alert["sid"]) for alert in bed.alerts()}
    assert process.returncode == 0
    assert alerts == {(True, ANOMALY), (False, KILLED)}


def test_delay_doubles_up_to_its_cap(bed):
    rule = {"executable": bed.player, "delay": "20ms", "max-delay": "160ms"}
    bed.watch(responses=[rule]).train()
    began = time.monotonic()
    assert bed.play(*USUAL, *STRANGE[:12]).returncode == 0
    # Without the cap it would take 164 s.
    assert 0.04 + 0.08 + 0.16 * 10 < time.monotonic() - began < 60
    assert bed.counters()["delays"] == 12
    assert [(alert["sid"], alert["delay_ms"]) for alert in bed.alerts()] == [(DELAYED, "160")]


def test_delay_follows_the_lfc_with_no_daemon(bed):
    bed.settle(responses=[{"executable": bed.player, "delay": "3ms", "delay-above": 1}]).train()
    for count in (1, 2, 4):
        assert bed.play(*USUAL, *STRANGE[:count]).returncode == 0
    delays = [(alert["lfc"], alert["delay_ms"]) for alert in bed.alerts()]
    assert delays == [("2", "12"), ("3", "24"), ("5", "96")]


def test_exec_is_stopped_at_the_32_bit_entry_too(bed):
    bed.watch(responses=[{"executable": bed.player, "stop-exec-above": 0}]).train()
    assert bed.play(*USUAL, "700").returncode == 0
    assert bed.play(*USUAL, "c11").returncode == -signal.SIGKILL


def test_a_delayed_blocking_call_is_delayed_once(bed):
    rule = {"executable": bed.player, "delay": "1ms", "max-delay": "1ms"}
    bed.watch(responses=[rule]).train()
    process = bed.spawn(bed.player, "700", "r", "w")
    net.wait_for("the read", lambda: bed.counters()["delays"] and state_of(process.pid) == "S")
    assert process.communicate(b"x")[0] == b"\n"
    assert bed.counters()["delays"] == 2


def guard_of(daemon):
    lists = Path(f"/proc/{daemon.pid}/task").glob("*/children")
    (pid,) = " ".join(path.read_text() for path in lists).split()
    assert Path(f"/proc/{pid}/comm").read_text() == "weir-guard\n"
    return int(pid)


@pytest.mark.parametrize("fate", ["stopped", "killed", "killed unaware", "killed with its guard"])
def test_no_process_stays_stopped_when_weir_ends(bed, fate):
    rule = {"executable": bed.player, "delay": "1h", "max-delay": "1h"}
    bed.watch(responses=[rule]).train("w", "r", *USUAL)
    process = bed.spawn(bed.player, "w", "r", *STRANGE)
    process.stdout.readline()
    if fate == "killed unaware":
        bed.daemon.send_signal(signal.SIGSTOP)
    process.stdin.write(b"x")
    net.wait_for("the stop", lambda: state_of(process.pid) == "T")
    if fate == "killed with its guard":
        assert bed.host_json("ps")[0]["lfc"] == 1
        guard = guard_of(bed.daemon)
        bed.daemon.send_signal(signal.SIGSTOP)
        os.kill(guard, signal.SIGKILL)
    bed.daemon.send_signal(signal.SIGTERM if fate == "stopped" else signal.SIGKILL)
    assert process.wait(60) == 0
    bed.daemon.wait()


def test_pause_lets_a_delayed_process_go(bed):
    rule = {"executable": bed.player, "delay": "1h", "max-delay": "1h"}
    bed.watch(responses=[rule]).train()
    process = bed.spawn(bed.player, *STRANGE)
    net.wait_for("the stop", lambda: state_of(process.pid) == "T")
    assert bed.counters()["delays"] == 1
    bed.weir("host", "pause")
    assert process.wait(60) == 0
