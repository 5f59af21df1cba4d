"""Filters and actions, as a jail names them: NAME[OPTION=VALUE, ...]."""

import re
from dataclasses import dataclass
from pathlib import Path

from .ini import MAX_DEPTH, Config, ConfigError, Section, substitute

TAG = re.compile(r"<([^ <>]+)>")
NAME = re.compile(r"\s*([^\[\s]+)\s*")
OPTION = re.compile(r"""\s*([-\w.]+)=(?:"([^"]*)"|'([^']*)'|([^,\]]*))\s*,?""")
END_OF_OPTIONS = re.compile(r"\s*\]\s*")


@dataclass(frozen=True)
class Call:
    name: str
    options: dict[str, str]


def parse_calls(text: str) -> list[Call]:
    calls, at, text = [], 0, text.strip()
    while name := NAME.match(text, at):
        options, at = {}, name.end()
        while text.startswith("[", at):
            at += 1
            while option := OPTION.match(text, at):
                options[option[1]] = (option[2] or option[3] or option[4] or "").strip()
                at = option.end()
            if not (end := END_OF_OPTIONS.match(text, at)):
                raise ConfigError(f"the options of {name[1]} go wrong at {text[at : at + 30]!r}")
            at = end.end()
        calls.append(Call(name[1], options))
    if at < len(text):
        raise ConfigError(f"a name is missing before {text[at : at + 30]!r}")
    return calls


class Definition:
    """The [Definition] of a filter or an action, with its <tags> filled in."""

    def __init__(self, folder: Path, call: Call, logtype: str = "file") -> None:
        self.config = Config(folder, call.name)
        if not self.config.found:
            raise ConfigError(f"there is no {folder / call.name}.conf")
        init = Section(self.config, "Init")
        values = {key: init.get(key) or "" for key in init.own}
        self.given = {f"known/{key}": value for key, value in values.items()} | values
        if "logtype" not in self.config.sections.get("Definition", {}):
            self.given["logtype"] = logtype
        self.given |= call.options
        self.section = Section(self.config, "Definition", self.given)

    def _lookup(self, name: str) -> str | None:
        if name in self.given:
            return self.given[name]
        section, slash, key = name.partition("/")
        if not slash:
            return self.section.get(name)
        if section in self.config.sections:
            return Section(self.config, section).get(key)
        value = self.section.get(name)
        return self.section.get(key) if value is None and section == "known" else value

    def _fill(self, tag: re.Match[str]) -> str:
        value = self._lookup(tag[1])
        return tag[0] if value is None else value

    def get(self, key: str) -> str | None:
        """Tags that nothing defines, such as <HOST>, stay. A tag's name may hold tags."""
        if (value := self._lookup(key)) is None:
            return None
        for _ in range(MAX_DEPTH):
            before, value = value, substitute(TAG, self._fill, value, key)
            if value == before:
                return value
        raise ConfigError(f"{key} has a <tag> that refers to itself")
