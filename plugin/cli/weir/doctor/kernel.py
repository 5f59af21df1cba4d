"""The kernel, and the rights to use it."""

import errno
import os
import re
from collections.abc import Iterator
from pathlib import Path

from .container import check_container, is_container
from .finding import Finding, broken, ok, unchecked, warning
from .machine import Machine, shell

OLDEST = (6, 1)
BTF = Path("/sys/kernel/btf/vmlinux")
BPFFS = Path("/sys/fs/bpf")
LOCKDOWN = Path("/sys/kernel/security/lockdown")
NEW_KERNEL = "apt-get install linux-image-$(dpkg --print-architecture)"


def nearest(path: Path) -> Path:
    """The path, or the first above it that exists."""
    return next(place for place in (path, *path.parents) if os.path.exists(place))


def file_systems() -> dict[int, str]:
    """The type of each that is mounted, by device."""
    text = Path("/proc/self/mountinfo").read_text(errors="replace")
    mounts = re.findall(r"^\d+ \d+ (\d+):(\d+) .* - (\S+)", text, re.M)
    return {os.makedev(int(major), int(minor)): kind for major, minor, kind in mounts}


def lacks(check: str, text: str, option: str) -> Finding:
    return broken(check, text, f"Boot a kernel with {option}, such as Debian's.", NEW_KERNEL)


def check_version() -> Finding:
    release = os.uname().release
    if tuple(map(int, re.findall(r"\d+", release)[:2])) >= OLDEST:
        return ok("version", f"Linux {release}")
    text = f"Linux {release} is older than 6.1, which weir's programs need"
    return broken("version", text, "Install a later kernel, and reboot.", NEW_KERNEL)


def check_jit(machine: Machine) -> Finding:
    if machine.bpf["jit"]:
        return ok("jit", "BPF programs load, and are compiled")
    return warning(
        "jit",
        "BPF programs are interpreted, which costs several times the CPU",
        "Turn the JIT compiler on, keep that in /etc/sysctl.d, and restart what uses weir.",
        "sysctl -w net.core.bpf_jit_enable=1",
    )


def check_bpffs(machine: Machine) -> Finding:
    pins = machine.folder("pin-dir")
    if file_systems().get(nearest(pins).stat().st_dev) == "bpf":
        return ok("bpffs", f"pin-dir {pins} is in a BPF file system")
    text = f"pin-dir {pins} is not in a BPF file system, so no ban can be enforced"
    mend = "Mount one. systemd does so at /sys/fs/bpf; elsewhere, add it to /etc/fstab too."
    if is_container():
        mend = "Give the container the host's /sys/fs/bpf as a volume. One that is mounted inside "
        mend += "it takes CAP_SYS_ADMIN, and its bans end with the container."
    place = BPFFS if pins.is_relative_to(BPFFS) else pins
    return broken(
        "bpffs",
        text,
        mend,
        f"{shell('mkdir', '-p', place)} && {shell('mount', '-t', 'bpf', 'bpf', place)}",
    )


def check_detector(machine: Machine) -> Iterator[Finding]:
    if BTF.exists():
        yield ok("btf", "it has BTF, for the host detector")
    else:
        text = f"there is no {BTF}, which the host detector needs"
        yield lacks("btf", text, "CONFIG_DEBUG_INFO_BTF")
    if machine.may_load and not machine.bpf["tracing"]:
        text = "it takes no tracing programs, which the host detector needs"
        yield lacks("tracing", text, "CONFIG_BPF_EVENTS")
    if machine.section("host").get("cgroups") and "cgroup2" not in file_systems().values():
        yield broken(
            "cgroups",
            "weir.host.cgroups needs cgroup v2, which is not mounted",
            "Mount it.",
            "mkdir -p /sys/fs/cgroup/unified && mount -t cgroup2 none /sys/fs/cgroup/unified",
        )


def check_lockdown(machine: Machine) -> Iterator[Finding]:
    mode = re.search(r"\[(\w+)\]", LOCKDOWN.read_text()) if os.access(LOCKDOWN, os.R_OK) else None
    if mode and mode[1] == "integrity":
        yield ok(
            "lockdown", "it is locked down for integrity, which forbids nothing that weir does"
        )
    elif mode and mode[1] == "confidentiality":
        text = "it is locked down for confidentiality, so BPF programs cannot read its memory"
        if "host" in machine.daemon_parts:
            mend = "Boot with lockdown=integrity, or do without the host detector."
            yield broken("lockdown", f"{text}, which the host detector needs", mend)
        else:
            yield ok("lockdown", f"{text}; only the host detector would need that")


def check_kernel(machine: Machine) -> Iterator[Finding]:
    yield check_version()
    if machine.may_load:
        yield check_jit(machine)
    elif machine.bpf["errno"] not in (0, errno.EPERM, errno.EACCES):
        text = f"it loads no XDP program: {os.strerror(machine.bpf['errno'])}"
        yield lacks("bpf", text, "CONFIG_BPF_SYSCALL")
    yield from check_lockdown(machine)
    if machine.uses_bans:
        yield check_bpffs(machine)
    if "host" in machine.daemon_parts:
        yield from check_detector(machine)


def check_rights(machine: Machine) -> Iterator[Finding]:
    if not machine.is_root:
        yield unchecked(
            "rights",
            "only root can check the JIT, whose XDP programs are attached, whether the offload "
            "would start, what runs, and the stored state",
            "Run the doctor as root.",
            f"sudo {machine.command('doctor')}",
        )
    elif machine.lacking_rights:
        yield broken(
            "rights",
            f"root lacks {', '.join(machine.lacking_rights)} here, so weir cannot load its "
            "programs; the JIT and the offload were not checked",
            "Grant them: with Docker --cap-add, in a systemd unit CapabilityBoundingSet=.",
        )
    elif machine.bpf["errno"] in (errno.EPERM, errno.EACCES):
        yield broken(
            "rights",
            "the kernel refuses BPF programs even to root, as it does in a user namespace and "
            "under some seccomp or LSM policies; the JIT and the offload were not checked",
            "Run weir on the host, or in a container with no user namespace that allows bpf().",
        )
    else:
        yield ok("rights", "root, with CAP_BPF, CAP_PERFMON and CAP_NET_ADMIN")
    yield from check_container(machine)
