"""The guide's recipes, as an operator pastes them."""

import re
import socket
from types import SimpleNamespace

import pytest
import tls_flows
from causes import kept, send, vxlan

from lab import ROOT, net
from lab.engine import LIGHT, MARKER_RULE
from lab.sensor import Sensor
from lab.suricata import Suricata, write_rules

RECIPES = {"A mirror port": "xdp-native", "A cloud mirror": "socket", "A server": "socket"}


@pytest.mark.parametrize("series", [8, pytest.param(7, marks=pytest.mark.full)])
@pytest.mark.parametrize("title", RECIPES)
def test_a_recipe_skips_most_of_a_download(cleanup, tmp_path, title, series):
    suricata, host, source = Suricata(series), net.Host(cleanup), net.Host(cleanup)
    guide = (ROOT / "docs/guide/offload.md").read_text()
    recipe = re.search(rf"^### {title}$.*?```yaml\n(.*?)```", guide, re.M | re.S)[1]
    link = re.search(r"interface: (\w+)", recipe)[1]
    net.connect(source, link, host, link, quiet=True)
    for end in (source, host) if "cloud" in title else ():
        end.run(f"ip link set {link} mtu 1600")
    if RECIPES[title] == "socket":
        host.run(f"ip addr add 192.0.2.9/24 dev {link}")
    with source.inside():
        wire = cleanup.enter_context(socket.socket(socket.AF_PACKET, socket.SOCK_RAW))
    wire.bind((link, 0))

    pasted = tmp_path / "recipe.yaml"
    pasted.write_text(
        "%YAML 1.1\n---\n" + recipe.replace("/usr/lib/weir/weir.so", str(suricata.plugin))
    )
    command = f"{{suricata}} --af-packet --include {pasted} --set weir.run-dir={tmp_path}/run"
    sensor = Sensor(suricata, host, tmp_path, link)
    sensor.start([write_rules(tmp_path, MARKER_RULE)], "socket", LIGHT, command=command).ready()
    cleanup.callback(sensor.process.kill)

    packets = tls_flows.connection(40000, 4_000_000).packets
    packets = vxlan(packets).packets if "cloud" in title else packets
    send(SimpleNamespace(sensor=sensor, wire=wire), packets)
    (port,) = sensor.status()["interfaces"]
    counters = port["counters"]
    assert (port["attach"], counters["seen_packets"]) == (RECIPES[title], len(packets))
    assert counters["skipped_packets"] > 0.5 * len(packets)
    assert counters["skipped_packets"] + sum(kept(counters).values()) <= len(packets)
