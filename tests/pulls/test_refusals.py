"""An API that refuses a part takes nothing away, and is asked again."""

import json
import re

import pytest

from tests.support.gitlab_api import TOKEN, GitLabApi, label
from tests.support.rest import Reply, pass_the_reset

WITH_TOKEN = ("--api-token-env", "API_TOKEN")
NO_THREADS = {
    "data": {
        "repository": {"pullRequest": {"reviewThreads": None, "timelineItems": {"nodes": []}}}
    },
    "errors": [{"type": "FORBIDDEN", "path": ["repository", "pullRequest", "reviewThreads"]}],
}


@pytest.fixture(autouse=True)
def _token_in_the_environment(monkeypatch):
    monkeypatch.setenv("API_TOKEN", TOKEN)


def refusing(pattern, reply):
    reply = Reply({"message": "No"}, reply) if isinstance(reply, int) else reply
    return lambda request: re.search(pattern, request.path) and reply


def stored(forge, number=1):
    [(text,)] = forge.sql("SELECT conversation FROM pull_texts WHERE number = ?", number)
    said = json.loads(text)
    del said["refused"]
    return said | {"checks": sorted(said["checks"], key=repr)}


def counts(forge):
    return [count for (count,) in forge.sql("SELECT comment_count FROM pulls ORDER BY number")]


def outlast(forge, api, refusals):
    """Each refusal is reported and changes nothing, and the sync after them is clean."""
    whole = stored(forge)
    for pattern, reply in refusals:
        api.before = refusing(pattern, reply)
        assert "the API" in forge.fail("sync", "up", "--reread-pulls"), pattern
        assert stored(forge) == whole, pattern
    api.before = lambda _: None
    forge.run("sync")
    assert stored(forge) == whole
    assert forge.sql("SELECT * FROM pull_refusals") == []


def test_no_refusal_of_github_takes_anything_away(forge, github, upstream):
    pull = github.open(1, upstream.commit("topic"))
    pull.comment("Thanks")
    pull.add_label("bug")
    review = pull.review("APPROVED", "Good")
    pull.resolved_by[pull.thread(review, "f", 1, "Hmm")["id"]] = "maintainer"
    pull.dismiss(review, "Stale")
    pull.comment_on_commit("Why?")
    pull.mention("acme/other", 2, "An issue")
    pull.push(upstream.commit("topic"), forced_by="author")
    pull.check_runs.append({"name": "Build", "status": "completed", "conclusion": "success"})
    pull.statuses.append({"context": "Licence", "state": "success"})
    forge.run("add", upstream, *github.options, *WITH_TOKEN)
    refusals = [
        ("/reviews", 403),
        ("/pulls/1/comments", 404),
        ("/issues/1/", 410),
        ("/check-runs", 422),
        ("/status", Reply({})),
        ("/graphql", 403),
        ("/graphql", Reply({"data": None, "errors": [{"type": "FORBIDDEN"}]})),
        ("/graphql", Reply(NO_THREADS)),
        ("/pulls/1$", Reply({})),
        ("/reviews", 503),
        (r"/1\b", 404),
    ]
    outlast(forge, github, refusals)


def test_no_refusal_of_gitlab_takes_anything_away(forge, upstream):
    with GitLabApi(upstream) as api:
        request = api.open({"a": "1\n"})
        request.thread("Hmm", "a", new=1)
        request.system("approved this merge request")
        request.system("mentioned in issue #4")
        api.issues.append({"iid": 4, "title": "An issue", "state": "opened"})
        request.event("label", action="add", label=label("bug"))
        request.event("milestone", action="add", milestone={"title": "1.0"})
        request.push({"a": "2\n"}, force=True)
        request.pipeline("success", lint="success")
        request.close()
        forge.run("add", upstream, *api.options, *WITH_TOKEN)
        refusals = [
            ("/discussions", 403),
            ("_events", 404),
            ("/versions$", 403),
            ("/versions/", 500),
            ("/statuses", 403),
            ("/issues", 403),
            ("/merge_requests/1", 404),
        ]
        outlast(forge, api, refusals)


@pytest.mark.parametrize("options", [(), WITH_TOKEN])
def test_a_refused_part_is_retried_until_it_comes(forge, github, options):
    pull = github.open(1)
    pull.review(body="First")
    forge.run("add", github.repo, *github.options, *options)
    pull.review(body="Second")
    pull.comment("Given")
    github.before = refusing("/reviews", 403)
    for _ in range(2):
        github.requests.clear()
        assert "answered 403" in forge.fail("sync")
        assert counts(forge) == [2]
    assert len(github.requests) <= 5
    github.before = lambda _: None
    forge.run("sync")
    assert counts(forge) == [3]


def test_a_part_that_was_never_given_costs_one_request_and_comes_for_all(forge, github):
    for number in range(1, 5):
        github.open(number).review(body="Good")
    github.before = refusing("/reviews", 404)
    forge.run("add", github.repo, *github.options)
    github.requests.clear()
    forge.run("sync")
    assert [each.path.endswith("/reviews") for each in github.requests].count(True) == 1
    assert len(github.requests) <= 5
    github.before = lambda _: None
    forge.run("sync")
    assert counts(forge) == [1] * 4


def test_refused_pull_requests_and_feeds_hold_up_no_other(forge, github):
    for number in range(1, 7):
        github.open(number).comment("Thanks")
    forge.run("add", github.repo, *github.options, *WITH_TOKEN)
    for pull in github.pulls.values():
        pull.comment("More")
    github.before = refusing("/pulls/[2-6]$|/issues/comments", 503)
    forge.fail("sync")
    assert counts(forge) == [2, 1, 1, 1, 1, 1]
    github.pulls[1].timeline.pop()
    github.requests.clear()
    forge.fail("sync")
    assert counts(forge)[0] == 1
    assert sum(bool(re.search("/pulls/[2-6]$", each.path)) for each in github.requests) == 3


@pytest.mark.parametrize(("count", "largest_page"), [(4, 1), (205, 100)])
def test_a_404_erases_an_older_pull_request_only_once_the_list_lacks_it(
    forge, upstream, count, largest_page
):
    with GitLabApi(upstream) as api:
        api.largest_page, api.remaining = largest_page, 8  # enough to list them, not to read them
        for _ in range(count):
            api.open()
        forge.run("add", upstream, *api.options)
        forge.sql("UPDATE pulls SET read_at = CASE WHEN number = 1 THEN 0 END")
        api.remaining, api.before = 10**6, refusing("/merge_requests/1$", 404)
        pass_the_reset(forge)
        assert "answered 404" in forge.fail("sync")
        assert len(counts(forge)) == count
        del api.merge_requests[1]
        forge.run("sync")
        assert forge.sql("SELECT min(number), count(*) FROM pulls") == [(2, count - 1)]


def test_a_refusal_shows_no_unsent_comment_and_no_check_of_an_earlier_head(forge, github, upstream):
    pull = github.open(1, upstream.commit("topic"))
    pull.check_runs.append({"name": "Build", "status": "completed", "conclusion": "success"})
    forge.run("add", upstream, *github.options, *WITH_TOKEN)
    pull.thread(pull.review("PENDING"), "f", 1, "Unsent")
    pull.push(upstream.commit("topic"))
    github.before = refusing("/reviews|/check-runs", 403)
    forge.run("sync")
    assert (stored(forge)["threads"], stored(forge)["checks"]) == ([], [])
