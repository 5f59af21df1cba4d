"""The options that describe a rule, and those that say what follows a match."""

import re
from collections.abc import Callable
from functools import partial

from weir.snort.differences import Difference
from weir.snort.model import Draft, LeftOut
from weir.snort.values import U8, number, prose, settings, unquoted, words

REFERENCE = re.compile(r"[A-Za-z][A-Za-z0-9]{0,62},[\w./?=-]", re.ASCII)
UNITS = ("packets", "seconds", "bytes")
NO_COUNTERPART = ("resp", "react", "logto", "session", "stream_reassemble")
# A message that has swallowed the next option, for want of a semicolon.
SWALLOWED = re.compile(r'(?<!\\)"\s*[a-z_]+\s*:\s*!?"')


def escaped(text: str) -> str:
    text = prose(text)
    if "\\" in text or ";" in text or '"' in text:
        text = re.sub(r'[\\;"]', r"\\\g<0>", re.sub(r"\\(.)", r"\1", text))
    return text


def check_quotes(value: str) -> None:
    if value.startswith('"') and (not value.endswith('"') or SWALLOWED.search(value[1:-1])):
        raise LeftOut("a quote or semicolon is missing")


def msg(draft: Draft, value: str) -> None:
    check_quotes(value)
    if text := escaped(unquoted(value)):
        # Suricata would take a last backslash for the escape of the quote.
        draft.labels.append(("msg", f'"{text} "' if text.endswith("\\") else f'"{text}"'))


def plain(text: str) -> str:
    """Unquoted text, which must not hide the option after it."""
    if '"' in text and re.search(r'\s[a-z_]+\s*:\s*!?"', text):
        raise LeftOut("a semicolon is missing")
    return "\\;".join(part.rstrip("\\") for part in prose(text).split(";")).rstrip("\\ ")


def metadata(draft: Draft, value: str) -> None:
    text = plain(", ".join(words(value)))
    # Suricata refuses a quote at the start.
    if text.lstrip().startswith('"'):
        text = plain(text.replace('"', ""))
    if text:
        draft.labels.append(("metadata", text))


def reference(draft: Draft, value: str) -> None:
    system, _, name = (part.strip() for part in value.partition(","))
    text = f"{system},{plain(name)}"
    if REFERENCE.match(text):
        draft.labels.append(("reference", text))
    else:
        draft.differs(Difference.REFERENCE, prose(value[:80]))


def classtype(draft: Draft, value: str) -> None:
    if not re.fullmatch(r"[A-Za-z][\w-]{0,62}", value, re.ASCII):
        raise LeftOut(f"{value[:40]!r} is no name for a class")
    draft.labels.append(("classtype", value))


def numbered(name: str, draft: Draft, value: str) -> None:
    given = number(value, 1, U8) if name == "priority" else number(value, int(name == "sid"))
    if given or name != "rev":
        draft.labels.append((name, str(given)))


def target(draft: Draft, value: str) -> None:
    if value not in ("src_ip", "dst_ip"):
        raise LeftOut("it is src_ip or dst_ip")
    draft.labels.append(("target", value.replace("dst", "dest")))


def rate(given: dict[str, str], with_type: bool) -> str:
    """The arguments of threshold or detection_filter."""
    names = ["type"] * with_type + ["track", "count", "seconds"]
    if set(given) != set(names):
        raise LeftOut(f"it takes {', '.join(names)}")
    if given["track"] not in ("by_src", "by_dst"):
        raise LeftOut("track is by_src or by_dst")
    if with_type and given["type"] not in ("limit", "threshold", "both"):
        raise LeftOut("type is limit, threshold or both")
    counts = {name: str(number(given[name], 1)) for name in ("count", "seconds")}
    return ", ".join(f"{name} {(given | counts)[name]}" for name in names)


def named(value: str) -> dict[str, str]:
    return settings(words(value), set())


def threshold(name: str, draft: Draft, value: str) -> None:
    draft.effects.append((name, rate(named(value), name == "threshold")))


def tag(draft: Draft, value: str) -> None:
    kind, *rest = re.findall(r"[a-z]+|\w+", value.replace("_", " ")) or [""]
    counts = [word for word in rest if word.isdigit()]
    units = [word for word in rest if word in UNITS]
    if kind not in ("session", "host") or len(counts) != len(units):
        raise LeftOut("it takes session or host, and counts of packets, seconds or bytes")
    limits = [pair for pair in zip(counts, units, strict=True) if number(pair[0])]
    if len(limits) > 1 or "exclusive" in rest or (rest and not limits):
        draft.differs(Difference.EFFECT, "part of tag")
    arguments = [kind, *(limits[0] if limits else ())]
    if kind == "host" and limits:
        arguments.append("dst" if "dst" in rest else "src")
    draft.effects.append(("tag", ",".join(arguments)))


def without_counterpart(name: str, draft: Draft, value: str) -> None:
    draft.differs(Difference.EFFECT, name)


def remark(draft: Draft, value: str) -> None:
    """rem is a comment, and enable is heeded before the rule is converted."""
    check_quotes(value)


READERS: dict[str, Callable[[Draft, str], None]] = {
    **{name: partial(numbered, name) for name in ("sid", "gid", "rev", "priority")},
    **{name: partial(threshold, name) for name in ("threshold", "detection_filter")},
    **{name: partial(without_counterpart, name) for name in NO_COUNTERPART},
    **{read.__name__: read for read in (msg, metadata, reference, classtype, target, tag)},
    **{"rem": remark, "enable": remark},
}
