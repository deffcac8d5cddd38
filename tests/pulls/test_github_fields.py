import json
import re
from pathlib import Path
from types import SimpleNamespace

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from forge.records.conversations import Conversation, Event, Kind, Snapshot
from forge.records.pulls import Details, State, User
from forge.upstreams.client import Answer
from forge.upstreams.errors import RateLimitedError, RefusedError, TooHeavyError
from forge.upstreams.github import events as github_events
from forge.upstreams.github import fields as github_fields
from forge.upstreams.github import graphql as github_graphql
from forge.upstreams.gitlab import fields as gitlab_fields
from forge.upstreams.gitlab import notes as gitlab_notes
from forge.upstreams.values import Value

NOON, NOON_SECONDS, LATER = "2023-04-27T12:00:00Z", 1682596800, "2023-04-27T13:00:00Z"
COMMIT, OLD_COMMIT = "a" * 40, "b" * 40


def events(*items):
    timeline = [{"created_at": NOON, "actor": {"login": "dev"}} | item for item in items]
    return list(github_events.events(Value(timeline).each, "acme/lib"))


def threads(*items, reviews=()):
    return tuple(github_fields.threads(Value(list(items)).each, Value(list(reviews)).each))


@pytest.mark.parametrize(
    ("raw", "reading", "expected"),
    [
        ("a\r\nb\rc\0\ud800", "text", "a\nb\nc\ufffd\ufffd"),
        ("+a\r\n+b\rc\r", "code", "+a\n+b\ufffdc\n"),
        *((raw, "number", 0) for raw in (True, -1, 1.5, 10**19, "١")),
        ("4294967296", "number", 2**32),
        ("2023-04-27T14:00:00.5+02:00", "time", NOON_SECONDS),
        ("0001-01-01T00:00:00+23:00", "time", 0),
        ("#F0a", "color", "ff00aa"),
        *((raw, "url", "") for raw in ("javascript:x", "https://[x/a", "https://a\u2100b/")),
        ("http://[::1]:8/a", "url", "http://[::1]:8/a"),
    ],
)
def test_values(raw, reading, expected):
    assert getattr(Value(raw), reading) == expected


def test_a_deleted_fork_and_author_and_a_trial_merge():
    item = {"state": "closed", "user": None, "closed_at": NOON, "merge_commit_sha": COMMIT}
    item["head"] = {"label": "someone:fix", "ref": "fix", "repo": None, "user": None}
    closed = github_fields.details(Value(item))
    assert (closed.state, closed.merge_id, closed.author) == (State.CLOSED, "", User())
    assert (closed.is_from_fork, closed.fork_owner) == (True, "someone")
    merged = github_fields.details(Value(item | {"merged_at": NOON}))
    assert (merged.state, merged.merge_id, merged.ended_at) == (State.MERGED, COMMIT, NOON_SECONDS)


def test_a_merge_is_told_once():
    told = events(*({"event": e, "commit_id": COMMIT} for e in ("referenced", "merged", "closed")))
    assert told == [Event(Kind.MERGED, NOON_SECONDS, User("dev"), new=COMMIT)]


def test_an_event_without_a_time_keeps_its_place():
    bare = {"created_at": None, "actor": None}
    told = events({"event": "locked", "created_at": LATER}, {"event": "invented", **bare})
    assert told[1] == Event(Kind.OTHER, NOON_SECONDS + 3600, User(), "invented")


def test_mentions_that_may_be_private_are_left_out():
    def by_issue(project, is_private):
        issue = {"html_url": f"https://h.example/{project}/issues/3"}
        issue["repository"] = {"full_name": project, "private": is_private}
        return {"event": "cross-referenced", "source": {"issue": issue}}

    def by_commit(project):
        url = f"https://h.example/repos/{project}/commits/{COMMIT}"
        return {"event": "referenced", "commit_id": COMMIT, "commit_url": url}

    told = events(
        *(by_issue("acme/lib", True), by_issue("acme/open", False), by_issue("acme/secret", True)),
        *(by_commit("acme/lib"), by_commit("acme/secret")),
    )
    assert [event.new for event in told] == ["acme/lib#3", "acme/open#3", COMMIT]


@pytest.mark.parametrize(
    ("item", "expected"),
    [
        ({"line": 9, "original_line": 7, "original_start_line": 5}, (9, 3, False)),
        ({"line": 9, "original_line": None}, (9, 1, False)),
        ({"line": None, "original_line": 7, "position": 1}, (7, 1, True)),
        ({"position": 4}, (None, 1, False)),
        ({"position": None}, (None, 1, True)),
        ({"line": 1, "subject_type": "file"}, (None, 1, False)),
    ],
)
def test_positions_in_each_form(item, expected):
    where = threads(item)[0].position
    assert (where.line, where.line_count, where.is_outdated) == expected


