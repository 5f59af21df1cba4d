"""Filters exported from profiles that the host detector really learned."""

import errno
import http.client
import json
import os
import shlex
import signal
import sys

import pytest
from seccomp_lab import (
    GETPPID,
    GETUID,
    KILLED,
    PATIENCE,
    PROBE,
    WEIR,
    by_name,
    explain,
    learn,
    make_calls,
    named,
    passed,
    save,
    weir,
)
from seccomp_runc import bundle, container

from lab import cbpf as c
from lab.cbpf import Op
from lab.net import Host, wait_for
from lab.node import Node

EPERM = str(-errno.EPERM)
GETGID, CLONE3, MSEAL, GETPID_32, GETPPID_32 = 104, 435, 462, 20, 64
NGINX = """
daemon off; user root; pid {0}/pid; error_log {0}/error.log; events {{}}
http {{
    access_log {0}/access.log; client_body_temp_path {0}/t; proxy_temp_path {0}/t;
    fastcgi_temp_path {0}/t; uwsgi_temp_path {0}/t; scgi_temp_path {0}/t;
    server {{ listen 127.0.0.1:80; root {0}/www; dav_methods MOVE; }}
}}
"""


@pytest.fixture
def node(cleanup, tmp_path):
    return Node(Host(cleanup), tmp_path / "node")


def under(node, *words):
    return [WEIR, "-c", node.config, "seccomp", "run", *words, "--"]


def export(node, *words, **options):
    return weir("export", *words, config=node.config, **options)


def test_each_format_allows_what_was_learned_and_no_more(node, tmp_path):
    learn(node, [(64, GETUID)])
    oci, raw = tmp_path / "oci.json", tmp_path / "raw"
    assert "still training" in export(node, PROBE, "-o", oci).stderr
    export(node, PROBE, "--format", "raw", "-o", raw)
    names = set(json.loads(oci.read_text())["syscalls"][0]["names"])
    for source in (oci, raw, PROBE):
        rows = by_name(source, "--learned", PROBE, "--kernel", "6.1", config=node.config)
        assert (named(rows, "cached"), named(rows, "filtered")) == (names, set())
        assert names ^ {name for name, row in rows.items() if row["used"]} == {
            "clone3",
            "execve",
            "exit",
            "restart_syscall",
            "rt_sigreturn",
            "clock_gettime",
            "gettimeofday",
            "time",
        }
        known, new = make_calls([(64, GETUID), (64, GETPPID)], under=under(node, source))
        assert (passed(known), new) == (True, EPERM)

    unit = export(node, PROBE, "--format", "systemd").stdout
    lists = [
        line.partition("=")[2] for line in unit.splitlines() if line.startswith("SystemCallFilter=")
    ]
    assert (lists[0], set(" ".join(lists).split())) == ("", names)
    assert "\n[Service]\n" in unit
    assert "\nSystemCallErrorNumber=EPERM\n" in unit

    for options, result in [
        ("--deny ENOSYS", str(-errno.ENOSYS)),
        ("--deny kill", KILLED),
        ("--log --deny kill", None),
        ("--allow getppid", None),
    ]:
        export(node, PROBE, "-o", oci, *options.split())
        for words in ([oci], [*options.split(), PROBE]):
            [got] = make_calls([(64, GETPPID)], under=under(node, *words))
            assert got == result if result else passed(got)
    export(node, PROBE, "-o", oci, "--log")
    assert by_name(oci)["getppid"]["action"] == "log"
    for words in ([oci], ["--log", PROBE]):
        assert passed(*make_calls([(32, GETPID_32)], under=under(node, *words)))


def test_an_anomaly_is_not_exported(node):
    learn(node, [(64, GETUID)])
    node.weir("host", "normalize", PROBE)
    learn(node, [(64, GETPPID)])
    done = export(node, PROBE)
    assert "training" not in done.stderr
    assert "getppid is left out: it was only seen as an anomaly" in done.stderr
    assert "getuid" in done.stdout
    assert "getppid" not in done.stdout

    node.weir("host", "sensitize", PROBE)
    node.weir("host", "tolerize", PROBE)
    assert export(node, PROBE).stdout == done.stdout


