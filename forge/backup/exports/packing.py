"""Writes what is new of one mirror into an export: its items, its bundle and its kept files."""

import gzip
import hashlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import IO

import msgspec

from forge.backup.exports import manifest as manifests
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
_NEVER_EXPORTED = Entry(id="", name="", synced_at=0, digest="")
_PIECE_BYTES = 2**20


def source_id(mirror: Mirror) -> str:
    """A mirror's id in exports. It survives a rename, a new upstream, and a restore."""
    facts = f"{mirror.id} {mirror.created_at} {mirror.archive_name}"
    return hashlib.sha256(facts.encode()).hexdigest()[:16]


@dataclass
class _Contents:
    """All that a mirror has, whether or not it is new."""

    inventory: dict[bytes, bytes] = field(default_factory=dict)
    refs: dict[str, str] = field(default_factory=dict)
    file_names: dict[str, str] = field(default_factory=dict)  # by SHA-256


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
            if current.id != mirror.id or (current.options.private and not mirror.options.private):
                raise ForgeError("it was replaced or made private meanwhile")
            if self.store.destruction_plan(mirror.id).exists():
                raise ForgeError("a `forge forget` of it was cut off; run that again, or sync")
            try:
                with self.store.db.reading() as connection:
                    return self._write(connection, current, earlier or _NEVER_EXPORTED)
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
        items = reading.items(connection, mirror.id)
        for item in self.archives.added_to(items, connection, mirror, earlier.sent_files(), target):
            if item.kind == MIRROR:
                item.row[SHALLOW] = sorted(shallow.boundary(self.store.repository(mirror.id)))
            yield item

    def _write(self, connection: Connection, mirror: Mirror, earlier: Entry) -> Entry:
        synced = times.of(connection, mirror.id)._asdict()
        entry = Entry(source_id(mirror), mirror.name, digest="", **synced)
        with self.target.writing(entry.items_path) as file:
            items = self._items(connection, mirror, earlier, self.target)
            contents = self._write_items(items, earlier, file)
        entry.digest = exports.digest_of(contents.inventory)
        entry.tips = self._write_bundle(mirror, entry, contents.refs, earlier)
        entry.files = self._write_files(contents.file_names, earlier)
        if earlier.inventory or len(contents.inventory) > _MOST_ITEMS_UNLISTED:
            entry.inventory = exports.packed(contents.inventory)
        return entry

    def _write_items(self, items: Iterator[Item], earlier: Entry, file: IO[bytes]) -> _Contents:
        known, contents = exports.unpacked(earlier.inventory), _Contents()
        with gzip.GzipFile("", "wb", 6, file, mtime=0) as lines:
            for number, item in enumerate(items, start=1):
                key, line = key_of(item), line_of(item)
                if len(line) > manifests.MAX_LINE_BYTES or number > manifests.MAX_ITEMS:
                    raise ForgeError(f"a {item.kind} is past the limits on a mirror's rows")
                contents.inventory[key] = exports.short_hash(line)
                if item.kind == MIRROR or known.get(key) != contents.inventory[key]:
                    lines.write(line)
                    self.archives.note_sent(item)
                if ref := ref_of(item):
                    contents.refs[ref.name] = ref.tip
                if item.kind == FILE:
                    contents.file_names[item.row["sha256"]] = item.row["name"]
            unpacked_size = lines.tell()
        # Anyone can write comments that pack so well that the import would take them for a bomb.
        # Readers of gzip pass over trailing zeros.
        if unpacked_size > manifests.most_unpacked(file.tell()):
            file.write(bytes(unpacked_size // manifests.MAX_INFLATION + 1 - file.tell()))
        return contents

    def _write_bundle(
        self, mirror: Mirror, entry: Entry, refs: dict[str, str], earlier: Entry
    ) -> bytes:
        """Returns the entry's `tips`."""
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
        if shallow.boundary(path):  # its tips may yet gain history, so they never count as sent
            return b""
        return b"".join(sorted({bytes.fromhex(tip)[:TIP_BYTES] for tip in refs.values()}))

    def _write_files(self, names: dict[str, str], earlier: Entry) -> bytes:
        """`names` has a name for each SHA-256. Returns the entry's `files`."""
        sent = earlier.sent_files()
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
