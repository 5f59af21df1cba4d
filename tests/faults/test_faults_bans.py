"""Bans with a damaged store, a full disk, kills, a lost interface, a clock step and full maps."""

import json
import os
import random
import shutil
import subprocess

import pytest

from lab import WEIR, net
from lab.faults import (
    DAY,
    PAGE,
    Clock,
    Disk,
    Server,
    addresses,
    ban_each,
    dropped,
    halve,
    kept,
    overwrite,
    spoil_page_with,
)
from lab.net import kill
from lab.wire import Wire, frame, packet, ports

V4, OTHER, FRIEND, NET = "192.0.2.7", "192.0.2.8", "198.51.100.9", "198.51.100.0/24"
MANY = addresses(600)
DONE = {"count": 1}
ALLOW_PAGE = 4  # after the schema, the bans, their index and the changes


@pytest.fixture
def wire(cleanup, tmp_path):
    return Wire(cleanup, tmp_path)


def stock(node):
    """Many bans, and a friend within one of them. Returns the store."""
    ban_each(node, [*MANY, NET])
    node.weir("ban", "allow", FRIEND)
    return node.state_dir / "bans.db"


# How to damage it, and how many of the bans must at least be salvaged.
DAMAGE = {
    "header": (lambda store: overwrite(store, 0, 100), len(MANY)),
    "schema": (lambda store: overwrite(store, 100, PAGE - 100), len(MANY)),
    "middle": (lambda store: spoil_page_with(store, f"<{MANY[250]}>".encode()), len(MANY) - 100),
    "cut": (halve, 100),
    "empty": (lambda store: os.truncate(store, 0), 0),
}


@pytest.mark.parametrize("how", DAMAGE)
def test_damaged_store_is_kept_and_salvaged_at_boot(wire, how):
    node, (damage, least) = wire.node, DAMAGE[how]
    damage(store := stock(node))
    damaged = store.read_bytes()
    node.reboot()

    done = node.ask("ban", "restore")
    assert done.returncode == 0, done.stderr
    assert f"it is kept as {store}.damaged-1\n" in done.stderr
    assert (node.state_dir / "bans.db.damaged-1").read_bytes() == damaged
    salvaged = node.banned() - {NET}
    assert len(salvaged) >= least
    assert dropped(wire, [*MANY, FRIEND]) == salvaged
    node.weir("ban", "add", V4)
    assert not wire.passes(V4)


def test_lost_allow_list_drops_nobody_wrongly(wire):
    node = wire.node
    overwrite(store := stock(node), ALLOW_PAGE * PAGE)
    first = store.read_bytes()
    assert node.json("ban", "allow") == [{"address": FRIEND}], "the kernel still had it"
    assert dropped(wire, [*MANY, FRIEND, "198.51.100.1"]) == {*MANY, "198.51.100.1"}

    overwrite(store, ALLOW_PAGE * PAGE)
    node.reboot()
    assert "so no ban is salvaged" in node.ask("ban", "restore").stderr
    assert dropped(wire, [*MANY, FRIEND]) == set()
    copies = [node.state_dir / f"bans.db.damaged-{number}" for number in (1, 2)]
    assert copies[0].read_bytes() == first
    (state,) = node.json("status")
    assert (state["active"], state["damaged"]) == (False, list(map(str, copies)))


@pytest.mark.parametrize("at", [0, 32 + 24 + 100], ids=["header", "frame"])
def test_broken_log_brings_back_no_lifted_ban(wire, at):
    node = wire.node
    node.weir("ban", "add", V4, OTHER, NET, "--jail", "j")
    server = Server(node)
    assert server.ask("del", V4) == DONE
    node.weir("ban", "allow", FRIEND)
    kill(server.process)
    overwrite(log := node.state_dir / "bans.db-wal", at, 32)
    damaged = log.read_bytes()

    assert "its write-ahead log is broken" in node.ask("ban", "restore").stderr
    assert (node.state_dir / "bans.db.damaged-1-wal").read_bytes() == damaged
    assert node.banned() == {OTHER, NET}
    assert dropped(wire, [V4, OTHER, FRIEND]) == {OTHER}


