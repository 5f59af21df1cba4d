"""Man pages. Each is put together as Markdown, which lowdown converts."""

import re
import subprocess
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from manual.commands import Command

SPECIAL = {"settings": ("weir.yaml", 5), "libweirlog": ("libweirlog", 3)}
SUMMARIES = {"settings": "weir's settings", "libweirlog": "send log messages to weir's jails"}
# A page is named for its file, whichever of these it is in. internals/ gets no man pages.
FOLDERS = ("guide", "reference")
LINK = re.compile(r"!?\[([^\[\]]+)\]\(([\w./#-]+)\)")
CODE = re.compile(r"(^```.*?^```$)", re.M | re.S)
ABOUT = """\
weir is an eBPF add-on for machines that run Suricata or fail2ban. The exit status is 0 if the work
is done, 1 if the answer is no or the work failed, and 2 for wrong usage."""


@dataclass
class Page:
    name: str
    section: int
    summary: str
    body: str

    def write(self, folder: Path, version: str) -> None:
        facts = {"title": self.name.upper(), "section": self.section, "source": version}
        command = ["lowdown", "-s", "-Tman", "--out-no-smarty", "--parse-no-metadata"]
        command += ["--parse-no-autolink", "--parse-no-super"]
        command += [f"-M{name}={value}" for name, value in facts.items()]
        text = f"# NAME\n\n{self.name} \\- {self.summary}\n\n{self.body}"
        path = folder / f"man{self.section}/{self.name}.{self.section}"
        path.parent.mkdir(parents=True, exist_ok=True)
        roff = subprocess.check_output(command, input=text, encoding="utf-8")
        # Narrow cells of tables cannot be justified. The first line has man run tbl.
        roff = re.sub(r"^\.TH .*\n", r"\g<0>.ds AD l\n.ad l\n", roff, flags=re.M)
        path.write_text(f"'\\\" t\n{roff}", encoding="utf-8")


def name_of(topic: str) -> tuple[str, int]:
    return SPECIAL.get(topic, (f"weir-{topic}", 7))


def reference(topic: str) -> str:
    return "**{}**({})".format(*name_of(topic))


def unlink(page: Path, link: re.Match[str]) -> str:
    text, target = link[1], (page.parent / link[2].partition("#")[0]).resolve()
    if target.suffix != ".md" or target.parent.name not in FOLDERS:
        return text
    return (
        reference(target.stem) if text == target.name else f"{text} (see {reference(target.stem)})"
    )


def from_document(path: Path) -> Page:
    title, _, text = path.read_text(encoding="utf-8").partition("\n")
    parts = CODE.split(text)
    for i in range(0, len(parts), 2):
        prose = re.sub(r"^#(#+ )", r"\1", LINK.sub(partial(unlink, path), parts[i]), flags=re.M)
        parts[i] = re.sub(r"^# [^`\n]*$", lambda heading: heading[0].upper(), prose, flags=re.M)
    body = f"# DESCRIPTION\n{''.join(parts)}\n# SEE ALSO\n\n**weir**(8)\n"
    return Page(*name_of(path.stem), SUMMARIES.get(path.stem, title.removeprefix("# ")), body)


def verbatim(command: Command) -> str:
    return f"```\n{command.help}```\n\n"


def from_commands(commands: list[Command], topics: list[str]) -> Page:
    body = f"# SYNOPSIS\n\n{verbatim(commands[0])}# DESCRIPTION\n\n{ABOUT}\n\n# COMMANDS\n\n"
    for command in commands[1:]:
        body += f"## weir {' '.join(command.words)}\n\n{verbatim(command)}"
    body += f"# SEE ALSO\n\n{', '.join(map(reference, topics))}, **weir-rebuild**(8)\n"
    return Page("weir", 8, "kernel offload for Suricata, eBPF bans, and a host detector", body)


def write(
    commands: list[Command], rebuild: Command, docs: Path, folder: Path, version: str
) -> None:
    documents = [path for name in FOLDERS for path in sorted(docs.glob(f"{name}/*.md"))]
    body = f"# DESCRIPTION\n\n{verbatim(rebuild)}# SEE ALSO\n\n{reference('install')}\n"
    for page in (
        from_commands(commands, [path.stem for path in documents]),
        Page("weir-rebuild", 8, "build weir's plugin for the installed Suricata", body),
        *map(from_document, documents),
    ):
        page.write(folder, version)
