"""Linux 6.1, in a machine of the test's own, where the scope may be the whole host."""

import json

from host_reference import Profile, tables

from lab import ROOT, WEIR, vm
from lab.detector import (
    CONNECTS,
    DELAYED,
    EXEC_STOPPED,
    KILLED,
    LISTENS,
    RETRAINING,
    WRITES,
    WRITTEN,
    details,
)

SETTINGS = """
weir:
  state-dir: /tmp/state
  run-dir: /tmp/run
  eve: {filename: /tmp/eve.json}
  host:
    scope: host
    fold: 1h
    responses:
      - {executable: /bin/kills, kill-above: 3}
      - {executable: /bin/execs, stop-exec-above: 0}
      - {executable: /bin/waits, delay: 1ms}
      - {executable: /job, new-fact: stop-exec}
"""
WORDS = "600 c601 ( 602 ( 603 604 ) c605 ) 606 [ 607 608 ] 609"
JOB = """#!/bin/sh
: >/tmp/usual; : >/usual; /bin/true
[ "$1" ] || exit
: >/var/below
/bin/nc 127.0.0.1 9
/bin/nc -w 1 -l -p 81
/bin/cp /bin/host-player /tmp/dropped; /tmp/dropped; echo "dropped: $?"
"""
SCRIPT = f"""
weir -c /weir.yaml run 2>/tmp/log &
until grep -q running /tmp/log || ! kill -0 $!; do sleep 0.1; done
cat /tmp/log
host() {{ weir -c /weir.yaml host "$@"; }}
for name in kills execs waits; do cp /bin/host-player /bin/$name; $name 600 601; done
host-player {" ".join(f"'{word}'" for word in WORDS.split())}
host normalize kills execs waits host-player >/dev/null
kills 700 701 702 703 704; echo "kills: $?"
execs 700 x /bin/echo escaped; echo "execs: $?"
waits 700 701; echo "waits: $?"
touch -d 2020-01-01 /bin/waits; waits 700
mkdir /var; ip link set lo up
/job; host normalize /job >/dev/null; /job odd
host ps --json | sed 's/^/ps /'
host show --json host-player | sed 's/^/show /'
host save
sed 's/^/eve /' /tmp/eve.json
"""


def test_whole_host_on_debian_12_kernel(tmp_path):
    (tmp_path / "root").mkdir()
    (tmp_path / "root/weir.yaml").write_text(SETTINGS)
    (tmp_path / "root/job").write_text(JOB)
    (tmp_path / "root/job").chmod(0o755)
    console = vm.run(tmp_path, SCRIPT, [WEIR, ROOT / "build/tests/host-player"])

    def lines(tag):
        found = [line.partition(" ") for line in console.splitlines()]
        return [json.loads(rest) for first, _, rest in found if first == tag]

    for result in ("kills: 137", "execs: 137", "waits: 0", "dropped: 137"):
        assert result in console, console
    assert "escaped" not in console.splitlines()
    tasks = {task["pid"]: task["executable"] for task in lines("ps")}
    assert (tasks[1], 2 in tasks) == ("/init", False)
    reference = Profile()
    reference.play(WORDS.split())
    assert tables(lines("show")[0]) == [reference.training] * 2
    alerts = [details(record) for record in lines("eve")]
    facts = [alert for alert in alerts if "fact" in alert and alert["executable"] == "/job"]
    assert [(alert["sid"], alert.get("path", alert.get("address"))) for alert in facts] == [
        (WRITES, "/var/below"),
        (CONNECTS, "127.0.0.1:9"),
        (LISTENS, "[::]:81"),
        (WRITTEN, "/tmp/dropped"),
    ]
    sids = [alert["sid"] for alert in alerts if alert["executable"] != "/job"]
    assert sids == [RETRAINING, KILLED, EXEC_STOPPED, DELAYED]
