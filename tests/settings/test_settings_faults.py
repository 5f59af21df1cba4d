"""A fault in the settings affects only its own section, and both files count."""

import ipaddress
import resource
import shlex
import subprocess

import pytest

from lab import WEIR, net
from lab.node import Node

SURICATA = "%YAML 1.1\n---\nvars: {address-groups: {HOME_NET: any}}\n"
JAIL = {"filter": {"failregex": "^failure from <HOST>", "datepattern": "{NONE}"}, "maxretry": 1}


class Machine(Node):
    """Commands get an /etc and default folders of their own, as wrong settings lead to those."""

    def __init__(self, cleanup, folder):
        super().__init__(net.Pair(cleanup).server, folder, {"ban.interfaces": ["eth0"]})
        self.etc = folder / "etc"
        for name in ("weir", "suricata"):
            (self.etc / name).mkdir(parents=True)
        self.good = self.config.read_text()
        self.write(self.good)

    def write(self, weir, suricata=None):
        (self.etc / "weir/weir.yaml").write_text(weir)
        if suricata is not None:
            (self.etc / "suricata/suricata.yaml").write_text(SURICATA + suricata)

    def ask(self, *words, stdin=""):
        folders = ("/var/lib", "/var/log", "/run", "/sys/fs/bpf")
        script = "".join(f"mount -t tmpfs none {folder}\n" for folder in folders)
        script += f"mount --bind {shlex.quote(str(self.etc))} /etc\nexec " + '"$@"'
        command = ["unshare", "--mount", "sh", "-ec", script, "sh", WEIR, *words]
        with self.host.inside():
            return subprocess.run(command, input=stdin, capture_output=True, text=True, timeout=300)

    def allowed(self):
        return self.weir("ban", "allow").split()


@pytest.fixture
def machine(cleanup, tmp_path):
    return Machine(cleanup, tmp_path)


ELSEWHERE = {
    "offload": ("weir.offload.mood: exact\n", "", "weir.offload.mood is not a setting"),
    "eve": ("weir.eve.sid-base: none\n", "", "weir.eve.sid-base is"),
    "section": ("weir.jials.ssh.preset: sshd\n", "", "weir.jials.ssh.preset is not a setting"),
    "no mapping": ("weir.offload: audit\n", "", "weir.offload must be a mapping"),
    "section's include": ("weir.offload: !include gone.yaml\n", "", "gone.yaml: No such file"),
    "include": ("", "include: gone.yaml\n", "gone.yaml: No such file"),
    "loop": ("", "include: [suricata.yaml, suricata.yaml]\n", "do includes form a loop?"),
    "suricata's syntax": ("", "outputs: [\n", "suricata.yaml:"),
}
NEARER = {
    "ban": ("weir.ban.alow: [192.0.2.9]\n", "", "weir.ban.alow is not a setting"),
    "ban's include": ("weir.ban.allow: !include gone.yaml\n", "", "gone.yaml: No such file"),
    "name": ("weir.run-dri: /run/x\n", "", "weir.run-dri is not a setting"),
    "syntax": ("weir.host: {scope: [\n", "", "weir.yaml:"),
    "tab": ("weir:\n\thost: {}\n", "", "weir.yaml:"),
}


@pytest.mark.parametrize("fault", ELSEWHERE | NEARER)
def test_bans_can_be_lifted_whatever_is_wrong(machine, fault):
    weir, suricata, message = (ELSEWHERE | NEARER)[fault]
    machine.write(machine.good + "weir.ban.allow: [192.0.2.7]\n")
    machine.weir("ban", "add", "192.0.2.1", "192.0.2.2")
    machine.write("weir.ban.allow: [192.0.2.7]\n" + weir + machine.good, suricata)
    assert machine.ask("run", "--check").returncode == 1

    added = machine.ask("ban", "add", "192.0.2.3")
    assert (added.returncode, message in added.stderr) == (int(fault in NEARER), True)
    lifted = machine.ask("ban", "del", "192.0.2.1")
    assert (lifted.returncode, message in lifted.stderr) == (0, True)
    machine.weir("ban", "detach")
    assert not (machine.bpffs / "weir").exists()

    (machine.etc / "other.yaml").write_text(machine.good.replace("weir.ban", "# "))
    assert machine.weir("-c", "/etc/other.yaml", "ban", "allow").split() == ["192.0.2.7"]
    assert "192.0.2.1" not in machine.weir("-c", "/etc/other.yaml", "ban", "list")


def test_bans_can_be_lifted_when_the_folders_are_misspelt(machine):
    machine.weir("ban", "add", "192.0.2.1")
    machine.write(machine.good.replace("-dir:", "-dri:"))
    machine.weir("ban", "del", "192.0.2.1")
    machine.weir("ban", "detach")
    assert not (machine.bpffs / "weir").exists()
    again = machine.ask("ban", "detach")
    assert (again.returncode, "is that your pin-dir?" in again.stderr) == (1, True)


