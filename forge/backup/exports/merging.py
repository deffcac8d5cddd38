"""Merges an export's items with a mirror's rows, in one transaction.

What the other site has withdrawn goes: refs, pins, aliases, releases and pull requests. What this
site has added stays. So does all that was served, such as tips and checksums, until `forge forget`.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import groupby
from urllib.parse import unquote

from forge.backup.exports.archives import is_left_to_build
from forge.backup.exports.survey import News
from forge.base.errors import InvalidInputError
from forge.base.text import fold, printable
from forge.db import checksums, kept_files, mirrors, pins
from forge.db.engine import Connection
from forge.db.exports import kinds, reading, writing
from forge.db.exports.kinds import key_of
from forge.db.rows import batches
from forge.mirror.aliases import refuse_if_taken
from forge.mirror.names import clean_name
from forge.records.addresses import split_address
from forge.records.exports import Inventory, Item, Row
from forge.records.files import Holding
from forge.records.mirrors import SEES_ALL, Mirror
from forge.store.finding import Finder
from forge.upstreams.links import link_of
from forge.web.transfers import pinned

_WITHDRAWN = (kinds.ALIAS, "place", kinds.PIN, kinds.RELEASE, kinds.ASSET, kinds.PULL)
_WRITTEN_ELSEWHERE = (kinds.MIRROR, kinds.BRANCH, kinds.TAG)
_ITEMS_AT_ONCE = 200


def local_mirror_at(connection: Connection, name: str, own_id: int | None) -> Mirror | None:
    """One of this site's own whose address `/NAME` is, so that an import must not take it."""
    segments = name.split("/")
    found = Finder(connection, SEES_ALL).anywhere(segments)
    exact = (each.mirror for each in found if each.length == len(segments))
    return next((m for m in exact if not m.is_imported and m.id != own_id), None)


@dataclass
class Merger:
    connection: Connection
    mirror: Mirror
    news: News
    had: Inventory
    warnings: list[str] = field(default_factory=list)
    to_build: list[Row] = field(default_factory=list)  # the new records of archives with no file

    def merge(self, items: Iterable[Item]) -> None:
        self._drop_withdrawn()
        syncs = reading.by_key_hash(self.connection, self.mirror.id, kinds.SYNC)
        new = (
            item for item in items if (key := key_of(item)) in self.news.keys and key not in syncs
        )
        for name, of_kind in groupby(new, lambda item: item.kind):
            if name not in _WRITTEN_ELSEWHERE:
                # Each alias is checked against those before it.
                count = 1 if name == kinds.ALIAS else _ITEMS_AT_ONCE
                for batch in batches(filter(None, map(self._admitted, of_kind)), count):
                    writing.put(self.connection, self.mirror.id, name, batch)
        writing.recount(self.connection, self.mirror.id)

    def _drop_withdrawn(self) -> None:
        if not (gone := self.had.keys() - self.news.inventory.keys()):
            return

        def gone_of(name: str) -> list[Row]:
            rows = reading.by_key_hash(self.connection, self.mirror.id, name)
            return [rows[key] for key in gone & rows.keys()]

        for name in _WITHDRAWN:
            writing.drop(self.connection, self.mirror.id, name, gone_of(name))
        for row in gone_of(kinds.FILE):
            if row["holder"].startswith(("pin:", "asset:")):
                kept_files.release_one(self.connection, self.mirror.id, Holding(**row))

    def _admitted(self, item: Item) -> Item | None:
        match item.kind:
            case kinds.ALIAS:
                return self._alias(item)
            case kinds.PIN:
                return self._pin(item)
            case kinds.CHECKSUM:
                return self._checksum(item)
        return item

    def _alias(self, item: Item) -> Item | None:
        name = item.row["name"]
        owner = mirrors.find_by_any_name(self.connection, name)
        if owner and owner.id == self.mirror.id:
            return None
        try:
            if clean_name(name) != name or fold(name) != item.row["key"]:
                raise InvalidInputError("it is not spelled as forge would")
            refuse_if_taken(self.connection, name)
            if local := local_mirror_at(self.connection, name, self.mirror.id):
                raise InvalidInputError(f"it is an address of {local.name}")
        except InvalidInputError as error:
            self.warnings.append(f"its alias {printable(name)[:80]} is left out: {error}")
            return None
        return item

    def _pin(self, item: Item) -> Item | None:
        row = item.row
        own = pins.find(self.connection, self.mirror.id, row["key"])
        if own and own.sha256 != row["sha256"] and key_of(item) not in self.had:
            self.warnings.append(f"{own.url} is pinned to other bytes here, and stays so")
            return None
        # This key answers the URL whichever mirror it leads to, so no export may choose it.
        link = link_of(row["url"])
        repository = split_address(link.repository)
        local = local_mirror_at(
            self.connection, f"{repository.host}/{repository.path}", self.mirror.id
        )
        path = unquote(f"/{link.address.host}{link.address.path}", errors="surrogateescape")
        url_key = "" if local else pinned.key_of(path, link.address.query)
        return item._replace(row=row | {"url_key": url_key})

    def _checksum(self, item: Item) -> Item | None:
        row = item.row
        own = checksums.find(self.connection, self.mirror.id, row["key"])
        if own and not own.provisional:
            if own.first_sha256 != row["sha256"] and not row["provisional"]:
                self.warnings.append(
                    f"{printable(own.file_name)} has been served here with SHA-256 "
                    f"{own.first_sha256}, and stays so; the other site has {row['sha256']}"
                )
            if own.first_sha256 != row["sha256"] or own.kept or not row["kept"]:
                return None
        self.to_build += [row] if is_left_to_build(item) else []
        return item
