"""Parking on a real queue, without Suricata: here under sanitizers, and on Linux 6.1."""

import shutil
from pathlib import Path

import pytest

from lab import ROOT, net, vm

SEEDS = [1, *(pytest.param(seed, marks=pytest.mark.full) for seed in range(2, 20))]
ON_DEBIAN_12 = """
ip link set lo up
mkdir /run
iptables-legacy -A OUTPUT -j NFQUEUE
WEIR_DEBUG=1 queue_driver 1 2000
echo "ended with $?"
"""


@pytest.mark.parametrize("seed", SEEDS)
def test_with_sanitizers(cleanup, seed):
    host = net.Host(cleanup, net.CPUS[0])
    host.run("iptables -A OUTPUT -p udp -j NFQUEUE")
    host.run(f"{ROOT}/build/tests/queue_driver.sanitized {seed} 40000")


def test_on_debian_12_kernel(tmp_path):
    for name in ("standard", "NFQUEUE"):
        extension = next(Path("/usr/lib").glob(f"*/xtables/libxt_{name}.so"))
        folder = tmp_path / "root" / extension.parent.relative_to("/")
        folder.mkdir(parents=True, exist_ok=True)
        shutil.copy(extension, folder)
    programs = [ROOT / "build/tests/queue_driver", Path(shutil.which("iptables-legacy"))]
    modules = ["nfnetlink", "nfnetlink_queue", "x_tables", "ip_tables", "iptable_filter"]
    console = vm.run(tmp_path, ON_DEBIAN_12, programs, [*modules, "xt_NFQUEUE"])

    assert "ended with 0" in console, console[-4000:]
