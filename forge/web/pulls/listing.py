"""The list of pull requests. It reads only the database, never the repository."""

import re
from dataclasses import dataclass

from flask import Blueprint, request

from forge.db.pulls import queries as pulls
from forge.db.pulls.queries import Order, PullQuery
from forge.db.rows import PAGE_SIZE
from forge.records.mirrors import Mirror
from forge.records.pulls import State
from forge.upstreams.api import find_api
from forge.web import arguments
from forge.web.display.rendering import render
from forge.web.routing import MIRROR
from forge.web.site import site

blueprint = Blueprint("pull_list", __name__, url_prefix=MIRROR)

MOST_TERMS = 20

_SORTS: dict[str, tuple[Order, bool]] = {
    "created_desc": ("number", True),
    "created_asc": ("number", False),
    "updated_desc": ("updated_at", True),
    "updated_asc": ("updated_at", False),
}
_SORT_ALIASES = {"created_date": "created_desc", "updated": "updated_desc"}
_STATES = {"opened": "open", "all": "all", **{state.value: state.value for state in State}}
_TERM = re.compile(
    r"""(?:(label|author|is|state|sort|type|base|head)[:\uff1a])?(?:["“]([^"”]*)["”]?|(\S+))""",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Wish:
    query: PullQuery
    state: str | None
    sort: str
    typed: str  # the whole filter as search text, which the page's links pass on


def _wish() -> Wish:
    """Parses the request, which may use GitLab's query arguments or GitHub's search syntax."""
    given = request.args
    terms = [
        (key.lower(), quoted or bare)
        for key, quoted, bare in _TERM.findall(arguments.search_text("search", "q"))
    ]
    terms += [
        ("label", v) for key in ("label", "label_name", "label_name[]") for v in given.getlist(key)
    ]
    terms += [("author", given[key]) for key in ("author", "author_username") if key in given]
    terms = [(key, value.strip()[:500]) for key, value in dict.fromkeys(terms) if value.strip()]

    def values(*keys: str) -> list[str]:
        return [value for key, value in terms[:MOST_TERMS] if key in keys]

    def last(key: str) -> str:
        return "".join(values(key)[-1:])

    query = PullQuery(
        words=tuple(re.sub(r"^!(?=[0-9]+$)", "#", word) for word in values("")),
        labels=tuple(values("label")),
        author=last("author").removeprefix("@"),
        source_branch=last("head"),
        target_branch=last("base"),
    )
    states = (
        _STATES.get(v.lower()) for v in (*values("is", "state")[::-1], given.get("state", ""))
    )
    sort = (given.get("sort") or last("sort")).replace("-", "_")
    sort = _SORT_ALIASES.get(sort, sort)
    typed = " ".join(
        term(key, value) for key, value in terms if key not in ("is", "state", "sort", "type")
    )
    return Wish(
        query, next(filter(None, states), None), sort if sort in _SORTS else "created_desc", typed
    )


def term(key: str, value: str) -> str:
    is_misread = re.search(r"\s", value) or (not key and _TERM.findall(value)[0][0])
    quoted = f'"{value}"' if is_misread else value
    return f"{key}:{quoted}" if key else quoted


@blueprint.get("/-/merge_requests")
@blueprint.get("/pulls")
def listing(mirror: Mirror) -> str:
    wish = _wish()
    order, descending = _SORTS[wish.sort]
    with site().store.db.reading() as connection:
        known = pulls.state_of(connection, mirror.id)
        matches = pulls.matching(connection, mirror.id, wish.query, order, known)
        # The default tab is Open. It is All for a search, or if nothing is open.
        state = wish.state or ("open" if State.OPEN in matches.counts and not wish.typed else "all")
        page = pulls.page(
            connection,
            matches,
            [each for each in State if state in (each, "all")],
            descending=descending,
            number=arguments.page_number(),
            size=PAGE_SIZE,
        )
    return render(
        "pulls/list.html",
        wish=wish,
        state=state,
        counts={each.value: count for each, count in matches.counts.items()},
        page=page,
        term=term,
        pulls_state=known,
        has_api=mirror.options.pulls and bool(find_api(mirror.options, mirror.name)),
    )
