"""Writes what is new of one mirror into an export: its items, its bundle and its kept files."""

import gzip
import hashlib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import msgspec

from forge.backup.exports.archives import CarriedArchives
from forge.backup.exports.manifest import TIP_BYTES, Entry, line_of
from forge.backup.exports.target import Target
from forge.base.errors import DamagedFileError, ForgeError, NotFoundError
from forge.db import generations
from forge.db.engine import Connection
from forge.db.exports import reading, times
from forge.db.exports.kinds import FILE, MIRROR, SHALLOW, key_of, ref_of
from forge.git import bundles, shallow
from forge.git.process import Limits
from forge.git.repository import open_repository
from forge.mirror import registry
from forge.records import exports
from forge.records.exports import HASH_BYTES, Item
from forge.records.mirrors import Mirror
from forge.records.refs import HEADS
from forge.store.folder import Store

# With so few, sending all of them after a change costs less than listing them in every manifest.
_MOST_ITEMS_UNLISTED = 64
_NOTHING = Entry("", "", 0, "")
_PIECE_BYTES = 2**20


def source_id(mirror: Mirror) -> str:
    """It survives a rename, a new upstream, and a restore from a backup."""
    facts = f"{mirror.id} {mirror.created_at} {mirror.archive_name}"
    return hashlib.sha256(facts.encode()).hexdigest()[:16]


@dataclass(frozen=True)
class Packer:
    store: Store
    target: Target
    archives: CarriedArchives

    def pack(self, mirror: Mirror, earlier: Entry | None) -> Entry:
        """Only a mirror that has changed is locked. Its syncs wait while it is written."""
        if earlier and (same := self._if_unchanged(mirror, earlier)):
            return same
        written = len(self.target.sums)
        with registry.holding(self.store, mirror.name) as current:
            if current.id != mirror.id or current.options.private > mirror.options.private:
                raise ForgeError("it was replaced or made private meanwhile")
            if self.store.destruction_plan(mirror.id).exists():
                raise ForgeError("a `forge forget` of it was cut off; run that again, or sync")
            try:
                with self.store.db.reading() as connection:
                    return self._write(connection, current, earlier or _NOTHING)
            except ForgeError:
                self.target.discard_after(written)
                raise

    def _if_unchanged(self, mirror: Mirror, earlier: Entry) -> Entry | None:
        with self.store.db.reading() as connection:
            if generations.current(connection, mirror.id) is None:
                raise NotFoundError("mirror", mirror.name)
            items = self._items(connection, mirror, earlier, None)
            inventory = {key_of(item): exports.short_hash(line_of(item)) for item in items}
            if exports.digest_of(inventory) != earlier.digest:
                return None
            return msgspec.structs.replace(earlier, **times.of(connection, mirror.id)._asdict())

    def _items(
        self, connection: Connection, mirror: Mirror, earlier: Entry, target: Target | None
    ) -> Iterator[Item]:
        sent = set(exports.pieces(earlier.files, HASH_BYTES))
        items = reading.items(connection, mirror.id)
        for item in self.archives.added_to(items, connection, mirror, sent, target):
            if item.kind == MIRROR:
                item.row[SHALLOW] = sorted(shallow.boundary(self.store.repository(mirror.id)))
            yield item

    def _write(self, connection: Connection, mirror: Mirror, earlier: Entry) -> Entry:
        entry = Entry(source_id(mirror), mirror.name, 0, "")
        known, inventory = exports.unpacked(earlier.inventory), {}
        refs: dict[str, str] = {}
        files: dict[str, str] = {}
        with (
            self.target.writing(entry.items_path) as file,
            gzip.GzipFile("", "wb", 6, file, mtime=0) as lines,
        ):
            for item in self._items(connection, mirror, earlier, self.target):
                key, line = key_of(item), line_of(item)
                inventory[key] = exports.short_hash(line)
                if item.kind == MIRROR or known.get(key) != inventory[key]:
                    lines.write(line)
                    self.archives.note_sent(item)
                refs.update(filter(None, [ref_of(item)]))
                if item.kind == FILE:
                    files[item.row["sha256"]] = item.row["name"]
        is_listed = bool(known) or len(inventory) > _MOST_ITEMS_UNLISTED
        return msgspec.structs.replace(
            entry,
            digest=exports.digest_of(inventory),
            tips=self._write_bundle(mirror, entry, refs, earlier),
            files=self._write_files(files, earlier),
            inventory=exports.packed(inventory) if is_listed else b"",
            **times.of(connection, mirror.id)._asdict(),
        )

    def _write_bundle(
        self, mirror: Mirror, entry: Entry, refs: dict[str, str], earlier: Entry
    ) -> bytes:
        path = self.store.repository(mirror.id)
        with open_repository(path) as repository:
            starts = exports.pieces(earlier.tips, TIP_BYTES)
            known = set(filter(None, (repository.only_object(each.hex()) for each in starts)))
        new = {ref: tip for ref, tip in refs.items() if tip not in known}
        if head := new.get(f"{HEADS}{mirror.default_branch}"):
            new["HEAD"] = head  # so that git can clone it
        if new:
            with self.target.writing(entry.bundle_path) as file:
                limits = Limits(self.store.settings.sync_timeout)
                bundles.write_bundle(path, new, known, file, limits)
        # A shallow repository's tips may yet gain history, so they never count as sent.
        tips = () if shallow.boundary(path) else refs.values()
        return b"".join(sorted({bytes.fromhex(tip)[:TIP_BYTES] for tip in tips}))

    def _write_files(self, names: dict[str, str], earlier: Entry) -> bytes:
        """`names` has a name for each SHA-256."""
        sent = set(exports.pieces(earlier.files, HASH_BYTES))
        starts = {sha256: bytes.fromhex(sha256)[:HASH_BYTES] for sha256 in names}
        for sha256, start in starts.items():
            if start not in sent:
                self.target.add_file(sha256, self._content(sha256), names[sha256])
        return b"".join(sorted(starts.values()))

    def _content(self, sha256: str) -> Iterator[bytes]:
        path = self.store.files.path(sha256)
        if not path.is_file():
            raise DamagedFileError(path)
        with path.open("rb") as file:
            yield from iter(partial(file.read, _PIECE_BYTES), b"")
