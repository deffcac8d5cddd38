"""Finds a file by its name."""

from flask import Blueprint, redirect
from flask.typing import ResponseReturnValue

from forge.git.file_names import find_files, matched_spans
from forge.records.mirrors import Mirror
from forge.records.pages import Page
from forge.web import arguments, unapplied
from forge.web.access import charge_for_costly_work
from forge.web.display.marking import marked
from forge.web.display.rendering import render
from forge.web.pages.namesakes import namesakes_of
from forge.web.repository import locate_ref, reading
from forge.web.routing import MIRROR
from forge.web.urls import Links

blueprint = Blueprint("find_file", __name__, url_prefix=MIRROR)

FILES_ON_A_PAGE = 50


@blueprint.get("/-/find_file")
@blueprint.get("/-/find_file/<path:ref>")
@blueprint.get("/find/<path:ref>")
def find(mirror: Mirror, ref: str | None = None) -> ResponseReturnValue:
    if ref is None and mirror.default_branch is None:
        return redirect(Links(mirror).home)
    place, typed = locate_ref(mirror, ref), arguments.search_text("search", "q")
    unapplied.accept("search", "q")
    charge_for_costly_work()
    with reading(mirror) as reader:
        found = find_files(reader.path, place.revision.commit_id, typed, reader.limits)
    page = Page.of(found.paths, arguments.page_number(), FILES_ON_A_PAGE)
    return render(
        "search/files.html",
        place=place,
        namesakes=namesakes_of(mirror, place.revision, ref),
        typed=typed,
        page=page,
        total=found.total,
        marked_paths=[(path, marked(path, matched_spans(path, typed))) for path in page.items],
    )
