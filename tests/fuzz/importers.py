"""The importers' fuzz targets. Usage: importers.py --target=NAME [libFuzzer's options]"""

import ctypes
import re
from contextlib import contextmanager

import atheris
from python_target import SCRATCH, TARGET, confined, fuzz

# Instrumenting takes longer than a short run, so only one importer is loaded.
with atheris.instrument_imports(include=["weir"]):
    from weir.errors import WeirError

    if TARGET.startswith("snort"):
        from weir.snort import inputs, needs, report, ruleset, suricata_yaml
    else:
        from weir.fail2ban import ini, jail, output, regex

PCRE2 = ctypes.CDLL("libpcre2-8.so.0")
PCRE2.pcre2_compile_8.restype = PCRE2.pcre2_match_data_create_8.restype = ctypes.c_void_p
PCRE2_OPTIONS = 0x80000 | 0x20000 | 0x40  # UTF, UCP, DUPNAMES


@contextmanager
def files(data, *names):
    """Writes the parts between "===" lines. Whatever they include, no other file exists."""
    parts = data.split(b"===\n", len(names) - 1) + [b""] * len(names)
    for name, part in zip(names, parts, strict=False):
        (SCRATCH / name).parent.mkdir(exist_ok=True)
        (SCRATCH / name).unlink(missing_ok=True)
        (SCRATCH / name).write_bytes(part)
    with confined(WeirError):
        yield SCRATCH / names[0]


def convert_snort(path):
    """Each rule is accounted for, and becomes at most one line."""
    found = inputs.Inputs()
    found.add(path)
    wanted = needs.Needs(found, None)
    outcomes = ruleset.Job(wanted, None, commented=True).run(found.files, lambda done: None)
    assert len(outcomes) == sum(len(rules) for _, rules in found.files)
    for outcome in outcomes:
        assert bool(outcome.text) != bool(outcome.reason)
        assert not re.search("[\0\n\r]", outcome.text), outcome.text
        assert not outcome.text or re.search(rf"\bsid:{outcome.sid};", outcome.text), outcome.text
    told = report.Report(outcomes, found.problems, wanted.all())
    for line in (*told.json_lines(), *told.text_lines(True)):
        assert not re.search("[\0\x1b]", line), line
        line.encode()


def snort_rules(data):
    with files(data, "local.rules") as path:
        convert_snort(path)


def snort_config(data):
    with files(data, "snort.conf", "local.rules") as path:
        convert_snort(path)


def snort_lua(data):
    with files(data, "snort.lua", "more.lua", "local.rules") as path:
        convert_snort(path)


def snort_yaml(data):
    with files(data, "suricata.yaml", "a.yaml", "b.yaml") as path:
        assert all(re.fullmatch(r"\w+", name) for name in suricata_yaml.variables(path))


def fail2ban_config(data):
    names = ["jail.conf", "filter.d/shop.conf", "filter.d/common.conf", "action.d/wall.conf"]
    ini.parse_bytes.cache_clear()
    with files(data, *names):
        text = output.render(jail.read_jails(SCRATCH))
        assert not re.search("[\0\r\x1b]", text), text
        text.encode()


def pcre2_finds(pattern, subjects):
    """None if it does not compile, which weir reports."""
    size, place = ctypes.c_size_t, ctypes.byref(ctypes.c_size_t())
    address = PCRE2.pcre2_compile_8(pattern, size(len(pattern)), PCRE2_OPTIONS, place, place, None)
    if not address:
        return None
    code, found = (
        ctypes.c_void_p(address),
        ctypes.c_void_p(PCRE2.pcre2_match_data_create_8(1, None)),
    )
    results = [
        PCRE2.pcre2_match_8(code, x, size(len(x)), size(0), 0, found, None) for x in subjects
    ]
    PCRE2.pcre2_match_data_free_8(found)
    PCRE2.pcre2_code_free_8(code)
    return [result >= 0 for result in results]


def fail2ban_regex(data):
    """A pattern, and short lines. Its translation finds in them what Python finds."""
    pattern, *lines = data.decode(errors="replace").split("\n")
    try:
        translated = regex.translate(pattern)
    except WeirError:
        return
    try:
        compiled = re.compile(pattern)
    except (re.error, OverflowError, RecursionError, ValueError):
        return
    lines = [x[:10] + "\n" for x in lines if x.isascii() and x.isprintable()]
    found = pcre2_finds(translated.encode(), [line.encode() for line in lines])
    assert found in (None, [bool(compiled.search(line)) for line in lines]), translated


if __name__ == "__main__":
    fuzz(globals()[TARGET])