def test_threads_start_although_training_never_saw_clone3(node, tmp_path):
    """Docker's profile answers clone3 with ENOSYS, before the detector can see the call."""
    (docker,) = save(tmp_path, c.for_call(CLONE3, Op(c.RET, c.ERRNO | errno.ENOSYS)))
    command = [sys.executable, "-Sc", "import threading; threading.Thread().start()"]
    node.weir("host", "run", "--", *under(node, docker), *command)
    weir("run", sys.executable, "--", *command, config=node.config)


def test_32_bit_and_recent_calls(node):
    trials = [(32, GETPID_32), (64, MSEAL, 0, 0, 1), (32, GETPPID_32), (64, 39)]
    learn(node, trials[:2])
    free = make_calls(trials)
    results = make_calls(trials, under=under(node, PROBE))
    assert (passed(results[0]), *results[1:]) == (True, free[1], EPERM, EPERM)
    done = export(node, PROBE)
    assert json.loads(done.stdout)["architectures"] == ["SCMP_ARCH_X86_64", "SCMP_ARCH_X86"]
    assert ("mseal" in done.stdout) != ("mseal is left out" in done.stderr)
    assert "SystemCallArchitectures=x86\n" in export(node, PROBE, "--format", "systemd").stdout


def test_the_programs_that_it_starts(node, tmp_path):
    outer, inner = tmp_path / "outer\n[Unit]", tmp_path / "inner"
    outer.write_text(f"#!/bin/sh\n{inner}\n")
    inner.write_text(f"#!/bin/sh\necho 64 121 | {PROBE} calls\n")
    for script in (outer, inner):
        script.chmod(0o755)
    node.weir("host", "run", "--", outer)

    alone = export(node, outer, "--format", "systemd")
    assert f"such as {inner}, which inherit its filter; --children" in alone.stderr
    assert "getpgid" not in alone.stdout
    assert "\n[Unit]" not in alone.stdout
    assert passed(weir("run", "--children", outer, "--", outer, config=node.config).stdout.strip())


def test_programs_of_containers_that_share_a_path_stay_apart(node, tmp_path):
    def record(path, image, call, started=()):
        key = {"executable": path, "interpreter": "", "image": f"{image:016x}"}
        return learned | key | {"cells": f"{call:04x}{flags}", "started": list(started)}

    def allowed(*words):
        names = json.loads(export(node, "/app", *words).stdout)["syscalls"][0]["names"]
        return {name for name in names if name.endswith("id")}

    def load(*records):
        (tmp_path / "profiles").write_text("".join(json.dumps(x) + "\n" for x in records))
        node.weir("host", "import", tmp_path / "profiles")

    learn(node, [(64, GETUID)])
    learned = json.loads(node.weir("host", "export"))
    cells = learned["cells"]
    flags = {cells[i : i + 4]: cells[i + 4 : i + 8] for i in range(0, len(cells), 8)}[
        f"{GETUID:04x}"
    ]
    child = record("/child", 0xB, GETPPID)
    load(record("/app", 0xA, GETUID, [child]), child, record("/child", 0xC, GETGID))
    assert allowed() == {"getuid"}
    assert allowed("--children") == {"getuid", "getppid"}

    load(record("/app", 0xD, GETGID))
    assert "2 images; choose one with --image" in export(node, "/app", status=1).stderr
    assert allowed("--image", "000000000000000d") == {"getgid"}
    assert "no saved profile of that" in export(node, "/app", "--image", "b", status=1).stderr
    export(node, "/app", "--image", "x", status=2)

    load(record("/app", 0, GETPPID))
    assert allowed() == {"getppid"}
    assert "--image chooses" in export(node, "/app").stderr


def test_explain_beside_a_learned_profile(node, tmp_path):
    learn(node, [(64, GETUID), (64, GETGID), (64, 999)])
    slow = c.for_call(GETUID, Op(c.LD_ABS, c.ARGS), Op(c.RET, c.ALLOW))
    files = save(tmp_path, slow, c.for_call(GETGID, Op(c.RET, c.ERRNO | 1)))
    text = weir("explain", *files, "--learned", PROBE, config=node.config).stdout
    groups = {
        heading.strip(): names.split()
        for heading, _, names in (part.partition("\n") for part in text.split("\n\n"))
    }
    assert (groups["used, but not cached"], groups["used, but denied"]) == (
        ["getuid", "999"],
        ["getgid"],
    )
    assert {"mount", "getuid", "read"} & set(groups["allowed, but never used"]) == {"mount"}


