"""Downloads a file for a mirror: with its login, within the site's limits, onto the data disk."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field
from functools import partial

from forge.base import disk
from forge.base.errors import Cause, SyncError
from forge.files.draft import Draft
from forge.mirror import logins
from forge.mirror.disk_room import free_bytes, make_room
from forge.mirror.progress import Progress, Report
from forge.records.addresses import split_address
from forge.records.files import Digest
from forge.records.mirrors import Mirror
from forge.store.folder import Store
from forge.upstreams.api import known_api
from forge.upstreams.download import Download, Reach, basic_login
from forge.upstreams.http.client import open_http
from forge.upstreams.strangers import WebAddress, parse_web_address

BeforeWriting = Callable[[int, int | None], None]


@dataclass(frozen=True)
class Wanted:
    url: str
    size: int | None = None
    digest: Digest | None = None
    headers: Mapping[str, str] = field(default_factory=dict)
    with_login: bool = False  # never for a stranger's request
    is_operators: bool = False  # the operator typed the URL, so its host may be a private one
    commit_id: str = ""  # if `forge forget` of that commit must remove an unfinished download
    max_bytes: int | None = None  # if less than the site's limit is left for it


@contextmanager
def download(
    store: Store,
    mirror: Mirror,
    wanted: Wanted,
    report: Report,
    around: Callable[[Draft], AbstractContextManager[object]] = nullcontext,
) -> Iterator[Draft]:
    """Gives the whole, checked file, for `keeping.keep`. Raises SyncError if it cannot be had.

    What arrived before a failure stays for a week, and the next attempt goes on from there.
    `around` wraps both the download and the caller's block.
    """
    logins.refuse_if_imported(mirror)
    address = parse_web_address(wanted.url)
    reach = _reach(store, mirror, wanted, address)
    name = f"{address.url} {wanted.size} {wanted.digest}"
    report(Progress(f"Downloading {address}", on_upstream=True))
    with (
        store.files.drafting(mirror.id, name, wanted.commit_id, is_resumable=True) as draft,
        around(draft),
    ):
        with (
            within_disk(store, str(address), draft, report) as before_writing,
            open_http(mirror.options.upstream.url) as http,
        ):
            Download(
                http=http,
                reach=reach,
                address=address,
                headers=wanted.headers,
                size=wanted.size,
                digest=wanted.digest,
                draft=draft,
                before_writing=before_writing,
            ).run()
        report(Progress(f"Keeping {address}", on_upstream=False))
        yield draft


@contextmanager
def within_disk(store: Store, name: str, draft: Draft, report: Report) -> Iterator[BeforeWriting]:
    """Gives what makes room for the draft and reports its growth. A full disk is a SyncError."""
    try:
        yield partial(_before_writing, store, name, draft, report)
    except OSError as error:
        if not disk.is_full(error):
            raise
        raise _disk_full(name, draft) from None


def _before_writing(
    store: Store, name: str, draft: Draft, report: Report, step: int, total: int | None
) -> None:
    needed = total - draft.size if total else step
    can_never_fit = needed > free_bytes(store) + store.cache.space.used()
    if can_never_fit or not make_room(store, min(needed, step)):
        raise _disk_full(name, draft)
    of_total = f" of {total / 2**20:,.0f}" if total else ""
    text = f"{draft.size / 2**20:,.0f}{of_total} MiB from {name}"  # a terminal cuts the end off
    report(Progress(text, on_upstream=True))


def _disk_full(name: str, draft: Draft) -> SyncError:
    draft.empty()
    return SyncError(Cause.DISK_FULL, f"the disk is full: there is no room for {name}")


def _reach(store: Store, mirror: Mirror, wanted: Wanted, address: WebAddress) -> Reach:
    api = known_api(mirror.options, mirror.archive_name)
    origins = [mirror.options.upstream.web_origin, api and api.root]
    own_hosts = {split_address(origin).host for origin in origins if origin}
    if wanted.is_operators:
        own_hosts.add(address.host)
    settings = store.settings
    return Reach(
        own_hosts=own_hosts,
        allowed_networks=settings.allowed_networks,
        logins=_logins(store, mirror) if wanted.with_login else {},
        max_bytes=min(filter(None, (settings.download_max_size, wanted.max_bytes)), default=0),
        seconds=settings.sync_timeout,
    )


def _logins(store: Store, mirror: Mirror) -> dict[str, list[str]]:
    """GitHub and GitLab take a token as `Bearer`, and other hosts what git would send."""
    found: dict[str, list[str]] = {}
    if (api := logins.api_with_token(store, mirror)) and api.token:
        found[split_address(api.root).origin] = [f"Bearer {api.token}"]
    login, upstream = logins.upstream_login(store, mirror), mirror.options.upstream
    if upstream.is_web and (token := login.password or login.username):
        values = found.setdefault(upstream.origin, [])
        if token.isascii() and f"Bearer {token}" not in values:
            values.append(f"Bearer {token}")
        values.append(basic_login(login))
    return found
