"""The comparison's form, its list of commits, and names that mean two things."""

import pytest

from tests.support.repos import Repo
from tests.support.site import text_of

TOP = "/compare/up/-"


def subjects(page):
    return [link.text for link in page.select(".subject")]


def form_of(page):
    return {
        each["name"]: each["value"] for each in page.select(".compare input:not([type=checkbox])")
    }


@pytest.fixture(scope="module", autouse=True)
def repo(shared, tmp_path_factory):
    repo = Repo(tmp_path_factory.mktemp("compare") / "up.git")
    repo.commit()
    repo.set("refs/tags/v1.1", repo.commit("tagged", {"f": "tag\n"}, message="On the tag"))
    repo.commit("v1.1", {"f": "branch\n"}, message="On the branch")
    repo.set("refs/tags/tree", "main^{tree}")
    one = "commit refs/heads/long\ncommitter T <t@example.org> 1700000000 +0000\ndata <<.\nC{}\n.\n"
    script = "reset refs/heads/long\nfrom refs/heads/main\n" + "".join(map(one.format, range(116)))
    repo.git("fast-import", "--quiet", stdin=script.encode())
    shared.run("add", repo, "--name", "compare/up")
    return repo


def test_every_commit_is_on_some_page(server):
    first = server.page(f"{TOP}/compare/main...long")
    second = server.page(first.select_one(".commits a[rel=next]")["href"])
    assert subjects(first) + subjects(second) == [f"C{n}" for n in range(115, -1, -1)]
    assert "commits_page=3" in server.page(f"{TOP}/compare/main...long?commits_page=3").text


@pytest.mark.parametrize(
    ("spec", "used", "other"),
    [
        ("main...v1.1", "tag", "branch"),
        ("main...v1.1?ref_type=heads", "branch", "tag"),
        ("main...refs/heads/v1.1", "branch", "tag"),
        ("main...compare:up:v1.1~0", "tag", "branch"),
    ],
)
def test_the_page_says_whether_it_used_the_branch_or_the_tag(server, spec, used, other):
    page = server.page(f"{TOP}/compare/{spec}")
    assert subjects(page) == [f"On the {used}"]
    assert f"uses the {used}" in text_of(page.select_one(".namesake"))
    assert subjects(server.page(page.select_one(".namesake a")["href"])) == [f"On the {other}"]
    again = server.page(f"{TOP}/compare", params=form_of(page), follow_redirects=True)
    assert subjects(again) == [f"On the {used}"]
    assert "ref_type" not in form_of(page)


def test_the_logs_button_keeps_the_kind_of_ref(server):
    form = form_of(server.page(f"{TOP}/compare?to=v1.1&ref_type=heads"))
    assert form == {"from": "main", "to": "refs/heads/v1.1"}


@pytest.mark.parametrize(
    "view",
    [
        *("commit/v1.1", "commits/v1.1", "blob/v1.1/f", "blame/v1.1/f"),
        *("tree/v1.1", "find_file/v1.1", "search?ref=v1.1&search=On"),
    ],
)
def test_other_pages_say_so_too(server, view):
    notice = server.page(f"{TOP}/{view}").select_one(".namesake")
    assert "uses the tag" in notice.text
    other = server.page(notice.a["href"])
    assert "On the tag" not in other.text
    assert other.select(".namesake") == []


@pytest.mark.parametrize(
    ("base", "head", "wrong", "reason"),
    [
        ("main", "lnog", ["to"], "no branch, tag or commit named “lnog”"),
        ("mian", "lnog", ["from", "to"], "named “mian”"),
        ("tree", "long", ["from"], "points at a tree"),
        ("main", "someone:long", ["to"], "A fork's branch"),
    ],
)
def test_a_typo_keeps_the_form(server, base, head, wrong, reason):
    typed = {"from": base, "to": head, "w": "1"}
    page = server.page(
        f"{TOP}/compare", 404, params=typed | {"straight": "true"}, follow_redirects=True
    )
    assert form_of(page) == typed
    assert page.select_one("[name=straight]").has_attr("checked")
    assert [field["name"] for field in page.select("[aria-invalid]")] == wrong
    assert reason in page.text
