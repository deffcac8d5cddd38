"""Imports an export, a mirror at a time.

Objects and files come first, and nothing shows them. One transaction then writes every row, and
`mirror/imported.py` makes the repository follow. So a kill at any step leaves the mirror as it
was, or else with work that is due.
"""

import time
from collections import deque
from collections.abc import Callable, Container, Iterator
from contextlib import suppress
from dataclasses import dataclass, field

from forge.backup.exports import placing
from forge.backup.exports.content import bring_content
from forge.backup.exports.create import is_latest_export_of
from forge.backup.exports.manifest import Entry
from forge.backup.exports.merging import Merger
from forge.backup.exports.source import Source
from forge.backup.exports.survey import GapError, News, read_header, survey
from forge.base.errors import ForgeError, InvalidInputError, NotFoundError, SyncError
from forge.base.locks import locked
from forge.db import forgotten, lookup, mirrors, pins
from forge.db.engine import Connection, StorageError
from forge.db.exports import kinds, reading, receipts, times, writing
from forge.git.transport import Login
from forge.mirror import imported, index, logins, refset, registry
from forge.mirror.index import BareBranch, BareTag
from forge.mirror.progress import as_sync_error
from forge.mirror.refset import Served
from forge.mirror.submodules import timetable as submodule_work
from forge.mirror.sync import sync_locked
from forge.records import exports
from forge.records.exports import Inventory, Receipt, Row
from forge.records.mirrors import SEES_ALL, Mirror
from forge.records.refs import Branch, Drift, Tag
from forge.store import keeping
from forge.store.folder import Store

_COPIED_COLUMNS = ("archive_name", "true_name", "upstream_id", "host_kind", "web_url", "warning")
_TAKEN_OVER = "it now follows exports, and not its upstream; `forge edit --upstream` undoes that"


@dataclass
class Imported:
    mirror: Mirror
    has_changed: bool = False
    warnings: list[str] = field(default_factory=list)
    to_build: list[Row] = field(default_factory=list)  # the new records of archives with no file
    destroyed: set[str] = field(default_factory=set)  # what the other site has forgotten
    unpinned: list[str] = field(default_factory=list)  # the URLs whose pins have ended


def import_export(
    store: Store, source: Source, report: Callable[[str], None]
) -> Iterator[tuple[str, Imported | SyncError]]:
    """Gives each mirror's name and outcome. One mirror's failure does not stop the others."""
    if is_latest_export_of(store, source.manifest):
        raise InvalidInputError(
            f"{source.folder} was exported from {store.settings.data_dir}, whose mirrors would "
            "stop syncing; import it on the other site, or with another --data-dir"
        )
    with locked(store.settings.data_dir / "locks" / "import"):
        registry.clear_abandoned(store)
        yield from _import_each(store, source, report)


def _import_each(
    store: Store, source: Source, report: Callable[[str], None]
) -> Iterator[tuple[str, Imported | SyncError]]:
    with store.db.reading() as connection:
        known = receipts.source_ids(connection)
    entries = source.manifest.mirrors
    # Known mirrors go first, since their renames may free the names that new ones need.
    waiting = deque(sorted(entries, key=lambda entry: entry.id not in known))
    not_begun = {entry.id: entry for entry in entries}
    while waiting:
        entry = waiting.popleft()
        not_begun.pop(entry.id, None)
        report(f"Importing {entry.name} ({len(entries) - len(waiting):,} of {len(entries):,})")
        outcome: Imported | SyncError
        try:
            outcome = _Import(store, source, entry, not_begun).run()
        except placing.NameStillHeldError as held:
            waiting.remove(holder := not_begun[held.source_id])
            waiting.extendleft((entry, holder))
            continue
        except Exception as error:
            outcome = as_sync_error(error)
        yield entry.name, outcome


