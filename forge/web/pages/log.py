"""The log of a ref, a folder or a file."""

from itertools import groupby
from typing import NamedTuple

from flask import Blueprint, redirect, request
from flask.typing import ResponseReturnValue

from forge.base.errors import NotFoundError
from forge.git.logs import LogFilter, read_log
from forge.git.mailmap import Mailmap
from forge.git.renames import LogEntry, kind_at
from forge.records.mirrors import Mirror
from forge.records.refs import FullCommit
from forge.web.access import charge_for_costly_work
from forge.web.display.rendering import render, render_feed
from forge.web.pages.authors import mailmap_for
from forge.web.pages.log_arguments import accept_for, read_filters, read_window
from forge.web.pages.namesakes import namesakes_of
from forge.web.repository import Reader, locate, reading
from forge.web.routing import MIRROR
from forge.web.urls import Links

blueprint = Blueprint("log", __name__, url_prefix=MIRROR)

_DAY = 86400


class Trace(NamedTuple):
    """The log's file or folder at one commit."""

    path: str
    kind: str | None  # None if the commit deletes it
    renamed_from: str


@blueprint.get("/-/commits")
@blueprint.get("/-/commits/<path:ref_and_path>")
def show(mirror: Mirror, ref_and_path: str | None = None) -> ResponseReturnValue:
    if ref_and_path is None and mirror.default_branch is None:
        return redirect(Links(mirror).home)
    place, filters = locate(mirror, ref_and_path), read_filters()
    if {".", ".."} & set(place.path.split("/")):
        raise NotFoundError("path", place.path)
    accept_for(place)
    if filters.search or filters.author or (place.path and filters.as_arguments):
        charge_for_costly_work()
    with reading(mirror) as reader:
        window, repository = read_window(reader), reader.repository
        tip = window.tip or place.revision.commit_id
        mailmap = mailmap_for(mirror, tip, reader)
        # One extra commit tells whether a next page exists, without counting all.
        wanted = filters.for_git(mailmap)
        entries = read_log(repository, tip, place.path, wanted, window.skip, window.size + 1)
        if not entries and not read_log(repository, tip, place.path, LogFilter(), 0, 1):
            raise NotFoundError("path", place.path)
        commits, traces = _rows(entries[: window.size], mailmap, reader)
    context = {"place": place, "commits": commits, "filters": filters.as_arguments}
    if request.args.get("format") == "atom":
        return render_feed("code/log.xml", **context)
    return render(
        "code/log.html",
        **context,
        days=[list(day) for _, day in groupby(commits, lambda each: each.committer.at // _DAY)],
        traces=traces,
        window=window,
        has_more=len(entries) > window.size,
        namesakes=namesakes_of(mirror, place.revision, ref_and_path),
    )


def _rows(
    entries: list[LogEntry], mailmap: Mailmap, reader: Reader
) -> tuple[list[FullCommit], dict[str, Trace]]:
    repository = reader.repository
    commits = [mailmap.commit(repository.full_commit(entry.commit_id)) for entry in entries]
    traces = {
        commit_id: Trace(path, kind_at(repository, commit_id, path), renamed_from)
        for commit_id, path, renamed_from in entries
        if path
    }
    return commits, traces
