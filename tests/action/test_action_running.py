"""When actions run, as whom, and what happens when they fail."""

import json
import os

import pytest

from lab import WEIR, net
from lab.faults import kept
from lab.jails import failure
from lab.node import read_records

ONE, TWO, THREE = "192.0.2.1", "192.0.2.2", "192.0.2.3"
HOSTILE = "$(touch /x) `id` \"'\\ \x1b[2J\r%s"


def counters(site, name="hook"):
    return site.node.status("action")["actions"][name]


def reach(site, name="hook", **wanted):
    net.wait_for(str(wanted), lambda: wanted.items() <= counters(site, name).items())


def events(web, count):
    net.wait_for(f"{count} events", lambda: len(web.bodies("/hook")) >= count)
    return [(body["event"], body["jail"], body["address"]) for body in web.bodies("/hook")]


def hook(web, **more):
    return {"actions.hook": {"url": f"{web.url}/hook"} | more}


def test_a_command_gets_the_ban_as_data_and_no_root(site, secret):
    folder = site.node.run_dir.parent / "out"
    folder.mkdir()
    folder.chmod(0o777)
    script = 'echo $(id -u) $(id -G) $WEIR_EVENT $WEIR_ADDRESS $WEIR_SECRET >>"$0.id"; cat >>"$0"'
    actions = {
        "usual": {"command": ["sh", "-c", script, folder / "usual"], "secret-file": secret},
        "root": {"command": ["sh", "-c", script, folder / "root"], "user": "root", "events": "ban"},
    }
    site.start({"actions": actions}, test={"filter": {"failregex": "^<ADDR> "}, "bantime": "1s"})
    site.write("".join(f"{ONE} {n} {HOSTILE}\n" for n in range(3)), 3)
    reach(site, "usual", done=2)
    reach(site, "root", done=1)

    ban, unban = read_records(folder / "usual")
    assert (ban["event"], ban["address"], ban["jail"], ban["failures"]) == ("ban", ONE, "test", 3)
    assert ban["reason"] == f"{ONE} 2 {HOSTILE}"
    assert ban["lines"] == [f"{ONE} {n} $(touch /x) `id` \"'\\ ?[2J?%s" for n in range(3)]
    assert unban == ban | {"event": "unban", "still_banned": False}
    user, group, *rest = (folder / "usual.id").read_text().splitlines()[0].split()
    assert "0" not in (user, group)
    assert rest == ["ban", ONE, secret.read_text().strip()]
    assert (folder / "root.id").read_text().split()[0] == "0"
    assert f"jail test banned {ONE} for 1s, at failure 3" in site.node.log


def test_only_new_bans_of_the_chosen_jails_count(site, web, tmp_path):
    jails = {"a": {}, "b": {}, "dry": {"dry-run": True}}
    site.start(hook(web, jails=["a", "dry", "manual"]), **jails)
    site.write(failure(ONE, 3), 9)
    assert events(web, 1) == [("ban", "a", ONE)]

    (tmp_path / "list").write_text(f"{TWO}\n")
    site.node.weir("ban", "add", "--jail", "a", "--file", tmp_path / "list")
    site.node.weir("ban", "add", "--jail", "a", "--reason", "fail2ban", "192.0.2.7")
    assert site.node.ask("ban", "add", "203.0.113.1").returncode == 1
    reach(site, waiting=0)
    site.node.stop()
    site.node.reboot()
    site.node.weir("ban", "restore")
    site.node.start()
    site.node.weir("ban", "del", TWO)
    site.node.weir("ban", "add", THREE)
    site.node.weir("ban", "del", ONE)
    assert events(web, 3) == [("ban", "a", ONE), ("ban", "manual", THREE), ("unban", "a", ONE)]


def test_a_new_action_hears_nothing_of_old_bans_and_none_of_manual_ones(site, web):
    site.start()
    site.write(failure(ONE, 3), 3)
    site.reload(hook(web), test={})
    site.node.weir("ban", "add", THREE)
    site.write(failure(TWO, 3), 3)
    assert events(web, 1) == [("ban", "test", TWO)]


@pytest.mark.parametrize("restart", [False, True])
def test_an_action_that_comes_back_hears_nothing_of_the_time_between(site, web, restart):
    def change(settings):
        if restart:
            site.node.stop()
        (site.start if restart else site.reload)(settings, test={})

    web.statuses = [503]
    site.start(hook(web, **{"retry-delay": "1h"}))
    site.write(failure(ONE, 3), 3)
    reach(site, retried=1, waiting=1)
    change({})
    site.write(failure(TWO, 3), 3)
    net.wait_for("the ban", lambda: TWO in site.node.banned())
    change(hook(web))
    site.write(failure(THREE, 3), 3)
    assert events(web, 2) == [("ban", "test", ONE), ("ban", "test", THREE)]


