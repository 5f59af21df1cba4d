"""Rights, settings, the kernel and interfaces."""

import json
import shutil
import tempfile
from pathlib import Path

import pytest
from doctor_patient import faults, texts

from lab import ROOT, WEIR, vm
from lab.node import SANITIZED

BANS = {"ban.interfaces": ["eth0"]}


def test_a_machine_is_not_faulted_for_what_it_does_not_use(patient):
    patient.node.configure({"pin-dir": patient.folder / "no-bpffs"})
    found = patient.examine("mount -t tmpfs none /sys/kernel/btf")
    assert {item["level"] for item in found} == {"ok"}
    assert texts(found, "suricata") == texts(found, "fail2ban") == "not installed, and not needed"


def test_the_text_gives_each_mend_and_cannot_drive_the_terminal(patient):
    patient.node.configure({"ban.interfaces": ["eth0", "x\x1bc"]})
    patient.host.run("ip link set eth0 down")
    done = patient.shell(patient.command())
    assert done.returncode == 1
    assert "\n  broken    there is no interface x?c\n" in done.stdout
    assert "\n            Bring it up.\n              ip link set dev eth0 up\n" in done.stdout
    assert done.stdout.splitlines()[-1].startswith("Broken: 2.")
    assert patient.shell(f"{WEIR} doctor --what").returncode == 2


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("weir.ofload.mode: exact", "weir.ofload.mode is not a setting"),
        ("weir.jails.ssh: {preset: sshd, maxretry: many}", 'maxretry is "many"'),
        pytest.param("weir.ban: [eth0]", "weir.ban", marks=pytest.mark.full),
        ("weir: {ban.interfaces: [span0], offload.mirror: [span0], offload.mode: off}", "so does"),
    ],
)
def test_a_wrong_setting_is_named_with_its_line(patient, line, words):
    config = patient.node.config
    config.write_text(f"{config.read_text()}{line}\n")
    finding = patient.faults()["broken settings.values"]
    assert finding["text"].startswith(f"{config}:5: ")
    assert words in finding["text"]
    assert f"line 5 of {config}" in finding["mend"]


def test_files_that_the_settings_name(patient):
    files = {
        "actions.hook.secret-file": patient.folder / "secret",
        "fleet.password_file": patient.folder / "password",
    }
    hook = {"actions.hook.recipe": "webhook", "actions.hook.url": "https://192.0.2.2/"}
    patient.node.configure(files | hook | {"fleet.redis": "192.0.2.2"})

    def missing():
        found = [item for item in patient.examine() if item["area"] == "settings"]
        return [(item["check"], item["text"]) for item in found if item["level"] == "broken"]

    assert missing() == [
        ("file", f"weir.{name} is {path}, which does not exist") for name, path in files.items()
    ]
    for path in files.values():
        path.touch()
    assert missing() == []


@pytest.mark.full
def test_settings_that_cannot_be_read(patient):
    hide = "mount -t tmpfs none /var/lib; mount -t tmpfs none /run"
    patient.node.config.write_text("weir: {ban: [\n")
    assert str(patient.node.config) in patient.fault("broken settings.values", hide)["text"]
    patient.node.config.unlink()
    assert "No such file" in patient.fault("broken settings.values", hide)["text"]
    patient.node.configure({"run-dir": patient.folder / ("x" * 75)})
    patient.fault("broken settings.run-dir")


def test_the_facts_are_gathered_without_a_memory_fault(patient):
    jails = {"jails": {"ssh": {"preset": "sshd"}}, "offload.mirror": ["span0"]}
    patient.node.configure(BANS | jails)
    done = patient.shell(f"{SANITIZED} -c {patient.node.config} doctor --facts")
    assert (done.returncode, done.stderr) == (0, "")
    assert (
        "/var/log/auth.log" in json.loads(done.stdout)["settings"]["jails"][0]["settings"]["files"]
    )


