"""Nodes that share bans, with a damaged file, a full disk, kills, a clock step and no room."""

import pytest

from lab import WEIR, net
from lab.faults import DAY, PAGE, Clock, Disk, addresses, ban_each, kept, overwrite, spoil_page_with
from lab.fleet import Fleet
from lab.net import kill
from lab.node import SANITIZED

V4, OTHER, THIRD = "192.0.2.7", "192.0.2.8", "192.0.2.9"
MANY = addresses(400)


@pytest.fixture
def fleet(cleanup, tmp_path):
    made = Fleet(cleanup, tmp_path, WEIR)
    made.start_redis()
    return made


def agree(nodes, expected):
    def done():
        return all(
            node.status("fleet")["active"] and node.banned() == set(expected) for node in nodes
        )

    try:
        net.wait_for("the same bans", done)
    except TimeoutError as error:
        raise AssertionError(
            [(node.banned() ^ set(expected), node.log) for node in nodes]
        ) from error


def events(node, address):
    records = (record for record in node.records() if record["src_ip"] == address)
    return [record["alert"]["metadata"]["weir_event"][0] for record in records]


@pytest.mark.parametrize(
    "damage",
    [
        lambda path: overwrite(path, 0, 20 * PAGE),
        lambda path: spoil_page_with(path, b"<100.64.0.200>"),
    ],
    ids=["most", "middle"],
)
def test_damaged_registry_is_kept_and_the_node_catches_up(fleet, damage):
    nodes = a, b = fleet.add("a").start(), fleet.add("b")
    b.program = SANITIZED
    ban_each(a, MANY)
    b.start().weir("ban", "add", V4, OTHER)
    agree(nodes, [*MANY, V4, OTHER])
    b.stop()
    damage(registry := b.state_dir / "fleet.db")
    damaged = registry.read_bytes()
    a.weir("ban", "del", MANY[200])
    b.weir("ban", "del", V4)
    b.weir("ban", "add", THIRD)

    b.start()
    agree(nodes, {*MANY, OTHER, THIRD} - {MANY[200]})
    b.stop()
    assert (b.state_dir / "fleet.db.damaged-1").read_bytes() == damaged


def test_bans_of_others_return_to_a_salvaged_store(fleet):
    nodes = a, b = fleet.add("a").start(), fleet.add("b").start()
    ban_each(a, MANY)
    agree(nodes, MANY)
    b.stop()
    spoil_page_with(b.state_dir / "bans.db", b"<100.64.0.200>")
    b.start()
    net.wait_for("the salvage", lambda: "salvaged" in b.log)
    agree(nodes, MANY)


def test_node_with_a_full_disk_starts_and_later_catches_up(fleet):
    nodes = a, b = fleet.add("a").start(), fleet.add("b")
    disk = Disk(b)
    b.configure(fleet.settings("b"))
    b.start().weir("ban", "add", V4, OTHER)
    agree(nodes, [V4, OTHER])
    b.stop()
    disk.fill()
    b.start()
    disk.fill()
    ban_each(a, many := addresses(3000))
    net.wait_for("the complaint", lambda: "No space left" in (b.status("fleet")["reason"] or ""))
    b.weir("ban", "del", V4)
    disk.free()
    agree(nodes, [OTHER, *many])
    assert kept(b) == []


def test_daemons_that_are_killed_at_work_end_on_the_same_bans(fleet):
    nodes = a, b = fleet.add("a").start(), fleet.add("b").start()
    expected = set()
    for number, victim in enumerate([a, b, a, b]):
        ban_each(a, batch := addresses(600, 64 + number))
        a.weir("ban", "del", *batch[::2])
        kill(victim.daemon)
        victim.start()
        expected |= set(batch[1::2])
    agree(nodes, expected)
    assert kept(a) == kept(b) == []


def test_clock_steps_lift_nothing_and_revive_nothing(fleet):
    nodes = a, b = fleet.add("a"), fleet.add("b")
    clock = Clock(b)
    a.start().weir("ban", "add", V4, "--time", "1h")
    b.start().weir("ban", "add", OTHER, "--time", "1h")
    a.weir("ban", "add", THIRD, "--time", "1s")
    agree(nodes, [V4, OTHER])

    for ahead, running in [(30 * DAY, True), (-9 * DAY, False)]:
        catch_ups = b.status("fleet")["counters"]["catch_ups"]
        if not running:
            b.stop()
        clock.set(ahead)
        if not running:
            b.start()
            catch_ups = 0
        net.wait_for("b", lambda n=catch_ups: b.status("fleet")["counters"]["catch_ups"] > n)
        agree(nodes, [V4, OTHER])
        left = [ban["remaining"] for node in nodes for ban in node.json("ban", "list")]
        assert left == [pytest.approx(3300, abs=305)] * 4
    assert [events(node, address) for node in nodes for address in (V4, OTHER)] == [["ban"]] * 4
    assert events(b, THIRD).count("ban") <= 1

    a.weir("ban", "del", V4)
    b.weir("ban", "del", OTHER)
    agree(nodes, [])


def test_others_bans_leave_room_and_are_fetched_when_it_returns(fleet):
    a, b = fleet.add("a").start(), fleet.add("b", {"ban.max-bans": 40}).start()
    a.weir("ban", "add", *MANY[:36])
    net.wait_for("the refusals", lambda: b.status("fleet")["counters"]["refused"] >= 6)
    taken = net.wait_for("the bans", lambda: len(found := b.banned()) >= 30 and found)
    assert len(taken) == 30
    b.weir("ban", "add", *(own := MANY[100:110]))

    a.weir("ban", "del", *(lifted := sorted(taken)[:8]))
    agree([a, b], {*MANY[:36], *own} - set(lifted))
