"""The branches page, laid out like GitLab's. Its rows come from the database."""

import time
from functools import partial

from flask import Blueprint, redirect, request
from flask.typing import ResponseReturnValue
from werkzeug.exceptions import NotFound

from forge.db import branches, history
from forge.db.branches import BranchQuery
from forge.db.engine import Connection
from forge.db.pulls import queries as pulls
from forge.db.search import Search
from forge.records.mirrors import Mirror
from forge.records.pulls import State
from forge.records.refs import Branch
from forge.web import arguments, unapplied
from forge.web.display.formatting import months_before
from forge.web.display.rendering import render
from forge.web.display.whole_pages import remembered_whole
from forge.web.pages import ref_search
from forge.web.routing import MIRROR
from forge.web.site import site
from forge.web.urls import Argument, Links

blueprint = Blueprint("branches", __name__, url_prefix=MIRROR)

OVERVIEW_ROWS = 5
STALE_AFTER_MONTHS = 3

_LIST_ARGUMENTS = ("search", "sort", "page", "page_token")


def _stale_before() -> int:
    return months_before(int(time.time()), STALE_AFTER_MONTHS)


def _query(state: str, sort: str, search: Search) -> BranchQuery:
    return BranchQuery(
        sort,
        search,
        since=_stale_before() if state == "active" else None,
        before=_stale_before() if state == "stale" else None,
    )


def _default_sort(state: str) -> str:
    return "updated_asc" if state == "stale" else "updated_desc"


@blueprint.get("/-/branches")
@remembered_whole
def overview(mirror: Mirror) -> ResponseReturnValue:
    state = request.args.get("state")
    if state in ("active", "stale", "all"):
        return _listing(mirror, state)
    if state not in (None, "", "overview"):
        raise NotFound
    if any(map(request.args.get, _LIST_ARGUMENTS)):
        given: dict[str, Argument] = {**request.args.to_dict(), "state": None}
        return redirect(Links(mirror).page("branches/all", **given))
    unapplied.accept("state")
    with site().store.db.reading() as connection:
        # One extra row tells whether a panel needs a link to the rest.
        panels = branches.overview(connection, mirror, _stale_before(), OVERVIEW_ROWS + 1)
        proposed = _pulls_of(connection, mirror, [*panels["active"], *panels["stale"]])
    return _render("overview", "overview", Search(), panels=panels, pulls=proposed)


def _pulls_of(
    connection: Connection, mirror: Mirror, shown: list[Branch]
) -> dict[str, tuple[int, State]]:
    others = [branch for branch in shown if branch.name != mirror.default_branch]
    return pulls.of_branches(connection, mirror.id, others) if mirror.pull_count else {}


@blueprint.get("/-/branches/<any(active, stale, all):state>")
@remembered_whole
def listing(mirror: Mirror, state: str) -> str:
    return _listing(mirror, state)


def _listing(mirror: Mirror, state: str) -> str:
    unapplied.accept("search", "sort", *ref_search.cursor_arguments(), only={"state": [state]})
    sort, typed = arguments.sort(branches.SORTS, _default_sort(state)), ref_search.typed_search()
    with site().store.db.reading() as connection:
        query = _query(state, sort, branches.resolve(connection, mirror.id, typed))
        later = None
        if ref_search.cursor():
            read = partial(branches.by_name, connection, mirror.id)
            later = ref_search.page_after(branches.names(connection, mirror.id, query), read)
        page = later or branches.page(connection, mirror, query, arguments.page_number())
        proposed = _pulls_of(connection, mirror, page.items)
        elsewhere = _other_tabs(connection, mirror, state, typed, page.total) if typed else []
    return _render(
        "list",
        state,
        query.search,
        page=page,
        sort=sort,
        pulls=proposed,
        after=later and ref_search.cursor(),
        elsewhere=elsewhere,
    )


def _other_tabs(
    connection: Connection, mirror: Mirror, state: str, search: Search, found: int
) -> list[str]:
    """The tabs to point to, because the search has matches there that the reader may be after."""
    if state != "all" and found:
        return []
    tabs = []
    if state != "all":
        rest = _query("stale" if state == "active" else "active", "updated_desc", search)
        if branches.first(connection, mirror.id, rest, 1):
            tabs.append("all")
    if history.has_deleted_branches(connection, mirror.id, search):
        tabs.append("deleted")
    return tabs


@blueprint.get("/-/branches/deleted")
def deleted(mirror: Mirror) -> str:
    unapplied.accept("search", "sort")
    sort, typed = arguments.sort(history.DELETED_SORTS, "updated_desc"), ref_search.typed_search()
    with site().store.db.reading() as connection:
        search = history.resolve(connection, mirror.id, typed)
        number = arguments.page_number()
        page = history.deleted_branches(connection, mirror.id, sort, search, number)
    return _render("deleted", "deleted", search, page=page, sort=sort)


def _render(template: str, state: str, search: Search, **context: object) -> str:
    return render(
        f"branches/{template}.html", state=state, search=search, shown=OVERVIEW_ROWS, **context
    )
