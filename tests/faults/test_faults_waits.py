"""A process that is stopped while it holds bans.lock, and a disk that does not finish a sync."""

import fcntl
import json
import os
import signal
import sqlite3
import subprocess

import pytest

from lab import ROOT, WEIR, net
from lab.jails import Jails, failure, is_connected

ONE, OTHER = "192.0.2.7", "192.0.2.8"


@pytest.fixture
def site(cleanup, tmp_path):
    site = Jails(cleanup, tmp_path)
    yield site
    site.node.close()


def hold_lock(site):
    site.node.state_dir.mkdir(exist_ok=True)
    lock = site.cleanup.enter_context((site.node.state_dir / "bans.lock").open("a"))
    fcntl.flock(lock, fcntl.LOCK_EX)
    return lock


def reason(node, part):
    """Each part must answer each time."""
    statuses = {status["part"]: status for status in node.json("status")}
    assert "unknown" not in statuses
    return statuses[part].get("reason") or ""


def test_the_daemon_goes_on_and_names_the_holder(site):
    node, holder = site.node, f"process {os.getpid()} holds"
    site.start({"fleet.redis": "127.0.0.1"})
    lock = hold_lock(site)
    site.write(failure(ONE, 3), 3)
    site.write(failure(OTHER, 3), 3)
    net.wait_for("the bans' complaint", lambda: holder in reason(node, "ban"))
    net.wait_for("the jail's", lambda: f"2 bans are waiting: {holder}" in reason(node, "jail"))
    assert {node.status(part)["reason_code"] for part in ("ban", "jail")} == {"lock-held"}
    assert holder in node.ask("reload").stderr

    lock.close()
    site.reach("bans", 2)
    assert node.banned() == {ONE, OTHER}
    net.wait_for("the complaints to end", lambda: not reason(node, "ban") + reason(node, "jail"))


def test_the_daemon_starts_and_stops_and_loses_no_ban(site):
    site.start()
    site.node.stop()
    lock = hold_lock(site)
    site.start({"fleet.redis": "127.0.0.1", "ban.allow": [OTHER]})
    site.write(failure(ONE, 3), 3)
    site.node.stop()
    assert "1 bans are not stored" in site.node.log

    site.node.start()
    lock.close()
    site.reach("bans", 1)
    net.wait_for("the restore", lambda: site.node.status("ban")["active"])
    assert site.node.status("ban")["counters"]["allowed"] == 1
    assert site.node.banned() == {ONE}


def test_a_command_says_what_it_waits_for_and_detach_does_not_wait(site):
    site.configure()
    site.node.weir("ban", "add", ONE)
    lock = hold_lock(site)
    adding = site.server.start(f"{WEIR} -c {site.node.config} ban add {OTHER}", subprocess.PIPE)
    site.node.weir("ban", "detach")
    assert not (site.node.bpffs / "weir").exists()
    assert f"waiting: process {os.getpid()} holds".encode() in adding.stderr.readline()
    lock.close()
    assert (adding.wait(60), site.node.banned()) == (0, {ONE, OTHER})


def test_bans_are_lifted_while_a_writer_is_stopped_in_its_transaction(site):
    node, kept = site.node, "192.0.2.9"
    site.configure(test={})
    node.weir("ban", "add", ONE, kept)
    node.weir("ban", "add", ONE, OTHER, "--jail", "web", "--ports", "80")
    node.weir("ban", "add", OTHER, "--ports", "22")
    lock = hold_lock(site)
    store = sqlite3.connect(node.state_dir / "bans.db", isolation_level=None)
    store.execute("BEGIN IMMEDIATE")
    node.start()
    commands = [f"ban del {ONE}", "ban flush --jail web", "ban status", "jail status"]
    runs = [site.server.start(f"{WEIR} -c {node.config} {x}", subprocess.PIPE) for x in commands]
    assert [run.wait(60) for run in runs] == [0, 0, 1, 0]
    node.kill()
    site.connect(ONE, 80)
    site.connect(OTHER, 80)

    store.close()
    lock.close()
    node.reboot()
    node.weir("ban", "restore")
    assert set(site.bans()) == {("manual", OTHER), ("manual", kept)}
    events = [record["alert"]["metadata"]["weir_event"] for record in node.records()]
    assert events.count(["unban"]) == 3
    node.weir("ban", "add", ONE)
    assert ONE in node.banned()


