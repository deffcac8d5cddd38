"""The patches that an address has given, for addresses whose meaning can change."""

import hashlib
from collections.abc import Callable

import msgspec
from sqlalchemy import ColumnElement, Connection, delete, insert, select

from forge.base.text import to_bytes
from forge.db.rows import batches
from forge.db.tables import served_patches
from forge.records.patches import Patch


def _key(address: str) -> str:
    """An address may be longer than a database can index."""
    return hashlib.sha256(to_bytes(address)).hexdigest()


def _at(mirror_id: int, address: str) -> ColumnElement[bool]:
    return (served_patches.c.mirror_id == mirror_id) & (served_patches.c.key == _key(address))


def _decode(recipe: str) -> Patch:
    return msgspec.json.decode(recipe, type=Patch)


def given_at(
    connection: Connection, mirror_id: int, address: str, sha256: str | None = None
) -> list[Patch]:
    query = select(served_patches.c.recipe).where(_at(mirror_id, address))
    if sha256:
        query = query.where(served_patches.c.sha256 == sha256)
    return [_decode(recipe) for recipe in connection.scalars(query)]


def record(connection: Connection, mirror_id: int, address: str, sha256: str, patch: Patch) -> None:
    if not given_at(connection, mirror_id, address, sha256):
        recipe = msgspec.json.encode(patch).decode()
        row = {"mirror_id": mirror_id, "key": _key(address), "sha256": sha256, "recipe": recipe}
        connection.execute(insert(served_patches).values(row))


def erase_unless(connection: Connection, mirror_id: int, has: Callable[[str], bool]) -> None:
    """Erases the record of each patch that was made from a commit which is gone."""
    of_mirror = served_patches.c.mirror_id == mirror_id
    recipes = set(connection.scalars(select(served_patches.c.recipe).where(of_mirror)))
    lost = [recipe for recipe in recipes if not all(map(has, _decode(recipe).commit_ids))]
    for batch in batches(lost):
        rows = delete(served_patches).where(of_mirror, served_patches.c.recipe.in_(batch))
        connection.execute(rows)
