"""What the site says of a branch or tag that is gone, and why it is."""

import pytest

from tests.support.repos import Repo
from tests.support.site import text_of
from tests.support.unpack import files_of


@pytest.fixture(scope="module", autouse=True)
def _past(shared, tmp_path_factory):
    repo = Repo(tmp_path_factory.mktemp("past") / "past.git")
    repo.commit()
    for name in ("topic/gone", "pushed", "again", "wip/x", "fix/old"):
        repo.commit(name, {"dir/f": name})
    repo.set_many({"refs/tags/rel/1": "topic/gone", "refs/tags/nightly": "main"})
    repo.set("refs/tags/v1", "main")
    shared.run("add", repo, "--name", "past")
    gone = ("heads/topic/gone", "heads/again", "heads/fix/old", "tags/rel/1")
    repo.set_many({f"refs/{name}": None for name in gone})
    repo.rewrite("pushed")
    shared.run("sync", "past")
    repo.set_many({"refs/heads/again": "main", "refs/heads/fix": "main"})
    shared.run("edit", "past", "--branches", "!wip/*", "--tags", "!nightly")
    shared.run("sync", "past")


def said(page):
    return " ".join(text_of(each) for each in page.select(".empty p:not(.status, .actions)"))


@pytest.mark.parametrize(
    ("url", "name", "then"),
    [
        ("archive/refs/heads/topic/gone.zip", "branch named “topic/gone”", "tree/{}"),
        ("archive/heads/topic/gone.zip", "branch named “topic/gone”", "tree/{}"),
        ("-/archive/topic/gone/past-topic-gone.tar", "branch named “topic/gone”", "tree/{}"),
        ("tarball/topic/gone", "branch named “topic/gone”", "tree/{}"),
        ("blob/topic/gone/dir/f", "branch named “topic/gone”", "blob/{}/dir/f"),
        ("raw/refs/heads/topic/gone/dir/f", "branch named “topic/gone”", "raw/{}/dir/f"),
        ("-/tree/topic/gone/dir?ref_type=heads", "branch named “topic/gone”", "tree/{}/dir"),
        ("-/commits/topic/gone", "branch named “topic/gone”", "commits/{}"),
        ("-/blame/rel/1/dir/f", "tag named “rel/1”", "blame/{}/dir/f"),
        ("releases/tag/rel/1", "tag named “rel/1”", "tree/{}"),
        ("-/blob/fix/old/dir/f", "branch named “fix/old”", "blob/{}/dir/f"),
    ],
)
def test_a_deleted_ref_is_named_and_its_last_commit_linked(server, url, name, then):
    page = server.page(f"/past/{url}", 404, follow_redirects=True)
    assert said(page) == (
        f"This mirror has no {name}. "
        "The upstream deleted it just now. Its last commit is kept here."
    )
    commit = page.select_one(".commit .id")["href"].rpartition("/")[2]
    link = page.select_one(".primary")["href"]
    assert link == f"/past/-/{then.format(commit)}"
    server.fetch(link)
    archive = server.fetch(page.select_one(".download a")["href"]).content
    assert files_of(archive)["dir/f"][1] == (b"fix/old" if "fix" in url else b"topic/gone")


@pytest.mark.parametrize(
    ("url", "name", "button"),
    [
        ("archive/topic/never.zip", "branch, tag or commit named “topic/never”", "branches"),
        ("archive/refs/heads/topic/never.zip", "branch named “topic/never”", "branches"),
        ("-/archive/a/b/past-a-b.zip", "branch, tag or commit named “a/b”", "branches"),
        ("archive/refs/tags/v9.zip", "tag named “v9”", "tags"),
        ("-/tags/v9", "tag named “v9”", "tags"),
        ("-/tags/topic/gone", "tag named “topic/gone”", "tags"),
        ("-/tree/refs/tags/v9", "tag named “v9”", "tags"),
        ("-/tree/v9?ref_type=tags", "tag named “v9”", "tags"),
        ("releases/v9", "tag named “v9”", "tags"),
    ],
)
def test_a_ref_that_never_was_leads_to_the_search_of_its_kind(server, url, name, button):
    page = server.page(f"/past/{url}", 404, follow_redirects=True)
    assert said(page) == f"This mirror has no {name}."
    assert page.select_one(".primary").text == f"Search the {button}"


@pytest.mark.parametrize(
    ("url", "kind", "then"),
    [
        ("-/tags/pushed", "branch", "tree/pushed?ref_type=heads"),
        ("-/tags/again", "branch", "tree/again?ref_type=heads"),
        ("archive/refs/tags/again.zip", "branch", "tree/again?ref_type=heads"),
        ("-/tree/v1?ref_type=heads", "tag", "tags/v1"),
    ],
)
def test_a_ref_of_the_other_kind_is_not_called_deleted(server, url, kind, then):
    page = server.page(f"/past/{url}", 404)
    assert said(page).endswith(f"”. There is a {kind} of that name.")
    assert page.select_one(".primary")["href"] == f"/past/-/{then}"


@pytest.mark.parametrize("url", ["-/tree/wip/x", "-/tags/nightly"])
def test_a_narrowed_filter_is_not_blamed_on_the_upstream(server, url):
    text = said(server.page(f"/past/{url}", 404))
    assert "narrowed this mirror's filter" in text
    assert "deleted" not in text


def test_the_lists_say_what_became_of_each(server):
    rows = server.page("/past/-/branches/deleted").select(".row")
    assert {
        row.select_one(".ref").text: [b.text for b in row.select(".badge")] for row in rows
    } == {
        "wip/x": ["filtered out"],
        "again": ["deleted", "exists again"],
        "fix/old": ["deleted"],
        "topic/gone": ["deleted"],
    }
    title = server.page("/past/-/history").select_one(".panel h2")
    assert text_of(title) == "just now 2 filtered out · 2 created"
    marked = server.page("/past/-/branches/all?sort=name_asc").select(".row:has(.rewritten) .ref")
    assert [each.text for each in marked] == ["again", "pushed"]


def test_a_comparison_offers_the_last_commit_of_a_deleted_ref(server):
    link = server.page("/past/-/compare/main...topic/gone", 404).select_one("#problem-to a")
    assert link.text == "Use its last commit"
    assert "+topic/gone" in server.page(link["href"], follow_redirects=True).text


@pytest.mark.parametrize("view", ["tree", "blob", "blame", "commits"])
def test_githubs_pages_of_master_lead_to_the_default_branch(server, view):
    assert (
        server.fetch(f"/past/{view}/master/f", 302).headers["Location"] == f"/past/-/{view}/main/f"
    )


@pytest.mark.parametrize("page", ["tags/v1", "commit/v1"])
def test_the_tabs_of_a_tags_page_keep_the_tag(server, page):
    tabs = [tab["href"] for tab in server.page(f"/past/-/{page}").select(".sections a")[:2]]
    assert tabs == [f"/past/-/{view}/v1?ref_type=tags" for view in ("tree", "commits")]
