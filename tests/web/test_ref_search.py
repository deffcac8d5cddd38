"""Searching branches and tags by author, and what a search keeps or cannot apply."""

import time

import pytest

from tests.support.repos import APRIL_2023, Repo
from tests.support.site import text_of

NOW = int(time.time())
AUTHORS = {
    "fix-old": "Ana de Souza",
    "fix-new": "Ana de Souza",
    "docs": "Ana de Souza",
    "de-souza": "Ana Lima",
    "longer": "Mariana de Souza Reis",
    "ana": "Ana",
    "irish": "Dan O'Brien",
    "dutch": "'t Hart",
    "nickname": 'Bo "B" Li',
    "wide-quotes": "Bo \uff02C\uff02 Li",
    "spaced": "Jo  Wu",
    "stars": "^A*a$",
    "percent": "100% & _",
}
HERS = ["docs", "fix-new", "fix-old"]
URL = "/people/-/branches"


@pytest.fixture(scope="module", autouse=True)
def _people(shared, tmp_path_factory):
    """Each branch has a tag of its name, and `gone-fix` was hers."""
    repo = Repo(tmp_path_factory.mktemp("people") / "people.git")
    root = repo.commit()
    tips = {
        name: repo.commit(
            name, author=author, at=NOW if "new" in name else APRIL_2023, parents=[root]
        )
        for name, author in AUTHORS.items()
    }
    repo.set_many({f"refs/tags/{name}": tip for name, tip in tips.items()})
    repo.commit("gone-fix", author="Ana de Souza")
    shared.run("add", repo, "--name", "people")
    repo.delete("refs/heads/gone-fix")
    shared.run("sync", "people")


def unapplied(page):
    return [term.text for term in page.select(".unapplied code")]


@pytest.mark.parametrize("url", [f"{URL}/all", "/people/-/tags"])
@pytest.mark.parametrize(
    ("search", "expected"),
    [
        ("author:Ana de Souza", HERS),
        ("author: ana  DE souza", HERS),
        ("author:'Ana de Souza'", HERS),
        ("author:\u2018Ana de Souza\u2019", HERS),
        ("author:“Ana de Souza”", HERS),
        ("author:Ana de Souza fix", ["fix-new", "fix-old"]),
        ("old author:Ana de Souza fix", ["fix-old"]),
        ("author:de Souza", [*HERS, "longer"]),
        ("author:Ana de Sou", [*HERS, "longer"]),
        ("author:Ana", ["ana"]),
        ("author:^Ana", ["ana", "de-souza", *HERS]),
        ("author:Ana de Souza Reis", ["longer"]),
        ("author:Ana de Sousa", []),
        ("author:'Dan O'Brien' irish", ["irish"]),
        ("author:'t Hart", ["dutch"]),
        ('author:Bo "B" Li', ["nickname"]),
        ("author:Jo Wu", ["spaced"]),
    ],
)
def test_an_author_is_found_as_a_row_shows_the_name(server, url, search, expected):
    assert server.names(url, params={"search": search, "sort": "name_asc"}) == expected


def test_the_page_says_how_it_read_the_search(server):
    page = server.page(f"{URL}/all?search=author:Ana de Souza fix author:za")
    assert [text_of(each) for each in page.select(".applied span")] == [
        "Author is Ana de Souza",
        "Author contains za",
        "Name contains fix",
    ]
    assert "author:" in page.select_one(".search input")["placeholder"]


@pytest.mark.parametrize("url", [f"{URL}/all", "/people/-/tags"])
def test_a_click_on_an_author_gives_exactly_theirs(server, url):
    rows = server.page(f"{url}?sort=name_asc").select(".row")
    links = {row.select_one(".ref").text: row.select_one("a.author")["href"] for row in rows}
    for name, author in AUTHORS.items():
        assert server.names(links[name]) == sorted(n for n in AUTHORS if AUTHORS[n] == author)


def test_a_click_on_an_author_keeps_the_tab_the_sort_and_the_words(server):
    link = server.page(f"{URL}/stale?search=fix&sort=name_asc").select_one("a.author")["href"]
    assert link == f"{URL}/stale?sort=name_asc&search=fix+author%3A%22Ana+de+Souza%22"
    assert server.names(link) == ["fix-old"]
    on_overview = server.page(URL).select("a.author")[1]["href"]
    assert sorted(server.names(on_overview)) == HERS


def test_tabs_searches_and_sorts_keep_each_other(server):
    page = server.page(f"{URL}/stale?search=fix&sort=name_asc")
    form = page.select_one("form.search")
    assert form["action"] == f"{URL}/stale"
    assert {each["name"]: each["value"] for each in form.select("input")} == {
        "search": "fix",
        "sort": "name_asc",
    }
    assert [link["href"] for link in page.select(".tabs a")[1:]] == [
        f"{URL}/{tab}?search=fix&sort=name_asc" for tab in ("active", "stale", "all", "deleted")
    ]


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("all?search=fix", [["gone-fix"]]),
        ("all?search=gone", [["gone-fix"]]),
        ("all?search=author:Ana de Souza gone", [["gone-fix"]]),
        ("active?search=docs", [["docs"]]),
        ("all?search=docs", []),
        ("stale?search=nothing", []),
    ],
)
def test_a_search_points_to_the_matches_in_other_tabs(server, url, expected):
    links = server.page(f"{URL}/{url}").select(".elsewhere a")
    assert [server.names(link["href"]) for link in links] == expected


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("-/branches?protected=1", ["protected=1"]),
        ("-/branches?search=a&protected=1", ["protected=1"]),
        ("-/branches?state=stale&sort=name_asc&search=a&page=1", []),
        ("-/branches/all?state=stale", ["state=stale"]),
        ("-/branches/all?sort=size", ["sort=size"]),
        ("-/branches/all?search=is:Merged fix -author:ana", ["is:Merged", "-author:ana"]),
        (
            "-/branches/all?page_token=refs/heads/no&offset=1",
            ["page_token=refs/heads/no", "offset=1"],
        ),
        ("-/branches/all?offset=1", ["offset=1"]),
        ("-/branches/deleted?after=x", ["after=x"]),
        ("branches/yours?query=fix", ["state=yours"]),
        ("branches/all?query=fix", []),
        ("tags?after=nothing", ["after=nothing"]),
        ("releases?q=draft:true&expanded=true", ["draft:true"]),
        ("-/tags?format=json", ["format=json"]),
        ("-/tags/docs?archive=rar", ["archive=rar"]),
        ("-/history?kind=other&since=2020", ["kind=other", "since=2020"]),
        ("activity?activity_type=pr_merge&actor=ana", ["activity_type=pr_merge", "actor=ana"]),
    ],
)
def test_what_cannot_be_applied_is_named(server, url, expected):
    assert unapplied(server.page(f"/people/{url}", follow_redirects=True)) == expected


@pytest.mark.parametrize(
    "url",
    [
        "tags?after=nickname&sort=name_asc",
        "-/tags?page_token=refs/tags/nickname&sort=name_asc",
        "-/branches?state=all&offset=1&page_token=refs/heads/nickname&sort=name_asc",
    ],
)
def test_another_hosts_link_to_a_later_page_starts_there(server, url):
    page = server.page(f"/people/{url}", follow_redirects=True)
    assert [each.text for each in page.select(".ref")] == [
        "percent",
        "spaced",
        "stars",
        "wide-quotes",
    ]
    assert (text_of(page.select_one(".applied span")), unapplied(page)) == (
        "Listed after nickname",
        [],
    )
    assert server.names(page.select_one(".sort a")["href"])[0] == "ana"
