"""Real Suricata, real programs and network namespaces, for the tests, the demo and the bench."""

from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
WEIR = ROOT / "build/weir"
CORPUS = ROOT.parent / "shared/corpus"
ET_OPEN = CORPUS / "rules/et-open.rules"
