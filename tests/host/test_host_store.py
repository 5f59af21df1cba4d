"""Profiles across restarts, upgrades and machines, and the commands that change them."""

import json
import os
import random
import shutil
import socket
import sqlite3
import stat
import subprocess
from contextlib import closing

import pytest
from host_reference import tables

from lab import net
from lab.detector import ANOMALY, RETRAINING, STRANGE, USUAL, Cgroup, await_read


def test_profiles_survive_a_restart(bed):
    bed.watch().train(*USUAL, "c601", "x", bed.subject)
    bed.play(*USUAL, "700")
    before = bed.host_json("show", "--all")
    bed.stop()
    assert bed.host_json("show", "--all") == before
    assert bed.start().host_json("show", "--all") == before
    bed.play(*USUAL, "c601", "x", bed.subject)
    assert bed.alerts() == []
    bed.play(*STRANGE)
    assert [alert["sid"] for alert in bed.alerts()] == [ANOMALY]


def saved_calls(bed):
    with closing(sqlite3.connect(bed.state_dir / "host.db")) as db:
        return [calls for (calls,) in db.execute("SELECT calls FROM profiles")]


def test_profiles_are_saved_at_intervals(bed):
    bed.watch(save_interval="1s").play(*USUAL)
    net.wait_for("the save", lambda: saved_calls(bed) == [len(USUAL) + 1])


@pytest.mark.parametrize(
    "write", [1, 9, *(pytest.param(n, marks=pytest.mark.full) for n in range(2, 9))]
)
def test_kill_in_mid_write_leaves_the_last_save(bed, write):
    chance = random.Random(1)
    bed.train()
    before = bed.profile()
    bed.watch().play(*chance.choices(STRANGE, k=9))
    bed.run(shutil.copy(bed.player, bed.folder / "new"), *chance.choices(STRANGE, k=5000))
    inject = f"inject=pwrite64:signal=KILL:when={write}"
    command = ["strace", "-f", "-o", "/dev/null", "-e", inject, "-p", str(bed.daemon.pid)]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as tracer:
        assert "attached" in tracer.stderr.readline()
        assert bed.ask("host", "save").returncode == 1
    assert bed.daemon.wait() == -9
    assert bed.start().host_json("show", "--all") == [before]


def test_replaced_binary_trains_on_from_its_old_profile(bed):
    bed.watch().train()
    accepted = tables(bed.profile())[1]
    bed.play(*STRANGE)
    assert not accepted & tables(bed.profile())[0]
    os.replace(shutil.copy(bed.player, bed.folder / "new"), bed.player)
    process = bed.play(*STRANGE[:9])
    profile = bed.profile()
    assert profile["state"] == "training"
    assert accepted < tables(profile)[0]
    assert [(alert["sid"], alert.get("reason")) for alert in bed.alerts()] == [
        (RETRAINING, "replaced"),
        (ANOMALY, None),
    ]
    assert bed.alerts()[0]["pid"] == str(process.pid)


def test_binary_replaced_and_started_while_weir_was_down(bed):
    """The process of the old file must not pass for yet another version."""
    group = Cgroup(bed.cleanup, "service")
    bed.train()
    old = group.spawn(bed.player, "w", "r")
    old.stdout.readline()
    os.replace(shutil.copy(bed.player, bed.folder / "new"), bed.player)
    new = group.spawn(bed.player, "w", "r", *STRANGE)
    new.stdout.readline()
    bed.watch(cgroups=group.name, responses=[{"executable": bed.player, "kill-above": 3}])
    new.communicate(b"x")
    assert new.returncode == 0
    (alert,) = bed.alerts()
    assert (alert["reason"], alert["pid"], alert["cgroup"]) == (
        "replaced",
        str(new.pid),
        group.name,
    )


def test_inode_means_nothing(bed):
    bed.watch().train()
    stranger = bed.player.rename(bed.folder / "stranger")
    bed.run(stranger, "700")
    assert tables(bed.profile(stranger)) == [{(231, 700, 1)}, set()]
    shutil.copy2(stranger, bed.player)  # as from a backup
    bed.play(*USUAL)
    assert (bed.profile()["state"], bed.alerts()) == ("normal", [])


def test_export_and_import(bed):
    bed.train(*USUAL, "x", bed.subject)
    bed.weir("host", "normalize", "--all")
    trained, export = bed.profile(), bed.folder / "export"
    bed.weir("host", "export", "-o", export)
    records = [json.loads(line) for line in export.read_text().splitlines()]
    export.write_text("\ufeff" + "\r\n".join(json.dumps(record, indent=2) for record in records))

    shutil.rmtree(bed.state_dir)
    os.utime(bed.player, (1, 1))
    bed.subject.write_bytes(bed.subject.read_bytes()[:-1] + b"!")
    done = bed.watch().ask("host", "import", export)
    assert f"{bed.subject} is not the file that was trained" in done.stderr
    assert bed.profile(bed.subject)["state"] == "training"
    assert bed.profile() == trained
    bed.play(*STRANGE)
    assert [alert["sid"] for alert in bed.alerts()] == [ANOMALY]


