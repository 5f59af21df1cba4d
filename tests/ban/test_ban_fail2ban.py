"""Debian's fail2ban-server with each of weir's actions."""

import os
import shutil
import signal
import sqlite3
import threading
import time
from contextlib import closing, suppress
from pathlib import Path

import pytest

from lab import WEIR, net
from lab.fail2ban import Fail2ban, Server
from lab.jails import append
from lab.wire import TCP, UDP, Wire, ports

OTHER = "10.77.0.2"
HOSTILE = '192.0.2.1 --force"; `echo x` $(echo y) #'
JAILS = """
[DEFAULT]
backend = polling
banaction = {action}[weir={weir}, config={config}]
logpath = {log}
maxretry = 2
bantime = 1h

[sshd]
enabled = true
logpath = {log}
backend = polling

[names]
enabled = true
filter =
failregex = ^ *names <HOST>$
port = 1000:2000,domain
protocol = udp

[forever]
enabled = true
filter =
failregex = ^ *forever <F-ID>.+</F-ID>$
banaction = {action}[weir={weir}, config={config}, type=allports]
port = 80
bantime = -1

[docker]
enabled = true
filter =
failregex = ^ *docker <HOST>$
chain = DOCKER-USER
port = 80

[growing]
enabled = true
filter =
failregex = ^ *growing <HOST>$
bantime.increment = true
# fail2ban waits before it hands on an increase of more than 5 s.
bantime.formula = ban.Time + 4 * ban.Count
"""
# How long weir.py's bans outlast their tickets.
GRACE = 15


class Guarded(Wire):
    """The server runs fail2ban with one of weir's actions."""

    def __init__(self, cleanup, folder, debian, action):
        self.timed = action == "weir.py"
        super().__init__(cleanup, folder, program=WEIR)
        self.log = folder / "auth.log"
        self.client.run(f"ip addr add {OTHER}/24 dev eth0")
        self.log.touch()
        jails = JAILS.format(action=action, weir=WEIR, config=self.node.config, log=self.log)
        self.fail2ban = Server(Fail2ban(debian), self.server, folder, jails).start()

    def fail(self, text, times=2):
        append(self.log, f"{time.strftime('%b %e %T')} {text}\n" * times)

    def keep_failing(self, text, cleanup):
        """Goes on however long the test's commands take."""
        done = threading.Event()

        def run():
            while not done.wait(0.2):
                self.fail(text)

        thread = threading.Thread(target=run)
        thread.start()
        cleanup.callback(thread.join)
        cleanup.callback(done.set)

    def bans(self, jail):
        return self.node.json("ban", "list", "--jail", jail)

    def wait_for_ban(self, jail):
        return net.wait_for(f"a ban in {jail}", lambda: self.bans(jail))[0]

    def reaches(self, source):
        return net.reaches(self.client, net.SERVER, 22, source)

    def remember_offence(self, jail, address):
        """An hour's ban yesterday. A real one would have to be too short to outlast a stall."""
        with closing(sqlite3.connect(self.fail2ban.database, timeout=60)) as database, database:
            database.execute(
                "INSERT INTO bips VALUES (?, ?, ?, 3600, 1, '{}')",
                (address, jail, int(time.time()) - 86400),
            )

    def stored(self):
        with closing(sqlite3.connect(self.fail2ban.database, timeout=60)) as database:
            return database.execute("SELECT ip FROM bips").fetchall()

    def helpers(self):
        """The processes that fail2ban has started, even if it is dead."""
        ours, found = os.fstat(self.server.fd), set()
        for link in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):
                if os.path.samestat((link / "ns/net").stat(), ours):
                    found.add(int(link.name))
        return found - {self.fail2ban.process.pid}


@pytest.fixture(params=[(12, "weir"), (12, "weir.py"), (13, "weir"), (13, "weir.py")], ids=str)
def site(request, cleanup, tmp_path):
    return Guarded(cleanup, tmp_path, *request.param)


