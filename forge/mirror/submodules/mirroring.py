"""Finds or adds the mirror of a submodule, and passes the parent's options on to it."""

import shlex
from collections.abc import Callable
from dataclasses import dataclass, replace

from forge.base.errors import Cause, SyncError
from forge.base.text import printable
from forge.config.prefixes import Prefixes
from forge.db.submodules import queries as submodules
from forge.db.submodules import states as submodule_states
from forge.git.transport import Login
from forge.mirror import editing, logins, registry
from forge.mirror.adding import add_under_free_name
from forge.mirror.names import starts_with_a_host
from forge.mirror.progress import Report
from forge.mirror.registry import Choices
from forge.records.addresses import Address, AddressKind, split_address
from forge.records.mirrors import SEES_ALL, Mirror
from forge.records.submodule_links import Link
from forge.records.submodules import GapReason, beside
from forge.store.finding import Finder
from forge.store.folder import Store
from forge.store.submodules import mirrors_for
from forge.upstreams.address import Upstream
from forge.upstreams.api import NO_API
from forge.upstreams.strangers import ForbiddenAddressError
from forge.upstreams.submodules import judge, parse_git_address


@dataclass(frozen=True)
class Source:
    """Where a submodule comes from."""

    verdict: Address | GapReason  # from where forge may fetch it by itself, or else why not
    address: str = ""  # fit to show
    add_command: str = ""
    detail: str = ""

    def noted_in(self, link: Link) -> Link:
        objection = self.verdict if isinstance(self.verdict, GapReason) else None
        return replace(
            link, address=self.address, add_command=self.add_command, objection=objection
        )


def base_of(link: Link, parent: Mirror) -> Address:
    """What the link's address is relative to."""
    return split_address(link.base) if link.trail else parent.options.upstream


def source_of(link: Link, parent: Mirror, above: Mirror, prefixes: Prefixes) -> Source:
    """`above` is the mirror whose `.gitmodules` names the link."""
    base = base_of(link, parent)
    if link.submodule.is_relative and base.kind is AddressKind.FOLDER:
        name = beside(above.name, link.url)  # the folder's path is not for visitors to see
        option = shlex.quote(f"--name={(name or '').removesuffix('.git')}")
        command = f"forge add UPSTREAM {option}" if name else ""
        return Source(GapReason.FOLDER, printable(link.url), printable(command))
    try:
        address = parse_git_address(link.url, base)
    except ForbiddenAddressError as error:
        return Source(GapReason.BAD_ADDRESS, detail=str(error))
    verdict = judge(address, parent.options.upstream, prefixes)
    # As forge would add it: over SSH it would need a key, and its mirror would be private.
    to_add = verdict if isinstance(verdict, Address) else address
    return Source(verdict, address.url, shlex.join(("forge", "add", to_add.url)))


def find(store: Store, link: Link, parent: Mirror, above: Mirror) -> list[Mirror]:
    """Public ones first, since more visitors can use those."""
    with store.db.reading() as connection:
        finder = Finder(connection, SEES_ALL)
        found = mirrors_for(finder, above, base_of(link, parent), link.submodule)
    return sorted(found, key=lambda mirror: mirror.options.private)


def add(
    store: Store,
    parent: Mirror,
    address: Address,
    report: Report,
    *,
    is_private: bool,
    is_mirrored: Callable[[], bool],
) -> Mirror | None:
    """With no login if the host allows that. None if another run has just added it."""
    options = parent.options
    api = NO_API if options.api == NO_API else None
    anonymous = Choices(interval=options.interval, lfs=options.lfs, private=is_private, api=api)

    def attempt(login: Login, choices: Choices) -> Mirror | None:
        upstream = Upstream(address.url, address.path, _spellings(address), login)
        return add_under_free_name(
            store,
            upstream,
            choices,
            report,
            is_mirrored,
            needs_host=starts_with_a_host(upstream.default_name),
            parent=parent,
        )

    if address.kind is not AddressKind.SSH:  # which has no anonymous way in
        try:
            return attempt(Login(), anonymous)
        except SyncError as error:
            is_on_parents_host = address.origin == options.upstream.origin
            may_log_in = is_on_parents_host and logins.has_login(store, parent)
            if error.cause not in (Cause.DENIED, Cause.MISSING) or not may_log_in:
                raise
    logins.upstream_login(store, parent)  # raises if the credential is now for another host
    with_login = replace(anonymous, credential=options.credential, private=True)
    return attempt(logins.typed_login(store, parent), with_login)


def _spellings(address: Address) -> tuple[str, ...]:
    """A web host may know the repository only with `.git`, or only without."""
    url = address.url
    if not address.is_web:
        return (url,)
    return url, url.removesuffix(".git") if url.endswith(".git") else f"{url}.git"


def pass_options_on(store: Store, parent: Mirror, holder: Mirror, *, is_public_use: bool) -> None:
    """Only to a mirror that was added for a submodule, and only what the operator has not set."""
    with store.db.reading() as connection:
        inherited = submodule_states.inherited_options(connection, holder.id)
        users = submodules.parents_of(connection, holder.id) if inherited else []
    if not inherited:
        return
    holder = registry.find_mirror(store, holder.name)
    options = holder.options
    if "lfs" in inherited and parent.options.lfs:
        options = replace(options, lfs=True)
    if "private" in inherited and all(each.options.private for each in (parent, *users)):
        options = replace(options, private=True)
    elif "private" in inherited and is_public_use:
        # Otherwise any public repository could publish a mirror of an internal host, by naming it.
        is_own = options.upstream.origin == parent.options.upstream.origin
        options = replace(options, private=options.private and not is_own)
    if options != holder.options:
        editing.set_options(store, holder, options)
