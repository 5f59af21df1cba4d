"""Bans in the kernel through one long-lived `weir ban serve`. In jail.local:

    [DEFAULT]
    banaction = weir.py
    banaction_allports = weir.py[type=allports]

It takes the options of weir.conf. See docs/guide/fail2ban.md.
"""

import heapq
import json
import re
import select
import subprocess
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from fail2ban.server.action import ActionBase  # type: ignore[import-not-found]

CHOICES = {"type": ("multiport", "allports"), "force": ("no", "yes")}
# Marks the bans that fail2ban may lift. weir's own jails can have the same names as its jails.
REASON = "fail2ban"
# In such a chain, port is the container's, while weir sees the published one.
FORWARDING = re.compile("DOCKER|docker|FORWARD|forward")
# Seconds after a ticket's end at which its ban expires, and at which it is renewed if still held.
GRACE, RENEWAL = 15, 3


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


class Ticket:
    """A ban that fail2ban holds."""

    def __init__(self, info: Any, fields: Mapping[str, object]) -> None:
        self.info, self.fields = info.copy(), fields
        self.due: float | None = None  # on the monotonic clock
        self.failed = False

    def end(self) -> float | None:
        """A restored or prolonged ban comes with its first time and its whole duration."""
        self.info.reset()
        if self.info["bantime"] == -1:
            return None
        end, now = float(self.info["time"] + self.info["bantime"]), time.time()
        # An idle or busy jail holds a ticket past its end. The renewals get ever rarer.
        return max(end, now + (now - end))


class Tickets:
    """Renews each ban until fail2ban lifts it.

    fail2ban lengthens a ticket without telling its actions: when the address fails again, or the
    jail's bantime changes. The bans still expire, so that none outlives a killed fail2ban for long.
    """

    def __init__(self, ask: Callable[[Mapping[str, object]], None], log: Any) -> None:
        self.ask, self.log = ask, log
        self.held: dict[str, Ticket] = {}
        self.renewals: list[tuple[float, str]] = []  # a heap; it keeps those of lifted bans too
        self.changed = threading.Condition()
        self.thread: threading.Thread | None = None

    def ban(self, address: str, ticket: Ticket) -> None:
        with self.changed:
            self.held[address] = ticket
            if not self.thread:
                self.thread = threading.Thread(target=self._renew_all, name="weir", daemon=True)
                self.thread.start()
            self._send(address, ticket)

    def _send(self, address: str, ticket: Ticket) -> None:
        end = ticket.end()
        ticket.due = None
        if end is not None:
            self._schedule(address, ticket, end - time.time() + RENEWAL)
        expires = None if end is None else end + GRACE
        self.ask({"do": "add", "address": address, "expires": expires, **ticket.fields})

    def _schedule(self, address: str, ticket: Ticket, seconds: float) -> None:
        ticket.due = time.monotonic() + seconds
        heapq.heappush(self.renewals, (ticket.due, address))
        if self.renewals[0][0] == ticket.due:
            self.changed.notify()

    def _renew(self, due: float, address: str) -> None:
        ticket = self.held.get(address)
        if not ticket or ticket.due != due:
            return
        try:
            self._send(address, ticket)
            ticket.failed = False
        except (RuntimeError, OSError, subprocess.TimeoutExpired) as error:
            if not ticket.failed:
                self.log.error("Failed to renew the ban of %s: %s", address, error)
            ticket.failed = True
            self._schedule(address, ticket, RENEWAL)

    def _renew_all(self) -> None:
        while True:
            with self.changed:
                if self.thread is not threading.current_thread():
                    return
                wait = self.renewals[0][0] - time.monotonic() if self.renewals else 3600
                if wait > 0:
                    self.changed.wait(min(wait, 3600))
                else:
                    self._renew(*heapq.heappop(self.renewals))
            time.sleep(0)  # lets a new ban take the lock between two renewals

    def drop(self, address: str) -> None:
        with self.changed:
            self.held.pop(address, None)

    def drop_all(self) -> None:
        with self.changed:
            self.held, self.renewals, self.thread = {}, [], None
            self.changed.notify_all()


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
    actionban: str | None = None

    def __init__(self, jail: Any, action: str, /, **options: str) -> None:
        super().__init__(jail, action)
        self._configure(options)
        self.created = time.time()
        self.tickets = Tickets(self._request, self._logSys)
        if self.jail.endswith("-tcp"):
            admit_udp(jail.actions, action)

    def _configure(self, options: Mapping[str, str]) -> None:
        for name, choices in CHOICES.items():
            if options.get(name, choices[0]) not in choices:
                raise ValueError(f"weir.py: {name} must be {' or '.join(choices)}")
        self.jail = options.get("name", self._jail.name)
        all_ports = options.get("type") == "allports" or FORWARDING.search(options.get("chain", ""))
        self.terms = {
            "jail": self.jail,
            "ports": "all" if all_ports else options.get("port", "all"),
            "protocols": options.get("protocol", "tcp"),
            "force": options.get("force") == "yes",
            "reason": REASON,
        }
        command = [options.get("weir", "weir"), "-c", options.get("config", ""), "ban"]
        self.child = Child(command, float(options.get("timeout", 60)))

    def _request(self, request: Mapping[str, object]) -> None:
        self.child.ask(request)

    def _ask(self, verb: str, **fields: object) -> None:
        self._request({"do": verb, "jail": self.jail, **fields})

    def start(self) -> None:
        """A killed fail2ban's endless bans would never run out. It restores those that it knows.

        It takes `banip` before this has run, so this action's own bans are spared.
        """
        self._ask("flush", only_reason=REASON, only_endless=True, spare_since=self.created)
        self._ask("restore")

    def stop(self) -> None:
        self.tickets.drop_all()
        self.child.stop()

    def ban(self, info: Mapping[str, Any]) -> None:
        fields = {"since": info["time"], "failures": info["failures"], **self.terms}
        self.tickets.ban(str(info["ip"]), Ticket(info, fields))

    prolong = ban

    def unban(self, info: Mapping[str, Any]) -> None:
        self.tickets.drop(address := str(info["ip"]))
        self._ask("del", address=address, only_reason=REASON)

    def flush(self) -> bool:
        self.tickets.drop_all()
        self._ask("flush", only_reason=REASON)
        return True

    def consistencyCheck(self, beforeRepair: object = None) -> bool:
        """fail2ban calls this when a banned address still fails. It then bans it once more."""
        self._jail.actions.banEpoch = self.banEpoch = self._jail.actions.banEpoch + 1
        try:
            self._ask("restore")
        except (RuntimeError, OSError) as error:
            self._logSys.error("%s", error)
            return False
        return True

    def clearAllParams(self) -> None:
        """fail2ban calls reload only where this exists, and calls this first."""
        self.actionban = None

    def reload(self, **options: str) -> None:
        # For a change to weir.conf, fail2ban sets its commands on this action and gives no options.
        if self.actionban:
            self._logSys.error("weir.py keeps its old options; restart fail2ban to use weir.conf")
            return
        old = self.child
        self._configure(options)
        old.stop()
        self._ask("restore")