def test_the_whole_contract(site, tmp_path):
    node, server = site.node, site.fail2ban
    failure = (
        f"host sshd[7]: Failed password for $(touch {tmp_path}/run) from {net.CLIENT} port 4 ssh2"
    )
    net.wait_for("the client", lambda: site.reaches(net.CLIENT))
    site.fail(failure)
    site.fail("names 2001:db8:bad::7")
    site.fail(f"forever {HOSTILE}")

    # Failures in a log stop that client, on the jail's ports alone.
    names = site.wait_for_ban("names")
    assert not site.passes("2001:db8:bad::7", UDP, ports(53))
    assert (names["ports"], names["protocols"]) == ("53,1000:2000", "udp")
    end = pytest.approx(names["since"] + 3600 + GRACE, abs=0.01) if site.timed else None
    assert names["expires"] == end
    first = site.wait_for_ban("sshd")
    assert not site.reaches(net.CLIENT)
    net.wait_for("the other client", lambda: site.reaches(OTHER))
    assert site.passes(net.CLIENT, TCP, ports(80))
    net.wait_for("the refusal", lambda: "Failed to execute ban jail 'forever'" in server.log)

    # A subnet, for ever and on all ports; and one jail's unban leaves another's ban.
    server.client("set", "forever", "banip", "198.51.100.0/24", net.CLIENT)
    assert not site.passes("198.51.100.9", TCP, ports(443))
    assert [ban["expires"] for ban in site.bans("forever")] == [None, None]
    server.client("set", "forever", "unbanip", net.CLIENT)
    assert (site.passes(net.CLIENT, TCP, ports(80)), site.passes(net.CLIENT)) == (True, False)

    # Behind Docker's NAT, the jail's port is not the one that clients connect to.
    server.client("set", "docker", "banip", "192.0.2.80")
    assert not site.passes("192.0.2.80", TCP, ports(8080))

    # A second offence is prolonged.
    site.remember_offence("growing", "192.0.2.9")
    server.client("set", "growing", "banip", "192.0.2.9")

    def durations():
        details = [record["alert"]["metadata"] for record in node.records()]
        return [
            round(float(one["expires"][0]) - float(one["since"][0]))
            for one in details
            if one["jail"] == ["growing"]
        ]

    if site.timed:
        net.wait_for("the prolonged ban", lambda: 3604 + GRACE in durations())
    else:
        assert site.wait_for_ban("growing")["expires"] is None

    # A ban lasts for its time, and no longer. fail2ban may round its start down.
    server.client("set", "names", "bantime", "3")
    began = int(time.time())
    server.client("set", "names", "banip", "2001:db8:bad::8")
    net.wait_for("the expiry", lambda: site.passes("2001:db8:bad::8", UDP, ports(53)))
    assert time.time() > began + 2.99

    # fail2ban notices that a banned client still fails, and has the action repaired.
    node.weir("ban", "detach")
    net.wait_for("the client", lambda: site.reaches(net.CLIENT))
    net.wait_for("3 s of ban", lambda: time.time() > first["since"] + 5)
    site.fail(failure)
    net.wait_for("the repair", lambda: not site.passes(net.CLIENT))

    # A restart flushes and restores. After a power cut, the bans are back before fail2ban is.
    server.stop()
    assert node.banned() == set()
    server.start()
    end = pytest.approx(first["expires"], abs=1) if site.timed else None
    assert site.wait_for_ban("sshd")["expires"] == end
    site.wait_for_ban("forever")
    server.process.kill()
    server.process.wait()
    net.wait_for("its last commands to end", lambda: not site.helpers())
    node.reboot()
    assert site.passes(net.CLIENT)
    node.weir("ban", "restore")
    assert not site.reaches(net.CLIENT)
    assert not site.passes("198.51.100.9")

    assert f'"{HOSTILE}" is not an address' in server.log
    assert not (tmp_path / "run").exists()
    assert "192.0.2.1" not in node.banned()


