"""Mirrors that share a token, or have none, share one pause and one budget for each host."""

import hashlib
import time
from email.utils import formatdate

import pytest

from tests.support.github_api import GitHubApi
from tests.support.gitlab_api import TOKEN, GitLabApi
from tests.support.repos import Repo
from tests.support.rest import Reply, pass_the_reset
from tests.support.site import Forge

WITH_TOKEN = ("--api-token-env", "API_TOKEN")
SLOW_DOWN = Reply({"message": "Slow down"}, 429, {"Retry-After": 900})


@pytest.fixture(autouse=True)
def _token_in_the_environment(monkeypatch):
    monkeypatch.setenv("API_TOKEN", TOKEN)


class Host:
    """A GitHub with a project for each mirror. `api` counts the requests to all of them."""

    def __init__(self, forge, api, folder):
        self.forge, self.api, self.folder, self.projects = forge, api, folder, {}
        api.route = lambda request: GitHubApi.route(self.projects[self.name_in(request)], request)

    @staticmethod
    def name_in(request):
        return request.path.split("/")[5]

    def add(self, name, pulls=0):
        repo = Repo(self.folder / f"{name}.git")
        repo.commit()
        project = self.projects[name] = GitHubApi(repo, f"acme/{name}")
        project.server_close()
        for number in range(1, pulls + 1):
            project.open(number)
        url = f"{self.api.url}/api/v3/repos/acme/{name}"
        self.forge.run("add", repo, "--pulls", "--api-url", url)
        return project

    def next_hour(self, allowance=60):
        self.api.remaining = allowance
        self.api.requests.clear()
        pass_the_reset(self.forge)

    def asked(self, about=""):
        return {self.name_in(each) for each in self.api.requests if about in each.path}

    def read(self, name):
        """The comment count of each pull request that has been read."""
        return dict(
            self.forge.sql(
                "SELECT number, comment_count FROM pulls, mirrors m WHERE m.id = mirror_id"
                " AND m.name = ? AND is_imported AND read_at IS NULL",
                name,
            )
        )


@pytest.fixture
def host(forge, github, tmp_path):
    return Host(forge, github, tmp_path)


def add_three(forge, api, *options):
    for name in "abc":
        forge.run("add", api.repo, "--name", name, *api.options, *options)
    api.requests.clear()


def pauses(forge):
    return [bool(each["pulls"]["paused_until"]) for each in forge.mirrors().values()]


@pytest.mark.parametrize(
    ("kind", "options"), [(GitHubApi, ()), (GitHubApi, WITH_TOKEN), (GitLabApi, WITH_TOKEN)]
)
def test_one_refusal_pauses_every_mirror_in_every_process(forge, upstream, kind, options):
    with kind(upstream) as api:
        add_three(forge, api, *options)
        api.remaining = 0
        api.before = lambda _: time.sleep(0.3)  # long enough for another import to begin
        forge.run("sync")
        assert (len(api.requests), pauses(forge)) == (1, [True] * 3)

        forge.run("add", upstream, "--name", "d", *api.options, *options)
        forge.sql("UPDATE pull_states SET paused_until = NULL")
        assert forge.spawn("sync").wait() == 0
        assert (len(api.requests), pauses(forge)) == (1, [True] * 4)

        api.remaining, api.before = 1000, lambda _: None
        pass_the_reset(forge)
        forge.run("sync", "--due")
        assert pauses(forge) == [False] * 4


def test_imports_that_run_together_stop_at_the_last_request(forge, github):
    add_three(forge, github)
    for number in range(1, 6):
        github.open(number)
    github.remaining = 21
    github.before = lambda _: time.sleep(0.02)
    forge.run("sync")
    assert (len(github.requests), github.remaining) == (21, 0)


def test_a_pause_holds_for_no_other_token_or_host(forge, github, upstream):
    github.before = lambda request: request.token == TOKEN and SLOW_DOWN
    forge.run("add", upstream, "--name", "a", *github.options, *WITH_TOKEN)
    forge.run("add", upstream, "--name", "b", *github.options)
    forge.run("add", upstream, "--name", "c", *github.options, *WITH_TOKEN, API_TOKEN="another")
    with GitHubApi(upstream) as other:
        forge.run("add", upstream, "--name", "d", *other.options, *WITH_TOKEN)
    forge.run("add", upstream, "--name", "e", *github.options, "--api-token-env=SAME", SAME=TOKEN)
    assert pauses(forge) == [True, False, False, False, True]
    assert [request.token for request in github.requests].count(TOKEN) == 1
    for secret in (TOKEN, hashlib.sha256(TOKEN.encode()).hexdigest()):
        assert secret not in repr(forge.sql("SELECT * FROM api_budgets"))
        assert forge.files_holding(secret) == []


def test_a_limit_that_graphql_reports_pauses_the_others_too(forge, github):
    add_three(forge, github, *WITH_TOKEN)
    github.open(1)
    limited = Reply({"errors": [{"type": "RATE_LIMITED"}]})
    github.before = lambda request: request.method == "POST" and limited
    forge.run("sync", "a")
    github.requests.clear()
    forge.run("sync")
    assert (github.requests, pauses(forge)) == ([], [True] * 3)


