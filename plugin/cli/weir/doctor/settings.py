"""The weir: section."""

import os
import re
from collections.abc import Iterator

from .finding import Finding, broken, ok, unchecked, warning
from .machine import WEIR_YAML, Json, Machine, complaint

LONGEST_RUN_DIR = 75


def check_values(machine: Machine) -> Finding:
    code, again = machine.settings_code, machine.command("run", "--check")
    if not code:
        given = machine.settings["given"]
        return ok("values", f"{machine.file} is right" if given else "none, so the defaults hold")
    text = complaint(machine.weir("run", "--check"))
    if code == "no-access" and not machine.is_root:
        return unchecked("values", text, "Check them as root.", f"sudo {again}")
    place = re.match(r"(.+?):(\d+):", text)
    what = f"line {place[2]} of {place[1]}" if place else "that"
    return broken("values", text, f"Correct {what}. This names the next fault, if any.", again)


def named_files(name: str, values: Json) -> Iterator[tuple[str, str]]:
    """Each setting below this one that names a file to read, and that file."""
    for key, value in values.items():
        if isinstance(value, dict):
            yield from named_files(f"{name}.{key}", value)
        elif isinstance(value, str) and value and re.fullmatch(r"(.+[-_])?file", key):
            yield f"{name}.{key}", value


def check_files(machine: Machine) -> Iterator[Finding]:
    """Secrets and certificates are read only when they are needed, which may be at a ban."""
    for section in ("actions", "fleet") if machine.is_root else ():
        for name, path in named_files(f"weir.{section}", machine.section(section)):
            if not os.path.exists(path):
                mend = f"Put the file there, or correct that setting in {machine.file_of(section)}."
                yield broken("file", f"{name} is {path}, which does not exist", mend)


def check_settings(machine: Machine) -> Iterator[Finding]:
    yield check_values(machine)
    yield from check_files(machine)
    if len(os.fsencode(machine.settings["run-dir"])) > LONGEST_RUN_DIR:
        yield broken(
            "run-dir",
            f"run-dir is longer than the {LONGEST_RUN_DIR} bytes that leave room for its sockets",
            f"Give weir.run-dir in {machine.file_of('run-dir')} a shorter path, such as /run/weir.",
        )
    if names := machine.settings["overridden"]:
        yield warning(
            "two-files",
            f"{names} in {WEIR_YAML} has no effect, since {machine.file} sets that too",
            "Keep each section in one of the two files.",
        )
