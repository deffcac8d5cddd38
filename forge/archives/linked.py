"""The archive behind a page's link, which names the commit that the page showed.

The ref may have moved since. But the file carries the ref's name, so the link must not be able to
give just any commit.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from forge.archives.addresses import (
    ArchiveAddress,
    Reading,
    archive_for,
    current_reading,
    require_path,
)
from forge.archives.editions import splits, tag_tips
from forge.archives.spec import Archive
from forge.base.errors import NoCommitError, NotFoundError
from forge.db import history
from forge.git import walks
from forge.records.mirrors import Mirror
from forge.records.refs import HEADS
from forge.store.folder import Store
from forge.store.revisions import Revision

_MOST_EARLIER_TIPS = 100


def linked_archive(
    store: Store, mirror: Mirror, address: ArchiveAddress, commit_id: str
) -> Archive:
    """Only of a commit that the tag has pointed at, or that the branch has held."""
    now = None
    with suppress(NotFoundError, NoCommitError):
        now = current_reading(store, mirror, address)
    if now and now.revision.commit_id == commit_id:
        reading = now
    else:
        reading = _earlier_reading(store, mirror, address, commit_id, now)
    archive = archive_for(mirror, address, reading)
    require_path(store, archive)
    return archive


def _earlier_reading(
    store: Store, mirror: Mirror, address: ArchiveAddress, commit_id: str, now: Reading | None
) -> Reading:
    readings = [now] if now else []
    readings += _tips_left(store, mirror, address)
    if not readings:
        current_reading(store, mirror, address)  # raises, and names the missing ref
    if now and now.revision.kind != "branch":  # a branch of that name must not speak for a tag
        readings = [each for each in readings if each.revision.kind != "branch"]
    if readings and (found := _leading_to(store, mirror, commit_id, readings)):
        return found._replace(revision=replace(found.revision, commit_id=commit_id))
    ref = readings[0].revision.name if readings else address.ref_and_name
    raise NotFoundError("commit", f"{ref}@{commit_id}")


def _tips_left(store: Store, mirror: Mirror, address: ArchiveAddress) -> Iterator[Reading]:
    with store.db.reading() as connection:
        for split in splits(address):
            tips: list[Revision] = []
            if split.ref_type != "heads":
                tips += tag_tips(connection, mirror, split.ref, _MOST_EARLIER_TIPS)
            if split.ref_type != "tags":
                ref = HEADS + split.ref
                losses = history.earlier_tips(connection, mirror.id, ref, _MOST_EARLIER_TIPS)
                tips += [Revision(split.ref, "branch", x.commit.id) for x in losses if x.commit]
            yield from (Reading(tip, split.name, split.prefix) for tip in tips)


def _leading_to(
    store: Store, mirror: Mirror, commit_id: str, readings: list[Reading]
) -> Reading | None:
    """The history may not name each commit that a branch advanced through, so ancestors count."""
    with store.looking_up(mirror.id) as repository:
        if len(commit_id) != 40 or repository.find_commit(commit_id) != commit_id:
            return None
        if exact := [each for each in readings if each.revision.commit_id == commit_id]:
            return exact[0]
        branches = [each for each in readings if each.revision.kind == "branch"]
        tips = [
            each.revision.commit_id
            for each in branches
            if each.revision.name == branches[0].revision.name
            and repository.has(each.revision.commit_id)
        ]
        base = tips and walks.merge_base(repository.path, commit_id, tips, repository.limits)
        return branches[0] if base == commit_id else None
