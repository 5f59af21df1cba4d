"""Every kind of EVE record fits Suricata's schema, and hostile text stays text everywhere."""

import json
import os
import re
import shutil
import subprocess
from contextlib import suppress
from itertools import count

import pytest
from monitor_lab import (
    FILTER,
    HOSTILE,
    PLAYER,
    STRANGE,
    USUAL,
    Terminal,
    checked,
    lone_node,
    unsafe,
    write_log,
)

from lab import WEIR, net, schema
from lab.engine import Engine
from lab.fleet import Fleet
from lab.suricata import Suricata

BANS, JAILS, HOST = range(4), range(100, 102), [*range(200, 206), 210]
# What a jail's name may hold: printable UTF-8 is all that is asked of it.
JAIL = 'j"\\{é\u202e'
# A line of a log ends at a newline, which the others may hold.
LINE, TEXT = f"failure from 192.0.2.1 {HOSTILE}", f"{HOSTILE}\nforged"
AS_JSON = os.fsencode(HOSTILE).decode(errors="replace")


def by_sid(records):
    return {record["alert"]["signature_id"] - 1900000: record["alert"] for record in records}


def settings_for(folder):
    usual = {"files": folder / "hostile.log", "filter": FILTER, "maxretry": 1}
    named = usual | {"filter": {"failregex": r"^name <HOST>$"}}
    responses = [
        {"executable": folder / "delayed", "delay": "1ms", "max-delay": "1ms"},
        {"executable": folder / "stopped", "stop-exec-above": 0},
        {"executable": folder / "killed", "kill-above": 0},
    ]
    return {
        "ban.interfaces": ["eth0"],
        "jails": {"web": usual, JAIL: usual | {"dry-run": True}, "named": named},
        "host": {"scope": "commands", "fold": "0", "max-profiles": 4, "responses": responses},
    }


def cause_every_record(node, folder):
    """Returns the program with the hostile name."""
    write_log(node, folder / "hostile.log", f"{LINE}\nname host.example\n")
    for _ in range(2):
        node.weir("ban", "add", "192.0.2.2", "192.0.2.3", "--jail", JAIL, "--reason", TEXT)
        node.weir("ban", "add", "192.0.2.3", "--jail", JAIL, "--time", "1d")
    node.weir("ban", "del", "192.0.2.3")

    names = (TEXT, "delayed", "stopped", "killed", "one-too-many")
    programs = [shutil.copy(PLAYER, folder / name) for name in names]
    for program in programs:
        node.weir("host", "run", "--", program, *USUAL)
    node.weir("host", "normalize", "--all")
    for program in programs[:4]:
        node.ask("host", "run", "--", program, *USUAL, *STRANGE[:5], "x", programs[4])
    node.weir("host", "tolerize", programs[1])
    return programs[0]


def lacking(records):
    """The kinds of record, and the hostile texts, that have not come."""
    texts = {
        f"{name}={value}"
        for record in records
        for name, values in record["alert"]["metadata"].items()
        for value in values
    }
    wanted = [
        f"jail={re.escape(JAIL)}",
        "jail=web",
        f"reason={re.escape(AS_JSON)}\nforged",
        f"reason=failure from 192.0.2.1 {re.escape(AS_JSON)}",
        f"executable=.*/{re.escape(AS_JSON)}\nforged",
        f"comm={re.escape(AS_JSON[:8])}.*",
    ]
    missed = [text for text in wanted if not any(map(re.compile(text, re.S).fullmatch, texts))]
    return [*{*BANS, *JAILS, *HOST} ^ set(by_sid(records)), *missed]


def check_every_record(node, read):
    # After a stall, such a ban is over before it is stored.
    brief = (("ban", "add", f"198.51.{n >> 8}.{n & 255}", "--time", "100ms") for n in count())
    net.wait_for("a ban to expire", lambda: node.ask(*next(brief)) and 3 in by_sid(read()))
    # They come from several processes, and by two ways, so in any order.
    with suppress(TimeoutError):
        net.wait_for("every record", lambda: not lacking(read()))
    assert lacking(read()) == []
    assert schema.faults(read()) == []


def printed(node, *words, **options):
    done = node.ask(*words, **options)
    output = done.stdout + done.stderr
    assert not unsafe(output), words
    assert "\nforged" not in output, words
    return output


