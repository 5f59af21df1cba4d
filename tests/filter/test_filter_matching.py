"""Tags, dates, lines that belong together, and the limits."""

import calendar
import gzip
import ipaddress
import json
import random
import time

import pytest
from trial import NOW, failures, log_of, weir, write_filters

A, B = "192.0.2.1", "192.0.2.2"
PLAIN = {"failregex": "bad login from <HOST>$"}
CONNECTIONS = {
    "datepattern": "{NONE}",
    "prefregex": r"^<F-MLFID>\d+</F-MLFID> <F-CONTENT>.+</F-CONTENT>$",
    "failregex": [
        "^<F-NOFAIL>connect</F-NOFAIL> <ADDR>$",
        r"^wrong <F-USER>\w+</F-USER>$",
        r"^<F-MLFGAINED>welcome</F-MLFGAINED> <F-USER>\w+</F-USER>(?: <ADDR>)?$",
        "^<F-NOFAIL><F-MLFFORGET>close</F-MLFFORGET></F-NOFAIL>$",
    ],
}


@pytest.fixture
def find(tmp_path):
    def run(mapping, lines, *fields, **how):
        found = failures(write_filters(tmp_path / "weir.yaml", j=mapping), "j", lines, **how)
        return [tuple(failure.get(field) for field in fields) for failure in found]

    return run


def utc(text):
    return calendar.timegm(time.strptime(text, "%Y-%m-%d %H:%M:%S"))


@pytest.mark.parametrize(
    ("tag", "text", "ip", "host"),
    [
        ("<HOST>", "::ffff:192.0.2.1", A, A),
        ("<HOST>", "::ffff:c000:201", A, "::ffff:c000:201"),
        ("<HOST>", "[2001:DB8:0::1]", "2001:db8::1", "2001:DB8:0::1"),
        ("<HOST>", "mail.example.org", None, "mail.example.org"),
        ("<HOST>", "192.0.2.300", None, "192.0.2.300"),
        ("<HOST>", "192.0.2.010", None, "192.0.2.010"),
        ("<SUBNET>", "192.0.2.77/24", "192.0.2.0/24", "192.0.2.77"),
        ("<SUBNET>", "192.0.2.77/33", None, "192.0.2.77"),
        ("<IP6> <CIDR>", "2001:db8::1 32", "2001:db8::/32", "2001:db8::1"),
        ("<F-ID/>", "alice", None, "alice"),
        ("<F-ID/>", A, A, A),
        (r"<F-ID>\w+</F-ID> <IP4>", f"alice {A}", A, "alice"),
        ("(?:a <ADDR>|b <ADDR>)", f"b {B}", B, B),
    ],
)
def test_tags(find, tag, text, ip, host):
    assert find({"failregex": f"^from {tag}$"}, [f"from {text}"], "ip", "host") == [(ip, host)]


