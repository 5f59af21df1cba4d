"""The daemon that the plugin starts."""

import fcntl
import os
import shutil
import signal
import subprocess
import threading
import time

import pytest

from lab import WEIR, net, pcap
from lab.engine import AS_NOBODY, LIGHT, Engine
from lab.packets import CLIENT, Flow
from lab.suricata import Suricata

pytestmark = pytest.mark.once
JAIL = {"weir.jails.attacks": {"suricata": {"sids": [1]}, "maxretry": 1, "dry-run": "yes"}}


def assert_still_detects(site):
    flow = Flow((1, 2))
    flow.datagram(CLIENT, b"MARKER")
    site.replay(flow)
    net.wait_for("the alert", site.records)


def test_daemon_ends_with_a_suricata_that_is_killed(cleanup, suricata):
    site = Engine(cleanup, suricata)
    sensor = site.start(JAIL | AS_NOBODY)
    daemon = site.daemon()
    assert os.stat(f"/proc/{daemon.pid}").st_uid == 0
    assert os.getsid(daemon.pid) == daemon.pid
    sensor.process.kill()
    assert daemon.ended(60)


def test_daemon_that_is_just_ending_is_replaced(cleanup):
    site = Engine(cleanup, Suricata(8))
    site.node.run_dir.mkdir()
    lock = cleanup.enter_context((site.node.run_dir / "daemon.lock").open("w"))
    fcntl.flock(lock, fcntl.LOCK_EX)

    def release():
        # The plugin looks at the lock right after it has bound this.
        net.wait_for("the socket", lambda: list(site.node.run_dir.glob("*.alerts.sock")))
        lock.close()

    threading.Thread(target=release).start()
    sensor = site.start(JAIL)
    assert "started the daemon" in sensor.log
    site.daemon()


def test_respawn_parent_that_is_killed_is_logged(cleanup, suricata):
    site = Engine(cleanup, suricata)
    sensor = site.start(JAIL | AS_NOBODY, command="{suricata} --af-packet -D")
    site.daemon().signal(signal.SIGKILL)
    sensor.wait_for_log("the daemon was killed by signal 9; Suricata goes on")
    site.engine.signal(signal.SIGUSR2)
    sensor.wait_for_log("rule reload complete")
    assert_still_detects(site)


def test_wrong_jail_is_named_and_leaves_the_offload_on(cleanup):
    site = Engine(cleanup, Suricata(8))
    sensor = site.start({"weir.jails.attacks.suricata.sids": ["9-1"]})
    sensor.wait_for_log("the daemon ended with status 1")
    line = len(sensor.config.read_text().splitlines())
    assert f'{sensor.config}:{line}: weir.jails.attacks.suricata.sids is "9-1"' in sensor.log
    assert site.node.status("offload")["active"]
    assert_still_detects(site)


def give_away(path):
    os.chown(path, 65534, 65534)


@pytest.mark.parametrize(
    ("spoil", "reason"),
    [
        (lambda program: program.chmod(0o775), "others may write to {program};"),
        (lambda program: program.parent.chmod(0o777), "others may write to {program.parent};"),
        (give_away, "{program} belongs to user 65534"),
    ],
    ids=["writable", "open folder", "another's"],
)
def test_program_that_others_could_replace_is_not_run(cleanup, spoil, reason):
    site = Engine(cleanup, Suricata(7))
    (site.folder / "lib").mkdir()
    plugin = shutil.copy(site.suricata.plugin, site.folder / "lib")
    program = site.folder / "lib/weir"
    shutil.copy(WEIR, program)
    spoil(program)
    sensor = site.start(JAIL | {"plugins": [plugin], "weir.offload.mode": "off"})

    assert f"the daemon was not started: {reason.format(program=program)}" in sensor.log
    assert not (site.node.run_dir / "daemon.lock").exists()


def misfit(suricata):
    return Suricata(15 - suricata.series).plugin


@pytest.mark.parametrize("options", ["", "-vD"])
def test_plugin_for_another_suricata_still_starts_the_log_jails(cleanup, suricata, options):
    site = Engine(cleanup, suricata)
    log = site.folder / "auth.log"
    log.touch()
    settings = {
        "plugins": [misfit(suricata)],
        "weir.offload.mode": "off",
        "weir.ban.interfaces": [site.link],
        "weir.jails.sshd": {"preset": "sshd", "files": [log], "maxretry": 1},
    }
    sensor = site.start(settings | AS_NOBODY, command=f"{{suricata}} --af-packet {options}")
    daemon = site.daemon()
    assert "the jails get no alerts from this Suricata" in sensor.log
    line = f"{time.strftime('%b %e %T')} host sshd[1]: Invalid user bob from 192.0.2.1 port 2\n"
    log.write_text(line)
    net.wait_for("the ban", lambda: site.node.banned() == {"192.0.2.1"})
    assert site.node.ask("status").returncode == 1
    assert site.node.status("offload")["fits"] is False
    assert_still_detects(site)
    site.engine.end()
    assert daemon.ended(60)


@pytest.mark.parametrize("fits", [True, False])
def test_checks_start_nothing_and_touch_nothing(cleanup, suricata, fits):
    site = Engine(cleanup, suricata)
    flow = Flow((1, 2))
    flow.datagram(CLIENT, b"MARKER")
    capture = pcap.write(site.folder / "in.pcap", flow.packets)
    (site.folder / "rules").write_text("alert ip any any -> any any (sid:1;)\n")
    plugin = suricata.plugin if fits else misfit(suricata)
    settings = site.node.places | LIGHT | JAIL | {"plugins": [plugin]}
    config = suricata.configure(site.folder, [site.folder / "rules"], settings)
    for options in (["-T", "--af-packet"], ["-r", capture, "-l", site.folder]):
        with site.host.inside():
            subprocess.run(
                [suricata.program, "-c", config, *options], check=True, capture_output=True
            )

    assert len(site.records()) == 1
    assert "daemon" not in site.sensor.log
    assert not site.node.run_dir.exists()
    assert not site.node.state_dir.exists()
