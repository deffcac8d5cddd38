import re
import threading
import time

import pytest

from forge.mirror.pulls import importing as pull_import
from tests.support.github_api import GitHubApi, label, user
from tests.support.hosts import closed_port, http_host
from tests.support.rest import Reply, pass_the_reset
from tests.support.site import text_of

TOKEN = "token-of-the-api"
WITH_TOKEN = ("--api-token-env", "API_TOKEN")


@pytest.fixture(autouse=True)
def _token_in_the_environment(monkeypatch):
    monkeypatch.setenv("API_TOKEN", TOKEN)


def add(forge, github, *options):
    return forge.run("add", github.repo, *github.options, *options)


def titles(forge):
    return dict(forge.sql("SELECT number, title FROM pulls WHERE is_imported"))


def conversations_read(github):
    found = (re.search(r"/issues/(\d+)/timeline", request.path) for request in github.requests)
    return [int(each[1]) for each in found if each]


def said(server, name, number=1):
    return [text_of(body) for body in server.page(f"/{name}/pull/{number}").select(".document")]


def resume_after_the_reset(forge, github):
    github.remaining = 10**6
    pass_the_reset(forge)
    forge.run("sync", "--due")


def test_every_page_is_listed_and_the_newest_is_read_first(forge, github):
    github.largest_page = 3
    for number in range(1, 9):
        github.open(number)
    github.pulls[2].comment("Lately")
    assert "8 pull requests" in add(forge, github)
    assert titles(forge) == {number: f"Change {number}" for number in range(1, 9)}
    assert conversations_read(github) == [2, 8, 7, 6, 5, 4, 3, 1]


@pytest.mark.parametrize("options", [(), WITH_TOKEN])
def test_a_quiet_sync_costs_at_most_five_requests_and_a_change_only_its_own(forge, github, options):
    github.largest_page = 10
    for number in range(1, 31):
        github.open(number).comment("Thanks")
    add(forge, github, *options)
    for _ in range(3):
        github.requests.clear()
        github.statuses.clear()
        forge.run("sync")
        assert len(github.requests) <= 5
        assert github.statuses[:3] == [304, 304, 304]
    github.pulls[4].retitle("Better")
    forge.run("sync")
    assert conversations_read(github) == [4]
    assert titles(forge)[4] == "Better"


def test_shifting_pages_and_a_rate_limit_lose_nothing_and_spare_the_git_sync(
    shared, server, publish, github, upstream
):
    github.largest_page, github.remaining = 3, 3  # the true name, and two pages
    for number in range(1, 8):
        github.open(number)

    def shift(request):
        if request.query.get("page") == "2" and not github.pulls[1].timeline:
            github.pulls[1].retitle("Moved to the front")  # so 5 is on pages 1 and 2

    github.before = shift
    name = publish(upstream, *github.options)
    assert shared.mirrors()[name]["pulls"]["paused_until"]
    page = server.page(f"/{name}/pulls?q=is:open")
    assert "The import is paused" in page.text
    assert [title.text for title in page.select(".title")] == [
        f"Change {n}" for n in range(7, 2, -1)
    ]

    tip = upstream.commit()
    asked = len(github.requests)
    shared.run("sync", name)
    assert shared.served_refs(name) == {"refs/heads/main": tip}
    assert len(github.requests) == asked

    github.remaining = 10**6
    pass_the_reset(shared)
    shared.run("sync", name)
    page = server.page(f"/{name}/pulls?q=is:open")
    assert "paused" not in page.text
    assert len(page.select(".row")) == 7
    assert "Moved to the front" in page.text
    assert sorted(conversations_read(github)) == list(range(1, 8))


def test_an_import_that_is_limited_again_and_again_still_ends(forge, github):
    for number in range(1, 7):
        github.open(number).comment("Thanks")
    github.remaining = 12
    assert "rate limit" in add(forge, github)
    for _ in range(6):
        github.remaining = 12
        pass_the_reset(forge)
        forge.run("sync", "--due")
    assert forge.sql("SELECT sum(comment_count), count(read_at) FROM pulls") == [(6, 0)]


