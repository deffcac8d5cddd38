"""Addresses for machines: health, metrics and robots."""

from flask import Blueprint, Response, current_app, request

from forge.config import values
from forge.db import mirrors
from forge.web import metrics
from forge.web.access import visitor_token
from forge.web.site import site

blueprint = Blueprint("service", __name__)

_NEVER_STORED = {"Cache-Control": "no-store"}
_ROBOTS = """\
User-agent: *
Disallow: /*/archive/
Disallow: /*/tarball
Disallow: /*/zipball
Disallow: /*/tar.gz/
Disallow: /*/zip/
Disallow: /*/legacy.tar.gz
Disallow: /*/legacy.zip
Disallow: /raw.githubusercontent.com/
Disallow: /raw.github.com/
Disallow: /media.githubusercontent.com/
Disallow: /*/info/lfs/
Disallow: /*/download/
Disallow: /*/downloads/
Disallow: /*/uploads/
Disallow: /*/-/assets/
Disallow: /*/blame/
Disallow: /*/compare
Disallow: /*/commit
Disallow: /*/raw/
Disallow: /*/merge_requests/*/
Disallow: /*/pull/
Disallow: /*.diff$
Disallow: /*.patch$
Disallow: /*/-/refs
Disallow: /*/-/find_file
Disallow: /*/-/search
Disallow: /*?*last_commits=
Disallow: /api/
Disallow: /api.github.com/
Disallow: /*/api/v3/
Disallow: /*/api/v4/
Disallow: /*?*search=
Disallow: /*?*sort=
Disallow: /*?*lang=
Disallow: /-/sign-in
"""


@blueprint.get("/robots.txt")
def robots() -> Response:
    return Response(_ROBOTS.replace(": /", f": {request.script_root}/"), mimetype="text/plain")


@blueprint.get("/favicon.ico")
def favicon() -> Response:
    return current_app.send_static_file("icon.svg")


@blueprint.get("/-/healthz")
def health() -> Response:
    with site().store.db.reading() as connection:
        mirrors.names(connection, 0)  # only to prove that the database answers
    return Response("ok\n", mimetype="text/plain", headers=_NEVER_STORED)


@blueprint.get("/-/metrics")
def report() -> Response:
    try:
        per_mirror = values.switch(request.args.get("per_mirror", "true"))
    except ValueError:
        return Response("per_mirror must be true or false\n", 400, mimetype="text/plain")
    with site().long_wait():
        text = site().metrics.report(
            site().store, site().kept_sums, visitor_token, per_mirror=per_mirror
        )
    return Response(text, content_type=metrics.CONTENT_TYPE, headers=_NEVER_STORED)
