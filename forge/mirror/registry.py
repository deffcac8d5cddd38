"""Finds, registers and removes mirrors."""

import contextlib
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, fields, replace

from forge.base.errors import InvalidInputError, NotFoundError
from forge.base.locks import locked, locked_if_free
from forge.db import mirrors, misses
from forge.db.engine import Connection
from forge.db.owners import repositories as owner_repositories
from forge.mirror import aliases
from forge.mirror.names import clean_name
from forge.mirror.submodules import timetable as submodule_work
from forge.records.addresses import Address, split_address
from forge.records.hosts import Host
from forge.records.mirrors import Mirror, MirrorOptions
from forge.records.pulls import HostKind
from forge.store.folder import Store
from forge.upstreams.address import Upstream
from forge.upstreams.api import NO_API, find_api


@dataclass(frozen=True)
class Choices:
    """The options that the operator gave. None leaves one as it is; 0 and "" reset it."""

    description: str | None = None
    interval: int | None = None
    branches: tuple[str, ...] | None = None
    tags: tuple[str, ...] | None = None
    credential: str | None = None
    private: bool | None = None
    pulls: bool | None = None
    api: str | None = None
    api_url: str | None = None
    api_credential: str | None = None
    freeze_tags: bool | None = None
    releases: bool | None = None
    assets: tuple[str, ...] | None = None
    submodules: bool | None = None
    lfs: bool | None = None
    lfs_url: str | None = None
    aliases: tuple[str, ...] = ()  # to add
    dropped_aliases: tuple[str, ...] = ()  # "" stands for all

    def for_new_mirror(self, upstream: Upstream, *, private: bool = False) -> MirrorOptions:
        return self.applied_to(MirrorOptions(upstream.address, private=private), upstream)

    def applied_to(self, options: MirrorOptions, upstream: Upstream | None) -> MirrorOptions:
        given = {field.name: getattr(self, field.name, None) for field in fields(options)}
        options = replace(options, **{k: v for k, v in given.items() if v is not None})
        needs_login = upstream and upstream.needs_login
        implies_private = self.private is None and bool(self.credential or needs_login)
        options = replace(
            options,
            upstream=upstream.address if upstream else options.upstream,
            interval=options.interval or None,
            credential=options.credential or None,
            private=options.private or implies_private,
            api=options.api or None,
            api_url=options.api_url or None,
            api_credential=options.api_credential or None,
            releases=options.releases or (self.releases is None and bool(self.assets)),
            lfs=options.lfs or (self.lfs is None and bool(self.lfs_url)),
            lfs_url=options.lfs_url or None,
        )
        if not find_api(options, ""):
            self._refuse_what_needs_an_api(options)
        return options

    def _refuse_what_needs_an_api(self, options: MirrorOptions) -> None:
        if options.releases:
            raise InvalidInputError(
                "releases come from the API of GitHub or GitLab; for a host other than github.com "
                "or gitlab.com, name it with --api or --api-url, or else give --no-releases"
            )
        # On a public host, a token for the API also serves to learn the true name.
        has_idle_token = self.api_credential and not options.upstream.public_host
        is_set_up = self.api_url or has_idle_token or self.api in list(HostKind)
        is_switched_off = self.pulls is False or self.releases is False or self.api == NO_API
        if is_set_up and not is_switched_off:
            raise InvalidInputError(
                "the API's options need pull requests or releases to be on and, for a host other "
                "than github.com or gitlab.com, the API's kind or address; "
                "see --pulls, --releases, --api, --api-url"
            )


def find_mirror(store: Store, name: str) -> Mirror:
    with store.db.reading() as connection:
        mirror = mirrors.find_by_any_name(connection, name.strip().strip("/").removesuffix(".git"))
    if mirror is None or mirror.pending:
        raise NotFoundError("mirror", name)
    return mirror


