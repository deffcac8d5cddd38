"""Learns what an upstream calls itself, since its archives are named after that.

A redirect tells of a rename. A mere difference of case gives none, so a known API is asked too.
Its answer also has the repository's description.
"""

import logging
import threading
import time
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING

from forge.base.errors import ForgeError, InvalidInputError
from forge.base.text import fold
from forge.db import mirror_names, mirrors, other_places
from forge.db.engine import Connection
from forge.mirror import logins
from forge.mirror.aliases import learn_if_free
from forge.mirror.names import clean_name, starts_with_a_host
from forge.records.addresses import Address, place_key, split_address
from forge.records.mirrors import Mirror, MirrorOptions
from forge.store.folder import Store
from forge.upstreams.api import Api, known_api
from forge.upstreams.errors import RateLimitedError, RefusedError

if TYPE_CHECKING:
    from forge.upstreams.identity import Identity

# The API is asked while git fetches, and a sync waits for it until this long after asking.
PATIENCE_SECONDS = 3
SECONDS_BETWEEN_CHECKS = 86400
SECONDS_TO_RETRY = 6 * 3600

log = logging.getLogger(__name__)


def warning(mirror: Mirror) -> str | None:
    if not mirror.differs_from_true_name:
        return None
    return (
        f"the upstream calls itself {mirror.true_name}, but archives here are named after "
        f"{mirror.archive_name}, so their checksums may differ from the upstream's; "
        "`forge pin` gives a pinned URL the upstream's bytes"
    )


class Inquiry:
    """One sync's attempt to learn the name. Whatever the API does, the sync goes on."""

    def __init__(self, store: Store, mirror: Mirror, redirected_to: str | None) -> None:
        """Starts to ask the API, if it is time to."""
        self._store = store
        self._mirror = mirror
        self._redirect = _telling_redirect(mirror.options.upstream, redirected_to)
        self._deadline = time.monotonic() + PATIENCE_SECONDS
        self._answer: Future[Identity | None] | None = None
        is_due = mirror.next_name_check_at <= time.time() or mirror.awaits_true_name
        if (is_due or self._name_from_redirect()) and _api_of(mirror):
            self._answer = Future()
            # A daemon, so that a silent API keeps no command from ending.
            threading.Thread(
                target=self._ask, args=(self._answer,), name="true name", daemon=True
            ).start()

    def _ask(self, answer: "Future[Identity | None]") -> None:
        try:
            answer.set_result(_ask_api(self._store, self._mirror))
        except Exception as error:
            answer.set_exception(error)

    def _name_from_redirect(self) -> str | None:
        """None if the name is known already.

        Only the end is compared, since a GitLab that is installed below a path redirects there.
        """
        name = self._redirect and _usable(self._redirect.path)
        return name if name and not f"/{name}".endswith(f"/{self._mirror.true_name}") else None

    def record(self) -> None:
        """Call this before a new mirror is first served."""
        mirror = self._mirror
        identity, next_check_in = self._wait()
        name = (identity and _usable(identity.name)) or self._name_from_redirect()
        if not (name or next_check_in or mirror.awaits_true_name):
            return
        with self._store.db.writing() as connection:
            current = mirrors.find(connection, mirror.name)
            if not current or current.options.upstream != mirror.options.upstream:
                return  # it was edited meanwhile, so this is another upstream's name
            if next_check_in:
                mirror_names.set_name_check(connection, mirror.id, int(time.time()) + next_check_in)
            if identity and identity.gitlab_id:
                mirrors.set_upstream_id(connection, mirror.id, identity.gitlab_id)
            if identity and identity.name and identity.description is not None:
                mirrors.set_upstream_description(connection, mirror.id, identity.description)
            if name:
                mirror_names.set_true_name(connection, mirror.id, name)
                _add_place(connection, current, name, self._redirect)
            if current.awaits_true_name:
                _adopt(connection, current, name)

    def _wait(self) -> "tuple[Identity | None, int | None]":
        """The API's answer, and the seconds until it is to be asked again, if it was asked."""
        if self._answer is None:
            return None, None
        try:
            identity = self._answer.result(max(0, self._deadline - time.monotonic()))
        except RateLimitedError:
            return None, None
        except Exception as error:  # the name is not worth a failed sync, whatever the cause
            log.debug("%s: the API did not tell the true name: %r", self._mirror.name, error)
            return None, SECONDS_TO_RETRY
        return identity, SECONDS_BETWEEN_CHECKS if identity else None


