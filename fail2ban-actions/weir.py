"""Bans at XDP through one long-lived `weir ban serve`. In jail.local:

    [DEFAULT]
    banaction = weir.py
    banaction_allports = weir.py[type=allports]

It takes the options of weir.conf. docs/bans.md describes both.
"""

import json
import select
import subprocess
import threading
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from fail2ban.server.action import ActionBase  # type: ignore[import-not-found]

CHOICES = {"type": ("multiport", "allports"), "force": ("no", "yes")}


class Child:
    """Is started when needed, and again if it has died. Each request can safely be repeated."""

    def __init__(self, command: list[str], timeout: float) -> None:
        self.command, self.timeout = command, timeout
        self.process: subprocess.Popen[bytes] | None = None
        self.lock = threading.RLock()

    def ask(self, request: Mapping[str, object]) -> None:
        line = json.dumps(request).encode() + b"\n"
        with self.lock:
            answer = self._exchange(line) or self._exchange(line)
        if not answer:
            raise RuntimeError(f"weir gave no answer: {self._complaint()}")
        if error := json.loads(answer).get("error"):
            raise RuntimeError(f"weir: {error}")

    def _exchange(self, line: bytes) -> bytes:
        if not self.process:
            # A session of its own, so that Ctrl-C reaches fail2ban alone, which then flushes.
            self.process = subprocess.Popen(
                [*self.command, "serve"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                start_new_session=True,
            )
        requests, answers = self.process.stdin, self.process.stdout
        assert requests
        assert answers
        waiting = select.poll()
        waiting.register(answers, select.POLLIN)
        with suppress(BrokenPipeError):
            requests.write(line)
            requests.flush()
            if waiting.poll(self.timeout * 1000) and (answer := answers.readline()):
                return answer
        self.stop()
        return b""

    def _complaint(self) -> str:
        """The child's own messages are lost where fail2ban runs in the background."""
        done = subprocess.run(
            [*self.command, "status"], capture_output=True, timeout=self.timeout, check=False
        )
        return done.stderr.decode(errors="replace").strip()

    def stop(self) -> None:
        with self.lock:
            if self.process:
                self.process.kill()
                with suppress(BrokenPipeError):
                    self.process.communicate()
            self.process = None


def admit_udp(actions: Any, action: str) -> None:
    """Stock jails such as asterisk use their banaction twice, named JAIL-tcp and JAIL-udp.

    fail2ban tells shell actions apart by that name, but refuses a second Python action of one
    file. So the first has the second added as an action of its own, at a reload too.
    """
    add = type(actions).add

    def add_apart(name: str, file: str | None = None, options: Any = None, **rest: Any) -> None:
        if name == action and file and options.get("name", "").endswith("-udp"):
            name += "-udp"
        add(actions, name, file, options, **rest)

    actions.add = add_apart


class Action(ActionBase):  # type: ignore[misc]
    _prolongable = True
    banEpoch = 0

    def __init__(self, jail: Any, action: str, /, **options: str) -> None:
        super().__init__(jail, action)
        self._configure(options)
        if self.jail.endswith("-tcp"):
            admit_udp(jail.actions, action)

    def _configure(self, options: Mapping[str, str]) -> None:
        for name, choices in CHOICES.items():
            if options.get(name, choices[0]) not in choices:
                raise ValueError(f"weir.py: {name} must be {' or '.join(choices)}")
        self.jail = options.get("name", self._jail.name)
        self.terms = {
            "ports": "all" if options.get("type") == "allports" else options.get("port", "all"),
            "protocols": options.get("protocol", "tcp"),
            "force": options.get("force") == "yes",
            "reason": "fail2ban",
        }
        command = [options.get("weir", "weir"), "-c", options.get("config", ""), "ban"]
        self.child = Child(command, float(options.get("timeout", 60)))

    def _ask(self, verb: str, **fields: object) -> None:
        self.child.ask({"do": verb, "jail": self.jail, **fields})

    def start(self) -> None:
        self._ask("restore")

    def stop(self) -> None:
        self.child.stop()

    def ban(self, info: Mapping[str, Any]) -> None:
        # A restored or prolonged ban comes with its first time and its whole duration.
        since, seconds = info["time"], info["bantime"]
        self._ask(
            "add",
            address=str(info["ip"]),
            since=since,
            expires=None if seconds == -1 else since + seconds,
            failures=info["failures"],
            **self.terms,
        )

    prolong = ban

    def unban(self, info: Mapping[str, Any]) -> None:
        self._ask("del", address=str(info["ip"]))

    def flush(self) -> bool:
        self._ask("flush")
        return True

    def consistencyCheck(self, beforeRepair: object = None) -> bool:
        """fail2ban calls this when a banned address still fails. It then bans it once more."""
        self._jail.actions.banEpoch = self.banEpoch = self._jail.actions.banEpoch + 1
        try:
            self.start()
        except (RuntimeError, OSError) as error:
            self._logSys.error("%s", error)
            return False
        return True

    def clearAllParams(self) -> None:
        """fail2ban calls reload only where this exists."""

    def reload(self, **options: str) -> None:
        old = self.child
        self._configure(options)
        old.stop()
        self.start()