def test_log_that_a_power_cut_ended_is_no_damage(wire):
    server = Server(wire.node)
    assert [server.ask("add", V4), server.ask("add", OTHER)] == [DONE] * 2
    kill(server.process)
    log = wire.node.state_dir / "bans.db-wal"
    overwrite(log, log.stat().st_size - PAGE - 200, 32)
    wire.node.reboot()
    assert (wire.node.banned(), kept(wire.node)) == ({V4}, [])


def test_damage_under_running_processes(cleanup, tmp_path):
    wire = Wire(cleanup, tmp_path, {"ban.interfaces": ["eth0"]})
    node = wire.node
    store = stock(node)
    server = Server(node.start())
    assert server.ask("add", V4) == DONE
    node.configure({"ban.interfaces": ["eth0"], "ban.allow": [MANY[0]]})
    node.weir("ban", "restore")

    spoil_page_with(store, f"<{MANY[250]}>".encode())
    assert server.ask("add", MANY[250]) == DONE
    assert kept(node) == ["bans.db.damaged-1", "bans.db.damaged-1-wal"]
    salvaged = node.banned()
    assert {V4, MANY[1], MANY[250], MANY[-1]} <= salvaged
    net.wait_for("the daemon", lambda: node.status("ban")["counters"]["bans"] == len(salvaged))
    assert dropped(wire, [V4, FRIEND, *MANY]) == salvaged - {NET, MANY[0]}
    node.stop()
    assert (node.banned(), len(kept(node))) == (salvaged, 2)


