"""The jails in rules/jails. Lines for nginx come from nginx itself."""

import base64
import http.client
import json
import socket

import pytest
from trial import NOW, failures, write_filters

from lab import net
from lab.fail2ban import Fail2ban

A, INNOCENT = "192.0.2.7", "198.51.100.1"
FAILED = f"Failed password for root from {A} port 4000 ssh2"


@pytest.fixture
def config(tmp_path):
    return write_filters(tmp_path / "weir.yaml")


@pytest.mark.parametrize(
    "header",
    [
        "Mar  9 17:04:05 web sshd[123]: ",
        "2026-03-09T17:04:05.123456+01:00 web sshd-session[123]: ",
        "web sshd-auth[123]: ",
        "",
    ],
)
def test_sshd(config, header):
    cases = {
        FAILED: 1,
        f"{FAILED}  ": 1,
        f"message repeated 4 times: [ {FAILED}]": 4,
        f"Invalid user x from {INNOCENT} from {A} port 4000": 1,
        f"Invalid user x from {INNOCENT} port 1 from {A} port 4000": 1,
        f"Invalid user  from {A} port 4000": 1,
        f"Failed password for invalid user x from {INNOCENT} port 1 ssh2 from {A} port 2 ssh2": 1,
        f"error: PAM: Authentication failure for root from {A}": 1,
        f"error: maximum authentication attempts exceeded for root from {A} port 4 ssh2": 1,
        f"User bin from {A} not allowed because not listed in AllowUsers": 1,
        f"ROOT LOGIN REFUSED FROM {A} port 4000 [preauth]": 1,
        f"Accepted password for root from {A} port 4000 ssh2": 0,
        f"Failed publickey for root from {A} port 4000 ssh2: RSA SHA256:abc": 0,
        f"Received disconnect from {INNOCENT} port 1:11: sshd[1]: {FAILED}": 0,
    }
    found = failures(config, "sshd", [header + line for line in cases])
    expected = [(line, A, count) for line, count in enumerate(cases.values(), 1) if count]
    assert [(x["line"], x["ip"], x["count"]) for x in found] == expected


def test_sshd_takes_no_other_programs_line(config):
    lines = [f"Mar  9 17:04:05 web {tag} {FAILED}" for tag in ("su:", "su: sshd[1]:", "xsshd[1]:")]
    assert failures(config, "sshd", [*lines, f"su: sshd[1]: {FAILED}"]) == []


def test_sshd_blames_whom_fail2bans_samples_blame(config):
    lines = (Fail2ban(13).package / "tests/files/logs/sshd").read_bytes().split(b"\n")
    found = failures(config, "sshd", lines)
    annotations = [(x["host"], lines[x["line"] - 2].decode()) for x in found]
    assert len(annotations) > 20
    assert [x for x in annotations if '"host"' in x[1] and f'"{x[0]}"' not in x[1]] == []


SMTPD = "Mar  9 17:04:05 mx postfix/submission/smtpd[1]: "
DOVECOT = "Mar  9 17:04:05 mx dovecot: imap-login: "
APACHE = "[Sun Mar 09 17:04:05.123456 2031] [auth_basic:error] [pid 1:tid 2] "
VAULT = "[2031-03-09 17:04:05.123][vaultwarden::api::identity][ERROR] "
SSHD = "Mar  9 17:04:05 web sshd[1]: "
PROBE = '- - [09/Mar/2031:17:04:05 +0000] "GET /.env HTTP/1.1"'


def nextcloud(message, url="/login", time="2031-03-09T17:04:05+00:00"):
    record = {"reqId": "a", "level": 2, "time": time, "remoteAddr": A}
    record |= {"user": "--", "app": "core", "url": url, "message": message, "data": []}
    return json.dumps(record, separators=(",", ":"))


