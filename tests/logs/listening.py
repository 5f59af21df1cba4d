"""A daemon whose jails report each failure, so that a test sees what its sources deliver."""

import os
import signal
import time

import pytest

from lab.net import Host, state_of, wait_for
from lab.node import SANITIZED, Node

MAX_LINE = 65536
# Ending in $, this also shows whether a line was cut where it should be.
JAIL = {"filter": {"failregex": "fail from <ADDR>$"}, "maxretry": 1, "dry-run": True}


def address(number):
    return f"10.{number >> 16}.{number >> 8 & 255}.{number & 255}"


def failure(number):
    return f"fail from {address(number)}"


def lines(*numbers, age=0):
    stamp = time.strftime("%Y-%m-%dT%H:%M:%S+00:00", time.gmtime(time.time() - age))
    return "".join(f"{stamp} gate app: {failure(number)}\n" for number in numbers).encode()


class Daemon(Node):
    def __init__(self, cleanup, folder):
        super().__init__(Host(cleanup), folder / "node", program=SANITIZED)

    def set_jails(self, log=None, **jails):
        self.configure({"jails": {name: JAIL | jails[name] for name in jails}, "log": log or {}})
        return self

    def counters(self, jail="a"):
        return self.status("jail")["jails"][jail]

    def source(self, key):
        return self.status("jail")["sources"][key]

    def reported(self, jail="a"):
        details = [record["alert"]["metadata"] for record in self.records()]
        return [each for each in details if each["jail"] == [jail]]

    def numbers(self, jail="a"):
        addresses = [each["address"][0] for each in self.reported(jail)]
        return [int.from_bytes(bytes(map(int, each.split(".")[1:]))) for each in addresses]

    def expect(self, *numbers, jail="a"):
        """Wait for the last of these, and then find that each, and no other, was counted once."""
        wait_for(failure(numbers[-1]), lambda: numbers[-1] in self.numbers(jail))
        assert self.numbers(jail) == list(numbers)
        assert self.counters(jail)["already_banned"] == 0

    def signal_worker(self, number):
        os.kill(self.worker, number)

    def freeze(self):
        """Stop the worker, so that it finds several changes at once when it goes on."""
        self.worker = self.status("jail")["worker_pid"]
        self.signal_worker(signal.SIGSTOP)
        wait_for("the worker to stop", lambda: state_of(self.worker) == "T")

    def thaw(self):
        self.signal_worker(signal.SIGCONT)


@pytest.fixture(name="daemon")
def daemon_fixture(cleanup, tmp_path):
    daemon = Daemon(cleanup, tmp_path)
    yield daemon
    if hasattr(daemon, "daemon"):
        daemon.stop()
