"""Transfers made with real programs."""

import filecmp
import random
import socket
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from lab.net import SERVER, Pair, stop, wait_for

MB = 1_000_000
# rules/weir.rules matches both halves, and ET Open the second.
MARKER = b" WEIR-TEST-MARKER uid=0(root) gid=0(root) "
DATAGRAM = 1400
# Debian 12's nginx does not offer it by default.
TLS_1_3 = "ssl_protocols TLSv1.3;"

NGINX = """
daemon off; master_process off; pid {folder}/nginx.pid; error_log {folder}/nginx.log;
events {{}}
http {{
    access_log off; root {folder}; keepalive_timeout 60; types {{ text/plain txt; }}
    default_type application/octet-stream;
    client_body_temp_path {folder}; proxy_temp_path {folder}; fastcgi_temp_path {folder};
    uwsgi_temp_path {folder}; scgi_temp_path {folder};
    server {{
        listen 80; listen [::]:80; listen 443 ssl; {directives}
        ssl_certificate {folder}/cert.pem; ssl_certificate_key {folder}/key.pem;
    }}
}}
"""


def with_markers(data: bytes) -> bytes:
    """Put markers late in the data; three, since a packet boundary may split one."""
    marked = bytearray(data)
    for share in (0.7, 0.8, 0.9):
        at = int(len(data) * share) + int(share * 1000)
        marked[at : at + len(MARKER)] = MARKER
    return bytes(marked)


def prose(size: int) -> bytes:
    """English text and markup: the documentation and licences that come with Python."""
    from pydoc_data.topics import topics

    licences = sorted(Path("/usr/share/common-licenses").iterdir())
    text = "\n".join([*topics.values(), *(path.read_text() for path in licences)]).encode()
    return (text * (size // len(text) + 1))[:size]


class Traffic:
    def __init__(self, pair: Pair, folder: Path, size: int = 40 * MB, directives: str = "") -> None:
        self.client, self.server, self.folder, self.size = pair.client, pair.server, folder, size
        folder.mkdir(parents=True, exist_ok=True)
        self.binary = with_markers(random.Random(1).randbytes(size))
        (folder / "file.bin").write_bytes(self.binary)
        (folder / "file.txt").write_bytes(with_markers(prose(size)))
        (folder / "weir-test").write_text("hello\n")
        (folder / "nginx.conf").write_text(NGINX.format(folder=folder, directives=directives))
        self.server.run(
            "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 "
            f"-subj /CN=files.example -keyout {folder}/key.pem -out {folder}/cert.pem"
        )
        self.server.start(f"nginx -e {folder}/nginx.log -c {folder}/nginx.conf")
        self.server.wait_for_port(443)

    def _check(self, name: str, copy: str = "copy") -> None:
        if not filecmp.cmp(self.folder / name, self.folder / copy, shallow=False):
            raise RuntimeError(f"{name} did not arrive intact")
        (self.folder / copy).unlink()

    def download(self, site: str, name: str = "file.bin", options: str = "") -> None:
        self.client.run(f"curl -gksSf --noproxy * {options} -o {self.folder}/copy {site}/{name}")
        self._check(name)

    def tls(self) -> None:
        self.download(f"https://{SERVER}")

    def http(self) -> None:
        self.download(f"http://{SERVER}")

    def http_text(self) -> None:
        self.download(f"http://{SERVER}", "file.txt")

    def upload(self, address: str = SERVER, port: int = 9100) -> None:
        """To a server that never says a word."""
        sink = self.server.start(f"socat -u TCP-LISTEN:{port},reuseaddr CREATE:{self.folder}/copy")
        self.server.wait_for_port(port)
        self.client.run(f"socat -b 65536 -u OPEN:{self.folder}/file.bin TCP:{address}:{port}")
        sink.wait(60)
        self._check("file.bin")

    def udp(self, port: int = 9200) -> None:
        """Datagrams in the clear, with an answer to each batch."""
        with self.server.inside():
            receiver = socket.socket(type=socket.SOCK_DGRAM)
        with receiver, self.client.inside(), socket.socket(type=socket.SOCK_DGRAM) as sender:
            receiver.bind((SERVER, port))
            receiver.settimeout(10)
            sender.settimeout(10)
            sender.connect((SERVER, port))
            for start in range(0, self.size, 32 * DATAGRAM):
                offsets = range(start, min(start + 32 * DATAGRAM, self.size), DATAGRAM)
                batch = [self.binary[at : at + DATAGRAM] for at in offsets]
                for datagram in batch:
                    sender.send(datagram)
                # A link changes their order when a second CPU serves its queue.
                if sorted(receiver.recv(DATAGRAM) for _ in batch) != sorted(batch):
                    raise RuntimeError("a datagram did not arrive intact")
                receiver.sendto(b"\xf0 next", sender.getsockname())
                sender.recv(100)

    def tunnel(self, port: int) -> None:
        """A download through OpenVPN over UDP, from this port."""
        key = self.folder / "vpn.key"
        self.server.run(f"openvpn --genkey secret {key}")
        common = f"openvpn --dev tun --secret {key} --cipher AES-128-CBC --tun-mtu 1380 --verb 0"
        common += " --sndbuf 4000000 --rcvbuf 4000000 --txqueuelen 4000"
        far = self.server.start(f"{common} --lport 1194 --ifconfig 10.88.0.2 10.88.0.1")
        self.server.wait_for_port(1194)
        near = self.client.start(
            f"{common} --lport {port} --remote {SERVER} 1194 --ifconfig 10.88.0.1 10.88.0.2"
        )
        wait_for("the tunnel", lambda: "10.88.0.2" in self.client.run("ip route"))
        self.download("http://10.88.0.2")
        stop(near)
        stop(far)

    def quic(self) -> None:
        """An HTTP/3 download with ngtcp2."""
        folder = self.folder
        (folder / "quic").mkdir(exist_ok=True)
        server = self.server.start(
            f"gtlsserver -q -d {folder} {SERVER} 443 {folder}/key.pem {folder}/cert.pem"
        )
        wait_for("the QUIC server", lambda: self.server.run("ss -Hlnu sport = :443"))
        self.client.run(
            f"gtlsclient -q --exit-on-all-streams-close --download={folder}/quic {SERVER} 443 "
            "https://files.example/file.bin"
        )
        stop(server)
        self._check("file.bin", "quic/file.bin")

    @contextmanager
    def recording(self, path: Path) -> Iterator[None]:
        """Save what crosses the client's link."""
        log = path.with_suffix(".log")
        with log.open("w") as output:
            tcpdump = self.client.start(
                f"tcpdump -i eth0 -Z root -B 262144 -s 2000 --immediate-mode -w {path} tcp or udp",
                output,
            )
        wait_for("tcpdump", lambda: "listening" in log.read_text())
        yield
        time.sleep(0.3)
        stop(tcpdump)
        if "\n0 packets dropped by kernel" not in log.read_text():
            raise RuntimeError(f"tcpdump lost packets: {log.read_text()}")

    def record(self, path: Path, transfer: Callable[[], None]) -> Path:
        with self.recording(path):
            transfer()
        return path
