"""From where a repository may be fetched. A request gives the path, and `on_demand` the host."""

from collections.abc import Callable
from contextlib import suppress
from urllib.parse import quote

from forge.base.errors import InvalidInputError
from forge.config.prefixes import Prefix
from forge.db.demand import mirrors as demand_mirrors
from forge.records.addresses import Address, split_address
from forge.records.demands import Demand, Want
from forge.records.hosts import Host, split_host
from forge.records.mirrors import SEES_ALL, Mirror
from forge.store.finding import Finder
from forge.upstreams.address import parse_upstream
from forge.web.misses.targets import is_repository_name
from forge.web.site import site

_LONGEST_PATH = 150  # with its host, it must be fit for a mirror's name


def is_fillable(mirror: Mirror) -> bool:
    """Whether a request may make the mirror fetch what it lacks."""
    prefixes, upstream = site().store.settings.on_demand, mirror.options.upstream
    if mirror.is_imported:
        return False
    if mirror.is_on_demand:  # a submodule or a renamed repository may lie outside the prefixes
        return bool(prefixes.on_host_of(upstream))
    return bool(prefixes.covering(upstream))


def for_repository(
    repository: str, *, suffix: str = "", is_over_ssh: bool = False
) -> Demand | None:
    """`repository` is `HOST/PATH` or `PATH`. An SSH address does not tell the host's web port."""
    store = site().store
    with store.db.reading() as connection:
        addresses = _addresses(
            repository,
            is_invited=lambda address: demand_mirrors.is_invited(connection, address.key),
            is_over_ssh=is_over_ssh,
        )
        # Git asks without its token first, and must be told at once to send one.
        if not addresses or _is_private(Finder(connection, SEES_ALL), repository, addresses):
            return None
    terms = f"{store.settings.on_demand_max_size} {store.settings.on_demand_disk}"
    sources = tuple(each.url + suffix for each in addresses)
    return Demand(Want.MIRROR, repository, sources, terms=terms)


def for_submodule(address: Address) -> Demand | None:
    repository = f"{address.host if address.is_web else address.hostname}/{address.path}"
    if not (address.host and is_repository_name(address.path)):
        return None
    return for_repository(repository, is_over_ssh=not address.is_web)


def repository_of_page(path: str) -> str | None:
    """The repository that a page is about, if a clone would mirror it. No mirror is looked up."""
    if not site().store.settings.on_demand:
        return None
    host, below = split_host(path.strip("/"))
    with suppress(InvalidInputError):
        name = parse_upstream(f"https://host.invalid/{quote(below, errors='replace')}").default_name
        if "/" in name and is_repository_name(name):
            repository = f"{host}/{name}" if host else name
            return repository if _addresses(repository, is_invited=lambda _: False) else None
    return None


def _addresses(
    repository: str, *, is_invited: Callable[[Address], bool], is_over_ssh: bool = False
) -> list[Address]:
    """Its addresses under a prefix, in the operator's order, or else those of a submodule."""
    prefixes = site().store.settings.on_demand
    host, path = split_host(repository)
    first, _, rest = repository.partition("/")
    if not host and rest and Host.parse(first) in {each.host for each in prefixes.allowed}:
        host, path = Host.parse(first), rest  # a host whose name has no dot

    def is_of_host(prefix: Prefix) -> bool:
        return not host or host == prefix.host or (is_over_ssh and host.name == prefix.host.name)

    def at(prefix: Prefix) -> Address:
        return split_address(f"{prefix.origin}/{quote(path, safe='/+~')}")

    entries = [each for each in prefixes.not_excluding(path) if is_of_host(each)]
    if not entries or len(path) > _LONGEST_PATH:
        return []
    if path.startswith("-/"):  # a number on GitLab, whose path is judged once it is known
        return [at(entries[0])] if host else []
    addresses = [at(each) for each in entries if each.admits(path)]
    if not addresses:
        addresses = [at(each) for each in entries if is_invited(at(each))]
    return list(dict.fromkeys(addresses))  # several entries may be on one host


def _is_private(finder: Finder, repository: str, addresses: list[Address]) -> bool:
    """Whether some mirror has that name or one of those upstreams, and no public one does."""
    segments = repository.split("/")
    found = [each.mirror for each in finder.anywhere(segments) if each.length == len(segments)]
    there = finder.at({each.place for each in addresses}).values()
    found += [mirror for mirrors in there for mirror in mirrors]
    return bool(found) and all(mirror.options.private for mirror in found)
