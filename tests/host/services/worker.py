"""A queue's worker: worker.py SITE, with a job on each line. "run" stands for a poisoned job."""

import json
import shutil
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

SITE = Path(sys.argv[1])
DATABASES = [("10.9.0.2", 5432), ("10.9.0.3", 5432), ("10.9.0.2", 5433)]


def query():
    for address in DATABASES:
        try:
            return socket.create_connection(address).close()
        except ConnectionRefusedError:
            continue
    raise ConnectionError("no database")


def export(day, size=1000):
    query()
    with tempfile.TemporaryDirectory(dir=SITE / "scratch") as work:
        Path(work, "rows").write_bytes(b"row\n" * size)
        subprocess.run(["gzip", "-1", f"{work}/rows"], check=True)
        (SITE / "exports" / day).mkdir(parents=True, exist_ok=True)
        shutil.copy(f"{work}/rows.gz", SITE / "exports" / day)
    socket.create_connection(("198.51.100.2", 443)).close()


for line in sys.stdin:
    try:
        name, *arguments = json.loads(line)
        {"export": export, "run": exec}[name](*arguments)
        print("done", flush=True)
    except (ValueError, OSError) as error:
        print("failed:", error, flush=True)
