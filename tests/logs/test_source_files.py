"""Log files, as servers write them and logrotate turns them over."""

import gzip
import os
import random
import shutil
import signal
import struct
import zlib

import pytest
from listening import MAX_LINE, daemon_fixture, failure, lines  # noqa: F401

from lab.jails import append
from lab.net import wait_for


@pytest.fixture
def log(tmp_path):
    (tmp_path / "logs").mkdir(mode=0o700)
    path = tmp_path / "logs/auth.log"
    path.touch(0o600)
    return path


def test_a_renamed_log_is_read_beside_its_successor(daemon, log):
    daemon.set_jails(a={"files": log, "maxretry": 2}).start()
    with open(log, "ab", buffering=0) as old:
        log.rename(f"{log}.1")
        append(log, lines(1))
        wait_for("the new file", lambda: daemon.counters()["failures"] == 1)
        old.write(lines(1))
    daemon.expect(1)
    assert daemon.counters()["failures"] == 2


@pytest.mark.parametrize("glob", ["", "*"], ids=["name", "glob"])
def test_no_way_of_rotating_loses_or_repeats_a_line(daemon, log, glob):
    def rename(name):
        log.rename(name)
        log.touch()

    def copy_and_truncate(name):
        shutil.copy(log, name)
        os.truncate(log, 0)

    def restart():
        daemon.start()

    daemon.set_jails(a={"files": f"{log}{glob}"}).start()
    count = 0
    for pause, resume in [(daemon.freeze, daemon.thaw), (daemon.stop, restart)]:
        for rotate in (rename, copy_and_truncate):
            append(log, lines(count))
            wait_for("the first line", lambda first=count: first in daemon.numbers())
            pause()
            append(log, lines(count + 1))
            rotate(f"{log}.{count}")
            # The new file outgrows the old position, so its size gives nothing away.
            append(log, lines(*range(count + 2, count + 20)))
            resume()
            count += 20
            wait_for("every line", lambda all=count: len(daemon.numbers()) == all, 30)
    append(log, lines(count))
    wait_for("the last line", lambda: count in daemon.numbers())
    assert sorted(daemon.numbers()) == list(range(count + 1))
    assert daemon.counters()["already_banned"] == 0


def look_at_all_files(daemon, log, number):
    """A write to each file makes it due, and the newest is read last."""
    daemon.freeze()
    for path in log.parent.iterdir():
        os.truncate(path, path.stat().st_size)
    log.with_name(f"{log.name}.new{number}").write_bytes(lines(number))
    daemon.thaw()


def test_a_copy_is_not_read_again_and_nor_is_an_archive(daemon, log):
    daemon.set_jails(a={"files": f"{log}*"}).start()
    append(log, lines(1))
    daemon.expect(1)
    shutil.copy(log, f"{log}.1")
    log.with_name("auth.log.2.gz").write_bytes(gzip.compress(b"\n" + lines(9), 0))
    wait_for("the copy", lambda: daemon.source("files")["followed"] == 2)
    append(log, lines(2))
    daemon.expect(1, 2)
    look_at_all_files(daemon, log, 3)
    daemon.expect(1, 2, 3)
    os.truncate(log, 0)
    look_at_all_files(daemon, log, 4)
    daemon.expect(1, 2, 3, 4)


def test_a_copy_of_a_short_log_is_not_read_though_the_log_has_grown(daemon, log):
    daemon.set_jails(a={"files": f"{log}*"}).start()
    append(log, copied := lines(1))
    append(log, lines(2))
    daemon.expect(1, 2)
    log.with_name("auth.log.1").write_bytes(copied)
    look_at_all_files(daemon, log, 3)
    daemon.expect(1, 2, 3)


def test_a_copy_that_had_nothing_left_to_read_keeps_its_position(daemon, log):
    daemon.set_jails(a={"files": f"{log}*"}).start()
    append(log, lines(1))
    daemon.expect(1)
    # Out of the watched folder's events, so that the truncation is noticed before the copy.
    copy = log.parent.with_name("copy")
    log.with_name("auth.log.1").symlink_to(copy)
    append(log, lines(2))
    daemon.expect(1, 2)
    daemon.freeze()
    shutil.copy(log, copy)
    log.write_bytes(lines(3))
    daemon.thaw()
    daemon.expect(1, 2, 3)
    daemon.stop()
    daemon.start()
    append(copy, lines(4))
    daemon.expect(1, 2, 3, 4)
    assert daemon.counters()["failures"] == 1


def test_a_log_that_is_replaced_by_an_edited_copy_is_not_read_again(daemon, log):
    history = b"noise\n" * 200 + lines(1, age=7200) + lines(2)
    log.write_bytes(history + b"secret\n")
    daemon.set_jails(a={"files": log}).start().expect(2)
    before = daemon.source("files")["bytes"]
    log.with_name("edited").write_bytes(history)
    log.with_name("edited").rename(log)
    wait_for("the copy to be read", lambda: daemon.source("files")["bytes"] > before)
    append(log, lines(3))
    daemon.expect(2, 3)
    assert daemon.counters()["failures"] == 2


