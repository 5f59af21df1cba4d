import random
import sqlite3
import subprocess
from collections import Counter
from contextlib import closing

import pytest

from lab import ROOT, net, schema
from lab.faults import Clock
from lab.jails import SERVER, append, failure, stamp

ONE, OTHER = "192.0.2.7", "192.0.2.8"


def dry_runs(site):
    return [r["alert"]["metadata"] for r in site.node.records() if "dry" in r["alert"]["signature"]]


@pytest.mark.parametrize(
    "seed", [1, *(pytest.param(seed, marks=pytest.mark.full) for seed in range(2, 30))]
)
def test_the_offender_table_agrees_with_plain_models(seed):
    subprocess.run([ROOT / "build/tests/jail/offenders", str(seed)], check=True)


def test_the_failure_that_reaches_maxretry_bans_for_bantime(site):
    site.start(test={"bantime": "1h"})
    site.write(failure(ONE, 2) + failure(OTHER, 2) + "something else\n", 4)
    assert site.served(ONE)
    counters = site.write(failure(ONE), 1)
    assert (counters["lines"], counters["bans"]) == (6, 1)
    assert not site.served(ONE)
    assert site.served(OTHER)
    assert site.lengths() == {("test", ONE): 3600}
    assert site.bans()["test", ONE]["reason"] == f"failure from {ONE}"
    (record,) = site.node.records()
    assert (record["src_ip"], record["alert"]["action"]) == (ONE, "blocked")
    assert "test: 6 lines, 5 failures, 1 bans" in site.node.weir("status")


def test_each_ban_of_a_burst_gets_one_record_in_order(site):
    first, second = ([f"10.0.{high}.{low}" for low in range(200)] for high in (1, 2))
    site.start(test={"maxretry": 1})
    site.write("".join(map(failure, first)), 200)
    net.wait_for("the records", lambda: len(site.node.records()) >= 200)
    site.node.weir("ban", "add", OTHER, "--jail", "test")
    site.write("".join(map(failure, [*second, OTHER])), 201)
    site.write(failure(ONE), 1)
    site.node.close()
    assert [record["src_ip"] for record in site.node.records()] == [*first, OTHER, *second, ONE]


def test_failures_leave_findtime_one_by_one(site):
    ages = {ONE: (700, 500, 400), OTHER: (550, 300, 10)}
    for address, agos in ages.items():
        append(site.log, "".join(f"{stamp(ago)} {failure(address)}" for ago in agos))
    append(site.log, failure("192.0.2.9", 3))
    site.start(test={"findtime": "10m"})
    assert site.reach("failures", 5)["too_old"] == 4
    assert site.node.banned() == {OTHER}
    site.reload(test={"findtime": "450s"})
    assert site.write(failure(ONE), 1)["bans"] == 1
    assert site.write(failure(ONE), 1)["bans"] == 2


def test_a_live_line_counts_now_whatever_its_date(site):
    site.start()
    site.write(f"{stamp(5 * 3600)} {failure(ONE)}" * 3, 3)
    assert site.node.banned() == {ONE}


def test_a_ban_ends_and_the_count_starts_anew(site):
    site.start(test={"bantime": "1s"})
    assert site.write(failure(ONE, 5), 5)["bans"] == 1
    net.wait_for("the ban's end", lambda: not site.node.banned())
    assert site.served(ONE)
    assert site.write(failure(ONE, 2), 2)["bans"] == 1
    assert site.write(failure(ONE), 1)["bans"] == 2


@pytest.fixture
def wait(site):
    """Lets seconds pass while the machine is off, so that bans run out and are not lifted."""
    clock, passed = Clock(site.node), []

    def switch_off(seconds):
        site.node.stop()
        site.node.weir("ban", "detach")
        passed.append(seconds)
        clock.set(sum(passed))
        site.node.start()

    return switch_off


def test_failures_during_a_ban_do_not_count_towards_the_next(site, wait):
    site.start(test={"findtime": "1d"})
    site.write(failure(ONE, 3), 3)
    site.write(failure(ONE, 2), 2)
    wait(3600)
    assert site.status["counters"]["tracked"] == 1
    assert site.write(failure(ONE, 2), 2)["bans"] == 0
    assert site.write(failure(ONE), 1)["bans"] == 1


def test_a_standing_ban_is_neither_shortened_nor_renewed(site):
    site.start()
    site.node.weir("ban", "add", ONE, "--jail", "test", "--time", "1w")
    site.write(failure(OTHER, 3), 3)
    before = site.bans()
    counters = site.write(failure(ONE, 3) + failure(OTHER, 3), 6)
    assert (counters["bans"], counters["already_banned"], counters["failed_bans"]) == (1, 6, 0)
    assert site.lengths() == {("test", ONE): 7 * 86400, ("test", OTHER): 600}
    assert site.bans()["test", OTHER]["expires"] == before["test", OTHER]["expires"]


