import time
from datetime import UTC, datetime

import pytest

from forge.web.display.formatting import months_before
from tests.support.odd import MARKUP
from tests.support.repos import Repo
from tests.support.site import text_of

DAY = 86400
NOW = int(time.time())
ODD = "/acme/odd/-/branches"


@pytest.fixture(scope="module")
def many(shared, tmp_path_factory):
    """`new-N` is N days old and `old-N` is 100 + N; main is between them."""
    repo = Repo(tmp_path_factory.mktemp("many") / "many.git")
    repo.commit(at=NOW - 50 * DAY)
    for number in range(1, 24):
        repo.commit(f"new-{number}", at=NOW - number * DAY - 60, author=f"Émile Dev{number % 2}")
    for number in range(1, 6):
        repo.commit(f"old-{number}", at=NOW - (100 + number) * DAY, authored_at=NOW - DAY - 60)
    shared.run("add", repo, "--name", "many")
    return "/many/-/branches"


def row_of(server, url, name):
    rows = server.page(f"{url}/all", params={"search": name}).select(".row")
    return next(row for row in rows if row.select_one(".ref").text == name)


def numbered(prefix, numbers):
    return [f"{prefix}-{number}" for number in numbers]


def test_the_overview_has_the_default_and_five_of_each_and_offers_more_past_five(server, many):
    others = numbered("new", range(1, 6)) + numbered("old", range(5, 0, -1))
    assert server.names(many) == ["main", *others]
    page = server.page(many)
    assert [link.text for link in page.select(".more")] == ["Show more active branches"]
    assert page.select(".sort") == []


def test_tabs_sorts_and_pages(server, many):
    assert server.names(f"{many}/active") == numbered("new", range(1, 21))
    assert server.names(f"{many}/active?page=2") == [*numbered("new", range(21, 24)), "main"]
    assert server.names(f"{many}/stale") == numbered("old", range(5, 0, -1))
    assert server.names(f"{many}?state=stale&sort=updated_desc") == numbered("old", range(1, 6))
    assert server.names(f"{many}/stale?sort=name_asc") == numbered("old", range(1, 6))
    assert server.names(f"{many}/all?sort=name_asc")[:3] == ["main", "new-1", "new-10"]
    assert server.names(f"{many}/all?sort=updated_asc")[:6] == [
        *numbered("old", range(5, 0, -1)),
        "main",
    ]


def test_odd_arguments_get_a_sensible_answer(server, many):
    first, last = server.names(f"{many}/all"), server.names(f"{many}/all?page=2")
    for page, expected in (
        ("0", first),
        ("-1", first),
        ("x", first),
        ("²", first),
        ("9" * 50, last),
    ):
        assert server.names(f"{many}/all/?page={page}") == expected
    assert "sort=size" in server.page(f"{many}/all?sort=size").select_one(".notice").text
    assert server.fetch(f"{many}?search=a+b", 302).headers["Location"] == f"{many}/all?search=a+b"
    server.fetch(f"{many}?state=other", 404)
    assert "limited to 500" in server.fetch(f"{many}/all?search={'a' * 501}", 400).text


def test_paging_and_sorting_keep_the_search(server, many):
    page = server.page(f"{many}/all?search=new&sort=name_asc")
    assert server.names(page.select_one("a[rel=next]")["href"]) == numbered("new", (7, 8, 9))
    assert server.names(page.select(".sort a")[1]["href"])[0] == "new-23"


@pytest.mark.parametrize(
    ("search", "expected"),
    [
        ("FIX", ["Fix", "fix"]),
        ("^x", ["x", "x.json", "x.tar", "x.zip"]),
        ("^x$", ["x"]),
        ("score$", ["underXscore", "under_score"]),
        ("r_s", ["under_score"]),
        ("%", ["1%1.0", "a%2Fb"]),
        ("a+b", ["a+b"]),
        ("gh*orig", ["gh/dev-5/8/orig"]),
        ("  base   DEV-5 ", ["gh/dev-5/8/base"]),
        ("ТЕСТ", ["тест"]),
        ("登录", ["功能/登录"]),
        ("author:rené", ["latin1", "unknown-encoding"]),
        ("author：张三", ["gbk"]),
        ('author:"ada example" json', ["x.json"]),
        ("^^x", []),
        ("\\", []),
        ("x\0", []),
    ],
)
def test_search(server, search, expected):
    assert server.names(f"{ODD}/all", params={"search": search, "sort": "name_asc"}) == expected


