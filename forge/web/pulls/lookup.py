"""Finds a pull request, and the commits that it is made of."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from forge.base.errors import NotFoundError
from forge.db import branches
from forge.db.pulls import queries as pulls
from forge.git import walks
from forge.git.walks import LogQuery
from forge.records.conversations import Conversation
from forge.records.mirrors import Mirror
from forge.records.pulls import MAX_NUMBER, Details, Pull, Rewrite, State
from forge.upstreams.api import find_api
from forge.web.repository import Reader
from forge.web.site import site


@dataclass(frozen=True)
class Found:
    pull: Pull
    details: Details | None  # None until an API has listed it
    conversation: Conversation | None  # None until it has been read
    tips: dict[str, str]  # of its target branch, its source branch and the default branch

    @property
    def known_conversation(self) -> Conversation:
        """Empty until it has been read."""
        return self.conversation or Conversation()

    @property
    def rewrites(self) -> tuple[Rewrite, ...]:
        """The forced pushes that a sync has seen."""
        return self.pull.head.rewrites if self.pull.head else ()


@dataclass(frozen=True)
class Span:
    """The extent of a pull request.

    Its commits are those that `head` reaches and no commit in `against` does. Its diff goes from
    `base` to `head`.
    """

    head: str
    against: tuple[str, ...]
    base: str | None
    caveat: Literal["unrelated", "start unknown", "not its own"] | None = None

    @property
    def commits(self) -> LogQuery:
        return LogQuery([self.head], self.against, topological=True)


def has_api(mirror: Mirror) -> bool:
    """Whether the mirror's pull requests are imported from an API, and not from git alone."""
    return mirror.options.pulls and bool(find_api(mirror.options, mirror.name))


def find_pull(mirror: Mirror, number: int) -> Found:
    with site().store.db.reading() as connection:
        pull = pulls.by_number(connection, mirror.id, [min(number, MAX_NUMBER + 1)]).get(number)
        if pull is None:
            raise NotFoundError("pull request", str(number))
        details = pulls.details_of(connection, mirror.id, [number]).get(number)
        names = [details.target_branch, details.source_branch] if details else []
        rows = branches.by_name(connection, mirror.id, [*names, mirror.default_branch or ""])
        conversation = pulls.conversation_of(connection, mirror.id, number)
    return Found(pull, details, conversation, {name: row.commit.id for name, row in rows.items()})


def extent_version(found: Found) -> str:
    """Every recorded fact that `span_of` decides by, so it changes whenever the span may."""
    facts: list[object] = [found.pull.head, sorted(found.tips.items())]
    if details := found.details:
        facts += [details.state, details.target_branch, details.head_id, details.base_id]
        facts += [details.merge_id, details.squash_id]
    return ascii(facts)


def span_of(
    mirror: Mirror, found: Found, reader: Reader, *, may_guess: bool = False
) -> Span | None:
    """None if the mirror does not have the head.

    If git alone shows only that the head is one of the default branch's commits, the span is
    empty. With `may_guess` it is that commit, which is right for a fast-forward by one commit.
    """
    pull, details = found.pull, found.details
    head = details.head_id if details else ""
    if pull.head:
        head = pull.head.commit_id
    if not reader.has_commit(head):
        return None
    if not (details or may_guess) and pull.head and pull.head.landed_by and not pull.head.is_merged:
        return Span(head, (head,), head, "not its own")
    is_unrelated = False
    for candidate in _candidates(mirror, found, head, reader):
        if against := tuple(each for each in candidate if reader.has_commit(each)):
            base = walks.merge_base(reader.path, head, against, reader.limits)
            if base and base != head:
                return Span(head, against, base)
            if base is None:
                is_unrelated = True
    if is_unrelated:
        return Span(head, (), None, "unrelated")
    parent = reader.first_parent_of(head)
    return Span(head, (parent,) if parent else (), parent, "start unknown")


def _candidates(
    mirror: Mirror, found: Found, head: str, reader: Reader
) -> Iterator[tuple[str | None, ...]]:
    """Yields guesses at the target branch's tip before the head was merged, the best first."""
    if details := found.details:
        target = found.tips.get(details.target_branch)
        if details.state is State.OPEN:
            yield (target,)
        merge = details.merge_id or details.squash_id
        if merge != head and reader.has_commit(merge):
            yield details.base_id, reader.first_parent_of(merge)
        yield (details.base_id,)
        yield (target,)
    if found.pull.head and (by := found.pull.head.landed_by):
        # `landed_after` and `before` differ if the head was merged into another branch first.
        is_merge = by != head and reader.has_commit(by)
        before = reader.first_parent_of(by) if is_merge else None
        yield found.pull.head.landed_after, before
    yield (found.tips.get(mirror.default_branch or ""),)
