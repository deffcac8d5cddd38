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
from forge.records.checksums import holder_of
from forge.records.exports import HASH_BYTES, Item, Row
from forge.records.files import Holding
from forge.records.mirrors import SEES_ALL, Mirror
from forge.store.folder import Store

if TYPE_CHECKING:
    from forge.archives.service import Archives, Order

_UNKNOWN_CONTENT = "it is of one folder, or one of its submodules is missing"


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

        `sent` has the start of each earlier file's SHA-256. With no `target`, the items are only
        to be compared, so nothing is built and nothing is reported.
        """
        added: dict[str, Row] = {}  # rows of files, by holder
        withheld: set[str] = set()  # holders
        for item in items:  # records come before files
            row = item.row
            if item.kind == FILE:
                if row["holder"] not in withheld and added.get(row["holder"]) != row:
                    yield item
            elif item.kind != CHECKSUM:
                yield item
            elif objection := self._objection_to(mirror, item):
                withheld.add(holder_of(row["key"]))
                if target:
                    self._warn_not_carried(mirror, row, objection)
            elif is_left_to_build(item) and self._carry(connection, mirror, row, sent, target):
                holding = Holding(
                    holder_of(row["key"]), row["sha256"], row["size"], row["file_name"]
                )
                added[holding.holder] = holding._asdict()
                yield item._replace(row=row | {"kept": True})
            else:
                yield item
        yield from (Item(FILE, row, {}) for row in added.values())

    def _objection_to(self, mirror: Mirror, record: Item) -> str | None:
        """An archive with submodules must not take a private one along, unless that is named."""
        has_file = record.row["kept"] or (self._may_build and is_left_to_build(record))
        if not (record.parts and has_file):
            return None
        if not (order := self._order(mirror, record.row)):
            return _UNKNOWN_CONTENT
        for part in order.parts.with_inner() if order.parts else ():
            if part.mirror.options.private and part.mirror.id not in self._exported_ids:
                return f"it holds {part.mirror.name}, which is private"
        return None

    def _warn_not_carried(self, mirror: Mirror, row: Row, reason: str) -> None:
        self._warn(f"{mirror.name}: {printable(row['file_name'])} is not carried: {reason}")

    def _carry(
        self,
        connection: Connection,
        mirror: Mirror,
        row: Row,
        sent: Container[bytes],
        target: Target | None,
    ) -> bool:
        """Whether the other site gets the file. It does for free if a pin has the same bytes."""
        sha256 = row["sha256"]
        if bytes.fromhex(sha256)[:HASH_BYTES] in sent:
            return True
        if kept_files.holders_of(connection, mirror.id, sha256):
            return True
        if not (self._may_build and target):
            return self._may_build  # so that the mirror counts as changed
        try:
            if not (order := self._order(mirror, row)):
                raise ForgeError(_UNKNOWN_CONTENT)
            with self._archives.find(order) or self._archives.build(order) as content:
                target.add_file(sha256, content.pieces(), "the archive that this site builds now")
        except StorageError:
            raise
        except ForgeError as error:
            self._warn_not_carried(mirror, row, str(error))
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
