"""nginx, Redis, a cron script and two applications under a host detector, in namespaces of their
own. The addresses in 10.9.0.0/24 and 198.51.100.0/24 are those of a second namespace."""

import http.client
import json
import shutil
import signal
import socket
import subprocess
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from lab import ROOT, net
from lab.detector import Child, Detector

PYTHON = "/usr/bin/python3"
FOLDERS = """etc www run/nginx run/redis log/nginx log/redis log/shop log/backup spool/nginx redis
    shop/db backups scratch exports cron.d home/.ssh secrets plugins"""
PEERS = [("10.9.0.2", 5432), ("10.9.0.3", 5432), ("10.9.0.2", 5433), ("10.9.0.2", 22)]
PEERS += [("198.51.100.2", port) for port in (443, 4444, 8081)]
NGINX = """
daemon off; user root; worker_processes 2;
pid {site}/run/nginx/pid; error_log {site}/log/nginx/error.log;
events {{}}
http {{
    access_log {site}/log/nginx/access.log; client_max_body_size 0;
    client_body_temp_path {site}/spool/nginx/body; proxy_temp_path {site}/spool/nginx/proxy 1 2;
    fastcgi_temp_path {site}/spool/nginx/f; uwsgi_temp_path {site}/spool/nginx/u;
    scgi_temp_path {site}/spool/nginx/s;
    server {{
        listen 80; root {site}/www;
        location /shop/ {{ proxy_pass http://127.0.0.1:8000; }}
        location /files/ {{ alias {site}/www/; autoindex on; }}
        {more}
    }}
}}
"""


class Services:
    def __init__(self, bed: Detector) -> None:
        self.bed, self.host, self.site = bed, bed.host, bed.folder / "site"
        self.days: Iterator[str] = (f"2031-{n // 28 + 1:02}-{n % 28 + 1:02}" for n in range(9999))
        shutil.copytree(ROOT / "tests/host/services", self.site / "bin")
        for name in FOLDERS.split():
            (self.site / name).mkdir(parents=True)
        (self.site / "www/index.html").write_text("hello\n" * 100)
        (self.site / "secrets/key").write_text("not a real key\n")
        self._make_peers()
        self.start_redis()
        self.start_shop()
        self.start_nginx()
        self.start_worker()

    def _make_peers(self) -> None:
        self.peer = net.Host(self.bed.cleanup)
        net.connect(self.host, "eth0", self.peer, "eth0", quiet=True)
        for address in ("10.9.0.1", "198.51.100.1"):
            self.host.run(f"ip address add {address}/24 dev eth0")
        for address in ("10.9.0.2", "10.9.0.3", "198.51.100.2"):
            self.peer.run(f"ip address add {address}/24 dev eth0")
        self.listeners: dict[tuple[str, int], socket.socket] = {}
        for place in PEERS:
            self.listen(place)

    def listen(self, place: tuple[str, int]) -> None:
        with self.peer.inside():
            listener = socket.create_server(place, backlog=4096)
        self.listeners[place] = self.bed.cleanup.enter_context(listener)

    def _start(self, port: int, *command: str | Path) -> Child:
        process = self.bed.spawn(*command, stdout=subprocess.DEVNULL)
        self.host.wait_for_port(port)
        return process

    def start_redis(self) -> None:
        options = f"""--dir {self.site}/redis --appendonly yes --logfile {self.site}/log/redis/log
            --pidfile {self.site}/run/redis/pid --enable-protected-configs yes"""
        self.redis_server = self._start(
            6379, ROOT / ".cache/servers/bin/redis-server", *options.split()
        )

    def start_shop(self) -> None:
        self.shop_server = self._start(8000, PYTHON, self.site / "bin/shop.py", self.site)

    def start_nginx(self) -> None:
        config = self.site / "etc/nginx.conf"
        config.write_text(NGINX.format(site=self.site, more=""))
        log = self.site / "log/nginx/error.log"
        self.nginx = self._start(80, "/usr/sbin/nginx", "-e", log, "-c", config)
        # Its workers would outlive a kill. The others are killed, as Redis may refuse to stop.
        self.bed.cleanup.callback(net.stop, self.nginx)

    def start_worker(self) -> None:
        self.worker = self.bed.spawn(PYTHON, self.site / "bin/worker.py", self.site)

    def reload_nginx(self, more: str = "") -> None:
        def workers() -> set[str]:
            pid = self.nginx.pid
            return set(Path(f"/proc/{pid}/task/{pid}/children").read_text().split())

        old = workers()
        (self.site / "etc/nginx.conf").write_text(NGINX.format(site=self.site, more=more))
        self.nginx.send_signal(signal.SIGHUP)
        net.wait_for("new workers", lambda: (now := workers()) and not now & old)

    def connect(self, port: int) -> socket.socket:
        with self.host.inside():
            return socket.create_connection(("127.0.0.1", port), timeout=60)

    def http(self, method: str, path: str, body: str | None = None) -> int:
        with closing(http.client.HTTPConnection("localhost")) as client:
            client.sock = self.connect(80)
            client.request(method, path, body)
            answer = client.getresponse()
            answer.read()
            return answer.status

    def shop(self, page: str, body: str = "", status: int = 200) -> None:
        assert self.http("POST", f"/shop/{page}", body) == status

    def redis(self, *commands: str, port: int = 6379) -> str:
        with self.connect(port) as client, client.makefile("rb") as answers:
            client.sendall("".join(f"{line}\r\n" for line in [*commands, "QUIT"]).encode())
            return answers.read().decode()

    def redis_in_background(self, command: str) -> None:
        assert "started" in self.redis(command)
        net.wait_for(command, lambda: "in_progress:1" not in self.redis("INFO persistence"))

    def job(self, *words: object, answer: bytes = b"done") -> None:
        assert self.worker.stdin
        assert self.worker.stdout
        self.worker.stdin.write(json.dumps(words).encode() + b"\n")
        assert self.worker.stdout.readline().startswith(answer)

    def backup(self, settings: str = "", day: str = "", status: int = 0) -> None:
        (self.site / "etc/backup.conf").write_text(settings)
        script = self.site / "bin/backup.sh"
        assert self.bed.run(script, self.site, day or next(self.days)).returncode == status

    def usual_day(self) -> None:
        day = next(self.days)
        for number in range(5):
            assert self.http("GET", "/") == 200
            self.shop("visit")
            self.shop("order", "tea")
            self.redis(f"SET key{number} {day}", f"GET key{number}")
        self.shop("order", "tea " * 8000)
        self.shop("upload", day)
        self.job("export", day)
        self.backup(day=day)
