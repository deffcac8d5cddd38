"""Part of a pull request's changes: those of one commit, up to one, or between two."""

import re
from typing import Literal, NamedTuple

from forge.base.errors import NotFoundError
from forge.git import walks
from forge.records.conversations import Kind
from forge.web.pulls.lookup import Found, Span
from forge.web.repository import Reader

MOST_EARLIER_HEADS = 25  # that are searched for a commit


class Range(NamedTuple):
    kind: Literal["commit", "up to", "between"]
    old: str | None
    new: str


def find_range(typed: str, found: Found, span: Span, reader: Reader) -> Range | None:
    """`COMMIT` or `START..END`. As on GitHub, `BASE` and `HEAD` are the pull request's own ends.

    None if the last commit was never part of the pull request.
    """
    start, dots, end = re.sub(r"\.{3}", "..", typed).rpartition("..")
    new = span.head if end == "HEAD" else _commit(end, reader)
    if not _is_or_was_part(new, found, span, reader):
        return None
    if not dots:
        return Range("commit", reader.first_parent_of(new), new)
    if start != "BASE":
        return Range("between", _commit(start, reader), new)
    base = walks.merge_base(reader.path, new, span.against, reader.limits) if span.against else None
    return Range("up to", base, new)


def _commit(typed: str, reader: Reader) -> str:
    if commit_id := reader.repository.find_commit(typed):
        return commit_id
    raise NotFoundError("commit", typed)


def _is_or_was_part(commit_id: str, found: Found, span: Span, reader: Reader) -> bool:
    """Without this check, any commit in the mirror could be shown under any title."""

    def is_in(tip: str) -> bool:
        return walks.is_ancestor(reader.path, commit_id, tip, reader.limits)

    said = found.known_conversation
    heads = [span.head, *(each.old_id for each in reversed(found.rewrites))]
    heads += [review.commit_id for review in said.reviews]
    pushes = (event for event in said.events if event.kind in (Kind.PUSHED, Kind.FORCE_PUSHED))
    heads += [each for push in pushes for each in (push.old, push.new)]
    if commit_id in heads:
        return True
    held = [each for each in dict.fromkeys(heads) if reader.has_commit(each)]
    return any(map(is_in, held[:MOST_EARLIER_HEADS])) and not any(map(is_in, span.against))
