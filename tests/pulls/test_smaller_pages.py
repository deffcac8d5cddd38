"""A page that the host cannot give is read in smaller ones, with nothing skipped or doubled."""

import json
import re
import threading

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from forge.upstreams import client
from forge.upstreams.errors import TooHeavyError
from forge.upstreams.http import client as http_client
from forge.upstreams.revalidator import Revalidator
from tests.support.gitlab_api import TOKEN, GitLabApi
from tests.support.rest import Reply, pass_the_reset

WITH_TOKEN = ("--api-token-env", "API_TOKEN")
BAD_GATEWAY = Reply(b"<html>Bad gateway</html>", 502)


@pytest.fixture(autouse=True)
def _token_in_the_environment(monkeypatch):
    monkeypatch.setenv("API_TOKEN", TOKEN)


def size_of(request):
    if request.method == "GET":
        return int(request.query.get("per_page", 1))
    return request.payload["variables"].get("size") or request.payload["query"].count("...Mark")


def failing_above(size, reply=BAD_GATEWAY):
    return lambda request: size_of(request) > size and reply


def conversation(forge):
    [(text,)] = forge.sql("SELECT conversation FROM pull_texts WHERE number = 1")
    return json.loads(text)


def bodies(comments):
    return [each["body"] for each in comments]


class ListWithHeavyItems:
    """Stands in for the client. A page fails if its items weigh more than 100 together."""

    def __init__(self, weights, cap, hidden):
        self.weights, self.cap, self.hidden = weights, cap, hidden
        self.served = []

    def get(self, path):
        query = {name: int(value) for name, value in re.findall(r"(\w+)=(\d+)", path)}
        page, size = query.get("page", 1), min(query["per_page"], self.cap)
        items = range(len(self.weights))[(page - 1) * size : page * size]
        if sum(self.weights[each] for each in items) > 100:
            raise TooHeavyError("too heavy")
        shown = [each for each in items if each not in self.hidden]
        self.served += shown
        has_more = page * size < len(self.weights)
        link = f"/list?page={page + 1}&per_page={query['per_page']}" if has_more else None
        return client.Answer(json.dumps([{"id": each + 1} for each in shown]), "", link, "")


@example(length=101, heavy={50: 100}, cap=10, hidden=set())
@given(
    length=st.integers(0, 450),
    heavy=st.dictionaries(st.integers(0, 450), st.sampled_from([10, 80, 100]), max_size=6),
    cap=st.sampled_from([100, 100, 10]),
    hidden=st.just(set()) | st.sets(st.integers(0, 450), max_size=4),
)
def test_every_item_comes_once_wherever_pages_fail(length, heavy, cap, hidden):
    host = ListWithHeavyItems([heavy.get(each, 1) for each in range(length)], cap, hidden)
    expected = [each for each in range(length) if each not in hidden]
    found = Revalidator.resume(host, None).all("list")
    assert [item["id"].number - 1 for item in found] == expected
    if cap == 100 and not hidden:
        assert host.served == expected


def test_every_list_of_a_github_pull_request(forge, github, upstream):
    pull = github.open(1, upstream.commit("topic"))
    first = pull.thread(pull.review(body="Review"), "f", 1, "Thread")
    for number in range(30):
        pull.comment(f"Comment {number}")
        thread = pull.reply(first, f"Thread {number}")
        del thread["in_reply_to_id"]
        pull.resolved_by[thread["id"]] = "maintainer"
        pull.check_runs.append({"name": f"Run {number}", "status": "queued"})
        pull.statuses.append({"context": f"Status {number}", "state": "success"})
    forge.run("add", upstream, *github.options, *WITH_TOKEN)
    whole = conversation(forge)
    assert [len(whole[key]) for key in ("comments", "threads", "checks")] == [30, 31, 60]
    assert sum(thread["is_resolved"] for thread in whole["threads"]) == 30

    forge.run("remove", "up")
    github.before = failing_above(10)
    forge.run("add", upstream, *github.options, *WITH_TOKEN)
    assert conversation(forge) == whole


def test_every_list_of_gitlab(forge, upstream):
    with GitLabApi(upstream) as api:
        request = api.open()
        for number in range(12):
            api.open()
            request.comment(f"Note {number}")
            request.event("label", action="add", label={"name": f"label {number}"})
        api.before = failing_above(10, Reply({"message": "500 Internal Server Error"}, 500))
        forge.run("add", upstream, *api.options, *WITH_TOKEN)
    assert forge.sql("SELECT count(*), count(read_at) FROM pulls") == [(13, 0)]
    assert bodies(conversation(forge)["comments"]) == [f"Note {number}" for number in range(12)]
    assert len(conversation(forge)["events"]) == 12


