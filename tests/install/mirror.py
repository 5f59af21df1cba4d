"""Debian's mirror for a root that has a network namespace of its own, and so no other way out."""

import select
import socket
from socketserver import BaseRequestHandler
from urllib.parse import urlsplit

from shipping import debian_mirror, run

from lab import net
from lab.services import serve


def relay(host):
    """Returns the setting that makes apt, on that host, reach the mirror that this machine uses."""
    mirror = urlsplit(debian_mirror())
    assert mirror.scheme == "http", "the relay needs a Debian mirror with plain HTTP"

    class Handler(BaseRequestHandler):
        def handle(self):
            with socket.create_connection((mirror.hostname, mirror.port or 80)) as far:
                other = {self.request: far, far: self.request}
                while data := (ready := select.select(other, [], [])[0][0]).recv(1 << 16):
                    other[ready].sendall(data)

    return f"http_proxy=http://127.0.0.1:{serve(host, Handler, 0, None)}"


def run_apart(cleanup, *command):
    """For a tool that runs programs in a root: they would share its mounts and its network."""
    host = net.Host(cleanup)
    proxy = relay(host)
    with host.inside():
        return run("env", proxy, "unshare", "--mount", *command)


def bootstrap(cleanup, folder, *options):
    """Make a minimal Debian 13."""
    options += ("--mode=root", "--variant=minbase", "--dpkgopt=force-unsafe-io")
    run_apart(cleanup, "mmdebstrap", *options, "trixie", folder, debian_mirror())
