"""Finds the mirrors that hold a commit's submodules, among those that a visitor may see."""

from collections.abc import Iterator

from forge.db import lookup
from forge.records.addresses import Address, AddressKind
from forge.records.hosts import Host
from forge.records.mirrors import Mirror
from forge.records.submodules import Submodule, beside
from forge.store.finding import Finder


def mirrors_for(
    finder: Finder, parent: Mirror, parent_address: Address, submodule: Submodule
) -> list[Mirror]:
    """Best first: those that a recursive clone from this site could be led to.

    `parent_address` is the one by which the parent was reached, or else its upstream's.
    """
    found = list(_at(finder, address)) if (address := submodule.address(parent_address)) else []
    if submodule.is_relative and (name := beside(parent.name, submodule.url)):
        segments = name.split("/")
        found += [each.mirror for each in finder.named(segments) if each.length == len(segments)]
    return list({mirror.id: mirror for mirror in found}.values())


def _at(finder: Finder, address: Address) -> Iterator[Mirror]:
    if address.kind is not AddressKind.FOLDER:
        segments = address.path.split("/")
        host = Host.parse(address.host if address.is_web else address.hostname)
        found = finder.on_host(host, segments) if host else ()
        yield from (each.mirror for each in found if each.length == len(segments))
    yield from (
        each for _, each in lookup.by_place(finder.connection, [address.place], finder.token)
    )
