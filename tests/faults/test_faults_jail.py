"""The jails under kills, a full disk, damaged state, a clock step and a full table of bans."""

import os
import signal
import socket
import struct
import subprocess
import threading
import zlib
from contextlib import suppress

import pytest

from lab import ROOT, net
from lab.faults import Clock
from lab.jails import Jails, append, failure, stamp
from lab.journald import Journald

ONE, OTHER, LAST = "192.0.2.7", "192.0.2.8", "192.0.2.9"
ANYWHERE = {"failregex": "failure from <HOST>$"}


@pytest.fixture
def site(cleanup, tmp_path):
    site = Jails(cleanup, tmp_path)
    yield site
    site.node.close()


def dated(address, times=1):
    return f"{stamp()} {failure(address)}" * times


def wait_for_ban(site, address):
    net.wait_for(f"the ban of {address}", lambda: address in site.node.banned())
    return site.node.banned()


def state_of(site):
    return site.node.state_dir / "jails.state"


def store_position(site, source, name, position):
    record = f"P{source}\0{name}\0{position}\0".encode()
    with state_of(site).open("ab") as state:
        state.write(struct.pack("=II", len(record), zlib.crc32(record)) + record)


def from_journal(site, journald, **options):
    site.configure(
        {"log.journal-directory": journald.directory},
        test={"files": False, "journal": {"match": "A=1"} | options, "filter": ANYWHERE},
    )
    return lambda address, times: [journald.send(failure(address), A="1") for _ in range(times)]


def test_kills_while_a_file_and_the_journal_are_written_leave_every_count_exact(site):
    """An address is banned at its last failure, so one too many or too few would show."""
    journald, enough = Journald(site.server).start(), threading.Event()
    jail = {"journal": "A=1", "filter": ANYWHERE, "maxretry": 9, "findtime": "1h", "bantime": "1h"}
    site.start({"log.journal-directory": journald.directory}, test=jail)
    short, full = [], []

    def write():
        while not enough.wait(0.01):
            for group, block, times in ((short, 1, 4), (full, 2, 5)):
                group.append(f"10.{block}.{len(group) // 250}.{len(group) % 250}")
                append(site.log, dated(group[-1], times))
                for _ in range(4):
                    journald.send(failure(group[-1]), A="1")

    writer = threading.Thread(target=write)
    writer.start()
    try:
        for victim in ["worker", "daemon"] * 3:
            before = site.status["counters"]["bans"]
            net.wait_for("more bans", lambda then=before: site.status["counters"]["bans"] > then)
            if victim == "worker":
                os.kill(worker := site.status["worker_pid"], signal.SIGKILL)
                net.wait_for(
                    "another", lambda old=worker: site.status.get("worker_pid", old) != old
                )
            else:
                site.node.kill()
                site.node.start()
    finally:
        enough.set()
        writer.join()
    append(site.log, dated(LAST, 8))
    journald.send(failure(LAST), A="1")
    assert wait_for_ban(site, LAST) == {*full, LAST}
    append(site.log, "".join(map(dated, short)))
    assert wait_for_ban(site, short[-1]) == {*short, *full, LAST}


def test_a_full_disk_loses_no_count_and_saving_resumes(site):
    folder = site.node.state_dir
    folder.mkdir()
    subprocess.run(
        ["mount", "-t", "tmpfs", "-o", "size=12m,mode=700", "weir-test", folder], check=True
    )
    site.cleanup.callback(subprocess.run, ["umount", "-l", folder], check=True)
    site.start()
    site.write(dated(ONE) + dated(LAST, 3), 4)
    with suppress(OSError), (folder / "filler").open("wb", buffering=0) as filler:
        while filler.write(bytes(4096)):
            pass
    site.write(dated(ONE) + "".join(dated(f"10.0.0.{n}") for n in range(200)), 201)
    assert not site.status["saved"]
    assert "No space left" in site.node.ask("status").stdout
    assert not site.served(LAST)

    # What could not be saved is read again.
    site.node.kill()
    site.node.start()
    assert site.reach("failures", 201)["bans"] == 0
    assert not site.status["saved"]

    (folder / "filler").unlink()
    site.node.weir("reload")
    assert site.status["saved"]
    site.node.kill()
    site.node.start()
    counters = site.write(dated(ONE), 1)
    assert (counters["lines"], site.node.banned()) == (1, {ONE, LAST})
    assert not list(folder.glob("*damaged*"))


