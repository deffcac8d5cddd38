"""The keys `t` and `/`, and the lists that a script fills in."""

import re

import pytest
from playwright.sync_api import expect

from tests.support.lowered import serve_lowered
from tests.support.repos import Repo


@pytest.fixture(scope="module")
def server(module_forge, tmp_path_factory):
    """Its pages have no time at all to find last commits."""
    repo = Repo(tmp_path_factory.mktemp("finding") / "up.git")
    repo.commit(files={"src/one.c": "first\n", "src/two.c": "a needle\n"}, message="Begin")
    repo.set("refs/tags/v1", repo.commit(files={"src/one.c": "second\n"}, message="Mend one"))
    repo.commit(files={"src/two.c": None})
    module_forge.run("add", repo)
    with serve_lowered(module_forge, {"forge.web.last_commits.PAGE_SECONDS": 0}) as server:
        yield server


def test_last_commits_fill_in(visit):
    page = visit("/up/-/tree/v1/src")
    expect(page.locator(".last")).to_have_text(["Mend one", "Begin"])
    expect(page.locator(".tip")).to_contain_text("Mend one")
    expect(page.locator(".more")).to_have_count(0)


def test_t_finds_a_file_of_the_ref_as_one_types(visit):
    page = visit("/up/-/blob/v1/src/one.c")
    page.keyboard.press("t")
    page.wait_for_url(re.compile("/find_file/v1"))
    expect(page.locator(".file-finder [name=search]")).to_be_focused()
    page.keyboard.type("s/t")
    expect(page.locator(".entry")).to_have_text(["src/two.c"])
    expect(page).to_have_url(re.compile("search=s%2Ft"))
    expect(page.locator(".top a[hreflang]")).to_have_attribute("href", re.compile("search=s%2Ft"))
    expect(page.locator(".switcher [name=keep]")).to_have_value("search=s%2Ft")
    page.keyboard.press("ArrowDown")
    expect(page.locator(".entry")).to_be_focused()
    page.keyboard.press("t")
    page.keyboard.type("one")
    page.keyboard.press("Enter")
    expect(page.locator("#L1 td").last).to_have_text("second")


def test_slash_goes_to_the_pages_box_or_else_to_the_search_of_the_ref(visit):
    page = visit("/up/-/branches")
    page.keyboard.press("/")
    expect(page.get_by_role("searchbox")).to_be_focused()
    expect(page.get_by_role("searchbox")).to_have_value("")

    page.goto("/up/-/tree/v1")
    page.keyboard.press("/")
    page.wait_for_url(re.compile("/search"))
    expect(page.locator(".phrase [name=search]")).to_be_focused()
    page.keyboard.type("needle\n")
    expect(page.locator("mark")).to_have_text(["needle"])


def test_both_searches_work_without_javascript(visit):
    page = visit("/up/-/tree/v1", java_script_enabled=False)
    page.get_by_role("link", name="Find file").click()
    page.get_by_role("searchbox").fill("needle")
    page.keyboard.press("Enter")
    page.get_by_role("link", name="Search the text of the files instead").click()
    page.get_by_role("link", name="src/two.c").click()
    expect(page.locator("tr:target")).to_contain_text("a needle")
