"""The reference of the settings has all that weir reads, and nothing else."""

import json
import re
import subprocess
from collections import defaultdict

import pytest

from lab import ROOT, WEIR

# A row's names, its default and its meaning.
ROW = re.compile(r"^\| (`[^|]+`) \| ([^|]+) \| ([^|]+) \|$", re.M)
RANGE = re.compile(r"; ([\d,]+) to ([\d,]+)$")
SETTINGS = {
    name: (default, meaning)
    for names, default, meaning in ROW.findall((ROOT / "docs/reference/settings.md").read_text())
    for name in re.findall(r"`(.*?)`", names)
}
# The least that a mapping needs to be valid, so that one setting can be tried in it.
NEEDS = {
    "fleet": {"redis": "localhost"},
    "host": {"scope": "commands", "alert-lfc": 1},
    "responses[]": {"executable": "/bin/true", "delay": "1ms"},
    "NAME": {"weirlog": "yes", "filter": {"failregex": "^x <ADDR>"}},
    "ACTION": {"command": "true"},
    "filter": {"failregex": "^x <ADDR>"},
    "suricata": {"sids": [1]},
    "LIST": {"url": "https://lists.example.org/drop.txt"},
}
UNKNOWN = "is not a setting"


def documented_keys():
    """The keys of each mapping, by its path."""
    keys = defaultdict(set)
    for name in SETTINGS:
        words = name.split(".")
        for depth, word in enumerate(words):
            keys[".".join(words[:depth])].add(word.removesuffix("[]"))
    return keys


def tables():
    """Each list of keys in the source: tables of fields, the sections, and the sources' keys."""
    for path in [*ROOT.glob("plugin/**/*.c"), *ROOT.glob("adapters/**/*.c")]:
        text = path.read_text()
        for body in re.findall(r"(?:weir_field \w+|\} sections)\[\] = \{(.*?)\};", text, re.S):
            yield path, set(re.findall(r'^\s*(?:\{|\w+\()"([\w-]+)"', body, re.M))
        for body in re.findall(
            r'\.(?:shared_keys = [^{;]*\{|key = (?="))(.*?)(?:\}|,$)', text, re.M
        ):
            yield path, set(re.findall(r'"([\w-]+)"', body))


@pytest.fixture
def check(tmp_path):
    def run(name, value):
        *parents, key = name.split(".")
        for parent in reversed(parents):
            value = NEEDS.get(parent, {}) | {key: value}
            value, key = ([value], parent[:-2]) if parent.endswith("[]") else (value, parent)
        # YAML reads JSON. The ban section gives the daemon something to run.
        config = tmp_path / "weir.yaml"
        config.write_text(json.dumps({"weir": {"ban": {"attach": "auto"}, key: value}}))
        done = subprocess.run(
            [WEIR, "-c", config, "run", "--check"], capture_output=True, text=True
        )
        return done.returncode, done.stderr

    return run


def test_each_key_in_the_source_is_documented_and_no_other():
    mappings, found = documented_keys(), list(tables())
    for path, keys in found:
        nearest = min(mappings.values(), key=lambda documented: len(keys - documented))
        assert keys, f"{path} has a table that this test cannot read"
        assert not keys - nearest, f"the reference lacks settings of {path}"
    in_source = set().union(*(keys for _, keys in found))
    assert set().union(*mappings.values()) - in_source == {"ACTION", "NAME", "LIST"}


def test_weir_knows_each_setting_at_its_documented_place(check):
    assert [name for name in SETTINGS if UNKNOWN in check(name, "1")[1]] == []
    for mapping in documented_keys().keys() - {"actions", "jails", "ban.lists"}:
        assert UNKNOWN in check(f"{mapping}.no-such-key".lstrip("."), "1")[1], mapping


def test_documented_defaults_are_valid(check):
    for name, (default, _) in SETTINGS.items():
        # A jail needs some source, and this is the one that NEEDS gives it.
        if (literal := re.fullmatch(r"`(.*)`", default)) and name != "jails.NAME.weirlog":
            assert check(name, literal[1]) == (0, ""), name


def test_documented_ranges_are_exact(check):
    ranges = {name: found for name, row in SETTINGS.items() if (found := RANGE.search(row[1]))}
    assert len(ranges) > 20
    for name, found in ranges.items():
        low, high = (int(number.replace(",", "")) for number in found.groups())
        statuses = [check(name, value)[0] for value in (low - 1, low, high, high + 1)]
        assert statuses == [1, 0, 0, 1], name
