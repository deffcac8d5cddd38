"""What holds for the whole site: the list of mirrors, languages, weight and error pages."""

import random
import re
from pathlib import Path

import pytest
from babel.messages.extract import extract_from_dir
from babel.messages.pofile import read_po

from tests.support.effort import scaled, seed
from tests.support.site import text_of

ROOT = Path(__file__).parents[2]


def test_the_list_of_mirrors_is_searchable_and_paged(forge, tmp_path):
    entry = '[[mirrors]]\nupstream = "/srv/{0}"\nname = "Group/r{0:02}"\ndescription = "{1}"\n'
    forge.configure("".join(entry.format(n, "Ünique" if n == 7 else "") for n in range(23)))
    with forge.serve() as server:

        def names(url):
            return [link.text for link in server.page(url).select(".title")]

        assert names("/") == [f"Group/r{n:02}" for n in range(20)]
        assert names("/?page=2") == ["Group/r20", "Group/r21", "Group/r22"]
        assert names("/?search=group+ünique") == names("/?search=r07$") == ["Group/r07"]
        assert "No mirror matches" in server.page("/?search=_").text


def test_nested_mirrors_are_told_apart(shared, server, upstream):
    for name in ("chromium/src", "chromium/src/build", "archive/tree", "项目/文档"):
        shared.run("add", upstream, "--name", name)
        for url in (f"/{name}", f"/{name.upper()}.git", f"/{name}/"):
            heading = server.page(url, follow_redirects=True).h1
            assert "/".join(link.text for link in heading.select("a")) == name
        server.fetch(f"/{name}/archive/main.zip")


@pytest.mark.parametrize(
    ("header", "language"),
    [("zh-CN,zh;q=0.9", "zh-CN"), ("fr, zh-Hans;q=0.8, en;q=0.5", "zh-CN"), ("zh;q=0, *", "en")],
)
def test_the_browser_chooses_the_language(server, header, language):
    assert server.page("/", headers={"Accept-Language": header}).html["lang"] == language


def test_the_switch_keeps_the_page_and_is_remembered(server):
    switch = server.page("/acme/odd/-/branches/all?search=gbk").select_one("a[hreflang]")["href"]
    page = server.page(switch)
    assert [tab.text for tab in page.select(".tabs a")] == [
        "概览",
        "活跃",
        "非活跃",
        "全部",
        "已删除",
    ]
    assert text_of(page.select_one(".byline")) == "张三 编写于 2023年4月27日"
    assert "找不到镜像" in server.page("/nope", 404, headers={"Accept-Language": "en"}).text


def test_every_message_is_translated_with_its_placeholders():
    methods = [("**.py", "python"), ("**.html", "jinja2"), ("**.xml", "jinja2")]
    options = {"**.html": {"trimmed": "true", "silent": "false"}}
    found = (extract_from_dir(ROOT / top, methods, options) for top in ("forge/web", "templates"))
    used = {message for messages in found for _, _, message, _, _ in messages}
    used = {message[:2] if isinstance(message, tuple) else message for message in used}
    with (ROOT / "forge/web/display/translations/zh-CN.po").open("rb") as file:
        catalogue = [message for message in read_po(file) if message.id]
    assert {message.id for message in catalogue} == used, "run scripts/translations"
    for message in catalogue:
        pair = (message.id, message.string)
        english, chinese = (each[0] if message.pluralizable else each for each in pair)
        assert chinese, english
        assert {*re.findall(r"%\(\w+\)", english)} == {*re.findall(r"%\(\w+\)", chinese)}


@pytest.mark.parametrize("url", ["/acme/odd/-/branches/all", "/acme/odd"])
def test_a_first_visit_is_light_and_all_from_this_server(server, url):
    response, page = server.fetch(url), server.page(url)
    assets = [each.get("src") or each["href"] for each in page.select("[src], link[href]")]
    assert all(asset.startswith("/-/static/") for asset in assets)
    assert len(response.content) + sum(len(server.fetch(a).content) for a in assets) < 100_000
    policy = response.headers["Content-Security-Policy"]
    assert policy.startswith("default-src 'none'")
    assert "unsafe" not in policy
    assert page.select("[style], style, script:not([src])") == []
    assert all(link["rel"] == ["nofollow"] for link in page.select("a[href*='/archive/']"))


