"""Runs the importer, and Suricata on what it wrote."""

import json
import re
import socket
import subprocess
from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path

from lab import WEIR, pcap
from lab.suricata import QUICK_START

SETTINGS = {
    **QUICK_START,
    "vars.address-groups.SIP_SERVERS": "$HOME_NET",
    "vars.port-groups.SIP_PORTS": "[5060,5061,5600]",
    "packet-alert-max": 500,
    "app-layer.protocols.modbus.enabled": "yes",
    "app-layer.protocols.dnp3.enabled": "yes",
    # Only the fast log: EVE would take most of the time.
    "outputs.1.eve-log.enabled": "no",
    "stats.enabled": "no",
}
ALERT = re.compile(rb"\[\d+:(\d+):\d+\].*\} ([\d.]+):\d+ -> ([\d.]+):\d+")


@dataclass
class Imported:
    status: int
    records: list
    stderr: str
    path: Path

    def of_type(self, kind):
        return [record for record in self.records if record["type"] == kind]

    @property
    def by_sid(self):
        return {record["sid"]: record for record in self.of_type("rule")}

    @property
    def summary(self):
        return self.records[-1]

    @property
    def variables(self):
        """The definitions to paste, as settings."""
        needs = [need for need in self.of_type("need") if need["where"].endswith("-groups")]
        return {
            f"vars.{need['where']}.{need['name']}": json.loads(need["definition"].split(": ")[1])
            for need in needs
        }

    @property
    def rules(self):
        return [line for line in self.path.read_text().splitlines() if not line.startswith("#")]


def differences(record):
    return {difference["name"] for difference in record.get("differences", [])}


def weir_import(*arguments):
    command = [WEIR, "import", "snort", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def convert(source, output, *options):
    done = weir_import(source, "-o", output, "--json", *options)
    records = [json.loads(line) for line in done.stdout.splitlines()]
    return Imported(done.returncode, records, done.stderr, output)


def convert_lines(folder, name, lines, *options):
    source = folder / f"{name}.snort"
    source.write_text("\n".join(lines) + "\n")
    return convert(source, folder / f"{name}.rules", *options)


class Run:
    """Suricata at work on a capture. Start several, then ask each for its result."""

    def __init__(self, suricata, folder, rules, capture=None, settings=SETTINGS):
        config = suricata.configure(folder, rules, {})
        command = [suricata.program, "-c", config, "-l", folder, "-v"]
        command += ["-r", capture, "-k", "none", "--runmode", "single"] if capture else ["-T"]
        command += [f"--set={name}={value}" for name, value in settings.items()]
        self.folder = folder
        with (folder / "console").open("w") as console:
            self.process = subprocess.Popen(command, stdout=console, stderr=console)

    @property
    def console(self):
        self.process.wait()
        return (self.folder / "console").read_text(errors="replace")

    @property
    def errors(self):
        return re.findall(r"^E(?:rror)?: .*", self.console, re.MULTILINE)

    @property
    def loaded(self):
        assert not self.errors, "\n".join(self.errors[:12])
        return int(re.search(r"(\d+) rules successfully loaded, 0 rules failed", self.console)[1])

    def alerts(self):
        """For the number of each conversation, how often each sid fired."""
        assert self.loaded
        assert self.process.returncode == 0, self.console[-2000:]
        found = defaultdict(Counter)
        for sid, *ends in ALERT.findall((self.folder / "fast.log").read_bytes()):
            own = next((end for end in ends if end.startswith((b"10.", b"11."))), ends[0])
            found[int.from_bytes(socket.inet_aton(own.decode())[1:])][int(sid)] += 1
        return found


def address(number, home):
    """Each conversation has its own addresses, so that thresholds and alerts keep apart."""
    return socket.inet_ntoa(bytes([10 if home else 11]) + number.to_bytes(3))


def write_capture(path, conversations):
    """Play lists of packets one after another."""
    frames = (frame for packets in conversations for _, frame in packets)
    return pcap.write(path, ((1_700_000_000_000_000 + 500 * at, f) for at, f in enumerate(frames)))
