"""The recipes, against stand-ins for their services."""

import base64
import socket
import subprocess

import pytest

from lab import WEIR, net
from lab.jails import failure
from lab.services import RULES, SECRET, Authority, Mail, Web

ONE, SIX = "192.0.2.1", "2001:db8:7::9"
ANY_LINE = {"filter": {"failregex": "from <ADDR>$"}}
HOSTILE = "\r.\rBcc: x@example.org <!channel> &categories=1 é"


def done(site, **counts):
    def reached():
        actions = site.node.status("action")["actions"]
        assert [action["last_error"] for action in actions.values() if action["failed"]] == []
        return all(actions[name]["done"] == count for name, count in counts.items())

    net.wait_for(str(counts), reached)


def attempt(site, **action):
    site.configure({"actions.x": action}, test={})
    return site.node.ask("action", "test", "x", ONE)


@pytest.fixture
def tls(site):
    """A server's context, and the file that vouches for it."""
    authority = Authority(site.node.run_dir.parent)
    return authority.server(), authority.file


def test_log_text_stays_text_in_mail_reports_and_chat(site, web, secret, tmp_path):
    mail = Mail(site.server)
    (tmp_path / "url").write_text(f"{web.url}/chat\n")
    report = {"recipe": "abuseipdb", "url": f"{web.url}/api/v2/report", "secret-file": secret}
    actions = {
        "mail": {"recipe": "mail", "to": ["root", "ops@example.org"]},
        "chat": {"recipe": "chat", "url-file": tmp_path / "url"},
        "report": report | {"categories": [18, 22], "send-lines": True},
    }
    site.start({"actions": actions}, test=ANY_LINE | {"maxretry": 6})
    site.write(f".{HOSTILE} {'x' * 180} from {SIX}\n" * 6, 6)
    done(site, mail=1, chat=1, report=1)

    line = f".{HOSTILE} {'x' * 180} from {SIX}".replace("\r", "?")
    summary = f"test: banned 2001:db8:7::/64 for 10m on {socket.gethostname()}"
    (message,) = mail.messages
    assert (message["Subject"], message["Bcc"], message.defects) == (f"[weir] {summary}", None, [])
    assert message["To"] == "root@localhost, ops@example.org"
    assert message.get_content().count(f"  {line}\r\n") == 6
    assert sum(command.startswith("RCPT") for command in mail.commands) == 2
    assert web.bodies("/chat") == [{"text": summary}]
    (form,) = web.reports
    assert (form["ip"], form["categories"]) == (SIX, "18,22")
    assert set(form["comment"].split("\n")[1:]) == {line}


def test_a_report_has_no_lines_unless_asked_and_a_repeat_is_no_failure(site, web, secret):
    report = {"recipe": "abuseipdb", "url": f"{web.url}/api/v2/report", "secret-file": secret}
    site.start({"actions.report": report}, a={}, b={})
    site.write(failure(ONE, 3), 6)
    done(site, report=2)
    assert web.reports == [
        {"ip": ONE, "categories": "18", "comment": "Banned by the jail a, at failure 3"}
    ]
    site.node.weir("ban", "add", "--jail", "a", "192.0.2.9")
    done(site, report=3)
    assert web.reports[-1]["comment"] == "Banned by hand, in the jail a"


@pytest.mark.parametrize("login", [{}, {"login": "me@example.org"}])
def test_cloudflare_blocks_until_the_last_ban_ends(site, web, secret, login):
    theirs = {
        "id": "0f",
        "notes": "by hand",
        "configuration": {"target": "ip", "value": "192.0.2.9"},
    }
    web.rules["0f"] = theirs
    action = {"recipe": "cloudflare", "url": web.url + RULES, "secret-file": secret} | login
    site.start({"actions.edge": action}, a={}, b={})
    site.write(failure(ONE, 3) + failure(SIX, 3) + failure("192.0.2.9", 3), 18)
    done(site, edge=6)
    site.node.weir("ban", "flush", "--jail", "a")
    done(site, edge=9)
    assert web.blocked() == {ONE, "2001:db8:7::/64", "192.0.2.9"}
    site.node.weir("ban", "flush")
    done(site, edge=12)
    assert web.rules == {"0f": theirs}


