"""Block lists that are replaced and refreshed."""

import http.server
import json
import random
import socket
import struct
import threading
from pathlib import Path

import pytest

from lab import net
from lab.faults import addresses
from lab.wire import GRE, ICMP, ICMPV6, LATER, TCP, UDP

A, B, C = "192.0.2.0/24", "198.51.100.7", "100.65.0.0/28"
PUBLISHED = {
    "JSON": "".join(f'{{"cidr":"{one}","sblid":"SBL1"}}\n' for one in (A, B))
    + '{"type":"metadata","timestamp":1,"records":2}\n',
    "columns": "#\nStart\tEnd\tNetmask\tAttacks\n192.0.2.0\t192.0.2.255\t24\t9\tX, Y\tUS\n"
    f"{B}\t{B}\t32\t1\n",
    "CSV": f'# x\n"seen, UTC","dst_ip","via"\n"1, 2","{A}","10.1.1.1"\n"3",{B},\n# END\n',
    "commented header": f"# Firstseen,DstIP,DstPort\n2031-03-09 17:04:05,{A},443\nx,{B},1\n",
    "ThreatFox": '# "first_seen_utc","ioc_id","ioc_value","ioc_type"\r\n'
    f'"2031-03-09 17:04:05", "1", "{B}:443", "ip:port"\r\n"x", "2", "{A}", "ip:port"\r\n',
    "spreadsheet": f"\ufeffsep=;\r\nid;IP address\r\n1;{A}\r\n2;{B}-{B}\r\n;\r\n",
    "rules": f'alert ip [{A}] any -> $HOME_NET any (msg:"a"; sid:1;)\n'
    f"#alert ip [{C}] any -> any any (sid:2;)\ndrop tcp $HOME_NET any -> [{B}, {A}] 80 (sid:3;)\n",
}


def replace(node, lines, *options):
    return node.ask("ban", "add", "-", "--replace", "--jail", "l", *options, stdin="\n".join(lines))


def test_published_formats(wire):
    for name, text in PUBLISHED.items():
        wire.node.weir("ban", "add", "-", "--jail", name, stdin=text)
    bans = wire.node.json("ban", "list")
    found = {name: {ban["address"] for ban in bans if ban["jail"] == name} for name in PUBLISHED}
    assert found == {name: {A, B} for name in PUBLISHED}

    unclear = [
        "192.0.2.0 192.0.2.127 24",
        f"alert ip [{C},!100.65.0.1] any -> $HOME_NET any (sid:1;)",
        f'alert udp $HOME_NET any -> {C} 53 (content:"x"; sid:1;)',
        f"alert ip {B} any -> {C} any (sid:1;)",
    ]
    done = wire.node.ask("ban", "add", "-", stdin="\n".join(unclear))
    assert done.stdout == "0 banned, 4 refused\n"
    for table in (f"reporter,ip\n{B},\n{B},n/a\n", "name,start,end\nx,192.0.2.0,192.0.2.255\n"):
        assert wire.node.ask("ban", "add", "-", stdin=table).stdout == "0 banned, 2 refused\n"
    titled = wire.node.ask("ban", "add", "-", stdin=f"Bad hosts,\n,\nseen,ip\nx,{A}\ny,{B}\n")
    assert titled.stdout == "2 banned, 1 refused\n"
    wire.node.weir("ban", "add", "-", stdin="id,ip\n1,[2001:db8:9::1]:443\n2,2001:db8:9::2:443\n")
    assert {"2001:db8:9::1", "2001:db8:9::2:443"} < wire.node.banned()


def test_bogons_in_a_list_cut_off_no_private_network(wire):
    bogons = ["0.0.0.0/8", "100.0.0.0/8", "169.254.0.0/16", "172.16.0.0/12", "192.168.0.0/16"]
    done = replace(wire.node, [*bogons, "172.20.0.0/24", A])
    assert done.stderr.count("holds a whole private or local range") == len(bogons)
    assert wire.node.banned() == {"172.20.0.0/24", A}
    assert wire.passes("192.168.7.7")
    replace(wire.node, ["192.168.0.0/16", A], "--force")
    assert not wire.passes("192.168.7.7")


def test_replacing(wire):
    node = wire.node
    node.weir("ban", "add", B)
    assert replace(node, [A, B]).returncode == 0
    assert not wire.passes("192.0.2.1")
    forged = f'{{"address": "{C}", "jail": "sshd", "ports": "1"}}'
    done = replace(node, [A, forged, "0.0.0.0/0", "junk"])

    assert done.stdout == "list l: 2 prefixes, 1 added, 1 removed, 2 refused\n"
    bans = {(ban["jail"], ban["address"], ban["drops"]) for ban in node.json("ban", "list")}
    assert bans == {("l", A, 1), ("l", C, 0), ("manual", B, 0)}
    assert not wire.passes("100.65.0.1")
    assert not wire.passes(B)
    assert replace(node, [C, A]).returncode == 0
    events = [record["alert"]["metadata"]["weir_event"] for record in node.records()]
    assert events == [["ban"], ["replace"], ["replace"]]
    assert node.ask("ban", "add", "-", "--replace", stdin=A).returncode == 2