@pytest.mark.parametrize(
    "seed", [0, *(pytest.param(n, marks=pytest.mark.full) for n in range(1, 30))]
)
def test_any_damage_leaves_a_store_that_works(wire, tmp_path, seed):
    node, chance = wire.node, random.Random(seed)
    store = stock(node)
    sound = store.read_bytes()
    for _ in range(4):
        shutil.rmtree(node.state_dir)
        node.state_dir.mkdir()
        store.write_bytes(sound)
        for page in chance.sample(range(len(sound) // PAGE), 3):
            overwrite(store, page * PAGE, chance.choice([8, 300, PAGE]))
        node.reboot()
        node.weir("ban", "restore")
        assert FRIEND not in dropped(wire, [FRIEND])
        node.weir("ban", "add", V4)
        node.weir("ban", "flush")
        assert dropped(wire, [V4, *MANY]) == set()


def test_full_disk_still_lets_a_ban_be_lifted(wire):
    node, disk = wire.node, Disk(wire.node)
    node.configure({})
    ban_each(node, [*MANY, NET])

    def on_full_disk(*words):
        disk.fill()
        return node.ask("ban", *words)

    node.reboot()
    for words in (["restore"], ["del", MANY[0]], ["allow", FRIEND], ["check", MANY[1]]):
        done = on_full_disk(*words)
        assert done.returncode == 0, done.stderr
    refused = on_full_disk("add", V4, *addresses(4000, 99))
    assert (refused.returncode, "No space left on device" in refused.stderr) == (1, True)
    assert dropped(wire, [V4, FRIEND, *MANY]) == set(MANY[1:])
    assert on_full_disk("flush").stdout == f"{len(MANY)} lifted\n"

    disk.free()
    node.weir("ban", "add", V4)
    node.reboot()
    node.weir("ban", "restore")
    assert dropped(wire, [V4, *MANY]) == {V4}
    assert (node.json("ban", "allow"), kept(node)) == ([{"address": FRIEND}], [])


def test_daemon_goes_on_with_a_full_disk_and_recovers(wire):
    node, disk = wire.node, Disk(wire.node)
    node.configure({"ban.interfaces": ["eth0"]})
    server = Server(node.start())
    assert server.ask("add", V4) == DONE
    disk.fill()
    assert server.ask("add", OTHER) == DONE
    refused = node.ask("ban", "add", "-", stdin="\n".join(addresses(4000, 99)))
    assert (refused.returncode, "No space left on device" in refused.stderr) == (1, True)
    assert dropped(wire, [V4, OTHER, "100.99.0.1"]) == {V4, OTHER}

    def out_of_room():
        """As when weir has spent some of its reserve, and another program has taken that."""
        os.truncate(reserve, reserve.stat().st_size * 3 // 4)
        disk.fill()
        return "new bans are refused" in (node.status("ban")["reason"] or "")

    reserve = node.state_dir / "reserve"
    net.wait_for("the reserve to run low", out_of_room)
    assert "No space left on device" in server.ask("add", FRIEND)["error"]
    assert server.ask("del", V4) == server.ask("del", OTHER) == DONE
    assert dropped(wire, [V4, OTHER, FRIEND]) == set()

    disk.free()
    node.weir("ban", "add", OTHER)
    assert server.ask("add", V4) == DONE
    assert node.status("ban")["active"]
    node.stop()
    assert [record["src_ip"] for record in node.records()[-2:]] == [OTHER, V4]


def test_records_that_fill_the_disk_leave_whole_lines(wire, tmp_path):
    node, disk = wire.node, Disk(wire.node)
    node.state_dir = tmp_path / "state"
    node.configure({})
    node.weir("ban", "add", V4)
    disk.fill()
    done = node.ask("ban", "add", *MANY[:30])
    assert (done.returncode, "cannot write EVE records" in done.stderr) == (0, True)
    disk.free()
    node.weir("ban", "add", OTHER)
    sources = [record["src_ip"] for record in node.records()]
    assert sources == [V4, *MANY[: len(sources) - 2], OTHER]


def kill_at(node, call, number, *words):
    """Returns None if the command ended before that system call."""
    inject = f"inject={call}:signal=KILL:when={number}"
    command = ["strace", "-o", "/dev/null", "-e", f"trace={call}", "-e", inject]
    with node.host.inside():
        done = subprocess.run(
            [*command, node.program, "-c", node.config, *words], capture_output=True, text=True
        )
    assert done.returncode in (0, -9), done.stderr
    return done if done.returncode else None


@pytest.mark.parametrize(("call", "stride"), [("pwrite64", 4), ("bpf", 7)])
def test_command_that_is_killed_in_mid_write(cleanup, tmp_path, call, stride):
    wire = Wire(cleanup, tmp_path, program=WEIR)
    node, number = wire.node, 1
    node.weir("ban", "add", V4)
    while kill_at(node, call, number, "ban", "add", *(batch := addresses(20, 64 + number))):
        assert not wire.passes(V4)
        listed = node.banned()
        assert listed & set(batch) in (set(), set(batch))
        assert dropped(wire, batch) == listed & set(batch)
        number += stride
    assert number > 3 * stride
    assert kept(node) == []


@pytest.mark.parametrize(
    ("call", "number"), [("sendfile", 1), ("renameat2", 1), ("rename", 1), ("rename", 2)]
)
def test_salvage_that_is_killed_loses_nothing(cleanup, tmp_path, call, number):
    wire = Wire(cleanup, tmp_path, program=WEIR)
    overwrite(store := stock(wire.node), 0, 100)
    damaged = store.read_bytes()
    assert kill_at(wire.node, call, number, "ban", "restore")
    assert wire.node.banned() == {*MANY, NET}
    assert [(store.parent / name).read_bytes() for name in kept(wire.node)] == [damaged]


@pytest.mark.parametrize("attach", ["auto", "native", "tc"])
def test_interface_that_returns_is_covered_again(cleanup, tmp_path, attach):
    wire = Wire(cleanup, tmp_path, {"ban.attach": attach}, program=WEIR)
    node = wire.node
    index = json.loads(wire.server.run("ip -j link show eth0"))[0]["ifindex"]

    def replug():
        """It even gets its old number, which the pins go by."""
        wire.server.run("ip link del eth0")
        wire.server.run(f"ip link add eth0 index {index} up type veth peer name far")
        wire.server.run(f"ip link set far netns {wire.client.path} name eth0 up")
        wire.server.run("ip route add default dev eth0")
        if wire.sender:
            wire.server.run("ip link del seen0")
        wire.sender = None

    node.weir("ban", "add", V4)
    wire.server.run("ip link set eth0 down")
    wire.server.run("ip link set eth0 up")
    wire.server.run("ip route add default dev eth0")
    assert node.ask("ban", "status").returncode == 0

    replug()
    assert "not on eth0; run `weir ban restore`" in node.ask("ban", "status").stderr
    node.weir("ban", "add", OTHER)
    assert dropped(wire, [V4, OTHER, FRIEND]) == {V4, OTHER}

    node.start()
    replug()
    net.wait_for("the daemon", lambda: node.status("ban")["active"])
    assert dropped(wire, [V4, OTHER, FRIEND]) == {V4, OTHER}


def remaining(node):
    return {ban["address"]: ban["remaining"] for ban in node.json("ban", "list")}


@pytest.mark.parametrize("daemon", [True, False], ids=["daemon", "alone"])
def test_bans_keep_their_remaining_time_when_the_clock_is_set(cleanup, tmp_path, daemon):
    wire = Wire(cleanup, tmp_path, {"ban.interfaces": ["eth0"]})
    node, clock = wire.node, Clock(wire.node)
    node.weir("ban", "add", V4, "--time", "1h")
    node.weir("ban", "add", OTHER)
    node.weir("ban", "add", FRIEND, "--time", "1ms")
    if daemon:
        node.start()
    for steps, ahead in enumerate([400 * DAY, -3 * DAY], 1):
        clock.set(ahead)
        if daemon:
            net.wait_for("the step", lambda n=steps: node.log.count("the clock was set") == n)
        assert remaining(node) == {V4: pytest.approx(3300, abs=300), OTHER: None}
        assert dropped(wire, [V4, OTHER, FRIEND]) == {V4, OTHER}
    if daemon:
        node.stop()
    node.reboot()
    node.weir("ban", "restore")
    assert remaining(node)[V4] == pytest.approx(3300, abs=300)


def test_clock_that_is_put_right_after_a_boot_prolongs_nothing(wire):
    node, clock = wire.node, Clock(wire.node)
    node.weir("ban", "add", V4, "--time", "1h")
    node.reboot()
    clock.set(-3000 * DAY)
    node.weir("ban", "add", OTHER, "--time", "1h")
    clock.set(0)
    assert remaining(node) == dict.fromkeys([V4, OTHER], pytest.approx(3300, abs=300))


def test_step_that_a_kill_cuts_short_counts_once(cleanup, tmp_path):
    wire = Wire(cleanup, tmp_path)
    node, clock = wire.node, Clock(wire.node)
    node.weir("ban", "add", V4, "--time", "1h")
    clock.set(DAY)
    assert "the clock was set by +86400 s" in kill_at(node, "bpf", 12, "ban", "list").stderr
    assert not wire.passes(V4)
    assert remaining(node)[V4] == pytest.approx(3300, abs=300)


def test_port_sets_that_run_out_come_free_again(cleanup, tmp_path):
    wire = Wire(cleanup, tmp_path, program=WEIR)
    node, every = wire.node, addresses(4097)
    bans = [json.dumps({"address": one, "ports": str(n + 2)}) for n, one in enumerate(every)]
    done = node.ask("ban", "add", "-", stdin="\n".join(bans))
    assert "line 4097: bans already use 4096 different sets of ports" in done.stderr
    assert done.stdout == "4096 banned, 1 refused\n"
    node.weir("ban", "add", V4, "--ports", 22)
    node.weir("ban", "add", OTHER)

    node.weir("ban", "del", every[0])
    node.weir("ban", "add", "-", stdin=bans[-1])
    frames = [frame(packet(every[n], body=ports(n + 2))) for n in (0, 1, 4095, 4096)]
    assert wire.passing(frames) == [True, False, False, False]
    assert dropped(wire, [V4, OTHER, every[4096]]) == {V4, OTHER}
