"""The headers that every response carries."""

from flask import Response, g, request

_POLICY = (
    "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; "
    "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)


def add_standard_headers(response: Response) -> Response:
    headers = response.headers
    headers.setdefault("Content-Security-Policy", _POLICY)
    headers["X-Content-Type-Options"] = "nosniff"
    headers["Referrer-Policy"] = "same-origin"
    if response.mimetype == "text/html":
        headers["Vary"] = "Accept-Language, Cookie"
    # A private mirror is reached only with a token, so this keeps all of it out of shared caches.
    if g.get("token") or response.status_code >= 400:
        headers["Cache-Control"] = "private, no-store"
    elif request.endpoint == "static":
        headers["Cache-Control"] = "public, max-age=31536000, immutable"
    else:
        headers.setdefault("Cache-Control", "no-cache")
    return response
