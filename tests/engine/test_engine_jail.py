"""From Suricata's alerts to bans."""

import json
import signal
import socket
import struct

import pytest

from lab import ROOT, net, schema
from lab.engine import AS_NOBODY, Engine, eve_log, source, wait_until_joined
from lab.packets import ACK, CLIENT, FIN, RST, SERVER, SYN, Flow, Tcp
from lab.suricata import OWN_RULES, Suricata, write_rules

pytestmark = pytest.mark.once
INSIDE, INSIDE6 = "10.1.0.1", "fd00::1"
HOME = {"vars.address-groups.HOME_NET": "[10.0.0.0/8,!10.9.0.0/16,fd00::/8]"}
LAST = "198.51.100.255"


def rule(sid, options):
    return f'alert ip any any -> any any (msg:"t"; {options} sid:{sid};)'


def bans(site):
    found = {}
    for ban in site.node.json("ban", "list"):
        found.setdefault(ban["jail"], set()).add(ban["address"])
    return found


def talk(client, data=b"ATTACK", server=INSIDE, sender=CLIENT):
    flow = Tcp((30000, 9999), (client, server)).open()
    flow.stream(sender, data)
    flow.close()
    return flow


def settle(site, jail, data=b"ATTACK", last=LAST):
    """Alerts keep their order, so all before this one have been counted once it is."""
    site.replay(talk(last, data))
    net.wait_for("the last ban", lambda: last in bans(site).get(jail, ()))
    return {name: found - {last} for name, found in bans(site).items()}


def test_real_alert_ends_in_a_dropped_client(cleanup, suricata):
    pair = net.Pair(cleanup)
    site = Engine(cleanup, suricata, pair.server)
    settings = {
        "vars.address-groups.HOME_NET": net.SERVER,
        "classification-file": "/dev/null",
        "weir.ban.interfaces": ["eth0"],
        "weir.jails.attacks.preset": "suricata",
    }
    attack = (
        'alert http $EXTERNAL_NET any -> $HOME_NET any (msg:"t"; http.uri; content:"/etc/passwd"; '
        "classtype:web-application-attack; sid:1;)"
    )
    sensor = site.start(settings | AS_NOBODY, [attack], command="{suricata} --af-packet -D")
    daemon = site.daemon()
    wait_until_joined(site)
    with pair.server.inside():
        server = socket.create_server(("", 80), family=socket.AF_INET6, dualstack_ipv6=True)
    cleanup.enter_context(server)

    def fetch(address, path, seconds=60):
        with pair.client.inside(), socket.create_connection((address, 80), seconds) as client:
            client.sendall(b"GET %s HTTP/1.1\r\nHost: a\r\n\r\n" % path)
            with server.accept()[0] as served:
                served.recv(1000)
                served.sendall(b"HTTP/1.1 404 No\r\nContent-Length: 0\r\n\r\n")

    for path in (b"/", b"/etc/passwd", b"/etc/passwd", b"/etc/passwd"):
        assert site.node.banned() == set()
        fetch(net.SERVER, path)
    net.wait_for("the ban's record", lambda: len(site.records()) > 3)
    with pytest.raises(TimeoutError):
        fetch(net.SERVER, b"/", 0.3)
    fetch(net.SERVER6, b"/")
    site.engine.end()

    assert daemon.ended()
    assert "Warning: weir" not in sensor.log
    *alerts, ban = sorted(site.records(), key=lambda found: found["alert"]["signature_id"])
    assert [alert["alert"]["signature_id"] for alert in alerts] == [1, 1, 1]
    assert "Suricata's sid 1" in str(ban["alert"]["metadata"])
    assert (ban["src_ip"], ban["alert"]["metadata"]["jail"]) == (net.CLIENT, ["attacks"])
    assert site.node.records() == []
    last = site.records("stats")[-1]
    counters = last["stats"]["weir"]
    assert counters["suricata"]["alerts_sent"] == 3
    assert counters["jail"]["bans"] == 1
    assert schema.faults([ban, last | {"stats": {"weir": counters}}]) == []


def datagram(flow):
    flow.datagram(CLIENT, b"ATTACK")


def lone_segment(flow):
    flow.stream(CLIENT, b"ATTACK")


def data_in_the_syn(flow):
    flow.send(CLIENT, b"ATTACK", SYN)
    flow.send(SERVER, b"", SYN | ACK)


