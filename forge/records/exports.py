"""What an export says of a mirror. docs/data-folder.md describes the format."""

import hashlib
import json
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

HASH_BYTES = 8

Row = dict[str, Any]
# For each of a mirror's items, a hash of its kind and key, and a hash of its line.
Inventory = Mapping[bytes, bytes]


class Item(NamedTuple):
    """One line of an export, and the least that a later one can replace, such as a pull request."""

    kind: str
    row: Row
    parts: dict[str, list[Row]]  # the rows of other tables that belong to it


class Receipt(NamedTuple):
    """What an imported mirror was last given."""

    source_id: str  # stands for the mirror on the exporting site, whatever it is called there
    source_name: str
    exported_at_ms: int
    digest: str  # of the inventory
    inventory: bytes  # packed
    may_hold_forgotten: bool  # commits that `forge forget` has destroyed on the other site


def short_hash(content: bytes) -> bytes:
    return hashlib.sha256(content).digest()[:HASH_BYTES]


def key_hash(kind: str, key: Iterable[object]) -> bytes:
    return short_hash(json.dumps([kind, *key]).encode())


def packed(inventory: Inventory) -> bytes:
    return b"".join(key + line for key, line in sorted(inventory.items()))


def unpacked(content: bytes) -> dict[bytes, bytes]:
    pairs = pieces(content, 2 * HASH_BYTES)
    return {pair[:HASH_BYTES]: pair[HASH_BYTES:] for pair in pairs}


def pieces(content: bytes, size: int) -> list[bytes]:
    return [content[start : start + size] for start in range(0, len(content), size)]


def digest_of(inventory: Inventory) -> str:
    return hashlib.sha256(packed(inventory)).hexdigest()[:24]
