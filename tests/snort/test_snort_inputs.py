"""The command: what it reads, what it reports and what it writes."""

import gzip
import io
import os
import re
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest
import snort_lab
from snort_lab import convert, convert_lines, differences, weir_import

from lab import ROOT, WEIR
from lab.suricata import Suricata
from weir.snort import needs, suricata_yaml
from weir.snort.differences import Difference

pytestmark = pytest.mark.once
HEAD = "alert tcp $EXTERNAL_NET any -> $HOME_NET 80"
SAMPLES = {
    2: f"""# Rules of the café
{HEAD} (msg:"café \\"#1\\"\\; ok"; flow:to_server; content:"a # b"; nocase; http_uri; \
reference:url,a.test/#top; metadata:policy x drop, ruleset own; sid:1; rev:2;)
# {HEAD} (msg:"off"; content:"off"; depth:3; sid:2;)
{HEAD} (msg:"last"; content:"/*"; http_uri; content:"b"; sid:3;)
""",
    3: f"""# Rules of the café
{HEAD} ( msg:"café \\"#1\\"\\; ok"; flow:to_server; http_uri; content:"a # b",nocase; \
reference:url,a.test/#top; metadata:policy x drop,ruleset own; sid:1; rev:2; )
# {HEAD} ( msg:"off"; content:"off",depth 3; sid:2; )
{HEAD} ( msg:"last"; http_uri; content:"/*"; pkt_data; content:"b"; sid:3; )
""",
}
CONVERTED = [
    f'{HEAD} (msg:"café \\"#1\\"\\; ok"; flow:to_server; http.uri; url_decode; content:"a # b"; '
    "nocase; reference:url,a.test/#top; metadata:policy x drop, ruleset own; sid:1; rev:2;)",
    f'{HEAD} (msg:"off"; content:"off"; depth:3; sid:2;)',
    f'{HEAD} (msg:"last"; flow:to_server; content:"b"; http.uri; content:"/*"; sid:3;)',
]


def between_options(text, separator):
    def spread(line):
        mark = "#" if line.startswith("#") else ""
        return re.sub(r"(?<!\\); ", ";" + separator.replace("\n", "\n" + mark), line)

    return "\n".join(map(spread, text.split("\n")))


SAVED = {
    "clean": str.encode,
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "bom": lambda text: text.partition("\n")[2].encode("utf-8-sig"),
    "latin-1": lambda text: text.encode("latin-1"),
    "utf-16": lambda text: text.encode("utf-16"),
    "no last newline": lambda text: text.rstrip().encode(),
    "continued": lambda text: between_options(text, " \\\n    ").encode(),
    "continued with crlf": lambda text: between_options(text, "\\ \n")
    .replace("\n", "\r\n")
    .encode(),
    "several lines": lambda text: between_options(text, "\n\t")
    .replace(" (", "\n(")
    .encode()
    .replace(b'\n(msg:"off', b'(msg:"off')
    .replace(b'\n( msg:"off', b'(msg:"off'),
    "comments inside": lambda text: between_options(text, " /* a; ) */ # (b)\n  ").encode(),
    "spacing": lambda text: re.sub(r"\b(msg|content|sid|flow|depth):", r" \1 :\t", text)
    .replace("alert tcp", "\t alert\ttcp  ")
    .replace(" -> ", "->")
    .replace(")\n", ")  \n\n")
    .encode(),
    "gzip": lambda text: gzip.compress(text.encode()),
}


def rule(sid, options='content:"a";', head=HEAD):
    return f"{head} ({options} sid:{sid};)"


def write(path, *lines):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("\n".join(lines) + "\n")
    return path


def tarball(path, members, mode="w:gz"):
    with tarfile.open(path, mode) as archive:
        for name, text in members.items():
            info = tarfile.TarInfo(name)
            info.size = len(text)
            archive.addfile(info, io.BytesIO(text.encode()))
    return path


def definitions(result):
    return {need["definition"]: need["why"] for need in result.of_type("need")}


