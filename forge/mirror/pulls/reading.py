"""Reads single pull requests, and asks again for whatever the API refused."""

import time
from collections.abc import Callable
from dataclasses import replace

from forge.base.errors import Cause, SyncError
from forge.base.text import fold, printable
from forge.db.engine import Connection
from forge.db.pulls import imports as pull_imports
from forge.db.pulls import queries as pulls
from forge.db.pulls import refusals as pull_refusals
from forge.db.pulls import states as pull_states
from forge.git.repository import open_repository
from forge.mirror.pulls import rechecks
from forge.mirror.pulls.keeping import with_part_kept
from forge.mirror.pulls.listing import Lister
from forge.records.conversations import EDITION, Conversation, Part, Refusal, Snapshot
from forge.records.mirrors import Mirror
from forge.records.pulls import Details, State
from forge.store.folder import Store
from forge.upstreams.client import Client
from forge.upstreams.errors import RefusedError
from forge.upstreams.host import GoneError, Host
from forge.upstreams.revalidator import Revalidator

# After so many, the fault is taken to be the host's, and the rest wait for the next import.
MOST_FAILURES_IN_A_ROW = 20
MOST_FAILED_RETRIES = 3
# A host may withhold these for good, such as the checks of a commit that it has dropped.
_MINOR_PARTS = (Part.CHECKS, Part.EXTRAS)


