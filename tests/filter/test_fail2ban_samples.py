"""Every annotated line that fail2ban ships, through the importer and the matcher."""

import json
import re
import shutil
import time
from dataclasses import dataclass, field
from ipaddress import ip_address

import pytest
from trial import failures, import_jails

from lab.fail2ban import Fail2ban

# The clock of fail2ban's own tests.
ZONE, NOW = "CET-01CEST-02,M3.5.0,M10.5.0", 1124013600
DIRECTIVE = re.compile(r"#+ ?(failJSON|fileOptions|filterOptions|addFILE):(.+)")


@dataclass
class Run:
    """The lines that one filter sees with one set of options."""

    name: str
    options: dict
    lines: list = field(default_factory=list)
    expected: list = field(default_factory=list)
    places: list = field(default_factory=list)


def holds(condition, name, options):
    return not condition or eval(condition, {"name": name, "opts": options})


def annotated_lines(logs, name):
    """Yields each line with its place, its annotation and the option sets that it is for."""
    files, common, variants = [name], {}, [{}]
    for file in files:
        annotation = None
        text = (logs / file).read_bytes().decode(errors="surrogateescape")
        for number, line in enumerate(text.split("\n"), 1):
            if annotation is None and (directive := DIRECTIVE.match(line)):
                kind, value = directive[1], json.loads(directive[2])
                if kind == "failJSON":
                    annotation = value
                elif kind == "addFILE":
                    files.append(value)
                elif kind == "fileOptions":
                    common = value
                else:
                    variants = [common | x for x in (value if isinstance(value, list) else [value])]
            elif annotation is not None or (line.strip() and not line.startswith("#")):
                yield (file, number, annotation is not None), line, annotation or {}, variants
                annotation = None


def runs_of(logs, name):
    runs = {}
    for place, line, annotation, variants in annotated_lines(logs, name):
        for variant in variants:
            conditions = variant.get("test.condition"), annotation.get("constraint")
            if all(holds(condition, name, variant) for condition in conditions):
                options = {k: v for k, v in variant.items() if not k.startswith("test.")}
                run = runs.setdefault(str(options), Run(name, options))
                text = variant.get("test.prefix-line", "") + line
                run.lines.append(text.encode(errors="surrogateescape"))
                run.expected.append(annotation)
                run.places.append(place)
    return list(runs.values())


def settings_for(release, folder):
    shutil.copytree(release.etc / "filter.d", folder / "filter.d")
    for extra in (release.package / "tests/config/filter.d").glob("zzz-*.conf"):
        text = re.sub(r"(?m)^before *=.*/", "before = ", extra.read_text())
        (folder / "filter.d" / extra.name).write_text(text)
    logs = release.package / "tests/files/logs"
    names = [
        x.name for x in sorted(logs.iterdir()) if (folder / f"filter.d/{x.name}.conf").exists()
    ]
    runs = [run for name in names for run in runs_of(logs, name)]
    # By its own name, recidive would become a preset that has no filter.
    shutil.copy(folder / "filter.d/recidive.conf", folder / "filter.d/bans.conf")
    with (folder / "jail.conf").open("w") as jails:
        print("[DEFAULT]\nenabled = true\nlogpath = /var/log/x\naction = route", file=jails)
        for index, run in enumerate(runs):
            options = ",".join(f"{key}={value}" for key, value in run.options.items())
            name = "bans" if run.name == "recidive" else run.name
            print(f"[j{index}]\nfilter = {name}[{options}]", file=jails)
    return runs


def canonical(host):
    try:
        return str(ip_address(host))
    except ValueError:
        return host


def differences(run, expected, found):
    if bool(found) != expected.get("match", False):
        yield "match"
    if not found:
        return
    if "host" in expected and canonical(expected["host"]) != (found["ip"] or found["host"]):
        yield "host"
    if expected.get("user") and expected["user"] != found.get("user"):
        yield "user"
    if expected.get("time") and run.options.get("logtype") != "journal":
        local = time.strptime(expected["time"].partition(".")[0], "%Y-%m-%dT%H:%M:%S")
        if time.mktime(local) != found["time"]:
            yield "time"


@pytest.fixture
def _fail2bans_zone():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", ZONE)
        time.tzset()
        yield
    time.tzset()


@pytest.mark.usefixtures("_fail2bans_zone")
@pytest.mark.parametrize("debian", [12, 13])
def test_every_sample_gives_fail2bans_answer(debian, tmp_path):
    release = Fail2ban(debian)
    runs = settings_for(release, tmp_path / "etc")
    config, report = import_jails(tmp_path / "etc")
    assert [entry["kind"] for entry in report] == ["done"]

    wrong = []
    for index, run in enumerate(runs):
        options = ["--no-dates"] * (run.options.get("logtype") == "journal")
        results = failures(config, f"j{index}", run.lines, *options, now=NOW, zone=ZONE)
        by_line = {result["line"]: result for result in results}
        for number, (expected, place) in enumerate(zip(run.expected, run.places, strict=True), 1):
            if fields := list(differences(run, expected, by_line.get(number))):
                wrong.append(f"{place} {run.options} {fields}: {expected} {by_line.get(number)}")
    assert not wrong, "\n".join(wrong)

    logs = release.package / "tests/files/logs"
    annotations = sum(
        bool(re.match(rb"#+ ?failJSON:", line))
        for file in logs.rglob("*")
        if file.is_file()
        for line in file.read_bytes().split(b"\n")
    )
    assert len({place for run in runs for place in run.places if place[2]}) == annotations > 1000
