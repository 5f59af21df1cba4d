"""Seeded random rules: sound ones keep their meaning, and damaged ones do no harm."""

import random
import re

import pytest
import snort_lab
from snort_cases import SNORT_2, SNORT_3
from snort_meaning import DIALECTS, make_plan, play
from snort_silent import SILENT

from lab.suricata import Suricata

BUFFERS = {"pkt_data": "", "http_uri": "U", "http_client_body": "P"}


class Writer:
    """Writes one random rule in both dialects."""

    def __init__(self, sid):
        self.random, self.sid = random.Random(sid), sid
        self.options = {2: [], 3: []}

    def both(self, option):
        for options in self.options.values():
            options.append(option)

    def word(self):
        return "".join(self.random.choices("abcdeFGH", k=self.random.randint(2, 5)))

    def content(self, buffer, relative, variable=None):
        chance, word = self.random, self.word()
        start, span = ("distance", "within") if relative else ("offset", "depth")
        modifiers = [("nocase", "")] * chance.randint(0, 1)
        if chance.random() < 0.6:
            modifiers.append((start, variable or chance.randint(-2 * relative, 6)))
        if chance.random() < 0.6:
            modifiers.append((span, len(word) + chance.randint(0, 5)))
        text = f'content:{"!" * (relative and chance.random() < 0.25)}"{word}"'
        self.options[3].append(",".join([text, *(f"{name} {value}" for name, value in modifiers)]))
        self.options[2] += [text, *(f"{name}:{value}".rstrip(":") for name, value in modifiers)]
        self.options[2] += [buffer] * (buffer != "pkt_data")

    def follower(self, buffer):
        chance = self.random
        number, sign = chance.randint(0, 4), chance.choice(["<", ">", "=", "!=", "&", "!&"])
        kind = chance.randrange(8)
        if kind == 0:
            self.both(f"isdataat:{chance.choice(['', '!'])}{number},relative")
        elif kind == 1:
            self.both(f"byte_test:1,{sign},{chance.randint(97, 120)},{number},relative")
        elif kind == 2:
            self.both(f'pcre:{chance.choice(["", "!"])}"/^[a-f]{{{number + 1}}}/R"')
        elif kind == 3 and buffer == "pkt_data":
            self.both(
                f"byte_jump:1,{number},relative{chance.choice(['', ',align', ',post_offset 2'])}"
            )
        elif kind == 4 and buffer == "pkt_data":
            self.both(f"byte_extract:1,{number},n,relative")
            if chance.random() < 0.5:
                self.both(f"isdataat:{chance.choice(['', '!'])}n,relative")
            self.content(buffer, relative=True, variable="n")
        else:
            self.content(buffer, relative=True)

    def lines(self):
        chance = self.random
        for buffer in chance.choice([["pkt_data"], ["pkt_data"] * 2, ["http_uri"], [*BUFFERS][1:]]):
            self.options[3].append(buffer)
            self.content(buffer, relative=False)
            for _ in range(chance.randint(0, 3)):
                self.follower(buffer)
        port = 2000 + self.sid % 50
        head = f"alert tcp $EXTERNAL_NET any -> $HOME_NET {port} (flow:to_server,established;"
        return {
            d: f"{head} {'; '.join(options)}; sid:{self.sid};)"
            for d, options in self.options.items()
        }


@pytest.mark.parametrize("count", [400, pytest.param(6000, marks=pytest.mark.full)])
def test_random_rules_keep_their_meaning(tmp_path, count):
    written = {sid: Writer(sid).lines() for sid in range(1, count + 1)}
    lines = {dialect: {sid: both[dialect] for sid, both in written.items()} for dialect in DIALECTS}
    plan = make_plan(lines, 6)
    alerts, records = play(tmp_path, lines, plan)

    wrong = {
        probe.rule.sid: (
            series,
            lines[dialect][probe.rule.sid],
            probe.expected,
            probe.message.payload,
        )
        for number, probe in enumerate(plan.probes)
        for (series, dialect), fired in alerts.items()
        if bool(fired[number][probe.rule.sid]) != probe.expected[dialect]
    }
    assert not wrong, "\n".join(map(str, [len(wrong), *list(wrong.values())[:20]]))
    assert sum(not probe.expected[3] for probe in plan.probes) > 2 * count
    assert sum(probe.expected[3] for probe in plan.probes) > count
    assert not any("reason" in record for each in records.values() for record in each.values())


SCRAPS = [
    *'"\\;,:|!()[]<>=-$ \0\té',
    "0",
    "1",
    "255",
    "65536",
    "99999999999",
    "0x",
    "any",
    "relative",
]
LABELS = ['msg:"a\\; b";', "reference:cve,1-2;", "metadata:a b, c;", "classtype:unknown;", "rev:1;"]
LABELS += ["priority:1;", "tag:host,1,bytes,src;", "flowbits:set,a;", "flowbits:isset,a|b;"]
LABELS += [
    "ipopts:esec;",
    "fragoffset:1<>9;",
    "ip_proto:tcp;",
    "sameip;",
    "asn1:oversize_length 9;",
]
LABELS += [
    "tos:!4;",
    "id:5;",
    "seq:0;",
    "dnp3_func:read;",
    "dnp3_obj:1,2;",
    "dnp3_ind:device_restart;",
]


def damaged(chance, cases):
    """Options of several rules, mixed, and then mistyped."""
    pool = [
        option
        for case in chance.sample(cases, 2)
        for option in re.findall(r"\S.*?;(?= |$)", case.options)
    ]
    pool = [option for at, option in enumerate(pool) if not (at and option.startswith("flow:"))]
    pool += chance.sample(LABELS, 2)
    text = f"{chance.choice(cases).header} ({' '.join(o for o in pool if chance.random() < 0.7)}"
    for _ in range(chance.choice((0, 0, 1, 1, 2))):
        at = chance.randrange(len(text))
        text = text[:at] + chance.choice([*SCRAPS, ""]) + text[at + chance.randint(0, 2) :]
    return text


@pytest.mark.parametrize("count", [3000, pytest.param(60_000, marks=pytest.mark.full)])
def test_whatever_is_converted_loads(tmp_path, count):
    chance, cases = random.Random(count), [*SILENT.values(), *SNORT_2.values(), *SNORT_3.values()]
    lines = [f"alert {damaged(chance, cases)} sid:{sid};)" for sid in range(1, count + 1)]
    result = snort_lab.convert_lines(tmp_path, "damaged", lines)
    assert result.status == 0, result.stderr
    settings = snort_lab.SETTINGS | result.variables
    runs = [
        snort_lab.Run(Suricata(series), tmp_path / str(series), [result.path], None, settings)
        for series in (7, 8)
    ]

    assert [record["line"] for record in result.of_type("rule")] == list(range(1, count + 1))
    assert count / 8 < len(result.rules) == count - result.summary["left_out"]
    assert [run.loaded for run in runs] == [len(result.rules)] * 2
