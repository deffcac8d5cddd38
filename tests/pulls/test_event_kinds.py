"""What an import stores of events, reviews and mentions."""

import pytest
from msgspec import json as typed_json

from forge.records.conversations import Conversation, Event, Kind, OnCommit, Verdict
from forge.records.pull_events import awaited_reviewers, recognised
from forge.records.pulls import Details
from tests.support.gitlab_api import TOKEN, GitLabApi, user

WITH_TOKEN = ("--api-token-env", "API_TOKEN")
# Every name in GitHub's "Issue event types" that its pages show as a line of the timeline.
DOCUMENTED = """assigned automatic_base_change_failed automatic_base_change_succeeded
base_ref_changed closed connected convert_to_draft converted_to_discussion cross-referenced
demilestoned deployed deployment_environment_changed disconnected head_ref_deleted head_ref_restored
head_ref_force_pushed labeled locked marked_as_duplicate merged milestoned pinned ready_for_review
referenced renamed reopened review_dismissed review_requested review_request_removed transferred
unassigned unlabeled unlocked unmarked_as_duplicate unpinned user_blocked"""


@pytest.fixture(autouse=True)
def _token_in_the_environment(monkeypatch):
    monkeypatch.setenv("API_TOKEN", TOKEN)


def stored(forge):
    [(details, said)] = forge.sql("SELECT details, conversation FROM pull_texts")
    return typed_json.decode(details, type=Details), typed_json.decode(said, type=Conversation)


def test_every_documented_event_of_github_has_a_kind():
    kinds = {name: recognised(Event(Kind.OTHER, 0, text=name)).kind for name in DOCUMENTED.split()}
    assert [name for name, kind in kinds.items() if kind is Kind.OTHER] == []


def test_gitlabs_sentences():
    train = "removed this merge request from the merge train because it is a draft"
    expected = {
        "enabled an automatic merge when all merge checks for 1234abcd pass": (
            "auto_merge_enabled",
        ),
        "canceled the automatic merge": ("auto_merge_disabled",),
        "aborted the automatic merge because it was closed": (
            "auto_merge_disabled",
            "it was closed",
        ),
        "added this merge request to the merge train at position 2": ("queued",),
        f"{train}. [Learn more](/help).": ("dequeued", "it is a draft"),
        "deleted the `a` branch. This merge request now targets the `b` branch": (
            "retargeted",
            "a",
            "b",
        ),
        "reset approvals from @a and @b.c by pushing to the branch": ("approvals_reset", "a, b.c"),
        r"marked the checklist item **a\_b** as completed": ("task_done", "a_b"),
        "changed time estimate to 2h 5m from 1h": ("time_estimated", "2h 5m"),
        "subtracted 30m of time spent at 2023-04-27": ("time_spent", "-30m"),
        "deleted -30m of spent time from 2023-04-27": ("time_spent", "30m"),
        "removed time spent": ("time_spent",),
        "picked the changes into the branch [`v1`](/a/-/tree/v1) with commit 1234abcd": (
            "cherry_picked",
            "v1",
            "1234abcd",
        ),
        "created #12 to continue this discussion": ("continued_in_issue", "#12"),
        "did something new": ("noted", "did something new"),
    }
    events = {said: recognised(Event(Kind.NOTED, 0, text=said)) for said in expected}
    found = {
        said: tuple(filter(None, (e.kind, e.text, e.old, e.new))) for said, e in events.items()
    }
    assert found == expected


def test_github(forge, github, upstream):
    pull = github.open(1, first := upstream.commit("topic"))
    pull.dismiss(pull.review("CHANGES_REQUESTED", by="critic"), "Stale")
    pull.comment_on_commit("Why this line?", "f", 1)
    pull.comment_on_commit("Because.", "f", 1)
    pull.push(upstream.commit("topic"))
    pull.event("auto_squash_enabled")
    pull.event("locked", lock_reason="too heated")
    issue = pull.mention("acme/other", 2, "An issue")
    pull.mention(
        "acme/other", 3, "A fix", state="closed", pull_request={"merged_at": github.tick()}
    )
    forge.run("add", upstream, *github.options, *WITH_TOKEN)
    said = stored(forge)[1]
    [review], [thread] = said.reviews, said.threads
    assert (review.verdict, review.commit_id) == (Verdict.DISMISSED, first)
    assert review.dismissed_verdict is Verdict.CHANGES_REQUESTED
    assert thread.on_commit == OnCommit(first, "f", 1)
    assert [each.body for each in thread.comments] == ["Why this line?", "Because."]
    assert [(e.kind, e.text, e.old, e.item_state, e.is_pull) for e in said.events] == [
        (Kind.REVIEW_DISMISSED, "Stale", "critic", "", False),
        (Kind.AUTO_MERGE_ENABLED, "squash", "", "", False),
        (Kind.LOCKED, "too heated", "", "", False),
        (Kind.MENTIONED, "An issue", "", "open", False),
        (Kind.MENTIONED, "A fix", "", "merged", True),
    ]
    issue |= {"state": "closed", "state_reason": "not_planned"}
    forge.run("sync")
    assert stored(forge)[1].events[3].item_state == "not_planned"


def test_gitlab(forge, upstream):
    with GitLabApi(upstream) as api:
        request = api.open({"a": "1\n"}, reviewers=[user(n) for n in ("again", "done", "new")])
        first = request.head
        request.system("approved this merge request", "again")
        request.thread("On a commit.", "a", new=1, commit_id=first)
        second = request.push({"a": "2\n"})
        request.system("requested review from @again and removed approval")
        request.system("left review comments", "done")
        for number in (4, 5):
            request.system(f"mentioned in issue #{number}")
            issue = {"iid": number, "title": f"Issue {number}", "state": "closed"}
            api.issues.append(issue | {"confidential": number == 5})
        forge.run("add", upstream, *api.options, *WITH_TOKEN)
    details, said = stored(forge)
    assert [(each.verdict, each.dismissed_verdict, each.commit_id) for each in said.reviews] == [
        (Verdict.DISMISSED, Verdict.APPROVED, first),
        (Verdict.COMMENTED, None, second),
    ]
    assert awaited_reviewers(details, said, is_gitlab=True) == {"again", "new"}
    assert said.threads[0].on_commit == OnCommit(first, "a", 1)
    mentions = [(e.new, e.text, e.item_state) for e in said.events if e.kind is Kind.MENTIONED]
    assert mentions == [("#4", "Issue 4", "closed"), ("#5", "", "")]


def test_gitlab_counts_its_comments_without_a_token(forge, upstream):
    with GitLabApi(upstream) as api:
        request = api.open()
        request.comment("One")
        request.comment("Two")
        forge.run("add", upstream, *api.options)
    assert forge.sql("SELECT comment_count FROM pulls") == [(2,)]