@pytest.mark.parametrize("dialect", SAMPLES)
@pytest.mark.parametrize("form", SAVED)
def test_files_as_people_save_them(tmp_path, dialect, form):
    source = tmp_path / "in.rules"
    source.write_bytes(SAVED[form](SAMPLES[dialect]))
    result = convert(source, tmp_path / "out", "--commented")

    assert result.rules == CONVERTED
    assert result.of_type("problem") == []
    assert {record["dialect"] for record in result.of_type("rule")} == {dialect}


def test_a_content_keeps_the_bytes_of_the_file(tmp_path):
    source = tmp_path / "in.rules"
    source.write_bytes(rule(1, 'content:"é"; pcre:"/é/";').encode("latin-1"))
    assert 'content:"|E9|"; pcre:"/\\xe9/";' in convert(source, tmp_path / "out").rules[0]


def test_a_message_with_quotes(tmp_path):
    lines = [rule(1, r'msg:"say \"hi\" now"; content:"a";'), rule(2, 'msg:"a "b" c"; content:"a";')]
    expected = [lines[0], lines[1].replace('"b"', r"\"b\"")]
    assert convert_lines(tmp_path, "in", lines).rules == expected


def test_the_manual_lists_every_difference():
    manual = (ROOT / "docs/reference/snort-conversions.md").read_text()
    assert [each.label for each in Difference if f"| `{each.label}` |" not in manual] == []


def test_commented_rules_are_counted_and_converted_on_request(tmp_path):
    lines = [rule(1), "#" + rule(2), "/*", rule(3), "*/", "#begin", rule(4), "#end"]
    lines += [
        rule(5, 'content:"a"; enable:no;'),
        "# alert users when the disk is full",
        "## " + rule(1),
    ]
    usual, everything = (
        convert_lines(tmp_path, "a", lines),
        convert_lines(tmp_path, "b", lines, "--commented"),
    )

    assert usual.rules == [rule(1)]
    assert usual.summary["commented"] == 5
    assert everything.rules == [rule(sid) for sid in range(1, 6)]


BAD = {
    'content:"a"; sd_pattern:"credit_card";': "sd_pattern: Suricata has nothing like it",
    'content:"|4g|";': "content: '|4g|' is not hexadecimal",
    'content:"|41";': "content: a | is not closed",
    'content:"open;': "content: a string in quotes is missing",
    'content:"a" content:"b";': "follows the string",
    'msg:"a" content:"b";': "msg: a quote or semicolon is missing",
    'reference:url,a.test content:"b";': "reference: a semicolon is missing",
    'content:"abc"; depth:2;': "depth 2 is less than the content's 3 bytes",
    'content:"a"; depth:5; distance:1;': "do not go with",
    "nocase;": "nocase: no content comes before it",
    'pcre:"/(/";': "pcre: missing closing parenthesis",
    'pcre:"/a/Z";': "pcre: Snort has no flag 'Z'",
    'content:"a"; within:n;': "the variable 'n' is not set",
    'byte_extract:1,0,n; content:"a"; depth:n; http_uri;': "in the same buffer",
    'flow:to_client; content:"a"; http_uri;': "a request and a response",
    'content:"abcd"; dsize:3;': "can never match",
    "ttl:<=255;": "ttl: Suricata takes no test that every value passes",
    "asn1:absolute_offset 65536;": "asn1: 65536",
    'flags:S; content:"a"; http_uri;': "cannot test flags",
    "flowbits:setx,a,b;": "flowbits: Suricata has no 'setx'",
    "gid:3;": "shared object",
    f'content:"{"a" * 9000}";': "no rule of more than 8190 bytes",
    f'content:"{"a" * 70000}";': "longer than the limit",
}
BAD_LINES = {
    f'{HEAD} (content:"a"; sid:900;': "closing parenthesis",
    f'{HEAD} (content:"a";)': "no sid",
    "alert ( gid:116; sid:901; )": "inspectors",
    rule(902, head="alert tcp 10.0.0.256 any -> any any"): "'10.0.0.256' is no address",
    rule(903, head="alert tcp any any -> any [80,70000]"): "'70000' is no port",
    rule(904, head="alert tcp any any <- any any"): "the header is not",
    rule(905, head="redalert tcp any any -> any any"): "no action like 'redalert'",
    rule(906, head="alert gopher"): "does not know the protocol",
    rule(907, "ip_proto:2; byte_test:1,>,1,0;", "alert ip any any -> any any"): "IP protocol 2",
    rule(908, "ip_proto:!1; icmp_id:>5;", "alert ip any any -> any any"): "rules out icmp",
}


