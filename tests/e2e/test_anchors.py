"""Anchors lead to their place, stay while the reader moves on, or are said to be missing."""

import hashlib
import re

import pytest
from playwright.sync_api import expect

from tests.support.repos import Repo

TOP = "/anchors/up"
TEXT = "".join(f"line {n}\n" for n in range(1, 201))
GITHUB, GITLAB = "diff-" + hashlib.sha256(b"z").hexdigest(), hashlib.sha1(b"z").hexdigest()


@pytest.fixture(scope="module", autouse=True)
def repo(shared, tmp_path_factory):
    repo = Repo(tmp_path_factory.mktemp("anchors") / "up.git")
    repo.commit(files={"z": TEXT, "README.md": TEXT} | {f"old{n}": "" for n in range(50)})
    repo.git("tag", "v1")
    edit = {"z": TEXT.replace("line 100\n", "hundred\n")}
    repo.commit("short", edit | {"a": TEXT})
    repo.commit("long", edit | {f"many/{n}": "" for n in range(300)})
    shared.run("add", repo, "--name", "anchors/up")
    return repo


def expect_marked(page, *texts):
    marked = page.locator(".chosen > td:last-child")
    expect(marked).to_have_text(list(texts))
    expect(marked.first).to_be_in_viewport()


def change_anchor(page, anchor):
    page.evaluate("anchor => { location.hash = anchor }", anchor)


def test_each_form_of_a_files_lines_also_in_an_open_tab(visit):
    page = visit(f"{TOP}/blob/main/z#L100C5-L101C20")
    expect_marked(page, "line 100", "line 101")
    for anchor, lines in {"L191-L190": (190, 191), "L5-6": (5, 6), "LC150": (150,)}.items():
        change_anchor(page, anchor)
        expect_marked(page, *(f"line {n}" for n in lines))
    for anchor in ("L201", "L199-L300", "nothing%", "<b>$&"):
        change_anchor(page, anchor)
        expect(page.get_by_role("alert")).to_contain_text(f"#{anchor}")
        expect(page.get_by_role("alert")).to_be_in_viewport()
    change_anchor(page, "L1")
    expect(page.get_by_role("alert")).to_have_count(0)
    page.goto(f"{TOP}/blame/main/z#L201")
    expect(page.get_by_role("alert")).to_contain_text("#L201")
    assert "/blame/" in page.url


def test_lines_of_a_diff_are_found_on_its_other_pages_and_can_be_linked(visit):
    page = visit(f"{TOP}/commit/long#{GITHUB}L100-R101")
    expect_marked(page, "-line 100", "+hundred", " line 101")
    assert "page=2" in page.url
    change_anchor(page, f"{GITLAB}_101_100")
    expect_marked(page, "+hundred")
    page.locator(f"#{GITHUB}R102").click()
    page.locator(f"#{GITHUB}R101").click(modifiers=["Shift"])
    expect(page).to_have_url(re.compile(f"#{GITHUB}R101-R102$"))
    page.get_by_text("Options").click()
    page.get_by_role("link", name="Side by side").click()
    expect(page.locator(".split .chosen")).to_have_count(2)
    for anchor in (f"{GITHUB}R5", f"diff-{'0' * 64}"):
        change_anchor(page, anchor)
        expect(page.get_by_role("alert")).to_contain_text(anchor)
    page.goto(f"{TOP}/commit/long#{GITLAB}")
    expect(page.locator(f".changed#{GITHUB}")).to_be_in_viewport()


def test_single_places_need_no_script(visit):
    page = visit(f"{TOP}#readme", java_script_enabled=False)
    expect(page.locator("#readme h2")).to_be_in_viewport()
    for anchor in (GITHUB, GITLAB, f"{GITHUB}R100", f"{GITLAB}_101_100"):
        page.goto("about:blank")
        page.goto(f"{TOP}/commit/short#{anchor}")
        expect(page.get_by_text("+hundred")).to_be_in_viewport()


def test_marked_lines_the_view_and_the_ref_are_kept(visit):
    page = visit(f"{TOP}/blob/main/README.md#L120")
    expect_marked(page, "line 120")
    page.locator("#L121 a").click(modifiers=["Shift"])
    page.locator(".switcher summary").click()
    page.get_by_role("link", name="v1").click()
    expect(page).to_have_url(re.compile(r"/v1/README.md\?.*plain=1#L120-L121"))
    for name, address in (("Blame", "/blame/v1/"), ("简体中文", "lang=zh-CN")):
        page.get_by_role("link", name=name, exact=True).click()
        expect(page).to_have_url(re.compile(address))
        expect_marked(page, "line 120", "line 121")
    for tab, address in ((1, "/commits/v1"), (0, "/tree/v1")):
        page.locator(".sections a").nth(tab).click()
        expect(page).to_have_url(re.compile(address))


def test_marked_lines_outlast_signing_in(visit, shared, publish, repo):
    name = publish(repo, "--private")
    page = visit(f"/{name}/-/blob/main/z#L120-121")
    page.get_by_role("link", name="Sign in").first.click()
    page.get_by_label("Access token").fill(shared.run("token", "create", "lines", "--all").strip())
    page.get_by_role("button", name="Sign in").click()
    expect_marked(page, "line 120", "line 121")
