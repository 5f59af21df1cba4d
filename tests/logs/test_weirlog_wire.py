"""Version 1 of the wire format, written from the manual, and ends that break it."""

import fcntl
import mmap
import os
import random
import socket
import struct

import pytest
from channels import SHARED_MEMORY, Channel

from lab.net import wait_for

HEADER = struct.Struct("=4sBBHQQQQ")
BATCH, RING, ACK = 1, 2, 3
PAGE, BLOCK, ROOM = 4096, 65536, 65472


@pytest.fixture
def channel(cleanup):
    return Channel(cleanup)


def header(kind, ring=0, lost=0, cursor=(0, 0, 0), version=1):
    return HEADER.pack(b"WLOG", version, kind, ring, lost, *cursor)


def records(*messages):
    return b"".join(struct.pack("=I", len(message)) + message for message in messages)


def connect(channel):
    end = channel.cleanup.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET))
    end.settimeout(60)
    end.connect(str(next(channel.path.glob("*.sock"))))
    return end


def accept(channel, flags):
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as listener:
        listener.bind(str(channel.path / "own.sock"))
        listener.listen()
        writer = channel.writer(flags)
        end = channel.cleanup.enter_context(listener.accept()[0])
    end.settimeout(60)
    return writer, end


class Ring:
    def __init__(self, channel, size=PAGE + 4 * BLOCK, seals=fcntl.F_SEAL_SHRINK):
        self.fd = os.memfd_create("test", os.MFD_ALLOW_SEALING)
        channel.cleanup.callback(os.close, self.fd)
        os.ftruncate(self.fd, size)
        fcntl.fcntl(self.fd, fcntl.F_ADD_SEALS, seals)

    def fill(self, number, first, count, data, size=None):
        fill = count << 32 | (len(data) if size is None else size)
        block = struct.pack("=QQQ40x", number, first, fill) + data
        os.pwrite(self.fd, block, PAGE + number % 4 * BLOCK)
        os.pwrite(self.fd, struct.pack("=Q", number), 0)
        return self

    def send(self, end, ring=1, cursor=(0, 0, 0)):
        socket.send_fds(end, [header(RING, ring, cursor=cursor)], [self.fd])


def test_a_writer_in_another_language_is_understood(channel):
    reader = channel.reader()
    end = connect(channel)
    end.send(b"WLOG\1\1" + bytes(34) + records(b"one", b"", b"two"))
    end.send(header(200) + b"a type of a later version")
    end.send(header(BATCH, 7, lost=5, cursor=(1, 2, 3)) + records(b"three"))
    assert reader.take(4) == [b"one", b"", b"two", b"three"]
    assert end.recv(100) == header(ACK, 7, cursor=(1, 2, 3))
    assert reader.count("lost") == 5


def test_a_ring_from_another_language_is_understood(channel):
    reader = channel.reader()
    end, ring = connect(channel), Ring(channel)
    ring.fill(0, 0, 1, records(b"one")).send(end)
    assert reader.read() == b"one"
    assert end.recv(100) == header(ACK, 1, cursor=(7, 1, 0))
    for number in range(1, 7):
        ring.fill(number, number, 1, records(b"%d" % number))
    end.send(header(BATCH))
    assert reader.take(4) == [b"3", b"4", b"5", b"6"]
    assert reader.count("lost") == 2


def test_the_library_sends_what_the_manual_says(channel):
    writer, end = accept(channel, 0)
    writer.write(b"one")
    assert end.recv(BLOCK) == header(BATCH, 1, cursor=(7, 1, 0)) + records(b"one")
    end.send(header(ACK, 1, cursor=(7, 1, 0)))
    writer.flush()


def test_the_library_s_memory_is_as_the_manual_says_and_no_reader_can_change_it(channel):
    writer, end = accept(channel, SHARED_MEMORY)
    writer.write(b"one")
    packet, (fd,), *_ = socket.recv_fds(end, BLOCK, 1)
    channel.cleanup.callback(os.close, fd)
    assert (packet, os.fstat(fd).st_size) == (header(RING, 1), PAGE + 64 * BLOCK)
    assert os.pread(fd, 71, PAGE) == struct.pack("=QQQ40x", 0, 0, 1 << 32 | 7) + records(b"one")
    for change in (
        lambda: mmap.mmap(fd, 0),
        lambda: os.write(fd, b"x"),
        lambda: os.truncate(fd, 0),
    ):
        with pytest.raises(PermissionError):
            change()


