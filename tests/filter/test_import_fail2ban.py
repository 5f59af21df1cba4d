"""The importer, against fail2ban's own reading of its files and against its real database."""

import ast
import ipaddress
import json
import random
import shutil
import sqlite3
import subprocess
import time
from collections import defaultdict
from contextlib import closing

import pytest
from trial import failures, import_jails, weir

from lab import net
from lab.fail2ban import Fail2ban, Server
from lab.node import Node
from weir.fail2ban import bans, regex, values
from weir.fail2ban.ini import ConfigError
from weir.fail2ban.jail import read_jails

A = "192.0.2.1"
RELEASE = Fail2ban(13)
LOCAL = {
    "filter.d/sshd.local": "[Definition]\nfailregex = %(known/failregex)s\n  ^more <HOST>\n",
    "filter.d/common.local": "[DEFAULT]\n__hostname = [a-z]+ ; a remark\n",
    "filter.d/own.conf": "[Definition]\nfailregex = ^<word> <a-<pick>> 100%% <HOST>\n"
    "ignoreregex = old\na-1 = one\na-2 = two\n[Init]\nword = w\npick = 1\nmaxlines = 4\n",
    "jail.d/10-first.conf": "[own]\nmaxretry = 7\nfindtime = 1h 30m\n",
    "jail.d/20-last.local": "[own]\nfilter = own[pick=2][word='a,b']\n"
    "maxretry = 1%(known/maxretry)s\n"
    "ignoreregex = %(known/ignoreregex)s\n  new\nbantime = %(own/findtime)s\n"
    "[bare]\nfilter =\nfailregex = ^%(__name__)s <ADDR>\ndatepattern = ^%%Y\n",
}


def settings_folder(tmp_path, files, release=RELEASE):
    folder = tmp_path / "etc"
    shutil.copytree(release.etc, folder, ignore=shutil.ignore_patterns("defaults-debian.*"))
    for name, text in files.items():
        (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return folder


def dump(release, folder):
    jails = defaultdict(lambda: defaultdict(list))
    text = subprocess.check_output([release.bin / "fail2ban-client", "-c", folder, "-d"], text=True)
    for line in text.splitlines():
        if "'action'" not in line[:80] and len(words := ast.literal_eval(line)) > 3:
            kind, jail, key, *rest = words
            jails[jail][key.removeprefix("add")] += rest[0] if kind == "multi-set" else rest
    return jails


def as_list(value):
    return value if isinstance(value, list) else [value]


@pytest.mark.parametrize("backend", ["polling", pytest.param("systemd", marks=pytest.mark.full)])
@pytest.mark.parametrize("debian", [12, 13])
def test_every_stock_jail_is_read_as_fail2ban_reads_it(tmp_path, debian, backend):
    release = Fail2ban(debian)
    folder = settings_folder(tmp_path, LOCAL, release)
    (tmp_path / "log").touch()
    (folder / "jail.local").write_text("[DEFAULT]\nenabled = true\n")
    stock = [jail.original for jail in read_jails(folder)]
    (folder / "jail.d/30.local").write_text(
        "".join(f"[{name}]\nlogpath = {tmp_path}/log\nbackend = {backend}\n" for name in stock)
    )
    theirs, ours = dump(release, folder), read_jails(folder)
    assert {jail.original for jail in ours} == set(theirs)
    assert len(ours) > 90
    for jail in ours:
        expected, mapping = theirs[jail.original], jail.settings.get("filter", {})
        assert jail.settings.get("preset") == ("recidive" if jail.name == "recidive" else None)
        for key in ("prefregex", "failregex", "ignoreregex", "datepattern") if mapping else ():
            lines = [line for text in expected[key] for line in text.split("\n") if line]
            assert as_list(mapping.get(key, [])) == list(map(regex.translate, lines)), jail.name
        assert bool(mapping) != ("preset" in jail.settings)
        assert [mapping.get("maxlines", 1)] == (expected["maxlines"] or [1])
        assert [jail.settings["maxretry"]] == expected["maxretry"]
        for key in ("findtime", "bantime"):
            assert values.seconds(key, jail.settings[key]) == values.seconds(key, expected[key][0])
    _, report = import_jails(folder, "--no-bans", "--strict")
    assert report[-1]["text"].startswith(f"{len(ours)} of {len(ours)} ")


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("600", 600), ("1h30m", 5400), ("1d 12h", 129600), ("60*60", 3600), ("2 weeks", 1209600),
     ("1year-6mo", 15778800), ("1.5m", 90), ("-1", values.FOREVER)],
)  # fmt: skip
def test_durations(text, seconds):
    assert values.seconds("bantime", text) == seconds


