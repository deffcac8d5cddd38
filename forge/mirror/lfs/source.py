"""Brings Git LFS objects from a mirror's upstream into the kept files."""

from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import AbstractContextManager, closing, nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from forge.base import disk
from forge.base.errors import Cause, SyncError
from forge.db.engine import Connection
from forge.db.lfs.pointers import blobs_among
from forge.files.draft import Draft
from forge.mirror.downloading import BeforeWriting, within_disk
from forge.mirror.lfs.locating import folder_of, open_client
from forge.mirror.progress import Progress, Report
from forge.records.lfs import Pointer
from forge.records.mirrors import Mirror
from forge.store import keeping
from forge.store.folder import Store
from forge.upstreams.download import WrongBytesError
from forge.upstreams.lfs.actions import Action
from forge.upstreams.lfs.client import BATCH_SIZE, Client
from forge.upstreams.lfs.errors import QuotaError
from forge.upstreams.lfs.rounds import AT_ONCE, SMALL_BYTES, Outcome, Rounds
from forge.upstreams.strangers import ForbiddenAddressError

_PIECE_BYTES = 2**20
# So many failures of these kinds in a row are taken to concern the remaining objects too.
_OUTAGES = (Cause.UNREACHABLE, Cause.TIMEOUT, Cause.UNTRUSTED, Cause.DENIED, Cause.DISK_FULL)
_MOST_IN_A_ROW = AT_ONCE

Around = Callable[[Pointer, Draft], AbstractContextManager[object]]
Check = Callable[[Connection, Pointer], None]


def fetch_objects(
    store: Store,
    mirror: Mirror,
    pointers: Iterable[Pointer],
    report: Report,
    around: Around = lambda _pointer, _draft: nullcontext(),
    check: Check = lambda _connection, _pointer: None,
    *,
    with_login: bool = True,
) -> Generator[Outcome]:
    """Yields each object once, in any order: with None when it is kept, or else with the reason.

    Raises SyncError for what concerns all, such as `QuotaError` and `PausedError`.
    `around` wraps an object's download and keeping, and `check` runs in the transaction that
    keeps it. Both may run on other threads. A SyncError from either is that object's outcome.
    """
    most, wanted = store.settings.download_max_size, []
    for pointer in dict.fromkeys(pointers):
        if pointer.size <= most:
            wanted.append(pointer)
        else:
            limit = f"{most:,} bytes, the setting download_max_size"
            yield pointer, SyncError(Cause.OTHER, f"the object is larger than {limit}")
    if not wanted:
        return
    fetch = _Fetch(store, mirror, report, around, check, with_login)
    with closing(fetch.outcomes(wanted)) as outcomes:
        in_a_row = 0
        for pointer, error in outcomes:
            in_a_row = in_a_row + 1 if error and error.cause in _OUTAGES else 0
            is_general = isinstance(error, QuotaError | ForbiddenAddressError)
            if error and (is_general or in_a_row >= _MOST_IN_A_ROW):
                raise error
            yield pointer, error


@dataclass(frozen=True)
class _Fetch:
    store: Store
    mirror: Mirror
    report: Report
    around: Around
    check: Check
    with_login: bool

    def outcomes(self, pointers: Sequence[Pointer]) -> Generator[Outcome]:
        if folder := folder_of(self.mirror):
            yield from (self._copied(folder, each) for each in pointers)
            return
        with open_client(
            self.store, self.mirror, self.report, with_login=self.with_login
        ) as client:
            for start in range(0, len(pointers), BATCH_SIZE):
                text = f"Git LFS objects: {start:,} of {len(pointers):,}"
                self.report(Progress(text, on_upstream=True))
                rounds = Rounds(client, partial(self._download, client))
                yield from rounds.outcomes(pointers[start : start + BATCH_SIZE])

    def _download(self, client: Client, pointer: Pointer, action: Action) -> None:
        self._keep(pointer, partial(client.download, pointer, action))

    def _copied(self, folder: Path, pointer: Pointer) -> Outcome:
        source = folder / pointer.oid[:2] / pointer.oid[2:4] / pointer.oid
        try:
            self._keep(pointer, partial(_copy, source, pointer))
        except SyncError as error:
            return pointer, error
        return pointer, None

    def _keep(self, pointer: Pointer, fill: Callable[[Draft, BeforeWriting], None]) -> None:
        store, name = self.store, f"the Git LFS object {pointer.oid}"
        report = self.report if pointer.size > SMALL_BYTES else lambda _progress: None
        with store.db.reading() as connection:  # `forge forget` of this blob removes the draft
            blob_id = blobs_among(connection, self.mirror.id, [pointer.oid]).get(pointer, "")
        with (
            store.files.drafting(
                self.mirror.id, f"{name} {pointer.size}", blob_id, is_resumable=True
            ) as draft,
            self.around(pointer, draft),
        ):
            if not _is_whole(draft, pointer):  # an earlier attempt may have failed only to keep it
                short_name = f"the Git LFS object {pointer.oid[:12]}"
                with within_disk(store, short_name, draft, report) as before_writing:
                    fill(draft, before_writing)
            with keeping.keep(store, self.mirror, draft, pointer.holder, name) as connection:
                self.check(connection, pointer)


def _is_whole(draft: Draft, pointer: Pointer) -> bool:
    return (draft.sha256, draft.size) == pointer


def _copy(source: Path, pointer: Pointer, draft: Draft, before_writing: BeforeWriting) -> None:
    draft.empty()
    try:
        if not source.is_file():
            raise SyncError(Cause.MISSING, "the upstream's lfs/objects lacks the object")
        with source.open("rb") as file:
            while draft.size <= pointer.size and (piece := file.read(_PIECE_BYTES)):
                before_writing(len(piece), pointer.size)
                draft.write((piece,))
    except OSError as error:
        if disk.is_full(error):
            raise
        raise SyncError(Cause.OTHER, f"{source} cannot be copied: {error.strerror}") from None
    if not _is_whole(draft, pointer):
        draft.empty()
        raise WrongBytesError("the upstream's lfs/objects holds other bytes under that id")
