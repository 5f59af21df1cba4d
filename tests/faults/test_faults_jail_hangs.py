"""A log on a file system that stops answering, as NFS does when its server is gone."""

import ctypes
import os

import pytest

from lab import net
from lab.jails import Jails, append, failure, stamp

FAN_CLOEXEC, FAN_CLASS_CONTENT, FAN_MARK_ADD = 1, 4, 1
FAN_OPEN_PERM, FAN_ACCESS_PERM, AT_FDCWD = 0x10000, 0x20000, -100
ONE, OTHER = "192.0.2.7", "192.0.2.8"


def hang(cleanup, path, access):
    """Until the result is closed, whoever wants such access to this one file waits."""
    group = net.libc.fanotify_init(FAN_CLOEXEC | FAN_CLASS_CONTENT, os.O_RDONLY)
    assert group >= 0, os.strerror(ctypes.get_errno())
    handle = cleanup.enter_context(os.fdopen(group, "rb"))
    mask = ctypes.c_uint64(access)
    assert net.libc.fanotify_mark(group, FAN_MARK_ADD, mask, AT_FDCWD, bytes(path)) == 0
    return handle


@pytest.mark.parametrize("when", ["start", pytest.param("reading", marks=pytest.mark.full)])
def test_the_daemon_and_the_other_jails_go_on(cleanup, tmp_path, when):
    site, far = Jails(cleanup, tmp_path), tmp_path / "far.log"
    site.configure(far={"files": far}, near={})
    with far.open("wb", buffering=0) as log:
        hung = [hang(cleanup, far, FAN_ACCESS_PERM)]
        if when == "reading":
            site.node.start()
        hung.append(hang(cleanup, far, FAN_OPEN_PERM))
        if when == "start":
            site.node.start()
        log.write(f"{stamp()} {failure(OTHER)}".encode() * 3)

    def problems():
        return site.node.status("jail")["sources"]["files"]["problems"]

    named = {"files": f"the file system of {far} does not answer"}
    net.wait_for("the problem to be named", lambda: problems() == named)
    append(site.log, f"{stamp()} {failure(ONE)}" * 3)
    assert net.wait_for("the near jail's ban", site.node.banned) == {ONE}
    assert ("worker hangs" in site.node.log) == (when == "reading")

    for handle in hung:
        handle.close()
    net.wait_for("the far jail's ban", lambda: OTHER in site.node.banned())
    net.wait_for("the problem to go", lambda: not problems())
    site.node.close()
