"""A threaded web application: shop.py SITE. /run stands for a hole that runs an intruder's code."""

import json
import os
import socket
import sqlite3
import subprocess
import sys
import traceback
import uuid
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

SITE = Path(sys.argv[1])


def count_visit(_):
    with socket.create_connection(("127.0.0.1", 6379)) as redis:
        redis.sendall(b"INCR visits\r\n")
        return redis.recv(64).decode()


def order(item):
    with closing(sqlite3.connect(SITE / "shop/db/orders")) as db, db:
        db.execute("PRAGMA synchronous = OFF")
        db.execute("CREATE TABLE IF NOT EXISTS orders (item)")
        db.execute("INSERT INTO orders VALUES (?)", [item])


def upload(day):
    path = SITE / "shop/uploads" / day / uuid.uuid4().hex
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("picture")
    return measure(path)


def measure(path):
    return subprocess.check_output(f"wc -c {path}", shell=True, text=True)


def report(_):
    with closing(sqlite3.connect(SITE / "shop/db/orders")) as db:
        db.execute("VACUUM")
        return json.dumps([os.getloadavg(), *db.execute("SELECT count(*) FROM orders")])


PAGES = {"visit": count_visit, "order": order, "upload": upload, "measure": measure}
PAGES |= {"report": report, "run": exec}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"])).decode()
        try:
            status, text = 200, str(PAGES[self.path.rpartition("/")[2]](body))
        except (KeyError, OSError, subprocess.SubprocessError):
            status, text = 500, traceback.format_exc()
            with (SITE / "log/shop/errors").open("a") as log:
                log.write(text)
        self.send_response(status)
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, form, *values):
        with (SITE / "log/shop/access").open("a") as log:
            log.write(form % values + "\n")


ThreadingHTTPServer(("127.0.0.1", 8000), Handler).serve_forever()
