"""Branches and tags."""

from collections.abc import Sequence
from functools import partial

from flask import Blueprint, Response, jsonify, request
from werkzeug.exceptions import BadRequest

from forge.db import branches, tags
from forge.db.branches import BranchQuery
from forge.db.releases import queries as releases
from forge.db.search import Search
from forge.records.mirrors import Mirror
from forge.web.access import charge_for_costly_work
from forge.web.api import parameters
from forge.web.api.paging import Window
from forge.web.api.values import Json
from forge.web.gitlab_api import fields
from forge.web.gitlab_api.errors import Missing
from forge.web.gitlab_api.pagination import is_keyset, paged, paged_list
from forge.web.repository import reading
from forge.web.routing import PROJECT
from forge.web.site import site

blueprint = Blueprint("api_refs", __name__, url_prefix=f"{PROJECT}/repository")


def _describe_branches(mirror: Mirror, names: Sequence[str]) -> list[Json]:
    with site().store.db.reading() as connection:
        found = branches.by_name(connection, mirror.id, names)
    if not found:
        return []
    with reading(mirror) as reader:
        rows = (found[name] for name in names if name in found)
        return [fields.branch(mirror, r, reader.repository.full_commit(r.commit.id)) for r in rows]


def _describe_tags(mirror: Mirror, names: Sequence[str]) -> list[Json]:
    with site().store.db.reading() as connection:
        found = tags.by_name(connection, mirror.id, names)
        known = releases.by_tag(connection, mirror.id, found) if mirror.release_count else {}
    released = {tag: release for tag, release in known.items() if not release.deleted_at}
    if not found:
        return []
    with reading(mirror) as reader:
        return [
            fields.tag(
                mirror,
                row,
                row.commit and reader.repository.full_commit(row.commit.id),
                reader.repository.annotation(row.object_id)[0],
                released.get(row.name),
            )
            for row in (found[name] for name in names if name in found)
        ]


@blueprint.get("/branches")
def list_branches(mirror: Mirror) -> Response:
    sort = parameters.choice("sort", branches.SORTS, "name_asc")
    query = BranchQuery(sort, Search.parse(parameters.pattern("search")))
    regex, window = parameters.pattern("regex"), Window.requested()
    if not (regex or is_keyset()):
        with site().store.db.reading() as connection:
            page = branches.page(connection, mirror, query, window.number, window.size)
        names = [row.name for row in page.items] if page.number == window.number else []
        return paged(_describe_branches(mirror, names), window, page.total)
    with site().store.db.reading() as connection:
        names = branches.names(connection, mirror.id, query)
    if regex:
        charge_for_costly_work()
        names = site().pattern_sandboxes.run("matching", regex, names)
        if names is None:
            raise BadRequest("regex is invalid, or takes too long")
    return paged_list(names, partial(_describe_branches, mirror), str)


@blueprint.get("/branches/<encoded:name>")
def show_branch(mirror: Mirror, name: str) -> Response:
    described = _describe_branches(mirror, [name])
    if not described:
        raise Missing("Branch")
    return Response(status=204) if request.method == "HEAD" else jsonify(described[0])


@blueprint.get("/tags")
def list_tags(mirror: Mirror) -> Response:
    order = parameters.choice("order_by", ("name", "updated", "version"), "updated")
    descending = parameters.is_descending()
    search = Search.parse(parameters.pattern("search"))
    with site().store.db.reading() as connection:
        names = tags.names(connection, mirror.id, f"{order}_asc", search)
    return paged_list(names[::-1] if descending else names, partial(_describe_tags, mirror), str)


@blueprint.get("/tags/<encoded:name>")
def show_tag(mirror: Mirror, name: str) -> Json:
    described = _describe_tags(mirror, [name])
    if not described:
        raise Missing("Tag")
    return described[0]
