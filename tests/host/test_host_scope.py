"""Which processes are watched, and as which program."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

from lab import net
from lab.detector import FULL, RETRAINING, STRANGE, USUAL, Cgroup, end

SH, PYTHON = os.path.realpath("/bin/sh"), os.path.realpath(sys.executable)


def write_script(path, text):
    path.write_text(text)
    path.chmod(0o755)
    return path


def named(items):
    return {(item["executable"], item["interpreter"]) for item in items}


def test_run_needs_no_daemon_and_watches_only_its_tree(bed):
    script = f"({bed.player} w r 600 <&3 &) 3<&0; exit 7"
    process = bed.spawn("sh", "-c", script)
    process.stdout.readline()
    subprocess.run([bed.subject, "hello"], check=True, capture_output=True)
    assert str(bed.player) in {task["executable"] for task in bed.host_json("ps")}
    second = bed.ask("host", "run", "true")
    assert (second.returncode, "another `weir host run`" in second.stderr) == (1, True)
    process.communicate()
    assert process.returncode == 7
    assert bed.executables() == {SH, str(bed.player)}
    assert "syscall_600" in {call["name"] for call in bed.profile()["syscalls"]}

    assert bed.ask("host", "run", "--", "/nowhere").returncode == 127
    process = bed.spawn(bed.player, "w", "r")
    process.stdout.readline()
    process.terminate()
    assert process.wait() == 128 + signal.SIGTERM


def test_scripts_are_told_apart_from_their_interpreter(bed):
    one = write_script(bed.folder / "one", "#!/bin/sh\n:\n")
    two = write_script(bed.folder / "two", "#!/usr/bin/env sh\n:\n")
    three = write_script(bed.folder / "three", "")
    bed.watch()
    (bed.folder / "below").mkdir()
    for command in ("../one", "./..//below/.././one", f"/../{two}"):
        bed.run(command, cwd=bed.folder / "below")
    bed.run(PYTHON, "three", cwd=bed.folder)
    bed.run("sh", "-c", ":")
    assert named(bed.host_json("profiles")) == {
        (str(one), SH),
        (str(two), "/usr/bin/env"),
        (str(two), SH),
        (str(three), PYTHON),
        (SH, None),
    }
    assert bed.profile(one)["starts"] == 2

    bed.weir("host", "normalize", one)
    write_script(one, "#!/bin/sh\necho; cd /; umask 0; echo </dev/null\n")
    bed.run(one)
    assert [(alert["sid"], alert["reason"]) for alert in bed.alerts()] == [(RETRAINING, "replaced")]


def test_cgroup_scope_takes_on_running_processes_and_follows_moves(bed):
    inside, beside = Cgroup(bed.cleanup, "a"), Cgroup(bed.cleanup, "ab")
    below, left_out = Cgroup(bed.cleanup, "a/below"), Cgroup(bed.cleanup, "a/out")
    script = write_script(bed.folder / "waits", "#!/bin/sh -e\necho; read line\n")
    relay = below.spawn(bed.subject, "relay")
    relay.stdin.write(b"\n")
    shell = inside.spawn("./waits", cwd=bed.folder)
    others = [group.spawn(bed.player, "w", "r") for group in (beside, left_out)]
    for process in (relay, shell, *others):
        process.stdout.readline()
    bed.watch(cgroups=[inside.name], exclude_cgroups=[left_out.folder])
    tasks = {task["pid"]: task for task in bed.host_json("ps")}
    assert named(tasks.values()) == {(str(bed.subject), None), (str(script), SH)}
    assert tasks[relay.pid]["threads"] == 2

    relay.stdin.write(b"\n")
    relay.stdout.readline()
    threads = [task for task in bed.host_json("ps", "--threads") if task["pid"] == relay.pid]
    assert [task["calls"] >= 10 for task in threads] == [True, True]
    assert bed.profile(bed.subject)["starts"] == 0
    assert named(bed.host_json("profiles", "--pid", shell.pid)) == {(str(script), SH)}

    inside.take(others[0].pid)
    beside.take(relay.pid)
    net.wait_for("the move", lambda: str(bed.player) in bed.executables())
    assert {task["pid"] for task in bed.host_json("ps")} == {shell.pid, others[0].pid}


def test_cgroup_that_is_made_again_stays_in_scope(bed):
    group = Cgroup(bed.cleanup, "service")
    bed.watch(cgroups=group.name)
    group.spawn(bed.player, *USUAL).communicate()
    bed.weir("host", "normalize", bed.player)
    group.folder.rmdir()
    group.folder.mkdir()
    group.spawn(bed.player, *STRANGE).communicate()
    assert [alert["cgroup"] for alert in bed.alerts()] == [group.name]


def test_excluded_programs_get_no_profile_but_what_they_start_does(bed):
    (bed.folder / "tools").mkdir()
    tool = shutil.copy(bed.player, bed.folder / "tools/tool")
    longer = shutil.copy(bed.player, bed.folder / "player2")
    bed.watch(exclude=[bed.player, f"{bed.folder}/tools/", "/bin/sh"])
    bed.run("sh", "-c", f"{bed.player} x {tool} x {longer}")
    assert bed.executables() == {str(longer)}

    process = bed.spawn(longer, "w", "r")
    process.stdout.readline()
    bed.settle(exclude=[longer]).weir("reload")
    assert bed.host_json("ps") == []
    end(process)
    bed.play()
    assert str(bed.player) in bed.executables()


def test_file_mounted_over_a_program_cannot_pass_for_its_upgrade(bed):
    bed.watch().train()
    mount = f"mount --bind {bed.subject} {bed.player} && exec {bed.player} hello"
    assert bed.run("unshare", "-Urm", "sh", "-c", mount).returncode == 0
    profiles = bed.host_json("profiles", bed.player)
    assert {(item["state"], item["image"] is None) for item in profiles} == {
        ("normal", True),
        ("training", False),
    }
    assert bed.alerts() == []


def test_odd_and_long_paths(bed):
    odd = shutil.copy(bed.player, bed.folder / os.fsdecode(b'a %41 "\x1b[2J\n\xff\xc3\xa9'))
    deep = bed.folder.joinpath(*["d" * 200] * 7)
    deep.mkdir(parents=True)
    programs = (odd, shutil.copy(bed.player, deep))
    for program in programs:
        bed.run(program, *USUAL)
    table = bed.weir("host", "normalize", *programs)
    assert (len(table.splitlines()), "\x1b" in table) == (3, False)
    for program in programs:
        bed.run(program, *STRANGE)
    assert [alert["executable"] for alert in bed.alerts()] == [
        f'{bed.folder}/a %41 "\x1b[2J\n\ufffd\xe9',
        str(deep)[:375],
    ]


def test_anomalies_that_are_read_after_the_command_ended_make_one_alert(bed):
    bed.settle()
    bed.train("w", "r", *USUAL)
    run = bed.spawn(bed.player, "w", "r", *STRANGE)
    run.stdout.readline()
    child = int(Path(f"/proc/{run.pid}/task/{run.pid}/children").read_text())
    run.send_signal(signal.SIGSTOP)
    net.wait_for("the stop", lambda: net.state_of(run.pid) == "T")
    # The signal then waits ahead of the ring's events.
    run.send_signal(signal.SIGCHLD)
    run.stdin.write(b"\n")
    net.wait_for("the command's end", lambda: net.state_of(child) == "Z")
    run.send_signal(signal.SIGCONT)
    run.communicate(timeout=60)
    assert len(bed.alerts()) == 1


def test_full_table_is_counted_and_reported(bed):
    third = shutil.copy(bed.player, bed.folder / "third")
    bed.watch(max_profiles=2)
    for program in (bed.player, bed.subject, third, third):
        bed.run(program)
    assert [alert["sid"] for alert in bed.alerts()] == [FULL]
    assert "2 starts went unwatched" in bed.weir("status")

    bed.weir("host", "forget", bed.subject)
    process = bed.spawn(third, "w", "r")
    process.stdout.readline()
    assert bed.executables() == {str(bed.player), str(third)}
    assert f"runs as process {process.pid}" in bed.ask("host", "forget", third).stderr
