"""Brings the mirrors into step with one whole listing of their owner. It may be killed at any step.

Of the listing's addresses none is used: a repository is fetched from its path on the owner's site.
"""

import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from urllib.parse import quote

from forge.base.errors import Cause, InvalidInputError, SyncError
from forge.base.text import fold
from forge.db import mirrors, other_places
from forge.db.engine import StorageError
from forge.db.owners import repositories
from forge.db.owners import states as owners
from forge.db.submodules import states as submodule_states
from forge.mirror import editing, logins, registry
from forge.mirror.adding import add_under_free_name
from forge.mirror.aliases import learn_if_free
from forge.mirror.demand.takeover import take_over
from forge.mirror.names import clean_name, starts_with_a_host
from forge.mirror.owners.options import choices_for, inherited_choices, is_wanted
from forge.mirror.progress import OUTAGES, Report, as_sync_error
from forge.records.addresses import Address, split_address
from forge.records.mirrors import Mirror
from forge.records.owners import Listed, OwnerNews, OwnerOptions, Tracked
from forge.store.folder import Store
from forge.upstreams.address import Upstream
from forge.upstreams.owners import api_of

_MOST_OUTAGES = 3  # in a row; each may have cost a timeout, so the rest wait for the next run
_SEGMENT = re.compile(r"(?!\.+$)[\w.+~@-]+")


