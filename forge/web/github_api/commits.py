"""Commits: the list, and one commit as JSON, as a bare id, or as a diff."""

from dataclasses import replace

from flask import Blueprint, Response, request
from werkzeug.exceptions import NotFound

from forge.base.errors import CommandError, TooLargeError
from forge.git import walks
from forge.git.diffs import Diff, read_diff
from forge.git.walks import LogQuery
from forge.records.mirrors import Mirror
from forge.web.api import parameters
from forge.web.api.paging import Window
from forge.web.api.values import Json
from forge.web.github_api import commit_fields, lookup, media
from forge.web.github_api.errors import Refusal
from forge.web.github_api.fields import Urls
from forge.web.github_api.pagination import PER_PAGE, paged
from forge.web.repository import Reader, reading
from forge.web.routing import REPO
from forge.web.transfers.patch_recipes import Style
from forge.web.transfers.patches import send_commit

blueprint = Blueprint("api_github_commits", __name__, url_prefix=REPO)

FILES_PER_PAGE = 300
_MOST_SECONDS_OF_COUNTING = 2


@blueprint.get("/commits")
def index(mirror: Mirror) -> Response:
    lookup.refuse_if_empty(mirror)
    if not (revision := lookup.revision(mirror, parameters.text("sha"))):
        raise NotFound
    query = LogQuery(
        [revision.commit_id],
        path=parameters.path(),
        since=parameters.moment("since"),
        until=parameters.moment("until"),
        author=parameters.pattern("author"),
        committer=parameters.pattern("committer"),
    )
    urls, window = Urls(mirror), Window.requested(PER_PAGE)
    with reading(mirror) as reader:
        commits = reader.log(query, window.start, window.size + 1)
        items = [commit_fields.commit(urls, reader, each) for each in commits[: window.size]]
        has_more = len(commits) > window.size
        total = _count_if_quick(reader, query) if has_more else None
    return paged(items, window, total, has_more=has_more)


def _count_if_quick(reader: Reader, query: LogQuery) -> int | None:
    """The count only gives the link to the last page, which is not worth a long wait."""
    limits = reader.limits
    try:
        seconds = min(limits.seconds, _MOST_SECONDS_OF_COUNTING)
        return walks.count(reader.path, query, replace(limits, seconds=seconds))
    except CommandError as error:
        if not error.timed_out:
            raise
        return None


@blueprint.get("/commits/<path:ref>")
def show(mirror: Mirror, ref: str) -> Response:
    form = media.requested_form(("sha", "diff", "patch"))
    if not (revision := lookup.revision(mirror, ref)):
        lookup.refuse_if_empty(mirror)
        raise Refusal(422, f"No commit found for SHA: {ref}")
    if form == "sha":
        return _bare_id(revision.commit_id)
    if form:
        style = Style("github", "diff" if form == "diff" else "patch")
        return send_commit(mirror, revision, style)
    return _with_changes(mirror, revision.commit_id)


def _bare_id(commit_id: str) -> Response:
    """Cargo sends the id that it has as the ETag, and fetches only if the answer is not 304."""
    response = Response(commit_id, content_type="application/vnd.github.sha; charset=utf-8")
    response.set_etag(commit_id)
    response.make_conditional(request)
    return response


def _with_changes(mirror: Mirror, commit_id: str) -> Response:
    urls, window = Urls(mirror), Window.requested(FILES_PER_PAGE)
    with reading(mirror) as reader:
        commit = reader.repository.full_commit(commit_id)
        body: Json = commit_fields.commit(urls, reader, commit)
        parent = reader.repository.first_parent(commit)
        diff = _diff_within_limits(reader, parent, commit_id)
    if diff is None:
        return paged(body, window, None)
    added, removed = diff.added, diff.removed
    body["stats"] = {"additions": added, "deletions": removed, "total": added + removed}
    shown = diff.files[window.start : window.end]
    body["files"] = [commit_fields.changed_file(urls, file, commit_id, parent) for file in shown]
    return paged(body, window, len(diff.files))


def _diff_within_limits(reader: Reader, parent: str | None, commit_id: str) -> Diff | None:
    """Nix and Composer need only the commit's ids, so a vast change must not fail the request."""
    try:
        return read_diff(reader.path, parent, commit_id, reader.limits)
    except TooLargeError:
        return None
    except CommandError as error:
        if not error.timed_out:
            raise
        return None
