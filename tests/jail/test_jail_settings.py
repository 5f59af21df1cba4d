import pytest

from lab import ROOT, net
from lab.jails import FILTER, failure, sshd_line
from lab.node import SANITIZED, Node

GOOD = {"files": "/nonexistent/test.log", "filter": FILTER}
WRONG = [
    ({"maxretry": 0}, 'maxretry is "0", but must be a number from 1 to 65535'),
    ({"maxtry": 3}, "weir.jails.test.maxtry is not a setting"),
    ({"findtime": "soon"}, "must be a time"),
    ({"bantime": 0}, "bantime must be at least 1s"),
    ({"bantime-factor": "2*x"}, "must be a number above 0"),
    ({"bantime-multipliers": [1, -2]}, "must be numbers above 0"),
    ({"ignoreip": "192.0.2.x"}, "is not an address"),
    ({"ignoreip": "192.0.2.1 until 2031-02-30"}, "needs a date"),
    ({"ignoreip": "/no/such/file"}, "cannot be read: /no/such/file"),
    ({"ports": "ssh,nosuchservice"}, "nosuchservice"),
    ({"protocol": "carrier-pigeon"}, "carrier-pigeon"),
    ({"ipv6-prefix": 8}, "a number from 32 to 128"),
    ({"preset": "shh"}, "but must be one of"),
    ({"files": "no"}, "has no source; give it one of files"),
    ({"filter": None}, "needs a filter or a preset"),
    ({"filter": {"failregex": "(<HOST>"}}, "weir.jails.test.filter.failregex"),
]


@pytest.fixture
def node(cleanup, tmp_path):
    return Node(net.Host(cleanup), tmp_path, program=SANITIZED)


def refusal(node, settings):
    node.configure(settings)
    done = node.ask("run")
    assert done.returncode == 1
    (line,) = done.stderr.splitlines()
    assert f"{node.config}:" in line
    assert not node.state_dir.exists()
    return line


def test_a_wrong_setting_is_named_with_its_place(node):
    for change, complaint in WRONG:
        assert complaint in refusal(node, {"jails.test": GOOD | change})
    assert "a mapping of names to jails" in refusal(node, {"jails": ["sshd"]})
    assert "other than root" in refusal(node, {"jails.test": GOOD, "log.user": "root"})
    assert "log.thread is not a setting" in refusal(node, {"jails.test": GOOD, "log.thread": 2})
    many = {f"jail{number}": GOOD for number in range(257)}
    assert "limit of 256 jails" in refusal(node, {"jails": many})


def test_every_shipped_jail_is_a_preset_that_holds(node):
    presets = [path.stem for path in (ROOT / "rules/jails").glob("*.yaml")]
    assert {"sshd", "suricata"} < set(presets)
    node.configure({"jails": {name: {"preset": name} for name in presets}})
    node.weir("run", "--check")


def test_a_jail_overrides_its_preset_key_by_key(site):
    own = {"preset": "sshd", "files": site.log, "maxretry": 1, "filter": {"ignoreregex": "guest"}}
    site.start(ssh=own)
    lines = [
        sshd_line(f"Failed password for {user} from 192.0.2.{number} port 4000 ssh2")
        for number, user in enumerate(["guest", "root"], 1)
    ]
    site.write("".join(lines) + failure("192.0.2.3"), 1)
    assert site.node.banned() == {"192.0.2.2"}
    assert list(site.status["sources"]) == ["files"]


def test_a_missing_log_is_shown_until_it_comes(site):
    site.log.unlink()
    site.start()
    assert f"{site.log}: no such file yet" in site.node.weir("status")
    site.write(failure("192.0.2.1"), 1)
    assert site.status["sources"]["files"]["problems"] == {}
