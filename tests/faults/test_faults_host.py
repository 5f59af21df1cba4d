"""The host detector with a damaged file, a full disk, a kill and a clock step."""

import json
import re
import shutil
import sqlite3
import subprocess
from contextlib import closing

import pytest

from lab import ROOT, WEIR, net
from lab.detector import ANOMALY, STRANGE, USUAL, Detector, await_read
from lab.faults import DAY, Clock, Disk, halve, kept, overwrite, spoil_page_with
from lab.net import kill


@pytest.fixture
def bed(cleanup, tmp_path):
    made = Detector(cleanup, tmp_path)
    made.program = WEIR
    return made


def train_copies(bed, count):
    """Returns the programs. Their profiles fill several pages."""
    programs = [shutil.copy(bed.player, bed.folder / f"copy{n:02}") for n in range(count)]
    for program in programs:
        bed.run(program, *USUAL, *STRANGE[:12])
    bed.weir("host", "normalize", "--all")
    return {str(program) for program in programs}


DAMAGE = {
    "header": (lambda path: overwrite(path, 0, 100), 12),
    "middle": (lambda path: spoil_page_with(path, b'copy06"'), 8),
    "cut": (halve, 1),
}


@pytest.mark.parametrize("how", DAMAGE)
def test_damaged_profiles_are_kept_and_salvaged_by_a_writer(bed, how):
    (damage, least), store = DAMAGE[how], bed.state_dir / "host.db"
    programs = train_copies(bed.watch(), 12)
    bed.stop()
    damage(store)
    damaged = store.read_bytes()
    reader = bed.ask("host", "profiles")
    assert (reader.returncode, "the detector sets it aside" in reader.stderr) == (1, True)
    assert kept(bed) == []

    salvaged = bed.start().executables()
    assert "it is kept as" in bed.log
    assert salvaged <= programs
    assert len(salvaged) >= least
    bed.run(min(salvaged), *STRANGE[50:])
    assert [alert["sid"] for alert in bed.alerts()] == [ANOMALY]
    assert (bed.state_dir / "host.db.damaged-1").read_bytes() == damaged


def test_running_detector_makes_up_for_a_damaged_file(cleanup, tmp_path):
    bed = Detector(cleanup, tmp_path)
    bed.watch().train()
    bed.stop()
    before = bed.start().profile()
    spoil_page_with(bed.state_dir / "host.db", b'player"')
    bed.stop()
    assert (bed.profile(), kept(bed)[0]) == (before, "host.db.damaged-1")


def test_detector_goes_on_with_a_full_disk_and_saves_later(bed):
    disk = Disk(bed)
    bed.eve = bed.folder / "eve.json"
    bed.watch().train()
    bed.stop()
    disk.fill()
    bed.start()
    disk.fill()
    bed.run(bed.subject)
    bed.play(*STRANGE)
    refused = bed.ask("host", "save")
    assert (refused.returncode, "No space left on device" in refused.stderr) == (1, True)
    assert bed.counters()["failed_saves"] == 1
    assert [alert["sid"] for alert in bed.alerts()] == [ANOMALY]

    disk.free()
    bed.weir("host", "save")
    learned = bed.host_json("show", "--all")
    kill(bed.daemon)
    assert (bed.host_json("show", "--all"), kept(bed)) == (learned, [])


def test_watched_program_outlives_a_daemon_that_is_killed(bed):
    bed.watch(responses=[{"executable": bed.player, "kill-above": 3}])
    process = bed.spawn(bed.player, "w", "r", *USUAL, "w", "r", *STRANGE)
    process.stdout.readline()
    process.stdin.write(b"x")
    await_read(process)
    bed.weir("host", "normalize", bed.player)
    kill(bed.daemon)
    assert bed.start().profile()["state"] == "normal"
    process.communicate(b"x")
    assert process.returncode == 0
    assert bed.play(*STRANGE).returncode == -9