class Reader:
    def __init__(
        self,
        store: Store,
        mirror: Mirror,
        client: Client,
        host: Host,
        lister: Lister,
        step: Callable[[str], None],
    ) -> None:
        self._store = store
        self._mirror = mirror
        self._client = client
        self._host = host
        self._lister = lister
        self._step = step
        self._started_ms = pull_refusals.now_in_ms()
        self._failure: SyncError | None = None
        self._failures_in_a_row = 0
        self._put_off: set[int] = set()

    def failure(self) -> SyncError | None:
        """What went wrong in this import, or else an earlier refusal that still stands."""
        with self._store.db.reading() as connection:
            refusal = pull_refusals.any_failure(connection, self._mirror.id)
        if self._failure or not refusal:
            return self._failure
        return RefusedError(refusal.status, refusal.message)

    def read_unread(self) -> None:
        while self._failures_in_a_row < MOST_FAILURES_IN_A_ROW:
            with self._store.db.reading() as connection:
                number = pull_imports.next_unread(connection, self._mirror.id)
            if number is None:
                return
            is_read = self._read_or_put_off(number)
            self._failures_in_a_row = 0 if is_read else self._failures_in_a_row + 1

    def retry_failed(self) -> None:
        """Reads those that earlier imports had to put off."""
        with self._store.db.reading() as connection:
            numbers = pull_imports.failed(connection, self._mirror.id)
        failures = 0
        for number in [each for each in numbers if each not in self._put_off]:
            if not self._read_or_put_off(number):
                failures += 1
            if failures == MOST_FAILED_RETRIES:
                return

    def retry_refused_parts(self) -> int:
        """Returns how many were refused again.

        One small request tells whether a refusal has ended. A host may lack a part for every pull
        request, so one more refusal of a part that it never gave is enough to stop.
        """
        failures = 0
        while failures < MOST_FAILED_RETRIES:
            with self._store.db.reading() as connection:
                found = pull_refusals.next_retried(connection, self._mirror.id, self._started_ms)
            if found is None:
                break
            number, refusal = found
            if self._is_given_now(number, refusal):
                self._read_or_put_off(number)
            with self._store.db.writing() as connection:
                still_stands = pull_refusals.send_to_the_back(
                    connection, self._mirror.id, number, refusal.part
                )
            if still_stands:
                failures += 1
                if not refusal.is_failure:
                    break
        return failures

    def _is_given_now(self, number: int, refusal: Refusal) -> bool:
        self._step(f"Retrying pull request {number}")
        try:
            self._host.probe(refusal, self._stored_details(number) or Details(number))
        except RefusedError:
            return False
        return True

    def _stored_details(self, number: int) -> Details | None:
        with self._store.db.reading() as connection:
            return pulls.details_of(connection, self._mirror.id, [number]).get(number)

    def _read_or_put_off(self, number: int) -> bool:
        """A pull request that the API cannot give is put off, so that the others go on."""
        self._step(f"Reading pull request {number}")
        stored = self._stored_details(number)
        try:
            try:
                self._read(number, stored)
            except GoneError as gone:
                self._withdraw(number, stored, gone)
        except SyncError as error:
            # A redirect to another host may concern this one alone. Other errors concern all.
            if not isinstance(error, RefusedError) and error.cause is not Cause.UNTRUSTED:
                raise
            self._failure = error
            self._put_off.add(number)
            with self._store.db.writing() as connection:
                now = pull_refusals.now_in_ms()
                pull_imports.mark_unread(connection, self._mirror.id, [number], now)
            return False
        return True

    def _read(self, number: int, stored: Details | None) -> None:
        mirror_id, began_at = self._mirror.id, time.time()
        with self._store.db.reading() as connection:
            saved = pull_imports.responses_of(connection, mirror_id, number)
        source = Revalidator.resume(self._client, saved)
        snapshot = self._host.read(number, source, stored)
        self._client.budget.note_progress()
        responses = source.save() if snapshot.details.state is State.OPEN else None
        with self._store.db.writing() as connection:
            snapshot = self._with_earlier(connection, snapshot, stored, source.refusals)
            order = rechecks.audit_order(snapshot, began_at, self._host.blind_seconds)
            if pull_imports.store_read(connection, mirror_id, snapshot, responses, order):
                pull_states.recount(connection, mirror_id)
            else:
                pull_states.count_unread(connection, mirror_id)

    def _with_earlier(
        self,
        connection: Connection,
        snapshot: Snapshot,
        stored: Details | None,
        refusals: dict[Part, Refusal],
    ) -> Snapshot:
        """Keeps what this reading could not see, and records the refusals for a retry."""
        details, said, mark = snapshot
        lacks_extras = Part.EXTRAS in refusals or not self._client.api.token
        if stored:
            details = _with_colors(details, stored)
            details = replace(details, is_edited=stored.is_edited) if lacks_extras else details
        earlier = Conversation()
        if refusals or lacks_extras:
            earlier = pulls.conversation_of(connection, self._mirror.id, details.number) or earlier
        if said.needs_token:
            said = replace(earlier, checks=said.checks, needs_token=True)
        said = replace(said, refused=tuple(refusals), checked_id=details.head_id, edition=EDITION)
        noted = []
        for part, refusal in refusals.items():
            whole = with_part_kept(said, earlier, part)
            if was_given := whole != said:
                self._failure = RefusedError(refusal.status, refusal.message)
            is_failure = was_given and part not in _MINOR_PARTS
            noted.append(
                refusal._replace(message=printable(refusal.message), is_failure=is_failure)
            )
            said = whole
        if lacks_extras:
            said = with_part_kept(said, earlier, Part.EXTRAS)
        pull_refusals.replace(connection, self._mirror.id, details.number, noted)
        return Snapshot(details, said, mark)

    def _withdraw(self, number: int, stored: Details | None, gone: GoneError) -> None:
        """A 404 alone erases nothing: the host must also give its list, without this one in it."""
        if number in self._lister.just_listed or (stored and self._lister.still_lists(stored)):
            raise gone.refusal from None
        if not stored:
            self._lister.ask_for_first_page()
        mirror_id = self._mirror.id
        with self._store.db.writing() as connection:
            pull = pulls.by_number(connection, mirror_id, [number]).get(number)
            from_git = None
            if pull and pull.head:
                with open_repository(self._store.repository(mirror_id)) as repository:
                    from_git = pull.head, repository.commit(pull.head.commit_id)
            pull_imports.withdraw(connection, mirror_id, number, from_git)
            pull_states.recount(connection, mirror_id)


def _with_colors(details: Details, stored: Details) -> Details:
    """GitLab gives labels' colours only in its list."""
    known = {fold(label.name): label for label in stored.labels}
    labels = (each if each.color else known.get(fold(each.name), each) for each in details.labels)
    return replace(details, labels=tuple(labels))
