"""Addresses for machines: health and robots."""

from flask import Blueprint, Response, current_app

from forge.web.site import site

blueprint = Blueprint("service", __name__)

_ROBOTS = """\
User-agent: *
Disallow: /*/archive/
Disallow: /*/tarball
Disallow: /*/zipball
Disallow: /*/blame/
Disallow: /*/compare
Disallow: /*/commit
Disallow: /*/raw/
Disallow: /*/merge_requests/*/
Disallow: /*/pull/
Disallow: /*.diff$
Disallow: /*.patch$
Disallow: /*/-/refs
Disallow: /api/
Disallow: /*?*search=
Disallow: /*?*sort=
Disallow: /*?*lang=
Disallow: /-/sign-in
"""


@blueprint.get("/robots.txt")
def robots() -> Response:
    return Response(_ROBOTS, mimetype="text/plain")


@blueprint.get("/favicon.ico")
def favicon() -> Response:
    return current_app.send_static_file("icon.svg")


@blueprint.get("/-/healthz")
def health() -> Response:
    with site().store.db.reading():
        return Response("ok\n", mimetype="text/plain")
