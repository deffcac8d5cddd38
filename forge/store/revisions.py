"""Turns a name from a URL into a commit. Branches and tags are looked up in the database."""

import re
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

from forge.base.errors import NoCommitError, NotFoundError
from forge.db import branches, tags
from forge.db.pulls import queries as pulls
from forge.git import walks
from forge.records.mirrors import Mirror
from forge.records.pulls import PULL_REF
from forge.records.refs import HEADS, TAGS
from forge.store.folder import Store

RefKind = Literal["branch", "tag", "commit"]
RefType = Literal["heads", "tags"] | None

_NAMESPACES: tuple[tuple[str, RefType], ...] = ((HEADS, "heads"), (TAGS, "tags"))
_REF_TYPES: dict[RefKind, RefType] = {"branch": "heads", "tag": "tags", "commit": None}
_FULL_ID = re.compile("[0-9a-fA-F]{40}")
_ANCESTOR = re.compile(r"([^~^]+)((?:[~^][0-9]{0,3}){1,9})")
_ANY_ID = re.compile("[0-9a-fA-F]{4,40}")


@dataclass(frozen=True)
class Revision:
    name: str  # as it was asked for, less any refs/heads/ or refs/tags/
    kind: RefKind
    commit_id: str
    tag_id: str | None = None  # what a tag's ref points at: a tag object, if it is annotated
    is_head: bool = False  # the default branch, asked for as HEAD

    @property
    def is_named_by_id(self) -> bool:
        """Any other name, such as `v1.0^`, can come to mean another commit."""
        return self.kind == "commit" and self.commit_id.startswith(self.name.lower())

    @property
    def ref_type(self) -> RefType:
        return _REF_TYPES[self.kind]


def resolve(store: Store, mirror: Mirror, name: str, ref_type: RefType = None) -> Revision:
    """The revision of exactly that name."""
    return split_ref(store, mirror, name, ref_type, most=0)[0]


def default_revision(store: Store, mirror: Mirror) -> Revision:
    return resolve(store, mirror, mirror.default_branch or "HEAD", "heads")


def split_ref(
    store: Store,
    mirror: Mirror,
    ref_and_path: str,
    ref_type: RefType = None,
    *,
    most: int | None = None,
) -> tuple[Revision, str]:
    """Splits `REF/PATH` into a revision and a path of at most `most` segments.

    The readings are tried in this order: a full commit id, the longest tag or branch (the tag, if
    both match), HEAD, an abbreviated id, a pull request's head, and an ancestor such as `main~2`.
    A leading refs/heads/ or refs/tags/ has the same effect as `ref_type`.
    """
    for prefix, namespace in _NAMESPACES:
        if ref_and_path.startswith(prefix) and not ref_type:
            return _split(store, mirror, ref_and_path[len(prefix) :], namespace, most)
    return _split(store, mirror, ref_and_path, ref_type, most)


def split_github_ref(
    store: Store, mirror: Mirror, ref_and_path: str, *, most: int | None = None
) -> tuple[Revision, str]:
    """Like `split_ref`, with the further spellings that GitHub knows.

    They are `tags/NAME`, `heads/NAME`, and `master` for a default branch with another name.
    """
    try:
        revision, path = split_ref(store, mirror, ref_and_path, most=most)
    except NotFoundError:
        if found := _in_namespace(store, mirror, ref_and_path, most):
            return found
        if found := _as_default(store, mirror, ref_and_path, most):
            return found
        raise
    if revision.kind == "branch" and revision.name in ("tags", "heads"):
        return _in_namespace(store, mirror, ref_and_path, most) or (revision, path)
    return revision, path


def _in_namespace(
    store: Store, mirror: Mirror, ref_and_path: str, most: int | None
) -> tuple[Revision, str] | None:
    """Reads `tags/NAME` as `refs/tags/NAME`, and `heads/NAME` likewise."""
    for prefix, namespace in _NAMESPACES:
        if f"refs/{ref_and_path}".startswith(prefix):
            with suppress(NotFoundError):
                revision, path = split_ref(store, mirror, f"refs/{ref_and_path}", most=most)
                return (revision, path) if revision.ref_type == namespace else None
    return None


