"""weir's folders, and what is stored in them."""

import json
import os
import re
import sqlite3
import stat
import tempfile
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from .finding import Finding, broken, ok, warning
from .kernel import nearest
from .machine import Machine, ask, complaint, shell

MB = 1 << 20
FULL, LOW = 1 * MB, 100 * MB
# Reading every page of a larger store would take seconds.
LARGEST_READ = 64 * MB


def check_space(setting: str, path: Path, room: os.statvfs_result) -> Finding:
    free = room.f_bfree * room.f_frsize
    text = f"{setting} {path} has {free // MB:,} MB free"
    if room.f_files and not room.f_ffree:
        free, text = 0, f"{setting} {path} has no inode free"
    # run-dir holds only sockets and locks, and a file system of no size has no limit.
    if not room.f_blocks or free >= (FULL if setting == "run-dir" else LOW):
        return ok("space", text)
    report = broken if free < FULL else warning
    look = f"df -h {shell(nearest(path))}; df -i {shell(nearest(path))}"
    return report("space", text, "Make room on that file system. weir cannot save without.", look)


def check_folder(machine: Machine, setting: str, path: Path) -> Finding:
    place, elsewhere = nearest(path), f"or change weir.{setting} in {machine.file}"
    info, room = place.stat(), os.statvfs(place)
    if not place.is_dir():
        text = f"{setting} cannot be {path}, since {place} is not a folder"
        move = shell("mv", "-n", place, f"{place}.old")
        return broken("folder", text, f"Move that away, {elsewhere}.", move)
    if room.f_flag & os.ST_RDONLY:
        mount = next(above for above in (place, *place.parents) if above.is_mount())
        text = f"{setting} {path} is on a read-only file system"
        remount = shell("mount", "-o", "remount,rw", mount)
        return broken("folder", text, f"Make it writable, {elsewhere}.", remount)
    if place == path and setting != "eve.filename" and info.st_mode & stat.S_IWOTH:
        text = f"any user can replace what is in {setting} {path}"
        return warning("folder", text, "Close it to them.", shell("chmod", "o-w", path))
    return check_space(setting, path, room)


def folders_in_use(machine: Machine) -> Iterator[tuple[str, Path]]:
    if machine.daemon_parts or machine.uses_plugin:
        yield "run-dir", machine.folder("run-dir")
    if machine.daemon_parts or machine.uses_bans:
        yield "state-dir", machine.folder("state-dir")
        yield "eve.filename", machine.folder("eve.filename").parent


def damage(path: Path) -> str | None:
    """Without immutable, even a reader would leave a -wal and a -shm file."""
    way = "mode=ro" if Path(f"{path}-wal").exists() else "immutable=1"
    whole = path.stat().st_size <= LARGEST_READ
    query = "PRAGMA quick_check(1)" if whole else "SELECT 'ok', count(*) FROM sqlite_master"
    try:
        with closing(sqlite3.connect(f"{path.as_uri()}?{way}", uri=True)) as store:
            answer: str = store.execute(query).fetchone()[0]
            if not store.execute("PRAGMA user_version").fetchone()[0]:
                return "it is empty, or not weir's"
    except sqlite3.DatabaseError as error:
        return None if isinstance(error, sqlite3.OperationalError) else str(error)
    return None if answer == "ok" else answer.splitlines()[-1]


def check_store(machine: Machine, path: Path) -> Iterator[Finding]:
    of_log = path.name in machine.broken_logs and "its write-ahead log is broken"
    # A writer that came between the reads of an immutable store makes it look damaged once.
    if cause := of_log or (damage(path) and damage(path)):
        text = f"{path} is damaged: {cause}"
        if path.name == "bans.db":
            mend = "This keeps it aside, and saves what it can in a new store."
            yield broken("damaged", text, mend, machine.command("ban", "restore"))
        else:
            mend = "Restart the daemon, which keeps it aside and makes a new one."
            yield broken("damaged", text, mend, "systemctl restart weir")


def kept_aside(path: Path) -> Finding:
    return warning(
        "kept-aside",
        f"{path} was found damaged and kept aside, so some of what it held may be lost",
        "Check `weir ban allow`, `weir ban list` and `weir host profiles`. Then remove it.",
        shell("rm", "-f", path, *path.parent.glob(f"{path.name}-*")),
    )


def check_bans(machine: Machine) -> Iterator[Finding]:
    """Given the user's own file, `weir ban` would put its ban settings in force."""
    places = {name: machine.settings[name] for name in ("state-dir", "pin-dir", "run-dir")}
    places["offload.mirror"] = machine.settings["offload.mirror"]["names"]
    with tempfile.NamedTemporaryFile("w", prefix="weir-", suffix=".yaml") as file:
        json.dump({"weir": places}, file, ensure_ascii=False)
        file.flush()
        done = ask(machine.program, "-c", file.name, "ban", "status", "--json")
    restore = machine.command("ban", "restore")
    if not done.stdout:
        yield broken("bans", complaint(done), "Mend that, and enforce the bans.", restore)
        return
    status = json.loads(done.stdout)
    count, most = status["counters"]["bans"], status["counters"]["max_bans"]
    if status["active"]:
        ports = ", ".join(f"{port['name']} ({port['attach']})" for port in status["interfaces"])
        yield ok("bans", f"bans enforced on {ports}: {count:,}")
    elif count:
        text = f"bans stored but not enforced: {count:,}; {status['reason'].partition(';')[0]}"
        yield broken("bans", text, "Enforce them.", restore)
    else:
        yield ok("bans", "no bans are stored")
    if count >= most:
        text = f"all {most:,} places for bans are taken, so new ones are refused"
        yield broken(
            "bans-full", text, f"Raise weir.ban.max-bans in {machine.file}; then:", restore
        )


def check_state(machine: Machine) -> Iterator[Finding]:
    for setting, path in folders_in_use(machine):
        yield check_folder(machine, setting, path)
    folder = machine.folder("state-dir")
    if not machine.is_root or not folder.is_dir():
        return
    for path in sorted(folder.iterdir()):
        if re.search(r"\.damaged-\d+$", path.name):
            yield kept_aside(path)
        elif path.suffix == ".db":
            faults = list(check_store(machine, path))
            yield from faults
            if path.name == "bans.db" and not faults and machine.may_load:
                yield from check_bans(machine)
