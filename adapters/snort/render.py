"""Writes a rule in Suricata's syntax."""

import re
from collections.abc import Iterator

from weir.snort.buffers import BASE64
from weir.snort.model import PAYLOAD, Buffer, Bytes, Content, DataAt, Draft, Pcre, Size, Step
from weir.snort.values import comparison

NOT_PLAIN = re.compile(rb"[^ !#-9<-\[\]-{}~]+")


def string(data: bytes) -> str:
    return NOT_PLAIN.sub(lambda match: b"|%s|" % match[0].hex(" ").upper().encode(), data).decode()


def content(step: Content) -> Iterator[str]:
    yield f'content:{"!" * step.negated}"{string(step.data)}"'
    if step.nocase:
        yield "nocase"
    if step.start or (step.relative and step.span is None):
        yield f"{'distance' if step.relative else 'offset'}:{step.start}"
    if step.span is not None:
        yield f"{'within' if step.relative else 'depth'}:{step.span}"
    if step.fast:
        start, size = step.fast_part or (0, len(step.data))
        size = min(size, len(step.data) - start)
        yield f"fast_pattern:{start},{size}" if 0 < size < len(step.data) else "fast_pattern"
    if step.replacement:
        yield f'replace:"{string(step.replacement)}"'


def option(name: str, value: str) -> str:
    return f"{name}:{value}" if value else name


def test(step: Step) -> Iterator[str]:
    bang, relative = "!" * step.negated, ["relative"] * step.relative
    if isinstance(step, Content):
        yield from content(step)
    elif isinstance(step, Pcre):
        yield f'pcre:{bang}"/{step.pattern}/{step.flags}{"R" * step.relative}"'
    elif isinstance(step, DataAt):
        yield ",".join([f"isdataat:{bang}{step.offset}", *relative])
    elif isinstance(step, Size):
        yield f"bsize:{comparison(step.range)}"
    elif isinstance(step, Bytes):
        yield option(step.keyword, ",".join(step.arguments + relative + step.modifiers))


def tests(grouped: dict[Buffer, list[Step]]) -> Iterator[str]:
    chosen = False
    for at, (buffer, steps) in enumerate(grouped.items()):
        if at or buffer != PAYLOAD:
            yield buffer.keyword
            yield from buffer.transforms
        for step in steps:
            if isinstance(step, Content) and step.fast:
                # It is a hint, which Suricata refuses in these places.
                step.fast = not (chosen or step.negated or step.variables or buffer == BASE64)
                chosen |= step.fast
            yield from test(step)


def rule(draft: Draft, grouped: dict[Buffer, list[Step]]) -> str:
    options = [f"msg:{value}" for name, value in draft.labels if name == "msg"]
    if draft.flow:
        options.append(f"flow:{','.join(draft.flow)}")
    if draft.dsize and (size := comparison(draft.dsize)):
        options.append(f"dsize:{size}")
    options += [option(*condition) for condition in draft.conditions]
    options += tests(grouped)
    options += [option(*effect) for effect in draft.effects]
    options += [f"{name}:{value}" for name, value in draft.labels if name != "msg"]
    return f"{draft.action} {draft.protocol} {' '.join(draft.ends)} ({'; '.join(options)};)"
