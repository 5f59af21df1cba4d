"""What the host detector's facts, and its pairs alone, make of the lab of real services."""

from contextlib import ExitStack
from pathlib import Path

from lab import WEIR
from lab.detector import Detector
from lab.scenarios import Outcome, play

DAYS = 10


def outcomes(folder: Path, reads: bool) -> list[Outcome]:
    with ExitStack() as cleanup:
        bed = Detector(cleanup, folder)
        bed.program = WEIR
        return play(bed, DAYS, reads=reads)


def row(name: str, results: list[Outcome], field: str) -> str:
    flagged = [one.harmless for one in results if getattr(one, field)]
    return f"| {name} | {flagged.count(False)} | {flagged.count(True)} |"


def mistakes(name: str, results: list[Outcome]) -> str:
    missed = [one.name for one in results if not one.harmless and not one.by_facts]
    flagged = [one.name for one in results if one.harmless and one.by_facts]
    return f"{name} missed: {'; '.join(missed) or 'none'}. Flagged: {'; '.join(flagged) or 'none'}."


def run(folder: Path) -> str:
    plain, reading = outcomes(folder / "plain", False), outcomes(folder / "reading", True)
    harmless = sum(one.harmless for one in plain)
    return "\n".join(
        [
            f"| Detector | Acts caught, of {len(plain) - harmless} "
            f"| Surprises flagged, of {harmless} |",
            "|---|--:|--:|",
            row("Pairs alone", plain, "by_pairs"),
            row("Facts", plain, "by_facts"),
            row("Facts, with `reads: yes`", reading, "by_facts"),
            "",
            mistakes("Facts", plain),
            mistakes("With reads, they", reading),
        ]
    )
