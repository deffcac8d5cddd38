"""Tells a release that a pin has one of its assets, so that its pages and other addresses agree."""

import time
from collections.abc import Iterable
from dataclasses import replace

from forge.db import kept_files
from forge.db.engine import Connection
from forge.db.releases import imports, queries
from forge.records.files import Holding
from forge.records.pins import Pin
from forge.records.releases import Asset
from forge.upstreams.links import link_of


def share_files(connection: Connection, mirror_id: int, pins: Iterable[Pin]) -> None:
    for pin in pins:
        versions = _versions_at(connection, mirror_id, pin)
        held = (asset for asset in versions if asset.sha256 == pin.sha256)
        fitting = (asset for asset in versions if _may_be(asset, pin))
        if (asset := next(held, None) or next(fitting, None)) and not asset.is_pinned:
            held_at = asset.held_at or int(time.time())
            asset = replace(asset, sha256=pin.sha256, size=pin.size, held_at=held_at)
            imports.hold(connection, mirror_id, asset)
            imports.set_pinned(connection, mirror_id, asset.id, True)
            holding = Holding(asset.holder, pin.sha256, pin.size, asset.description)
            kept_files.hold(connection, mirror_id, holding)


def note_lifted(connection: Connection, mirror_id: int, pins: Iterable[Pin]) -> None:
    """Their assets stay held, like any that has been fetched."""
    for pin in pins:
        for asset in _versions_at(connection, mirror_id, pin):
            imports.set_pinned(connection, mirror_id, asset.id, False)


def _versions_at(connection: Connection, mirror_id: int, pin: Pin) -> list[Asset]:
    link = link_of(pin.url)
    if link.asset:
        return queries.assets_at(connection, mirror_id, *link.asset)
    return queries.assets_in_place(connection, mirror_id, link.path) if link.is_uploaded else []


def _may_be(asset: Asset, pin: Pin) -> bool:
    is_unlike = asset.size not in (None, pin.size) or asset.known_sha256 not in (None, pin.sha256)
    return not (is_unlike or asset.is_external)
