"""The last step for every response: its standard headers, its ETag and its compression."""

import hashlib
from urllib.parse import urlencode, urlsplit

from flask import Response, g, request

from forge.web import compression
from forge.web.access import token_argument
from forge.web.urls import absolute

_POLICY = (
    "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; "
    "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)


def finish_response(response: Response) -> Response:
    headers = response.headers
    headers.setdefault("Content-Security-Policy", _POLICY)
    headers["X-Content-Type-Options"] = "nosniff"
    headers["Referrer-Policy"] = "same-origin"
    # Every answer from a private mirror needs a token, so this keeps them out of shared caches.
    if g.get("token") or response.status_code >= 400:
        headers["Cache-Control"] = "private, no-store"
    elif request.endpoint == "static":
        headers["Cache-Control"] = "public, max-age=31536000, immutable"
    else:
        headers.setdefault("Cache-Control", "no-cache")
    if response.location:
        _pass_token_on(response)
    if compression.is_text(content_type := headers.get("Content-Type", "")):
        is_page = content_type.startswith("text/html")
        varies = "Accept-Encoding" + (", Accept-Language, Cookie" if is_page else "")
        headers["Vary"] = f"{varies}, {headers['Vary']}" if "Vary" in headers else varies
        _finish_text(response)
    return response


def _pass_token_on(response: Response) -> None:
    """A client that sent its token in the query needs it again after a redirect within the site."""
    target = urlsplit(response.location)
    is_ours = not target.netloc or response.location.startswith(absolute("/"))
    if is_ours and request.method in ("GET", "HEAD") and (argument := token_argument()):
        query = "&".join(filter(None, (target.query, urlencode(argument))))
        response.location = target._replace(query=query).geturl()


def _finish_text(response: Response) -> None:
    if request.endpoint == "static":
        response.make_sequence()
        response.direct_passthrough = False
    if not (response.is_sequence and (body := response.get_data())):
        return
    if response.status_code == 200 and "ETag" not in response.headers:
        etag = hashlib.sha1(body, usedforsecurity=False).hexdigest()
        response.headers["ETag"] = f'W/"{etag}"'
        if request.method in ("GET", "HEAD") and request.if_none_match.contains_weak(etag):
            response.status_code = 304
            return
    if compression.is_wanted(len(body)):
        compression.compress(response, body)
