"""The list of pull requests. It reads only the database, never the repository."""

from functools import partial

from flask import Blueprint, redirect, request
from flask.typing import ResponseReturnValue
from werkzeug.exceptions import NotFound

from forge.base.text import fold
from forge.db.pulls import queries as pulls
from forge.db.pulls.search import is_author
from forge.db.rows import PAGE_SIZE
from forge.records.mirrors import Mirror
from forge.records.pulls import State
from forge.web import arguments
from forge.web.display.rendering import render
from forge.web.pulls.lookup import has_api
from forge.web.pulls.terms import Term, split
from forge.web.pulls.titles import with_code
from forge.web.pulls.wish import DEFAULT_SORT, requested
from forge.web.routing import MIRROR
from forge.web.site import site
from forge.web.urls import Links, with_query

blueprint = Blueprint("pull_list", __name__, url_prefix=MIRROR)
blueprint.add_app_template_global(with_code)


@blueprint.app_template_global()
def pulls_with(links: Links, key: str, value: str) -> str:
    """The address of a search for one qualifier."""
    return links.page("merge_requests", search=str(Term(key, (value,))))


@blueprint.get("/-/merge_requests")
@blueprint.get("/merge_requests")
@blueprint.get("/pulls")
def listing(mirror: Mirror) -> str:
    is_from_api = has_api(mirror)
    with site().store.db.reading() as connection:
        known = pulls.state_of(connection, mirror.id)
        was_imported = known.imported_at or known.counts.keys() & {State.OPEN, State.CLOSED}
        wish = requested(
            is_from_git=not (is_from_api or was_imported),
            is_author=partial(is_author, connection, mirror.id),
        )
        matches = pulls.matching(connection, mirror.id, wish.filters, wish.order, known)
        counts = {state: count for state, count in matches.counts.items() if state in wish.states}
        # The default tab is Open. It is All for a search, or if nothing is open.
        tab = wish.tab or ("open" if State.OPEN in counts and not wish.terms else "all")
        page = pulls.page(
            connection,
            matches,
            [state for state in counts if tab in (state, "all")],
            descending=wish.sort.endswith("_desc"),
            number=arguments.page_number(),
            size=PAGE_SIZE,
            first=wish.first,
        )
    chosen = wish.chosen("label")
    return render(
        "pulls/list.html",
        wish=wish,
        state=tab,
        sort=None if wish.sort == DEFAULT_SORT else wish.sort,
        counts=counts,
        page=page,
        chosen_labels=[label for label in known.labels if chosen and fold(label.name) in chosen],
        pulls_state=known,
        has_api=is_from_api,
    )


@blueprint.get("/issues")
def among_issues(mirror: Mirror) -> ResponseReturnValue:
    """GitHub links the labels and authors of pull requests to a search of its issues."""
    terms = {str(term).lower() for term in split(arguments.search_text("q"))}
    if not terms & {"is:pr", "type:pr"}:
        raise NotFound
    return redirect(with_query(Links(mirror).page("merge_requests")))


@blueprint.get("/pulls/<path:name>", defaults={"key": "author"})
@blueprint.get("/labels/<path:name>", defaults={"key": "label"})
def open_ones_of(mirror: Mirror, key: str, name: str) -> ResponseReturnValue:
    """GitHub's short addresses for the open ones of an author, or with a label."""
    chosen = {key: name, "state": None if request.args.get("q") else "open"}
    return redirect(with_query(Links(mirror).page("merge_requests", **chosen)))
