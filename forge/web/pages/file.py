"""A file, and who last changed each of its lines."""

from flask import Blueprint, redirect, request
from flask.typing import ResponseReturnValue

from forge.git import walks
from forge.records.mirrors import Mirror
from forge.web.access import charge_for_costly_work
from forge.web.display.rendering import render
from forge.web.pages.content import content_of
from forge.web.repository import locate, reading
from forge.web.routing import MIRROR
from forge.web.transfers import raw
from forge.web.urls import Links

blueprint = Blueprint("file", __name__, url_prefix=MIRROR)


@blueprint.get("/-/blob/<path:ref_and_path>")
def show(mirror: Mirror, ref_and_path: str) -> ResponseReturnValue:
    if raw.is_raw_wanted():
        return raw.gitlab_file(mirror, ref_and_path)
    place = locate(mirror, ref_and_path)
    with reading(mirror) as reader:
        entry = place.entry(reader)
        if entry.kind in ("folder", "submodule"):
            return redirect(Links(mirror).code("tree", place.revision, place.path))
        rendered = request.args.get("plain") != "1"
        content = content_of(mirror, place.revision, entry, reader, rendered=rendered)
        return render("code/file.html", place=place, content=content, blame=None)


@blueprint.get("/-/blame/<path:ref_and_path>")
def blame(mirror: Mirror, ref_and_path: str) -> ResponseReturnValue:
    place = locate(mirror, ref_and_path)
    charge_for_costly_work()
    with reading(mirror) as reader:
        entry, content = place.entry(reader), None
        if entry.kind == "file":
            content = content_of(mirror, place.revision, entry, reader, rendered=False)
        if content is None or content.code is None:
            return redirect(Links(mirror).code("blob", place.revision, place.path))
        groups = walks.blame(reader.path, place.revision.commit_id, place.path, reader.limits)
        groups = [group for group in groups if group.start <= len(content.code.lines)]
        commits = {each: reader.repository.commit(each) for each in {g.commit_id for g in groups}}
        annotated = [(group, commits[group.commit_id]) for group in groups]
        return render("code/file.html", place=place, content=content, blame=annotated)