@pytest.mark.parametrize(
    "ack",
    [b"x", header(BATCH, 1), header(ACK, 2), header(ACK, 1, cursor=(1 << 50, 1, 0))],
    ids=["short", "type", "ring", "position"],
)
def test_a_writer_hangs_up_on_a_wrong_ack_and_keeps_the_message(channel, ack):
    writer, end = accept(channel, 0)
    writer.write(b"one")
    end.recv(BLOCK)
    end.send(ack)
    assert end.recv(BLOCK) == b""
    assert channel.reader().read() == b"one"


GOOD = records(b"bad")
FAULTS = {
    "short": lambda channel, end: end.send(b"WLOG"),
    "plain text": lambda channel, end: end.send(b"Failed password for root " * 3),
    "version": lambda channel, end: end.send(header(BATCH, version=2) + GOOD),
    "cut record": lambda channel, end: end.send(header(BATCH) + GOOD + GOOD[:-1]),
    "long record": lambda channel, end: end.send(header(BATCH) + records(bytes(40_000))),
    "long packet": lambda channel, end: end.send(header(BATCH) + bytes(ROOM + 4)),
    "no memory": lambda channel, end: end.send(header(RING, 1)),
    "unsealed": lambda channel, end: Ring(channel, seals=0).fill(0, 0, 1, GOOD).send(end),
    "empty memory": lambda channel, end: Ring(channel, 0).send(end),
    "huge memory": lambda channel, end: Ring(channel, PAGE + (BLOCK << 20)).send(end),
    "ring number": lambda channel, end: Ring(channel).send(end, ring=2),
    "cursor ahead": lambda channel, end: Ring(channel).send(end, cursor=(BLOCK, 0, 0)),
    "cursor beyond": lambda channel, end: Ring(channel).send(end, cursor=(BLOCK - 1, 0, 0)),
    "overfull": lambda channel, end: Ring(channel).fill(0, 0, 1, GOOD, 1 << 31).send(end),
    "cut in memory": lambda channel, end: Ring(channel).fill(0, 0, 1, GOOD, 5).send(end),
    "last head": lambda channel, end: Ring(channel).fill(2**64 - 1, 0, 1, GOOD).send(end),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_broken_writer_is_cut_off_and_the_others_go_on(channel, fault):
    reader, writer = channel.reader(), channel.writer()
    FAULTS[fault](channel, connect(channel))
    assert reader.drain() == []
    writer.write(b"good")
    assert reader.read() == b"good"
    assert (reader.count("malformed"), reader.count("writers")) == (1, 1)


@pytest.mark.parametrize("rounds", [150, pytest.param(900, marks=pytest.mark.full)])
def test_memory_that_changes_at_random_harms_no_reader(channel, rounds):
    tail, rng = channel.tail(), random.Random(rounds)
    edges = [0, 1, 3, 4, 5, ROOM - 1, ROOM, ROOM + 1, BLOCK, 2**31, 2**32 - 1, 2**48, 2**64 - 1]
    fields = [0] + [PAGE + block * BLOCK + at for block in range(4) for at in (0, 8, 16, 64, 71)]
    for _ in range(rounds):
        with connect(channel) as end:
            ring = Ring(channel)
            for number in range(rng.randrange(6)):
                ring.fill(number, 2 * number, 2, records(b"one", b"two"))
            ring.send(end)
            for _ in range(rng.randrange(8)):
                os.pwrite(ring.fd, struct.pack("=Q", rng.choice(edges)), rng.choice(fields))
    assert channel.run("send", "still there").returncode == 0
    wait_for("the rings to be given up", lambda: "memfd:test" not in maps_of(tail.process.pid))
    assert "still there" in tail.end()


def maps_of(pid):
    with open(f"/proc/{pid}/maps") as maps:
        return maps.read()
