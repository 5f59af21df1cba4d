"""With Debian's Suricata."""

import re
import shutil
import signal

import pytest
from doctor_patient import faults, read, texts

from lab import WEIR, net
from lab.suricata import QUICK_START, Suricata, write_rules

IDLE = "warning running.offload"
PORTS = {"af-packet": [{"interface": "span0", "threads": 1}]}


def install(patient, suricata, settings=None):
    """One suricata.yaml holds all settings, and lists the plugin."""
    rules = [write_rules(patient.folder, 'alert ip any any -> any any (content:"xyzzy"; sid:1;)')]
    own = patient.node.places | QUICK_START | PORTS | {"plugins": [suricata.plugin]}
    patient.node.config = suricata.configure(patient.folder, rules, own | (settings or {}))
    patient.path = [suricata.program.parent]


def output(suricata, name):
    shipped = (suricata.etc / "suricata.yaml").read_text()
    section = re.search(r"^outputs:\n(.*?)^\w", shipped, re.M | re.S)[1]
    return f"outputs.{re.findall(r'^  - ([-a-z]+)', section, re.M).index(name)}.{name}"


def test_a_suricata_without_the_plugin_is_a_fault_only_if_weir_needs_it(patient):
    suricata, hide = Suricata(7), "mount -t tmpfs none /etc; mkdir /etc/suricata"
    yaml = suricata.configure(patient.folder, [], {})
    etc = f"{hide}; cp {yaml} /etc/suricata"
    patient.node.configure({"offload.mode": "exact"})
    patient.fault("broken suricata.installed")
    patient.path = [suricata.program.parent]
    patient.fault("broken suricata.config", hide)
    assert patient.fault("broken suricata.listed", etc)["file"] == "/etc/suricata/suricata.yaml"
    patient.node.configure({"ban.interfaces": ["eth0"]})
    assert patient.faults(etc) == {}


def test_the_files_that_are_read_by_default(patient):
    suricata = Suricata(7)
    yaml = suricata.configure(patient.folder, [], patient.node.places)
    etc = "mount -t tmpfs none /etc; mkdir /etc/suricata /etc/weir"
    etc += f"; cp {yaml} /etc/suricata; cp {patient.node.config} /etc/weir"
    found = read(patient.shell(f"{etc}; {WEIR} doctor --json", mounts=True))
    assert list(faults(found)) == ["warning settings.two-files"]


def test_settings_that_suricata_drops(patient):
    """As after pasting from two pages of the guide."""
    install(patient, Suricata(7))
    yaml = patient.node.config
    text = re.sub(r"(?m)^weir\..*\n", "", yaml.read_text())
    places = "".join(f"  {name[5:]}: {path}\n" for name, path in patient.node.places.items())
    first = "weir:\n  offload:\n    max_flows: 99\n    mirror: []\n  ban:\n    allow: [192.0.2.1]\n"
    yaml.write_text(text + first + places)
    assert "broken suricata.unseen" not in patient.faults()

    yaml.write_text(text + first + "weir:\n" + places)
    assert "weir.offload.max_flows and 1 more" in patient.faults()["broken suricata.unseen"]["text"]
    yaml.write_text(text + first + places + "  ban:\n    max-bans: 99\n")
    assert "drops weir.ban.allow of" in patient.faults()["broken suricata.unseen"]["text"]


@pytest.mark.parametrize("series", [7, pytest.param(8, marks=pytest.mark.full)])
def test_listing_the_plugin_keeps_the_others(patient, series):
    suricata = Suricata(series)
    home, other = patient.folder / "installed", patient.folder / "other-plugins"
    home.mkdir()
    other.mkdir()
    for file in (WEIR, suricata.plugin):
        shutil.copy(file, home)
    (home / "python").symlink_to(WEIR.parent / "python")
    install(patient, suricata, {"plugins": [other]})
    finding = patient.fault("broken suricata.listed", program=home / "weir")
    assert str(other) in finding["paste"]
    patient.mend(finding)
    found = patient.examine(program=home / "weir")
    assert list(faults(found)) == [IDLE]
    assert f"{home}/weir.so is listed, and fits" in texts(found, "suricata")

    shutil.copy(Suricata(15 - suricata.series).plugin, home)
    finding = patient.faults(program=home / "weir")["broken suricata.fit"]
    assert re.search(rf"built for .*, not {suricata.series}\.0\.", finding["text"])
    assert finding["command"] == "weir-rebuild"


