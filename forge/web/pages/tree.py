"""A mirror's home, its folders, and its submodules."""

from flask import Blueprint, redirect, request
from flask.typing import ResponseReturnValue

from forge.db import branches, tags
from forge.git.omissions import OmissionFinder
from forge.git.trees import Entry, list_folder
from forge.records.mirrors import Mirror
from forge.records.pages import Page
from forge.records.refs import Commit
from forge.store.revisions import Revision
from forge.web import arguments, unapplied
from forge.web.access import charge_for_costly_work
from forge.web.display.rendering import render
from forge.web.display.submodules import gap_at, gaps_of, targets_of
from forge.web.last_commits import Findings, Folder
from forge.web.pages.namesakes import namesakes_of
from forge.web.pages.readme import readme_of
from forge.web.repository import Place, Reader, locate, reading
from forge.web.routing import MIRROR
from forge.web.site import site
from forge.web.urls import Links

blueprint = Blueprint("tree", __name__, url_prefix=MIRROR)

ENTRIES_ON_A_PAGE = 1000


@blueprint.get("")
@blueprint.get("/-/tree")
@blueprint.get("/-/tree/<path:ref_and_path>")
def folder(mirror: Mirror, ref_and_path: str | None = None) -> ResponseReturnValue:
    if ref_and_path is None and mirror.default_branch is None:
        return render("code/empty.html")
    place = locate(mirror, ref_and_path)
    unapplied.accept("last_commits", "tab")  # GitHub's `tab` names the README, which is shown
    with reading(mirror) as reader:
        entry = place.entry(reader)
        if entry.kind in ("file", "link"):
            return redirect(Links(mirror).code("blob", place.revision, place.path))
        if entry.kind == "submodule":
            return _submodule(mirror, place, entry, reader)
        entries = list_folder(reader.repository, entry)
        entries.sort(key=lambda each: each.kind not in ("folder", "submodule"))
        page = Page.of(entries, arguments.page_number(), ENTRIES_ON_A_PAGE)
        return render(
            "code/tree.html",
            place=place,
            commit=_tip(mirror, place.revision, reader),
            page=page,
            gaps=[] if place.path else gaps_of(mirror),
            submodules=targets_of(mirror, reader, place.revision.commit_id, page.items),
            namesakes=namesakes_of(mirror, place.revision, ref_and_path),
            last_commits=_last_commits(mirror, place, page, reader),
            readme=readme_of(mirror, place, entries, reader),
        )


def _last_commits(mirror: Mirror, place: Place, page: Page[Entry], reader: Reader) -> Findings:
    if is_patient := bool(request.args.get("last_commits")):
        charge_for_costly_work()
    folder = Folder(place.revision.commit_id, place.path, page.number)
    names = [entry.name for entry in page.items]
    return site().last_commits.find(mirror, reader.repository, folder, names, is_patient=is_patient)


def _tip(mirror: Mirror, revision: Revision, reader: Reader) -> Commit:
    """The commit, noting any submodules or LFS files. For a ref's tip, the database knows."""
    by_name = tags.by_name if revision.kind == "tag" else branches.by_name
    with site().store.db.reading() as connection:
        row = by_name(connection, mirror.id, [revision.name]).get(revision.name)
    if row and row.commit and row.commit.id == revision.commit_id:
        return row.commit
    return OmissionFinder(reader.repository).noted_on(reader.repository.commit(revision.commit_id))


def _submodule(mirror: Mirror, place: Place, entry: Entry, reader: Reader) -> str:
    target = targets_of(mirror, reader, place.revision.commit_id, [entry])[entry.path]
    address = target.submodule.address(mirror.options.upstream)
    gap = None if target.is_held else gap_at(mirror, target.submodule)
    return render("code/submodule.html", place=place, target=target, address=address, gap=gap)
