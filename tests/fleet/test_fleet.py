"""Nodes that share bans through a real Redis."""

import json
import random
import shutil
import signal
import subprocess
import time

import pytest

from lab import WEIR, net
from lab.fail2ban import Fail2ban, Server
from lab.faults import DAY, Clock
from lab.fleet import CLIENT, REDIS, Fleet
from lab.node import SANITIZED


@pytest.fixture
def fleet(cleanup, tmp_path):
    return Fleet(cleanup, tmp_path, SANITIZED)


def counters(node):
    return node.status("fleet")["counters"]


def linked(*nodes):
    for node in nodes:
        node.start()
    net.wait_for("the links", lambda: all(node.status("fleet")["active"] for node in nodes))
    return nodes


def held(node):
    """Each ban, with the name of the node that made it."""
    name = node.folder.name
    return {
        (ban["address"], ban["jail"], ban["origin"] or name) for ban in node.json("ban", "list")
    }


def agree(nodes, expected):
    try:
        net.wait_for("the same bans", lambda: all(held(node) == expected for node in nodes))
    except TimeoutError:
        assert [held(node) for node in nodes] == [expected] * len(nodes), [
            node.log for node in nodes
        ]


def agree_on_addresses(node, *addresses):
    net.wait_for(f"{addresses} on {node.folder.name}", lambda: node.banned() == set(addresses))


def test_three_nodes_through_a_restart_a_partition_and_a_reboot(fleet, tmp_path):
    fleet.start_redis()
    log = tmp_path / "auth.log"
    log.touch()
    jail = {"jails.sshd": {"preset": "sshd", "files": [log], "maxretry": 2, "bantime": "1h"}}
    nodes = a, b, c = linked(fleet.add("a", jail), fleet.add("b"), fleet.add("c"))

    def reached():
        return [net.reaches(fleet.client, address) for address in fleet.addresses.values()]

    net.wait_for("the client", lambda: all(reached()))
    failure = f"a sshd[7]: Failed password for root from {CLIENT} port 4 ssh2"
    line = f"{time.strftime('%b %e %T')} {failure}\n"
    log.write_text(line * 2)
    bans = {(CLIENT, "sshd", "a")}
    agree(nodes, bans)
    assert not any(reached())
    assert c.json("ban", "list")[0]["expires"] == pytest.approx(
        a.json("ban", "list")[0]["expires"], abs=1
    )
    assert net.wait_for("the record", c.records)[0]["alert"]["metadata"]["origin"] == ["a"]

    # Redis goes away with all its data, and local bans go on.
    fleet.kill_redis()
    b.weir("ban", "add", "192.0.2.1", "192.0.2.2")
    net.wait_for("the queue", lambda: counters(b)["pending"] == 2)
    assert b.ask("status").returncode == 1
    assert "link      down" in b.ask("status").stdout
    fleet.start_redis()
    agree(nodes, bans := bans | {("192.0.2.1", "manual", "b"), ("192.0.2.2", "manual", "b")})

    # Both sides of a partition change their bans.
    fleet.cut("c", True)
    c.weir("ban", "add", "192.0.2.3")
    b.weir("ban", "del", "192.0.2.1")
    bans.remove(("192.0.2.1", "manual", "b"))
    agree([a, b], bans)
    net.wait_for("c to notice", lambda: not c.status("fleet")["active"])
    assert counters(c)["lag_ms"] > 1000
    fleet.cut("c", False)
    agree(nodes, bans := bans | {("192.0.2.3", "manual", "c")})

    # A node is killed, changes a ban with no daemon, misses a change, and reboots.
    b.kill()
    b.weir("ban", "del", "192.0.2.2")
    c.weir("ban", "add", "2001:db8:bad::/64")
    b.reboot()
    b.start()
    agree(
        nodes,
        bans := bans - {("192.0.2.2", "manual", "b")} | {("2001:db8:bad::/64", "manual", "c")},
    )
    assert not any(reached())

    # Any node can lift a ban for all.
    c.weir("ban", "del", CLIENT)
    agree(nodes, bans - {(CLIENT, "sshd", "a")})
    net.wait_for("the client", lambda: all(reached()))
    net.wait_for("empty queues", lambda: not any(counters(node)["pending"] for node in nodes))
    for node in nodes:
        node.stop()


