"""Attaching, guards, and what bans outlive."""

import json
import random
import shlex
import shutil
import signal
import sqlite3
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest

from lab import WEIR, net, schema
from lab.node import Node
from lab.wire import TCP, Wire, attached, ban_briefly, frame, packet, ports

V4 = "192.0.2.7"


def refusal(node, *words, status=1):
    done = node.ask("ban", *words)
    assert done.returncode == status, done.stderr
    assert "Sanitizer" not in done.stderr
    return done.stderr


def test_a_ban_belongs_to_its_jail(wire):
    node = wire.node
    node.weir("ban", "add", V4, "--jail", "sshd", "--ports", "ssh", "--reason", "root\033[2J")
    node.weir("ban", "add", V4, "192.0.2.0/24", "--jail", "web", "--ports", "80", "--time", "1h")
    assert not wire.passes(V4)
    assert not wire.passes(V4, TCP, ports(80))

    causes = node.json("ban", "check", V4)
    assert [(ban["address"], ban["jail"], ban["drops"]) for ban in causes] == [
        (V4, "sshd", 1),
        (V4, "web", 1),
        ("192.0.2.0/24", "web", 0),
    ]
    assert 3500 < causes[1]["remaining"] <= 3600
    assert "is banned by jail sshd\n  reason   root?[2J\n" in node.weir("ban", "check", V4)

    node.weir("ban", "del", V4, "--jail", "web")
    assert not wire.passes(V4, TCP, ports(80))
    assert "has no ban of its own in jail web" in refusal(node, "del", V4, "--jail", "web")
    assert node.weir("ban", "flush", "--jail", "web") == "1 lifted\n"
    assert wire.passes(V4, TCP, ports(80))
    assert not wire.passes(V4)
    assert node.json("ban", "list")[0]["drops"] == 2
    assert node.ask("ban", "check", "192.0.2.8").returncode == 1


def test_a_flush_spares_only_what_began_while_a_process_ran(wire, tmp_path):
    node, program = wire.node, tmp_path / "a) 1\n2 (b"
    shutil.copy("/bin/sleep", program)
    node.weir("ban", "add", "192.0.2.1", "--since", time.time() - 0.05)
    process = wire.server.start(shlex.join([str(program), "600"]))
    net.wait_for("its name", lambda: program.name in Path(f"/proc/{process.pid}/comm").read_text())
    node.weir("ban", "add", "192.0.2.2")
    node.weir("ban", "add", "192.0.2.3", "--since", time.time() + 3600)
    assert node.weir("ban", "flush", "--spare-process", process.pid) == "2 lifted\n"
    assert node.banned() == {"192.0.2.2"}


def test_fail2bans_new_ticket_has_a_new_start_but_a_restored_one_has_not(wire):
    second = int(time.time()) - 9
    for given, kept in [(0.25, 0.25), (0.75, 0.75), (1, 0.75), (2, 2)]:
        wire.node.weir("ban", "add", V4, "--reason", "fail2ban", "--since", second + given)
        assert wire.node.json("ban", "list")[0]["since"] == second + kept


def test_each_ban_and_unban_is_a_valid_record(wire):
    node = wire.node
    node.weir("ban", "add", V4, "--reason", 'caf\udce9 "\n', "--failures", 3, "--jail", "it's")
    node.weir("ban", "add", V4, "--jail", "it's")
    node.weir("ban", "add", V4, "--jail", "it's", "--time", "1h")
    assert not wire.passes(V4)
    node.weir("ban", "del", V4)

    details = [record["alert"]["metadata"] for record in node.records()]
    assert [one["weir_event"] for one in details] == [["ban"], ["change"], ["unban"]]
    assert (details[0]["reason"], details[0]["failures"]) == (['caf\ufffd "\n'], ["3"])
    assert details[2]["drops"] == ["1"]
    assert {(record["src_ip"], record["dest_ip"]) for record in node.records()} == {
        (V4, net.SERVER)
    }
    assert schema.faults(node.records()) == []


