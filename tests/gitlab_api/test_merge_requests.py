"""Merge requests in the API, driven by the unmodified python-gitlab."""

import gitlab
import pytest

from tests.support.gitlab_api import TOKEN, GitLabApi, label, user
from tests.support.repos import Repo

BASE = "/api/v4/projects/group%2Fproposals/merge_requests"


@pytest.fixture(scope="module")
def source(shared, tmp_path_factory):
    repo = Repo(tmp_path_factory.mktemp("merge-requests") / "up.git")
    repo.commit(files={"a": "one\ntwo\n"})
    with GitLabApi(repo) as api:
        merged = api.open(
            {"a": "one\n2\n"},
            title="Use a digit",
            description="Shorter.",
            labels=[label("docs"), label("small fix")],
            assignees=[user("keeper")],
            reviewers=[user("reader")],
            milestone={"title": "1.0"},
        )
        merged.push({"b": "new\n"})
        first = merged.comment("First.")
        thread = merged.thread("Both lines?", "a", new=2, first=1)
        merged.reply(thread, "Only one.")
        merged.resolve(thread)
        merged.system("approved this merge request", "reader")
        merged.edit(first, "First, edited.")
        api.open(author=user("other"), labels=[label("docs")], target_branch="stable").close()
        api.open({"c": "1\n"}, draft=True, source_project_id=8)
        merged.merge()
        options = *api.options, "--api-token-env", "API_TOKEN"
        shared.run("add", repo, "--name", "group/proposals", *options, API_TOKEN=TOKEN)
        shared.run("sync", "group/proposals", API_TOKEN=TOKEN)
    yield api.merge_requests
    shared.run("remove", "group/proposals")


@pytest.fixture
def client(server):
    with gitlab.Gitlab(server.url) as client:
        yield client


@pytest.fixture
def requests(client, source):
    return client.projects.get("group/proposals").mergerequests


@pytest.mark.parametrize(
    ("filters", "numbers"),
    [
        ({}, [3, 2, 1]),
        ({"sort": "asc"}, [1, 2, 3]),
        ({"order_by": "updated_at"}, [1, 3, 2]),
        ({"state": "opened"}, [3]),
        ({"state": "merged"}, [1]),
        ({"state": "closed"}, [2]),
        ({"state": "locked"}, []),
        ({"labels": ["docs"]}, [2, 1]),
        ({"labels": ["docs", "small fix"]}, [1]),
        ({"labels[]": ["small fix", "docs"]}, [1]),
        ({"labels": ["docs"], "order_by": "updated_at", "state": "closed"}, [2]),
        ({"search": "DIGIT"}, [1]),
        ({"search": "%"}, []),
        ({"author_username": "other"}, [2]),
        ({"source_branch": "topic-3"}, [3]),
        ({"target_branch": "main"}, [3, 1]),
        ({"iids": [1, 3]}, [3, 1]),
        ({"iids": [2, 3, 99]}, [3, 2]),
    ],
)
def test_filters_hold_on_every_page(requests, filters, numbers):
    assert [each.iid for each in requests.list(get_all=True, per_page=1, **filters)] == numbers


def test_the_next_link_keeps_a_repeated_parameter(server, source):
    first = server.fetch(f"{BASE}?iids[]=3&iids[]=1&per_page=1")
    assert [each["iid"] for each in server.fetch(first.links["next"]["url"]).json()] == [1]


def test_filters_by_time(requests):
    second = requests.get(2)

    def numbers(**filters):
        return [each.iid for each in requests.list(**filters)]

    assert numbers(created_after=second.created_at) == [3, 2]
    assert numbers(created_before=second.created_at) == [2, 1]
    assert numbers(updated_before=second.updated_at) == [2]
    assert numbers(updated_after=requests.get(3).updated_at) == [3, 1]


def test_totals_and_pages_past_the_end(requests, server):
    listing = requests.list(iterator=True, per_page=2)
    assert (listing.total, listing.total_pages) == (3, 2)
    for path in ("", "/1/commits", "/1/diffs", "/1/notes", "/1/discussions"):
        assert server.fetch(f"{BASE}{path}?page=999999999&per_page=100").json() == []


def test_one_merge_request(requests, source, server):
    found, upstream = requests.get(1), source[1].fields
    same = "title description state source_branch target_branch sha merge_commit_sha"
    assert [getattr(found, key) for key in same.split()] == [upstream[key] for key in same.split()]
    assert (found.merged_at[:19], found.closed_at) == (upstream["merged_at"][:19], None)
    people = found.author, found.merge_user, found.assignee, *found.reviewers
    assert [each["username"] for each in people] == ["writer", "keeper", "keeper", "reader"]
    assert (found.labels, found.milestone["title"]) == (["docs", "small fix"], "1.0")
    assert (found.diff_refs, found.changes_count) == (upstream["diff_refs"], "2")
    assert (found.user_notes_count, found.upvotes, found.merge_status) == (3, 0, None)
    assert found.references["full"] == "group/proposals!1"
    assert found.source_project_id == found.project_id
    assert "Use a digit" in server.page(found.web_url).title.text
    [listed] = requests.list(state="merged", with_labels_details=True)
    assert (listed.id, listed.labels[0]["color"]) == (found.id, "#428bca")
    assert requests.get(2).closed_by["username"] == "keeper"
    assert (requests.get(3).draft, requests.get(3).source_project_id) == (True, None)