def test_fail2bans_bans_are_shared(fleet, tmp_path):
    fleet.start_redis()
    a, b = linked(fleet.add("a", publish=["sshd"]), fleet.add("b"))
    (tmp_path / "auth.log").touch()
    jails = f"""[sshd]
enabled = true
backend = polling
logpath = {tmp_path}/auth.log
banaction = weir.py[weir={WEIR}, config={a.config}]
"""
    server = Server(Fail2ban(12), a.host, tmp_path, jails).start()
    b.weir("ban", "add", "192.0.2.2", "--jail", "sshd")
    a.weir("ban", "add", "192.0.2.9", "--jail", "private")
    server.client("set", "sshd", "banip", "192.0.2.1")
    agree_on_addresses(b, "192.0.2.1", "192.0.2.2")
    assert b.json("ban", "check", "192.0.2.1")[0]["ports"] == "22"

    server.stop()
    agree_on_addresses(b, "192.0.2.2")
    agree_on_addresses(a, "192.0.2.2", "192.0.2.9")


def test_catching_up_after_trims_and_losses(fleet):
    fleet.start_redis()
    a, b = linked(fleet.add("a", **{"stream-length": 10}), fleet.add("b"))
    c = fleet.add("c", publish="none")
    addresses = [f"100.64.{n // 250}.{n % 250}" for n in range(1500)]
    a.weir("ban", "add", "-", stdin="\n".join(addresses))
    agree_on_addresses(b, *addresses)
    assert int(fleet.ask_redis("XLEN", "weir:changes")) < 200

    # Redis returns to an older copy of itself, which must not bring a lifted ban back.
    fleet.ask_redis("SAVE")
    a.weir("ban", "del", addresses.pop())
    agree_on_addresses(b, *addresses)
    fleet.kill_redis()
    fleet.start_redis()
    agree_on_addresses(c.start(), *addresses)

    # It is emptied under the nodes, after the bans' origin has gone for good.
    a.stop()
    c.stop()
    shutil.rmtree(c.state_dir)
    fleet.ask_redis("FLUSHALL")
    agree_on_addresses(c.start(), *addresses)
    assert {ban["origin"] for ban in c.json("ban", "list")} == {"a"}


def test_a_node_whose_writes_are_refused_goes_on_following(fleet, tmp_path):
    (tmp_path / "secret").write_text("secret")
    fleet.start_redis()
    fleet.ask_redis("ACL", "SETUSER", "a", "on", ">secret", "~*", "+@all")
    a, b = linked(
        fleet.add("a", user="a", **{"password-file": tmp_path / "secret"}), fleet.add("b")
    )
    a.weir("ban", "add", "192.0.2.0")
    agree_on_addresses(b, "192.0.2.0")
    # Without the later rights, the script fails halfway.
    for number, command in enumerate(("eval", "zadd", "hset", "xadd")):
        old, new = f"192.0.2.{number}", f"192.0.2.{number + 1}"
        fleet.ask_redis("ACL", "SETUSER", "a", f"-{command}")
        a.weir("ban", "add", new)
        a.weir("ban", "del", old)
        net.wait_for("the refusal", lambda: not a.status("fleet")["active"])
        b.weir("ban", "add", CLIENT)
        agree_on_addresses(a, new, CLIENT)
        b.weir("ban", "del", CLIENT)
        agree_on_addresses(a, new)
        net.wait_for("the queue", lambda: counters(a)["pending"] == 2)
        shown = a.ask("status")
        assert shown.returncode == 1
        assert "cannot publish" in shown.stdout
        assert "link      up" in shown.stdout
        assert a.log.count("cannot publish") == number + 1
        assert b.banned() == {old}

        fleet.ask_redis("ACL", "SETUSER", "a", f"+{command}")
        agree_on_addresses(b, new)
        net.wait_for("the status", lambda: a.status("fleet")["active"])
        assert new in fleet.ask_redis("ZRANGE", "weir:ends", 0, -1)
    a.stop()


