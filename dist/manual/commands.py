"""Reads the tree of commands from their --help."""

import re
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass

TABLE = re.compile(r"^(?:Commands|Kinds)\b.*:\n((?:  .*\n)+)", re.M)
# The start of a row of options, up to where its description begins.
OPTION_ROW = re.compile(r"^  (-.*?)(?:  | [a-z]|$)", re.M)
OPTION = re.compile(r"(?<![\w-])--?[a-zA-Z][\w-]*")


@dataclass
class Command:
    words: tuple[str, ...]
    help: str

    @property
    def children(self) -> list[str]:
        table = TABLE.search(self.help)
        return re.findall(r"^  (\S+)", table[1], re.M) if table else []

    @property
    def options(self) -> list[str]:
        usage = self.help.partition("\n\n")[0]
        found = OPTION.findall(" ".join([usage, *OPTION_ROW.findall(self.help), "--help"]))
        return sorted(set(found))


def walk(program: str, words: tuple[str, ...] = ()) -> Iterator[Command]:
    """The command and all below it."""
    text = subprocess.check_output([program, *words, "--help"], text=True, stdin=subprocess.DEVNULL)
    command = Command(words, text)
    yield command
    for child in command.children:
        yield from walk(program, (*words, child))