@pytest.mark.parametrize(
    ("expression", "line", "ip"),
    [
        ("refused .*<ADDR>:", "refused bob at 198.51.100.44:5123", "198.51.100.44"),
        ("refused .*<HOST>:", "refused bob at 198.51.100.44:5123", "198.51.100.44"),
        (".*<IP4>", "from 198.51.100.44.22", "198.51.100.44"),
        (".*<F-ID>[0-9]+(?:[.][0-9]+){3}</F-ID>", "from 198.51.100.44", "198.51.100.44"),
        (".*<F-IP4>[0-9.]{7,}</F-IP4>", "from 198.51.100.44", "198.51.100.44"),
        (".*<F-IP6>[0-9a-f:]{4,}</F-IP6>", "from 2001:db8::7", "2001:db8::7"),
        ("<IP4> .*<CIDR>", "198.51.100.44 bits 24", "198.51.100.0/24"),
        ("from <SUBNET>.+", "from 198.51.100.44/24", "198.51.100.44"),
        ("from <ADDR>.+", "from 198.51.100.44", None),
        ("from <ADDR>", "from 198.51.100.1000", None),
        ("<ADDR>", "build 1198.51.100.44", None),
        ("<ADDR>", "from 64:ff9b::198.51.100.44", None),
        ("<ADDR>", "from IPv6:2001:db8::7", "2001:db8::7"),
        ("source:<ADDR>", "source:2001:db8::7", "2001:db8::7"),
        ("source:<ADDR>", "source:::1", "::1"),
        ("::ffff:<ADDR>", "::ffff:198.51.100.44", "198.51.100.44"),
        (r"^\d+:<ADDR>:\d+", "12:198.51.100.44:22", "198.51.100.44"),
        (r"from <ADDR>:\d+$", "from 2001:db8::7:22", "2001:db8::7"),
        (r"^port \d+:<ADDR>$", "port 443:2001:db8::7", "2001:db8::7"),
        (r"^[0-9]+\.<HOST>$", "12.198.51.100.44", "198.51.100.44"),
        ("ip%3D<HOST>$", "ip%3D2001:db8::7", "2001:db8::7"),
        (r"^\S+::<HOST>$", "bob::198.51.100.44", "198.51.100.44"),
        (r"^\S+::<ADDR>$", "bob::2001:db8::7", "2001:db8::7"),
        (".*:<ADDR>$", "src:2001:db8::7", "2001:db8::7"),
        (r".*\d+:<ADDR>$", "from 2001:db8::7", None),
        (r"from \d+<ADDR>$", "from 198.51.100.44", None),
        (r".*\w:<ADDR>$", "from 2001:db8::7", None),
        (".*(?im:<ADDR>)$", "from 198.51.100.44", "198.51.100.44"),
    ],
)
def test_a_part_of_an_address_is_never_taken(find, expression, line, ip):
    assert (find({"failregex": expression}, [line], "ip") or [(None,)]) == [(ip,)]


@pytest.mark.parametrize("tag", ["<ADDR>", "<HOST>", "<SUBNET>"])
def test_an_address_is_whole_after_any_wildcard(find, tag):
    draw = random.Random(tag)

    def hextet():
        return draw.choice([0, 0, draw.randrange(16), draw.randrange(1 << 16)])

    addresses = [str(ipaddress.IPv4Address(draw.getrandbits(32))) for _ in range(200)]
    addresses += [
        str(
            ipaddress.IPv6Address(
                ":".join(f"{n:x}" for n in (0x2001, *(hextet() for _ in "1234567")))
            )
        )
        for _ in range(400)
    ]
    lines = [f"refused {draw.choice(['at ', 'ip=', 'src:', '['])}{one} !" for one in addresses]
    for wildcard in (".*", ".+", r"[^!]*"):
        found = find({"failregex": f"^refused {wildcard}{tag} !"}, lines, "ip")
        assert found == [(one,) for one in addresses]


def test_host_names_can_be_turned_off(find):
    lines = ["bad login from example.org", f"bad login from {A}"]
    assert find(PLAIN | {"host-names": False}, lines, "line") == [(2,)]


def test_an_expression_may_turn_the_jit_off(find):
    assert find({"failregex": "(*NO_JIT)from <ADDR>"}, [f"from {A}"], "ip") == [(A,)]


def test_ignoreregex(find):
    lines = [f"{user}: bad login from {A}" for user in ("monitor", "eve")]
    assert find(PLAIN | {"ignoreregex": "^monitor:"}, lines, "line") == [(2,)]


def test_more_expressions_than_the_prefilter_has_bits(find):
    mapping = {"failregex": [f"^error number {n} from <ADDR>" for n in range(200)]}
    lines = [f"error number {n} from {A}" for n in range(201)]
    assert find(mapping, lines, "line", "expression") == [(n, n) for n in range(1, 201)]


def test_a_literal_may_span_the_date_that_was_cut_out(find):
    lines = [f"{A} before2031-03-09 17:04:05 after"]
    mapping = {"failregex": "^<ADDR> before after", "datepattern": "{UNB}%Y-%m-%d %H:%M:%S"}
    assert find(mapping, lines, "time") == [(NOW,)]