@pytest.mark.parametrize(
    ("word", "refuse", "allow"),
    [
        ("READONLY", "REPLICAOF 127.0.0.1 1", "REPLICAOF NO ONE"),
        ("OOM", "CONFIG SET maxmemory 1", "CONFIG SET maxmemory 0"),
    ],
    ids=["replica", "full"],
)
def test_a_redis_that_takes_no_writes_is_still_read(fleet, word, refuse, allow):
    fleet.start_redis()
    a, b = linked(fleet.add("a"), fleet.add("b"))
    b.weir("ban", "add", "192.0.2.1")
    agree_on_addresses(a, "192.0.2.1")
    a.daemon.send_signal(signal.SIGSTOP)
    b.weir("ban", "del", "192.0.2.1")
    net.wait_for("the unban", lambda: fleet.ask_redis("XLEN", "weir:changes") == "2")
    fleet.ask_redis("CLIENT", "KILL", "TYPE", "normal")
    fleet.ask_redis(*refuse.split())
    a.daemon.send_signal(signal.SIGCONT)
    a.weir("ban", "add", "192.0.2.2")
    agree_on_addresses(a, "192.0.2.2")
    net.wait_for("the refusal", lambda: word in (a.status("fleet")["reason"] or ""))
    assert counters(a)["linked"]
    fleet.ask_redis(*allow.split())
    agree_on_addresses(b, "192.0.2.2")


def test_a_node_takes_only_what_it_wants(fleet):
    fleet.start_redis()
    limits = {"follow": ["sshd"], "max-bans": 3, "publish": "none"}
    sensor, edge = linked(
        fleet.add("sensor", follow="none"),
        fleet.add("edge", {"ban.allow": ["192.0.2.1"]}, **limits),
    )
    other = fleet.add("other").start()
    edge.weir("ban", "add", "198.51.100.1")
    other.weir("ban", "add", "198.51.100.2", "--jail", "web")
    for unwanted in ("192.0.2.1", "100.64.0.0/23", "2001:db8::/47", fleet.addresses["edge"]):
        before = counters(edge)["refused"]
        sensor.weir("ban", "add", unwanted, "--jail", "sshd")
        net.wait_for("a refusal", lambda before=before: counters(edge)["refused"] > before)
    edge.weir("reload")
    sensor.weir("ban", "add", *(f"192.0.2.{n}" for n in range(10, 20)), "--jail", "sshd")

    net.wait_for("the other node", lambda: len(other.banned()) >= 11)
    net.wait_for("the limit", lambda: len(edge.json("ban", "list", "--origin", "sensor")) == 3)
    assert all(
        address.startswith("192.0.2.1") and len(address) == 10
        for address in edge.banned() - {"198.51.100.1"}
    )
    assert "198.51.100.1" not in other.banned()
    assert not any(ban["origin"] for ban in sensor.json("ban", "list"))
    assert "not taking 192.0.2.1 from sensor: it is on the allow list" in edge.log

    # What it lifts stays lifted, for itself alone.
    lifted = edge.json("ban", "list", "--origin", "sensor")[0]["address"]
    edge.weir("ban", "del", lifted)
    catch_ups = counters(edge)["catch_ups"]
    edge.weir("reload")
    net.wait_for("catching up", lambda: counters(edge)["catch_ups"] > catch_ups)
    assert lifted not in edge.banned()
    assert lifted in other.banned()


def test_a_ban_of_redis_is_not_taken_and_an_allowed_one_comes_later(fleet):
    fleet.start_redis()
    a, b = fleet.add("a", {"ban.interfaces": "lo"}), fleet.add("b")
    b.weir("ban", "allow", "192.0.2.1")
    linked(a, b)
    a.weir("ban", "add", REDIS, "192.0.2.1")
    net.wait_for("two refusals", lambda: counters(b)["refused"] == 2)
    assert b.banned() == set()
    b.weir("ban", "allow", "--del", "192.0.2.1")
    agree_on_addresses(b, "192.0.2.1")


def record(rank, address, **changes):
    end = time.time() + 600
    fields = {
        "format": 1,
        "address": address,
        "jail": "sshd",
        "origin": "far",
        "expires": end,
        "keep_ms": int(end * 1000),
    }
    return f"{rank} {json.dumps(fields | changes)}"


