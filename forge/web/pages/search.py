"""Searches the text of one branch, tag or commit."""

import re
from typing import NamedTuple

from flask import Blueprint, redirect, request
from flask.typing import ResponseReturnValue
from markupsafe import Markup

from forge.git import grep
from forge.git.grep import Counts, GrepQuery, Hit
from forge.markup.files import document_kind, image_type
from forge.markup.hunks import hunks_as_text
from forge.records.mirrors import Mirror
from forge.records.pages import Page
from forge.web import arguments, unapplied
from forge.web.access import charge_for_costly_work
from forge.web.display.marking import marked_excerpt
from forge.web.display.rendering import render
from forge.web.pages import search_terms
from forge.web.pages.namesakes import namesakes_of
from forge.web.repository import Place, locate_ref, reading
from forge.web.routing import MIRROR, raw_argument
from forge.web.urls import Links

blueprint = Blueprint("search", __name__, url_prefix=MIRROR)

FILES_ON_A_PAGE = 20
LINES_OF_A_FILE = 10
LINES_OF_A_CHOSEN_FILE = 2000


class Match(NamedTuple):
    path: str
    lines: list[tuple[int, Markup]]
    line_count: int  # of all that match

    @property
    def is_document(self) -> bool:
        """A link to a document's line must ask for its source, since only that has anchors."""
        return bool(document_kind(self.path) or image_type(self.path))


@blueprint.get("/-/search")
@blueprint.get("/-/search/<path:ref>")
@blueprint.get("/search")
def search(mirror: Mirror, ref: str = "") -> ResponseReturnValue:
    ref = ref or (raw_argument("ref") or raw_argument("repository_ref")).strip()
    if not ref and mirror.default_branch is None:
        return redirect(Links(mirror).home)
    place = locate_ref(mirror, ref)
    _accept_arguments()
    typed, file = arguments.search_text("search", "q"), raw_argument("file")
    query = search_terms.parse(typed, match_case=request.args.get("case") == "1")
    counts, matches = Counts({}), Page[Match]([], 1, FILES_ON_A_PAGE, 0)
    if query.text:
        charge_for_costly_work()
        counts, matches = _run(mirror, place, query, file)
    return render(
        "search/text.html",
        place=place,
        namesakes=namesakes_of(mirror, place.revision, ref),
        typed=typed,
        query=query,
        file=file,
        counts=counts,
        page=matches,
    )


def _accept_arguments() -> None:
    unapplied.accept("search", "q", "ref", "repository_ref", "case", "file", "type", "scope")
    for name, for_code in (("type", "code"), ("scope", "blobs"), ("case", "1")):
        if (value := request.args.get(name, "")) and value.lower() != for_code:
            unapplied.note(f"{name}={value}")


def _run(mirror: Mirror, place: Place, query: GrepQuery, file: str) -> tuple[Counts, Page[Match]]:
    commit_id = place.revision.commit_id
    with reading(mirror) as reader:
        Place(place.revision, file).entry(reader)  # raises if there is no such file
        counts = grep.count_lines(reader.path, commit_id, query, file, reader.limits)
        page = Page.of(list(counts.lines_by_path), arguments.page_number(), FILES_ON_A_PAGE)
        most = LINES_OF_A_CHOSEN_FILE if file else LINES_OF_A_FILE
        hits = grep.read_lines(reader.path, commit_id, query, page.items, most, reader.limits)
        phrase = re.compile(re.escape(query.text), 0 if query.match_case else re.IGNORECASE)
        matches = [
            Match(path, _shown(hits[path], phrase), counts.lines_by_path[path])
            for path in page.items
        ]
    return counts, Page(matches, page.number, page.size, page.total)


def _shown(hits: list[Hit], phrase: re.Pattern[str]) -> list[tuple[int, Markup]]:
    lines = hunks_as_text(b"\n".join(hit.line for hit in hits)).split("\n")
    return [
        (hit.number, marked_excerpt(line.removesuffix("\r"), phrase))
        for hit, line in zip(hits, lines, strict=False)
    ]
