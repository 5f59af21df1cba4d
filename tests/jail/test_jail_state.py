import os
import random
import select
import signal
import socket
import struct
import time
import zlib
from contextlib import suppress
from pathlib import Path

import pytest

from lab import ROOT, WEIR, net
from lab.jails import Jails, append, failure, stamp

ONE, OTHER = "192.0.2.7", "192.0.2.8"


def dated(address, times=1):
    return f"{stamp()} {failure(address)}" * times


def process_field(pid, name):
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next(line.split()[1:] for line in lines if line.startswith(f"{name}:"))


def open_files(pid):
    """Each search for logs hands the worker a descriptor that it closes at once."""
    names = set()
    for fd in Path(f"/proc/{pid}/fd").iterdir():
        with suppress(FileNotFoundError):
            names.add(os.readlink(fd))
    return names


def kill_worker(site):
    status = site.status
    os.kill(status["worker_pid"], signal.SIGKILL)
    net.wait_for(
        "a new worker", lambda: site.status.get("worker_pid") not in (None, status["worker_pid"])
    )


def restart(site, meanwhile):
    site.node.stop()
    meanwhile()
    site.node.start()


def restart_after_kill(site, meanwhile):
    site.node.kill()
    meanwhile()
    site.node.start()


def replace_worker(site, meanwhile):
    os.kill(site.status["worker_pid"], signal.SIGSTOP)
    meanwhile()
    kill_worker(site)


def reload_with_another_jail_first(site, meanwhile):
    os.kill(site.status["worker_pid"], signal.SIGSTOP)
    meanwhile()
    site.reload(first={"filter": {"failregex": "^never <HOST>"}}, test={"maxretry": 4})


@pytest.mark.parametrize(
    "interrupt", [restart, restart_after_kill, replace_worker, reload_with_another_jail_first]
)
def test_no_failure_or_ban_is_lost_or_counted_twice(site, interrupt):
    site.start(test={"maxretry": 4})
    site.write(dated(OTHER, 4) + dated(ONE), 5)
    before = site.lengths()
    interrupt(site, lambda: append(site.log, dated(ONE) + failure(ONE) + dated("192.0.2.9", 4)))
    net.wait_for("the lines in between", lambda: "192.0.2.9" in site.node.banned())
    assert site.lengths() == before | {("test", "192.0.2.9"): 600}
    assert not site.served(OTHER)
    site.write(dated(ONE), 1)
    assert ONE in site.node.banned()


def test_kills_in_the_midst_of_reading_leave_the_counts_exact(site):
    """Every address is one failure short of a ban, until the end."""
    draw, addresses = random.Random(5), [f"10.1.{n // 250}.{n % 250}" for n in range(1000)]
    site.start(test={"maxretry": 241})
    for turn in range(6):
        now = stamp()
        append(site.log, "".join(f"{now} {failure(address)}" for address in addresses) * 40)
        for _ in range(draw.randrange(3)):
            site.node.ask("status")
        if turn % 2:
            kill_worker(site)
        else:
            restart_after_kill(site, lambda: None)
    append(site.log, dated(ONE, 241))
    assert net.wait_for("the end of the log", site.node.banned) == {ONE}
    assert site.write("".join(map(dated, addresses)), 1000)["bans"] == 1001


def test_a_reload_of_limits_leaves_the_worker_and_its_connections(site):
    site.start(test={"syslog": True, "filter": {"failregex": "failure from <HOST>$"}})
    worker = site.status["worker_pid"]
    with socket.socket(socket.AF_UNIX) as stream:
        stream.connect(str(site.node.run_dir / "syslog-stream.sock"))
        stream.sendall(f"<38>app: {failure(ONE)}".encode())
        site.reach("failures", 1)
        site.reload(
            test={"maxretry": 2, "syslog": True, "filter": {"failregex": "failure from <HOST>$"}}
        )
        stream.sendall(f"<38>app: {failure(ONE)}".encode())
        assert site.reach("failures", 2)["bans"] == 1
    assert site.status["worker_pid"] == worker


def test_a_socket_keeps_its_queue_for_the_next_worker_and_goes_with_its_jail(site):
    site.start(test={"syslog": True, "filter": {"failregex": "failure from <HOST>$"}})
    path = site.node.run_dir / "syslog.sock"
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sender:
        sender.connect(str(path))
        replace_worker(site, lambda: sender.send(f"<38>app: {failure(ONE)}".encode()))
        sender.send(f"<38>app: {failure(ONE)}".encode())
    assert site.reach("failures", 2)["worker_restarts"] == 1
    assert "ended by signal 9" in site.node.log
    site.reload(test={})
    assert not path.exists()
    assert site.write(failure(ONE), 1)["bans"] == 1


def test_wrong_settings_at_a_reload_change_nothing(site):
    site.start()
    site.write(failure(ONE, 2), 2)
    site.configure(test={"filter": {"failregex": "(<HOST>"}})
    assert site.node.ask("reload").returncode == 1
    kill_worker(site)
    assert site.write(failure(ONE), 1)["bans"] == 1


