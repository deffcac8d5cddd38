"""The README and the manual's pages lead only to pages and headings that exist."""

import re
from pathlib import Path

import pytest
from bs4 import BeautifulSoup
from markdown_it import MarkdownIt

from forge.markup.anchors import with_anchors

ROOT = Path(__file__).parents[1]
README = ROOT / "README.md"
PAGES = [README, *sorted(ROOT.glob("docs/*.md"))]


def rendered(page):
    """With the anchors that GitHub gives to headings."""
    html = MarkdownIt().enable("table").render(page.read_text())
    return BeautifulSoup(with_anchors(html), "html.parser")


def local_links(page):
    """The file and the anchor of each link and image."""
    for element in rendered(page).select("a, img"):
        address = element.get("href") or element["src"]
        if "://" not in address:
            path, _, anchor = address.partition("#")
            yield (page.parent / path).resolve() if path else page, anchor


@pytest.fixture(scope="module")
def anchors():
    return {page: {each["id"] for each in rendered(page).select("[id]")} for page in PAGES}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_to_a_file_and_its_heading(page, anchors):
    broken = [
        f"{file.name}#{anchor}"
        for file, anchor in local_links(page)
        if not file.is_file() or (anchor and anchor not in anchors.get(file, ()))
    ]
    assert broken == []


def test_the_table_of_the_readme_lists_every_page():
    table = README.read_text().partition("\n## Manual")[2]
    assert sorted(ROOT / path for path in re.findall(r"\((docs/\S+\.md)\)", table)) == PAGES[1:]


def test_the_code_names_only_pages_that_exist():
    named = {
        path
        for pattern in ("forge/**/*.py", "forge/**/*.attributes", "benchmarks/**/*.py", "scripts/*")
        for file in ROOT.glob(pattern)
        for path in re.findall(r"\bdocs/[\w-]+\.md\b", file.read_text())
    }
    assert "docs/settings.md" in named
    assert [path for path in named if not (ROOT / path).is_file()] == []


def test_the_design_names_only_modules_that_exist():
    named = re.findall(r"`([a-z_]+/[a-z_/]+(?:\.py)?)`", (ROOT / "docs/design.md").read_text())
    assert "mirror/refset.py" in named
    folders = (ROOT, ROOT / "forge")
    assert [path for path in named if not any((each / path).exists() for each in folders)] == []