def test_damaged_import_changes_nothing(bed):
    bed.train()
    good = json.loads(bed.weir("host", "export"))
    bed.weir("host", "forget", bed.player)
    for change, complaint in [
        ({"version": 3}, "format version 3"),
        ({"machine": "vax"}, "is not for"),
        ({"cells": "ffff0001"}, '"cells"'),
        ({"cells": good["cells"][:-1]}, '"cells"'),
        ({"window": 10}, '"window"'),
        ({"state": "odd"}, '"state"'),
        ({"calls": -1}, '"calls"'),
        ({"executable": "/" * 376}, '"executable"'),
        ({"executable": "/a%0"}, '"executable"'),
    ]:
        done = bed.ask("host", "import", "-", stdin=json.dumps(good) + json.dumps(good | change))
        assert done.returncode == 1
        assert "-: profile 2: " in done.stderr
        assert complaint in done.stderr
    assert "not JSON" in bed.ask("host", "import", "-", stdin=json.dumps(good)[:-9]).stderr
    assert bed.executables() == set()


def test_profiles_without_room_stay_saved(bed):
    bed.train(*USUAL, "x", bed.subject)
    assert bed.watch(max_profiles=1).executables() == {str(bed.player)}
    assert bed.counters()["unloaded_profiles"] == 1
    bed.stop()
    assert bed.executables() == {str(bed.player), str(bed.subject)}


def test_commands_on_a_running_process(bed):
    bed.watch().train()
    process = bed.spawn(bed.player, *["w", "r", *STRANGE[:3]] * 4, "w", "r")

    def step():
        process.stdin.write(b"x")
        await_read(process)

    await_read(process)
    step()
    assert bed.host_json("ps")[0]["lfc"] >= 5
    bed.weir("host", "sensitize", "--pid", process.pid)
    training, testing = tables(bed.profile())
    assert (training, bed.profile()["state"], bool(testing)) == (set(), "normal", True)
    assert "empty training table" in bed.ask("host", "normalize", bed.player).stderr

    bed.weir("host", "tolerize", bed.player)
    assert [(task["state"], task["lfc"]) for task in bed.host_json("ps")] == [("training", 0)]
    assert [alert.get("reason") for alert in bed.alerts()] == [None, "tolerize"]

    bed.weir("host", "pause")
    step()
    assert (tables(bed.profile())[0], bed.status("host")["paused"]) == (set(), True)
    bed.weir("host", "resume")
    step()
    assert (701, 700, 1) in tables(bed.profile())[0]

    bed.weir("host", "set", "window", "2")
    bed.weir("host", "reset", bed.player)
    assert (bed.profile()["syscalls"], bed.profile()["calls"]) == ([], 0)
    step()
    assert tables(bed.profile())[0] - {(0, 1, 1), (700, 0, 1)} == {
        (701, 700, 1),
        (702, 701, 1),
        (1, 702, 1),
    }
    assert "syscall_701" in bed.weir("host", "show", bed.player)


def test_settings_change_at_run_time_and_only_for_root(bed):
    bed.watch().train()
    bed.weir("host", "set", "alert-lfc", "7")
    assert {"name": "alert-lfc", "value": 7} in bed.host_json("set")
    bed.play(*USUAL, *STRANGE[:5])
    assert bed.alerts() == []
    for name, value in [("frame", "5"), ("window", "10"), ("scope", "commands"), ("odd", "1")]:
        assert bed.ask("host", "set", name, value).returncode == 1
    bed.weir("reload")
    assert "alert-lfc: 4" in bed.weir("host", "set")

    path = bed.run_dir / "host/control.sock"
    assert stat.S_IMODE(path.stat().st_mode) & 0o077 == 0
    with socket.socket(socket.AF_UNIX) as client:
        os.seteuid(65534)
        try:
            with pytest.raises(PermissionError):
                client.connect(str(path))
        finally:
            os.seteuid(0)


def test_wrong_settings_are_named(bed):
    for host, complaint in [
        ({}, "nothing to run"),
        ({"window": 6}, "has no scope"),
        ({"scope": "cgroups"}, "no cgroups are listed"),
        ({"scope": "commands", "cgroups": ["/a"]}, "must be cgroups"),
        ({"exclude": ["bin/sh"]}, "absolute path"),
        ({"exclude": ["/opt/*"]}, "ends in /"),
        ({"interpreters": ["python3"]}, "without its version"),
        ({"responses": [{"kill-above": 3}]}, "needs an executable"),
        ({"responses": [{"executable": "/a", "kill": 3}]}, "kill"),
    ]:
        bed.configure({"host": host})
        done = bed.ask("run")
        assert (done.returncode, complaint in done.stderr) == (1, True), done.stderr
    bed.settle()
    assert bed.ask("host", "reset").returncode == 2
    assert "no host detector runs" in bed.ask("host", "ps").stderr
    assert "/nowhere has no profile" in bed.ask("host", "show", "/nowhere").stderr
    assert not bed.state_dir.exists()


@pytest.mark.parametrize("wipe", ["attack", "sensitize"])
def test_accepted_pairs_outlast_a_wipe_and_a_restart(bed, wipe):
    rare = [*USUAL, "610", "611", "612", "613"]
    bed.watch().play(*rare)
    bed.train()
    _, accepted = tables(bed.profile())
    if wipe == "attack":
        bed.play(*STRANGE)
    else:
        bed.weir("host", "sensitize", bed.player)
    alerts = len(bed.alerts())
    for _ in range(2):
        bed.train()
        training, testing = tables(bed.profile())
        assert training < testing == accepted
    bed.play(*rare)
    assert len(bed.alerts()) == alerts


def test_calls_that_are_newer_than_libseccomp_have_names(bed):
    bed.watch().play("462", "c462", "469", "600")
    names = {call["name"] for call in bed.profile()["syscalls"]}
    assert names >= {"mseal", "mseal/32", "file_setattr", "syscall_600"}