@pytest.mark.parametrize(
    ("reply", "seconds"),
    [
        (Reply({"message": "Slow down"}, 429, {"Retry-After": 900}), 900),
        (Reply({"message": "You have exceeded a secondary rate limit"}, 403), 60),
    ],
)
def test_a_secondary_limit_pauses_for_as_long_as_the_host_asks(forge, github, reply, seconds):
    github.open(1)
    github.before = lambda request: reply
    began = int(time.time())
    add(forge, github)
    [(until,)] = forge.sql("SELECT paused_until FROM pull_states")
    assert began + seconds <= until <= time.time() + seconds + 1
    github.before = lambda request: None
    resume_after_the_reset(forge, github)
    assert titles(forge) == {1: "Change 1"}


def test_a_hanging_import_does_not_hold_up_the_git_sync(forge, github, upstream):
    github.open(1)
    add(forge, github)
    asked, released = threading.Event(), threading.Event()
    github.before = lambda request: asked.set() or (released.wait(60) and None)
    with forge.spawn("sync") as hanging:
        assert asked.wait(60)
        tip = upstream.commit()
        forge.run("sync")
        assert (forge.served_refs("up"), hanging.poll()) == ({"refs/heads/main": tip}, None)
        released.set()


def test_a_long_import_gives_way_and_goes_on(forge, github, monkeypatch):
    for number in (1, 2, 3):
        github.open(number)

    def run_out_of_time(request):
        if request.path.endswith("/pulls/2"):
            monkeypatch.setattr(pull_import, "RUN_SECONDS", -1)

    github.before = run_out_of_time
    add(forge, github)
    assert conversations_read(github) == [3, 2]
    monkeypatch.undo()
    forge.run("sync", "--due")
    assert conversations_read(github) == [3, 2, 1]


def test_nulls_and_unknown_events_lose_nothing(server, publish, github, upstream):
    head = upstream.commit("fork", {"new": "text\n"}, message="From a fork that is gone")
    upstream.delete("refs/heads/fork")
    pull = github.open(1, head, user=None, body=None)
    pull.fields["head"] |= {"repo": None, "user": None}
    pull.comment("Still here", by=None)
    pull.review("APPROVED", by=None)
    pull.event("teleported", by=None)
    pull.close(by=None)
    name = publish(upstream, *github.options)
    timeline = text_of(server.page(f"/{name}/pull/1").select_one(".timeline"))
    for words in (
        *("No description.", "From a fork that is gone", "Still here", "teleported"),
        *("A deleted user approved", "A deleted user closed"),
    ):
        assert words in timeline
    assert "+text" in server.fetch(f"/{name}/pull/1.diff").text


def test_a_renamed_repository_is_followed_at_no_lasting_cost(forge, github):
    pull = github.open(1)
    add(forge, github, *WITH_TOKEN)
    github.project = "acme/gadgets"
    pull.retitle("After the move")
    forge.run("sync")
    assert titles(forge) == {1: "After the move"}
    github.statuses.clear()
    forge.run("sync")
    assert sorted(github.statuses) == [200, 304, 304, 304]


def test_the_token_goes_to_no_other_host(forge, github, upstream):
    github.largest_page = 1
    github.open(1)
    github.open(2)
    with GitHubApi(upstream) as other:
        github.link_origin = other.url
        add(forge, github, *WITH_TOKEN)
        assert len(titles(forge)) == 2
        github.before = lambda request: Reply({}, 302, {"Location": other.url + request.path})
        assert "redirects to another host" in forge.fail("sync")
        assert other.requests == []
    assert {request.token for request in github.requests} == {TOKEN}
    assert forge.files_holding(TOKEN) == []
    assert not forge.mirrors()["up"]["private"]


