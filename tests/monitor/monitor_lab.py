"""A terminal, Prometheus's own tools, and a machine on which every part of weir has work."""

import os
import re
import shlex
import shutil
import subprocess
import tempfile
import unicodedata
from pathlib import Path

from lab import ROOT, WEIR, net
from lab.detector import USUAL
from lab.engine import LIGHT, MARKER_RULE, Engine
from lab.fleet import SERVERS
from lab.jails import append
from lab.node import Node
from lab.packets import CLIENT, Flow
from lab.sensor import Sensor
from lab.suricata import Suricata, write_rules

PROMETHEUS = ROOT / ".cache/prometheus"
PLAYER = ROOT / "build/tests/host-player"
FILTER = {"failregex": r"^failure from <HOST>(?: .*)?$"}
STRANGE = [str(number) for number in range(700, 740)]
# Has a content to find, and so hits, but never alerts.
COSTLY_RULE = 'alert udp any any -> any any (content:"COSTLY"; pcre:"/never$/"; sid:77;)'

# Clears the screen in three ways, sets the title, turns the text round, and ends a line or string.
ESCAPES = '\x1b[2J\x9b2J\x1b]0;title\x07\u202e\u2066\u200f\u2028"\\\r\b'
NOT_UTF8 = os.fsdecode(b"\x9b2J\xff\xc0\x8a\xed\xa0\x80")
HOSTILE = f"é{ESCAPES}{NOT_UTF8}end"


def unsafe(text):
    """The characters in a command's output that could drive a terminal, or are not UTF-8."""
    kinds = ("Cc", "Cf", "Cs", "Zl", "Zp")
    return {char for char in text if unicodedata.category(char) in kinds} - {"\n"}


def lone_node(cleanup, folder, settings=None):
    """With an interface to ban on, and a client at 10.77.0.1."""
    pair = net.Pair(cleanup)
    node = Node(pair.server, folder, settings)
    node.client = pair.client
    return node


def write_log(node, path, text):
    """Lines without a date count only if they come after the jail has opened the file."""
    net.wait_for("the jail", lambda: node.status("jail").get("counters", {}).get("files_followed"))
    append(path, text)


class Terminal:
    """Runs `weir top` in tmux, in a shell that reports how it ended and left the terminal."""

    def __init__(self, node, *words, size=(120, 40), environment=("LC_ALL=C.UTF-8",)):
        self.folder = Path(node.host.cleanup.enter_context(tempfile.TemporaryDirectory()))
        weir = shlex.join(map(str, [*environment, WEIR, "-c", node.config, "top", *words]))
        script = (
            f"trap : INT QUIT; echo before; modes=$(stty -g); "
            f"""sh -c 'echo $$ >{self.folder}/pid; exec env "$@"' sh {weir}; ended=$?; """
            # By the shell itself, since the Ctrl-C of close() would end a program.
            f": >{self.folder}/ended; "
            '[ "$modes" = "$(stty -g)" ] && echo "restored, status $ended"; cat; cat'
        )
        with node.host.inside():
            self.tmux("new-session", "-d", "-x", size[0], "-y", size[1], "sh", "-c", script)
        self.hung_up = False
        node.host.cleanup.callback(self.close)

    def tmux(self, *words, check=True):
        command = ["tmux", "-u", "-S", self.folder / "socket", "-f", "/dev/null", *map(str, words)]
        return subprocess.run(command, capture_output=True, encoding="utf-8", check=check).stdout

    def hang_up(self):
        self.tmux("kill-server", check=False)
        self.hung_up = True

    def close(self):
        """In order, so that none of its children still looks at the node's folders."""
        if not self.hung_up:
            try:
                self.press("C-c")
                net.wait_for("weir top to end", (self.folder / "ended").exists)
            finally:
                self.tmux("kill-server", check=False)

    @property
    def pid(self):
        return int((self.folder / "pid").read_text())

    def ask(self, question):
        return self.tmux("display-message", "-p", question).strip()

    def press(self, key):
        self.tmux("send-keys", key)

    def resize(self, width, height):
        self.tmux("resize-window", "-x", width, "-y", height)

    def shows(self, *patterns, without=None, poke=lambda: None):
        """Wait for a screen that has all the patterns, and return it."""
        screen = ""

        def fits():
            nonlocal screen
            poke()
            screen = self.tmux("capture-pane", "-p")
            found = all(re.search(pattern, screen, re.M) for pattern in patterns)
            return found and not (without and re.search(without, screen, re.M))

        try:
            net.wait_for(f"{patterns} without {without}", fits)
        except TimeoutError as error:
            raise AssertionError(f"{error} on:\n{screen}") from None
        return screen


