"""Archives that cannot be built again, and so are among the kept files."""

from forge.archives.spec import Archive
from forge.base import disk
from forge.base.content import Content
from forge.db import checksums, kept_files
from forge.records.checksums import ARCHIVE, Checksum
from forge.store import keeping
from forge.store.folder import Store


def as_substituted(content: Content | None) -> Content | None:
    """Marks a kept archive as one with export-subst, since no other kind is ever kept."""
    if content:
        content.substitutes = True
    return content


def reinstated(store: Store, mirror_id: int, record: Checksum) -> Checksum:
    """If a backup has brought back the bytes that were first served, they count again."""
    if not record.changed:
        return record
    if not (status := disk.status_of(store.files.path(record.first_sha256))):
        return record
    first = record._replace(sha256=record.first_sha256, size=status.st_size, kept=True)
    if not keeping.is_whole(store, first.sha256):
        return record
    with store.db.writing() as connection:
        if not checksums.find(connection, mirror_id, record.key):  # it has just been forgotten
            return record
        # An export can record any checksum, which must not open another mirror's file.
        is_ours = kept_files.holders_of(connection, mirror_id, first.sha256)
        if not is_ours and kept_files.known_among(connection, [first.sha256]):
            return record
        kept_files.hold(connection, mirror_id, first.holding)
        return checksums.record(connection, mirror_id, first)


def reinstate_all(store: Store, mirror_id: int) -> None:
    with store.db.reading() as connection:
        records = checksums.changed(connection, mirror_id)
    for record in records:
        reinstated(store, mirror_id, record)


def accept_changes(store: Store, mirror_id: int) -> None:
    """Accepts the new checksums of rebuilt archives, and stops looking for their lost files."""
    with store.db.writing() as connection:
        for record in checksums.changed(connection, mirror_id):
            for holding in kept_files.held_by(connection, mirror_id, record.holding.holder):
                if holding != record.holding and not store.files.path(holding.sha256).exists():
                    kept_files.release_one(connection, mirror_id, holding)
        checksums.accept_changes(connection, mirror_id)
    keeping.sweep(store, mirror_id)


def has_room(store: Store, archive: Archive, size: int) -> bool:
    # Tags are few. Commits and paths are not, and a crawler could fill the disk with them.
    if archive.kind == "tag" and not archive.path:
        return True
    # Branches get only half, so that a busy one leaves room for the commits that people pin.
    room = store.settings.kept_archives_size // (2 if archive.kind == "branch" else 1)
    with store.db.reading() as connection:
        return kept_files.bytes_held(connection, ARCHIVE) + size <= room
