"""Real Suricata, real programs and network namespaces, for the tests, the demo and the bench."""

import os
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
WEIR = ROOT / "build/weir"
CORPUS = ROOT.parent / "shared/corpus"
ET_OPEN = Path(os.environ.get("ET_OPEN") or CORPUS / "rules/et-open.rules").absolute()

# A JSON object: an EVE record, or a line of a command's output.
Record = dict[str, Any]
