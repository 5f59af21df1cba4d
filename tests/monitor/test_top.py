"""`weir top`, in a real terminal and without one."""

import fcntl
import json
import os
import random
import re
import signal
import socket
import subprocess
import sys

import pytest
from monitor_lab import FILTER, Terminal, unsafe

from lab import WEIR, net
from lab.engine import Process
from weir import probe
from weir.top import layout, page, view

QUICK = ("--interval", "0.2")
RISING = r"[\d.]*[1-9][\d.]*k?"


def test_it_shows_every_part_and_follows_the_keys(busy):
    terminal = Terminal(busy.node, *QUICK)
    terminal.shows(
        "offload on, ban on, jail on, host on, fleet on",
        rf"^{busy.link} +exact +\d+\.\d% +\[#+ *\] +\d+\.\d% +{RISING} ",
        rf"^ +77 +{RISING} +\d+  {busy.link}",
        r"^web +1 +0 +0 +0 +3 +1 ",
        r"^f2b-sshd +1 +- ",
        r"^Bans  2 banned; drops 0/s, 0 in all; eth0 tc",
        r"^198.51.100.0/24 +f2b-sshd +\d+. +forever  by hand$",
        r"^192.0.2.7 +web +\d+. +23h  failure from 192.0.2.7 as admin$",
        rf"^ +5 +0 +0  normal  {busy.player}$",
        r"^Fleet  link up",
        poke=busy.send,
    )
    terminal.press("4")
    terminal.shows("^LATEST", without="^Offload|^Jails")
    terminal.press("0")
    terminal.press("p")
    terminal.shows("^Offload", "^PAUSED")
    terminal.press("p")
    terminal.resize(34, 11)
    terminal.shows(r"^INTERFACE +MODE +SKIPPED +SEEN/S$", "^Fleet")
    terminal.resize(2, 1)
    terminal.shows(r"\Aw\+$")
    terminal.resize(120, 40)
    terminal.shows(f"{busy.player}$", "^q quit")
    terminal.press("q")


@pytest.mark.parametrize("end", ["q", "C-c", signal.SIGTERM], ids=str)
def test_it_leaves_the_terminal_as_it_was(node, end):
    terminal = Terminal(node)
    terminal.shows("^Nothing runs", without="before")
    assert terminal.ask("#{alternate_on} #{cursor_flag}") == "1 0"
    if isinstance(end, str):
        terminal.press(end)
    else:
        os.kill(terminal.pid, end)
    terminal.shows(r"\Abefore\nrestored, status 0$")
    assert terminal.ask("#{alternate_on} #{cursor_flag}") == "0 1"
    assert not node.state_dir.exists()


def test_it_ends_with_its_terminal(node, cleanup):
    terminal = Terminal(node, environment=["--ignore-signal=HUP"])
    terminal.shows("^q quit")
    top = Process(cleanup, terminal.pid)
    terminal.hang_up()
    assert top.ended(60)


def test_parts_come_hang_and_go(node, tmp_path):
    (tmp_path / "log").touch()
    node.configure({"jails.web": {"files": tmp_path / "log", "filter": FILTER}})
    terminal = Terminal(node, *QUICK)
    terminal.shows("^Nothing runs")
    node.weir("ban", "add", net.CLIENT, "--jail", "f2b-sshd")
    dropping = rf"^Bans  1 banned; drops {RISING}/s"
    with node.client.inside(), socket.socket(type=socket.SOCK_DGRAM) as sender:
        terminal.shows(dropping, "ban on", poke=lambda: sender.sendto(b"x", (net.SERVER, 9)))

    node.start()
    terminal.shows("ban on, jail on", r"^web +0 ")
    node.daemon.send_signal(signal.SIGSTOP)
    terminal.shows("jail silent", "^! jail: no answer from ", r"^f2b-sshd +1$")
    node.daemon.send_signal(signal.SIGCONT)
    terminal.shows("ban on, jail on", without="^!")
    node.daemon.kill()
    terminal.shows("ban on  ", "^Bans  1 banned; drops", without="jail on|^!|^web")


def test_a_held_lock_stops_neither_the_view_nor_the_keys(node):
    node.weir("ban", "add", "192.0.2.1")
    with (node.state_dir / "bans.lock").open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        terminal = Terminal(node)
        terminal.shows("^Bans  1 banned$", "^192.0.2.1 ")
        terminal.press("q")
        terminal.shows("restored, status 0")


def test_a_part_whose_backlog_is_full_is_still_listed(node, cleanup):
    node.run_dir.mkdir()
    path = str(node.run_dir / "suricata-00000000.status.sock")
    hung, waiting = (cleanup.enter_context(socket.socket(socket.AF_UNIX)) for _ in range(2))
    hung.bind(path)
    hung.listen(0)
    waiting.connect(path)
    done = node.ask("status")
    assert (done.returncode, done.stdout) == (1, f"offload: no answer from {path}\n")


