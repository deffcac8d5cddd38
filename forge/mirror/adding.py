"""Adds a mirror, and runs its first sync."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from forge.base.errors import Cause, InvalidInputError, SyncError
from forge.base.locks import locked
from forge.db import mirrors
from forge.db.demand import mirrors as demand_mirrors
from forge.db.submodules import states as submodule_states
from forge.git.remote import Remote
from forge.git.transport import Login
from forge.mirror import logins
from forge.mirror.names import clean_name
from forge.mirror.progress import Progress, Report
from forge.mirror.registry import (
    Choices,
    clear_abandoned,
    create_pending,
    default_name,
    erase,
    find_mirror,
)
from forge.mirror.submodules import timetable as submodule_work
from forge.mirror.sync import sync_locked, upstream_limits
from forge.records.addresses import split_address
from forge.records.mirrors import Mirror
from forge.store.folder import Store
from forge.upstreams.address import Upstream, with_candidate


def add_mirror(
    store: Store,
    upstream: Upstream,
    name: str | None,
    choices: Choices,
    report: Report,
    *,
    is_name_made_up: bool = False,
    parent: Mirror | None = None,
    is_on_demand: bool = False,
) -> Mirror:
    """Registers a mirror and syncs it. If that fails, nothing of it is left.

    Its archives take the upstream's true name, unless the operator has chosen a name. `parent` is
    the mirror for whose submodule it is added.
    """
    is_named = name is not None and not is_name_made_up
    name = clean_name(name) if name is not None else None
    login = logins.login_for(store, choices.credential or None, upstream.login)
    logins.login_for(store, choices.api_credential or None, Login())
    upstream = _locate(store, upstream, login, report)
    name = name or default_name(upstream)
    clear_abandoned(store)
    with locked(store.lock(name)):
        options = choices.for_new_mirror(upstream)
        mirror = create_pending(store, name, options, choices.aliases, is_named)
        try:
            if is_on_demand:
                mirror = replace(mirror, last_demand_at=mirror.created_at)
                with store.db.writing() as connection:
                    demand_mirrors.mark(connection, mirror.id, mirror.created_at)
            logins.save_typed_login(store, mirror.id, upstream.address, upstream.login)
            sync_locked(store, mirror, report)
            with store.db.writing() as connection:
                mirrors.set_pending(connection, mirror.id, False)
                if parent:
                    has_login = upstream.needs_login or bool(options.credential)
                    submodule_states.mark_added(
                        connection, mirror.id, parent.id, has_login=has_login
                    )
                submodule_work.note_arrival(connection, mirror, added_by=parent)
        except BaseException:
            erase(store, mirror)
            raise
    return find_mirror(store, name)


def add_under_free_name(
    store: Store,
    upstream: Upstream,
    choices: Choices,
    report: Report,
    is_mirrored: Callable[[], bool],
    *,
    needs_host: bool = False,
    parent: Mirror | None = None,
    is_on_demand: bool = False,
) -> Mirror | None:
    """Under the upstream's own path or, if that is taken or it `needs_host`, under HOST/PATH.

    None if the repository turns out to have a mirror, as when another run has just added it.
    """

    def add_as(name: str | None) -> Mirror | None:
        try:
            if not is_mirrored():
                return add_mirror(
                    store,
                    upstream,
                    name,
                    choices,
                    report,
                    is_name_made_up=is_on_demand,
                    parent=parent,
                    is_on_demand=is_on_demand,
                )
        except InvalidInputError:
            if not is_mirrored():  # else it waited for the name while that mirror was added
                raise
        return None

    # Locked by address, since two runs may want different names for one repository.
    with locked(store.lock(f"/-/adding/{upstream.address.place}")):
        if not needs_host:
            with suppress(InvalidInputError):
                return add_as(None)
        return add_as(f"{upstream.address.hostname}/{upstream.default_name}")


def _locate(store: Store, upstream: Upstream, login: Login, report: Report) -> Upstream:
    """Asks the upstream which meaning of the typed address is a repository."""
    failures = {}
    for candidate in upstream.candidates:
        report(Progress(f"Looking for {candidate}", on_upstream=True))
        try:
            Remote(split_address(candidate), login, upstream_limits(store, report)).probe()
        except SyncError as error:
            if error.cause not in (Cause.MISSING, Cause.DENIED, Cause.OTHER):
                raise
            failures[candidate] = error
        else:
            return with_candidate(upstream, candidate)
    if failures:
        raise failures[upstream.url]
    return upstream
