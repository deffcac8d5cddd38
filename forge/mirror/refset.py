"""The one writer of a mirror's refs, and so the one place that keeps old tips.

The rows say what was served. A change goes to the repository first and to the rows last, so the
two differ after a run that died in between. Old tips are taken from both, so none is lost.
"""

import time
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from forge.db import branches, history, tags
from forge.db.pulls import heads as pull_heads
from forge.git import ref_files, ref_writing
from forge.git.repository import Repository, open_repository
from forge.mirror.lfs import index as lfs_index
from forge.mirror.selection import under
from forge.records.refs import HEADS, KEPT, TAGS, Branch, Tag
from forge.store.folder import Store


@dataclass(frozen=True)
class Served:
    """What the rows say."""

    branches: dict[str, Branch]
    tags: dict[str, Tag]
    kept: set[str]
    deleted_tags: dict[str, str]
    pull_refs: dict[str, str]

    @property
    def refs(self) -> dict[str, str]:
        """The branches and tags."""
        heads = {HEADS + name: branch.commit.id for name, branch in self.branches.items()}
        return heads | {TAGS + name: tag.object_id for name, tag in self.tags.items()}

    @property
    def all_refs(self) -> dict[str, str]:
        return self.refs | self.pull_refs

    @property
    def tips(self) -> set[str]:
        return {*self.all_refs.values(), *self.kept}


def read_served(store: Store, mirror_id: int) -> Served:
    with store.db.reading() as connection:
        return Served(
            branches.by_name(connection, mirror_id),
            tags.by_name(connection, mirror_id),
            history.kept(connection, mirror_id),
            history.deleted_refs(connection, mirror_id, TAGS),
            pull_heads.refs(connection, mirror_id),
        )


def publish(
    store: Store,
    mirror_id: int,
    served: Served,
    refs: Mapping[str, str],
    default_branch: str | None,
    *,
    fast_forwards: Collection[tuple[str, str]] = (),
    released: Collection[str] = frozenset(),
) -> None:
    """Makes these the repository's branches, tags and pull request heads.

    Every tip that a ref leaves is kept under `refs/kept/`, with two exceptions: a move among
    `fast_forwards`, which are (old, new) pairs, loses no commit; and `released` tips are meant to
    go. A ref whose object is missing is left out. The caller holds the mirror's lock.
    """
    path = store.repository(mirror_id)
    on_disk = ref_files.read_refs(path)

    def is_lost(ref: str, old: str) -> bool:
        if ref.startswith(KEPT):
            return old not in served.kept
        new = refs.get(ref)
        # A tag is pinned by its commit, so even one that moved forward has lost something.
        return new != old and (ref.startswith(TAGS) or (old, new) not in fast_forwards)

    earlier = {*served.all_refs.items(), *on_disk.items()}
    lost = {old for ref, old in earlier if is_lost(ref, old) and old not in released}
    if lost:
        with store.db.writing() as connection:
            history.keep(connection, mirror_id, lost, int(time.time()))
    with open_repository(path) as repository:
        present = {
            ref: tip
            for ref, tip in refs.items()
            if (on_disk.get(ref) == tip and tip not in released) or repository.has(tip)
        }
        kept = (served.kept | lost).difference(released)
        published = with_kept(repository, present, kept)
        lfs_index.cover(store, mirror_id, published)  # first: a clone asks for the objects at once
        ref_writing.write_refs(path, published, repository.peel)
    ref_writing.write_head(path, default_branch)


def with_kept(repository: Repository, refs: Mapping[str, str], kept: set[str]) -> dict[str, str]:
    """The refs, and a hidden one for each kept tip that none of them points at."""
    # A needless hidden ref would show in `$Format:%D$`, and so change the archive of a tag.
    held = set(refs.values()) | set(map(repository.peel, under(refs, TAGS).values()))
    return {**refs, **{KEPT + tip: tip for tip in kept - held if repository.has(tip)}}