def test_repeats_reordering_and_malformed_entries(fleet):
    fleet.start_redis()
    (node,) = linked(fleet.add("a"))
    rng, entries, expected = random.Random(1), [], {}
    for number in range(60):
        ranks = rng.sample(range(2, 12), rng.randint(1, 5))
        entries += [record(rank, f"192.0.2.{number}", ports=str(rank)) for rank in ranks] * 2
        if max(ranks) % 2 == 0:
            expected[f"192.0.2.{number}"] = str(max(ranks))
    malformed = [
        "",
        "2",
        "x {}",
        "2 [",
        record(-2, "192.0.2.99"),
        record(10**19, "192.0.2.99"),
        record(2, "example.org"),
        *(
            record(2, "192.0.2.99", **wrong)
            for wrong in (
                {"format": 2},
                {"jail": "\033[2J"},
                {"origin": None},
                {"ports": "x"},
                {"expires": "soon"},
                {"expires": 1e300},
                {"keep_ms": 2**62},
                {"reason": "x" * 20000},
            )
        ),
    ]
    entries += malformed
    rng.shuffle(entries)
    commands = [f"XADD weir:changes * record {json.dumps(entry)}\n" for entry in entries]
    for at in range(0, len(commands), 50):
        fleet.ask_redis(stdin="".join(commands[at : at + 50]))
    fleet.ask_redis("XADD", "weir:changes", "*", "other", "field")

    net.wait_for("all entries", lambda: counters(node)["malformed"] == len(malformed) + 1)
    assert {ban["address"]: ban["ports"] for ban in node.json("ban", "list")} == expected
    node.stop()


def test_skewed_clocks_keep_the_remaining_time_and_redis_forgets(fleet):
    fleet.start_redis()
    nodes = slow, fast = fleet.add("slow"), fleet.add("fast")
    Clock(slow).set(-3 * DAY)
    Clock(fast).set(5 * 3600)
    linked(*nodes)
    slow.weir("ban", "add", CLIENT, "--time", "10m")
    fast.weir("ban", "add", "192.0.2.2", "--time", "10m")

    def published():
        """A ban that a stall has outlasted is not."""
        fast.weir("ban", "add", "192.0.2.3", "--time", "1s")
        return "192.0.2.3" in fleet.ask_redis("HKEYS", "weir:records")

    net.wait_for("the short ban", published)
    for node in nodes:
        agree_on_addresses(node, CLIENT, "192.0.2.2")
        assert all(500 < ban["remaining"] <= 601 for ban in node.json("ban", "list"))
    assert fast.json("ban", "list")[0]["expires"] - slow.json("ban", "list")[0]["expires"] > 3 * DAY
    assert not net.reaches(fleet.client, fleet.addresses["fast"])

    def forgotten():
        slow.weir("ban", "add", CLIENT, "--reason", time.time(), "--time", "10m")
        return "192.0.2.3" not in fleet.ask_redis("HKEYS", "weir:records")

    net.wait_for("Redis to forget", forgotten)
    assert fleet.ask_redis("ZCARD", "weir:ends") == "2"

    fast.stop()
    fast.program = WEIR
    fast.start()
    net.wait_for("the right time", lambda: fast.json("ban", "check", CLIENT)[0]["remaining"] <= 601)


def test_an_answer_that_is_read_late_shifts_no_ban(fleet):
    fleet.start_redis()
    a, b = linked(fleet.add("a"), fleet.add("b"))

    def asked_the_time():
        """Redis's end of a's connection holds the 14 bytes of TIME."""
        sockets = fleet.hub.run(f"ss -Htn state established dst {fleet.addresses['a']}")
        return "14" in [line.split()[0] for line in sockets.splitlines()]

    fleet.redis.send_signal(signal.SIGSTOP)
    net.wait_for("the question", asked_the_time)
    a.weir("ban", "add", "192.0.2.1", "--time", "1h")
    a.daemon.send_signal(signal.SIGSTOP)
    fleet.redis.send_signal(signal.SIGCONT)
    time.sleep(1.5)
    a.daemon.send_signal(signal.SIGCONT)
    agree_on_addresses(b, "192.0.2.1")
    here, there = (node.json("ban", "list")[0]["expires"] for node in (a, b))
    assert there == pytest.approx(here, abs=1)


def certify(folder, name, address):
    command = f"openssl req -x509 -newkey ed25519 -nodes -subj /CN={name}"
    command += f" -addext subjectAltName=IP:{address}"
    files = ["-keyout", folder / f"{name}.key", "-out", folder / f"{name}.crt"]
    subprocess.run([*command.split(), *files], check=True, capture_output=True)
    return folder / f"{name}.crt", folder / f"{name}.key"


