"""The life of facts: their wait, accepting them, responses, limits and expiry."""

import json
import shutil
import signal

from lab import net
from lab.detector import RETRAINING, STRANGE, USUAL, Cgroup

DROP = "shutil.copy('/bin/true', 'dropped')", "run('./dropped')"


def statuses(service):
    listed = service.bed.host_json("alerts")
    return {service.short(alert["fact"]): alert["status"] for alert in listed}


def test_facts_have_their_own_wait_and_outlast_an_upgrade(bed, puppet):
    service = puppet(fact_wait="1h")
    service.do("run('uname')")
    assert bed.profile(service.path)["fact_state"] == "training"
    bed.weir("host", "set", "fact-wait", "1s")
    net.wait_for("the wait", lambda: bed.profile(service.path)["fact_state"] == "normal")
    assert bed.profile(service.path)["state"] != "normal"
    assert service.news("run('id')") == ["starts /usr/bin/id"]

    bed.weir("host", "set", "fact-wait", "1h")
    service.train().path.write_text(service.path.read_text() + "# version 2\n")
    service.start()
    assert bed.profile(service.path)["state"] != "normal"
    assert service.news("run('uname')", "run('id')", "run('true')") == ["starts /usr/bin/true"]
    bed.weir("host", "tolerize", service.path)
    assert service.news("run('false')") == []


def test_accept_takes_one_and_alerts_outlast_a_kill(bed, puppet):
    service = puppet().train()
    both = "run('id')", "write('logs/a')"
    first, second = service.alerts(*both, *both)
    bed.kill()
    assert "no recent alert" in bed.ask("host", "accept", first["id"], "123").stderr
    assert service.facts() == set()
    bed.weir("host", "accept", second["id"])
    assert statuses(service) == {"starts /usr/bin/id": "new", "writes in ~/logs": "accepted"}
    bed.start()
    service.start()
    assert [alert["id"] for alert in service.alerts(*both)] == [first["id"]]
    assert bed.host_json("alerts")[-1]["count"] == 2
    assert "\nwrites in /" in bed.weir("host", "show", service.path)


def test_accept_takes_the_pairs_of_one_alert(bed):
    """The long run wipes the training table, so its pairs are only in its alert."""
    bed.watch().train()
    rare, attack = USUAL + STRANGE + USUAL, [*USUAL, "603", "604", "605", *USUAL]
    for calls in (rare, attack, rare):
        bed.play(*calls)
    first, second, again = bed.alerts()
    assert first["id"] == again["id"] != second["id"]
    bed.stop()
    bed.weir("host", "accept", first["id"])
    listed = {alert["id"]: alert["status"] for alert in bed.host_json("alerts")}
    assert listed == {first["id"]: "accepted", second["id"]: "new"}

    bed.start()
    before = bed.profile()["anomalies"]
    bed.play(*rare)
    assert bed.profile()["anomalies"] == before
    bed.play(*attack)
    assert [alert["id"] for alert in bed.alerts()[3:]] == [second["id"]]
    bed.weir("host", "accept", "--since", "1h")
    bed.play(*attack)
    assert len(bed.alerts()) == 4


def test_normalize_does_not_accept_the_pairs_that_were_wiped(bed):
    bed.watch().train()
    bed.play(*STRANGE)
    bed.train()
    assert [alert["status"] for alert in bed.host_json("alerts")] == ["new"]


def test_facts_outlast_an_upgrade_in_a_container(bed):
    """A user namespace gives each version a profile of its own, as a container does."""

    def upgrade():
        with bed.player.open("ab") as program:
            program.write(b"\0")

    def start(*programs):
        words = [word for name in programs for word in ("[", "x", f"/usr/bin/{name}", "]")]
        bed.run("unshare", "-Urm", bed.player, *words)
        return [alert["fact"] for alert in bed.alerts() if "fact" in alert]

    bed.watch(fact_repeat=0).train("[", "x", "/usr/bin/id", "]")
    assert start("true") == []
    upgrade()
    assert start("uname") == []
    bed.weir("host", "normalize", bed.player)
    bed.stop()
    upgrade()
    bed.start()
    assert start("id", "true", "uname") == ["starts /usr/bin/id"]
    assert len(bed.host_json("profiles", bed.player)) == 4

    bed.weir("host", "accept", "--for", "1h")
    upgrade()
    assert len(start("false")) == 1
    bed.weir("host", "reset", bed.player)
    upgrade()
    assert len(start("id")) == 1


def test_a_container_that_was_upgraded_before_weir_started(bed):
    group = Cgroup(bed.cleanup, "container")
    bed.watch(cgroups=group.name)
    group.spawn("unshare", "-Urm", bed.player, "[", "x", "/usr/bin/true", "]").communicate()
    bed.weir("host", "normalize", bed.player)
    bed.stop()
    with bed.player.open("ab") as program:
        program.write(b"\0")
    words = ["w", "r", "[", "x", "/usr/bin/true", "]", "[", "x", "/usr/bin/id", "]"]
    process = group.spawn("unshare", "-Urm", bed.player, *words)
    process.stdout.readline()
    bed.start()
    process.communicate(b"\n")
    assert [alert["fact"] for alert in bed.alerts()] == ["starts /usr/bin/id"]


