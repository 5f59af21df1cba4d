"""What a container has to be given."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from .finding import Finding, broken, ok, warning
from .machine import Machine, held_capabilities

MARKS = ("/.dockerenv", "/run/.containerenv", "/run/systemd/container")
VARIABLES = ("container", "KUBERNETES_SERVICE_HOST")
# The kernel gives the host's PID namespace this number.
HOST_PIDS = "pid:[4026531836]"
CAPTURE = {"NET_RAW": 13}
WORKER = {"SETUID": 7, "SETGID": 6, "CHOWN": 0, "KILL": 5}


def is_container() -> bool:
    return any(map(os.path.exists, MARKS)) or any(map(os.environ.get, VARIABLES))


def check_capabilities(machine: Machine) -> Iterator[Finding]:
    needs = [
        (machine.uses_plugin, CAPTURE, "Suricata needs to capture"),
        ("jail" in machine.daemon_parts, WORKER, "the jails need for their worker"),
    ]
    for used, bits, purpose in needs:
        lacking = [name for name, bit in bits.items() if not held_capabilities() >> bit & 1]
        if used and lacking:
            text = f"the container lacks {', '.join(lacking)}, which {purpose}"
            yield broken("container", text, "Add that to cap_add, and create it again.")


def check_mounts(machine: Machine) -> Iterator[Finding]:
    text = Path("/proc/self/mountinfo").read_text(errors="replace")
    mounts = dict(re.findall(r"^\S+ \S+ \S+ \S+ (\S+) .* - (\S+)", text, re.M))
    state = machine.folder("state-dir").resolve()
    place = next((str(path) for path in (state, *state.parents) if str(path) in mounts), "")
    stores = machine.uses_bans or machine.daemon_parts
    # A state-dir in /tmp or the like is meant to be lost.
    if stores and place == "/" and "overlay" in mounts[place] and state.is_relative_to("/var/lib"):
        text = f"{state} is in no volume, so bans and profiles end with the container"
        yield warning("container", text, "Mount a volume there.")


def check_container(machine: Machine) -> Iterator[Finding]:
    if not (is_container() and machine.is_root):
        return
    unseen = []
    if not any(Path("/sys/class/net").glob("*/device")):
        unseen.append("no network card, so only its own traffic (network_mode: host changes that)")
    if os.readlink("/proc/self/ns/pid") != HOST_PIDS:
        unseen.append("only its own processes (pid: host changes that)")
    yield ok(
        "container", "this is a container" + f"; it sees {' and '.join(unseen)}" * bool(unseen)
    )
    yield from check_capabilities(machine)
    yield from check_mounts(machine)
