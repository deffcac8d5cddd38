"""The pins of each mirror."""

from collections.abc import Collection
from typing import Any

from sqlalchemy import Connection, Row, insert, select, update

from forge.db import kept_files
from forge.db.rows import delete_all
from forge.db.tables import mirrors, pins
from forge.records.pins import Origin, Pin

_COLUMNS = pins.c[*Pin._fields]
_ROWS = select(*_COLUMNS)
_WITH_OWNERS = select(pins.c.mirror_id, *_COLUMNS)


def _pin(row: Row[*tuple[Any, ...]]) -> Pin:
    pin = Pin._make(row[-len(Pin._fields) :])
    return pin._replace(origin=Origin(pin.origin))


def by_key(connection: Connection, mirror_id: int, keys: Collection[str]) -> dict[str, Pin]:
    query = _ROWS.where(pins.c.mirror_id == mirror_id, pins.c.key.in_(keys))
    return {pin.key: pin for pin in map(_pin, connection.execute(query))}


def find(connection: Connection, mirror_id: int, key: str) -> Pin | None:
    return by_key(connection, mirror_id, [key]).get(key)


def by_url(connection: Connection, url_key: str) -> list[tuple[int, Pin]]:
    """Each with the id of its mirror, which the visitor may not be allowed to see."""
    query = _WITH_OWNERS.where(pins.c.url_key == url_key).order_by(pins.c.mirror_id)
    return [(row[0], _pin(row)) for row in connection.execute(query)]


def every(connection: Connection, mirror_id: int) -> list[Pin]:
    query = _ROWS.where(pins.c.mirror_id == mirror_id).order_by(pins.c.url)
    return [_pin(row) for row in connection.execute(query)]


def commit_ids(connection: Connection, mirror_id: int) -> set[str]:
    lists = connection.scalars(select(pins.c.commit_ids).where(pins.c.mirror_id == mirror_id))
    return {commit_id for each in lists for commit_id in each}


def add(connection: Connection, mirror_id: int, pin: Pin) -> None:
    connection.execute(insert(pins), {"mirror_id": mirror_id, **pin._asdict()})
    connection.execute(update(mirrors).where(mirrors.c.id == mirror_id).values(has_pins=True))


def lift(connection: Connection, mirror_id: int, lifted: Collection[Pin]) -> None:
    """Also lets go of their kept files."""
    delete_all(connection, pins, mirror_id, "key", (pin.key for pin in lifted))
    kept_files.release(connection, mirror_id, (pin.holder for pin in lifted))
    any_left = select(pins.c.key).where(pins.c.mirror_id == mirror_id).exists()
    connection.execute(update(mirrors).where(mirrors.c.id == mirror_id).values(has_pins=any_left))
