"""Follows Snort's cursor through a rule, and sorts the steps into independent chains.

Snort has one cursor, which each buffer keyword resets. Suricata has one for each buffer, and
goes back to try a later match only for the step right before a relative one.
"""

from weir.snort.buffers import BASE64
from weir.snort.differences import Difference
from weir.snort.model import (
    PAYLOAD,
    Buffer,
    Bytes,
    Chain,
    Content,
    DataAt,
    Draft,
    LeftOut,
    Pcre,
    Select,
    Size,
    Step,
)


def make_absolute(step: Step) -> None:
    """For a relative step whose cursor is at the start of the buffer."""
    step.relative = False
    if isinstance(step, Content) and isinstance(step.start, int):
        step.start = max(step.start, 0)


def follow_http(draft: Draft, step: Step, current: Chain) -> None:
    """In Snort 2, these options have no way to name the HTTP buffer that they continue in."""
    if current[0].buffer.protocol == "http" and not (
        isinstance(step, Content) or step.buffer.protocol
    ):
        step.buffer = current[0].buffer
        draft.differs(Difference.HTTP_CURSOR)


def link(draft: Draft) -> list[Chain]:
    chains: list[Chain] = []
    current: Chain = []
    for step in draft.steps:
        if isinstance(step, Select):
            current = []
            continue
        if step.relative and current and draft.dialect == 2:
            follow_http(draft, step, current)
        if step.relative and current and step.buffer == current[0].buffer:
            if any(isinstance(last, Pcre) and last.hyperscan for last in current[-1:]):
                draft.differs(Difference.REGEX_END)
            current.append(step)
            continue
        if step.relative:
            if current:
                draft.differs(Difference.CURSOR)
            make_absolute(step)
        chains.append([step])
        if step.moves:
            current = chains[-1]
    return chains


def empty_selections(draft: Draft, chains: list[Chain]) -> list[Chain]:
    """A buffer that nothing tests must still be there."""
    tested = {PAYLOAD.keyword, *(chain[0].buffer.keyword for chain in chains)}
    selected: dict[Buffer, None] = {
        step.buffer: None for step in draft.steps if step.buffer.keyword not in tested
    }
    return [[DataAt(0, buffer=buffer._replace(transforms=()))] for buffer in selected]


def anchor(chain: Chain) -> None:
    """Move a chain on a part of the payload to the payload, after a step that finds the part."""
    first = chain[0]
    if isinstance(first, Bytes) and "from_beginning" in first.modifiers:
        raise LeftOut("byte_jump: Suricata has no buffer for this part of the message")
    chain.insert(0, Pcre(first.buffer.start, "s"))
    for step in chain[1:]:
        step.buffer, step.relative = PAYLOAD, True


def build(draft: Draft) -> list[Chain]:
    chains = link(draft)
    chains += empty_selections(draft, chains)
    for chain in chains:
        if chain[0].buffer.start:
            anchor(chain)
    return chains


def decodes(step: Step) -> bool:
    return isinstance(step, Bytes) and step.keyword == "base64_decode"


def by_buffer(chains: list[Chain]) -> dict[Buffer, list[Step]]:
    """Each buffer once, the payload first. Nothing but base64_data can follow base64_decode."""
    decoding = [chain for chain in chains if any(map(decodes, chain))]
    decoded = [chain for chain in chains if chain[0].buffer == BASE64]
    grouped: dict[Buffer, list[Step]] = {PAYLOAD: []}
    if decoding or decoded:
        if len(decoding) != 1 or not decoded or any(map(decodes, decoding[0][:-1])):
            raise LeftOut("base64_decode: Suricata takes it once, and then only base64_data")
        if decoding[0][0].buffer == BASE64:
            raise LeftOut("base64_decode: it must come before base64_data")
        last = (decoding[0][0].buffer, BASE64)
        chains = sorted(
            chains,
            key=lambda chain: (
                chain[0].buffer == BASE64,
                chain is decoding[0],
            ),
        )
        chains.sort(key=lambda chain: chain[0].buffer in last)
        grouped = {} if last[0] == PAYLOAD else grouped
    for chain in chains:
        grouped.setdefault(chain[0].buffer, []).extend(chain)
    return grouped


def least_size(chain: Chain) -> int:
    """How long a buffer must be for the chain's leading contents."""
    end = longest = 0
    for step in chain:
        if not isinstance(step, Content) or isinstance(step.start, str):
            break
        if not step.negated:
            end = max(end + step.start, 0) + len(step.data)
            longest = max(longest, end)
    return longest


def cautious_size(chains: list[Chain]) -> int:
    """At least the length that Suricata takes the contents to need; it counts negated ones too."""
    sizes = [0]
    for chain in chains:
        size = 0
        for step in (step for step in chain if isinstance(step, Content)):
            start, span = (n if isinstance(n, int) else 0 for n in (step.start, step.span))
            size += max(start, 0) + (span if step.negated and span else len(step.data))
        sizes.append(size)
    return max(sizes)


def check_spaces(chains: list[Chain]) -> None:
    for step in (step for chain in chains for step in chain):
        word = step.buffer.keyword in ("http.method", "http.protocol")
        if word and isinstance(step, Content) and (b" " in step.data or b"\t" in step.data):
            raise LeftOut(f"Suricata takes no space in {step.buffer.keyword}")


def check_sizes(draft: Draft, chains: list[Chain]) -> None:
    """Suricata refuses a rule whose contents do not fit the length that it asks for."""
    limits = [(PAYLOAD, draft.dsize)] if draft.dsize else []
    limits += [(chain[0].buffer, chain[0].range) for chain in chains if isinstance(chain[0], Size)]
    for buffer, (_, high, negated) in limits:
        least = max((least_size(chain) for chain in chains if chain[0].buffer == buffer), default=0)
        if high is not None and not negated and least > high:
            raise LeftOut(f"the rule can never match: its contents need {least} bytes of {high}")
