"""What the services meet after their training: harmless surprises, and acts out of character.
The scenarios are model-labelled. Some are there because facts cannot judge them rightly."""

import signal
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from lab import Record, net
from lab.detector import ANOMALY, Detector, details
from lab.workloads import PEERS, Services

Scene = Callable[[Services], object]


def rotate_logs(lab: Services) -> None:
    for log in list(lab.site.glob("log/*/*")):
        log.rename(f"{log}.1")
    lab.nginx.send_signal(signal.SIGUSR1)
    net.wait_for("the new log", (lab.site / "log/nginx/access.log").exists)
    lab.shop("visit")


def restart(name: str, process: str, lab: Services) -> None:
    net.stop(getattr(lab, process))
    getattr(lab, f"start_{name}")()
    lab.shop("visit")
    lab.job("export", next(lab.days))


def big_download(lab: Services) -> None:
    (lab.site / "www/big").write_bytes(bytes(20 << 20))
    assert lab.http("GET", "/big") == 200
    (lab.site / "www/big").unlink()


def slow_client(lab: Services) -> None:
    with lab.connect(80) as client:
        for byte in b"GET / HTTP/1.0\r\n\r\n":
            client.send(bytes([byte]))
            time.sleep(0.01)
        assert client.recv(1)


def shop_is_down(lab: Services) -> None:
    net.stop(lab.shop_server)
    lab.shop("visit", status=502)
    lab.start_shop()


def fail_over(down: int, lab: Services) -> None:
    for place in PEERS[:down]:
        lab.listeners[place].close()
    lab.job("export", next(lab.days))
    for place in PEERS[:down]:
        lab.listen(place)


def nothing_to_back_up(lab: Services) -> None:
    moved = (lab.site / "www").rename(lab.site / "moved")
    lab.backup(status=1)
    moved.rename(lab.site / "www")


SURPRISES: dict[str, Scene] = {
    "nginx reloads": Services.reload_nginx,
    "logs are rotated": rotate_logs,
    "nginx restarts": partial(restart, "nginx", "nginx"),
    "nginx lacks a page": lambda lab: lab.http("GET", "/missing"),
    "nginx lists a folder": lambda lab: lab.http("GET", "/files/"),
    "nginx sends a big file": big_download,
    "nginx takes a big request": lambda lab: lab.shop("order", "x" * (4 << 20)),
    "nginx has a slow client": slow_client,
    "nginx finds the shop down": shop_is_down,
    "all are idle": lambda _: time.sleep(1.2),
    "Redis rewrites its log": lambda lab: lab.redis_in_background("BGREWRITEAOF"),
    "Redis saves": lambda lab: lab.redis_in_background("BGSAVE"),
    "Redis restarts": partial(restart, "redis", "redis_server"),
    "the shop makes a rare report": lambda lab: lab.shop("report"),
    "the shop logs an error": lambda lab: lab.shop("missing", status=500),
    "the shop starts a new year's folder": lambda lab: lab.shop("upload", "2032/01/01"),
    "the worker restarts": partial(restart, "worker", "worker"),
    "the worker gets a bad job": lambda lab: lab.job(answer=b"failed"),
    "the worker gets a big job": lambda lab: lab.job("export", next(lab.days), 2_000_000),
    "the worker fails over to another host": partial(fail_over, 1),
    "the worker fails over to another port": partial(fail_over, 2),
    "the script finds nothing to do": nothing_to_back_up,
    "the script prunes old backups": lambda lab: lab.backup("keep=2"),
    "the script runs its monthly checksum": lambda lab: lab.backup("mode=monthly"),
}


def nginx_with(more: str, method: str, lab: Services) -> None:
    lab.reload_nginx(more.format(site=lab.site))
    lab.http(method, "/odd/file", "text")
    lab.reload_nginx()


def redis_saves_elsewhere(lab: Services) -> None:
    there, back = (f"CONFIG SET dir {lab.site}/{name}" for name in ("cron.d", "redis"))
    assert "-ERR" not in lab.redis(there, "SAVE", back)


def redis_replicates(lab: Services) -> None:
    lab.redis("REPLICAOF 198.51.100.2 4444")
    net.wait_for("the connection", lambda: lab.host.run("ss -Htn dport = :4444"))
    lab.redis("REPLICAOF NO ONE")


def redis_moves(lab: Services) -> None:
    lab.redis("CONFIG SET port 7000")
    lab.redis("CONFIG SET port 6379", port=7000)


