"""Redirects from the URLs of GitHub's pages to the same pages here."""

import re
from urllib.parse import quote

from flask import Blueprint, redirect, request
from flask.typing import ResponseReturnValue

from forge.db.releases import queries as releases
from forge.records.mirrors import Mirror
from forge.web.routing import MIRROR
from forge.web.site import site
from forge.web.transfers import raw
from forge.web.urls import Links

blueprint = Blueprint("github", __name__, url_prefix=MIRROR)


def _to(mirror: Mirror, path: str) -> ResponseReturnValue:
    query = quote(request.query_string, safe="%&=+")
    query = re.sub(r"(^|&)query=", r"\1search=", query)  # GitHub's name for a branch search
    return redirect(Links(mirror).page(path) + (f"?{query}" if query else ""))


@blueprint.get("/<any(tree, commits, compare, branches, tags):page>")
@blueprint.get("/<any(tree, blame, commit, compare):page>/<path:rest>")
@blueprint.get("/branches/<any(active, stale, all):rest>", defaults={"page": "branches"})
def same_page(mirror: Mirror, page: str, rest: str = "") -> ResponseReturnValue:
    return _to(mirror, f"{page}/{rest}" if rest else page)


@blueprint.get("/blob/<path:rest>")
def file(mirror: Mirror, rest: str) -> ResponseReturnValue:
    return raw.github_file(mirror, rest) if raw.is_raw_wanted() else _to(mirror, f"blob/{rest}")


@blueprint.get("/commits/<path:rest>")
def commits(mirror: Mirror, rest: str) -> ResponseReturnValue:
    if rest.endswith(".atom"):
        return redirect(Links(mirror).page(f"commits/{rest.removesuffix('.atom')}", format="atom"))
    return _to(mirror, f"commits/{rest}")


@blueprint.get("/<any(tags, releases):page>.atom")
@blueprint.get("/commits.atom", defaults={"page": "commits"})
def feed(mirror: Mirror, page: str) -> ResponseReturnValue:
    return redirect(Links(mirror).page("commits" if page == "commits" else "tags", format="atom"))


@blueprint.get("/releases")
def all_releases(mirror: Mirror) -> ResponseReturnValue:
    return _to(mirror, "releases" if mirror.options.releases else "tags")


@blueprint.get("/releases/latest")
def latest_release(mirror: Mirror) -> ResponseReturnValue:
    """Scripts read the latest tag from the last segment of this redirect."""
    if not mirror.options.releases:
        return _to(mirror, "tags")
    with site().store.db.reading() as connection:
        tag = releases.latest_tag(connection, mirror.id)
    return redirect(Links(mirror).release(tag)) if tag else _to(mirror, "releases")


@blueprint.get("/releases/tag/<path:name>")
def release(mirror: Mirror, name: str) -> ResponseReturnValue:
    """As on GitHub, this also shows a tag that has no release."""
    with site().store.db.reading() as connection:
        is_shown = mirror.options.releases and releases.released_among(
            connection, mirror.id, [name]
        )
    return redirect(Links(mirror).release(name)) if is_shown else _to(mirror, f"tags/{name}")