def test_the_allow_list_wins_at_once(wire):
    node = wire.node
    node.weir("ban", "add", V4, "192.0.2.0/24", "2001:db8:bad::/48")
    node.weir("ban", "allow", "192.0.2.4/30", "::/0")
    assert wire.passes(V4)
    assert wire.passes("2001:db8:bad::1")
    assert not wire.passes("192.0.2.8")
    assert "on the allow list, as 192.0.2.4/30" in refusal(node, "add", "192.0.2.5", "--force")
    assert "192.0.2.4/30 is allowed" in node.ask("ban", "check", V4).stdout

    node.weir("ban", "allow", "--del", "192.0.2.4/30")
    assert not wire.passes(V4)
    node.configure({"ban.allow": [V4]})
    assert node.json("ban", "allow") == [{"address": "::/0"}, {"address": V4}]
    assert wire.passes(V4)
    assert "take it out of the settings" in refusal(node, "allow", "--del", V4)


def test_another_file_without_ban_settings_changes_none(wire, tmp_path):
    node, other = wire.node, tmp_path / "other.yaml"
    other.write_text(node.config.read_text())
    node.configure({"ban.allow": [V4]})
    node.weir("ban", "add", "192.0.2.0/24")
    node.weir("ban", "add", "198.51.100.1", "-c", other)
    assert wire.passes(V4)
    node.configure({})
    node.weir("ban", "restore")
    assert not wire.passes(V4)


def test_an_older_process_does_not_undo_newer_settings(wire, cleanup):
    with wire.server.inside():
        command = [WEIR, "-c", wire.node.config, "ban", "serve"]
        server = cleanup.enter_context(
            subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        )

    def ask(**request):
        print(json.dumps(request), file=server.stdin, flush=True)
        return json.loads(server.stdout.readline())

    assert ask(do="add", address=V4) == {"count": 1}
    wire.node.configure({"ban.allow": [V4], "ban.max-bans": 2000000})
    wire.node.weir("ban", "detach")
    wire.node.weir("ban", "restore")
    assert ask(do="add", address="192.0.2.8") == {"count": 1}
    assert ask(do="restore") == {"count": 0}
    assert (wire.passes(V4), wire.passes("192.0.2.8")) == (True, False)
    assert "is not an address" in ask(do="add", address="$(reboot)")["error"]
    assert "names no jail" in ask(do="flush")["error"]
    assert "spare_since must be" in ask(do="flush", jail="a", spare_since="now")["error"]


def test_guards(wire, tmp_path):
    node = wire.node
    wire.server.run("ip route add 10.9.0.0/16 via 203.0.113.254")
    assert "own address" in refusal(node, "add", net.SERVER, "--force")
    assert "own address" in refusal(node, "add", f"::ffff:{net.SERVER}")
    assert "covers the gateway 203.0.113.254" in refusal(node, "add", "203.0.113.128/25")
    assert "covers this host's address" in refusal(node, "add", "2001:db8::/64")
    assert "wider than /8" in refusal(node, "add", "12.0.0.0/7")
    assert "wider than /32" in refusal(node, "add", "2002::/31")
    assert node.banned() == set()

    (tmp_path / "resolv.conf").write_text("# ours\nnameserver 198.51.100.53\n")
    inner = f'mount --bind {tmp_path}/resolv.conf /etc/resolv.conf && exec "$@"'
    with pytest.raises(RuntimeError, match="covers the resolver 198.51.100.53"):
        wire.server.run(
            f"unshare -m sh -c '{inner}' - {WEIR} -c {node.config} ban add 198.51.100.0/24"
        )

    node.weir("ban", "add", "12.0.0.0/8", "2002::/32")
    node.weir("ban", "add", "0.0.0.0/0", "--force")
    assert not wire.passes("203.0.113.254")
    assert wire.passes(net.SERVER)
    assert wire.passes("2001:db8:bad::1")


def test_a_mirror_cannot_be_a_ban_interface(wire):
    wire.node.configure({"offload.mirror": ["eth0"], "ban.interfaces": ["eth0"]})
    assert "weir.yaml:6: weir.ban.interfaces lists eth0, and so does" in refusal(
        wire.node, "add", V4
    )
    wire.node.configure({})
    wire.node.weir("ban", "restore")
    wire.node.configure({"offload.mirror": ["eth0"]})
    assert "eth0 holds a default route, but is in" in refusal(wire.node, "add", V4)
    assert net.attachments(wire.server) == []


