"""Debian's fail2ban-server with each of weir's actions."""

import os
import shutil
import signal
import sqlite3
import time
from contextlib import closing, suppress
from pathlib import Path

import pytest
from banlab import TCP, UDP, Wire, ports

from lab import WEIR, net
from lab.fail2ban import Fail2ban, Server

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

[growing]
enabled = true
filter =
failregex = ^ *growing <HOST>$
bantime.increment = true
# fail2ban waits before it hands on an increase of more than 5 s.
bantime.formula = ban.Time + 4 * ban.Count
"""


class Site:
    def __init__(self, cleanup, folder, debian, action):
        self.wire = Wire(cleanup, folder, program=WEIR)
        self.node, self.log = self.wire.node, folder / "auth.log"
        self.wire.client.run(f"ip addr add {OTHER}/24 dev eth0")
        self.log.touch()
        jails = JAILS.format(action=action, weir=WEIR, config=self.node.config, log=self.log)
        self.server = Server(Fail2ban(debian), self.wire.server, folder, jails).start()

    def fail(self, text, times=2):
        with self.log.open("a") as log:
            log.write(f"{time.strftime('%b %e %T')} {text}\n" * times)

    def bans(self, jail):
        return self.node.json("ban", "list", "--jail", jail)

    def wait_for_ban(self, jail):
        return net.wait_for(f"a ban in {jail}", lambda: self.bans(jail))[0]

    def reaches(self, source):
        return net.reaches(self.wire.client, net.SERVER, 22, source)

    def remember_offence(self, jail, address):
        """An hour's ban yesterday. A real one would have to be too short to outlast a stall."""
        with closing(sqlite3.connect(self.server.database, timeout=60)) as database, database:
            database.execute(
                "INSERT INTO bips VALUES (?, ?, ?, 3600, 1, '{}')",
                (address, jail, int(time.time()) - 86400),
            )

    def helpers(self):
        """The processes that fail2ban has started, even if it is dead."""
        ours, found = os.fstat(self.wire.server.fd), set()
        for link in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):
                if os.path.samestat((link / "ns/net").stat(), ours):
                    found.add(int(link.name))
        return found - {self.server.process.pid}


@pytest.fixture(params=[(12, "weir"), (12, "weir.py"), (13, "weir"), (13, "weir.py")], ids=str)
def site(request, cleanup, tmp_path):
    return Site(cleanup, tmp_path, *request.param)


def test_the_whole_contract(site, tmp_path):
    wire, node, server = site.wire, site.node, site.server
    failure = (
        f"host sshd[7]: Failed password for $(touch {tmp_path}/run) from {net.CLIENT} port 4 ssh2"
    )
    net.wait_for("the client", lambda: site.reaches(net.CLIENT))
    site.fail(failure)
    site.fail("names 2001:db8:bad::7")
    site.fail(f"forever {HOSTILE}")

    # Failures in a log stop that client, on the jail's ports alone.
    names = site.wait_for_ban("names")
    assert not wire.passes("2001:db8:bad::7", UDP, ports(53))
    assert (names["ports"], names["protocols"]) == ("53,1000:2000", "udp")
    assert names["expires"] - names["since"] == pytest.approx(3600)
    first = site.wait_for_ban("sshd")
    assert not site.reaches(net.CLIENT)
    net.wait_for("the other client", lambda: site.reaches(OTHER))
    assert wire.passes(net.CLIENT, TCP, ports(80))
    net.wait_for("the refusal", lambda: "Failed to execute ban jail 'forever'" in server.log)

    # A subnet, for ever and on all ports; and one jail's unban leaves another's ban.
    server.client("set", "forever", "banip", "198.51.100.0/24", net.CLIENT)
    assert not wire.passes("198.51.100.9", TCP, ports(443))
    assert [ban["expires"] for ban in site.bans("forever")] == [None, None]
    server.client("set", "forever", "unbanip", net.CLIENT)
    assert (wire.passes(net.CLIENT, TCP, ports(80)), wire.passes(net.CLIENT)) == (True, False)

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

    net.wait_for("the prolonged ban", lambda: 3604 in durations())

    # A ban lasts for its time, and no longer. fail2ban may round its start down.
    server.client("set", "names", "bantime", "3")
    began = int(time.time())
    server.client("set", "names", "banip", "2001:db8:bad::8")
    net.wait_for("the expiry", lambda: wire.passes("2001:db8:bad::8", UDP, ports(53)))
    assert time.time() > began + 2.99

    # fail2ban notices that a banned client still fails, and has the action repaired.
    node.weir("ban", "detach")
    net.wait_for("the client", lambda: site.reaches(net.CLIENT))
    net.wait_for("3 s of ban", lambda: time.time() > first["since"] + 5)
    site.fail(failure)
    net.wait_for("the repair", lambda: not wire.passes(net.CLIENT))

    # A restart flushes and restores. After a power cut, the bans are back before fail2ban is.
    server.stop()
    assert node.banned() == set()
    server.start()
    assert site.wait_for_ban("sshd")["expires"] == pytest.approx(first["expires"], abs=1)
    site.wait_for_ban("forever")
    server.process.kill()
    server.process.wait()
    net.wait_for("its last commands to end", lambda: not site.helpers())
    node.reboot()
    assert wire.passes(net.CLIENT)
    node.weir("ban", "restore")
    assert not site.reaches(net.CLIENT)
    assert not wire.passes("198.51.100.9")

    assert f'"{HOSTILE}" is not an address' in server.log
    assert not (tmp_path / "run").exists()
    assert "192.0.2.1" not in node.banned()


def test_the_python_action_outlives_its_child_and_its_store(cleanup, tmp_path):
    site = Site(cleanup, tmp_path, 13, "weir.py")
    server = site.server
    net.wait_for("a child for each jail", lambda: len(site.helpers()) == 4)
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
    assert not site.wire.passes("192.0.2.10", TCP, ports(2222))
    assert "ERROR" not in server.log
