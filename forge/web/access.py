"""Who the visitor is."""

from flask import g, request

from forge.records import Token
from forge.tokens import recognise_token
from forge.web.site import site

COOKIE = "forge_token"


def offered_secrets() -> list[str]:
    offered = [
        *map(request.headers.get, ("Private-Token", "Job-Token")),
        request.cookies.get(COOKIE),
    ]
    if authorization := request.authorization:
        offered[:0] = (authorization.token, authorization.password, authorization.username)
    return [secret.strip() for secret in offered if secret]


def visitor_token() -> Token | None:
    """An unknown token counts as none: scripts go on sending the one meant for the upstream."""
    if "token" not in g:
        known = (recognise_token(site().store, secret) for secret in offered_secrets())
        g.token = next(filter(None, known), None)
    token: Token | None = g.token
    return token
