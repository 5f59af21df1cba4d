"""Writes jails and their actions as a `weir:` section."""

import json
import re
from collections.abc import Iterator
from pathlib import Path

from weir.errors import printable

from .jail import Jail, Value, free_name
from .notifiers import Notifier

HEADER = """\
# Made by weir import fail2ban. Bans are enforced on the interfaces in weir.ban.interfaces.
weir:
"""
PLAIN = re.compile(r"(?!(?i:y|n|yes|no|on|off|true|false|null)$)([a-zA-Z/][-\w/.]*|\d+[a-z])", re.A)


def scalar(value: Value) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if not isinstance(value, str):
        return f"{value:.15g}"
    if PLAIN.fullmatch(value):
        return value
    if value.isprintable():
        return "'" + value.replace("'", "''") + "'"
    escaped = (json.dumps(c)[1:-1] if c.isascii() else f"\\U{ord(c):08x}" for c in value)
    return '"' + "".join(escaped).replace("\x7f", r"\x7f") + '"'


def mapping(settings: dict[str, Value], indent: str) -> Iterator[str]:
    for key, value in settings.items():
        if isinstance(value, dict):
            yield f"{indent}{key}:"
            yield from mapping(value, indent + "  ")
        elif not isinstance(value, list):
            yield f"{indent}{key}: {scalar(value)}"
        elif len(line := f"{indent}{key}: [{', '.join(map(scalar, value))}]") <= 100:
            yield line
        else:
            yield f"{indent}{key}:"
            yield from (f"{indent}  - {scalar(item)}" for item in value)


def jail_lines(jail: Jail) -> Iterator[str]:
    """A jail that is left out stays as a comment, to be mended."""
    remarks = [f"{jail.original} is left out: {jail.error}"] if jail.error else []
    yield from (f"    # {printable(remark)}" for remark in remarks + jail.notes)
    yield from mapping({scalar(jail.name): jail.settings}, "    # " if jail.error else "    ")


def shared_actions(jails: list[Jail]) -> dict[str, tuple[Notifier, list[str]]]:
    """Equal actions become one, or one jail's unban would undo another's ban."""
    actions: dict[str, tuple[Notifier, list[str]]] = {}
    names, taken = dict[str, str](), set[str]()
    for jail in jails:
        for notifier in [] if jail.error else jail.notifiers:
            if (key := repr((notifier.settings, notifier.secret))) not in names:
                names[key] = free_name(str(notifier.settings["recipe"]), taken)
            actions.setdefault(names[key], (notifier, []))[1].append(jail.name)
    return actions


def action_lines(jails: list[Jail], secrets: Path) -> Iterator[str]:
    for index, (name, (notifier, users)) in enumerate(shared_actions(jails).items()):
        settings: dict[str, Value] = {
            key: [*value] if isinstance(value, list) else value
            for key, value in notifier.settings.items()
        }
        if notifier.secret:
            settings["secret-file"] = str(secrets / name)
        settings["jails"] = [*dict.fromkeys(users)]
        yield "" if index else "\n  actions:"
        yield from mapping({name: settings}, "    ")


def render(jails: list[Jail], secrets: Path = Path("/")) -> str:
    working = any(not jail.error for jail in jails)
    body = "\n".join("".join(f"{line}\n" for line in jail_lines(jail)) for jail in jails)
    actions = "".join(f"{line}\n" for line in action_lines(jails, secrets))
    return f"{HEADER}  jails:{'' if working else ' {}'}\n{body}{actions}"