def test_a_bad_rule_is_named_and_does_not_stop_the_rest(tmp_path):
    bad = {
        rule(100 + at, options): why for at, (options, why) in enumerate(BAD.items())
    } | BAD_LINES
    lines = [line for sid, text in enumerate(bad, 1) for line in (text, rule(sid))]
    result = convert_lines(tmp_path, "in", lines)

    assert result.status == 0
    assert result.rules == lines[1::2]
    for at, (record, why) in enumerate(zip(result.of_type("rule")[::2], bad.values(), strict=True)):
        assert (record["file"], record["line"]) == (str(tmp_path / "in.snort"), 2 * at + 1)
        assert record["status"] == "left-out"
        assert why in record["reason"]


def test_the_report_for_people(tmp_path):
    source = write(
        tmp_path / "in.rules",
        rule(1, 'content:"a"; resp:rst_all;', "log udp any any -> $SIP_SERVERS $MY_PORTS"),
        rule(2, "cvs:invalid-entry;"),
        "stray \033[2J words",
        "/* never closed",
    )
    done = weir_import(source, "-o", tmp_path / "out")

    assert f"{source}:1: sid 1: resp" in done.stdout
    assert f"{source}:2: sid 2: cvs: Suricata has nothing like it" in done.stdout
    assert f"{source}:3: not a rule" in done.stdout
    assert f"{source}:4: the comment never ends" in done.stdout
    assert '\nvars.address-groups.SIP_SERVERS: "$HOME_NET"\n' in done.stdout
    assert 'vars.port-groups.MY_PORTS: "any"  # a guess' in done.stdout
    assert done.stdout.endswith("2 rules: 0 converted exactly, 1 with a difference, 1 left out\n")
    assert "\033" not in done.stdout
    assert "# Differs from Snort: action effect\nalert udp" in (tmp_path / "out").read_text()


def test_actions_and_effects(tmp_path, suricata):
    tail = "tcp any any -> any any"
    lines = [
        rule(at, head=f"{action} {tail}") for at, action in enumerate(("block", "sdrop", "pass"), 1)
    ]
    lines += [rule(4, 'content:"a"; replace:"b"; tag:host_dst,seconds 3;', f"rewrite {tail}")]
    lines += [
        rule(5, "flowbits:isset,a&b; flowbits:set,c&d,group; tag:session,5,packets; target:dst_ip;")
    ]
    result = convert_lines(tmp_path, "in", lines)

    assert result.rules == [
        rule(1, head=f"drop {tail}"),
        rule(2, 'content:"a"; noalert;', f"drop {tail}"),
        rule(3, head=f"pass {tail}"),
        rule(4, 'content:"a"; replace:"b"; tag:host,3,seconds,dst;', f"alert {tail}"),
        rule(
            5,
            "dsize:<65535; flowbits:isset,a; flowbits:isset,b; flowbits:set,c; flowbits:set,d; "
            "tag:session,5,packets; target:dest_ip;",
        ),
    ]
    assert differences(result.by_sid[3]) == {"pass"}
    assert snort_lab.Run(suricata, tmp_path / "run", [result.path]).loaded == 5


def test_a_flowbit_that_was_lost_is_stated(tmp_path):
    lines = [rule(1, "cvs:x; flowbits:set,a; flowbits:set,b;"), rule(2, "flowbits:set,b;")]
    result = convert_lines(
        tmp_path, "in", [*lines, rule(3, "flowbits:isset,a;"), rule(4, "flowbits:isset,b;")]
    )
    assert [differences(result.by_sid[sid]) for sid in (3, 4)] == [{"flowbit"}, set()]


def test_clashing_sids(tmp_path):
    lines = [rule(1, "rev:1;"), rule(1, "rev:3;"), rule(1, "rev:3; ttl:1;"), rule(1, "gid:2000;")]
    result = convert_lines(tmp_path, "in", [*lines, "# " + rule(1, "rev:9;")], "--commented")

    assert result.rules == [lines[at].replace("(", "(dsize:<65535; ") for at in (1, 3)]
    reason = f"the sid clashes with rev 3 at {tmp_path}/in.snort:2, which is kept"
    assert [record.get("reason") for record in result.of_type("rule")] == [
        reason,
        None,
        reason,
        None,
        reason,
    ]


