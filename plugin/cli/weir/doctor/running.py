"""The daemon and the Suricatas that run now, as `weir status` tells of them."""

import glob
import json
from collections.abc import Iterator
from pathlib import Path

from .finding import Finding, broken, name_some, ok, unchecked, warning
from .inline import INLINE, LEAVE_PORT, MODE_OFF, stay_inline, without_offload
from .kept import counted
from .machine import Json, Machine, as_list, complaint, files_of

RESTART_DAEMON = "systemctl restart weir"
RESTART_SURICATA = "systemctl restart suricata"
# Without a reason code, other advice might end an inline Suricata's blocking.
OLDER_PLUGIN = "It runs an older weir.so. Restart it, and run the doctor again."
# By a part's reason code.
PART_MENDS = {
    "not-started": "Correct that, and reload.",
    "busy": "Look for a slow disk or a file system that hangs.",
    "lock-held": "Continue or end that process. `weir ban del` works meanwhile.",
    "denied": "Correct the password or the certificates in weir.fleet. The daemon keeps trying.",
    "no-link": "Check that Redis runs, and weir.fleet.redis. The daemon keeps trying.",
    "cannot-publish": "Check Redis's memory and this user's rights. The daemon keeps trying.",
}
ANY_MEND = "Remove that cause. The daemon keeps trying; this shows when it has recovered."


def daemon_absent(machine: Machine) -> Finding:
    if machine.daemon_parts == ["ban"]:
        return ok("daemon", "no daemon runs, and bans need none")
    text = f"no daemon runs, so these parts are off: {', '.join(machine.daemon_parts)}"
    if not machine.config and Path("/run/systemd/system").is_dir():
        return broken("daemon", text, "Start it.", "systemctl enable --now weir")
    return broken("daemon", text, "Start it. It stays in the foreground.", machine.command("run"))


def is_spare(machine: Machine, pattern: str) -> bool:
    """Presets name several places for a log, and the journal for when none of them exists."""
    jails = [jail["settings"] for jail in machine.settings["jails"]]
    users = [jail for jail in jails if pattern in as_list(jail.get("files"))]
    served = (isinstance(jail.get("journal"), dict) or files_of(jail) for jail in users)
    return bool(users) and not glob.glob(pattern) and all(served)


def check_jails(machine: Machine, status: Json) -> Iterator[Finding]:
    if status.get("saved") is False:
        text = "the jails cannot save their counts and positions"
        yield broken("jails-unsaved", text, f"Make room in {machine.folder('state-dir')}.")
    for kind, source in status.get("sources", {}).items():
        for subject, problem in (source.get("problems") or {}).items():
            if kind == "files" and is_spare(machine, subject):
                continue
            first = "Correct" if kind == "suricata" else "Have the log written there, or correct"
            mend = f"{first} the jail's `{kind}` and reload."
            yield warning("source", f"{subject}: {problem}", mend, machine.command("reload"))


def check_lists(machine: Machine, status: Json) -> Iterator[Finding]:
    for name, state in status.get("lists", {}).items():
        if state["error"]:
            report, result = (warning, "is stale") if state["refreshed"] else (broken, "is empty")
            text = f"the list {name} {result}: {state['error']}"
            again = machine.command("ban", "refresh", "--", name)
            yield report("list", text, "Remove that cause, and fetch it.", again)


def check_part(machine: Machine, status: Json) -> Iterator[Finding]:
    part, code = status["part"], status.get("reason_code", "")
    if "silent_part" in status:
        text = f"the daemon's {part} part does not answer"
        yield broken("part", text, "Restart the daemon.", RESTART_DAEMON)
    # The state's checks tell of the bans' interfaces, with or without a daemon.
    elif not status["active"] and (part != "ban" or code in PART_MENDS):
        text = f"the daemon's {part} part is off: {status.get('reason')}"
        mend = PART_MENDS.get(code, ANY_MEND)
        yield broken("part", text, mend, machine.command("status"))
    elif part == "action" and status.get("partial"):
        mend = "Remove that cause. `weir action test` tries an action."
        yield warning("action", status["reason"], mend)
    if part == "jail":
        yield from check_jails(machine, status)
    if part == "ban":
        yield from check_lists(machine, status)


def not_running(machine: Machine, parts: dict[str, Json]) -> list[str]:
    absent = [part for part in machine.daemon_parts if part not in parts]
    # A part that is silent or did not start lists no jails, and has a finding of its own.
    if running := parts.get("jail", {}).get("jails"):
        names = (jail["name"] for jail in machine.settings["jails"])
        absent += [f"the jail {name}" for name in names if name not in running]
    return absent