def test_tls_and_acl_users(fleet, tmp_path):
    secret = "correct-horse"
    server, own = certify(tmp_path, "server", REDIS), certify(tmp_path, "own", "10.0.0.1")
    read = f"on >{secret} ~weir:* +time +hmget +hscan +xrange +xrevrange +xread"
    write = "+eval +hget +hset +hsetnx +hdel +hlen +zadd +zrem +zrangebyscore +xadd"
    (tmp_path / "users").write_text(
        f"user default off\nuser reader {read}\nuser writer {read} {write}\n"
    )
    (tmp_path / "secret").write_text(f"\ufeff{secret}\r\n")
    (tmp_path / "wrong").write_text(f"{secret}-battery")
    fleet.start_redis(
        "--port",
        0,
        "--tls-port",
        6379,
        "--tls-cert-file",
        server[0],
        "--tls-key-file",
        server[1],
        "--tls-ca-cert-file",
        own[0],
        "--aclfile",
        tmp_path / "users",
    )
    fleet.hub.run("ip addr add 10.80.0.251/24 dev eth0")
    tls = {
        "tls": True,
        "ca-file": server[0],
        "cert-file": own[0],
        "key-file": own[1],
        "password-file": tmp_path / "secret",
    }
    a, b = linked(
        fleet.add("a", user="writer", **tls), fleet.add("b", user="reader", publish="none", **tls)
    )
    a.weir("ban", "add", "192.0.2.1")
    agree_on_addresses(b, "192.0.2.1")

    faults = {
        "it refuses the user or the password": {"password-file": tmp_path / "wrong"},
        "gone: No such file": {"password-file": tmp_path / "gone"},
        "not trusted: self-signed": {"ca-file": own[0]},
        "not trusted: IP address mismatch": {"redis": "10.80.0.251:6379"},
    }
    for reason, change in faults.items():
        b.configure(fleet.settings("b", user="reader", **tls | change))
        b.weir("reload")
        net.wait_for(reason, lambda reason=reason: reason in (b.status("fleet")["reason"] or ""))
        assert secret not in b.log + b.ask("status").stdout + b.ask("status", "--json").stdout

    b.configure(fleet.settings("b", redis=f"redis://reader:{secret}@{REDIS}"))
    refused = b.ask("run", "--check").stderr
    assert "weir.fleet.redis must be HOST or HOST:PORT" in refused
    assert secret not in refused
    a.stop()
    b.stop()


@pytest.mark.parametrize(
    "seed", [1, *(pytest.param(seed, marks=pytest.mark.full) for seed in range(2, 20))]
)
def test_all_nodes_end_on_the_same_bans(fleet, seed):
    rng, names = random.Random(seed), "abc"
    fleet.program = WEIR
    fleet.start_redis()
    nodes = linked(*(fleet.add(name, **{"stream-length": 1}) for name in names))
    expected = set()
    for _ in range(150):
        name = rng.choice(names)
        node, address, jail = (
            nodes[names.index(name)],
            f"192.0.2.{rng.randrange(6)}",
            rng.choice("xy"),
        )
        action = rng.choices(
            ["add", "del", "kill", "lose", "save", "restart"], [20, 14, 2, 1, 1, 1]
        )[0]
        if action == "add":
            node.weir(
                "ban", "add", address, "--jail", jail, "--time", rng.choice(["1h", "2h", "forever"])
            )
            expected.add((address, jail, name))
        elif action == "del":
            node.weir("ban", "del", address, "--jail", jail, "--origin", "", "--if-exists")
            expected.discard((address, jail, name))
        elif action == "kill":
            node.kill()
            node.start()
        elif action == "restart":
            fleet.kill_redis()
            fleet.start_redis()
        else:
            fleet.ask_redis({"lose": "FLUSHALL", "save": "SAVE"}[action])
    agree(nodes, expected)


def test_a_ban_of_fail2ban_stays_shared_beside_another(fleet):
    fleet.start_redis()
    nodes = a, b = linked(fleet.add("a", publish=["sshd"]), fleet.add("b", follow=["sshd"]))
    ban = ("192.0.2.1", "--jail", "sshd")
    plain, side = ("192.0.2.1", "sshd", "a"), ("192.0.2.1", "sshd+fail2ban", "a")
    a.weir("ban", "add", *ban, "--reason", "fail2ban")
    a.weir("ban", "add", *ban, "--reason", "by hand")
    agree(nodes, {plain, side})
    b.weir("ban", "del", *ban, "--reason", "by hand")
    agree(nodes, {side})
    b.weir("ban", "del", *ban)
    agree(nodes, set())