def half_open(flow):
    flow.send(CLIENT, b"", SYN)
    flow.send(SERVER, b"", SYN | ACK)


def guessed_ack(flow):
    half_open(flow)
    for guess in (-1, 1, 1000):
        flow.segment(CLIENT, ack=guess)
        flow.segment(CLIENT, b"ATTACK", ack=guess)


def closed_unseen(flow):
    half_open(flow)
    flow.segment(CLIENT, flags=FIN)
    flow.segment(CLIENT, b"ATTACK", RST)


def no_answer(flow):
    flow.send(CLIENT, b"", SYN)
    flow.segment(CLIENT)
    flow.send(CLIENT, b"ATTACK")


def without_the_syn(flow):
    flow.seqs[CLIENT] += 1
    flow.send(SERVER, b"", SYN | ACK)
    flow.stream(CLIENT, b"ATTACK")


def into_anothers_connection(flow):
    flow.open()
    flow.segment(CLIENT, b"ATTACK", seq=1 << 28)
    flow.segment(CLIENT, b"ATTACK", ack=1 << 28)


def through_a_tunnel(flow):
    outer = Flow((40000, 4789), ("192.0.2.200", INSIDE))
    for _, frame in talk(flow.addresses[CLIENT]).packets:
        outer.datagram(CLIENT, struct.pack("!II", 8 << 24, 1 << 8) + frame)
    flow.packets = outer.packets


FORGERIES = [
    datagram,
    lone_segment,
    data_in_the_syn,
    guessed_ack,
    closed_unseen,
    no_answer,
    without_the_syn,
    into_anothers_connection,
    through_a_tunnel,
]


def test_forged_sources_are_not_banned(cleanup, suricata):
    site = Engine(cleanup, suricata)
    lax = {"sids": [1], "handshake": "no", "tunnels": "yes"}
    settings = {
        "stream.midstream": "yes",
        "stream.async-oneside": "yes",
        "weir.ban.interfaces": [site.link],
        "weir.jails.lax": {"suricata": lax, "maxretry": 1},
        "weir.jails.strict": {"suricata": {"sids": [1]}, "maxretry": 1},
    }
    # On the length, since Suricata reads no payload of a segment that it rejects.
    rules = [rule(1, "dsize:6;")]
    site.start(HOME | settings, rules)
    wait_until_joined(site)
    victims = {f"198.51.100.{number}": forge for number, forge in enumerate(FORGERIES, 1)}
    for address, forge in victims.items():
        flow = Tcp((30000, 9999), (address, INSIDE))
        forge(flow)
        site.replay(flow)
    found = settle(site, "strict")

    assert {victims[address] for address in found["strict"]} == set()
    assert {victims[address] for address in found["lax"]} == set(FORGERIES)


def test_choice_of_alerts_and_of_their_ends(cleanup, suricata):
    site = Engine(cleanup, suricata)
    choices = {
        "sids": {"sids": ["1-3", 7], "ignore-sids": [3]},
        "classes": {"classes": ["attempted-admin"]},
        "severity": {"severity": 2},
    }
    rules = [
        rule(1, 'content:"ATTACK";'),
        rule(2, 'content:"TARGET"; target:dest_ip;'),
        rule(3, 'content:"IGNORED";'),
        rule(4, 'content:"ADMIN"; content:!"a\\; classtype:unknown"; classtype: attempted-admin;'),
        rule(5, 'content:"ODD"; classtype:bad-unknown;'),
        rule(7, 'content:"QUIET"; flowbits:set,seen; flowbits:noalert;'),
    ]
    jails = {
        f"weir.jails.{name}": {"suricata": choice, "maxretry": 1, "ipv6-prefix": 128}
        for name, choice in choices.items()
    }
    sensor = site.start(HOME | jails | {"weir.ban.interfaces": [site.link]}, rules)
    wait_until_joined(site)
    site.replay(
        talk("192.0.2.1"),
        talk("192.0.2.2", sender=SERVER),
        talk(INSIDE, server="192.0.2.3"),
        talk("2001:db8::4", server=INSIDE6),
        talk("10.9.0.5"),
        talk("192.0.2.6", b"TARGET"),
        talk(INSIDE, b"TARGET", "192.0.2.7"),
        talk("10.1.0.8"),
        talk("192.0.2.9", server="192.0.2.10"),
        talk("192.0.2.11", b"IGNORED"),
        talk("192.0.2.12", b"QUIET"),
        talk("192.0.2.13", b"ADMIN"),
        talk("192.0.2.14", b"ODD"),
    )
    outside = {"192.0.2.1", "192.0.2.2", "192.0.2.3", "2001:db8::4", "10.9.0.5", "192.0.2.6"}
    assert settle(site, "sids") == {
        "sids": outside,
        "classes": {"192.0.2.13"},
        "severity": {"192.0.2.13", "192.0.2.14"},
    }

    text = sensor.config.read_text().replace("fd00::/8", "192.0.2.16/28")
    sensor.config.write_text(text.replace('"ignore-sids": [3]', '"ignore-sids": [1]'))
    sensor.reload()
    sensor.wait_for_log("daemon: reloaded")
    wait_until_joined(site)
    site.replay(talk("192.0.2.15"), talk("192.0.2.17", b"IGNORED"))
    assert settle(site, "sids", b"IGNORED", "192.0.2.33")["sids"] == outside | {LAST}