def check_changes(machine: Machine, parts: dict[str, Json]) -> Iterator[Finding]:
    """What the daemon's files have changed since it read them."""
    done = machine.weir("doctor", "--changes")
    if done.returncode:
        text = f"cannot tell whether it has the present settings: {complaint(done)}"
        yield unchecked("reload", text, "Restart the daemon.", RESTART_DAEMON)
        return
    jails = {jail["name"] for jail in machine.settings["jails"]}
    jails.update(parts.get("jail", {}).get("jails", ()))
    changed = [
        f"weir.{section}.{name}"
        for section, name in json.loads(done.stdout)
        if section != "offload" and (section != "jails" or name in jails)
    ]
    if changed:
        text = f"changed since the daemon read its settings: {name_some(changed)}"
        yield warning("reload", text, "Have it read them again.", machine.command("reload"))


def check_daemon(machine: Machine) -> Iterator[Finding]:
    parts = {status["part"]: status for status in machine.statuses if status["part"] != "offload"}
    reload = machine.command("reload")
    if not parts:
        yield from [daemon_absent(machine)] if machine.daemon_parts else []
        return
    yield ok("daemon", f"the daemon runs, with {', '.join(parts)}")
    if error := next(filter(None, (part.get("reload_error") for part in parts.values())), None):
        text = f"its last reload failed: {error}"
        yield warning("reload", text, "Once the settings are right, reload.", reload)
    elif absent := not_running(machine, parts):
        text = f"the settings turn on what the daemon does not run: {', '.join(absent)}"
        yield broken("reload", text, "Have it read them again.", reload)
    # Wrong settings and a silent daemon have findings of their own.
    elif not machine.settings_code and not any("silent_part" in part for part in parts.values()):
        yield from check_changes(machine, parts)
    for status in parts.values():
        yield from check_part(machine, status)


def check_inactive(machine: Machine, status: Json, suricata: str) -> Iterator[Finding]:
    reason, unwanted = status["reason"], machine.settings["mode"] == "off"
    text = f"{suricata} runs with the offload off: {reason}"
    if status.get("fits") is False:
        text += "; it passes no alerts to the jails"
        yield broken("offload", text, "Once weir.so fits, restart it.", RESTART_SURICATA)
    elif unwanted and status.get("mode") == "off":
        return
    elif unwanted:
        mend = "Restart it, since weir.offload.mode is now off."
        yield broken("offload", text, mend, RESTART_SURICATA)
    elif "reason_code" not in status:
        yield broken("offload", text, OLDER_PLUGIN, RESTART_SURICATA)
    elif status["reason_code"] in INLINE:
        yield stay_inline(machine, text)
    elif status["reason_code"] == "capture-method":
        # netmap and DPDK can forward too, which the plugin does not know so early.
        mend = f"If it only listens, start it with --af-packet. If it is inline, {MODE_OFF}"
        yield without_offload(machine, "offload", text, mend)
    else:
        yield broken("offload", text, "Remove that cause, and restart it.", RESTART_SURICATA)


def check_port(port: Json) -> Finding:
    text = f"on {port['name']}: {port['reason']}"
    if "reason_code" not in port:
        return warning("port", text, OLDER_PLUGIN, RESTART_SURICATA)
    if port["reason_code"] == "no-socket":
        return broken("port", text, "Bring the link up, or remove the cause that Suricata logs.")
    if port["reason_code"] in INLINE:
        return warning("port", text, LEAVE_PORT)
    return warning("port", text, "Remove that cause, and restart Suricata.", RESTART_SURICATA)


def check_offload(machine: Machine, status: Json) -> Iterator[Finding]:
    suricata = f"Suricata (process {status.get('pid', 'unknown')})"
    if "silent_part" in status:
        yield broken("offload", "a Suricata does not answer", "Restart it.", RESTART_SURICATA)
        return
    if not status["active"]:
        yield from check_inactive(machine, status, suricata)
        return
    if status.get("paused"):
        resume = machine.command("offload", "resume")
        yield warning("paused", f"the offload is paused in {suricata}", "Resume it.", resume)
    else:
        yield ok("offload", f"{suricata} runs the offload in {status['mode']} mode")
    if status.get("loaded_rules") == 0:
        text = f"{suricata} has loaded no rules, so it raises no alerts"
        mend = "Fetch rules, or correct `rule-files`, and restart Suricata."
        yield warning("no-rules", text, mend, f"suricata-update && {RESTART_SURICATA}")
    yield from (check_port(port) for port in status["interfaces"] if port.get("reason"))
    yield from counted(machine, status, suricata)
    if refused := status["counters"].get("map_full"):
        text = f"{refused:,} flows stayed with Suricata, since the kernel's map was full"
        file = machine.file_of("offload")
        mend = f"Raise weir.offload.max-flows in {file}, and restart Suricata."
        yield warning("map-full", text, mend, RESTART_SURICATA)


def check_running(machine: Machine) -> Iterator[Finding]:
    if not machine.is_root:
        return
    yield from check_daemon(machine)
    for status in machine.running("offload"):
        yield from check_offload(machine, status)
    if machine.uses_plugin and not machine.running("offload"):
        text = f"no Suricata with weir.so has reported to {machine.folder('run-dir')}"
        yield warning("offload", text, "Start or restart Suricata.", RESTART_SURICATA)
