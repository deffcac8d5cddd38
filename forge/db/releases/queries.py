"""Reads releases and assets, for pages, APIs and downloads."""

from collections.abc import Collection, Iterable
from dataclasses import fields, replace
from typing import Any, Literal

from sqlalchemy import ColumnElement, Connection, Row, select, true

from forge.db.releases.tables import assets, releases
from forge.db.rows import PAGE_SIZE, batches, fetch_page
from forge.records.pages import Page
from forge.records.releases import Asset, Release

RELEASE_COLUMNS = [field.name for field in fields(Release) if field.name != "assets"]
ASSET_COLUMNS = [field.name for field in fields(Asset)]

_RELEASES = select(*releases.c[*RELEASE_COLUMNS])
_ASSETS = select(*assets.c[*ASSET_COLUMNS]).order_by(assets.c.id)


def _release(row: Row[*tuple[Any, ...]]) -> Release:
    return Release(*row)


def _assets(connection: Connection, mirror_id: int, *where: ColumnElement[bool]) -> list[Asset]:
    query = _ASSETS.where(assets.c.mirror_id == mirror_id, *where)
    return [Asset(*row) for row in connection.execute(query)]


def _with_assets(connection: Connection, mirror_id: int, found: list[Release]) -> list[Release]:
    by_tag: dict[str, list[Asset]] = {release.tag: [] for release in found}
    for batch in batches(by_tag):
        for asset in _assets(connection, mirror_id, assets.c.tag.in_(batch)):
            by_tag[asset.tag].append(asset)
    return [replace(release, assets=tuple(by_tag[release.tag])) for release in found]


def _releases(connection: Connection, mirror_id: int, where: ColumnElement[bool]) -> list[Release]:
    rows = connection.execute(_RELEASES.where(releases.c.mirror_id == mirror_id, where))
    return _with_assets(connection, mirror_id, [_release(row) for row in rows])


def page(
    connection: Connection,
    mirror_id: int,
    number: int,
    size: int = PAGE_SIZE,
    *,
    order_by: Literal["published_at", "created_at"] = "published_at",
    descending: bool = True,
    with_deleted: bool = False,
) -> Page[Release]:
    query = _RELEASES.where(releases.c.mirror_id == mirror_id)
    if not with_deleted:
        query = query.where(releases.c.deleted_at.is_(None))
    order = (key.desc() if descending else key for key in releases.c[order_by, "host_id", "tag"])
    found = fetch_page(connection, query.order_by(*order), _release, number, size)
    return replace(found, items=_with_assets(connection, mirror_id, found.items))


def by_tag(connection: Connection, mirror_id: int, tags: Iterable[str]) -> dict[str, Release]:
    """Also those that the upstream has deleted."""
    return {
        release.tag: release
        for batch in batches(tags)
        for release in _releases(connection, mirror_id, releases.c.tag.in_(batch))
    }


def by_host_id(connection: Connection, mirror_id: int, host_id: int) -> Release | None:
    """A release whose tag was changed is here twice. This gives the present one."""
    found = _releases(connection, mirror_id, releases.c.host_id == host_id)
    return min(found, key=lambda each: bool(each.deleted_at), default=None)


def tags_without_host_id(connection: Connection, mirror_id: int) -> list[str]:
    conditions = releases.c.mirror_id == mirror_id, releases.c.host_id == 0
    return list(connection.scalars(select(releases.c.tag).where(*conditions)))


def latest(connection: Connection, mirror_id: int) -> Release | None:
    return next(iter(_releases(connection, mirror_id, releases.c.is_latest == true())), None)


def latest_tag(connection: Connection, mirror_id: int) -> str | None:
    is_latest = releases.c.mirror_id == mirror_id, releases.c.is_latest == true()
    tag: str | None = connection.scalar(select(releases.c.tag).where(*is_latest))
    return tag


def released_among(connection: Connection, mirror_id: int, tags: Collection[str]) -> set[str]:
    """Those of the tags that have a release, even a deleted one."""
    query = select(releases.c.tag).where(releases.c.mirror_id == mirror_id)
    queries = (query.where(releases.c.tag.in_(batch)) for batch in batches(tags))
    return {tag for each in queries for tag in connection.scalars(each)}


def asset(connection: Connection, mirror_id: int, asset_id: int) -> Asset | None:
    return next(iter(_assets(connection, mirror_id, assets.c.id == asset_id)), None)


def assets_by_host_id(connection: Connection, mirror_id: int, host_id: int) -> list[Asset]:
    """More than one if the upstream has renamed the asset. `first_choice` picks among them."""
    return _assets(connection, mirror_id, assets.c.host_id == host_id)


def assets_at(connection: Connection, mirror_id: int, tag: str, path: str) -> list[Asset]:
    """Every version that has had this address."""
    return _assets(connection, mirror_id, assets.c.tag == tag, assets.c.path == path)


def assets_in_place(connection: Connection, mirror_id: int, place: str) -> list[Asset]:
    return _assets(connection, mirror_id, assets.c.place == place)


def assets_once_latest(connection: Connection, mirror_id: int, path: str) -> list[Asset]:
    """Those with this path in any release that is, or has been, the latest."""
    tags = select(releases.c.tag).where(releases.c.mirror_id == mirror_id, releases.c.was_latest)
    return _assets(connection, mirror_id, assets.c.tag.in_(tags), assets.c.path == path)


def assets_not_held(connection: Connection, mirror_id: int) -> list[Asset]:
    """Those that could be fetched."""
    conditions = assets.c.sha256.is_(None), assets.c.gone_at.is_(None), ~assets.c.is_external
    return _assets(connection, mirror_id, *conditions)