class Following:
    """Call `update_known`, then `add` for each that it returns, from any threads."""

    def __init__(self, store: Store, options: OwnerOptions, listing: list[Listed]) -> None:
        self._store, self._options = store, options
        self._listing = {each.host_id: each for each in listing}
        self._choices = inherited_choices(options)
        self._path = api_of(options.address, options.api, self._choices.api_url or "").project
        self._outages = 0
        self._known: dict[int, Tracked] = {}
        with store.db.reading() as connection:
            self._own = repositories.of(connection, options.key)
            # A repository keeps its id when it is handed to another owner on its host.
            for other in owners.every(connection):
                if other.options.address.origin == options.address.origin:
                    self._known |= repositories.of(connection, other.key)
        self._known |= self._own
        self._holders = {each.holder_id for each in self._known.values()}
        self._listed_holders = {
            each.holder_id for each in self._known.values() if each.host_id in self._listing
        }
        self._listed_places = {split_address(self._url(each.path)).place for each in listing}
        self.news = OwnerNews([], [], [], listed=len(listing))
        self.errors: list[str] = []

    def update_known(self) -> list[Listed]:
        """Returns those to add. Renames come first, as a new repository may take an old path."""
        missing = []
        for listed in self._listing.values():
            known = self._known.get(listed.host_id)
            with self._recording_failure(listed):
                if known and known.is_removed:
                    missing.append(listed)  # adopted if the operator has added it again
                elif known and (mirror := self._holder(known)):
                    self._update(listed, known, mirror)
                elif is_wanted(self._options, listed, listed.path[len(self._path) + 1 :]):
                    missing.append(listed)
                elif known:
                    self._drop(known)
        for tracked in self._own.values():
            if tracked.host_id not in self._listing:
                self._mark_vanished(tracked)
        return missing

    def add(self, listed: Listed, report: Report) -> None:
        with self._recording_failure(listed):
            with self._store.db.reading() as connection:
                owner = owners.find(connection, self._options.key)
                known = repositories.find(connection, self._options.key, listed.host_id)
            if not owner or owner.options != self._options:
                return  # it was removed or changed meanwhile
            upstream, known = self._upstream(listed), known or self._known.get(listed.host_id)
            is_to_fetch = not (self._existing(upstream.address) or (known and known.is_removed))
            if is_to_fetch and (mirror := self._fetch(listed, upstream, report)):
                self.news.added.append(mirror)
            if mirror := self._existing(upstream.address):
                self._adopt(listed, mirror)

    def _holder(self, tracked: Tracked) -> Mirror | None:
        if not tracked.holder_id:
            return None
        with self._store.db.reading() as connection:
            return mirrors.find_by_id(connection, tracked.holder_id)

    def _upstream(self, listed: Listed) -> Upstream:
        if not all(map(_SEGMENT.fullmatch, listed.path.split("/"))):
            raise InvalidInputError("that is not a repository's path")
        if not fold(listed.path).startswith(f"{fold(self._path)}/"):
            raise InvalidInputError(
                f"it is not below {self._path}; if the owner was renamed, follow its new address"
            )
        return Upstream(self._url(listed.path), listed.path)

    def _url(self, path: str) -> str:
        address = self._options.address
        whole = address.path.removesuffix(self._path) + path
        return f"{address.origin}/{quote(whole, safe='/+~@')}.git"

    def _existing(self, address: Address) -> Mirror | None:
        """The mirror that fetches from this address, over any protocol."""
        found = registry.mirrors_at(self._store, address)
        return next((each for each in found if not self._is_of_another(each, address)), None)

    def _is_of_another(self, mirror: Mirror, address: Address) -> bool:
        """A mirror is also found at its former addresses, which a new repository may have taken."""
        place = mirror.options.upstream.place
        if place == address.place:
            return mirror.id in self._listed_holders
        return mirror.id in self._holders or place in self._listed_places

    def _fetch(self, listed: Listed, upstream: Upstream, report: Report) -> Mirror | None:
        """Adds its mirror. A public one is fetched with no login, if the host allows that."""

        def attempt(*, with_login: bool) -> Mirror | None:
            return add_under_free_name(
                self._store,
                upstream,
                choices_for(self._options, with_login=with_login),
                report,
                lambda: bool(self._existing(upstream.address)),
                needs_host=starts_with_a_host(listed.path),
            )

        _refuse_unfit_name(upstream)
        if self._outages >= _MOST_OUTAGES:
            raise SyncError(Cause.UNREACHABLE, "not tried, since the host does not answer")
        was_anonymous = not (listed.is_private or self._choices.private)
        try:
            mirror = attempt(with_login=not was_anonymous)
        except SyncError as error:
            if error.cause in OUTAGES:
                self._outages += 1
            if not (error.cause is Cause.DENIED and was_anonymous and self._choices.credential):
                raise
            mirror = attempt(with_login=True)
        self._outages = 0
        return mirror

    def _adopt(self, listed: Listed, mirror: Mirror) -> None:
        """If it mirrored a deleted repository at this address, it now follows the new one."""
        for earlier in self._own.values():
            if earlier.holder_id == mirror.id and earlier.host_id != listed.host_id:
                if listed.is_private and not earlier.is_private:
                    mirror = self._make_private(mirror)
                self._drop(earlier)
        take_over(self._store, mirror)
        # With a login of its own, it is public only because the operator said so.
        if listed.is_private and not logins.has_login(self._store, mirror):
            self._make_private(mirror)
        self._save(Tracked(listed.host_id, listed.path, listed.is_private, mirror.id))

    def _update(self, listed: Listed, known: Tracked, mirror: Mirror) -> None:
        if listed.is_private and not known.is_private:
            mirror = self._make_private(mirror)
        if listed.path != known.path:
            self._rename(mirror, known.path, self._upstream(listed))
        tracked = Tracked(listed.host_id, listed.path, listed.is_private, mirror.id)
        if tracked != self._own.get(listed.host_id):
            self._save(tracked)

    def _make_private(self, mirror: Mirror) -> Mirror:
        """The mirror also gains the owner's login, unless it has one or is on another origin."""
        options, login = mirror.options, logins.typed_login(self._store, mirror)
        is_own = options.upstream.origin == self._options.address.origin
        offered = self._choices.credential if is_own and not login.username else None
        options = replace(options, private=True, credential=options.credential or offered)
        with self._store.db.writing() as connection:  # or a public parent could publish it again
            submodule_states.stop_inheriting(connection, mirror.id, ["private"])
        editing.set_options(self._store, mirror, options, login)
        if not mirror.options.private:
            self.news.notes.append(f"{mirror.name} is private, since its upstream now is.")
        return replace(mirror, options=options)

    def _rename(self, mirror: Mirror, old_path: str, new: Upstream) -> None:
        """Moves the mirror to the new address, as the old one may pass to another repository."""
        with self._store.db.writing() as connection:
            other_places.add(connection, mirror.id, new.address.key)
            if not starts_with_a_host(new.path):
                learn_if_free(connection, mirror.id, new.path)
        if mirror.options.upstream.identity == split_address(self._url(old_path)).identity:
            editing.set_options(self._store, mirror, replace(mirror.options, upstream=new.address))
        self.news.notes.append(f"{mirror.name} is now called {new.path} by its upstream.")

    def _mark_vanished(self, tracked: Tracked) -> None:
        if tracked.is_removed or tracked.vanished_at:
            return
        if mirror := self._holder(tracked):
            self._save(tracked._replace(vanished_at=int(time.time()), error=None))
            self.news.warnings.append(f"{tracked.path} is no longer listed; {mirror.name} is kept")
        else:
            self._drop(tracked)

    def _save(self, tracked: Tracked) -> None:
        """A mirror that the operator has removed meanwhile stays removed."""
        with self._store.db.writing() as connection:
            if tracked.holder_id:
                holder = mirrors.find_by_id(connection, tracked.holder_id)
                if not holder or holder.pending:
                    tracked = tracked._replace(holder_id=None, is_removed=True)
            repositories.save(connection, self._options.key, tracked)

    def _drop(self, tracked: Tracked) -> None:
        with self._store.db.writing() as connection:
            repositories.remove(connection, self._options.key, tracked.host_id)

    @contextmanager
    def _recording_failure(self, listed: Listed) -> Iterator[None]:
        """One repository's failure must not stop the others."""
        try:
            yield
        except StorageError:
            raise
        except Exception as failure:
            error = str(as_sync_error(failure))
            known = self._known.get(listed.host_id)
            self.errors.append(f"{listed.path}: {error}")
            if not (known and known.error):
                self.news.warnings.append(f"cannot follow {listed.path}: {error}")
                self.news = self.news._replace(has_new_failures=True)
            if known is None or not self._holder(known):
                is_removed = bool(known and known.is_removed)
                known = Tracked(listed.host_id, listed.path, listed.is_private, None, is_removed)
            self._save(known._replace(error=error, vanished_at=None))


def _refuse_unfit_name(upstream: Upstream) -> None:
    try:
        clean_name(f"{upstream.address.hostname}/{upstream.path}")
    except InvalidInputError:
        raise InvalidInputError(
            "its path cannot be a mirror's name; exclude it, or run "
            f"`forge add {upstream.url} --name NAME`"
        ) from None