@pytest.mark.parametrize(
    ("options", "expected", "note"),
    [
        ("", {"ports": ["ssh"], "protocol": "tcp", "ipv6-prefix": 128}, None),
        ("port = 22, 1000-2000\nprotocol = udp", {"ports": ["22", "1000:2000"]}, None),
        ("banaction = nftables[type=allports]", {"ports": None, "protocol": "tcp"}, None),
        ("banaction = %(banaction_allports)s", {"ports": None}, None),
        ("banaction = route", {"ports": None, "protocol": "all"}, None),
        (
            "action = iptables[port=53]\n  iptables[port=54, protocol=udp]",
            {"ports": ["53", "54"], "protocol": "all"},
            "all their ports in each of their protocols",
        ),
        (
            "action = iptables[port=53]\n  iptables[port=53, protocol=udp]",
            {"ports": ["53"], "protocol": "all"},
            None,
        ),
        ("banaction = nftables[type=allports]\nprotocol = tcp,udp", {}, "other protocols too"),
        ("action = %(action_mw)s", {"dry-run": None}, "mail goes to the SMTP server"),
        ("action = %(action_xarf)s", {"dry-run": None}, "xarf-login-attack is not carried over"),
        ("banaction = firewallcmd-allports", {"ports": None, "protocol": "all"}, None),
        ("banaction = iptables[blocktype=LOG]", {"dry-run": True}, "its blocktype is LOG"),
        ("banaction = ufw[destination=192.0.2.9]", {"dry-run": None}, "one destination"),
        ("chain = DOCKER-USER", {"ports": None, "protocol": "tcp"}, "covers all ports"),
        ("chain = FORWARD", {"ports": None, "dry-run": None}, "covers all ports"),
        ("banaction = nftables[chain_hook=forward]", {"ports": None}, "covers all ports"),
        ("chain = OWN", {"ports": ["ssh"]}, "one chain"),
        ("action = cloudflare", {"dry-run": True}, "no action blocks"),
        ("ignorecommand = /bin/true", {"dry-run": True}, "ignorecommand"),
        (
            "ignoreip = 10.0.0.1/255.0.0.0,::1 home.example.org nas a/b\nignoreself = false",
            {"ignoreip": ["10.0.0.0/8", "::1", "home.example.org", "nas."], "ignoreself": False},
            "ignoreip a/b",
        ),
        (
            "bantime.increment = true\nbantime.multipliers = 1 5\nbantime.maxtime = 35d",
            {"bantime-increment": True, "bantime-multipliers": [1, 5], "bantime-maxtime": "5w"},
            None,
        ),
        ("bantime.increment = true\nbantime.formula = ban.Time * 3", {}, "bantime.formula"),
        ("bantime = -1", {"bantime": "permanent"}, None),
        ("backend = systemd\njournalmatch = A=1 + B=2", {"journal": ["A=1 + B=2"]}, None),
        (
            "backend = auto\njournalmatch = A=1\nlogpath = /a/*.log tail\n  /b c",
            {"files": ["/a/*.log", "/b c"], "journal": {"match": ["A=1"], "fallback": True}},
            None,
        ),
        ("backend = polling\nlogencoding = latin-1", {"journal": None}, "logencoding"),
    ],
)
def test_options(tmp_path, options, expected, note):
    folder = tmp_path / "etc"
    folder.mkdir()
    for path in RELEASE.etc.iterdir():
        if path.name != "jail.d":
            (folder / path.name).symlink_to(path)
    (folder / "jail.local").write_text(f"[sshd]\nenabled = true\n{options}\n")
    (jail,) = read_jails(folder)
    assert {key: jail.settings.get(key) for key in expected} == expected
    assert note in " ".join(jail.notes) if note else not jail.notes
    import_jails(folder, "--no-bans", "--strict")


