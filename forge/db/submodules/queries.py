"""What others ask about submodules: which commits are needed, by whom, and which are lacking."""

import shlex
from collections.abc import Collection, Iterable
from dataclasses import replace

from sqlalchemy import Connection, exists, select

from forge.db import mirrors as mirror_rows
from forge.db.rows import batches
from forge.db.submodules import links as submodule_links
from forge.db.submodules.tables import submodule_links as links
from forge.db.tables import mirrors
from forge.records.mirrors import Mirror, Token
from forge.records.submodule_links import Link
from forge.records.submodules import Gap, GapReason

_LINKS = links.c
_PARENTS = mirrors.alias("parents")
# A parent's rows stay when its option is turned off, and then count for nothing.
_IS_FOLLOWED = exists().where(
    _PARENTS.c.id == _LINKS.mirror_id, _PARENTS.c.submodules, ~_PARENTS.c.pending
)
_CURED_BY_A_SYNC = {GapReason.UNREACHABLE, GapReason.NO_COMMIT, GapReason.FAILED}


def needed_in(connection: Connection, mirror_id: int) -> set[str]:
    """The commits of this mirror that any parent points to."""
    held = _LINKS.holder_id == mirror_id, _LINKS.reason.is_(None), _IS_FOLLOWED
    return set(connection.scalars(select(_LINKS.commit_id).where(*held)))


def parents_of(connection: Connection, mirror_id: int) -> list[Mirror]:
    """The other mirrors that have this one as a submodule, at any depth."""
    query = select(_LINKS.mirror_id).where(_LINKS.holder_id == mirror_id, _IS_FOLLOWED)
    return _mirrors(connection, set(connection.scalars(query)) - {mirror_id})


def holders_of(connection: Connection, parent_id: int) -> list[Mirror]:
    """The other mirrors that are this one's submodules, at any depth."""
    query = select(_LINKS.holder_id).where(_LINKS.mirror_id == parent_id, _IS_FOLLOWED)
    return _mirrors(connection, set(connection.scalars(query.distinct())) - {None, parent_id})


def parents_lacking(connection: Connection, holder_id: int) -> list[Mirror]:
    """Those with a current gap that a commit arriving in this mirror would close."""
    lacking = _LINKS.holder_id == holder_id, _LINKS.reason != GapReason.FORGOTTEN
    query = select(_LINKS.mirror_id).where(*lacking, _LINKS.is_current, _IS_FOLLOWED)
    return _mirrors(connection, set(connection.scalars(query.distinct())))


def parents_naming(connection: Connection, stems: Collection[str]) -> list[Mirror]:
    """Those with a current submodule whose address ends in one of these."""
    found: set[int] = set()
    for batch in batches(stems):
        named = _LINKS.stem.in_(batch), _LINKS.is_current, _IS_FOLLOWED
        found.update(connection.scalars(select(_LINKS.mirror_id).where(*named).distinct()))
    return _mirrors(connection, found)


def _mirrors(connection: Connection, ids: Iterable[int]) -> list[Mirror]:
    queries = (mirror_rows.SHOWN.where(mirrors.c.id.in_(batch)) for batch in batches(ids))
    found = (mirror_rows.from_row(row) for query in queries for row in connection.execute(query))
    return sorted(found, key=lambda mirror: mirror.name)


def gaps(connection: Connection, mirror_id: int, token: Token | None = None) -> list[Gap]:
    """The gaps as a visitor may know them.

    A submodule whose mirror the token does not open looks as if it had no mirror, and what lies
    within it is left out.
    """
    visible = select(mirrors.c.id).where(mirror_rows.visible_with(token))
    is_gap = _LINKS.reason.is_not(None) | ~exists(visible.where(mirrors.c.id == _LINKS.holder_id))
    current = _LINKS.mirror_id == mirror_id, _LINKS.is_current, _IS_FOLLOWED
    found = [link for _, link in submodule_links.where(connection, *current, is_gap)]
    seen: set[int] = set()
    for ids in batches({each for link in found for each in (*link.trail, link.holder_id) if each}):
        seen.update(connection.scalars(visible.where(mirrors.c.id.in_(ids))))

    is_imported = bool(found) and any(m.is_imported for m in _mirrors(connection, [mirror_id]))

    def as_seen(link: Link) -> Link:
        # A mirror that was removed may have been private too.
        had_holder = link.holder_id or link.reason is GapReason.REMOVED
        if link.holder_id in seen or not had_holder:
            return replace(link, detail="")
        reason = GapReason.UNEXPORTED if is_imported else link.objection or GapReason.UNAVAILABLE
        return replace(link, holder_id=None, reason=reason, detail="")

    shown = [as_seen(link) for link in found if seen.issuperset(link.trail)]
    return _as_gaps(connection, mirror_id, shown)


def gaps_for_operator(connection: Connection, mirror_id: int) -> list[Gap]:
    current = _LINKS.mirror_id == mirror_id, _LINKS.is_current, _IS_FOLLOWED
    found = submodule_links.where(connection, *current, _LINKS.reason.is_not(None))
    return _as_gaps(connection, mirror_id, [link for _, link in found])


def _as_gaps(connection: Connection, parent_id: int, lacking: list[Link]) -> list[Gap]:
    """Sorted by path. A submodule's commits that are lacking for the same reason make one gap."""
    parents = _mirrors(connection, [parent_id]) if lacking else []
    found: dict[tuple[str, str, GapReason], Gap] = {}
    for link in sorted(lacking, key=lambda link: link.commit_id):
        if link.reason and parents:
            cure = _cure(link, parents[0])
            gap = Gap(link.path, link.address, link.reason, cure, link.commit_id, link.detail)
            found.setdefault((link.path, link.address, link.reason), gap)
    return sorted(found.values())


def _cure(link: Link, parent: Mirror) -> str:
    if link.reason in (GapReason.FORGOTTEN, GapReason.TOO_DEEP) or parent.is_imported:
        return ""
    if link.holder_id or link.reason in _CURED_BY_A_SYNC:
        return shlex.join(("forge", "sync", parent.name))
    # A mirror that the operator adds inherits nothing, and the parent's archives need its objects.
    if link.add_command and parent.options.lfs:
        return f"{link.add_command} --lfs"
    return link.add_command