def test_without_suricata(cleanup, tmp_path):
    node = lone_node(cleanup, tmp_path, settings_for(tmp_path))
    (tmp_path / "hostile.log").touch()
    node.start()
    program = cause_every_record(node, tmp_path)
    check_every_record(node, node.records)
    assert node.eve.read_bytes().isascii()

    command = [WEIR, "-c", node.config, "host", "run", "--", program, "w", "r"]
    running = cleanup.enter_context(
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    )
    running.stdout.readline()
    listing = [
        ("status",),
        ("ban", "list"),
        *(("ban", "check", f"192.0.2.{last}") for last in (1, 2)),
        ("host", "ps"),
        ("host", "profiles"),
        ("host", "alerts"),
        ("host", "show", program),
        ("top", "--once", "--interval", "0.1"),
    ]
    for words in listing:
        assert "é?" in printed(node, *words), words
        assert "\\u00e9\\u" in printed(node, *words, "--json").lower(), words
    assert "forged" in printed(node, "host", "export", program)
    assert "?[2J" in printed(node, "seccomp", "export", program)
    trial = ("jail", "test", tmp_path / "hostile.log", "--jail")
    assert "é?" in printed(node, *trial, "named", "--missed")
    assert "192.0.2.1" in printed(node, *trial, JAIL, "--json")
    metrics = checked(printed(node, "metrics"))
    for name in ("weir_banned", "weir_jail_dry_bans_total"):
        assert metrics[name + r'{jail="j\"\\{é?"}'] == 1

    for locale, letter in (("C.UTF-8", "é"), ("C", r"\?")):
        terminal = Terminal(node, size=(250, 50), environment=[f"LC_ALL={locale}"])
        ends = (rf"^192.0.2.2 .*  {letter}\?\[2J.*end\?forged$", r"normal .*end\?forged$")
        assert not unsafe(terminal.shows(r"\Aweir ", *ends))
        assert terminal.ask("#{pane_title}") != "title"
        terminal.press("q")
    assert not unsafe((tmp_path / "daemon.log").read_text(errors="surrogateescape"))


@pytest.mark.parametrize("series", [8, pytest.param(7, marks=pytest.mark.full)])
def test_through_suricata(cleanup, series):
    site = Engine(cleanup, Suricata(series))
    net.connect(net.Host(cleanup), "eth0", site.host, "eth0", quiet=True)
    (site.folder / "hostile.log").touch()
    settings = {f"weir.{name}": value for name, value in settings_for(site.folder).items()}
    site.start(settings)
    site.daemon()
    cause_every_record(site.node, site.folder)
    check_every_record(site.node, lambda: site.records() + site.node.records())
    assert site.records()
    assert site.sensor.eve.read_bytes().isascii()


def test_stats_of_every_part(busy):
    def complete():
        last = busy.records("stats")[-1:]
        parts = {"offload", "ban", "jail", "host", "fleet", "suricata"}
        return last if last and set(last[0]["stats"]["weir"]) == parts else None

    assert schema.faults(net.wait_for("stats.weir", complete)) == []


def test_records_of_another_node(cleanup, tmp_path):
    fleet = Fleet(cleanup, tmp_path)
    fleet.start_redis()
    one, other = fleet.add("one", node=JAIL).start(), fleet.add("other").start()
    one.weir("ban", "add", "192.0.2.1", "--jail", JAIL, "--reason", TEXT)
    (record,) = net.wait_for("the ban", other.records)
    assert record["alert"]["metadata"]["origin"] == [JAIL]
    assert record["alert"]["metadata"]["reason"] == [f"{AS_JSON}\nforged"]
    assert "é?[2J" in printed(other, "ban", "check", "192.0.2.1")
    one.weir("ban", "del", "192.0.2.1")
    net.wait_for("the unban", lambda: 2 in by_sid(other.records()))
    assert schema.faults(other.records()) == []


def test_complaints(node, tmp_path):
    (tmp_path / TEXT).mkdir()
    (tmp_path / "missed").write_bytes(os.fsencode(HOSTILE))
    refused = [
        (TEXT,),
        ("ban", TEXT),
        ("ban", "add", TEXT),
        ("ban", "add", "192.0.2.1", "--time", TEXT),
        ("ban", "add", "-f", tmp_path / "missed"),
        ("jail", "test", "--regex", "x <HOST>", "--missed", tmp_path / "missed"),
        ("jail", "test", "--jail", TEXT, "-"),
        ("host", "show", tmp_path / TEXT),
        ("seccomp", "explain", TEXT),
        ("metrics", "-o", tmp_path / TEXT),
        ("top", "-c", TEXT),
    ]
    for words in refused:
        assert "?[2J" in printed(node, *words), words


@pytest.mark.parametrize("options", [[], ["--json"]], ids=str)
def test_log_messages(node, tmp_path, options):
    channel = node.run_dir.parent
    with (tmp_path / "out").open("w") as out:
        tail = node.host.start(
            f"{WEIR} log tail --channel {channel} --count 1 {''.join(options)}", out
        )

    def taken():
        node.ask("log", "send", "--channel", channel, "--timeout", "100ms", TEXT)
        return tail.poll() is not None

    net.wait_for("the reader", taken)
    (line,) = [line for line in (tmp_path / "out").read_bytes().split(b"\n") if b"forged" in line]
    line = line.decode()
    assert not unsafe(line)
    if options:
        assert json.loads(line)["message"] == f"{AS_JSON}\nforged"
    else:
        assert line.endswith("end?forged")