def test_anothers_programs_stay_and_detach_leaves_nothing(wire, tmp_path):
    other = Node(wire.server, tmp_path / "other", {"ban.attach": "native"})
    wire.node.configure({"ban.attach": "tc"})
    other.weir("ban", "add", "192.0.2.8")
    before = wire.server.run("ip link") + wire.server.run("tc qdisc")
    wire.node.weir("ban", "add", V4)
    assert (attached(other), attached(wire.node)) == ({"eth0": "xdp-native"}, {"eth0": "tc"})
    wire.node.weir("ban", "detach")
    assert wire.server.run("ip link") + wire.server.run("tc qdisc") == before
    assert not (wire.node.bpffs / "weir").exists()
    assert "run `weir ban restore`" in wire.node.ask("ban", "check", V4).stderr

    wire.node.weir("ban", "restore")
    wire.server.run("tc filter add dev eth0 egress prio 1 protocol ip u32 match u32 0 0 classid 1")
    assert (wire.passes(V4), wire.passes("192.0.2.8")) == (False, False)
    wire.node.weir("ban", "detach")
    other.weir("ban", "detach")
    assert (wire.passes(V4), wire.passes("192.0.2.8")) == (True, True)
    assert "u32" in wire.server.run("tc filter show dev eth0 egress")


def test_a_filter_that_outlived_its_pins_is_replaced(cleanup, tmp_path):
    wire = Wire(cleanup, tmp_path, {"ban.attach": "tc"})
    wire.server.run("tc qdisc add dev eth0 clsact")
    wire.server.run(
        "tc filter add dev eth0 ingress prio 1 protocol arp u32 match u32 0 0 classid 1"
    )
    wire.node.weir("ban", "add", V4, "192.0.2.8")
    wire.node.reboot()
    wire.node.weir("ban", "restore")
    wire.node.weir("ban", "del", V4)
    assert (wire.passes(V4), wire.passes("192.0.2.8")) == (True, False)
    assert wire.server.run("tc filter show dev eth0 ingress").count("direct-action") == 1


def test_the_daemon_follows_interfaces_and_reloads(cleanup, tmp_path):
    wire = Wire(cleanup, tmp_path, {"ban.interfaces": ["wan0"]})
    node = wire.node
    assert "stored, but not enforced: there is no interface wan0" in refusal(node, "add", V4)
    node.start()
    for _ in range(2):
        net.connect(wire.server, "wan0", wire.client, "wan0")
        net.wait_for("wan0", lambda: node.status("ban")["active"])
        assert attached(node) == {"wan0": "tc"}
        wire.server.run("ip link del wan0")
        assert not node.status("ban")["active"]
    assert "another daemon" in node.ask("run").stderr
    assert "stop the daemon first" in refusal(node, "detach")

    node.configure({"ban.interfaces": ["eth0"], "ban.alow": [V4]})
    assert "weir.yaml:6: weir.ban.alow is not a setting" in node.ask("reload").stderr
    node.configure({"ban.interfaces": ["eth0"]})
    node.weir("reload")
    assert not wire.passes(V4)

    ban_briefly(node, "192.0.2.8", "1s")
    node.eve.rename(tmp_path / "rotated")
    node.configure({"ban.interfaces": ["eth0"], "ban.allow": V4})
    node.daemon.send_signal(signal.SIGHUP)
    net.wait_for("the allow list", lambda: wire.passes(V4))
    net.wait_for("reclaiming", lambda: node.status("ban")["counters"]["bans"] == 1)
    node.stop()


def test_a_reboot_keeps_the_remaining_time(wire):
    node = wire.node
    node.weir("ban", "add", V4, "--time", "1h", "--since", time.time() - 3000)
    node.weir("ban", "add", "192.0.2.8", "--time", "1h", "--since", time.time() - 4000)
    node.reboot()
    assert wire.passes(V4)
    assert "run `weir ban restore`" in refusal(node, "status")
    node.weir("ban", "restore")
    assert (wire.passes(V4), wire.passes("192.0.2.8")) == (False, True)
    assert [500 < ban["remaining"] <= 600 for ban in node.json("ban", "list")] == [True]


