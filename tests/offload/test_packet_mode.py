"""mode: packet, and `weir explain`."""

import json
import random
import subprocess

import pytest

from lab import ET_OPEN, WEIR, pcap
from lab.packets import CLIENT, Flow, Tcp
from lab.suricata import QUICK_START, write_rules
from lab.verify import verify

pytestmark = pytest.mark.once
PACKET_MODE = {"weir.offload.mode": "packet"}


def rule(sid, body, head="udp any any -> any any"):
    return f'alert {head} (msg:"rule {sid}"; {body} sid:{sid};)'


def run(suricata, folder, rules, sends):
    folder.mkdir(exist_ok=True)
    packets = []
    for number, (kind, ports, data) in enumerate(sends):
        flow = kind(ports, (f"10.1.{number // 250}.{number % 250}", "203.0.113.9"))
        flow.now += number * 1000
        (flow.send if kind is Tcp else flow.datagram)(CLIENT, data)
        packets += flow.packets
    capture = pcap.write(folder / "in.pcap", packets)
    verdict = verify(suricata, folder, capture, [write_rules(folder, *rules)], PACKET_MODE)
    verdict.assert_same()
    return verdict


def test_keywords_of_the_papers_automaton(suricata, tmp_path):
    words = ["he", "she", "his", "hers"]
    rules = [rule(sid, f'content:"{word}";') for sid, word in enumerate(words, 1)]
    texts = [b"shehe", b"ushers", b"this", b"shis", b"sh", b"hi s", b"h e r s"]
    verdict = run(suricata, tmp_path, rules, [(Flow, (9, 9999), text) for text in texts])

    fired = [
        (alert["pcap_cnt"], words[alert["alert"]["signature_id"] - 1])
        for alert in verdict.records("alert")
    ]
    assert sorted(fired) == [
        (1, "he"),
        (1, "she"),
        (2, "he"),
        (2, "hers"),
        (2, "she"),
        (3, "his"),
        (4, "his"),
    ]
    assert verdict.counters["skipped_no_hit"] == 3


def test_port_groups(suricata, tmp_path):
    rules = [
        rule(1, 'content:"for eighty";', "tcp any any -> any 80"),
        rule(2, 'content:"from eighty";', "tcp any 80 -> any any"),
        rule(3, 'content:"for all";', "tcp any any -> any any"),
    ]
    texts = [b"for eighty", b"from eighty", b"for all"]
    routes = [(Tcp, (999, 80)), (Tcp, (80, 999)), (Tcp, (999, 81)), (Flow, (999, 80))]
    verdict = run(suricata, tmp_path, rules, [(*route, text) for route in routes for text in texts])

    assert verdict.sids() == {1: 1, 2: 1, 3: 3}
    assert verdict.counters["skipped_no_hit"] == 7


def test_rules_still_match_inside_tunnels(suricata, tmp_path):
    inner = Flow((9, 9999))
    inner.datagram(CLIENT, b"inside")
    vxlan = b"\x08\0\0\0\0\0\x01\0" + inner.packets[0][1]
    rules = [rule(1, 'content:"inside"; depth:6;', "udp any any -> any 9999")]
    sends = [(Flow, (9, 4789), vxlan), (Flow, (9, 4790), vxlan), (Flow, (9, 9999), b"other")]
    verdict = run(suricata, tmp_path, rules, sends)

    assert verdict.sids() == {1: 1}
    assert verdict.counters["skipped_no_hit"] == 2


@pytest.mark.once(seed={1: 7, 2: 8})
@pytest.mark.parametrize("seed", [1, 2])
def test_random_rules_on_more_ports_than_there_are_groups(suricata, tmp_path, seed):
    rng = random.Random(seed)
    words = [rng.randbytes(rng.randint(3, 12)) for _ in range(300)]

    def ports():
        port = rng.randint(9000, 9030)
        return rng.choice(["any", "any", port, f"!{port}", f"{port}:{port + 3}", f"[{port},7]"])

    rules = [
        rule(
            sid,
            f'content:"|{word.hex(" ")}|";',
            f"{rng.choice(['tcp', 'udp', 'ip'])} any {ports()} -> any {ports()}",
        )
        for sid, word in enumerate(words, 1)
    ]
    sends = [
        (
            rng.choice([Flow, Tcp]),
            (rng.randint(9000, 9034), rng.randint(9000, 9034)),
            b"\xf0" + rng.randbytes(rng.randint(0, 900)) + rng.choice(words) * rng.randint(0, 1),
        )
        for _ in range(5000)
    ]
    verdict = run(suricata, tmp_path, rules, sends)

    assert verdict.summary["alerts"] > 300
    assert verdict.counters["skipped_no_hit"] > 3000


