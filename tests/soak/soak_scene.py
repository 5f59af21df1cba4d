"""All of weir at work on a node "edge", which shares its bans with a node "peer"."""

import ipaddress
import json
import shutil
import socket
from collections import Counter

import soak_gauges
from soak_sensors import ATTACK_SID, FIRST_PLANTED_SID, Sensors

from lab import ROOT, net
from lab.fleet import Fleet
from lab.journald import Journald

WITH_WEIR, TWIN = "Suricata + weir", "Suricata alone"
SOURCES = ("files", "syslog", "stream", "weirlog", "journal", "suricata", "peer")
EXPIRE, ANOMALY = 1900003, 1900200
USUAL = ["600", "601", "602"] * 6
BRIEF_BANS, PASSERS_BY = 10, 500
ROTATE_EVERY = 20
IP_TRANSPARENT = 19


def address(block, number):
    """No address comes twice, so whatever is kept for each would add up."""
    return str(ipaddress.ip_address(f"{block}.0.0.0") + number)


def lines(word, block, number, count):
    return "".join(f"{word} from {address(block, number * count + n)}\n" for n in range(count))


def jail(word, **more):
    return {"filter": {"failregex": f"{word} from <ADDR>$"}, "maxretry": 1} | more


def records(*paths):
    texts = [path.read_text() for path in paths if path.exists()]
    return [json.loads(line) for text in texts for line in text.splitlines()]


def sids(found):
    return Counter(record["alert"]["signature_id"] for record in found if "alert" in record)