def test_a_chain_counts_where_the_action_sets_it(tmp_path):
    files = {
        "jail.local": "[sshd]\nenabled = true\n",
        "action.d/iptables.local": "[Init]\nchain = DOCKER-USER\n",
    }
    (jail,) = read_jails(settings_folder(tmp_path, files))
    assert "ports" not in jail.settings
    assert "covers all ports" in " ".join(jail.notes)


def test_jails_that_cannot_be_carried_over_are_named(tmp_path):
    broken = {
        "missing": ("", "there is no"),
        "unbalanced": ("filter =\nfailregex = (<HOST>", "is no regular expression"),
        "unset": ("filter = sshd\nbantime = %(nothing)s", "not set"),
        "loop": ("filter = sshd\nbantime = %(bantime)s", "refers to itself"),
        "bomb": ("filter = sshd[mode=<mode><mode>]", "grows past"),
        "code": ("filter = sshd\nbantime = exit(1)", "no duration"),
        "port": ("filter = sshd\nport = no-such-service", "no-such-service"),
    }
    enabled = "enabled = true\nlogpath = /var/log/x"
    jails = "".join(f"[{name}]\n{enabled}\n{text}\n" for name, (text, _) in broken.items())
    jails += "[remark]\nenabled = true # on\n"
    broken["remark"] = ("", "takes as false")
    jails += f"[a.b]\n{enabled}\nfilter =\nfailregex = ^it's: #\t\\u00e9 <HOST>\n"
    folder = settings_folder(tmp_path, {"jail.local": jails})
    config, report = import_jails(folder)
    reasons = {x["jail"]: x["text"] for x in report if x["kind"] == "left-out"}
    assert set(reasons) == set(broken)
    assert all(broken[name][1] in reason for name, reason in reasons.items()), reasons
    assert [x["ip"] for x in failures(config, "a-b", [f"it's: #\té {A}"])] == [A]

    config.write_text("old")
    assert weir("import", "fail2ban", "--from", folder, "-o", config, "--strict").returncode == 1
    assert config.read_text() == "old"


def test_files_as_people_save_them(tmp_path):
    text = "# caf\xe9\n[sshd]\nenabled = True\nmaxretry: 2 \nignoreip = 10.0.0.1\n\t10.0.0.2"
    crlf = text.replace("\n", "\r\n")
    variants = [
        text.encode(),
        crlf.encode("utf-8-sig"),
        crlf.encode("cp1252"),
        text.encode("utf-16"),
    ]
    outputs = {
        import_jails(settings_folder(tmp_path / str(n), {"jail.local": data}))[0].read_text()
        for n, data in enumerate(variants)
    }
    assert len(outputs) == 1
    assert "ignoreip: ['10.0.0.1', '10.0.0.2']" in outputs.pop()


def test_unreadable_settings_are_an_error(tmp_path):
    output = tmp_path / "out.yaml"
    assert "has no jail.conf" in weir("import", "fail2ban", "--from", tmp_path, "-o", output).stderr
    (tmp_path / "jail.conf").write_text("[a]\nenabled = true\nnonsense\n")
    done = weir("import", "fail2ban", "--from", tmp_path, "-o", output)
    assert (done.returncode, output.exists()) == (1, False)
    assert "jail.conf" in done.stderr
    assert "line 3" in done.stderr


