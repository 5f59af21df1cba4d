"""Has a release write each of its formats, and keeps the files and the release's own answers.

    git archive e28f3b1 | tar -x -C TREE
    make -C TREE cli CLANG="clang-19 -fdebug-compilation-dir=." && make test-programs
    PYTHONPATH=tests python3 tests/upgrade/release_state.py TREE tests/upgrade/e28f3b1

That made e28f3b1/, on x86-64 with Redis 7.0. Add a folder for each release, and never change one.
Timed bans last for 1,000 weeks.
"""

import json
import shlex
import shutil
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import pins

from lab import net
from lab.detector import STRANGE, USUAL, Detector
from lab.fleet import Fleet
from lab.jails import Jails, failure
from lab.wire import UDP, Wire, ports

LONG = "1000w"
BAN_SETTINGS = {"ban.interfaces": ["eth0"]}
JAIL = {"files": "/mnt/test.log", "findtime": "1d", "bantime": "1h", "bantime-increment": True}


def with_folder_at_mnt(node):
    """jails.state holds a hash of the logs' paths, so a mount namespace keeps them fixed."""
    script = shlex.quote('mount --rbind "$0" /mnt && exec "$@"')
    words = shlex.join(map(str, [node.folder, node.program]))
    node.program = node.folder / "at-mnt.sh"
    node.program.write_text(f'#!/bin/sh\nexec unshare --mount sh -c {script} {words} "$@"\n')
    node.program.chmod(0o755)


def keep(node, out, *names):
    out.mkdir(parents=True, exist_ok=True)
    for name in names:
        for path in node.state_dir.glob(f"{name}*"):
            if path.name in (name, f"{name}-wal") and path.stat().st_size:
                shutil.copy(path, out)


def write(path, value):
    path.write_text(json.dumps(value, indent=1) + "\n")


def bans(cleanup, folder, tree, out):
    wire = Wire(cleanup, folder, BAN_SETTINGS, program=tree / "build/weir")
    node = wire.node
    node.weir("ban", "add", "192.0.2.1", "--reason", 'by "hand", é')
    node.weir("ban", "add", "192.0.2.2", "--jail", "sshd", "--time", LONG, "--ports", "22")
    node.weir("ban", "add", "192.0.2.2", "--jail", "dns", "--ports", "53", "--protocols", "udp")
    node.weir("ban", "add", "198.51.100.0/24", "2001:db8:bad::/48", "--time", LONG)
    node.weir("ban", "allow", "198.51.100.7")
    for source in ("192.0.2.1", "192.0.2.1", "192.0.2.2", "2001:db8:bad::1"):
        assert not wire.passes(source)
    assert not wire.passes("192.0.2.2", UDP, ports(53))
    listed = node.json("ban", "list")
    keep(node, out, "bans.db")
    write(out / "list.json", listed)
    write(out / "maps.json", pins.save(node.bpffs / "weir/ban"))
    shutil.copy(tree / "build/bpf/ban.o", out / "ban.bpf")


def jails(cleanup, folder, tree, out):
    """192.0.2.1 is one failure short of a ban, and 192.0.2.2 has served one."""
    site = Jails(cleanup, folder, tree / "build/weir")
    with_folder_at_mnt(site.node)
    site.start(test=JAIL | {"bantime": "1s"})
    site.write(failure("192.0.2.1", 2) + failure("192.0.2.2", 3), 5)
    site.reach("bans", 1)
    net.wait_for("the ban's end", lambda: not site.node.banned())
    site.node.stop()
    keep(site.node, out, "jails.state")
    write(out / "log.json", {"text": site.log.read_text(), "time": int(time.time())})


def host(cleanup, folder, tree, out):
    bed = Detector(cleanup, folder)
    bed.program = tree / "build/weir"
    bed.watch().train(*USUAL, "c601", "x", bed.subject)
    bed.play(*STRANGE[:9])
    bed.stop()
    keep(bed, out, "host.db")
    write(out / "show.json", bed.host_json("show", "--all"))
    bed.weir("host", "export", "-o", out / "export.json")


def fleet(cleanup, folder, tree, out):
    """Node a has banned 192.0.2.5 and lifted b's 192.0.2.4, and Redis has yet to hear of both."""
    fleet = Fleet(cleanup, folder, tree / "build/weir")
    fleet.start_redis()
    a, b = fleet.add("a").start(), fleet.add("b").start()
    a.weir("ban", "add", "192.0.2.1", "192.0.2.3", "--jail", "sshd", "--ports", "22")
    b.weir("ban", "add", "2001:db8:bad::/48", "192.0.2.4", "--time", LONG, "--reason", "é")
    net.wait_for("the bans", lambda: len(a.banned()) == len(b.banned()) == 4)
    a.weir("ban", "del", "192.0.2.3")
    net.wait_for("the unban", lambda: len(b.banned()) == 3)
    net.wait_for("the echo", lambda: not a.status("fleet")["counters"]["pending"])
    fleet.ask_redis("SAVE")
    fleet.kill_redis()
    a.weir("ban", "add", "192.0.2.5")
    a.weir("ban", "del", "192.0.2.4")
    net.wait_for("the queue", lambda: a.status("fleet")["counters"]["pending"] == 2)
    a.stop()
    listed = a.json("ban", "list")
    keep(a, out, "bans.db", "fleet.db")
    write(out / "list.json", listed)
    shutil.copy(folder / "dump.rdb", out)


if __name__ == "__main__":
    tree, out = (Path(word).resolve() for word in sys.argv[1:])
    for part in (bans, jails, host, fleet):
        with tempfile.TemporaryDirectory(prefix="weir-") as folder, ExitStack() as cleanup:
            part(cleanup, Path(folder), tree, out / part.__name__)