class Scene:
    def __init__(self, cleanup, suricata, folder):
        self.fleet = Fleet(cleanup, folder)
        self.nodes = self.edge, self.peer = self.fleet.add("edge"), self.fleet.add("peer")
        self.sensors = Sensors(cleanup, suricata, self.edge, folder)
        self.journald = Journald(self.edge.host)
        self.player = shutil.copy(ROOT / "build/tests/host-player", folder / "player")
        self.log, self.peer_log = folder / "edge.log", folder / "peer.log"
        self.rounds = 0

    def _configure(self):
        """The edge keeps its worker through all reloads, and the peer gets a new one each time."""
        sockets = {"syslog": True, "weirlog": True}
        planted = jail("failure", files=self.log, journal="SOAK=1", bantime="1h", **sockets)
        edge = {
            "ban.allow": [address(14, self.rounds)],
            "log.journal-directory": self.journald.directory,
            "host": {"scope": "commands", "max-profiles": 16, "wipe-lfc": 128, "fold": "1h"},
            "jails.planted": planted | {"findtime": 600 + self.rounds},
            "jails.alerts": {"suricata": {"sids": [ATTACK_SID]}, "maxretry": 1, "bantime": "1h"},
            "jails.brief": jail("brief", files=self.log, bantime="5s"),
            "jails.mild": jail("slip", files=self.log, maxretry=2, findtime="1s"),
        }
        either = f"(?:failure|round {self.rounds})"
        peer = {"jails.planted": jail(either, files=self.peer_log, bantime="1h", **sockets)}
        for node, own in ((self.edge, edge), (self.peer, peer)):
            node.configure(self.fleet.settings(node.folder.name) | {"ban.interfaces": "eth0"} | own)

    def start(self):
        self.log.touch()
        self.peer_log.touch()
        self.fleet.start_redis()
        self.journald.start()
        self._configure()
        for node in self.nodes:
            node.start()
        self.sensors.start()
        self.edge.weir("host", "run", "--", self.player, *USUAL)
        self.edge.weir("host", "normalize", self.player)
        net.wait_for("alerts to reach the jails", self._hears_alerts)

    def _hears_alerts(self):
        """The worker has asked for them, and Suricata has read that."""
        if not self.edge.status("jail")["sources"]["suricata"]["connected"]:
            return False
        sockets = self.edge.host.run("ss -Hxna").splitlines()
        return all(line.split()[2] == "0" for line in sockets if ".alerts.sock" in line)

    def _send(self, kind, name, text):
        with socket.socket(socket.AF_UNIX, kind) as sender:
            sender.connect(str(self.edge.run_dir / name))
            sender.sendall(f"<38>app: {text}\n".encode())

    def _write_logs(self, failure):
        if self.rounds % ROTATE_EVERY == 1:
            self.log.unlink()
        brief = lines("brief", 12, self.rounds, BRIEF_BANS)
        # Last, so that its ban shows that all was read before the next round truncates the log.
        last = failure["files"] + "\n"
        self.log.write_text(brief + lines("slip", 13, self.rounds, PASSERS_BY) + last)
        with self.peer_log.open("a") as log:
            log.write(failure["peer"] + "\n")

    def _fail_everywhere(self):
        first = self.rounds * len(SOURCES)
        culprits = {source: address(11, first + at) for at, source in enumerate(SOURCES)}
        failure = {source: f"failure from {culprit}" for source, culprit in culprits.items()}
        self._write_logs(failure)
        self._send(socket.SOCK_DGRAM, "syslog.sock", failure["syslog"])
        self._send(socket.SOCK_STREAM, "syslog-stream.sock", failure["stream"])
        transport = ["--shared-memory"] * (self.rounds % 2)
        self.edge.weir("log", "send", "--timeout", "60s", *transport, failure["weirlog"])
        self.journald.send(failure["journal"], SOAK="1")
        self.sensors.attack(culprits["suricata"])
        return culprits

    def _is_dropped(self, culprit):
        with self.fleet.client.inside(), socket.socket(type=socket.SOCK_DGRAM) as probe:
            probe.setsockopt(socket.IPPROTO_IP, IP_TRANSPARENT, 1)
            probe.bind((culprit, 0))
            probe.sendto(b"probe", (self.fleet.addresses["edge"], 9))
        return any(ban["drops"] for ban in self.edge.json("ban", "check", culprit))

    def _ban_and_lift(self):
        by_source = self._fail_everywhere()
        culprits = set(by_source.values())
        for node in self.nodes:
            where = f"{sorted(culprits)} on the {node.folder.name}"
            net.wait_for(f"the bans of {where}", lambda node=node: culprits <= node.banned())
        net.wait_for("a drop", lambda: self._is_dropped(min(culprits)))
        self.edge.weir("ban", "del", *culprits - {by_source["peer"]})
        self.peer.weir("ban", "del", by_source["peer"])
        for node in self.nodes:
            net.wait_for("the bans to be lifted", lambda node=node: not culprits & node.banned())

    def play_round(self):
        self.rounds += 1
        self.sensors.begin_reload(self.rounds)
        self._configure()
        for node in self.nodes:
            node.weir("reload")
        self._ban_and_lift()
        self.edge.weir("host", "run", "--", self.player, *USUAL, "700", *USUAL)
        self.edge.weir("host", "save")
        self.sensors.end_reload(self.rounds)
        self.sensors.plant(self.rounds)
        # The next reload takes the rule away.
        for sensor in self.sensors.both:
            alert = f'"signature_id":{FIRST_PLANTED_SID + self.rounds},'.encode()
            net.wait_for(
                f"the alerts of round {self.rounds} in {sensor.eve}",
                lambda sensor=sensor, alert=alert: sensor.eve.read_bytes().count(alert) >= 2,
            )

    def sample(self):
        pids = {WITH_WEIR: self.sensors.weir.process.pid, TWIN: self.sensors.twin.process.pid}
        folders = {}
        for node in self.nodes:
            name = node.folder.name
            pids[f"{name} daemon"] = node.daemon.pid
            pids[f"{name} worker"] = node.status("jail")["worker_pid"]
            folders[f"{name} folders"] = (node.state_dir, node.run_dir, node.bpffs)
        gauges = {name: soak_gauges.of_process(pid) for name, pid in pids.items()}
        return gauges | {name: soak_gauges.of_folders(*paths) for name, paths in folders.items()}

    def finish(self):
        """End it all, and return for each thing planted how many were due and how many came."""
        net.wait_for("the last bans to go", lambda: not self.edge.status("ban")["counters"]["bans"])
        counters = self.edge.status("jail")["counters"]
        for node in self.nodes:
            node.stop()
        self.sensors.finish()
        own = sids(records(self.sensors.weir.eve, self.edge.eve))
        twin = sids(records(self.sensors.twin.eve))
        planted = range(FIRST_PLANTED_SID, FIRST_PLANTED_SID + self.rounds + 1)
        bans = len(SOURCES) - 1 + BRIEF_BANS
        each_round = {
            "alerts in long flows": (2, sum(own[sid] for sid in planted)),
            "the same, without weir": (2, sum(twin[sid] for sid in planted)),
            "failures": (bans + PASSERS_BY, counters["failures"]),
            "bans by jails": (bans, counters["bans"]),
            "records of expired bans": (BRIEF_BANS, own[EXPIRE]),
            "host alerts": (1, own[ANOMALY]),
            "workers that died": (0, counters["worker_restarts"]),
        }
        return {name: (due * self.rounds, came) for name, (due, came) in each_round.items()}
