"""weir-autorebuild under a real dpkg and systemd. test_install_debian.py has it download, too."""

import re

from machine import BORROWED, Machine, bare_root
from shipping import headers, run

from lab import ROOT, net
from lab.suricata import QUICK_START, Suricata, write_rules

UNIT = "[Service]\nExecStart=suricata -c /root/suricata/suricata.yaml --af-packet=eth0\n"
INSTALL = "cd /root; CFLAGS=-O0 dpkg -i"
CACHE = "/usr/lib/weir/source/.cache"


def package(series, folder):
    """The unpacked Suricata as a package that, like Debian's, restarts its service."""
    version = (ROOT / f".cache/suricata-{series}/version").read_text()
    files = {
        "DEBIAN/control": f"Package: suricata\nVersion: {version}Architecture: all\n"
        "Maintainer: none\nDescription: Suricata\n",
        "DEBIAN/postinst": "#!/bin/sh\nsystemctl restart suricata\n",
        "usr/bin/suricata": f'#!/bin/sh\nexec /opt/cache/suricata-{series}/bin/suricata "$@"\n',
    }
    for name, text in files.items():
        path = folder / str(series) / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        path.chmod(0o755)
    run("dpkg-deb", "-b", folder / str(series), folder / f"suricata-{series}.deb")
    return folder / f"suricata-{series}.deb"


def prepare(cleanup, packages, folder):
    root = bare_root(folder / "root")
    machine = Machine(net.Pair(cleanup).server, root, [*BORROWED, f"{ROOT}/.cache:/opt/cache"])
    home = root / "root/suricata"
    rules = write_rules(home, 'alert tcp any any -> any any (content:"marker"; sid:1;)')
    settings = QUICK_START | {"plugins": ["/usr/lib/weir/weir.so"], "weir.run-dir": "/run/own"}
    config = Suricata(7).configure(home, [rules], settings)
    text = config.read_text().replace(str(root), "")
    config.write_text(re.sub(r'(?<=")/[^"]*/\.cache/', "/opt/cache/", text))
    machine.boot().take(*packages.values(), package(7, folder), package(8, folder))
    machine.write("/etc/systemd/system/suricata.service", UNIT)
    machine.run("""
        cd /root; mkdir -p /etc/apt/apt.conf.d /var/lib/apt/lists/partial /var/cache/apt
        dpkg --no-triggers -i weir_*.deb weir-suricata_*.deb; ldconfig
        rm /usr/lib/weir/builds/8.*
    """)
    return machine


def offload(machine):
    def reported():
        found = machine.json("weir -c /root/suricata/suricata.yaml status")
        pid = int(machine.unit("suricata", "MainPID"))
        return next((part for part in found if part.get("pid") == pid), None)

    return net.wait_for("the plugin's status", reported)


def test_an_upgrade_of_suricata_brings_a_build_and_a_restart(cleanup, packages, tmp_path):
    """The plugin has a run-dir of its own, where the package does not find its status."""
    machine = prepare(cleanup, packages, tmp_path)
    assert "weir:" not in machine.run(f"{INSTALL} suricata-7.deb weir-autorebuild_*.deb")
    assert offload(machine)["fits"]

    said = machine.run(f"{INSTALL} suricata-8.deb")
    assert "apt knows no Debian mirror" in said
    assert "runs without the offload" in said
    assert not offload(machine)["fits"]

    machine.run(f"mkdir {CACHE}; ln -s /opt/cache/{headers(Suricata(8)).name} {CACHE}")
    said = machine.run(f"{INSTALL} suricata-8.deb")
    assert "restarting suricata.service" in said
    assert offload(machine)["active"]

    before = machine.unit("suricata", "MainPID")
    assert "weir:" not in machine.run(
        "dpkg-trigger --no-await /usr/lib/weir/builds; dpkg --triggers-only weir-autorebuild"
    )
    assert machine.unit("suricata", "MainPID") == before
