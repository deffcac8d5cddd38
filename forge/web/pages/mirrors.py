"""The list of all mirrors, and of a group's."""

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
_DEFAULT_SORT = "name_asc"
# Apart from `failing`, these ask for the whole list.
_KNOWN_VALUES = {"tab": ["repositories"], "type": ["all"], "state": ["all", "failing"]}


@blueprint.get("/")
@blueprint.get(GROUP)
def index(group: Group | None = None) -> str:
    only_failing = request.args.get("state") == "failing"
    unapplied.accept("sort", *_SEARCH_ARGUMENTS, only=_KNOWN_VALUES)
    typed, sort = arguments.search_text(*_SEARCH_ARGUMENTS), _sort()
    column, _, direction = sort.partition("_")
    query = MirrorQuery(
        visitor_token(),
        _words(typed),
        group,
        only_failing,
        order_by=_COLUMNS[column],
        descending=direction == "desc",
    )
    with site().store.db.reading() as connection:
        query = mirror_lists.narrowed(connection, query)
        total, failing = mirror_lists.counts(connection, query)
        listed = failing if only_failing else total
        page = mirror_lists.page(connection, query, arguments.page_number(), total=listed)
    chosen = {
        "search": typed,
        "sort": None if sort == _DEFAULT_SORT else sort,
        "state": "failing" if only_failing else None,
    }
    return render(
        "mirrors.html", group=group, page=page, total=total, failing=failing, chosen=chosen
    )


def _sort() -> str:
    sort = arguments.sort([*_SORTS, *_OTHER_SORTS], _DEFAULT_SORT)
    return _OTHER_SORTS.get(sort, sort)


def _words(typed: str) -> tuple[str, ...]:
    """A mirror has no author, so a term such as `author:ana` is noted as not applied."""
    for term in typed.split():
        if term.lower().startswith("author:"):
            unapplied.note(term)
    return Search.parse(typed).words
