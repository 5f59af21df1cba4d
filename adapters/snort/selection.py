"""Which rules are on: by their comment marks, or by one of Snort's policies."""

import re
from collections import defaultdict

from weir.snort.statements import Statement

POLICIES = ("connectivity", "balanced", "security", "max-detect")
DISABLED = re.compile(r"[;(]\s*enable\s*:\s*(?:no|false)\s*[;)]")
FLOWBIT_SET = re.compile(r"flowbits\s*:\s*(?:setx?|toggle)\s*,([^;,]+)")
FLOWBIT_CHANGE = re.compile(r"flowbits\s*:\s*(?:setx?|toggle|unset)\s*,([^;,]+)")
FLOWBIT_TEST = re.compile(r"flowbits\s*:\s*is(?:not)?set\s*,([^;,]+)")
METADATA = re.compile(r"[;(]\s*metadata\s*:([^;]*)")


def flowbits(pattern: re.Pattern[str], text: str) -> set[str]:
    return {name for names in pattern.findall(text) for name in re.findall(r"[\w.-]+", names)}


def is_commented(rule: Statement) -> bool:
    return rule.commented or ("enable" in rule.text and bool(DISABLED.search(rule.text)))


def in_policy(text: str, policy: str) -> bool:
    items = (item.split()[:2] for listed in METADATA.findall(text) for item in listed.split(","))
    return ["policy", f"{policy}-ips"] in items


def helpers(texts: list[str], policy: str) -> set[str]:
    """The rules outside the policy that change a flowbit which its rules depend on."""
    pending, setters = [], defaultdict(list)
    for text in texts:
        if in_policy(text, policy):
            pending.append(text)
        else:
            for name in flowbits(FLOWBIT_CHANGE, text):
                setters[name].append(text)
    found: set[str] = set()
    while pending:
        for name in flowbits(FLOWBIT_TEST, pending.pop()):
            added = set(setters.pop(name, [])) - found
            found |= added
            pending += added
    return found