def test_pauses_of_unknown_length_grow_across_mirrors_until_work_gets_through(forge, github):
    def minutes_after(name, reply):
        pass_the_reset(forge)
        github.before = lambda _: reply
        forge.run("sync", name)
        [(until,)] = forge.sql("SELECT max(paused_until) FROM api_budgets")
        return max(0, round((until - time.time()) / 60))

    add_three(forge, github)
    blind = Reply({"message": "You have exceeded a secondary rate limit"}, 403)
    dated = Reply({}, 429, {"Retry-After": formatdate(time.time() + 1800, usegmt=True)})
    assert [minutes_after(name, blind) for name in "abc"] == [1, 2, 4]
    assert [minutes_after("a", reply) for reply in (None, blind, dated)] == [0, 1, 30]


def test_idle_mirrors_leave_room_for_real_work_and_each_gets_its_turn(forge, host):
    names = [f"m{number:02}" for number in range(12)]
    for name in names:
        host.add(name, pulls=1)
    host.next_hour()
    for _ in range(3):
        forge.run("sync")
    assert host.api.remaining == 20
    assert host.asked() == set(names)
    assert not any(pauses(forge))

    last = host.projects[names[-1]]
    last.open(2).comment("Real work")
    forge.run("sync", names[-1])
    assert host.read(names[-1]) == {1: 0, 2: 1}

    searched_for_edits = host.asked("issues/comments")
    for _ in range(2):
        host.next_hour()
        forge.run("sync", "--due")
        assert host.api.remaining >= 20
        searched_for_edits |= host.asked("issues/comments")
    assert searched_for_edits == set(names)


def test_a_merge_is_real_work_but_a_push_with_nothing_open_is_not(forge, host):
    idle, merging = host.add("idle"), host.add("merging", pulls=1)
    host.api.allowance = 10**8  # so little of it is left
    forge.run("sync")
    host.api.requests.clear()
    idle.repo.commit()
    merging.pulls[1].merge(merging.repo.commit())
    forge.run("sync")
    assert host.asked() == {"merging"}
    assert forge.sql("SELECT state FROM pulls") == [("merged",)]


def test_a_long_import_does_not_keep_the_budget_from_the_others(forge, host):
    for name in ("a", "b", "z"):
        host.add(name)
    for number in range(1, 11):
        host.projects["a"].open(number)
        host.projects["b"].open(number)
    host.next_hour(16)
    forge.run("sync", "a", "b")
    host.projects["z"].open(1)
    forge.run("sync", "z")
    assert host.read("z") == {}
    host.next_hour(16)
    forge.run("sync", "--due")
    assert host.read("z") == {1: 0}


def test_an_import_that_once_failed_gets_its_turn_again(forge, host):
    for name in "abc":
        host.add(name)
    host.api.before = lambda _: Reply({}, 503)
    forge.fail("sync", "a")
    host.api.before = lambda _: None
    forge.run("sync", "b", "c")
    host.next_hour(3)  # enough for two of them
    forge.sql("UPDATE pull_states SET next_import_at = 1")
    host.api.before = lambda _: time.sleep(0.1)
    forge.run("sync", "--due")
    assert "a" in host.asked()


def test_a_free_check_is_never_held_back(forge, github):
    pull = github.open(1)
    github.allowance = 10**8  # so little of it is left
    forge.run("add", github.repo, *github.options, *WITH_TOKEN)
    pull.comment("Git shows nothing of this")
    forge.run("sync")
    assert forge.sql("SELECT comment_count FROM pulls") == [(1,)]


def test_an_import_that_is_held_back_does_not_clear_a_failure(forge, github):
    github.allowance = 10**8  # so little of it is left
    github.before = lambda _: Reply({}, 404)
    assert "answered 404" in forge.attempt("add", github.repo, *github.options).stderr
    github.requests.clear()
    forge.run("sync")
    assert not github.requests
    assert "answered 404" in forge.run("list", "--json")


def assert_still_paused(forge, github):
    forge.run("add", github.repo, "--name", "new", *github.options, *WITH_TOKEN)
    assert (len(github.requests), pauses(forge)) == (1, [True, True])


def test_a_pause_survives_a_backup(forge, github, tmp_path):
    github.before = lambda _: SLOW_DOWN
    forge.run("add", github.repo, *github.options, *WITH_TOKEN)
    forge.run("backup", tmp_path / "backup")
    restored = Forge(tmp_path / "restored")
    restored.run("restore", tmp_path / "backup")
    assert_still_paused(restored, github)


@pytest.mark.sqlite
def test_a_pause_survives_a_move_to_postgresql(forge, github, database_url):
    github.before = lambda _: SLOW_DOWN
    forge.run("add", github.repo, *github.options, *WITH_TOKEN)
    moved = Forge(forge.data, database_url)
    moved.run("move-database")
    assert_still_paused(moved, github)
