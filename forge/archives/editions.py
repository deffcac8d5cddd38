"""The other archives that an address has given, or may have given on the upstream.

An archive's key covers its commit, its stem and its recipe. So an address has given an archive
if, read as meaning that archive's commit, it leads to the same key. Nothing records addresses.
"""

from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import chain, product
from typing import NamedTuple

from forge.archives import naming
from forge.archives.addresses import (
    GITHUB_FORMATS,
    ArchiveAddress,
    Meaning,
    Style,
    archive_for,
    current_meaning,
    require_path,
)
from forge.archives.formats import Format
from forge.archives.spec import Archive, Shape
from forge.base.errors import AmbiguousIdError, NoCommitError, NotFoundError
from forge.db import branches, checksums, history, tags
from forge.db.engine import Connection
from forge.records.checksums import Checksum
from forge.records.mirrors import Mirror
from forge.records.refs import HEADS, TAGS
from forge.store.folder import Store
from forge.store.revisions import RefType, Revision

MOST_TIPS_TRIED = 10  # by `forge pin`, which has to build each

_MOST_TIPS_READ = 100_000
_ID_DIGITS = range(7, 14)


class Edition(NamedTuple):
    archive: Archive
    record: Checksum


def recorded(store: Store, mirror: Mirror, address: ArchiveAddress, sha256: str) -> list[Edition]:
    """The archives that the address has given with this checksum."""
    with store.db.reading() as connection:
        records = checksums.with_sha256(connection, mirror.id, sha256)
    if not records:
        return []
    commit_ids = {record.commit_id for record in records.values()}
    meanings = _earlier_meanings(store, mirror, address, commit_ids, _MOST_TIPS_READ)
    for now in _current(store, mirror, address):
        meanings += _moved(now, commit_ids)
    served = (each for meaning in meanings for each in _as_served(mirror, address, meaning))
    return [Edition(each, records[each.key]) for each in _distinct(served) if each.key in records]


def unrecorded(store: Store, mirror: Mirror, address: ArchiveAddress) -> list[Archive]:
    """Today's archive, unless its checksum is known."""
    meanings = _current(store, mirror, address)
    archives = list(_with_path(store, (archive_for(mirror, address, each) for each in meanings)))
    with store.db.reading() as connection:
        known = checksums.by_key(connection, mirror.id, [each.key for each in archives])
    return [each for each in archives if each.key not in known or known[each.key].provisional]


def conceivable(
    store: Store, mirror: Mirror, address: ArchiveAddress, substitutes: Callable[[Archive], bool]
) -> Iterator[Archive]:
    """For `forge pin`: each way in which the upstream may have made it, the likeliest first."""
    meanings = [
        *_current(store, mirror, address),
        *_earlier_meanings(store, mirror, address, (), MOST_TIPS_TRIED),
    ]
    names = [mirror.archive_name, mirror.true_name, mirror.options.upstream.path]
    projects = [name for name in names if name] + [mirror.archive_name.lower()]
    rules = naming.PUNCTUATION, naming.PUNCTUATION_AND_NON_ASCII
    exact = [
        replace(archive_for(mirror, address, meaning, project, dashed), is_fast=False)
        for meaning, project, dashed in product(meanings, projects, rules)
    ]
    likeliest = exact[: len(projects) * len(rules)]  # each naming of the first meaning
    # The ids that export-subst fills in get longer as a repository grows, and the upstream's
    # repository also holds its forks.
    with_other_ids = (
        replace(archive, id_digits=digits)
        for archive in _distinct(likeliest)
        if substitutes(archive)
        for digits in _ID_DIGITS
    )
    served = (each for meaning in meanings for each in _as_served(mirror, address, meaning))
    return _with_path(store, _distinct(exact, served, with_other_ids))


def _current(store: Store, mirror: Mirror, address: ArchiveAddress) -> list[Meaning]:
    try:
        return [current_meaning(store, mirror, address)]
    except (NotFoundError, NoCommitError, AmbiguousIdError):
        return []


def _moved(meaning: Meaning, commit_ids: Iterable[str]) -> Iterator[Meaning]:
    """A branch, or a name such as `main~2`, may have been at any of these commits, unrecorded."""
    revision = meaning.revision
    if revision.kind == "tag" or revision.is_named_by_id:
        yield meaning
    else:
        for commit_id in commit_ids:
            yield meaning._replace(revision=replace(revision, commit_id=commit_id))


def _as_served(mirror: Mirror, address: ArchiveAddress, meaning: Meaning) -> Iterator[Archive]:
    """What this release serves, with and without `--lfs`, and then what format 3 served."""
    asked = archive_for(mirror, address, meaning)
    for with_submodules, with_lfs in product(
        (address.with_submodules, False), (asked.with_lfs, address.wants_lfs, False)
    ):
        yield replace(asked, with_submodules=with_submodules, with_lfs=with_lfs)
    if address.style.shape is Shape.GITHUB and not meaning.prefix:
        revision = meaning.revision
        plain = Meaning(replace(revision, is_head=False), meaning.name)
        yield archive_for(mirror, address, plain, dashed=naming.PUNCTUATION_OF_FORMAT_3)


def _distinct(*groups: Iterable[Archive]) -> Iterator[Archive]:
    seen = set()
    for archive in chain(*groups):
        if archive.key not in seen:
            seen.add(archive.key)
            yield archive


