"""Stand-ins for the services that actions call, on the loopback of a test's namespace."""

import email.policy
import ipaddress
import json
import ssl
import subprocess
import threading
import uuid
from dataclasses import dataclass
from email.message import EmailMessage, Message
from email.parser import BytesParser
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from socketserver import BaseRequestHandler, StreamRequestHandler, ThreadingTCPServer
from urllib.parse import parse_qsl, urlsplit

from lab import Record
from lab.net import Host

SECRET = "s3cret-Key"
RULES = "/client/v4/zones/abc/firewall/access_rules/rules"


def serve(
    host: Host, handler: type[BaseRequestHandler], port: int, tls: ssl.SSLContext | None
) -> int:
    with host.inside():
        server = ThreadingTCPServer(("127.0.0.1", port), handler)
    if tls:
        server.socket = tls.wrap_socket(server.socket, server_side=True)
    server.daemon_threads = True
    threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
    host.cleanup.callback(server.server_close)
    host.cleanup.callback(server.shutdown)
    return int(server.server_address[1])


class Authority:
    """A certificate authority, whose certificate is in `file`."""

    NEW_KEY = "-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"

    def __init__(self, folder: Path) -> None:
        self.file = folder / f"{uuid.uuid4().hex}.pem"
        self.key = self.file.with_suffix(".key")
        self.openssl(f"req -x509 {self.NEW_KEY} -subj /CN=ca -keyout {self.key} -out {self.file}")

    @staticmethod
    def openssl(words: str) -> None:
        subprocess.run(["openssl", *words.split()], check=True, capture_output=True)

    def server(self, name: str = "IP:127.0.0.1", days: int = 1) -> ssl.SSLContext:
        stem = self.file.with_name(uuid.uuid4().hex)
        subject = f"-subj /CN=server -addext subjectAltName={name}"
        self.openssl(f"req {self.NEW_KEY} {subject} -keyout {stem}.key -out {stem}.csr")
        signer = f"-CA {self.file} -CAkey {self.key} -copy_extensions copy -days {days}"
        self.openssl(f"x509 -req -in {stem}.csr {signer} -out {stem}.pem")
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(f"{stem}.pem", f"{stem}.key")
        return context


@dataclass
class Request:
    method: str
    path: str
    query: dict[str, str]
    headers: Message
    body: str


