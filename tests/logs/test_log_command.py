"""`weir log send` and `tail`, and who may use a channel."""

import os
import subprocess

import pytest
from channels import MAX_MESSAGE, Channel

from lab.net import stop, wait_for

WRITERS, READERS, USER, OTHER = 61001, 61002, 61003, 61004


@pytest.fixture
def channel(cleanup):
    return Channel(cleanup)


@pytest.mark.parametrize("way", [[], ["--shared-memory"]], ids=["socket", "memory"])
def test_a_pipe_is_sent_line_by_line(channel, way):
    tail = channel.tail()
    lines = [f"line {number} {'x' * 500}" for number in range(12_000)]
    text = "\ufeff" + "\r\n".join(lines)
    assert channel.run("send", "--wait", *way, stdin=text.encode()).returncode == 0
    assert tail.end() == lines


def test_lines_too_long_are_refused_and_reported(channel):
    tail = channel.tail()
    text = b"first\n" + b"x" * (MAX_MESSAGE + 1) + b"\n" + b"y" * 1_000_000 + b"\nlast\n"
    done = channel.run("send", stdin=text)
    assert (done.returncode, b"messages lost: 2 " in done.stderr) == (1, True)
    assert (tail.end(), tail.lost) == (["first", "last"], 2)


def test_sending_to_nobody_fails(channel):
    done = channel.run("send", "--timeout", "0", "hello")
    assert (done.returncode, b"no reader listens" in done.stderr) == (1, True)


def test_tail_prints_each_message_as_one_harmless_line(channel, cleanup):
    tail = subprocess.Popen(channel.command("tail", "--count", 2), stdout=subprocess.PIPE)
    cleanup.callback(stop, tail)
    wait_for("the socket", lambda: list(channel.path.glob("*.sock")))
    channel.writer().write(b"a\x1b[2Jb\nc\0d\n", "é".encode(), b"one too many")
    assert tail.communicate()[0].decode() == "a?[2Jb?c?d\né\n"
    assert (tail.returncode, list(channel.path.iterdir())) == (0, [])


@pytest.mark.parametrize(
    "words", ["tail --count 0", "tail extra", "tail --writers no-such-group", "send --timeout x"]
)
def test_wrong_usage(channel, words):
    assert channel.run(*words.split()).returncode == 2


def test_only_the_writers_group_may_write(channel):
    tail = channel.tail("--writers", WRITERS, "--name", "own")
    assert channel.run("send", "primary", user=(USER, WRITERS)).returncode == 0
    assert channel.run("send", "also", user=(USER, USER, OTHER, WRITERS)).returncode == 0
    done = channel.run("send", "--timeout", "0", "by mode", user=(USER, USER))
    assert (done.returncode, b"may not write" in done.stderr) == (1, True)
    (channel.path / "own.sock").chmod(0o666)
    assert channel.run("send", "--timeout", "0.2", "by peer", user=(USER, USER, OTHER)).returncode
    assert channel.run("send", "root").returncode == 0
    assert tail.end() == ["primary", "also", "root"]
    assert [record["uid"] for record in tail.records()] == [USER, USER, 0]


def test_only_those_may_read_for_whom_the_folder_is_meant(channel):
    done = channel.run("tail", user=(USER, USER))
    assert (done.returncode, b"may not read" in done.stderr) == (1, True)
    os.chown(channel.path, 0, READERS)
    channel.path.chmod(0o1777)
    member, stranger = channel.tail(user=(USER, USER, READERS)), channel.tail(user=(OTHER, OTHER))
    assert channel.run("send", "secret").returncode == 0
    assert (member.end(), stranger.end()) == (["secret"], [])
