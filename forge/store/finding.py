"""Which mirrors the start of a path may name: by name, or by the address of the upstream."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from forge.base.text import fold, printable
from forge.db import lookup, mirror_lists
from forge.db.engine import Connection
from forge.db.rows import batches
from forge.records.addresses import PUBLIC_HOSTS, AddressKind
from forge.records.hosts import Host
from forge.records.mirrors import MAX_NAME_SEGMENTS, Group, Mirror, Token

# Below a host, a mirror whose id on that host is unknown has this number plus its own id.
# No GitLab has that many projects, and the sum still fits a client's 32-bit integer.
_SUBSTITUTE_IDS = 2_000_000_000

_KEYS_IN_A_QUERY = 450  # each takes two of SQLite's 999 parameters
_PROJECTS_IN_A_QUERY = _KEYS_IN_A_QUERY // 3  # a host has up to three spellings


class Project(NamedTuple):
    """A repository, as a web address names it."""

    host: Host
    path: str  # folded, without `.git`

    @property
    def places(self) -> list[str]:
        """The values of `Address.place` that its mirror's upstream may have."""
        return [f"{name}/{self.path}" for name in self.host.spellings]


class Found(NamedTuple):
    mirror: Mirror
    length: int  # how many of the path's segments name it


@dataclass(frozen=True)
class Finder:
    """Sees only what the visitor may, so a private mirror changes no answer for anyone else.

    Results come best first, and a query runs only if the caller asks for more.
    """

    connection: Connection
    token: Token | None
    _by_name: dict[str, Mirror | None] = field(default_factory=dict)  # what has been looked up

    def anywhere(self, segments: Sequence[str]) -> Iterator[Found]:
        """What `/P` or `/HOST/P` finds."""
        yield from self.named(segments)
        if segments and (host := Host.parse(segments[0])):
            for mirror, length in self.on_host(host, segments[1:]):
                yield Found(mirror, length + 1)

    def named(self, segments: Sequence[str]) -> list[Found]:
        """The mirrors whose name or alias the path starts with."""
        starts = _starts(segments)
        if unknown := starts.keys() - self._by_name.keys():
            self._by_name.update(dict.fromkeys(unknown))
            self._by_name.update(lookup.by_name(self.connection, unknown, self.token))
        mirrors = ((self._by_name[key], length) for key, length in starts.items())
        return [Found(mirror, length) for mirror, length in mirrors if mirror]

    def on_host(self, host: Host, segments: Sequence[str]) -> Iterator[Found]:
        """A mirror named `HOST/P`, then one of that upstream, then a folder's mirror named `P`."""
        for mirror, length in self.named([str(host), *segments]):
            yield Found(mirror, length - 1)
        following = self.on_any_port(host, segments)
        yield from (each for each in following if host.serves(each.mirror.options.upstream))
        if host.is_certain:
            yield from (each for each in self.named(segments) if _is_of_folder(each.mirror))

    def on_any_port(self, host: Host, segments: Sequence[str]) -> list[Found]:
        """The mirrors whose upstream is at a start of the path, on any port of that host."""
        starts = {**_starts(segments), "": 0}
        places = {f"{name}/{key}": starts[key] for name in host.spellings for key in starts}
        found = [
            Found(mirror, places[place])
            for place, mirror in lookup.by_place(self.connection, places, self.token)
        ]
        return sorted(found, key=lambda each: -each.length)

    def of_projects(self, projects: Collection[Project]) -> dict[Project, Mirror]:
        """The best mirror for each address of a page.

        A folder's mirror stands only for a project on github.com or gitlab.com, because sites such
        as CI services have pages at `/OWNER/REPO` too.
        """
        found = self.all_of_projects(projects, lambda host: str(host) in PUBLIC_HOSTS)
        return {project: mirrors[0] for project, mirrors in found.items() if mirrors}

    def all_of_projects(
        self, projects: Collection[Project], has_folders: Callable[[Host], bool]
    ) -> dict[Project, list[Mirror]]:
        """What `on_host` finds for each project's whole path, with a few queries for them all."""
        found = {}
        for batch in batches(projects, _PROJECTS_IN_A_QUERY):
            full_names = {f"{host}/{path}" for host, path in batch}
            named = self.with_names(full_names | {path for _, path in batch})
            following = self.at({place for project in batch for place in project.places})
            for project in batch:
                host, path = project
                ranked = [named.get(f"{host}/{path}")]
                for place in project.places:
                    there = following.get(place, ())
                    ranked += [each for each in there if host.serves(each.options.upstream)]
                if has_folders(host) and path in named and _is_of_folder(named[path]):
                    ranked.append(named[path])
                found[project] = [each for each in ranked if each]
        return found

    def with_names(self, names: Collection[str]) -> dict[str, Mirror]:
        """For any number of folded names or aliases."""
        found: dict[str, Mirror] = {}
        for batch in batches(names, _KEYS_IN_A_QUERY):
            found |= lookup.by_name(self.connection, batch, self.token)
        return found

    def at(self, places: Collection[str]) -> dict[str, list[Mirror]]:
        """For any number of values of `Address.place`."""
        found: dict[str, list[Mirror]] = {}
        for batch in batches(places, _KEYS_IN_A_QUERY):
            for place, mirror in lookup.by_place(self.connection, set(batch), self.token):
                found.setdefault(place, []).append(mirror)
        return found

    def group(self, segments: Sequence[str]) -> Group | None:
        """What `/GROUP` or `/HOST/GROUP` lists. Aliases count only if no name or upstream does."""
        if len(segments) > MAX_NAME_SEGMENTS or "-" in segments:
            return None
        path = printable("/".join(segments))
        for group in (_group_at(path), Group(path, is_of_aliases=True)):
            if name := mirror_lists.first_name_in(self.connection, group, self.token):
                spelled = "/".join(name.split("/")[: len(segments)])
                return replace(group, path=spelled) if fold(spelled) == fold(path) else group
        return None

    def with_id(self, number: int) -> Mirror | None:
        return lookup.by_id(self.connection, number, self.token)

    def with_upstream_id(self, host: Host | None, number: int) -> Mirror | None:
        """The mirror of the project that has this number on GitLab."""
        if number > _SUBSTITUTE_IDS:
            return self.with_id(number - _SUBSTITUTE_IDS)
        found = lookup.by_upstream_id(self.connection, number, self.token)
        return next((mirror for mirror in found if not host or _has_id_on(host, mirror)), None)