def flip_a_bit(content):
    at = content.index(socket.inet_aton(ONE))
    return content[:at] + bytes([content[at] ^ 1]) + content[at + 1 :]


def test_a_damaged_state_file_is_kept_and_the_counts_come_from_the_log(site):
    damages = [flip_a_bit, lambda content: bytes(len(content)), lambda content: b""]
    site.start()
    site.write(dated(OTHER, 3), 3)
    site.write(dated(ONE, 2), 2)
    kept = {}
    for number, damage in enumerate(damages, 1):
        site.node.stop()
        copy = state_of(site).with_name(f"jails.state.damaged-{number}")
        kept[copy] = damage(state_of(site).read_bytes())
        state_of(site).write_bytes(kept[copy])
        site.node.start()
        assert f"kept as {copy}" in site.node.log
        site.reach("failures", 2 if number == 1 else 5)
        assert site.node.banned() == {OTHER}
    site.write(dated(ONE), 1)
    assert site.node.banned() == {ONE, OTHER}
    assert {copy: copy.read_bytes() for copy in kept} == kept


@pytest.mark.parametrize("source", ["files", "journal"])
def test_a_damaged_position_is_kept_and_no_line_counts_again(site, source):
    if source == "files":
        site.configure(test={})
        name = f"{site.log.stat().st_ino}:{site.log.stat().st_dev}"

        def fail(address, times):
            append(site.log, dated(address, times))
    else:
        name, fail = "test", from_journal(site, Journald(site.server).start())
    site.node.start()
    fail(ONE, 2)
    site.reach("failures", 2)
    site.node.stop()
    store_position(site, source, name, "1 0 garbage")
    site.node.start()
    (problem,) = net.wait_for(
        "a problem", lambda: site.status["sources"][source]["problems"]
    ).values()
    assert '"1 0 garbage" is damaged' in problem
    fail(OTHER, 3)
    assert wait_for_ban(site, OTHER) == {OTHER}
    site.node.stop()
    site.node.start()
    fail(ONE, 1)
    wait_for_ban(site, ONE)
    assert site.status["sources"][source]["problems"] == {}
    assert f"{name}.damaged\0{'1 0 garbage'}\0".encode() in state_of(site).read_bytes()


@pytest.mark.parametrize("seconds", [86400, -86400])
def test_failures_keep_their_age_over_a_clock_step(site, seconds):
    clock = Clock(site.node)
    append(site.log, f"{stamp(1800)} {failure(OTHER)}" * 2)
    site.start(test={"findtime": "1h"})
    site.reach("failures", 2)
    site.write(failure(ONE, 2), 2)
    clock.set(seconds)

    # The older failures are now past findtime, and the newer ones are not.
    site.reload(test={"findtime": "20m"})
    site.node.kill()
    site.node.start()
    site.write(failure(OTHER) + failure(ONE), 2)
    assert site.lengths() == {("test", ONE): 600}
    assert not site.served(ONE)


def test_the_journal_is_read_after_the_clock_was_set_back(site, monkeypatch):
    """To the worker, entries then date from before its start, and its cursor from the future."""
    with monkeypatch.context() as patch:
        (site.folder / "step").write_text("-3600")
        patch.setenv("LD_PRELOAD", str(ROOT / "build/tests/step.so"))
        patch.setenv("STEP_FILE", str(site.folder / "step"))
        fail = from_journal(site, Journald(site.server).start(), prefix=False)
    site.node.start().stop()
    gone = "0123456789abcdef" * 2
    store_position(site, "journal", "test", f"1 s={gone};i=1;b={gone};m=1;t={1 << 52:x};x=1")
    site.node.start()
    net.wait_for("a ban", lambda: fail(ONE, 1) and site.node.banned())


def test_a_ban_that_finds_no_room_is_made_at_the_next_failure(site):
    site.start({"ban.max-bans": 16}, test={})
    first = [f"10.0.0.{number}" for number in range(16)]
    assert site.write("".join(failure(address, 3) for address in first), 48)["bans"] == 16
    assert site.write(failure(ONE, 3), 3)["failed_bans"] == 1
    assert f"jail test did not ban {ONE}" in site.node.log
    assert "1 bans were refused" in site.node.ask("status").stdout
    assert site.node.banned() == set(first)
    site.node.weir("ban", "del", first[0])
    assert site.write(failure(ONE), 1)["bans"] == 17
    assert not site.served(ONE)
