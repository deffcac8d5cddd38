"""Decides which recorded archives an export carries as files.

Most are left for the other site to build, since the same tools give the same bytes.
"""

from collections.abc import Callable, Collection, Container, Iterable, Iterator
from contextlib import nullcontext
from dataclasses import replace
from functools import cached_property
from itertools import product
from typing import TYPE_CHECKING

from forge.archives.formats import split_format
from forge.archives.spec import Archive, Shape
from forge.backup.exports.target import Target
from forge.base.errors import ForgeError
from forge.base.text import printable
from forge.db import kept_files
from forge.db.engine import Connection, StorageError
from forge.db.exports.kinds import CHECKSUM, FILE
from forge.records.checksums import holder_of, key_of
from forge.records.exports import HASH_BYTES, Item, Row
from forge.records.mirrors import SEES_ALL, Mirror
from forge.store.folder import Store

if TYPE_CHECKING:
    from forge.archives.service import Archives, Order


class CarriedArchives:
    def __init__(
        self,
        store: Store,
        exported: Collection[Mirror],
        warn: Callable[[str], None],
        *,
        may_build: bool,
    ) -> None:
        self._store = store
        self._exported_ids = {mirror.id for mirror in exported}
        self._warn = warn
        self._may_build = may_build
        self._has_sent_a_record = False

    @cached_property
    def _archives(self) -> "Archives":
        from forge.archives.service import Archives  # late: few exports build anything

        return Archives(self._store, lambda _archive: nullcontext())

    def close(self) -> None:
        if "_archives" in vars(self):
            self._archives.close()

    def note_sent(self, item: Item) -> None:
        self._has_sent_a_record |= is_left_to_build(item)

    def other_recipes(self) -> dict[str, str]:
        """The self-test takes a while, so it runs only if the importer needs its result."""
        mismatches = self._archives.mismatches if self._has_sent_a_record else {}
        return {recipe.value: mismatch.sha256 for recipe, mismatch in mismatches.items()}

    def added_to(
        self,
        items: Iterable[Item],
        connection: Connection,
        mirror: Mirror,
        sent: Container[bytes],
        target: Target | None,
    ) -> Iterator[Item]:
        """The items, in which each archive that is carried counts as kept.

        `sent` has the start of each earlier file's SHA-256. With no `target`, nothing is built.
        """
        added: dict[str, Row] = {}
        withheld: set[str | None] = set()
        for item in items:
            row = item.row
            if item.kind == CHECKSUM and item.parts and not self._may_show(mirror, item):
                withheld.add(row["key"])
            elif is_left_to_build(item) and self._carry(connection, mirror, row, sent, target):
                names = {"holder": holder_of(row["key"]), "name": row["file_name"]}
                added[row["key"]] = {"sha256": row["sha256"], "size": row["size"], **names}
                yield item._replace(row=row | {"kept": True})
            elif item.kind != FILE or key_of(row["holder"]) not in withheld:
                if item.kind == FILE and added.get(key_of(row["holder"]) or "") == row:
                    continue
                yield item
        yield from (Item(FILE, row, {}) for row in added.values())

    def _may_show(self, mirror: Mirror, item: Item) -> bool:
        """An archive with submodules must not take a private one along, unless that is named."""
        if not (item.row["kept"] or (self._may_build and is_left_to_build(item))):
            return True  # its file is not carried
        order = self._order(mirror, item.row)
        parts = order.parts.with_inner() if order and order.parts else ()
        is_withheld = (
            p.mirror.options.private and p.mirror.id not in self._exported_ids for p in parts
        )
        return order is not None and not any(is_withheld)

    def _carry(
        self,
        connection: Connection,
        mirror: Mirror,
        row: Row,
        sent: Container[bytes],
        target: Target | None,
    ) -> bool:
        """Bytes that go anyway, as a pin's do, are carried for nothing."""
        sha256 = row["sha256"]
        if bytes.fromhex(sha256)[:HASH_BYTES] in sent:
            return True
        if kept_files.holders_of(connection, mirror.id, sha256):
            return True
        if not (self._may_build and target):
            return self._may_build  # so that the mirror counts as changed
        try:
            if not (order := self._order(mirror, row)):
                raise ForgeError("it is of a folder, or lacks a part")
            with self._archives.find(order) or self._archives.build(order) as content:
                target.add_file(sha256, content.pieces(), "what this site builds now")
        except StorageError:
            raise
        except ForgeError as error:
            self._warn(f"{mirror.name}: {printable(row['file_name'])} is not carried: {error}")
            return False
        return True

    def _order(self, mirror: Mirror, row: Row) -> "Order | None":
        if not (archive := archive_of(mirror, row)):
            return None
        try:
            return self._archives.order(mirror, archive, SEES_ALL)
        except StorageError:
            raise
        except ForgeError:
            return None


def is_left_to_build(item: Item) -> bool:
    """Whether it records bytes that are promised, and that no kept file holds."""
    return item.kind == CHECKSUM and not (item.row["kept"] or item.row["provisional"])


def archive_of(mirror: Mirror, row: Row) -> Archive | None:
    """A record has only a hash of what shaped the bytes, so each possibility is tried."""
    if not (named := split_format(row["file_name"])):
        return None
    for shape, with_submodules, with_lfs in product(Shape, (False, True), (False, True)):
        archive = Archive(mirror.id, row["commit_id"], *named, shape, "commit", is_fast=False)
        archive = replace(archive, with_submodules=with_submodules, with_lfs=with_lfs)
        if archive.key == row["key"]:
            return archive
    return None