def test_only_an_earlier_import_is_replaced(tmp_path):
    folder = settings_folder(tmp_path, {"jail.local": "[sshd]\nenabled = true\n"})
    output, _ = import_jails(folder)
    import_jails(folder)
    output.write_text(edited := output.read_text() + "  ban: {allow: [192.0.2.1]}\n")
    done = weir("import", "fail2ban", "--from", folder, "-o", output, "--no-bans")
    assert (done.returncode, output.read_text()) == (1, edited)
    assert "would replace the settings" in done.stderr


@pytest.mark.parametrize("opener", ["[", "(?#"])
def test_an_expression_that_is_never_closed_is_refused_at_once(opener):
    """Read in quadratic time, this would take hours."""
    with pytest.raises(ConfigError):
        regex.translate("x" + opener * 1_000_000)


def test_many_ignored_networks_are_searched_as_a_few_are():
    chance = random.Random(5)

    def network():
        kind, bits = chance.choice([(ipaddress.IPv4Network, 32), (ipaddress.IPv6Network, 128)])
        return kind((chance.randrange(4096), bits - chance.randrange(9)), strict=False)

    ignored = [network() for _ in range(40)]
    networks, probes = bans.Networks(ignored), [network() for _ in range(500)]
    expected = [any(map(probe.overlaps, ignored)) for probe in probes]
    assert list(map(networks.overlap, probes)) == expected
    assert set(expected) == {True, False}


def stored_bans(server):
    with closing(sqlite3.connect(server.database, timeout=600)) as link:
        return link.execute("SELECT count(*) FROM bips").fetchone()[0]


def test_live_bans(tmp_path, cleanup):
    host = net.Host(cleanup)
    (tmp_path / "log").touch()
    jails = (
        f"[DEFAULT]\nbanaction = route\n[sshd]\nenabled = true\nlogpath = {tmp_path}/log\n"
        "backend = polling\nbantime = 1h\nbanaction = nftables\n"
        f"[recidive]\nenabled = true\nlogpath = {tmp_path}/log\nbantime = -1\nbanaction = route\n"
    )
    server = Server(RELEASE, host, tmp_path, jails).start()
    before = time.time()
    server.client("set", "sshd", "banip", A, "2001:db8::1", "192.0.2.8", "192.0.2.9", "192.0.2.10")
    server.client("set", "recidive", "banip", "198.51.100.0/24")
    # A thread of fail2ban's stores them later, even one that has been lifted meanwhile.
    net.wait_for("the stored bans", lambda: stored_bans(server) == 6, 600)
    server.client("set", "sshd", "unbanip", "192.0.2.8")
    server.stop()
    with closing(sqlite3.connect(server.database)) as link, link:
        link.execute("UPDATE bips SET timeofban = timeofban - 3700 WHERE ip = '192.0.2.9'")
    (server.etc / "jail.d/ignore.conf").write_text("[sshd]\nignoreip = 192.0.2.10\n")

    node = Node(host, tmp_path / "node")
    words = ["import", "fail2ban", "--from", server.etc, "-o", tmp_path / "jails.yaml"]
    node.weir(*words, "--bans", tmp_path / "bans")
    assert len([json.loads(line) for line in (tmp_path / "bans").read_text().splitlines()]) == 3
    assert node.banned() == set()

    assert "in ignoreip: 1" in node.weir(*words)
    bans = {ban["address"]: ban for ban in node.json("ban", "list")}
    assert set(bans) == {A, "2001:db8::1", "198.51.100.0/24"}
    assert (bans[A]["jail"], bans[A]["protocols"]) == ("sshd", "tcp")
    assert bans[A]["ports"] in ("ssh", "22")
    assert before + 3599 <= bans[A]["expires"] <= time.time() + 3601
    assert (bans["198.51.100.0/24"]["expires"], bans["198.51.100.0/24"]["ports"]) == (None, None)
