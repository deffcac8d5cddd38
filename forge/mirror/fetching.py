"""Fetches all that an upstream can give, and says what it could not."""

from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from pathlib import Path

from forge.base.errors import Cause, SyncError
from forge.base.text import printable
from forge.git import shallow
from forge.git.process import Limits
from forge.git.remote import BrokenTipError, Remote

MOST_FAILED_FETCHES = 200

_MOST_REFS_NAMED = 5


class Fetcher:
    """Fetches tips by id, so that one which cannot be had does not hold up the rest."""

    def __init__(
        self, path: Path, remote: Remote, retries: int, blames_a_tip: Callable[[SyncError], bool]
    ) -> None:
        """`blames_a_tip` says which failures are worth another try without some of the tips."""
        self._path = path
        self._remote = remote
        self._retries_left = retries
        self._blames_a_tip = blames_a_tip
        self.fetched: set[str] = set()
        self.refused: set[str] = set()

    def bring(self, object_ids: Collection[str]) -> SyncError | None:
        """Brings all that it can. Returns the failure that stopped it, or else the first one."""
        failure = None
        batches = [sorted(object_ids)] if object_ids else []
        while batches and self._retries_left:
            batch = batches.pop()
            try:
                self._remote.fetch(self._path, batch)
            except SyncError as error:
                if not self._blames_a_tip(error):
                    return error
                failure = failure or error
                self._retries_left -= 1
                batches += filter(None, self._what_to_try_next(batch, error))
            else:
                self.fetched.update(batch)
        return failure

    def _what_to_try_next(self, batch: list[str], error: SyncError) -> list[list[str]]:
        """Git usually names the culprit. If it does not, halving the batch finds it."""
        if named := {tip for tip in batch if tip in str(error)}:
            self.refused |= named
            return [[tip for tip in batch if tip not in named]]
        if len(batch) > 1:
            return [batch[: len(batch) // 2], batch[len(batch) // 2 :]]
        if error.cause is Cause.OTHER:  # an outage says nothing about the tip
            self.refused.update(batch)
        return []


def fetch_tips(remote: Remote, path: Path, tips: Collection[str]) -> set[str]:
    """Returns those that the upstream lists but cannot send. Any other failure is raised."""
    fetcher = Fetcher(path, remote, MOST_FAILED_FETCHES, lambda e: isinstance(e, BrokenTipError))
    failure = fetcher.bring(tips)
    if failure and set(tips) - fetcher.fetched - fetcher.refused:
        raise failure
    return fetcher.refused


def complete_history(
    remote: Remote, path: Path, refs: Mapping[str, str], limits: Limits, ask_upstream: bool
) -> None:
    """Fills in what a shallow upstream left out, from our own objects or else from the upstream."""
    shallow.uncover_history(path, limits)
    if ask_upstream and refs and shallow.boundary(path):
        with suppress(SyncError):  # the branches are here all the same, and the warning stays
            remote.fetch(path, sorted(set(refs.values())), deepen=True)
        shallow.uncover_history(path, limits)


def describe_gaps(path: Path, listed: Mapping[str, str], refused: set[str]) -> str | None:
    gaps = []
    if broken := sorted(ref for ref, tip in listed.items() if tip in refused):
        more = len(broken) - _MOST_REFS_NAMED
        names = ", ".join(broken[:_MOST_REFS_NAMED]) + (f" and {more:,} more" if more > 0 else "")
        gaps.append(f"not updated, because the upstream lacks objects for them: {names}")
    if boundary := shallow.boundary(path):
        gaps.append(
            f"the history before {min(boundary)} is missing, because the upstream is or was shallow"
        )
    return printable("; ".join(gaps)) or None
