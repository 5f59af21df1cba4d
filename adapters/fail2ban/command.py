"""weir import fail2ban"""

import argparse
import json
import re
import subprocess
import tempfile
import time
from pathlib import Path

from weir.errors import WeirError, printable
from weir.files import write_aside

from . import bans
from .jail import Jail, read_jails
from .output import HEADER, render, shared_actions

OTHER_SETTING = re.compile(r"^(?!weir:[ \t\r]*$|  jails:)(?:  )?[\w.-]+:", re.MULTILINE)


def parse_arguments(arguments: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="weir import fail2ban",
        description="Writes fail2ban's enabled jails and their actions as a weir: section, adds "
        "its live bans to weir's, and names whatever it cannot carry over. fail2ban's files are "
        "only read.",
    )
    add = parser.add_argument
    add("--from", dest="folder", type=Path, default="/etc/fail2ban", metavar="DIR",
        help="fail2ban's settings (default: %(default)s)")  # fmt: skip
    add("-o", dest="output", type=Path, required=True, metavar="FILE", help="the file to write")
    add("-c", dest="config", metavar="FILE", help="weir's settings, which say where bans are kept")
    add("--database", type=Path, metavar="FILE", help="fail2ban's bans (default: its dbfile)")
    add("--strict", action="store_true", help="fail, and change nothing, if a jail is left out")
    add("--json", action="store_true", help="report one object a line")
    either = parser.add_mutually_exclusive_group().add_argument
    either("--bans", type=Path, metavar="FILE", help="only write the bans, for weir ban add --file")
    either("--no-bans", action="store_true", help="leave the live bans alone")
    return parser.parse_args(arguments)


class Import:
    def __init__(self, home: Path, options: argparse.Namespace, scratch: Path) -> None:
        self.home, self.options, self.scratch = home, options, scratch

    def report(self, kind: str, jail: str | None, text: str) -> None:
        if self.options.json:
            print(json.dumps({"kind": kind, "jail": jail, "text": text}))
        else:
            print(printable(f"{jail}: {text}" if jail else text))

    def weir(self, *words: str | Path) -> str | None:
        """Runs a command, and returns its complaint if it fails."""
        done = subprocess.run(
            [self.home / "weir", *words], capture_output=True, text=True, errors="replace"
        )
        return (
            (done.stderr.strip() or f"exit status {done.returncode}") if done.returncode else None
        )

    def check(self, jails: list[Jail]) -> None:
        """weir itself judges the settings. Halving finds the jails that it refuses."""
        path = self.scratch / "weir.yaml"
        path.write_text(render(jails), encoding="utf-8")
        if not jails or not (complaint := self.weir("-c", path, "run", "--check")):
            return
        if len(jails) == 1:
            jails[0].error = complaint.rpartition(f"weir.jails.{jails[0].name}")[2].lstrip(". ")
            return
        self.check(jails[: len(jails) // 2])
        self.check(jails[len(jails) // 2 :])

    def write_secrets(self, jails: list[Jail]) -> Path:
        """Returns their folder, which only its owner can enter."""
        folder = Path(f"{self.options.output.absolute()}.secrets")
        secrets = {name: x.secret for name, (x, _) in shared_actions(jails).items() if x.secret}
        if not secrets:
            return folder
        if self.options.output.exists() and not self.options.output.is_file():
            self.report("note", None, f"-o is no file, so secrets were not written to {folder}")
            return folder
        try:
            folder.mkdir(mode=0o700, exist_ok=True)
            folder.chmod(0o700)
            for name, secret in secrets.items():
                (folder / name).touch(0o600)
                write_aside(folder / name, [f"{secret}\n"])
        except OSError as error:
            raise WeirError(f"cannot write to {folder}: {error.strerror}") from None
        self.report("note", None, f"the actions' secrets are in {folder}")
        return folder

    def carry_jails(self) -> list[Jail]:
        jails, output = read_jails(self.options.folder), self.options.output
        self.check([jail for jail in jails if not jail.error])
        for jail in jails:
            if jail.error:
                self.report("left-out", jail.original, f"left out: {jail.error}")
            for note in jail.notes:
                self.report("note", jail.original, note)
        done = sum(not jail.error for jail in jails)
        if done < len(jails) and (self.options.strict or not done):
            raise WeirError(f"not every jail was carried over; {output} was not written")
        write_aside(output, [render(jails, self.write_secrets(jails))])
        self.report("done", None, f"{done} of {len(jails)} enabled jails in {output}")
        return jails

    def add_bans(self, path: Path) -> None:
        config = ["-c", self.options.config] if self.options.config else []
        complaint = self.weir(*config, "ban", "add", "--file", path)
        problems = [line.removeprefix("weir: ") for line in (complaint or "").splitlines()]
        for problem in problems:
            self.report("note", None, problem.replace(f"{path}:", "ban "))
        # That is as expected until the new settings name an interface.
        if not all("stored, but not enforced" in problem for problem in problems):
            raise WeirError("not every live ban was added: --bans FILE writes them all out")

    def carry_bans(self, jails: list[Jail]) -> None:
        database = self.options.database or bans.find_database(self.options.folder)
        if not database or not (self.options.database or database.exists()):
            self.report("note", None, f"no live bans: there is no {database or 'dbfile'}")
            return
        found, left_out = bans.live_bans(database, jails, time.time())
        for (jail, reason), count in left_out.items():
            self.report("note", jail, f"bans not carried over, as {reason}: {count}")
        path = self.options.bans or self.scratch / "bans.json"
        write_aside(path, (json.dumps(ban) + "\n" for ban in found))
        if found and not self.options.bans:
            self.add_bans(path)
        where = f"in {path}" if self.options.bans else "added"
        self.report("done", None, f"live bans {where}: {len(found)}")


def check_output(options: argparse.Namespace) -> None:
    """An earlier import may be replaced, but not settings of another kind."""
    output = options.output
    named = options.config and Path(options.config).resolve() == output.resolve()
    text = output.read_text("latin-1") if output.is_file() else ""
    if text.startswith(HEADER):
        text = text.replace("\n  actions:\n", "\n", 1)
    if named or OTHER_SETTING.search(text):
        raise WeirError(f"-o would replace the settings in {output}: name another file")


def main(home: Path, arguments: list[str]) -> int:
    options = parse_arguments(arguments)
    check_output(options)
    with tempfile.TemporaryDirectory(prefix="weir-") as scratch:
        work = Import(home, options, Path(scratch))
        jails = work.carry_jails()
        if not options.no_bans:
            work.carry_bans(jails)
    return 0
