"""Finds where a mirror's Git LFS objects come from: a folder, or a server and the login for it."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from urllib.parse import unquote

from forge.base.errors import BadObjectError, Cause, NotFoundError, SyncError, TooLargeError
from forge.db import other_places
from forge.git.lfs_config import configured_server, objects_folder
from forge.git.remote import Remote
from forge.git.transport import Login
from forge.mirror import logins
from forge.mirror.progress import Report
from forge.mirror.sync import upstream_limits
from forge.records.addresses import AddressKind, split_address
from forge.records.mirrors import Mirror
from forge.store.folder import Store
from forge.store.revisions import default_revision
from forge.upstreams.download import Reach, basic_login
from forge.upstreams.http.client import open_http
from forge.upstreams.lfs.client import Client
from forge.upstreams.lfs.servers import Server, chosen_server, committed_server, default_server


def folder_of(mirror: Mirror) -> Path | None:
    """A local upstream's own objects. Its `.lfsconfig` is not read, as it has no host."""
    upstream = mirror.options.upstream
    if upstream.kind is not AddressKind.FOLDER or mirror.options.lfs_url:
        return None
    if upstream.url.startswith("file://"):
        path = unquote(upstream.url.removeprefix("file://"), errors="surrogateescape")
        return objects_folder(Path(path))
    return objects_folder(Path(upstream.url))


@contextmanager
def open_client(
    store: Store, mirror: Mirror, report: Report, *, with_login: bool = True
) -> Iterator[Client]:
    upstream, login = mirror.options.upstream, logins.upstream_login(store, mirror)
    server = _server_of(store, mirror)
    if not with_login:  # a stranger's request spends neither a token nor a key
        login, server = Login(), replace(server, ssh=None)
    own_origin = split_address(upstream.web_origin or server.address.origin)
    has_login = upstream.web_origin and (login.username or login.password)
    reach = Reach(
        own_hosts={own_origin.host, server.address.host},
        allowed_networks=store.settings.allowed_networks,
        logins={own_origin.origin: [basic_login(login)]} if has_login else {},
        max_bytes=store.settings.download_max_size,
        seconds=store.settings.sync_timeout,
    )

    def after_redirect() -> Server | None:
        is_guessed = upstream.is_web and server == default_server(upstream)
        return _redirected_server(store, mirror, login, report) if is_guessed else None

    with open_http(upstream.url) as http:
        yield Client(http, server, login, reach, after_redirect)


def _server_of(store: Store, mirror: Mirror) -> Server:
    if mirror.options.lfs_url:
        return chosen_server(mirror.options.lfs_url)
    if not (committed := _committed_address(store, mirror)):
        return default_server(mirror.options.upstream)
    with store.db.reading() as connection:
        other_keys = other_places.of(connection, mirror.id)
    return committed_server(committed, mirror.options.upstream, other_keys)


def _committed_address(store: Store, mirror: Mirror) -> str | None:
    try:
        commit_id = default_revision(store, mirror).commit_id
    except NotFoundError:  # a mirror of tags alone
        return None
    try:
        with store.looking_up(mirror.id) as repository:
            return configured_server(repository, commit_id)
    except (BadObjectError, TooLargeError) as error:
        message = f".lfsconfig is refused: {error}; name the Git LFS server with --lfs-url"
        raise SyncError(Cause.OTHER, message) from None


def _redirected_server(store: Store, mirror: Mirror, login: Login, report: Report) -> Server | None:
    """After a rename, some hosts redirect git's requests but not those of Git LFS."""
    moved = Remote(mirror.options.upstream, login, upstream_limits(store, report)).probe()
    return default_server(split_address(moved)) if moved else None