class _Import:
    def __init__(
        self, store: Store, source: Source, entry: Entry, not_begun: Container[str]
    ) -> None:
        self._store, self._source, self._entry, self._not_begun = store, source, entry, not_begun
        self._exported_at_ms = source.manifest.export.started_at_ms

    def run(self) -> Imported:
        store, entry = self._store, self._entry
        with store.db.reading() as connection:
            mirror = placing.imported_before(connection, entry)
            receipt = receipts.of(connection, mirror.id) if mirror else None
        # Not refused even if older, as when a gap is filled after the export that showed it.
        if mirror and receipt and receipt.digest == entry.digest:
            self._note_nothing_new(mirror, receipt)
            outcome = Imported(mirror)
        else:
            if receipt:
                placing.refuse_if_older(self._source, receipt)
            if not self._source.has(entry.items_path):
                raise GapError(self._source, "it has changed" if mirror else "it is not here yet")
            outcome = self._apply(read_header(self._source, entry))
        if warning := placing.follow_rename(store, outcome.mirror, entry.name):
            outcome.warnings.append(warning)
        with store.db.reading() as connection:
            if not (current := lookup.by_id(connection, outcome.mirror.id, SEES_ALL)):
                raise NotFoundError("mirror", outcome.mirror.name)
        outcome.mirror = current
        return outcome

    def _note_nothing_new(self, mirror: Mirror, receipt: Receipt) -> None:
        if receipt.exported_at_ms < self._exported_at_ms:
            with self._store.db.writing() as connection:
                receipts.amend(connection, mirror.id, exported_at_ms=self._exported_at_ms)
                self._record_times(connection, mirror)
        if mirror.next_sync_at <= time.time() or mirror.last_error:  # an import was cut off
            with registry.holding(self._store, mirror.name) as current:
                self._settle(current)

    def _record_times(self, connection: Connection, mirror: Mirror) -> None:
        entry = self._entry
        given = times.Times(entry.synced_at, entry.pulls_at, entry.releases_at)
        times.record(connection, mirror.id, given, int(time.time()))

    def _apply(self, header: Row) -> Imported:
        store = self._store
        with placing.holding_target(store, self._source, self._entry, header) as mirror:
            pinned = self._pinned_urls(mirror)
            try:
                merger = self._replace_content(mirror, header)
            except Exception:
                with suppress(OSError, StorageError):  # the first failure is the one to tell
                    keeping.sweep(store, mirror.id)
                raise
            logins.save_typed_login(store, mirror.id, mirror.options.upstream, Login())
            if mirror.pending:  # its refs come first, or a clone could find it empty
                imported.publish_rows(store, self._as_stored(mirror))
                with store.db.writing() as connection:
                    mirrors.set_pending(connection, mirror.id, False)
                    submodule_work.note_arrival(connection, mirror)
            has_forgotten = merger.news.has_forgotten
            destroyed = imported.forgotten_but_held(store, mirror) if has_forgotten else set()
            self._settle(self._as_stored(mirror))
            if destroyed:
                destroyed -= imported.forgotten_but_held(store, mirror)
            unpinned = sorted(pinned - self._pinned_urls(mirror))
        if not (mirror.pending or mirror.is_imported):
            merger.warnings.append(_TAKEN_OVER)
        return Imported(mirror, True, merger.warnings, merger.to_build, destroyed, unpinned)

    def _pinned_urls(self, mirror: Mirror) -> set[str]:
        with self._store.db.reading() as connection:
            return {pin.url for pin in pins.every(connection, mirror.id)}

    def _settle(self, mirror: Mirror) -> None:
        """An imported mirror's sync only makes its repository follow its rows."""
        try:
            sync_locked(self._store, mirror, lambda _: None)
        except SyncError as error:
            cure = "its rows are in, and cron or the next import will finish it"
            raise SyncError(error.cause, f"{error}; {cure}") from None

    def _as_stored(self, mirror: Mirror) -> Mirror:
        with self._store.db.reading() as connection:
            return mirrors.find(connection, mirror.name) or mirror

    def _replace_content(self, mirror: Mirror, header: Row) -> Merger:
        store, source, entry = self._store, self._source, self._entry
        with store.db.reading() as connection:
            receipt = receipts.of(connection, mirror.id)
        if receipt and receipt.source_id != entry.id:  # another site's, or a removed mirror's
            receipt = None
        had = exports.unpacked(receipt.inventory) if receipt else {}
        news, served = survey(source, entry, header, had), refset.read_served(store, mirror.id)
        placing.wait_for_names(store, [entry.name, *news.aliases], self._not_begun)
        if not receipt:
            self._refuse_to_lose_assets(mirror, news)
        bring_content(store, source, entry, mirror, news, served.tips)
        update = self._index(mirror, news, served)
        with store.db.writing() as connection:
            if not receipt:
                writing.clear_for_takeover(connection, mirror.id)
            _write_header(connection, mirror, header)
            index.write_rows(connection, mirror, served, update)
            merger = Merger(connection, mirror, news, had)
            merger.merge(item for item, _ in source.items(entry))
            self._require_files(connection, mirror, news)
            self._write_receipt(connection, mirror, news.inventory, receipt)
        return merger

    def _refuse_to_lose_assets(self, mirror: Mirror, news: News) -> None:
        with self._store.db.reading() as connection:
            for row in reading.rows_of(connection, mirror.id, kinds.ASSET):
                if row["sha256"] and (row["tag"], row["sha256"]) not in news.assets:
                    raise InvalidInputError(
                        f"the mirror {mirror.name} here holds {row['tag']}/{row['name']}, which "
                        "the export lacks; fetch that on the other site first, or remove the mirror"
                    )

    def _index(self, mirror: Mirror, news: News, served: Served) -> index.Update:
        """The rows of the served refs that the export still lists, and of its new ones."""
        heads = {
            name: BareBranch.of(branch)
            for name, branch in served.branches.items()
            if news.lists(kinds.BRANCH, name)
        }
        tags = {
            name: BareTag.of(tag)
            for name, tag in served.tags.items()
            if news.lists(kinds.TAG, name)
        }
        for kind, row, _ in news.refs:
            if kind == kinds.BRANCH:
                heads[row["name"]] = BareBranch(row["commit_id"], row["has_earlier_tips"])
            else:
                drift = Drift(row["drifted_to"], row["drifted_at"]) if row["drifted_at"] else None
                tags[row["name"]] = BareTag(row["object_id"], row["moved_at"], drift)
        known: list[Branch | Tag] = [*served.branches.values(), *served.tags.values()]
        default_branch = news.header["default_branch"]
        return index.describe(self._store, mirror, default_branch, heads, tags, known)

    def _require_files(self, connection: Connection, mirror: Mirror, news: News) -> None:
        if sha256 := writing.file_not_held(connection, mirror.id):
            raise GapError(self._source, f"the file with SHA-256 {sha256} is missing")
        # Another mirror may have let go of an equal file since it was copied.
        if not all(self._store.files.path(row["sha256"]).exists() for row in news.files):
            raise ForgeError("one of its kept files is missing here; run `forge doctor`, and retry")

    def _write_receipt(
        self, connection: Connection, mirror: Mirror, inventory: Inventory, earlier: Receipt | None
    ) -> None:
        self._record_times(connection, mirror)
        receipt = Receipt(
            source_id=self._entry.id,
            source_name=earlier.source_name if earlier else self._entry.name,
            exported_at_ms=self._exported_at_ms,
            digest=self._entry.digest,
            inventory=exports.packed(inventory),
            may_hold_forgotten=forgotten.has_any(connection, mirror.id),
        )
        receipts.save(connection, mirror.id, receipt)


def _write_header(connection: Connection, mirror: Mirror, header: Row) -> None:
    options = placing.options_of(header, is_private_here=mirror.options.private)
    mirrors.set_options(connection, mirror, options)
    mirrors.set_upstream_description(connection, mirror.id, header["upstream_description"])
    copied = {name: header[name] for name in _COPIED_COLUMNS}
    mirrors.set_columns(
        connection, mirror.id, awaits_true_name=False, last_demand_at=None, **copied
    )
    mirrors.request_sync(connection, mirror.id, int(time.time()))
