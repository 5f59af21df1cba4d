"""The weir program, as a user meets it."""

import random
import subprocess

import pytest

from lab import ROOT, WEIR
from lab.node import SANITIZED

CLEAN = "weir:\n  run-dir: /nowhere/weir\n  offload:\n    mirror: [eth1, eth2]\n"


def weir(*words, program=WEIR, **options):
    command = [program, *words]
    return subprocess.run(command, capture_output=True, errors="replace", check=False, **options)


def status(path, content):
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    # A limit on CPU time, since these tests get only what the live ones leave.
    done = weir("--cpu=20", SANITIZED, "-c", path, "status", program="prlimit", timeout=600)
    assert done.returncode == 1
    assert "Sanitizer" not in done.stderr
    return done.stderr


COMMANDS = "status top metrics doctor run reload ban jail log host seccomp import offload"
COMMANDS += " verify explain"


@pytest.mark.parametrize("words", [[], *([name] for name in COMMANDS.split())], ids=str)
def test_help(words):
    done = weir(*words, "--help")
    assert done.returncode == 0
    assert done.stdout.lower().startswith(" ".join(["usage: weir", *words]))


@pytest.mark.parametrize("words", [["nonsense"], ["--nonsense"], ["status", "more"], ["verify"]])
def test_wrong_usage(words):
    assert weir(*words).returncode == 2


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.replace("\n", "\r\n"),
        "\ufeff" + CLEAN,
        CLEAN.encode("utf-16"),
        "%YAML 1.1\n---\n# comment\nvars: {a: [b]}\n" + CLEAN.rstrip(),
        "weir.run_dir: '/nowhere/weir'  \nweir.offload.mirror: eth1\nweir.host: {}\n",
        "include: [other.yaml]\n",
        "weir: !include section.yaml\n",
        CLEAN + "  state-dir:\n  ban: {interfaces: [eth0]}\n",
    ],
)
def test_settings_as_people_save_them(tmp_path, content):
    (tmp_path / "other.yaml").write_text(CLEAN)
    (tmp_path / "section.yaml").write_text("run-dir: /nowhere/weir\n")
    assert status(tmp_path / "weir.yaml", content) == (
        "weir: no daemon and no Suricata with weir.so in its plugins "
        "has reported to /nowhere/weir\n"
    )


def laughs():
    levels = [f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]" for n in range(1, 12)]
    return "\n".join(["a0: &a0 eth0", *levels, "weir.offload.mirror: *a11"])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN + "    mood: exact\n", "weir.yaml:5: weir.offload.mood is not a setting"),
        (CLEAN + "    max-flows: many\n", 'weir.yaml:5: weir.offload.max-flows is "many"'),
        (CLEAN + '    offline: "\\e[2J"\n', 'offline is "?[2J", but must be yes or no'),
        (CLEAN + "\tmode: off\n", "weir.yaml:5: found character"),
        (b"# caf\xe9\n" + CLEAN.encode(), "save the file as UTF-8"),
        ("include: weir.yaml\n", "do includes form a loop?"),
        ("include: gone.yaml\n", "gone.yaml: No such file"),
        (laughs(), "more than 32 levels or 1000000 values"),
    ],
    ids=lambda value: str(value)[-24:],
)
def test_wrong_settings_are_named(tmp_path, content, message):
    assert message in status(tmp_path / "weir.yaml", content)


def test_damaged_settings_never_crash(tmp_path):
    rng = random.Random(1)
    for _ in range(100):
        content = bytearray((ROOT / "suricata.yaml.example").read_bytes())
        for _ in range(rng.randint(1, 12)):
            content[rng.randrange(len(content))] = rng.choice(b"\n :[]{}&*!-#\"'\0\xff")
        assert status(tmp_path / "weir.yaml", bytes(content)).startswith("weir: ")
