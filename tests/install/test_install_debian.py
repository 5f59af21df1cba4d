"""docs/guide/install.md, followed by a new user in a clean Debian 13."""

import json
import random
from collections import Counter

import pytest
from machine import Machine
from mirror import bootstrap
from shipping import attachments, run, wait_until_dropped, wait_until_reached

from lab import ROOT, net, pcap
from lab.net import CLIENT
from lab.packets import SERVER, Tcp

pytestmark = pytest.mark.full

APT = "apt-get -q -y --no-install-recommends -o Dpkg::Options::=--force-confold"
BACKPORTS = "-t trixie-backports"
COMPILERS = "clang-19 llvm-19 gcc libbpf-dev libpcap-dev debhelper"
PLUGIN = r"sed -i 's|^plugins:|&\n  - /usr/lib/weir/weir.so|' /etc/suricata/suricata.yaml"
JAIL = """
[DEFAULT]
banaction = weir.py
[sshd]
backend = polling
logpath = /var/log/logins
maxretry = 1
bantime = 1d
"""
# The same Suricata as a security update, in which Debian may have changed a structure.
REVISION = """
    cd /root; apt-get -q download suricata; dpkg-deb -R suricata_*.deb revised
    sed -i 's/^Version: .*/&.1/' revised/DEBIAN/control; dpkg-deb -Znone -b revised revised.deb
"""
# Debian's unit for Suricata 8 has Type=notify and -D. With or without weir, that now and then
# fails to start at the first try.
FOREGROUND = "[Service]\nExecStart=\nExecStart=suricata --af-packet\n"


def clean_root(cleanup, folder):
    bootstrap(cleanup, folder, "--include=systemd-sysv,dbus,iproute2,procps,git,make")
    run("git", "clone", "--bare", "--no-local", ROOT, folder / "srv/weir.git")
    return folder


def build_packages(machine):
    machine.run("cd; git clone file:///srv/weir.git; cd weir; make deb", online=True)
    assert machine.ask("command -v suricata").returncode
    machine.run("cd; mv weir/build/deb packages; rm -r weir")


def install_weir_alone(machine):
    machine.run(f"{APT} install --download-only /root/packages/weir_*.deb", online=True)
    machine.run(f"{APT} install /root/packages/weir_*.deb; weir ban add 198.51.100.7")
    assert machine.ask("command -v suricata").returncode
    machine.run("sed -i 's/^  #jails:/  jails:/; s/#  sshd:/  sshd:/' /etc/weir/weir.yaml")
    machine.run("weir run --check && systemctl enable --now weir && weir status")


def ban_through_fail2ban(machine, pair):
    machine.write("/etc/fail2ban/jail.local", JAIL)
    machine.run(f"touch /var/log/logins; {APT} install fail2ban", online=True)
    machine.wait_for("fail2ban-client status sshd")
    line = f"$(date '+%b %e %T') here sshd[1]: Failed password for root from {CLIENT} port 2 ssh2"
    machine.run(f'echo "{line}" >>/var/log/logins')
    machine.wait_for(f"weir ban check {CLIENT}")
    wait_until_dropped(pair)
    machine.run(f"fail2ban-client unban {CLIENT}")
    wait_until_reached(pair)


def replayer(pair, folder):
    """Sends the same packets each time. Where a real download is split differs from run to run."""
    flow = Tcp((20000, 9999)).open()
    for _ in range(3):
        flow.stream(SERVER, random.Random(1).randbytes(2_000_000))
        flow.send(SERVER, b"WEIR-TEST-MARKER")
    flow.close()
    capture = pcap.write(folder / "flow.pcap", flow.packets)
    return lambda: pair.client.run(f"tcpreplay -q -i eth0 --pps 1000 {capture}")


def watch(machine, traffic):
    """The alerts for that traffic in a fresh Suricata, and weir's status after it."""
    machine.run("systemctl stop suricata; rm -f /var/log/suricata/*; systemctl start suricata")
    machine.wait_for("grep 'Engine started' /var/log/suricata/suricata.log", 300)
    traffic()
    status = machine.status("offload")
    machine.run("sleep 2; systemctl stop suricata")
    lines = machine.run("cat /var/log/suricata/eve.json").splitlines()
    alerts = [json.loads(line)["alert"] for line in lines if '"event_type":"alert"' in line]
    machine.run("systemctl start suricata")
    return Counter(alert["signature"] for alert in alerts), status


def assert_offload_works(machine, traffic, wanted):
    alerts, status = watch(machine, traffic)
    assert status["active"], status
    assert status["counters"]["skipped_packets"] > 0
    assert alerts == wanted


def assert_stands_aside(machine, traffic, wanted):
    alerts, status = watch(machine, traffic)
    assert "run weir-rebuild" in status["reason"]
    assert alerts == wanted


