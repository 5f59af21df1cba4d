"""Network namespaces that are made here and removed again, and the processes in them."""

import ctypes
import itertools
import os
import platform
import shlex
import signal
import socket
import struct
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO, Any, TypeVar

CLONE_NEWNET = 0x40000000
# Inside the default HOME_NET, and outside it.
CLIENT, SERVER = "10.77.0.1", "203.0.113.1"
CLIENT6, SERVER6 = "2001:db8::1", "2001:db8::2"
NO_OFFLOADS = "tx off rx off tso off gso off gro off txvlan off rxvlan off"
CPUS = sorted(os.sched_getaffinity(0))
SYS_BPF = {"x86_64": 321, "aarch64": 280}
BPF_PROG_QUERY, TCX_INGRESS = 16, 46
HAS_TCX = tuple(map(int, platform.release().split(".")[:2])) >= (6, 6)

T = TypeVar("T")
libc = ctypes.CDLL(None, use_errno=True)
_numbers = itertools.count()
os.environ["PATH"] += ":/usr/sbin:/sbin"


def wait_for(what: str, check: Callable[[], T], seconds: float = 60) -> T:
    began = time.monotonic()
    deadline = began + seconds
    while not (result := check()):
        if (now := time.monotonic()) > deadline:
            raise TimeoutError(f"waited {seconds} s for {what}")
        # A check that runs programs would otherwise take a whole CPU from the other tests.
        time.sleep(min(0.02 + 2 * (now - began), 0.1))
        began = time.monotonic()
    return result


def wait_for_next_second() -> None:
    """A flow's first packet in each second is passed, which would hide a wrongly armed flow."""
    time.sleep(1.02 - time.time() % 1)


def stop(process: "subprocess.Popen[Any]") -> None:
    if process.poll() is None:
        # In the other order, it could undo the stop that LeakSanitizer needs at exit.
        process.send_signal(signal.SIGCONT)
        process.terminate()
        try:
            process.wait(60)
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()


def kill(process: "subprocess.Popen[Any]") -> None:
    process.kill()
    process.wait()


def state_of(pid: int) -> str:
    return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0]


def bpf(command: int, layout: str, *fields: int) -> tuple[int, tuple[int, ...]]:
    """Call bpf(2). Returns its result, and the fields as the kernel has left them."""
    attributes = ctypes.create_string_buffer(struct.pack(layout, *fields), 128)
    result = libc.syscall(SYS_BPF[platform.machine()], command, attributes, len(attributes))
    if result < 0:
        raise OSError(ctypes.get_errno(), f"bpf command {command}")
    return result, struct.unpack_from(layout, attributes)


def _enter(fd: int) -> None:
    if libc.setns(fd, CLONE_NEWNET):
        raise OSError(ctypes.get_errno(), "setns")