def _with_path(store: Store, archives: Iterable[Archive]) -> Iterator[Archive]:
    for archive in archives:
        with suppress(NotFoundError):
            require_path(store, archive)
            yield archive


class Split(NamedTuple):
    """A way to read `REF/NAME`, whether or not such a ref exists."""

    ref: str
    ref_type: RefType
    name: str
    prefix: str

    def meaning(self, revision: Revision) -> Meaning:
        return Meaning(revision, self.name, self.prefix)


def splits(address: ArchiveAddress) -> Iterator[Split]:
    # What may be typed before the ref, the type that it implies, and what stays in the stem.
    prefixes: list[tuple[str, RefType, str]] = [("", address.ref_type, "")]
    if not address.ref_type:
        prefixes += [(TAGS, "tags", ""), (HEADS, "heads", "")]
    if address.style.shape is Shape.GITHUB:
        prefixes += [("tags/", "tags", "tags/"), ("heads/", "heads", "heads/")]
    for typed, ref_type, prefix in prefixes:
        if address.ref_and_name.startswith(typed):
            whole = address.ref_and_name.removeprefix(typed)
            yield Split(whole, ref_type, "", prefix)
            ref, _, name = whole.rpartition("/")
            if ref and address.style is not Style.GITLAB_API:
                yield Split(ref, ref_type, name, prefix)


def split_at(address: ArchiveAddress, ref: str) -> Split:
    """The split that finds this ref in an address that was made for it."""
    return next(each for each in splits(address) if each.ref == ref)


def _earlier_meanings(
    store: Store, mirror: Mirror, address: ArchiveAddress, commit_ids: Collection[str], most: int
) -> list[Meaning]:
    """With `commit_ids`, only those that lead to one of them."""
    with store.db.reading() as connection:
        meanings = [
            split.meaning(revision)
            for split in splits(address)
            for revision in _tips(connection, mirror, split, commit_ids, most)
        ]
    return [each for each in meanings if not commit_ids or each.revision.commit_id in commit_ids]


def _tips(
    connection: Connection, mirror: Mirror, split: Split, commit_ids: Collection[str], most: int
) -> Iterator[Revision]:
    ref = split.ref
    if split.ref_type != "heads":
        yield from tag_tips(connection, mirror, ref, most)
    if split.ref_type != "tags":
        changes = history.earlier_tips(connection, mirror.id, HEADS + ref, most)
        if changes or branches.by_name(connection, mirror.id, [ref]):
            left = [change.commit.id for change in changes if change.commit and change.kept]
            yield from (Revision(ref, "branch", each) for each in commit_ids or left)
    if not split.ref_type and len(ref) >= 4:  # an abbreviated id may have become ambiguous
        yield from (Revision(ref, "commit", c) for c in commit_ids if c.startswith(ref.lower()))


def tag_tips(connection: Connection, mirror: Mirror, name: str, most: int) -> Iterator[Revision]:
    """Where a tag points, and then where it has pointed, as far as those commits are kept."""
    for tag in tags.by_name(connection, mirror.id, [name]).values():
        if tag.commit:
            yield Revision(name, "tag", tag.commit.id, tag.object_id)
    for change in history.earlier_tips(connection, mirror.id, TAGS + name, most):
        if change.commit:
            yield Revision(name, "tag", change.commit.id, change.old_id)


def tag_addresses(mirror: Mirror, name: str) -> Iterator[ArchiveAddress]:
    """One address for each archive of a whole tag."""
    plain = f"{name}/{naming.gitlab_stem(mirror.archive_name, name)}"
    for each in Format:
        yield ArchiveAddress(Style.GITHUB, TAGS + name, each)
        yield ArchiveAddress(Style.GITHUB, f"tags/{name}", each)
        yield ArchiveAddress(Style.GITLAB, plain, each, "tags")
        yield ArchiveAddress(Style.GITLAB, name, each, "tags")
    for each in GITHUB_FORMATS:
        yield ArchiveAddress(Style.GITHUB_LEGACY, TAGS + name, each)


def superseded(
    store: Store, mirror: Mirror, name: str, most_tips: int, as_built: Callable[[Archive], Archive]
) -> list[tuple[ArchiveAddress, Edition]]:
    """The archives that a tag's addresses have given and give no longer, the newest first."""
    with store.db.reading() as connection:
        tips = list(tag_tips(connection, mirror, name, most_tips))
        tag = tags.by_name(connection, mirror.id, [name]).get(name)
    found: dict[str, tuple[ArchiveAddress, Archive]] = {}
    for address in tag_addresses(mirror, name):
        split = split_at(address, name)
        meanings = [split.meaning(tip) for tip in tips]
        current_key = None
        if tag and tag.commit:
            current_key = as_built(archive_for(mirror, address, meanings[0])).key
        for archive in _distinct(*(_as_served(mirror, address, each) for each in meanings)):
            if archive.key != current_key:
                found.setdefault(archive.key, (address, archive))
    with store.db.reading() as connection:
        records = checksums.by_key(connection, mirror.id, found)
    editions = [
        (at, Edition(each, records[key])) for key, (at, each) in found.items() if key in records
    ]
    return sorted(editions, key=lambda pair: -pair[1].record.first_built_at)
