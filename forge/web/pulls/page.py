"""One pull request: its conversation, its commits and its changes."""

from typing import Any

from flask import Blueprint, redirect
from flask.typing import ResponseReturnValue

from forge.db.pulls import queries as pulls
from forge.git import walks
from forge.git.diffs import read_diff
from forge.records.mirrors import Mirror
from forge.records.pages import Page
from forge.records.pulls import Conversation, Event, Kind
from forge.upstreams.api import find_api
from forge.web import arguments, unapplied
from forge.web.display import diffs
from forge.web.display.references import home_of, is_on_gitlab
from forge.web.display.rendering import page_references, render
from forge.web.pulls import timeline
from forge.web.pulls.excerpts import excerpts_for
from forge.web.pulls.lookup import Found, Span, find_pull, span_of
from forge.web.pulls.prose import render_prose
from forge.web.repository import Reader, reading
from forge.web.routing import MIRROR
from forge.web.site import site
from forge.web.urls import Links

blueprint = Blueprint("pull", __name__, url_prefix=MIRROR)

COMMITS_ON_A_PAGE = 250
ITEMS_ON_A_PAGE = 200

_OURS = "/-/merge_requests/<int:number>"
_GITHUB = "/pull/<int:number>"


def _frame(mirror: Mirror, found: Found, reader: Reader) -> tuple[Span | None, dict[str, Any]]:
    span = span_of(mirror, found, reader)
    with site().store.db.reading() as connection:
        state = pulls.state_of(connection, mirror.id)
    return span, {
        **vars(found),
        "span": span,
        "commit_count": walks.count(reader.path, span.commits, reader.limits) if span else 0,
        "pulls_state": state,
        "has_api": mirror.options.pulls and bool(find_api(mirror.options, mirror.name)),
        "upstream_url": _upstream_url(mirror, found),
        "is_gitlab": is_on_gitlab(mirror),
        "has_commit": lambda commit_id: bool(commit_id) and reader.repository.is_commit(commit_id),
    }


def _upstream_url(mirror: Mirror, found: Found) -> str:
    if found.details and found.details.url:
        return found.details.url
    home, page = home_of(mirror), "-/merge_requests" if is_on_gitlab(mirror) else "pull"
    return f"{home}/{page}/{found.pull.number}" if home else ""


@blueprint.get(_OURS)
@blueprint.get(_GITHUB)
def conversation(mirror: Mirror, number: int) -> str:
    found = find_pull(mirror, number)
    with reading(mirror) as reader:
        span, frame = _frame(mirror, found, reader)
        commits = reader.log(span.commits, 0, COMMITS_ON_A_PAGE)[::-1] if span else []
        current = {commit.summary.id for commit in commits}

        def was_forced(push: Event) -> bool:
            if push.old in current or not all(map(frame["has_commit"], (push.old, push.new))):
                return push.old not in current and frame["commit_count"] == len(current) > 0
            return not walks.is_ancestor(reader.path, push.old, push.new, reader.limits)

        items = timeline.timeline(found, commits, was_forced)
        page = Page.of(items, arguments.page_number(), ITEMS_ON_A_PAGE)
        threads = tuple(thread for item in page.items for thread in item.threads)
        excerpts = excerpts_for(threads, reader)
        texts = [found.details.body] if found.details else []
        texts += [item.comment.body for item in page.items if item.comment]
        texts += [e.text for item in page.items for e in item.events if e.kind is Kind.NOTED]
        return render(
            "pulls/conversation.html",
            **frame,
            diff=span and read_diff(reader.path, span.base, span.head, reader.limits, hunks=False),
            page=page,
            excerpts=excerpts,
            prose=render_prose(
                mirror, page_references(), frame["upstream_url"], texts, threads, excerpts
            ),
            reviewers=timeline.reviewers(found),
            participants=timeline.participants(found),
        )


@blueprint.get(f"{_OURS}/commits")
@blueprint.get(f"{_GITHUB}/commits")
def commits(mirror: Mirror, number: int) -> str:
    found = find_pull(mirror, number)
    with reading(mirror) as reader:
        span, frame = _frame(mirror, found, reader)
        total, size = frame["commit_count"], COMMITS_ON_A_PAGE
        at = min(arguments.page_number(), Page([], 1, size, total).last)
        # Oldest first, while git counts from the newest.
        skip, count = max(0, total - at * size), min(size, total - (at - 1) * size)
        shown = reader.log(span.commits, skip, count)[::-1] if span else []
        diff = span and read_diff(reader.path, span.base, span.head, reader.limits, hunks=False)
        return render("pulls/commits.html", **frame, diff=diff, page=Page(shown, at, size, total))


@blueprint.get(f"{_OURS}/diffs")
@blueprint.get(f"{_GITHUB}/files")
@blueprint.get(f"{_GITHUB}/changes")
def changes(mirror: Mirror, number: int) -> str:
    found = find_pull(mirror, number)
    threads = tuple(t for t in (found.conversation or Conversation()).threads if t.position)
    unapplied.accept(*diffs.ARGUMENTS)
    with reading(mirror) as reader:
        span, frame = _frame(mirror, found, reader)
        diff = span and diffs.diff_page(reader, span.base, span.head)
        excerpts = excerpts_for(threads, reader)
        return render(
            "pulls/changes.html",
            **frame,
            diff=diff,
            threads=threads,
            excerpts=excerpts,
            prose=render_prose(
                mirror, page_references(), frame["upstream_url"], [], threads, excerpts
            ),
        )


@blueprint.get(f"{_GITHUB}/commits/<name>")
def commit(mirror: Mirror, number: int, name: str) -> ResponseReturnValue:
    return redirect(Links(mirror).page(f"commit/{name}"))


@blueprint.get("/issues/<int:number>")
@blueprint.get(f"{_GITHUB}/checks")
def same_number(mirror: Mirror, number: int) -> ResponseReturnValue:
    """Redirects to the pull request. On GitHub, /issues/N leads to it too."""
    return redirect(Links(mirror).pull(find_pull(mirror, number).pull.number))
