"""The journal of a real systemd-journald."""

import subprocess

import pytest
from listening import MAX_LINE, daemon_fixture, failure, lines  # noqa: F401

from lab.journald import Journald
from lab.net import wait_for


@pytest.fixture
def journald(daemon):
    return Journald(daemon.host)


def place(journald):
    return {"journal-directory": journald.directory}


def test_a_failure_that_is_only_in_the_journal_is_counted(daemon, journald, tmp_path):
    daemon.program = journald.start().wrap(daemon.program)
    log = tmp_path / "auth.log"
    journal = {"match": "SYSLOG_IDENTIFIER=sshd", "fallback": True}
    daemon.set_jails(a={"files": log, "journal": journal}, b={"journal": True}).start()
    command = ["logger", "-u", journald.syslog, "-t", "sshd", "--id=42", failure(1)]
    subprocess.run(command, check=True)
    daemon.expect(1)
    assert daemon.reported()[0]["reason"][0].endswith(f" sshd[42]: {failure(1)}")

    # Once a syslog daemon writes the same lines to a file, they must not count twice.
    log.write_bytes(lines(2))
    daemon.expect(1, 2)
    journald.send(failure(2), SYSLOG_IDENTIFIER="sshd")
    daemon.expect(1, 2, jail="b")
    log.write_bytes(lines(3))
    daemon.expect(1, 2, 3)


def test_jail_test_reads_the_journal(daemon, journald):
    journald.start()
    daemon.set_jails(place(journald), a={"journal": "A=1"})
    for number, value in enumerate("121", 1):
        journald.send(failure(number), A=value)
    words = ["jail", "test", "--jail", "a", "--journal"]
    wait_for("the entries", lambda: len(daemon.json(*words)) > 1)
    found = daemon.json(*words)
    assert [(x["line"], x["ip"].split(".")[-1]) for x in found] == [(1, "1"), (2, "3")]
    assert all(x["time"] for x in found)


def test_matches_are_those_of_journalctl(daemon, journald):
    bare = {"journal": {"match": "_UID=0 A=1", "prefix": False}}
    bare["filter"] = {"failregex": "^fail from <ADDR>$"}
    journald.start()
    daemon.set_jails(place(journald), a={"journal": ["A=1 A=2 B=1 + C=1", "D=1"]}, b=bare).start()
    entries = [{"A": "1"}, {"A": "2", "B": "1"}, {"B": "1"}, {"C": "1"}, {"C": "2"}, {"D": "1"}]
    for number, fields in enumerate([*entries, {"A": "1", "B": "1"}]):
        journald.send(failure(number), **fields)
    daemon.expect(1, 3, 5, 6)
    daemon.expect(0, 6, jail="b")


def test_the_cursor_holds_over_restarts_and_rotation(daemon, journald):
    journald.start().send(failure(1), A="1")
    daemon.set_jails(place(journald), a={"journal": "A=1"}).start().expect(1)
    daemon.stop()
    daemon.start()
    journald.rotate()
    journald.send(failure(2), A="1")
    daemon.expect(1, 2)
    daemon.stop()
    journald.send(failure(3), A="1")
    journald.rotate()
    journald.send(failure(4), A="1")
    daemon.start().expect(1, 2, 3, 4)
    daemon.stop()

    # The cursor's own entry is gone, so the first one found is new.
    journald.rotate()
    for archive in journald.directory.glob("*/*@*.journal"):
        archive.unlink()
    journald.send(failure(5), A="1")
    daemon.start().expect(1, 2, 3, 4, 5)


def test_a_journal_that_comes_later_with_a_burst_and_odd_messages(daemon, journald):
    daemon.set_jails(place(journald), a={"journal": "A=1"}).start()
    problems = wait_for("a problem", lambda: daemon.source("journal")["problems"])
    assert "cannot read the journal" in problems["a"]
    journald.start()
    for number in range(5000):
        journald.send("noise" if number % 100 else failure(number), A="1")
    journald.send(failure(1).rjust(3 * MAX_LINE), A="1")
    journald.send(f"{failure(2)}\n{failure(3)}", A="1")
    daemon.expect(*range(0, 5000, 100), 3)
    assert daemon.source("journal") == {"problems": {}, "received": 5002}
    assert daemon.counters()["too_long"] == 1
