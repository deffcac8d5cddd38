"""Changes an existing mirror's name, upstream and options."""

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from forge.base.errors import InvalidInputError
from forge.base.text import fold
from forge.db import aliases as alias_rows
from forge.db import mirrors
from forge.db.exports import receipts
from forge.db.lfs import pointers as lfs_pointers
from forge.db.pulls import states as pull_states
from forge.db.releases import fetches
from forge.db.releases import states as release_states
from forge.db.submodules import states as submodule_states
from forge.git.transport import Login
from forge.mirror import aliases, logins, true_name
from forge.mirror.lfs.timetable import end_back_off
from forge.mirror.names import clean_name
from forge.mirror.registry import Choices, find_mirror
from forge.mirror.submodules import timetable as submodule_work
from forge.records.addresses import split_address
from forge.records.mirrors import Mirror, MirrorOptions
from forge.store.folder import Store
from forge.upstreams.address import Upstream
from forge.upstreams.api import known_api


def edit_mirror(
    store: Store,
    mirror: Mirror,
    upstream: Upstream | None,
    choices: Choices,
    name: str | None = None,
    on_wait: Callable[[], None] = lambda: None,
) -> Mirror:
    """A mistake changes nothing. A rename comes last, since it waits for running work."""
    name = mirror.name if name is None else clean_name(name)
    options, login = _edited_options(store, mirror, upstream, choices)
    dropped = aliases.to_drop(store, mirror, choices.dropped_aliases, name)
    dropped -= {*map(fold, choices.aliases)}
    with store.db.writing() as connection:
        aliases.add(connection, mirror.id, [name, *choices.aliases])
        chosen = {each for each in submodule_states.INHERITED if getattr(choices, each) is not None}
        if upstream or choices.credential:
            chosen.add("private")
        submodule_states.stop_inheriting(connection, mirror.id, chosen)
        if upstream and mirror.is_imported:
            receipts.end(connection, mirror.id)
            mirrors.request_sync(connection, mirror.id, int(time.time()))
    set_options(store, mirror, options, login)
    if name != mirror.name:
        aliases.rename(store, mirror.id, name, on_wait)
    with store.db.writing() as connection:
        alias_rows.remove(connection, mirror.id, dropped)
        submodule_work.note_arrival(connection, replace(mirror, name=name, options=options))
    return find_mirror(store, name)


def _edited_options(
    store: Store, mirror: Mirror, upstream: Upstream | None, choices: Choices
) -> tuple[MirrorOptions, Login]:
    options, login = mirror.options, login_after_move(store, mirror, upstream)
    if upstream and not _is_same_host(mirror, upstream):
        options = replace(
            options, credential=None, api=None, api_url=None, api_credential=None, lfs_url=None
        )
    if choices.credential == "":
        login = upstream.login if upstream else Login()
    for credential in (choices.credential, choices.api_credential):
        logins.login_for(store, credential or None, login)  # a mistake is refused, not stored
    options = choices.applied_to(options, upstream)
    if choices.api_credential is None and _api_host(options) != _api_host(mirror.options):
        options = replace(options, api_credential=None)
    return options, login


def _api_host(options: MirrorOptions) -> str | None:
    api = known_api(options, "")
    return split_address(api.root).origin if api else None


def _is_same_host(mirror: Mirror, upstream: Upstream) -> bool:
    return upstream.address.origin == mirror.options.upstream.origin


def login_after_move(store: Store, mirror: Mirror, upstream: Upstream | None) -> Login:
    """The login typed into the new address, or else the saved one if the host stays the same."""
    if upstream and (upstream.login != Login() or not _is_same_host(mirror, upstream)):
        return upstream.login
    return logins.typed_login(store, mirror)


def set_options(
    store: Store, mirror: Mirror, options: MirrorOptions, login: Login | None = None
) -> None:
    """Also makes due whatever the change may affect. With no `login`, the saved one stays."""
    if login is None:
        login = logins.typed_login(store, mirror)
    if mirror.options.submodules:
        _pass_login_on(store, mirror, options, login)
    logins.save_typed_login(store, mirror.id, options.upstream, login)
    if options != mirror.options:
        with store.db.writing() as connection:
            mirrors.set_options(connection, mirror, options)
            true_name.follow_new_options(connection, mirror, options)
            mirrors.request_sync(connection, mirror.id, int(time.time()))
            submodule_work.retry_gaps(connection, replace(mirror, options=options))
            if mirror.options.pulls:
                pull_states.reset_import(connection, mirror.id)
            if mirror.options.releases:
                release_states.reset_import(connection, mirror.id)
                fetches.reset(connection, mirror.id)
            if options.lfs:
                end_back_off(connection, mirror.id)
            elif mirror.options.lfs:
                lfs_pointers.mark_unindexed(connection, mirror.id)


def _pass_login_on(store: Store, parent: Mirror, options: MirrorOptions, login: Login) -> None:
    """Gives a parent's new login to the submodules' mirrors that were given its old one."""
    origin = parent.options.upstream.origin
    if options.upstream.origin != origin:
        return
    with suppress(InvalidInputError):  # a damaged login is being replaced, and cannot be compared
        old = parent.options.credential, logins.typed_login(store, parent)
        is_unchanged, had_none = old == (options.credential, login), old == (None, Login())
        if is_unchanged or had_none:
            return
        with store.db.reading() as connection:
            added = submodule_states.added_for(connection, parent.id)
        for each in added:
            has_old = (each.options.credential, logins.typed_login(store, each)) == old
            if has_old and each.options.upstream.origin == origin:
                set_options(
                    store, each, replace(each.options, credential=options.credential), login
                )
