"""Writes the files that commands make."""

import os
from collections.abc import Iterable
from pathlib import Path

from weir.errors import WeirError


def write_aside(path: Path, lines: Iterable[str]) -> None:
    """Write aside and rename, so that a reload never meets half a file."""
    if path.exists() and not path.is_file():
        with path.open("w", encoding="utf-8") as device:
            device.writelines(lines)
        return
    target = path.resolve()
    aside = target.with_name(f".{target.name}.{os.getpid()}")
    try:
        with aside.open("x", encoding="utf-8") as file:
            file.writelines(lines)
        if target.exists():
            aside.chmod(target.stat().st_mode)
        aside.replace(target)
    except OSError as error:
        raise WeirError(f"cannot write {path}: {error.strerror}") from None
    finally:
        aside.unlink(missing_ok=True)
