"""What only GitHub's GraphQL tells, given a token: resolved threads, edits, force-pushes."""

import hashlib
import json
from dataclasses import replace
from typing import NamedTuple
from urllib.parse import urlsplit

from forge.records.conversations import Event, Kind, Snapshot, Thread
from forge.records.pulls import Details, User
from forge.upstreams.client import Client
from forge.upstreams.errors import RefusedError, TooHeavyError
from forge.upstreams.paging import MAX_LIST_ITEMS, PageSize
from forge.upstreams.values import Value

# Everything that can change without moving the pull request's `updated_at`. A digest of it is the
# pull request's mark, which an audit compares.
_MARK = """
fragment Mark on PullRequest {
  totalCommentsCount
  lastEditedAt
  reviews(last: 100) { nodes { lastEditedAt } }
  eventCount: timelineItems { totalCount }
  mentions: timelineItems(last: 100, itemTypes: [CROSS_REFERENCED_EVENT]) {
    nodes { ... on CrossReferencedEvent { source {
      ... on Issue { title issueState: state }
      ... on PullRequest { title pullState: state isDraft }
    } } }
  }
  resolutions: reviewThreads(last: 100) { nodes { isResolved } }
  commits(last: 1) { nodes { commit { statusCheckRollup { state } } } }
}"""
_MARK_FIELDS = (
    "totalCommentsCount",
    "lastEditedAt",
    "reviews",
    "eventCount",
    "mentions",
    "resolutions",
    "commits",
)
_NAMES = """
labels(first: 100) { nodes { name color description } }
milestones(last: 100) { nodes { title } }"""
_EXTRAS = """
query($owner: String!, $name: String!, $number: Int!, $size: Int!, $after: String) {
  repository(owner: $owner, name: $name) {
    pullRequest(number: $number) {
      ...Mark
      reviewThreads(first: $size, after: $after) {
        pageInfo { hasNextPage endCursor }
        nodes {
          isResolved
          resolvedBy { login }
          comments(first: 100) { nodes { fullDatabaseId lastEditedAt state } }
        }
      }
      timelineItems(last: 100, itemTypes: [
        HEAD_REF_FORCE_PUSHED_EVENT, BASE_REF_CHANGED_EVENT, AUTOMATIC_BASE_CHANGE_SUCCEEDED_EVENT
      ]) {
        nodes {
          ... on HeadRefForcePushedEvent {
            createdAt actor { login } beforeCommit { oid } afterCommit { oid }
          }
          ... on BaseRefChangedEvent { createdAt actor { login } previousRefName currentRefName }
          ... on AutomaticBaseChangeSucceededEvent {
            createdAt actor { login } previousRefName: oldBase currentRefName: newBase
          }
        }
      }
    }
  }
}"""


def _ask(client: Client, query: str, pull: Details, **variables: object) -> Value:
    """The whole answer, which may hold errors beside its data."""
    variables["owner"], _, variables["name"] = project_of(client, pull).partition("/")
    path = urlsplit(client.api.root).path.removesuffix("/v3") + "/graphql"
    answer = client.post(path, {"query": query + _MARK, "variables": variables}).data
    # GraphQL reports these with status 200.
    errors = answer["errors"].each
    if any(error["type"].line.startswith("RATE_LIMIT") for error in errors):
        raise client.budget.pause(0)
    if any(map(_is_too_heavy, errors)):
        raise TooHeavyError("the API's GraphQL failed to answer a query")
    if not answer["data"]["repository"]:
        raise _refusal(answer)
    return answer


def project_of(client: Client, pull: Details) -> str:
    """`OWNER/NAME`, from the pull request's address, which is current even after a rename."""
    segments = urlsplit(pull.url).path.split("/")[-4:-2] or client.api.project.split("/")[-2:]
    return "/".join(segments)


def _refusal(answer: Value) -> RefusedError:
    # Only the type: unlike a REST error, a message here has not been cleared of the token.
    kinds = sorted({error["type"].line for error in answer["errors"].each} - {""})
    return RefusedError(403, f"the API's GraphQL refused a query ({', '.join(kinds) or 'no data'})")


def _is_too_heavy(error: Value) -> bool:
    is_over = error["type"].line in ("RESOURCE_LIMITS_EXCEEDED", "MAX_NODE_LIMIT_EXCEEDED")
    return is_over or error["message"].line.startswith("Something went wrong")  # a time-out


