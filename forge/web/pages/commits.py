"""One commit, with its changes."""

from flask import Blueprint, redirect, request
from flask.typing import ResponseReturnValue

from forge.base.errors import NotFoundError
from forge.records.mirrors import Mirror
from forge.store import revisions
from forge.web import arguments, comparing, unapplied
from forge.web.display import diffs
from forge.web.display.rendering import render
from forge.web.pages.authors import mailmap_for
from forge.web.pages.namesakes import namesakes_of
from forge.web.repository import place_at, reading
from forge.web.routing import MIRROR
from forge.web.site import site
from forge.web.urls import Links, query_string

blueprint = Blueprint("commits", __name__, url_prefix=MIRROR)


@blueprint.get("/-/commit/<path:name>")
def show(mirror: Mirror, name: str) -> ResponseReturnValue:
    try:
        revision = comparing.resolve(mirror, name)
    except NotFoundError:
        if url := _url_of_one_path(mirror, name):
            return redirect(url)
        raise
    unapplied.accept(*diffs.ARGUMENTS)
    place_at(revision)
    with reading(mirror) as reader:
        commit = reader.repository.full_commit(revision.commit_id)
        parent = reader.repository.first_parent(commit)
        return render(
            "code/commit.html",
            diff=diffs.diff_page(mirror, reader, parent, revision.commit_id),
            commit=mailmap_for(mirror, revision.commit_id, reader).commit(commit),
            old=parent,
            new=revision.commit_id,
            namesakes=namesakes_of(mirror, revision, name),
        )


def _url_of_one_path(mirror: Mirror, name: str) -> str | None:
    """GitHub's `/commit/SHA/PATH` shows the changes to that path."""
    try:
        revision, path = revisions.split_ref(site().store, mirror, name, arguments.ref_type())
    except NotFoundError:
        return None
    query = query_string({**request.args.to_dict(), "ref_type": None, "path": path})
    return Links(mirror).commit(revision.commit_id) + query
