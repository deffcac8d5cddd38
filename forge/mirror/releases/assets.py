"""Fetches an asset, and keeps it."""

import os
import time
from contextlib import AbstractContextManager, suppress
from dataclasses import replace

from forge.base.errors import Cause, InvalidInputError, SyncError
from forge.db.releases import fetches, imports, queries
from forge.files.draft import Draft
from forge.mirror.downloading import Wanted, download
from forge.mirror.progress import Progress, Report, as_sync_error
from forge.mirror.releases import source, timetables
from forge.records.fetching import SECONDS_BETWEEN_PIECES, SECONDS_BETWEEN_SIGNS
from forge.records.files import Digest
from forge.records.mirrors import Mirror
from forge.records.releases import Asset
from forge.store import keeping
from forge.store.folder import Store
from forge.upstreams.api import Api
from forge.upstreams.budget import Budget
from forge.upstreams.download import WrongBytesError
from forge.upstreams.errors import HeldBackError, RateLimitedError, RefusedError
from forge.upstreams.links import Link
from forge.upstreams.releases import api_path_of

_WEB_PAGE = "its link leads to a web page, such as one for signing in"


def through_api(store: Store, mirror: Mirror, link: Link) -> Wanted | None:
    """For `forge pin`: another way to an asset or an upload, whose own address takes no token.

    It works with releases off too.
    """
    try:
        api = source.possible_apis(store, mirror, with_login=True)[0]
    except InvalidInputError:  # no API is known
        return None
    if not api.token:
        return None
    if not link.asset:
        return _by_api(api, link.rest) if link.rest.startswith("uploads/") else None
    tag, name = link.asset
    try:
        release = source.read_release(store, mirror, tag, with_login=True).release
    except RateLimitedError as limit:
        raise _rate_limited(limit) from None
    below = (api_path_of(asset) for asset in release.assets if asset.path == name)
    return next((_by_api(api, each) for each in below if each), None)


def _by_api(api: Api, path: str) -> Wanted:
    headers = {"Accept": "application/octet-stream"}
    return Wanted(f"{api.url}/{path}", headers=headers, with_login=bool(api.token))


def fetch_locked(store: Store, mirror: Mirror, asset_id: int, report: Report) -> Asset | None:
    """The caller holds the fetch's lock. None if the upstream has replaced the asset."""
    with store.db.reading() as connection:
        asset = queries.asset(connection, mirror.id, asset_id)
        fetch = fetches.find(connection, mirror.id, asset_id)
    if not (asset and fetch):
        return None
    is_ahead = fetch.ahead_at is not None and fetch.ahead_at <= time.time()
    # A stranger's wish spends no login. Whoever can ask a private mirror has a token.
    with_login = mirror.options.private or is_ahead
    try:
        return _fetch(store, mirror, asset, _SignsOfLife(store, mirror, asset, report), with_login)
    except Exception as error:
        failure = as_sync_error(error)
    if isinstance(failure, WrongBytesError) or failure.cause is Cause.MISSING:
        # It may have been replaced since the last import.
        with suppress(SyncError, RateLimitedError, HeldBackError):
            source.reread_release(store, mirror, asset.tag, with_login=with_login)
    failure = SyncError(failure.cause, f"cannot fetch {asset.tag}/{asset.name}: {failure}")
    with store.db.writing() as connection:
        if not timetables.record_fetch_failure(
            connection, store.settings, mirror, asset_id, failure
        ):
            return None
    raise failure


class _SignsOfLife:
    """Passes progress on, and tells waiting visitors that bytes are arriving."""

    def __init__(self, store: Store, mirror: Mirror, asset: Asset, report: Report) -> None:
        self._store, self._mirror, self._asset, self._report = store, mirror, asset, report
        self._has_begun = False
        self._next_sign_at = 0.0

    def __call__(self, progress: Progress) -> None:
        self._report(progress)
        # The first report comes before the upstream has answered.
        if self._has_begun and time.monotonic() > self._next_sign_at:
            self._next_sign_at = time.monotonic() + SECONDS_BETWEEN_SIGNS
            until = int(time.time()) + SECONDS_BETWEEN_PIECES
            with self._store.db.writing() as connection:
                fetches.keep_waiting(connection, self._mirror.id, self._asset.id, until)
        self._has_begun = True