BOTH = pytest.mark.parametrize(
    "site",
    [
        (12, "weir"),
        (13, "weir.py"),
        pytest.param((13, "weir"), marks=pytest.mark.full),
        pytest.param((12, "weir.py"), marks=pytest.mark.full),
    ],
    ids=str,
    indirect=True,
)


@BOTH
def test_a_ban_holds_for_as_long_as_fail2ban_holds_it(site, cleanup):
    """Three ways in which fail2ban keeps a ticket past its time and tells no action."""
    server, jails = (
        site.fail2ban,
        {"names": "192.0.2.1", "docker": "192.0.2.2", "sshd": "192.0.2.3"},
    )
    for jail, address in jails.items():
        server.client("set", jail, "bantime", "5")
        server.client("set", jail, "banip", address)
        if jail == "names":
            site.keep_failing(f"names {address}", cleanup)
        else:
            server.client("set", jail, *(["bantime", "1h"] if jail == "docker" else ["idle", "on"]))
    first_ends = {jail: site.wait_for_ban(jail)["expires"] for jail in jails}

    until = time.time() + 7
    while time.time() < until:
        assert not site.passes("192.0.2.1", UDP, ports(53))
        assert not site.passes("192.0.2.2")
        assert not site.passes("192.0.2.3")
        time.sleep(0.2)
    for jail, address in jails.items():
        assert address in server.client("get", jail, "banip")

    def lengthened(jail):
        (ban,) = site.bans(jail)
        return ban["expires"] > first_ends[jail] if site.timed else ban["expires"] is None

    net.wait_for("the renewals", lambda: all(map(lengthened, jails)), 10)

    # More failures would ban the address again. Its jail goes last, to settle those already read.
    server.client("set", "names", "dellogpath", str(site.log))
    for jail, address in reversed(jails.items()):
        server.client("set", jail, "unbanip", address)
    assert site.node.banned() == set()


@BOTH
def test_a_ban_that_a_killed_fail2ban_forgets_comes_to_an_end(site):
    site.fail2ban.client("set", "sshd", "banip", "192.0.2.7")
    site.node.weir("ban", "add", "192.0.2.8", "--jail", "sshd")
    site.fail2ban.process.kill()
    site.fail2ban.process.wait()
    site.fail2ban.database.unlink()
    site.fail2ban.start()
    site.fail2ban.client("set", "sshd", "banip", "192.0.2.9")
    timed = {ban["address"] for ban in site.bans("sshd") if ban["expires"]}
    net.wait_for("its end", lambda: "192.0.2.7" in timed or "192.0.2.7" not in site.node.banned())
    assert {"192.0.2.8", "192.0.2.9"} <= site.node.banned()


# Holds up the start of the jail's next action, as other jails do on a busy machine.
SLOW_START = """
import os, time
from fail2ban.server.action import ActionBase

class Action(ActionBase):
    def start(self):
        while not os.path.exists({go!r}):
            time.sleep(0.01)
"""


@BOTH
def test_a_ban_that_comes_before_the_actions_start_holds(site, cleanup, tmp_path):
    """fail2ban takes commands before the action has lifted the endless bans of a killed one."""
    server, stale, again, new = site.fail2ban, "192.0.2.7", "192.0.2.8", "192.0.2.9"
    go = tmp_path / "go"
    cleanup.callback(go.touch)
    server.client("set", "forever", "banip", stale, again)
    server.process.kill()
    server.process.wait()
    net.wait_for("its last commands to end", lambda: not site.helpers())
    server.database.unlink()
    (server.etc / "action.d/slow.py").write_text(SLOW_START.format(go=str(go)))
    (server.etc / "jail.d/slow.local").write_text("[forever]\naction = slow.py\n  %(action_)s\n")

    server.start().client("set", "forever", "banip", again, new)
    assert site.node.banned() == {stale, again, new}
    go.touch()
    net.wait_for("the action's start", lambda: stale not in site.node.banned())
    assert site.node.banned() == {again, new}
    assert [site.passes(address) for address in (stale, again, new)] == [True, False, False]


