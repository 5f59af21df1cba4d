"""Numbers and durations, which fail2ban lets Python evaluate."""

import ast
import math
import operator
import re
from collections.abc import Callable

from .ini import ConfigError

FOREVER = -1
DAY = 86400
YEAR = 365.25 * DAY
UNITS = {
    "s|ss|sec?|seconds?": 1,
    "m|mm|min?|minutes?": 60,
    "h|hh|hou?|hours?": 3600,
    "d|dd|da|days?": DAY,
    "w|ww|wee?|weeks?": 7 * DAY,
    "mon?|months?": YEAR / 12,
    "y|yy|yea?|years?": YEAR,
}
OPERATORS: dict[type, Callable[[float, float], float]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Pow: math.pow,
}


def evaluate(node: ast.expr) -> float:
    match node:
        case ast.Constant(int(value) | float(value)):
            return float(value)
        case ast.UnaryOp(ast.USub(), operand):
            return -evaluate(operand)
        case ast.BinOp(left, sign, right) if type(sign) in OPERATORS:
            return OPERATORS[type(sign)](evaluate(left), evaluate(right))
    raise ValueError


def calculate(arithmetic: str, complaint: str) -> float:
    try:
        if math.isfinite(value := evaluate(ast.parse(arithmetic.strip(), mode="eval").body)):
            return value
    except (SyntaxError, ValueError, ArithmeticError, RecursionError, MemoryError):
        pass
    raise ConfigError(complaint)


def number(key: str, text: str) -> float:
    return calculate(text, f'{key} is "{text}", which is no number')


def seconds(key: str, text: str) -> int:
    """Reads 600, 1h30m, 1d 12h or 60*60. Anything below zero is FOREVER."""

    def factor(unit: re.Match[str]) -> str:
        sizes = (size for names, size in UNITS.items() if re.fullmatch(names, unit[0].lower()))
        return f"*{next(sizes, '?')} "

    terms = re.sub(r"(?<=[0-9])\s+(?=[0-9])", "+", re.sub("[a-zA-Z]+", factor, text))
    value = calculate(terms, f'{key} is "{text}", which is no duration')
    return FOREVER if value < 0 else math.ceil(value)


def duration_text(value: int) -> str:
    if value == FOREVER:
        return "permanent"
    units = (("w", 7 * DAY), ("d", DAY), ("h", 3600), ("m", 60), ("s", 1))
    return next(f"{value // size}{unit}" for unit, size in units if value % size == 0)


def is_true(text: str | None) -> bool:
    return (text or "").lower() in ("1", "on", "true", "yes")


def words(text: str | None) -> list[str]:
    return [word for word in re.split(r"[\s,]+", text or "") if word]
