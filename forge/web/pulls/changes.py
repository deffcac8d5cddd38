"""A pull request's changes, whole or in part, with the threads at their lines."""

from flask import Blueprint, redirect, request
from flask.typing import ResponseReturnValue
from werkzeug.exceptions import NotFound

from forge.base.errors import NotFoundError
from forge.records.mirrors import Mirror
from forge.web import unapplied
from forge.web.display import diffs
from forge.web.display.rendering import page_references, render
from forge.web.pulls.excerpts import excerpts_for
from forge.web.pulls.frame import GITHUB, OLD_GITLAB, OURS, frame_of, totals_of
from forge.web.pulls.lookup import find_pull
from forge.web.pulls.prose import render_prose
from forge.web.pulls.ranges import find_range
from forge.web.repository import reading
from forge.web.routing import MIRROR
from forge.web.urls import Links, with_query

blueprint = Blueprint("pull_changes", __name__, url_prefix=MIRROR)

MOST_COMMITS_LISTED = 100


@blueprint.get(f"{OURS}/diffs")
@blueprint.get(f"{OLD_GITLAB}/diffs")
@blueprint.get(f"{GITHUB}/files")
@blueprint.get(f"{GITHUB}/changes")
def changes(mirror: Mirror, number: int) -> str:
    """GitLab names one commit by `commit_id`, and the changes since one by `start_sha`."""
    if commit_id := request.args.get("commit_id"):
        return _show(mirror, number, commit_id, "commit_id")
    start = request.args.get("start_sha")
    return _show(mirror, number, f"{start}..HEAD" if start else None, "start_sha")


@blueprint.get(f"{OURS}/diffs/<commits>")
@blueprint.get(f"{GITHUB}/changes/<commits>")
def part(mirror: Mirror, number: int, commits: str) -> str:
    return _show(mirror, number, commits)


@blueprint.get(f"{GITHUB}/files/<commits>")
def up_to(mirror: Mirror, number: int, commits: str) -> str:
    """At this address alone, GitHub reads one commit as all the changes up to it."""
    return _show(mirror, number, commits if ".." in commits else f"BASE..{commits}")


@blueprint.get(f"{GITHUB}/commits/<name>")
def commit(mirror: Mirror, number: int, name: str) -> ResponseReturnValue:
    """A commit that is not the pull request's, or a commit's `.patch`, has its own address."""
    try:
        return _show(mirror, number, name)
    except (NotFound, NotFoundError):
        return redirect(with_query(Links(mirror).page(f"commit/{name}")))


def _show(mirror: Mirror, number: int, commits: str | None, *applied: str) -> str:
    found = find_pull(mirror, number)
    unapplied.accept(*diffs.ARGUMENTS, *applied)
    threads = tuple(thread for thread in found.known_conversation.threads if thread.position)
    with reading(mirror) as reader:
        span, frame = frame_of(mirror, found, reader)
        chosen = ends = diff = None
        if span:
            if commits and not (chosen := find_range(commits, found, span, reader)):
                raise NotFound
            ends = (chosen.old, chosen.new) if chosen else (span.base, span.head)
            diff = diffs.diff_page(mirror, reader, *ends)
        excerpts = excerpts_for(threads, reader)
        return render(
            "pulls/changes.html",
            **frame,
            totals=totals_of(span, reader) if chosen else diff,
            chosen=chosen,
            ends=ends,
            commits=reader.log(span.commits, 0, MOST_COMMITS_LISTED)[::-1] if span else [],
            diff=diff,
            threads=threads,
            excerpts=excerpts,
            prose=render_prose(
                mirror, page_references(), frame["upstream_url"], [], threads, excerpts
            ),
        )
