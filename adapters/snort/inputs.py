"""Gathers rules, variables and thresholds from rule files, snort.conf and snort.lua."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO

from weir.errors import WeirError
from weir.snort import labels, lua, statements
from weir.snort.files import Reader, Source
from weir.snort.model import Place
from weir.snort.statements import Statement
from weir.snort.values import prose, unquoted, words

REFERENCE = re.compile(r"\$\((\w+)(?::[-?]?([^)]*))?\)|\$(\w+)")
# Statements of snort.conf that say nothing about what rules match.
IGNORED = {"preprocessor", "output", "attribute_table", "ruletype", "type", "{", "}", "file"}
IGNORED |= {"dynamicpreprocessor", "dynamicengine", "dynamicdetection", "dynamicoutput"}
LUA_NAMES = {"gid": "gen_id", "sid": "sig_id"}
DEEPEST_INCLUDE = 32
LONGEST_PATH = 4096


@dataclass
class Filter:
    """An event_filter, threshold or suppress statement."""

    place: Place
    kind: str
    settings: dict[str, str]


@dataclass
class Inputs:
    reader: Reader = field(default_factory=Reader)
    # For each file, its name and its rules.
    files: list[tuple[str, list[Statement]]] = field(default_factory=list)
    variables: dict[str, str] = field(default_factory=dict)
    # A class's description and priority, and a reference system's URL.
    classes: dict[str, tuple[str, str]] = field(default_factory=dict)
    systems: dict[str, str] = field(default_factory=dict)
    filters: list[Filter] = field(default_factory=list)
    problems: list[tuple[Place, str]] = field(default_factory=list)
    depth: int = 0

    def add(self, path: Path) -> None:
        for source in self.reader.read(path):
            if source.path and source.path.suffix == ".lua":
                self._lua(source)
            else:
                self._text(source)

    def receive(self, name: str, fill: Callable[[IO[bytes]], None]) -> None:
        before = len(self.files)
        for source in self.reader.receive(name, fill):
            self._text(source)
        # Such as an error page. Among other inputs, its rules would silently be gone.
        if not any(rules for _, rules in self.files[before:]):
            raise WeirError(f"no Snort rule was found in {name}")

    def _text(self, source: Source) -> None:
        found, open_comment = statements.scan(source.text)
        self.files.append((source.name, [statement for statement in found if statement.is_rule]))
        if open_comment:
            self.problems.append((Place(source.name, open_comment), "the comment never ends"))
        for line, text, is_rule, _ in found:
            if not is_rule:
                self._directive(source, Place(source.name, line), text)

    def _directive(self, source: Source, place: Place, text: str) -> None:
        word, rest = [*text.split(None, 1), ""][:2]
        if word in ("var", "ipvar", "portvar") and len(rest.split()) > 1:
            name, value = rest.split(None, 1)
            self.variables[name] = unquoted(value)
        elif word == "include":
            # An archive's rule files are all read anyway.
            if source.path or not rest.endswith(".rules"):
                self._include(source, place, unquoted(rest))
        elif word == "config":
            self._config(*(part.strip() for part in rest.partition(":")[::2]))
        elif word in ("event_filter", "threshold", "suppress"):
            listed = re.sub(r"\[[^\[\]]*\]", lambda match: match[0].replace(",", " "), rest)
            self.filters.append(Filter(place, word, labels.named(listed)))
        elif word not in IGNORED:
            self.problems.append((place, f"not a rule, and not converted: {prose(text[:60])}"))

    def _config(self, name: str, value: str) -> None:
        if name == "classification" and len(listed := words(value)) == 3:
            self.classes[listed[0]] = listed[1], listed[2]
        elif name == "reference" and len(listed := value.split()) == 2:
            self.systems[listed[0].lower()] = listed[1]

    def _expand(self, text: str) -> str:
        def value(match: re.Match[str]) -> str:
            return self.variables.get(match[1] or match[3], match[2] or match[0])[:LONGEST_PATH]

        for _ in range(8):
            text = REFERENCE.sub(value, text[:LONGEST_PATH])
        return text.replace("\\", "/")

    def _locate(self, source: Source, place: Place, name: str) -> Path | None:
        wanted = self._expand(name)
        if source.path and wanted and "\0" not in wanted:
            folder = source.path.parent
            # The last two are for a configuration that was copied from its machine.
            for path in (wanted, Path(wanted).name, f"rules/{Path(wanted).name}"):
                if os.path.exists(folder / path):
                    return folder / path
        self.problems.append((place, f"the include {prose(wanted[:200])!r} was not found"))
        return None

    @contextmanager
    def _nested(self, place: Place) -> Iterator[None]:
        if self.depth >= DEEPEST_INCLUDE:
            raise WeirError(f"{place}: includes are nested more than {DEEPEST_INCLUDE} deep")
        self.depth += 1
        yield
        self.depth -= 1

    def _include(self, source: Source, place: Place, name: str) -> None:
        if path := self._locate(source, place, name):
            with self._nested(place):
                self.add(path)

    def _run(self, source: Source, names: lua.Table) -> None:
        def include(name: str) -> None:
            place = Place(source.name, getattr(name, "line", 1))
            if path := self._locate(source, place, name):
                with self._nested(place):
                    for inner in self.reader.read(path):
                        self._run(inner, names)

        lua.Script(source.text, names, include).run()

    def _lua(self, source: Source) -> None:
        names: lua.Table = {}
        self._run(source, names)
        variables = lua.table(names, "ips", "variables")
        for scope in (names, *(lua.table(variables, kind) for kind in ("nets", "ports", "paths"))):
            for name, value in scope.items():
                if isinstance(value, str) and (scope is not names or str(name).isupper()):
                    self.variables[str(name)] = value.strip()
        self._lua_tables(source, names)
        self._lua_unconverted(source, names)
        included, rules = lua.lookup(names, "ips", "include"), lua.lookup(names, "ips", "rules")
        if isinstance(included, str):
            self._include(source, Place(source.name, getattr(included, "line", 1)), included)
        if isinstance(rules, str):
            self._text(source._replace(text="\n" * (getattr(rules, "line", 1) - 1) + rules))
        for key in ("include", "rules"):
            if lua.table(names, "ips").get(key, "") is None:
                problem = f"ips.{key} cannot be known without running the file"
                self.problems.append((Place(source.name, 1), problem))

    def _lua_unconverted(self, source: Source, names: lua.Table) -> None:
        """These turn rules off or change their actions."""
        for keys in (("ips", "states"), ("ips", "action_override"), ("rate_filter",)):
            if value := lua.lookup(names, *keys):
                place = Place(source.name, getattr(value, "line", 1))
                self.problems.append((place, f"{'.'.join(keys)} is not converted"))

    def _lua_tables(self, source: Source, names: lua.Table) -> None:
        for row in rows(names, "classifications"):
            self.classes[row.get("name", "")] = row.get("text", ""), row.get("priority", "3")
        for row in rows(names, "references"):
            self.systems[row.get("name", "").lower()] = row.get("url", "")
        for kind in ("event_filter", "suppress"):
            for row in rows(names, kind):
                line = max((getattr(value, "line", 1) for value in row.values()), default=1)
                settings = {LUA_NAMES.get(name, name): value for name, value in row.items()}
                self.filters.append(Filter(Place(source.name, line), kind, settings))


def rows(names: lua.Table, name: str) -> Iterator[dict[str, str]]:
    for row in lua.table(names, name).values():
        yield {str(key): value for key, value in lua.table(row).items() if isinstance(value, str)}
