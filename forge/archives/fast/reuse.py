"""Gives a commit's pieces, of which only those that differ from a snapshot's are compressed.

They are the same pieces whichever snapshot there is, or none. Attributes are left to git: a piece
is reused only if its path, its blob and its attributes are the same, without `export-subst`.
"""

import logging
from collections.abc import Generator, Iterable, Iterator
from contextlib import ExitStack, closing, suppress
from itertools import islice
from operator import attrgetter

from forge.archives.fast.fresh import fresh_pieces
from forge.archives.fast.pieces import Piece
from forge.archives.fast.plan import Plan, plan_for
from forge.archives.fast.pool import Pool
from forge.archives.fast.snapshots import DamagedError, Snapshots, recorded
from forge.base.errors import CommandError
from forge.git.archive import Source

SMALLEST_WORK = 2**21  # below it, one run of git is quicker than the comparison
NEW_SNAPSHOT_ABOVE = 1 / 8  # of the work of a whole commit

log = logging.getLogger(__name__)


def pieces_of(source: Source, snapshots: Snapshots, pool: Pool) -> Generator[Piece]:
    survey = source.survey
    if source.path or not survey.is_regular or survey.work < SMALLEST_WORK:
        yield from fresh_pieces(source, pool)
        return
    with ExitStack() as cleanup:
        plan = _best_plan(source, snapshots, cleanup)
        pieces = (
            _with_fallback(source, snapshots, plan, pool) if plan else fresh_pieces(source, pool)
        )
        cleanup.enter_context(closing(pieces))
        # The archive and its snapshot each take at most the size of the files.
        has_room = snapshots.cache.space.could_hold(2 * survey.size)
        is_needed = not (plan and _is_near(source, plan))
        draft = cleanup.enter_context(snapshots.drafting()) if has_room and is_needed else None
        yield from recorded(draft, source.commit_id, pieces) if draft else pieces


def _is_near(source: Source, plan: Plan) -> bool:
    return plan.work <= NEW_SNAPSHOT_ABOVE * source.survey.work


def _best_plan(source: Source, snapshots: Snapshots, cleanup: ExitStack) -> Plan | None:
    plans = []
    for snapshot in snapshots.opened(cleanup):
        with suppress(CommandError):  # if it is the repository that is damaged, the build says so
            if plan := plan_for(source, snapshot):
                plans.append(plan)
                if _is_near(source, plan):
                    snapshots.note_use(snapshot)
                    break
    return min(plans, key=attrgetter("work"), default=None)


def _with_fallback(
    source: Source, snapshots: Snapshots, plan: Plan, pool: Pool
) -> Generator[Piece]:
    """Follows the plan. If the snapshot turns out damaged, git gives the remaining pieces."""
    given = 0
    try:
        with closing(fresh_pieces(source, pool, plan)) as fresh:
            for piece in _without_emptied(_merged(plan, fresh), plan.doubtful):
                yield piece
                given += 1
    except DamagedError:
        log.warning(
            "the cached snapshot of %s was damaged, and is removed", plan.snapshot.commit_id
        )
        snapshots.discard(plan.snapshot)
        with closing(fresh_pieces(source, pool)) as everything:
            yield from islice(everything, given, None)


def _merged(plan: Plan, fresh: Iterator[Piece]) -> Iterator[Piece]:
    """The snapshot's pieces and the fresh ones, both sorted by name. A folder may be in both."""
    upcoming = next(fresh, None)
    for piece in plan.snapshot.pieces():
        if piece.name in plan.stale:
            continue
        while upcoming and upcoming.name <= piece.name:
            if upcoming.name != piece.name:
                yield upcoming
            upcoming = next(fresh, None)
        yield piece
    if upcoming:
        yield upcoming
        yield from fresh


def _without_emptied(pieces: Iterable[Piece], doubtful: frozenset[bytes]) -> Iterator[Piece]:
    """Holds each doubtful folder back until something inside it follows."""
    waiting: list[Piece] = []
    for piece in pieces:
        while waiting and not piece.name.startswith(waiting[-1].name):
            waiting.pop()
        if piece.name in doubtful:
            waiting.append(piece)
            continue
        if waiting:
            yield from waiting
            waiting.clear()
        yield piece
