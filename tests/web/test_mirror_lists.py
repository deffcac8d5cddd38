"""The list of mirrors, and groups' pages. The mirrors are declared, and none is ever synced."""

import pytest

from tests.support.site import text_of

MIRRORS = [  # in the order in which they are added
    "upstream = 'https://github.com/madler/zlib'\naliases = ['old/libz']",
    "upstream = 'git@github.com:Acme/tool.git'\nprivate = false\ndescription = ':tada: Sharp'",
    "upstream = 'https://gitlab.com/acme/sub/deep'",
    "upstream = 'https://git.example.org:8443/Acme/other'\nname = 'elsewhere'",
    "upstream = 'file:///nowhere/c++/git+git'\nname = 'acme-labs/plus'",
    "upstream = 'https://github.com/acme/secret'\nprivate = true",
    "upstream = 'https://github.com/covert/one'\nprivate = true\naliases = ['veiled/one']",
    "upstream = 'https://gitlab.com/madler/zlib/contrib/minizip'",
]
ZLIB, TOOL, DEEP, OTHER = "madler/zlib", "Acme/tool", "acme/sub/deep", "elsewhere"
PLUS, MINIZIP = "acme-labs/plus", "madler/zlib/contrib/minizip"


@pytest.fixture(scope="module")
def site(module_forge):
    module_forge.configure("".join(f"[[mirrors]]\n{each}\n" for each in MIRRORS))
    module_forge.run("list")
    for name, synced_at in ((TOOL, 300), (ZLIB, 200), (DEEP, 100)):
        module_forge.sql("UPDATE mirrors SET last_success_at = ? WHERE name = ?", synced_at, name)
    for name in (TOOL, DEEP, OTHER, "acme/secret"):
        failure = "failure_count = 1, last_error = 'Gone', last_cause = 'missing'"
        module_forge.sql(f"UPDATE mirrors SET {failure} WHERE name = ?", name)
    with module_forge.serve() as server:
        yield server


def listed(site, url, **options):
    return [each.text for each in site.page(url, **options).select(".row .title")]


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("/ACME/", [DEEP, TOOL]),
        ("/acme/sub", [DEEP]),
        ("/madler/zlib/contrib", [MINIZIP]),
        ("/old", [ZLIB]),
        ("/www.github.com/acme", [TOOL]),
        ("/gitlab.com/acme", [DEEP]),
        ("/git.example.org:8443/acme", [OTHER]),
        ("/github.com/acme-labs", [PLUS]),
        ("/github.com", [PLUS, TOOL, ZLIB]),
        ("/acme?search=sharp", [TOOL]),
        ("/acme?tab=repositories&q=deep", [DEEP]),
    ],
)
def test_a_group_lists_its_mirrors(site, url, expected):
    assert listed(site, url) == expected
    assert not site.page(url).select(".notice")


@pytest.mark.parametrize(
    "url", ["/acm", "/ac_e", "/acme/-", "/acme?go-get=1", "/git.example.org/acme", "/:group"]
)
def test_what_is_no_group(site, url):
    site.fetch(url, 404)


def test_a_mirror_keeps_its_address_beside_a_group_of_that_name(site):
    assert "Upstream:" in site.page("/madler/zlib").text


def test_each_part_of_an_owner_links_to_its_group(site):
    for url in ("/acme/sub/deep", "/gitlab.com/acme/sub/deep/-/tags"):
        links = [(link.text, link["href"]) for link in site.page(url).select("h1 a")]
        assert links == [("acme", "/acme"), ("sub", "/acme/sub"), ("deep", "/acme/sub/deep")]
    assert text_of(site.page("/MADLER").h1) == "madler group"
    project = site.fetch("/api/v4/projects/acme%2Fsub%2Fdeep").json()
    assert project["namespace"]["web_url"] == f"{site.url}/acme/sub"
    assert site.fetch("/api/v3/repos/madler/zlib").json()["owner"]["html_url"].endswith("/madler")


def test_a_group_of_private_mirrors_looks_like_a_missing_one(site, module_forge):
    for form in ("/{}", "/github.com/{}", "/{}?state=failing"):
        missing = site.fetch(form.format("absent"), 404)
        for name in ("covert", "veiled"):
            answer = site.fetch(form.format(name), 404)
            assert answer.text.replace(name, "absent") == missing.text
            assert answer.headers.keys() == missing.headers.keys()
    token = module_forge.run("token", "create", "reader", "--mirror", "covert/one").strip()
    assert listed(site, "/covert", auth=("", token)) == ["covert/one"]
    assert listed(site, "/acme", auth=("", token)) == [DEEP, TOOL]


@pytest.mark.parametrize(
    ("search", "expected"),
    [
        ("acme/sub/deep.git", [DEEP]),
        ("madler/zlib.git$", [ZLIB]),
        ("https://www.github.com/madler/zlib.git/", [ZLIB]),
        ("git@github.com:madler/zlib.git", [ZLIB]),
        ("https://github.com/acme/tool", [TOOL]),
        ("https://forge.example.org/acme/sub/deep.git", [DEEP]),
        (" ".join(f"a://{n % 10}/{n // 10}" for n in range(55)), []),
        ("git+git", [PLUS]),
        ("c%2B%2B", [PLUS]),
        ("LIBZ", [ZLIB]),
        ("^old/", [ZLIB]),
        ("^acme/ sharp", [TOOL]),
        ("veiled", []),
        (" ".join(f"^{chr(0x4E00 + n)}" for n in range(166)), []),
    ],
)
def test_search(site, search, expected):
    assert listed(site, "/", params={"search": search}) == expected


def test_a_row_shows_its_upstream_as_people_write_it(site):
    assert site.page("/acme-labs").select_one(".byline").text == "file:///nowhere/c++/git+git"
    assert "c++/git+git" in site.page(f"/{PLUS}").select_one(".facts").text
    assert site.page("/acme").select_one(".description").text == "🎉 Sharp"


@pytest.mark.parametrize(
    ("sort", "expected"),
    [
        ("name_desc", [MINIZIP, ZLIB, OTHER, TOOL, DEEP, PLUS]),
        ("updated_desc", [TOOL, ZLIB, DEEP, MINIZIP, PLUS, OTHER]),
        ("latest_activity_asc", [OTHER, PLUS, MINIZIP, DEEP, ZLIB, TOOL]),
        ("created_desc", [MINIZIP, PLUS, OTHER, DEEP, TOOL, ZLIB]),
    ],
)
def test_sorting(site, sort, expected):
    assert listed(site, f"/?sort={sort}") == expected


def test_each_choice_keeps_the_others(site):
    page = site.page("/?search=acme&sort=name_desc&state=failing&page=9")
    assert [each.text for each in page.select(".title")] == [OTHER, TOOL, DEEP]
    assert [text_of(tab) for tab in page.select(".tabs a")] == ["All 4", "Failing 3"]
    assert "was not found" in page.select_one(".cause").text
    assert page.select_one(".tabs a")["href"] == "/?search=acme&sort=name_desc"
    assert page.select(".sort a")[-1]["href"] == "/?search=acme&sort=created_asc&state=failing"
    form = {each["name"]: each["value"] for each in page.select(".search input")}
    assert form == {"search": "acme", "sort": "name_desc", "state": "failing"}
    assert "No mirror is failing" in site.page("/madler?state=failing").text


def test_what_is_not_applied_is_named(site):
    notice = site.page("/?sort=stars&state=odd&language=c&search=author:ada").select_one(".notice")
    for term in ("sort=stars", "state=odd", "language=c", "author:ada"):
        assert term in notice.text
