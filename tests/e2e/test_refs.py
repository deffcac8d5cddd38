"""The pages of branches and tags, in what only a browser shows."""

import pytest
from playwright.sync_api import expect

from tests.support.repos import Repo

PHONE = {"width": 375, "height": 700}
SUBJECT = "Make the solver stop copying every large array twice on the way in"


@pytest.fixture(scope="module")
def busy(shared, tmp_path_factory):
    """A mirror with all seven tabs, and seven pages of branches."""
    repo = Repo(tmp_path_factory.mktemp("busy") / "busy.git")
    tip = repo.commit(message=SUBJECT, author="Ana Maria de Souza", authored_at=10**9)
    repo.set_many({f"refs/heads/b{number}": tip for number in range(130)})
    repo.git("tag", "-m", "\n".join(["A line"] * 5), "v1")
    shared.run("add", repo, "--name", "busy", "--pulls")
    shared.sql("UPDATE mirrors SET releases = ? WHERE name = 'busy'", True)
    yield "/busy/-"
    shared.run("remove", "busy")


def lines_of(locator):
    """How many of the elements are on each line."""
    tops = locator.evaluate_all("all => all.map(each => each.offsetTop)")
    return [tops.count(top) for top in sorted(set(tops))]


@pytest.mark.parametrize(("locale", "tabs"), [("en", [4, 3]), ("zh-CN", [7])])
def test_nothing_wraps_badly_on_a_phone(visit, busy, locale, tabs):
    page = visit(f"{busy}/branches/all?page=4", viewport=PHONE, locale=locale)
    assert lines_of(page.locator(".sections a")) == tabs
    assert lines_of(page.locator(".pages > *")) == [9]
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
    pieces = page.locator("time").evaluate_all("all => all.map(t => t.getClientRects().length)")
    assert set(pieces) == {1}
    is_whole = "p => p.scrollWidth <= p.clientWidth && p.scrollHeight <= p.clientHeight"
    assert page.locator(".commit").first.evaluate(is_whole)


@pytest.mark.parametrize("scripts", [True, False], ids=["with JavaScript", "without"])
def test_after_going_back_the_box_agrees_with_the_list(visit, busy, scripts):
    page = visit(f"{busy}/branches/stale", java_script_enabled=scripts)
    for search in ("b101", "b102"):
        page.get_by_role("searchbox").fill(search)
        page.keyboard.press("Enter")
        expect(page.locator(".ref")).to_have_text([search])
    page.go_back()
    expect(page.locator(".ref")).to_have_text(["b101"])
    expect(page.get_by_role("searchbox")).to_have_value("b101")
    expect(page.locator(".tabs [aria-current]")).to_have_text("Stale")


def test_a_page_that_back_restores_whole_forgets_what_was_typed(visit, busy):
    page = visit(f"{busy}/tags?search=v1")
    page.get_by_role("searchbox").fill("later")
    # Playwright turns off the cache of whole pages, so the test sends that cache's event itself.
    page.evaluate("dispatchEvent(new PageTransitionEvent('pageshow', {persisted: true}))")
    expect(page.get_by_role("searchbox")).to_have_value("v1")


def test_computing_a_checksum_returns_to_it(visit, busy):
    page = visit(f"{busy}/tags/v1", viewport={"width": 375, "height": 400})
    page.get_by_role("button", name="Compute checksum").click()
    expect(page.locator(".chosen-archive .checksum")).to_be_in_viewport()
