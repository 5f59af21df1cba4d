"""Evaluates the assignments of a snort.lua. Nothing in the file is run."""

import re
from collections.abc import Callable
from dataclasses import dataclass

# An atomic group, since Python 3.11.2 (Debian 12) runs too far with *+ around a lookahead.
TOKEN = re.compile(
    r"""\s+|--\[(?P<c>=*)\[.*?(?:\](?P=c)\]|\Z)|--[^\n]*
    |\[(?P<l>=*)\[(?P<long>.*?)(?:\](?P=l)\]|\Z)
    |(?P<q>['"])(?P<short>(?>(?:\\.|(?!(?P=q))[^\\\n])*))(?P=q)?
    |(?P<word>\w+|\.\.|[=~<>]=|.)""",
    re.DOTALL | re.VERBOSE,
)
DEEPEST = 50
LONGEST_JOINED = 1 << 16


class Text(str):
    """A string, and the line on which it begins."""

    line = 0


# None is what cannot be known without running the file.
Table = dict[str | int, "Value"]
Value = str | Table | None


@dataclass
class Token:
    word: str = ""
    text: Text | None = None


def tokens(source: str) -> list[Token]:
    found = []
    line = 1
    for match in TOKEN.finditer(source):
        if match["word"]:
            found.append(Token(match["word"]))
        elif match["long"] is not None or match["short"] is not None:
            text = Text(match["long"] or re.sub(r"\\(.)", r"\1", match["short"] or ""))
            text.line = line
            found.append(Token(text=text))
        line += match[0].count("\n")
    return found


def lookup(value: Value, *keys: str) -> Value:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def table(value: Value, *keys: str) -> Table:
    found = lookup(value, *keys)
    return found if isinstance(found, dict) else {}


class Script:
    def __init__(self, source: str, names: Table, include: Callable[[str], None]) -> None:
        self.tokens, self.at = tokens(source), 0
        self.names, self.include = names, include

    def peek(self, ahead: int = 0) -> Token:
        at = self.at + ahead
        return self.tokens[at] if at < len(self.tokens) else Token()

    def take(self, word: str) -> bool:
        found = self.peek().word == word
        self.at += found
        return found

    def path(self) -> list[str]:
        keys = [self.peek().word]
        self.at += 1
        while self.peek().word == "." and self.peek(1).word.isidentifier():
            keys.append(self.peek(1).word)
            self.at += 2
        return keys

    def table(self, depth: int) -> Table:
        made: Table = {}
        while self.at < len(self.tokens) and not self.take("}"):
            if self.take(",") or self.take(";"):
                continue
            key: str | int = len(made)
            if self.peek(1).word == "=":
                key = self.peek().word
                self.at += 2
            made[key] = self.expression(depth + 1)
        return made

    def term(self, depth: int) -> Value:
        token = self.peek()
        if depth < DEEPEST and self.take("{"):
            return self.table(depth)
        if depth < DEEPEST and self.take("("):
            value = self.expression(depth + 1)
            return value if self.take(")") else None
        if token.word.isidentifier():
            value = lookup(self.names, *self.path())
            if self.peek().word == "(":
                self.term(depth + 1)
            return value
        self.at += 1
        return token.word if token.word.isdigit() else token.text

    def expression(self, depth: int = 0) -> Value:
        terms = [self.term(depth)]
        while self.take(".."):
            terms.append(self.term(depth))
        if len(terms) == 1:
            return terms[0]
        parts = [term for term in terms if isinstance(term, str)]
        known = len(parts) == len(terms) and sum(map(len, parts)) <= LONGEST_JOINED
        return "".join(parts) if known else None

    def assign(self, keys: list[str], value: Value) -> None:
        owner = lookup(self.names, *keys[:-1])
        if isinstance(owner, dict):
            owner[keys[-1]] = value

    def run(self) -> None:
        while self.at < len(self.tokens):
            if not self.peek().word.isidentifier():
                self.at += 1
                continue
            keys = self.path()
            if self.take("="):
                self.assign(keys, self.expression())
            elif keys in (["include"], ["dofile"]):
                name = self.expression()
                self.include(name if isinstance(name, str) else "")
