"""One pull request's conversation, and its commits."""

from flask import Blueprint, redirect
from flask.typing import ResponseReturnValue

from forge.git import walks
from forge.records.conversations import Event, Kind
from forge.records.mirrors import Mirror
from forge.records.pages import Page, last_page
from forge.records.refs import FullCommit
from forge.web import arguments, unapplied
from forge.web.display.rendering import page_references, render
from forge.web.display.upstream import is_on_gitlab
from forge.web.pulls import timeline
from forge.web.pulls.excerpts import excerpts_for
from forge.web.pulls.frame import GITHUB, OLD_GITLAB, OURS, frame_of, totals_of
from forge.web.pulls.lookup import Found, find_pull
from forge.web.pulls.mentions import current_mentions
from forge.web.pulls.prose import render_prose
from forge.web.repository import Reader, reading
from forge.web.routing import MIRROR
from forge.web.urls import Links, with_query

blueprint = Blueprint("pull", __name__, url_prefix=MIRROR)

COMMITS_ON_A_PAGE = 250  # pulls/conversation.html states this number too
ITEMS_ON_A_PAGE = 200


@blueprint.get(OURS)
@blueprint.get(OLD_GITLAB)
@blueprint.get(GITHUB)
def conversation(mirror: Mirror, number: int) -> str:
    found = find_pull(mirror, number)
    unapplied.accept()
    with reading(mirror) as reader:
        span, frame = frame_of(mirror, found, reader)
        commits = reader.log(span.commits, 0, COMMITS_ON_A_PAGE)[::-1] if span else []
        items = _timeline(found, commits, frame["commit_count"], reader)
        page = Page.of(items, arguments.page_number(), ITEMS_ON_A_PAGE)
        threads = tuple(thread for item in page.items for thread in item.threads)
        events = [event for item in page.items for event in item.events]
        excerpts = excerpts_for(threads, reader)
        texts = [found.details.body] if found.details else []
        texts += [item.comment.body for item in page.items if item.comment]
        texts += [event.text for event in events if event.kind is Kind.NOTED]
        return render(
            "pulls/conversation.html",
            **frame,
            totals=totals_of(span, reader),
            page=page,
            other_pages=frame["anchors"].on_other_pages(items, page),
            mentions=current_mentions(mirror, page_references(), events),
            excerpts=excerpts,
            prose=render_prose(
                mirror, page_references(), frame["upstream_url"], texts, threads, excerpts
            ),
            reviewers=timeline.reviewers(found, is_gitlab=is_on_gitlab(mirror)),
            participants=timeline.participants(found),
        )


def _timeline(
    found: Found, commits: list[FullCommit], commit_count: int, reader: Reader
) -> list[timeline.Item]:
    current = {commit.summary.id for commit in commits}

    def was_forced(push: Event) -> bool:
        if push.old in current:
            return False
        if reader.has_commit(push.old) and reader.has_commit(push.new):
            return not walks.is_ancestor(reader.path, push.old, push.new, reader.limits)
        # The old head is not among the commits. That proves it only if they are all listed.
        return bool(current) and len(current) == commit_count

    return timeline.timeline(found, commits, was_forced)


@blueprint.get(f"{OURS}/commits")
@blueprint.get(f"{OLD_GITLAB}/commits")
@blueprint.get(f"{GITHUB}/commits")
def commits(mirror: Mirror, number: int) -> str:
    found = find_pull(mirror, number)
    unapplied.accept()
    with reading(mirror) as reader:
        span, frame = frame_of(mirror, found, reader)
        total, size = frame["commit_count"], COMMITS_ON_A_PAGE
        at = min(arguments.page_number(), last_page(total, size))
        # Oldest first, while git counts from the newest.
        skip, count = max(0, total - at * size), min(size, total - (at - 1) * size)
        shown = reader.log(span.commits, skip, count)[::-1] if span else []
        page = Page(shown, at, size, total)
        return render("pulls/commits.html", **frame, totals=totals_of(span, reader), page=page)


@blueprint.get("/issues/<int:number>", defaults={"anchor": ""})
@blueprint.get(f"{GITHUB}/checks", defaults={"anchor": "#checks"})
@blueprint.get(f"{OURS}/pipelines", defaults={"anchor": "#checks"})
def same_number(mirror: Mirror, number: int, anchor: str) -> ResponseReturnValue:
    """Redirects to the conversation, which has the checks. On GitHub, /issues/N leads there too."""
    return redirect(with_query(Links(mirror).pull(find_pull(mirror, number).pull.number)) + anchor)