def test_the_python_actions_timed_bans_outlast_a_kill_and_a_start(cleanup, tmp_path):
    site = Guarded(cleanup, tmp_path, 13, "weir.py")
    server = site.fail2ban
    server.client("set", "sshd", "banip", "192.0.2.7")
    server.client("set", "sshd", "bantime", "-1")
    server.client("set", "sshd", "banip", "192.0.2.8")
    server.process.kill()
    server.process.wait()
    server.database.unlink()
    server.start()
    net.wait_for("the action's start", lambda: site.passes("192.0.2.8"))
    assert site.node.banned() == {"192.0.2.7"}


@BOTH
def test_a_jails_start_lifts_what_its_stop_could_not(site, tmp_path):
    server, program = site.fail2ban, tmp_path / "weir"
    program.symlink_to(WEIR)
    jails = server.etc / "jail.local"
    jails.write_text(jails.read_text().replace(str(WEIR), str(program)))
    server.client("restart", "forever")
    server.client("set", "forever", "banip", "192.0.2.7")
    net.wait_for("fail2ban's database", site.stored)
    program.unlink()
    for pid in site.helpers():
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
    server.client("set", "forever", "unbanip", "192.0.2.7")
    server.client("stop", "forever")
    assert not site.stored()
    assert not site.passes("192.0.2.7")

    program.symlink_to(WEIR)
    server.client("reload")
    net.wait_for("the ban's end", lambda: site.passes("192.0.2.7"))


@BOTH
def test_each_unban_of_all_lifts_all(site):
    """fail2ban leaves out a flush that it has once run for the other family."""
    server, ipv4, ipv6 = site.fail2ban, "192.0.2.7", "2001:db8:bad::7"
    for addresses in ([ipv4], [ipv6], [ipv4, ipv6], [ipv4], [ipv6]):
        server.client("set", "sshd", "banip", *addresses)
        assert site.node.banned() == set(addresses)
        server.client("unban", "--all")
        assert site.node.banned() == set()


def test_a_reload_from_one_action_to_the_other_bans_no_more_ports(cleanup, tmp_path):
    site = Guarded(cleanup, tmp_path, 13, "weir.py")
    server, jails = site.fail2ban, site.fail2ban.etc / "jail.local"
    before = jails.read_text()
    jails.write_text(before.replace("weir.py[", "weir["))
    server.client("reload")
    server.client("set", "sshd", "banip", "192.0.2.7")
    assert "restart fail2ban" in server.log

    jails.write_text(before.replace("[sshd]", "[sshd]\nport = 2222"))
    server.client("reload")
    server.client("set", "sshd", "banip", "192.0.2.8")
    assert [ban["ports"] for ban in site.bans("sshd")] == ["22", "2222"]


@BOTH
def test_an_unban_works_after_fail2ban_has_found_fault(site):
    """A refused ban makes fail2ban check its action, and a missing interface fails that check."""
    site.fail2ban.stop()
    site.node.configure({"ban.interfaces": ["eth0", "ppp0"], "ban.allow": ["192.0.2.1"]})
    site.fail2ban.start()
    site.fail2ban.client("set", "sshd", "banip", net.CLIENT, "192.0.2.1")
    assert site.node.banned() == {net.CLIENT}
    site.fail2ban.client("set", "sshd", "unbanip", net.CLIENT)
    assert site.node.banned() == set()


