"""A disk that fills up, a clock that is set, and files that get damaged."""

import json
import os
import random
import subprocess
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from lab import ROOT, WEIR, Record, net
from lab.node import MNT_DETACH, Node
from lab.wire import Wire, frame, packet

PAGE = 4096
DAY = 86400


class Disk:
    """A small file system for the node's state and its EVE file. Configure the node afterwards."""

    def __init__(self, node: Node) -> None:
        self.folder = node.folder / "disk"
        self.folder.mkdir()
        subprocess.run(["mount", "-t", "tmpfs", "-osize=12m", "weir-test", self.folder], check=True)
        node.host.cleanup.callback(net.libc.umount2, bytes(self.folder), MNT_DETACH)
        node.state_dir, node.eve = self.folder / "state", self.folder / "eve.json"

    def fill(self) -> None:
        with suppress(OSError), (self.folder / "filler").open("ab", buffering=0) as filler:
            while True:
                filler.write(bytes(1 << 20))

    def free(self) -> None:
        (self.folder / "filler").unlink()


class Clock:
    """The wall clock of all of a node's processes."""

    def __init__(self, node: Node) -> None:
        self.file, node.program = node.folder / "step", node.folder / "weir.sh"
        preload = f"LD_PRELOAD={ROOT}/build/tests/step.so STEP_FILE={self.file}"
        node.program.write_text(f'#!/bin/sh\n{preload} exec {WEIR} "$@"\n')
        node.program.chmod(0o755)

    def set(self, seconds_ahead: int) -> None:
        draft = self.file.with_suffix(".new")
        draft.write_text(str(seconds_ahead))
        draft.replace(self.file)


def overwrite(path: Path, at: int, size: int = PAGE) -> None:
    with path.open("r+b") as file:
        file.seek(at)
        file.write(random.Random(at).randbytes(size))


def spoil_page_with(path: Path, text: bytes) -> None:
    overwrite(path, path.read_bytes().index(text) // PAGE * PAGE)


def halve(path: Path) -> None:
    os.truncate(path, path.stat().st_size // 2 + 100)


def kept(node: Node) -> list[str]:
    return sorted(path.name for path in node.state_dir.glob("*.damaged-*"))


def dropped(wire: Wire, addresses: Sequence[str]) -> set[str]:
    passing = wire.passing([frame(packet(address)) for address in addresses])
    return {address for address, passes in zip(addresses, passing, strict=True) if not passes}


def addresses(count: int, second: int = 64) -> list[str]:
    return [f"100.{second}.{n // 250}.{n % 250}" for n in range(count)]


def ban_each(node: Node, addresses: Iterable[str], *options: object) -> None:
    """Each ban's reason names it, so that a test can find its page."""
    lines = (json.dumps({"address": one, "reason": f"<{one}>"}) + "\n" for one in addresses)
    node.weir("ban", "add", "-", *options, stdin="".join(lines))


class Server:
    """`weir ban serve`, which keeps the store open."""

    def __init__(self, node: Node) -> None:
        command: list[str | Path] = [node.program, "-c", node.config, "ban", "serve"]
        with node.host.inside():
            self.process = node.host.cleanup.enter_context(
                subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
            )

    def ask(self, verb: str, address: str) -> Record:
        assert self.process.stdout
        request = {"do": verb, "address": address, "jail": "j"}
        print(json.dumps(request), file=self.process.stdin, flush=True)
        return dict(json.loads(self.process.stdout.readline()))
