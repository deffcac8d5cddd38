"""What every tab of one pull request shows: its header, its notices and its links."""

from functools import cache, partial
from typing import Any

from forge.db.pulls import queries as pulls
from forge.git import walks
from forge.git.diffs import Diff, read_diff
from forge.records.mirrors import Mirror
from forge.web.display.upstream import home_of, is_on_gitlab
from forge.web.pulls.anchors import Anchors
from forge.web.pulls.lookup import Found, Span, has_api, span_of
from forge.web.repository import Reader
from forge.web.site import site

# The routes of a pull request.
OURS = "/-/merge_requests/<int:number>"
OLD_GITLAB = "/merge_requests/<int:number>"
GITHUB = "/pull/<int:number>"


def frame_of(mirror: Mirror, found: Found, reader: Reader) -> tuple[Span | None, dict[str, Any]]:
    """The pull request's extent, and the values that `pulls/frame.html` needs."""
    span = span_of(mirror, found, reader)
    with site().store.db.reading() as connection:
        state = pulls.state_of(connection, mirror.id)
    return span, {
        "pull": found.pull,
        "details": found.details,
        "conversation": found.conversation,
        "tips": found.tips,
        "span": span,
        "commit_count": walks.count(reader.path, span.commits, reader.limits) if span else 0,
        "pulls_state": state,
        "has_api": has_api(mirror),
        "upstream_url": _upstream_url(mirror, found),
        "anchors": Anchors(found.known_conversation, is_gitlab=is_on_gitlab(mirror)),
        "has_commit": reader.has_commit,
        "subject_of": cache(partial(_subject_of, reader)),
    }


def totals_of(span: Span | None, reader: Reader) -> Diff | None:
    if span is None:
        return None
    return read_diff(reader.path, span.base, span.head, reader.limits, hunks=False)


def _subject_of(reader: Reader, prefix: str) -> str:
    commit_id = reader.repository.expand(prefix)
    return reader.repository.commit(commit_id).subject if commit_id else ""


def _upstream_url(mirror: Mirror, found: Found) -> str:
    if found.details and found.details.url:
        return found.details.url
    home, page = home_of(mirror), "-/merge_requests" if is_on_gitlab(mirror) else "pull"
    return f"{home}/{page}/{found.pull.number}" if home else ""
