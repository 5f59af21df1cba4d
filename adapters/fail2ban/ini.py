"""fail2ban's configuration files: their layers, includes and %(name)s references."""

import configparser
import functools
import re
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from weir.errors import WeirError

MAX_FILE = 16 << 20
MAX_VALUE = 1 << 20
MAX_DEPTH = 25
MAX_FILES = 10_000

Sections = dict[str, dict[str, str]]
REFERENCE = re.compile(r"%(?:%|\(([^)]+)\)s|)")


class ConfigError(WeirError):
    """fail2ban's settings are wrong, or mean something that weir cannot do."""


def parse(path: Path) -> Sections:
    if path.stat().st_size > MAX_FILE:
        raise ConfigError(f"{path} is larger than {MAX_FILE >> 20} MiB")
    return parse_bytes(path.read_bytes(), path)


@functools.cache
def parse_bytes(data: bytes, path: Path) -> Sections:
    encoding = "utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig"
    parser = configparser.RawConfigParser(inline_comment_prefixes=";", default_section="")
    try:
        parser.read_file(re.split(r"\r\n?|\n", data.decode(encoding, "replace")), str(path))
    except configparser.Error as error:
        raise ConfigError(" ".join(str(error).split())) from None
    return {name: dict(parser[name]) for name in parser.sections()}


def with_includes(paths: list[Path], parents: tuple[Path, ...] = ()) -> Iterator[Path]:
    """Each file that exists, and its .local, between the files that they include."""
    for named in paths:
        local = named.with_suffix(".local")
        for path in [named] if local in paths else [named, local]:
            if not path.is_file() or path.resolve() in parents:
                continue
            yield from included(path, "before", parents)
            yield path
            yield from included(path, "after", parents)


def included(path: Path, when: str, parents: tuple[Path, ...]) -> Iterator[Path]:
    if len(parents) > MAX_DEPTH:
        raise ConfigError(f"{path}: includes are nested more than {MAX_DEPTH} deep")
    for name in filter(None, parse(path).get("INCLUDES", {}).get(when, "").split("\n")):
        yield from with_includes([path.parent / name], (*parents, path.resolve()))


def substitute(
    pattern: re.Pattern[str], replace: Callable[[re.Match[str]], str], text: str, name: str
) -> str:
    """Like pattern.sub, but it stops as soon as the result is too large."""
    size = 0

    def counted(match: re.Match[str]) -> str:
        nonlocal size
        size += len(result := replace(match))
        if size > MAX_VALUE:
            raise ConfigError(f"{name} grows past {MAX_VALUE >> 20} MiB")
        return result

    return pattern.sub(counted, text)


class Config:
    """NAME.conf, NAME.d/*.conf, NAME.local and NAME.d/*.local, each over those before it."""

    def __init__(self, folder: Path, name: str) -> None:
        self.sections: Sections = {}
        self.replaced: Sections = {}
        self.found = False
        paths: list[Path] = []
        for suffix in (".conf", ".local"):
            paths.append(folder / f"{name}{suffix}")
            paths += sorted((folder / f"{name}.d").glob(f"[!.]*{suffix}"))
        for count, path in enumerate(with_includes([path for path in paths if path.is_file()])):
            if count == MAX_FILES:
                raise ConfigError(f"{name} includes more than {MAX_FILES} files")
            self._merge(parse(path))
        self.defaults = self.sections.pop("DEFAULT", {})
        self.sections.pop("INCLUDES", None)

    def _merge(self, layer: Sections) -> None:
        self.found = True
        for name, options in layer.items():
            section = self.sections.setdefault(name, {})
            earlier = {key: section[key] for key in options if key in section}
            self.replaced.setdefault(name, {}).update(earlier)
            section.update(options)


class Section:
    """Reads a section's options. given overrides them, and outer is asked first for known/NAME."""

    def __init__(self, config: Config, name: str, given: Mapping[str, str] | None = None) -> None:
        self.config, self.name = config, name
        self.own = config.sections.get(name, {})
        self.given = {key.lower(): value for key, value in (given or {}).items()}
        self.outer: Callable[[str], str | None] = lambda _: None
        self._values: dict[str, str | None] = {}

    def _raw(self, key: str) -> str | None:
        config = self.config
        for options in (self.given, self.own, config.defaults):
            if key.lower() in options:
                return options[key.lower()]
        section, slash, key = key.partition("/")
        if not slash:
            return None
        if section.lower() == "known":
            return config.replaced.get(self.name, {}).get(key, config.defaults.get(key))
        if section.lower() == "default":
            return config.defaults.get(key)
        if section in config.sections:
            return config.sections[section].get(key, config.defaults.get(key))
        return None

    def _refer(self, key: str, reference: re.Match[str], depth: int) -> str:
        name = reference[1]
        if reference[0] == "%%":
            return "%"
        if name is None:
            raise ConfigError(f"{key} has a % that is neither %% nor %(name)s")
        if name == "__name__":
            return self.name
        value = self.outer(name[6:]) if name.startswith("known/") else None
        if value is None and (value := self.get(name, depth + 1)) is None:
            raise ConfigError(f"{key} refers to %({name})s, which is not set")
        return value

    def get(self, key: str, depth: int = 0) -> str | None:
        if depth > MAX_DEPTH:
            raise ConfigError(f"{key} refers to itself")
        if key not in self._values:
            raw = self._raw(key)
            self._values[key] = raw and substitute(
                REFERENCE, lambda reference: self._refer(key, reference, depth), raw, key
            )
        return self._values[key]
