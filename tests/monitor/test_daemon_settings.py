"""Wrong settings, reloads, and what the daemon tells systemd."""

import signal
import socket
import time

import pytest
from monitor_lab import FILTER, series, write_log

from lab import net

JAIL = "jails:\n  web:\n    filter: {failregex: '^x <HOST>'}\n"
FILES = JAIL + "    files: /var/log/none\n"
# The last line is the wrong one.
WRONG = {
    "run-dri: /run": "run-dri is not a setting",
    "jail:\n  web: {preset: sshd}": "jail.web.preset is not a setting",
    "eve:\n  file-name: x": "eve.file-name is not a setting",
    "eve:\n  sid-base: -1": 'eve.sid-base is "-1"',
    "offload:\n  mode: fast": 'offload.mode is "fast"',
    "offload:\n  mode: [exact, audit]": "offload.mode must be a single value",
    "offload: audit": "offload must be a mapping",
    "ban:\n  alow: [192.0.2.1]": "ban.alow is not a setting",
    "ban:\n  allow:\n    - 192.0.2.1\n    - 192.0.2.300": 'ban.allow is "192.0.2.300"',
    FILES + "    max-retry: 3": "jails.web.max-retry is not a setting",
    FILES + "    bantime: long": 'jails.web.bantime is "long"',
    "jails:\n  web: {preset: sshd, ports: [shh]}": "shh",
    FILES + "    preset: shd": "jails.web.preset",
    FILES + "    enabled: no\n    bantme: 1h": "jails.web.bantme is not a setting",
    JAIL + "    files: relative.log": "jails.web.files",
    JAIL + "    syslog: {program: x}": "jails.web.syslog.program is not a setting",
    JAIL + "    journal: {matches: X=1}": "jails.web.journal.matches is not a setting",
    JAIL + "    weirlog: maybe": "jails.web.weirlog",
    JAIL + "    suricata: {sid: 1}": "jails.web.suricata.sid is not a setting",
    "jails:\n  web:\n    weirlog: yes\n    filter:\n      failregx: x": "filter.failregx is not a",
    "jails:\n  web:\n    weirlog: yes\n    filter:\n      failregex: (<HOST>": "filter.failregex",
    FILES + "log:\n  thread: 2": "log.thread is not a setting",
    "log:\n  thread: 2": "log.thread is not a setting",
    "log:\n  threads: many": 'log.threads is "many"',
    "host:\n  scop: commands": "host.scop is not a setting",
    "host:\n  scope: commands\n  window: 99": 'host.window is "99"',
    "host:\n  responses:\n    - executable: /bin/x\n      kil-above: 3": "kil-above is not a",
    "fleet:\n  reddis: x": "fleet.reddis is not a setting",
    "fleet:\n  redis: 127.0.0.1\n  tls: perhaps": 'fleet.tls is "perhaps"',
}


def test_each_wrong_setting_is_named_with_file_and_line(node):
    missed = {}
    for text, message in WRONG.items():
        lines = ["weir:", *(f"  {line}" for line in text.split("\n"))]
        node.config.write_text("\n".join(lines))
        done = node.ask("run", "--check")
        place = f"weir: {node.config}:{len(lines)}: weir."
        if not (done.returncode == 1 and done.stderr.startswith(place) and message in done.stderr):
            missed[text] = done.stderr
    assert list(missed.items()) == []


@pytest.fixture
def systemd(cleanup, node, monkeypatch):
    """Waits for a message with that start, and returns it."""
    manager = cleanup.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM))
    manager.bind(str(node.run_dir.parent / "notify"))
    manager.settimeout(60)
    monkeypatch.setenv("NOTIFY_SOCKET", manager.getsockname())

    def hear(start):
        while not (message := manager.recv(4096).decode()).startswith(start):
            pass
        return message

    return hear


def test_a_failed_reload_keeps_the_old_settings(node, tmp_path, systemd):
    (tmp_path / "log").touch()
    good = {"jails.web": {"files": tmp_path / "log", "filter": FILTER, "maxretry": 1}}
    sparing = {"jails.web.ignoreip": "192.0.2.0/24", "eve.sid-base": 5}
    node.configure(good)
    node.start()
    assert systemd("READY") == "READY=1\nSTATUS=running"

    for wrong in ({"host.window": "1\nSTOPPING=1"}, {"offload.mod": 1}, {"state-dir": "/other"}):
        node.configure(good | sparing | wrong)
        asked = time.monotonic()
        node.daemon.send_signal(signal.SIGHUP)
        assert asked <= int(systemd("RELOADING=1\n").split("USEC=")[1]) / 1e6 <= time.monotonic()
        _, status = systemd("READY").split("\n")
        assert status.startswith("STATUS=running; the last reload failed: ")
        assert next(iter(wrong)) in status
    node.config.write_text("weir: [")
    node.daemon.send_signal(signal.SIGHUP)
    assert f"{node.config}:" in systemd("READY")
    assert node.log.count("keeping the old settings") == 4

    node.configure(good | sparing | {"fleet.reddis": "x"})
    done = node.ask("reload")
    assert done.returncode == 1
    assert f"{node.config}:8: weir.fleet.reddis is not a setting" in done.stderr
    assert "the daemon's last reload failed: " in node.ask("status").stdout
    assert series(node.weir("metrics"))["weir_last_reload_successful"] == 0
    write_log(node, tmp_path / "log", "failure from 192.0.2.1\n")
    (record,) = net.wait_for("the ban", node.records)
    assert record["alert"]["signature_id"] == 1900000

    node.configure(good)
    node.weir("reload")
    assert "reload_error" not in node.status("jail")
    node.daemon.terminate()
    systemd("STOPPING=1")
    assert node.daemon.wait(60) == 0


def test_the_watchdog_is_fed(node, systemd, monkeypatch):
    monkeypatch.setenv("WATCHDOG_USEC", "200000")
    node.configure({"ban.max-bans": 10})
    node.start()
    systemd("READY")
    assert [systemd("WATCHDOG") for _ in range(2)] == ["WATCHDOG=1"] * 2
    node.daemon.terminate()
    systemd("STOPPING=1")
