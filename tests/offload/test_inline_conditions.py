"""Drop rules without content, which start to match in mid-flow, on both kinds of gateway."""

import json
import socket
import tempfile
import time
from pathlib import Path

import pytest
from ips import Datagrams, Ips
from test_copy_mode import Copier

from lab.net import CLIENT, SERVER, SERVER6, wait_for
from lab.series import on
from lab.suricata import write_rules

RULES = [
    "drop udp any any -> any 20000 (ip.src; dataset:isset,told,type ipv4; sid:1;)",
    "drop udp any any -> any 20001:20002 (ttl:<10; sid:2;)",
    "drop udp any any -> any 20003 (flow.pkts_toserver:>600; sid:3;)",
    'alert udp any any -> any 20004 (content:"LIST"; ip.src; dataset:set,seen,type ipv4; sid:4;)',
    "drop udp any any -> any 20005 (ip.src; dataset:isset,seen,type ipv4; sid:5;)",
    'alert udp any any -> any 20006 (content:"EXTENDED"; flowbits:set,bad; sid:6;)',
    "drop udp any any -> any 20006 (flowbits:isset,bad; sid:7;)",
]
BURST = [b"a"] * 20


def delivered(stream, *words):
    stream.send(*words)
    stream.ips.settle()
    return stream.words()


def check_dataset_from_the_socket(ips):
    stream = Datagrams(ips, 0).hand_over()
    arguments = {"setname": "told", "settype": "ipv4", "datavalue": CLIENT}
    with socket.socket(socket.AF_UNIX) as commands, commands.makefile() as answers:
        wait_for("the unix socket", lambda: commands.connect_ex(str(ips.commands)) == 0)
        for message in ({"version": "0.2"}, {"command": "dataset-add", "arguments": arguments}):
            commands.sendall(json.dumps(message).encode() + b"\n")
            assert json.loads(answers.readline())["return"] == "OK"
    assert delivered(stream, *BURST) == []


def check_ttl(ips):
    for number, address, option in (
        (1, SERVER, (socket.IPPROTO_IP, socket.IP_TTL)),
        (2, SERVER6, (socket.IPPROTO_IPV6, socket.IPV6_UNICAST_HOPS)),
    ):
        stream = Datagrams(ips, number, address).hand_over()
        stream.sender.setsockopt(*option, 5)
        # The first burst would go to Suricata for its new TTL alone.
        assert [delivered(stream, *BURST) for _ in range(3)] == [[]] * 3


def check_count(ips):
    stream, before = Datagrams(ips, 3), ips.sensor.counter()
    for _ in range(40):
        stream.send(*BURST)
        time.sleep(0.01)
    ips.settle()
    assert [int(datagram[2:8]) for datagram in stream.arrived()] == list(range(600))
    assert ips.sensor.counter() > before


def check_dataset_from_another_flow(ips):
    writer, stream = Datagrams(ips, 4).hand_over(), Datagrams(ips, 5).hand_over()
    with ips.stopped():
        writer.send(b"LIST")
        stream.send(*BURST)
    assert delivered(stream) == []


def check_flowbit_behind_unread_headers(ips):
    stream = Datagrams(ips, 6, SERVER6).hand_over()
    with ips.stopped():
        stream.send(b"EXTENDED", *BURST)
    assert b"a" not in delivered(stream)


@on(8)
@pytest.mark.parametrize("kind", [Ips, Copier], ids=["nfqueue", "copy-mode"])
def test_nothing_is_delivered_from_the_first_match_on(cleanup, suricata, tmp_path, kind):
    ips = kind(cleanup, suricata, tmp_path)
    # Short, for the path of a socket.
    ips.commands = Path(cleanup.enter_context(tempfile.TemporaryDirectory())) / "commands"
    write_rules(tmp_path, *RULES)
    ips.start(settings={"unix-command.enabled": "yes", "unix-command.filename": ips.commands})

    check_dataset_from_the_socket(ips)
    check_ttl(ips)
    # Suricata 7 has no flow.pkts_toserver.
    if suricata.series > 7:
        check_count(ips)
    check_dataset_from_another_flow(ips)
    check_flowbit_behind_unread_headers(ips)