def test_without_a_terminal_it_reports(busy):
    text = busy.node.weir("top", "--once", *QUICK)
    assert not unsafe(text)
    assert re.search(r"^web +1 +0 +0 +0 +3 +1 ", text, re.M)
    assert text.count("Offload") == 1

    command = [WEIR, "top", "-c", busy.node.config, "--json", *QUICK]
    with busy.host.inside(), subprocess.Popen(command, stdout=subprocess.PIPE) as top:

        def skipping():
            busy.send()
            shown = json.loads(top.stdout.readline())
            return shown["offload"] and shown["offload"][0]["skipped_packets_rate"] and shown

        try:
            shown = net.wait_for("a rate", skipping)
        finally:
            top.terminate()
            # With its pipe closed at once, it could die of SIGPIPE first.
            top.communicate()
    assert top.returncode == 0
    assert [jail["jail"] for jail in shown["jails"]] == ["web", "rest", "f2b-sshd"]
    assert 0 < shown["offload"][0]["share"] <= 1
    assert shown["host"]["programs"][0]["executable"] == str(busy.player)


def test_a_dumb_terminal_gets_reports(node):
    terminal = Terminal(node, *QUICK, environment=["TERM=dumb"])
    terminal.shows(r"^Nothing runs.*\n\nweir .*\nNothing runs")


@pytest.mark.full
def test_an_audit_and_an_offload_that_is_off(busy, cleanup, tmp_path):
    for mode in ("audit", "off"):
        busy.add_suricata(cleanup, tmp_path / mode, {"weir.offload.mode": mode})
    text = busy.node.weir("top", "--once", *QUICK)
    assert "offload off" in text
    assert re.search(r"^! offload: .*off", text, re.M)
    assert "Offload  audit: nothing is really skipped; 0 alerts would have been lost" in text
    assert re.search(rf"^{busy.link}( #2)? +audit ", text, re.M)


def test_wrong_usage_and_a_missing_file(node):
    assert node.ask("top", "--interval", "nan").returncode == 2
    node.config.unlink()
    done = node.ask("top")
    assert (done.returncode, done.stdout) == (1, "")
    assert f"{node.config}: No such file" in done.stderr


def test_rates_skip_a_restart_and_a_gap():
    rates, found = view.Rates(), []
    for sample in [(1, 10), (3, 30), (3, 30), (4, 5), (6, 6), None, (9, 90)]:
        rates.turn()
        found.append(sample and rates.of("key", *sample))
    assert found == [None, 10, 10, None, 0.5, None, None]


def test_a_share_is_rounded_once():
    counters = {"seen_packets": 100_000, "skipped_packets": 9_549, "skipped_bytes": 0}
    status = {"mode": "exact", "pid": 1, "at": 0, "counters": counters}
    status["interfaces"] = [{"name": "span0", "counters": counters}]
    sensor = view.offload("suricata", status, view.Rates())
    section = page.offload({"offload": [sensor]})
    (overall,) = (column for column in section.columns if column.heading == "OVERALL")
    assert sensor["share_of_all_since_start"] == 0.0955
    assert overall.cell(section.rows[0]) == "9.5%"


def test_a_probe_is_slowed_only_if_it_is_dear_twice(monkeypatch):
    monkeypatch.setattr(probe, "CPU_SHARE", 1e-6)
    burn = "import time\nwhile time.process_time() < 0.12: pass"
    dear, due = probe.Probe("dear", [sys.executable, "-c", burn], 600), []
    for _ in range(2):
        dear.start()
        dear.wait()
        due.append(dear.is_due(0))
    assert due == [True, False]


def test_every_size_of_screen_fits(busy):
    (shown,) = busy.node.json("top", "--once", *QUICK)
    rng = random.Random(1)
    for name in ("jails", "rules"):
        shown[name] *= 40
    shown["bans"]["latest"][0]["reason"] = "漢e\u0301\x1b" * 100
    shown["problems"] += ["a problem"] * 20
    for _ in range(150):
        width, height = rng.randint(1, 200), rng.randint(1, 70)
        lines = page.draw(shown, width, height, rng.choice([None, None, *range(6)]))
        assert 0 < len(lines) <= height
        assert max(layout.width_of(line.text) for line in lines) <= width
        assert not unsafe("".join(line.text for line in lines))
    assert len(page.draw(shown, 80, 24)) == 24
    sizes = [0, 0.04, 99.96, 9999, 9999.6, 99_960, 999_600, 2**64]
    assert [page.amount(size) for size in sizes] == [
        *("0", "0.0", "100", "9999", "10.0k", "100k", "1.0M", "18.4E")
    ]


@pytest.mark.full
def test_a_million_bans(node):
    addresses = (socket.inet_ntoa((0x0B000000 + n).to_bytes(4)) for n in range(1_000_000))
    node.weir("ban", "add", "-f", "-", stdin="\n".join(addresses))
    terminal = Terminal(node)
    terminal.shows("^Bans  1,000,000 banned; drops", r"^manual +1.0M$", r"^11.15.66.63 ")
    assert 'weir_banned{jail="manual"} 1000000\n' in node.weir("metrics")
