"""Takes over an archive that was built ahead, when the first request for it comes."""

from forge.archives.spec import Archive
from forge.base.content import Content
from forge.cache.folder import Key
from forge.db import checksums
from forge.records.checksums import Checksum
from forge.records.mirrors import Mirror
from forge.store.building import require_served
from forge.store.folder import Store


def promote(store: Store, mirror: Mirror, archive: Archive, ahead_key: Key) -> None:
    """Records the checksum that its build worked out, as a build for this request would have."""
    if not (content := store.cache.find(ahead_key, is_use=False)):
        return
    with content:
        record = _record(store, mirror, archive, content)
    if record.sha256 == content.sha256 and not record.provisional:
        store.cache.promote(ahead_key)
    else:  # another machine has served other bytes, and only a build may report that
        store.cache.discard(ahead_key)


def _record(store: Store, mirror: Mirror, archive: Archive, content: Content) -> Checksum:
    assert content.sha256
    with store.db.writing() as connection:
        require_served(store, connection, mirror, [archive.commit_id])
        if earlier := checksums.find(connection, mirror.id, archive.key):
            return earlier
        built = archive.new_checksum(content.sha256, content.size)
        return checksums.record(connection, mirror.id, built)
