"""A root folder with a real systemd, in namespaces and a cgroup of its own."""

import json
import os
import shlex
import shutil
import signal
import subprocess
import uuid
from functools import cached_property
from pathlib import Path

from mirror import relay

from lab import net

BOOT = Path(__file__).parent / "boot"
ENVIRONMENT = ["PATH=/usr/sbin:/usr/bin:/sbin:/bin", "HOME=/root", "DEBIAN_FRONTEND=noninteractive"]
BORROWED = ("/usr", "/var/lib/dpkg")
# No units are enabled in so bare an /etc.
ETC = "alternatives dbus-1 group ld.so.cache ld.so.conf ld.so.conf.d nsswitch.conf os-release"
ETC += " passwd protocols services"


def own_cgroup():
    mounts = [line.split() for line in Path("/proc/mounts").read_text().splitlines()]
    root = next(mount[1] for mount in mounts if mount[2] == "cgroup2")
    return Path(root + Path("/proc/self/cgroup").read_text().partition("0::")[2].strip())


def bare_root(root):
    """Make a root that lacks only what is BORROWED from this machine."""
    for name in ("dev", "etc", "proc", "root", "run", "sys", "tmp", "var/log", "var/tmp"):
        (root / name).mkdir(parents=True)
    for name in ("bin", "sbin", "lib", "lib64"):
        (root / name).symlink_to(f"usr/{name}")
    subprocess.run(["cp", "-a", *ETC.split(), root / "etc"], cwd="/etc", check=True)
    return root


class Machine:
    def __init__(self, host, root, borrowed=()):
        self.host, self.root, self.borrowed = host, root, borrowed
        self.cgroup = own_cgroup() / f"weir-test-{uuid.uuid4().hex}"
        self.process = None
        root.chmod(0o755)
        (root / "etc/machine-id").write_text(uuid.uuid4().hex + "\n")
        host.cleanup.callback(self._power_off)

    def boot(self):
        self.cgroup.mkdir()
        join = ["sh", "-c", 'echo 0 >"$0/cgroup.procs" && exec "$@"', str(self.cgroup)]
        unshare = "unshare --pid --mount --uts --ipc --cgroup --fork --kill-child"
        command = [*join, *unshare.split(), str(BOOT), str(self.root), *self.borrowed]
        with self.host.inside():
            self.process = subprocess.Popen(
                ["setpriv", "--pdeathsig", "KILL", *command], stdin=subprocess.DEVNULL
            )
        net.wait_for("systemd", self._systemd_runs)
        net.wait_for("the end of the boot", self._booted, 120)
        return self

    def _systemd_runs(self):
        assert self.process.poll() is None, "the machine did not boot"
        pid = self.process.pid
        self.pid = int(Path(f"/proc/{pid}/task/{pid}/children").read_text() or 0)
        return self.pid and Path(f"/proc/{self.pid}/comm").read_text() == "systemd\n"

    def _booted(self):
        return self.ask("systemctl is-system-running").stdout.strip() in ("running", "degraded")

    def _power_off(self):
        if self.process:
            self.process.kill()
            self.process.wait()
        if self.cgroup.exists():
            events = self.cgroup / "cgroup.events"
            net.wait_for("the machine's end", lambda: "populated 0" in events.read_text())
            for folder, _, _ in os.walk(self.cgroup, topdown=False):
                os.rmdir(folder)

    def shut_down(self):
        os.kill(self.pid, signal.SIGRTMIN + 4)
        self.process.wait(120)
        self._power_off()
        net.wait_for("the programs to detach", lambda: not net.attachments(self.host))

    @cached_property
    def proxy(self):
        return relay(self.host)

    def ask(self, script, online=False):
        """Run a shell script in it. online lets its apt reach Debian's mirror."""
        spaces = ["--mount", "--pid", "--uts", "--ipc", "--cgroup", "--net"]
        enter = ["nsenter", f"--target={self.pid}", *spaces, "env", "-i", *ENVIRONMENT]
        enter += [self.proxy] if online else []
        return subprocess.run(
            [*enter, "bash", "-o", "pipefail", "-ec", script],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=1800,
            check=False,
        )

    def run(self, script, online=False):
        done = self.ask(script, online)
        assert not done.returncode, f"{script}\n{done.stdout[-4000:]}\n{self.journal()}"
        return done.stdout

    def journal(self):
        return self.ask("journalctl -q -n 40 --no-pager").stdout

    def wait_for(self, script, seconds=60):
        try:
            net.wait_for(script, lambda: not self.ask(script).returncode, seconds)
        except TimeoutError:
            self.run(script)

    def write(self, path, text):
        self.run(f"install -D -m 644 /dev/null {path}; printf %s {shlex.quote(text)} >{path}")

    def take(self, *files):
        for file in files:
            shutil.copy(file, self.root / "root")

    def json(self, command):
        lines = self.ask(f"{command} --json 2>/dev/null").stdout.splitlines()
        return [json.loads(line) for line in lines]

    def status(self, part):
        return next((found for found in self.json("weir status") if found["part"] == part), {})

    def unit(self, name, field):
        return self.run(f"systemctl show -P {field} {name}").strip()