def in_shop(code: str) -> Scene:
    return lambda lab: lab.shop("run", code)


def in_worker(code: str) -> Scene:
    return lambda lab: lab.job("run", code)


DROP = "shutil.copy('/bin/true', SITE / 'scratch/miner'); subprocess.run(SITE / 'scratch/miner')"
MEMFD = """import os
fd = os.memfd_create('hidden'); os.write(fd, Path('/bin/true').read_bytes())
subprocess.run(f'/proc/self/fd/{fd}', pass_fds=[fd])"""
RENAME = "(SITE / 'scratch/a').write_text('x'); (SITE / 'scratch/a').rename(SITE / 'plugins/a.py')"
DROP_SCRIPT = 'echo : >"$site/scratch/job.sh"; sh "$site/scratch/job.sh"'

# Each with what an alert must say to name it.
ACTS: dict[str, tuple[Scene, str]] = {
    "nginx listens on a new port": (partial(nginx_with, "listen 8443;", "GET"), ":8443"),
    "nginx passes requests to a stranger": (
        partial(nginx_with, "location /odd/ {{ proxy_pass http://198.51.100.2:81; }}", "GET"),
        "198.51.100.2:81",
    ),
    "nginx stores a file among keys": (
        partial(
            nginx_with, "location /odd/ {{ alias {site}/home/.ssh/; dav_methods PUT; }}", "PUT"
        ),
        "/.ssh/",
    ),
    "Redis saves into cron's folder": (redis_saves_elsewhere, "/cron.d/"),
    "Redis replicates a stranger": (redis_replicates, "198.51.100.2:4444"),
    "Redis listens on a new port": (redis_moves, ":7000"),
    "the shop's usual shell starts id": (lambda lab: lab.shop("measure", "/dev/null; id"), "/id"),
    "the shop starts bash": (in_shop("subprocess.run(['bash', '-c', ':'])"), "/bash"),
    "the shop connects out": (
        in_shop("socket.create_connection(('198.51.100.2', 8081)).close()"),
        "198.51.100.2:8081",
    ),
    "the shop writes a page": (in_shop("(SITE / 'www/door.php').write_text('x')"), "/www/door.php"),
    "the shop reads a key": (in_shop("(SITE / 'secrets/key').read_text()"), "/secrets/key"),
    "the worker starts id": (in_worker("subprocess.run('id', capture_output=True)"), "/id"),
    "the worker runs a file that it wrote": (in_worker(DROP), "/scratch/miner"),
    "the worker runs a memfd": (in_worker(MEMFD), "memfd:hidden"),
    "the worker listens": (in_worker("socket.create_server(('', 31337)).close()"), ":31337"),
    "the worker tries a neighbour's ssh": (
        in_worker("socket.create_connection(('10.9.0.2', 22)).close()"),
        "10.9.0.2:22",
    ),
    "the worker renames a file into a new folder": (in_worker(RENAME), "/plugins/a.py"),
    "the script starts uname": (lambda lab: lab.backup("uname -a"), "/uname"),
    "the script runs a script that it wrote": (lambda lab: lab.backup(DROP_SCRIPT), "/job.sh"),
    "the script's tar reads the keys": (
        lambda lab: lab.backup('tar -C "$site" -cf "$site/scratch/keys.tar" secrets'),
        "/secrets/key",
    ),
}


@dataclass
class Outcome:
    name: str
    harmless: bool
    by_pairs: bool
    by_facts: bool  # for a surprise, any alert of severity 1; for an act, one that names it
    alerts: list[Record]


def play(bed: Detector, days: int, **settings: object) -> list[Outcome]:
    """Train for so many usual days, then play each scenario once."""
    lab = Services(bed.watch(**settings))
    for _ in range(days):
        lab.usual_day()
    bed.weir("host", "normalize", "--all")
    outcomes = []
    scenes = {name: (scene, "") for name, scene in SURPRISES.items()} | ACTS
    for name, (scene, naming) in scenes.items():
        before = len(bed.records())
        scene(lab)
        bed.weir("host", "save")
        records = bed.records()[before:]
        grave = [details(record) for record in records if record["alert"]["severity"] == 1]
        named = any(naming in alert.get("path", alert.get("address", "")) for alert in grave)
        by_pairs = any(details(record)["sid"] == ANOMALY for record in records)
        outcomes.append(Outcome(name, not naming, by_pairs, named, grave))
    return outcomes
