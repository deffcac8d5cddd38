"""The list of tags, and each tag's page with its checksums."""

from flask import Blueprint, redirect, request
from flask.typing import ResponseReturnValue
from werkzeug.exceptions import BadRequest

from forge.archives.formats import Format
from forge.archives.spec import Shape
from forge.base.errors import NotFoundError
from forge.db import history, tags
from forge.db.releases import queries as releases
from forge.records.mirrors import Mirror
from forge.records.refs import TAGS, Tag
from forge.web import arguments
from forge.web.display.rendering import render, render_feed
from forge.web.display.snippets import snippets_for
from forge.web.pages.earlier_archives import earlier_archives
from forge.web.pages.tag_downloads import Download, tag_downloads
from forge.web.routing import MIRROR
from forge.web.site import site
from forge.web.transfers.downloads import find_or_build
from forge.web.urls import Links, absolute

blueprint = Blueprint("tags", __name__, url_prefix=MIRROR)

_EARLIER_TIPS_SHOWN = 20
_FORMATS = {
    Shape.GITHUB: (Format.TAR_GZ, Format.ZIP),
    Shape.GITLAB: (Format.TAR_GZ, Format.ZIP, Format.TAR_BZ2, Format.TAR),
}


@blueprint.get("/-/tags")
def index(mirror: Mirror) -> ResponseReturnValue:
    sort, search = arguments.sort(tags.SORTS, "updated_desc"), arguments.search()
    with site().store.db.reading() as connection:
        page = tags.page(connection, mirror.id, sort, search, arguments.page_number())
    if request.args.get("format") == "atom":
        return render_feed("tags/feed.xml", page=page)
    return render("tags/list.html", page=page, sort=sort, released=_released(mirror, page.items))


@blueprint.get("/-/tags/<path:name>")
def show(mirror: Mirror, name: str) -> str:
    tag = _find_tag(mirror, name)
    downloads = _downloads(mirror, tag)
    with site().store.db.reading() as connection:
        earlier = history.earlier_tips(connection, mirror.id, TAGS + name, _EARLIER_TIPS_SHOWN)
        drifted_to = tag.drift and tag.drift.target
        is_drift_kept = drifted_to and history.is_kept(connection, mirror.id, drifted_to)
    known = [download for download in downloads if download.checksum]
    asked = [download for download in downloads if download.id == request.args.get("archive")]
    chosen = next(iter(asked or known or downloads), None)
    snippets = {}
    if chosen and chosen.checksum:
        snippets = snippets_for(
            mirror, chosen.archive, absolute(chosen.url), chosen.checksum.sha256
        )
    return render(
        "tags/tag.html",
        tag=tag,
        released=_released(mirror, [tag]),
        downloads=downloads,
        chosen=chosen,
        snippets=snippets,
        earlier=earlier,
        earlier_archives=earlier_archives(mirror, name),
        is_drift_kept=is_drift_kept,
        mismatches=site().archives.mismatches,
    )


@blueprint.post("/-/tags/<path:name>")
def compute_checksum(mirror: Mirror, name: str) -> ResponseReturnValue:
    """A form, not a link, so that a crawler that reads the page builds nothing."""
    for download in _downloads(mirror, _find_tag(mirror, name)):
        if download.id == request.form.get("archive"):
            find_or_build(site().archives.order(mirror, download.archive)).close()
            return redirect(Links(mirror).page(f"tags/{name}", archive=download.id), 303)
    raise BadRequest


def _released(mirror: Mirror, shown: list[Tag]) -> set[str]:
    if not mirror.options.releases:
        return set()
    with site().store.db.reading() as connection:
        return releases.released_among(connection, mirror.id, [tag.name for tag in shown])


def _find_tag(mirror: Mirror, name: str) -> Tag:
    with site().store.db.reading() as connection:
        found = tags.by_name(connection, mirror.id, [name])
    if name not in found:
        raise NotFoundError("tag", name)
    return found[name]


def _downloads(mirror: Mirror, tag: Tag) -> list[Download]:
    """The upstream's own URL shape comes first, as far as its address tells."""
    host = mirror.host_kind or mirror.options.upstream.host
    shapes = sorted(_FORMATS, key=lambda shape: shape.value.lower() not in host)
    kinds = [(shape, each) for shape in shapes for each in _FORMATS[shape]]
    with site().store.db.reading() as connection:
        return tag_downloads(connection, mirror, tag, kinds)
