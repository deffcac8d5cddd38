"""The page that says what went wrong and offers a way on."""

import re
from urllib.parse import quote

from flask import g, request
from werkzeug.exceptions import BadRequest

from forge.base import errors
from forge.web.demand.sources import repository_of_page
from forge.web.display.rendering import render
from forge.web.misses.asking import request_address
from forge.web.misses.targets import repository_of
from forge.web.pages.earlier_archives import earlier_archives
from forge.web.pages.error_texts import LONGEST_NAME_SHOWN, explain, explain_ref
from forge.web.pages.missing_refs import explain_missing_ref
from forge.web.routing import request_path
from forge.web.urls import absolute


def error_page(error: Exception, status: int) -> str:
    title, detail = explain(error, status)
    if isinstance(error, BadRequest):
        detail = error.description or detail
    missing = error if isinstance(error, errors.NotFoundError) else None
    ref = explain_missing_ref(g.mirror, missing) if missing and "mirror" in g else None
    if ref:
        title, detail = explain_ref(ref)
    was_tag = ref and ref.deletion and ref.deletion.is_tag
    stops_raw_form = isinstance(error, errors.DiffLimitError | errors.BadObjectError)
    return render(
        "error.html",
        status=status,
        title=title,
        detail=detail,
        missing=missing and (missing.kind, missing.name[:LONGEST_NAME_SHOWN]),
        ref=ref,
        earlier_archives=earlier_archives(g.mirror, ref.name) if ref and was_tag else [],
        revision=g.get("revision"),
        url_on_demand=_url_on_demand() if missing and missing.kind == "mirror" else None,
        raw_form=_raw_form() if status == 422 and not stops_raw_form else None,
    )


def _url_on_demand() -> str | None:
    """What to clone so that the missing mirror is made, unless this request has just tried."""
    if repository_of(request_address()) or not (repository := repository_of_page(request_path())):
        return None
    return absolute(f"{request.script_root}/{quote(repository, safe='/:+~')}.git")


def _raw_form() -> str | None:
    """The path, under the mirror, of the plain diff or file behind a page that is too large."""
    view, _, rest = request_path().partition("/-/")[2].partition("/")
    if pull := re.search(r"/(?:merge_requests|pull)/([0-9]+)(/\w+)?$", request_path()):
        return f"merge_requests/{pull[1]}.diff"
    if view in ("commit", "compare") and not re.search(r"\.(diff|patch)$", rest):
        return f"{view}/{rest}.diff"
    return f"raw/{rest}" if view == "blame" else None
