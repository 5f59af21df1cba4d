"""Raw filters, live processes, and running a command."""

import os
import signal
import subprocess
from pathlib import Path

import pytest
from seccomp_lab import GETPPID, WEIR, by_name, explain, holding, make_calls, named, save, weir

from lab import cbpf as c
from lab.cbpf import Op
from lab.net import wait_for

ALLOW, REFUSE = Op(c.RET, c.ALLOW), Op(c.RET, c.ERRNO | 1)
FIRST = Op(c.LD_ABS, c.ARGS)


@pytest.mark.parametrize(
    ("body", "verdict", "action", "instruction", "code"),
    [
        (
            [Op(c.AND, 1), Op(c.JSET, 1, 1), Op(c.JA, 1), FIRST, ALLOW],
            "cached",
            "allow",
            None,
            None,
        ),
        ([Op(c.LD_ABS, 36), ALLOW], "filtered", "allow", 3, "ld args[2].high"),
        ([Op(c.LD_ABS, c.POINTER), ALLOW], "filtered", "allow", 3, "ld instruction_pointer.low"),
        ([Op(c.AND, 1), Op(c.OR, 1), ALLOW], "filtered", "allow", 4, "or 0x1"),
        ([Op(c.RET, c.ALLOW | 1)], "filtered", "allow", 3, "ret 0x7fff0001 (allow)"),
        ([Op(c.RET, c.LOG)], "filtered", "log", 3, "ret 0x7ffc0000 (log)"),
        ([Op(c.RET, c.NOTIFY)], "filtered", "notify", 3, "ret 0x7fc00000 (notify)"),
        ([FIRST, Op(c.JEQ, 1, 1), ALLOW, REFUSE], "filtered", "varies", 3, "ld args[0].low"),
        ([FIRST, Op(c.RET_A)], "filtered", "varies", 3, "ld args[0].low"),
        ([FIRST, Op(c.JEQ, 1, 1), Op(c.RET, c.TRAP), REFUSE], "denied", "varies", None, None),
        ([FIRST, Op(c.JGE, 0, 1), ALLOW, REFUSE], "denied", "errno EPERM", None, None),
        ([Op(c.ADD, 1), Op(c.JEQ, 111, 1), ALLOW, REFUSE], "denied", "errno EPERM", None, None),
        ([Op(c.DIV | c.BY_X), ALLOW], "denied", "kill-thread", None, None),
        ([Op(c.RET, 0x7FFE0000)], "denied", "kill-process", None, None),
    ],
)
def test_the_instruction_that_defeats_the_cache(tmp_path, body, verdict, action, instruction, code):
    rows = by_name(*save(tmp_path, c.for_call(GETPPID, *body)))
    row = rows.pop("getppid")
    assert (row["verdict"], row["action"], row.get("instruction"), row.get("code")) == (
        verdict,
        action,
        instruction,
        code,
    )
    assert named(rows, "cached") == set(rows)


def test_one_stacked_filter_undoes_the_cache(tmp_path):
    files = save(tmp_path, c.for_call(GETPPID, REFUSE), [FIRST, ALLOW], [Op(c.TAX), ALLOW])
    rows = by_name(*files, "--kernel", "6.1")
    assert rows.pop("getppid")["verdict"] == "denied"
    assert {(row["verdict"], row["filter"], row["instruction"]) for row in rows.values()} == {
        ("filtered", 2, 0)
    }
    assert named(by_name(*files, "--kernel", "6.12.48+deb13-amd64"), "cached") == {"uretprobe"}

    text = weir("explain", *files, "--kernel", "6.1").stdout
    assert f"x86_64: 0 cached, {len(rows)} filtered, 1 denied\n" in text
    assert (
        '  filtered: instruction 0 of filter 2, "ld args[0].low", reads an argument\n    read write'
        in text
    )
    assert "  denied: errno EPERM\n    getppid\n" in text


def test_the_listing(tmp_path):
    program = [
        Op(c.LDX_LEN),
        Op(c.STX, 3),
        Op(c.LD_MEM, 3),
        Op(c.JGT | c.BY_X, 0, 2),
        Op(c.NEG),
        Op(c.JA),
        Op(c.RET_A),
    ]
    assert [line["code"] for line in explain("--listing", *save(tmp_path, program))] == [
        "ldx len",
        "stx M[3]",
        "ld M[3]",
        "jgt x ? 6 : 4",
        "neg",
        "ja 6",
        "ret a",
    ]


