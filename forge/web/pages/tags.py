"""The list of tags, and each tag's page with its checksums."""

from functools import partial

from flask import Blueprint, redirect, request
from flask.typing import ResponseReturnValue
from werkzeug.exceptions import BadRequest

from forge.archives.formats import Format
from forge.archives.spec import Shape
from forge.base.errors import NotFoundError
from forge.db import history, tags
from forge.db.engine import Connection
from forge.db.history import ChangeQuery
from forge.db.releases import queries as releases
from forge.records.mirrors import Mirror
from forge.records.refs import TAGS, RefChange, Tag
from forge.store.revisions import Revision
from forge.web import arguments, unapplied
from forge.web.display.rendering import render, render_feed
from forge.web.display.snippets import snippets_for
from forge.web.pages import ref_search
from forge.web.pages.earlier_archives import earlier_archives
from forge.web.pages.tag_downloads import Download, tag_downloads
from forge.web.repository import place_at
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
    unapplied.accept("search", "sort", *ref_search.cursor_arguments())
    sort, typed = arguments.sort(tags.SORTS, "updated_desc"), ref_search.typed_search()
    with site().store.db.reading() as connection:
        search = tags.resolve(connection, mirror.id, typed)
        later = None
        if ref_search.cursor():
            read = partial(tags.by_name, connection, mirror.id)
            later = ref_search.page_after(tags.names(connection, mirror.id, sort, search), read)
        page = later or tags.page(connection, mirror.id, sort, search, arguments.page_number())
    if request.args.get("format") == "atom":
        return render_feed("tags/feed.xml", page=page)
    return render(
        "tags/list.html",
        page=page,
        sort=sort,
        search=search,
        after=later and ref_search.cursor(),
        released=_released(mirror, page.items),
    )


@blueprint.get("/-/tags/<path:name>")
def show(mirror: Mirror, name: str) -> str:
    tag = _find_tag(mirror, name)
    if tag.commit:
        place_at(Revision(name, "tag", tag.commit.id, tag.object_id))
    downloads = _downloads(mirror, tag)
    asked = [download for download in downloads if download.id == request.args.get("archive")]
    unapplied.accept(only={"archive": [download.id for download in downloads]})
    chosen = next(iter(asked or downloads), None)
    with site().store.db.reading() as connection:
        earlier = history.earlier_tips(connection, mirror.id, TAGS + name, _EARLIER_TIPS_SHOWN + 1)
        drift = _latest_change(connection, mirror, tag) if tag.drift else None
        drifted_to = tag.drift and tag.drift.target
        is_drift_kept = drifted_to and history.is_kept(connection, mirror.id, drifted_to)
    snippets = {}
    if chosen and chosen.checksum:
        snippets = snippets_for(
            mirror, chosen.archive, absolute(chosen.url), chosen.checksum.sha256
        )
    return render(
        "tags/tag.html",
        tag=tag,
        message=_whole_message(mirror, tag),
        released=_released(mirror, [tag]),
        chosen=chosen,
        others=[download for download in downloads if download is not chosen],
        snippets=snippets,
        earlier=earlier[:_EARLIER_TIPS_SHOWN],
        has_more_earlier=len(earlier) > _EARLIER_TIPS_SHOWN,
        earlier_archives=earlier_archives(mirror, name),
        is_drift_kept=is_drift_kept,
        is_drift_on_same_commit=drift and tag.commit and drift.new_commit_id == tag.commit.id,
        mismatches=site().archives.mismatches,
    )


def _latest_change(connection: Connection, mirror: Mirror, tag: Tag) -> RefChange | None:
    found = history.find_changes(connection, mirror.id, ChangeQuery((TAGS + tag.name,)), 1)
    return next(iter(found.items), None)


def _whole_message(mirror: Mirror, tag: Tag) -> str:
    """The row holds only the start of a long message, and an ellipsis."""
    if not tag.message.endswith("…"):
        return tag.message
    with site().store.looking_up(mirror.id) as repository:
        return repository.annotation(tag.object_id)[0].replace("\r\n", "\n")


@blueprint.post("/-/tags/<path:name>")
def compute_checksum(mirror: Mirror, name: str) -> ResponseReturnValue:
    """A form, not a link, so that a crawler that reads the page builds nothing."""
    for download in _downloads(mirror, _find_tag(mirror, name)):
        if download.id == request.form.get("archive"):
            find_or_build(site().archives.order(mirror, download.archive)).close()
            page = Links(mirror).page(f"tags/{name}", archive=download.id)
            return redirect(f"{page}#download", 303)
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
    return tag_downloads(mirror, tag, kinds)
