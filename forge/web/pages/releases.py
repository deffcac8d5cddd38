"""The list of releases, and each release's page."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

from flask import Blueprint, redirect
from flask.typing import ResponseReturnValue

from forge.archives.formats import Format
from forge.archives.spec import Shape
from forge.base.errors import NotFoundError
from forge.db import tags
from forge.db.releases import fetches, queries, states
from forge.db.releases.search import ReleaseSearch, matching_tags
from forge.records.mirrors import Mirror
from forge.records.refs import Tag
from forge.records.releases import Asset, Release, first_choice
from forge.web import arguments, unapplied
from forge.web.display.rendering import page_references, render
from forge.web.display.upstream import home_of, is_on_gitlab
from forge.web.pages import ref_search
from forge.web.pages.tag_downloads import Download, tag_downloads
from forge.web.pulls.prose import render_prose
from forge.web.routing import MIRROR, raw_argument
from forge.web.site import site
from forge.web.urls import Links, with_query

blueprint = Blueprint("releases", __name__, url_prefix=f"{MIRROR}/-/releases")

RELEASES_ON_A_PAGE = 10
ASSETS_IN_A_LIST = 12  # a release's own page shows them all

_SOURCE_FORMATS = (Format.TAR_GZ, Format.ZIP)


@dataclass(frozen=True)
class AssetRow:
    asset: Asset
    url: str | None  # None if it cannot be had
    change: Literal["replaced", "deleted", "replacement"] | None
    has_failed: bool


@dataclass(frozen=True)
class Shown:
    release: Release
    tag: Tag | None
    rows: list[AssetRow]
    sources: list[Download]


@blueprint.get("")
def index(mirror: Mirror) -> ResponseReturnValue:
    if tag := raw_argument("tag"):
        return show(mirror, tag)
    unapplied.accept("search", *ref_search.cursor_arguments())
    search, number = ReleaseSearch.parse(arguments.search_text("search")), arguments.page_number()
    for term in search.unknown:
        unapplied.note(term)
    later = None
    if search or ref_search.cursor():
        found = _matching_tags(mirror, search)
        read = partial(_by_tag, mirror)
        later = ref_search.page_after(found, read, RELEASES_ON_A_PAGE)
        page = later or ref_search.page_of(found, read, RELEASES_ON_A_PAGE)
    else:
        with site().store.db.reading() as connection:
            page = queries.page(
                connection, mirror.id, number, RELEASES_ON_A_PAGE, with_deleted=True
            )
    return _render(
        "releases/list.html",
        mirror,
        page.items,
        page=page,
        most=ASSETS_IN_A_LIST,
        is_search=bool(search),
        after=later and ref_search.cursor(),
    )


def _matching_tags(mirror: Mirror, search: ReleaseSearch) -> list[str]:
    with site().costly_read(), site().store.db.reading() as connection:  # it may read all notes
        return matching_tags(connection, mirror.id, search)


def _by_tag(mirror: Mirror, names: list[str]) -> dict[str, Release]:
    with site().store.db.reading() as connection:
        return queries.by_tag(connection, mirror.id, names)


@blueprint.get("/permalink/latest")
def latest(mirror: Mirror) -> ResponseReturnValue:
    links = Links(mirror)
    with site().store.db.reading() as connection:
        if tag := queries.latest_tag(connection, mirror.id):
            return redirect(with_query(links.release(tag)))
        if not mirror.options.releases and (tag := tags.latest_version(connection, mirror.id)):
            return redirect(with_query(links.page(f"tags/{tag}")))
    raise NotFoundError("release", "latest")


@blueprint.get("/<path:tag>")
def show(mirror: Mirror, tag: str) -> ResponseReturnValue:
    if release := _by_tag(mirror, [tag]).get(tag):
        unapplied.accept("tag")
        return _render("releases/release.html", mirror, [release])
    with site().store.db.reading() as connection:
        if tags.by_name(connection, mirror.id, [tag]):
            return redirect(with_query(Links(mirror).page(f"tags/{tag}")))
    raise NotFoundError("release" if mirror.options.releases else "tag", tag)


def _render(template: str, mirror: Mirror, releases: Sequence[Release], **context: Any) -> str:
    with site().store.db.reading() as connection:
        state = states.import_state(connection, mirror.id)
        found = tags.by_name(connection, mirror.id, [release.tag for release in releases])
    shown = [_shown(mirror, each, found.get(each.tag)) for each in releases]
    notes = [release.notes for release in releases]
    prose = render_prose(mirror, page_references(), _base_url(mirror), notes, (), {})
    return render(template, shown=shown, state=state, prose=prose, **context)


def _base_url(mirror: Mirror) -> str:
    """What a relative link in the notes starts from. The last `-` stands for any tag."""
    if not (home := home_of(mirror)):
        return ""
    return f"{home}/-/releases/-" if is_on_gitlab(mirror) else f"{home}/releases/tag/-"


def _shown(mirror: Mirror, release: Release, tag: Tag | None) -> Shown:
    with site().store.db.reading() as connection:
        pending = fetches.among(connection, mirror.id, [asset.id for asset in release.assets])
    failed = {fetch.asset_id for fetch in pending.values() if fetch.error}
    rows = [
        _row(mirror, asset, versions, asset.id in failed)
        for _, versions in sorted(release.by_slot().items(), key=lambda each: each[0].casefold())
        for asset in versions
    ]
    return Shown(release, tag, rows, _sources(mirror, tag))


def _row(mirror: Mirror, asset: Asset, versions: list[Asset], has_failed: bool) -> AssetRow:
    links, first = Links(mirror), first_choice(versions)
    url = None
    if asset.is_external:
        url = None if asset.gone_at else asset.url
    elif asset.sha256 or (mirror.fetches_assets and not asset.gone_at):
        url = links.asset(asset) if asset is first else links.asset_version(asset)
    if asset.gone_at:
        is_replaced = any(other.id > asset.id or not other.gone_at for other in versions)
        return AssetRow(asset, url, "replaced" if is_replaced else "deleted", has_failed)
    return AssetRow(asset, url, None if asset is first else "replacement", has_failed)


def _sources(mirror: Mirror, tag: Tag | None) -> list[Download]:
    shape = Shape.GITLAB if is_on_gitlab(mirror) else Shape.GITHUB
    kinds = [(shape, each) for each in _SOURCE_FORMATS]
    return tag_downloads(mirror, tag, kinds) if tag else []
