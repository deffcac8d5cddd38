"""What a request for an archive says about submodules and Git LFS, and what that takes."""

from dataclasses import replace

from flask import request
from flask_babel import gettext
from werkzeug.exceptions import BadRequest

from forge.archives.addresses import ArchiveAddress
from forge.archives.service import Order
from forge.archives.spec import Archive
from forge.config import values
from forge.records.mirrors import Mirror
from forge.web.access import visitor_token
from forge.web.site import site
from forge.web.transfers import lfs_wishes
from forge.web.transfers.checksums import CHECKSUM_SUFFIX
from forge.web.urls import Argument

SUBMODULES, LFS_CONTENT = "submodules", "include_lfs_blobs"


def with_arguments(address: ArchiveAddress) -> ArchiveAddress:
    with_submodules, with_lfs = _switch(SUBMODULES), _switch(LFS_CONTENT)
    return replace(address, with_submodules=bool(with_submodules), with_lfs=with_lfs)


def asks_for_checksum() -> bool:
    """Whoever adds .sha256 to an address with a query adds it to the last argument."""
    typed = (request.args.get(name, "") for name in (SUBMODULES, LFS_CONTENT))
    return any(each.endswith(CHECKSUM_SUFFIX) for each in typed)


def _switch(name: str) -> bool | None:
    if name not in request.args:
        return None
    try:
        return values.switch(request.args[name].removesuffix(CHECKSUM_SUFFIX) or True)
    except ValueError:
        raise BadRequest(gettext("“%(name)s” must be true or false.", name=name)) from None


def arguments_for(order: Order) -> dict[str, Argument]:
    """The query arguments that give the same files at one of GitLab's addresses."""
    archive = order.archive
    keeps_pointers = order.mirror.options.lfs and not archive.with_lfs
    return {
        SUBMODULES: int(archive.with_submodules),
        LFS_CONTENT: "false" if keeps_pointers else None,
    }


def order_for(mirror: Mirror, archive: Archive) -> Order:
    # Once a token is looked at, no proxy may keep the answer. Only submodules need that.
    token = visitor_token() if archive.with_submodules else None
    return site().archives.order(mirror, archive, token)


def obtain_lfs_content(order: Order) -> None:
    """Has the archive's Git LFS objects fetched. The build reports any that is still missing."""
    if not order.parts:
        return
    for part in order.parts.with_inner():
        if part.lfs_files:
            lfs_wishes.obtain(part.mirror, set(part.lfs_files.values()))