def test_a_user_is_told_what_was_not_checked(patient, cleanup):
    home = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="weir-")))
    shutil.copy(WEIR, home)
    # Files come and go there while other tests run.
    shutil.copytree(
        ROOT / "build/python", home / "python", ignore=shutil.ignore_patterns("__pycache__")
    )
    patient.node.configure(BANS | {"jails.ssh.preset": "sshd", "pin-dir": "/sys/fs/bpf/weir"})
    patient.node.config = Path(shutil.copy(patient.node.config, home))
    patient.shell(f"chmod -R a+rX {home}")
    nobody = "setpriv --reuid 65534 --regid 65534 --clear-groups"
    found = patient.examine("mount -t bpf bpf /sys/fs/bpf", nobody, home / "weir")
    assert faults(found) == {}
    assert (found[0]["level"], found[0]["command"][:5]) == ("unchecked", "sudo ")
    assert texts(found, "interfaces") == "eth0 is up, for bans"
    assert texts(found, "running") == ""


def test_root_without_its_rights(patient):
    without = "setpriv --bounding-set -bpf,-sys_admin,-net_admin"
    assert "CAP_BPF, CAP_NET_ADMIN" in patient.fault("broken rights.rights", under=without)["text"]
    assert "namespace" in patient.fault("broken rights.rights", under="unshare -r")["text"]


def test_an_old_kernel(patient):
    assert "2.6." in patient.fault("broken kernel.version", under="setarch --uname-2.6")["text"]


def test_pins_outside_a_bpf_file_system(patient):
    patient.node.configure(BANS | {"pin-dir": patient.folder / "my pins"})
    mend = patient.fault("broken kernel.bpffs")["command"]
    assert patient.faults(mend) == {}


def test_what_the_host_detector_needs(patient):
    patient.node.configure({"host.cgroups": ["/no-such.slice"]})
    assert list(patient.faults("mount -t tmpfs none /sys/kernel/btf")) == [
        "broken kernel.btf",
        "broken running.daemon",
    ]
    hide = "umount -al -t cgroup2; mount -t tmpfs none /sys/fs/cgroup"
    mend = patient.faults(hide)["broken kernel.cgroups"]["command"]
    patient.fault("broken running.daemon", f"{hide}; {mend}")


def test_interfaces_for_bans(patient):
    patient.node.configure({"ban.interfaces": ["eth9"]})
    mend = patient.fault("broken interfaces.missing")["mend"]
    assert f"{patient.node.config}:5" in mend
    assert "eth0" in mend

    patient.node.configure({"ban.interfaces": ["span0"]})
    patient.host.run("ip link set span0 down")
    patient.mend(patient.fault("broken interfaces.down"))
    patient.wait_for_carrier("span0")
    assert patient.faults() == {}

    patient.host.run("ip link set span0-peer down")
    patient.wait_for_carrier("span0", False)
    patient.fault("warning interfaces.no-carrier")

    patient.node.configure({"ban.max-bans": 10})
    assert texts(patient.examine(), "interfaces") == "eth0 is up, for bans"
    patient.host.run("ip route del default")
    patient.fault("broken interfaces.no-uplink")


def test_bans_go_round_a_foreign_xdp_program(patient):
    patient.node.configure(BANS)
    patient.attach_foreign("eth0")
    patient.node.weir("ban", "add", "198.51.100.7")
    found = patient.examine()
    assert faults(found) == {}
    assert "another XDP program" in texts(found, "interfaces")
    assert "bans enforced on eth0 (tc): 1" in texts(found, "state")


@pytest.mark.full
def test_the_jit_of_linux_6_1(tmp_path):
    """Its switch is one for the whole kernel, so only a machine of our own can have it off."""
    python, root = Path("/usr/bin/python3"), tmp_path / "root"
    library = Path("/usr/lib") / python.resolve().name
    unused = shutil.ignore_patterns("config-*", "test", "__pycache__")
    shutil.copytree(library, root / library.relative_to("/"), ignore=unused)
    shutil.copytree(ROOT / "build/python", root / "bin/python")
    doctor = "weir doctor --json | grep jit"
    script = f"""export PATH=/bin
        sysctl -w net.core.bpf_jit_enable=0
        echo "before $({doctor})"
        eval "$({doctor} | sed 's/.*"command": "\\([^"]*\\)".*/\\1/')"
        echo "after $({doctor})"
    """
    console = vm.run(tmp_path, script, [WEIR, python])
    assert 'before {"area": "kernel", "level": "warning", "check": "jit"' in console
    assert 'after {"area": "kernel", "level": "ok", "check": "jit"' in console