@pytest.mark.parametrize(
    ("stamp", "now", "expected"),
    [
        ("Mar  9 19:04:05", "2031-03-09 17:04:05", "2031-03-09 19:04:05"),
        ("Jan  1 01:00:00", "2030-12-31 23:00:00", "2031-01-01 01:00:00"),
        ("Dec 31 23:59:59", "2031-01-01 00:00:01", "2030-12-31 23:59:59"),
        ("Jun  1 00:00:00", "2031-03-09 17:04:05", "2030-06-01 00:00:00"),
        ("Feb 29 12:00:00", "2029-01-05 00:00:00", "2028-02-29 12:00:00"),
        ("23:59:00", "2031-03-09 00:01:00", "2031-03-08 23:59:00"),
        ("17:04:07", "2031-03-09 17:04:05", "2031-03-09 17:04:07"),
        ("2025-02-30 10:00:00", "2031-03-09 17:04:05", None),
        ("-", "2031-03-09 17:04:05", None),
    ],
)
def test_dates_with_parts_missing(find, stamp, now, expected):
    found = find(PLAIN, [f"{stamp} bad login from {A}"], "time", now=utc(now))
    assert found == [(expected and utc(expected),)]


def test_logtimezone_yields_to_a_zone_in_the_line(find):
    lines = [f"2025-06-01T12:00:00{zone} bad login from {A}" for zone in ("", "-05:30")]
    found = find(PLAIN | {"logtimezone": "UTC+0200"}, lines, "time", zone="JST-9")
    assert found == [(utc("2025-06-01 10:00:00"),), (utc("2025-06-01 17:30:00"),)]


def test_a_date_in_an_offenders_text_is_not_the_lines(find):
    line = f"x [09/Mar/2025:10:00:00 +0000] 2020-01-01 00:00:00 bad login from {A}"
    assert find(PLAIN, [line], "time") == [(utc("2025-03-09 10:00:00"),)]


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        ([f"1 connect {A}", f"2 connect {B}", "2 wrong x", "1 wrong x"], [(3, B), (4, A)]),
        (["1 wrong x", f"1 connect {A}"], [(2, A)]),
        (["1 wrong x", f"1 welcome x {A}"], []),
        ([f"1 connect {A}", "1 wrong x", "1 welcome y"], [(2, A), (3, A)]),
        ([f"1 connect {A}", "1 close", "1 wrong x"], []),
        ([f"1 connect {A}", "1 connect 2001:db8::2", "1 wrong x"], [(3, "2001:db8::2")]),
    ],
    ids=["interleaved", "named later", "forgiven", "several users", "forgotten", "id used again"],
)
def test_connections(find, lines, expected):
    assert find(CONNECTIONS, lines, "line", "ip") == expected


def test_only_the_last_1024_connections_are_kept(find):
    lines = [f"{n} connect 10.0.{n // 256}.{n % 256}" for n in range(5000)]
    lines += [f"{n} wrong x" for n in reversed(range(5000 - 1025, 5000))]
    expected = [(f"10.0.{n // 256}.{n % 256}",) for n in reversed(range(5000 - 1024, 5000))]
    assert find(CONNECTIONS, lines, "ip") == expected


def test_skipped_lines_stay_for_another_match(find):
    mapping = {"maxlines": 3, "failregex": r"^open (\d) <ADDR>$<SKIPLINES>^deny \1$"}
    lines = [f"open 1 {A}", f"open 2 {B}", "deny 1", "deny 2", "deny 2"]
    lines += [f"open 3 {A}", "noise", "noise", "deny 3"]
    assert find(mapping, lines, "line", "ip") == [(3, A), (4, B)]


@pytest.mark.parametrize(
    ("line", "count"),
    [
        (f"Mar  9 17:04:05 web app[1]: message repeated 4 times: [ bad login from {A}]", 4),
        (f"message repeated 2 times: [ bad login from {A}]", 2),
        (f"web app: message repeated {'9' * 30} times: [ bad login from {A}]", 1_000_000),
        (f"web app: user message repeated 9 times: [ bad login from {A}]", 1),
        (f"web app: user x: message repeated 9 times: [ bad login from {A}]", 1),
    ],
)
def test_only_syslogs_own_repeats_count(find, line, count):
    assert find({"failregex": "bad login from <ADDR>"}, [line], "count") == [(count,)]


