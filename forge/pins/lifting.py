"""Lifts a pin."""

from forge.base.errors import InvalidInputError
from forge.db import pins
from forge.mirror import registry
from forge.mirror.releases.pinned import note_lifted
from forge.pins.locating import locate
from forge.records.pins import Pin
from forge.store import keeping
from forge.store.folder import Store
from forge.upstreams.links import link_of
from forge.web.operator import LocalSite


def unpin(store: Store, site: LocalSite, url: str) -> Pin:
    place = locate(store, site, link_of(url))
    if not (place and place.pin):
        raise InvalidInputError("it is not pinned; see `forge pin --list`")
    with registry.holding(store, place.mirror.name) as mirror:
        with store.db.writing() as connection:
            pins.lift(connection, mirror.id, [place.pin])
            note_lifted(connection, mirror.id, [place.pin])
        keeping.sweep(store, mirror.id)
    return place.pin