def history(noise):
    """Failure 1 is too old to count. Were 2 counted again, it would show as already banned."""
    return b"noise\n" * noise + lines(1, age=7200) + lines(2, age=90) + lines(3, age=80)


def read_anew(daemon, log, change):
    """Change a log that was read to its end, and check that only a new line counts after that."""
    daemon.expect(2, 3)
    before = daemon.source("files")["bytes"]
    change()
    wait_for("the change to be read", lambda: daemon.source("files")["bytes"] > before)
    append(log, lines(4))
    wait_for("the new line", lambda: 4 in daemon.numbers())
    assert daemon.numbers() == [2, 3, 4]


@pytest.mark.parametrize("noise", [300, 7], ids=["same-start", "trimmed"])
def test_a_log_that_is_rewritten_in_place_bans_nobody_again(daemon, log, noise):
    def rewrite():
        os.truncate(log, 0)
        wait_for("the truncation", lambda: daemon.source("files")["truncations"])
        log.write_bytes(text[6 * (300 - noise) :])

    log.write_bytes(text := history(300))
    daemon.set_jails(a={"files": log}).start()
    read_anew(daemon, log, rewrite)
    # With another start only the date tells, and a line of the last failure's second may be new.
    assert daemon.counters()["failures"] == 3 + (noise != 300)


def test_a_log_that_is_replaced_by_its_end_bans_nobody_again(daemon, log):
    def replace():
        log.with_name("end").write_bytes(text[60:])
        log.with_name("end").rename(log)

    log.write_bytes(text := history(10))
    daemon.set_jails(a={"files": log}).start()
    read_anew(daemon, log, replace)
    assert daemon.counters()["failures"] == 4


def test_copies_under_the_glob_ban_nobody(daemon, log):
    def copy():
        shutil.copy(log, log.with_name("backup.log"))
        log.with_name("unpacked.log").write_bytes(lines(8, age=86400) + lines(9, age=3600))
        wait_for("the copies", lambda: daemon.counters()["lines"] == 305)

    log.write_bytes(history(300))
    daemon.set_jails(a={"files": log.with_name("*.log")}).start()
    read_anew(daemon, log, copy)
    assert daemon.counters()["failures"] == 3


def test_copytruncate_to_any_name_under_the_glob_loses_and_repeats_nothing(daemon, log):
    log.write_bytes(history(300))
    daemon.set_jails(a={"files": log.with_name("*.log")}).start().expect(2, 3)
    daemon.freeze()
    append(log, lines(4))
    shutil.copy(log, log.with_name("auth.1.log"))
    os.truncate(log, 0)
    daemon.thaw()
    daemon.expect(2, 3, 4)


def test_a_log_with_a_wrong_time_zone_bans_right_after_a_rotation(daemon, log):
    daemon.set_jails(a={"files": log}).start()
    append(log, lines(1, age=7200))
    daemon.expect(1)
    log.rename(f"{log}.1")
    log.write_bytes(lines(2, age=7200))
    daemon.expect(1, 2)


def test_a_new_log_with_a_wrong_time_zone_soon_bans(daemon, log):
    def banned():
        append(new, lines(1, age=7200))
        return daemon.numbers()

    new = log.with_name("new.log")
    daemon.set_jails(a={"files": new}).start()
    assert wait_for("a ban", banned) == [1]
    assert daemon.counters()["too_old"]


def test_a_writer_may_keep_its_offset_when_its_log_is_truncated(daemon, log):
    daemon.set_jails(a={"files": log}).start()
    with open(log, "wb", buffering=0) as file:
        file.write(b"noise\n" * 100_000 + lines(1))
        daemon.expect(1)
        os.truncate(log, 0)
        file.write(lines(2))
    daemon.expect(1, 2)
    assert (daemon.counters()["too_long"], daemon.source("files")["truncations"]) == (0, 1)


def test_an_empty_log_that_is_filled_and_renamed_while_weir_is_off(daemon, log):
    other = log.with_name("other.log")
    other.write_bytes(lines(1))
    daemon.set_jails(a={"files": [log, other]}).start()
    daemon.expect(1)
    daemon.stop()
    append(log, lines(2))
    log.rename(f"{log}-20251225")
    append(log, lines(3))
    daemon.start().expect(1, 2, 3)


def test_globs_find_files_that_come_later_and_each_jail_reads_a_file_once(daemon, log):
    folder = log.parent
    pattern = f"{folder}/*/access.log"
    (folder / "link").symlink_to(log)
    os.mkfifo(folder / "pipe")
    daemon.set_jails(a={"files": [log, f"{folder}/*", pattern]}, b={"files": pattern}).start()
    assert daemon.source("files")["problems"] == {pattern: "no such file yet"}
    append(log, lines(1))
    daemon.expect(1)
    (folder / "site").mkdir()
    append(folder / "site/access.log", lines(2))
    daemon.expect(1, 2)
    daemon.expect(2, jail="b")
    assert daemon.source("files")["problems"] == {}


