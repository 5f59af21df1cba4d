"""What each release stored opens whole. release_state.py says how the files were made."""

import io
import json
import re
import shutil
import struct
import time
import zlib
from pathlib import Path

import pins
import pytest
from release_state import BAN_SETTINGS, JAIL, with_folder_at_mnt

from lab import net
from lab.detector import Detector
from lab.faults import Clock, kept
from lab.fleet import Fleet
from lab.jails import Jails, append, failure
from lab.node import SANITIZED
from lab.wire import TCP, UDP, Wire, ports


@pytest.fixture(params=["e28f3b1"])
def release(request):
    return Path(__file__).with_name(request.param)


def install(node, folder):
    node.state_dir.mkdir(0o700)
    for path in [*folder.glob("*.db*"), *folder.glob("*.state")]:
        shutil.copy(path, node.state_dir)


def load(path):
    return json.loads(path.read_text())


def assert_same(records, released, but=()):
    """Later versions may add fields."""
    fields = released[0].keys() - {"remaining", *but}
    now, then = (
        [{key: one[key] for key in fields} for one in each] for each in (records, released)
    )
    assert now == then


def assert_enforced(wire):
    for source in ("192.0.2.1", "192.0.2.2", "198.51.100.8", "2001:db8:bad::1"):
        assert not wire.passes(source)
    assert not wire.passes("192.0.2.2", UDP, ports(53))
    assert wire.passes("192.0.2.2", TCP, ports(53))
    assert wire.passes("198.51.100.7")


def test_bans_after_a_reboot(release, cleanup, tmp_path):
    wire = Wire(cleanup, tmp_path, BAN_SETTINGS)
    install(wire.node, release / "bans")
    wire.node.weir("ban", "restore")

    assert_same(wire.node.json("ban", "list"), load(release / "bans/list.json"), but=["drops"])
    assert_enforced(wire)
    assert kept(wire.node) == []


@pytest.mark.parametrize("restored", [False, True], ids=["old program", "new program"])
def test_pinned_maps(release, cleanup, tmp_path, restored):
    """Only the maps hold the counts of drops. The release's program runs until `ban restore`."""
    wire, folder = Wire(cleanup, tmp_path, BAN_SETTINGS), release / "bans"
    node = wire.node
    install(node, folder)
    pins.restore(node.bpffs / "weir/ban", load(folder / "maps.json"), folder / "ban.bpf")
    if restored:
        node.weir("ban", "restore")

    assert_same(node.json("ban", "list"), load(folder / "list.json"))
    node.weir("ban", "add", "192.0.2.9", "--ports", "80")
    assert node.json("ban", "status")[0]["counters"]["dropped_packets"] == 5
    assert_enforced(wire)
    assert not wire.passes("192.0.2.9", TCP, ports(80))
    node.weir("ban", "del", "192.0.2.1")
    assert wire.passes("192.0.2.1")


def test_old_program_is_replaced_for_a_ban_that_it_would_misread(release, cleanup, tmp_path):
    wire, folder = Wire(cleanup, tmp_path, BAN_SETTINGS), release / "bans"
    install(wire.node, folder)
    pins.restore(wire.node.bpffs / "weir/ban", load(folder / "maps.json"), folder / "ban.bpf")
    wire.node.weir("ban", "add", "192.0.2.9", "--incoming")

    assert wire.passes("192.0.2.9", UDP, ports(40000))
    assert not wire.passes("192.0.2.9", UDP, ports(53))
    assert_enforced(wire)


def move_position(state, log):
    """A position is filed under the log's inode and device, which no copy can keep."""
    name = f"{log.stat().st_ino}:{log.stat().st_dev}".encode()
    with io.BytesIO(state.read_bytes()) as old, state.open("wb") as new:
        new.write(old.read(12))
        while header := old.read(8):
            size, checksum = struct.unpack("II", header)
            frame = old.read(size)
            assert zlib.crc32(frame) == checksum
            frame = re.sub(rb"(?<=Pfiles\0)\d+:\d+", name, frame)
            new.write(struct.pack("II", len(frame), zlib.crc32(frame)) + frame)


