"""Flows on two interfaces, without Suricata: here under sanitizers, and on Linux 6.1."""

import shutil
from pathlib import Path

import pytest

from lab import ROOT, net, vm

SEEDS = [1, *(pytest.param(seed, marks=pytest.mark.full) for seed in range(2, 20))]
PAIRS = (("client", "lan"), ("server", "wan"))
LINKS = "".join(
    f"link add {one} type veth peer name {other}\nlink set {one} up\nlink set {other} up\n"
    for one, other in PAIRS
)
ON_DEBIAN_12 = f"""
echo '{LINKS}' | /bin/iproute -b -
sleep 1
WEIR_DEBUG=1 split_driver copy 1 500 || exit
echo "filters: $(/bin/qdiscs filter show dev wan ingress | grep -c weir_copy)"
"""


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("mode", ["passive", "copy"])
def test_with_sanitizers(cleanup, mode, seed):
    host = net.Host(cleanup)
    for one, other in PAIRS:
        net.connect(host, one, host, other, quiet=True)
    host.run(f"{ROOT}/build/tests/split_driver.sanitized {mode} {seed} 20000")


def test_on_debian_12_kernel(tmp_path):
    # Under other names, since busybox has its own.
    tools = [
        Path(shutil.copy(shutil.which(name), tmp_path / alias))
        for name, alias in (("ip", "iproute"), ("tc", "qdiscs"))
    ]
    programs = [ROOT / "build/tests/split_driver", *tools]
    console = vm.run(tmp_path, ON_DEBIAN_12, programs, ["veth", "sch_ingress", "cls_bpf"])

    assert "filters: 1" in console, console[-4000:]