def test_an_exact_match_comes_first(server, many):
    assert server.names(f"{many}/all?search=NEW-2&sort=updated_asc")[:2] == ["new-2", "new-23"]


def test_a_row(server, publish, upstream):
    base = upstream.git("rev-parse", "main")
    upstream.set("refs/heads/done", base)
    upstream.commit("topic")
    tip = upstream.commit(
        "topic", message="Fix it\n\nAt length", author="Ada", at=NOW - 3 * DAY - 60
    )
    for _ in range(3):
        upstream.commit()
    url = f"/{publish(upstream)}/-/branches"
    row = row_of(server, url, "topic")
    assert text_of(row.select_one(".what")) == f"topic {tip[:8]} Fix it Ada authored 3 days ago"
    assert row.select_one(".copy")["data-copy"] == "topic"
    assert row.select_one(".divergence")["aria-label"] == "3 behind and 2 ahead of main"
    assert [link.text for link in row.select(".download a")] == ["zip", "tar.gz", "tar.bz2", "tar"]
    badges = [[b.text for b in row_of(server, url, n).select(".badge")] for n in ("main", "done")]
    assert badges == [["default"], ["merged"]]
    header = text_of(server.page(url).select_one(".facts"))
    assert header.startswith(f"Upstream: {upstream} Synced just now Next sync in ")


def test_a_row_shows_a_sync_at_once(shared, server, publish, upstream):
    upstream.commit("topic")
    name = publish(upstream)
    for behind in ("0", "1"):
        assert row_of(server, f"/{name}/-/branches", "topic").select_one(".behind").text == behind
        upstream.commit()
        shared.run("sync", name)


def test_both_dates_show_when_they_differ(server, many):
    byline = text_of(row_of(server, many, "old-1").select_one(".byline"))
    assert byline == "Tester authored 1 day ago · committed 3 months ago"


@pytest.mark.parametrize(
    ("name", "shown"),
    [
        ("latin1", "Café fix René authored Apr 27, 2023"),
        ("gbk", "修复 张三 authored"),
        ("unknown-encoding", "Café René authored"),
        ("epoch", "authored Jan 1, 1970"),
        ("far-future", "authored Dec 31, 9999"),
        ("bad-zone", "authored Apr 27, 2023"),
        ("markup", MARKUP),
        ("<b>bold</b>", "<b>bold</b>"),
        ("caf\ufffd", "caf\ufffd"),
        ("orphan", "No shared history"),
    ],
)
def test_odd_commits_are_shown_as_text(server, name, shown):
    row = row_of(server, ODD, name)
    assert shown in text_of(row)
    assert row.select("img, b, script, .merged") == []


def test_an_empty_upstream_has_a_page_and_fills_later(shared, server, publish, tmp_path):
    repo = Repo(tmp_path / "empty.git")
    name = publish(repo)
    assert "no branches yet" in server.page(f"/{name}", follow_redirects=True).text
    server.fetch(f"/{name}/tarball", 404)
    repo.commit("trunk")
    shared.run("sync", name)
    assert server.names(f"/{name}/-/branches") == ["trunk"]


def test_the_page_needs_no_repository(shared, server, publish, upstream, tmp_path):
    upstream.commit("topic")
    name = publish(upstream)
    shared.repository(name).path.rename(tmp_path / "away")
    for tab in ("", "/stale", "/all", "/all?search=i&sort=name_asc"):
        assert sorted(server.names(f"/{name}/-/branches{tab}")) == ["main", "topic"]


def test_stale_goes_by_calendar_months():
    def earlier(*date):
        seconds = months_before(int(datetime(*date, tzinfo=UTC).timestamp()), 3)
        return datetime.fromtimestamp(seconds, UTC).timetuple()[:3]

    assert earlier(2024, 5, 31) == (2024, 2, 29)
    assert earlier(2024, 3, 15) == (2023, 12, 15)