def test_bans_grow_as_in_fail2ban(site, wait):
    growth = {
        "flat": {"bantime-increment": False, "bantime-factor": 2},
        "doubling": {},
        "factor": {"bantime-factor": 1.5, "bantime-maxtime": "10m"},
        "multipliers": {"bantime-multipliers": "1 5 30"},
        "random": {"bantime-rndtime": "1h", "bantime-maxtime": "1m"},
        "forever": {"bantime": -1},
    }
    usual = {"maxretry": 1, "bantime": "1m", "bantime-increment": True}
    site.start(**{name: usual | own for name, own in growth.items()})
    seen = {name: [] for name in growth}
    for _ in range(4):
        site.write(failure(ONE), len(growth))
        for (name, _), length in site.lengths().items():
            seen[name].append(length)
        wait(3700)
    first, *later = seen.pop("random")
    assert first == 60
    assert len(set(later)) > 1
    assert all(60 <= length <= 60 + 3600 for length in later)
    assert seen == {
        "flat": [60, 60, 60, 60],
        "doubling": [60, 120, 240, 480],
        "factor": [60, 180, 360, 600],
        "multipliers": [60, 300, 1800, 1800],
        "forever": [None] * 4,
    }


def test_an_address_that_comes_back_has_fewer_tries_even_after_a_restart(site, wait):
    site.start(test={"maxretry": 6, "bantime-increment": True})
    for tries, length in ((6, 600), (3, 1200), (2, 2400)):
        site.write(failure(ONE, tries - 1), tries - 1)
        assert not site.node.banned()
        site.write(failure(ONE), 1)
        assert site.lengths() == {("test", ONE): length}
        wait(length + 10)


@pytest.mark.parametrize("lift", [["del", ONE], ["flush"]], ids=" ".join)
@pytest.mark.parametrize("daemon", ["runs", "is killed", "is down"])
def test_lifting_a_ban_clears_its_history(site, wait, daemon, lift):
    site.start(test={"bantime-increment": True, "findtime": "1d"})
    site.write(failure(ONE, 3), 3)
    site.write(failure(ONE), 1)
    if daemon != "runs":
        site.node.kill()
    if daemon == "is killed":
        site.node.start()
    site.node.weir("ban", *lift)
    if daemon == "is down":
        site.node.start()
    if daemon != "runs":
        wait(700)
    site.write(failure(ONE, 2), 2)
    assert not site.node.banned()
    site.write(failure(ONE), 1)
    assert site.lengths() == {("test", ONE): 600}


def test_only_the_jail_whose_ban_is_lifted_clears_the_history(site, wait):
    growing = {"bantime-increment": True, "maxretry": 1}
    site.start(test=growing, other=growing)
    site.write(failure(ONE) + failure(OTHER), 4)
    site.node.weir("ban", "del", ONE, "--jail", "test")
    wait(700)
    site.write(failure(ONE) + failure(OTHER), 4)
    assert [key for key, length in site.lengths().items() if length != 1200] == [("test", ONE)]
    assert len(site.bans()) == 4


def test_a_lifted_ban_is_noticed_after_more_changes_than_the_store_logs(site, wait):
    site.start(test={"bantime-increment": True})
    site.write(failure(ONE, 3) + failure(OTHER, 3), 6)
    site.node.stop()
    site.node.weir("ban", "del", ONE)
    with closing(sqlite3.connect(site.node.state_dir / "bans.db")) as store, store:
        store.execute("DELETE FROM changes")
        store.execute("INSERT INTO changes (id) VALUES (70000)")
    site.node.start()
    wait(700)
    site.write(failure(ONE, 3) + failure(OTHER, 3), 6)
    assert site.lengths() == {("test", ONE): 600, ("test", OTHER): 1200}


def test_overalljails_counts_the_bans_of_other_jails(site):
    web = {"filter": {"failregex": "^web <HOST>$"}, "maxretry": 1, "bantime-increment": True}
    site.start(test={}, own=web, shared=web | {"bantime-overalljails": True})
    site.write(failure(ONE, 3), 3)
    site.write(f"web {ONE}\n", 2)
    assert site.lengths() == {("test", ONE): 600, ("own", ONE): 600, ("shared", ONE): 2400}


def test_ignored_own_and_allowed_addresses_are_not_banned(site):
    site.start({"ban.allow": [OTHER]}, test={"ignoreip": "198.51.100.0/24, 2001:db8:1::/48"})
    spared = ("198.51.100.9", "::ffff:198.51.100.9", "2001:db8:1:2::3", SERVER, "127.0.0.9", "::1")
    site.write("".join(failure(address, 3) for address in spared), 18, "ignored_addresses")
    assert site.write(failure(OTHER, 3) + failure("198.51.101.1", 3), 6)["failed_bans"] == 1
    assert site.node.banned() == {"198.51.101.1"}
    assert f"did not ban {OTHER}" in site.node.log


def test_ipv6_is_not_grouped_where_that_would_hit_others(site):
    site.start(test={"ignoreip": "2001:db8:1::1", "maxretry": 1})
    alone = {"2001:db8:1::2", "2001:db8:5::2", "64:ff9b::c000:207", "2001:0:1:2::3"}
    site.write("".join(map(failure, [*alone, "2001:db8:2::2", "::ffff:192.0.2.7"])), 6)
    assert site.node.banned() == alone | {"2001:db8:2::/64", ONE}


