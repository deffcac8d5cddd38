"""Which commits a download holds, where the upstream has moved a tag that is frozen here."""

from urllib.parse import unquote

from forge.db import tags
from forge.git.repository import open_repository
from forge.records.mirrors import Mirror
from forge.records.refs import Tag
from forge.store.folder import Store
from forge.upstreams.links import Link


def as_upstream_has(store: Store, mirror: Mirror, link: Link, commit_ids: list[str]) -> list[str]:
    """`commit_ids` are those that the link means here. One that is not here is left out."""
    if link.is_uploaded or not mirror.options.freeze_tags:
        return commit_ids
    typed = f"{link.path}?{unquote(link.address.query)}"
    with store.db.reading() as connection:
        named = [tag for tag in tags.by_name(connection, mirror.id).values() if tag.name in typed]
    theirs = (
        each if each in link.commit_ids else _moved_to(store, mirror, named, each)
        for each in commit_ids
    )
    return [each for each in theirs if each]


def _moved_to(store: Store, mirror: Mirror, named: list[Tag], commit_id: str) -> str | None:
    on_it = (tag for tag in named if tag.commit and tag.commit.id == commit_id)
    # The longest, since a link to v1.0 contains the name v1 too.
    tag = max(on_it, key=lambda tag: len(tag.name), default=None)
    if not (tag and tag.drift and tag.drift.target):
        return commit_id
    with open_repository(store.repository(mirror.id)) as repository:
        return repository.find_commit(tag.drift.target)