def ban_many(site, jail, count):
    listed = site.folder / "list"
    listed.write_text("".join(f"198.18.{n // 250}.{n % 250}\n" for n in range(count)))
    site.node.weir("ban", "add", "--jail", jail, "--file", listed)


def bans_in_the_kernel(site):
    dump = site.server.run(f"bpftool -j map dump pinned {site.node.bpffs}/weir/ban/bans")
    return len(json.loads(dump))


def test_lifts_without_the_lock_do_not_undo_each_other(site):
    jails = ["ssh", "web", "mail", "dns"]
    site.configure()
    for jail in jails:
        ban_many(site, jail, 4000)
    site.node.weir("ban", "add", ONE)
    hold_lock(site)
    runs = [site.server.start(f"{WEIR} -c {site.node.config} ban flush --jail {x}") for x in jails]
    assert [run.wait(60) for run in runs] == [0] * len(jails)
    assert bans_in_the_kernel(site) == 1


def test_a_lift_that_is_cut_off_is_undone(site):
    site.configure()
    ban_many(site, "web", 2000)
    lock, lifts = hold_lock(site), site.node.state_dir / "lifts"
    # The limit on a file's size ends it part of the way through its note.
    run = site.server.start(f"prlimit --fsize=100000 {WEIR} -c {site.node.config} ban flush")
    assert run.wait(60) == -signal.SIGXFSZ
    assert 0 < bans_in_the_kernel(site) < 2000

    lock.close()
    site.node.weir("ban", "status")
    assert bans_in_the_kernel(site) == len(site.bans()) == 2000
    assert [path.name for path in lifts.iterdir()] == ["bans.lock"]


def test_a_lift_spares_other_bans_and_needs_no_lock_on_the_folder(site):
    node = site.node
    site.configure()
    node.weir("ban", "add", ONE, "--ports", "22")
    node.weir("ban", "add", ONE, "--jail", "web", "--ports", "80")
    folder = os.open(node.state_dir, os.O_RDONLY)
    site.cleanup.callback(os.close, folder)
    fcntl.flock(folder, fcntl.LOCK_EX)
    lifted = node.ask("ban", "del", ONE, "--jail", "web")
    fcntl.flock(folder, fcntl.LOCK_UN)
    assert (lifted.returncode, "lifted in the kernel" in lifted.stderr) == (0, True)
    barred = site.dial(ONE, 22)
    site.connect(ONE, 80)
    assert not is_connected(barred)
    assert set(site.bans()) == {("manual", ONE)}


@pytest.fixture
def stall(site, monkeypatch):
    """While this file exists no sync ends, and it lists the files that wait."""
    site.node.program = WEIR
    monkeypatch.setenv("LD_PRELOAD", str(ROOT / "build/tests/stall.so"))
    monkeypatch.setenv("STALL_FILE", str(site.folder / "stall"))
    yield site.folder / "stall"
    (site.folder / "stall").unlink(missing_ok=True)


def test_the_jails_go_on_while_their_state_is_rewritten(site, stall, monkeypatch):
    step = site.folder / "step"
    monkeypatch.setenv("LD_PRELOAD", f"{ROOT}/build/tests/step.so {ROOT}/build/tests/stall.so")
    monkeypatch.setenv("STEP_FILE", str(step))
    site.start()
    site.write(failure("192.0.2.9", 3), 3)
    stall.touch()
    step.write_text("5")
    site.write(failure(ONE), 1)
    net.wait_for("the rewrite", lambda: "jails.state.new" in stall.read_text())
    site.write(failure(OTHER, 3), 3)
    site.write(failure(ONE), 1)
    assert site.reach("bans", 2)

    site.node.kill()
    stall.unlink()
    site.node.start()
    site.write(failure(ONE), 1)
    assert site.reach("failures", 1)["bans"] == 1


def test_a_part_that_waits_for_the_disk_holds_up_no_other(site, stall):
    node = site.node
    site.start({"host": {"scope": "commands", "save-interval": "1s"}})
    site.write(failure(OTHER, 3), 3)
    # The next save then makes the file anew, which needs a sync.
    stall.touch()
    for file in node.state_dir.glob("host.db*"):
        file.unlink()
    net.wait_for("the save", lambda: "host.db" in stall.read_text())
    assert net.wait_for("the delay to show", lambda: node.status("host").get("busy_seconds"))
    site.write(failure(ONE, 3), 3)
    assert site.reach("bans", 2)
    stall.unlink()
    net.wait_for("the save's end", lambda: "busy_seconds" not in node.status("host"))
