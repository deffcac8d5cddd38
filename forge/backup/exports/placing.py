"""Finds or registers the mirror that an export's entry goes into."""

from collections.abc import Iterator
from contextlib import contextmanager

from forge.backup.exports.manifest import Entry, describe_moment
from forge.backup.exports.merging import local_mirror_at
from forge.backup.exports.source import Source
from forge.base.errors import InvalidInputError
from forge.base.locks import locked
from forge.db import lookup, mirrors
from forge.db.engine import Connection
from forge.db.exports import receipts
from forge.mirror import registry
from forge.records.addresses import split_address
from forge.records.exports import Receipt, Row
from forge.records.mirrors import SEES_ALL, Mirror, MirrorOptions
from forge.store.folder import Store


def imported_before(connection: Connection, entry: Entry) -> Mirror | None:
    mirror_id = receipts.mirror_id_for(connection, entry.id)
    return lookup.by_id(connection, mirror_id, SEES_ALL) if mirror_id else None


def options_of(header: Row, *, is_private_here: bool = False) -> MirrorOptions:
    """An import never makes a mirror public."""
    names = (
        "description",
        "freeze_tags",
        "pulls",
        "releases",
        "submodules",
        "lfs",
        "api",
        "api_url",
    )
    return MirrorOptions(
        split_address(header["upstream"]),
        branches=tuple(header["branch_filter"]),
        tags=tuple(header["tag_filter"]),
        private=header["private"] or is_private_here,
        **{name: header[name] for name in names},
    )


@contextmanager
def holding_target(store: Store, source: Source, entry: Entry, header: Row) -> Iterator[Mirror]:
    """Under its lock. A new one is pending, and is erased if the block raises."""
    name = header["name"]
    with store.db.reading() as connection:
        found = imported_before(connection, entry) or mirrors.find_by_any_name(connection, name)
        if not found and (local := local_mirror_at(connection, name, None)):
            raise InvalidInputError(f"its name is an address of the local mirror {local.name}")
    if found and not found.pending:
        with registry.holding(store, found.name) as mirror:
            _refuse_unless_it_may_replace(store, source, entry, header, mirror)
            yield mirror
        return
    with locked(store.lock(name)):
        mirror = registry.create_pending(store, name, options_of(header), (), is_named=True)
        try:
            yield mirror
        except BaseException:
            registry.erase(store, mirror)
            raise


def _refuse_unless_it_may_replace(
    store: Store, source: Source, entry: Entry, header: Row, mirror: Mirror
) -> None:
    with store.db.reading() as connection:
        receipt = receipts.of(connection, mirror.id)
    upstream = mirror.options.upstream
    is_same = upstream.identity == split_address(header["upstream"]).identity
    # The other site may give a mirror a new upstream. Only its own chain of exports can say so.
    is_continued = receipt and receipt.source_id == entry.id and source.manifest.since
    if not (is_same or is_continued):
        raise InvalidInputError(
            f"the mirror {mirror.name} here is of another upstream, {upstream}; "
            "give it another name and drop the alias, or remove it"
        )
    if mirror.last_success_at and header["archive_name"] != mirror.archive_name:
        raise InvalidInputError(
            f"the archives of {mirror.name} here are named after {mirror.archive_name}, and the "
            f"export's after {header['archive_name']}, so their bytes would change; remove it first"
        )
    if receipt:
        refuse_if_older(source, receipt)
    elif (mirror.last_success_at or 0) > entry.synced_at:
        raise InvalidInputError(f"the mirror {mirror.name} here has been synced since")


def refuse_if_older(source: Source, receipt: Receipt) -> None:
    if source.manifest.export.started_at_ms < receipt.exported_at_ms:
        moment = describe_moment(receipt.exported_at_ms)
        raise InvalidInputError(f"this export is older than the one that it has had, of {moment}")
