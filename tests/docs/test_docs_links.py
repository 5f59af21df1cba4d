"""The manual leads to what exists: pages, headings and the folders of the source."""

import re

from lab import ROOT
from lab.manual import broken_links, links, pages

DOCS = ROOT / "docs"
PRODUCT = ("adapters", "bpf", "fail2ban-actions", "plugin", "rules")


def files(*folders):
    found = (path for folder in folders for path in (ROOT / folder).rglob("*"))
    return [path for path in found if path.is_file() and "__pycache__" not in path.parts]


def test_links_and_anchors_lead_somewhere():
    assert broken_links(ROOT) == []


def test_a_wrong_link_and_a_wrong_anchor_are_found(tmp_path):
    (tmp_path / "README.md").write_text("# A `b`\n[x](#a-b) [y](#c) [z](gone.md)\n```\n# c\n```\n")
    assert [line.rpartition("/")[2] for line in broken_links(tmp_path)] == [
        "README.md#c",
        "gone.md#",
    ]


def test_the_index_lists_each_page_and_names_are_unique():
    manual = list(DOCS.glob("*/*.md"))
    assert set(manual) - {target for target, _ in links(DOCS / "README.md")} == set()
    assert len({page.name for page in manual}) == len(manual)


def test_pages_that_the_source_names_exist():
    sources = files(*PRODUCT, "bench", "dist", "debian", "tests", "tools")
    named = {
        name
        for path in [*sources, ROOT / "Makefile", ROOT / "suricata.yaml.example"]
        for name in re.findall(r"\bdocs/[\w/-]+\.(?:md|svg)", path.read_text(errors="replace"))
    }
    assert len(named) > 10
    assert {name for name in named if not (ROOT / name).exists()} == set()


def test_source_paths_that_the_manual_names_exist():
    path = rf"(?<![\w/.-])(?:{'|'.join(PRODUCT)}|bench|tests)/[\w./-]*[\w/]"
    named = {name for page in pages(ROOT) for name in re.findall(path, page.read_text())}
    assert {name for name in named if not (ROOT / name).exists()} == set()


def test_the_map_has_each_folder_of_the_product():
    mapped = re.findall(r"`([\w/-]+)/`", (DOCS / "internals/architecture.md").read_text())
    # A Python package is mapped as a whole.
    folders = {path.parent for path in files(*PRODUCT) if path.suffix in (".c", ".yaml")}
    assert {str(folder.relative_to(ROOT)) for folder in folders} - set(mapped) == set()
