"""Redirects from the URLs of GitHub's release pages, to releases or else to tags."""

from flask import Blueprint, redirect, request
from flask.typing import ResponseReturnValue
from werkzeug.exceptions import NotFound

from forge.db import tags
from forge.db.releases import queries as releases
from forge.records.mirrors import Mirror
from forge.web.routing import MIRROR
from forge.web.site import site
from forge.web.urls import Argument, Links, with_query

blueprint = Blueprint("github_release_pages", __name__, url_prefix=f"{MIRROR}/releases")


@blueprint.get("")
def index(mirror: Mirror) -> ResponseReturnValue:
    # GitHub's search form adds `expanded`, which asks for whole notes. Ours always are.
    given: dict[str, Argument] = {**request.args.to_dict(), "q": None, "expanded": None}
    given["search"] = request.args.get("q") or request.args.get("search")
    return redirect(Links(mirror).page("releases" if mirror.options.releases else "tags", **given))


@blueprint.get("/latest")
def latest(mirror: Mirror) -> ResponseReturnValue:
    """Scripts read the latest tag from the last segment of this redirect."""
    find = releases.latest_tag if mirror.options.releases else tags.latest_version
    with site().store.db.reading() as connection:
        tag = find(connection, mirror.id)
    return release(mirror, tag) if tag else index(mirror)


@blueprint.get("/<path:name>")
def short_form(mirror: Mirror, name: str) -> ResponseReturnValue:
    if name.startswith(("download/", "latest/download")):  # an asset's address, cut short
        raise NotFound
    return release(mirror, name)


@blueprint.get("/tag/<path:name>")
@blueprint.get("/expanded_assets/<path:name>")
def release(mirror: Mirror, name: str) -> ResponseReturnValue:
    """As on GitHub, this also shows a tag that has no release."""
    links = Links(mirror)
    if mirror.options.releases:
        with site().store.db.reading() as connection:
            if releases.released_among(connection, mirror.id, [name]):
                return redirect(with_query(links.release(name)))
    return redirect(with_query(links.page(f"tags/{name}")))
