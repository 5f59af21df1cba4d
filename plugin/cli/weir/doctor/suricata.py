"""Suricata: its version, the plugin, and the settings that the offload depends on."""

import json
import re
from collections.abc import Iterator
from pathlib import Path

from weir import explain, traffic
from weir.engine import TRUE, Engine

from .finding import Finding, Level, broken, name_some, ok, unchecked, warning
from .inline import INLINE, LEAVE_PORT, forwarding_reason, stay_inline
from .kept import estimated
from .machine import Machine, ask, shell

SERIES = ("7.0.", "8.0.")
# For the trial, which only has to start.
SMALL = ["weir.offload.max-flows=64", "flow.prealloc=16", "defrag.prealloc=no", "host.prealloc=16"]
SMALL += ["stream.prealloc-sessions=16", "max-pending-packets=16"]
# The plugin's reason codes, and the settings that cause them.
SWITCHES = {
    "pcap-log": r"outputs\.\d+\.pcap-log\.enabled",
    "tcp-data": r"outputs\.\d+\.tcp-data\.enabled",
    "lua": r"outputs\.\d+\.lua\.enabled",
    "multi-detect": r"multi-detect\.enabled",
}
UNFIT = ("mismatch", "not-loaded")
DO_WITHOUT = "If you can do without that"


def plugin_file(engine: Engine) -> Path:
    """Suricata also takes a folder of plugins."""
    return engine.plugin / "weir.so" if engine.plugin.is_dir() else engine.plugin


def rebuild(machine: Machine, engine: Engine, text: str) -> Finding:
    mend = "Build weir.so for this Suricata, and restart Suricata."
    if not machine.checkout:
        mend += " For a Suricata that is not Debian's, add --source with its release tarball."
        return broken("fit", text, mend, "weir-rebuild")
    built = machine.home / "weir.so"
    steps = [shell("make", "-C", machine.checkout, f"SURICATA={machine.suricata_program}")]
    if engine.plugin.resolve() != built:
        steps.append(shell("install", "-D", built, plugin_file(engine)))
    return broken("fit", text, mend, " && ".join(steps))


def pasted(machine: Machine, level: Level, check: str, text: str, mend: str, lines: str) -> Finding:
    return Finding(level, check, text, mend, file=str(machine.suricata_yaml), paste=lines)


def is_needed(machine: Machine) -> bool:
    """Whether the user shows that the plugin should run."""
    offload = machine.section("offload") and machine.settings["mode"] != "off"
    alerts = any("suricata" in jail["settings"] for jail in machine.settings["jails"])
    return bool(offload or alerts or machine.names_suricata or machine.options.suricata_yaml)


def version_of(machine: Machine) -> str:
    found = re.search(r"version (\S+)", ask(machine.suricata_program, "-V").stdout)
    return found[1] if found else "of unknown version"


def check_version(version: str, used: bool) -> Finding:
    if version.startswith(SERIES):
        return ok("version", f"Suricata {version}")
    text = f"Suricata {version}, but weir.so works with 7.0 and 8.0"
    mend = "To use it, install one of those. For Debian 12, 7.0 is in bookworm-backports."
    return Finding(Level.BROKEN if used else Level.OK, "version", text, mend)


def not_listed(machine: Machine, engine: Engine) -> Finding:
    level = Level.BROKEN if is_needed(machine) else Level.OK
    text = f"{machine.suricata_yaml} does not list weir.so, so Suricata runs without weir"
    paths = [*(engine.settings[name] for name in engine.plugins), str(engine.plugin)]
    first = "" if engine.plugin.exists() else "install weir-suricata or run `make`, "
    mend = f"To use it, {first}list it and restart Suricata."
    return pasted(machine, level, "listed", text, mend, f"plugins: {json.dumps(paths)}")


def offload_off(machine: Machine, engine: Engine, code: str, reason: str) -> Finding:
    text = f"the offload would be off: {reason}"
    if code in UNFIT:
        return rebuild(machine, engine, reason.partition(";")[0])
    if code in INLINE:
        return stay_inline(machine, text)
    if pattern := SWITCHES.get(code):
        names = [name for name in engine.settings if re.fullmatch(pattern, name)]
        if lines := [f"{name}: no" for name in names if engine.settings[name].lower() in TRUE]:
            mend = f"{DO_WITHOUT}, turn it off and restart Suricata."
            return pasted(machine, Level.BROKEN, "offload", text, mend, "\n".join(lines))
    mend = f"{DO_WITHOUT}, remove it. If not, set weir.offload.mode to off."
    return broken("offload", text, mend)


def held_back(machine: Machine, item: explain.Finding) -> Iterator[Finding]:
    """The depths of single protocols are left to `weir explain`, since SMB has none by default."""
    text = f"{item['where']}: {item['cause']}"
    if item["where"].startswith("stream.reassembly.depth"):
        mend = "Suricata's default lets long flows be handed over, but ends their parsing there."
        yield pasted(machine, Level.WARNING, "depth", text, mend, "stream.reassembly.depth: 1mb")
    elif item["where"].startswith("copy-mode"):
        yield warning("held-back", text, LEAVE_PORT)
    elif "stream-depth" not in item["where"]:
        yield warning("held-back", text, f"{DO_WITHOUT}, remove it from {machine.suricata_yaml}.")