# For each preset, lines that fail A, and lines that fail nobody.
CASES = {
    "sshd-aggressive": (
        [
            SSHD + FAILED,
            f"{SSHD}Connection closed by authenticating user root {A} port 4 [preauth]",
            f"{SSHD}Disconnected from authenticating user git {A} port 4 [preauth]",
            f"{SSHD}banner exchange: Connection from {A} port 4: invalid format",
            f"{SSHD}Unable to negotiate with {A} port 4: no matching cipher found. Their offer: x",
        ],
        [
            f"{SSHD}Connection closed by {A} port 4 [preauth]",
            f"{SSHD}Disconnected from user git {A} port 4",
            f"{SSHD}Unable to negotiate with {A} port 4: no matching host key type found.",
        ],
    ),
    "postfix": (
        [
            f"{SMTPD}warning: unknown[{A}]: SASL LOGIN authentication failed: x[{INNOCENT}]",
            f"{SMTPD}NOQUEUE: reject: RCPT from a.example[{A}]:4: 454 4.7.1 <x[{INNOCENT}]@y>: "
            "Relay access denied; from=<a@b> to=<x@y> proto=ESMTP helo=<z>",
            f"{SMTPD}warning: non-SMTP command from unknown[{A}]: GET / HTTP/1.1",
        ],
        [
            f"{SMTPD}warning: unknown[{A}]: SASL LOGIN authentication failed: Connection lost to "
            "authentication server",
            f"{SMTPD}NOQUEUE: reject: RCPT from x[{A}]: 450 4.2.0 <x@y>: Greylisted",
        ],
    ),
    "dovecot": (
        [
            f"{DOVECOT}Disconnected: Connection closed (auth failed, 1 attempts in 2 secs): "
            f"user=<x>, rip={INNOCENT}, lip=y>, method=PLAIN, rip={A}, lip=::1, session=<a>",
            f"{DOVECOT}Login aborted: Logged out (auth failed, 2 attempts in 4 secs) "
            f"(auth_failed): user=<x>, method=PLAIN, rip={A}, lip=::1, TLS, session=<a>",
        ],
        [f"{DOVECOT}Disconnected (no auth attempts in 0 secs): user=<>, rip={A}, lip=::1"],
    ),
    "apache-auth": (
        [
            f'{APACHE}[client {A}:4] AH01617: user a: authentication failure for "/": Password',
            f"{APACHE}[client {A}:4] AH01618: user [client {INNOCENT}:4] AH01618: not found: /",
        ],
        [f"{APACHE}[client {A}:4] AH01614: client used wrong authentication scheme: /"],
    ),
    "nextcloud": (
        [
            nextcloud(f"Login failed: x (Remote IP: {INNOCENT})", f'","remoteAddr":"{INNOCENT}",'),
            nextcloud("Two-factor challenge failed: x", time="March 09, 2031 17:04:05"),
            nextcloud("Login failed: 'x'", time="2031-03-09 17:04:05"),
        ],
        [nextcloud("Not found", '","message":"Login failed: ')],
    ),
    "vaultwarden": (
        [
            f"{VAULT}Username or password is incorrect. Try again. IP: {A}. Username: "
            f"IP: {INNOCENT}. Username: x.",
            f"{VAULT}Token is invalid! IP: {A}",
            f"{VAULT}Invalid admin token. IP: {A}",
            f"{VAULT}Invalid TOTP code! Server time: 2031-03-09 17:04:05 UTC IP: {A}",
        ],
        [f"{VAULT}This user has been disabled. IP: {A}. Username: x."],
    ),
    "nginx-probe": (
        [f"{A} {PROBE} 444 0", f"a.example:443 {A} {PROBE} 404 0", f"{INNOCENT} {A} {PROBE} 404 0"],
        [f"a.example {A} {PROBE} 200 0"],
    ),
}


def docker(text, stream="stdout"):
    record = {"log": text, "stream": stream, "time": "2031-03-09T17:04:05.123456789Z"}
    return json.dumps(record, separators=(",", ":")).replace("<", r"\u003c")


def kubernetes(text, tags="stdout F"):
    return f"2031-03-09T18:04:05.123456789+01:00 {tags} {text}"


@pytest.mark.parametrize("jail", CASES)
def test_presets_bare_and_wrapped(config, jail):
    failing, harmless = CASES[jail]
    for wrap in (str, lambda line: docker(line + "\n"), kubernetes):
        found = failures(config, jail, map(wrap, failing + harmless))
        expected = [(line + 1, A, NOW) for line in range(len(failing))]
        assert [(x["line"], x["ip"], x["time"]) for x in found] == expected
    six = [line.replace(A, "2001:db8::7") for line in failing]
    assert [x["ip"] for x in failures(config, jail, six)] == ["2001:db8::7"] * len(six)


@pytest.mark.parametrize(
    ("jail", "program"),
    [
        ("nextcloud", "Nextcloud[7]"),
        ("vaultwarden", "vaultwarden[7]"),
        ("apache-auth", "apache2[7]"),
        ("nginx-probe", "nginx"),
    ],
)
def test_presets_in_rsyslogs_files(config, jail, program):
    """Another program's line may quote a client, who must not be able to pose as this one."""
    line = CASES[jail][0][0]
    if jail == "apache-auth":  # It sends no date to syslog.
        line = line.partition("] ")[2]
    dates = ["Mar  9 17:04:05", "2025-03-09T17:04:05.123456+00:00"]
    lines = [f"{date} web {program}: {line}" for date in dates]
    lines += [f"{date} web sshd[1]: Invalid user x {program}: {line}" for date in dates]
    found = failures(config, jail, lines)
    assert [(x["line"], x["ip"]) for x in found] == [(1, A), (2, A)]
    assert (found[0]["time"], found[1]["time"] is None) == (NOW, False)


