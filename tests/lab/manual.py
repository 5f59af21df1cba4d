"""The manual's pages and links, in a checkout or an installation."""

import re
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import urlsplit

CODE = re.compile(r"^```.*?^```$", re.M | re.S)


def prose(page: Path) -> str:
    return CODE.sub("", page.read_text())


def links(page: Path) -> Iterator[tuple[Path, str]]:
    """Each local link, as the file and the anchor."""
    for target in re.findall(r"\]\(([^)\s]+)\)", re.sub(r"`[^`]*`", "", prose(page))):
        link = urlsplit(target)
        if not link.scheme:
            yield (page.parent / link.path if link.path else page).resolve(), link.fragment


def anchors(page: Path) -> list[str]:
    headings = re.findall(r"^#+ (.*)", prose(page), re.M)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def pages(top: Path) -> list[Path]:
    return [top / "README.md", *sorted(top.glob("docs/**/*.md"))]


def broken_links(top: Path) -> list[str]:
    """Those that lead to no file, or not to exactly one heading."""
    return [
        f"{page.relative_to(top)}: {target}#{anchor}"
        for page in pages(top)
        for target, anchor in links(page)
        if not target.is_file() or (anchor and anchors(target).count(anchor) != 1)
    ]
