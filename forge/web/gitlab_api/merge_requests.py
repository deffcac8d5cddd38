"""Merge requests, with their commits, diffs, notes and discussions."""

import re

from flask import Blueprint, Response, request
from werkzeug.exceptions import BadRequest

from forge.db.pulls import queries as pulls
from forge.db.pulls.filters import Field, Filter, Has, Numbered, Quantity, Within, Words
from forge.db.pulls.queries import Order
from forge.git import walks
from forge.git.diffs import MAX_FILES, FileDiff, read_diff
from forge.records.mirrors import Mirror
from forge.records.pulls import State
from forge.web.api import parameters
from forge.web.api.paging import Window
from forge.web.api.values import Json
from forge.web.gitlab_api import fields, merge_request_fields
from forge.web.gitlab_api.errors import Missing
from forge.web.gitlab_api.pagination import paged, paged_list
from forge.web.pulls.lookup import Found, find_pull, span_of
from forge.web.pulls.patches import send_pull
from forge.web.repository import reading
from forge.web.routing import PROJECT
from forge.web.site import site
from forge.web.transfers.patch_recipes import Style

blueprint = Blueprint("api_merge_requests", __name__, url_prefix=f"{PROJECT}/merge_requests")

_ORDERS: dict[str, Order] = {"created_at": "number", "updated_at": "updated_at"}
_FIELDS: dict[str, Field] = {
    "author_username": "author",
    "source_branch": "source",
    "target_branch": "target",
}
_TIMES: dict[str, Quantity] = {"created": "created_at", "updated": "updated_at"}
_MOST_NUMBERS = 1000
_MOST_COMMITS_IN_A_VERSION = 1000
_STATES = ("all", "locked", *merge_request_fields.STATES.values())


def _several(name: str) -> list[str]:
    """Clients either repeat a parameter or join its values with commas."""
    joined = ",".join(request.args.getlist(name) + request.args.getlist(f"{name}[]"))
    if "\0" in joined:
        raise BadRequest(f"{name} is invalid")
    return [value.strip() for value in joined.split(",") if value.strip()]


def _filters() -> list[Filter]:
    numbers = _several("iids")
    are_numbers = all(re.fullmatch("[0-9]{1,9}", number) for number in numbers)
    if len(numbers) > _MOST_NUMBERS or not are_numbers:
        raise BadRequest("iids is invalid")
    filters: list[Filter] = [Numbered(tuple(map(int, numbers)))] if numbers else []
    if words := parameters.pattern("search").split()[:20]:
        filters.append(Words(tuple(words)))
    filters += (Has("label", (label,)) for label in _several("labels")[:20])
    for name, field in _FIELDS.items():
        if value := parameters.text(name):
            filters.append(Has(field, (value,)))
    for name, quantity in _TIMES.items():
        period = parameters.moment(f"{name}_after"), parameters.moment(f"{name}_before")
        if period != (None, None):
            filters.append(Within(quantity, *period))
    return filters


@blueprint.get("")
def index(mirror: Mirror) -> Response:
    filters, window = _filters(), Window.requested()
    wanted = parameters.choice("state", _STATES, "all")
    states = [state for state in State if wanted in ("all", merge_request_fields.STATES[state])]
    order = _ORDERS[parameters.choice("order_by", _ORDERS, "created_at")]
    descending = parameters.is_descending()
    with site().store.db.reading() as connection:
        known = pulls.state_of(connection, mirror.id)
        matches = pulls.matching(connection, mirror.id, filters, order, known)
        page = pulls.page(
            connection,
            matches,
            states,
            descending=descending,
            number=window.number,
            size=window.size,
        )
        rows = page.items if page.number == window.number else []
        details = pulls.details_of(connection, mirror.id, [row.number for row in rows])
    with_labels = parameters.flag("with_labels_details")
    items = [
        merge_request_fields.merge_request(mirror, row, details.get(row.number), with_labels)
        for row in rows
    ]
    return paged(items, window, page.total)


@blueprint.get("/<int:number>")
def show(mirror: Mirror, number: int) -> Json:
    return _described(mirror, find_pull(mirror, number), hunks=False)[0]


