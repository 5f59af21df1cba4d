"""Usage: manual WEIR WEIR-REBUILD DOCS FOLDER"""

import shutil
import subprocess
import sys
from pathlib import Path

from manual import completion, pages
from manual.commands import walk


def main(weir: str, rebuild: str, docs: str, folder: str) -> None:
    commands = list(walk(weir))
    version = subprocess.check_output([weir, "--version"], text=True).strip()
    Path(folder).mkdir(parents=True, exist_ok=True)
    if shutil.which("lowdown"):
        pages.write(commands, next(walk(rebuild)), Path(docs), Path(folder, "man"), version)
    else:
        print("weir: there is no lowdown, so the man pages are left out", file=sys.stderr)
    completion.write(commands, Path(folder))


main(*sys.argv[1:])