def test_long_and_costly_lines_are_refused_and_stop_nothing(tmp_path):
    config = write_filters(
        tmp_path / "weir.yaml", j={"failregex": ["^(?:a+)+[bc] <ADDR>", r"x.*x.*x.*\d <ADDR>"]}
    )
    good = f"ab {A} "
    lines = ["a" * 60 + " b", "x" * 65535 + " ", good.ljust(65537), "y" * 3_000_000]
    lines += [good.ljust(65536), good]
    done = weir("-c", config, "jail", "test", "--jail", "j", "-", stdin=log_of(lines))
    assert [line.split(": ", 1)[1] for line in done.stderr.splitlines()] == [
        "-:1: refused, as too costly to match",
        "-:2: refused, as too costly to match",
        "-:3: refused, as too long",
        "-:4: refused, as too long",
    ]
    assert "Lines: 6 (2 matched, 0 noted, 0 ignored, 0 missed, 4 refused)" in done.stdout


@pytest.mark.parametrize(
    ("mapping", "complaint"),
    [
        ({}, "failregex"),
        ({"failregex": "nobody"}, "failregex names no offender"),
        ({"failregex": "a[ <HOST"}, "failregex is no regular expression: missing terminating ]"),
        (PLAIN | {"datepattern": "%Q"}, 'datepattern has the unknown directive "%Q"'),
        (PLAIN | {"logtimezone": "Europe/Paris"}, "must be a fixed zone"),
        (PLAIN | {"maxlines": 0}, "maxlines"),
        (PLAIN | {"prefregex": ["a", "b"]}, "must be a single expression"),
        (PLAIN | {"failregexp": "a"}, "failregexp"),
    ],
)
def test_a_wrong_filter_is_named(tmp_path, mapping, complaint):
    config = write_filters(tmp_path / "weir.yaml", j=mapping)
    done = weir("-c", config, "jail", "test", "--jail", "j", "-")
    assert done.returncode == 1
    assert "weir.yaml:1: " in done.stderr
    assert complaint in done.stderr


CLEAN = log_of([f"Mar  9 17:04:05 bad login from {A}", "other", f"bad login from {B}"])
TRY = ["jail", "test", "--regex", "^ ?bad login from <HOST>$"]


@pytest.mark.parametrize(
    "data",
    [CLEAN[:-1], CLEAN.replace(b"\n", b"\r\n"), b"\xef\xbb\xbf" + CLEAN, gzip.compress(CLEAN)],
    ids=["no last newline", "CR LF", "BOM", "gzip"],
)
def test_a_log_as_people_save_it(tmp_path, data):
    (tmp_path / "log").write_bytes(data)
    records = map(json.loads, weir(*TRY, "--json", tmp_path / "log").stdout.splitlines())
    assert [(x["line"], x["ip"], x["count"]) for x in records] == [(1, A, 1), (3, B, 1)]


@pytest.mark.parametrize(
    ("data", "complaint"),
    [(CLEAN.decode().encode("utf-16"), "UTF-16"), (gzip.compress(CLEAN)[:-12], "cut short")],
    ids=["UTF-16", "truncated"],
)
def test_an_unreadable_log_is_an_error(data, complaint):
    done = weir(*TRY, "-", stdin=data)
    assert done.returncode == 1
    assert complaint in done.stderr


def test_the_report_for_people():
    done = weir(*TRY, "--missed", "--now", NOW, "-", stdin=CLEAN.replace(b"other", b"\x1b[2J"))
    assert done.stdout.splitlines() == [
        f"line 1: 2031-03-09 17:04:05, {A}",
        "line 2 missed: ?[2J",
        f"line 3: no date, {B}",
        "       2 by failregex 1: ^ ?bad login from <HOST>$",
        "Lines: 3 (2 matched, 0 noted, 0 ignored, 1 missed, 0 refused)",
        "Failures: 2",
        "Matched with no date: 1 (see datepattern)",
    ]


def test_exit_status(tmp_path):
    assert weir(*TRY).returncode == weir("jail", "test", "-").returncode == 2
    assert weir(*TRY, tmp_path / "absent").returncode == weir(*TRY, tmp_path).returncode == 1
    assert weir("jail", "test", "--help").returncode == 0