def test_a_plugin_that_is_missing_or_no_plugin(patient):
    plugin = patient.folder / "lib/weir.so"
    install(patient, Suricata(8), {"plugins": [plugin]})
    finding = patient.faults()["broken suricata.fit"]
    assert re.fullmatch(rf"make -C .* && install -D \S+ {plugin}", finding["command"])
    plugin.parent.mkdir()
    plugin.write_text("no program")
    assert "weir.so" in patient.faults()["broken suricata.fit"]["text"]


def test_a_file_that_suricata_cannot_read(patient):
    install(patient, Suricata(8))
    patient.node.config.write_text(patient.node.config.read_text().replace("%YAML 1.1\n", ""))
    assert "broken suricata.config" in patient.faults()


def test_settings_that_turn_or_hold_the_offload_off(patient):
    suricata = Suricata(8)
    settings = {f"{output(suricata, 'pcap-log')}.enabled": "yes", "stream.reassembly.depth": 0}
    install(patient, suricata, settings)
    finding = patient.faults()["broken suricata.offload"]
    assert "pcap-log" in finding["text"]
    patient.mend(finding)
    patient.mend(patient.faults()["warning suricata.depth"])
    patient.fault(IDLE)


@pytest.mark.full
@pytest.mark.parametrize("cause", ["tcp-data", "multi-detect.enabled"])
def test_each_switch_is_turned_off_by_its_mend(patient, suricata, cause):
    name = f"{output(suricata, cause)}.enabled" if cause == "tcp-data" else cause
    install(patient, suricata, {name: "yes", "multi-detect.selector": "direct"})
    patient.mend(patient.faults()["broken suricata.offload"])
    patient.fault(IDLE)


@pytest.mark.full
def test_no_setting_is_a_fault_while_the_offload_is_not_wanted(patient, suricata):
    install(patient, suricata, {"stream.inline": "yes", "weir.offload.mode": "off"})
    patient.fault(IDLE)


def forwarding(mode):
    return [
        {"interface": one, "copy-iface": other, "copy-mode": mode, "cluster-id": at, "threads": 1}
        for at, (one, other) in enumerate((("span0", "eth0"), ("eth0", "span0")), 1)
    ]


def assert_keeps_the_traffic(patient, paste):
    """No advice but this, which leaves Suricata in the path."""
    found = [item for name, item in patient.faults().items() if name != IDLE]
    assert {item["paste"] for item in found} == {paste}
    assert not any(re.search("remove|--af-packet", item["mend"], re.I) for item in found)
    patient.mend(found[0])


@pytest.mark.parametrize(
    ("settings", "paste"),
    [
        ({"af-packet": forwarding("ips")}, "weir.offload.inline: yes"),
        ({"af-packet": forwarding("tap")}, "weir.offload.inline: yes"),
        ({"stream.inline": "yes", "stream.reassembly.depth": 0}, "weir.offload.mode: off"),
    ],
    ids=["ips", "tap", "stream.inline"],
)
def test_an_inline_suricata_is_left_inline(patient, settings, paste):
    suricata, node = Suricata(7), patient.node
    install(patient, suricata, settings)

    def start():
        process = patient.host.start(f"{suricata.program} -c {node.config} --af-packet")
        patient.host.cleanup.callback(process.kill)
        net.wait_for("the plugin", lambda: node.status("offload").get("pid") == process.pid)
        return process

    process = start()
    assert_keeps_the_traffic(patient, paste)
    process.kill()
    process.wait()
    start()
    assert patient.faults() == {}
    assert node.ask("status").returncode == 0


def test_copy_mode_where_the_kernel_defragments(patient):
    ports = [port | {"threads": 2} for port in forwarding("ips")]
    install(patient, Suricata(7), {"af-packet": ports, "weir.offload.inline": "yes"})
    assert "defrag: no" in patient.faults()["broken suricata.offload"]["text"]