def test_frozen_profile_keeps_its_wait_when_the_clock_is_set(bed):
    clock = Clock(bed)
    bed.watch(normal_wait="2d").play(*USUAL * 9)
    bed.play(*USUAL * 200)

    def wait():
        (line,) = (line for line in bed.status("host")["summary"] if "next profile" in line)
        return line

    for ahead in (30 * DAY, -30 * DAY, 9 * DAY):
        clock.set(ahead)
        bed.play(*USUAL * 200)
        assert bed.profile()["state"] == "frozen"
        assert re.search("can alert in (2d$|1d23h)", wait())
    bed.stop()
    assert bed.start().profile()["state"] == "frozen"

    # Time that passes while no detector runs still counts.
    bed.stop()
    clock.set(12 * DAY)
    bed.start()
    net.wait_for("the end of the wait", lambda: bed.profile()["state"] == "normal")


def test_start_is_still_accepted_after_a_wipe_and_retraining(bed):
    start, work = STRANGE[:20], [*USUAL, "w", "r"]
    bed.watch(responses=[{"executable": bed.player, "kill-above": 3}])
    process = bed.spawn(bed.player, *start, *work * 5)

    def go_on():
        process.stdin.write(b"x")
        await_read(process)

    await_read(process)
    go_on()
    for command in ("normalize", "sensitize", "tolerize"):
        bed.weir("host", command, bed.player)
    go_on()
    go_on()
    kill(process)
    bed.stop()
    bed.start().weir("host", "normalize", bed.player)
    again = bed.spawn(bed.player, *start, *work)
    assert again.stdout.readline() == b"\n"
    assert bed.play(*STRANGE[50:]).returncode == -9


def test_profile_that_was_not_loaded_is_kept_before_it_is_replaced(bed):
    bed.train()
    with closing(sqlite3.connect(bed.state_dir / "host.db")) as db, db:
        db.execute("UPDATE profiles SET record = json_set(record, '$.window', 99)")
        ((record,),) = db.execute("SELECT record FROM profiles")
    bed.watch().weir("host", "save")
    assert (bed.counters()["unloaded_profiles"], kept(bed)) == (1, [])
    for _ in range(2):
        bed.play(*USUAL)
        bed.weir("host", "save")
    assert [(bed.state_dir / name).read_text() for name in kept(bed)] == [record + "\n"]


def test_run_in_another_pid_namespace_is_the_one_that_is_watched(bed):
    """Its own id there is 1. The daemon has a namespace too, so a mistake could reach no other."""
    weir = f"{WEIR} -c {bed.settle().config}"
    script = f"""
        {weir} run &
        until {weir} host ps; do sleep 0.05; done >/dev/null 2>&1
        unshare --pid --fork {weir} host run {bed.player} 600 && exec {weir} host profiles --json
    """
    command = ["unshare", "--pid", "--kill-child", "--mount-proc", "sh", "-c", script]
    with bed.host.inside():
        shown = subprocess.run(command, stdout=subprocess.PIPE, check=True, timeout=120).stdout
    assert [json.loads(line)["executable"] for line in shown.splitlines()] == [str(bed.player)]


@pytest.mark.parametrize("running", [True, False], ids=["running", "stopped"])
def test_new_library_returns_a_profile_with_a_response_to_training(cleanup, tmp_path, running):
    bed, library = Detector(cleanup, tmp_path), tmp_path / "lib/libextra.so.1"
    library.parent.mkdir(0o755)
    shutil.copy(ROOT / "build/tests/step.so", library)
    library.chmod(0o755)
    cat = shutil.copy("/bin/cat", tmp_path)
    bed.watch(responses=[{"executable": cat, "kill-above": 3}])
    process = bed.spawn("env", f"LD_PRELOAD={library}", cat)
    process.stdin.write(b"x\n")
    process.stdout.readline()
    bed.weir("host", "save")
    process.communicate()
    bed.weir("host", "normalize", cat)
    if not running:
        bed.stop()
    library.rename(library.with_suffix(".2"))
    if not running:
        bed.start()

    assert bed.profile(cat)["state"] == "training"
    assert [alert["reason"] for alert in bed.alerts()] == ["library"]
    bed.weir("host", "normalize", cat)
    assert bed.profile(cat)["state"] == "normal"
    bed.stop()