@pytest.mark.parametrize(
    ("url", "status", "said"),
    [
        ("/acme/od/-/branches", 404, "no mirror named “acme/od”"),
        ("/<b>%FF", 404, "no mirror named “<b>\ufffd”"),
        ("/:mirror/-/branches", 404, "no mirror named"),
        ("/acme/odd/-/wiki", 404, "nothing at “/acme/odd/-/wiki”"),
        ("/-/nothing", 404, "nothing at"),
        ("/acme/odd/archive/nope.zip", 404, "no branch, tag or commit named “nope”"),
        ("/a" * 301, 414, "too long"),
    ],
    ids=range(7),
)
def test_error_pages_say_what_is_missing_and_offer_a_way_on(server, url, status, said):
    page = server.page(url, status)
    assert said in page.text
    for link in page.select(".actions a"):
        server.fetch(link["href"], follow_redirects=True)


def test_service_addresses(server):
    assert server.fetch("/-/healthz").text == "ok\n"
    assert "Disallow: /*/archive/" in server.fetch("/robots.txt").text
    assert server.post("/acme/odd/-/branches").status_code == 405


def test_no_url_gives_a_server_error(server):
    rng = random.Random(seed(1))
    parts = ["-", "archive", "branches", "tags", "history", "all", "refs", "heads", "main"]
    parts += [
        "v1.0",
        "HEAD",
        "tarball",
        "abcd",
        "tree",
        "blob",
        "raw",
        "blame",
        "commit",
        "commits",
    ]
    parts += ["compare", "main...x", "..", "docs", "link", "WHICH", "files", "diff", "refs"]
    parts += ["%00", "%FF", "%2F", "%2e%2e", "%0A", "", ".zip", "x.tar.gz", ".sha256", "1", "%25"]
    keys = ["path", "ref_type", "page", "sort", "search", "state", "lang", "archive", "next"]
    keys += ["ref", "ref_name", "from", "sha", "since", "author", "per_page", "regex", "view"]
    starts = ["/", "/acme/odd/", "/acme/odd/-/", "/api/v4/projects/acme%2Fodd/repository/"]
    starts += [f"/acme/odd/-/{view}/" for view in ("archive", "blame/x", "commits/x", "compare")]
    for _ in range(scaled(600, 15_000)):
        path = "/".join(rng.choices(parts, k=rng.randrange(5)))
        start = rng.choice(starts)
        url = f"{server.url}{start}{path}?{rng.choice(keys)}={rng.choice(parts)}"
        assert server.request(rng.choice(["GET", "GET", "POST"]), url).status_code < 500, url


@pytest.mark.parametrize("page", ["", "/-/branches/all", "/-/tags", "/-/commits", "/-/history"])
def test_a_page_names_the_arguments_that_it_did_not_apply(server, page):
    harmless = "utm_source=mail&lang=en&page=1&ref_type=heads&empty="
    assert not server.page(f"/acme/odd{page}?{harmless}").select(".unapplied")
    shown = server.page(f"/acme/odd{page}?page=last&ref_type=x&<b>=1").select(".unapplied code")
    assert sorted(each.text for each in shown) == ["<b>=1", "page=last", "ref_type=x"]


def test_the_branches_page_and_all_that_it_loads_are_under_30_kb_as_sent(server):
    page = server.page("/acme/odd/-/branches/all")
    assert len(page.select(".row")) == 20
    loaded = page.select("link[rel=stylesheet], link[rel=icon], script[src]")
    urls = ["/acme/odd/-/branches/all", *(each.get("href") or each["src"] for each in loaded)]
    assert sum(server.fetch(url).num_bytes_downloaded for url in urls) < 30_000