def _described(mirror: Mirror, found: Found, *, hunks: bool) -> tuple[Json, list[FileDiff]]:
    described = merge_request_fields.merge_request(
        mirror, found.pull, found.details, parameters.flag("with_labels_details")
    )
    with reading(mirror) as reader:
        if (span := span_of(mirror, found, reader)) is None:
            return described | dict.fromkeys(("diff_refs", "changes_count", "head_pipeline")), []
        diff = read_diff(reader.path, span.base, span.head, reader.limits, hunks=hunks)
    start = span.against[0] if span.against else None
    described |= {
        "diff_refs": {"base_sha": span.base, "head_sha": span.head, "start_sha": start},
        "changes_count": f"{MAX_FILES}+" if diff.file_count > MAX_FILES else str(diff.file_count),
        "head_pipeline": None,
    }
    return described, diff.files


@blueprint.get("/<int:number>/changes")
def changes(mirror: Mirror, number: int) -> Json:
    described, files = _described(mirror, find_pull(mirror, number), hunks=True)
    unidiff = parameters.flag("unidiff")
    return described | {
        "changes": [fields.file_diff(file, with_headers=unidiff) for file in files],
        "overflow": described["changes_count"] == f"{MAX_FILES}+",
    }


@blueprint.get("/<int:number>/diffs")
def diffs(mirror: Mirror, number: int) -> Response:
    files = _described(mirror, find_pull(mirror, number), hunks=True)[1]
    unidiff = parameters.flag("unidiff")
    return paged_list(files, lambda some: [fields.file_diff(f, with_headers=unidiff) for f in some])


@blueprint.get("/<int:number>/raw_diffs")
def raw_diffs(mirror: Mirror, number: int) -> Response:
    return send_pull(mirror, number, Style("gitlab", "diff"))


@blueprint.get("/<int:number>/commits")
def commits(mirror: Mirror, number: int) -> Response:
    window = Window.requested()
    shown, total = _commits(mirror, number, window)
    return paged(shown, window, total)


def _commits(mirror: Mirror, number: int, window: Window) -> tuple[list[Json], int]:
    found = find_pull(mirror, number)
    with reading(mirror) as reader:
        if (span := span_of(mirror, found, reader)) is None:
            return [], 0
        total = walks.count(reader.path, span.commits, reader.limits)
        shown = reader.log(span.commits, window.start, window.size) if window.start < total else []
    return [fields.commit(mirror, commit) for commit in shown], total


def _versions(described: Json) -> list[Json]:
    """Lists only the current version. python-gitlab calls a version a merge request's "diff"."""
    if not isinstance(ends := described["diff_refs"], dict):
        return []
    return [
        {
            **dict.fromkeys(("id", "merge_request_id"), described["id"]),
            **{f"{end}_commit_sha": ends[f"{end}_sha"] for end in ("head", "base", "start")},
            "created_at": described["updated_at"],
            "state": "collected",
            "real_size": described["changes_count"],
            "patch_id_sha": None,
        }
    ]


@blueprint.get("/<int:number>/versions")
def versions(mirror: Mirror, number: int) -> Response:
    return paged_list(_versions(show(mirror, number)))


@blueprint.get("/<int:number>/versions/<int:version_id>")
def version(mirror: Mirror, number: int, version_id: int) -> Json:
    described = changes(mirror, number)
    for each in _versions(described):
        if each["id"] == version_id:
            newest = _commits(mirror, number, Window(1, _MOST_COMMITS_IN_A_VERSION))[0]
            return each | {"commits": newest, "diffs": described["changes"]}
    raise Missing("Version")


def _discussions(mirror: Mirror, number: int) -> list[merge_request_fields.Discussion]:
    return merge_request_fields.discussions(mirror, find_pull(mirror, number))


def _notes(mirror: Mirror, number: int) -> list[Json]:
    return [note for discussion in _discussions(mirror, number) for note in discussion["notes"]]


@blueprint.get("/<int:number>/notes")
def notes(mirror: Mirror, number: int) -> Response:
    order = parameters.choice("order_by", _ORDERS, "created_at")
    ordered = sorted(
        _notes(mirror, number), key=lambda note: merge_request_fields.moment_of(note, order)
    )
    return paged_list(ordered[::-1] if parameters.is_descending() else ordered)


@blueprint.get("/<int:number>/notes/<int:note_id>")
def note(mirror: Mirror, number: int, note_id: int) -> Json:
    for each in _notes(mirror, number):
        if each["id"] == note_id:
            return each
    raise Missing("Note")


@blueprint.get("/<int:number>/discussions")
def discussions(mirror: Mirror, number: int) -> Response:
    return paged_list(_discussions(mirror, number))


@blueprint.get("/<int:number>/discussions/<discussion_id>")
def discussion(mirror: Mirror, number: int, discussion_id: str) -> Json:
    for each in _discussions(mirror, number):
        if each["id"] == discussion_id:
            return dict(each)
    raise Missing("Discussion")