def test_replacing_leaves_just_the_new_list_in_the_kernel(wire):
    """The sizes lead through small changes, fresh maps and the step to the large table."""
    rng, pool = random.Random(1), addresses(12000)
    for size in (300, 200, 9000, 8900, 50):
        wanted = set(pool[: size // 2] + rng.sample(pool, size // 2))
        assert replace(wire.node, wanted, "--max-shrink", 100).returncode == 0
        probes = rng.sample(pool, 100) + pool[:10]
        assert {one for one in probes if not wire.passes(one)} == wanted & set(probes)
    assert wire.node.banned() == wanted
    assert wire.node.json("ban", "status")[0]["counters"]["bans"] == len(wanted)


def segment(flags, port=22, source=40000):
    return struct.pack("!HHIIBB", source, port, 0, 0, 0x50, flags) + bytes(6)


@pytest.mark.parametrize("attach", ["tc", "generic"])
def test_incoming_only(wire, attach):
    wire.node.configure({"ban.attach": attach})
    wire.node.weir("ban", "add", B, "2001:db8:bad::/48", "--incoming")
    wire.node.weir("ban", "add", A, "--incoming", "--ports", "51820")
    passing = {
        (TCP, segment(0x02)): False,
        (TCP, segment(0xC2, 50000)): False,
        (TCP, segment(0x12, 40000, 443)): True,
        (TCP, segment(0x18, 40000, 443)): True,
        (UDP, segment(0, 53)): False,
        (UDP, segment(0, 40000, 53)): True,
        (UDP, segment(0, 123, 123)): True,
        (GRE, bytes(20)): True,
    }
    for source, icmp, echo, reply in ((B, ICMP, 8, 0), ("2001:db8:bad::1", ICMPV6, 128, 129)):
        cases = passing | {(icmp, bytes([echo] * 20)): False, (icmp, bytes([reply] * 20)): True}
        assert {case: wire.passes(source, *case) for case in cases} == cases
        assert wire.passes(source, TCP, segment(0x02), fragment=LATER)
    assert not wire.passes("192.0.2.1", UDP, segment(0, 51820))
    assert wire.passes("192.0.2.1", TCP, segment(0x12, 51820))
    assert wire.passes("192.0.2.1", TCP, segment(0x02))


class Publisher(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        status, text, missing = self.server.answer
        self.server.users.append(self.user())
        self.send_response(status)
        self.send_header("Content-Length", str(len(text) + missing))
        self.end_headers()
        self.wfile.write(text.encode())

    def user(self):
        rows = map(str.split, Path("/proc/thread-self/net/tcp").read_text().splitlines())
        return next(
            int(row[7]) for row in rows if row[1].endswith(f":{self.client_address[1]:04X}")
        )

    def log_message(self, *_):
        pass


@pytest.fixture
def publisher(wire, cleanup):
    with wire.server.inside():
        server = http.server.HTTPServer(("127.0.0.1", 80), Publisher, bind_and_activate=False)
        server.socket.close()
        server.socket = socket.create_server(server.server_address)
        threading.Thread(target=server.serve_forever, args=[0.05]).start()
    cleanup.callback(server.server_close)
    cleanup.callback(server.shutdown)
    server.answer, server.users = (200, f"{A}\n{B}\n{C}\n", 0), []
    return server


def test_bad_download_keeps_the_old_list(wire, publisher):
    node = wire.node
    node.configure({"ban.lists.l.url": "http://127.0.0.1/drop.txt"})
    node.weir("ban", "refresh")
    answers = {
        "status 404": (404, f"{A}\n{B}\n", 0),
        "download failed": (200, f"{A}\n{B}\n", 5),
        "no prefix": (200, "# nothing\n", 0),
        "no block list": (200, f"<html>\n<p>\n<p>\n{A}\n{B}\n", 0),
        "shrunk from 3 prefixes to 1": (200, A, 0),
    }
    for cause, answer in answers.items():
        publisher.answer = answer
        done = node.ask("ban", "refresh", "l")
        assert done.returncode == 1
        assert cause in done.stderr
        assert "the old list stays" in done.stderr
    assert node.banned() == {A, B, C}
    assert "the last refresh failed: it has shrunk" in node.weir("ban", "status")
    node.weir("ban", "refresh", "--max-shrink", 100)
    assert node.banned() == {A}
    assert node.json("ban", "status")[0]["lists"]["l"]["error"] is None
    assert len(publisher.users) == 7
    assert 0 not in publisher.users

    publisher.answer = answers["status 404"]
    for page in ("a", "a", "b"):
        node.configure({"ban.lists.l.url": f"http://127.0.0.1/{page}"})
        node.ask("ban", "refresh")
    assert json.loads((node.state_dir / "lists.json").read_text())["members"]["l"]["failures"] == 1


def test_daemon_refreshes(wire, publisher, tmp_path):
    node, file = wire.node, tmp_path / "own.txt"
    file.write_text("100.64.0.1\n")
    lists = {"web": {"url": "http://127.0.0.1/", "refresh": "1s"}, "own": {"file": file}}
    node.configure({"ban.lists": lists})
    node.start()
    net.wait_for("both lists", lambda: node.banned() == {A, B, C, "100.64.0.1"})
    publisher.answer = (200, f"{A}\n{B}\n", 0)
    file.write_text("100.64.0.2\n")
    net.wait_for("their changes", lambda: node.banned() == {A, B, "100.64.0.2"})
    node.stop()
