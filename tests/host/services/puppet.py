"""Runs each line of its input, and answers with a line."""

import ctypes
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
from contextlib import suppress
from pathlib import Path


def write(path):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text("text")


def run(*command, **options):
    return subprocess.run(command, check=False, stdout=subprocess.DEVNULL, **options).returncode


def make_socket(address, udp):
    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    return socket.socket(family, socket.SOCK_DGRAM if udp else socket.SOCK_STREAM)


def connect(address, port, udp=False):
    with make_socket(address, udp) as client, suppress(OSError):
        client.setblocking(False)
        client.connect((address, port))


def listen(address, port, udp=False):
    with make_socket(address, udp) as server:
        server.bind((address, port))
        if not udp:
            server.listen()


MODULES = [ctypes, os, shutil, tempfile, threading]
for line in sys.stdin:
    print(repr(eval(line)), flush=True)
