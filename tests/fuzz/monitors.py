"""Fuzz targets of doctor and top. Usage: monitors.py --target=NAME [libFuzzer's options]"""

import argparse
import json
import re
import subprocess
import sys
from types import SimpleNamespace
from unittest import mock

import atheris
from python_target import SCRATCH, TARGET, confined, fuzz

with atheris.instrument_imports(include=["weir"], exclude=["weir.fail2ban"]):
    from weir.errors import WeirError

    if TARGET == "doctor":
        from weir import engine, explain
        from weir.doctor import fail2ban, interfaces, suricata
    else:
        from weir import probe
        from weir.metrics import exposition
        from weir.top import layout, page, view

SAMPLE = re.compile(r'(\w+(?:\{(?:\w+="(?:[^"\\]|\\["\\])*",?)+\})?) [-+.\de]+')


def printing(text):
    """Whatever program is run prints this, and none is started."""
    return mock.patch("subprocess.run", return_value=subprocess.CompletedProcess([], 0, text, ""))


def read_suricata(dump):
    options = {"suricata": "suricata", "config": "", "settings": [], "rules": None, "plugin": None}
    with printing(dump):
        return engine.Engine(SCRATCH, argparse.Namespace(**options))


def judge(machine, version, reason):
    settings = machine.suricata.settings
    with printing(version):
        yield suricata.check_version(suricata.version_of(machine), True)
        yield from fail2ban.check_version()
    for code in ("other", *suricata.UNFIT, *suricata.INLINE, *suricata.SWITCHES):
        yield suricata.offload_off(machine, machine.suricata, code, reason)
    for item in (*explain.port_findings(settings), *explain.depth_findings(settings)):
        yield from suricata.held_back(machine, item)


def doctor(data):
    """A version and the plugin's reason, each on a line, and what `suricata --dump-config` says."""
    # Neither YAML nor a command line has a NUL.
    text = data.decode(errors="replace").replace("\0", "")
    version, reason, dump, *_ = *text.split("\n", 2), "", ""
    with confined(WeirError), mock.patch("shutil.which", return_value=sys.executable):
        machine = SimpleNamespace(suricata=read_suricata(dump), running=lambda part: [])
        machine.suricata_program = machine.suricata_yaml = machine.checkout = None
        machine.file_of = str
        for finding in judge(machine, version, reason):
            assert finding.mend or finding.level == suricata.Level.OK, finding
        assert all(name in dump for name in interfaces.captured(machine))
        # A trial writes nothing to the places that the user's file names.
        changes = machine.suricata._isolation(SCRATCH)
        assert any(re.search(r"=eve-log$|\.filename=eve-\d+\.json$", x) for x in changes), changes


def snapshot(texts, count, at):
    """Has the texts wherever a user, a log line or a process can choose one."""
    name, other, reason = texts
    port = {"name": name, "attach": "none", "reason": reason}
    jail = {"dry_run": False, "bans": count, "lines": count, "failures": count}
    offload = {"mode": "exact", "built_for": other, "paused": False, "map_bytes": count}
    offload |= {"costliest_rules": [{"sid": 1, "hits": count}], "interfaces": [port]}
    parts = {
        "offload": offload,
        "ban": {"interfaces": [port], "reload_error": reason},
        "jail": {
            "jails": {name: jail, other: jail},
            "sources": {"a": {"problems": {name: reason}}},
        },
        "host": {"paused": False},
    }
    counters = ["skipped_packets", "skipped_bytes", "dropped_packets", "worker_restarts"]
    each = {"pid": 1, "active": True, "version": "1", "at": at, "saved": True}
    each["counters"] = dict.fromkeys(counters, count)
    ban = {"address": "192.0.2.1", "jail": other, "since": 1, "expires": None, "reason": reason}
    census = {"count": 2 * count, "jails": {name: count, reason: count}, "latest": [ban]}
    profile = {"executable": other, "state": "normal", "anomalies": count, "at": at}
    statuses = [each | status | {"part": part} for part, status in parts.items()]
    return probe.Snapshot("1", statuses, census, [profile], [reason])


def check_metrics(text):
    samples = [SAMPLE.fullmatch(x) for x in text.split("\n")[:-1] if not x.startswith("# ")]
    assert all(samples), text
    assert text.replace("\n", "").isprintable(), text
    assert len({sample[1] for sample in samples}) == len(samples), text


def top(data):
    """A width, a height, a section and a power of 2, as one byte each, and three texts."""
    width, height, section, power = data[:4].ljust(4, b"\0")
    texts = [*data[4:].decode(errors="replace").split("\n===\n", 2), "", ""][:3]
    rates, last = view.Rates(), snapshot(texts, 1 << power % 63, 2)
    with mock.patch("time.time", return_value=1e9), mock.patch("socket.gethostname", str):
        view.build(snapshot(texts, 1, 1), rates)
        shown = view.build(last, rates)
        only = section if section < len(page.SECTIONS) else None
        lines = page.draw(shown, width + 1, height + 1, only)
        check_metrics(exposition.render(last))
    json.dumps(shown, allow_nan=False)
    assert 0 < len(lines) <= height + 1
    for line in lines:
        assert line.text.isprintable(), line
        assert layout.width_of(line.text) <= width + 1, line


if __name__ == "__main__":
    fuzz(globals()[TARGET])
