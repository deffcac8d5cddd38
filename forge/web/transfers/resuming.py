"""Decides whether a download may be continued, so that no client joins halves of two files."""

from flask import request

from forge.base.errors import CannotResumeError
from forge.db import branches, history
from forge.records.mirrors import Mirror
from forge.records.pulls import PULL_REFS
from forge.records.refs import HEADS, TAGS
from forge.store.revisions import Revision
from forge.web.site import site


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
        if revision.kind != "tag":  # before format 4, it did not name the branches that advanced
            return history.has_changed_since_first_sync(connection, mirror.id)
        # Before there was such a tag, the name may have meant a branch.
        return bool(branches.by_name(connection, mirror.id, [name])) or any(
            history.earlier_tips(connection, mirror.id, prefix + name, 1)
            for prefix in (TAGS, HEADS)
        )
