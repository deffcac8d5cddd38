"""The branches page, laid out like GitLab's. Its rows come from the database."""

import time

from flask import Blueprint, redirect, request
from flask.typing import ResponseReturnValue
from werkzeug.exceptions import NotFound

from forge.db import branches, history
from forge.db.branches import BranchQuery
from forge.db.engine import Connection
from forge.db.pulls import queries as pulls
from forge.records.mirrors import Mirror
from forge.records.pulls import State
from forge.records.refs import Branch
from forge.web import arguments
from forge.web.display.formatting import months_before
from forge.web.display.rendering import render
from forge.web.routing import MIRROR
from forge.web.site import site
from forge.web.urls import Links

blueprint = Blueprint("branches", __name__, url_prefix=MIRROR)

OVERVIEW_ROWS = 5
STALE_AFTER_MONTHS = 3

_LIST_ARGUMENTS = ("search", "sort", "page")


def _query(state: str, sort: str) -> BranchQuery:
    stale_before = months_before(int(time.time()), STALE_AFTER_MONTHS)
    return BranchQuery(
        sort,
        arguments.search(),
        since=stale_before if state == "active" else None,
        before=stale_before if state == "stale" else None,
    )


def _default_sort(state: str) -> str:
    return "updated_asc" if state == "stale" else "updated_desc"


@blueprint.get("/-/branches")
def overview(mirror: Mirror) -> ResponseReturnValue:
    state = request.args.get("state")
    given = {name: request.args[name] for name in _LIST_ARGUMENTS if request.args.get(name)}
    if state in ("active", "stale", "all"):
        return listing(mirror, state)
    if state not in (None, "", "overview"):
        raise NotFound
    if given:
        return redirect(Links(mirror).page("branches/all", **given))
    with site().store.db.reading() as connection:
        panels = {
            # Fetch one extra row to learn whether the panel needs a link to the rest.
            state: branches.first(
                connection, mirror.id, _query(state, _default_sort(state)), OVERVIEW_ROWS + 1
            )
            for state in ("active", "stale")
        }
        proposed = _pulls_of(connection, mirror, [*panels["active"], *panels["stale"]])
    return render(
        "branches/overview.html",
        state="overview",
        panels=panels,
        shown=OVERVIEW_ROWS,
        pulls=proposed,
    )


def _pulls_of(
    connection: Connection, mirror: Mirror, shown: list[Branch]
) -> dict[str, tuple[int, State]]:
    others = [branch for branch in shown if branch.name != mirror.default_branch]
    return pulls.of_branches(connection, mirror.id, others) if mirror.pull_count else {}


@blueprint.get("/-/branches/<any(active, stale, all):state>")
def listing(mirror: Mirror, state: str) -> str:
    query = _query(state, arguments.sort(branches.SORTS, _default_sort(state)))
    with site().store.db.reading() as connection:
        page = branches.page(connection, mirror, query, arguments.page_number())
        proposed = _pulls_of(connection, mirror, page.items)
    return render("branches/list.html", state=state, page=page, sort=query.sort, pulls=proposed)


@blueprint.get("/-/branches/deleted")
def deleted(mirror: Mirror) -> str:
    sort, search = arguments.sort(history.DELETED_SORTS, "updated_desc"), arguments.search()
    with site().store.db.reading() as connection:
        page = history.deleted_branches(
            connection, mirror.id, sort, search, arguments.page_number()
        )
    return render("branches/deleted.html", state="deleted", page=page, sort=sort)
