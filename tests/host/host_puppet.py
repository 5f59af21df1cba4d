"""A service that does what a test tells it, in a folder of its own."""

import ast
import shutil

from lab import ROOT
from lab.workloads import PYTHON


class Puppet:
    def __init__(self, bed):
        self.bed, self.home, self.seen = bed, bed.folder / "home", 0
        self.path = bed.folder / "puppet.py"
        self.home.mkdir()
        shutil.copy(ROOT / "tests/host/services/puppet.py", self.path)
        self.start()

    def start(self):
        self.process = self.bed.spawn(PYTHON, "puppet.py", cwd=self.bed.folder)
        self.do("os.chdir('home')")

    def do(self, *lines):
        """The value of the last line, or None if the service has died."""
        for line in lines:
            self.process.stdin.write(line.encode() + b"\n")
            answer = self.process.stdout.readline()
            assert answer or self.process.wait() == -9
        return ast.literal_eval(answer.decode()) if answer else None

    def train(self, *lines):
        self.do("0", *lines)
        self.bed.weir("host", "normalize", self.path)
        return self

    def facts(self):
        return {self.short(fact) for fact in self.bed.profile(self.path)["facts"]}

    def short(self, text):
        """With ~ for its folder, in which a fact may have stars."""
        head, found, rest = text.partition("/home")
        return f"{head.partition('/')[0]}~{rest}" if found else text

    def alerts(self, *lines):
        """Those about facts since the last time, after these lines."""
        if lines:
            self.do(*lines)
        found = [alert for alert in self.bed.alerts() if "fact" in alert]
        fresh, self.seen = found[self.seen :], len(found)
        return fresh

    def news(self, *lines):
        return [self.short(alert["fact"]) for alert in self.alerts(*lines)]
