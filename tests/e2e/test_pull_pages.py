"""What a pull request's pages need a browser for: anchors, and the width of a phone."""

import re

import pytest
from playwright.sync_api import expect

from tests.support.github_api import GitHubApi
from tests.support.repos import Repo

PULL = "/acme/long/pull/1"


@pytest.fixture(scope="module", autouse=True)
def last_anchor(shared, tmp_path_factory):
    repo = Repo(tmp_path_factory.mktemp("long") / "up.git")
    repo.set("refs/heads/topic", repo.commit())
    repo.commit("topic", {"one": "1\n"}, message="A subject that is far too long for a phone " * 3)
    with GitHubApi(repo) as api:
        pull = api.open(1, repo.commit("topic", {"two": "2\n"}))
        pull.add_label("a label with a name that is too long for a phone's menu")
        comments = [pull.comment(f"Remark {n}") for n in range(230)]
        shared.run("add", repo, "--name", "acme/long", *api.options)
    return f"#issuecomment-{comments[-1]['id']}"


@pytest.mark.parametrize("tab", ["", "/files"])
def test_a_link_to_a_late_comment_shows_it(visit, last_anchor, tab):
    page = visit(PULL + tab + last_anchor)
    expect(page.get_by_text("Remark 229")).to_be_in_viewport()
    expect(page.locator(".missing-anchor")).to_be_hidden()


def test_without_scripts_it_is_one_click_away(visit, last_anchor):
    page = visit(PULL + last_anchor, java_script_enabled=False)
    link = page.get_by_role("link", name=re.compile("another page"))
    expect(link).to_be_in_viewport()
    link.click()
    expect(page.get_by_text("Remark 229")).to_be_in_viewport()


def test_a_link_to_a_deleted_comment_says_so(visit):
    expect(visit(f"{PULL}#issuecomment-1").locator(".missing-anchor")).to_be_visible()


@pytest.mark.parametrize("path", ["/acme/long/pulls", f"{PULL}/files"])
def test_every_menu_fits_on_a_phone(visit, path):
    page = visit(path, viewport={"width": 375, "height": 700})
    menus = page.locator(".menu").all()
    assert len(menus) >= 2
    for menu in menus:
        menu.locator("summary").press("Enter")
        box = menu.locator(".items").bounding_box()
        assert 0 <= box["x"] <= 375 - box["width"], menu.inner_text()
