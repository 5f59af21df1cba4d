"""The model as the manual states it, with sets and lists, and random input for the player."""

from collections import deque
from dataclasses import dataclass, field

COMPAT = 1024
SIGACTION, SIGRETURN, GETPID, FORK, WAIT, KILL, EXIT = 13, 15, 39, 57, 61, 62, 231


@dataclass
class Task:
    window: list = field(default_factory=list)
    frame: deque = field(default_factory=deque)
    anomalies: int = 0
    max_lfc: int = 0


@dataclass
class Profile:
    window: int = 9
    frame: int = 128
    wipe_lfc: int = 12
    training: set = field(default_factory=set)
    testing: set | None = None
    calls: int = 0
    anomalies: int = 0

    def normalize(self):
        self.testing = self.training | (self.testing or set())

    def observe(self, task, call):
        pairs = {(call, before, back) for back, before in enumerate(reversed(task.window), 1)}
        anomalous = self.testing is not None and not pairs <= self.testing
        task.window = [*task.window, call][1 - self.window :]
        task.frame.append(anomalous)
        if len(task.frame) > self.frame:
            task.frame.popleft()
        self.calls += 1
        if anomalous:
            self.anomalies += 1
            task.anomalies += 1
            task.max_lfc = max(task.max_lfc, sum(task.frame))
        if anomalous and sum(task.frame) > self.wipe_lfc:
            self.training = set()
        else:
            self.training |= pairs

    def play(self, words):
        self._play(Task(), iter(words))

    def _play(self, task, words):
        for word in words:
            if word == ")":
                return
            if word == "]":
                break
            if word == "(":
                for call in (SIGACTION, GETPID, KILL):
                    self.observe(task, call)
                outer, task.window = task.window, []
                self._play(task, words)
                task.window = outer
            elif word == "[":
                self.observe(task, FORK)
                self._play(Task(list(task.window), deque(task.frame)), words)
                self.observe(task, WAIT)
            else:
                self.observe(task, int(word[1:]) + COMPAT if word[0] == "c" else int(word))
        self.observe(task, EXIT)


def random_words(random, alphabet, length, depth=0):
    words = []
    for _ in range(length):
        if depth < 4 and random.random() < 0.03 * (1 + 3 * depth):
            opening, closing = random.choice(["()", "()", "[]"])
            words += [opening, *random_words(random, alphabet, 5, depth + 1), closing]
        else:
            words.append(random.choice(alphabet))
    return words


def tables(shown):
    """The training and testing tables of `weir host show --json`."""
    number = {call["name"]: call["number"] + COMPAT * call["compat"] for call in shown["syscalls"]}
    return [
        {
            (number[pair["current"]], number[pair["previous"]], distance)
            for pair in shown["pairs"]
            for distance in pair[table]
        }
        for table in ("training", "testing")
    ]
