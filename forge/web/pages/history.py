"""What each sync did to which refs."""

from typing import NamedTuple

from flask import Blueprint, Response, redirect, request
from flask.typing import ResponseReturnValue
from werkzeug.exceptions import NotFound

from forge.db import history
from forge.db.engine import Connection
from forge.db.history import ChangeQuery, Harmless
from forge.records.mirrors import Mirror
from forge.records.pages import Page
from forge.records.refs import HEADS, LOSSES, TAGS, Action, RefChange, SyncSummary
from forge.web import arguments, unapplied
from forge.web.display.rendering import render, render_feed
from forge.web.pages import ref_search
from forge.web.routing import MIRROR, raw_argument
from forge.web.site import site
from forge.web.urls import Argument, Links

blueprint = Blueprint("history", __name__, url_prefix=MIRROR)

_CHANGES_IN_SUMMARY = 10
_CHANGES_ON_A_PAGE = 50
_KINDS = {"earlier": LOSSES} | {action.value: (action,) for action in Action}
_GITHUB_KINDS = {
    "force_push": Action.REWRITTEN,
    "branch_deletion": Action.DELETED,
    "branch_creation": Action.CREATED,
}


class Shown(NamedTuple):
    sync: SyncSummary
    harmless: Harmless
    changes: Page[RefChange]


def _shown(
    connection: Connection, mirror: Mirror, syncs: list[SyncSummary], number: int, size: int
) -> list[Shown]:
    harmless = history.harmless(connection, [sync.id for sync in syncs])
    return [
        Shown(
            sync,
            harmless[sync.id],
            history.changes_page(connection, mirror.id, sync.id, number, size),
        )
        for sync in syncs
    ]


def _recent(mirror: Mirror, number: int) -> tuple[Page[SyncSummary], list[Shown]]:
    with site().store.db.reading() as connection:
        page = history.syncs_page(connection, mirror.id, number)
        return page, _shown(connection, mirror, page.items, 1, _CHANGES_IN_SUMMARY)


@blueprint.get("/-/history")
def index(mirror: Mirror) -> str:
    kind, ref = request.args.get("kind", ""), raw_argument("ref")
    unapplied.accept("search", "ref", only={"kind": _KINDS})
    kind = kind if kind in _KINDS else ""
    search = ref_search.typed_search()
    if not (kind or ref or search):
        page, shown = _recent(mirror, arguments.page_number())
        return render("history/list.html", page=page, shown=shown, kind=kind, ref=ref)
    with site().store.db.reading() as connection:
        search = history.resolve(connection, mirror.id, search)
        wanted = ChangeQuery(_full_names(ref), _KINDS.get(kind, ()), search)
        found = history.find_changes(connection, mirror.id, wanted, arguments.page_number())
    return render("history/found.html", page=found, search=search, kind=kind, ref=ref)


def _full_names(ref: str) -> tuple[str, ...]:
    if not ref:
        return ()
    if ref.startswith((HEADS, TAGS)):
        return (ref,)
    ref_type = arguments.ref_type()
    return (f"refs/{ref_type}/{ref}",) if ref_type else (HEADS + ref, TAGS + ref)


@blueprint.get("/activity")
def github_activity(mirror: Mirror) -> ResponseReturnValue:
    given: dict[str, Argument] = {**request.args.to_dict()}
    if kind := _GITHUB_KINDS.get(request.args.get("activity_type", "")):
        given |= {"activity_type": None, "kind": kind}
    return redirect(Links(mirror).page("history", **given))


@blueprint.get("/-/history.atom")
def feed(mirror: Mirror) -> Response:
    return render_feed("history/feed.xml", shown=_recent(mirror, 1)[1])


@blueprint.get("/-/history/<int(max=2147483647):sync_id>")
def show(mirror: Mirror, sync_id: int) -> str:
    unapplied.accept()
    with site().store.db.reading() as connection:
        sync = history.find_sync(connection, mirror.id, sync_id)
        if sync is None:
            raise NotFound
        [shown] = _shown(connection, mirror, [sync], arguments.page_number(), _CHANGES_ON_A_PAGE)
    return render("history/sync.html", shown=shown)