def test_lines_are_whole_however_they_are_written(daemon, log):
    rng = random.Random(7)
    parts, expected = [b"\xef\xbb\xbf"], []
    for number in range(300):
        size = rng.choice([0] * 20 + [MAX_LINE, MAX_LINE + 1, 300_000])
        text = failure(number).encode().rjust(size, b"\xff")
        parts.append(text + rng.choice([b"\n", b"\r\n", b"\n\n"]))
        expected += [number] * (size <= MAX_LINE)
    data = b"".join(parts) + lines(300)
    daemon.set_jails(a={"files": log}).start()
    with open(log, "ab", buffering=0) as file:
        while file.tell() < len(data):
            file.write(data[file.tell() :][: rng.choice([3, 500, 40_000])])
    daemon.expect(*expected, 300)
    assert daemon.counters()["too_long"] == 300 - len(expected) > 0


def test_half_a_line_waits_for_its_end_even_over_a_restart(daemon, log):
    log.write_bytes(lines(1) + lines(25)[:-2])
    daemon.set_jails(a={"files": log}).start().expect(1)
    daemon.stop()
    daemon.start()
    append(log, b"5\n")
    daemon.expect(1, 25)


def test_old_lines_count_at_their_own_time_and_new_ones_now(daemon, log):
    log.write_bytes(lines(1, age=7200) + lines(2))
    daemon.set_jails(a={"files": log}).start().expect(2)
    append(log, lines(3, age=7200))
    daemon.expect(2, 3)
    daemon.stop()
    log.write_bytes(lines(4, age=3600) + lines(5))
    daemon.start().expect(2, 3, 5)


def test_lines_without_a_date_count_after_a_restart_but_not_at_the_first_start(daemon, log):
    log.write_text(f"{failure(1)}\n")
    daemon.set_jails(a={"files": log}).start()
    append(log, f"{failure(2)}\n".encode())
    daemon.expect(2)
    daemon.stop()
    append(log, f"{failure(3)}\n".encode())
    log.rename(f"{log}.1")
    log.write_text(f"{failure(4)}\n")
    daemon.start().expect(2, 3, 4)


def test_lines_without_a_date_do_not_count_from_while_the_jail_was_disabled(daemon, log):
    other = {"files": log.with_name("other.log")}
    daemon.set_jails(a={"files": log}, b=other).start()
    append(log, lines(1))
    daemon.expect(1)
    daemon.set_jails(a={"files": log, "enabled": False}, b=other).weir("reload")
    append(log, f"{failure(2)}\n".encode() + lines(3))
    daemon.set_jails(a={"files": log}, b=other).weir("reload")
    daemon.expect(1, 3)


def test_only_the_end_of_a_large_log_is_read_at_the_first_start(daemon, log):
    with open(log, "wb") as file:
        file.write(lines(1))
        file.seek(17 << 20)
        file.write(b"\n" + lines(2))
    daemon.set_jails(a={"files": log}).start().expect(2)


def test_a_position_of_version_1_is_found_when_the_device_has_another_number(daemon, log):
    log.write_bytes(lines(1, 2))
    daemon.set_jails(a={"files": log.with_name("none")}).start().stop()
    head_hash = 0xCBF29CE484222325
    for byte in log.read_bytes():
        head_hash = (head_hash ^ byte) * 0x100000001B3 % 2**64
    position = f"1 {len(lines(1))} {log.stat().st_size} {head_hash} 0"
    record = f"Pfiles\0{log.stat().st_ino}:123456\0{position}\0".encode()
    frame = struct.pack("=II", len(record), zlib.crc32(record)) + record
    append(daemon.state_dir / "jails.state", frame)
    daemon.set_jails(a={"files": log}).start().expect(2)


def test_a_worker_that_is_killed_repeats_nothing(daemon, log):
    daemon.set_jails(a={"files": log}).start()
    append(log, lines(1))
    daemon.expect(1)
    daemon.freeze()
    append(log, lines(2))
    daemon.signal_worker(signal.SIGKILL)
    daemon.expect(1, 2)


def test_utf16_is_named_as_the_trouble(daemon, log):
    log.write_text(lines(1).decode(), "utf-16")
    daemon.set_jails(a={"files": log}).start()
    assert "UTF-16" in wait_for("a problem", lambda: daemon.source("files")["problems"])[str(log)]


@pytest.mark.full
def test_a_deleted_log_is_read_to_its_last_byte_and_let_go(daemon, log):
    daemon.set_jails(a={"files": log}).start()
    append(log, lines(1, 2)[:-1])
    log.unlink()
    daemon.expect(1, 2)
    wait_for("the file to be closed", lambda: daemon.source("files")["followed"] == 0)


@pytest.mark.full
def test_thousands_of_files(daemon, log):
    for number in range(3000):
        log.with_name(f"site{number:04}.log").write_bytes(lines(number))
    daemon.set_jails(a={"files": f"{log.parent}/*.log"}).start().expect(*range(3000))
    append(log, lines(3000))
    daemon.expect(*range(3001))
