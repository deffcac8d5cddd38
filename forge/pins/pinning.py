"""Pins one URL: with one of our own recipes if any gives the hash, or else the upstream's bytes."""

import time
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from enum import Enum, auto
from urllib.parse import parse_qs

from forge.base.errors import DiskFullError, ForgeError, InvalidInputError, SyncError
from forge.db import pins
from forge.db.engine import StorageError
from forge.files.draft import Draft
from forge.mirror import loose_commits
from forge.mirror.disk_room import make_room
from forge.mirror.downloading import Wanted, download
from forge.mirror.lfs.timetable import request_fetch
from forge.mirror.progress import Progress, Report
from forge.mirror.releases import assets
from forge.mirror.releases.pinned import share_files
from forge.mirror.submodules import timetable as submodule_work
from forge.pins.frozen_tags import as_upstream_has
from forge.pins.locating import Located
from forge.pins.mirroring import Refresher
from forge.records.files import Digest
from forge.records.pins import Origin, Pin
from forge.store import keeping
from forge.store.building import require_served
from forge.store.folder import Store
from forge.upstreams.download import WrongBytesError
from forge.upstreams.errors import RefusedError
from forge.upstreams.links import without_tokens
from forge.web.operator import Answer, LocalSite
from forge.web.transfers.files import BINARY
from forge.web.transfers.whole_archives import SUBMODULES

_TEXT = "text/plain; charset=utf-8"


class Outcome(Enum):
    ALREADY = auto()
    FROM_SITE = auto()
    FROM_UPSTREAM = auto()


@dataclass(frozen=True)
class Pinning:
    store: Store
    site: LocalSite
    refresher: Refresher
    place: Located
    digest: Digest
    report: Report

    def run(self) -> Outcome:
        _refuse_submodules(self.place.link.address.query)
        if pin := self.place.pin:
            _refuse_other_bytes(pin, self.digest)
            if keeping.is_whole(self.store, pin.sha256):
                return Outcome.ALREADY
        if self._from_site():
            return Outcome.FROM_SITE
        self._refuse_forgotten_commits()
        if not self.place.link.is_uploaded:
            self.refresher.refresh(self.place.mirror, self.place.link, self.report)
            if self._from_site():
                return Outcome.FROM_SITE
        try:
            self._from_upstream()
        except SyncError as error:
            raise SyncError(error.cause, f"{error}{self._what_site_gives()}") from None
        return Outcome.FROM_UPSTREAM

    def _refuse_forgotten_commits(self) -> None:
        """Hosts go on sending such a commit by its id, and an old list may still name it."""
        mirror, named = self.place.mirror, self.place.link.commit_ids
        if gone := loose_commits.destroyed_among(self.store, mirror, named):
            raise InvalidInputError(f"`forge forget` has destroyed the commit {min(gone)}")

    def _what_site_gives(self) -> str:
        with suppress(ForgeError):
            return f"; this site gives {self.site.digest_of(self.place.link.address, self.digest)}"
        return ""

    def _from_site(self) -> bool:
        address = self.place.link.address
        self.report(Progress(f"Looking here for {address}", on_upstream=False))
        with ExitStack() as stack:
            try:
                answer = stack.enter_context(self.site.ask(address, self.digest))
            except (StorageError, DiskFullError):
                raise
            except ForgeError:  # such as an unknown ref, or a tree that is past a limit
                return False
            answer = answer._replace(commit_ids=answer.commit_ids or self._commits_in_url())
            name, made_from = f"pin {self.place.key}", _newest_commit(answer)
            with self.store.files.drafting(self.place.mirror.id, name, made_from) as draft:
                self._copy(answer, draft)
                # Checked here whatever the view has done, so no pin can have other bytes.
                if draft.digest_like(self.digest) != self.digest:
                    return False
                self._keep(draft, answer, Origin.SITE)
        return True

    def _copy(self, answer: Answer, draft: Draft) -> None:
        for chunk in answer.chunks:
            if not make_room(self.store, len(chunk)):
                raise DiskFullError("the disk is full: there is no room to keep the file")
            draft.write((chunk,))

    def _from_upstream(self) -> None:
        link = self.place.link
        try:
            self._download(Wanted(link.address.url, with_login=True, is_operators=True))
        except (RefusedError, WrongBytesError):  # the second, if GitLab sent its sign-in page
            if not (other := assets.through_api(self.store, self.place.mirror, link)):
                raise
            self._download(other)

    def _download(self, wanted: Wanted) -> None:
        likeness = self._likeness()
        wanted = replace(wanted, digest=self.digest, commit_id=_newest_commit(likeness))
        with download(self.store, self.place.mirror, wanted, self.report) as draft:
            self._keep(draft, likeness, Origin.UPSTREAM)

    def _likeness(self) -> Answer:
        """The name, type and commits of what the address gives here, or else a guess at them."""
        link = self.place.link
        with suppress(ForgeError), self.site.ask(link.address, method="HEAD") as answer:
            commit_ids = as_upstream_has(self.store, self.place.mirror, link, answer.commit_ids)
            return answer._replace(commit_ids=commit_ids)
        is_text = link.file_name.endswith((".patch", ".diff"))
        return Answer((), _TEXT if is_text else BINARY, None, self._commits_in_url())

    def _commits_in_url(self) -> list[str]:
        """Those that the mirror has, in the URL's order."""
        named = self.place.link.commit_ids
        here = loose_commits.present(self.store, self.place.mirror, named)
        return [each for each in named if each in here]

    def _keep(self, draft: Draft, answer: Answer, origin: Origin) -> None:
        place = self.place
        pin = Pin(
            key=place.key,
            url_key=place.url_key,
            url=without_tokens(place.link.address.url),
            sha256=draft.sha256,
            sha512=draft.sha512,
            size=draft.size,
            file_name=answer.file_name or place.link.file_name,
            content_type=answer.content_type,
            origin=origin,
            commit_ids=answer.commit_ids,
            pinned_at=int(time.time()),
        )
        with keeping.keep(self.store, place.mirror, draft, pin.holder, pin.url) as connection:
            require_served(self.store, connection, place.mirror, pin.commit_ids)
            if earlier := pins.find(connection, place.mirror.id, pin.key):
                _refuse_other_bytes(earlier, self.digest)  # else its file needed mending
            else:
                pins.add(connection, place.mirror.id, pin)
                request_fetch(connection, place.mirror.id)
                submodule_work.request(connection, place.mirror)
            share_files(connection, place.mirror.id, [pin])


def _newest_commit(answer: Answer) -> str:
    """Names the draft. Forgetting any of the commits destroys the newest, and so the draft too."""
    return answer.commit_ids[-1] if answer.commit_ids else ""


def _refuse_submodules(query: str) -> None:
    """A pin is as visible as its own mirror, whatever becomes of the submodules' mirrors."""
    if SUBMODULES in parse_qs(query, keep_blank_values=True):
        raise InvalidInputError(
            "no upstream has an archive with submodules, so there is nothing to pin; "
            "add &sha256=HEX to its address here, and it can give no other bytes"
        )


def _refuse_other_bytes(pin: Pin, digest: Digest) -> None:
    if not pin.has(digest):
        raise InvalidInputError(
            f"it is already pinned to other bytes, with SHA-256 {pin.sha256}; "
            "run `forge unpin` on it first"
        )
