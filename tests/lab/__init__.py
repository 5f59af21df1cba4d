"""Real Suricata, real programs and network namespaces, for the tests, the demo and the bench."""

from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
WEIR = ROOT / "build/weir"
CORPUS = ROOT.parent / "shared/corpus"
ET_OPEN = CORPUS / "rules/et-open.rules"

# A JSON object: an EVE record, or a line of a command's output.
Record = dict[str, Any]
