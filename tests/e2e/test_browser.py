import pytest
from playwright.sync_api import expect

from tests.support.unpack import files_of


@pytest.mark.parametrize("scripts", [True, False], ids=["with JavaScript", "without"])
def test_search_paging_and_a_download(visit, scripts):
    page = visit("/?search=acme/odd$", java_script_enabled=scripts)
    page.get_by_role("link", name="acme/odd", exact=True).click()
    page.get_by_role("link", name="Branches 34").click()
    page.get_by_role("link", name="All", exact=True).click()
    expect(page.locator(".row")).to_have_count(20)
    page.get_by_role("link", name="Next").click()
    expect(page.locator(".row")).to_have_count(14)

    page.get_by_role("searchbox").fill("dev-5 8/")
    page.keyboard.press("Enter")
    expect(page.locator(".row")).to_have_count(2)
    page.locator(".sort summary").click()
    page.get_by_role("link", name="Name").click()
    expect(page.locator(".ref")).to_have_text(["gh/dev-5/8/base", "gh/dev-5/8/orig"])

    page.get_by_label("Download source code: gh/dev-5/8/orig").click()
    with page.expect_download() as download:
        page.get_by_role("link", name="tar.bz2").click()
    assert download.value.suggested_filename == "odd-gh-dev-5-8-orig.tar.bz2"
    assert files_of(download.value.path().read_bytes())["WHICH"][1] == b"gh/dev-5/8/orig\n"


@pytest.mark.parametrize("scripts", [True, False], ids=["with JavaScript", "without"])
def test_switching_the_ref_keeps_the_file(visit, scripts):
    page = visit("/acme/odd", java_script_enabled=scripts)
    page.get_by_role("link", name="WHICH").click()
    page.locator(".switcher summary").click()
    page.get_by_role("searchbox").fill("тест")
    if not scripts:
        page.keyboard.press("Enter")
    page.get_by_role("link", name="тест").click()
    expect(page.locator("#L1 td").last).to_have_text("тест")


def test_a_range_of_lines_is_marked(visit):
    page = visit("/acme/odd/blob/main/.gitattributes#L1-L2")
    expect(page.locator(".chosen")).to_have_count(2)
    page.locator("#L3 a").click(modifiers=["Shift"])
    expect(page.locator(".chosen")).to_have_count(3)


def test_a_row_works_by_keyboard(visit):
    permissions = ["clipboard-read", "clipboard-write"]
    page = visit("/acme/odd/-/branches/all?search=登录", permissions=permissions)
    page.evaluate("() => { window.setTimeout = () => 0; }")  # or the message goes after 2 seconds
    page.get_by_role("button", name="Copy branch name").press("Enter")
    expect(page.get_by_role("status")).to_have_text("Copied")
    assert page.evaluate("navigator.clipboard.readText()") == "功能/登录"

    menu = page.get_by_label("Download source code: 功能/登录")
    menu.press("Enter")
    page.keyboard.press("Tab")
    expect(page.get_by_role("link", name="zip")).to_be_focused()
    page.keyboard.press("Escape")
    expect(page.get_by_role("link", name="zip")).to_be_hidden()
    expect(menu).to_be_focused()


@pytest.mark.parametrize("locale", ["en", "zh-CN"])
def test_no_page_is_wider_than_a_phone(visit, locale):
    page = visit("/", viewport={"width": 375, "height": 700}, locale=locale, color_scheme="dark")
    pages = ("branches", "branches/all", "tags", "tags/v1.0", "history", "nothing/" + "x" * 200)
    pages += ("tree/main", "commits/main", "commit/main", "blame/main/run.sh", "compare/main...x")
    for url in ("/", "/-/sign-in", *(f"/acme/odd/-/{each}" for each in pages)):
        page.goto(url)
        assert page.evaluate("document.documentElement.scrollWidth") <= 375, url


def test_signing_in_leads_back_to_the_private_page(visit, shared, publish, upstream):
    name = publish(upstream, "--private")
    page = visit(f"/{name}/-/branches", java_script_enabled=False)
    page.get_by_role("link", name="Sign in").click()
    page.get_by_label("Access token").fill(shared.run("token", "create", "web", "--all").strip())
    page.get_by_role("button", name="Sign in").click()
    expect(page.locator(".ref")).to_have_text(["main"])
