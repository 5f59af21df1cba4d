"""Reads files, directories and archives. Nothing is unpacked to disk."""

import codecs
import gzip
import lzma
import tarfile
import zlib
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import IO, NamedTuple

from weir.errors import WeirError

MB = 1 << 20
MOST_BYTES = 512 * MB
MOST_UNPACKED = 8192 * MB
MOST_MEMBERS = 100_000


class Source(NamedTuple):
    name: str
    # Bytes that are not UTF-8 are kept as surrogates, since a content means the bytes.
    text: str
    # None inside an archive.
    path: Path | None


def is_rule_file(name: str) -> bool:
    base = PurePosixPath(name).name
    return base.lower().endswith(".rules") and not base.startswith(".")


def decode(data: bytes) -> str:
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return data.decode("utf-16", "replace")
    # Files that were joined with cat have a BOM each, and DOS ends one with Ctrl-Z.
    return data.decode("utf-8-sig", "surrogateescape").replace("\n\ufeff", "\n").rstrip("\x1a")


class Reader:
    """Reads each file once, and no more than MOST_BYTES in all."""

    def __init__(self) -> None:
        self.left = MOST_BYTES
        self.seen: set[Path] = set()

    def _take(self, name: str, stream: IO[bytes] | gzip.GzipFile, size: int = 0) -> str:
        chunks: list[bytes] = []
        while size <= self.left and (chunk := stream.read(MB)):
            if not chunks and b"\0\0\0" in chunk[:512]:
                raise WeirError(f"{name} is not a text file or a tar archive")
            chunks.append(chunk)
            self.left, size = self.left - len(chunk), 0
        if size > self.left:
            raise WeirError(f"{name}: the input is larger than the limit of {MOST_BYTES // MB} MB")
        return decode(b"".join(chunks))

    def _members(self, path: Path) -> list[Source]:
        found = []
        with tarfile.open(path, "r:*") as archive:
            for count, member in enumerate(archive):
                if count >= MOST_MEMBERS or member.offset_data + member.size > MOST_UNPACKED:
                    limits = f"{MOST_MEMBERS} files and {MOST_UNPACKED // MB} MB"
                    raise WeirError(f"{path}: the archive is larger than the limit of {limits}")
                if member.isfile() and is_rule_file(member.name):
                    name, stream = f"{path}/{member.name}", archive.extractfile(member)
                    assert stream
                    found.append(Source(name, self._take(name, stream, member.size), None))
            # tarfile stops at damage without a word; the compression's checksum tells.
            while archive.fileobj and archive.fileobj.read(MB):
                pass
        return sorted(found)

    def _file(self, path: Path) -> list[Source]:
        size = path.stat().st_size
        if size and path.is_file() and tarfile.is_tarfile(path):
            return self._members(path)
        with path.open("rb") as file:
            if file.peek(2).startswith(b"\x1f\x8b"):
                return [Source(str(path), self._take(str(path), gzip.GzipFile(fileobj=file)), path)]
            return [Source(str(path), self._take(str(path), file, size), path)]

    def read(self, path: Path) -> Iterator[Source]:
        if path.is_dir():
            for inner in sorted(path.rglob("*")):
                if is_rule_file(inner.name) and not inner.is_dir():
                    yield from self.read(inner)
        elif (real := path.resolve()) not in self.seen:
            self.seen.add(real)
            try:
                yield from self._file(path)
            except (
                tarfile.TarError,
                EOFError,
                zlib.error,
                lzma.LZMAError,
                gzip.BadGzipFile,
            ) as error:
                raise WeirError(f"{path} is damaged: {error}") from None
