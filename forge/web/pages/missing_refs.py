"""Works out what became of a branch or tag that an address names, for the page of its 404."""

from dataclasses import dataclass, replace

from flask import g

from forge.base.errors import NotFoundError
from forge.db import branches, history, tags
from forge.db.engine import Connection
from forge.records.mirrors import Mirror
from forge.records.refs import HEADS, TAGS, RefChange
from forge.store.revisions import RefType
from forge.web import arguments
from forge.web.display.project_urls import CODE_VIEWS, possible_refs
from forge.web.routing import MIRROR
from forge.web.site import site
from forge.web.urls import Links

_MOST_SEGMENTS = 100  # of a ref's name; SQL limits the number of parameters
_NAMESPACES: tuple[tuple[str, RefType], ...] = ((HEADS, "heads"), (TAGS, "tags"))


@dataclass(frozen=True)
class MissingRef:
    name: str
    ref_type: RefType  # None if the address could mean either
    deletion: RefChange | None = None
    last_url: str | None = None  # the same page at the deleted ref's last commit
    namesake_url: str | None = None  # of a branch where a tag was asked for, or the reverse


def explain_missing_ref(mirror: Mirror, error: NotFoundError) -> MissingRef | None:
    """None if the error is not about a ref."""
    if error.kind == "path" and (revision := g.get("revision")):
        # The branch `topic` may have taken the place of a deleted `topic/gone`.
        typed, shortest = f"{revision.name}/{error.name}", len(revision.name) + 1
    elif error.kind in ("ref", "tag"):
        typed, shortest = g.get("ref_and_name") or error.name, 0
    else:
        return None
    typed, ref_type = _without_namespace(typed, "tags" if error.kind == "tag" else None)
    possible = [typed] if error.kind == "tag" else possible_refs(typed, _MOST_SEGMENTS)
    names = [name for name in possible if len(name) >= shortest]
    with site().store.db.reading() as connection:
        deletion = _last_deletion(connection, mirror, names, ref_type)
        namesake = _namesake(connection, mirror, names, ref_type)
    if deletion:
        path = typed.partition(deletion.name)[2].removeprefix("/")
        ref_type = "tags" if deletion.is_tag else "heads"
        found = MissingRef(deletion.name, ref_type, deletion, _last_url(mirror, deletion, path))
        if namesake != deletion.name:
            return found
    elif error.kind == "path":
        return None
    else:
        found = MissingRef(namesake or _without_file_name(mirror, typed), ref_type)
    return replace(found, namesake_url=namesake and _namesake_url(mirror, namesake, ref_type))


def _without_namespace(typed: str, ref_type: RefType) -> tuple[str, RefType]:
    if ref_type := ref_type or arguments.ref_type():
        return typed, ref_type
    for prefix, namespace in _NAMESPACES:
        if typed.startswith(prefix):
            return typed.removeprefix(prefix), namespace
        if f"/{prefix}{typed}" in g.address:  # the lookup has taken the prefix off
            return typed, namespace
    return typed, None


def _last_deletion(
    connection: Connection, mirror: Mirror, names: list[str], ref_type: RefType
) -> RefChange | None:
    """The deletion of the first of the names that was deleted and has not come back."""
    prefixes = [f"refs/{ref_type}/"] if ref_type else [TAGS, HEADS]
    refs = [prefix + name for name in names for prefix in prefixes]
    if not ref_type:  # GitHub also reads `tags/NAME` and `heads/NAME`
        refs += [f"refs/{name}" for name in names if name.startswith(("tags/", "heads/"))]
    deleted = history.ever_deleted(connection, mirror.id, refs)
    for ref in (each for each in refs if each in deleted):
        [last] = history.earlier_tips(connection, mirror.id, ref, 1)
        by_name = tags.by_name if last.is_tag else branches.by_name
        if not by_name(connection, mirror.id, [last.name]):
            return last
    return None


def _namesake(
    connection: Connection, mirror: Mirror, names: list[str], ref_type: RefType
) -> str | None:
    """The longest of the names that is a ref of the other type than was asked for."""
    if not ref_type:
        return None
    by_name = branches.by_name if ref_type == "tags" else tags.by_name
    return max(by_name(connection, mirror.id, names), key=len, default=None)


def _namesake_url(mirror: Mirror, name: str, asked_type: RefType) -> str:
    if asked_type == "tags":
        return Links(mirror).page(f"tree/{name}", ref_type="heads")
    return Links(mirror).page(f"tags/{name}")


def _last_url(mirror: Mirror, deletion: RefChange, path: str) -> str | None:
    if not (deletion.kept and deletion.commit):
        return None
    view = g.address.removeprefix(f"{MIRROR}/").removeprefix("-/").partition("/")[0]
    if view not in CODE_VIEWS:
        view, path = "tree", ""
    return Links(mirror).page(f"{view}/{deletion.commit.id}/{path}".rstrip("/"))


def _without_file_name(mirror: Mirror, typed: str) -> str:
    """An archive's address may end in a name for the file, as in `v1.0/zlib-v1.0`."""
    ref, _, last = typed.rpartition("/")
    project = mirror.archive_name.rpartition("/")[2].lower()
    is_file_name = "ref_and_name" in g and last.lower().startswith(f"{project}-")
    return ref if ref and is_file_name else typed