def _as_default(
    store: Store, mirror: Mirror, ref_and_path: str, most: int | None
) -> tuple[Revision, str] | None:
    """Reads `master` as the default branch."""
    name, *path = ref_and_path.removeprefix(HEADS).split("/")
    if name == "master" and mirror.default_branch and (most is None or len(path) <= most):
        return default_revision(store, mirror), "/".join(path)
    return None


def _split(
    store: Store, mirror: Mirror, ref_and_path: str, ref_type: RefType, most: int | None
) -> tuple[Revision, str]:
    segments = ref_and_path.split("/")
    shortest = 1 if most is None else max(1, len(segments) - most)
    names = ["/".join(segments[:count]) for count in range(len(segments), shortest - 1, -1)]
    first = segments[0] if shortest == 1 else ""  # an id or HEAD is always one segment
    revision = None
    if not ref_type and _FULL_ID.fullmatch(first):
        revision = _commit(store, mirror, first)
    if first == "HEAD" and mirror.default_branch and not ref_type:
        names.pop()  # as in git, a stray branch or tag of that name does not take its place
    revision = (
        revision
        or _named(store, mirror, names, ref_type)
        or _head_or_id(store, mirror, first)
        or _pull_head(store, mirror, names)
        or _ancestor(store, mirror, names, ref_type)
    )
    if revision is None:
        raise NotFoundError("ref", ref_and_path if most is None else first or names[-1])
    return revision, ref_and_path[len(revision.name) + 1 :]


def _named(store: Store, mirror: Mirror, names: list[str], ref_type: RefType) -> Revision | None:
    with store.db.reading() as connection:
        found_tags = {} if ref_type == "heads" else tags.by_name(connection, mirror.id, names)
        found_heads = {} if ref_type == "tags" else branches.by_name(connection, mirror.id, names)
    for name in names:
        if tag := found_tags.get(name):
            if tag.commit is None:
                raise NoCommitError(name)
            return Revision(name, "tag", tag.commit.id, tag.object_id)
        if branch := found_heads.get(name):
            return Revision(name, "branch", branch.commit.id)
    return None


def _head_or_id(store: Store, mirror: Mirror, name: str) -> Revision | None:
    if name == "HEAD" and mirror.default_branch:
        default = _named(store, mirror, [mirror.default_branch], "heads")
        return Revision(name, "branch", default.commit_id, is_head=True) if default else None
    return _commit(store, mirror, name) if _ANY_ID.fullmatch(name) else None


def _pull_head(store: Store, mirror: Mirror, names: list[str]) -> Revision | None:
    """`refs/pull/N/head`, and the like. It counts as a branch, because it can move."""
    for name in names:
        if match := PULL_REF.fullmatch(name):
            number = int(match[1])
            with store.db.reading() as connection:
                pull = pulls.by_number(connection, mirror.id, [number]).get(number)
            return Revision(name, "branch", pull.head.commit_id) if pull and pull.head else None
    return None


def _ancestor(store: Store, mirror: Mirror, names: list[str], ref_type: RefType) -> Revision | None:
    """`main~2` or `v1.0^`. Git forbids both characters in a ref's name, so nothing clashes."""
    match = next(filter(None, map(_ANCESTOR.fullmatch, reversed(names))), None)
    if match is None:
        return None
    base = resolve(store, mirror, match[1], ref_type)
    with store.looking_up(mirror.id) as repository:
        found = walks.ancestor(repository.path, base.commit_id, match[2], repository.limits)
    # The ancestor of a branch moves with that branch, so it must not be cached like a commit.
    kind: RefKind = "branch" if base.kind == "branch" else "commit"
    return Revision(match[0], kind, found) if found else None


def _commit(store: Store, mirror: Mirror, name: str) -> Revision | None:
    if mirror.last_success_at is None:  # there may be no repository yet
        return None
    with store.looking_up(mirror.id) as repository:
        commit_id = repository.find_commit(name)
    return Revision(name, "commit", commit_id) if commit_id else None