@pytest.mark.parametrize(("api_host", "token"), [("127.0.0.1", TOKEN), ("localhost", None)])
def test_the_upstreams_token_serves_only_an_api_on_its_host(
    forge, github, tmp_path, api_host, token
):
    github.open(1)
    options = [each.replace("127.0.0.1", api_host) for each in github.options]
    with http_host(tmp_path) as host:
        forge.run("add", f"{host.url}/up.git", "--token-env", "API_TOKEN", *options)
    assert {request.token for request in github.requests} == {token}


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (Reply({"message": f"Bad credentials {TOKEN}"}, 401), "answered 401"),
        (Reply({"message": "Not Found"}, 404), "answered 404"),
        (Reply([], headers={"Link": '<http://[:x>; rel="next"'}), "Link header is not an address"),
        (Reply(b"<html>Sign in</html>"), "not JSON; check --api-url"),
        (Reply({"message": "A proxy's answer"}), "not a list; check --api-url"),
    ],
)
def test_a_failing_api_is_named_and_takes_nothing_away(forge, github, upstream, reply, cause):
    github.open(1)
    add(forge, github, *WITH_TOKEN)
    github.before = lambda request: reply
    tip = upstream.commit()
    error = forge.fail("sync")
    assert cause in error
    assert TOKEN not in error
    assert forge.served_refs("up") == {"refs/heads/main": tip}
    assert titles(forge) == {1: "Change 1"}


def test_an_unreachable_api_is_shown(shared, server, publish, github, upstream):
    github.open(1)
    name = publish(upstream, *github.options)
    with closed_port() as port:
        shared.run("edit", name, "--api-url", f"http://127.0.0.1:{port}")
        assert "cannot be reached" in shared.fail("sync", name)
    page = server.page(f"/{name}/pulls").text
    assert "API could not be reached" in page
    assert "Change 1" in page


def test_one_pull_request_that_fails_does_not_hold_up_the_rest(forge, github):
    for number in (1, 2, 3):
        github.open(number).comment("Thanks")
    github.before = lambda request: "/issues/3/" in request.path and Reply({}, 502)
    assert "answered 502" in forge.attempt("add", github.repo, *github.options).stderr
    counts = "SELECT comment_count FROM pulls ORDER BY number"
    assert forge.sql(counts) == [(1,), (1,), (0,)]
    assert "answered 502" in forge.fail("sync")
    github.before = lambda request: None
    forge.run("sync")
    assert forge.sql(counts) == [(1,), (1,), (1,)]


@pytest.mark.parametrize("options", [(), WITH_TOKEN])
def test_edits_and_deletions_are_followed(shared, server, publish, github, upstream, options):
    pull = github.open(1, upstream.commit("topic"), body="Why", labels=[label("bug")])
    kept, deleted = pull.comment("Frist"), pull.comment("Spam")
    thread = pull.thread(pull.review(), "f", 1, "Hmm")
    reply = pull.reply(thread, "Oops")
    for number in range(2, 9):
        github.open(number)
    name = publish(upstream, *github.options, *options)
    assert said(server, name) == ["Why", "Frist", "Spam", "Hmm", "Oops"]

    pull.edit(kept, "First")
    pull.edit(thread, "Why so?")
    shared.run("sync", name)
    assert said(server, name) == ["Why", "First", "Spam", "Why so?", "Oops"]
    assert len(server.page(f"/{name}/pull/1").select(".edited")) == 2

    pull.timeline.remove(deleted)
    pull.line_comments.remove(reply)
    shared.run("sync", name)
    assert said(server, name) == ["Why", "First", "Why so?"]

    pull.edit(pull.reviews[0], "Second thoughts")
    shared.run("sync", name, *([] if options else ["--reread-pulls"]))
    assert "Second thoughts" in said(server, name)

    pull.change(body="Because", labels=[])
    shared.run("sync", name)
    assert said(server, name)[0] == "Because"
    assert not server.page(f"/{name}/pulls?q=label:bug").select(".row")


def test_a_deletion_too_old_for_the_feed_is_found_though_others_are_open(forge, github):
    github.largest_page = 2
    for number in range(1, 7):
        github.open(number).comment("Thanks")
    github.pulls[1].close()
    add(forge, github)
    github.pulls[1].timeline.pop(0)
    forge.run("sync")
    assert forge.sql("SELECT number FROM pulls WHERE comment_count = 0") == [(1,)]


def test_a_deleted_pull_request_loses_its_text_and_keeps_its_commits(
    shared, server, publish, github, upstream
):
    github.open(1, upstream.commit("topic", message="The commit"), title="Abuse", body="Abuse")
    github.open(2)
    name = publish(upstream, *github.options, *WITH_TOKEN)
    del github.pulls[1]
    shared.run("sync", name)
    page = server.page(f"/{name}/pull/1").text
    assert "Abuse" not in page
    assert "The commit" in page
    assert "deleted or hidden" in page


