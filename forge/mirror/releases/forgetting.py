"""What `forge forget` takes of releases: only what the upstream itself has withdrawn."""

from collections.abc import Collection

import msgspec

from forge.db.engine import Connection
from forge.db.releases import imports, queries
from forge.records.releases import UNLISTED


class ForgottenReleases(msgspec.Struct):
    """Part of the saved plan of a `forge forget`."""

    tags: list[str] = []  # of deleted releases, which go with their notes and assets
    assets: dict[int, str] = {}  # by id: deleted or replaced assets of releases that stay
    standing: list[str] = []  # releases of those commits that the upstream still lists


def choose_releases(
    connection: Connection, mirror_id: int, commit_ids: Collection[str]
) -> ForgottenReleases:
    chosen = ForgottenReleases()
    # Nothing tells whether the upstream still has these. If it does, a request brings them back.
    unlisted = queries.assets_by_host_id(connection, mirror_id, UNLISTED)
    chosen.assets |= {a.id: f"{a.tag}/{a.name}" for a in unlisted if a.commit_id in commit_ids}
    for release in imports.made_from(connection, mirror_id, commit_ids):
        if release.deleted_at and release.commit_id in commit_ids:
            chosen.tags.append(release.tag)
            continue
        own = [asset for asset in release.assets if asset.commit_id in commit_ids]
        chosen.assets |= {each.id: f"{each.tag}/{each.name}" for each in own if each.gone_at}
        if release.commit_id in commit_ids or not all(asset.gone_at for asset in own):
            chosen.standing.append(release.tag)
    return chosen


def erase_releases(connection: Connection, mirror_id: int, chosen: ForgottenReleases) -> None:
    for tag in chosen.tags:
        imports.erase_release(connection, mirror_id, tag)
    found = (queries.asset(connection, mirror_id, asset_id) for asset_id in chosen.assets)
    imports.erase_assets(connection, mirror_id, [asset for asset in found if asset])