def test_a_full_map_evicts_nothing(cleanup, tmp_path):
    wire = Wire(cleanup, tmp_path, {"ban.max-bans": 2})
    node = wire.node
    node.weir("ban", "add", V4, "192.0.2.8")
    assert "the map is full, with 2 bans" in refusal(node, "add", "192.0.2.9")
    ban_briefly(node, "192.0.2.8", "200ms")
    net.wait_for("room", lambda: not node.ask("ban", "add", "192.0.2.9").returncode)
    assert (wire.passes(V4), wire.passes("192.0.2.9")) == (False, False)

    node.configure({"ban.max-bans": 100})
    jails = "".join(json.dumps({"address": V4, "jail": f"j{n}"}) + "\n" for n in range(32))
    assert (
        "line 32: one prefix can be in at most 32 jails"
        in node.ask("ban", "add", "-", stdin=jails).stderr
    )
    assert node.json("ban", "list", "--jail", "manual")[0]["drops"] == 1
    node.configure({"ban.max-bans": 1})
    node.reboot()
    node.weir("ban", "restore")
    assert (wire.passes(V4), wire.passes("192.0.2.9")) == (False, False)


def test_kills_and_concurrent_writers_lose_nothing(cleanup, tmp_path):
    wire = Wire(cleanup, tmp_path, program=WEIR)

    def write(writer):
        """Returns what must be banned, and what must not."""
        rng, banned, lifted = random.Random(writer), set(), set()
        for life in range(10):
            addresses = [f"100.{64 + writer}.{life}.{n}" for n in range(60)]
            requests = [("add", one) for one in addresses] + [
                ("del", one) for one in addresses[::2]
            ]
            with wire.server.inside():
                command = [WEIR, "-c", wire.node.config, "ban", "serve"]
                server = subprocess.Popen(
                    command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
                )
            with server:
                for verb, address in requests:
                    print(
                        json.dumps({"do": verb, "address": address, "jail": "j"}), file=server.stdin
                    )
                server.stdin.flush()
                answers = [server.stdout.readline() for _ in range(rng.randrange(len(requests)))]
                time.sleep(rng.random() / 200)
                server.kill()
                answers += server.stdout.readlines()
            assert set(answers) <= {'{"count":1}\n'}
            done, unsure = requests[: len(answers)], requests[len(answers) :][:1]
            lifted |= {address for verb, address in done if verb == "del"}
            banned |= {address for _, address in done} - lifted - {address for _, address in unsure}
        return banned, lifted

    with ThreadPoolExecutor() as pool:
        banned, lifted = (
            set().union(*sets) for sets in zip(*pool.map(write, range(3)), strict=True)
        )
    assert len(banned) > 300
    assert not any(wire.passing([frame(packet(address)) for address in banned]))

    listed = wire.node.banned()
    assert banned <= listed
    assert not lifted & listed
    every = [
        f"100.{64 + writer}.{life}.{n}"
        for writer in range(3)
        for life in range(10)
        for n in range(60)
    ]
    assert wire.passing([frame(packet(one)) for one in every]) == [
        one not in listed for one in every
    ]
    assert wire.node.json("ban", "status")[0]["counters"]["bans"] == len(listed)


def test_a_later_format_is_left_alone_and_detach_needs_no_store(wire):
    node, store = wire.node, wire.node.state_dir / "bans.db"
    node.weir("ban", "add", V4)
    with closing(sqlite3.connect(store)) as database:
        assert database.execute("PRAGMA user_version").fetchone() == (2,)
        database.execute("PRAGMA user_version = 99")
    assert "has format 99, and this weir reads up to 2" in refusal(node, "add", "192.0.2.8")
    assert not list(node.state_dir.glob("*.damaged*"))
    store.write_bytes(b"damaged" * 999)
    assert not wire.passes(V4)
    node.configure({"ban.misspelt": 1})
    node.weir("ban", "detach")
    assert wire.passes(V4)
    assert store.read_bytes() == b"damaged" * 999


def test_pins_need_a_bpf_file_system(wire, tmp_path):
    wire.node.configure({"pin-dir": tmp_path / "plain/weir"})
    assert "is not in a BPF file system" in refusal(wire.node, "add", V4)
    assert not (tmp_path / "plain").exists()
