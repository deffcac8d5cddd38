"""The list of all mirrors, and of a group's."""

from dataclasses import replace

from flask import Blueprint, request

from forge.db import mirror_lists
from forge.db.mirror_lists import MirrorQuery
from forge.db.search import Search
from forge.records.mirrors import Group
from forge.web import arguments, unapplied
from forge.web.access import visitor_token
from forge.web.display.rendering import render
from forge.web.routing import GROUP
from forge.web.site import site

blueprint = Blueprint("mirrors", __name__)

_COLUMNS = {"name": "name_key", "updated": "last_success_at", "created": "id"}
_SORTS = [f"{name}_{direction}" for name in _COLUMNS for direction in ("asc", "desc")]
# What GitHub's and GitLab's lists have in their URLs.
_OTHER_SORTS = {
    "name": "name_asc",
    "updated": "updated_desc",
    "latest_activity_desc": "updated_desc",
    "latest_activity_asc": "updated_asc",
}
_SEARCH_ARGUMENTS = ("search", "q", "name", "filter")
_WHOLE_LIST = {"tab": "repositories", "type": "all", "state": "all"}


@blueprint.get("/")
@blueprint.get(GROUP)
def index(group: Group | None = None) -> str:
    only_failing = request.args.get("state") == "failing"
    harmless = (name for name, value in _WHOLE_LIST.items() if request.args.get(name) == value)
    unapplied.accept("sort", *_SEARCH_ARGUMENTS, *harmless, *(["state"] if only_failing else []))
    typed, sort = arguments.search_text(*_SEARCH_ARGUMENTS), _sort()
    column, _, direction = sort.partition("_")
    query = MirrorQuery(visitor_token(), _words(typed), group, only_failing)
    query = replace(query, order_by=_COLUMNS[column], descending=direction == "desc")
    with site().store.db.reading() as connection:
        total, failing = mirror_lists.counts(connection, query)
        listed = failing if only_failing else total
        page = mirror_lists.page(connection, query, arguments.page_number(), total=listed)
    chosen = {
        "search": typed,
        "sort": None if sort == _SORTS[0] else sort,
        "state": "failing" if only_failing else None,
    }
    return render(
        "mirrors.html", group=group, page=page, total=total, failing=failing, chosen=chosen
    )


def _sort() -> str:
    typed = request.args.get("sort") or _SORTS[0]
    if (sort := _OTHER_SORTS.get(typed, typed)) in _SORTS:
        return sort
    unapplied.note(f"sort={typed}")
    return _SORTS[0]


def _words(typed: str) -> tuple[str, ...]:
    """A mirror has no author, so such a term is named in the notice."""
    for term in typed.split():
        if term.lower().startswith("author:"):
            unapplied.note(term)
    return Search.parse(typed).words
