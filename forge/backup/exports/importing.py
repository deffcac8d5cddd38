"""Imports an export, a mirror at a time.

Objects and files come first, and nothing shows them. One transaction then writes every row, and
`mirror/imported.py` makes the repository follow. So a kill at any step leaves the mirror as it
was, or else with work that is due.
"""

import time
from collections.abc import Callable, Iterator
from typing import NamedTuple

from forge.backup.exports import placing
from forge.backup.exports.content import bring_content
from forge.backup.exports.doubts import Doubts
from forge.backup.exports.manifest import Entry
from forge.backup.exports.merging import Merger, local_mirror_at
from forge.backup.exports.source import Source
from forge.backup.exports.survey import GapError, News, read_header, survey
from forge.base.errors import ForgeError, InvalidInputError
from forge.base.locks import locked
from forge.db import forgotten, mirrors
from forge.db.engine import Connection, UnavailableError
from forge.db.exports import kinds, reading, receipts, times, writing
from forge.git.transport import Login
from forge.mirror import aliases, imported, index, logins, refset, registry
from forge.mirror.index import BareBranch, BareTag
from forge.mirror.names import clean_name
from forge.mirror.progress import as_sync_error
from forge.mirror.refset import Served
from forge.mirror.submodules import timetable as submodule_work
from forge.mirror.sync import sync_locked
from forge.records import exports
from forge.records.exports import Inventory, Receipt, Row
from forge.records.mirrors import Mirror
from forge.records.refs import Branch, Drift, Tag
from forge.store import keeping
from forge.store.folder import Store

_TOLD_BY_UPSTREAM = ("archive_name", "true_name", "upstream_id", "host_kind", "web_url", "warning")


class Imported(NamedTuple):
    name: str
    mirror: Mirror | None  # None if it failed
    has_changed: bool
    notes: list[str]  # warnings, or the failure


def import_export(
    store: Store, source: Source, report: Callable[[str], None]
) -> Iterator[Imported]:
    """One mirror's failure does not stop the others."""
    entries, doubts = source.manifest.mirrors, Doubts(store, source.manifest)
    with locked(store.settings.data_dir / "locks" / "import"):
        registry.clear_abandoned(store)
        for number, entry in enumerate(entries, start=1):
            report(f"Importing {entry.name} ({number:,} of {len(entries):,})")
            try:
                yield _Import(store, source, entry, doubts).run()
            except UnavailableError:
                raise
            except Exception as error:
                yield Imported(entry.name, None, False, [str(as_sync_error(error))])


