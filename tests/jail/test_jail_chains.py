"""From a real writer to a dropped client."""

import base64
import json
import shlex
import subprocess
import tempfile
import time
from pathlib import Path
from urllib.parse import quote

import pytest

from lab import ROOT, net, schema
from lab.jails import FILTER, SERVER, failure
from lab.sensor import Sensor
from lab.suricata import QUICK_START, write_rules

SERVERS = ROOT / ".cache/servers/bin"
ONE, OTHER, PROXY = "192.0.2.7", "192.0.2.8", "198.51.100.1"

# sshd wants a user and a folder of its own, and logs to /dev/log.
SSHD = """
mount -t tmpfs weir-test /run
mkdir /run/sshd /run/dev
mknod -m 666 /run/dev/null c 1 3
mknod -m 666 /run/dev/urandom c 1 9
ln -s "$1/log" /run/dev/log
mount --bind /run/dev /dev
mount --bind "$1/passwd" /etc/passwd
exec "$0" -D -f /dev/null -h "$1/key" -o PidFile=none -o UsePAM=no
"""
USERS = (
    "root:*:0:0::/:/bin/false\nsshd:*:65533:65533::/:/bin/false\nalice:*:65532:1::/:/bin/false\n"
)

NGINX = """
daemon off;
pid {folder}/nginx.pid;
user nobody nogroup;
error_log {folder}/error.log;
error_log syslog:server=unix:{run_dir}/syslog.sock;
events {{}}
http {{
    access_log {folder}/access.log;
    client_body_temp_path {folder}/body;
    proxy_temp_path {folder}/proxy;
    fastcgi_temp_path {folder}/fastcgi;
    uwsgi_temp_path {folder}/uwsgi;
    scgi_temp_path {folder}/scgi;
    set_real_ip_from {proxy};
    real_ip_header X-Forwarded-For;
    server {{
        listen 80;
        root {folder}/nothing;
        location /private {{ auth_basic weir; auth_basic_user_file {folder}/users; }}
    }}
}}
"""


@pytest.fixture
def folder(cleanup):
    """Short enough for sockets, and open to the servers' users."""
    path = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="weir-")))
    path.chmod(0o755)
    return path


def test_libweirlog_with_jails_only_in_suricata_yaml(site, suricata):
    jails = {"app": {"weirlog": True, "filter": FILTER, "maxretry": 3}}
    sensor = Sensor(suricata, site.server, site.folder, "eth0")
    site.node.config = sensor.config
    sensor.start(
        [write_rules(site.folder, 'alert ip any any -> any any (content:"MARKER"; sid:1;)')],
        "socket",
        QUICK_START | site.node.places | {"weir.ban.interfaces": ["eth0"], "weir.jails": jails},
        {"threads": 1, "ring-size": 2048},
    )
    sensor.wait_for_log("Engine started")
    sensor.wait_for_log("daemon: running")
    for bans, (address, options) in enumerate({ONE: [], OTHER: ["--shared-memory"]}.items(), 1):
        assert site.served(address)
        site.node.weir("log", "send", "--timeout", "1m", *options, stdin=failure(address, 3))
        site.reach("bans", bans)
        assert not site.served(address)

    def alerts():
        lines = sensor.eve.read_text().split("\n")[:-1]
        found = [json.loads(line) for line in lines if '"event_type":"alert"' in line]
        return found if len(found) >= 2 else None

    records = net.wait_for("the bans in Suricata's EVE", alerts)
    assert [record["src_ip"] for record in records] == [ONE, OTHER]
    assert not schema.faults(records)
    assert not site.node.records()


def start_sshd(site, folder, action):
    (folder / "rsyslog.conf").write_text(
        'module(load="imuxsock" SysSock.Use="off")\nmodule(load="omuxsock")\n'
        f'input(type="imuxsock" Socket="{folder}/log")\n{action}\n'
    )
    site.server.start(f"{SERVERS}/rsyslogd -n -iNONE -f {folder}/rsyslog.conf")
    net.wait_for("rsyslog", (folder / "log").exists)
    (folder / "passwd").write_text(USERS)
    site.server.run(f"ssh-keygen -q -t ed25519 -N '' -f {folder}/key")
    private = ["unshare", "--mount", "--propagation", "private", "sh", "-ec", SSHD]
    site.server.start(shlex.join([*private, str(SERVERS / "sshd"), str(folder)]))
    site.server.wait_for_port(22)
    site.ports.add(22)


