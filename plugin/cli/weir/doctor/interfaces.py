"""The interfaces that bans are enforced on, and those that Suricata captures on."""

import re
from collections.abc import Callable, Iterator
from fnmatch import fnmatch

from weir.engine import Engine

from .finding import Finding, broken, ok, warning
from .machine import Json, Machine, shell

MODES = ("xdpgeneric", "xdp")


def foreign_program(machine: Machine, link: Json) -> str | None:
    """Without rights, no program shows its name."""
    name = link["xdp"]
    if name is None or name.startswith("weir_") or not machine.may_load:
        return None
    return f"another XDP program ({name or 'no name'})"


def judge_ban(machine: Machine, link: Json, where: str) -> Finding:
    text = f"{link['name']} is up, for bans"
    if other := foreign_program(machine, link):
        if link["copied"]:
            text = f"{link['name']} has {other}, and Suricata forwards its packets before tc"
            return broken("foreign-xdp", text, "Bans need XDP there, so remove that program.")
        text += f"; it has {other}, so weir uses tc and sees only what that passes"
    return ok("ban", text)


def judge_mirror(machine: Machine, link: Json, where: str) -> Finding:
    name, take_out = link["name"], f"Take it out of {where}, to use the socket filter"
    if other := foreign_program(machine, link):
        return broken(
            "foreign-xdp",
            f"{name} has {other}, so the offload is off there",
            f"{take_out}. Or, if nothing needs that program, remove it. Then restart Suricata.",
            " && ".join(shell("ip", "link", "set", "dev", name, mode, "off") for mode in MODES),
        )
    if link["refusal"]:
        return warning(
            "not-a-mirror",
            f"weir will not use {name} as a mirror port: {link['refusal']}",
            f"{take_out} without a warning. If it gets only copies, remove what is named.",
        )
    return judge_capture(machine, link, where)


def judge_capture(machine: Machine, link: Json, where: str) -> Finding:
    if link["ethernet"]:
        return ok("capture", f"{link['name']} is up, for Suricata")
    text = f"{link['name']} is not an Ethernet interface, so the offload is off there"
    return warning("not-ethernet", text, "Capture on the Ethernet interface below it, if you can.")


def examine(
    machine: Machine, name: str, where: str, judge: Callable[[Machine, Json, str], Finding]
) -> Finding:
    link = machine.links.get(name)
    if link is None:
        # Suricata's -i can name another interface than its file does.
        report = warning if judge is judge_capture else broken
        mend = f"Correct the name in {where}. These exist: {', '.join(list(machine.links)[:20])}."
        return report("missing", f"there is no interface {name}", mend)
    if not link["up"]:
        bring_up = shell("ip", "link", "set", "dev", name, "up")
        return broken("down", f"{name} is down, but is named in {where}", "Bring it up.", bring_up)
    if not link["running"]:
        look = shell("ip", "link", "show", "dev", name)
        return warning("no-carrier", f"{name} has no carrier", "Check its cable or peer.", look)
    return judge(machine, link, where)


def listed(machine: Machine, setting: str) -> tuple[list[str], str]:
    entry = machine.settings[setting]
    return entry["names"], f"weir.{setting} ({entry['where']})"


def check_ban_interfaces(machine: Machine) -> Iterator[Finding]:
    names, where = listed(machine, "ban.interfaces")
    mirrors, _ = listed(machine, "offload.mirror")
    uplinks = [name for name, link in machine.links.items() if link["uplink"] or link["copied"]]
    patterns = [name for name in names if set(name) & set("*?[")]
    matches = [
        name
        for name in machine.links
        if name not in ("lo", *mirrors, *names) and any(fnmatch(name, one) for one in patterns)
    ]
    if patterns and not (names := [name for name in names if name not in patterns] + matches):
        yield broken("missing", f"no interface matches {where}", "Correct the pattern.")
        return
    names = names or [name for name in uplinks if name not in mirrors]
    for name in names:
        yield examine(machine, name, where, judge_ban)
    if not names:
        yield broken(
            "no-uplink",
            "no interface is named for bans, and none but a mirror port has a default route",
            "Name those that traffic comes in on, in the weir: section of "
            f"{machine.file_of('ban')}: `ban: {{interfaces: [eth0]}}`.",
        )


def captured(machine: Machine) -> list[str]:
    """A running Suricata knows better than its file."""
    running = machine.running("offload")
    ports = [port for status in running for port in status.get("interfaces", [])]
    if ports or not isinstance(machine.suricata, Engine):
        return [port["name"] for port in ports if not port["name"].startswith("NFQ#")]
    return [
        value
        for name, value in machine.suricata.settings.items()
        if re.fullmatch(r"af-packet\.\d+\.interface", name) and value != "default"
    ]


def check_capture_interfaces(machine: Machine) -> Iterator[Finding]:
    mirrors, where = listed(machine, "offload.mirror")
    ports = captured(machine)
    for name in mirrors:
        yield examine(machine, name, where, judge_mirror)
        if name not in ports:
            text = f"{name} is listed as a mirror port, but Suricata does not capture on it"
            yield warning("not-captured", text, f"Add it to af-packet, or take it out of {where}.")
    for name in dict.fromkeys(ports):
        if name not in mirrors:
            yield examine(machine, name, f"af-packet of {machine.suricata_yaml}", judge_capture)


def check_interfaces(machine: Machine) -> Iterator[Finding]:
    if machine.uses_bans:
        yield from check_ban_interfaces(machine)
    if machine.uses_plugin and machine.settings["mode"] != "off":
        yield from check_capture_interfaces(machine)
