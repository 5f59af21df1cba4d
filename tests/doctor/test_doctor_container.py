"""Containers and kernel lockdown."""

import pytest
from doctor_patient import faults

IN_CONTAINER = "env container=podman"
JAIL = {"jails": {"own": {"weirlog": "yes", "filter": {"failregex": "bad <ADDR>"}}}}


def of(findings, check):
    return [(item["level"], item["text"]) for item in findings if item["check"] == check]


def test_a_container_is_told_what_it_lacks(patient):
    patient.node.configure(JAIL | {"pin-dir": patient.folder / "no-bpffs"})
    found = patient.examine(under=f"{IN_CONTAINER} setpriv --bounding-set -setuid,-kill")
    (level, seen), lacking = of(found, "container")
    assert (level, seen.startswith("this is a container")) == ("ok", True)
    assert lacking[0] == "broken"
    assert "lacks SETUID, KILL, which the jails need" in lacking[1]
    assert "host's /sys/fs/bpf" in faults(found)["broken kernel.bpffs"]["mend"]


@pytest.mark.parametrize(
    ("modes", "host", "level"),
    [
        ("[none] integrity confidentiality", True, None),
        ("none [integrity] confidentiality", True, "ok"),
        ("none integrity [confidentiality]", False, "ok"),
        ("none integrity [confidentiality]", True, "broken"),
    ],
)
def test_lockdown(patient, modes, host, level):
    """Lockdown cannot be undone, so the test writes the kernel's file in a mount of its own."""
    patient.node.configure({"host.scope": "commands"} if host else {})
    write = f"mkdir /sys/kernel/security; echo '{modes}' >/sys/kernel/security/lockdown"
    found = of(patient.examine(f"mount -t tmpfs none /sys/kernel; {write}"), "lockdown")
    assert [each for each, _ in found] == [level] * bool(level)
