"""Debian 12's kernel and a real systemd, in a virtual machine."""

import errno
import json
import random
import re
from pathlib import Path

import pytest
from seccomp_filters import random_filter
from seccomp_lab import (
    ONLY_IO,
    PROBE,
    check_bitmaps,
    explain,
    learn,
    lines,
    parse_bitmaps,
    save,
    weir,
)

from lab import ROOT, WEIR, vm
from lab.net import Host
from lab.node import Node

pytestmark = pytest.mark.full

# systemd always allows its group @default, which these are not in.
GETPRIORITY, SCHED_GETSCHEDULER = 140, 145

SHOW_BITMAPS = """
mkfifo /tmp/in /tmp/out /tmp/pids
seccomp-bitmap </tmp/pids >/tmp/maps &
exec 5>/tmp/pids
count=0
for folder in /cases/*; do
    seccomp-probe hold $folder/* </tmp/in >/tmp/out 5>&- &
    exec 3>/tmp/in 4</tmp/out
    read ready <&4
    echo $! >&5
    count=$((count + 1))
    until [ $(wc -l </tmp/maps) = $count ]; do sleep 0.05; done
    exec 3>&- 4<&-
    wait $!
done
sed 's/^/bits /' /tmp/maps
"""

UNIT = """[Unit]
DefaultDependencies=no
[Service]
Type=exec
ExecStart=/bin/seccomp-probe calls
StandardInput=file:/tmp/{0}.in
StandardOutput=file:/tmp/{0}.out
SystemCallFilter={1}
"""
RUN_UNITS = """
mkdir /run
mkfifo /tmp/enforce.in /tmp/trial.in
exec 3<>/tmp/enforce.in 4<>/tmp/trial.in
container=test unshare -p -f -m --mount-proc systemd --unit=both.target 3>&- 4>&- &
until [ $(pidof seccomp-probe | wc -w) = 2 ]; do sleep 0.2; done
for pid in $(pidof seccomp-probe); do
    weir seccomp explain --json --pid $pid | sed "s|^|$(readlink /proc/$pid/fd/1) |"
done
cat /trials >&3
cat /trials >&4
exec 3>&- 4>&-
for unit in enforce trial; do
    until [ -s /tmp/$unit.out ]; do sleep 0.2; done
    echo $unit gave $(cat /tmp/$unit.out)
done
"""


def test_the_bitmaps_of_linux_6_1(tmp_path):
    rng = random.Random(1)
    stacks = [
        [ONLY_IO],
        *([random_filter(rng) for _ in range(rng.randint(1, 3))] for _ in range(30)),
    ]
    verdicts = []
    for i, stack in enumerate(stacks):
        folder = tmp_path / f"root/cases/{i:02}"
        folder.mkdir(parents=True)
        verdicts.append(explain("--arch", "all", "--kernel", "6.1", *save(folder, *stack)))
    console = vm.run(tmp_path, SHOW_BITMAPS, [PROBE, ROOT / "build/tests/seccomp-bitmap"])
    maps = list(map(parse_bitmaps, re.findall(r"bits (\w+)", console)))
    for bits, rows in zip(maps, verdicts, strict=True):
        check_bitmaps(bits, maps[0], rows)


def test_systemd_applies_the_drop_ins(cleanup, tmp_path):
    if not (systemd := Path("/lib/systemd/systemd")).exists():
        pytest.skip("systemd is not installed")
    node = Node(Host(cleanup), tmp_path / "node")
    learn(node, [(64, SCHED_GETSCHEDULER)])
    units = tmp_path / "root/etc/systemd/system"
    # The drop-in must replace a list that the unit has.
    for name, own, options in (("enforce", "getpriority", []), ("trial", "", ["--log"])):
        (units / f"{name}.service.d").mkdir(parents=True)
        (units / f"{name}.service").write_text(UNIT.format(name, own))
        drop_in = units / f"{name}.service.d/weir.conf"
        weir("export", PROBE, "--format", "systemd", "-o", drop_in, *options, config=node.config)
    (units / "both.target").write_text(
        "[Unit]\nDefaultDependencies=no\nWants=enforce.service trial.service\n"
    )
    (tmp_path / "root/trials").write_text(lines([(64, SCHED_GETSCHEDULER), (64, GETPRIORITY)]))

    console = vm.run(
        tmp_path, RUN_UNITS, [PROBE, WEIR, *systemd.parent.glob("systemd-executor"), systemd]
    )

    assert f"enforce gave 0 {-errno.EPERM}" in console
    assert re.search(r"trial gave 0 \d", console)
    used = {
        row["syscall"]
        for row in explain(PROBE, "--learned", PROBE, config=node.config)
        if row["used"]
    }
    for name, action in (("enforce", "errno EPERM"), ("trial", "log")):
        rows = {
            row["syscall"]: row
            for row in map(json.loads, re.findall(rf"/tmp/{name}.out (.*)", console))
        }
        assert {rows[call]["verdict"] for call in used} == {"cached"}
        assert rows["getpriority"]["action"] == action
