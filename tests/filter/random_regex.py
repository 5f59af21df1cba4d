"""Random Python regular expressions, each with a maker of texts that it is likely to match."""

import re

WORDS = ["login", "Failed", "denied for", "user:", "a.b-c", "kiss", "x", "né", "{ 1}", "(ok)", "#"]
ATOMS = {
    ".": "a9 é",
    r"\w": "aZ_é٣-",
    r"\W": " -é",
    r"\d": "07٣",
    r"\s": " \t\xa0",
    r"\S": "aé",
    r"\v": "\v\f",
    r"\x41": "A",
    r"\101": "A",
    r"\u00e9": "éÉ",
    r"\N{EM DASH}": "—",
    "[]a|(]": "]a|(",
    r"[^\W\d]": "aé1",
    r"[\v\1-\3]": "\v\2\f",
    "[[:alpha:]]": ["a]", ":]", "b"],
    "[:word:]": ":wx",
    "{1, 2}": ["{1, 2}"],
    r"\b": [""],
    r"\B": [""],
    "(?#note)": [""],
}
REPEATS = {"?": (0, 1), "*": (0, 2), "+": (1, 2), "+?": (1, 2), "{2}": (2, 2), "{,2}": (0, 3)}
OPENERS = ["(?:", "(", "(?i:", "(?-i:", "(?a:", "(?x:", "(?=", "(?!", "(?>"]


def atom(draw, depth):
    kind = draw.random()
    if kind < 0.5:
        word = draw.choice(WORDS)
        return re.escape(word), lambda: word
    if kind < 0.75 or depth == 0:
        text, samples = draw.choice(list(ATOMS.items()))
        return text, lambda: draw.choice(samples)
    branches = [sequence(draw, depth - 1) for _ in range(draw.randint(1, 3))]
    opener = draw.choice([*OPENERS, f"(?P<{'n' * draw.choice([1, 40])}{draw.getrandbits(32)}>"])
    text = opener + "|".join(text for text, _ in branches) + ")"
    return text, lambda: "" if opener in ("(?=", "(?!") else draw.choice(branches)[1]()


def repeated(draw, depth):
    text, sample = atom(draw, depth)
    if draw.random() < 0.7 or text in (r"\b", r"\B", "(?#note)"):
        return text, sample
    repeat, (low, high) = draw.choice(list(REPEATS.items()))

    def several():
        if text.startswith("(") or text in ATOMS:
            return "".join(sample() for _ in range(draw.randint(low, high)))
        return sample()[:-1] + sample()[-1] * draw.randint(low, high)

    return text + repeat, several


def sequence(draw, depth):
    parts = [repeated(draw, depth) for _ in range(draw.randint(1, 3))]
    return "".join(text for text, _ in parts), lambda: "".join(sample() for _, sample in parts)


def spoiled(draw, text):
    at = draw.randrange(len(text) + 1)
    return draw.choice([text, text, text, text.upper(), text[:at] + text[at + 1 :], text + "z"])
