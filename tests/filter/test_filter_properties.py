"""Seeded comparisons with Python and with fail2ban, and hostile lines under the sanitizers."""

import json
import random
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest
import random_regex
from trial import failures, import_jails, write_filters

from lab.fail2ban import Fail2ban
from lab.node import SANITIZED

A = "192.0.2.1"
SEEDS = [1, *(pytest.param(seed, marks=pytest.mark.full) for seed in range(2, 12))]
DEFAULTS = "[DEFAULT]\nenabled = true\nlogpath = /var/log/x\naction = route\n"


def regex_cases(draw):
    """Few enough that each expression has a bit of the prefilter to itself."""
    patterns, lines, expected = [], [], []
    for number in range(60):
        body, sample = random_regex.sequence(draw, 2)
        flags = draw.choice(["", "", "", "(?i)", "(?a)", "(?u)"])
        end = draw.choice(["", "$", r"\Z", r"\n\Z"])
        patterns.append(f"{flags}^<IP4> {number}={body}{end}(?:)")
        oracle = re.compile(patterns[-1].replace("<IP4>", A))
        for _ in range(10):
            lines.append(f"{A} {number}={random_regex.spoiled(draw, sample())}")
            expected += [len(lines)] * bool(oracle.search(lines[-1] + "\n"))
    return patterns, lines, expected