@pytest.mark.parametrize("fault", ["504", "silence", "size"])
def test_a_later_page_that_fails_goes_on_where_it_was(forge, github, monkeypatch, fault):
    pull = github.open(1)
    for number in range(160):
        pull.comment(f"Comment {number}" + " " * (5000 if number >= 100 else 0))

    has_given_up = threading.Event()

    def fail(request):
        is_heavy = request.query == {"per_page": "100", "page": "2"}
        if is_heavy and fault == "silence":
            has_given_up.wait(60)
        return is_heavy and fault == "504" and Reply({}, 504)

    github.before = fail
    if fault == "silence":
        monkeypatch.setattr(http_client, "SILENCE_SECONDS", 4)  # which no real answer takes
    elif fault == "size":
        monkeypatch.setattr(client, "MAX_RESPONSE_BYTES", 200_000)
    forge.run("add", github.repo, *github.options)
    has_given_up.set()
    assert bodies(conversation(forge)["comments"]) == bodies(pull.comments)
    asked = [each.query for each in github.requests if each.path.endswith("/timeline")]
    assert [(int(each["per_page"]), int(each.get("page", 1))) for each in asked] == [
        (100, 1),
        (100, 2),
        (25, 5),
        (25, 6),
        (25, 7),
    ]


def test_the_list_keeps_its_place_and_size_across_a_pause_and_grows_again(forge, github):
    for number in range(1, 34):
        github.open(number)
    github.before = lambda request: request.path.endswith("/pulls") and failing_above(5)(request)
    github.remaining = 6  # the first request is for the true name
    forge.run("add", github.repo, *github.options)
    assert forge.sql("SELECT count(*) FROM pulls WHERE is_imported") == [(15,)]
    github.remaining = 5
    pass_the_reset(forge)
    forge.run("sync", "--due")
    assert forge.sql("SELECT count(*) FROM pulls WHERE is_imported") == [(33,)]
    assert github.statuses.count(502) == 2

    for _ in range(4):
        github.remaining, github.before = 1, lambda _: None
        pass_the_reset(forge)
        forge.run("sync", "--due")
    assert [size_of(each) for each in github.requests[-2:]] == [5, 25]


def test_changes_within_one_second_are_found_in_pages_of_one(forge, github):
    first, second = github.open(1), github.open(2)
    comments = first.comment("One"), second.comment("Two")
    first.fields["updated_at"] = comments[0]["updated_at"] = second.fields["updated_at"]
    forge.run("add", github.repo, *github.options)
    github.before = failing_above(1)
    second.fields["title"] = "Better"
    forge.run("sync")
    assert forge.sql("SELECT title FROM pulls WHERE number = 2") == [("Better",)]


def test_edits_are_found_in_a_feed_of_small_pages(forge, github):
    for number in range(1, 13):
        github.open(number).comment("Frist")
    forge.run("add", github.repo, *github.options)
    for pull in github.pulls.values():
        pull.edit(pull.comments[0], "First")
    github.before = lambda request: "issues/comments" in request.path and failing_above(1)(request)
    forge.run("sync")
    texts = forge.sql("SELECT conversation FROM pull_texts")
    assert [bodies(json.loads(text)["comments"]) for (text,) in texts] == [["First"]] * 12


@pytest.mark.parametrize(
    "reply",
    [
        BAD_GATEWAY,
        Reply({"errors": [{"message": "Something went wrong while executing your query."}]}),
        Reply({"errors": [{"type": "RESOURCE_LIMITS_EXCEEDED"}]}),
    ],
)
def test_an_audit_is_split_and_leaves_nobody_out(forge, github, reply):
    for number in range(1, 8):
        github.open(number).review(body="Frist")
    forge.run("add", github.repo, *github.options, *WITH_TOKEN)
    for pull in github.pulls.values():
        pull.edit(pull.reviews[0], "First")
    github.before = lambda request: request.method == "POST" and failing_above(5, reply)(request)
    forge.run("sync")
    texts = forge.sql("SELECT conversation FROM pull_texts")
    assert ["First" in text for (text,) in texts] == [True] * 7


def test_an_outage_is_reported_and_leaves_the_size_alone(forge, github):
    github.open(1)
    forge.run("add", github.repo, *github.options)
    github.requests.clear()
    github.before = failing_above(0)
    assert "answered 502" in forge.fail("sync")
    github.before = lambda _: None
    forge.run("sync")
    assert [size_of(each) for each in github.requests[:5]] == [100, 25, 5, 1, 100]