def test_export_fails_without_harm(node, tmp_path):
    kept = tmp_path / "kept"
    kept.write_text("old")
    assert str(PROBE) in export(node, PROBE, "-o", kept, status=1).stderr
    assert kept.read_text() == "old"
    learn(node, [])
    assert "cannot write" in export(node, PROBE, "-o", tmp_path / "absent/file", status=1).stderr
    assert "No space left" in export(node, PROBE, "-o", "/dev/full", status=1).stderr

    link = tmp_path / "link"
    link.symlink_to(kept)
    kept.chmod(0o640)
    text = export(node, PROBE.name, "-o", link, env={"PATH": str(PROBE.parent)})
    assert (kept.read_text(), kept.stat().st_mode & 0o777) == (export(node, PROBE).stdout, 0o640), (
        text
    )


def test_a_container_starts_under_the_export(node, tmp_path):
    learn(node, [(64, GETUID)])
    profile = json.loads(export(node, PROBE, "--runc").stdout)
    for no_new_privileges in (False, True):
        folder = bundle(
            tmp_path / str(no_new_privileges), profile, [PROBE, "calls"], no_new_privileges
        )
        with container(folder) as (runc, pid):
            rows = by_name("--pid", pid, "--kernel", "6.1")
            assert named(rows, "cached") == set(profile["syscalls"][0]["names"])
            answer, _ = runc.communicate(f"64 {GETUID}\n64 {GETGID}\n".encode(), PATIENCE)
        assert answer.decode().split() == ["65534", EPERM]


class Nginx:
    def __init__(self, node, folder, *launch):
        self.host, self.folder = node.host, folder
        (folder / "www").mkdir(exist_ok=True)
        (folder / "www/page").write_text("served")
        (folder / "nginx.conf").write_text(NGINX.format(folder))
        words = [*launch, "nginx", "-e", folder / "error.log", "-c", folder / "nginx.conf"]
        self.process = self.host.start(shlex.join(map(str, words)))
        wait_for("nginx", lambda: self.host.run("ss -Hlnt sport = :80"), PATIENCE)

    def ask(self, method, path, **headers):
        with self.host.inside():
            connection = http.client.HTTPConnection("127.0.0.1", timeout=PATIENCE)
            connection.request(method, path, headers=headers)
            reply = connection.getresponse()
            return reply.status, reply.read()

    def serves(self):
        return self.ask("GET", "/page") == (200, b"served") and self.ask("GET", "/none")[0] == 404

    def move(self):
        return self.ask("MOVE", "/page", Destination="/moved")[0]

    @property
    def master(self):
        return int((self.folder / "pid").read_text())

    def quit(self):
        os.kill(self.master, signal.SIGQUIT)
        assert self.process.wait(PATIENCE) == 0


def test_nginx_serves_under_its_exported_filter(node, bitmaps, tmp_path):
    nginx = Nginx(node, tmp_path, node.program, "-c", node.config, "host", "run", "--")
    assert all(nginx.serves() for _ in range(5))
    nginx.quit()
    export(node, "nginx", "-o", tmp_path / "nginx.json")

    nginx = Nginx(node, tmp_path, *under(node, tmp_path / "nginx.json"))
    assert all(nginx.serves() for _ in range(50))
    rows = explain("--pid", nginx.master, "--learned", "nginx", config=node.config)
    assert {row["verdict"] for row in rows if row["used"]} == {"cached"}
    bitmaps.check(nginx.master, rows)
    assert nginx.move() == 500
    assert "failed (1: Operation not permitted)" in (tmp_path / "error.log").read_text()
    assert nginx.serves()
    nginx.quit()

    nginx = Nginx(node, tmp_path, *under(node, "--log", "nginx"))
    assert nginx.move() == 204
    nginx.quit()
