"""Changes that do not move a pull request to the front of the host's list."""

import json
import time

import pytest

from tests.support import github_api, gitlab_api
from tests.support.gitlab_api import TOKEN, GitLabApi

WITH_TOKEN = ("--api-token-env", "API_TOKEN")


@pytest.fixture(autouse=True)
def _token_in_the_environment(monkeypatch):
    monkeypatch.setenv("API_TOKEN", TOKEN)


@pytest.fixture
def gitlab(upstream):
    with GitLabApi(upstream) as api:
        yield api


def column(forge, name):
    rows = forge.sql(f"SELECT {name} FROM pull_texts ORDER BY number")
    return [json.loads(text) for (text,) in rows]


def comments(forge):
    return [[each["body"] for each in said["comments"]] for said in column(forge, "conversation")]


def labels(forge):
    rows = forge.sql("SELECT labels FROM pulls ORDER BY number")
    return [[(each["name"], each["color"]) for each in json.loads(text)] for (text,) in rows]


def sync(forge, api):
    """The paths that it asked for."""
    api.requests.clear()
    forge.run("sync")
    return [each.path for each in api.requests]


def test_gitlabs_edits_and_deletions_show_after_one_sync(forge, gitlab):
    gitlab.largest_page = 7
    notes = [gitlab.open().comment("Frist") for _ in range(12)]
    forge.run("add", gitlab.repo, *gitlab.options, *WITH_TOKEN)
    gitlab.merge_requests[1].edit(notes[0], "First")
    for number in (2, 8):  # on the second page and on the first
        gitlab.merge_requests[number].delete(notes[number - 1])
    forge.run("sync")
    assert comments(forge) == [["First"], [], *[["Frist"]] * 5, [], *[["Frist"]] * 4]
    assert len(sync(forge, gitlab)) == 5


def test_an_edit_that_gitlab_hides_for_a_minute_shows_once_that_has_passed(
    forge, gitlab, monkeypatch
):
    began = time.time()
    monkeypatch.setattr(time, "time", lambda: began)
    gitlab.now, gitlab.step = began, 0.01
    notes = [gitlab.open().comment("Frist") for _ in range(7)]
    forge.run("add", gitlab.repo, *gitlab.options, *WITH_TOKEN)
    for request, note in zip(gitlab.merge_requests.values(), notes, strict=True):
        request.edit(note, "First")
    monkeypatch.setattr(time, "time", lambda: began + 63)
    forge.run("sync")
    assert comments(forge) == [["First"]] * 7
    assert len(sync(forge, gitlab)) == 5


@pytest.mark.parametrize("options", [(), WITH_TOKEN])
def test_githubs_labels_and_milestones_are_followed_without_reading_again(forge, github, options):
    github.largest_page = 2
    bug, old, milestone = github_api.label("bug"), github_api.label("old"), {"title": "1.0"}
    for number in range(1, 8):
        pull = github.open(number, labels=[bug, old] if number < 3 else [bug], milestone=milestone)
        pull.event("labeled", label=dict(bug))
    github.open(8)
    forge.run("add", github.repo, *github.options, *options)

    bug |= {"name": "defect", "color": "ff0000"}
    milestone["title"] = "2.0"
    assert not [path for path in sync(forge, github) if path.endswith("/timeline")]
    assert [each[0] for each in labels(forge)[:7]] == [("defect", "ff0000")] * 7
    assert [each["milestone"] for each in column(forge, "details")[:7]] == ["2.0"] * 7
    assert column(forge, "conversation")[0]["events"][0]["label"]["name"] == "defect"
    assert forge.sql("SELECT DISTINCT key FROM pull_labels ORDER BY key") == [("defect",), ("old",)]
    assert "bug" not in forge.sql("SELECT labels FROM pull_states")[0][0]

    for number in (1, 2):
        github.pulls[number].fields["labels"].remove(old)
    # Only the last page has this one. Without GraphQL's list of labels, it takes a whole lap.
    for _ in range(1 if options else 3):
        forge.run("sync")
    assert forge.sql("SELECT DISTINCT key FROM pull_labels") == [("defect",)]


def test_gitlabs_labels_are_followed_without_a_token(forge, gitlab):
    gitlab.largest_page = 3
    bug = gitlab_api.label("bug")
    for _ in range(8):
        gitlab.open(labels=[bug])
    forge.run("add", gitlab.repo, *gitlab.options)
    bug["color"] = "#00FF00"
    forge.run("sync")
    assert labels(forge) == [[("bug", "00ff00")]] * 8


def test_rows_of_an_earlier_release_are_worded_at_once_and_completed_by_rechecks(
    shared, server, publish, github, upstream
):
    pull = github.open(1, upstream.commit("topic"))
    pull.comment_on_commit("Why this way?")
    name = publish(upstream, *github.options)
    event = {"kind": "other", "at": github.now, "text": "automatic_base_change_succeeded"}
    mine = "mirror_id = (SELECT id FROM mirrors WHERE name = ?)"
    shared.sql(
        f"UPDATE pull_texts SET conversation = ? WHERE {mine}",
        json.dumps({"events": [event]}),
        name,
    )
    assert "changed the target branch" in server.page(f"/{name}/pull/1").text
    shared.run("sync", name)
    assert "Why this way?" in server.page(f"/{name}/pull/1").text
