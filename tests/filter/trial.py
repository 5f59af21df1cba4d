"""Runs `weir jail test` and `weir import fail2ban`."""

import json
import os
import subprocess

from lab import WEIR

NOW = 1930842245  # 2031-03-09 17:04:05 UTC


def weir(*words, stdin=b"", zone="UTC", program=WEIR):
    done = subprocess.run(
        [program, *map(str, words)],
        input=stdin,
        capture_output=True,
        env=os.environ | {"TZ": zone},
        timeout=120,
    )
    done.stdout, done.stderr = (x.decode(errors="replace") for x in (done.stdout, done.stderr))
    return done


def log_of(lines):
    return b"".join((x if isinstance(x, bytes) else x.encode()) + b"\n" for x in lines)


def failures(config, jail, lines, *options, now=NOW, **how):
    words = ["-c", config, "jail", "test", "--jail", jail, "--json", "--now", now, *options, "-"]
    done = weir(*words, stdin=log_of(lines), **how)
    assert done.returncode == 0, done.stderr
    return [json.loads(line) for line in done.stdout.split("\n")[:-1]]


def write_filters(path, **filters):
    jails = {name: {"filter": mapping} for name, mapping in filters.items()}
    path.write_text("weir: " + json.dumps({"jails": jails}, ensure_ascii=False))
    return path


def import_jails(folder, *options):
    """Returns the settings file and the report."""
    output = folder.parent / f"{folder.name}.yaml"
    options = options or ["--no-bans"]
    done = weir("import", "fail2ban", "--from", folder, "-o", output, "--json", *options)
    assert done.returncode == 0, done.stdout + done.stderr
    return output, [json.loads(line) for line in done.stdout.splitlines()]
