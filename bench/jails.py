"""The sshd jail beside fail2ban-server: lines for each CPU-second, and from a line to a drop."""

import random
import select
import socket
import statistics
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path

from lab import net
from lab.fail2ban import Fail2ban, Server
from lab.node import Node

RELEASE = Fail2ban(12)
LAST = "192.0.2.99"
PORT = 2222
ROUNDS = 3
SHARES = {"all failing": 1.0, "1% failing": 0.01}
# Lines in a block, which fail2ban reads once and weir many times.
BLOCK = {1.0: 10000, 0.01: 40000}
REPEATS = 50
SESSION = [
    "Accepted publickey for {user} from {address} port {port} ssh2: ED25519 SHA256:" + "k" * 43,
    "pam_unix(sshd:session): session opened for user {user}(uid=1000) by (uid=0)",
    "Received disconnect from {address} port {port}:11: disconnected by user",
    "Disconnected from user {user} {address} port {port}",
    "pam_unix(sshd:session): session closed for user {user}",
]
FAILURES = [
    "Failed password for {user} from {address} port {port} ssh2",
    "Failed password for invalid user {user} from {address} port {port} ssh2",
    "Invalid user {user} from {address} port {port}",
]


def cpu_seconds(*pids: int) -> float:
    """By the clock ids that clock_getcpuclockid() makes."""
    return sum(time.clock_gettime(~pid << 3 | 2) for pid in pids)


def pids_of(node: Node) -> list[int]:
    return [node.daemon.pid, node.status("jail")["worker_pid"]]


def sshd_line(form: str, address: str, pid: int) -> str:
    text = form.format(user=f"user{pid % 97}", address=address, port=1024 + pid % 60000)
    return f"{time.strftime('%b %e %H:%M:%S')} server sshd[{pid}]: {text}\n"


def sshd_lines(share: float) -> Iterator[str]:
    """Failures from 5,000 addresses among whole sessions of honest users."""
    draw = random.Random(1)
    failures = lines = 0
    for pid in range(1000, 1 << 22):
        number = draw.randrange(5000)
        failing = failures <= share * lines
        address = f"10.{4 if failing else 3}.{number // 250}.{number % 250 + 1}"
        forms = [draw.choice(FAILURES)] if failing else SESSION
        failures, lines = failures + failing, lines + len(forms)
        yield from (sshd_line(form, address, pid) for form in forms)


def append(log: Path, text: str) -> None:
    with log.open("a") as file:
        file.write(text)


def make_block(share: float) -> str:
    lines = sshd_lines(share)
    block = [next(lines) for _ in range(BLOCK[share] - 1)]
    return "".join([*block, sshd_line(FAILURES[0], LAST, 999)])


def fail2ban(host: net.Host, folder: Path, maxretry: int) -> Server:
    folder.mkdir()
    (folder / "auth.log").touch()
    jail = (
        f"[sshd]\nenabled = true\nbackend = auto\nlogpath = {folder}/auth.log\nusedns = no\n"
        f"maxretry = {maxretry}\nbanaction = nftables\nprotocol = udp\nport = {PORT}\n"
    )
    return Server(RELEASE, host, folder, jail)


def weir(host: net.Host, folder: Path, maxretry: int, imported: bool) -> Node:
    """With fail2ban's jail as the importer gives it, or with the sshd preset."""
    peer = fail2ban(host, folder, maxretry)
    node = Node(host, folder, {"ban.interfaces": ["eth0"]})
    if imported:
        node.weir(
            "import", "fail2ban", "--no-bans", "--from", peer.etc, "-o", folder / "jails.yaml"
        )
        append(node.config, "include: jails.yaml\n")
    else:
        jail = {"preset": "sshd", "files": folder / "auth.log", "maxretry": maxretry}
        jail |= {"protocol": "udp", "ports": PORT}
        node.configure({"ban.interfaces": ["eth0"], "jails.sshd": jail})
    return node.start()


def fail2ban_rate(server: Server, share: float) -> tuple[float, float]:
    """Lines for each CPU-second, and the share of them that were failures."""
    block, earlier = make_block(share), len(server.log)
    before = cpu_seconds(server.process.pid)
    append(server.etc.parent / "auth.log", block)
    net.wait_for("fail2ban", lambda: f"Found {LAST}" in server.log[earlier:], 300)
    cpu = cpu_seconds(server.process.pid) - before
    return BLOCK[share] / cpu, server.log[earlier:].count("] Found ") / BLOCK[share]


