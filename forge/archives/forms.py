"""Works out the forms in which people download a mirror's tags.

A form is a shape, a naming and a format: a position in `editions.tag_addresses`. The first download
of an archive records its checksum under a key that covers all three, so nothing else is recorded.
"""

import time
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace

from forge.archives import editions
from forge.archives.addresses import archive_for
from forge.archives.spec import Archive
from forge.db import new_tags
from forge.db.engine import Connection
from forge.records.mirrors import Mirror
from forge.store.revisions import Revision

MOST_FORMS = 3
MOST_DOWNLOADS = 50
MOST_DAYS = 365

_MOST_TAGS = 2000  # any number of tags can point at one commit


def downloads(connection: Connection, mirror: Mirror) -> dict[str, str]:
    """The recent downloads from which the forms are worked out: each archive's key and commit."""
    since = int(time.time()) - MOST_DAYS * 86400
    return new_tags.downloads(connection, mirror.id, since, MOST_DOWNLOADS)


def asked_for(connection: Connection, mirror: Mirror) -> list[int]:
    """The forms of those downloads: the most frequent first, and among equals the latest."""
    downloaded = downloads(connection, mirror)
    tags = new_tags.at_commits(connection, mirror.id, set(downloaded.values()), _MOST_TAGS)
    forms: dict[str, set[int]] = {key: set() for key in downloaded}
    for name, commit_id, tag_id in tags:
        tag = Revision(name, "tag", commit_id, tag_id)
        for form, archive in enumerate(_every_form(mirror, tag)):
            if (key := replace(archive, with_lfs=False).key) in forms:
                forms[key].add(form)
    counts = Counter(form for found in forms.values() for form in sorted(found))
    return [form for form, _ in counts.most_common()]


def archives_in(mirror: Mirror, tag: Revision, forms: Iterable[int]) -> list[Archive]:
    """A tag's archives in the first few of those forms. Two forms can give the same archive."""
    every = list(_every_form(mirror, tag))
    distinct = {every[form].key: every[form] for form in forms}
    return list(distinct.values())[:MOST_FORMS]


def _every_form(mirror: Mirror, tag: Revision) -> Iterator[Archive]:
    for address in editions.tag_addresses(mirror, tag.name):
        yield archive_for(mirror, address, editions.split_at(address, tag.name).meaning(tag))