def test_the_dialect_of_a_rule_that_has_two_meanings(tmp_path):
    both = rule(1, 'content:"a"; http_uri; content:"b";')
    as_2, as_3 = 'content:"b"; http.uri; content:"a";', 'content:"a"; http.uri; content:"b";'
    alone = convert_lines(tmp_path, "alone", [both])

    assert as_2 in alone.rules[0]
    assert differences(alone.by_sid[1]) == {"dialect"}
    assert as_3 in convert_lines(tmp_path, "told", [both], "--dialect", 3).rules[0]
    write(tmp_path / "mixed/a.rules", both, rule(2, 'content:"c",nocase;'))
    write(
        tmp_path / "mixed/b.rules", both.replace("sid:1", "sid:3"), rule(4, 'content:"c"; nocase;')
    )
    mixed = convert(tmp_path / "mixed", tmp_path / "out")
    assert [record["dialect"] for record in mixed.of_type("rule")] == [3, 3, 2, 2]
    assert mixed.summary["exact"] == 4


def test_a_directory_that_holds_the_output(tmp_path):
    write(tmp_path / "a.rules", rule(1), "include deep/b.rules")
    write(tmp_path / "deep/b.rules", rule(2), "include ../a.rules")
    write(tmp_path / "notes.txt", rule(3))
    for _ in range(2):
        result = convert(tmp_path, tmp_path / "out.rules")
        assert result.rules == [rule(1), rule(2)]
        assert result.summary["rules"] == 2


@pytest.mark.parametrize("mode", ["w", "w:gz", "w:xz", "w:bz2"])
def test_a_tarball(tmp_path, mode):
    members = {
        "r/b.rules": "\n" + rule(2),
        "../a.rules": rule(1),
        "r/._b.rules": "\0\0\0",
        "r/sid-msg.map": "1",
    }
    path = tarball(tmp_path / "rules.tgz", members, mode)
    result = convert(path, tmp_path / "out")

    assert result.rules == [rule(1), rule(2)]
    assert (result.by_sid[2]["file"], result.by_sid[2]["line"]) == (f"{path}/r/b.rules", 2)
    assert sorted(os.listdir(tmp_path)) == ["out", "rules.tgz"]


