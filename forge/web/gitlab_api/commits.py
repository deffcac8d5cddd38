"""Commits, their diffs, and comparisons."""

import re
from dataclasses import replace

from flask import Blueprint, Response

from forge.git import walks
from forge.git.diffs import MAX_FILES, read_diff
from forge.git.walks import LogQuery
from forge.records.mirrors import Mirror
from forge.records.refs import HEADS, TAGS, FullCommit
from forge.web.access import charge_for_costly_work
from forge.web.api import parameters
from forge.web.api.paging import Window
from forge.web.api.values import Json, json_text
from forge.web.gitlab_api import fields, lookup
from forge.web.gitlab_api.errors import Missing
from forge.web.gitlab_api.pagination import paged, paged_list
from forge.web.repository import Reader, reading
from forge.web.routing import PROJECT
from forge.web.urls import Links, absolute

blueprint = Blueprint("api_commits", __name__, url_prefix=f"{PROJECT}/repository")

MOST_COMMITS_COMPARED = 10_000

_REF_TYPES = {"branch": [HEADS], "tag": [TAGS], "all": [HEADS, TAGS]}


def _stats(reader: Reader, commit: FullCommit) -> Json:
    parent = reader.repository.first_parent(commit)
    diff = read_diff(reader.path, parent, commit.summary.id, reader.limits, hunks=False)
    return {"additions": diff.added, "deletions": diff.removed, "total": diff.added + diff.removed}


def _log_query(mirror: Mirror) -> LogQuery:
    query = LogQuery(
        [],
        path=parameters.path(),
        since=parameters.moment("since"),
        until=parameters.moment("until"),
        author=parameters.pattern("author"),
        first_parent=parameters.flag("first_parent"),
        topological=parameters.choice("order", ("default", "topo"), "default") == "topo",
    )
    if parameters.flag("all"):
        return query
    # As git reads it: `A..B`, `A...B`, or one commit.
    name = parameters.text("ref_name")
    dots = re.search(r"\.\.\.?", name)
    if not dots:
        return replace(query, tips=[lookup.revision(mirror, name).commit_id])
    start, end = (lookup.revision(mirror, each).commit_id for each in name.split(dots[0], 1))
    return replace(query, tips=[f"{start}{dots[0]}{end}"])


@blueprint.get("/commits")
def index(mirror: Mirror) -> Response:
    window = Window.requested()
    with_stats, with_trailers = parameters.flag("with_stats"), parameters.flag("trailers")
    try:
        query = _log_query(mirror)
    except Missing:  # GitLab lists nothing for a ref that it does not know
        return paged([], window, None)
    with reading(mirror) as reader:
        commits = reader.log(query, window.start, window.size + 1)
        items = []
        for commit in commits[: window.size]:
            item = fields.commit(mirror, commit, with_trailers=with_trailers)
            if with_stats:
                item["stats"] = _stats(reader, commit)
            items.append(item)
    return paged(items, window, None, has_more=len(commits) > window.size)


@blueprint.get("/commits/<encoded:name>")
def show(mirror: Mirror, name: str) -> Json:
    commit_id = lookup.revision(mirror, name).commit_id
    with reading(mirror) as reader:
        commit = reader.repository.full_commit(commit_id)
        stats = {"stats": _stats(reader, commit)} if parameters.flag("stats", True) else {}
    rest = {"status": None, "project_id": fields.project_id(mirror), "last_pipeline": None}
    return {**fields.commit(mirror, commit), **stats, **rest}


@blueprint.get("/commits/<encoded:name>/diff")
def diff(mirror: Mirror, name: str) -> Response:
    commit_id, unidiff = lookup.revision(mirror, name).commit_id, parameters.flag("unidiff")
    with reading(mirror) as reader:
        parent = reader.repository.first_parent(reader.repository.full_commit(commit_id))
        files = read_diff(reader.path, parent, commit_id, reader.limits).files
    return paged_list(files, lambda some: [fields.file_diff(f, with_headers=unidiff) for f in some])


@blueprint.get("/commits/<encoded:name>/refs")
def containing(mirror: Mirror, name: str) -> Response:
    commit_id = lookup.revision(mirror, name).commit_id
    prefixes = _REF_TYPES[parameters.choice("type", _REF_TYPES, "all")]
    with reading(mirror) as reader:
        refs = walks.refs_containing(reader.path, commit_id, prefixes, reader.limits)
    items = [
        {
            "type": "tag" if ref.startswith(TAGS) else "branch",
            "name": json_text(ref.split("/", 2)[2]),
        }
        for ref in refs
    ]
    return paged_list(items)


@blueprint.get("/compare")
def compare(mirror: Mirror) -> Json:
    names = [parameters.text(end, required=True) for end in ("from", "to")]
    base, head = (lookup.revision(mirror, name, "Ref").commit_id for name in names)
    is_straight, unidiff = parameters.flag("straight"), parameters.flag("unidiff")
    charge_for_costly_work()
    with reading(mirror) as reader:
        fork = None if is_straight else walks.merge_base(reader.path, base, [head], reader.limits)
        found = read_diff(reader.path, fork or base, head, reader.limits)
        commits = reader.log(LogQuery([head], [base]), 0, MOST_COMMITS_COMPARED + 1)
        described = [fields.commit(mirror, each) for each in commits[:MOST_COMMITS_COMPARED]]
    page = Links(mirror).page(f"compare/{base}{'..' if is_straight else '...'}{head}")
    return {
        "commit": described[0] if described else None,
        "commits": described[::-1],
        "diffs": [fields.file_diff(file, with_headers=unidiff) for file in found.files],
        "compare_timeout": found.file_count > MAX_FILES or len(commits) > len(described),
        "compare_same_ref": base == head,
        "web_url": absolute(page),
    }
