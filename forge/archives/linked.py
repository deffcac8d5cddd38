"""The archive behind a page's link, which names the commit that the page showed.

The ref may have moved since. But the file carries the ref's name, so the link must not be able to
give just any commit.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from forge.archives.addresses import (
    ArchiveAddress,
    Meaning,
    archive_for,
    current_meaning,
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
    """Raises unless the tag has pointed at that commit, or the branch has held it."""
    now = None
    with suppress(NotFoundError, NoCommitError):
        now = current_meaning(store, mirror, address)
    if now and now.revision.commit_id == commit_id:
        meaning = now
    else:
        meaning = _earlier_meaning(store, mirror, address, commit_id, now)
    archive = archive_for(mirror, address, meaning)
    require_path(store, archive)
    return archive


def _earlier_meaning(
    store: Store, mirror: Mirror, address: ArchiveAddress, commit_id: str, now: Meaning | None
) -> Meaning:
    meanings = [now] if now else []
    meanings += _tips_left(store, mirror, address)
    if not meanings:
        current_meaning(store, mirror, address)  # raises, and names the missing ref
    if now and now.revision.kind != "branch":  # a branch of that name must not speak for a tag
        meanings = [each for each in meanings if each.revision.kind != "branch"]
    if meanings and (found := _leading_to(store, mirror, commit_id, meanings)):
        return found._replace(revision=replace(found.revision, commit_id=commit_id))
    ref = meanings[0].revision.name if meanings else address.ref_and_name
    raise NotFoundError("commit", f"{ref}@{commit_id}")


def _tips_left(store: Store, mirror: Mirror, address: ArchiveAddress) -> Iterator[Meaning]:
    with store.db.reading() as connection:
        for split in splits(address):
            tips: list[Revision] = []
            if split.ref_type != "heads":
                tips += tag_tips(connection, mirror, split.ref, _MOST_EARLIER_TIPS)
            if split.ref_type != "tags":
                ref = HEADS + split.ref
                losses = history.earlier_tips(connection, mirror.id, ref, _MOST_EARLIER_TIPS)
                tips += [Revision(split.ref, "branch", x.commit.id) for x in losses if x.commit]
            yield from (split.meaning(tip) for tip in tips)


def _leading_to(
    store: Store, mirror: Mirror, commit_id: str, meanings: list[Meaning]
) -> Meaning | None:
    """The history may not name each commit that a branch advanced through, so ancestors count."""
    with store.looking_up(mirror.id) as repository:
        if len(commit_id) != 40 or repository.find_commit(commit_id) != commit_id:
            return None
        if exact := [each for each in meanings if each.revision.commit_id == commit_id]:
            return exact[0]
        branches = [each for each in meanings if each.revision.kind == "branch"]
        tips = [
            each.revision.commit_id
            for each in branches
            if each.revision.name == branches[0].revision.name
            and repository.has(each.revision.commit_id)
        ]
        if not tips:
            return None
        base = walks.merge_base(repository.path, commit_id, tips, repository.limits)
        return branches[0] if base == commit_id else None
