"""libweirlog as applications and readers use it, over the socket and over shared memory."""

import errno
import glob
import os
import random
import re
import select
import shutil
import signal
import subprocess
import threading
from collections import defaultdict

import pytest
from channels import MAX_MESSAGE, SHARED_MEMORY, SMALL, WAIT, Channel, library

from lab import ROOT, WEIR, vm
from lab.net import stop, wait_for

WRITER = ROOT / "build/tests/logs/writer"


@pytest.fixture(params=[0, SHARED_MEMORY], ids=["socket", "memory"])
def mode(request):
    return request.param


@pytest.fixture
def channel(cleanup):
    return Channel(cleanup)


def numbered(count, size=1000):
    return [b"%*d" % (size, number) for number in range(count)]


def application(channel, flags, scene, threads, count, size=0):
    # GCC 12's AddressSanitizer can leave the child of a fork with its allocator locked.
    program = WRITER if scene in ("children", "daemon") else f"{WRITER}.sanitized"
    words = [program, channel.path, flags, size, scene, threads, count]
    process = subprocess.Popen(list(map(str, words)), stdout=subprocess.PIPE)
    channel.cleanup.callback(stop, process)
    return process


def by_thread(messages):
    """The numbers that each thread of the test application sent, with each filling checked."""
    threads = defaultdict(list)
    for message in messages:
        thread, digits, filling = message.split(" ")
        number = int(digits)
        assert filling == chr(ord("a") + number % 26) * (number % 200)
        threads[thread].append(number)
    return list(threads.values())


def test_each_reader_gets_each_message_of_each_thread_in_order(channel, mode):
    tails = [channel.tail(), channel.tail()]
    writers = [application(channel, mode | WAIT, "together", 3, 5000, SMALL) for _ in range(2)]
    assert [writer.communicate(timeout=120)[0] for writer in writers] == [b"0\n"] * 2
    for tail in tails:
        assert by_thread(tail.end()) == [list(range(5000))] * 6
        assert tail.lost == 0


def test_a_reader_that_is_overtaken_gets_no_torn_message_and_counts_the_rest(channel, mode):
    tail = channel.tail()
    writer = application(channel, mode, "together", 2, 300_000, SMALL)
    writer.communicate(timeout=120)
    threads = by_thread(tail.end())
    assert writer.returncode == 0
    assert all(numbers == sorted(set(numbers)) and numbers[-1] == 299_999 for numbers in threads)
    assert tail.lost == 600_000 - sum(map(len, threads)) > 0


def test_any_bytes_of_any_size_arrive_whole(channel, mode):
    rng = random.Random(5)
    sizes = [0, MAX_MESSAGE, MAX_MESSAGE, 32696, 0, 0]
    sizes += [min(int(rng.expovariate(1 / 3000)), MAX_MESSAGE) for _ in range(500)]
    messages = [rng.randbytes(size) for size in sizes]
    reader, writer = channel.reader(), channel.writer(mode)
    writer.write(*messages)
    assert reader.take(len(messages)) == messages


def test_a_lone_message_needs_no_flush_and_wakes_a_poll(channel, mode):
    reader, writer = channel.reader(), channel.writer(mode)
    fd = library.weirlog_reader_fd(reader.handle)
    rng = random.Random(1)
    for message in numbered(100, 1):
        assert reader.drain() == []
        # Each phase of the sending thread's way to sleep is hit by some pause.
        select.select([], [], [], rng.uniform(0, 0.003))
        writer.write(message)
        while not (got := reader.read(0)):
            assert select.select([fd], [], [], 60)[0]
        assert got == message


def test_a_message_too_long_is_refused_and_counted_at_both_ends(channel, mode):
    reader, writer = channel.reader(), channel.writer(mode)
    with pytest.raises(OSError, match="too long"):
        writer.write(b"x" * (MAX_MESSAGE + 1))
    writer.write(b"next")
    assert (reader.read(), reader.count("lost"), writer.lost) == (b"next", 1, 1)


