"""The weir program, as a user meets it."""

import json
import os
import random
import shutil
import subprocess

import pytest

from lab import ROOT, WEIR, pcap
from lab.packets import CLIENT, Flow
from offline import OWN_RULES

SANITIZED = ROOT / "build/tests/weir.sanitized"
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


@pytest.fixture
def capture(tmp_path):
    flow = Flow((20000, 9999))
    for count in range(100):
        flow.datagram(CLIENT, b"WEIR-TEST-MARKER" if count == 90 else b"\xf0" * 99)
    return pcap.write(tmp_path / "a capture.pcap", flow.packets)


@pytest.fixture
def verify(suricata, tmp_path):
    """Runs verify as after `make`: with suricata on PATH, and weir.so beside weir."""
    home = tmp_path / "home"
    home.mkdir()
    for path in (WEIR, suricata.plugin):
        shutil.copy(path, home)
    (home / "python").symlink_to(ROOT / "python")
    env = os.environ | {"PATH": f"{suricata.program.parent}:{os.environ['PATH']}"}

    def run(capture, settings=None, *words, config=None):
        config = config or suricata.configure(tmp_path / "live", [], settings or {})
        words = ["-c", config, "verify", "-S", OWN_RULES, "-r", capture, *words]
        return weir(*words, program=home / "weir", env=env)

    return run


def test_verify_leaves_live_files_alone(verify, capture, suricata, tmp_path):
    live = tmp_path / "live"
    settings = {
        "plugins": [suricata.plugin],
        "outputs.0.fast.filename": live / "fast.log",
        "outputs.1.eve-log.filename": live / "eve.json",
        "outputs.1.eve-log.threaded": "yes",
        "logging.outputs.1.file.filename": live / "suricata.log",
        "run-as.user": "nobody",
    }
    done = verify(capture, settings)

    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.startswith("same: 2 records, 1 of them alerts; weir skipped 8")
    assert [path.name for path in live.iterdir()] == ["suricata.yaml"]


def test_verify_with_the_example_configuration(verify, capture, suricata):
    words = ["--json", "--plugin", suricata.plugin]
    done = verify(capture, None, *words, config=ROOT / "suricata.yaml.example")
    summary = json.loads(done.stdout)
    assert (summary["same"], summary["alerts"]) == (True, 1)
    assert summary["counters"]["skipped_udp"] > 70


def test_verify_without_eve_output(verify, capture):
    done = verify(capture, {"outputs.1.eve-log.enabled": "no"})
    assert done.stdout.startswith("same: 2 records, 1 of them alerts")


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"weir.offload.mode": "off"}, "weir.offload.mode is off"),
        ({"stream.inline": "yes"}, "stream.inline is on"),
        ({"plugins": ["/nowhere/weir.so"]}, "weir.so did not load"),
    ],
)
def test_verify_fails_if_the_offload_is_not_active(verify, capture, settings, reason):
    done = verify(capture, settings)
    assert done.returncode == 1
    assert f"the offload was not active: {reason}" in done.stderr


def test_verify_names_a_bad_capture(verify, tmp_path):
    assert "No such file or directory" in verify(tmp_path / "gone.pcap").stderr
    done = verify(OWN_RULES)
    assert done.returncode == 1
    assert "weir.rules: not a pcap or pcapng file" in done.stderr
