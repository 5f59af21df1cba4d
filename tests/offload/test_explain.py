"""weir explain ranks what holds the offload back."""

import json
import random
import re
import subprocess

import pytest
import tls_flows
from causes import SHALLOW, blocker, download, merged, send

from lab import WEIR, pcap
from lab.engine import MARKER_RULE, Engine
from lab.packets import CLIENT, SERVER, START, Flow, Tcp
from lab.suricata import QUICK_START, Suricata, write_rules

EVERYWHERE = (
    'alert ip any any -> any any (msg:"tags hosts"; content:"xyzzy"; '
    "tag:host,9,seconds,src; sid:{};)"
)
TLS_RULE = 'alert tls any any -> any any (msg:"frames"; frame:tls.pdu; content:"|18|"; sid:{};)'


def explain(suricata, config, *words, before=()):
    command = [*before, WEIR, "explain", *(["-c", config] if config else []), *words]
    command += ["--suricata", suricata.program, "--plugin", suricata.plugin]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (done.returncode, done.stderr) == (0, "")
    return [*map(json.loads, done.stdout.splitlines())] if "--json" in words else done.stdout


def configure(suricata, folder, rules, settings=None):
    return suricata.configure(folder, [write_rules(folder, *rules)], QUICK_START | (settings or {}))


def file_store(suricata):
    shipped = (suricata.etc / "suricata.yaml").read_text()
    section = re.search(r"^outputs:\n(.*?)^\w", shipped, re.M | re.S)[1]
    return f"outputs.{re.findall(r'^  - ([-a-z]+)', section, re.M).index('file-store')}.file-store"


@pytest.mark.parametrize("series", [7, pytest.param(8, marks=pytest.mark.full)])
def test_without_traffic_the_widest_rule_comes_first(series, tmp_path):
    suricata = Suricata(series)
    one_host = blocker(1).replace("any any ->", "192.0.2.1 any ->")
    harmless = [
        'alert tcp any any -> any any (flow:not_established; pcre:"/x/"; sid:20;)',
        'alert icmp any any -> any any (pcre:"/x/"; sid:21;)',
    ]
    rules = [one_host, blocker(2, 8080), blocker(3), EVERYWHERE.format(4), TLS_RULE.format(5)]
    rules += [blocker(6, 80, "gid:3;"), *harmless]
    store = file_store(suricata)
    settings = {f"{store}.enabled": "yes", f"{store}.stream-depth": 0}
    found = explain(suricata, configure(suricata, tmp_path, rules, settings), "--json")

    assert [item["sid"] for item in found if "sid" in item][:4] == [4, 5, 3, 6]
    assert {item.get("sid") for item in found} == {1, 2, 3, 4, 5, 6, None}
    # These two have no depth by default.
    assert {item["setting"].split(".")[-2] for item in found if "sid" not in item} - {"pop3"} == {
        "smb"
    }
    assert {item["basis"] for item in found} == {"estimate"}

    hide = (
        f"mount -t tmpfs none /etc; mkdir /etc/suricata; cp {tmp_path}/suricata.yaml /etc/suricata"
    )
    before = ["unshare", "--mount", "sh", "-ec", f'{hide}; exec "$@"', "sh"]
    text = explain(suricata, None, before=before)
    assert f"  ... and {len(found) - 5} more; --all lists them\n" in text
    disable = text.partition("suricata-update:\n")[2].splitlines()
    assert "# 1:1  (it costs little)\n" in explain(suricata, tmp_path / "suricata.yaml", "--all")
    assert disable[:8] == [
        "# tags hosts",
        "1:4",
        "# frames",
        "1:5",
        "# blocker 3",
        "1:3",
        "# blocker 6",
        "3:6",
    ]


def test_on_a_capture_each_costs_the_packets_that_it_keeps(suricata, tmp_path):
    """Two rules block the same flow, and one has no flow to block."""
    common = 'alert tcp-pkt any 9003 -> any any (content:"|00 00|"; pcre:"/^[a-c]{40}/"; sid:5;)'
    rules = [blocker(1, 9001), blocker(2, 9002), blocker(3, 9002), blocker(4, 9004), common]
    flows = {
        1: download(2001, 750_000, 9001, pace=1000),
        2: download(2002, 6_000_000, 9002, pace=1000),
        5: download(2003, 3_000_000, 9003, pace=1000),
        6: tls_flows.connection(2004, 500_000),
    }
    packets = merged(*flows.values())
    capture = pcap.write(tmp_path / "in.pcap", packets)
    config = configure(
        suricata, tmp_path, [*rules, TLS_RULE.format(6)], {"stream.reassembly.depth": "128kb"}
    )
    *found, whole = explain(suricata, config, "-r", capture, "--json")
    found = [item for item in found if item["kind"] != "slows"]

    assert whole["counters"]["seen_packets"] == len(packets)
    assert [item["sid"] for item in found] == [2, 3, 1, 6, 5]
    cost = {item["sid"]: item["packets"] for item in found}
    assert cost[2] == cost[3] == pytest.approx(0.8 * len(flows[2].packets), rel=0.2)
    # Its segments past the depth: the flow ends before it is taken back.
    assert cost[1] == pytest.approx((750_000 - (128 << 10)) / 1400, rel=0.1)
    # Up to the depth, and for the 10 ms or 100 packets of a hand-over.
    assert 0 < cost[6] - len(download(1, 128 << 10).packets) + 20 < 140
    hits = sum(b"\0\0" in frame[66:] for _, frame in flows[5].packets[200:])
    assert cost[5] == pytest.approx(hits, abs=5)
    assert found[0]["share"] == pytest.approx(cost[2] / len(packets), abs=1e-4)


