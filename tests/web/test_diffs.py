"""Every file and line of a diff can be reached, by pages, by views and by anchors."""

import hashlib

import pytest

from tests.support.repos import PROGRAM, Repo
from tests.support.site import text_of

TOP = "/diffs/up/-"
TEXT = "".join(f"line {n}\n" for n in range(1, 21))
MANY = [f"many/{n:03}" for n in range(310)]


def sha(name, path):
    return hashlib.new(name, path.encode()).hexdigest()


def files_on(page):
    return {text_of(file.h3): file for file in page.select(".changed")}


def cells(file):
    return [[cell.text for cell in row.select("td")] for row in file.select("tr")]


def unapplied(page):
    return [term.text for term in page.select(".unapplied code")]


@pytest.fixture(scope="module")
def repo(shared, tmp_path_factory):
    repo = Repo(tmp_path_factory.mktemp("diffs") / "up.git")
    repo.commit(files={"a-space": "a b\n", "b-mode": "a b\n", "d/edited": TEXT, "z": "a b\n"})
    edited = TEXT.replace("line 10\n", "line <ten>\n").replace("line 12\n", "line 12\nnew\n")
    small = {"a-space": "a  b\n", "b-mode": (PROGRAM, "a  b\n"), "d/edited": edited, "z": "ab\n"}
    repo.commit("small", small | {"d/fix.patch": "p\n"})
    repo.commit("spaces", {"z": " a b\n"})
    large = {"a-long": "x\n" * 5010, "b-vast": "x\n" * 100_001, "z": "last\n"}
    wide = {f"c-wide{n}": f"{n}" * 262_000 for n in range(8)}  # these use up a page's bytes
    repo.commit("large", large | wide | dict.fromkeys(MANY, "n" * 999 + "\n"))
    repo.set("refs/pull/1/head", "large")
    shared.run("add", repo, "--name", "diffs/up", "--pulls")
    return repo


@pytest.mark.parametrize("view", ["commit/large", "compare/main...large", "merge_requests/1/diffs"])
def test_every_file_of_a_long_diff_is_on_some_page(server, repo, view):
    first = server.page(f"{TOP}/{view}")
    second = server.page(first.select_one("a[rel=next]")["href"])
    files = files_on(first) | files_on(second)
    assert list(files) == repo.git("diff", "--name-only", "main", "large").split("\n")
    assert [name for name in files if not files[name].select("tr")] == ["a-long", "b-vast"]
    elsewhere = first.find(id=f"diff-{sha('sha256', 'z')}")["href"]
    assert elsewhere == f"{TOP}/{view}?page=2#{files['z']['id']}"


def test_a_long_file_has_pages_of_its_own_and_a_vast_one_its_raw_form(server, repo):
    files = files_on(server.page(f"{TOP}/commit/large"))
    assert "+last" in server.fetch(files["b-vast"].select_one(".instead a")["href"]).text
    first = server.page(files["a-long"].select_one(".instead a")["href"])
    second = server.page(first.select_one("a[rel=next]")["href"])
    assert list(files_on(second)) == ["a-long"]
    assert [row[1] for row in cells(second)] == [str(n) for n in range(5000, 5011)]
    assert second.select_one(".scope a")["href"] == f"{TOP}/commit/large"


@pytest.mark.parametrize(
    ("anchor", "query"),
    [
        (f"diff-{sha('sha256', 'z')}", "?page=2"),
        (f"diff-{sha('md5', 'z')}L1-R1", "?page=2"),
        (f"diff-content-{sha('sha1', 'z')}", "?page=2"),
        (f"line_{sha('sha1', 'z')[:9]}_A1", "?page=2"),
        (sha("sha1", "a-long"), ""),
        (f"diff-{sha('sha256', 'a-long')}R7", f"?file={sha('sha1', 'a-long')}"),
        (f"{sha('sha1', 'a-long')}_0_5005", f"?file={sha('sha1', 'a-long')}&page=2"),
        (f"diff-{sha('sha256', 'unchanged')}", None),
        ("readme", None),
    ],
)
def test_the_server_knows_the_page_of_an_anchor(server, repo, anchor, query):
    found = server.fetch(f"{TOP}/commit/large?anchor={anchor}").json()["address"]
    assert found == (None if query is None else f"{TOP}/commit/large{query}")


@pytest.mark.parametrize("query", ["", "diff=split"])
def test_anchors_of_files_and_lines_need_no_script(server, repo, query):
    page = server.page(f"{TOP}/commit/small?{query}")
    file = files_on(page)["d/edited"]
    sha256, sha1, md5 = (sha(name, "d/edited") for name in ("sha256", "sha1", "md5"))
    assert file["id"] == f"diff-{sha256}"
    assert all(file.find(id=each) for each in (sha1, f"diff-content-{sha1}", f"diff-{md5}"))
    for anchor, text in {
        f"diff-{sha256}L10": "-line 10",
        f"diff-{sha256}R10": "+line <ten>",
        f"diff-{sha256}L13": " line 13",
        f"diff-{sha256}R14": " line 13",
        f"{sha1}_10_10": "-line 10",
        f"{sha1}_11_10": "+line <ten>",
        f"{sha1}_13_13": "+new",
        f"{sha1}_13_14": " line 13",
    }.items():
        target = file.find(id=anchor)
        assert text in (target if target.name == "tr" else target.find_parent("tr")).text
    ids = [each["id"] for each in page.select("[id]")]
    assert len(ids) == len(set(ids))
    assert [mark.text for mark in file.select("mark")] == ["10", "<ten>"]


@pytest.mark.parametrize("query", ["diff=split", "view=parallel"])
def test_side_by_side(server, repo, query):
    page = server.page(f"/diffs/up/commit/small?{query}", follow_redirects=True)
    assert cells(files_on(page)["d/edited"])[4:8] == [
        ["10", "-line 10", "10", "+line <ten>"],
        ["11", " line 11", "11", " line 11"],
        ["12", " line 12", "12", " line 12"],
        ["", "", "13", "+new"],
    ]
    assert unapplied(page) == []


def test_whitespace_can_be_hidden(server, repo):
    page = server.page(f"{TOP}/compare/main...small?w=1")
    files = files_on(page)
    assert {name: len(cells(file)) for name, file in files.items()} == {
        "b-mode": 0,
        "d/edited": 12,
        "d/fix.patch": 2,
    }
    assert len(files_on(server.page(page.select_one(".scope a")["href"]))) == 5
    assert "whitespace alone are hidden" in server.page(f"{TOP}/commit/spaces?w=1").text


@pytest.mark.parametrize(
    ("path", "shown"),
    [("d", ["d/edited", "d/fix.patch"]), ("z", ["z"]), ("d/fix.patch", ["d/fix.patch"])],
)
def test_a_path_after_the_commit_narrows_the_diff(server, repo, path, shown):
    url = f"/diffs/up/commit/{repo.git('rev-parse', 'small')}/{path}"
    page = server.page(url, follow_redirects=True)
    assert list(files_on(page)) == shown
    assert len(files_on(server.page(page.select_one(".scope a")["href"]))) == 5


@pytest.mark.parametrize(
    "term", ["w=2", "view=x", "diff=x", "path=d/edit", f"file={'0' * 40}", "page=2", "expand=1"]
)
@pytest.mark.parametrize("view", ["commit/small", "compare/main...small"])
def test_what_cannot_be_applied_is_named(server, repo, view, term):
    page = server.page(f"{TOP}/{view}?{term}")
    assert (unapplied(page), len(files_on(page))) == ([term], 5)
