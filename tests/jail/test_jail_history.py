"""What follows from past bans, and what the commands tell of them: recidive, status and check."""

from lab import net
from lab.jails import failure

ONE, TWO = "192.0.2.1", "192.0.2.2"
RECIDIVE = {"preset": "recidive", "maxretry": 3}


def only(word, **more):
    return {"filter": {"failregex": f"^{word} <ADDR>"}, "maxretry": 1} | more


def test_recidive_counts_the_bans_of_other_jails_across_restarts(site):
    jails = {
        "a": only("a", ports="ssh", bantime="1s"),
        "b": only("b", ports="ssh"),
        "dry": only("a", **{"dry-run": True}),
        "recidive": RECIDIVE,
        "trial": RECIDIVE | {"dry-run": True},
        "picky": RECIDIVE | {"banned-by": ["b"], "maxretry": 2},
        "worse": RECIDIVE | {"banned-by": ["recidive"], "maxretry": 1, "bantime": "permanent"},
        "lenient": RECIDIVE | {"ignoreip": ONE},
    }
    site.start(**jails)
    site.write(f"a {ONE}\nb {ONE}\n", 2, "bans")
    assert site.status["jails"]["trial"]["dry_bans"] == 1
    assert site.served(ONE, 80)
    site.node.stop()
    site.node.start()
    net.wait_for("the first ban's end", lambda: ("a", ONE) not in site.bans())
    site.write(f"a {ONE}\n", 3, "bans")
    lengths = {jail: length for (jail, _), length in site.lengths().items() if jail != "a"}
    assert lengths == {"b": 600, "recidive": 7 * 86400, "worse": None}
    assert not site.served(ONE, 80)


def test_recidive_names_only_jails(site):
    site.configure(test={}, again=RECIDIVE | {"banned-by": ["tset"]})
    assert "the name of a jail" in site.node.ask("run", "--check").stderr


def test_status_tells_who_is_failing(site):
    site.configure(test={})
    assert "no daemon runs" in site.node.ask("jail", "status").stderr
    site.start(test={"maxretry": 5}, lost={"files": site.folder / "absent.log"})
    many = "".join(failure(f"198.51.100.{n}") for n in range(30))
    site.write(many + failure(ONE, 2) + failure(TWO, 4) + failure("192.0.2.3", 5) + "noise\n", 41)

    (jail,) = site.node.json("jail", "status", "test", "--top", "2")
    assert [(x["address"], x["failures"]) for x in jail["addresses"]] == [(TWO, 4), (ONE, 2)]
    assert (jail["failing"], jail["banned"], jail["maxretry"]) == (32, 1, 5)
    assert jail["sources"] == {"files": {"setting": str(site.log), "problems": {}}}
    text = " ".join(site.node.weir("jail", "status").split())
    assert f"files {site.log} lines 42" in text
    assert f"failing {TWO} 4 of 5" in text
    assert "and 22 more" in text
    assert f"problem {site.folder}/absent.log" in text
    unknown = site.node.ask("jail", "status", "tset")
    assert (unknown.returncode, "these do: test, lost" in unknown.stderr) == (1, True)


def test_check_shows_the_lines_and_earlier_bans(site):
    address = "2001:db8:7::9"
    site.start(test=only("x", maxretry=2))
    site.write(f"x {address} first\nx {TWO}\nx {address} second\n", 1, "bans")
    site.node.weir("ban", "flush")
    site.write(f"x {address} third \x1b[2J\nx 2001:db8:7::8 fourth\n", 1, "bans")

    (ban,) = site.node.json("ban", "check", address)
    assert ban["lines"] == [f"x {address} third ?[2J", "x 2001:db8:7::8 fourth"]
    assert [x["lines"] for x in ban["earlier"]] == [[f"x {address} first", f"x {address} second"]]
    text = site.node.weir("ban", "check", address)
    assert f"lines    x {address} third ?[2J" in text
    assert text.count("2001:db8:7::/64 by jail test, for 10m") == 1

    site.node.stop()
    site.node.weir("ban", "flush")
    done = site.node.ask("ban", "check", address)
    assert (done.returncode, done.stdout.count("by jail test")) == (1, 2)
    assert "earlier" not in site.node.ask("ban", "check", TWO).stdout


def test_each_ban_of_a_burst_is_logged_and_kept(site):
    site.start(test=only("x"))
    site.write("".join(f"x 198.51.100.{n}\n" for n in range(200)), 200, "bans")
    site.node.stop()
    assert site.node.log.count("jail test banned") == 200
    assert site.node.json("ban", "check", "198.51.100.199")[0]["lines"] == ["x 198.51.100.199"]
