"""Completion for bash and zsh: one table of the commands, and a function for each shell."""

from pathlib import Path

from manual.commands import Command


def write(commands: list[Command], folder: Path) -> None:
    rows = [
        f"""    '{" ".join(("weir", *command.words))}') """
        f"subcommands='{' '.join(command.children)}' flags='{' '.join(command.options)}' ;;"
        for command in commands
    ]
    for name in ("weir.bash", "weir.zsh"):
        template = (Path(__file__).parent / name).read_text()
        (folder / name).write_text(template.replace("    # @COMMANDS@", "\n".join(rows)))
