"""Who the visitor is, and how much they may ask for."""

import ipaddress
from dataclasses import dataclass, field
from urllib.parse import unquote_plus

from flask import g, request

from forge.records.files import Digest
from forge.records.mirrors import SEES_ALL, Token
from forge.store.tokens import recognise_token
from forge.upstreams.links import GITLAB_TOKEN_ARGUMENTS
from forge.web.site import site

COOKIE = "forge_token"  # the secrets with which a browser signed in, joined by dots
MAX_TOKENS_IN_COOKIE = 20
OPERATOR = "forge.operator"  # a key of the WSGI environment, which no header can set


@dataclass
class OperatorsRequest:
    """A request that a command makes inside its own process: see `web/operator.py`."""

    digest: Digest | None = None
    commit_ids: list[str] = field(default_factory=list)  # the view fills this in


def operators_request() -> OperatorsRequest | None:
    asked: OperatorsRequest | None = request.environ.get(OPERATOR)
    return asked


def is_operator() -> bool:
    """An operator's request sees every mirror, and must not make the server fetch anything."""
    return operators_request() is not None


def take_secrets_from_query() -> None:
    """Runs before any view, so that no link built from the query can hold a token."""
    if not request.query_string:
        return
    kept, g.query_secrets = [], {}
    for pair in request.query_string.decode("latin-1").split("&"):
        name, _, value = map(unquote_plus, pair.partition("="))
        if name in GITLAB_TOKEN_ARGUMENTS:
            g.query_secrets[name] = value
        else:
            kept.append(pair)
    request.environ["QUERY_STRING"] = "&".join(kept)
    request.query_string = "&".join(kept).encode("latin-1")


def token_argument() -> dict[str, str]:
    """The query's token, for the next URL that this client follows: a redirect or a next page.

    It is empty unless the token is valid, in which case no cache stores the response.
    """
    token = g.get("token")
    return {
        name: secret
        for name, secret in g.get("query_secrets", {}).items()
        if token and recognise_token(site().store, secret.strip()) == token
    }


def cookie_secrets() -> list[str]:
    secrets = [secret for secret in request.cookies.get(COOKIE, "").split(".") if secret]
    return secrets[:MAX_TOKENS_IN_COOKIE]


def offered_secrets() -> list[str]:
    return _sent_secrets() + cookie_secrets()


def _sent_secrets() -> list[str]:
    """Those in the headers and the query, in the order in which they are tried."""
    offered = [
        request.headers.get("Private-Token"),
        request.headers.get("Job-Token"),
        *g.get("query_secrets", {}).values(),
    ]
    # Werkzeug raises on a Basic value that is not ASCII, which no token can be.
    is_readable = request.headers.get("Authorization", "").isascii()
    if is_readable and (authorization := request.authorization):
        offered = [authorization.token, authorization.password, authorization.username, *offered]
    return [secret.strip() for secret in offered if secret]


def visitor_token() -> Token | None:
    """An unknown token is ignored, because scripts often still send the upstream's token."""
    if is_operator():
        return SEES_ALL
    if "token" not in g:
        g.token = None  # set first, so that a database error's own page does not query again
        known = (recognise_token(site().store, secret) for secret in _sent_secrets())
        g.token = next(filter(None, known), None) or _token_of_cookie()
    token: Token | None = g.token
    return token


def _token_of_cookie() -> Token | None:
    """One token that opens whatever any of the cookie's does."""
    tokens = (recognise_token(site().store, secret) for secret in cookie_secrets())
    known = [token for token in tokens if token]
    if not known:
        return None
    return known[0]._replace(
        name=", ".join(token.name for token in known),
        all_mirrors=any(token.all_mirrors for token in known),
        other_ids=tuple(token.id for token in known[1:]),
    )


def charge_for_costly_work() -> None:
    """Spends one request of the client's allowance, however often a request calls it.

    A client is a token, an IPv4 address, or an IPv6 /64, since one host often has all of that.
    """
    if g.get("is_charged") or is_operator():
        return
    client = request.remote_addr or ""
    if token := visitor_token():
        client = f"token {token.id}"
    elif ":" in client:
        client = str(ipaddress.ip_network(f"{client}/64", strict=False))
    site().shared.rate_limit.charge(client)
    g.is_charged = True
