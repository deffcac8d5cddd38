"""GitHub's media types, by which a client asks for another form than JSON."""

import re
from collections.abc import Collection

from flask import Response, after_this_request, request

from forge.web.github_api.errors import Refusal

# Clients write the version as `v3`, as `3`, or not at all, and may add `+json`.
_GITHUB_TYPE = re.compile(r"application/vnd\.github(?:\.v?3)?\.([a-z]+)(?:\+json)?")


def requested_form(known: Collection[str]) -> str | None:
    """Which of the known forms, such as `raw` or `sha`, the client asks for. None means JSON."""
    after_this_request(_vary_by_accept)
    offered = [kind.partition(";")[0].strip().lower() for kind, _ in request.accept_mimetypes]
    forms = [match[1] if (match := _GITHUB_TYPE.fullmatch(kind)) else kind for kind in offered]
    for form in forms:
        if form in known:
            return form
    if forms == ["html"]:
        raise Refusal(415, "The HTML media type is not supported.")
    return None


def _vary_by_accept(response: Response) -> Response:
    response.vary.add("Accept")
    return response