def test_a_stalled_reader_holds_up_nobody_and_both_ends_agree_on_its_loss(channel, mode):
    stalled, other, writer = channel.reader(), channel.reader(), channel.writer(mode, SMALL)
    messages = numbered(5000)
    for start in range(0, 5000, 100):
        writer.write(*messages[start : start + 100])
        assert other.take(100) == messages[start : start + 100]
    with pytest.raises(TimeoutError):
        writer.flush(0)
    lost = writer.lost
    got = list(iter(stalled.read, messages[-1]))
    writer.flush()
    assert got == sorted(set(got))
    assert stalled.count("lost") == lost == writer.lost == 4999 - len(got) > 0
    assert other.count("lost") == 0


def test_a_stalled_reader_learns_its_loss_even_after_the_writer_has_gone(channel, mode):
    reader, writer = channel.reader(), channel.writer(mode)
    writer.write(*numbered(10_000))
    writer.close()
    assert len(reader.drain()) + reader.count("lost") == 10_000
    assert (reader.count("lost") > 0, reader.count("writers")) == (True, 0)


def test_a_waiting_writer_goes_on_when_its_reader_dies(channel, mode):
    tail, writer = channel.tail(), channel.writer(mode | WAIT, SMALL)
    tail.process.send_signal(signal.SIGSTOP)
    thread = threading.Thread(target=writer.write, args=numbered(1000))
    thread.start()
    thread.join(0.1)
    waited = thread.is_alive()
    tail.process.kill()
    thread.join()
    assert waited
    successor = channel.reader()
    got = list(iter(successor.read, numbered(1000)[-1]))
    assert successor.count("lost") == writer.lost == 999 - len(got) > 0
    assert len(list(channel.path.iterdir())) == 1


def test_messages_wait_for_a_channel_and_a_reader_that_come_later(cleanup, tmp_path, mode):
    channel = Channel(cleanup, tmp_path / ("longer-than-a-socket's-address" * 5))
    writer = channel.writer(mode)
    writer.write(b"early")
    with pytest.raises(FileNotFoundError):
        writer.flush(0)
    channel.path.mkdir()
    assert channel.reader().read() == b"early"


def test_a_reader_gets_what_is_written_from_when_it_joins(channel, mode):
    first, writer = channel.reader(), channel.writer(mode)
    for message in numbered(40, 1):
        late = channel.reader()
        writer.write(message)
        assert first.read() == late.read() == message
        writer.flush()
        late.close()
    assert writer.lost == 0


def test_a_reader_that_returns_under_its_name_goes_on_where_it_stopped(channel, mode):
    reader, other, writer = channel.reader(b"jails"), channel.reader(), channel.writer(mode)
    writer.write(b"1")
    assert reader.read() == other.read() == b"1"
    writer.write(b"2")
    assert other.read() == b"2"
    reader.close()
    writer.write(b"3")
    assert other.read() == b"3"
    assert channel.reader(b"jails").take(2) == [b"2", b"3"]
    assert writer.lost == 0


@pytest.mark.full
def test_messages_that_wait_too_long_are_dropped_and_counted(channel, mode):
    writer = channel.writer(mode)
    writer.write(b"old", b"old")
    wait_for("the writer to give up", lambda: writer.lost == 2)
    reader = channel.reader()
    writer.write(b"new")
    assert (reader.read(), reader.count("lost")) == (b"new", 2)


def test_more_threads_than_rings_may_come_and_go(channel, mode):
    tail = channel.tail()
    assert application(channel, mode, "in-turn", 1100, 2).communicate(timeout=120)[0] == b"0\n"
    assert by_thread(tail.end()) == [[0, 1]] * 1100


def test_forked_children_write_for_themselves_and_repeat_nothing(channel, mode):
    tail = channel.tail()
    assert application(channel, mode, "children", 3, 1000).communicate(timeout=120)[0] == b"0\n"
    assert by_thread(tail.end()) == [list(range(1000))] * 7
    assert all(each["message"].startswith(f"{each['pid']}.") for each in tail.records())