def test_a_sensor_that_drops_nothing_still_blocks_by_an_action(site, web):
    site.start({"ban.interfaces": ["absent0"], "actions.hook": {"url": f"{web.url}/hook"}})
    site.write(failure(ONE, 3), 3)
    done(site, hook=1)


def test_secrets_as_people_save_them(site, web, secret):
    for text in (SECRET, f"{SECRET}\r\n", f"\ufeff {SECRET} \n# old\n"):
        secret.write_text(text)
        assert attempt(site, url=web.url, **{"secret-file": secret}).returncode == 0
    assert {request.headers["Authorization"] for request in web.requests} == {f"Bearer {SECRET}"}
    attempt(site, url=web.url, **{"secret-file": secret, "secret-header": "X-Key"})
    assert web.requests[-1].headers["X-Key"] == SECRET

    for data in (b"", b"a\rX-More: b", SECRET.encode("utf-16"), b"a" * 5000):
        secret.write_bytes(data)
        assert (
            "must begin with a line" in attempt(site, url=web.url, **{"secret-file": secret}).stderr
        )
    secret.write_text(f"{web.url}/{SECRET}")
    web.statuses = [404]
    failed = attempt(site, **{"url-file": secret})
    assert (failed.returncode, "404" in failed.stderr, SECRET in failed.stderr) == (1, True, False)


def test_a_secret_url_without_a_scheme_is_not_sent_in_the_clear(site, web, secret):
    secret.write_text(f"{web.url.removeprefix('http://')}/{SECRET}")
    failed = attempt(site, **{"url-file": secret})
    assert ("https://" in failed.stderr, SECRET in failed.stderr) == (True, False)
    assert web.requests == []


def test_a_webhook_and_a_list_over_https(site, web, secret):
    folder = site.node.run_dir.parent
    ours, stranger = Authority(folder), Authority(folder)
    good, trust = Web(site.server, ours.server()), {"ca-file": ours.file}
    bad = [stranger.server(), ours.server(name="DNS:example.org"), ours.server(days=-1)]
    cases = [(Web(site.server, context), trust) for context in bad] + [(good, {})]

    def refresh(url, settings):
        site.configure({"ban.lists.l": {"url": url} | settings}, test={})
        return site.node.ask("ban", "refresh")

    for server, settings in cases:
        server.pages["/list"] = "192.0.2.9"
        assert "certificate" in attempt(site, url=server.url, **settings).stderr
        assert "certificate" in refresh(f"{server.url}/list", settings).stderr
        assert server.requests == []
    good.moved["/old"] = f"{web.url}/list"
    assert refresh(f"{good.url}/old", trust).returncode == 1
    assert (web.requests, site.node.banned()) == ([], set())

    good.moved["/new"] = "/list"
    hook = {"url": f"{good.url}/hook", "secret-file": secret} | trust
    site.start({"actions.hook": hook, "ban.lists.l": {"url": f"{good.url}/new"} | trust})
    site.write(failure(ONE, 3), 3)
    done(site, hook=1)
    assert [body["address"] for body in good.bodies("/hook")] == [ONE]
    net.wait_for("the list", lambda: site.node.banned() == {ONE, "192.0.2.9"})


def test_commands_do_not_load_libcurl():
    libraries = subprocess.check_output(["ldd", WEIR], text=True)
    assert ("libbpf" in libraries, "libcurl" in libraries) == (True, False)


def test_a_mail_password_goes_only_over_tls(site, tls, secret):
    plain, safe = Mail(site.server), Mail(site.server, 465, tls[0])
    action = {"recipe": "mail", "to": "root", "login": "me", "secret-file": secret}
    assert "STARTTLS" in attempt(site, **action).stderr
    assert not any(command.startswith("AUTH") for command in plain.commands)
    assert attempt(site, **action, url="smtps://127.0.0.1", **{"ca-file": tls[1]}).returncode == 0
    assert base64.b64encode(f"\0me\0{SECRET}".encode()).decode() in safe.commands
    assert "550" in attempt(site, recipe="mail", to="unknown").stderr
