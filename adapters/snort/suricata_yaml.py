"""Reads the variables of a suricata.yaml and of the files that it includes."""

import re
from collections.abc import Iterator
from pathlib import Path

from weir.errors import WeirError
from weir.snort.files import decode

DEEPEST_INCLUDE = 32
MOST_INCLUDES = 10_000
# The indent, a key or a list's dash, and the value.
ENTRY = re.compile(r"""( *)(?:["']?([\w.-]+)["']? *:|-)(?:\s+(.*))?""")
SCALAR = re.compile(r""""([^"]*)"|'([^']*)'|((?:(?!\s#).)*)""")
FLOW_ITEM = re.compile(r""""[^"]*"|'[^']*'|[^\s,\[\]][^,\]]*""")
FLOW_ENTRY = re.compile(r"""([\w.-]+)["']? *: +("[^"]*"|'[^']*'|[^,{}]+)""")
VARIABLE = re.compile(r"vars\.(?:address|port)-groups\.(\w+)")


def scalar(text: str) -> str:
    match = SCALAR.match(text.strip())
    return "".join(match.groups("")).strip() if match else ""


def entries(text: str) -> Iterator[tuple[list[str], str]]:
    """Each key with those above it, and its value as written. A list's items have the key "-"."""
    above: list[tuple[float, str]] = []
    for line in text.splitlines():
        if match := ENTRY.fullmatch(line.rstrip()):
            # A list may be as little indented as its key.
            indent = len(match[1]) + (0 if match[2] else 0.5)
            while above and above[-1][0] >= indent:
                above.pop()
            above.append((indent, match[2] or "-"))
            value = match[3] or ""
            yield [key for _, key in above], "" if value.startswith("#") else value


class Site:
    def __init__(self, config: Path) -> None:
        self.folder = config.parent
        self.values: dict[str, str] = {}
        self.files = 0
        self._read(config, [], 0)

    def _read(self, path: Path, parents: list[str], depth: int) -> None:
        self.files += 1
        if depth > DEEPEST_INCLUDE or self.files > MOST_INCLUDES:
            raise WeirError(f"{path}: includes are nested too deep, or go in a circle")
        try:
            text = decode(path.read_bytes())
        except ValueError:
            raise WeirError(f"{path} is no name of a file") from None
        except OSError as error:
            raise WeirError(f"cannot read {path}: {error.strerror}") from None
        for keys, value in entries(text):
            keys = parents + keys
            if keys[-1] == "include" or keys[-2:] == ["include", "-"]:
                listed = value.startswith("[")
                for name in FLOW_ITEM.findall(value.partition("]")[0]) if listed else [value]:
                    if name:
                        place = keys[: keys.index("include")]
                        self._read(self.folder / scalar(name), place, depth + 1)
            elif keys[0].partition(".")[0] == "vars":
                self._set(".".join(keys), value)
                if value.startswith("!include "):
                    self._read(self.folder / scalar(value.split(None, 1)[1]), keys, depth + 1)

    def _set(self, name: str, value: str) -> None:
        if name.count(".") < 2:
            # As in Suricata, a section that comes again replaces the earlier one.
            self.values = {k: v for k, v in self.values.items() if not k.startswith(f"{name}.")}
        if value.startswith("{"):
            self.values |= {f"{name}.{k}": scalar(v) for k, v in FLOW_ENTRY.findall(value)}
        else:
            self.values[name] = scalar(value)


def variables(config: Path) -> dict[str, str]:
    values = Site(config).values.items()
    return {match[1]: value for name, value in values if (match := VARIABLE.fullmatch(name))}