class Host:
    """A namespace without a name, so that it ends with this process however that ends."""

    def __init__(self, cleanup: ExitStack, cpu: int | None = None) -> None:
        self.cleanup = cleanup
        self.cpu = cpu
        with self._returning():
            if libc.unshare(CLONE_NEWNET):
                raise OSError(ctypes.get_errno(), "making a network namespace needs root")
            self.fd = os.open("/proc/thread-self/ns/net", os.O_RDONLY)
        cleanup.callback(os.close, self.fd)
        self.path = f"/proc/{os.getpid()}/fd/{self.fd}"
        self.run("ip link set lo up")

    @staticmethod
    @contextmanager
    def _returning() -> Iterator[None]:
        cpus = os.sched_getaffinity(0)
        with open("/proc/thread-self/ns/net", "rb") as home:
            try:
                yield
            finally:
                _enter(home.fileno())
                os.sched_setaffinity(0, cpus)

    @contextmanager
    def inside(self) -> Iterator[None]:
        """Move this thread, and so the sockets and processes that it makes, into the host."""
        with self._returning():
            _enter(self.fd)
            if self.cpu is not None:
                os.sched_setaffinity(0, [self.cpu])
            yield

    def run(self, command: str, stdin: str = "") -> str:
        with self.inside():
            done = subprocess.run(
                shlex.split(command), input=stdin, capture_output=True, text=True, timeout=300
            )
        if done.returncode:
            raise RuntimeError(f"{command}: {done.stderr}")
        return done.stdout

    def start(
        self, command: str, log: IO[Any] | int = subprocess.DEVNULL
    ) -> "subprocess.Popen[bytes]":
        with self.inside():
            process = subprocess.Popen(
                ["setpriv", "--pdeathsig", "TERM", *shlex.split(command)],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        self.cleanup.callback(stop, process)
        return process

    def set(self, name: str, value: object) -> None:
        """Change one of this namespace's settings below /proc/sys/net."""
        with self.inside(), open(f"/proc/sys/net/{name}", "w") as setting:
            setting.write(str(value))

    def index(self, link: str) -> int:
        with self.inside():
            return socket.if_nametoindex(link)

    def wait_for_port(self, port: int) -> None:
        wait_for(f"port {port}", lambda: self.run(f"ss -Hlntu sport = :{port}"))


def connect(
    one: Host, name: str, other: Host, peer: str, mtu: int = 1500, quiet: bool = False
) -> None:
    """Join two hosts with a veth pair that, like a wire, carries whole frames with checksums."""
    one.run(f"ip link add {name} mtu {mtu} type veth peer name {peer} mtu {mtu} netns {other.path}")
    for host, link in ((one, name), (other, peer)):
        host.set(f"ipv6/conf/{link}/{'disable_ipv6' if quiet else 'accept_dad'}", int(quiet))
        # They would come for minutes, and from any CPU.
        host.set(f"ipv6/conf/{link}/router_solicitations", 0)
        host.run(f"ethtool -K {link} {NO_OFFLOADS}")
        host.run(f"ip link set {link} up")
    # An end drops what it is to send until a worker in the kernel has noticed the other.
    wait_for(f"{name} to come up", lambda: "state UP" in one.run(f"ip link show {name}"))
    wait_for(f"{peer} to come up", lambda: "state UP" in other.run(f"ip link show {peer}"))


def attachments(host: Host) -> list[str]:
    """The XDP and tcx programs of its interfaces. Debian 12's tools do not list the latter."""
    found = [line for line in host.run("ip link").splitlines() if "xdp" in line]
    with host.inside():
        for index, name in socket.if_nameindex():
            with suppress(OSError):
                count = bpf(BPF_PROG_QUERY, "II16xI", index, TCX_INGRESS, 0)[1][2]
                found += [f"{name}: tcx"] * count
    return found


def reaches(client: Host, server: str, port: int = 22, source: str = "") -> bool:
    """Whether a connection comes about, or is refused by the host itself, in place of a drop."""
    family = socket.AF_INET6 if ":" in server else socket.AF_INET
    with client.inside(), socket.socket(family) as probe:
        probe.settimeout(0.25)
        if source:
            probe.bind((source, 0))
        try:
            probe.connect((server, port))
        except ConnectionRefusedError:
            return True
        except TimeoutError:
            return False
    return True


def add_tap(source: Host, sensor: Host, mtu: int = 1500) -> str:
    """Make an interface on the sensor that gets what the source sends to the same name."""
    name = f"span{next(_numbers)}"
    connect(source, name, sensor, name, mtu, quiet=True)
    return name


def mirror(host: Host, link: str, taps: list[str]) -> None:
    """Copy both directions of a link to the taps, as a switch's mirror port does."""
    actions = " ".join(f"action mirred egress mirror dev {tap} pipe" for tap in taps)
    host.run(f"tc qdisc add dev {link} clsact")
    for hook in ("ingress", "egress"):
        host.run(f"tc filter add dev {link} {hook} protocol all u32 match u32 0 0 {actions}")


class Pair:
    """A client and a server, each with an eth0 that leads to the other."""

    def __init__(self, cleanup: ExitStack, cpu: int | None = None, mtu: int = 1500) -> None:
        self.client, self.server = Host(cleanup, cpu), Host(cleanup, cpu)
        connect(self.client, "eth0", self.server, "eth0", mtu)
        for host, own, own6 in ((self.client, CLIENT, CLIENT6), (self.server, SERVER, SERVER6)):
            host.run(f"ip addr add {own}/24 dev eth0")
            host.run(f"ip addr add {own6}/64 dev eth0 nodad")
            host.run("ip route add default dev eth0")

    def limit(self, rate: str) -> None:
        for host in (self.client, self.server):
            host.run(f"tc qdisc replace dev eth0 root tbf rate {rate} burst 128k limit 16m")
