"""The comparison of two commits, and the form that asks for one."""

import re
from contextlib import suppress
from typing import Any, get_args

from flask import Blueprint, redirect, request
from flask.typing import ResponseReturnValue

from forge.base.errors import AmbiguousIdError, NoCommitError, NotFoundError
from forge.git import walks
from forge.git.walks import LogQuery
from forge.records.mirrors import Mirror
from forge.records.pages import Page, last_page
from forge.records.patches import Form
from forge.records.refs import HEADS, TAGS, FullCommit
from forge.web import comparing, unapplied
from forge.web.access import charge_for_costly_work
from forge.web.comparing import Comparison
from forge.web.display import diffs
from forge.web.display.rendering import render
from forge.web.pages.authors import mailmap_for
from forge.web.pages.missing_refs import explain_missing_ref
from forge.web.pages.namesakes import Namesake, shared_name, unambiguous_name
from forge.web.repository import Reader, reading
from forge.web.routing import MIRROR, raw_argument
from forge.web.transfers.patch_recipes import Style
from forge.web.transfers.patches import send_comparison
from forge.web.urls import Links

blueprint = Blueprint("compare", __name__, url_prefix=MIRROR)

COMMITS_ON_A_PAGE = 100

_UNRESOLVED = (NotFoundError, NoCommitError, AmbiguousIdError)


@blueprint.get("/-/compare")
def choose(mirror: Mirror) -> ResponseReturnValue:
    base, head = raw_argument("from").strip(), raw_argument("to").strip()
    is_straight = request.args.get("straight") == "true"
    if base and head:
        others = {k: v for k, v in request.args.items() if k not in ("from", "to", "straight")}
        return redirect(Links(mirror).page(_path(base, head, is_straight), **others))
    _accept(mirror, "from", "to")
    base, head = (_for_form(mirror, name) for name in (base, head))
    if not base and mirror.default_branch:
        base = _for_form(mirror, f"refs/heads/{mirror.default_branch}")
    return render("code/choose.html", base=base, head=head, is_straight=is_straight)


@blueprint.get("/-/compare/<path:spec>")
def show(mirror: Mirror, spec: str) -> ResponseReturnValue:
    try:
        comparison = comparing.find_comparison(mirror, spec)
    except _UNRESOLVED:  # the suffix is tried second, since a branch may be named `x.diff`
        for form in get_args(Form):
            if spec.endswith(f".{form}"):
                return send_comparison(mirror, spec.removesuffix(f".{form}"), Style("gitlab", form))
        return _form_again(mirror, spec), 404
    _accept(mirror, "commits_page", *diffs.ARGUMENTS)
    charge_for_costly_work()
    with reading(mirror) as reader:
        old, new = comparing.start_of_diff(mirror, comparison), comparison.head.commit_id
        return render(
            "code/compare.html",
            diff=old and diffs.diff_page(mirror, reader, old, new),
            commits=_commits(mirror, comparison, reader),
            base_id=comparison.base.commit_id,
            old=old,
            new=new,
            **_ends(mirror, comparison),
        )


def _path(base: str, head: str, is_straight: bool) -> str:
    return f"compare/{base}{'..' if is_straight else '...'}{head}"


def _accept(mirror: Mirror, *applied: str) -> None:
    """GitLab's links name the project of each end, which asks for nothing if it is this one."""
    own_id = [str(mirror.upstream_id or mirror.id)]
    harmless = {"straight": ["true", "false"], "from_project_id": own_id, "to_project_id": own_id}
    unapplied.accept(*applied, only=harmless)


def _for_form(mirror: Mirror, typed: str) -> str:
    """The form has no `ref_type`, so a name in it must say by itself which ref it means."""
    if typed:
        with suppress(*_UNRESOLVED):
            return unambiguous_name(mirror, comparing.resolve(mirror, typed))
    return typed


def _form_again(mirror: Mirror, spec: str) -> str:
    """The form, with what is wrong with each end that cannot be found."""
    base, head, is_straight = comparing.split_spec(spec)
    base = base or mirror.default_branch or ""
    problems, deletions = {}, {}
    for field, typed in (("from", base), ("to", head)):
        try:
            comparing.find_end(mirror, typed)
        except _UNRESOLVED as error:
            problems[field] = (typed, type(error).__name__)
            missing = isinstance(error, NotFoundError) and explain_missing_ref(mirror, error)
            deletions[field] = missing and missing.deletion
    base, head = (_for_form(mirror, name) for name in (base, head))
    return render(
        "code/choose.html",
        base=base,
        head=head,
        is_straight=is_straight,
        problems=problems,
        deletions=deletions,
    )


def _ends(mirror: Mirror, comparison: Comparison) -> dict[str, Any]:
    """The two names for the form, and a link to the other meaning of each that has two."""
    ends, is_straight = (comparison.base, comparison.head), comparison.is_straight
    names = [unambiguous_name(mirror, end) for end in ends]
    view = {name: request.args.get(name) for name in ("w", "view", "diff")}
    namesakes = []
    for index, end in enumerate(ends):
        if name := shared_name(mirror, end):
            other = (TAGS if end.kind == "branch" else HEADS) + end.name
            base, head = (other, names[1]) if index == 0 else (names[0], other)
            url = Links(mirror).page(_path(base, head, is_straight), **view)
            namesakes.append(Namesake(name, end.kind == "branch", url))
    return {"base": names[0], "head": names[1], "is_straight": is_straight, "namesakes": namesakes}


def _commits(mirror: Mirror, comparison: Comparison, reader: Reader) -> Page[FullCommit]:
    query = LogQuery([comparison.head.commit_id], [comparison.base.commit_id])
    total, size = walks.count(reader.path, query, reader.limits), COMMITS_ON_A_PAGE
    typed = request.args.get("commits_page") or "1"
    number = int(typed) if re.fullmatch("[0-9]{1,9}", typed) else 0
    if not 1 <= number <= last_page(total, size):
        unapplied.note(f"commits_page={typed}")
        number = 1
    mailmap = mailmap_for(mirror, comparison.head.commit_id, reader)
    commits = reader.log(query, (number - 1) * size, size)
    return Page([mailmap.commit(commit) for commit in commits], number, size, total)
