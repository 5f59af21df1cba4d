"""Folders, stored state, and the daemon."""

import signal

import pytest
from doctor_patient import texts

from lab import net

BANS = {"ban.interfaces": ["eth0"]}


def jail(log):
    return {"jails.ssh": {"preset": "sshd", "files": [log], "journal": "no"}}


def missing_logs(node):
    return node.status("jail").get("sources", {}).get("files", {}).get("problems") or {}


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.glob("**/*")}


def test_it_changes_nothing(patient):
    node = patient.node
    node.configure(BANS)
    assert patient.faults() == {}
    assert not node.state_dir.exists()
    assert not node.run_dir.exists()

    node.weir("ban", "add", "198.51.100.7")
    node.configure(
        {"ban": {"interfaces": ["span0"], "attach": "generic", "allow": ["198.51.100.7"]}}
    )
    before = contents(node.state_dir), sorted(node.bpffs.glob("**/*"))
    assert "bans enforced on eth0 (tc): 1" in texts(patient.examine(), "state")
    assert (contents(node.state_dir), sorted(node.bpffs.glob("**/*"))) == before


def test_bans_that_are_stored_but_not_enforced(patient):
    patient.node.configure(BANS | {"ban.max-bans": 2})
    patient.node.weir("ban", "add", "198.51.100.7")
    patient.node.weir("ban", "detach")
    assert patient.node.json("ban", "status")[0]["reason_code"] == "not-attached"
    patient.cure("broken state.bans")

    patient.node.weir("ban", "add", "198.51.100.8")
    finding = patient.fault("broken state.bans-full")
    patient.node.configure(BANS | {"ban.max-bans": 3})
    patient.mend(finding)
    assert patient.faults() == {}


JUNK = b"not a store" * 1000


@pytest.mark.parametrize(
    ("name", "data"),
    [
        pytest.param("bans.db", JUNK, id="junk"),
        pytest.param("bans.db", b"", id="empty", marks=pytest.mark.full),
        pytest.param("bans.db-wal", JUNK, id="log", marks=pytest.mark.full),
    ],
)
def test_a_damaged_store_is_left_to_weir_to_keep_aside(patient, name, data):
    patient.node.configure(BANS)
    patient.node.weir("ban", "add", "198.51.100.7")
    store = patient.node.state_dir / name
    store.write_bytes(data)
    finding = patient.fault("broken state.damaged")
    assert store.read_bytes() == data
    patient.mend(finding)
    assert "bans.db.damaged-1" in patient.cure("warning state.kept-aside")["text"]


@pytest.mark.parametrize("name", ["history.db", "host.db", "fleet.db", "actions.db"])
def test_a_damaged_store_that_no_restart_would_mend(patient, name):
    patient.node.configure(BANS)
    patient.node.weir("ban", "add", "198.51.100.7")
    (patient.node.state_dir / name).write_text("damaged" * 1000)
    assert "restart" not in patient.fault("broken state.damaged")["command"]
    patient.cure("broken state.damaged")

    patient.node.configure(BANS | {"actions.log": {"command": "true"}})
    (patient.node.state_dir / "history.db").write_text("damaged" * 1000)
    assert patient.faults()["broken state.damaged"]["command"] == "systemctl restart weir"


def test_folders(patient):
    state = patient.node.state_dir
    patient.node.configure(BANS)
    state.touch()
    patient.cure("broken state.folder")
    state.mkdir()
    state.chmod(0o777)
    patient.cure("warning state.folder")
    (small := patient.folder / "small").mkdir()
    patient.node.configure(BANS | {"state-dir": small})
    patient.fault("broken state.space", f"mount -t tmpfs -o size=64k,mode=700 none {small}")


@pytest.mark.full
def test_a_file_system_without_room(patient):
    small = patient.folder / "small"
    small.mkdir()
    patient.node.configure(BANS | {"state-dir": small / "state"})
    mount = f"mount -t tmpfs none {small} -o"
    mend = patient.fault("broken state.folder", f"{mount} ro,size=1g")["command"]
    assert patient.faults(f"{mount} ro,size=1g; {mend}") == {}
    assert "has 20 MB free" in patient.fault("warning state.space", f"{mount} size=20m")["text"]
    patient.fault("broken state.space", f"{mount} size=2m; fallocate -l 2m {small}/filler")
    assert "inode" in patient.fault("broken state.space", f"{mount} nr_inodes=1")["text"]