def test_advice_names_the_file_that_has_the_section(patient, monkeypatch):
    monkeypatch.delitem(QUICK_START, "weir.offload.max-flows")
    install(patient, Suricata(7), {"af-packet": forwarding("ips")})
    own = "echo 'weir: {offload: {max-flows: 64}}' >/etc/weir/weir.yaml"
    etc = f"mount -t tmpfs none /etc; mkdir /etc/weir; {own}"
    assert patient.faults(etc)["broken suricata.offload"]["file"] == "/etc/weir/weir.yaml"


def test_mirror_ports(patient):
    ports = [{"interface": name} for name in ("span0", "eth0", "eth7", "lo")]
    ports[1] |= {"copy-mode": "tap", "copy-iface": "span0"}
    mirrors = ["span0", "eth0", "span0-peer"]
    install(patient, Suricata(7), {"af-packet": ports, "weir.offload.mirror": mirrors})
    patient.host.run("ethtool -K span0-peer rxvlan off")
    patient.attach_foreign("span0", "xdpgeneric")
    found = patient.faults()
    assert "eth0 has an address" in found["warning interfaces.not-a-mirror"]["text"]
    assert "span0-peer" in found["warning interfaces.not-captured"]["text"]
    assert "eth7" in found["warning interfaces.missing"]["text"]
    assert "lo is not" in found["warning interfaces.not-ethernet"]["text"]
    assert "copy-mode of eth0" in found["warning suricata.held-back"]["text"]
    patient.mend(found["broken interfaces.foreign-xdp"])
    assert "xdp" not in patient.host.run("ip link")
    patient.attach_foreign("span0", "xdpdrv")
    patient.mend(found["broken interfaces.foreign-xdp"])
    assert "xdp" not in patient.host.run("ip link")


def test_a_running_suricata(patient):
    suricata, node = Suricata(8), patient.node
    install(patient, suricata, {"weir.offload": {"mirror": ["span0"], "max-flows": 64}})
    process = patient.host.start(f"{suricata.program} -c {node.config} --af-packet")
    patient.host.cleanup.callback(process.kill)
    net.wait_for("the offload", lambda: node.status("offload").get("active"))
    node.weir("offload", "pause")
    patient.mend(patient.fault("warning running.paused"))
    found = patient.examine()
    assert faults(found) == {}
    assert "runs the offload in exact mode" in texts(found, "running")

    patient.host.run("ip link set span0 down")
    net.wait_for("the socket to close", lambda: node.ask("status").returncode)
    assert "no socket" in patient.faults()["broken running.port"]["text"]
    patient.host.run("ip link set span0 up")
    net.wait_for("a new socket", lambda: not node.ask("status").returncode)

    net.wait_for("the rule", lambda: node.status("offload").get("loaded_rules") == 1)
    write_rules(patient.folder)
    process.send_signal(signal.SIGUSR2)
    net.wait_for("the reload", lambda: node.status("offload")["loaded_rules"] == 0)
    patient.fault("warning running.no-rules")


@pytest.mark.full
def test_a_suricata_that_was_started_with_other_capture(patient):
    suricata, node = Suricata(7), patient.node
    install(patient, suricata)
    process = patient.host.start(f"{suricata.program} -c {node.config} --pcap=span0")
    patient.host.cleanup.callback(process.kill)
    net.wait_for(
        "the plugin", lambda: node.status("offload").get("reason_code") == "capture-method"
    )
    assert "needs AF_PACKET" in patient.fault("broken running.offload")["text"]


def test_suricata_on_a_netfilter_queue_is_left_there(patient):
    suricata, node = Suricata(8), patient.node
    install(patient, suricata)

    def start():
        process = patient.host.start(f"{suricata.program} -c {node.config} -q 0")
        patient.host.cleanup.callback(process.kill)
        net.wait_for("the plugin", lambda: node.status("offload").get("pid") == process.pid)
        return process

    process = start()
    assert node.status("offload")["reason_code"] == "ips-mode"
    assert "--af-packet" not in node.ask("status").stdout
    found = [item for name, item in patient.faults().items() if name != IDLE]
    assert {item["paste"] for item in found} == {"weir.offload.inline: yes"}
    patient.mend(found[0])
    net.kill(process)
    start()
    assert patient.faults() == {}
    assert node.status("offload")["interfaces"][0]["attach"] == "nfqueue"
