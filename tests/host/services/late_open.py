"""An open that takes a descriptor which another thread closes after the call has begun."""

import ctypes
import fcntl
import mmap
import os
import platform
import struct
import threading

USERFAULTFD = {"x86_64": 323, "aarch64": 282}[platform.machine()]
API, REGISTER, COPY = 0xC018AA3F, 0xC020AA00, 0xC028AA03
libc = ctypes.CDLL(None)


def late_open(path):
    """The kernel waits for the page that holds the path, until the other thread has closed."""
    faults, page = libc.syscall(USERFAULTFD, 0), mmap.mmap(-1, mmap.PAGESIZE, mmap.MAP_PRIVATE)
    address = ctypes.addressof(ctypes.c_char.from_buffer(page))
    text = ctypes.create_string_buffer(path.encode(), len(page))
    fcntl.ioctl(faults, API, struct.pack("3Q", 0xAA, 0, 0))
    fcntl.ioctl(faults, REGISTER, struct.pack("4Q", address, len(page), 1, 0))
    held = os.open("/dev/null", os.O_RDONLY)

    def release():
        os.read(faults, 32)
        os.close(held)
        fcntl.ioctl(
            faults, COPY, struct.pack("5Q", address, ctypes.addressof(text), len(page), 0, 0)
        )
        threading.Event().wait()

    threading.Thread(target=release, daemon=True).start()
    opened = libc.open(ctypes.c_void_p(address), os.O_WRONLY | os.O_CREAT, 0o600)
    threading.Event().wait(0.01)
    os.write(opened, b"x")
    return opened == held