def all_mirrors(store: Store) -> list[Mirror]:
    with store.db.reading() as connection:
        return mirrors.every(connection)


def not_yet_mirrored(store: Store, upstreams: Iterable[Upstream]) -> set[str]:
    """The URLs of those that no mirror follows, however its address was spelled."""
    with store.db.reading() as connection:
        return {each.url for each in upstreams if not following(connection, each)}


def mirrors_at(store: Store, address: Address) -> list[Mirror]:
    """Those that `/HOST/PATH` finds for this web address: over any protocol, or after a rename."""
    host = Host.parse(address.host)
    with store.db.reading() as connection:
        found = mirrors.following(connection, [address])
    return [each for each in found if host and host.serves(each.options.upstream)]


def following(connection: Connection, upstream: Upstream) -> list[Mirror]:
    """The mirrors of any meaning of what the operator typed, over the same protocol and port."""
    meanings = [upstream.address, *map(split_address, upstream.candidates)]
    return [each for each in mirrors.following(connection, meanings) if _follows(each, meanings)]


def _follows(mirror: Mirror, meanings: list[Address]) -> bool:
    """For a mirror that was found by these addresses' places, which ignore protocol and port."""
    own = mirror.options.upstream
    if all(each.place != own.place for each in meanings):  # found by a former or newer name
        return any(each.origin == own.origin for each in meanings)
    return any(each.identity == own.identity for each in meanings)


@contextlib.contextmanager
def holding(store: Store, name: str) -> Iterator[Mirror]:
    """The mirror as it is once its lock is ours."""
    while True:
        locked_name = find_mirror(store, name).name
        with locked(store.lock(locked_name)):
            mirror = find_mirror(store, name)
            if mirror.name == locked_name:  # or else it was renamed while we waited
                yield mirror
                return


def default_name(upstream: Upstream) -> str:
    try:
        return clean_name(upstream.default_name)
    except InvalidInputError as error:
        raise InvalidInputError(f"{error}; give the mirror a name of your own") from None


def create_pending(
    store: Store, name: str, options: MirrorOptions, other_names: Iterable[str], is_named: bool
) -> Mirror:
    """The caller holds the name's lock. Unless the operator chose it, the true name is awaited."""
    with store.db.writing() as connection:
        aliases.refuse_if_taken(connection, name)
        while True:
            mirror = mirrors.create(connection, name, options, int(time.time()), not is_named)
            # After the database was lost or restored, an id's files may be another mirror's.
            if not (store.repository(mirror.id).exists() or store.secret(mirror.id).exists()):
                aliases.add(connection, mirror.id, other_names)
                return mirror
            mirrors.remove(connection, mirror.id)


def remove_mirror(store: Store, name: str) -> Mirror:
    with holding(store, name) as mirror:
        with store.db.writing() as connection:
            misses.erase_of_mirror(connection, mirror.id)
            mirrors.set_pending(connection, mirror.id, True)
            submodule_work.note_removal(connection, mirror)
            owner_repositories.note_removal(connection, mirror.id)
        erase(store, mirror)
    store.db.empty_write_ahead_log()
    return mirror


def clear_abandoned(store: Store) -> None:
    """Finishes what an `add` or `remove` left undone when it was killed."""
    with store.db.reading() as connection:
        pending = mirrors.every(connection, pending=True)
    for candidate in pending:
        with locked_if_free(store.lock(candidate.name)) as is_abandoned:
            with store.db.reading() as connection:
                mirror = mirrors.find(connection, candidate.name)
            if is_abandoned and mirror and mirror.pending:
                erase(store, mirror)


def erase(store: Store, mirror: Mirror) -> None:
    # Imported late: it leads to most of forge, and most commands only look mirrors up.
    from forge.mirror.belongings import BELONGINGS

    for kind in BELONGINGS:
        kind.remove(store, mirror.id)
    with store.db.writing() as connection:
        mirrors.remove(connection, mirror.id)
