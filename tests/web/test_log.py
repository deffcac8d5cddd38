"""The log's filters, paging and renames, judged by git where git can tell."""

from xml.etree import ElementTree

import pytest

from tests.support.repos import APRIL_2023, Repo
from tests.support.site import text_of

DAY = 86400
TEXT = "".join(f"line {n}\n" for n in range(40))
AUTHORS = ("Ana de Souza", "Bo (a.k.a. B+)", "Émile")


def subjects(page):
    return [link.text for link in page.select(".subject")]


def numbers(page):
    return [int(subject.split()[-1]) for subject in subjects(page)]


def unapplied(page):
    return [term.text for term in page.select(".unapplied code")]


def walk(server, url, way="next"):
    while url:
        yield (page := server.page(url, follow_redirects=True))
        url = (link := page.select_one(f"a[rel={way}]")) and link["href"]


@pytest.fixture(scope="module")
def long(shared, tmp_path_factory):
    """Commit N is made N days after noon on 27 April 2023. The file is renamed in 30 and 60."""
    repo = Repo(tmp_path_factory.mktemp("log") / "up.git")
    for n in range(90):
        name, old = ("a", "src/b", "src/c")[n // 30], {30: "a", 60: "src/b"}.get(n)
        files = {name: f"{TEXT}{n}\n"} | ({old: None} if old else {})
        message = f"{'Fix [x]' if n % 10 == 5 else 'Work'} {n}"
        repo.commit(files=files, message=message, author=AUTHORS[n % 3], at=APRIL_2023 + n * DAY)
    repo.git("tag", "v1", "main~20")
    shared.run("add", repo, "--name", "log/long")
    return repo


@pytest.mark.parametrize("place", ["main", "main/src/c"])
@pytest.mark.parametrize(
    ("query", "is_wanted"),
    [
        ("author=ana+DE+souza", lambda n: n % 3 == 0),
        ("author=(a.k.a.+B%2B)", lambda n: n % 3 == 1),
        ("author=éMILE", lambda n: n % 3 == 2),
        ("author=a@example.org", lambda n: True),
        ("author=.*", lambda n: False),
        ("search=fix+[x]", lambda n: n % 10 == 5),
        ("search=fix&author=Ana", lambda n: n % 30 == 15),
        ("since=2023-04-29&until=2023-05-01", lambda n: 2 <= n <= 4),
        ("committed_after=2023-04-29&committed_before=2023-05-01", lambda n: 2 <= n <= 3),
        ("until=2023-04-29T13:00:00+02:00", lambda n: n <= 1),
        ("since=0001-01-01&until=9999-12-31", lambda n: True),
        ("since=2099-01-01", lambda n: False),
        ("until=1969-12-31", lambda n: False),
    ],
)
def test_a_filter_holds_on_every_page_and_across_renames(server, long, place, query, is_wanted):
    pages = list(walk(server, f"/log/long/commits/{place}?{query}"))
    assert [n for page in pages for n in numbers(page)] == [*filter(is_wanted, range(89, -1, -1))]
    assert unapplied(pages[-1]) == []
    assert len(pages[-1].select(".chip")) == len(query.split("&"))


def test_filters_stay_in_the_form_the_feed_the_path_and_the_switcher(server, long):
    page = server.page("/log/long/-/commits/main/src/c?search=fix&committed_before=2023-06-01")
    assert numbers(page) == [25, 15, 5]
    form = page.select_one(".filters")
    fields = {field["name"]: field["value"] for field in form.select("input")}
    assert numbers(server.page(form["action"], params=fields)) == [25, 15, 5]
    assert numbers(server.page(page.select_one(".trail a")["href"])) == [25, 15, 5]
    assert numbers(server.page(page.select_one(".byline a")["href"])) == [25]
    assert len(numbers(server.page(page.select(".chip")[1]["href"]))) == 9
    refs = server.page(page.select_one(".matches a")["href"])
    assert numbers(server.page(refs.select(".matches a")[-1]["href"])) == [25, 15, 5]
    for url in (
        page.select_one("link[rel=alternate]")["href"],
        "/log/long/commits/main.atom?search=fix&until=2023-05-31",
    ):
        feed = ElementTree.fromstring(server.fetch(url, follow_redirects=True).content)
        assert len(feed.findall("{*}entry")) == 3


def test_githubs_cursors_give_githubs_pages(server, long):
    tip, top = long.git("rev-parse", "v1"), "/log/long/commits/main"
    repeats = "branch=main&qualified_name=refs%2Fheads%2Fmain&path[]=src&path[]=c"
    (older,) = walk(server, f"{top}/src/c?after={tip}+34&{repeats}")
    assert (numbers(older), unapplied(older)) == ([*range(34, -1, -1)], [])
    assert f"36 to 70, counted from {tip[:8]}" in text_of(older.select_one(".position"))
    newer = [numbers(page) for page in walk(server, f"{top}?after={tip}+39", "prev")]
    assert newer == [[*range(29, -1, -1)], [*range(64, 29, -1)], [*range(69, 64, -1)]]
    onward = [n for page in walk(server, f"{top}?before={tip}+5") for n in numbers(page)]
    assert onward == [*range(69, -1, -1)]


def test_gitlabs_offset_and_limit(server, long):
    pages = [numbers(page) for page in walk(server, "/log/long/-/commits/main?offset=75&limit=10")]
    assert pages == [[*range(14, 4, -1)], [*range(4, -1, -1)]]


@pytest.mark.parametrize(
    "term",
    [
        "since=yesterday",
        "until=2023-02-30",
        "offset=-1",
        "limit=0",
        "limit=101",
        f"after={'0' * 40} 34",
        "before=x",
        "branch=other",
        "path[]=src",
        "format=json",
        "committer=Bo",
    ],
)
def test_what_cannot_be_applied_is_named(server, long, term):
    page = server.page(f"/log/long/-/commits/main?{term}")
    assert (unapplied(page), numbers(page)[0]) == ([term], 89)


def test_each_row_leads_to_the_file_under_its_name_of_that_time(server, long):
    pages = list(walk(server, "/log/long/-/commits/main/src/c"))
    rows = [row for page in pages for row in page.select(".row")]
    assert [len(numbers(page)) for page in pages] == [40, 40, 10]
    assert [text_of(row.select_one(".rename code")) for row in rows if row.select(".rename")] == [
        "src/b → src/c",
        "a → src/b",
    ]
    for n in (0, 29, 30, 60):
        file = server.page(rows[89 - n].select_one(".then")["href"])
        assert text_of(file.select("#L41 td")[1]) == str(n)
    server.fetch("/log/long/-/commits/main/never?author=Ana", 404)


def test_the_apis_do_not_follow_renames(server, long):
    for top in ("v4/projects/log%2Flong/repository", "v3/repos/log/long"):
        assert len(server.fetch(f"/api/{top}/commits?path=src/c&per_page=100").json()) == 30


def test_a_rename_is_followed_along_a_branch_and_past_an_older_namesake(server, publish, upstream):
    def commit(n, files, branch="main", **options):
        return upstream.commit(branch, files, message=f"Step {n}", at=APRIL_2023 + n, **options)

    old, new = "caf\udce9 *", "new"
    commit(1, {new: "another file\n"})
    commit(2, {old: TEXT})
    commit(3, {new: None})
    side = commit(5, {old: f"{TEXT}side\n"}, "side")
    renamed = commit(4, {old: None, new: TEXT})
    commit(6, {new: f"{TEXT}side\n"}, parents=[renamed, side])
    commit(7, {new: None})
    top = f"/{publish(upstream)}/-/commits/main/new"
    page = server.page(top)
    assert numbers(page) == [7, 6, 5, 4, 2]
    assert [numbers(each)[0] for each in walk(server, f"{top}?limit=1")] == [7, 6, 5, 4, 2]
    assert ["deleted" in row.text for row in page.select(".row")] == [True] + [False] * 4
    for link in page.select(".then"):
        assert "line 39" in server.page(link["href"]).text


MAILMAP = """\
# Ignored <a@example.org>
Anyone <A@example.org>
Ana de Souza <ana@example.org> ana <a@example.org>
<committer@example.org> <tester@example.org>
"""


def test_people_are_named_as_the_mailmap_says(server, publish, upstream):
    upstream.commit(files={"t": "1\n"}, author="ANA", message="Hers")
    upstream.commit(files={"t": "1\n2\n"}, author="Bo")
    upstream.git("tag", "old")
    upstream.commit(files={".mailmap": MAILMAP})
    top = f"/{publish(upstream)}/-"

    def names(url, selector=".author"):
        return [each.text for each in server.page(f"{top}/{url}").select(selector)]

    by_git = upstream.git("log", "--format=%aN", "old", "--", "t").split("\n")
    assert by_git == ["Anyone", "Ana de Souza"]
    assert names("commits/old/t") == names("compare/old~2...old") == by_git
    assert names("blame/old/t", ".origin bdi") == by_git[::-1]
    assert names("commit/old~1") == ["Ana de Souza", "Tester"]
    for author in ("de Souza", "ana@example.org", "ANA <a@"):
        assert names(f"commits/main?author={author}", ".subject") == ["Hers"]