@BOTH
def test_a_ban_that_found_no_interface_comes_to_an_end(site):
    """It is stored, but fail2ban takes it to have failed."""
    # A ban shows that the jail's action has started.
    site.fail("forever 2001:db8:bad::1")
    site.wait_for_ban("forever")
    site.fail2ban.client("set", "forever", "unbanip", "2001:db8:bad::1")
    site.server.run("ip route del default")
    site.node.weir("ban", "detach")
    for jail in ("sshd", "forever"):
        site.fail2ban.client("set", jail, "banip", net.CLIENT)
    assert "bans are stored, but not enforced" in site.fail2ban.log
    assert site.bans("sshd")[0]["remaining"] == pytest.approx(3600, abs=100)
    site.server.run("ip route add default dev eth0")
    site.fail2ban.stop()
    assert site.node.banned() == set()


def test_the_python_action_bans_again_once_a_typo_is_corrected(cleanup, tmp_path):
    site = Guarded(cleanup, tmp_path, 13, "weir.py")
    site.fail2ban.client("reload")  # returns once each child has read the settings
    site.node.configure({"ban.alow": [OTHER]})
    site.fail2ban.client("reload")
    site.fail2ban.client("set", "sshd", "banip", "192.0.2.7")
    assert "weir.ban.alow is not a setting" in site.fail2ban.log
    site.node.configure({"ban.allow": [OTHER]})
    site.fail2ban.client("set", "sshd", "banip", net.CLIENT, OTHER)
    assert site.node.banned() == {net.CLIENT}


@BOTH
def test_the_migration_keeps_the_bans(site, tmp_path):
    node, server = site.node, site.fail2ban
    imported, by_both, by_hand = "192.0.2.1", "192.0.2.2", "192.0.2.3"
    server.client("set", "names", "banip", imported)
    net.wait_for("fail2ban's database", site.stored)
    node.weir("import", "fail2ban", "--from", server.etc, "-o", tmp_path / "jails.yaml")
    node.config.write_text(node.config.read_text() + f"include: {tmp_path}/jails.yaml\n")

    # fail2ban bans each again or as well: before weir's jail does, and after a ban by hand.
    server.stop()
    server.start()
    site.fail(f"names {by_both}")
    net.wait_for("fail2ban's ban", lambda: by_both in node.banned())
    node.start()
    net.wait_for("weir's ban", lambda: node.status("jail")["counters"]["bans"] == 1)
    node.weir("ban", "add", by_hand, "--jail", "names", "--ports", "99", "--time", "1d")
    server.client("set", "names", "banip", by_hand)
    assert not site.passes(by_hand, UDP, ports(53))
    server.client("set", "names", "unbanip", by_hand)
    assert site.passes(by_hand, UDP, ports(53))

    server.stop()
    left = {(ban["jail"], ban["address"]): ban for ban in node.json("ban", "list")}
    assert set(left) == {("names", imported), ("names", by_both), ("names", by_hand)}
    for address in (imported, by_both):
        assert left["names", address]["remaining"] == pytest.approx(3500, abs=102)
        assert not site.passes(address, UDP, ports(53))


def test_the_python_action_outlives_its_child_and_its_store(cleanup, tmp_path):
    site = Guarded(cleanup, tmp_path, 13, "weir.py")
    server = site.fail2ban
    net.wait_for("a child for each jail", lambda: len(site.helpers()) == 5)
    server.client("set", "sshd", "banip", "192.0.2.7")
    for pid in site.helpers():
        os.kill(pid, signal.SIGKILL)
    server.client("set", "sshd", "banip", "192.0.2.8")
    assert site.node.banned() == {"192.0.2.7", "192.0.2.8"}

    jails = server.etc / "jail.local"
    jails.write_text(jails.read_text().replace("[sshd]", "[sshd]\nport = 2222"))
    server.client("reload")
    server.client("set", "sshd", "banip", "192.0.2.9")
    assert [ban["ports"] for ban in site.bans("sshd")] == ["22", "22", "2222"]

    shutil.rmtree(site.node.state_dir)
    server.client("set", "sshd", "banip", "192.0.2.10")
    assert site.node.banned() == {"192.0.2.10"}
    assert not site.passes("192.0.2.10", TCP, ports(2222))
    assert "ERROR" not in server.log
