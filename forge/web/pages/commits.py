"""The log, one commit, and the comparison of two."""

from typing import get_args

from flask import Blueprint, redirect, request
from flask.typing import ResponseReturnValue

from forge.base.errors import NotFoundError
from forge.git import walks
from forge.git.diffs import read_diff
from forge.git.walks import LogQuery
from forge.records.mirrors import Mirror
from forge.records.patches import Form
from forge.web import arguments, comparing
from forge.web.access import charge_for_costly_work
from forge.web.display.rendering import render, render_feed
from forge.web.repository import locate, reading
from forge.web.routing import MIRROR, raw_argument
from forge.web.transfers.patch_recipes import Style
from forge.web.transfers.patches import send_comparison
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


@blueprint.get("/-/commit/<path:name>")
def show(mirror: Mirror, name: str) -> ResponseReturnValue:
    commit_id = comparing.resolve(mirror, name).commit_id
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


@blueprint.get("/-/compare/<path:spec>")
def compare(mirror: Mirror, spec: str) -> ResponseReturnValue:
    try:
        comparison = comparing.find_comparison(mirror, spec)
    except NotFoundError:  # the suffix is tried second, since a branch may be named `x.diff`
        for form in get_args(Form):
            if spec.endswith(f".{form}"):
                return send_comparison(mirror, spec.removesuffix(f".{form}"), Style("gitlab", form))
        raise
    base, head, is_straight = comparison
    charge_for_costly_work()
    query = LogQuery([head.commit_id], [base.commit_id])
    with reading(mirror) as reader:
        old = comparing.start_of_diff(mirror, comparison)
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
