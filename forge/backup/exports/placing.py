"""Finds or registers the mirror that an export's entry goes into, and follows its renames."""

import time
from collections.abc import Container, Iterable, Iterator
from contextlib import contextmanager

from forge.backup.exports import local
from forge.backup.exports.manifest import Entry, describe_moment
from forge.backup.exports.source import Source
from forge.base.errors import InvalidInputError
from forge.base.locks import locked
from forge.base.text import fold
from forge.db import aliases as alias_rows
from forge.db import lookup, mirrors
from forge.db.engine import Connection
from forge.db.exports import kinds, receipts
from forge.mirror import aliases, registry
from forge.mirror.names import clean_name
from forge.records.addresses import split_address
from forge.records.exports import Receipt, Row, key_hash, unpacked
from forge.records.mirrors import SEES_ALL, Mirror, MirrorOptions
from forge.store.folder import Store

_PLAIN_OPTIONS = (
    "description",
    "freeze_tags",
    "pulls",
    "releases",
    "submodules",
    "lfs",
    "api",
    "api_url",
)
_WRONG_CLOCK = (
    "; that is in the future here, so if the other site's clock was wrong, "
    "export again with --since that export, or remove the mirror"
)


class NameStillHeldError(Exception):
    """Another mirror of the export has to go first, since it may free a name that is needed."""

    def __init__(self, source_id: str) -> None:
        self.source_id = source_id


def imported_before(connection: Connection, entry: Entry) -> Mirror | None:
    mirror_id = receipts.mirror_id_for(connection, entry.id)
    return lookup.by_id(connection, mirror_id, SEES_ALL) if mirror_id else None


def options_of(header: Row, *, is_private_here: bool = False) -> MirrorOptions:
    """An import never makes a mirror public."""
    return MirrorOptions(
        split_address(header["upstream"]),
        branches=tuple(header["branch_filter"]),
        tags=tuple(header["tag_filter"]),
        private=header["private"] or is_private_here,
        **{name: header[name] for name in _PLAIN_OPTIONS},
    )


@contextmanager
def holding_target(store: Store, source: Source, entry: Entry, header: Row) -> Iterator[Mirror]:
    """Under its lock. A new one is pending, and is erased if the block leaves it so."""
    name = header["name"]
    with store.db.reading() as connection:
        found = imported_before(connection, entry) or mirrors.find_by_any_name(connection, name)
        if not found and (other := local.hidden_by_name(connection, name, None)):
            raise InvalidInputError(f"its name is an address of the local mirror {other.name}")
    if found and not found.pending:
        with registry.holding(store, found.name) as mirror:
            with store.db.reading() as connection:
                _refuse_unless_it_may_replace(connection, source, entry, header, mirror)
            yield mirror
        return
    with locked(store.lock(name)):
        mirror = registry.create_pending(store, name, options_of(header), (), is_named=True)
        try:
            yield mirror
        finally:
            with store.db.reading() as connection:
                is_shown = lookup.by_id(connection, mirror.id, SEES_ALL) is not None
            if not is_shown:
                registry.erase(store, mirror)


def _refuse_unless_it_may_replace(
    connection: Connection, source: Source, entry: Entry, header: Row, mirror: Mirror
) -> None:
    receipt = receipts.of(connection, mirror.id)
    ours, theirs = mirror.options.upstream, split_address(header["upstream"])
    if ours.identity != theirs.identity:
        # Only the site that the mirror comes from may give it a new upstream.
        if not (receipt and receipt.source_id == entry.id):
            raise InvalidInputError(
                f"the mirror {mirror.name} here is of another upstream, {ours}; "
                "give it another name and drop the alias, or remove it"
            )
        # Of two mirrors of one upstream, the older answers at its address.
        other = local.at_place(connection, theirs.place, mirror.id)
        if other and theirs.place != ours.place:
            raise InvalidInputError(f"its new upstream is that of the local mirror {other.name}")
    if mirror.last_success_at and header["archive_name"] != mirror.archive_name:
        raise InvalidInputError(
            f"the archives of {mirror.name} here are named after {mirror.archive_name}, and the "
            f"export's after {header['archive_name']}, so their bytes would change; remove it first"
        )
    if receipt:
        refuse_if_older(source, receipt)
    elif (mirror.last_success_at or 0) > entry.synced_at:
        raise InvalidInputError(
            f"the mirror {mirror.name} here has been synced since the other site's was; "
            "sync and export again, or remove it"
        )


def refuse_if_older(source: Source, receipt: Receipt) -> None:
    if source.manifest.export.started_at_ms < receipt.exported_at_ms:
        moment = describe_moment(receipt.exported_at_ms)
        hint = _WRONG_CLOCK if receipt.exported_at_ms > 1000 * time.time() else ""
        raise InvalidInputError(
            f"this export is older than the one that it has had, of {moment}{hint}"
        )


def wait_for_names(store: Store, names: Iterable[str], not_begun: Container[str]) -> None:
    """Raises if one of the names is held by a mirror whose entry is among `not_begun`."""
    with store.db.reading() as connection:
        for name in names:
            holder = mirrors.find_by_any_name(connection, name)
            receipt = receipts.of(connection, holder.id) if holder else None
            if receipt and receipt.source_id in not_begun:
                raise NameStillHeldError(receipt.source_id)


def follow_rename(store: Store, mirror: Mirror, name: str) -> str | None:
    """Renames the mirror if the other site has, and returns a warning if it cannot."""
    with store.db.reading() as connection:
        receipt = receipts.of(connection, mirror.id)
    if not receipt or receipt.source_name == name:
        return None
    warning = None
    try:
        with store.db.reading() as connection:
            if other := local.hidden_by_name(connection, clean_name(name), mirror.id):
                raise InvalidInputError(f"that is an address of {other.name}")
        aliases.rename(store, mirror.id, clean_name(name), lambda: None)
    except InvalidInputError as error:
        warning = f"it keeps the name {mirror.name} here: {error}"
    # A rename leaves the old name as an alias, which the other site may have dropped since.
    is_alias = key_hash(kinds.ALIAS, [fold(receipt.source_name)]) in unpacked(receipt.inventory)
    with store.db.writing() as connection:
        if not is_alias:
            alias_rows.remove(connection, mirror.id, [receipt.source_name])
        receipts.amend(connection, mirror.id, source_name=name)
    return warning