def test_the_daemon(patient):
    node, log = patient.node, patient.folder / "auth.log"
    node.configure(BANS)
    assert texts(patient.examine(), "running") == "no daemon runs, and bans need none"
    node.start()
    node.configure(BANS | jail(log))
    patient.mend(patient.fault("broken running.reload"))

    net.wait_for("the missing log", lambda: missing_logs(node))
    assert str(log) in patient.fault("warning running.source")["text"]
    log.touch()
    net.wait_for("the log", lambda: not missing_logs(node))

    node.configure(BANS | jail(log) | {"ban.attach": "somehow"})
    assert node.ask("reload").returncode == 1
    node.configure(BANS | jail(log))
    patient.mend(patient.fault("warning running.reload"))
    assert patient.faults() == {}

    node.stop()
    patient.host.start(patient.fault("broken running.daemon")["command"])
    net.wait_for("the daemon", lambda: node.status("jail").get("active"))
    assert patient.faults() == {}


def test_a_jail_that_was_added_after_the_start(patient):
    node, log = patient.node, patient.folder / "auth.log"
    log.touch()
    node.configure(BANS | jail(log))
    node.start()
    added = {"preset": "nginx-probe", "files": [log]}
    node.configure(BANS | jail(log) | {"jails.web": added | {"enabled": "no"}})
    assert patient.faults() == {}

    node.configure(BANS | jail(log) | {"jails.web": added})
    finding = patient.fault("broken running.reload")
    assert finding["text"].endswith("does not run: the jail web")
    patient.mend(finding)
    assert patient.faults() == {}


def test_settings_that_were_edited_or_removed_after_the_start(patient):
    node, log = patient.node, patient.folder / "auth.log"
    log.touch()
    node.configure(BANS | jail(log) | {"jails.web": {"preset": "nginx-probe", "files": [log]}})
    node.start()
    edited = jail(log) | {"jails.ssh.maxretry": 2, "ban.allow": ["192.0.2.9"]}
    node.configure(BANS | edited | {"offload.mode": "off"})
    names = patient.cure("warning running.reload")["text"].partition(": ")[2].split(", ")
    assert sorted(names) == ["weir.ban.allow", "weir.jails.ssh", "weir.jails.web"]


def test_a_missing_log_is_no_fault_while_its_jail_has_another(patient):
    node, folder = patient.node, patient.folder
    (folder / "journal").mkdir()
    (folder / "there.log").touch()
    fallback = {"match": "_COMM=sshd", "fallback": "yes"}
    jails = {
        "by-journal": {"preset": "sshd", "files": [folder / "a.log"], "journal": fallback},
        "by-file": {"preset": "nginx-probe", "files": [folder / "b.log", folder / "there.log"]},
    }
    node.configure(BANS | {"jails": jails, "log.journal-directory": folder / "journal"})
    node.start()
    assert list(net.wait_for("a missing log", lambda: missing_logs(node))) == [f"{folder}/b.log"]
    assert [text for text in texts(patient.examine(), "running").split() if ".log" in text] == []


@pytest.mark.full
def test_a_daemon_that_hangs(patient):
    patient.node.configure(BANS)
    patient.node.start().daemon.send_signal(signal.SIGSTOP)
    assert "does not answer" in patient.faults()["broken running.part"]["text"]


def test_a_part_that_is_off(patient):
    patient.node.configure(BANS | {"fleet": {"redis": "127.0.0.1:1", "node": "one"}})
    patient.node.start()
    net.wait_for("a try", lambda: patient.node.status("fleet")["reason_code"] == "no-link")
    finding = patient.fault("broken running.part")
    assert "fleet part is off" in finding["text"]
    assert "weir.fleet.redis" in finding["mend"]


def test_a_list_that_fails(patient):
    node, file = patient.node, patient.folder / "list.txt"
    node.configure(BANS | {"ban.lists.l.file": file})
    node.start()
    net.wait_for("the failure", lambda: node.status("ban").get("reason_code") == "list")
    assert node.ask("status").returncode == 1
    finding = patient.fault("broken running.list")
    file.write_text("198.51.100.7\n")
    patient.mend(finding)
    assert node.ask("status").returncode == 0
    file.unlink()
    node.ask("ban", "refresh")
    assert "is stale" in patient.fault("warning running.list")["text"]


def test_bans_without_their_interface(patient):
    node = patient.node
    for names, code in ((["absent0"], "missing-interface"), (["wg*"], "no-interface")):
        node.configure({"ban.interfaces": names})
        node.ask("ban", "add", "198.51.100.7")
        assert node.json("ban", "status")[0]["reason_code"] == code
    assert "weir.ban.interfaces" in patient.faults()["broken state.bans"]["mend"]
