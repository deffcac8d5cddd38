"""Finds the mirrors that hold a commit's submodules, among those that a visitor may see."""

from collections.abc import Collection

from forge.base.text import fold
from forge.records.addresses import Address
from forge.records.hosts import Host
from forge.records.mirrors import Mirror
from forge.records.submodules import Submodule, beside
from forge.store.finding import Finder, Project


def mirrors_for(
    finder: Finder, parent: Mirror, parent_address: Address, submodule: Submodule
) -> list[Mirror]:
    """Best first: those that a recursive clone from this site could be led to.

    `parent_address` is the one by which the parent was reached, or else its upstream's.
    """
    return mirrors_for_each(finder, parent, parent_address, [submodule])[submodule]


def mirrors_for_each(
    finder: Finder, parent: Mirror, parent_address: Address, submodules: Collection[Submodule]
) -> dict[Submodule, list[Mirror]]:
    """`mirrors_for`, with a few queries for hundreds of submodules."""
    places: dict[Submodule, str] = {}
    projects: dict[Submodule, Project] = {}
    names: dict[Submodule, str] = {}
    for each in submodules:
        if address := each.address(parent_address):
            places[each] = address.place
            if project := _project(address):
                projects[each] = project
        if name := _name_beside(parent, each):
            names[each] = name
    on_host = finder.all_of_projects(set(projects.values()), lambda host: host.is_certain)
    following = finder.at(set(places.values()))
    named = finder.with_names(set(names.values()))

    def ranked(each: Submodule) -> list[Mirror]:
        found: list[Mirror] = []
        if each in projects:
            found += on_host[projects[each]]
        if each in places:
            found += following.get(places[each], ())
        if each in names and names[each] in named:
            found.append(named[names[each]])
        return list({mirror.id: mirror for mirror in found}.values())  # each mirror once

    return {each: ranked(each) for each in submodules}


def _project(address: Address) -> Project | None:
    """None for a folder, which has no host."""
    host = Host.parse(address.host if address.is_web else address.hostname)
    return Project(host, fold(address.path)) if host else None


def _name_beside(parent: Mirror, submodule: Submodule) -> str | None:
    """A clone by the parent's name on this site resolves a relative address against that name."""
    name = beside(parent.name, submodule.url) if submodule.is_relative else None
    return fold(name).removesuffix(".git") if name else None
