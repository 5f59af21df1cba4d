"""weir's folders, and what is stored in them."""

import json
import os
import re
import sqlite3
import stat
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from weir.engine import Engine

from .finding import Finding, broken, ok, warning
from .inline import copy_modes
from .kernel import nearest
from .machine import Json, Machine, complaint, shell

MB = 1 << 20
FULL, LOW = 1 * MB, 100 * MB
# Reading every page of a larger store would take seconds.
LARGEST_READ = 64 * MB
# By the ban part's reason code.
INTERFACE_MENDS = {
    "no-interface": "Name the interfaces to guard as weir.ban.interfaces",
    "missing-interface": "Bring that interface back, or correct weir.ban.interfaces",
    "mirror": "Take it out of weir.offload.mirror, or set weir.ban.interfaces",
    "bypassed": "If the bans are for this host only, set weir.ban.interfaces",
}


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
    file = machine.file_of(setting.split(".")[0])
    place, elsewhere = nearest(path), f"or change weir.{setting} in {file}"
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


def is_read_at_start(machine: Machine, store: str) -> bool:
    """The host detector's and the fleet's stores have their part's name."""
    if store in ("actions", "history"):
        return bool(machine.section("actions"))
    return store in machine.daemon_parts


def logs_of(store: Path) -> Iterator[Path]:
    return store.parent.glob(f"{store.name}-*")


def check_store(machine: Machine, path: Path) -> Iterator[Finding]:
    of_log = path.name in machine.broken_logs and "its write-ahead log is broken"
    # A writer that came between the reads of an immutable store makes it look damaged once.
    if cause := of_log or (damage(path) and damage(path)):
        text = f"{path} is damaged: {cause}"
        if path.name == "bans.db":
            mend = "This keeps it aside, and saves what it can in a new store."
            yield broken("damaged", text, mend, machine.command("ban", "restore"))
        elif is_read_at_start(machine, path.stem):
            mend = "Restart the daemon, which keeps it aside and makes a new one."
            yield broken("damaged", text, mend, "systemctl restart weir")
        else:
            mend = "weir keeps it aside when it next uses it. If you need nothing of it, remove it."
            yield broken("damaged", text, mend, shell("rm", "-f", path, *logs_of(path)))


def kept_aside(path: Path) -> Finding:
    return warning(
        "kept-aside",
        f"{path} was found damaged and kept aside, so some of what it held may be lost",
        "Check `weir ban allow`, `weir ban list` and `weir host profiles`. Then remove it.",
        shell("rm", "-f", path, *logs_of(path)),
    )


def behind_suricata(machine: Machine, status: Json) -> list[str]:
    """Unguarded interfaces that only the file of --suricata-yaml shows to be forwarded."""
    if not isinstance(machine.suricata, Engine):
        return []
    hooks = {port["name"]: port["attach"] for port in status["interfaces"]}
    named = machine.settings["ban.interfaces"]["names"]
    return [
        name
        for name, mode in copy_modes(machine.suricata).items()
        if mode in ("ips", "tap")
        and name in machine.links
        and not machine.links[name]["copied"]
        and (name in hooks or not named)
        and not hooks.get(name, "").startswith("xdp")
    ]


def unenforced(machine: Machine, status: Json) -> Finding:
    count, code = status["counters"]["bans"], status["reason_code"]
    restore, file = machine.command("ban", "restore"), machine.file_of("ban")
    if code == "disk-full":
        return broken("bans", status["reason"], f"Make room in {machine.folder('state-dir')}.")
    where = " everywhere" if status.get("partial") else ""
    text = f"bans stored but not enforced{where}: {count:,}; {status['reason']}"
    if code in INTERFACE_MENDS:
        return broken("bans", text, f"{INTERFACE_MENDS[code]} in {file}; then:", restore)
    return broken("bans", text, "Enforce them. If that fails, it says why.", restore)


def check_bans(machine: Machine) -> Iterator[Finding]:
    """`weir ban status` would put edited ban settings in force."""
    done = machine.weir("peek", "bans")
    restore = machine.command("ban", "restore")
    if not done.stdout:
        yield broken("bans", complaint(done), "Mend that, and enforce the bans.", restore)
        return
    status = json.loads(done.stdout)["status"]
    count, most = status["counters"]["bans"], status["counters"]["max_bans"]
    if count and (late := behind_suricata(machine, status)):
        text = f"bans are not enforced on {late[0]}: Suricata forwards its packets before tc"
        mend = f"weir must read Suricata's file: use `-c {machine.suricata_yaml}`, or include it."
        yield broken("bans", text, mend)
    elif status["active"] and status["interfaces"]:
        held = [port for port in status["interfaces"] if port["attach"] != "none"]
        ports = ", ".join(f"{port['name']} ({port['attach']})" for port in held)
        yield ok("bans", f"bans enforced on {ports}: {count:,}")
    elif count:
        yield unenforced(machine, status)
    else:
        yield ok("bans", "no bans are stored")
    if count >= most:
        text = f"all {most:,} places for bans are taken, so new ones are refused"
        yield broken(
            "bans-full",
            text,
            f"Raise weir.ban.max-bans in {machine.file_of('ban')}; then:",
            restore,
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
