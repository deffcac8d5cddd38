"""Writes what the upstream says of its releases. Only `forge forget` takes held bytes away."""

from collections.abc import Collection, Iterable
from dataclasses import replace

from sqlalchemy import ColumnElement, Connection, delete, func, insert, select, update

from forge.db import kept_files, mirrors, tags
from forge.db.releases import fetches, queries, states
from forge.db.releases.queries import ASSET_COLUMNS, RELEASE_COLUMNS
from forge.db.releases.tables import assets, releases
from forge.db.rows import batches
from forge.records.releases import UNLISTED, Asset, Listed, Release


def _is_release(mirror_id: int, tag: str) -> ColumnElement[bool]:
    return (releases.c.mirror_id == mirror_id) & (releases.c.tag == tag)


def _is_asset(mirror_id: int, asset_id: int) -> ColumnElement[bool]:
    return (assets.c.mirror_id == mirror_id) & (assets.c.id == asset_id)


def _values(record: Release | Asset, columns: Iterable[str]) -> dict[str, object]:
    return {name: getattr(record, name) for name in columns}


def commits_of(connection: Connection, mirror_id: int, names: Iterable[str]) -> dict[str, str]:
    """By tag, for those that the mirror has."""
    found = (tags.by_name(connection, mirror_id, batch) for batch in batches(names))
    return {tag.name: tag.commit.id for each in found for tag in each.values() if tag.commit}


def store(connection: Connection, mirror_id: int, listed: Iterable[Listed], now: int) -> None:
    by_tag = {each.release.tag: each for each in listed}
    stored = queries.by_tag(connection, mirror_id, by_tag)
    commits = commits_of(connection, mirror_id, by_tag)
    for tag, (release, knows_assets) in by_tag.items():
        old = stored.get(tag)
        commit_id = commits.get(tag) or release.commit_id or (old.commit_id if old else None)
        release = replace(release, commit_id=commit_id, is_latest=bool(old and old.is_latest))
        values = _values(release, RELEASE_COLUMNS)
        if old is None:
            connection.execute(insert(releases), {"mirror_id": mirror_id, **values})
        elif values != _values(old, RELEASE_COLUMNS):
            connection.execute(update(releases).where(_is_release(mirror_id, tag)).values(values))
        if knows_assets:
            _store_assets(connection, mirror_id, release, old.assets if old else (), now)
    recount(connection, mirror_id)


def _store_assets(
    connection: Connection, mirror_id: int, release: Release, stored: Iterable[Asset], now: int
) -> None:
    """Matches each listed asset with a stored version of it. The unmatched ones are new or gone."""
    unmatched: dict[str, list[Asset]] = {}  # by path, with those that are still offered first
    for old in sorted(stored, key=lambda each: bool(each.gone_at)):
        unmatched.setdefault(old.path, []).append(old)
    ids: dict[str, int] = {}  # by slot
    new = []
    for listed in {each.slot: each for each in release.assets}.values():
        candidates = unmatched.get(listed.path, [])
        if same := next((old for old in candidates if _is_same_file(old, listed)), None):
            candidates.remove(same)
            _update_asset(connection, mirror_id, same, listed)
            ids[listed.slot] = same.id
        else:
            new.append(replace(listed, commit_id=release.commit_id))
    ids |= _insert_assets(connection, mirror_id, new)
    for old in (each for group in unmatched.values() for each in group):
        if old.slot in ids and not old.sha256:  # nobody has had these bytes from us
            fetches.hand_over(connection, mirror_id, old.id, ids[old.slot], now)
            connection.execute(delete(assets).where(_is_asset(mirror_id, old.id)))
        elif not old.gone_at:
            _mark_gone(connection, mirror_id, [old.id], now)


def _is_same_file(old: Asset, listed: Asset) -> bool:
    if old.known_sha256 and listed.stated_sha256:
        return old.known_sha256 == listed.stated_sha256
    if listed.link_type and old.host_id != UNLISTED:
        return (old.host_id, old.url) == (listed.host_id, listed.url)
    sizes = {old.size, listed.size} - {None}
    return old.host_id in (listed.host_id, UNLISTED) and len(sizes) < 2


def _update_asset(connection: Connection, mirror_id: int, old: Asset, listed: Asset) -> None:
    ours = _values(old, ("id", "commit_id", "sha256", "held_at", "is_pinned"))
    size = {"size": old.size} if old.sha256 else {}
    values = _values(listed, ASSET_COLUMNS) | ours | size
    if values != _values(old, ASSET_COLUMNS):
        connection.execute(update(assets).where(_is_asset(mirror_id, old.id)).values(values))


def _insert_assets(connection: Connection, mirror_id: int, new: list[Asset]) -> dict[str, int]:
    """Returns their ids by slot."""
    if not new:
        return {}
    numbered = dict(zip(states.take_asset_ids(connection, mirror_id, len(new)), new, strict=True))
    rows = [
        {**_values(asset, ASSET_COLUMNS), "mirror_id": mirror_id, "id": asset_id}
        for asset_id, asset in numbered.items()
    ]
    connection.execute(insert(assets), rows)
    return {asset.slot: asset_id for asset_id, asset in numbered.items()}


