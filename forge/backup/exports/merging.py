"""Merges an export's items with a mirror's rows, in one transaction.

What the other site has withdrawn goes: refs, pins, aliases, releases and pull requests. What this
site has added stays. So does all that was served, such as tips and checksums, until `forge forget`.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import groupby

from forge.backup.exports import local
from forge.backup.exports.archives import is_left_to_build
from forge.backup.exports.manifest import line_of
from forge.backup.exports.survey import News
from forge.base.errors import InvalidInputError
from forge.base.text import fold, printable
from forge.db import checksums, kept_files, mirrors, pins
from forge.db.engine import Connection
from forge.db.exports import kinds, reading, writing
from forge.db.exports.kinds import key_of
from forge.db.lfs import pointers as lfs_pointers
from forge.db.rows import batches
from forge.mirror.aliases import refuse_if_taken
from forge.mirror.names import clean_name
from forge.records.exports import Inventory, Item, Row, short_hash
from forge.records.files import Holding
from forge.records.lfs import LFS
from forge.records.mirrors import Mirror
from forge.upstreams.links import link_of
from forge.web.addresses import decode
from forge.web.transfers import pinned

_DROPPED_WHEN_WITHDRAWN = (kinds.ALIAS, kinds.PLACE, kinds.RELEASE, kinds.ASSET, kinds.PULL)
_WRITTEN_BY_THE_CALLER = (kinds.MIRROR, kinds.BRANCH, kinds.TAG)
_ITEMS_AT_ONCE = 200


@dataclass
class Merger:
    connection: Connection
    mirror: Mirror
    news: News
    had: Inventory  # what the mirror was last given
    warnings: list[str] = field(default_factory=list)
    to_build: list[Row] = field(default_factory=list)  # the new records of archives with no file
    _own_pins: dict[bytes, Row] = field(default_factory=dict)  # made here, by their keys' hashes

    def merge(self, items: Iterable[Item]) -> None:
        connection, mirror_id = self.connection, self.mirror.id
        self._own_pins = self._find_own_pins()
        withdrawn = self.had.keys() - self.news.inventory.keys()
        for kind in _DROPPED_WHEN_WITHDRAWN:
            writing.drop(connection, mirror_id, kind, self._stored(kind, withdrawn))
        unpinned = self._stored(kinds.PIN, withdrawn - self._own_pins.keys())
        writing.drop(connection, mirror_id, kinds.PIN, unpinned)
        self._put_new(items)
        self._release_files(self._stored(kinds.FILE, withdrawn))
        writing.recount(connection, mirror_id)

    def _stored(self, kind: str, keys: set[bytes]) -> list[Row]:
        rows = reading.by_key_hash(self.connection, self.mirror.id, kind) if keys else {}
        return [rows[key] for key in keys & rows.keys()]

    def _find_own_pins(self) -> dict[bytes, Row]:
        """Those whose row is not the one that an export gave."""
        stored = reading.by_key_hash(self.connection, self.mirror.id, kinds.PIN)
        return {
            key: row
            for key, row in stored.items()
            if self.had.get(key) != short_hash(line_of(Item(kinds.PIN, row, {})))
        }

    def _put_new(self, items: Iterable[Item]) -> None:
        known_syncs = reading.by_key_hash(self.connection, self.mirror.id, kinds.SYNC)
        wanted = self.news.keys - known_syncs.keys()
        new = (item for item in items if key_of(item) in wanted)
        for kind, of_kind in groupby(new, lambda item: item.kind):
            if kind in _WRITTEN_BY_THE_CALLER:
                continue
            # Aliases go singly, so that each is checked against those before it.
            count = 1 if kind == kinds.ALIAS else _ITEMS_AT_ONCE
            for batch in batches(filter(None, map(self._admitted, of_kind)), count):
                writing.put(self.connection, self.mirror.id, kind, batch)

    def _release_files(self, withdrawn: list[Row]) -> None:
        """An archive's file stays with its record, and an LFS object with its pointer."""
        connection, mirror_id = self.connection, self.mirror.id
        oids = [row["sha256"] for row in withdrawn if row["holder"].startswith(f"{LFS}:")]
        pointers = lfs_pointers.blobs_among(connection, mirror_id, oids)
        needed = {(pointer.holder, pointer.oid) for pointer in pointers}
        needed |= {(pin.holder, pin.sha256) for pin in pins.every(connection, mirror_id)}
        for holding in (Holding(**row) for row in withdrawn):
            is_archive = holding.holder.startswith("archive:")
            if not is_archive and (holding.holder, holding.sha256) not in needed:
                kept_files.release_one(connection, mirror_id, holding)

    def _admitted(self, item: Item) -> Item | None:
        match item.kind:
            case kinds.ALIAS:
                return self._alias(item)
            case kinds.PLACE:
                return self._place(item)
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
            if other := local.hidden_by_name(self.connection, name, self.mirror.id):
                raise InvalidInputError(f"it is an address of {other.name}")
        except InvalidInputError as error:
            self.warnings.append(f"its alias {printable(name)[:80]} is left out: {error}")
            return None
        return item

    def _place(self, item: Item) -> Item | None:
        place = item.row["key"]
        if other := local.at_place(self.connection, place, self.mirror.id):
            self.warnings.append(f"its address {place} is left out: it is one of {other.name}")
            return None
        return item

    def _pin(self, item: Item) -> Item | None:
        row = item.row
        own = self._own_pins.get(key_of(item))
        if own and own != row:
            if own["sha256"] != row["sha256"]:
                self.warnings.append(f"{own['url']} is pinned to other bytes here, and stays so")
            return None
        # `url_key` answers the URL whichever mirror that leads to, so no export may choose it.
        url = link_of(row["url"]).address
        url_key = pinned.key_of(decode(f"/{url.host}{url.path}"), url.query)
        if other := local.behind_url(self.connection, url, self.mirror.id):
            self.warnings.append(f"the pinned {url} may lead to the local mirror {other.name}")
            url_key = ""
        return item._replace(row=row | {"url_key": url_key})

    def _checksum(self, item: Item) -> Item | None:
        row = item.row
        own = checksums.find(self.connection, self.mirror.id, row["key"])
        if own and not own.provisional:
            is_same = own.first_sha256 == row["sha256"]
            if not is_same and not row["provisional"]:
                self.warnings.append(
                    f"{printable(own.file_name)} has been served here with SHA-256 "
                    f"{own.first_sha256}, and stays so; the other site has {row['sha256']}"
                )
            brings_its_file = is_same and row["kept"] and not own.kept
            return item if brings_its_file else None
        if is_left_to_build(item):
            self.to_build.append(row)
        return item
