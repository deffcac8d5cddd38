"""Brings a mirror the assets and releases that a request lacked."""

import time
from dataclasses import replace

from forge.base.errors import Cause, SyncError
from forge.db.releases import imports, queries, states
from forge.mirror import editing, logins, registry
from forge.mirror.demand import room
from forge.mirror.downloading import Wanted, download
from forge.mirror.progress import Report
from forge.mirror.releases.assets import refuse_web_page
from forge.mirror.releases.importing import import_locked
from forge.records.demands import UnlistedAsset
from forge.records.mirrors import Mirror, MirrorOptions
from forge.records.releases import UNLISTED, Asset, first_choice
from forge.store import keeping
from forge.store.folder import Store
from forge.upstreams.api import NO_API, known_api
from forge.upstreams.download import TooLargeDownloadError


def bring_asset(store: Store, mirror: Mirror, wanted: UnlistedAsset, report: Report) -> None:
    """Downloads it from its own address, since GitHub's API allows only 60 requests an hour."""
    name, now = (wanted.path or wanted.place).rpartition("/")[2], int(time.time())
    left = room.bytes_left(store)
    with store.db.reading() as connection:
        commit_id = imports.commits_of(connection, mirror.id, [wanted.tag]).get(wanted.tag)
    asset = Asset(wanted.tag, name, wanted.path, wanted.url, UNLISTED, wanted.place)
    order = Wanted(
        wanted.url, with_login=mirror.options.private, commit_id=commit_id or "", max_bytes=left
    )
    try:
        with download(store, mirror, order, report) as draft:
            refuse_web_page(asset, draft)
            with store.db.writing() as connection:
                [asset_id] = states.take_asset_ids(connection, mirror.id, 1)
            asset = replace(asset, id=asset_id, commit_id=commit_id, created_at=now, updated_at=now)
            asset = replace(asset, sha256=draft.sha256, size=draft.size, held_at=now)
            with keeping.keep(store, mirror, draft, asset.holder, asset.description) as connection:
                imports.add_asset(connection, mirror.id, asset)
    except TooLargeDownloadError:
        if left < store.settings.download_max_size:
            raise room.over_disk(store) from None
        raise


def is_offered(store: Store, mirror: Mirror, wanted: UnlistedAsset) -> bool:
    """Whether an import has listed it, or another of its addresses has brought it, meanwhile."""
    with store.db.reading() as connection:
        if wanted.place:
            versions = queries.assets_in_place(connection, mirror.id, wanted.place)
        else:
            versions = queries.assets_at(connection, mirror.id, wanted.tag, wanted.path)
    asset = first_choice(versions)
    return bool(asset and (asset.sha256 or asset.is_external or mirror.options.releases))


def bring_releases(store: Store, mirror: Mirror, api_kind: str, report: Report) -> None:
    """Switches `--releases` on for a mirror made on demand. The caller holds the import's lock.

    The operator may have edited the mirror, or taken it over, since the request was made.
    """
    before = mirror.options
    if not logins.may_fetch_for_visitors(store, mirror):
        return
    if not before.releases:
        if before.api == NO_API or not mirror.is_on_demand:
            return
        api = before.api if known_api(before, "") else api_kind
        mirror = _with_options(store, mirror, replace(before, releases=True, api=api))
    try:
        state = import_locked(store, mirror, report)
    except SyncError as error:
        # Switch them off again, or each sync would fail to import them.
        if not before.releases and error.cause is not Cause.UNREACHABLE:
            current = registry.find_mirror(store, mirror.name)
            if current.id == mirror.id and current.is_on_demand:
                _with_options(store, current, before)
        raise
    if state.imported_at is None:
        raise SyncError(Cause.OTHER, "the API's rate limit is spent, so its releases must wait")


def _with_options(store: Store, mirror: Mirror, chosen: MirrorOptions) -> Mirror:
    options = replace(mirror.options, releases=chosen.releases, api=chosen.api)
    editing.set_options(store, mirror, options)
    return replace(mirror, options=options)
