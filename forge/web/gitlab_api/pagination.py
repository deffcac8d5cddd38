"""GitLab's pagination, by page number or by keyset. Clients follow the Link header."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from flask import Response, jsonify, request
from werkzeug.exceptions import BadRequest

from forge.web.api import parameters
from forge.web.api.paging import Window, link

MOST_COUNTED = 10_000

T = TypeVar("T")


def paged(
    items: Sequence[object], window: Window, total: int | None, has_more: bool = False
) -> Response:
    """Without a total, `has_more` says whether there is a next page."""
    pages = {**window.neighbours(total, has_more), "first": 1}
    response = jsonify(items)
    if total is not None and total <= MOST_COUNTED:
        pages["last"] = window.last_page(total)
        response.headers.update({"X-Total": total, "X-Total-Pages": pages["last"]})
    response.headers.update(
        {
            "X-Page": window.number,
            "X-Per-Page": window.size,
            "X-Prev-Page": pages.get("prev", ""),
            "X-Next-Page": pages.get("next", ""),
            "Link": ", ".join(
                link(relation, {"page": page, "per_page": window.size})
                for relation, page in pages.items()
            ),
        }
    )
    return response


def is_keyset() -> bool:
    return request.args.get("pagination") == "keyset"


def paged_list(
    items: Sequence[T],
    describe: Callable[[Sequence[T]], Sequence[object]] = list,
    token_of: Callable[[T], str] | None = None,
) -> Response:
    """A page of a whole list, by number or, given `token_of`, also by keyset."""
    window = Window.requested()
    if not (token_of and is_keyset()):
        return paged(describe(items[window.start : window.end]), window, len(items))
    start = 0
    if token := parameters.text("page_token"):
        start = next((n for n, item in enumerate(items, 1) if token_of(item) == token), 0)
        if not start:
            raise BadRequest("page_token is invalid")
    chosen = items[start : start + window.size]
    response = jsonify(describe(chosen))
    if start + window.size < len(items):
        response.headers["Link"] = link("next", {"page_token": token_of(chosen[-1])})
    return response
