"""What the tests of installing share."""

import os
import subprocess

from lab import ROOT, net


def run(*command, **options):
    done = subprocess.run(
        [str(word) for word in command], capture_output=True, text=True, check=False, **options
    )
    assert not done.returncode, done.stdout[-2000:] + done.stderr[-4000:]
    return done.stdout + done.stderr


def make(*words):
    """As from a shell, though the tests themselves run below make."""
    plain = {name: value for name, value in os.environ.items() if not name.startswith("MAKE")}
    return run("make", "-s", "-C", ROOT, *words, env=plain)


def headers(suricata):
    return ROOT / run("tools/find-headers", suricata.program, cwd=ROOT).splitlines()[-1]


def debian_mirror():
    return run("bash", "-c", ". tools/debian.sh; debian_mirror", cwd=ROOT).strip()


def wait_until_dropped(pair):
    """A stall can look like a drop, so the callers also check what is attached or counted."""
    net.wait_for("the drop", lambda: not net.reaches(pair.client, net.SERVER))


def wait_until_reached(pair):
    net.wait_for("an answer", lambda: net.reaches(pair.client, net.SERVER))


def attachments(host):
    """What the kernel's own lists show of XDP programs and tc's hooks."""
    lines = host.run("tc qdisc").splitlines()
    return net.attachments(host) + [line for line in lines if "clsact" in line]