def test_a_carriage_return_adds_no_line_to_a_hunk():
    [thread] = threads({"diff_hunk": "@@ -0,0 +1,2 @@\n+a\rb\r\n+c"})
    assert len(thread.position.hunk.split("\n")) == 3


def test_replies_outlive_their_first_comment_and_drafts_stay_hidden():
    [thread] = threads(
        {"id": 3, "in_reply_to_id": 2},
        {"id": 2, "in_reply_to_id": 1},
        {"id": 4, "in_reply_to_id": 1, "pull_request_review_id": 9},
        reviews=[{"id": 9, "state": "PENDING"}],
    )
    assert [comment.id for comment in thread.comments] == [2, 3]


def test_a_bots_forced_push_gains_its_commits_and_keeps_its_author():
    told = events({"event": "head_ref_force_pushed", "actor": {"login": "up[bot]", "type": "Bot"}})
    node = {"createdAt": NOON, "actor": {"login": "up"}}
    node |= {"beforeCommit": {"oid": OLD_COMMIT}, "afterCommit": {"oid": COMMIT}}
    snapshot = Snapshot(Details(1), Conversation(events=tuple(told)), "")
    snapshot = github_graphql.with_extras(snapshot, [Value({"timelineItems": {"nodes": [node]}})])
    assert snapshot.conversation.events == (
        Event(
            Kind.FORCE_PUSHED, NOON_SECONDS, User("up[bot]", is_bot=True), "", OLD_COMMIT, COMMIT
        ),
    )


def test_graphqls_errors_are_told_apart():
    def read(**error):
        answer = Answer(json.dumps({"data": None, "errors": [error]}), "", None, "")
        api = SimpleNamespace(root="http://127.0.0.1", project="repos/acme/lib", token="t")
        budget = SimpleNamespace(pause=RateLimitedError)
        client = SimpleNamespace(api=api, budget=budget, post=lambda *_: answer)
        return github_graphql.read_extras(client, Details(1))

    with pytest.raises(RefusedError, match="FORBIDDEN"):
        read(type="FORBIDDEN")
    with pytest.raises(RateLimitedError):
        read(type="RATE_LIMITED")
    with pytest.raises(TooHeavyError):
        read(message="Something went wrong on our side")


# The readers' own words, since random keys and values would reach none of their branches.
_SOURCE = "".join(
    Path(module.__file__).read_text(encoding="utf-8")
    for module in (github_events, github_fields, github_graphql, gitlab_fields, gitlab_notes)
)
_WORDS = sorted(set(re.findall(r'"([\w-]+)"', _SOURCE)))
_LEAVES = [None, True, 0, 7, -1, 10**30, 1e999, "", "\ud800\0", NOON, COMMIT, "https://[", [], {}]


class _AnyObject(dict):
    """Makes up each field when it is first asked for."""

    def __init__(self, random):
        super().__init__(made_up=True)
        self._random = random

    def get(self, key):
        if key not in self:
            self[key] = _any_json(self._random)
        return self[key]


def _any_json(random):
    objects = [_AnyObject(random), _AnyObject(random)]
    return random.choice([objects[0], objects, random.choice(_WORDS), random.choice(_LEAVES)])


@settings(max_examples=80)
@given(st.randoms(use_true_random=True))
def test_any_json_gives_records_that_can_be_stored(random):
    items = [Value(_any_json(random)) for _ in range(20)]
    item = Value(_AnyObject(random))
    github = Conversation(
        comments=tuple(map(github_fields.comment, items)),
        reviews=github_events.with_dismissals(tuple(github_fields.reviews(items)), items),
        threads=(*github_fields.threads(items, items[:1]), *github_events.commit_threads(items)),
        events=tuple(github_events.events(items, "acme/lib")),
        checks=tuple(parse(item) for *_, parse in github_fields.CHECK_SYSTEMS),
    )
    pull = github_fields.completed(github_fields.details(item), github)
    request = gitlab_fields.details(item)
    gitlab = Conversation(
        events=(
            *gitlab_fields.label_events(items),
            *gitlab_fields.state_events(items, request),
            *gitlab_fields.milestone_events(items),
            *gitlab_fields.pushes(items),
        ),
        checks=(gitlab_fields.job(item), *gitlab_fields.pipeline(item)),
    )
    extended = github_graphql.with_extras(Snapshot(pull, github, ""), [item, *items])
    for record in (*extended[:2], request, gitlab, gitlab_notes.conversation(items)):
        assert msgspec.json.decode(msgspec.json.encode(record), type=type(record)) == record