def test_a_worker_that_cannot_start_is_named_and_tried_again(site):
    site.start()
    socket_path = site.node.run_dir / "syslog.sock"
    socket_path.mkdir()
    site.configure(test={"syslog": True})
    assert str(socket_path) in site.node.ask("reload").stderr
    assert not site.status["active"]
    assert str(socket_path) in site.status["reason"]
    append(site.log, dated(ONE, 3))
    socket_path.rmdir()
    assert site.reach("bans", 1)


def test_the_worker_has_no_privileges_and_ends_with_the_daemon(site):
    site.start()
    site.write(failure(ONE), 1)
    worker = site.status["worker_pid"]
    assert "0" not in process_field(worker, "Uid") + process_field(worker, "Gid")
    assert process_field(worker, "Groups") == []
    assert process_field(worker, "CapPrm") == ["0" * 16]
    assert process_field(worker, "NoNewPrivs") == ["1"]
    assert process_field(worker, "Seccomp") == ["2"]
    held = open_files(worker)
    assert {name for name in held if name.startswith("/")} == {
        str(site.log),
        str(site.folder / "daemon.log"),
    }
    assert not [name for name in held if "bpf" in name]
    with open(os.pidfd_open(worker)) as handle:
        site.node.kill()
        assert select.select([handle], [], [], 60)[0]


def test_the_daemon_withstands_what_a_broken_worker_sends(site):
    site.configure(test={"dry-run": True})
    site.server.run(f"{ROOT}/build/tests/jail/reports {site.node.config} 1")


def test_a_torn_state_file_gives_the_counts_before_the_tear(site):
    site.start()
    site.write(dated(ONE), 1)
    site.write(dated(ONE), 1)
    site.node.stop()
    state = site.node.state_dir / "jails.state"
    os.truncate(state, state.stat().st_size - 5)
    site.node.start()
    assert "cut short or damaged" in site.node.log
    assert site.reach("failures", 1)["bans"] == 0
    assert site.write(dated(ONE), 1)["bans"] == 1


def test_version_1_of_the_state_file_opens(site):
    now = int(time.time())
    offender = struct.pack(
        "<16s4B2I8I8H", socket.inet_pton(socket.AF_INET6, f"::ffff:{ONE}"), 128, 2, 0, 0,
        now - 5000, now - 3800, now - 9, *[0] * 7, 2, *[0] * 7,
    )  # fmt: skip
    frame = b"Jtest\0O" + offender
    site.node.state_dir.mkdir()
    (site.node.state_dir / "jails.state").write_bytes(
        b"weirjail" + struct.pack("<3I", 1, len(frame), zlib.crc32(frame)) + frame
    )
    site.start(test={"maxretry": 5, "bantime-increment": True})
    site.write(failure(ONE), 1)
    assert site.lengths() == {("test", ONE): 2400}


def test_a_state_file_of_a_later_version_is_left_alone(site):
    content = b"weirjail\2\0\0\0"
    site.configure(test={})
    site.node.state_dir.mkdir()
    state = site.node.state_dir / "jails.state"
    state.write_bytes(content)
    done = site.node.ask("run")
    assert (done.returncode, state.read_bytes()) == (1, content)
    assert "has version 2" in done.stderr
    assert "Sanitizer" not in done.stderr


def test_the_jails_go_on_while_their_state_cannot_be_saved(site):
    obstacle = site.node.state_dir / "jails.state.new"
    obstacle.mkdir(parents=True)
    site.start()
    site.write(dated(OTHER, 3) + dated(ONE, 2), 5)
    assert site.node.banned() == {OTHER}
    assert not site.status["saved"]
    assert site.node.log.count("cannot save counts") == 1
    obstacle.rmdir()
    restart(site, lambda: None)
    counters = site.write(dated(ONE), 1)
    assert (counters["lines"], counters["bans"]) == (1, 1)


def test_memory_and_state_stay_bounded_under_millions_of_addresses(cleanup, tmp_path):
    site = Jails(cleanup, tmp_path, WEIR)
    site.start(test={"max-tracked": 50000})
    site.write(failure(ONE, 2), 2)
    block = "".join(f"failure from 10.@.{n >> 8}.{n & 255}\n" for n in range(65536))
    for second in range(32):
        append(site.log, block.replace("@", str(second)))
    counters = site.reach("failures", 2 + 32 * 65536)
    assert (counters["tracked"], counters["evicted"]) == (50000, 32 * 65536 - 49999)
    for pid in (site.node.daemon.pid, site.status["worker_pid"]):
        assert int(process_field(pid, "VmHWM")[0]) < 48 * 1024
    assert (site.node.state_dir / "jails.state").stat().st_size < 96 << 20
    assert "raise max-tracked" in site.node.weir("status")
    assert site.write(failure(ONE), 1)["bans"] == 1
    site.node.close()
