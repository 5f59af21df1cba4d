"""What a daily import needs: downloads, choosing rules, and the site's own variables."""

import gzip
import re
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
from snort_lab import convert, convert_lines, weir_import
from snort_meaning import community
from test_snort_inputs import rule, tarball, write

from lab import CORPUS, WEIR
from lab.suricata import Suricata
from weir.snort import suricata_yaml

SECRET = "oinkcode=5ecre7"


@pytest.fixture
def server(tmp_path, monkeypatch):
    """Returns the URL of a path."""
    monkeypatch.setenv("no_proxy", "*")
    text = f"{rule(1)}\n{rule(2)}\n".encode()
    archive = tarball(tmp_path / "served", {"a/b.rules": text.decode()}).read_bytes()
    pages = {
        "/plain": (200, {}, text),
        "/rules.tar.gz": (200, {"Content-Length": len(archive)}, archive),
        "/moved": (302, {"Location": "/rules.tar.gz"}, b""),
        "/cut": (200, {"Content-Length": len(text)}, text[: len(text) // 2]),
        "/cut-chunks": (200, {"Transfer-Encoding": "chunked"}, b"%x\r\n%s\r\n" % (len(text), text)),
        "/cut.tar.gz": (200, {}, archive[:-30]),
        "/login": (200, {}, b"<html>Sign in</html>"),
        "/huge": (200, {"Content-Length": 1 << 40}, text),
        "/to-ftp": (302, {"Location": "ftp:///rules"}, b""),
        "/include": (200, {}, text + f"include {write(tmp_path / 'own.conf', rule(3))}".encode()),
    }

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            status, headers, body = pages.get(self.path.partition("?")[0], (403, {}, b""))
            self.send_response(status)
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)

    with HTTPServer(("127.0.0.1", 0), Handler) as httpd:
        threading.Thread(target=httpd.serve_forever, args=[0.01]).start()
        yield lambda path: f"http://127.0.0.1:{httpd.server_port}{path}?{SECRET}"
        httpd.shutdown()


@pytest.mark.parametrize("path", ["/plain", "/rules.tar.gz", "/moved", "/include"])
def test_a_download(server, tmp_path, path):
    result = convert(server(path), tmp_path / "out")
    assert result.rules == [rule(1), rule(2)]
    assert SECRET not in str(result.records)


@pytest.mark.parametrize(
    ("path", "error"),
    [
        ("/forbidden", "answers 403"),
        ("/cut", "did not come"),
        ("/cut-chunks", "IncompleteRead"),
        ("/cut.tar.gz", "is damaged"),
        ("/login", "no Snort rule"),
        ("/huge", "limit of 1024 MB"),
        ("/to-ftp", "redirects from http to ftp"),
        ("/a b", "malformed"),
    ],
)
def test_a_failed_download_keeps_the_last_rules(server, tmp_path, path, error):
    output = write(tmp_path / "out", "old")
    done = weir_import(write(tmp_path / "own.rules", rule(9)), server(path), "-o", output)

    assert (done.returncode, output.read_text()) == (1, "old\n")
    assert re.fullmatch(f"weir: .*{error}.*\n", done.stderr)
    assert SECRET not in done.stdout + done.stderr


def test_standard_input(tmp_path):
    command = [WEIR, "import", "snort", "-", "-o", tmp_path / "out"]
    subprocess.run(command, input=gzip.compress(rule(1).encode()), check=True)
    assert subprocess.run(command, input=b"", check=False).returncode == 1
    assert rule(1) in (tmp_path / "out").read_text()


def test_enable_conf_works_on_rules_that_stay_commented(tmp_path):
    lines = [rule(1), "# " + rule(2, 'content:"a"; resp:rst_all;'), "# " + rule(3)]
    result = convert_lines(tmp_path, "in", lines, "--keep-commented")
    assert result.rules == [rule(1)]
    assert [record["enabled"] for record in result.of_type("rule")] == [True, False, False]

    suricata = Suricata(8)
    command = [Path(sys.executable).with_name("suricata-update"), "--no-test", "--no-reload"]
    command += ["--url", write(tmp_path / "empty.rules", "").as_uri(), "-D", tmp_path / "data"]
    command += ["--suricata", suricata.program, "--enable-conf", write(tmp_path / "enable", "2")]
    command += ["--suricata-conf", suricata.configure(tmp_path / "etc", [], {})]
    command += ["-c", write(tmp_path / "update.yaml", f"local: [{result.path}]")]
    subprocess.run(command, check=True)
    merged = (tmp_path / "data/rules/suricata.rules").read_text().splitlines()
    assert {rule(1), rule(2), "# " + rule(3)} <= set(merged)


def test_a_policy_brings_the_flowbits_that_it_needs(tmp_path):
    lines = [
        "# " + rule(1, 'content:"a"; flowbits:isset,b; metadata:a b,policy balanced-ips drop;'),
        rule(2, 'content:"a"; metadata:policy security-ips drop;'),
        rule(3, 'msg:"policy balanced-ips drop"; content:"a";'),
        "# " + rule(4, 'content:"a"; flowbits:isset,c; flowbits:set,b;'),
        "# " + rule(5, 'content:"a"; flowbits:set,c; flowbits:noalert;'),
        rule(6, 'content:"a"; flowbits:set,d;'),
    ]
    result = convert_lines(tmp_path, "in", lines, "--policy", "balanced")
    found = [(re.search(r"sid:(\d)", line)[1], line.count("noalert")) for line in result.rules]
    assert found == [("1", 0), ("4", 1), ("5", 1)]
    assert (
        "connectivity-ips" in convert_lines(tmp_path, "in", lines, "--policy=connectivity").stderr
    )
    assert convert_lines(tmp_path, "in", lines, "--policy=balanced", "--commented").status == 2


def test_rules_that_et_open_has(tmp_path):
    def labelled(sid, msg, content, more=""):
        return rule(sid, f'msg:"{msg}"; content:"{content}";{more}')

    et_open = write(
        tmp_path / "et.rules",
        labelled(2100001, "GPL FTP one", "changed"),
        labelled(2100002, "GPL FTP renamed", "TWO"),
        labelled(2100003, "GPL CHAT another rule", "other"),
        "#" + labelled(2100004, "GPL FTP four", "four"),
        labelled(2100005, "GPL FTP five", "five"),
    )
    names = enumerate(["one", "two", "three", "four"], 1)
    lines = [labelled(sid, f"PROTOCOL-FTP {name}", name) for sid, name in names]
    lines.append(labelled(5, "PROTOCOL-FTP five", "five", " flowbits:set,a;"))
    told = convert_lines(tmp_path, "a", lines, "--et-open", et_open)
    skipped = convert_lines(
        tmp_path, "b", lines, "--et-open", et_open, "--skip-et-open", "--strict"
    )

    assert told.rules == lines
    twins = [record.get("et_open") for record in told.of_type("rule")]
    assert twins == [2100001, 2100002, None, None, 2100005]
    assert (skipped.rules, skipped.summary["in_et_open"]) == (lines[2:], 2)


@pytest.mark.skipif(not CORPUS.exists(), reason=f"there is no corpus at {CORPUS}")
def test_the_community_rules_beside_et_open(tmp_path):
    options = ["--keep-commented", "--et-open", CORPUS / "rules/et-open.rules"]
    records = convert(community(3), tmp_path / "out", *options).by_sid
    assert 500 < sum("et_open" in record for record in records.values()) < 560
    # ET has given sid 2100233 to a rule on chat.
    assert "et_open" not in records[233]


SITES = {
    "a list": ("include:\n  - a.yaml  # ours\n  - 'sub/b.yaml'", "A B"),
    "a flat list": ("include:\n- a.yaml\n- sub/b.yaml\nother: 1", "A B"),
    "brackets": ('include: [a.yaml, "sub/b.yaml"]', "A B"),
    "dotted names add": ("include: sub/b.yaml", "OLD B"),
    "a section replaces": ("include: a.yaml", "A"),
    "nested": ("include: sub/nested.yaml", "A"),
    "a tag": ("vars:\n  address-groups: !include groups.yaml", "C lower"),
    "inside a section": ("vars:\n  address-groups:\n    include: groups.yaml", "C lower"),
    "braces": ('vars:\n  port-groups: {D: "[1,2]", E: 3}', "D E"),
}


@pytest.mark.parametrize("form", SITES)
def test_included_variables_are_those_that_suricata_sees(tmp_path, form):
    def yaml(name, text):
        return write(tmp_path / name, "%YAML 1.1", "---", text)

    text, names = SITES[form]
    yaml("a.yaml", 'vars:\n  address-groups:\n    A: "[10.0.0.1, 10.0.0.2]" # two')
    yaml("sub/b.yaml", "vars.port-groups.B: 81")
    yaml("sub/nested.yaml", "include: a.yaml")
    yaml("groups.yaml", "C: '!$lower'\nlower: 10.0.0.3")
    config = yaml("s.yaml", f"vars:\n  address-groups:\n    OLD: any\n{text}")
    dump = subprocess.check_output([Suricata(8).program, "-c", config, "--dump-config"], text=True)

    found = suricata_yaml.variables(config)
    assert found == dict(re.findall(r"^vars\.[\w-]+\.(\w+) = (.*)", dump, re.M))
    assert set(found) == set(names.split())


def test_pasted_variables_leave_the_others_in_place(suricata, tmp_path):
    def variables(config):
        dump = subprocess.check_output([suricata.program, "-c", config, "--dump-config"], text=True)
        return dict(re.findall(r"^vars\.[\w-]+\.(\w+) = (.*)", dump, re.M))

    source = write(
        tmp_path / "in.rules", rule(1, head="alert udp $SIP_SERVERS any -> any $SIP_PORTS")
    )
    stock = suricata.etc / "suricata.yaml"
    text = re.sub(r"(?m)^ +SIP_(PORTS|SERVERS):.*", "", stock.read_text())
    config = write(tmp_path / "s.yaml", text)
    before = variables(config)
    report = weir_import(source, "-o", tmp_path / "out", "-c", config).stdout
    lines = report.partition("lacks these variables")[2].partition("\n\n")[0].splitlines()[1:]

    after = variables(write(config, text, *lines))
    assert after.items() >= before.items()
    assert after.keys() - before.keys() == {"SIP_SERVERS", "SIP_PORTS"}
    assert "lacks" not in weir_import(source, "-o", tmp_path / "out", "-c", config).stdout


def test_an_include_that_is_missing_or_circular(tmp_path):
    source = write(tmp_path / "in.rules", rule(1))
    for name, error in (("gone.yaml", "cannot read"), ("s.yaml", "circle")):
        config = write(tmp_path / "s.yaml", f"include: {name}")
        assert error in convert(source, tmp_path / "out", "-c", config).stderr


def test_a_message_keeps_joiners_and_wide_spaces(tmp_path):
    line = rule(
        1, 'msg:"\U0001f469\u200d\U0001f4bb a\u200cb\u3000c\u00a0d \U0001fae9"; content:"a";'
    )
    assert convert_lines(tmp_path, "in", [line]).rules == [line]
