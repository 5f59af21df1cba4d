"""libweirlog's API through ctypes, and `weir log` on a channel of the test's own."""

import ctypes
import json
import os
import subprocess
import tempfile
from pathlib import Path

from lab import ROOT
from lab.net import stop, wait_for
from lab.node import SANITIZED

SHARED_MEMORY, WAIT = 1, 2
SMALL = 256 << 10
MAX_MESSAGE = 32768
COUNTERS = ["received", "lost", "writers", "refused", "malformed"]

library = ctypes.CDLL(str(ROOT / "build/libweirlog.so"))
library.weirlog_lost.restype = library.weirlog_reader_count.restype = ctypes.c_uint64


class Message(ctypes.Structure):
    _fields_ = (
        ("text", ctypes.c_void_p),
        ("length", ctypes.c_size_t),
        ("pid", ctypes.c_int),
        ("uid", ctypes.c_uint),
        ("more", ctypes.c_int),
    )


def checked(result):
    if result < 0:
        raise OSError(-result, os.strerror(-result))
    return result


class Writer:
    def __init__(self, path, flags, size):
        self.handle = ctypes.c_void_p()
        size = ctypes.c_size_t(size)
        checked(library.weirlog_open(ctypes.byref(self.handle), bytes(path), flags, size))

    def write(self, *messages):
        for message in messages:
            checked(library.weirlog_write(self.handle, message, ctypes.c_size_t(len(message))))

    def flush(self, milliseconds=60_000):
        checked(library.weirlog_flush(self.handle, milliseconds))

    @property
    def lost(self):
        return library.weirlog_lost(self.handle)

    def close(self):
        library.weirlog_close(self.handle)
        self.handle = None


class Reader:
    def __init__(self, path, name):
        self.handle = ctypes.c_void_p()
        checked(library.weirlog_listen(ctypes.byref(self.handle), bytes(path), name, -1))

    def read(self, milliseconds=60_000):
        message = ctypes.POINTER(Message)()
        if not checked(library.weirlog_read(self.handle, ctypes.byref(message), milliseconds)):
            return None
        return ctypes.string_at(message.contents.text, message.contents.length)

    def take(self, count):
        return [self.read() for _ in range(count)]

    def drain(self):
        return list(iter(lambda: self.read(0), None))

    def count(self, name):
        return library.weirlog_reader_count(self.handle, COUNTERS.index(name))

    def close(self):
        library.weirlog_reader_close(self.handle)
        self.handle = None


class Tail:
    def __init__(self, channel, words, user):
        before = set(channel.path.iterdir())
        self.output = os.memfd_create("tail")
        channel.cleanup.callback(os.close, self.output)
        command = channel.command("tail", "--json", *words, user=user)
        self.process = subprocess.Popen(command, stdout=self.output)
        channel.cleanup.callback(stop, self.process)

        def suffixes():
            return [path.suffix for path in set(channel.path.iterdir()) - before]

        wait_for("the reader's socket, without its draft", lambda: suffixes() == [".sock"])

    def records(self):
        text = os.pread(self.output, os.fstat(self.output).st_size, 0)
        return json.loads(b"[" + b",".join(text.split(b"\n")[:-1]) + b"]")

    def end(self):
        self.process.terminate()
        assert self.process.wait(60) == 0
        records = self.records()
        self.lost = sum(record.get("lost", 0) for record in records)
        return [record["message"] for record in records if "message" in record]


def as_user(user):
    """The start of a command that runs as (uid, gid, other gids...)."""
    uid, gid, *others = user
    groups = f"--groups={','.join(map(str, others))}" if others else "--clear-groups"
    return ["setpriv", f"--reuid={uid}", f"--regid={gid}", groups]


class Channel:
    def __init__(self, cleanup, path=None):
        self.cleanup = cleanup
        self.path = path
        if not path:
            self.path = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="weir-")))
            self.path.chmod(0o755)

    def writer(self, flags=0, size=0):
        writer = Writer(self.path, flags, size)
        self.cleanup.callback(writer.close)
        return writer

    def reader(self, name=None):
        reader = Reader(self.path, name)
        self.cleanup.callback(reader.close)
        return reader

    def command(self, verb, *words, user=None):
        start = [*as_user(user), ROOT / "build/weir"] if user else [SANITIZED]
        return [*start, "log", verb, "--channel", self.path, *map(str, words)]

    def tail(self, *words, user=None):
        return Tail(self, words, user)

    def run(self, verb, *words, stdin=b"", user=None):
        patience = ["--timeout", "1m"] * (verb == "send")
        command = self.command(verb, *patience, *words, user=user)
        return subprocess.run(command, input=stdin, capture_output=True, timeout=120)