def test_a_neighbour_of_the_host_or_its_gateway_is_banned_alone(site):
    site.server.run("ip route replace ::/0 via 2001:db8:6::1 dev eth0 onlink")
    site.start(test={"ignoreself": False, "maxretry": 1})
    neighbours = {"2001:db8:5::2", "2001:db8:6::2"}
    assert site.write("".join(map(failure, neighbours)), 2)["failed_bans"] == 0
    assert site.node.banned() == neighbours
    assert not site.served("2001:db8:5::2")


def test_a_subnet_in_a_line_is_banned_unless_it_is_too_wide(site):
    site.start(test={"filter": {"failregex": "^net <SUBNET>$"}, "maxretry": 1, "ignoreself": False})
    assert site.write("net 198.51.100.77/24\nnet 64.0.0.0/2\n", 2)["failed_bans"] == 1
    assert site.node.banned() == {"198.51.100.0/24"}


def test_a_ban_keeps_to_the_jails_ports_and_protocol(site):
    site.start(
        test={"ports": ["http", "8000:8010"], "protocol": "tcp"},
        dns={"ports": "53", "protocol": "udp"},
    )
    site.write(failure(ONE, 3), 6)
    served = {port for port in (22, 53, 80, 8000, 8010, 8011) if site.served(ONE, port)}
    assert served == {22, 53, 8011}


def test_a_dry_run_only_reports(site):
    site.start(test={"dry-run": True, "bantime-increment": True}, off={"enabled": False})
    site.write(failure(ONE, 3), 3)
    assert site.write(failure(ONE, 4), 4)["dry_bans"] == 1
    assert list(site.status["jails"]) == ["test"]
    assert site.served(ONE)
    assert not site.node.banned()
    assert f"jail test would ban {ONE} for 10m" in site.node.log
    (details,) = dry_runs(site)
    assert (details["address"], details["bantime"], details["failures"]) == ([ONE], ["600"], ["3"])
    assert not schema.faults(site.node.records())

    site.reload(test={"bantime-increment": True})
    site.write(failure(ONE, 3), 3)
    assert site.lengths() == {("test", ONE): 600}


def test_a_host_name_is_counted_and_reported_but_not_banned(site):
    site.start()
    counters = site.write(failure("localhost", 7) + failure("other.example", 2), 9, "host_names")
    assert (counters["failures"], counters["bans"]) == (0, 0)
    assert site.status["jails"]["test"]["latest_host_names"] == ["localhost"]
    assert 'cannot ban "localhost"' in site.node.log
    (record,) = site.node.records()
    assert record["alert"]["metadata"]["host_name"] == ["localhost"]
    assert not schema.faults([record])


def test_long_costly_and_binary_lines_stop_nothing(site):
    expressions = [r"^user .* from <HOST>$", r"^(?:x+x+)+y <HOST> \d"]
    site.start(test={"filter": {"failregex": expressions, "ignoreregex": "guest"}, "maxretry": 1})
    lines = [
        f"user {'a' * 70000} from {OTHER}",
        f"user guest from {OTHER}",
        "x" * 5000 + f"zy {OTHER} 1",
        f"user \udcff\x1b[2J\udcc3 from {ONE}",
    ]
    counters = site.write("".join(line + "\n" for line in lines), 1)
    assert (counters["too_long"], counters["ignored_lines"], counters["too_costly"]) == (1, 1, 1)
    assert site.node.banned() == {ONE}
    assert "\x1b" not in site.node.weir("ban", "list")


@pytest.mark.parametrize("threads", [1, 4])
def test_threads_keep_the_order_of_a_source(site, threads):
    """The ban's reason tells which line reached maxretry, and a connection needs both its lines."""
    draw, lines, seen, third = random.Random(threads), [], Counter(), {}
    for number in range(12000):
        address = f"10.0.{draw.randrange(4)}.{draw.randrange(250)}"
        lines += [
            f"[{number}] open {address}\n",
            f"[{number}] denied\n",
            "noise\n" * draw.randrange(3),
        ]
        seen[address] += 1
        if seen[address] == 3:
            third[address] = number
    connected = [
        r"^\[<F-MLFID>\d+</F-MLFID>\] <F-NOFAIL>open</F-NOFAIL> <HOST>$",
        r"^\[<F-MLFID>\d+</F-MLFID>\] <F-MLFFORGET>denied</F-MLFFORGET>$",
    ]
    site.start(
        {"log.threads": threads},
        plain={"filter": {"failregex": r"^\[\d+\] open <HOST>$"}},
        connected={"filter": {"failregex": connected}},
    )
    site.write("".join(lines), 24000)
    assert {key: ban["reason"] for key, ban in site.bans().items()} == {
        **{("plain", address): f"[{at}] open {address}" for address, at in third.items()},
        **{("connected", address): f"[{at}] denied" for address, at in third.items()},
    }
