"""Finds the two commits that the address of a comparison names."""

from typing import NamedTuple

from flask import request

from forge.base.errors import NotFoundError
from forge.base.text import fold
from forge.db.pulls import queries as pulls
from forge.git import walks
from forge.records.mirrors import Mirror
from forge.store import revisions
from forge.store.revisions import Revision
from forge.web import arguments
from forge.web.access import charge_for_costly_work
from forge.web.repository import reading
from forge.web.site import site


class Comparison(NamedTuple):
    base: Revision
    head: Revision
    is_straight: bool  # the diff starts at `base` itself, not where the two histories part


def split_spec(spec: str) -> tuple[str, str, bool]:
    """`A...B`, `A..B` or `B`, and whether it is straight. No ref's name has two dots in a row."""
    dots = "..." if "..." in spec else ".."
    base, _, head = spec.rpartition(dots)
    has_two_dots = bool(base) and dots == ".."
    return base, head, has_two_dots or request.args.get("straight") == "true"


def find_comparison(mirror: Mirror, spec: str) -> Comparison:
    base, head, is_straight = split_spec(spec)
    start = find_end(mirror, base) if base else revisions.default_revision(site().store, mirror)
    return Comparison(start, find_end(mirror, head), is_straight)


def start_of_diff(mirror: Mirror, comparison: Comparison) -> str | None:
    """None if the two share no history."""
    base, head = comparison.base.commit_id, comparison.head.commit_id
    if comparison.is_straight:
        return base
    charge_for_costly_work()
    with reading(mirror) as reader:
        return walks.merge_base(reader.path, base, [head], reader.limits)


def resolve(mirror: Mirror, name: str) -> Revision:
    """`ref_type` only breaks a tie here, since one end may be a branch and the other a tag."""
    try:
        return revisions.resolve(site().store, mirror, name, arguments.ref_type())
    except NotFoundError:
        return revisions.resolve(site().store, mirror, name)


def find_end(mirror: Mirror, typed: str) -> Revision:
    """`REF`, `OWNER:REF` or `OWNER:REPO:REF`. Git forbids a colon in a ref's name."""
    owner, name = typed.partition(":")[0], typed.rpartition(":")[2]
    if ":" not in typed or _is_own(mirror, owner):
        return resolve(mirror, name)
    # A fork's branch is not our branch of that name. It is known only from a pull request.
    with site().store.db.reading() as connection:
        head = pulls.head_of_fork(connection, mirror.id, owner, name)
    if head:
        return Revision(typed, "branch", head.commit_id)
    if (revision := resolve(mirror, name)).is_named_by_id:
        return revision
    raise NotFoundError("ref", typed)


def _is_own(mirror: Mirror, owner: str) -> bool:
    """Whether `owner` is the segment before the last in one of the mirror's names."""
    names = (mirror.name, mirror.archive_name, mirror.true_name, mirror.options.upstream.path)
    return any(fold(name).split("/")[-2:-1] == [fold(owner)] for name in names if name)