def test_scans_that_run_over_their_budget_are_named(tmp_path):
    suricata, flow = Suricata(8), Flow((20000, 9999), pace=1000)
    for _ in range(300):
        flow.datagram(CLIENT, b"\xf0" + b"abcdefgh" * 170)
    rule = 'alert udp any any -> any any (content:"abcdefgh"; fast_pattern; content:"%s"; sid:%d;)'
    config = configure(suricata, tmp_path, [rule % (f"never{sid}", sid) for sid in range(1, 9)])
    text = explain(suricata, config, "-r", pcap.write(tmp_path / "in.pcap", flow.packets))
    assert re.search(r"^ +[5-9]\d\.\d%  scans that cost too much$", text, re.M), text
    assert "sid " not in text


def on_capture(suricata, folder, packets, settings=None):
    # For this rule Suricata keeps a window's bytes of each stream.
    rule = "alert tcp any any -> any any (stream-event:reassembly_overlap_different_data; sid:1;)"
    config = configure(suricata, folder, [rule], settings)
    return explain(suricata, config, "-r", pcap.write(folder / "in.pcap", packets), "--json")


@pytest.mark.parametrize("cap", ["1600kb", "64mb"])
def test_a_full_memcap_is_named(suricata, tmp_path, cap):
    """Suricata misses a handshake while the cap is full, and never learns that the flow is
    encrypted. The capture misses that of a later flow."""
    filling = [
        download(3000 + n, 1_100_000, 80, http=True, pace=200, windows=[4000] * 2) for n in range(4)
    ]
    for flow in filling:
        flow.close()
    rng = random.Random(1)
    refused = tls_flows.shake_hands(Tcp((2000, 443), now=START + 120_000).open(), rng)
    refused.now = START + 5_000_000
    refused.stream(SERVER, tls_flows.data(rng, 900_000), 1400)
    missed = tls_flows.connection(2001, 300_000, now=refused.now)
    del missed.packets[3]
    packets = merged(*filling, refused, missed)
    *found, _ = on_capture(suricata, tmp_path, packets, {"stream.reassembly.memcap": cap})

    named = [(item["where"], item["packets"]) for item in found if "setting" in item]
    kept = pytest.approx(len(refused.packets), rel=0.1)
    assert named == [("stream.reassembly.memcap = 1600kb", kept)] * (cap == "1600kb")


def test_a_third_vlan_id_is_named(tmp_path):
    tagged, flow = Flow((20001, 7777), vlans=(100, 7, 3)), tls_flows.connection(2000, 300_000)
    tagged.datagram(CLIENT, b"x")
    (found, _) = on_capture(Suricata(7), tmp_path, tagged.packets + flow.packets)
    assert (found["where"], found["share"]) == ("vlan.use-for-tracking = true", 1)
    assert "three VLAN tags" in found["cause"]


def test_copy_mode_is_to_blame_only_without_the_inline_setting(tmp_path):
    suricata, ends = Suricata(8), (("eth0", "eth1"), ("eth1", "eth0"))
    ports = [{"interface": one, "copy-iface": other, "copy-mode": "tap"} for one, other in ends]
    for inline, shares in (("no", [0.5, 0.5]), ("yes", [])):
        settings = {"af-packet": ports, "weir.offload.inline": inline}
        found = explain(suricata, configure(suricata, tmp_path, [], settings), "--json")
        assert [item["share"] for item in found if "copy-mode" in item["where"]] == shares


def test_a_running_suricata_is_asked_and_the_doctor_warns(cleanup):
    suricata = Suricata(8)
    engine = Engine(cleanup, suricata)
    sensor = engine.start(
        SHALLOW,
        [
            MARKER_RULE,
            blocker(7, 9001),
            EVERYWHERE.format(8).replace("any any ->", "172.16.0.0/12 any ->"),
        ],
    )

    def warnings():
        done = engine.node.ask("doctor", "--json", "--suricata", suricata.program)
        found = map(json.loads, done.stdout.splitlines())
        return {item["area"]: item for item in found if item["check"] == "kept"}

    (finding,) = warnings().values()
    assert (finding["area"], finding["level"]) == ("suricata", "warning")
    assert finding["text"].endswith("most traffic from being skipped: sid 8")

    send(engine, download(2000, 6_000_000, 9001).packets)
    (finding,) = warnings().values()
    assert re.search(r"keep \d\d% of all packets from being skipped: sid 7$", finding["text"])
    assert finding["command"].endswith(f"-c {sensor.config} explain")
    (item,) = (item for item in explain(suricata, sensor.config, "--json") if item.get("sid") == 7)
    assert (item["basis"], item["packets"]) == ("running", sensor.counter("kept_rule"))

    write_rules(engine.folder, MARKER_RULE)
    sensor.reload()
    assert warnings() == {}