def test_choice_by_labels_and_direction(cleanup, suricata):
    site = Engine(cleanup, suricata)
    jails = {
        "preset": {"preset": "suricata"},
        "changed": {"preset": "suricata", "suricata": {"sids": [1]}},
        "outgoing": {"suricata": {"sids": [1], "direction": "outgoing"}},
        "action": {"suricata": {"action": "drop"}},
        "metadata": {"suricata": {"metadata": ["confidence high", "cve"]}},
        "message": {"suricata": {"message": 'et "scan"'}},
    }
    rules = [
        rule(1, 'content:"ATTACK"; classtype:attempted-admin; metadata:confidence Higher;'),
        rule(2, 'content:"DROP";').replace("alert", "drop"),
        rule(3, 'content:"SURE"; metadata: a b , confidence High; metadata:c d;'),
        rule(4, 'content:"KNOWN"; metadata:a b; metadata:cve CVE_2021_44228;'),
        rule(5, 'content:"PROBE";').replace('"t"', r'"An ET \"SCAN\"\; metadata:cve 1"'),
        'alert tcp 192.0.2.9 any -> any any (msg:"t"; flags:S; classtype:attempted-admin; sid:6;)',
    ]
    settings = {f"weir.jails.{name}": own | {"maxretry": 1} for name, own in jails.items()}
    sensor = site.start(HOME | settings | {"weir.ban.interfaces": [site.link]}, rules)
    wait_until_joined(site)
    site.replay(
        talk("192.0.2.1"),
        talk("192.0.2.2", sender=SERVER),
        talk(INSIDE, server="192.0.2.3"),
        talk(INSIDE, server="192.0.2.4", sender=SERVER),
        talk("192.0.2.5", b"DROP"),
        talk("192.0.2.6", b"SURE"),
        talk("192.0.2.7", b"KNOWN"),
        talk("192.0.2.8", b"PROBE"),
        talk("192.0.2.9", b"harmless"),
    )

    assert settle(site, "changed") == {
        "preset": {"192.0.2.1", "192.0.2.2"},
        "changed": {"192.0.2.1", "192.0.2.2"},
        "outgoing": {"192.0.2.3", "192.0.2.4"},
        "action": {"192.0.2.5"},
        "metadata": {"192.0.2.6", "192.0.2.7"},
        "message": {"192.0.2.8"},
    }
    reason = site.node.json("ban", "check", "192.0.2.8")[0]["reason"]
    assert reason.startswith('Suricata\'s sid 5: An ET "SCAN"')
    status = site.node.ask("status").stdout
    assert "1 chosen alerts failed nobody: with no TCP handshake" in status
    assert "chosen alerts failed nobody: the other end opened" in status
    own = {
        x["jail"]: x["sources"]["suricata"]["counters"] for x in site.node.json("jail", "status")
    }
    assert (own["message"]["chosen"], own["message"]["other_direction"]) == (1, 0)
    assert own["preset"]["other_direction"] > 0
    assert "the other end opened" in site.node.weir("jail", "status", "preset")
    assert "failed nobody" not in site.node.weir("jail", "status", "message")

    sensor.finish()
    eve = "".join(json.dumps(record) + "\n" for record in site.records())
    for jail in jails.keys() - {"action"}:
        words = ["-c", sensor.config, "jail", "test", "--jail", jail, "--json", "-"]
        found = {json.loads(line)["ip"] for line in site.node.weir(*words, stdin=eve).splitlines()}
        assert found == bans(site)[jail], jail


