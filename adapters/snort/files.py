"""Reads files, directories and archives. Nothing is unpacked to disk."""

import bz2
import codecs
import gzip
import io
import lzma
import os
import tarfile
import tempfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import IO, Any, NamedTuple

from weir.errors import WeirError

MB = 1 << 20
MOST_BYTES = 512 * MB
MOST_UNPACKED = 8192 * MB
MOST_MEMBERS = 100_000
BLOCK = 512
PACKED: list[tuple[bytes, Callable[[IO[bytes]], Any]]] = [
    (b"\x1f\x8b", gzip.open),
    (b"BZh", bz2.open),
    (b"\xfd7zXZ", lzma.open),
]


class Source(NamedTuple):
    name: str
    # Bytes that are not UTF-8 are kept as surrogates, since a content means the bytes.
    text: str
    # None inside an archive, and for a download.
    path: Path | None


def is_rule_file(name: str) -> bool:
    base = PurePosixPath(name).name
    return base.lower().endswith(".rules") and not base.startswith(".")


def decode(data: bytes) -> str:
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return data.decode("utf-16", "replace")
    # Files that were joined with cat have a BOM each, and DOS ends one with Ctrl-Z.
    return data.decode("utf-8-sig", "surrogateescape").replace("\n\ufeff", "\n").rstrip("\x1a")


@contextmanager
def explained(name: str) -> Iterator[None]:
    try:
        yield
    except (tarfile.TarError, EOFError, zlib.error, lzma.LZMAError, OSError) as error:
        if isinstance(error, OSError) and error.errno:
            raise WeirError(f"cannot read {name}: {error.strerror}") from None
        raise WeirError(f"{name} is damaged: {error}") from None


class Reader:
    """Reads each file once, and no more than MOST_BYTES in all."""

    def __init__(self) -> None:
        self.left = MOST_BYTES
        self.seen: set[Path] = set()

    def _take(self, name: str, stream: IO[bytes], size: int = 0) -> str:
        chunks: list[bytes] = []
        while size <= self.left and (chunk := stream.read(MB)):
            if not chunks and b"\0\0\0" in chunk[:BLOCK]:
                raise WeirError(f"{name} is not a text file or a tar archive")
            chunks.append(chunk)
            self.left, size = self.left - len(chunk), 0
        if size > self.left:
            raise WeirError(f"{name}: the input is larger than the limit of {MOST_BYTES // MB} MB")
        return decode(b"".join(chunks))

    def _members(self, path: str, stream: IO[bytes]) -> list[Source]:
        found = []
        with tarfile.open(fileobj=stream, mode="r|") as archive:
            for count, member in enumerate(archive):
                if count >= MOST_MEMBERS or member.offset_data + member.size > MOST_UNPACKED:
                    limits = f"{MOST_MEMBERS} files and {MOST_UNPACKED // MB} MB"
                    raise WeirError(f"{path}: the archive is larger than the limit of {limits}")
                if member.isfile() and is_rule_file(member.name):
                    name, inner = f"{path}/{member.name}", archive.extractfile(member)
                    assert inner
                    found.append(Source(name, self._take(name, inner, member.size), None))
        # tarfile stops at damage without a word. At the true end, only padding is left.
        if stream.read(MB).strip(b"\0"):
            raise tarfile.TarError("there is data after the last file")
        return sorted(found)

    def _sources(self, name: str, file: io.BufferedReader, path: Path | None) -> list[Source]:
        magic = file.peek(BLOCK)
        opener = next((opener for start, opener in PACKED if magic.startswith(start)), None)
        stream = io.BufferedReader(opener(file)) if opener else file
        if magic.startswith(b"PK\3\4"):
            raise WeirError(f"{name} is a zip archive; unpack it, and name the directory")
        if stream.peek(BLOCK)[257:262] == b"ustar":
            return self._members(name, stream)
        return [Source(name, self._take(name, stream, os.fstat(file.fileno()).st_size), path)]

    def receive(self, name: str, fill: Callable[[IO[bytes]], None]) -> list[Source]:
        """Read what fill() writes. It comes from elsewhere, so it cannot include local files."""
        with explained(name), tempfile.TemporaryFile() as file:
            fill(file)
            file.seek(0)
            with open(file.fileno(), "rb", closefd=False) as received:
                return self._sources(name, received, None)

    def read(self, path: Path) -> Iterator[Source]:
        if path.is_dir():
            for inner in sorted(path.rglob("*")):
                packed = inner.suffix in (".gz", ".bz2", ".xz")
                if is_rule_file(inner.stem if packed else inner.name) and not inner.is_dir():
                    yield from self.read(inner)
        elif (real := Path(os.path.realpath(path))) not in self.seen:
            self.seen.add(real)
            with explained(str(path)), path.open("rb") as file:
                sources = self._sources(str(path), file, path)
            yield from sources