def test_a_past_window_and_all_leave_dropped_files_alone(bed, puppet):
    service = puppet().train()
    service.do("run('id')", *DROP)
    assert bed.host_json("accept", "--since", "2h", "--until", "1h") == []
    assert bed.host_json("accept", "--since", "1h", "id") == []
    bed.weir("host", "accept", "--since", "2020-01-01T00:00")
    expected = {"starts /usr/bin/id": "accepted", "writes in ~": "accepted"}
    assert statuses(service) == expected | {"writes and runs ~/dropped": "new"}

    service.do("write('job')", "run('sh', 'job')", "run('uname')")
    bed.weir("host", "normalize", "--all")
    new = {fact for fact, status in statuses(service).items() if status == "new"}
    assert new == {"writes and runs ~/dropped", "writes and runs ~/job", "starts ~/job"}
    for name in ("dropped", "job"):
        profile = bed.profile(service.home / name)
        assert (profile["state"] == "normal", profile["dropped"]) == (False, True)
    service.train()
    assert set(statuses(service).values()) == {"accepted"}
    for words in (["--until", "1h"], ["--since", "1h", "--for", "1h"], ["--since", "soon"], []):
        assert bed.ask("host", "accept", *words).returncode == 2


def test_a_maintenance_window(bed, puppet):
    service = puppet().train()
    bed.weir("host", "accept", "--for", "1h", service.path)
    assert "1 profiles accept new facts" in bed.weir("status")
    assert service.news("run('id')", *DROP) == ["writes and runs ~/dropped"]
    bed.weir("host", "accept", "--for", "0")
    assert service.news("run('id')", "run('uname')") == ["starts /usr/bin/uname"]


def test_sensitize_and_reset_drop_what_waits(bed, puppet):
    service = puppet().train("write('logs/a')")
    service.do("run('id')")
    bed.weir("host", "sensitize", service.path)
    assert service.train("write('logs/b')").facts() == {"writes in ~/logs"}
    service.do("run('uname')")
    bed.weir("host", "reset", service.path)
    assert service.train("write('logs/a')").facts() == {"writes in ~/logs"}


def test_responses(bed, puppet):
    path = bed.folder / "puppet.py"
    rule = {"executable": path, "new-fact": "stop-exec"}
    service = puppet(responses=[rule], protect=["/usr/bin/uname"]).train("run('sh', '-c', ':')")
    assert service.do("run('touch', 'made')") == -signal.SIGKILL
    assert service.do("run('sh', '-c', 'touch made; exit $?')") == 128 + signal.SIGKILL
    assert not (service.home / "made").exists()
    assert service.do("run('uname')") == 0
    assert [(alert["response"], alert["action"]) for alert in service.alerts("write('a')")] == [
        *[("stop-exec", "blocked")] * 2,
        *[("none", "allowed")] * 2,
    ]
    bed.settle(responses=[rule | {"new-fact": "kill"}]).weir("reload")
    for line in ("write('b')", "connect('127.0.0.1', 9)", "listen('127.0.0.1', 9)"):
        service.do(line)
        assert service.process.wait(60) == -signal.SIGKILL
        service.start()
    assert (service.home / "b").read_text() == ""
    bed.weir("host", "pause")
    assert service.do("run('id')") == 0


def test_limits(bed, puppet):
    service = puppet().train("[connect('127.0.0.1', 1000 + n) for n in range(300)]")
    profile = bed.profile(service.path)
    assert (len(profile["facts"]), profile["fact_overflows"]) == (256, 44)
    assert "44 facts found their profile full" in bed.weir("status")

    *scan, start = service.alerts("[connect('127.0.0.1', n) for n in range(1, 900)]", "run('id')")
    assert len(scan) <= 120
    assert len(scan) + bed.counters()["muted_facts"] == 899
    assert "no room for more facts" in bed.ask("host", "accept", start["id"]).stderr
    bed.stop()
    assert bed.profile(service.path)["facts"] == profile["facts"]


def test_export_and_import_carry_facts(bed, puppet):
    usual = "run('id')", r"write(os.fsdecode(b'100% \xff/a'))", "connect('::1', 80, True)"
    service = puppet().train(*usual, f"write('{'long/' * 100}a')")
    facts, record = service.facts(), json.loads(bed.weir("host", "export", service.path))
    bed.weir("host", "reset", service.path)
    port = {"kind": "listens", "protocol": "tcp", "peer": "any"}
    for wrong in ([{}], [{"kind": "starts"}], [port | {"port": 65536}], [port | {"port": 1}] * 513):
        done = bed.ask("host", "import", "-", stdin=json.dumps(record | {"facts": wrong}))
        assert '"facts" is missing or damaged' in done.stderr
    bed.weir("host", "import", "-", stdin=json.dumps(record))
    assert service.facts() == facts
    assert service.news(*usual, "run('uname')") == ["starts /usr/bin/uname"]


def test_profiles_of_files_that_are_gone_expire(bed):
    gone, busy = (shutil.copy(bed.player, bed.folder / name) for name in ("gone", "busy"))
    bed.watch(expire="1s").train()
    bed.run(gone, "600")
    bed.weir("host", "normalize", gone)
    bed.spawn(busy, "w", "r").stdout.readline()
    busy.unlink()
    gone.unlink()
    net.wait_for("the expiry", lambda: str(gone) not in bed.executables())
    assert bed.executables() == {str(bed.player), str(busy)}
    assert [(alert["sid"], alert["reason"]) for alert in bed.alerts()] == [(RETRAINING, "expired")]
    bed.stop()
    assert str(gone) not in bed.executables()
