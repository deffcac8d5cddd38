"""What is failing or overdue. Each query over mirrors reads an index that holds only such rows."""

from typing import Any

from sqlalchemy import ColumnElement, Connection, Table, case, exists, func, null, select

from forge.db import mirrors as mirror_rows
from forge.db.lfs.tables import lfs_fetches, lfs_states
from forge.db.owners.tables import owner_repositories, owners
from forge.db.pulls.tables import pull_states
from forge.db.releases.tables import asset_fetches, release_states
from forge.db.status.lists import Listing, Query, is_shown, of_mirror
from forge.db.submodules.queries import gaps_for_operator
from forge.db.submodules.tables import submodule_links, submodule_states
from forge.db.tables import checksums, mirrors
from forge.records.mirrors import LEAST_GRACE
from forge.records.status import Trouble

_MIRRORS, _PULLS, _LINKS = mirrors.c, pull_states.c, submodule_links.c
_OWNERS, _TRACKED, _OTHER = owners.c, owner_repositories.c, owner_repositories.alias("other").c


def _listing(query: Query) -> Listing[Trouble]:
    """For a query whose columns are the first fields of a `Trouble`."""
    return Listing(query, lambda row: Trouble(*row))


def _by_mirror(
    table: Table,
    option: str,
    condition: ColumnElement[bool],
    error: ColumnElement[Any],
    cause: ColumnElement[Any] | None = None,
) -> Listing[Trouble]:
    """One trouble for each mirror that has rows which meet the condition."""
    key = table.c.mirror_id
    any_cause = null() if cause is None else func.min(cause)
    query = select(of_mirror(key), func.min(error), any_cause, func.count()).select_from(table)
    return _listing(query.where(condition, is_shown(key, option)).group_by(key).order_by(key))


def _errors(table: Table, option: str, error: str, cause: str | None = None) -> Listing[Trouble]:
    column = table.c[error]
    return _by_mirror(table, option, column.is_not(None), column, table.c[cause] if cause else None)


_SUMS, _EXAMPLE = checksums.c, checksums.alias("example").c
# A subquery, because PostgreSQL has no `min` of bytes.
_CHANGED_FILE = (
    select(_EXAMPLE.file_name)
    .where(_EXAMPLE.mirror_id == _SUMS.mirror_id, _EXAMPLE.sha256 != _EXAMPLE.first_sha256)
    .order_by(_EXAMPLE.file_name)
    .limit(1)
)
_CHECKSUMS = _listing(
    select(of_mirror(_SUMS.mirror_id), _CHANGED_FILE.scalar_subquery(), null(), func.count())
    .select_from(checksums)
    .where(_SUMS.sha256 != _SUMS.first_sha256, is_shown(_SUMS.mirror_id))
    .group_by(_SUMS.mirror_id)
    .order_by(_SUMS.mirror_id)
)
_SYNCS = _listing(
    select(*_MIRRORS["name", "last_error", "last_cause", "failure_count", "last_success_at"])
    .where(_MIRRORS.last_error.is_not(None), ~_MIRRORS.pending)
    .order_by(_MIRRORS.failure_count.desc(), _MIRRORS.id.desc())
)
_IS_STILL_LISTED = exists().where(
    _OTHER.holder_id == _TRACKED.holder_id, _OTHER.vanished_at.is_(None)
)
_OTHERS = {
    "owners": _listing(
        select(_OWNERS.url, _OWNERS.error, null(), _OWNERS.failures, _OWNERS.listed_at)
        .where(_OWNERS.error.is_not(None))
        .order_by(_OWNERS.failures.desc(), _OWNERS.key)
    ),
    "vanished": Listing(
        select(of_mirror(_TRACKED.holder_id), _TRACKED.vanished_at)
        .where(_TRACKED.vanished_at.is_not(None), is_shown(_TRACKED.holder_id), ~_IS_STILL_LISTED)
        .order_by(_TRACKED.vanished_at.desc(), _TRACKED.holder_id.desc()),
        lambda row: Trouble(row[0], None, since=row[1]),
    ),
    "gaps": Listing(
        select(of_mirror(_LINKS.mirror_id))
        .select_from(submodule_links)
        .where(_LINKS.reason.is_not(None), _LINKS.is_current)
        .where(is_shown(_LINKS.mirror_id, "submodules"))
        .group_by(_LINKS.mirror_id)
        .order_by(_LINKS.mirror_id),
        lambda row: Trouble(row[0], None),
    ),
    "submodules": _errors(submodule_states, "submodules", "error"),
    "lfs": _errors(lfs_fetches, "lfs", "error"),
    "lfs_search": _errors(lfs_states, "lfs", "index_error"),
    "assets": _errors(asset_fetches, "releases", "error"),
    "releases": _errors(release_states, "releases", "import_error", "import_cause"),
    "pulls": _by_mirror(
        pull_states,
        "pulls",
        _PULLS.heads_error.is_not(None) | _PULLS.import_error.is_not(None),
        func.coalesce(_PULLS.import_error, _PULLS.heads_error),
        _PULLS.import_cause,
    ),
}

# A sync with a warning has succeeded, so it is not among the troubles.
WARNINGS = _listing(
    select(_MIRRORS.name, _MIRRORS.warning)
    .where(_MIRRORS.warning.is_not(None), ~_MIRRORS.pending)
    .order_by(_MIRRORS.id)
)


def listings(now: int, default_interval: int) -> dict[str, Listing[Trouble]]:
    """Every kind of trouble, the worst first. The keys are public, as labels of a metric."""
    overdue = _overdue(now, default_interval)
    return {"checksums": _CHECKSUMS, "syncs": _SYNCS, "overdue": overdue, **_OTHERS}


def _overdue(now: int, default_interval: int) -> Listing[Trouble]:
    """As `Mirror.is_overdue`, but without those that are failing."""
    due_at = _MIRRORS.next_sync_at
    is_late = due_at + func.coalesce(_MIRRORS.interval, default_interval) < now
    query = select(_MIRRORS.name, due_at).order_by(due_at, _MIRRORS.id)
    query = query.where(due_at < now - LEAST_GRACE, is_late)
    query = query.where(_MIRRORS.last_error.is_(None), ~_MIRRORS.pending)
    return Listing(query, lambda row: Trouble(row[0], None, since=row[1]))


def with_gaps(connection: Connection, trouble: Trouble) -> Trouble:
    """Completes an entry of the list `gaps`."""
    mirror = mirror_rows.find(connection, trouble.name)
    found = gaps_for_operator(connection, mirror.id) if mirror else []
    return trouble._replace(times=len(found), gaps=tuple(found))


def owners_by_state(connection: Connection) -> dict[str, int]:
    """The states of `forge owners`."""
    state = case(
        (_OWNERS.error.is_not(None), "failing"), (_OWNERS.listed_at.is_(None), "new"), else_="ok"
    )
    states = select(state.label("state")).subquery().c.state
    rows = connection.execute(select(states, func.count()).group_by(states))
    return dict.fromkeys(("new", "ok", "failing"), 0) | {row[0]: row[1] for row in rows}