def add_asset(connection: Connection, mirror_id: int, asset: Asset) -> None:
    """Adds an asset that has its id already, and may belong to no release."""
    connection.execute(insert(assets), {**_values(asset, ASSET_COLUMNS), "mirror_id": mirror_id})


def _mark_gone(connection: Connection, mirror_id: int, asset_ids: list[int], now: int) -> None:
    fetches.drop(connection, mirror_id, asset_ids)
    for batch in batches(asset_ids):
        rows = assets.c.mirror_id == mirror_id, assets.c.id.in_(batch)
        connection.execute(update(assets).where(*rows).values(gone_at=now))


def mark_deleted(connection: Connection, mirror_id: int, tag: str, now: int) -> None:
    release = queries.by_tag(connection, mirror_id, [tag]).get(tag)
    if release and not release.deleted_at:
        row = update(releases).where(_is_release(mirror_id, tag))
        connection.execute(row.values(deleted_at=now, is_latest=False))
        standing = [asset.id for asset in release.assets if not asset.gone_at]
        _mark_gone(connection, mirror_id, standing, now)
        recount(connection, mirror_id)


def set_latest(connection: Connection, mirror_id: int, tag: str | None) -> None:
    earlier = queries.latest_tag(connection, mirror_id)
    if earlier and earlier != tag:
        row = update(releases).where(_is_release(mirror_id, earlier))
        connection.execute(row.values(is_latest=False))
    if tag and earlier != tag:
        row = update(releases).where(_is_release(mirror_id, tag))
        connection.execute(row.values(is_latest=True, was_latest=True))


def _is_standing(mirror_id: int) -> ColumnElement[bool]:
    return (releases.c.mirror_id == mirror_id) & releases.c.deleted_at.is_(None)


def standing(connection: Connection, mirror_id: int) -> dict[str, int]:
    """By tag, when each release that the upstream has not deleted was created."""
    query = select(*releases.c["tag", "created_at"]).where(_is_standing(mirror_id))
    return dict(connection.execute(query).all())


def recount(connection: Connection, mirror_id: int) -> None:
    count = connection.scalar(select(func.count()).where(_is_standing(mirror_id)))
    mirrors.set_release_count(connection, mirror_id, count or 0)


def follow_tags(connection: Connection, mirror_id: int) -> None:
    """A tag may arrive after its release, or move, with no change in the API's list."""
    query = select(*releases.c["tag", "commit_id"]).where(_is_standing(mirror_id))
    known: dict[str, str | None] = dict(connection.execute(query).all())
    for tag, commit_id in commits_of(connection, mirror_id, known).items():
        if commit_id != known[tag]:
            row = update(releases).where(_is_release(mirror_id, tag))
            connection.execute(row.values(commit_id=commit_id))
            of_release = assets.c.mirror_id == mirror_id, assets.c.tag == tag
            rows = update(assets).where(*of_release, assets.c.commit_id.is_(None))
            connection.execute(rows.values(commit_id=commit_id))


def hold(connection: Connection, mirror_id: int, asset: Asset) -> None:
    values = _values(asset, ("sha256", "size", "held_at"))
    connection.execute(update(assets).where(_is_asset(mirror_id, asset.id)).values(values))
    fetches.drop(connection, mirror_id, [asset.id])


def set_pinned(connection: Connection, mirror_id: int, asset_id: int, is_pinned: bool) -> None:
    row = update(assets).where(_is_asset(mirror_id, asset_id))
    connection.execute(row.values(is_pinned=is_pinned))


def made_from(connection: Connection, mirror_id: int, commit_ids: Collection[str]) -> list[Release]:
    """The releases that are at any of these commits, or were when an asset of theirs was listed."""
    found: set[str] = set()
    for table in (releases, assets):
        query = select(*table.c["tag", "commit_id"]).where(table.c.mirror_id == mirror_id)
        found |= {tag for tag, at in connection.execute(query.distinct()) if at in commit_ids}
    return list(queries.by_tag(connection, mirror_id, sorted(found)).values())


def erase_release(connection: Connection, mirror_id: int, tag: str) -> None:
    for release in queries.by_tag(connection, mirror_id, [tag]).values():
        erase_assets(connection, mirror_id, release.assets)
    connection.execute(delete(releases).where(_is_release(mirror_id, tag)))


def erase_assets(connection: Connection, mirror_id: int, doomed: Collection[Asset]) -> None:
    kept_files.release(connection, mirror_id, [asset.holder for asset in doomed])
    fetches.drop(connection, mirror_id, [asset.id for asset in doomed])
    for asset in doomed:
        connection.execute(delete(assets).where(_is_asset(mirror_id, asset.id)))
