"""Finds the site's own mirrors at the addresses that an export claims, so that none is taken."""

from collections.abc import Iterable, Sequence

from forge.base.errors import InvalidInputError
from forge.db import mirrors
from forge.db.engine import Connection
from forge.mirror.names import TakenNames
from forge.records.mirrors import SEES_ALL, Mirror
from forge.store.finding import Finder
from forge.upstreams.strangers import WebAddress
from forge.web import addresses


def hidden_by_name(connection: Connection, name: str, own_id: int | None) -> Mirror | None:
    """One that has `/NAME` as an address, or as a page. A name comes first, so it would lose it."""
    segments = name.split("/")
    meanings = addresses.meanings(Finder(connection, SEES_ALL), segments, segments)
    hidden = (each.mirror for each in meanings if each.mirror and _is_page(each.mirror, each.rest))
    return _first_local(hidden, own_id)


def _is_page(mirror: Mirror, rest: Sequence[str]) -> bool:
    """Whether the mirror uses that path itself, so that no other may be nested there."""
    try:
        TakenNames([mirror.name]).take("/".join([mirror.name, *rest]))
    except InvalidInputError:
        return True
    return False


def behind_url(connection: Connection, url: WebAddress, own_id: int) -> Mirror | None:
    """One that a request for `/HOST/PATH` may reach."""
    escaped = [url.host, *filter(None, url.path.split("/"))]
    segments = "/".join(addresses.decode(each) for each in escaped).split("/")
    meanings = addresses.meanings(Finder(connection, SEES_ALL), segments, escaped)
    return _first_local((each.mirror for each in meanings), own_id)


def at_place(connection: Connection, place: str, own_id: int) -> Mirror | None:
    """One whose upstream is or was at this `Address.place`."""
    found = mirrors.at_places(connection, [place], mirrors.visible_with(SEES_ALL))
    return _first_local((mirror for _, mirror in found), own_id)


def _first_local(found: Iterable[Mirror | None], own_id: int | None) -> Mirror | None:
    return next(
        (each for each in found if each and not each.is_imported and each.id != own_id), None
    )