def test_failures_past_bans_and_log_position(release, cleanup, tmp_path):
    site, log = Jails(cleanup, tmp_path), load(release / "jails/log.json")
    Clock(site.node).set(log["time"] + 60 - int(time.time()))
    with_folder_at_mnt(site.node)
    install(site.node, release / "jails")
    move_position(site.node.state_dir / "jails.state", site.log)
    # Lines without a date, written while weir was down, count only from a saved position.
    append(site.log, log["text"] + failure("192.0.2.1"))
    site.start(test=JAIL)

    site.reach("failures", 1)
    site.write(failure("192.0.2.2", 3), 3)
    assert site.lengths() == {("test", "192.0.2.1"): 3600, ("test", "192.0.2.2"): 7200}
    assert kept(site.node) == []
    site.node.stop()


def test_profiles(release, cleanup, tmp_path):
    bed, released = Detector(cleanup, tmp_path).settle(), load(release / "host/show.json")
    install(bed, release / "host")

    assert_same(bed.host_json("show", "--all"), released)
    assert_same(bed.start().host_json("show", "--all"), released)
    assert kept(bed) == []
    bed.stop()


def test_profile_export(release, cleanup, tmp_path):
    bed = Detector(cleanup, tmp_path).settle()
    bed.weir("host", "import", release / "host/export.json")

    assert_same(bed.host_json("show", "--all"), load(release / "host/show.json"))


@pytest.mark.parametrize("source", ["host.db", "export.json"])
def test_profiles_without_facts_go_on_to_learn_them(release, cleanup, tmp_path, source):
    """Normal pairs must not make an empty set of facts alert, even after `normalize`."""
    bed, released = Detector(cleanup, tmp_path).settle(), load(release / "host/show.json")
    paths = [profile["executable"] for profile in released]
    if source == "host.db":
        install(bed, release / "host")
    else:
        bed.weir("host", "import", release / "host" / source)
    bed.start().train()
    bed.play("x", bed.subject)
    bed.stop()

    assert_same(bed.host_json("show", *paths), released)
    assert [alert["fact"] for alert in bed.host_json("alerts")] == [f"starts {bed.subject}"]
    bed.weir("host", "normalize", *paths)
    for profile in bed.host_json("show", *paths):
        assert (profile["fact_state"], profile["facts"]) == ("unseen", [])
    assert {json.loads(line)["version"] for line in bed.weir("host", "export").splitlines()} == {2}
    assert kept(bed) == []


def test_fleet_and_its_redis(release, cleanup, tmp_path):
    fleet, folder = Fleet(cleanup, tmp_path, SANITIZED), release / "fleet"
    shutil.copy(folder / "dump.rdb", tmp_path)
    fleet.start_redis()
    old, new = fleet.add("a"), fleet.add("c").start()
    in_redis = {"192.0.2.1", "192.0.2.4", "2001:db8:bad::/48"}
    net.wait_for("Redis's bans", lambda: new.banned() == in_redis)

    # Only fleet.db knows that node b's ban was lifted.
    install(old, folder)
    old.start()
    queued = in_redis - {"192.0.2.4"} | {"192.0.2.5"}
    net.wait_for("the queued changes", lambda: new.banned() == queued)
    released = load(folder / "list.json")
    assert_same(old.json("ban", "list"), released)
    assert_same(new.json("ban", "list"), released, but=["origin", "since", "expires"])
    for ban, before in zip(new.json("ban", "list"), released, strict=True):
        assert ban["origin"] == (before["origin"] or "a")
        assert ban["expires"] == pytest.approx(before["expires"], abs=5)
    for node in (old, new):
        assert (node.status("fleet")["counters"]["malformed"], kept(node)) == (0, [])
        node.stop()
