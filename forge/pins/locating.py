"""Finds the mirror that a URL belongs to here, and its pin if it has one."""

from typing import NamedTuple

from forge.db import mirrors, pins
from forge.records.mirrors import Mirror
from forge.records.pins import Pin
from forge.store.folder import Store
from forge.upstreams.links import Link
from forge.web.operator import LocalSite


class Located(NamedTuple):
    link: Link
    mirror: Mirror
    key: str
    url_key: str
    pin: Pin | None


def locate(store: Store, site: LocalSite, link: Link) -> Located | None:
    """None if the repository has no mirror."""
    mirror, rest, key, url_key = site.locate(link.address)
    with store.db.reading() as connection:
        if mirror and key and (pin := pins.find(connection, mirror.id, key)):
            return Located(link, mirror, key, url_key, pin)
        # Its mirror may have been given another upstream since, and a new one added for the old.
        for mirror_id, pin in pins.by_url(connection, url_key):
            if owner := mirrors.find_by_id(connection, mirror_id):
                return Located(link, owner, pin.key, url_key, pin)
    # A mirror named `a` is not the repository of `/a/b/archive/...`.
    below = len(rest) - 1 if rest and rest[0] in ("-", "raw") else len(rest)
    if mirror and key and below <= link.path.count("/") + 1:
        return Located(link, mirror, key, url_key, None)
    return None
