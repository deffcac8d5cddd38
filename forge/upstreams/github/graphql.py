"""What only GitHub's GraphQL tells, given a token: resolved threads, edits, force-pushes."""

import hashlib
import json
from dataclasses import replace
from urllib.parse import urlsplit

from forge.records.pulls import Details, Event, Kind, Snapshot, Thread, User
from forge.upstreams.client import MAX_PAGES, Client, RateLimitedError, RefusedError
from forge.upstreams.values import Value

# All that can change without touching the pull request's `updated_at`.
_MARK = """
fragment Mark on PullRequest {
  totalCommentsCount
  lastEditedAt
  reviews(last: 100) { nodes { lastEditedAt } }
  eventCount: timelineItems { totalCount }
  resolutions: reviewThreads(last: 100) { nodes { isResolved } }
  commits(last: 1) { nodes { commit { statusCheckRollup { state } } } }
}"""
_PASSING_FAULT = "Something went wrong"
_MARK_FIELDS = (
    *("totalCommentsCount", "lastEditedAt", "reviews"),
    *("eventCount", "resolutions", "commits"),
)
_EXTRAS = """
query($owner: String!, $name: String!, $number: Int!, $after: String) {
  repository(owner: $owner, name: $name) {
    pullRequest(number: $number) {
      ...Mark
      reviewThreads(first: 100, after: $after) {
        pageInfo { hasNextPage endCursor }
        nodes {
          isResolved
          resolvedBy { login }
          comments(first: 100) { nodes { fullDatabaseId lastEditedAt } }
        }
      }
      timelineItems(last: 100, itemTypes: [HEAD_REF_FORCE_PUSHED_EVENT, BASE_REF_CHANGED_EVENT]) {
        nodes {
          ... on HeadRefForcePushedEvent {
            createdAt actor { login } beforeCommit { oid } afterCommit { oid }
          }
          ... on BaseRefChangedEvent { createdAt actor { login } previousRefName currentRefName }
        }
      }
    }
  }
}"""


def _ask(client: Client, query: str, pull: Details, **variables: object) -> Value:
    """The repository's part of the answer. Empty if GraphQL is not to be had."""
    # The page's address has today's name, even after a rename.
    segments = urlsplit(pull.url).path.split("/")[-4:-2] or client.api.project.split("/")[-2:]
    variables |= dict(zip(("owner", "name"), segments, strict=False))
    path = urlsplit(client.api.root).path.removesuffix("/v3") + "/graphql"
    try:
        answer = client.post(path, {"query": query + _MARK, "variables": variables}).data
    except RefusedError as error:
        if error.status >= 500:  # passing, and no reason to unsay what is resolved
            raise
        return Value(None)
    if any(error["type"].line.startswith("RATE_LIMIT") for error in answer["errors"].each):
        raise RateLimitedError(None)
    # A query that runs out of time is answered with 200 too.
    if any(error["message"].line.startswith(_PASSING_FAULT) for error in answer["errors"].each):
        raise RefusedError(502, "the API's GraphQL failed to answer a query")
    return answer["data"]["repository"]


def read_extras(client: Client, pull: Details) -> list[Value]:
    """One answer for each page of threads."""
    pages: list[Value] = []
    after = None
    for _ in range(MAX_PAGES if client.api.token else 0):
        if page := _ask(client, _EXTRAS, pull, number=pull.number, after=after)["pullRequest"]:
            pages.append(page)
        paging = page["reviewThreads"]["pageInfo"]
        if not paging["hasNextPage"]:
            break
        after = paging["endCursor"].line
    return pages


def read_marks(client: Client, pulls: list[Details]) -> dict[int, str]:
    asked = " ".join(f"n{p.number}: pullRequest(number: {p.number}) {{ ...Mark }}" for p in pulls)
    query = "query($owner: String!, $name: String!) { repository(owner: $owner, name: $name) {"
    found = _ask(client, f"{query} {asked} }} }}", pulls[0])
    return {each.number: _mark(found[f"n{each.number}"]) for each in pulls} if found else {}


def _mark(pull: Value) -> str:
    facts = json.dumps([pull[name].raw for name in _MARK_FIELDS], sort_keys=True)
    return hashlib.sha256(facts.encode()).hexdigest()[:16]


def with_extras(snapshot: Snapshot, pages: list[Value]) -> Snapshot:
    details, conversation, mark = snapshot
    nodes = {
        comment["fullDatabaseId"].number: (thread, comment)
        for page in pages
        for thread in page["reviewThreads"]["nodes"].each
        for comment in thread["comments"]["nodes"].each
    }
    # REST's name for a bot is the one that its comments bear; GraphQL leaves off the suffix.
    actors = {(event.kind, event.at): event.actor for event in conversation.events}
    precise = [
        replace(event, actor=actors.get((event.kind, event.at), event.actor))
        for event in map(_event, pages[0]["timelineItems"]["nodes"].each)
    ]
    replaced = {(event.kind, event.at) for event in precise}
    others = (event for event in conversation.events if (event.kind, event.at) not in replaced)
    conversation = replace(
        conversation,
        threads=tuple(_thread(thread, nodes) for thread in conversation.threads),
        events=tuple(sorted((*others, *precise), key=lambda event: event.at)),
    )
    details = replace(details, is_edited=bool(pages[0]["lastEditedAt"]))
    return Snapshot(details, conversation, mark + _mark(pages[0]))


def _thread(thread: Thread, nodes: dict[int, tuple[Value, Value]]) -> Thread:
    if thread.comments[0].id not in nodes:
        return thread
    node = nodes[thread.comments[0].id][0]
    comments = (
        replace(each, is_edited=bool(nodes[each.id][1]["lastEditedAt"]))
        if each.id in nodes
        else each
        for each in thread.comments
    )
    return replace(
        thread,
        comments=tuple(comments),
        is_resolved=node["isResolved"].raw is True,
        resolved_by=User(node["resolvedBy"]["login"].line) if node["resolvedBy"] else None,
    )


def _event(node: Value) -> Event:
    at, actor = node["createdAt"].time, User(node["actor"]["login"].line)
    if "currentRefName" in node:
        old, new = node["previousRefName"].line, node["currentRefName"].line
        return Event(Kind.RETARGETED, at, actor, old=old, new=new)
    old, new = node["beforeCommit"]["oid"].commit_id, node["afterCommit"]["oid"].commit_id
    return Event(Kind.FORCE_PUSHED, at, actor, old=old, new=new)
