"""Which Git LFS objects a mirror holds.

Anyone can commit a pointer to any id. So a mirror holds an object only once its own upstream has
given it, even if another mirror has the same file.
"""

from collections.abc import Collection

from forge.db import kept_files
from forge.db.engine import Connection
from forge.records.lfs import Pointer


def held_among(
    connection: Connection, mirror_id: int, pointers: Collection[Pointer]
) -> set[Pointer]:
    holdings = kept_files.held_for(connection, mirror_id, {each.holder for each in pointers})
    return {Pointer(each.sha256, each.size) for each in holdings}.intersection(pointers)
