"""Files, expiries and host names in the allow list and in ignoreip."""

import shlex
import time

import pytest

from lab import net
from lab.jails import Jails, failure

ONE, TWO, THREE = "192.0.2.1", "192.0.2.2", "192.0.2.3"
NAME = "home.example.org"


@pytest.fixture
def site(cleanup, tmp_path):
    """Its weir resolves names by the file `hosts` alone."""
    site = Jails(cleanup, tmp_path)
    site.hosts = tmp_path / "hosts"
    site.hosts.write_text(f"{ONE} {NAME}\n")
    (tmp_path / "nsswitch.conf").write_text("passwd: files\ngroup: files\nhosts: files\n")
    mounts = [f"mount --bind {tmp_path}/{name} /etc/{name}" for name in ("hosts", "nsswitch.conf")]
    script = " && ".join([*mounts, f'exec {site.node.program} "$@"'])
    site.node.program = tmp_path / "weir"
    site.node.program.write_text(f'#!/bin/sh\nexec unshare -m sh -c {shlex.quote(script)} - "$@"\n')
    site.node.program.chmod(0o755)
    yield site
    site.node.close()


def allowed(site):
    return {entry["address"] for entry in site.node.json("ban", "allow")}


def soon(seconds):
    return time.strftime("%FT%T", time.gmtime(time.time() + seconds))


def test_commands(site, tmp_path):
    node, file = site.node, tmp_path / "friends"
    site.configure()
    node.weir("ban", "add", ONE, TWO, THREE)
    file.write_text(f"\ufeff# friends\r{NAME.upper()} ; home\r\n{TWO} until 2999-01-01")
    node.weir("ban", "allow", "--file", file)
    assert node.json("ban", "allow") == [
        {"address": ONE, "name": NAME},
        {"address": TWO, "expires": 32472144000},
    ]
    assert [ban.get("allowed") for ban in node.json("ban", "list")] == [True, True, None]
    assert node.weir("ban", "list").count("(allowed)") == 2
    assert "allowed name" in node.ask("ban", "allow", "--del", ONE).stderr

    site.hosts.write_text(f"{THREE} {NAME}\n")
    node.weir("ban", "refresh")
    assert allowed(site) == {TWO, THREE}
    site.hosts.write_text("")
    assert node.ask("ban", "refresh").returncode == 1
    again = node.ask("ban", "refresh")
    assert again.returncode == 1
    assert "names that do not resolve: 1" in again.stderr
    assert node.ask("ban", "refresh", "--scheduled", "--allow").stderr == ""
    assert f"name      {NAME}" in node.weir("ban", "status")
    node.weir("ban", "allow", "--del", NAME, TWO)
    assert node.ask("ban", "allow", TWO, "until", "2999-01-01").returncode == 1
    node.weir("ban", "allow", ONE)
    node.weir("ban", "allow", ONE, "--time", "1s")
    net.wait_for("the expiry", lambda: not allowed(site))


def test_daemon_follows_the_allow_list(site, tmp_path):
    """No `weir ban` command runs meanwhile, since that would do the daemon's work."""
    file = tmp_path / "friends"
    file.write_text("")
    site.configure()
    site.node.weir("ban", "add", "192.0.2.0/24")
    site.start({"ban.allow": [NAME, file], "ban.resolve-interval": "1s"})
    net.wait_for("the name", lambda: site.node.status("ban")["counters"]["allowed"] == 1)
    assert site.served(ONE)
    site.hosts.write_text(f"{TWO} {NAME}\n")
    net.wait_for("the new address", lambda: not site.served(ONE))
    site.connect(TWO, 80)
    file.write_text(f"{THREE} until {soon(3600)}\n")
    site.connect(THREE, 80)
    file.write_text(f"{THREE} until {soon(2)}\n")
    net.wait_for("the expiry", lambda: not site.served(THREE))


def test_ignoreip(site, tmp_path):
    file, far = tmp_path / "friends", "2001:db8:9::1"
    file.write_text("")
    jail = {"ignoreip": [NAME, file, f"{THREE} until 2020-01-01"], "maxretry": 1}
    site.start({"ban.resolve-interval": "1s"}, test=jail)
    site.node.weir("ban", "add", TWO)
    counters = site.write("".join(map(failure, (ONE, TWO, THREE, far))), 3, "bans")
    assert counters["ignored_addresses"] == 1

    site.hosts.write_text(f"{TWO} {NAME}\n")
    file.write_text(f"{far}\n")
    net.wait_for("the lifting", lambda: set(site.bans()) == {("test", THREE), ("manual", TWO)})
    site.write(failure(ONE), 1, "bans")
    file.write_text("a typo\n")
    net.wait_for("the warning", lambda: "keeps its ignoreip" in site.node.log)
    site.write(failure(far), 1, "ignored_addresses")
    site.reload(test={"ignoreip": THREE})
    net.wait_for("the lifting", lambda: ("test", THREE) not in site.bans())
