"""Copies what a search can ask about out of the stored JSON, into rows that an index finds."""

from collections.abc import Iterable, Iterator

from sqlalchemy import Connection, delete

from forge.base.text import fold
from forge.db.pulls.tables import pull_facts
from forge.db.rows import insert_all
from forge.records.conversations import Conversation, Verdict
from forge.records.pulls import Details, State

_MOST_CHARS = 200  # PostgreSQL limits the size of an index entry
_FROM_DETAILS = ("assignee", "milestone", "review-requested", "merged-by", "commit")
_FROM_CONVERSATION = ("commenter", "reviewed-by", "approved-by", "review", "status")

_Fact = tuple[str, str]  # its kind and its value


def stored_form(value: str) -> str:
    return fold(value)[:_MOST_CHARS]


def store_details(connection: Connection, mirror_id: int, details: Details) -> None:
    _replace(connection, mirror_id, details.number, _FROM_DETAILS, _of_details(details))


def store_conversation(
    connection: Connection, mirror_id: int, number: int, conversation: Conversation
) -> None:
    _replace(connection, mirror_id, number, _FROM_CONVERSATION, _of_conversation(conversation))


def _replace(
    connection: Connection,
    mirror_id: int,
    number: int,
    kinds: tuple[str, ...],
    facts: Iterable[_Fact],
) -> None:
    key = {"mirror_id": mirror_id, "number": number}
    connection.execute(delete(pull_facts).filter_by(**key).where(pull_facts.c.kind.in_(kinds)))
    distinct = {(kind, stored_form(value)) for kind, value in facts if value}
    insert_all(connection, pull_facts, ({**key, "kind": k, "value": v} for k, v in distinct))


def _of_details(details: Details) -> Iterator[_Fact]:
    yield "milestone", details.milestone
    yield from (("assignee", user.login) for user in details.assignees)
    yield from (("review-requested", user.login) for user in details.reviewers)
    if details.state is State.MERGED:
        yield "merged-by", details.ended_by.login if details.ended_by else ""
        yield from (("commit", each) for each in (details.merge_id, details.squash_id))


def _of_conversation(conversation: Conversation) -> Iterator[_Fact]:
    comments = [*conversation.comments, *(c for t in conversation.threads for c in t.comments)]
    comments += [review.comment for review in conversation.reviews if review.comment.body]
    yield from (("commenter", comment.author.login) for comment in comments)

    verdicts: dict[str, Verdict] = {}
    for review in sorted(conversation.reviews, key=lambda each: each.comment.at):
        yield "reviewed-by", review.comment.author.login
        if review.verdict is not Verdict.COMMENTED:
            verdicts[review.comment.author.login] = review.verdict
    for login, verdict in verdicts.items():
        if verdict is Verdict.APPROVED:
            yield "approved-by", login
    worst_first = Verdict.CHANGES_REQUESTED, Verdict.APPROVED
    yield "review", next((each for each in worst_first if each in verdicts.values()), "")

    outcomes = {check.outcome for check in conversation.checks}
    yield "status", next((each for each in ("failed", "running", "passed") if each in outcomes), "")
