"""A file, and who last changed each of its lines."""

from flask import Blueprint, redirect, request
from flask.typing import ResponseReturnValue

from forge.git.blame import BlameGroup, read_blame
from forge.markup.files import MAX_FILE_BYTES
from forge.records.mirrors import Mirror
from forge.records.refs import Commit
from forge.web import unapplied
from forge.web.access import charge_for_costly_work
from forge.web.display.rendering import render
from forge.web.pages.authors import mailmap_for
from forge.web.pages.content import content_of
from forge.web.pages.namesakes import namesakes_of
from forge.web.repository import Place, Reader, locate, reading
from forge.web.routing import MIRROR
from forge.web.transfers import raw
from forge.web.urls import Links

blueprint = Blueprint("file", __name__, url_prefix=MIRROR)

_ON, _OFF = ("1", "true"), ("0", "false")


@blueprint.get("/-/blob/<path:ref_and_path>")
def show(mirror: Mirror, ref_and_path: str) -> ResponseReturnValue:
    if raw.is_raw_wanted():
        return raw.gitlab_file(mirror, ref_and_path)
    return _page(mirror, ref_and_path, with_blame=request.args.get("blame") in _ON)


@blueprint.get("/-/blame/<path:ref_and_path>")
def blame(mirror: Mirror, ref_and_path: str) -> ResponseReturnValue:
    return _page(mirror, ref_and_path, with_blame=True)


def _page(mirror: Mirror, ref_and_path: str, *, with_blame: bool) -> ResponseReturnValue:
    place = locate(mirror, ref_and_path)
    unapplied.accept(only={"plain": _ON + _OFF, "blame": _ON + _OFF})
    if with_blame:
        charge_for_costly_work()
    with reading(mirror) as reader:
        entry = place.entry(reader)
        if entry.kind in ("folder", "submodule"):
            return redirect(_url_of_folder(mirror, place, with_blame=with_blame))
        is_plain = request.args.get("plain") in _ON
        content = content_of(
            mirror, place.revision, entry, reader, rendered=not (is_plain or with_blame)
        )
        # Git would blame the lines of the pointer.
        has_blame = with_blame and not content.is_in_lfs
        lines = len(content.code.lines) if has_blame and content.code else 0
        return render(
            "code/file.html",
            place=place,
            content=content,
            most_bytes=MAX_FILE_BYTES,
            view="blame" if with_blame else "blob",
            plain=1 if is_plain else None,
            blame=_blame(mirror, place, lines, reader) if lines else None,
            namesakes=namesakes_of(mirror, place.revision, ref_and_path),
        )


def _url_of_folder(mirror: Mirror, place: Place, *, with_blame: bool) -> str:
    """Keeps the arguments, so that the folder's page says which it cannot use, such as `blame`."""
    others = {name: value for name, value in request.args.items() if name != "ref_type"}
    return Links(mirror).page(
        f"tree/{place.revision.name}/{place.path}".rstrip("/"),
        **others | {"ref_type": place.revision.ref_type, "blame": 1 if with_blame else None},
    )


def _blame(
    mirror: Mirror, place: Place, lines: int, reader: Reader
) -> list[tuple[BlameGroup, Commit]]:
    tip = place.revision.commit_id
    groups = read_blame(reader.path, tip, place.path, reader.limits)
    groups = [group for group in groups if group.start <= lines]
    mailmap = mailmap_for(mirror, tip, reader)
    commits = {
        commit_id: mailmap.commit(reader.repository.full_commit(commit_id)).summary
        for commit_id in {group.commit_id for group in groups}
    }
    return [(group, commits[group.commit_id]) for group in groups]
