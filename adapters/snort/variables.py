"""The variables of byte_extract and byte_math, which Suricata keeps with less care than Snort."""

from weir.snort.model import Amount, Bytes, Content, DataAt, LeftOut, Step


def renamed(amount: Amount, names: dict[str, str]) -> Amount:
    return names.get(amount, amount) if isinstance(amount, str) else amount


def rename_in(step: Bytes, names: dict[str, str], skip: str = "") -> None:
    for at, argument in enumerate(step.arguments):
        label, space, word = argument.rpartition(" ")
        if word in names and label != skip:
            step.arguments[at] = label + space + names[word]


def make_unique(steps: list[Step]) -> None:
    """Snort lets a rule set a name again. Suricata 8 would go on with the first value."""
    names: dict[str, str] = {}
    for at, step in enumerate(steps):
        if names and isinstance(step, Content):
            step.start, step.span = (
                renamed(step.start, names),
                step.span and renamed(step.span, names),
            )
        elif isinstance(step, DataAt):
            step.offset = renamed(step.offset, names)
        elif isinstance(step, Bytes):
            rename_in(step, {name: names[name] for name in step.uses if name in names}, "result")
            step.uses = [names.get(name, name) for name in step.uses]
            if name := step.sets:
                step.sets = names[name] = f"{name}_{at}" if name in names else name
                step.arguments[-1] = step.arguments[-1].removesuffix(name) + step.sets


def as_byte_math(step: Bytes, result: str, addend: int = 0) -> Bytes:
    """A byte_math that reads what this byte_extract does."""
    size, offset, _ = step.arguments
    named = {name: value for name, _, value in (word.partition(" ") for word in step.modifiers)}
    if "align" in named or (addend and named.keys() & {"multiplier", "string"}):
        raise LeftOut(f"Suricata cannot compute with {step.sets[:40]!r} as it is extracted")
    operator, operand = ("*", named["multiplier"]) if "multiplier" in named else ("+", addend)
    arguments = [f"bytes {size}", f"offset {offset}", f"oper {operator}", f"rvalue {operand}"]
    modifiers = [f"string {base}" for base in ("hex", "dec", "oct") if base in named]
    modifiers += ["endian little"] * bool(named.keys() & {"little", "dce"})
    made = Bytes("byte_math", [*arguments, f"result {result}"], modifiers, sets=result)
    made.buffer, made.relative = step.buffer, step.relative
    return made


def settle(steps: list[Step]) -> None:
    """For the steps on one buffer."""
    known = set()
    for step in steps:
        for name in step.variables:
            if name not in known:
                raise LeftOut(f"the variable {name[:40]!r} is not set earlier in the same buffer")
        if isinstance(step, Bytes) and step.sets:
            known.add(step.sets)
    if known and any(isinstance(step, Bytes) and step.keyword == "byte_math" for step in steps):
        # Suricata numbers the variables of the two keywords apart, and stores them together.
        for at, step in enumerate(steps):
            if isinstance(step, Bytes) and step.keyword == "byte_extract":
                steps[at] = as_byte_math(step, step.sets)