def _fetch(store: Store, mirror: Mirror, asset: Asset, report: Report, with_login: bool) -> Asset:
    if asset.sha256 and keeping.is_whole(store, asset.sha256):
        with store.db.writing() as connection:
            fetches.drop(connection, mirror.id, [asset.id])
        return asset
    offers = store.files.offers(mirror.id, asset.tagged_slot)

    def offering(draft: Draft) -> AbstractContextManager[None]:
        return offers.offering(asset.id, draft, lambda: not _is_web_page(asset, draft))

    refusals: list[SyncError] = []
    for wanted in _ways(store, mirror, asset, with_login):
        try:
            if wanted.with_login:
                _spend_a_request(store, mirror)
            with download(store, mirror, wanted, report, offering) as draft:
                refuse_web_page(asset, draft)
                return _keep(store, mirror, asset, draft)
        except RefusedError as refusal:
            refusals.append(refusal)
    raise refusals[0] if refusals else SyncError(Cause.OTHER, "the API gives no address for it")


def _ways(store: Store, mirror: Mirror, asset: Asset, with_login: bool) -> list[Wanted]:
    """A browser's address costs nothing of the rate limit, but takes no token."""
    digest = Digest("sha256", asset.known_sha256) if asset.known_sha256 else None
    plain = Wanted(asset.url, asset.size, digest, commit_id=asset.commit_id or "")
    ways = [plain] if asset.url else []
    if path := api_path_of(asset):
        api = source.possible_apis(store, mirror, with_login=with_login)[0]
        by_api = replace(
            _by_api(api, path), size=plain.size, digest=digest, commit_id=plain.commit_id
        )
        if api.token or not ways:
            ways.insert(0 if mirror.options.private else len(ways), by_api)
    return ways


def _spend_a_request(store: Store, mirror: Mirror) -> None:
    """Raises while the token's rate limit is used up."""
    api = source.possible_apis(store, mirror, with_login=True)[0]
    try:
        with Budget(store, api.root, api.token).one_request():
            pass  # the download is made outside, as other requests may have to wait for this block
    except RateLimitedError as limit:
        raise _rate_limited(limit) from None


def _rate_limited(limit: RateLimitedError) -> RefusedError:
    minutes = max(1, round((limit.until - time.time()) / 60))
    return RefusedError(429, f"the API's rate limit is used up for about {minutes} min")


def refuse_web_page(asset: Asset, draft: Draft) -> None:
    if _is_web_page(asset, draft):
        draft.empty()
        raise RefusedError(403, _WEB_PAGE)


def _is_web_page(asset: Asset, draft: Draft) -> bool:
    """GitLab answers 200 with its sign-in page, which would otherwise be kept for good."""
    if asset.size is not None or asset.file_name.lower().endswith((".html", ".htm")):
        return False
    start = os.pread(draft.file.fileno(), 200, 0).lstrip().lower()
    return start.startswith((b"<!doctype html", b"<html"))


def _keep(store: Store, mirror: Mirror, asset: Asset, draft: Draft) -> Asset:
    held_at = asset.held_at or int(time.time())
    held = replace(asset, sha256=draft.sha256, size=draft.size, held_at=held_at)
    with keeping.keep(store, mirror, draft, asset.holder, asset.description) as connection:
        current = queries.asset(connection, mirror.id, asset.id)
        if current is None or current.sha256 not in (None, held.sha256):
            raise SyncError(Cause.OTHER, "it was replaced or forgotten during its download")
        imports.hold(connection, mirror.id, held)
    return held