def damaged_tarball(path):
    members = {
        f"{sid}.rules": rule(sid, f'content:"{os.urandom(2000).hex()}";') for sid in range(1, 40)
    }
    data = tarball(path, members).read_bytes()
    path.write_bytes(data[: len(data) // 2])


def huge_file(path):
    with path.open("wb") as file:
        file.truncate(600 << 20)


@pytest.mark.parametrize(
    ("make", "error"),
    [
        (lambda path: None, "No such file"),
        (Path.touch, "no Snort rule was found"),
        (Path.mkdir, "no Snort rule was found"),
        (lambda path: write(path, "# " + rule(1)), "no rule was converted"),
        (lambda path: path.write_bytes(b"\x7fELF\0\0\0\0" * 99), "is not a text file"),
        (damaged_tarball, "is damaged"),
        (huge_file, "limit of 512 MB"),
    ],
)
def test_input_that_is_refused_leaves_the_old_output(tmp_path, make, error):
    make(tmp_path / "in")
    output = write(tmp_path / "out", "old")
    result = convert(tmp_path / "in", output)

    assert (result.status, output.read_text()) == (1, "old\n")
    assert re.fullmatch(f"weir: .*{error}.*\n", result.stderr)


def test_usage_and_strictness(tmp_path):
    source = write(tmp_path / "in.rules", rule(1), rule(2, "cvs:x;"))
    assert weir_import("--help").returncode == 0
    assert weir_import(source).returncode == 2
    assert "is part of the input" in convert(source, source).stderr
    assert "cannot write" in convert(source, tmp_path / "no/such").stderr
    assert convert(source, tmp_path / "out", "--strict").status == 1
    assert os.listdir(tmp_path) == ["in.rules"]


OWN = rule(
    1,
    'content:"a"; classtype:own; reference:wiki,1;',
    "alert tcp $CAMS any -> $HOME_NET $CAM_PORTS",
)
SNORT_CONF = """
ipvar HOME_NET [10.1.0.0/16, 10.2.0.0/16]
ipvar ROOF 10.1.9.0/24
ipvar CAMS [$ROOF,!10.1.9.1]
portvar CAM_PORTS [554,8000:8010]
portvar UNUSED 1
var RULE_PATH ../rules
preprocessor http_inspect_server: server default \\
    ports { 80 }
config classification: own,Our own,1
config reference: wiki http://wiki.test/
include $RULE_PATH/own.rules
include $RULE_PATH/gone.rules
# include $RULE_PATH/off.rules
event_filter gen_id 1, sig_id 1, type limit, track by_src, count 1, seconds 60
suppress gen_id 1, sig_id 2, track by_src, ip [10.0.0.1,10.0.0.2]
"""
SNORT_LUA = """
HOME_NET = [[ 10.1.0.0/16
  10.2.0.0/16 ]] -- ours
include 'snort_defaults.lua'
--[[ HOME_NET = 'any' ]]
if os.getenv('X') then print("CAMS = 1") end
classifications = { { name = 'own', priority = 1, text = 'Our own' } }
references = { { name = 'wiki', url = 'http://wiki.test/' } }
event_filter = { { gid = 1, sid = 1, type = 'limit', track = 'by_src', count = 1, seconds = 60 } }
suppress = { { gid = 1, sid = 2, track = 'by_src', ip = '10.0.0.1 10.0.0.2' } }
ips = { variables = default_variables, include = RULE_PATH .. "/own.rules",
  rules = [[
    include $RULE_PATH/gone.rules
]] }
"""
SNORT_DEFAULTS = """
RULE_PATH = '../rules'
ROOF = '10.1.9.0/24'
default_variables = {
  nets = { HOME_NET = HOME_NET, ROOF = ROOF, CAMS = '$ROOF !10.1.9.1' },
  ports = { CAM_PORTS = '554' .. ' 8000:8010' }, paths = { RULE_PATH = RULE_PATH },
}
"""


@pytest.mark.parametrize(
    ("name", "text"), [("snort.conf", SNORT_CONF), ("snort.lua", SNORT_LUA)], ids=["conf", "lua"]
)
def test_snorts_configuration(tmp_path, suricata, name, text):
    config = write(tmp_path / "etc" / name, text)
    write(tmp_path / "etc/snort_defaults.lua", SNORT_DEFAULTS)
    write(tmp_path / "rules/own.rules", OWN)
    write(tmp_path / "rules/off.rules", rule(9))
    result = convert(config, tmp_path / "out")

    threshold = "threshold:type limit, track by_src, count 1, seconds 60; classtype"
    assert result.rules == [OWN.replace("classtype", threshold).replace(";)", "; priority:1;)")]
    assert definitions(result) == {
        'CAMS: "[$ROOF,!10.1.9.1]"': "missing",
        'ROOF: "10.1.9.0/24"': "missing",
        'HOME_NET: "[10.1.0.0/16,10.2.0.0/16]"': "other",
        'CAM_PORTS: "[554,8000:8010]"': "missing",
        "config classification: own,Our own,1": "missing",
        "config reference: wiki http://wiki.test/": "missing",
        "suppress gen_id 1, sig_id 2, track by_src, ip [10.0.0.1,10.0.0.2]": "missing",
    }
    [problem] = result.of_type("problem")
    assert (problem["line"], "gone.rules" in problem["reason"]) == (13, True)
    beside = convert(write(tmp_path / "more.rules", rule(2)), tmp_path / "more", "--conf", config)
    assert beside.by_sid.keys() == {1, 2}

    assert (
        snort_lab.Run(suricata, tmp_path / "run", [result.path], settings=result.variables).loaded
        == 1
    )


def test_variables_of_the_users_suricata(tmp_path):
    yaml = write(
        tmp_path / "s.yaml",
        "vars:",
        "  address-groups:",
        '    CAMS: "10.0.0.1"  # ours',
        "    HOME_NET: any",
    )
    source = write(tmp_path / "in.rules", rule(1, head="alert tcp $CAMS any -> $SQL_SERVERS any"))
    command = [WEIR, "-c", yaml, "import", "snort", source, "-o", tmp_path / "out"]
    report = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert re.findall(r"^vars\.[\w-]+\.(\w+):", report, re.MULTILINE) == ["SQL_SERVERS"]


def test_what_suricata_comes_with_is_known(suricata):
    def names(file):
        return set(
            re.findall(
                r"^config \w+: *([\w-]+)", (suricata.etc / file).read_text().lower(), re.MULTILINE
            )
        )

    defined = suricata_yaml.variables(suricata.etc / "suricata.yaml")
    assert needs.VARIABLES.items() <= defined.items()
    assert names("classification.config") >= needs.CLASSES
    assert names("reference.config") >= needs.SYSTEMS


def test_a_local_source_for_suricata_update(tmp_path):
    suricata = Suricata(8)
    lines = [
        *SAMPLES[3].splitlines(),
        rule(4, 'http_header:field x; content:"a"; pcre:"/;/"; service:http;'),
    ]
    result = convert_lines(tmp_path, "local", lines, "--commented")
    config = suricata.configure(tmp_path / "etc", [], {})
    # A source of our own keeps it from fetching ET Open.
    empty = write(tmp_path / "empty.rules", "")
    command = [Path(sys.executable).with_name("suricata-update"), "--local", result.path]
    command += ["--url", empty.as_uri(), "--no-reload", "-D", tmp_path / "data"]
    command += [
        "--suricata",
        suricata.program,
        "--suricata-conf",
        config,
        "-c",
        write(tmp_path / "update.yaml", "{}"),
    ]
    done = subprocess.run(command, capture_output=True, text=True, check=False)

    assert done.returncode == 0, done.stdout + done.stderr
    assert "Testing with suricata -T" in done.stdout + done.stderr
    merged = (tmp_path / "data/rules/suricata.rules").read_text().splitlines()
    assert set(result.rules) <= set(merged)
    assert len(result.rules) == 4


def test_a_reference_that_ends_a_line_with_a_parenthesis_does_not_end_the_rule(tmp_path):
    link = "reference:url,a.test/Worm_(computing);"
    lines = [f"{HEAD} ( sid:1;", link, 'content:"b"; )', rule(2) + ";"]
    result = convert_lines(tmp_path, "in", lines)
    assert result.rules == [f'{HEAD} (content:"b"; sid:1; {link})', rule(2)]
    assert result.of_type("problem") == []


def test_a_missing_comma_or_semicolon_drops_no_condition(tmp_path):
    faulty = [
        'content:"a",nocase depth 5;',
        "byte_test:1,=,1,0,string hex;",
        "byte_jump:2,0,relative little;",
        "byte_jump:2,0,align from_end;",
        'rem:"x" content:"b";',
    ]
    result = convert_lines(tmp_path, "in", [rule(1 + at, text) for at, text in enumerate(faulty)])
    reasons = [record["reason"] for record in result.of_type("rule")]
    assert ["is missing" in reason for reason in reasons] == [True] * len(faulty)


def test_what_turns_a_rule_off_is_heeded_or_reported(tmp_path):
    write(tmp_path / "a.rules", rule(1), f'{HEAD} ( content:"a"; sid:2; enable:no )')
    script = "ips = { include = 'a.rules', states = [[ alert ( gid:1; sid:1; enable:no; ) ]] }"
    write(tmp_path / "snort.lua", script, "rate_filter = { { gid = 1, sid = 1 } }")
    result = convert(tmp_path / "snort.lua", tmp_path / "out")
    assert result.rules == [rule(1)]
    problems = [record["reason"] for record in result.of_type("problem")]
    assert problems == ["ips.states is not converted", "rate_filter is not converted"]


def test_a_compressed_file_in_a_directory(tmp_path):
    write(tmp_path / "a.rules", rule(1))
    (tmp_path / "b.rules.gz").write_bytes(gzip.compress(rule(2).encode()))
    assert convert(tmp_path, tmp_path / "out").rules == [rule(1), rule(2)]


def test_a_tag_without_a_limit_is_stated(tmp_path):
    result = convert_lines(tmp_path, "in", [rule(1, 'content:"a"; tag:host,0,packets,dst;')])
    assert differences(result.by_sid[1]) == {"effect"}