@pytest.mark.parametrize("spoilt", ["weir.bna.allow: [192.0.2.7]\n", "include: gone.yaml\n"])
def test_a_section_that_may_be_lost_keeps_its_allow_list(machine, spoilt):
    rest = machine.good.replace("weir.ban", "# ")
    machine.write(rest + "weir.ban.allow: [192.0.2.7]\n")
    assert machine.allowed() == ["192.0.2.7"]
    machine.write(rest + spoilt)
    assert machine.allowed() == ["192.0.2.7"]
    machine.write(rest)
    assert machine.allowed() == []


@pytest.mark.parametrize(
    "named", [[], ["-c", "/etc/suricata/suricata.yaml"]], ids=["default", "-c"]
)
def test_both_files_count_section_by_section(machine, named):
    own = machine.good + "weir.ban.allow: [192.0.2.7]\n"
    machine.write(own, "weir: {offload: {mode: exact}, ban: {allow: }}\n")
    refused = machine.ask(*named, "ban", "add", "192.0.2.7")
    assert (refused.returncode, "allow" in refused.stderr) == (1, True)
    assert machine.ask(*named, "run", "--check").stderr == ""

    machine.write(own, "weir.ban: {interfaces: eth0, allow: 192.0.2.8}\n")
    done = machine.ask(*named, "ban", "allow")
    assert (done.returncode, done.stdout) == (0, "192.0.2.8\n")
    assert "both /etc/suricata/suricata.yaml and /etc/weir/weir.yaml set weir.ban;" in done.stderr


def test_the_daemon_runs_the_sections_that_are_right(cleanup, tmp_path):
    log = tmp_path / "log"
    log.touch()
    settings = {"ban.interfaces": ["eth0"], "jails.web": JAIL | {"files": log}}
    settings |= {"host.scop": "commands", "offload.mood": "exact"}
    node = Node(net.Pair(cleanup).server, tmp_path, settings).start()
    assert node.ask("status").returncode == 1
    assert not node.status("host")["active"]
    assert "weir.host.scop is not a setting" in node.status("host")["reason"]
    log.write_text("failure from 192.0.2.1\n")
    assert net.wait_for("the ban", node.banned) == {"192.0.2.1"}

    node.configure(settings | {"ban.allow": ["192.0.2.7"]})
    node.weir("reload")
    assert node.status("ban")["counters"]["allowed"] == 1
    node.configure({"ban.interfaces": ["eth0"]})
    node.weir("reload")
    assert [status["part"] for status in node.json("status")] == ["ban"]
    node.stop()


def with_little_cpu(node, *words):
    """The limit is on CPU time, which a busy machine does not use up."""
    with node.host.inside():
        return subprocess.run(
            [WEIR, "-c", node.config, *words],
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_CPU, (5, 5)),
            capture_output=True,
            text=True,
        )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a: " + "[" * 100_000, "nested more than 128 levels deep"),
        ("a: " + "{b: " * 100_000, "nested more than 128 levels deep"),
        ("a:\n" + "- " * 100_000, "nested more than 128 levels deep"),
        ("a:\n" + "".join(f"- &a{n} b\n" for n in range(200_000)), "more than 10000 anchors"),
        ("".join(f"%TAG !a{n}! b\n" for n in range(200_000)) + "---\n", "more than 10000 anchors"),
    ],
    ids=["lists", "mappings", "blocks", "anchors", "tags"],
)
def test_yaml_that_would_take_long_is_refused_at_once(cleanup, tmp_path, text, message):
    node = Node(net.Host(cleanup), tmp_path)
    node.config.write_text(text)
    done = with_little_cpu(node, "run", "--check")
    assert (done.returncode, message in done.stderr) == (1, True)


def test_many_addresses_are_allowed_at_once(cleanup, tmp_path):
    node = Node(net.Pair(cleanup).server, tmp_path, {"ban.interfaces": ["eth0"]})
    node.weir("ban", "add", "192.0.2.1")
    many = [str(ipaddress.ip_address("10.0.0.0") + n) for n in range(20_000)]
    assert with_little_cpu(node, "ban", "allow", *many).returncode == 0
    assert node.weir("ban", "allow").split() == many
    done = with_little_cpu(node, "ban", "allow", "--del", "10.9.9.9", *many[1:])
    assert (done.returncode, done.stderr) == (1, "weir: 10.9.9.9 is not on the allow list\n")
    assert node.weir("ban", "allow").split() == many[:1]


def test_a_section_of_empty_values_turns_its_part_on(cleanup, tmp_path):
    node = Node(net.Pair(cleanup).server, tmp_path, {"ban.allow": []}).start()
    assert node.status("ban")["active"]