def explain(suricata, folder, rules, settings, *words):
    config = suricata.configure(folder, rules, settings)
    command = [
        WEIR,
        "explain",
        "-c",
        config,
        "--suricata",
        suricata.program,
        "--plugin",
        suricata.plugin,
    ]
    return subprocess.run([*command, *words], capture_output=True, text=True, check=False)


def kinds(done):
    findings = map(json.loads, done.stdout.splitlines())
    return {item.get("sid") or item["where"]: item["kind"] for item in findings}


def test_rules_that_packet_mode_breaks_are_counted_and_listed(suricata, tmp_path):
    tcp = "tcp any any -> any any"
    rules = [
        rule(1, 'content:"fine";'),
        rule(2, "itype:8;", "icmp any any -> any any"),
        rule(3, 'flow:established; content:"word";', tcp),
        rule(4, 'flow:to_server; content:"word";', tcp),
        rule(5, 'http.uri; content:"word";', "http any any -> any any"),
        rule(6, 'flowbits:isnotset,bit; content:"word";'),
        rule(7, "", "ip 192.0.2.1 any -> any any"),
        rule(8, "flags:S;", tcp),
        rule(9, "stream-event:pkt_invalid_ack;", tcp),
    ]
    done = explain(suricata, tmp_path, [write_rules(tmp_path, *rules)], PACKET_MODE, "--json")
    assert kinds(done) == dict.fromkeys(range(3, 10), "unfit")

    verdict = run(suricata, tmp_path / "run", rules, [(Flow, (9, 9), b"fine")])
    assert "7 of 9 rules cannot work this way" in (verdict.folder / "weir-1/console").read_text()


def test_explain_names_rules_and_settings(suricata, tmp_path):
    rules = [
        rule(1, 'content:"a fine content";'),
        rule(2, 'pcre:"/no content/";', "tcp any any <> any 8080"),
        rule(3, 'flowbits:isset,bit; pcre:"/x/";'),
        rule(4, 'content:"ab"; flowbits:set,bit;'),
        rule(5, 'content:"ab"; depth:2;'),
        rule(6, "dsize:8;"),
        rule(7, 'frame:tls.pdu; content:"|17|";', "tls any any -> any any"),
        rule(8, 'stream_size:client,>,9; tls.sni; content:"a.example";', "tls any any -> any any"),
    ]
    files = [write_rules(tmp_path, *rules)]
    settings = {"stream.reassembly.depth": 0, "af-packet.0.xdp-filter-file": "own.bpf"}
    settings["af-packet.0.cluster-type"] = "cluster_random"
    settings["app-layer.protocols.tls.encryption-handling"] = "full"
    settings["outputs.1.eve-log.types.1.frame.enabled"] = "yes"
    found = kinds(explain(suricata, tmp_path, files, settings, "--json"))
    text = explain(suricata, tmp_path, files, settings, "--all")

    assert {sid: kind for sid, kind in found.items() if isinstance(sid, int)} == {
        2: "blocks",
        3: "gated",
        4: "slows",
        7: "tls",
    }
    assert (
        found["stream.reassembly.depth = 0"]
        == found["xdp-filter-file of eth0 = own.bpf"]
        == found["cluster-type of eth0 = cluster_random"]
        == found["app-layer.protocols.tls.encryption-handling = full"]
        == found["outputs.1.eve-log.types.1 = frame"]
        == "setting"
    )
    assert text.returncode == 0
    assert "%  sid 2: rule 2 [alert tcp any any <> any 8080]\n" in text.stdout


def test_explain_says_why_the_offload_is_off(suricata, tmp_path):
    done = explain(suricata, tmp_path, [], {"stream.inline": "yes"})
    assert done.returncode == 1
    assert done.stdout.startswith("The offload is off:\n  stream.inline is on\n")


def test_et_open_fits_in_packet_mode(suricata, captures, tmp_path):
    flow = Flow((9, 9999))
    flow.datagram(CLIENT, b"nothing of note")
    capture = pcap.write(tmp_path / "in.pcap", flow.packets)
    settings = (
        PACKET_MODE | QUICK_START | {"plugins": [suricata.plugin], "weir.offload.offline": "yes"}
    )
    config = suricata.configure(tmp_path, [ET_OPEN], settings)
    subprocess.run([suricata.program, "-c", config, "-r", capture, "-l", tmp_path], check=True)

    last = json.loads((tmp_path / "eve.json").read_text().splitlines()[-1])
    assert last["stats"]["weir"]["offload"]["skipped_no_hit"] == 1