def test_resolved_is_said_only_with_a_token(shared, server, publish, github, upstream):
    pull = github.open(1, upstream.commit("topic"))
    thread = pull.thread(pull.review(), "f", 1, "Hmm")
    pull.resolved_by[thread["id"]] = "maintainer"
    name = publish(upstream, *github.options)

    def shown():
        return text_of(server.page(f"/{name}/pull/1").select_one(".thread"))

    assert "resolved" not in shown().lower()
    assert "POST" not in {request.method for request in github.requests}
    shared.run("edit", name, *WITH_TOKEN)
    shared.run("sync", name)
    assert "maintainer marked this conversation as resolved" in shown()
    pull.resolved_by.clear()
    shared.run("sync", name)
    assert "resolved" not in shown().lower()


@pytest.mark.parametrize("options", [(), WITH_TOKEN])
def test_a_check_that_ends_is_followed(shared, server, publish, github, upstream, options):
    pull = github.open(1, upstream.commit("topic"))
    pull.check_runs.append({"name": "Build", "status": "in_progress"})
    pull.check_runs.append({"name": "Deploy", "status": "completed", "conclusion": "skipped"})
    pull.statuses.append({"context": "Licence", "state": "success"})
    name = publish(upstream, *github.options, *options)

    def summary():
        return text_of(server.page(f"/{name}/pull/1").select_one(".checks summary"))

    assert summary() == "1 of 2 checks passed · 1 running"
    pull.check_runs[0] |= {"status": "completed", "conclusion": "failure"}
    shared.run("sync", name)
    assert summary() == "1 of 2 checks passed · 1 failed"


def test_what_only_the_token_may_see_is_left_out(forge, github, upstream):
    pull = github.open(1, upstream.commit("topic"), requested_reviewers=[user("maintainer")])
    pull.thread(pull.review("PENDING", "Unsent thoughts"), "f", 1, "Unsent thoughts")
    pull.mention("acme/secret", 1, "Unsent thoughts", private=True)
    pull.mention("acme/open", 1, "Public thoughts")
    add(forge, github, *WITH_TOKEN)
    [(stored,)] = forge.sql("SELECT conversation FROM pull_texts")
    assert re.findall(r"\w+ thoughts", stored) == ["Public thoughts"]


@pytest.mark.parametrize(
    "lacking", ["/pulls/1", "/timeline", "/reviews", "/check-runs", "/graphql", "/issues/comments"]
)
def test_an_endpoint_that_the_host_lacks_costs_only_its_own_part(
    shared, server, publish, github, upstream, lacking
):
    pull = github.open(1, upstream.commit("topic"), body="Why")
    pull.comment("Thanks")
    pull.add_label("bug")
    pull.thread(pull.review(), "f", 1, "Hmm")
    github.before = lambda request: request.path.endswith(lacking) and Reply({}, 404)
    name = publish(upstream, *github.options, *WITH_TOKEN)
    shared.run("sync", name)
    assert said(server, name) == ["Why", "Thanks", "Hmm"]
    assert "added the label" in server.fetch(f"/{name}/pull/1").text


def test_a_pull_request_that_is_still_listed_survives_a_404(forge, github):
    pull = github.open(1)
    add(forge, github)
    pull.comment("Thanks")
    github.before = lambda request: re.search(r"/1\b", request.path) and Reply({}, 404)
    assert "answered 404" in forge.fail("sync")
    github.before = lambda request: None
    forge.run("sync")
    assert forge.sql("SELECT title, comment_count FROM pulls") == [("Change 1", 1)]


def test_a_host_that_ignores_the_order_is_read_to_the_end(forge, github):
    def oldest_first(request):
        listed = [pull.as_listed() for pull in github.pulls.values()]
        return request.path.endswith("/pulls") and github.paged(request, listed)

    github.largest_page, github.before = 2, oldest_first
    for number in (1, 2, 3):
        github.open(number)
    add(forge, github)
    github.pulls[3].retitle("Better")
    forge.run("sync")
    assert titles(forge)[3] == "Better"
