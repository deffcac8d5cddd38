"""`/-/status`: the start of every list that an operator needs, or with `?list=` all of one."""

import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from flask import Blueprint, request
from flask.typing import ResponseReturnValue

from forge.db import misses
from forge.db.engine import Connection
from forge.db.status import events, troubles, usage
from forge.db.status.lists import Window
from forge.records.misses import MissedRepository
from forge.records.pages import Page
from forge.records.status import KeptUsage
from forge.web import arguments, unapplied
from forge.web.access import visitor_token
from forge.web.display.rendering import render
from forge.web.pages import status_cures
from forge.web.site import site
from forge.web.status.disk import disk_of
from forge.web.urls import this_page

blueprint = Blueprint("status", __name__)

ROWS_IN_SUMMARY = 5
ROWS_ON_A_PAGE = 50

# A list has a reader here, and a title and a kind of row in `templates/status/lists.html`.
_Reader = Callable[[Connection, Window], Page[Any]]


@blueprint.get("/-/status")
def show() -> ResponseReturnValue:
    """Never remembered whole: the time and the free space change without any commit."""
    token = visitor_token()
    if not (token and token.all_mirrors):
        page = render("sign_in.html", destination=this_page(), refused=False, needs_all=True)
        return page, 403
    store, failing = site().store, _troubles()
    with store.db.reading() as connection:
        kept = site().kept_sums.read(connection)
        readers = failing | _other_lists(kept)
        if (kind := request.args.get("list", "")) in readers:
            unapplied.accept("list")
            window = Window(arguments.page_number(), ROWS_ON_A_PAGE)
            lists = {kind: readers[kind](connection, window)}
            return _render("status/list.html", lists, window, kind=kind)
        unapplied.accept()
        window = Window(1, ROWS_IN_SUMMARY)
        lists = {kind: read(connection, window) for kind, read in readers.items()}
        disk = disk_of(store, connection, kept)
    troubled = [kind for kind in failing if lists[kind].total]
    return _render("status/summary.html", lists, window, disk=disk, troubled=troubled)


def _troubles() -> dict[str, _Reader]:
    listings = troubles.listings(int(time.time()), site().store.settings.sync_interval)

    def gaps(connection: Connection, window: Window) -> Page[Any]:
        page = listings["gaps"].page(connection, window)
        return replace(page, items=[troubles.with_gaps(connection, each) for each in page.items])

    return {kind: listing.page for kind, listing in listings.items()} | {"gaps": gaps}


def _other_lists(kept: KeptUsage) -> dict[str, _Reader]:
    return {
        "running": events.running,
        "misses": _misses,
        "changed_tags": events.changed_tags,
        "changed_assets": events.CHANGED_ASSETS.page,
        "warnings": troubles.WARNINGS.page,
        "repositories": usage.LARGEST_REPOSITORIES.page,
        "kept": partial(usage.most_kept, kept),
    }


def _misses(connection: Connection, window: Window) -> Page[MissedRepository]:
    return Page.of(misses.top_repositories(connection, window.most_counted), *window)


def _render(template: str, lists: dict[str, Page[Any]], window: Window, **context: object) -> str:
    return render(template, lists=lists, window=window, mending=status_cures, **context)
