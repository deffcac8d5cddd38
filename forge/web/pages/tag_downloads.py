"""The links to a tag's archives with their checksums, for its page and for its release."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from urllib.parse import unquote

from forge.archives.addresses import tag_archive
from forge.archives.formats import Format
from forge.archives.spec import Archive, Shape
from forge.db import checksums, pins
from forge.db.engine import Connection
from forge.records.checksums import Checksum
from forge.records.mirrors import Mirror
from forge.records.refs import Tag
from forge.store.revisions import Revision
from forge.web.routing import MIRROR
from forge.web.site import site
from forge.web.transfers import pinned
from forge.web.urls import LINKED_COMMIT, Links, add_query


@dataclass(frozen=True)
class Download:
    archive: Archive
    url: str  # for recipes
    checksum: Checksum | None
    is_pinned: bool = False
    is_pinned_to_other_commit: bool = False  # than the tag's, as after the tag moved

    @property
    def id(self) -> str:
        return f"{self.archive.shape.value.lower()}-{self.archive.format}"

    @property
    def link(self) -> str:
        """The address for a click, which gives the bytes of `checksum`."""
        return self.url if self.is_pinned else self.link_to_commit

    @property
    def link_to_commit(self) -> str:
        """Naming the tag's commit lets the download start before its build ends."""
        return add_query(self.url, f"{LINKED_COMMIT}={self.archive.commit_id}")


def tag_downloads(
    mirror: Mirror, tag: Tag, kinds: Iterable[tuple[Shape, Format]]
) -> list[Download]:
    if tag.commit is None:
        return []
    links, revision = Links(mirror), Revision(tag.name, "tag", tag.commit.id)
    asked = (tag_archive(mirror, revision, each, shape) for shape, each in kinds)
    archives = [site().archives.as_built(mirror, each) for each in asked]
    with site().store.db.reading() as connection:
        recorded = checksums.by_key(connection, mirror.id, [archive.key for archive in archives])
        downloads = [Download(each, _url(links, each), recorded.get(each.key)) for each in archives]
        if mirror.has_pins:
            return [_as_pinned(connection, mirror, each) for each in downloads]
    return downloads


def _url(links: Links, archive: Archive) -> str:
    if archive.shape is Shape.GITHUB:
        return links.github_tag_archive(archive.ref, archive.format)
    return links.archive(archive.ref, archive.format, "tags")


def _as_pinned(connection: Connection, mirror: Mirror, download: Download) -> Download:
    """A pinned address may give other bytes than the tag has today, so its own checksum shows."""
    path, _, query = download.url.removeprefix(Links(mirror).home).partition("?")
    key = pinned.key_of(MIRROR + unquote(path, errors="surrogateescape"), query)
    if not (pin := pins.find(connection, mirror.id, key)):
        return download
    stem = pin.file_name.removesuffix(f".{download.archive.format}")
    checksum = Checksum("", "", pin.file_name, pin.sha256, pin.pinned_at, pin.sha256, pin.size)
    return Download(
        replace(download.archive, stem=stem),
        download.url,
        checksum,
        is_pinned=True,
        is_pinned_to_other_commit=download.archive.commit_id not in pin.commit_ids,
    )
