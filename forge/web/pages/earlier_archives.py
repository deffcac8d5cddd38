"""Links to the archives that a tag's addresses once gave, for its page and for its 404."""

from functools import partial
from typing import NamedTuple

from forge.archives import editions
from forge.archives.addresses import ArchiveAddress, Style
from forge.archives.formats import Format
from forge.archives.spec import Archive
from forge.records.checksums import Checksum
from forge.records.mirrors import Mirror
from forge.web.site import site
from forge.web.urls import Links, encode, query_string

_MOST_TIPS = 21


class EarlierArchive(NamedTuple):
    archive: Archive
    checksum: Checksum
    url: str


def earlier_archives(mirror: Mirror, tag: str) -> list[EarlierArchive]:
    as_built = partial(site().archives.as_built, mirror)
    found = editions.superseded(site().store, mirror, tag, _MOST_TIPS, as_built)
    return [
        EarlierArchive(archive, record, _url(Links(mirror), address, record.sha256))
        for address, (archive, record) in found
    ]


def _url(links: Links, address: ArchiveAddress, sha256: str) -> str:
    ref = encode(address.ref_and_name)
    if address.style is Style.GITHUB_LEGACY:
        path = f"{'zipball' if address.format is Format.ZIP else 'tarball'}/{ref}"
    else:
        path = f"{'-/' if address.style is Style.GITLAB else ''}archive/{ref}.{address.format}"
    return f"{links.home}/{path}{query_string({'ref_type': address.ref_type, 'sha256': sha256})}"