def weir_rate(node: Node, share: float) -> tuple[float, float]:
    block, pids, lines = make_block(share), pids_of(node), BLOCK[share] * REPEATS
    earlier, before = node.status("jail")["counters"], cpu_seconds(*pids)

    def risen(counter: str) -> int:
        return int(node.status("jail")["counters"][counter] - earlier[counter])

    append(node.folder / "auth.log", block * REPEATS)
    while risen("lines") < lines:
        time.sleep(0.2)
    time.sleep(0.2)
    cpu = cpu_seconds(*pids) - before
    (node.folder / "auth.log").write_text("")
    return lines / cpu, risen("failures") / lines


def rates(folder: Path) -> list[str]:
    """No address reaches maxretry, so that fail2ban's actions do not weigh on it."""
    with ExitStack() as cleanup:
        host = net.Pair(cleanup).server
        peer = fail2ban(host, folder / "rate", 60000).start()
        nodes = [
            weir(host, folder / f"rate-{imported}", 60000, imported) for imported in (True, False)
        ]
        rows = []
        for name, share in SHARES.items():
            runs = [
                [fail2ban_rate(peer, share), *(weir_rate(node, share) for node in nodes)]
                for _ in range(ROUNDS)
            ]
            if any(abs(found / share - 1) > 0.01 for run in runs for _, found in run):
                raise RuntimeError(f"not the expected share of failures, {share}: {runs}")
            theirs, *ours = (
                statistics.median(rate for rate, _ in side) for side in zip(*runs, strict=True)
            )
            cells = " | ".join(f"{rate:,.0f} ({rate / theirs:.0f}x)" for rate in ours)
            rows.append(f"| Lines per CPU-second, {name} | {theirs:,.0f} | {cells} |")
        return rows


def time_to_drop(pair: net.Pair, log: Path, address: str) -> float:
    """From writing the line to sending the first of 20 probes in a row that do not arrive."""
    pair.client.run(f"ip addr add {address} dev eth0")
    with pair.client.inside():
        probe = socket.socket(type=socket.SOCK_DGRAM)
    with pair.server.inside():
        sink = socket.socket(type=socket.SOCK_DGRAM)
    with probe, sink:
        probe.bind((address, 0))
        sink.bind(("", PORT))

        def arrives(patience: float) -> bool:
            probe.sendto(b"?", (net.SERVER, PORT))
            return bool(select.select([sink], [], [], patience)[0] and sink.recv(1))

        if not arrives(5):
            raise RuntimeError(f"{address} is dropped before it has failed")
        line = sshd_line(FAILURES[0], address, random.randrange(1000, 99999))
        missed: list[float] = []
        start = time.perf_counter()
        append(log, line)
        while len(missed) < 20 and (sent := time.perf_counter() - start) < 60:
            missed = [] if arrives(0.001) else [*missed, sent]
            time.sleep(0.00005)
        return missed[0]


def latency(folder: Path, start: Callable[[net.Host], object], trials: int, pause: float) -> float:
    """The pauses are random, so that the lines fall anywhere in a polling cycle."""
    with ExitStack() as cleanup:
        pair, times = net.Pair(cleanup), []
        start(pair.server)
        for number in range(trials + 1):
            time.sleep(random.uniform(0, pause))
            times.append(time_to_drop(pair, folder / "auth.log", f"198.51.100.{number + 1}"))
        return statistics.median(times[1:]) * 1000


def latencies(folder: Path) -> str:
    peer, imported, own = folder / "peer", folder / "imported", folder / "own"
    theirs = latency(peer, lambda host: fail2ban(host, peer, 1).start(), 15, 1)
    ours = [
        latency(imported, lambda host: weir(host, imported, 1, True), 31, 0.2),
        latency(own, lambda host: weir(host, own, 1, False), 31, 0.2),
    ]
    cells = " | ".join(f"{ms:.2f} (1/{theirs / ms:.0f})" for ms in ours)
    return f"| Line to drop, median ms | {theirs:.0f} | {cells} |"


def run(folder: Path) -> str:
    head = ["| | fail2ban | weir, imported jail | weir, `sshd` preset |", "|---|---|---|---|"]
    return "\n".join([*head, *rates(folder), latencies(folder)])
