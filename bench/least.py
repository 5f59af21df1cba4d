"""Times bench/least.bpf.c, which bounds what any exact offload in BPF can gain."""

import ctypes
import re
import socket
from contextlib import ExitStack
from pathlib import Path

from lab import ROOT
from rig import Rig

SO_ATTACH_BPF, ALL_PROTOCOLS = 50, 3


def load(cleanup: ExitStack, name: str) -> int:
    libbpf = ctypes.CDLL("libbpf.so.1")
    find = libbpf.bpf_object__find_program_by_name
    libbpf.bpf_object__open.restype = find.restype = ctypes.c_void_p
    loaded = ctypes.c_void_p(libbpf.bpf_object__open(bytes(ROOT / "build/bpf/least.o")))
    cleanup.callback(libbpf.bpf_object__close, loaded)
    if not loaded or libbpf.bpf_object__load(loaded):
        raise RuntimeError("build/bpf/least.o does not load")
    program = ctypes.c_void_p(find(loaded, name.encode()))
    return int(libbpf.bpf_program__fd(program))


def run_time(rig: Rig, capture: Path, pace: str, name: str = "least") -> int:
    """The nanoseconds that a program takes for a capture that campus.spare() has marked."""
    with ExitStack() as cleanup:
        program = load(cleanup, name)
        with rig.host.inside():
            listener = cleanup.enter_context(socket.socket(socket.AF_PACKET, socket.SOCK_RAW))
        listener.setsockopt(socket.SOL_SOCKET, SO_ATTACH_BPF, program)
        listener.bind((rig.unheard, ALL_PROTOCOLS))
        rig.time_sending(capture, pace)
        info = Path(f"/proc/self/fdinfo/{program}").read_text()
        return int(re.findall(r"run_time_ns:\s*(\d+)", info)[0])
