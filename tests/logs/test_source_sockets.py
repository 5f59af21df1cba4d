"""Syslog's sockets and the libweirlog channel as the jails' sources, and their settings."""

import os
import re
import signal
import socket
import stat
import subprocess

import pytest
from channels import SHARED_MEMORY, SMALL, WAIT, Channel, as_user
from listening import MAX_LINE, address, daemon_fixture, failure  # noqa: F401

from lab import ROOT
from lab.net import wait_for

WRITERS, READERS, USER = 61001, 61002, 61003
NGINX_FOLDERS = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
SOCKETS = {socket.SOCK_DGRAM: "syslog.sock", socket.SOCK_STREAM: "syslog-stream.sock"}
both_sockets = pytest.mark.parametrize("kind", SOCKETS, ids=["dgram", "stream"])
both_modes = pytest.mark.parametrize("mode", [0, SHARED_MEMORY], ids=["socket", "memory"])


def connect(daemon, kind):
    end = daemon.host.cleanup.enter_context(socket.socket(socket.AF_UNIX, kind))
    end.connect(str(daemon.run_dir / SOCKETS[kind]))
    return end


def message(text):
    return f"<38>Jan  1 00:00:00 app[7]: {text}\n".encode()


def logger(daemon, kind, *words, user=None):
    command = ["logger", "--socket-errors=on", "-u", daemon.run_dir / SOCKETS[kind], *words]
    command.append("--udp" if kind == socket.SOCK_DGRAM else "--tcp")
    return subprocess.run([*(as_user(user) if user else []), *command], capture_output=True)


def test_each_form_that_logger_speaks_becomes_a_log_file_s_line(daemon):
    anchored = {"failregex": r"^\S+ sshd\[42\]: fail from <ADDR>$"}
    daemon.set_jails(a={"syslog": True, "filter": anchored}).start()
    forms = [[], ["--rfc3164"], ["--rfc5424"], ["--rfc5424=notq,notime,nohost"]]
    runs = [(kind, form) for kind in SOCKETS for form in forms]
    runs += [(socket.SOCK_STREAM, [*form, "--octet-count"]) for form in forms]
    for number, (kind, form) in enumerate(runs):
        assert logger(daemon, kind, *form, "-t", "sshd", "--id=42", failure(number)).returncode == 0
        wait_for(str(form), lambda sent=number: sent in daemon.numbers(), 30)
    daemon.expect(*range(len(runs)))


def test_jails_choose_programs_and_whether_they_see_the_prefix(daemon):
    bare = {"syslog": {"programs": "nginx", "prefix": False}}
    bare["filter"] = {"failregex": "^fail from <ADDR>$"}
    daemon.set_jails(a={"syslog": ["sshd", "su"]}, b=bare, c={"syslog": True}).start()
    end = connect(daemon, socket.SOCK_DGRAM)
    for number, program in enumerate(["sshd-x", "nginx", "sshd", "nginx", "su"]):
        end.send(f"<38>Jan  1 00:00:00 gate {program}: {failure(number)}".encode())
    daemon.expect(2, 4)
    daemon.expect(1, 3, jail="b")
    daemon.expect(*range(5), jail="c")


def test_nginx_and_rsyslog_are_understood_as_the_manual_sets_them_up(daemon, tmp_path):
    host, manual = daemon.host, (ROOT / "docs/guide/logs.md").read_text()
    nginx, rsyslog = (
        re.search(rf"{start}\n(.*?)```", manual, re.S)[1].replace("/run/weir", str(daemon.run_dir))
        for start in ("```nginx", "# rsyslog")
    )
    sshd = {"syslog": "sshd", "filter": {"failregex": r"^\S+ sshd\[42\]: fail from <ADDR>$"}}
    web = {"syslog": {"programs": "nginx", "prefix": False}, "ignoreself": False}
    web["filter"] = {"failregex": '^<ADDR> - - .* "GET /secret HTTP/1.1" 403 '}
    daemon.set_jails(a=sshd, b=web).start()

    folders = " ".join(f"{name}_temp_path {tmp_path};" for name in NGINX_FOLDERS)
    (tmp_path / "nginx.conf").write_text(
        f"daemon off; master_process off; pid {tmp_path}/nginx.pid; events {{}}\n"
        f"http {{ {folders} {nginx} server {{ listen 80; return 403; }} }}\n"
    )
    host.run(f"ip address add {address(1)} dev lo")
    host.start(f"nginx -e {tmp_path}/nginx.log -c {tmp_path}/nginx.conf")
    host.wait_for_port(80)
    host.run(f"curl -s --noproxy * http://{address(1)}/secret")
    daemon.expect(1, jail="b")

    inlet = daemon.run_dir.parent / "rsyslog"
    (tmp_path / "rsyslog.conf").write_text(
        f'module(load="imuxsock" SysSock.Use="off") input(type="imuxsock" Socket="{inlet}")\n'
        + rsyslog
    )
    host.start(f"{ROOT}/.cache/servers/bin/rsyslogd -n -iNONE -f {tmp_path}/rsyslog.conf")
    wait_for("rsyslog", inlet.exists)
    host.run(f"logger -u {inlet} -p auth.info -t sshd --id=42 {failure(2)}")
    daemon.expect(2)