@pytest.mark.parametrize("scene", ["exit", "daemon"])
def test_a_program_need_not_close_its_writer(channel, mode, scene):
    reader = channel.reader()
    application(channel, mode, scene, 1, 50).communicate(timeout=120)
    assert by_thread(map(bytes.decode, reader.drain())) == [list(range(50))] * 2


def test_shared_memory_outlives_a_writer_that_is_killed(channel):
    reader = channel.reader()
    application(channel, SHARED_MEMORY, "killed", 1, 2000).communicate(timeout=120)
    assert by_thread(map(bytes.decode, reader.drain())) == [list(range(2000))]


def test_closing_leaves_no_thread_descriptor_or_mapping(channel, mode):
    def held():
        with open("/proc/self/maps") as maps:
            rings = [line for line in maps if "memfd:weirlog" in line]
        return {*rings, *glob.glob("/proc/self/fd/*"), *glob.glob("/proc/self/task/*")}

    # What earlier tests have left may go at any time.
    before = held()
    reader, writer = channel.reader(), channel.writer(mode)
    writer.write(b"x")
    assert reader.read() == b"x"
    writer.close()
    reader.close()
    wait_for("the thread to end", lambda: held() <= before)
    assert list(channel.path.iterdir()) == []


@pytest.mark.full
def test_both_transports_on_the_oldest_kernel(tmp_path):
    script = """
        weir log tail --channel /tmp --count 40000 | wc -l &
        until ls /tmp | grep -q sock; do sleep 0.1; done
        writer /tmp 2 262144 together 2 10000
        writer /tmp 3 262144 together 2 10000
        wait
    """
    assert "40000" in vm.run(tmp_path, script, [WEIR, WRITER]).split()


def test_wrong_arguments_are_refused(channel):
    channel.reader(b"taken")
    for call, code in [
        (lambda: channel.writer(4), errno.EINVAL),
        (lambda: channel.writer(0, SMALL - 1), errno.EINVAL),
        (lambda: channel.writer(0, 1 << 40), errno.EINVAL),
        (lambda: channel.reader(b"../up"), errno.EINVAL),
        (lambda: channel.reader(b"taken"), errno.EADDRINUSE),
    ]:
        with pytest.raises(OSError, match=os.strerror(code)):
            call()


def test_the_library_needs_only_libc_and_exports_only_its_header():
    shared = ROOT / "build/libweirlog.so"
    dynamic = subprocess.check_output(["readelf", "-d", shared], text=True)
    assert re.findall(r"\[(.*)\]", dynamic) == ["libc.so.6", "libweirlog.so.1"]
    symbols = subprocess.check_output(["nm", "-D", "--defined-only", shared], text=True)
    declared = re.findall(r"(weirlog_\w+)\(", (ROOT / "build/include/weirlog.h").read_text())
    assert set(re.findall(r" T (\S+)", symbols)) == {f"{name}@@WEIRLOG_1" for name in declared}


def test_the_manual_s_example_builds_with_pkg_config(channel, tmp_path):
    example = re.search(
        r"```c\n(.*?)```", (ROOT / "docs/reference/libweirlog.md").read_text(), re.S
    )[1]
    (tmp_path / "main.c").write_text(example.replace("NULL", f'"{channel.path}"'))
    shutil.copytree(ROOT / "build/include", tmp_path / "include")
    places = [f"--define-variable=prefix={tmp_path}", f"--define-variable=libdir={ROOT}/build"]
    query = ["pkg-config", *places, "--cflags", "--libs", ROOT / "build/weirlog.pc"]
    flags = subprocess.check_output(query, text=True).split()
    strict = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror"]
    subprocess.run(["cc", *strict, "main.c", *flags], cwd=tmp_path, check=True)
    reader = channel.reader()
    subprocess.run([tmp_path / "a.out"], env={"LD_LIBRARY_PATH": ROOT / "build"}, check=True)
    assert reader.drain() == [b"login failed from 192.0.2.7"]
