"""A machine for `weir doctor` to examine, and an operator who does as it says."""

import json
import os
import shlex
import shutil
import subprocess
from pathlib import Path

from lab import ROOT, WEIR, net
from lab.node import Node

SYSTEM_PATH = "/usr/sbin:/usr/bin:/sbin:/bin"
FAULTY = ("warning", "broken")


def hide_installed():
    """Commands that keep this machine's own Suricata, fail2ban and weir out of the findings."""
    programs = filter(None, map(shutil.which, ("suricata", "fail2ban-client", "weir")))
    folders = filter(os.path.isdir, ("/etc/suricata", "/etc/weir"))
    commands = [f"mount --bind /dev/null {shlex.quote(program)}\n" for program in programs]
    return "".join(commands + [f"mount -t tmpfs none {folder}\n" for folder in folders])


class Patient:
    """eth0 has the default route, and span0 could be a mirror port."""

    def __init__(self, cleanup, folder):
        self.folder, self.host = folder, net.Host(cleanup)
        for name in ("eth0", "span0"):
            self.host.run(f"ip link add {name} up type veth peer name {name}-peer")
            self.host.run(f"ip link set {name}-peer up")
        self.host.run("ip addr add 192.0.2.1/24 dev eth0")
        self.host.run("ip route add default dev eth0")
        self.wait_for_carrier("eth0")
        self.wait_for_carrier("span0")
        self.node = Node(self.host, folder)
        self.options, self.path = [], []

    def wait_for_carrier(self, name, there=True):
        show = f"ip link show dev {name}"
        net.wait_for("the carrier", lambda: ("state UP" in self.host.run(show)) == there)

    def attach_foreign(self, name, mode="xdp"):
        self.host.run(f"ip link set dev {name} {mode} obj {ROOT}/build/bpf/drop.o sec xdp")

    def shell(self, script, mounts=False):
        """With mounts, the script has a mount namespace of its own."""
        path = os.pathsep.join([*map(str, self.path), SYSTEM_PATH])
        hiding = hide_installed()
        start = ["unshare", "--mount"] if mounts or hiding else []
        with self.host.inside():
            return subprocess.run(
                [*start, "sh", "-ec", hiding + script],
                env=os.environ | {"PATH": path},
                capture_output=True,
                text=True,
                timeout=600,
            )

    def command(self, program=WEIR):
        return shlex.join(map(str, [program, "-c", self.node.config, "doctor", *self.options]))

    def examine(self, mounts="", under="", program=WEIR):
        """The findings, after these commands that mount, and with this command in front."""
        return read(self.shell(f"{mounts}\n{under} {self.command(program)} --json", bool(mounts)))

    def faults(self, *how, **more):
        return faults(self.examine(*how, **more))

    def fault(self, name, *how, **more):
        """The one fault that it has."""
        found = self.faults(*how, **more)
        assert list(found) == [name]
        return found[name]

    def mend(self, finding):
        if finding["paste"]:
            with Path(finding["file"]).open("a") as file:
                file.write(f"\n{finding['paste']}\n")
        else:
            done = self.shell(finding["command"])
            assert done.returncode == 0, done.stderr

    def cure(self, name):
        """It has this fault alone, and none after the advised mend."""
        finding = self.fault(name)
        self.mend(finding)
        assert self.faults() == {}
        return finding


def read(done):
    assert done.stderr == ""
    findings = [json.loads(line) for line in done.stdout.splitlines()]
    assert done.returncode == any(item["level"] == "broken" for item in findings)
    assert all(item["mend"] for item in findings if item["level"] != "ok")
    assert [item for item in findings if item["check"] == "stopped"] == []
    return findings


def faults(findings):
    """By names such as "broken kernel.bpffs". A full disk under the tests is not their fault."""
    return {
        f"{item['level']} {item['area']}.{item['check']}": item
        for item in findings
        if item["level"] in FAULTY
        and not (item["check"] == "space" and "/small" not in item["text"])
    }


def texts(findings, area):
    return "\n".join(item["text"] for item in findings if item["area"] == area)
