"""Branches, tags, and both as git refs."""

from flask import Blueprint, Response, jsonify
from werkzeug.exceptions import NotFound

from forge.db import branches, ref_lists
from forge.db.ref_lists import Ref
from forge.records.mirrors import Mirror
from forge.records.pulls import PULL_REF
from forge.records.refs import HEADS, TAGS
from forge.web.api import parameters
from forge.web.api.lookup import find_revision
from forge.web.api.paging import Window
from forge.web.api.values import Json, json_text
from forge.web.github_api import commit_fields, fields, lookup
from forge.web.github_api.errors import Refusal
from forge.web.github_api.fields import Urls
from forge.web.github_api.pagination import PER_PAGE, paged
from forge.web.repository import reading
from forge.web.routing import REPO, request_path
from forge.web.site import site

blueprint = Blueprint("api_github_refs", __name__, url_prefix=REPO)

# Without `per_page`, GitHub gives all matching git refs at once, and scripts rely on that.
GIT_REFS_PER_PAGE = 10_000


def _tip(urls: Urls, ref: Ref) -> Json:
    return {"sha": ref.commit_id, "url": urls.api(f"commits/{ref.commit_id}")}


def _branch(urls: Urls, name: str, commit: Json) -> Json:
    checks: Json = {"enforcement_level": "off", "contexts": [], "checks": []}
    return {
        "name": json_text(name),
        "commit": commit,
        "protected": False,
        "protection": {"enabled": False, "required_status_checks": checks},
        "protection_url": urls.api(f"branches/{name}/protection"),
    }


@blueprint.get("/branches")
def list_branches(mirror: Mirror) -> Response:
    urls, window = Urls(mirror), Window.requested(PER_PAGE)
    if parameters.flag("protected"):
        return jsonify([])
    with site().store.db.reading() as connection:
        found, total = ref_lists.starting_with(
            connection, mirror.id, HEADS, window.start, window.size
        )
    items = [_branch(urls, ref.name.removeprefix(HEADS), _tip(urls, ref)) for ref in found]
    return paged(items, window, total)


@blueprint.get("/branches/<path:name>")
def show_branch(mirror: Mirror, name: str) -> Json:
    with site().store.db.reading() as connection:
        row = branches.by_name(connection, mirror.id, [name]).get(name)
    if row is None:
        raise Refusal(404, "Branch not found")
    urls = Urls(mirror)
    with reading(mirror) as reader:
        commit = commit_fields.commit(urls, reader, reader.repository.full_commit(row.commit.id))
    page = urls.page(f"tree/{name}") + "?ref_type=heads"
    links = {"self": urls.api(f"branches/{name}"), "html": page}
    return {**_branch(urls, name, commit), "_links": links}


@blueprint.get("/tags")
def list_tags(mirror: Mirror) -> Response:
    urls, window = Urls(mirror), Window.requested(PER_PAGE)
    with site().store.db.reading() as connection:
        found, total = ref_lists.versions(connection, mirror.id, window.start, window.size)
    items = [
        {
            "name": json_text(ref.name.removeprefix(TAGS)),
            "node_id": urls.node_id("Ref", ref.name),
            "commit": _tip(urls, ref),
            "tarball_url": urls.api(f"tarball/{ref.name}"),
            "zipball_url": urls.api(f"zipball/{ref.name}"),
        }
        for ref in found
    ]
    return paged(items, window, total)


def _git_ref(urls: Urls, ref: Ref) -> Json:
    if ref.commit_id is not None:
        kind = "commit" if ref.object_id == ref.commit_id else "tag"
    else:  # it leads to a tree or a blob, and only git knows whether through a tag object
        with reading(urls.mirror) as reader:
            kind = reader.repository.type_name(ref.object_id) or "tag"
    return {
        "ref": json_text(ref.name),
        "node_id": urls.node_id("Ref", ref.name),
        "url": urls.api(f"git/{ref.name}"),
        "object": fields.git_object(urls, kind, ref.object_id),
    }


def _find_ref(mirror: Mirror, name: str) -> Ref | None:
    if PULL_REF.fullmatch(name) and (head := find_revision(mirror, name)):
        return Ref(name, head.commit_id, head.commit_id)
    with site().store.db.reading() as connection:
        return ref_lists.named(connection, mirror.id, name)


@blueprint.get("/git/ref/<path:ref>")
def show_git_ref(mirror: Mirror, ref: str) -> Json:
    lookup.refuse_if_empty(mirror)
    if found := _find_ref(mirror, f"refs/{ref}"):
        return _git_ref(Urls(mirror), found)
    raise NotFound


@blueprint.get("/git/matching-refs")
@blueprint.get("/git/matching-refs/<path:ref>")
def list_git_refs(mirror: Mirror, ref: str = "", *, may_be_empty: bool = True) -> Response:
    lookup.refuse_if_empty(mirror)
    urls, window = Urls(mirror), Window.requested(GIT_REFS_PER_PAGE)
    # Routing drops a final slash, but `heads/fix/` must not match the branch `fixed`.
    prefix = f"refs/{ref}/" if ref and request_path().endswith("/") else f"refs/{ref}"
    with site().store.db.reading() as connection:
        found, total = ref_lists.starting_with(
            connection, mirror.id, prefix, window.start, window.size
        )
    if not (total or may_be_empty):
        raise NotFound
    with site().costly_read():  # thousands of refs would hold up other pages
        return paged([_git_ref(urls, each) for each in found], window, total)


@blueprint.get("/git/refs")
@blueprint.get("/git/refs/<path:ref>")
def show_or_list_git_refs(mirror: Mirror, ref: str = "") -> Response:
    """The older route: the ref of exactly that name, or else all that start so."""
    if found := _find_ref(mirror, f"refs/{ref}"):
        return jsonify(_git_ref(Urls(mirror), found))
    return list_git_refs(mirror, ref, may_be_empty=False)
