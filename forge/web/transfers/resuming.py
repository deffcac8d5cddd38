"""Decides whether a download may be continued, so that no client joins halves of two files."""

from dataclasses import replace

from flask import request

from forge.archives.service import Order
from forge.archives.spec import Recipe
from forge.base.content import Content
from forge.base.errors import CannotResumeError
from forge.db import branches, history
from forge.records.mirrors import Mirror
from forge.records.pulls import PULL_REFS
from forge.records.refs import HEADS, TAGS
from forge.store.revisions import Revision
from forge.web.site import site
from forge.web.urls import LINKED_COMMIT


def is_blind_resume() -> bool:
    """Whether the client wants the rest of a file without saying which file it began.

    `curl -C -` and `wget -c` do this. A range with an end comes from a reader that jumps about in
    a file, and is left alone.
    """
    if "If-Range" in request.headers or not request.range or len(request.range.ranges) != 1:
        return False
    start, end = request.range.ranges[0]
    return start > 0 and end is None


def refuse_blind_resume_if_moved(mirror: Mirror, revision: Revision) -> None:
    """Sending the whole file is no way out: wget would skip its start and append the rest."""
    if is_blind_resume() and _may_have_moved(mirror, revision):
        raise CannotResumeError


def refuse_blind_resume_from(starts: range) -> None:
    if is_blind_resume() and request.range and request.range.ranges[0][0] in starts:
        raise CannotResumeError


def matches_if_range(etag: str) -> bool:
    return request.headers.get("If-Range", etag) == etag


def _may_have_moved(mirror: Mirror, revision: Revision) -> bool:
    name = revision.name
    if revision.is_named_by_id:
        return False
    if name.startswith(("HEAD", *PULL_REFS)):  # the history does not record their moves
        return True
    with site().store.db.reading() as connection:
        # Before format 4 the history did not say which branches advanced, so any change counts.
        if revision.kind != "tag":
            return history.has_changed_since_first_sync(connection, mirror.id)
        # Before there was such a tag, the name may have meant a branch.
        return bool(branches.by_name(connection, mirror.id, [name])) or any(
            history.earlier_tips(connection, mirror.id, prefix + name, 1)
            for prefix in (TAGS, HEADS)
        )


def may_send_part(order: Order, content: Content) -> bool:
    """Whether a range of the archive may be sent. Raises if it would be joined to other bytes."""
    is_exact = order.archive.recipe is not Recipe.FAST
    if "If-Range" in request.headers:
        # Two builds of an export-subst archive have one ETag, but can differ.
        is_stable = not content.substitutes or (is_exact and _was_always_the_same(order))
        return is_stable and matches_if_range(f'"{order.version}"')
    if is_blind_resume() and _may_have_begun_other_bytes(order, content):
        raise CannotResumeError
    return True


def _may_have_begun_other_bytes(order: Order, content: Content) -> bool:
    if order.archive.recipe is Recipe.FAST:
        return _had_other_lfs_files(order)
    # A followed build that failed has left no record, and export-subst may have changed since.
    is_followable = LINKED_COMMIT in request.args or site().store.settings.stream_after is not None
    if content.substitutes and is_followable:
        return True
    return not _was_always_the_same(order) or _had_other_lfs_files(order)


def _had_other_lfs_files(order: Order) -> bool:
    """Whether the address may have given pointers before `--lfs`, or content before `--no-lfs`."""
    other = replace(order.archive, with_lfs=not order.archive.with_lfs)
    return site().archives.record_of(order._replace(archive=other)) is not None


def _was_always_the_same(order: Order) -> bool:
    record = site().archives.record_of(order)
    return record is not None and not record.changed and not record.provisional