def test_commits_and_diffs(requests, source, server):
    found, repo = requests.get(1), source[1].api.repo
    ends = source[1].base, source[1].head
    commit_ids = repo.git("rev-list", "..".join(ends)).split()
    assert [each.id for each in found.commits(per_page=1)] == commit_ids
    changes = found.changes()["changes"]
    assert [(each["new_path"], each["new_file"]) for each in changes] == [("a", False), ("b", True)]
    assert changes[0]["diff"] == "@@ -1,2 +1,2 @@\n one\n-two\n+2\n"
    assert server.fetch(f"{BASE}/1/diffs?per_page=1&page=2").json() == changes[1:]
    assert server.fetch(f"{BASE}/1/diffs?unidiff=true").json()[0]["diff"].startswith("--- a/a\n")
    assert server.fetch(f"{BASE}/1/raw_diffs").content == repo.output("diff", "--full-index", *ends)
    [listed] = found.diffs.list()
    version = found.diffs.get(listed.id)
    assert (version.base_commit_sha, version.head_commit_sha) == ends
    assert ([each["id"] for each in version.commits], version.diffs) == (commit_ids, changes)


def test_one_whose_commits_the_mirror_lacks(requests, server):
    found = requests.get(2)
    assert (found.diff_refs, found.changes()["changes"]) == (None, [])
    assert list(found.commits()) == found.diffs.list() == []
    server.fetch(f"{BASE}/2/raw_diffs", 404)


def test_notes(requests, source):
    notes, upstream = requests.get(1).notes, source[1].notes
    listed = notes.list(get_all=True, per_page=2)
    assert [(each.id, each.body, each.system) for each in reversed(listed)] == [
        (each["id"], each["body"], each["system"]) for each in upstream
    ]
    assert notes.list(sort="asc")[-1].body == "approved this merge request"
    latest = notes.list(order_by="updated_at")[0]
    assert (latest.body, latest.noteable_iid) == ("First, edited.", 1)
    assert notes.get(latest.id).author["username"] == "reader"


def test_discussions(requests, source):
    discussions = requests.get(1).discussions
    listed = discussions.list(get_all=True, per_page=2)
    assert [each.individual_note for each in listed] == [True, True, False, True]
    first, reply = discussions.get(source[1].discussions[2]["id"]).attributes["notes"]
    assert (first["type"], first["resolved"], reply["body"]) == ("DiffNote", True, "Only one.")
    assert first["resolved_by"]["username"] == "keeper"
    position = first["position"]
    assert (position["new_path"], position["old_line"], position["new_line"]) == ("a", None, 2)
    assert [position["line_range"][end]["new_line"] for end in ("start", "end")] == [1, 2]
    assert position["head_sha"] == source[1].head


def test_pull_requests_from_git_alone(client, upstream, publish):
    base = upstream.git("rev-parse", "main")
    landed = upstream.commit("one", {"a": "1\n"})
    waiting = upstream.commit("two", {"b": "1\n"}, message="Add b", author="Someone")
    merge = upstream.commit(files={"a": "1\n"}, parents=[base, landed])
    upstream.set_many({"refs/pull/1/head": landed, "refs/pull/2/head": waiting})
    requests = client.projects.get(publish(upstream, "--pulls")).mergerequests
    assert [(each.iid, each.state) for each in requests.list()] == [(2, "unknown"), (1, "merged")]
    assert requests.list(state="opened") == []
    assert requests.get(1).merge_commit_sha == merge
    [found] = requests.list(state="unknown")
    assert (found.title, found.author["name"], found.sha) == ("Add b", "Someone", waiting)
    assert [each["new_path"] for each in found.changes()["changes"]] == ["b"]
    assert found.notes.list() == found.discussions.list() == []


def test_a_mirror_without_pull_requests(client):
    assert client.projects.get("acme/odd").mergerequests.list() == []


@pytest.mark.parametrize(
    "tail",
    [
        *("?state=open", "?order_by=nothing", "?sort=up", "?page=x", "?with_labels_details=2"),
        *("?iids[]=x", "?iids[]=" + "9" * 30, "?labels=%00", "?search=%00", "?updated_after=soon"),
        *("/1/notes?order_by=id", "/1/diffs?unidiff=2"),
    ],
)
def test_bad_parameters(server, source, tail):
    assert tail.partition("?")[2].split("=")[0].strip("[]") in server.fetch(BASE + tail, 400).text


@pytest.mark.parametrize("name", ["labels", "search", "author_username", "source_branch"])
def test_bytes_that_are_not_utf8_match_nothing(server, source, name):
    assert server.fetch(f"{BASE}?{name}=%FF").json() == []


@pytest.mark.parametrize(
    "tail", ["0", "4", "9" * 30, "x", "4/notes", "1/notes/1", "1/discussions/x", "1/versions/1"]
)
def test_what_is_not_there(server, source, tail):
    assert "404" in str(server.fetch(f"{BASE}/{tail}", 404).json())
