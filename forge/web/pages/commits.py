"""The log, one commit, and the comparison of two."""

from functools import partial

from flask import Blueprint, redirect, request
from flask.typing import ResponseReturnValue

from forge.base.errors import NotFoundError
from forge.git import walks
from forge.git.diffs import read_diff
from forge.git.walks import LogQuery
from forge.records.mirrors import Mirror
from forge.store import revisions
from forge.store.revisions import Revision
from forge.web import arguments
from forge.web.access import charge_for_costly_work
from forge.web.display.rendering import render, render_feed
from forge.web.repository import locate, reading
from forge.web.routing import MIRROR, raw_argument
from forge.web.site import site
from forge.web.transfers.raw import send_diff_from_base, send_patch, split_patch_suffix
from forge.web.urls import Links

blueprint = Blueprint("commits", __name__, url_prefix=MIRROR)

COMMITS_ON_A_PAGE = 40
COMMITS_IN_A_COMPARISON = 100


@blueprint.get("/-/commits")
@blueprint.get("/-/commits/<path:ref_and_path>")
def log(mirror: Mirror, ref_and_path: str | None = None) -> ResponseReturnValue:
    if ref_and_path is None and mirror.default_branch is None:
        return redirect(Links(mirror).home)
    place, number = locate(mirror, ref_and_path), arguments.page_number()
    if {".", ".."} & set(place.path.split("/")):
        raise NotFoundError("path", place.path)
    query = LogQuery([place.revision.commit_id], path=place.path)
    with reading(mirror) as reader:
        # Fetch one extra commit to learn whether a next page exists, without counting all.
        commits = reader.log(query, (number - 1) * COMMITS_ON_A_PAGE, COMMITS_ON_A_PAGE + 1)
    if not commits and number == 1:
        raise NotFoundError("path", place.path)
    context = {"place": place, "commits": commits[:COMMITS_ON_A_PAGE]}
    if request.args.get("format") == "atom":
        return render_feed("code/log.xml", **context)
    return render(
        "code/log.html", number=number, has_more=bool(commits[COMMITS_ON_A_PAGE:]), **context
    )


def _resolve(mirror: Mirror, name: str) -> Revision:
    """`ref_type` only breaks a tie here, since one end may be a branch and the other a tag."""
    try:
        return revisions.resolve(site().store, mirror, name, arguments.ref_type())
    except NotFoundError:
        return revisions.resolve(site().store, mirror, name)


def _first_parent(mirror: Mirror, commit_id: str) -> str | None:
    with reading(mirror) as reader:
        return reader.repository.first_parent(reader.repository.full_commit(commit_id))


@blueprint.get("/-/commit/<path:name>")
def show(mirror: Mirror, name: str) -> ResponseReturnValue:
    name, suffix = split_patch_suffix(name)
    commit_id = _resolve(mirror, name).commit_id
    if suffix == "diff":
        find_parent = partial(_first_parent, mirror, commit_id)
        return send_diff_from_base(mirror, f"diff-{commit_id}", find_parent, commit_id)
    if suffix:
        return send_patch(mirror, suffix, None, commit_id)
    with reading(mirror) as reader:
        commit = reader.repository.full_commit(commit_id)
        parent = reader.repository.first_parent(commit)
        diff = read_diff(reader.path, parent, commit_id, reader.limits)
        return render("code/commit.html", commit=commit, diff=diff, old=parent, new=commit_id)


@blueprint.get("/-/compare")
def choose(mirror: Mirror) -> ResponseReturnValue:
    base, head = raw_argument("from").strip(), raw_argument("to").strip()
    if base and head:
        dots = ".." if request.args.get("straight") == "true" else "..."
        return redirect(
            Links(mirror).page(f"compare/{base}{dots}{head}", ref_type=arguments.ref_type())
        )
    return render(
        "code/choose.html", base=base or mirror.default_branch or "", head=head, is_straight=False
    )


def _two_ends(mirror: Mirror, spec: str) -> tuple[Revision, Revision, bool]:
    """`A...B`, `A..B` or `B`. Git forbids two dots in a row in a ref's name."""
    dots = "..." if "..." in spec else ".."
    base, _, head = spec.rpartition(dots)
    is_straight = (bool(base) and dots == "..") or request.args.get("straight") == "true"
    start = _resolve(mirror, base) if base else revisions.default_revision(site().store, mirror)
    return start, _resolve(mirror, head), is_straight


def _merge_base(mirror: Mirror, base: Revision, head: Revision) -> str | None:
    charge_for_costly_work()
    with reading(mirror) as reader:
        return walks.merge_base(reader.path, base.commit_id, [head.commit_id], reader.limits)


@blueprint.get("/-/compare/<path:spec>")
def compare(mirror: Mirror, spec: str) -> ResponseReturnValue:
    try:
        suffix, (base, head, is_straight) = None, _two_ends(mirror, spec)
    except NotFoundError:  # the suffix is tried second, since a branch may be named `x.diff`
        spec, suffix = split_patch_suffix(spec)
        base, head, is_straight = _two_ends(mirror, spec)
    find_base = partial(_merge_base, mirror, base, head)
    if suffix == "diff" and not is_straight:
        version = f"diff-{base.commit_id}...{head.commit_id}"
        return send_diff_from_base(mirror, version, find_base, head.commit_id)
    if suffix:
        return send_patch(mirror, suffix, base.commit_id, head.commit_id)
    charge_for_costly_work()
    query = LogQuery([head.commit_id], [base.commit_id])
    with reading(mirror) as reader:
        old = base.commit_id if is_straight else find_base()
        return render(
            "code/compare.html",
            base=base.name,
            head=head.name,
            is_straight=is_straight,
            base_id=base.commit_id,
            old=old,
            new=head.commit_id,
            commits=reader.log(query, 0, COMMITS_IN_A_COMPARISON),
            commit_count=walks.count(reader.path, query, reader.limits),
            diff=old and read_diff(reader.path, old, head.commit_id, reader.limits),
        )