class _Import:
    def __init__(self, store: Store, source: Source, entry: Entry, doubts: Doubts) -> None:
        self._store, self._source, self._entry, self._doubts = store, source, entry, doubts
        self._exported_at_ms = source.manifest.export.started_at_ms
        self._warnings: list[str] = []

    def run(self) -> Imported:
        store, entry = self._store, self._entry
        with store.db.reading() as connection:
            mirror = placing.imported_before(connection, entry)
            receipt = receipts.of(connection, mirror.id) if mirror else None
        if receipt:
            placing.refuse_if_older(self._source, receipt)
        if mirror and receipt and receipt.digest == entry.digest:
            self._note_nothing_new(mirror, receipt)
        elif self._source.has(entry.items_path):
            mirror = self._apply(read_header(self._source, entry))
        else:
            raise GapError(self._source, "it has changed" if mirror else "it is not here yet")
        has_changed = not (receipt and receipt.digest == entry.digest)
        return Imported(entry.name, self._follow_rename(mirror), has_changed, self._warnings)

    def _note_nothing_new(self, mirror: Mirror, receipt: Receipt) -> None:
        if receipt.exported_at_ms != self._exported_at_ms:
            with self._store.db.writing() as connection:
                receipts.amend(connection, mirror.id, exported_at_ms=self._exported_at_ms)
                self._record_times(connection, mirror)
        if mirror.next_sync_at <= time.time() or mirror.last_error:  # an import was cut off
            with registry.holding(self._store, mirror.name) as current:
                sync_locked(self._store, current, lambda _: None)

    def _record_times(self, connection: Connection, mirror: Mirror) -> None:
        entry = self._entry
        given = times.Times(entry.synced_at, entry.pulls_at, entry.releases_at)
        times.record(connection, mirror.id, given, int(time.time()))

    def _apply(self, header: Row) -> Mirror:
        store = self._store
        with placing.holding_target(store, self._source, self._entry, header) as mirror:
            try:
                self._replace_content(mirror, header)
            except ForgeError:
                keeping.sweep(store, mirror.id)
                raise
            logins.save_typed_login(store, mirror.id, mirror.options.upstream, Login())
            if mirror.pending:  # its refs come first, or a clone could find it empty
                imported.publish_rows(store, self._as_stored(mirror))
                with store.db.writing() as connection:
                    mirrors.set_pending(connection, mirror.id, False)
                    submodule_work.note_arrival(connection, mirror)
            sync_locked(store, self._as_stored(mirror), lambda _: None)
        return mirror

    def _as_stored(self, mirror: Mirror) -> Mirror:
        with self._store.db.reading() as connection:
            return mirrors.find(connection, mirror.name) or mirror

    def _replace_content(self, mirror: Mirror, header: Row) -> None:
        store, source, entry = self._store, self._source, self._entry
        with store.db.reading() as connection:
            receipt = receipts.of(connection, mirror.id)
        if receipt and receipt.source_id != entry.id:  # another site's, or a removed mirror's
            receipt = None
        had = exports.unpacked(receipt.inventory) if receipt else {}
        news, served = survey(source, entry, header, had), refset.read_served(store, mirror.id)
        if not receipt:
            self._refuse_to_lose_assets(mirror, news)
        bring_content(store, source, entry, mirror, news, served.tips)
        update = self._index(mirror, news, served)
        with store.db.writing() as connection:
            if not receipt:
                writing.clear_for_adoption(connection, mirror.id)
            self._write_mirror(connection, mirror, header)
            index.write_rows(connection, mirror, served, update)
            merger = Merger(connection, mirror, news, had)
            merger.merge(item for item, _ in source.items(entry))
            self._require_files(connection, mirror, news)
            self._write_receipt(connection, mirror, news.inventory, receipt)
        self._warnings += merger.warnings + self._doubts.about(mirror, merger.to_build)

    def _refuse_to_lose_assets(self, mirror: Mirror, news: News) -> None:
        with self._store.db.reading() as connection:
            for row in reading.rows_of(connection, mirror.id, kinds.ASSET):
                if row["sha256"] and (row["tag"], row["sha256"]) not in news.assets:
                    raise InvalidInputError(
                        f"the mirror {mirror.name} here holds {row['tag']}/{row['name']}, which "
                        "the export lacks; fetch that on the other site first, or remove the mirror"
                    )

    def _index(self, mirror: Mirror, news: News, served: Served) -> index.Update:
        def is_listed(kind: str, name: str) -> bool:
            return exports.key_hash(kind, [name]) in news.inventory

        heads = {
            n: BareBranch.of(b) for n, b in served.branches.items() if is_listed(kinds.BRANCH, n)
        }
        tags = {n: BareTag.of(tag) for n, tag in served.tags.items() if is_listed(kinds.TAG, n)}
        for kind, row, _ in news.refs:
            if kind == kinds.BRANCH:
                heads[row["name"]] = BareBranch(row["commit_id"], row["has_earlier_tips"])
            else:
                drift = Drift(row["drifted_to"], row["drifted_at"]) if row["drifted_at"] else None
                tags[row["name"]] = BareTag(row["object_id"], row["moved_at"], drift)
        known: list[Branch | Tag] = [*served.branches.values(), *served.tags.values()]
        return index.describe(
            self._store, mirror, news.header["default_branch"], heads, tags, known
        )

    def _write_mirror(self, connection: Connection, mirror: Mirror, header: Row) -> None:
        options = placing.options_of(header, is_private_here=mirror.options.private)
        mirrors.set_options(connection, mirror, options)
        mirrors.set_upstream_description(connection, mirror.id, header["upstream_description"])
        told = {name: header[name] for name in _TOLD_BY_UPSTREAM}
        mirrors.set_columns(
            connection, mirror.id, awaits_true_name=False, last_demand_at=None, **told
        )
        mirrors.request_sync(connection, mirror.id, int(time.time()))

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

    def _follow_rename(self, mirror: Mirror) -> Mirror:
        """Only a rename on the other site counts, so a name that was given here stays."""
        store, name = self._store, self._entry.name
        with store.db.reading() as connection:
            receipt = receipts.of(connection, mirror.id)
        if receipt and receipt.source_name != name:
            try:
                with store.db.reading() as connection:
                    if local := local_mirror_at(connection, name, mirror.id):
                        raise InvalidInputError(f"that is an address of {local.name}")
                aliases.rename(store, mirror.id, clean_name(name), lambda: None)
            except InvalidInputError as error:
                self._warnings.append(f"it keeps the name {mirror.name} here: {error}")
            with store.db.writing() as connection:
                receipts.amend(connection, mirror.id, source_name=name)
        return registry.find_mirror(store, mirror.name)
