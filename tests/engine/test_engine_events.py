"""Records and counters of other weir processes, in Suricata's own outputs."""

import json
import signal
import stat
import threading
from contextlib import suppress

import pytest

from lab import net, schema
from lab.engine import AS_NOBODY, Engine, eve_log
from lab.node import read_records


def record(number):
    return {
        "timestamp": "2026-01-02T03:04:05.000006+0000",
        "event_type": "alert",
        "src_ip": "192.0.2.1",
        "alert": {"signature_id": number, "signature": 'a "text"\n\0\x1b[2J é'},
    }


def send(peer, kind, value):
    peer.send(kind + json.dumps(value).encode())


def numbers(*paths):
    return [found["alert"]["signature_id"] for found in read_records(*paths) if "alert" in found]


@pytest.fixture
def site(cleanup, suricata):
    return Engine(cleanup, suricata)


def test_records_and_counters_reach_each_output(site):
    both = ["alert", {"stats": {"deltas": "yes", "threads": "yes"}}]
    outputs = site.set_outputs(
        eve_log(),
        eve_log(both, filename="second.json"),
        eve_log(filename="threads.json", threaded="yes"),
        eve_log(["flow"], filename="flows.json"),
        {"stats": {"enabled": "yes", "filename": "stats.log"}},
    )
    # With a threaded output, Suricata 7 frees the name twice at its end, also without weir.
    name = {"host": "edge"} if site.suricata.series == 8 else {}
    sensor = site.start(outputs | AS_NOBODY | ({"sensor-name": "edge"} if name else {}))
    sockets = [path.stat() for path in site.node.run_dir.glob("*.sock")]
    assert {(found.st_uid, stat.S_IMODE(found.st_mode)) for found in sockets} == {(0, 0o600)}
    peer = site.connect("events")
    for bad in (b"R[1]", b'R{"cut', b'X{"command": "reload"}', b"R", b"R{}" + b" " * 70000):
        peer.send(bad)
    send(peer, b"R", record(1))
    net.wait_for("the record", lambda: numbers(sensor.eve))
    sensor.eve.rename(site.folder / "old.json")
    sensor.process.send_signal(signal.SIGHUP)
    net.wait_for("the new file", lambda: send(peer, b"R", record(2)) or sensor.eve.exists())
    send(
        peer, b"C", {"jail": {"lines": 7, "a..b": {"bans": 2}, "text": "x"}, "offload": {"hits": 9}}
    )
    sensor.finish()

    assert read_records(site.folder / "old.json")[0] == record(1) | name
    assert set(numbers(sensor.eve)) == {2}
    written = numbers(site.folder / "old.json", sensor.eve)
    assert numbers(site.folder / "second.json") == written
    assert numbers(*site.folder.glob("threads.*.json")) == written
    assert numbers(site.folder / "flows.json") == []
    counters = sensor.stats()["weir"]
    assert counters["jail"] == {"lines": 7, "a__b": {"bans": 2}}
    assert counters["offload"]["hits"] == 0
    assert counters["suricata"]["records_written"] == len(written)
    assert counters["suricata"]["events_refused"] == 5
    second = [
        found["stats"] for found in read_records(site.folder / "second.json") if "stats" in found
    ]
    assert sum(stats["weir"].get("jail", {}).get("lines_delta", 0) for stats in second) == 7
    assert second[-1]["threads"][f"W#01-{site.link}"]["decoder"]["pkts"] == 0
    assert "weir.jail.lines" in (site.folder / "stats.log").read_text()
    # Suricata 7 has counters that the schema of 8 no longer knows.
    last = site.records("stats")[-1]
    last["stats"] = last["stats"] if site.suricata.series == 8 else {"weir": counters}
    assert schema.faults([last, *site.records()]) == []


def test_schema_check_can_fail():
    stats = {"timestamp": record(1)["timestamp"], "event_type": "stats"}
    assert schema.faults([record(1) | {"timestamp": "2026-01-02T03:04:05Z"}])
    assert schema.faults([record(1) | {"jail": "sshd"}])
    assert schema.faults([stats | {"stats": {"weir": {"jail": {"lines": "many"}}}}])


def test_each_record_that_was_sent_survives_shutdown(site):
    sensor = site.start({"weir.offload.mode": "off"})
    sent = []

    def flood(peer):
        with suppress(BrokenPipeError):
            while True:
                send(peer, b"R", record(len(sent)))
                sent.append(len(sent))

    sensor.process.send_signal(signal.SIGSTOP)
    for number in range(-100, 0):
        with site.connect("events") as waiting:
            send(waiting, b"R", record(number))
    sender = threading.Thread(target=flood, args=[site.connect("events")])
    sender.start()
    net.wait_for("the flood", lambda: sent)
    net.stop(sensor.process)
    sender.join()

    assert sorted(numbers(sensor.eve)) == [*range(-100, 0), *sent]
    assert list(site.node.run_dir.glob("*.sock")) == []
