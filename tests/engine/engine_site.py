"""A Suricata with the plugin, on a machine of its own, and the ways to reach it."""

import fcntl
import json
import os
import re
import select
import signal
import socket
import tempfile
from contextlib import suppress
from pathlib import Path

from lab import net
from lab.node import Node
from lab.sensor import Sensor
from offline import QUICK_START, write_rules

MARKER_RULE = 'alert ip any any -> any any (msg:"marker"; content:"MARKER"; sid:1;)'
AS_NOBODY = {"run-as.user": "nobody", "run-as.group": "nogroup"} | dict.fromkeys(
    ("reference-config-file", "threshold-file"), "/dev/null"
)
# Small tables, for a quick start.
LIGHT = QUICK_START | {"weir.offload.max-flows": 64, "flow.prealloc": 100, "defrag.prealloc": "no"}


def eve_log(types=("alert", "stats"), **options):
    return {"eve-log": {"enabled": "yes", "filename": "eve.json", "types": types, **options}}


def read_records(*paths):
    texts = [path.read_text() for path in paths if path.exists()]
    return [json.loads(line) for text in texts for line in text.split("\n")[:-1]]


class Process:
    """A process that is not our child, held so that its id cannot come to mean another."""

    def __init__(self, cleanup, pid):
        self.pid, self.fd = pid, os.pidfd_open(pid)
        cleanup.callback(os.close, self.fd)
        cleanup.callback(self.end)

    def signal(self, number):
        with suppress(ProcessLookupError):
            signal.pidfd_send_signal(self.fd, number)

    def ended(self, seconds=0):
        return bool(select.select([self.fd], [], [], seconds)[0])

    def end(self):
        self.signal(signal.SIGTERM)
        self.signal(signal.SIGCONT)
        assert self.ended(60)


class Site:
    """With no host given, Suricata listens on a tap into which `replay` sends."""

    def __init__(self, cleanup, suricata, host=None):
        self.cleanup, self.suricata = cleanup, suricata
        # Not below pytest's folder, which only root may enter.
        self.folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="weir-")))
        self.folder.chmod(0o1777)
        self.host, self.link = host or net.Host(cleanup), "eth0"
        if not host:
            source = net.Host(cleanup)
            self.link, self.sent = net.add_tap(source, self.host), 0
            with source.inside():
                self.wire = cleanup.enter_context(socket.socket(socket.AF_PACKET, socket.SOCK_RAW))
            self.wire.bind((self.link, 0))
        self.node = Node(self.host, self.folder)
        self.sensor = Sensor(suricata, self.host, self.folder, self.link)

    def start(self, settings=None, rules=(MARKER_RULE,), command="{suricata} --af-packet"):
        for name in ("suricata.log", "pid"):
            (self.folder / name).unlink(missing_ok=True)
        self.sensor.start(
            [write_rules(self.folder, *rules)],
            "socket",
            self.node.places | LIGHT | (settings or {}),
            {"threads": 1, "ring-size": 32768},
            f"{command} --pidfile {self.folder}/pid",
        )
        self.node.config = self.sensor.config
        self.engine = Process(self.cleanup, int(net.wait_for("the pid", self._read_pid)))
        self.sensor.wait_for_log("Engine started")
        # Much quicker than an orderly end, which those tests ask for that need it.
        self.cleanup.callback(self._kill, self.engine)
        net.wait_for("the socket filter", self._attached)
        return self.sensor

    def _kill(self, engine):
        engine.signal(signal.SIGKILL)
        assert engine.ended(60)
        if "started the daemon" in self.sensor.log:
            net.wait_for("the daemon to end", lambda: not self._locked())

    def _locked(self):
        with suppress(FileNotFoundError), (self.node.run_dir / "daemon.lock").open() as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                return True
        return False

    def _read_pid(self):
        path = self.folder / "pid"
        return path.exists() and path.read_text()

    def _attached(self):
        ports = self.node.status("offload").get("interfaces", [])
        return all(port["attach"] != "socket" or port["sockets"] for port in ports)

    def set_outputs(self, *outputs):
        """Settings that turn Debian's outputs off and add these."""
        shipped = (self.suricata.etc / "suricata.yaml").read_text()
        section = re.search(r"^outputs:\n(.*?)^\w", shipped, re.M | re.S)[1]
        names = re.findall(r"^  - ([\w-]+):", section, re.M)
        settings = {f"outputs.{at}.{name}.enabled": "no" for at, name in enumerate(names)}
        for at, output in enumerate(outputs, len(names)):
            ((name, options),) = output.items()
            settings |= {f"outputs.{at}": name, f"outputs.{at}.{name}": options}
        return settings

    def replay(self, *flows):
        """Send what the flows have gathered since the last time."""
        for flow in flows:
            for _, frame in flow.packets:
                self.wire.send(frame)
            self.sent += len(flow.packets)
            flow.packets.clear()

    def connect(self, kind):
        (path,) = self.node.run_dir.glob(f"*.{kind}.sock")
        peer = self.cleanup.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET))
        peer.connect(str(path))
        peer.settimeout(60)
        return peer

    def records(self, event_type="alert"):
        records = read_records(self.sensor.eve)
        return [record for record in records if record["event_type"] == event_type]

    def daemon(self):
        """The daemon's keeper, which the plugin has started, once the daemon serves."""
        self.sensor.wait_for_log("daemon: running")
        return Process(self.cleanup, int(re.search(r"as process (\d+)", self.sensor.log)[1]))


def source(site):
    return site.node.status("jail").get("sources", {}).get("suricata", {})


def wait_until_joined(site):
    """The daemon has asked for alerts, and Suricata has heard it."""
    net.wait_for("the subscription", lambda: source(site).get("connected"))
    net.wait_for("Suricata to read it", lambda: not unread(site))


def unread(site):
    lines = site.host.run("ss -Hxna").splitlines()
    return any(".alerts.sock" in line and line.split()[2] != "0" for line in lines)
