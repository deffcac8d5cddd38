"""Signing in with one token or several, which a cookie then holds."""

import re

from flask import Blueprint, redirect, request
from flask.typing import ResponseReturnValue
from werkzeug.exceptions import Forbidden

from forge.store.tokens import recognise_token
from forge.web.access import COOKIE, MAX_TOKENS_IN_COOKIE, cookie_secrets
from forge.web.display.rendering import render
from forge.web.site import site
from forge.web.urls import site_url

blueprint = Blueprint("sign_in", __name__)

_COOKIE_SECONDS = 30 * 86400


def _destination() -> str:
    """Where to go after signing in. `//host` and `/\\host` would lead to another site."""
    typed = request.values.get("next", "")
    return typed if re.fullmatch(r"/(?!/)[\w/%?&=+.~-]*", typed, re.ASCII) else site_url("/")


def _refuse_other_sites() -> None:
    origin = request.headers.get("Origin")
    # Browsers send this over HTTPS. Unlike Origin, it needs no Host, which a proxy may rewrite.
    fetch_site = request.headers.get("Sec-Fetch-Site")
    is_ours = origin is None or origin.partition("://")[2] == request.host
    if not (fetch_site == "same-origin" if fetch_site else is_ours):
        raise Forbidden


@blueprint.get("/-/sign-in")
def form() -> str:
    return render("sign_in.html", destination=_destination(), refused=False)


@blueprint.post("/-/sign-in")
def sign_in() -> ResponseReturnValue:
    _refuse_other_sites()
    secret = request.form.get("token", "").strip()
    if recognise_token(site().store, secret) is None:
        return render("sign_in.html", destination=_destination(), refused=True), 403
    earlier = [s for s in cookie_secrets() if s != secret and recognise_token(site().store, s)]
    held = ".".join([*earlier, secret][-MAX_TOKENS_IN_COOKIE:])
    response = redirect(_destination(), 303)
    is_https = request.is_secure or request.headers.get("Origin", "").startswith("https:")
    path = request.script_root or "/"  # other sites on this host must not be sent the token
    response.set_cookie(
        COOKIE, held, _COOKIE_SECONDS, path=path, secure=is_https, httponly=True, samesite="Lax"
    )
    return response


@blueprint.post("/-/sign-out")
def sign_out() -> ResponseReturnValue:
    _refuse_other_sites()
    response = redirect(site_url("/"), 303)
    response.delete_cookie(COOKIE, path=request.script_root or "/")
    return response
