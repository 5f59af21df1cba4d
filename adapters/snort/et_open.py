"""Finds the rules that ET Open has too. It took over Snort's GPL rules, with new sids."""

import re
from collections.abc import Iterable
from pathlib import Path

from weir.snort.files import Reader

# Where suricata-update writes the rules that are in use.
INSTALLED = Path("/var/lib/suricata/rules/suricata.rules")
SID_SHIFT = 2_100_000
ENABLED = re.compile(r'^(?:alert|drop|reject) [^(\n]*\(msg:"GPL .*[ ;]sid: ?(21\d{5});.*', re.M)
CONTENT = re.compile(r'content:!?"([^"]*)"')
# What follows the category, which the two sets name differently.
TITLE = re.compile(r'msg:"(?:GPL )?\S+ ([^"]*)"')


def read(path: Path) -> dict[int, str]:
    """Its enabled GPL rules, by sid."""
    matches = (match for source in Reader().read(path) for match in ENABLED.finditer(source.text))
    return {int(match[1]): match[0] for match in matches}


def folded(texts: Iterable[str]) -> set[str]:
    return {text.lower().strip() for text in texts}


def twin(rules: dict[int, str], sid: int, text: str) -> int | None:
    """The sid alone does not tell, since ET has given some of them to other rules."""
    other = rules.get(sid + SID_SHIFT, "")
    contents = folded(CONTENT.findall(text))
    same_contents = contents and contents == folded(CONTENT.findall(other))
    same_title = folded(TITLE.findall(text)) & folded(TITLE.findall(other))
    return sid + SID_SHIFT if same_contents or same_title else None