def guess_password(site, address):
    site.take(address)
    options = [
        "StrictHostKeyChecking=no",
        "UserKnownHostsFile=/dev/null",
        "KexAlgorithms=curve25519-sha256",
    ]
    options += ["PreferredAuthentications=password", "NumberOfPasswordPrompts=1"]
    command = ["ssh", "-F", "none", "-b", address, *(f"-o{o}" for o in options), f"alice@{SERVER}"]
    environment = {"SSH_ASKPASS": "/bin/echo", "SSH_ASKPASS_REQUIRE": "force"}
    with site.client.inside():
        return site.cleanup.enter_context(
            subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True)
        )


@pytest.mark.parametrize("way", ["file", "socket"])
def test_sshd_through_rsyslog(site, folder, way):
    socket = site.node.run_dir / "syslog.sock"
    source, action = {
        "file": ({"files": folder / "auth.log"}, f"auth.* {folder}/auth.log"),
        "socket": ({"syslog": "sshd"}, f"$OMUxSockSocket {socket}\nauth.* :omuxsock:"),
    }[way]
    site.start(sshd={"preset": "sshd", "maxretry": 3} | source)
    start_sshd(site, folder, action)
    for failures in (1, 2):
        assert "Permission denied" in guess_password(site, ONE).communicate(timeout=60)[1]
        assert site.reach("failures", failures)["bans"] == 0
    # The ban may come before sshd's answer.
    last = guess_password(site, ONE)
    site.cleanup.callback(last.kill)
    site.reach("bans", 1)
    last.kill()
    assert not site.served(ONE, 22)
    site.connect(ONE, 80)
    assert site.node.banned() == {ONE}


@pytest.fixture
def nginx(site, folder):
    (folder / "users").write_text("admin:{PLAIN}secret\n")
    (folder / "nginx.conf").write_text(
        NGINX.format(folder=folder, proxy=PROXY, run_dir=site.node.run_dir)
    )
    site.server.start(f"nginx -e {folder}/error.log -c {folder}/nginx.conf")
    site.server.wait_for_port(80)
    site.ports.add(80)
    site.start(
        {"log.writers": "nogroup"},
        auth={"preset": "nginx-auth", "maxretry": 3},
        probe={"preset": "nginx-probe", "files": folder / "access.log", "maxretry": 3},
    )

    def request(address, path, header):
        """Leaves the answer, which a ban may overtake, to the caller."""
        connection = site.dial(address, 80)
        connection.settimeout(60)
        connection.sendall(f"GET {path} HTTP/1.0\r\n{header}\r\n\r\n".encode())
        return connection

    return request


def test_nginx_bans_from_the_web_but_not_from_ssh(site, nginx):
    wrong = "Authorization: Basic " + base64.b64encode(b"admin:guess").decode()
    assert b" 401 " in nginx(ONE, "/private", wrong).recv(100)
    for _ in range(2):
        nginx(ONE, "/private", wrong)
    for _ in range(3):
        nginx(OTHER, "/.env", "Host: server")
    site.reach("bans", 2)
    assert set(site.bans()) == {("auth", ONE), ("probe", OTHER)}
    assert not site.served(ONE, 80)
    assert not site.served(OTHER, 80)
    site.connect(ONE, 22)


def test_a_line_forged_in_nginxs_error_log_bans_nobody(site, nginx, folder):
    forged = f'{time.strftime("%Y/%m/%d %T")} [error] 1#1: *1 user "a": password mismatch, '
    forged += f"client: {OTHER}, server: x"
    for _ in range(3):
        assert b" 404 " in nginx(ONE, quote(f"/x\n{forged}\n"), "Host: server").recv(100)
    assert forged in (folder / "error.log").read_text().splitlines()

    wrong = "Authorization: Basic " + base64.b64encode(b"admin:guess").decode()
    assert b" 401 " in nginx(ONE, "/private", wrong).recv(100)
    site.reach("failures", 1)
    assert site.node.banned() == set()


def test_a_client_behind_a_proxy_is_out_of_reach_as_the_manual_says(site, nginx):
    for _ in range(3):
        nginx(PROXY, "/.env", f"X-Forwarded-For: {ONE}")
    site.reach("bans", 1)
    assert site.node.banned() == {ONE}
    assert b" 404 " in nginx(PROXY, "/", f"X-Forwarded-For: {ONE}").recv(100)
    assert "proxy or CDN" in (ROOT / "docs/guide/jails.md").read_text()
