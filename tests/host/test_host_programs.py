"""Real programs: what must be flagged, and what must not."""

import http.client
import os
import random
import shutil
import signal
import socket
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from lab import net, schema
from lab.detector import ANOMALY, EXEC_STOPPED, details
from lab.engine import Engine
from lab.net import state_of

NGINX = """
daemon off; user root; worker_processes 1; pid {folder}/nginx.pid; error_log {folder}/nginx.log;
events {{}}
http {{
    access_log {folder}/access.log; root {folder}; sendfile on;
    client_body_temp_path {folder}; proxy_temp_path {folder}; fastcgi_temp_path {folder};
    uwsgi_temp_path {folder}; scgi_temp_path {folder};
    server {{ listen 127.0.0.1:80; }}
}}
"""


def test_one_extra_write_is_flagged(bed):
    """The write and the exit after it are all that is new, so the LFC reaches 2."""
    bed.watch(alert_lfc=1, normal_wait=0)
    for _ in range(8):
        bed.run(bed.subject, "hello")
    assert bed.profile(bed.subject)["state"] == "normal"
    assert bed.alerts() == []

    process = bed.run(bed.subject, "hello", "oops")
    (alert,) = bed.alerts()
    cgroup = Path("/proc/self/cgroup").read_text().partition("0::")[2].strip()
    assert alert.pop("first_sequence").endswith(" write write")
    assert len(alert.pop("sequence").split()) == 9
    assert alert.pop("id") == bed.host_json("alerts")[0]["id"]
    assert f"[{os.getpid()}]" in alert.pop("parents")
    for name in ("unit", "container"):  # those of whatever runs the tests
        assert alert.pop(name, "") in cgroup
    assert alert == {
        "arguments": f"{bed.subject} hello oops",
        "sid": ANOMALY,
        "action": "allowed",
        "executable": str(bed.subject),
        "comm": "subject",
        "pid": str(process.pid),
        "tid": str(process.pid),
        "uid": "0",
        "user": "root",
        "cgroup": cgroup,
        "lfc": "2",
        "anomalies": "2",
        "processes": "1",
        "response": "none",
    }


def take_turns():
    """On one CPU and never preempted, a client decides when its server runs."""
    os.sched_setaffinity(0, net.CPUS[-1:])
    os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(1))


def load(bed, seed, waves):
    """Up to four connections at once. The seed orders the server's work among the clients' steps:
    left to the scheduler, some orders are too rare for a few seconds of training."""
    chance = random.Random(seed)

    def step(action, *arguments):
        if chance.random() < 0.3:
            os.sched_yield()
        return action(*arguments)

    def wave():
        clients = [http.client.HTTPConnection("127.0.0.1") for _ in range(chance.randint(1, 4))]
        for client in clients:
            step(client.connect)
        while clients:
            pages = [chance.choice(["/small", "/large", "/missing"]) for _ in clients]
            for client, page in zip(clients, pages, strict=True):
                step(client.request, "GET", page)
            for client, page in zip(list(clients), pages, strict=True):
                response = client.getresponse()
                response.read()
                assert response.status == (404 if page == "/missing" else 200)
                if chance.random() < 0.5:
                    step(client.close)
                    clients.remove(client)

    def send():
        with bed.host.inside():
            take_turns()
            for _ in range(waves):
                wave()

    with ThreadPoolExecutor(1) as pool:
        pool.submit(send).result()


def test_nginx_raises_nothing_under_the_load_it_was_trained_on(bed):
    (bed.folder / "small").write_text("hello\n")
    (bed.folder / "large").write_bytes(bytes(20000))
    (bed.folder / "nginx.conf").write_text(NGINX.format(folder=bed.folder))
    options = ("-e", bed.folder / "nginx.log", "-c", bed.folder / "nginx.conf")
    nginx = bed.watch().spawn("nginx", *options, preexec_fn=take_turns)
    bed.cleanup.callback(net.stop, nginx)
    bed.host.wait_for_port(80)
    load(bed, "training", 3000)
    (trained,) = bed.host_json("normalize", "nginx")

    load(bed, "testing", 160)
    assert bed.alerts() == []
    tested = bed.profile("nginx")
    assert (tested["state"], tested["executable"]) == ("normal", shutil.which("nginx"))
    assert tested["calls"] > trained["calls"] + 3000

    nginx.send_signal(signal.SIGUSR1)  # reopening the logs is something that it never did
    assert net.wait_for("an alert", bed.alerts)[0]["sid"] == ANOMALY