def test_a_filter_with_more_paths_than_can_be_followed(tmp_path):
    forks = [Op(c.JSET, 1 << (i % 32), 1) if i % 2 else Op(c.ADD, i) for i in range(4093)]
    rows = by_name(*save(tmp_path, [FIRST, *forks, REFUSE, REFUSE]), "--kernel", "6.1")
    assert named(rows, "denied") == set(rows)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "it is empty"),
        (b"\x06\0\0\0\0\0\xff\x7f\n", "its 9 bytes are no multiple of 8"),
        (b'{\n"defaultAction": ,}', "not a JSON profile: line 2"),
        (b"[" * 100000, "not a JSON profile"),
        (b"[]", "defaultAction: missing"),
        ("{ }".encode("utf-16"), "it is UTF-16 text"),
        (b" " * (5 << 20), "larger than the limit of 4 MB"),
        ([ALLOW] * 4097, "has 4097 instructions"),
        ([ALLOW, FIRST], "the last instruction, 1, is not a return"),
        ([FIRST, Op(c.JEQ, 0, 1), ALLOW], "instruction 1 {0x15, 1, 0, 0x0} jumps past the end"),
        ([Op(c.LD_MEM, 2), ALLOW], "instruction 0 may read memory cell 2 before it is set"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_malformed_file(tmp_path, content, message):
    path = tmp_path / "filter"
    path.write_bytes(content) if isinstance(content, bytes) else c.write(path, content)
    assert message in weir("explain", path, status=1).stderr


def test_files_that_cannot_be_used(tmp_path):
    assert "No such file" in weir("explain", tmp_path / "absent", status=1).stderr
    assert "Is a directory" in weir("explain", tmp_path, status=1).stderr
    assert "limit of 32768" in weir("explain", *save(tmp_path, [ALLOW] * 4096) * 8, status=1).stderr


@pytest.mark.parametrize(
    "words",
    [
        "",
        "explain",
        "explain --pid 0",
        "explain --arch z80 f",
        "explain --cap-add FLY f",
        "explain --kernel 6 f",
        "explain --log f",
        "export",
        "export a b",
        "export --format yaml a",
        "export --allow fly a",
        "export --deny EFLY a",
        "run f",
        "run f --",
        "run -- true",
        "run --log f -- true",
    ],
)
def test_wrong_usage(words):
    assert weir(*words.split(), status=2).stderr


@pytest.mark.parametrize("command", ["explain", "export", "run"])
def test_help(command):
    assert weir(command, "--help").stdout.startswith(f"Usage: weir seccomp {command} ")


def state(pid):
    return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0]


def test_a_process_is_read_and_left_as_it_was(tmp_path):
    files = save(
        tmp_path,
        c.for_call(GETPPID, FIRST, ALLOW),
        c.for_call(39, REFUSE),
        c.for_call(102, Op(c.TXA), ALLOW),
    )
    with holding(files[:2]) as child:
        assert explain("--pid", child.pid) == explain(*files[:2])
        child.send_signal(signal.SIGSTOP)
        wait_for("the stop", lambda: state(child.pid) == "T")
        assert explain("--pid", child.pid, files[2]) == explain(*files)
        wait_for("it to be stopped still", lambda: state(child.pid) == "T")
        child.send_signal(signal.SIGCONT)
        child.stdin.close()
        assert child.wait(60) == 0


def test_processes_that_cannot_be_read(tmp_path):
    files = save(tmp_path, [ALLOW])
    with holding() as child:
        assert "has no seccomp filter" in weir("explain", "--pid", child.pid, status=1).stderr
    with holding(files) as child:
        nested = weir("run", *files, "--", WEIR, "seccomp", "explain", "--pid", child.pid, status=1)
        assert "shows no filters to a process that has one" in nested.stderr
    assert "there is no process" in weir("explain", "--pid", 2**31 - 1, status=1).stderr


def test_run_stacks_its_filters(tmp_path):
    files = save(
        tmp_path, c.for_call(GETPPID, REFUSE), c.for_call(GETPPID, Op(c.RET, c.ERRNO | 13))
    )
    under = [WEIR, "seccomp", "run", *files, "--"]
    assert make_calls([(64, GETPPID), (64, 102)], under=under) == ["-13", str(os.getuid())]
    assert by_name(*files)["getppid"]["action"] == "errno EACCES"
    assert (
        weir("run", *files, "--", "sh", "-c", 'echo "$1"; exit 7', "--", "--help", status=7).stdout
        == "--help\n"
    )


def test_run_sets_no_new_privs_only_if_it_must(tmp_path):
    show = [WEIR, "seccomp", "run", *save(tmp_path, [ALLOW]), "--", "cat", "/proc/self/status"]
    for prefix, flag in (([], 0), (["setpriv", "--bounding-set=-sys_admin"], 1)):
        status = subprocess.check_output([*prefix, *show], text=True)
        assert f"NoNewPrivs:\t{flag}\nSeccomp:\t2\n" in status


def test_run_says_why_the_command_cannot_start(tmp_path):
    fine, no_exec, no_more = save(
        tmp_path, [ALLOW], c.for_call(59, Op(c.RET)), c.for_call(317, REFUSE)
    )
    assert "no such program" in weir("run", fine, "--", tmp_path / "absent", status=1).stderr
    assert "denies execve (kill-thread)" in weir("run", no_exec, "--", "true", status=1).stderr
    assert "denies seccomp" in weir("run", no_more, fine, "--", "true", status=1).stderr
    weir("run", fine, no_more, "--", "true")
