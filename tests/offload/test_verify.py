"""`weir verify` and `weir explain` on configurations and captures as users have them."""

import json
import os
import re
import shutil
import struct
import subprocess

import pytest

from lab import ROOT, WEIR, pcap
from lab.gateway import DROP_LOG
from lab.packets import CLIENT, Flow
from lab.suricata import OWN_RULES

pytestmark = pytest.mark.once


def weir(*words, program=WEIR, **options):
    command = [program, *words]
    return subprocess.run(command, capture_output=True, errors="replace", check=False, **options)


@pytest.fixture
def capture(tmp_path):
    flow = Flow((20000, 9999))
    for count in range(100):
        flow.datagram(CLIENT, b"WEIR-TEST-MARKER" if count == 90 else b"\xf0" * 99)
    return pcap.write(tmp_path / "a capture.pcap", flow.packets)


@pytest.fixture
def verify(suricata, tmp_path):
    """Runs verify as after `make`: with suricata on PATH, and weir.so beside weir."""
    home = tmp_path / "home"
    home.mkdir()
    for path in (WEIR, suricata.plugin):
        shutil.copy(path, home)
    (home / "python").symlink_to(ROOT / "build/python")
    env = os.environ | {"PATH": f"{suricata.program.parent}:{os.environ['PATH']}"}

    def run(capture, settings=None, *words, config=None):
        config = config or suricata.configure(tmp_path / "live", [], settings or {})
        words = ["-c", config, "verify", "-S", OWN_RULES, "-r", capture, *words]
        return weir(*words, program=home / "weir", env=env)

    return run


def test_verify_leaves_live_files_alone(verify, capture, suricata, tmp_path):
    live = tmp_path / "live"
    settings = {
        "plugins": [suricata.plugin],
        "outputs.0.fast.filename": live / "fast.log",
        "outputs.1.eve-log.filename": live / "eve.json",
        "outputs.1.eve-log.threaded": "yes",
        "logging.outputs.1.file.filename": live / "suricata.log",
        "run-as.user": "nobody",
    }
    done = verify(capture, settings)

    assert (done.returncode, done.stderr) == (0, "")
    first = r"same: 2 records, 1 of them alerts; weir skipped [\d.]+% of all packets \(8\d of \d+\)"
    assert re.match(rf"{first}\nThe rest: [\d.]+% flow starts", done.stdout), done.stdout
    assert [path.name for path in live.iterdir()] == ["suricata.yaml"]


def test_verify_with_the_example_configuration(verify, capture, suricata):
    words = ["--json", "--plugin", suricata.plugin]
    done = verify(capture, None, *words, config=ROOT / "suricata.yaml.example")
    summary = json.loads(done.stdout)
    assert (summary["same"], summary["alerts"]) == (True, 1)
    assert summary["counters"]["skipped_udp"] > 70


def test_verify_without_eve_output(verify, capture):
    done = verify(capture, {"outputs.1.eve-log.enabled": "no"})
    assert done.stdout.startswith("same: 2 records, 1 of them alerts")


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"weir.offload.mode": "off"}, "weir.offload.mode is off"),
        ({"stream.inline": "yes"}, "stream.inline is on"),
        ({"plugins": ["/nowhere/weir.so"]}, "weir.so did not load"),
    ],
)
def test_verify_fails_if_the_offload_is_not_active(verify, capture, settings, reason):
    done = verify(capture, settings)
    assert done.returncode == 1
    assert f"the offload was not active: {reason}" in done.stderr


def test_verify_names_a_bad_capture(verify, tmp_path):
    assert "No such file or directory" in verify(tmp_path / "gone.pcap").stderr
    done = verify(OWN_RULES)
    assert done.returncode == 1
    assert "weir.rules: not a pcap or pcapng file" in done.stderr


def including(suricata, folder, settings, **sections):
    """A configuration whose last line includes a file that redefines these sections."""
    config = suricata.configure(folder, [], {**settings, "include": "more.yaml"})
    lines = [f"{name}: {json.dumps(value, default=str)}" for name, value in sections.items()]
    (folder / "more.yaml").write_text("\n".join(["%YAML 1.1", "---", *lines, ""]))
    return config


def eve_log(path, *types):
    return {"eve-log": {"enabled": "yes", "filename": path, "types": types}}


def test_an_include_redefines_outputs(verify, capture, suricata, tmp_path):
    live = tmp_path / "live"
    outputs = [eve_log(live / "eve.json", "alert", "flow")]
    done = verify(capture, config=including(suricata, live, {}, outputs=outputs))

    assert done.stdout.startswith("same: 2 records, 1 of them alerts"), done.stderr
    assert sorted(path.name for path in live.iterdir()) == ["more.yaml", "suricata.yaml"]