@both_sockets
def test_a_burst_arrives_whole_and_in_order(daemon, kind):
    daemon.set_jails(a={"syslog": True}).start()
    end = connect(daemon, kind)
    for number in range(20_000):
        end.sendall(message("noise" if number % 100 else failure(number)))
    end.sendall(message(failure(1).rjust(MAX_LINE)))
    end.sendall(message(failure(2).rjust(3 * MAX_LINE)))
    end.sendall(message(failure(3)))
    daemon.expect(*range(0, 20_000, 100), 3)
    assert (daemon.source("syslog")["received"], daemon.counters()["too_long"]) == (20_003, 2)


def test_a_newline_in_a_message_starts_no_new_line(daemon):
    daemon.set_jails(a={"syslog": True, "weirlog": True}).start()
    connect(daemon, socket.SOCK_DGRAM).send(message(f"{failure(1)}\n{failure(2)}"))
    daemon.expect(2)
    daemon.weir("log", "send", "--timeout", "1m", f"{failure(3)}\n{failure(4)}\r\n")
    daemon.expect(2, 4)
    assert [each["reason"][0] for each in daemon.reported()] == [
        f"localhost app[7]: {failure(1)}#012{failure(2)}",
        f"{failure(3)}#012{failure(4)}",
    ]


@pytest.mark.parametrize(("ending", "other"), ["\0\n", "\n\0"], ids=["nul", "newline"])
def test_a_stream_keeps_to_the_ending_of_its_first_message(daemon, ending, other):
    daemon.set_jails(a={"syslog": "sshd"}).start()
    end = connect(daemon, socket.SOCK_STREAM)
    for number in (1, 2):
        forged = f"<38>sshd: {failure(9)}"
        end.sendall(f"<38>app: user {other}{forged}{other} is unknown{ending}".encode())
        end.sendall(f"<38>sshd: {failure(number)}{ending}".encode())
        daemon.expect(*range(1, number + 1))


def test_datagrams_wait_while_the_worker_is_replaced(daemon):
    daemon.set_jails(a={"syslog": True}).start()
    end = connect(daemon, socket.SOCK_DGRAM)
    daemon.freeze()
    end.send(message(failure(1)))
    daemon.signal_worker(signal.SIGKILL)
    daemon.expect(1)


@both_modes
def test_the_jails_and_a_tail_both_get_a_flood(daemon, cleanup, mode):
    daemon.set_jails(a={"weirlog": True}).start()
    channel = Channel(cleanup, daemon.run_dir / "log")
    tail, writer = channel.tail(), channel.writer(mode | WAIT, SMALL)
    texts = ["noise " * 5 if number % 500 else failure(number) for number in range(40_001)]
    writer.write(*map(str.encode, texts))
    writer.flush()
    daemon.expect(*range(0, 40_001, 500))
    assert tail.end() == texts
    counters = daemon.source("weirlog")
    assert [counters[name] for name in ("received", "lost", "writers")] == [40_001, 0, 1]


@both_modes
def test_a_writer_loses_nothing_to_a_crash_a_reload_or_a_restart(daemon, cleanup, mode):
    writer = Channel(cleanup, daemon.run_dir / "log").writer(mode)
    daemon.set_jails(a={"weirlog": True}).start()
    writer.write(failure(1).encode())
    daemon.expect(1)
    daemon.freeze()
    writer.write(failure(2).encode())
    daemon.signal_worker(signal.SIGKILL)
    daemon.expect(1, 2)
    daemon.set_jails(a={"weirlog": True, "findtime": 700}).weir("reload")
    writer.write(failure(3).encode())
    daemon.stop()
    writer.write(failure(4).encode())
    daemon.start().expect(1, 2, 3, 4)
    assert writer.lost == 0


def test_status_counts_what_a_stalled_daemon_missed(daemon, cleanup):
    daemon.set_jails(a={"weirlog": True}).start().freeze()
    writer = Channel(cleanup, daemon.run_dir / "log").writer(0, SMALL)
    writer.write(*[b"noise " * 200] * 4999, failure(1).encode())
    daemon.thaw()
    daemon.expect(1)
    counters = daemon.source("weirlog")
    assert counters["lost"] == 5000 - counters["received"] == writer.lost > 0


