"""What an import of pull requests needs of a host."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from forge.records.conversations import Refusal, Snapshot
from forge.records.pulls import Details
from forge.upstreams.client import Answer
from forge.upstreams.errors import RefusedError
from forge.upstreams.revalidator import Revalidator


class GoneError(Exception):
    """The API has no pull request of that number."""

    def __init__(self, refusal: RefusedError) -> None:
        self.refusal = refusal


@dataclass
class Feed:
    """What the last import saw in a list of the whole repository's latest comments."""

    newest: int  # the latest time of update
    etag: str = ""
    seen: dict[int, tuple[int, int]] = field(default_factory=dict)  # by id: number and time


class Touch(NamedTuple):
    """A comment that was written, edited or deleted. A deleted one has no time."""

    number: int
    comment_id: int
    updated_at: int | None


class Host(Protocol):
    first_page: str  # of pull requests, the most recently updated first
    is_unchanged_free: bool  # whether an answer of 304 costs nothing of the rate limit
    spare_requests: int  # what the first page and the feeds leave of an idle import's five
    blind_seconds: int  # for how long after an update a change may leave the time of update alone
    names: set[str]  # digests of the project's labels and milestones, if an audit saw them

    def listed(self, page: Answer) -> tuple[list[Details], str | None]:
        """A page's pull requests, and the next page."""

    def read(self, number: int, source: Revalidator, listed: Details | None) -> Snapshot:
        """Reads one pull request in full. `listed` is what is stored of it so far.

        A part that is refused comes back empty, and is noted in `source.refusals`.
        """

    def touched(self, feeds: dict[str, Feed], since: int) -> Iterator[Touch]:
        """The comments that have changed. Updates `feeds`, and starts a new feed at `since`."""

    def audit(self, candidates: list[Snapshot], requests: int) -> dict[int, bool]:
        """Tells, by number, whether each candidate has changed since it was read.

        It covers only as many as it can in about that many requests. One that the API refuses
        counts as changed, so that it is retried as an unread one and holds up no other.
        """

    def probe(self, refusal: Refusal, details: Details) -> None:
        """Raises RefusedError if the API still refuses that part."""
