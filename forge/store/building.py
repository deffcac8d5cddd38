"""Builds a mirror's files in the cache, while a removal or a `forge forget` may overtake them."""

from collections.abc import Collection
from functools import partial

from forge.base.content import Content
from forge.base.errors import NotFoundError
from forge.cache.draft import Draft
from forge.cache.folder import Build, Key, Shelf
from forge.cache.following import Followed
from forge.db import generations
from forge.db.engine import Connection
from forge.git.repository import open_repository
from forge.records.mirrors import Mirror
from forge.store.folder import Store


def shelf_of(mirror: Mirror) -> Shelf:
    return Shelf(mirror.id, mirror.generation)


def is_current(store: Store, shelf: Shelf) -> bool:
    with store.db.reading() as connection:
        return generations.current(connection, shelf.mirror_id) == shelf.generation


def require_served(
    store: Store, connection: Connection, mirror: Mirror, object_ids: Collection[str]
) -> None:
    """Raises if the mirror was removed, or one of the objects destroyed, since it was looked up."""
    # Read before the generation, because a destruction raises that only just before it ends.
    is_destroying = store.destruction_plan(mirror.id).exists()
    generation = generations.current(connection, mirror.id)
    if generation is None:
        raise NotFoundError("mirror", mirror.name)
    if is_destroying or generation != mirror.generation:
        with open_repository(store.repository(mirror.id)) as repository:
            for object_id in object_ids:
                if not repository.has(object_id):
                    raise NotFoundError("commit", object_id)


def build_cached(
    store: Store, mirror: Mirror, key: Key, made_from: Collection[str], build: Build
) -> Content:
    """Waits for the file. It is built once, however many ask for it."""
    checked = _checked(store, mirror, made_from, build)
    return store.cache.get(key, checked, partial(is_current, store))


def follow_cached(
    store: Store,
    mirror: Mirror,
    key: Key,
    made_from: Collection[str],
    build: Build,
    least_seconds: float = 0,
) -> Content | Followed:
    """Runs `build` on its own thread, and waits only for its first bytes and `least_seconds`."""
    checked = _checked(store, mirror, made_from, build)
    return store.cache.follow(key, checked, partial(is_current, store), least_seconds)


def _checked(store: Store, mirror: Mirror, made_from: Collection[str], build: Build) -> Build:
    def checked_build(draft: Draft) -> None:
        try:
            build(draft)
        finally:  # after a failure too, since "not found" is then its true cause
            with store.db.reading() as connection:
                require_served(store, connection, mirror, made_from)

    return checked_build