def request(path, text):
    with socket.socket(socket.AF_UNIX) as client:
        client.connect(str(path))
        client.sendall(text.encode())
        return client.makefile().read()


def start_server(bed):
    path = bed.run_dir / "server"
    bed.spawn(bed.subject, "serve", path)
    net.wait_for("the server", lambda: str(path) in bed.host.run("ss -Hx state listening"))
    for _ in range(5):
        assert request(path, "page") == "page\n"
    bed.weir("host", "normalize", bed.subject)
    assert request(path, "page") == "page\n"
    assert bed.alerts() == []
    return path


def test_server_that_starts_a_shell_is_flagged(bed):
    path = start_server(bed.watch())
    assert request(path, "!echo inside") == "inside\n"
    start, alert = bed.alerts()
    assert (start["fact"], start["arguments"]) == ("starts /usr/bin/dash", "sh -c echo inside")
    assert (alert["sid"], alert["executable"]) == (ANOMALY, str(bed.subject))
    assert alert["sequence"].endswith("read dup2 dup2 dup2 setsid execve")
    assert bed.profile(bed.subject)["started"] == []


def test_with_the_response_the_shell_never_runs(bed):
    path = start_server(bed.watch(responses=[{"executable": bed.subject, "stop-exec-above": 3}]))
    for _ in range(20):
        assert request(path, f"!echo inside; : >{bed.folder}/mark") == ""
    assert not (bed.folder / "mark").exists()
    assert bed.executables() == {str(bed.subject)}
    assert {(alert["sid"], alert["action"]) for alert in bed.alerts()} == {
        (EXEC_STOPPED, "blocked")
    }
    assert bed.counters()["stopped_execs"] == 20
    assert request(path, "page") == "page\n"


def relay(process, rounds, disturb):
    for number in range(rounds):
        process.stdin.write(b"x")
        assert process.stdout.read(1) == b"x"
        disturb(number)


def asleep(process):
    return all(state_of(tid) == "S" for tid in os.listdir(f"/proc/{process.pid}/task"))


def test_signals_cause_no_false_alarms(bed):
    """Training sees each handler once. Then they come at any time, nested, and with stops."""
    bed.watch(alert_lfc=1)
    process = bed.spawn(bed.subject, "relay")

    def once(number):
        if number < 2:
            process.send_signal([signal.SIGUSR1, signal.SIGUSR2][number])

    relay(process, 30, once)
    process.communicate()
    bed.weir("host", "normalize", bed.subject)

    process = bed.spawn(bed.subject, "relay")
    chance = random.Random(1)

    def storm(number):
        process.stdin.write(b"y" * 5)
        for _ in range(8):
            process.send_signal(chance.choice([signal.SIGUSR1, signal.SIGUSR2]))
        for _ in range(5):
            process.stdout.read(1)
        if number % 100 == 0:
            net.wait_for("both threads to block", lambda: asleep(process))
            process.send_signal(signal.SIGSTOP)
            os.waitid(os.P_PID, process.pid, os.WSTOPPED)
            process.send_signal(signal.SIGCONT)

    relay(process, 1000, storm)
    assert int(process.communicate()[0]) > 1000
    assert bed.alerts() == []
    assert bed.profile(bed.subject)["anomalies"] == 0


def test_a_jump_out_of_a_handler_leaves_no_trace(bed):
    bed.watch(alert_lfc=1).run(bed.subject, "leap", "2")
    bed.weir("host", "normalize", bed.subject)
    assert bed.run(bed.subject, "leap", "50").returncode == 0
    assert bed.alerts() == []
    pairs = {(pair["current"], pair["previous"]) for pair in bed.profile(bed.subject)["pairs"]}
    assert ("getppid", "getegid") not in pairs


def test_alert_appears_in_suricatas_eve(bed, suricata):
    site = Engine(bed.cleanup, suricata)
    sensor = site.start({"weir.host": {"scope": "commands", "fold": "10ms"}})
    site.daemon()
    bed.config = sensor.config
    bed.train()
    # Just enough for one event, since the fold could end between two.
    bed.play(*map(str, range(700, 704)))
    (record,) = net.wait_for("the alert", site.records)
    assert details(record)["executable"] == str(bed.player)
    assert schema.faults([record]) == []
    assert not site.node.eve.exists()
    sensor.finish()
