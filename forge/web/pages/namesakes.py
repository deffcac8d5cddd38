"""Notices a name that is both a branch and a tag, so that a page can say which it used."""

import re
from typing import NamedTuple

from forge.db import branches, tags
from forge.records.mirrors import Mirror
from forge.records.refs import HEADS, TAGS
from forge.store.revisions import Revision
from forge.web import arguments
from forge.web.site import site
from forge.web.urls import this_page


class Namesake(NamedTuple):
    name: str
    is_branch_used: bool
    other_url: str  # the same page for the one that was not used


def shared_name(mirror: Mirror, revision: Revision) -> str | None:
    """The name in `v1.1` or `v1.1~2`, if both a branch and a tag have it."""
    if revision.is_named_by_id or revision.is_head:
        return None
    name = re.split("[~^]", revision.name)[0]
    with site().store.db.reading() as connection:
        is_shared = all(refs.by_name(connection, mirror.id, [name]) for refs in (branches, tags))
    return name if is_shared else None


def unambiguous_name(mirror: Mirror, revision: Revision) -> str:
    if not shared_name(mirror, revision):
        return revision.name
    return (HEADS if revision.kind == "branch" else TAGS) + revision.name


def namesakes_of(mirror: Mirror, revision: Revision, typed: str | None) -> list[Namesake]:
    """For a page of one ref, whose URL did not say which kind it means."""
    is_clear = not typed or typed.startswith((HEADS, TAGS)) or arguments.ref_type()
    # A shared name resolves to the tag, so a name that led to a branch cannot be shared.
    name = None if is_clear or revision.kind != "tag" else shared_name(mirror, revision)
    return [Namesake(name, False, this_page(ref_type="heads"))] if name else []