def add_suricata(machine, traffic):
    machine.run(f"{APT} install suricata", online=True)
    rules = "/usr/share/doc/weir/rules/weir.rules /var/lib/suricata/rules/suricata.rules"
    machine.run(f"install -D -m 644 {rules}")
    wanted, _ = watch(machine, traffic)
    assert wanted["WEIR test marker"] == 3
    machine.run(f"{APT} install /root/packages/*.deb; {PLUGIN}")
    assert_offload_works(machine, traffic, wanted)
    return wanted


def revise_suricata(machine, traffic, wanted):
    machine.run(REVISION, online=True)
    assert "run weir-rebuild" in machine.run("dpkg -i /root/revised.deb")
    assert_stands_aside(machine, traffic, wanted)


def upgrade_with_autorebuild(machine, traffic, wanted):
    # As if the packages were older than Suricata 8.
    machine.run(f"mv /usr/lib/weir/builds/8.* /root; {APT} purge --autoremove {COMPILERS}")
    said = machine.run(f"{APT} install /root/packages/optional/*.deb", online=True)
    assert "Debian has no source of Suricata" in said
    assert "runs without the offload" in said

    machine.run("sed -n '1s/ trixie / trixie-backports /p' /etc/apt/sources.list >>/root/more")
    machine.run("mv /root/more /etc/apt/sources.list.d/backports.list")
    said = machine.run(f"apt-get -q update; {APT} {BACKPORTS} install suricata", online=True)
    assert "now fits Suricata 8" in said
    net.wait_for("the offload", lambda: machine.status("offload").get("active"), 300)
    machine.write("/etc/systemd/system/suricata.service.d/foreground.conf", FOREGROUND)
    machine.run("systemctl daemon-reload")
    assert_offload_works(machine, traffic, wanted)
    machine.run(f"{APT} purge --autoremove weir-autorebuild; rm /usr/lib/weir/builds/8.*")


def upgrade_without_autorebuild(machine, traffic, wanted):
    assert_stands_aside(machine, traffic, wanted)
    machine.run("mv /root/8.*.so /usr/lib/weir/builds")
    assert "weir-rebuild" not in machine.run(f"{APT} {BACKPORTS} reinstall suricata", online=True)
    assert_offload_works(machine, traffic, wanted)

    machine.run("rm /usr/lib/weir/builds/8.*; weir-rebuild; weir-rebuild --check", online=True)
    assert_offload_works(machine, traffic, wanted)


def remove(machine, pair):
    assert machine.unit("weir", "NRestarts") == "0"
    machine.wait_for("weir status --json | grep '\"offload\"'")
    machine.run(f"fail2ban-client set sshd banip {CLIENT}")
    wait_until_dropped(pair)
    said = machine.run(f"{APT} remove weir")
    assert "/etc/suricata/suricata.yaml" in said
    assert "/etc/fail2ban/jail.local" in said
    net.wait_for("XDP to detach", lambda: not attachments(pair.server))
    wait_until_reached(pair)
    machine.wait_for("test $(grep -c 'Engine started' /var/log/suricata/suricata.log) = 3", 300)
    assert machine.ask("grep /usr/lib/weir /proc/[0-9]*/maps").stdout == ""
    machine.run(f"{APT} purge weir weir-suricata")
    assert machine.run("find /etc /usr /var/lib /var/log /sys/fs/bpf -name '*weir*'") == ""


def install_without_packages(machine, traffic, pair, wanted):
    machine.run("cd; git clone file:///srv/weir.git; make -C weir install", online=True)
    machine.run("cd; mv weir elsewhere; systemctl stop fail2ban; weir ban add 198.51.100.7")
    assert_offload_works(machine, traffic, wanted)
    machine.run("make -C /root/elsewhere uninstall")
    net.wait_for("XDP to detach", lambda: not attachments(pair.server))
    assert machine.run("find /usr /etc/systemd -name '*weir*'") == ""


def test_from_a_clone_to_removal(cleanup, tmp_path):
    pair = net.Pair(cleanup)
    traffic = replayer(pair, tmp_path)
    machine = Machine(pair.server, clean_root(cleanup, tmp_path / "root")).boot()
    build_packages(machine)
    install_weir_alone(machine)
    ban_through_fail2ban(machine, pair)
    wanted = add_suricata(machine, traffic)
    revise_suricata(machine, traffic, wanted)
    upgrade_with_autorebuild(machine, traffic, wanted)
    upgrade_without_autorebuild(machine, traffic, wanted)
    remove(machine, pair)
    install_without_packages(machine, traffic, pair, wanted)


def test_lintian_finds_no_fault(packages):
    run("lintian", "--allow-root", "--fail-on", "error,warning", *packages.values())
