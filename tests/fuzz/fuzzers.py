"""Runs fuzz targets from their seeds. Usage: fuzzers.py FOLDER SECONDS [TARGET...]"""

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
SCRIPTS = {
    "importers.py": "fail2ban_config fail2ban_regex snort_config snort_lua snort_rules snort_yaml",
    "monitors.py": "doctor top",
}
PYTHON_TARGETS = {name: HERE / file for file, names in SCRIPTS.items() for name in names.split()}
# Nothing goes by the clock or by the memory in use. To atheris a timeout of 0 means 0 seconds.
REPEATABLE = ["-seed=1", "-timeout=1000000000", "-reload=0", "-purge_allocator_interval=-1"]
REPEATABLE += ["-report_slow_units=1000000", "-rss_limit_mb=0", "-malloc_limit_mb=0"]
# No hint from comparisons, some of which are of addresses.
REPEATABLE += ["-use_cmp=0", "-use_memmem=0"]
# Leaks are sought at the end only. Else an input runs again whenever a library's cache grows.
REPEATABLE += ["-detect_leaks=0"]
AWKWARD = ["-1", "65536", "4294967296", "9223372036854775807", "1e999", "²", "\u0663", "\u2028"]


def seeds(target):
    """Each begins after a line "@@ TITLE", and has no newline at its end. «0a ff» are bytes."""

    def decode(text):
        parts = re.split("[«»]", text.removesuffix("\n"))
        return b"".join(bytes.fromhex(x) if i % 2 else x.encode() for i, x in enumerate(parts))

    text = (HERE / "seeds" / f"{target}.txt").read_text("utf-8")
    return [decode(seed) for seed in re.split(r"(?m)^@@ .*\n", text)[1:]]


def dictionary(target):
    """The seeds' words and phrases, since a parser's tables are often out of libFuzzer's sight."""
    text = b"\n".join(seeds(target))
    words = {*re.findall(rb"[\w.-]{3,32}", text), *re.findall(rb"[!-~]{2,32} ?", text)}
    words |= {word.encode() for word in AWKWARD}
    return "".join('"' + "".join(f"\\x{x:02x}" for x in word) + '"\n' for word in sorted(words))


def c_targets(program):
    return subprocess.run([program], capture_output=True, text=True, check=True).stdout.split()


def run(program, target, scratch, *options, digests=None, **how):
    """digests names a file that gets a checksum of each input."""
    paths = [scratch / f"seed-{number}" for number in range(len(seeds(target)))]
    for path, seed in zip(paths, seeds(target), strict=True):
        path.write_bytes(seed)
    script = PYTHON_TARGETS.get(target)
    command = [sys.executable, "-B", script] if script else [program]
    command += [f"--target={target}", f"-seed_inputs={','.join(map(str, paths))}", "-max_len=4096"]
    (scratch / "words").write_text(dictionary(target))
    # The caller's locale, time zone and sanitizer options stay outside.
    env = {"PATH": os.defpath, "TMPDIR": str(scratch), "PYTHONHASHSEED": "0", "LC_ALL": "C.UTF-8"}
    return subprocess.run(
        [*command, f"-dict={scratch}/words", f"-artifact_prefix={scratch}/", *options],
        env=env | ({"FUZZ_DIGESTS": str(digests)} if digests else {}),
        stdin=subprocess.DEVNULL,
        **how,
    )


def run_at_length(folder, target, seconds):
    corpus, found = folder / "corpus" / target, folder / "found"
    for path in (corpus, found):
        path.mkdir(parents=True, exist_ok=True)
    options = [f"-max_total_time={seconds}", "-timeout=20", f"-artifact_prefix={found}/{target}-"]
    options.append("-entropic_scale_per_exec_time=1")
    log = folder / f"{target}.log"
    with tempfile.TemporaryDirectory() as scratch, log.open("wb") as output:
        done = run(folder / "fuzz", target, Path(scratch), *options, corpus, stderr=output)
    progress = re.findall(r"#(\d+)\s+DONE\s+cov: (\d+)", log.read_text(errors="replace"))
    if done.returncode or not progress:
        print(f"{target}: FAILED, see {log}", flush=True)
        return False
    print("{}: {} runs, {} edges".format(target, *progress[-1]), flush=True)
    return True


def main(folder, seconds, *chosen):
    known = c_targets(Path(folder) / "fuzz") + list(PYTHON_TARGETS)
    if unknown := set(chosen) - set(known):
        sys.exit(f"there is no target {unknown.pop()}, only: {' '.join(sorted(known))}")
    passed = [run_at_length(Path(folder).resolve(), name, int(seconds)) for name in chosen or known]
    sys.exit(not all(passed))


if __name__ == "__main__":
    main(*sys.argv[1:])