@pytest.mark.parametrize(("series", "way"), [(8, "ips"), (7, "pcap"), (8, "landlock")])
def test_other_ways_to_run_suricata(cleanup, series, way):
    site = Engine(cleanup, Suricata(series))
    settings = {
        "weir.ban.interfaces": [site.link],
        "weir.jails.attacks": {"suricata": {"sids": [1]}, "maxretry": 1},
    }
    if way == "ips":
        links = [site.link, net.add_tap(net.Host(cleanup), site.host)]
        port = {"copy-mode": "ips", "threads": 1}
        settings["af-packet"] = [
            port | {"interface": one, "copy-iface": other, "cluster-id": number}
            for number, (one, other) in enumerate((links, links[::-1]), 1)
        ]
    if way == "landlock":
        settings["security.landlock.enabled"] = "yes"
        settings["security.landlock.directories.read.0"] = "/"
    capture = f"--pcap={site.link}" if way == "pcap" else "--af-packet"
    sensor = site.start(HOME | settings, [rule(1, "dsize:6;")], f"{{suricata}} {capture}")
    wait_until_joined(site)
    site.replay(talk("192.0.2.1"))
    net.wait_for("the ban's record", lambda: len(site.records()) == 2)

    assert ("offload is off" in sensor.log) == (way != "landlock")
    assert site.node.banned() == {"192.0.2.1"}


def test_daemon_and_suricata_come_and_go(cleanup):
    site = Engine(cleanup, Suricata(7))
    site.node.program = ROOT / "build/tests/weir.sanitized"
    own = {
        "ban.interfaces": [site.link],
        "jails.attacks": {"suricata": {"sids": [1]}, "maxretry": 1},
    }
    site.node.configure(own)
    site.node.start()
    rules = [rule(1, "dsize:6;")]

    def attack(address, records):
        wait_until_joined(site)
        site.replay(talk(address))
        net.wait_for("the record", lambda: address in [found["src_ip"] for found in records()])

    def bans_in_eve():
        return [found for found in site.records() if found["alert"]["signature_id"] != 1]

    # This one logs no alerts, so the daemon writes its own file.
    sensor = site.start(HOME | site.set_outputs(eve_log(["flow"])), rules)
    attack("192.0.2.1", site.node.records)
    sensor.process.send_signal(signal.SIGKILL)
    net.wait_for("its loss", lambda: not source(site)["connected"])

    sensor = site.start(HOME | {f"weir.{name}": value for name, value in own.items()}, rules)
    assert "a daemon already runs" in sensor.log
    site.node.stop()
    site.node.start()
    attack("192.0.2.2", bans_in_eve)
    site.node.weir("ban", "add", "192.0.2.3")
    sensor.finish()

    assert [found["src_ip"] for found in bans_in_eve()] == ["192.0.2.2", "192.0.2.3"]
    assert [found["src_ip"] for found in site.node.records()] == ["192.0.2.1"]
    site.node.stop()


def test_class_that_suricata_does_not_know_is_named(cleanup, suricata):
    site = Engine(cleanup, suricata)
    classes = ["Attempted-Admin", "in-a-rule", "atempted-user"]
    jail = {"weir.jails.attacks": {"suricata": {"classes": classes}, "dry-run": "yes"}}
    rules = [rule(1, "dsize:6; classtype:in-a-rule;")]
    sensor = site.start(HOME | jail, rules)
    sensor.wait_for_log("class atempted-user: neither")
    assert list(source(site)["problems"]) == ["class atempted-user"]
    assert "class atempted-user" in site.node.ask("status").stdout

    write_rules(site.folder, rule(1, "dsize:6; classtype:atempted-user;"))
    sensor.reload()
    net.wait_for("the check", lambda: list(source(site).get("problems", ())) == ["class in-a-rule"])


def test_only_a_rule_with_the_sid_of_a_record_is_warned_of(cleanup):
    site = Engine(cleanup, Suricata(8))
    shipped = OWN_RULES.read_text().splitlines()
    sensor = site.start(HOME, [*shipped, rule(1899999, "dsize:6;"), rule(1900300, "dsize:6;")])
    assert "weir's own records" not in sensor.log
    write_rules(site.folder, rule(1900299, "dsize:6;"))
    sensor.reload()
    assert "a rule has sid 1900299, but weir's own records use 1900000 to 1900299" in sensor.log
