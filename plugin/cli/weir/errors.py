"""Errors that are shown to the user as one line."""


class WeirError(Exception):
    """The work failed, for the reason in the message."""


def printable(text: object) -> str:
    """Keep text from captures, rules and logs from driving the terminal."""
    return "".join(char if char.isprintable() else "?" for char in str(text))
