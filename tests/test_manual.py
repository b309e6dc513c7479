"""The manual's links lead somewhere, and its pages can be found."""

import re
from functools import cache
from urllib.parse import unquote, urlsplit

import pytest
from markdown_it import MarkdownIt

from tests.programs import ROOT

INDEX = ROOT / "docs/README.md"
MANUAL = sorted((ROOT / "docs").rglob("*.md"))
PAGES = [*sorted(ROOT.glob("*.md")), *MANUAL]


@cache
def tokens(page):
    return MarkdownIt("commonmark").enable("table").parse(page.read_text())


def anchors(page):
    """As GitHub makes them from the headings, with a number on each that is repeated."""
    found = set()
    for opening, heading in zip(tokens(page), tokens(page)[1:], strict=False):
        if opening.type == "heading_open":
            text = "".join(part.content for part in heading.children)
            anchor = name = re.sub(r"[^\w\- ]", "", text.lower()).replace(" ", "-")
            repeats = 0
            while anchor in found:
                repeats += 1
                anchor = f"{name}-{repeats}"
            found.add(anchor)
    return found


def relative_links(page):
    """The file and the anchor of each link or image that stays in the repository."""
    for block in tokens(page):
        for part in block.children or ():
            if part.type in ("link_open", "image"):
                address = urlsplit(part.attrGet("href") or part.attrGet("src"))
                if not address.scheme:
                    file = page.parent / unquote(address.path) if address.path else page
                    yield file.resolve(), unquote(address.fragment)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_every_relative_link_and_anchor_resolves(page):
    broken = [
        f"{file}#{anchor}"
        for file, anchor in relative_links(page)
        if not file.exists() or (anchor and file.suffix == ".md" and anchor not in anchors(file))
    ]
    assert broken == []


def test_the_index_lists_every_page():
    listed = {INDEX, *(file for file, _ in relative_links(INDEX))}
    assert [page for page in MANUAL if page.resolve() not in listed] == []


def test_every_page_that_the_product_names_exists():
    sources = [ROOT / ".env.example", *(ROOT / "deploy").glob("*.*")]
    sources += [file for name in ("gateway", "backends") for file in (ROOT / name).rglob("*.py")]
    named = {page for file in sources for page in re.findall(r"docs/[\w/-]+\.md", file.read_text())}
    assert named
    assert [page for page in named if not (ROOT / page).exists()] == []