def read_extras(client: Client, pull: Details) -> list[Value]:
    """One answer for each page of threads. Raises unless they are all whole."""
    pages: list[Value] = []
    page_size, asked_for = PageSize(), 0
    after = None

    def ask(size: int) -> Value:
        return _ask(client, _EXTRAS, pull, number=pull.number, size=size, after=after)

    while client.api.token and asked_for < MAX_LIST_ITEMS:
        answer, size = page_size.ask(ask)
        page = answer["data"]["repository"]["pullRequest"]
        # An error in the mark alone does no harm: a narrow token always gets one for the checks.
        failed = {step.line for error in answer["errors"].each for step in error["path"].each}
        if any(name in failed or not page[name] for name in ("reviewThreads", "timelineItems")):
            raise _refusal(answer)
        pages.append(page)
        paging = page["reviewThreads"]["pageInfo"]
        if not paging["hasNextPage"]:
            break
        after, asked_for = paging["endCursor"].line, asked_for + size
    return pages


class Marks(NamedTuple):
    # Empty for a pull request that the answer leaves out, as it does a deleted one.
    by_number: dict[int, str]
    names: set[str]  # a digest of each of the repository's labels and milestones


def read_marks(client: Client, pulls: list[Details], page_size: PageSize) -> Marks:
    """In one query if the host can answer that. Empty if the host or the token has no GraphQL."""
    marks = Marks({}, set())
    left = list(pulls)
    while left:
        try:
            answer, size = page_size.ask(lambda n: _ask(client, _marks_query(left[:n]), left[0]))
        except RefusedError as error:
            if error.status >= 500:
                raise
            return marks
        repository = answer["data"]["repository"]
        for each in left[:size]:
            found = repository[f"n{each.number}"]
            marks.by_number[each.number] = _mark(found) if found else ""
        for kind in ("labels", "milestones"):
            marks.names.update(_digest(node.raw) for node in repository[kind]["nodes"].each)
        del left[:size]
    return marks


def _marks_query(pulls: list[Details]) -> str:
    asked = " ".join(f"n{p.number}: pullRequest(number: {p.number}) {{ ...Mark }}" for p in pulls)
    start = "query($owner: String!, $name: String!) { repository(owner: $owner, name: $name) {"
    return f"{start} {asked} {_NAMES} }} }}"


def _mark(pull: Value) -> str:
    return _digest([pull[name].raw for name in _MARK_FIELDS])


def _digest(facts: object) -> str:
    return hashlib.sha256(json.dumps(facts, sort_keys=True).encode()).hexdigest()[:16]


def with_extras(snapshot: Snapshot, pages: list[Value]) -> Snapshot:
    details, conversation, mark = snapshot
    nodes = {
        comment["fullDatabaseId"].number: (thread, comment)
        for page in pages
        for thread in page["reviewThreads"]["nodes"].each
        for comment in thread["comments"]["nodes"].each
    }
    # Prefer REST's actors: GraphQL leaves `[bot]` off a bot's name, which its comments have.
    actors = {(event.kind, event.at): event.actor for event in conversation.events}
    precise = [
        replace(event, actor=actors.get((event.kind, event.at), event.actor))
        for event in map(_event, pages[0]["timelineItems"]["nodes"].each)
    ]
    replaced = {(event.kind, event.at) for event in precise}
    others = (event for event in conversation.events if (event.kind, event.at) not in replaced)
    threads = (_thread(thread, nodes) for thread in conversation.threads)
    conversation = replace(
        conversation,
        threads=tuple(each for each in threads if each.comments),
        events=tuple(sorted((*others, *precise), key=lambda event: event.at)),
    )
    details = replace(details, is_edited=bool(pages[0]["lastEditedAt"]))
    return Snapshot(details, conversation, mark + _mark(pages[0]))


def _thread(thread: Thread, nodes: dict[int, tuple[Value, Value]]) -> Thread:
    """`nodes` has, by a comment's id, what GraphQL says of its thread and of the comment."""
    if thread.on_commit or thread.comments[0].id not in nodes:
        return thread
    node, _ = nodes[thread.comments[0].id]
    comments = []
    for comment in thread.comments:
        if comment.id not in nodes:
            comments.append(comment)
            continue
        _, known = nodes[comment.id]
        # The list of reviews also tells which comments are unsent, but it may have been refused.
        if known["state"].line != "PENDING":
            comments.append(replace(comment, is_edited=bool(known["lastEditedAt"])))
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
