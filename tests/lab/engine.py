"""A Suricata with the plugin, on a machine of its own, and the ways to reach it."""

import fcntl
import os
import re
import select
import signal
import socket
import tempfile
from collections.abc import Iterable, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

from lab import Record, net
from lab.node import Node, read_records
from lab.packets import Flow
from lab.sensor import Sensor
from lab.suricata import QUICK_START, Settings, Suricata, write_rules

MARKER_RULE = 'alert ip any any -> any any (msg:"marker"; content:"MARKER"; sid:1;)'
AS_NOBODY = {"run-as.user": "nobody", "run-as.group": "nogroup"} | dict.fromkeys(
    ("reference-config-file", "threshold-file"), "/dev/null"
)
# Small tables, for a quick start.
LIGHT = QUICK_START | {"weir.offload.max-flows": 64, "flow.prealloc": 100, "defrag.prealloc": "no"}


def eve_log(types: Sequence[object] = ("alert", "stats"), **options: object) -> Record:
    return {"eve-log": {"enabled": "yes", "filename": "eve.json", "types": types, **options}}


class Process:
    """A process that is not our child, held so that its id cannot come to mean another."""

    def __init__(self, cleanup: ExitStack, pid: int) -> None:
        self.pid, self.fd = pid, os.pidfd_open(pid)
        cleanup.callback(os.close, self.fd)
        cleanup.callback(self.end)

    def signal(self, number: int) -> None:
        with suppress(ProcessLookupError):
            signal.pidfd_send_signal(self.fd, number)

    def ended(self, seconds: float = 0) -> bool:
        return bool(select.select([self.fd], [], [], seconds)[0])

    def end(self) -> None:
        self.signal(signal.SIGTERM)
        self.signal(signal.SIGCONT)
        assert self.ended(60)


class Engine:
    """With no host given, Suricata listens on a tap into which `replay` sends."""

    def __init__(
        self, cleanup: ExitStack, suricata: Suricata, host: net.Host | None = None
    ) -> None:
        self.cleanup, self.suricata = cleanup, suricata
        # Not below pytest's folder, which only root may enter.
        self.folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="weir-")))
        self.folder.chmod(0o1777)
        self.host, self.link = host or net.Host(cleanup), "eth0"
        if not host:
            self.source = net.Host(cleanup)
            self.link, self.sent = net.add_tap(self.source, self.host), 0
            with self.source.inside():
                self.wire = cleanup.enter_context(socket.socket(socket.AF_PACKET, socket.SOCK_RAW))
            self.wire.bind((self.link, 0))
        self.node = Node(self.host, self.folder)
        self.sensor = Sensor(suricata, self.host, self.folder, self.link)

    def start(
        self,
        settings: Settings | None = None,
        rules: Iterable[str] = (MARKER_RULE,),
        command: str = "{suricata} --af-packet",
    ) -> Sensor:
        for name in ("suricata.log", "pid"):
            (self.folder / name).unlink(missing_ok=True)
        self.sensor.start(
            [write_rules(self.folder, *rules)],
            "socket",
            {**self.node.places, **LIGHT, **(settings or {})},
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

    def _kill(self, engine: Process) -> None:
        engine.signal(signal.SIGKILL)
        assert engine.ended(60)
        if "started the daemon" in self.sensor.log:
            net.wait_for("the daemon to end", lambda: not self._locked())

    def _locked(self) -> bool:
        with suppress(FileNotFoundError), (self.node.run_dir / "daemon.lock").open() as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                return True
        return False

    def _read_pid(self) -> str:
        path = self.folder / "pid"
        return path.read_text() if path.exists() else ""

    def _attached(self) -> bool:
        ports = self.node.status("offload").get("interfaces", [])
        return all(port["attach"] != "socket" or port["sockets"] for port in ports)

    def set_outputs(self, *outputs: Record) -> Record:
        """Settings that turn Debian's outputs off and add these."""
        shipped = (self.suricata.etc / "suricata.yaml").read_text()
        section = re.findall(r"^outputs:\n(.*?)^\w", shipped, re.M | re.S)[0]
        names = re.findall(r"^  - ([\w-]+):", section, re.M)
        settings: Record = {f"outputs.{at}.{name}.enabled": "no" for at, name in enumerate(names)}
        for at, output in enumerate(outputs, len(names)):
            ((name, options),) = output.items()
            settings |= {f"outputs.{at}": name, f"outputs.{at}.{name}": options}
        return settings

    def replay(self, *flows: Flow) -> None:
        """Send what the flows have gathered since the last time."""
        for flow in flows:
            for _, frame in flow.packets:
                self.wire.send(frame)
            self.sent += len(flow.packets)
            flow.packets.clear()

    def connect(self, kind: str) -> socket.socket:
        (path,) = self.node.run_dir.glob(f"*.{kind}.sock")
        peer = self.cleanup.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET))
        peer.connect(str(path))
        peer.settimeout(60)
        return peer

    def records(self, event_type: str = "alert") -> list[Record]:
        records = read_records(self.sensor.eve)
        return [record for record in records if record["event_type"] == event_type]

    def daemon(self) -> Process:
        """The parent that respawns the daemon, once the daemon serves."""
        self.sensor.wait_for_log("daemon: running")
        return Process(self.cleanup, int(re.findall(r"as process (\d+)", self.sensor.log)[0]))


def source(site: Engine) -> Record:
    return dict(site.node.status("jail").get("sources", {}).get("suricata", {}))


def wait_until_joined(site: Engine) -> None:
    """The daemon has asked for alerts, and Suricata has heard it."""
    net.wait_for("the subscription", lambda: source(site).get("connected"))
    net.wait_for("Suricata to read it", lambda: not unread(site))


def unread(site: Engine) -> bool:
    lines = site.host.run("ss -Hxna").splitlines()
    return any(".alerts.sock" in line and line.split()[2] != "0" for line in lines)
