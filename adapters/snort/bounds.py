"""Mends the differences in how the two engines treat the cursor and the end of a buffer."""

from weir.snort.model import (
    PAYLOAD,
    Bytes,
    Chain,
    Content,
    DataAt,
    LeftOut,
    Pcre,
    Range,
    Size,
    Step,
)
from weir.snort.values import comparison
from weir.snort.variables import as_byte_math

LONGEST_OFFSET = 65534


def guard_negated(chain: Chain) -> Chain:
    """In Snort a negated content fails if there is nothing left to search."""
    guarded: Chain = []
    known = -1  # the greatest offset from the cursor at which there is a byte
    for step in chain:
        guarded.append(step)
        if isinstance(step, DataAt) and isinstance(step.offset, int) and not step.negated:
            known = max(known, step.offset)
        elif isinstance(step, Content) and step.negated and (step.relative or step.start):
            if isinstance(step.start, str) or step.start > known:
                guard = DataAt(step.start, relative=step.relative, buffer=step.buffer)
                # The chain's first step stays first.
                guarded.insert(len(guarded) - step.relative, guard)
            known = max(known, step.start) if isinstance(step.start, int) else known
        elif step.moves:
            known = -1
    return guarded


def as_data_tests(step: Size) -> Chain:
    """For the lengths that bsize cannot test: that of the payload, and of what is left."""
    low, high, negated = step.range
    if max(low, high or 0) > LONGEST_OFFSET:
        raise LeftOut(f"Suricata tests no such length beyond {LONGEST_OFFSET}")
    if negated:
        return [Pcre(rf"^.{{{low}}}\z", "s", negated=True, relative=step.relative)]
    tests: Chain = [DataAt(low - 1, relative=step.relative)] if low else []
    if high is not None:
        tests.append(DataAt(high, negated=True, relative=step.relative))
    return tests


def size_limit(chain: Chain) -> Range | None:
    """The lengths that the chain allows, if it tests nothing else and allows an empty buffer."""
    step = chain[0]
    if isinstance(step, DataAt) and step.negated and isinstance(step.offset, int):
        return Range(0, step.offset)
    if isinstance(step, Size) and bool(step.range.low) == step.range.negated:
        return step.range if (step.range.high or 0) <= LONGEST_OFFSET else None
    return None


def one_more(chain: Chain, name: str) -> str:
    """Set a variable to the named one plus 1, by reading its bytes again."""
    for at, step in enumerate(chain):
        if isinstance(step, Bytes) and step.sets == name and step.keyword == "byte_extract":
            # Twice, since Suricata takes the rule's second variable for the number 1.
            for result in (f"{name}_next", f"{name}_spare"):
                again = as_byte_math(step, result, addend=1)
                again.arguments[1], again.relative = f"offset -{step.arguments[0]}", True
                chain.insert(at + 1, again)
            return f"{name}_next"
    raise LeftOut(f"isdataat: Suricata is off by one, and {name!r} cannot be adjusted")


def relative_data_test(step: DataAt, before: Chain, jumped: bool) -> Step:
    """Suricata's relative isdataat counts the bytes that are left; Snort's is an offset."""
    if isinstance(step.offset, str):
        if step.negated:
            return DataAt(one_more(before, step.offset), negated=True, relative=True)
        arguments = ["1", ">=", "0", step.offset]
        return Bytes("byte_test", arguments, [], [step.offset], relative=True)
    after_content = isinstance(before[-1], Content) and not before[-1].negated
    # Suricata ties !1 to the last content, and after a failure tries no other jump.
    if (step.negated and not step.offset and not after_content) or (jumped and not step.negated):
        pattern = f"^(?=.{{{step.offset + 1}}})"
        return Pcre(pattern, "s", negated=step.negated, relative=True)
    if step.offset > LONGEST_OFFSET:
        raise LeftOut(f"isdataat: Suricata tests no offset beyond {LONGEST_OFFSET}")
    return DataAt(step.offset + 1, negated=step.negated, relative=True)


def step_back(step: Bytes) -> Step:
    """Suricata's byte_math moves the cursor, and Snort's does not."""
    if any(word.startswith("string") for word in step.modifiers):
        raise LeftOut("byte_math: Suricata moves the cursor by a distance that is not known")
    size, offset = (int(word.split()[1]) for word in step.arguments[:2])
    return Bytes("byte_jump", ["0", "0"], [f"post_offset {-size - offset}"], relative=True)


def jump_by_variable(step: Content) -> Chain:
    """Suricata 7 widens within by a distance that is a variable."""
    if not (step.relative and isinstance(step.start, str) and step.span):
        return []
    name, step.start = step.start, 0
    return [Bytes("byte_jump", ["0", name], [], [name], relative=True)]


def needs_a_match(step: Step) -> bool:
    """Suricata takes these as relative only after a content or a pcre."""
    return isinstance(step, Pcre) or (isinstance(step, Bytes) and step.keyword == "byte_math")


def too_short(size: Range, needed: int) -> bool:
    """Suricata refuses such a dsize or bsize beside contents that it takes to need that much."""
    return size.high is not None and not size.negated and size.high < needed


def mend(chain: Chain, needed: int) -> Chain:
    """From here on, a relative DataAt has Suricata's meaning."""
    buffer = chain[0].buffer
    plain: Chain = []
    for step in chain:
        if isinstance(step, Size) and (
            step.relative or buffer == PAYLOAD or too_short(step.range, needed)
        ):
            plain += as_data_tests(step)
        elif isinstance(step, Size) and not comparison(step.range):
            # Any length will do, which bsize cannot say.
            plain.append(Pcre("^"))
        else:
            plain.append(step)
    mended: Chain = []
    jumped = False
    for step in plain:
        if isinstance(step, DataAt) and step.relative:
            mended.append(relative_data_test(step, mended, jumped))
            continue
        if isinstance(step, Content) and (step.moves or step is plain[-1]):
            mended += jump_by_variable(step)
        mended.append(step)
        if isinstance(step, Bytes):
            jumped |= step.keyword == "byte_jump" and len(mended) > 1
            if step.keyword == "byte_math" and step.relative and step is not plain[-1]:
                mended.append(step_back(step))
    # Not every byte option puts the transforms before it into effect; a pcre does.
    needs_opening = buffer.transforms or any(map(needs_a_match, mended[1:]))
    if mended and isinstance(mended[0], Bytes) and needs_opening:
        mended.insert(0, Pcre("^"))
    for step in mended:
        step.buffer = buffer
    return mended