def test_the_pcap_log_of_an_include_is_seen(verify, capture, suricata, tmp_path):
    live = tmp_path / "live"
    outputs = [{"pcap-log": {"enabled": "yes", "dir": live}}, eve_log("eve.json", "alert")]
    config = including(suricata, live, {}, outputs=outputs)
    words = ["-c", config, "--suricata", suricata.program, "--plugin", suricata.plugin]

    for done in (verify(capture, config=config), weir("explain", *words)):
        assert done.returncode == 1
        assert "the pcap-log output needs every packet" in done.stdout + done.stderr
    assert sorted(path.name for path in live.iterdir()) == ["more.yaml", "suricata.yaml"]


def test_an_include_redefines_other_sections(verify, capture, suricata, tmp_path):
    replaced = {"weir.offload.mode": "off", "plugins": ["/nowhere/a.so", "/nowhere/ndpi.so"]}
    sections = {"weir": {"run-dir": tmp_path / "run"}, "plugins": [suricata.plugin]}
    done = verify(capture, config=including(suricata, tmp_path / "live", replaced, **sections))
    assert done.stdout.startswith("same: 2 records, 1 of them alerts"), done.stderr


def test_set_does_not_lead_logs_elsewhere(verify, capture, tmp_path):
    done = verify(capture, None, "--set", f"outputs.1.eve-log.filename={tmp_path}/eve.json")
    assert done.stdout.startswith("same: 2 records, 1 of them alerts"), done.stderr
    assert not (tmp_path / "eve.json").exists()


@pytest.mark.parametrize("types", [["flow"], ["stats"], ["flow", {"alert": {"enabled": "no"}}]])
def test_alerts_are_compared_though_eve_lacks_them(verify, capture, suricata, tmp_path, types):
    config = including(suricata, tmp_path / "live", {}, outputs=[eve_log("eve.json", *types)])
    done = verify(capture, config=config)
    assert done.stdout.startswith("same: 2 records, 1 of them alerts"), done.stderr


def test_comparing_nothing_is_not_same(verify, capture, suricata, tmp_path):
    config = including(suricata, tmp_path / "live", {}, outputs=[eve_log("eve.json", "alert")])
    quiet = pcap.write(tmp_path / "quiet.pcap", list(pcap.read(capture))[:80])

    done = verify(quiet, config=config)
    assert (done.returncode, done.stdout.split(":")[0]) == (1, "nothing compared")
    assert json.loads(verify(quiet, None, "--json", config=config).stdout)["same"] is False


def as_pcapng(capture):
    def block(kind, body):
        body += bytes(-len(body) % 4)
        return struct.pack(f"<II{len(body)}sI", kind, len(body) + 12, body, len(body) + 12)

    data = block(0x0A0D0D0A, struct.pack("<IHHq", 0x1A2B3C4D, 1, 0, -1))
    data += block(1, struct.pack("<HHI", 1, 0, 65535))
    for time, frame in pcap.read(capture):
        head = struct.pack("<5I", 0, *divmod(time, 1 << 32), len(frame), len(frame))
        data += block(6, head + frame)
    return data


@pytest.mark.parametrize("pcapng", [False, True], ids=["pcap", "pcapng"])
def test_a_cut_capture_is_compared_up_to_the_cut(verify, capture, pcapng):
    capture.write_bytes((as_pcapng(capture) if pcapng else capture.read_bytes())[:-20])
    done = verify(capture)

    assert (done.returncode, done.stderr) == (0, "")
    assert "ends within a packet" in done.stdout
    assert "same: 2 records, 1 of them alerts" in done.stdout


@pytest.mark.parametrize("size", [10, 24, 60])
def test_a_capture_without_a_whole_packet_is_named(verify, capture, size):
    capture.write_bytes(capture.read_bytes()[:size])
    done = verify(capture)
    assert done.returncode == 1
    assert f"Suricata cannot read {capture}" in done.stderr


def test_a_corrupt_capture_is_not_taken_for_a_cut_one(verify, capture):
    capture.write_bytes(capture.read_bytes() + b"\xff" * 100)
    done = verify(capture)
    assert done.returncode == 1
    assert f"Suricata cannot read {capture}" in done.stderr


@pytest.mark.once(logs_drops={False: 7, True: 8})
@pytest.mark.parametrize("logs_drops", [False, True])
def test_verify_as_an_ips_compares_drops(verify, capture, tmp_path, logs_drops):
    rules = tmp_path / "drop.rules"
    rules.write_text('drop udp any any -> any any (content:"WEIR-TEST-MARKER"; sid:1;)\n')
    done = verify(capture, DROP_LOG if logs_drops else {}, "--simulate-ips", "-S", rules, "--json")
    summary = json.loads(done.stdout)

    assert (done.returncode, summary["same"], summary["drops"]) == (0, True, 1)
    assert summary["counters"]["skipped_packets"] > 50