def test_only_the_groups_in_the_settings_may_write_and_read(daemon, cleanup):
    def try_each_socket(user, number):
        sent = [logger(daemon, kind, failure(number), user=user) for kind in SOCKETS]
        timeout = "1m" if WRITERS in user and number else "0"
        sent.append(channel.run("send", "--timeout", timeout, failure(number), user=user))
        return [done.returncode == 0 for done in sent]

    channel = Channel(cleanup, daemon.run_dir / "log")
    jail = {"syslog": True, "weirlog": True, "maxretry": 3}
    daemon.set_jails(a=jail).start()
    assert try_each_socket((USER, USER, WRITERS), 0) == [False] * 3
    assert channel.run("tail", user=(USER, READERS)).returncode == 1
    daemon.set_jails({"writers": WRITERS, "readers": READERS}, a=jail).weir("reload")
    tail = channel.tail("--writers", WRITERS, user=(USER, READERS, WRITERS))
    assert try_each_socket((USER + 1, USER + 1), 1) == [False] * 3
    assert try_each_socket((USER, USER, WRITERS), 2) == [True] * 3
    daemon.expect(2)
    assert tail.end() == [failure(2)]

    (daemon.run_dir / "syslog-stream.sock").chmod(0o666)
    logger(daemon, socket.SOCK_STREAM, failure(3), user=(USER, USER))
    wait_for("the refusal", lambda: daemon.source("syslog")["refused"], 30)
    assert daemon.counters()["failures"] == 3


def test_nothing_listens_unless_a_jail_asks(daemon, tmp_path):
    def sockets():
        found = {path.name for path in daemon.run_dir.rglob("*") if path.is_socket()}
        return found & {"weir.sock", "own", *SOCKETS.values()}

    files = {"files": tmp_path / "none"}
    daemon.set_jails(a=files, b={"syslog": True, "weirlog": True, "enabled": False}).start()
    assert sockets() == set()
    own = {"syslog-socket": daemon.run_dir / "own"}
    daemon.set_jails(own, a={"syslog": True, "weirlog": True}).weir("reload")
    assert sockets() == {"weir.sock", "own", "syslog-stream.sock"}
    assert stat.S_IMODE((daemon.run_dir / "own").stat().st_mode) == 0o600
    daemon.set_jails(a=files).weir("reload")
    wait_for("the sockets to go", lambda: not sockets(), 30)


@pytest.mark.parametrize("kind", ["file", "folder", "socket"])
def test_a_reader_cannot_take_the_name_of_the_daemon_s_socket(daemon, cleanup, kind):
    path = daemon.run_dir / "log/weir.sock"
    path.parent.mkdir(parents=True)
    if kind == "socket":
        listener = cleanup.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET))
        listener.bind(str(path))
        listener.listen()
    elif kind == "folder":
        (path / "inside").mkdir(parents=True)
    else:
        path.touch()
    os.chown(path, USER, READERS)
    daemon.set_jails({"readers": READERS}, a={"weirlog": True}).start()
    daemon.weir("log", "send", "--timeout", "60s", failure(1))
    daemon.expect(1)
    assert f"kept as {path}." in daemon.log


def test_another_program_s_socket_is_left_alone(daemon, cleanup):
    path = daemon.run_dir.parent / "taken"
    other = cleanup.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM))
    other.bind(str(path))
    done = daemon.set_jails({"syslog-socket": path}, a={"syslog": True}).ask("run")
    assert (done.returncode, f"{path}: Address already in use" in done.stderr) == (1, True)
    other.sendto(b"mine", str(path))
    assert other.recv(10) == b"mine"


@pytest.mark.parametrize(
    ("log", "jail", "complaint"),
    [
        ({}, {"files": "auth.log"}, "an absolute path"),
        ({}, {"journal": "unit=ssh"}, "journal matches"),
        ({}, {"journal": {"matches": "A=b"}}, "journal.matches is not a setting"),
        ({}, {"syslog": {"prefix": "maybe"}}, "yes or no"),
        ({}, {"weirlog": "/run/elsewhere"}, "yes or no"),
        ({"writers": "no-such-group"}, {"weirlog": True}, "a group of this machine"),
        ({"syslog-socket": "/" + "x" * 200}, {"syslog": True}, "too long"),
    ],
)
def test_a_wrong_setting_is_named_with_its_line(daemon, log, jail, complaint):
    done = daemon.set_jails(log, a=jail).ask("run", "--check")
    assert done.returncode == 1
    assert complaint in done.stderr
    assert f"{daemon.config}:" in done.stderr
