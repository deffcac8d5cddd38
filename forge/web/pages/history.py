"""What each sync created, rewrote and deleted."""

from flask import Blueprint, Response
from werkzeug.exceptions import NotFound

from forge.db import history
from forge.records.mirrors import Mirror
from forge.records.pages import Page
from forge.records.refs import RefChange, SyncSummary
from forge.web import arguments
from forge.web.display.rendering import render, render_feed
from forge.web.routing import MIRROR
from forge.web.site import site

blueprint = Blueprint("history", __name__, url_prefix=MIRROR)

_CHANGES_IN_SUMMARY = 10
_CHANGES_ON_A_PAGE = 50


def _recent(mirror: Mirror, number: int) -> tuple[Page[SyncSummary], dict[int, Page[RefChange]]]:
    with site().store.db.reading() as connection:
        page = history.syncs_page(connection, mirror.id, number)
        return page, {
            sync.id: history.changes_page(connection, sync.id, 1, _CHANGES_IN_SUMMARY)
            for sync in page.items
        }


@blueprint.get("/-/history")
def index(mirror: Mirror) -> str:
    page, changes = _recent(mirror, arguments.page_number())
    return render("history/list.html", page=page, changes=changes)


@blueprint.get("/-/history.atom")
def feed(mirror: Mirror) -> Response:
    page, changes = _recent(mirror, 1)
    return render_feed("history/feed.xml", page=page, changes=changes)


@blueprint.get("/-/history/<int(max=2147483647):sync_id>")
def show(mirror: Mirror, sync_id: int) -> str:
    with site().store.db.reading() as connection:
        sync = history.find_sync(connection, mirror.id, sync_id)
        if sync is None:
            raise NotFound
        page = history.changes_page(
            connection, sync.id, arguments.page_number(), _CHANGES_ON_A_PAGE
        )
    return render("history/sync.html", sync=sync, page=page)