def test_rfc_5424_in_a_file(config):
    header = '<38>1 2031-03-09T12:04:05.1-05:00 web {} 12 - [a b="]"] '
    lines = [header.format(program) + FAILED for program in ("sshd", "su", "-")]
    assert [(x["line"], x["time"]) for x in failures(config, "sshd", lines)] == [(1, NOW)]


def test_piece_of_a_long_line_is_no_line(config):
    forged = FAILED.replace(A, INNOCENT)
    lines = [
        docker(forged),
        docker("x\n", "stderr"),
        docker(forged + r"\n"),
        docker(forged + "\n"),
        docker(FAILED + "\n"),
        kubernetes(forged, "stderr P"),
        kubernetes(FAILED),
        kubernetes(forged, "stderr F"),
        kubernetes(FAILED, "stderr F"),
    ]
    assert [x["line"] for x in failures(config, "sshd", lines)] == [5, 7, 9]


@pytest.mark.parametrize("jail", ["postfix", "dovecot", "apache-auth"])
def test_preset_blames_whom_fail2bans_samples_blame(config, jail):
    lines = (Fail2ban(13).package / "tests/files/logs" / jail).read_bytes().split(b"\n")
    annotations = [
        (x["host"], lines[x["line"] - 2].decode()) for x in failures(config, jail, lines)
    ]
    assert len(annotations) > 3
    assert [x for x in annotations if '"host"' in x[1] and f'"{x[0]}"' not in x[1]] == []


NGINX = """
daemon off; master_process off; pid {folder}/pid; error_log {folder}/error.log;
events {{}}
http {{
    access_log {folder}/access.log;
    client_body_temp_path {folder}; proxy_temp_path {folder}; fastcgi_temp_path {folder};
    uwsgi_temp_path {folder}; scgi_temp_path {folder};
    limit_req_zone $binary_remote_addr zone=slow:1m rate=1r/m;
    server {{
        listen 127.0.0.1:8080; root {folder}/www;
        location /private {{ auth_basic x; auth_basic_user_file {folder}/users; }}
        location /slow {{ limit_req zone=slow; }}
    }}
}}
"""


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def request(client, path, user=None):
    login = {"Authorization": b"Basic " + base64.b64encode(f"{user}:x".encode())} if user else {}
    link = http.client.HTTPConnection("127.0.0.1", 8080, source_address=(f"127.0.0.{client}", 0))
    link.request("GET", path, headers=login)
    link.getresponse().read()
    link.close()


def test_nginx(config, tmp_path, cleanup):
    (tmp_path / "www").mkdir()
    (tmp_path / "www/xmlrpc.php").touch()
    (tmp_path / "users").write_text("alice:{PLAIN}secret\n")
    (tmp_path / "nginx.conf").write_text(NGINX.format(folder=tmp_path))
    host = net.Host(cleanup)
    with (tmp_path / "console").open("w") as console:
        nginx = host.start(f"nginx -e stderr -c {tmp_path}/nginx.conf", console)
    with host.inside():
        net.wait_for("nginx", lambda: listens(8080))
        request(2, "/private")
        request(2, "/xmlrpc.php")
        request(2, "/missing?next=/.env")
        request(2, "/slow")
        request(3, "/private", "alice")
        request(4, "/private", f'x" was not found in "y", client {INNOCENT}, server')
        request(5, "/slow")
        request(5, "/slow")
        request(6, "/.env", '[x] "GET / ')
        request(7, "/" + "x/" * 3500 + "WP-login.php?a=b")
        request(8, "/a/../../etc/passwd")
    # A bad request is logged only when nginx has seen its connection close.
    net.wait_for("the last entry", lambda: "127.0.0.8 " in (tmp_path / "access.log").read_text())
    net.stop(nginx)

    def clients(jail, log):
        found = failures(config, jail, (tmp_path / log).read_bytes().split(b"\n"))
        assert all(failure["time"] for failure in found)
        return [failure["ip"].removeprefix("127.0.0.") for failure in found]

    assert clients("nginx-auth", "error.log") == ["3", "4"]
    assert clients("nginx-limit", "error.log") == ["5"]
    assert clients("nginx-probe", "access.log") == ["6", "7", "8"]


@pytest.mark.parametrize(
    ("jail", "message"),
    [
        ("nginx-probe", f'{A} - - [09/Mar/2026:17:04:05 +0000] "GET /.git/HEAD HTTP/1.1" 404 1'),
        (
            "nginx-auth",
            f'2026/03/09 17:04:05 [error] 1#1: *2 user "a": password mismatch, client: {A}, '
            "server: x",
        ),
    ],
)
def test_nginx_through_syslog(config, jail, message):
    assert [x["ip"] for x in failures(config, jail, [f"web nginx: {message}"], "--no-dates")] == [A]
