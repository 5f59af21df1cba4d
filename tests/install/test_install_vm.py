"""The daemon's capabilities on Linux 6.1, where the host detector may watch all."""

import re
import shutil
from pathlib import Path

import pytest

from lab import ROOT, WEIR, vm

SETTINGS = """
weir:
  ban: {interfaces: [lo]}
  host:
    scope: host
    responses:
      - {executable: /bin/kills, kill-above: 3}
      - {executable: /bin/waits, delay: 1ms}
"""
SCRIPT = """
for name in kills waits; do cp /bin/host-player /bin/$name; done
other() { /bin/setpriv --reuid 1000 "$@"; }
/bin/setpriv --bounding-set -all,CAPS --no-new-privs weir -c /weir.yaml run 2>/tmp/log &
until grep -qs running /tmp/log || ! kill -0 $!; do sleep 0.1; done
grep CapEff /proc/$!/status
weir -c /weir.yaml ban status
other kills 600 601; other waits 600 601
weir host normalize kills waits
other kills 700 701 702 703 704; echo "kills: $?"
other waits 700 701; echo "waits: $?"
kill $!; wait $!; echo "daemon: $?"; cat /tmp/log
grep -o 'process delayed' /var/log/weir/eve.json
"""


@pytest.mark.full
def test_the_units_capabilities_suffice_on_debian_12_kernel(tmp_path):
    unit = (ROOT / "dist/systemd/weir.service.in").read_text()
    names = re.findall(r"CAP_(\w+)", unit)
    (tmp_path / "root").mkdir(mode=0o755)
    (tmp_path / "root/weir.yaml").write_text(SETTINGS)
    script = SCRIPT.replace("CAPS", ",".join(f"+{name.lower()}" for name in names))
    programs = [WEIR, ROOT / "build/tests/host-player", Path(shutil.which("setpriv"))]
    console = vm.run(tmp_path, script, programs)

    assert int(re.search(r"CapEff:\s*(\w+)", console)[1], 16).bit_count() == len(names)
    for result in ("xdp-generic", "daemon: 0", "kills: 137", "waits: 0"):
        assert result in console, console
    assert "process delayed" in console