def id_on(host: Host, mirror: Mirror) -> int:
    """The number by which `Finder.with_upstream_id` finds the mirror below that host."""
    if mirror.upstream_id and _has_id_on(host, mirror):
        return mirror.upstream_id
    return _SUBSTITUTE_IDS + mirror.id


def name_on(host: Host, mirror: Mirror) -> str:
    """The path by which `Finder.on_host` finds the mirror, if it is of that host at all."""
    upstream = mirror.options.upstream
    return upstream.path if host.serves(upstream) else mirror.name


def _group_at(path: str) -> Group:
    first, slash, owner = fold(path).partition("/")
    if not ((host := Host.parse(first)) and host.is_certain):
        return Group(path)
    return Group(
        path,
        places=tuple(name + slash + owner for name in host.spellings),
        web_hosts=(str(host), f"www.{host}"),
        has_folders=str(host) in PUBLIC_HOSTS,
    )


def _has_id_on(host: Host, mirror: Mirror) -> bool:
    return _is_of_folder(mirror) or host.serves(mirror.options.upstream)


def _starts(segments: Sequence[str]) -> dict[str, int]:
    """Each start of the path that may name a mirror, folded, with its length. Longest first."""
    end = segments.index("-") if "-" in segments else len(segments)
    lengths = range(min(end, MAX_NAME_SEGMENTS), 0, -1)
    return {fold("/".join(segments[:length])).removesuffix(".git"): length for length in lengths}


def _is_of_folder(mirror: Mirror) -> bool:
    return mirror.options.upstream.kind is AddressKind.FOLDER