def ask_at_next_sync(store: Store, mirror: Mirror) -> None:
    if _api_of(mirror):
        with store.db.writing() as connection:
            mirror_names.set_name_check(connection, mirror.id, 0)


def _api_of(mirror: Mirror) -> Api | None:
    with suppress(ForgeError):
        return known_api(mirror.options, mirror.archive_name)
    return None


def _ask_api(store: Store, mirror: Mirror) -> "Identity | None":
    """None if the budget is too short. Only a new mirror's archives depend on the answer."""
    # Imported late: httpx takes longer to load than a sync with nothing new takes to run.
    from forge.upstreams.budget import Budget
    from forge.upstreams.identity import read_identity

    api = logins.api_with_token(store, mirror)
    assert api
    budget, upstream = Budget(store, api.root, api.token), mirror.options.upstream.url
    if not mirror.awaits_true_name and budget.short_until():
        return None
    try:
        return read_identity(api, budget, upstream, PATIENCE_SECONDS)
    except RefusedError:
        if not api.other_root:
            raise
    return read_identity(replace(api, root=api.other_root), budget, upstream, PATIENCE_SECONDS)


def _telling_redirect(upstream: Address, url: str | None) -> Address | None:
    """The redirect's target, unless it only adds `.git` or is on another host, such as a cache."""
    if url is None or (target := split_address(url)).path == upstream.path:
        return None
    return target if _is_same_host(target, upstream) or target.public_host else None


def _is_same_host(one: Address, other: Address) -> bool:
    return one.hostname.removeprefix("www.") == other.hostname.removeprefix("www.")


def _usable(name: str) -> str | None:
    """The name goes into archives, headers and pages, so it must be fit for a mirror."""
    with suppress(InvalidInputError):
        return clean_name(name)
    return None


def _add_place(connection: Connection, mirror: Mirror, name: str, redirect: Address | None) -> None:
    """Makes `/HOST/NAME` find the mirror, now and after later renames."""
    upstream = mirror.options.upstream
    if not upstream.host or (redirect and not _is_same_host(redirect, upstream)):
        return
    if redirect or not f"/{fold(upstream.path)}".endswith(f"/{fold(name)}"):
        place = replace(upstream, path=redirect.path if redirect else name).place
        other_places.add(connection, mirror.id, place_key(place))


def _adopt(connection: Connection, mirror: Mirror, name: str | None) -> None:
    """Settles what a new mirror's archives are named after, and makes that an alias if it can."""
    mirror_names.settle_archive_name(connection, mirror.id, name or mirror.archive_name)
    # A stranger's request must not choose which host a name without one stands for.
    if name and not starts_with_a_host(name) and not mirror.is_on_demand:
        learn_if_free(connection, mirror.id, name)


def _source(options: MirrorOptions) -> tuple[object, ...]:
    """All that decides whom the inquiry asks, and with which token."""
    api = options.api, options.api_url, options.api_credential
    return options.upstream, options.credential, api


def follow_new_options(connection: Connection, mirror: Mirror, options: MirrorOptions) -> None:
    """Forgets what the old upstream told, unless the new one is the same repository."""
    if _source(options) != _source(mirror.options):
        mirror_names.set_name_check(connection, mirror.id, 0)
    old, upstream = mirror.options.upstream, options.upstream
    if upstream.place == old.place:
        return
    if _is_same_host(upstream, old) and upstream.key in other_places.of(connection, mirror.id):
        other_places.add(connection, mirror.id, old.key)
        return
    other_places.clear(connection, mirror.id)
    mirror_names.set_true_name(connection, mirror.id, None)
    mirrors.set_upstream_id(connection, mirror.id, None)
    mirrors.set_upstream_description(connection, mirror.id, "")