def test_events_and_unbans_outlast_the_daemon(site, web):
    web.statuses = [503]
    site.start(hook(web, **{"retry-delay": "1h"}))
    site.write(failure(ONE, 3), 3)
    reach(site, retried=1, waiting=1)
    assert "answered 503" in site.node.ask("status").stdout
    assert site.node.ask("status").returncode == 1
    site.node.kill()
    site.node.weir("ban", "del", ONE)
    site.node.start()
    assert events(web, 3) == [("ban", "test", ONE)] * 2 + [("unban", "test", ONE)]
    reach(site, done=2, last_error=None)
    assert site.node.ask("status").returncode == 0


def test_failures_are_retried_unless_that_cannot_help(site, web):
    web.statuses = [500, 429, 200, 404, 500, 500, 500]
    site.start(hook(web, retries=2, **{"retry-delay": "10ms"}))
    site.write(failure(ONE, 3) + failure(TWO, 3) + failure(THREE, 3), 9)
    reach(site, done=1, failed=2, retried=4, waiting=0)
    assert [address for *_, address in events(web, 7)] == [ONE] * 3 + [TWO] + [THREE] * 3
    assert f"gives up on the ban of {TWO}: the server answered 404" in site.node.log
    site.node.program = WEIR
    assert 'weir_action_events_total{action="hook",outcome="failed"} 2' in site.node.weir("metrics")


def is_gone(pid):
    try:
        return net.state_of(pid) == "Z"
    except (FileNotFoundError, ProcessLookupError):
        return True


def test_an_action_that_hangs_holds_up_nothing(site, web, tmp_path):
    pids = tmp_path / "pids"
    script = f"sleep 600 & echo $! >>{pids}; wait"
    hangs = {"command": ["sh", "-c", script], "user": "root", "queue": 2, "retries": 0}
    site.start(hook(web) | {"actions.hangs": hangs | {"timeout": "1h"}})
    site.write("".join(failure(f"192.0.2.{n}", 3) for n in range(1, 6)), 15)
    assert len(events(web, 5)) == len(site.bans()) == 5
    reach(site, "hangs", waiting=2, dropped=3)
    net.wait_for("the command", lambda: pids.exists() and pids.read_text())
    site.node.weir("ban", "flush")
    site.node.stop()
    net.wait_for("its child's end", lambda: is_gone(int(pids.read_text())))

    site.start({"actions.hangs": hangs | {"timeout": "0.3s"}})
    # Two bans and their unbans.
    reach(site, "hangs", failed=4, waiting=0, dropped=0)
    assert "killed at its timeout" in counters(site, "hangs")["last_error"]
    net.wait_for("their end", lambda: all(is_gone(int(pid)) for pid in pids.read_text().split()))


@pytest.mark.parametrize("name", ["history.db", "actions.db"])
def test_a_damaged_file_is_set_aside(site, web, name):
    site.start(hook(web, events="ban"))
    site.write(failure(ONE, 3), 3)
    reach(site, done=1)
    site.node.stop()
    (site.node.state_dir / name).write_bytes(os.urandom(8192))
    site.node.start()
    site.write(failure(TWO, 3), 3)
    assert events(web, 2) == [("ban", "test", ONE), ("ban", "test", TWO)]
    assert kept(site.node) == [f"{name}.damaged-1"]


def test_wrong_settings_are_named(site):
    url = "http://127.0.0.1/"
    for action, complaint in [
        ({}, "needs a url or a url-file, a command or a recipe"),
        ({"command": "logger -t x"}, "runs no shell"),
        ({"command": []}, "command"),
        ({"command": "true", "url": url}, "url has no meaning for the recipe command"),
        ({"url": "file:///etc/passwd"}, "must be a URL"),
        ({"url": url, "jails": ["tset"]}, "name of a jail"),
        ({"url": url, "events": ["bann"]}, "ban or unban"),
        ({"url": url, "user": "no-such-user"}, "a user of this machine"),
        ({"url": url, "secret-header": "A: b\r\nC"}, "a word of letters"),
        ({"recipe": "male"}, "one of command"),
        ({"recipe": "mail", "to": "a@b>\r\nRCPT TO:<c@d"}, "mail addresses"),
        ({"recipe": "mail", "to": "root", "login": "me"}, "both login and secret-file"),
        ({"recipe": "abuseipdb", "secret-file": "key"}, "absolute path"),
    ]:
        site.configure({"actions.x": action}, test={})
        done = site.node.ask("run", "--check")
        assert (done.returncode, complaint in done.stderr) == (1, True), (action, done.stderr)
        assert f"{site.node.config}:" in done.stderr


def test_bans_and_unbans_of_an_address_alternate(site, web):
    site.start(hook(web, jails="manual"))
    site.node.weir("ban", "add", ONE, "--time", "1h")
    site.node.weir("ban", "add", ONE, "--time", "2s")
    assert [event for event, *_ in events(web, 4)] == ["ban", "unban", "ban", "unban"]
    assert [json.loads(x.body).get("still_banned") for x in web.requests[1::2]] == [True, False]
