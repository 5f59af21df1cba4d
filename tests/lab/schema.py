"""Checks EVE records against etc/schema.json, which the source of Suricata has from 8 on."""

import json
from collections.abc import Iterable
from functools import cache
from typing import Any

from jsonschema import Draft7Validator

from lab import ROOT

# Suricata's schema admits no counters of a plugin. They are numbers, in objects of any depth.
COUNTERS = {
    "type": ["object", "integer"],
    "additionalProperties": {"$ref": "#/properties/stats/properties/weir"},
}


@cache
def _validator() -> Draft7Validator:
    found = sorted(ROOT.glob(".cache/headers-8*/schema.json"))
    if not found:
        raise FileNotFoundError("no schema.json in .cache/headers-8*: run make engines")
    schema = json.loads(found[-1].read_text())
    schema["properties"]["stats"]["properties"]["weir"] = COUNTERS
    return Draft7Validator(schema)


def faults(records: Iterable[dict[str, Any]]) -> list[str]:
    """What the schema has against these records; nothing if they are valid."""
    return [
        f"{fault.json_path}: {fault.message[:300]}"
        for record in records
        for fault in _validator().iter_errors(record)
    ]