def try_plugin(machine: Machine, engine: Engine, version: str) -> Iterator[Finding]:
    """Lets the plugin itself judge, in a Suricata with no traffic."""
    counts = (status.get("since_reload", {}) for status in machine.running("offload"))
    # Rules take long to load, and a Suricata that has had traffic knows better what they cost.
    rules = machine.settings["mode"] != "off" and not any(map(traffic.is_telling, counts))
    changes = [f"weir.offload.mode={machine.settings['mode']}"]
    # Such a rule's file could not be replaced by a copy.
    if engine.settings.get("datasets.rules.allow-absolute-filenames", "no").lower() in TRUE:
        changes.append("datasets.rules.allow-write=no")
    found = explain.find(machine.open_suricata(*SMALL, *changes, rules=rules))
    off = next((item for item in found if item["kind"] == "off"), {})
    code, reason = off.get("reason_code", ""), off.get("cause", "")
    # Inline, no other change to the settings would bring the offload on.
    if machine.settings["mode"] != "off" and code not in UNFIT:
        for status in machine.running("offload"):
            if status.get("reason_code") == "ips-mode":
                code, reason = "ips-mode", status["reason"]
        if forwarding := forwarding_reason(machine, engine, version):
            code, reason = "copy-mode", forwarding
    # A wrong setting, or a mode of off, has a finding of its own.
    if reason and code not in ("settings", "mode-off"):
        yield offload_off(machine, engine, code, reason)
        return
    yield ok("fit", f"{engine.plugin} is listed, and fits")
    if machine.settings["mode"] == "off":
        yield ok("offload", "the offload is off, as weir.offload.mode says")
    elif not reason:
        yield ok("offload", "its settings allow the offload")
        yield from estimated(machine, found)
        for item in found:
            yield from held_back(machine, item) if item["kind"] == "setting" else ()


def built_for(path: Path) -> set[str]:
    """The version of Suricata that a build names. The loader names none."""
    marks = re.findall(rb"built for Suricata ([-\w.]+), not", path.read_bytes())
    return {mark.decode() for mark in marks}


def check_plugin(machine: Machine, engine: Engine, version: str) -> Iterator[Finding]:
    path = plugin_file(engine)
    if not path.exists():
        yield rebuild(machine, engine, f"{path} is listed, but does not exist")
        return
    built = built_for(path) or {
        known for build in path.resolve().parent.glob("builds/*.so") for known in built_for(build)
    }
    if built and version not in built:
        text = f"{path} was built for {' and '.join(sorted(built))}, not {version}"
        yield rebuild(machine, engine, text)
    elif machine.is_root and machine.may_load:
        yield from try_plugin(machine, engine, version)
    else:
        text = f"{path} is listed, but trying it takes the right to load BPF programs"
        yield unchecked("fit", text, "Run the doctor with the rights named above.")


def names_in(name: str, value: object) -> Iterator[str]:
    """The dotted name of each value that is set. A list counts as one."""
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from names_in(f"{name}.{key}", inner)
    elif value:
        yield name


def check_section(machine: Machine, engine: Engine) -> Iterator[Finding]:
    """The commands read Suricata's file themselves, but the plugin gets only what Suricata kept."""
    settings = machine.settings
    if not settings["suricata_file"] or not machine.suricata_yaml.samefile(
        settings["suricata_file"]
    ):
        return
    kept = {name.replace("_", "-") for name in engine.settings}
    kept |= {re.sub(r"\.0(\..*)?$", "", name) for name in kept}
    lost = [
        name
        for section in settings["suricata_sections"]
        for name in names_in(f"weir.{section}", settings["section"][section])
        if name.replace("_", "-") not in kept
    ]
    if lost:
        names = name_some(lost, 1)
        yield broken(
            "unseen",
            f"Suricata drops {names} of {machine.suricata_yaml}, so the plugin lacks that",
            "Of two mappings with one name it keeps the last, and it knows no `<<`. "
            "Write `weir:` and each name in it once, and restart Suricata.",
        )


def unreadable(machine: Machine, error: Exception) -> Finding:
    text = str(error)
    if isinstance(error, OSError):
        text = f"cannot read {machine.suricata_yaml}: {error.strerror}"
        report = broken if is_needed(machine) and machine.is_root else unchecked
        return report("config", text, "Name Suricata's file with --suricata-yaml, as root.")
    test = shell(machine.suricata_program, "-T", "-c", machine.suricata_yaml)
    report = broken if is_needed(machine) else warning
    return report("config", text, "Correct the file, until Suricata takes it.", test)


def check_suricata(machine: Machine) -> Iterator[Finding]:
    engine = machine.suricata
    if engine is None and (is_needed(machine) or machine.options.suricata):
        text = f"{machine.options.suricata or 'suricata'} was not found, but the settings need it"
        mend = "Name it with --suricata, or install it."
        yield broken("installed", text, mend, "apt-get install suricata")
    elif engine is None:
        yield ok("installed", "not installed, and not needed")
    elif isinstance(engine, Exception):
        yield unreadable(machine, engine)
    else:
        version = version_of(machine)
        yield check_version(version, bool(engine.listed) or is_needed(machine))
        if version.startswith(SERIES) and engine.listed:
            yield from check_section(machine, engine)
            yield from check_plugin(machine, engine, version)
        elif version.startswith(SERIES):
            yield not_listed(machine, engine)