def series(text):
    pairs = [line.rsplit(" ", 1) for line in text.splitlines() if line.startswith("weir_")]
    assert len(pairs) == len(dict(pairs))
    return {name: float(value) for name, value in pairs}


def checked(text):
    """The series, if promtool has nothing against them."""
    command = [PROMETHEUS / "promtool", "check", "metrics"]
    done = subprocess.run(command, input=text, capture_output=True, encoding="utf-8", check=False)
    assert (done.returncode, done.stdout + done.stderr) == (0, "")
    return series(text)


class Exporter:
    """node-exporter, as nobody and with only its textfile collector."""

    def __init__(self, host):
        self.host = host
        self.folder = Path(host.cleanup.enter_context(tempfile.TemporaryDirectory()))
        self.folder.chmod(0o755)
        program = shutil.copy(PROMETHEUS / "prometheus-node-exporter", self.folder)
        host.start(
            f"setpriv --reuid nobody --pdeathsig TERM {program} --collector.disable-defaults "
            f"--collector.textfile --collector.textfile.directory={self.folder} "
            "--web.listen-address=127.0.0.1:9100"
        )
        host.wait_for_port(9100)

    def scrape(self):
        text = self.host.run("curl -fsS --noproxy * http://127.0.0.1:9100/metrics")
        assert "\nnode_textfile_scrape_error 0\n" in text
        return series(text)


class Busy(Engine):
    """Suricata, and a daemon with bans, jails, the host detector and a fleet of one."""

    def __init__(self, cleanup, suricata):
        super().__init__(cleanup, suricata)
        self.client, self.flow = net.Host(cleanup), Flow((20000, 9999))
        net.connect(self.client, "eth0", self.host, "eth0", quiet=True)
        self.client.run(f"ip addr add {net.CLIENT}/24 dev eth0")
        self.log = self.folder / "test.log"
        self.log.touch()
        self.player = Path(shutil.copy(PLAYER, self.folder / "player"))
        self.host.start(f"{SERVERS}/redis-server --dir {self.folder} --save '' --bind 127.0.0.1")
        self.host.wait_for_port(6379)
        (self.folder / "journal").mkdir()
        others = {"syslog": "yes", "weirlog": "yes", "journal": "X=1", "suricata": {"sids": [9]}}
        jails = {
            "web": {"files": self.log, "filter": FILTER, "maxretry": 3, "bantime": "1d"},
            "rest": others | {"filter": FILTER},
        }
        settings = {
            "stats.interval": 1,
            "weir.ban.interfaces": ["eth0"],
            "weir.jails": jails,
            "weir.log.journal-directory": self.folder / "journal",
            "weir.host": {"scope": "commands", "fold": "10ms"},
            "weir.fleet": {"redis": "127.0.0.1", "publish": "all"},
        }
        self.start(settings, (MARKER_RULE, COSTLY_RULE))
        self.node.weir("run", "--check")
        net.wait_for("the daemon", lambda: self.node.status("fleet"))

    def add_suricata(self, cleanup, folder, settings):
        """A Suricata 7 on the same interface, until that cleanup."""
        folder.mkdir(exist_ok=True)
        other = Sensor(Suricata(7), self.host, folder, self.link)
        settings = self.node.places | LIGHT | settings
        capture = {"threads": 1, "ring-size": 1024}
        other.start([write_rules(folder, MARKER_RULE)], "socket", settings, capture)
        cleanup.callback(other.process.wait)
        cleanup.callback(other.process.kill)
        other.wait_for_log("Engine started")

    def send(self):
        for number in range(50):
            self.flow.datagram(CLIENT, b"\xf0" * 200 + b"COSTLY" * (number == 49))
        self.replay(self.flow)

    def work(self):
        """Give each part something to count, and wait until it has."""
        node = self.node
        write_log(node, self.log, "failure from 192.0.2.7 as admin\n" * 3)
        node.weir("ban", "add", "198.51.100.0/24", "--jail", "f2b-sshd", "--reason", "by hand")
        node.weir("host", "run", "--", self.player, *USUAL)
        node.weir("host", "normalize", self.player)
        node.weir("host", "run", "--", self.player, *STRANGE[:5])

        def counted():
            self.send()
            parts = {status["part"]: status for status in node.json("status")}
            wanted = {"offload": "skipped_packets", "jail": "bans", "host": "alerts"}
            done = all(parts[part]["counters"][name] for part, name in wanted.items())
            return done and parts["offload"]["costliest_rules"] and parts["fleet"]["active"]

        net.wait_for("the counters", counted)
        return self
