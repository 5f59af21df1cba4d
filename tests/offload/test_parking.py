"""Parking on a real queue: under sanitizers, and on Linux 6.1."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest
from ips import RULES, SMALL

from lab import ROOT, WEIR, net, vm
from lab.suricata import write_rules
from lab.traffic import MB

SEEDS = [1, *(pytest.param(seed, marks=pytest.mark.full) for seed in range(2, 20))]
ON_DEBIAN_12 = """
ip link set lo up
mkdir /run
iptables-legacy -A OUTPUT -j NFQUEUE
WEIR_DEBUG=1 queue_driver 1 2000
echo "ended with $?"
"""
WITH_SURICATA = """
ip link set lo mtu 1500 up
mkdir /run
iptables-legacy -A OUTPUT -j NFQUEUE
/engine/loader --library-path /engine /engine/suricata -c /suricata.yaml -q 0 --runmode workers &
until grep -qs "Engine started" /tmp/suricata.log; do kill -0 $! || exit; sleep 1; done
httpd -h /
wget -qO /tmp/copy http://127.0.0.1/file &
until grep -m1 '"action":"blocked"' /tmp/eve.json; do sleep 1; done
sleep 2
echo "delivered $(wc -c </tmp/copy)"
echo "markers $(grep -c DROP-THIS /tmp/copy)"
weir -c /suricata.yaml status --json
"""


@pytest.mark.parametrize("seed", SEEDS)
def test_with_sanitizers(cleanup, seed):
    host = net.Host(cleanup, net.CPUS[0])
    host.run("iptables -A OUTPUT -p udp -j NFQUEUE")
    host.run(f"{ROOT}/build/tests/queue_driver.sanitized {seed} 40000")


def boot(tmp_path, script, *programs):
    for name in ("standard", "NFQUEUE"):
        extension = next(Path("/usr/lib").glob(f"*/xtables/libxt_{name}.so"))
        folder = tmp_path / "root" / extension.parent.relative_to("/")
        folder.mkdir(parents=True, exist_ok=True)
        shutil.copy(extension, folder)
    modules = ["nfnetlink", "nfnetlink_queue", "x_tables", "ip_tables", "iptable_filter"]
    iptables = Path(shutil.which("iptables-legacy"))
    return vm.run(tmp_path, script, [iptables, *programs], [*modules, "xt_NFQUEUE"])


def test_on_debian_12_kernel(tmp_path):
    console = boot(tmp_path, ON_DEBIAN_12, ROOT / "build/tests/queue_driver")

    assert "ended with 0" in console, console[-4000:]


@pytest.mark.full
def test_suricata_on_debian_12_kernel(suricata, tmp_path):
    root, engine = tmp_path / "root", suricata.program.parents[1] / "root"
    loader = next(engine.glob("**/lib/*/ld-linux*"))
    search = ":".join(f"{engine}/{folder}/{loader.parent.name}" for folder in ("usr/lib", "lib"))
    command = [loader, "--library-path", search, "--list", engine / "usr/bin/suricata"]
    libraries = re.findall(r"=> (\S+)", subprocess.check_output(command, text=True))
    (root / "engine").mkdir(parents=True)
    for file in [*libraries, engine / "usr/bin/suricata"]:
        shutil.copy(file, root / "engine")
    shutil.copy(loader, root / "engine/loader")
    (root / "magic").write_text("0 string weir test\n")
    settings = SMALL | {
        "magic-file": "/magic",
        "plugins": ["/bin/weir.so"],
        "weir.offload.inline": "yes",
        "weir.run-dir": "/tmp/run",
        "default-log-dir": "/tmp",
        "rule-files": ["/test.rules"],
    }
    write_rules(root, *RULES)
    suricata.configure(root, [], settings)
    # Each whole segment of the second part holds the word.
    (root / "file").write_bytes(bytes(3 * MB) + b"DROP-THIS " * 1000)
    console = boot(tmp_path, WITH_SURICATA, WEIR, suricata.plugin)

    assert "markers 0" in console, console[-4000:]
    assert int(re.findall(r"delivered (\d+)", console)[0]) > 2.9 * MB
    assert '"action":"blocked"' in console
    assert int(re.findall(r'"skipped_depth": ?(\d+)', console)[0]) > 200
