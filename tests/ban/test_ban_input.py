"""Block lists and options, as people write them."""

import ipaddress
import random

import pytest

from lab import WEIR
from lab.wire import TCP, ports

CLEAN = "192.0.2.7\n198.51.100.0/24\n2001:db8:bad::/48\n"
FORMS = {
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "BOM": "\ufeff" + CLEAN.rstrip(),
    "comments": "; Spamhaus\n# caf\udce9\n\n  \n" + CLEAN.replace("\n", " ; SBL1\n"),
    "counts": "\t" + CLEAN.replace("\n", "\t7 # seen\n\u00a0"),
    "CSV": '"192.0.2.7","x"\n198.51.100.0/24,y\n,,\n2001:DB8:BAD:0::/48;z\n',
    "spellings": "::ffff:192.0.2.7/128\n198.51.100.9/255.255.255.0\n2001:db8:bad::1/48\n",
    "ranges and repeats": CLEAN + "192.0.2.7-192.0.2.7\n198.51.100.0 - 198.51.100.255\n",
}


def test_lists_as_they_are_published(wire, tmp_path):
    for name, text in FORMS.items():
        (tmp_path / name).write_text(text, errors="surrogateescape", newline="")
        wire.node.weir("ban", "add", "--file", tmp_path / name, "--jail", name)
    bans = wire.node.json("ban", "list")
    found = {name: {ban["address"] for ban in bans if ban["jail"] == name} for name in FORMS}
    assert found == {name: set(CLEAN.split()) for name in FORMS}


def test_bad_lines_are_named_and_the_rest_is_taken(wire):
    lines = [
        "192.0.2.7",
        "192.0.2.256",
        "",
        "010.1.1.1",
        "192.0.2.0/33",
        "x" * 9000,
        "\033[2J",
        "192.0.2.1 192.0.2.9",
        "192.0.2.9-192.0.2.1",
        '{"address": 7}',
        "{",
        "0.0.0.0/0",
        "192.0.2.8",
    ]
    done = wire.node.ask("ban", "add", "-", stdin="\r\n".join(lines))
    named = sorted(int(line.split()[4][:-1]) for line in done.stderr.splitlines())
    assert (done.returncode, named) == (1, [2, 4, 5, 6, 7, 8, 9, 10, 11, 12])
    assert "\033" not in done.stderr
    assert done.stdout == "2 banned, 10 refused\n"
    assert wire.node.banned() == {"192.0.2.7", "192.0.2.8"}

    wide = CLEAN.encode("utf-16").decode(errors="surrogateescape")
    assert "line 1 has a zero byte" in wire.node.ask("ban", "add", "-", stdin=wide).stderr


def test_ranges_become_the_fewest_prefixes(wire):
    rng, lines, expected = random.Random(1), [], set()
    for number in range(60):
        base = ipaddress.ip_address(
            f"100.{64 + number}.0.0" if number % 2 else f"2001:db8:{number + 1}::"
        )
        first, last = (base + offset for offset in sorted(rng.sample(range(65536), 2)))
        lines.append(f"{first}-{last}")
        expected |= set(ipaddress.summarize_address_range(first, last))
    wire.node.weir("ban", "add", "-", stdin="\n".join(lines))
    assert set(map(ipaddress.ip_network, wire.node.banned())) == expected


def test_a_long_list_comes_back_whole(wire):
    node = wire.node
    node.program = WEIR
    addresses = [f"100.64.{n // 256}.{n % 256}" for n in range(9000)]
    options = ["--time", "1d", "--ports", "http,https", "--reason", "feed"]
    assert (
        node.weir("ban", "add", "-", *options, stdin="\n".join(addresses))
        == "9000 banned, 0 refused\n"
    )
    saved, before = node.weir("ban", "list", "--json"), node.json("ban", "list")
    assert [wire.passes(one, TCP, ports(80)) for one in addresses[::2999]] == [False] * 4
    assert (
        node.weir("ban", "del", "-", stdin="\n".join(addresses[:4500]))
        == "4500 lifted, 0 refused\n"
    )
    assert node.weir("ban", "flush") == "4500 lifted\n"
    node.weir("ban", "add", "-", stdin=saved)
    assert [ban | {"remaining": 0} for ban in node.json("ban", "list")] == [
        ban | {"remaining": 0} for ban in before
    ]


def test_ports_are_stored_in_one_spelling(wire):
    rng, lines, expected = random.Random(2), [], []
    for number in range(100):
        ranges = [
            (first := rng.randint(2, 300), first + rng.randrange(30))
            for _ in range(rng.randint(1, 12))
        ]
        text = ", ".join(f"{first}{rng.choice(':-')}{last}" for first, last in ranges)
        lines.append(f'{{"address": "192.0.2.{number}", "ports": "{text}"}}')
        taken = {port for first, last in ranges for port in range(first, last + 1)}
        starts = sorted(port for port in taken if port - 1 not in taken)
        ends = sorted(port for port in taken if port + 1 not in taken)
        expected.append(
            ",".join(f"{a}:{b}" if a < b else str(a) for a, b in zip(starts, ends, strict=True))
        )
    wire.node.weir("ban", "add", "-", stdin="\n".join(lines))
    wire.node.weir("ban", "add", "192.0.2.200", "--ports", "ftp-data,ftp:ssh")
    wire.node.weir("ban", "add", "192.0.2.201", "--ports", "0:65535")
    assert [ban["ports"] for ban in wire.node.json("ban", "list")] == [*expected, "20:22", None]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["add"], "Usage: weir ban add"),
        (["add", "-f", "one", "-f", "other"], "Usage: weir ban add"),
        (["list", "--force"], "Usage: weir ban list"),
        (["nonsense"], "is not a command"),
        (["add", "192.0.2.7", "--time", "10x"], "--time must be forever, or a time"),
        (["add", "192.0.2.7", "--time", "0"], "--time must be forever, or a time"),
        (["add", "192.0.2.7", "--ports", "shh"], '"shh" is not a port'),
        (["add", "192.0.2.7", "--ports", "9:1"], '"9:1" is not a port'),
        (["add", "192.0.2.7", "--protocols", "tpc"], '"tpc" is not a protocol'),
        (["flush", "--jail", ""], "name must be 1 to 127 bytes"),
        (["flush", "--spare-process", ""], "--spare-process must be a process id"),
        (["flush", "--spare-process", "99999999"], "cannot tell when process 99999999 started"),
        (["check", "example.org"], "is not an address or prefix"),
    ],
    ids=str,
)
def test_wrong_usage(wire, words, message):
    done = wire.node.ask("ban", *words)
    assert done.returncode == 2
    assert message in done.stderr