@pytest.mark.filterwarnings("ignore:Possible nested set")
@pytest.mark.parametrize("seed", SEEDS)
def test_imported_expressions_match_as_in_python(tmp_path, seed):
    draw = random.Random(seed)
    jails = [regex_cases(draw) for _ in range(25)]
    (tmp_path / "etc").mkdir()
    with (tmp_path / "etc/jail.conf").open("w") as file:
        print(DEFAULTS + "datepattern = {NONE}", file=file)
        for index, (patterns, _, _) in enumerate(jails):
            print(f"[j{index}]\nfailregex =", *patterns, sep="\n  ", file=file)
    config, _ = import_jails(tmp_path / "etc", "--no-bans", "--strict")
    for index, (patterns, lines, expected) in enumerate(jails):
        found = [failure["line"] for failure in failures(config, f"j{index}", lines)]
        wrong = sorted(set(found) ^ set(expected))
        assert [(patterns[(n - 1) // 10], lines[n - 1], n in expected) for n in wrong] == []
        assert 100 < len(expected) < 500


@pytest.mark.parametrize("seed", SEEDS)
def test_bytes_are_decoded_as_in_python(tmp_path, seed):
    draw = random.Random(seed)
    alphabet = b"a\0\x7f\x80\x8f\x90\x9f\xa0\xbf\xc0\xc2\xdf\xe0\xed\xef\xf0\xf4\xf5\xff"
    users = [bytes(draw.choices(alphabet, k=draw.randint(1, 8))) for _ in range(5000)]
    config = write_filters(tmp_path / "weir.yaml", j={"failregex": "^<ADDR> <F-USER>.+</F-USER>$"})
    found = failures(config, "j", [f"{A} ".encode() + user for user in users], program=SANITIZED)
    assert [x["user"] for x in found] == [user.decode(errors="replace") for user in users]


@pytest.mark.parametrize("seed", SEEDS)
def test_dates_are_read_back(tmp_path, seed):
    forms = {
        "%Y-%m-%dT%H:%M:%S.{fraction:06}+0000": "{^LN-BEG}",
        "%a %b %e %H:%M:%S %Y": "{^LN-BEG}",
        "[%d/%b/%Y:%H:%M:%S -0000]": "{DEFAULT}",
        "%b %d, %Y %I:%M:%S %p": "{DEFAULT}",
        "%y%m%d %H:%M:%S": "^{DATE}",
        "day %j of %Y, %H.%M.%S UTC": r"^day %j of %Y, %H\.%M\.%S %Z",
        "%A %d %B %y %X": "%A %d %B %y %X",
        "at={epoch}{fraction:06}": "at={LEPOCH}",
        "@4{epoch:015x}00000000": "TAI64N",
    }
    draw = random.Random(seed)
    for form, pattern in forms.items():
        times = [draw.randrange(10**9, 1_890_000_000) for _ in range(300)]
        times = [start + step for start in times for step in (0, 0, 1, 60)]
        stamps = [
            time.strftime(form, time.gmtime(t)).format(epoch=t, fraction=draw.randrange(10**6))
            for t in times
        ]
        mapping = {"failregex": "failure of <ADDR>", "datepattern": pattern}
        lines = [f"{stamp} failure of {A}" for stamp in stamps]
        found = failures(write_filters(tmp_path / "weir.yaml", j=mapping), "j", lines)
        assert [failure["time"] for failure in found] == times, form


def sample_lines(release, name):
    text = (release.package / "tests/files/logs" / name).read_bytes().decode(errors="replace")
    return [line.rstrip("\r") for line in text.split("\n") if line and not line.startswith("#")]


def import_filters(release, folder, calls):
    shutil.copytree(release.etc / "filter.d", folder / "filter.d")
    jails = (f"[j{index}]\nfilter = {call}\n" for index, call in enumerate(calls))
    (folder / "jail.conf").write_text(DEFAULTS + "".join(jails))
    return import_jails(folder, "--no-bans", "--strict")[0]


def jumbled(draw, samples):
    """Runs of sample lines, with a few process ids, so that connections meet in new ways."""
    lines = []
    while len(lines) < 1200:
        at = draw.randrange(len(samples))
        header = f"Aug 14 11:59:59 srv sshd[{draw.randrange(20)}]:"
        lines += [re.sub(r"^.*? sshd\[\d+\]:", header, x) for x in samples[at : at + 3]]
    return [line for line in lines if "sshd" not in line or line.startswith("Aug 14")]


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("debian", [12, 13])
def test_jumbled_lines_give_fail2bans_failures(tmp_path, debian, seed):
    release, draw = Fail2ban(debian), random.Random(seed)
    names = [("sshd", "normal"), ("sshd", "aggressive"), ("sendmail-reject", "extra")]
    names += [(name, "normal") for name in ("slapd", "mongodb-auth", "ejabberd-auth")]
    config = import_filters(release, tmp_path / "etc", [f"{n}[mode={m}]" for n, m in names])
    jobs = [(n, {"mode": m}, jumbled(draw, sample_lines(release, n))) for n, m in names]
    answers = subprocess.check_output(
        [sys.executable, "-B", Path(__file__).with_name("fail2ban_oracle.py"), release.etc],
        input=json.dumps(jobs).encode(),
        env={"PYTHONPATH": release.package.parent},
    )
    for index, (job, expected) in enumerate(zip(jobs, json.loads(answers), strict=True)):
        found = [[x["line"], x["host"]] for x in failures(config, f"j{index}", job[2])]
        assert found == expected, job[:2]
        assert len(found) > 20


def hostile(draw, line):
    pieces = [b"\0", b"\xff", b"\xe2\x82", b"\r", b" from 1.2.3.4", b"::", b"9" * 40, b"]", b"%n"]
    pieces += [b": message repeated 9 times: [", line]
    for _ in range(draw.randint(1, 3)):
        at = draw.randrange(len(line) + 1)
        insert = draw.choice(pieces) * (
            draw.choice([1, 1, 1, 2, 9]) if draw.random() < 0.995 else 999
        )
        line = line[:at] + insert + line[at + draw.choice([0, 0, 1, 9, 999]) :]
    return line


@pytest.mark.parametrize("seed", SEEDS)
def test_hostile_lines_under_the_sanitizers(tmp_path, seed):
    release, draw = Fail2ban(13), random.Random(seed)
    names = ["sshd", "slapd", "apache-auth", "nginx-botsearch", "guacamole", "selinux-ssh", "exim"]
    config = import_filters(release, tmp_path / "etc", names)
    for jail, name in [("sshd", "sshd"), *((f"j{n}", name) for n, name in enumerate(names))]:
        samples = [line.encode() for line in sample_lines(release, name)]
        lines = [hostile(draw, draw.choice(samples)) for _ in range(2000)]
        lines += [b"", b"]", b"\xff" * 65536, b"\xff" * 65536, b"message repeated ]", *samples]
        found = failures(config, jail, lines, program=SANITIZED)
        assert found[-1]["line"] > len(lines) - len(samples)
