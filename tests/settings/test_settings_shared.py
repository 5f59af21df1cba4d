"""Settings that are written once and hold in many places."""

import pytest

from lab import net
from lab.jails import FILTER, Jails, failure
from lab.wire import Wire, attached


@pytest.fixture
def site(cleanup, tmp_path):
    site = Jails(cleanup, tmp_path)
    site.configure()
    yield site
    site.node.close()


def write(site, text):
    site.configure()
    site.node.config.write_text(site.node.config.read_text() + text)


def test_defaults_drop_ins_and_merge_keys(site, tmp_path):
    (tmp_path / "jails.d").mkdir()
    (tmp_path / "empty.d").mkdir()
    (tmp_path / "jails.d/10.yaml").write_text(
        f"""
base: &base {{files: {site.log}, filter: {FILTER}, bantime: 2h}}
short: &short {{bantime: 3h, ignoreip: []}}
weir:
  jails:
    merged: {{<<: *base}}
    own: {{bantime: 4h, <<: *base}}
    first: {{<<: [*short, *base]}}
    later: {{<<: *base}}
    whole: {{<<: *base, filter: {{failregex: 'x <ADDR>'}}}}
    plain: {{files: {site.log}, filter: {FILTER}}}
    preset: {{preset: nginx-limit, files: {site.log}, filter: {{prefregex: ., failregex: <ADDR>}}}}
""".replace(r"\\s", r"\s")
    )
    (tmp_path / "jails.d/20.yaml").write_text("weir.jails.later.bantime: 5h\n")
    (tmp_path / "jails.d/30.yaml.disabled").write_text("weir.jails.later.bantime: 6h\n")
    defaults = "weir.jail-defaults: {maxretry: 1, bantime: 1h, ignoreip: 192.0.2.2}\n"
    write(site, defaults + "include: [jails.d/*.yaml, empty.d/*.yaml]\n")
    site.node.start()
    site.write(failure("192.0.2.1") + failure("192.0.2.2"), 6, "bans")

    hours = {"plain": 1, "merged": 2, "first": 3, "own": 4, "later": 5}
    expected = {(jail, "192.0.2.1"): 3600 * length for jail, length in hours.items()}
    assert site.lengths() == expected | {("first", "192.0.2.2"): 3 * 3600}
    assert site.status["jails"]["preset"]["failures"] == 1


def test_faults_are_named(site):
    faults = {
        "weir.jail-defaults: {bantme: 1h}": "jail-defaults.bantme is not a setting",
        "weir.jail-defaults: {files: /a}": "jail-defaults.files belongs in each jail",
        "weir.jails.a: {<<: sshd}": "<< needs a mapping",
        "weir.jails.a: &a {<<: [*a, *a, *a]}": "no loop",
        "include: gone.d/*.yaml": "gone.d/*.yaml: No such file",
    }
    for text, message in faults.items():
        write(site, text)
        done = site.node.ask("run", "--check")
        assert (done.returncode, message in done.stderr) == (1, True), done.stderr


def test_interface_patterns(cleanup, tmp_path):
    wire = Wire(cleanup, tmp_path, {"ban.interfaces": ["wg*"]})
    assert "no interface matches" in wire.node.ask("ban", "add", "192.0.2.1").stderr
    wire.node.configure({"ban.interfaces": ["e?h0", "wg*", "l*"]})
    wire.node.start()
    assert not wire.passes("192.0.2.1")
    assert wire.node.ask("ban", "status").returncode == 0
    net.connect(wire.server, "wg0", wire.server, "other0")
    net.wait_for("the new interface", lambda: attached(wire.node) == {"eth0": "tc", "wg0": "tc"})
    wire.node.stop()