class Web:
    """AbuseIPDB at /api/v2/report, Cloudflare at RULES, and a webhook at any other path."""

    def __init__(self, host: Host, tls: ssl.SSLContext | None = None) -> None:
        self.requests: list[Request] = []
        self.statuses: list[int] = []  # for the next requests to the webhook
        self.reports: list[dict[str, str]] = []
        self.rules: dict[str, Record] = {}
        self.pages: dict[str, str] = {}
        self.moved: dict[str, str] = {}
        web = self

        class Handler(BaseHTTPRequestHandler):
            def answer(self) -> None:
                url = urlsplit(self.path)
                body = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
                query = dict(parse_qsl(url.query))
                request = Request(self.command, url.path, query, self.headers, body)
                status, reply = web.answer(request)
                web.requests.append(request)
                self.send_response(status)
                body = web.pages.get(url.path) or json.dumps(reply)
                self.send_header("Content-Length", str(len(body.encode())))
                if url.path in web.moved:
                    self.send_header("Location", web.moved[url.path])
                self.end_headers()
                self.wfile.write(body.encode())

            do_GET = do_POST = do_DELETE = answer

            def log_message(self, *words: object) -> None:
                pass

        self.url = f"http{'s' * bool(tls)}://127.0.0.1:{serve(host, Handler, 0, tls)}"

    def bodies(self, path: str) -> list[Record]:
        return [json.loads(request.body) for request in self.requests if request.path == path]

    def blocked(self) -> set[str]:
        values = (rule["configuration"]["value"] for rule in list(self.rules.values()))
        return {str(ipaddress.ip_network(value)).removesuffix("/32") for value in values}

    def answer(self, request: Request) -> tuple[int, object]:
        if request.path in self.moved:
            return 302, ""
        if request.path == "/api/v2/report":
            return self.abuseipdb(request)
        if request.path.startswith(RULES):
            return self.cloudflare(request)
        return self.statuses.pop(0) if self.statuses else 200, f"at {request.path}"

    def abuseipdb(self, request: Request) -> tuple[int, object]:
        form = dict(parse_qsl(request.body))
        if request.headers["Key"] != SECRET:
            return 401, {"errors": [{"detail": "Authentication failed."}]}
        if "/" in form["ip"] or not form["categories"] or len(form["comment"].encode()) > 1024:
            return 422, {"errors": [{"detail": "A field is wrong."}]}
        if any(report["ip"] == form["ip"] for report in self.reports):
            detail = f"You can only report the same IP address (`{form['ip']}`) once in 15 minutes."
            return 429, {"errors": [{"detail": detail}]}
        self.reports.append(form)
        return 200, {"data": {"ipAddress": form["ip"]}}

    def cloudflare(self, request: Request) -> tuple[int, object]:
        headers = request.headers
        by_key = headers["X-Auth-Key"] == SECRET and headers["X-Auth-Email"]
        if headers["Authorization"] != f"Bearer {SECRET}" and not by_key:
            return 403, {"success": False, "errors": [{"code": 10000}]}
        if request.method == "DELETE":
            return 200, {"success": True, "result": self.rules.pop(request.path.split("/")[-1])}
        if request.method == "GET":
            wanted = request.query.get("configuration.value")
            found = [
                x for x in self.rules.values() if wanted in (None, x["configuration"]["value"])
            ]
            return 200, {"success": True, "result": found}
        rule = {"id": uuid.uuid4().hex} | json.loads(request.body)
        value = rule["configuration"]["value"]
        target = "ip_range" if "/" in value else "ip6" if ":" in value else "ip"
        if rule["configuration"]["target"] != target:
            return 400, {"success": False, "errors": [{"message": "validation_error"}]}
        if any(x["configuration"] == rule["configuration"] for x in self.rules.values()):
            message = "firewallaccessrules.api.duplicate_of_existing"
            return 400, {"success": False, "errors": [{"code": 10009, "message": message}]}
        self.rules[rule["id"]] = rule
        return 200, {"success": True, "result": rule}


class Mail:
    """An SMTP server that, like Exim, wants a domain in each address."""

    def __init__(self, host: Host, port: int = 25, tls: ssl.SSLContext | None = None) -> None:
        self.messages: list[EmailMessage] = []
        self.commands: list[str] = []
        mail = self

        class Handler(StreamRequestHandler):
            def take_message(self) -> str:
                self.wfile.write(b"354 go on\r\n")
                lines = iter(self.rfile.readline, b".\r\n")
                data = b"".join(line.removeprefix(b".") for line in lines)
                mail.messages.append(
                    BytesParser(EmailMessage, policy=email.policy.SMTP).parsebytes(data)
                )
                return "250 taken"

            def answer(self, command: str) -> str:
                match command[:4].upper():
                    case "EHLO":
                        return "250-here\r\n250 AUTH PLAIN"
                    case "AUTH":
                        self.wfile.write(b"334 \r\n")
                        mail.commands.append(self.rfile.readline().decode().strip())
                        return "235 welcome"
                    case "MAIL" | "RCPT" if "@" not in command or "unknown" in command:
                        return "550 no such address"
                    case "DATA":
                        return self.take_message()
                return "250 fine"

            def handle(self) -> None:
                self.wfile.write(b"220 here\r\n")
                for line in self.rfile:
                    mail.commands.append(line.decode().strip())
                    self.wfile.write(f"{self.answer(mail.commands[-1])}\r\n".encode())

        serve(host, Handler, port, tls)
