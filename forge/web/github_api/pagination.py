"""GitHub's pagination. Clients follow the `Link` header, which a list of one page lacks."""

from collections.abc import Sequence

from flask import Response, jsonify

from forge.web.api.paging import Window, link

PER_PAGE = 30


def paged(
    body: Sequence[object] | dict[str, object],
    window: Window,
    total: int | None,
    *,
    has_more: bool = False,
) -> Response:
    """Without a total, `has_more` says whether there is a next page."""
    pages = window.neighbours(total, has_more)
    if total is not None and window.number != window.last_page(total):
        pages["last"] = window.last_page(total)
    if window.number > 1:
        pages["first"] = 1
    response = jsonify(body)
    if links := [link(relation, {"page": page}) for relation, page in pages.items()]:
        response.headers["Link"] = ", ".join(links)
    return response
