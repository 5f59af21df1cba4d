"""With Debian's fail2ban."""

import os
from contextlib import suppress
from pathlib import Path

import pytest
from doctor_patient import faults, texts

from lab import WEIR, net
from lab.fail2ban import Fail2ban, Server

JAIL = "[{}]\nenabled = true\nbackend = polling\nlogpath = {}\n"


def install(patient, debian, *jails, banaction="weir.py", options=True):
    release, log = Fail2ban(debian), patient.folder / "auth.log"
    log.touch()
    banaction += f"[weir={WEIR}, config={patient.node.config}]" if options else ""
    text = f"[DEFAULT]\nbanaction = {banaction}\n" + "".join(JAIL.format(j, log) for j in jails)
    server = Server(release, patient.host, patient.folder, text)
    patient.options, patient.path = ["--fail2ban", server.etc], [release.bin]
    return server


def helpers(server):
    """How many of its children have read weir's settings, and opened the store."""
    found = 0
    with suppress(FileNotFoundError, ProcessLookupError):
        for children in Path(f"/proc/{server.process.pid}/task").glob("*/children"):
            for pid in children.read_text().split():
                files = map(os.readlink, Path(f"/proc/{pid}/fd").iterdir())
                found += any(file.endswith("/bans.db") for file in files)
    return found


def start(server, uses):
    """fail2ban is ready before its jails have started their uses of weir.py."""
    # An orderly end would take seconds.
    server.host.cleanup.callback(server.start().process.kill)
    net.wait_for("the actions", lambda: helpers(server) >= uses)
    return server


def test_a_fail2ban_that_does_not_use_weir_is_told_how(patient):
    install(patient, 12, "sshd", banaction="nftables", options=False)
    found = patient.examine()
    assert faults(found) == {}
    assert texts(found, "fail2ban") == "fail2ban 1.0.2\nno jail uses weir"
    assert texts(found, "interfaces") == ""

    patient.mend(next(item for item in found if item["check"] == "jails"))
    empty = "mount -t tmpfs none /usr/local/sbin"
    link = patient.fault("broken fail2ban.program", empty)["command"]
    found = patient.examine(f"{empty}; {link}")
    assert faults(found) == {}
    assert "these jails ban through weir: sshd" in texts(found, "fail2ban")
    assert texts(found, "interfaces") == "eth0 is up, for bans"


@pytest.mark.parametrize(
    ("action", "file"),
    [pytest.param("weir", "weir.conf", marks=pytest.mark.full), ("weir.py", "weir.py")],
)
def test_the_action_files(patient, action, file):
    path = install(patient, 13, "sshd", banaction=action).etc / "action.d" / file
    path.unlink()
    patient.mend(patient.fault("broken fail2ban.action-file"))
    path.write_text(path.read_text() + "# of another version\n")
    patient.cure("warning fail2ban.action-file")


@pytest.mark.full
def test_wrong_settings(patient):
    server = install(patient, 13, "sshd")
    local = server.etc / "jail.local"
    local.write_text(local.read_text().replace("weir.yaml", "other.yaml"))
    assert "other.yaml" in patient.fault("broken fail2ban.config")["text"]
    local.write_text("[sshd]\nenabled\n")
    assert "jail.local" in patient.fault("warning fail2ban.config")["text"]


def test_a_jail_that_uses_an_older_weir_py_twice(patient):
    server = install(patient, 13, "sshd", "asterisk")
    assert patient.faults() == {}
    action = server.etc / "action.d/weir.py"
    action.write_text(action.read_text().replace("admit_udp", "other").replace('"-tcp"', '"?"'))
    finding = patient.faults()["broken fail2ban.twice"]
    assert finding["text"].endswith(": asterisk")
    patient.mend(finding)
    patient.fault("warning fail2ban.action-file")
    start(server, 1).client("set", "asterisk", "banip", "198.51.100.7")
    assert len(patient.node.json("ban", "list")) == 2


@pytest.mark.parametrize("action", ["weir.py", pytest.param("weir", marks=pytest.mark.full)])
def test_a_fail2ban_that_was_only_reloaded(patient, action):
    """A reload takes a jail's old action away, and the new one too."""
    server = install(patient, 13, "sshd", "asterisk", banaction=action)
    before = server.etc / "jail.d/before.local"
    before.write_text(f"[sshd]\naction = dummy[target={patient.folder}/dummy]\n")
    start(server, 0)
    assert patient.faults() == {}
    before.unlink()
    assert patient.fault("broken fail2ban.loaded")["text"].endswith(": sshd")
    server.client("reload")
    assert patient.fault("broken fail2ban.loaded")["text"].endswith(": sshd")
    server.client("restart", "sshd")
    assert patient.faults() == {}


def test_a_log_that_both_watch(patient):
    server, link = install(patient, 13, "sshd", "dropbear"), patient.folder / "link.log"
    (server.etc / "jail.d/other.local").write_text(f"[dropbear]\nlogpath = {server.log_file}\n")
    server.log_file.touch()
    link.symlink_to("auth.log")
    own = {"preset": "sshd", "files": [patient.folder / "lin*.log"], "journal": "no"}
    patient.node.configure({"jails.ssh": own})
    patient.fault("broken running.daemon")

    start(server, 2)
    finding = patient.faults()["warning fail2ban.both"]
    assert f"jail sshd and weir's jail ssh both watch {link.resolve()}" in finding["text"]
    patient.node.configure({"jails.ssh": own | {"dry-run": "yes"}})
    patient.fault("broken running.daemon")

    # As in Debian 13, whose sshd jail reads the journal.
    (server.etc / "jail.d/journal.local").write_text("[sshd]\nbackend = systemd\n")
    patient.node.configure({"jails.ssh.preset": "sshd"})
    finding = patient.faults()["warning fail2ban.both"]
    assert "both watch sshd's journal" in finding["text"]
    patient.mend(finding)
    patient.fault("broken running.daemon")
    server.client("reload")
    assert "sshd" not in server.client("status")


@pytest.mark.parametrize("debian", [pytest.param(12, marks=pytest.mark.full), 13])
def test_weir_py_works_in_the_stock_jails_for_tcp_and_udp(patient, debian):
    names = ["asterisk", "counter-strike", "freeswitch", "murmur", "nsd"]
    server = start(install(patient, debian, *names), 2 * len(names))

    def bans():
        found = patient.node.json("ban", "list")
        return {(ban["jail"], ban["protocols"], ban["ports"], ban["address"]) for ban in found}

    server.client("set", "counter-strike", "banip", "198.51.100.7")
    game = {
        ("counter-strike-tcp", "tcp", "27030:27039", "198.51.100.7"),
        ("counter-strike-udp", "udp", "1200,27000:27015", "198.51.100.7"),
    }
    assert bans() == game

    (server.etc / "jail.d/port.local").write_text("[asterisk]\nport = 5070\n")
    server.client("reload")
    server.client("set", "asterisk", "banip", "198.51.100.8")
    phone = {(f"asterisk-{kind}", kind, "5070", "198.51.100.8") for kind in ("tcp", "udp")}
    assert bans() == game | phone
    server.client("set", "counter-strike", "unbanip", "198.51.100.7")
    assert bans() == phone
