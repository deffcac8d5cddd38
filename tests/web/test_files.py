"""The arguments of a file's page, its blame, and what stays when the reader moves on."""

from urllib.parse import quote

import pytest

from tests.support.repos import LINK, Repo, raw
from tests.support.site import text_of

TOP = "/files/up/-"
ODD = 'caf\udce9 "q".md'
TEXT = "".join(f"line {n}\n" for n in range(20))


@pytest.fixture(scope="module", autouse=True)
def repo(shared, tmp_path_factory):
    repo = Repo(tmp_path_factory.mktemp("files") / "up.git")
    others = {"large": "x\n" * 600_000, "binary": b"\0", "empty": "", "link": (LINK, "empty")}
    repo.commit(files={ODD: TEXT, "d/f": "1\n", **others})
    repo.set_many({f"refs/tags/v{n}": "main" for n in range(25)})
    repo.commit("moved", {ODD: None, "new": f"{TEXT}more\n"})
    shared.run("add", repo, "--name", "files/up")
    return repo


@pytest.mark.parametrize(
    ("path", "reason"),
    [
        ("large", "over 1.0 MiB"),
        ("binary", "no lines"),
        ("empty", "no lines"),
        ("link", "no lines"),
    ],
)
def test_a_file_without_a_blame_says_why(server, path, reason):
    notice = server.page(f"{TOP}/blame/main/{path}").select_one(".notice")
    assert reason in notice.text
    assert server.page(notice.a["href"]).select(".subject")


def test_blame_leads_to_the_file_before_a_change(server):
    page = server.page(f"{TOP}/blob/moved/new?blame=1")
    assert [bool(group.select(".before")) for group in page.select(".blame")] == [False, True]
    assert "20 lines" in text_of(server.page(page.select_one(".before")["href"]))


@pytest.mark.parametrize(
    ("url", "terms"),
    [
        ("blob/main/d/f?plain=0&ts=4", ["ts=4"]),
        ("blob/main/d/f?plain=yes", ["plain=yes"]),
        ("blame/main/d/f?ignore_revs=true", ["ignore_revs=true"]),
        ("blame/main/d?ts=4", ["ts=4", "blame=1"]),
        ("refs?view=graph&sort=name", ["view=graph", "sort=name"]),
    ],
)
def test_what_cannot_be_applied_is_named(server, url, terms):
    page = server.page(f"{TOP}/{url}", follow_redirects=True)
    assert [term.text for term in page.select(".unapplied code")] == terms


def test_the_switcher_keeps_the_path_and_the_view_on_all_its_pages(server):
    form = server.page(f"{TOP}/blob/main/{quote(raw(ODD))}?plain=1").select_one(".switcher form")
    fields = {field["name"]: field["value"] for field in form.select("input")}
    first = server.page(form["action"], params=fields)
    second = server.page(first.select_one(".matches .all")["href"])
    names = [name.text for page in (first, second) for name in page.select(".matches bdi")]
    assert sorted(names) == sorted(["main", "moved", *(f"v{n}" for n in range(25))])
    assert "line 19" in server.page(second.select_one(".matches a")["href"]).select_one("#L20").text


@pytest.mark.parametrize("view", ["tree/v1/d", "blob/v1/d/f", "blame/v1/d/f", "commits/v1"])
def test_the_frames_tabs_keep_the_ref(server, view):
    tabs = [tab["href"] for tab in server.page(f"{TOP}/{view}").select(".sections a")]
    assert tabs[:2] == [f"{TOP}/tree/v1?ref_type=tags", f"{TOP}/commits/v1?ref_type=tags"]
