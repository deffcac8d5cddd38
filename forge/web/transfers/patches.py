"""The patches and diffs of commits and comparisons, at GitHub's addresses and at GitLab's."""

import re

from flask import Blueprint, Response, redirect, request
from flask.typing import ResponseReturnValue

from forge.records.mirrors import Mirror
from forge.records.patches import Form
from forge.store.revisions import Revision
from forge.web import comparing
from forge.web.display.upstream import is_on_gitlab
from forge.web.repository import reading
from forge.web.routing import MIRROR
from forge.web.transfers.patch_recipes import Changes, Style
from forge.web.transfers.patch_sending import Subject, send_patch
from forge.web.urls import Links

blueprint = Blueprint("patches", __name__, url_prefix=MIRROR)

FORM = "<any(diff, patch):form>"

# The page of a commit's changes to one file, whose own name may end like a raw form.
_ID_AND_PATH = re.compile("([0-9a-f]{40})/(.+)")


def github_style(form: Form) -> Style:
    return Style("github", form, full_index=request.args.get("full_index") in ("1", "true"))


def _style_without_dash(mirror: Mirror, form: Form) -> Style:
    """GitLab's addresses once had no `/-/` either, and recipes still hold some."""
    return Style("gitlab", form) if is_on_gitlab(mirror) else github_style(form)


@blueprint.get(f"/commit/<path:name>.{FORM}")
def github_commit(mirror: Mirror, name: str, form: Form) -> ResponseReturnValue:
    return _send_commit_named(mirror, name, _style_without_dash(mirror, form))


@blueprint.get(f"/pull/<int:_number>/commits/<name>.{FORM}")
def github_commit_of_pull(mirror: Mirror, _number: int, name: str, form: Form) -> Response:
    """GitHub ignores `full_index` here. The mirror need not follow pull requests."""
    return send_patch(mirror, Style("github", form), lambda: _commit(mirror, name))


@blueprint.get(f"/-/commit/<path:name>.{FORM}")
def gitlab_commit(mirror: Mirror, name: str, form: Form) -> ResponseReturnValue:
    return _send_commit_named(mirror, name, Style("gitlab", form))


def _send_commit_named(mirror: Mirror, name: str, style: Style) -> ResponseReturnValue:
    if found := _ID_AND_PATH.fullmatch(f"{name}.{style.form}"):
        return redirect(Links(mirror).page(f"commit/{found[1]}", path=found[2]))
    return send_patch(mirror, style, lambda: _commit(mirror, name))


@blueprint.get(f"/compare/<path:spec>.{FORM}")
def github_comparison(mirror: Mirror, spec: str, form: Form) -> Response:
    return send_comparison(mirror, spec, _style_without_dash(mirror, form))


def send_comparison(mirror: Mirror, spec: str, style: Style) -> Response:
    return send_patch(mirror, style, lambda: _comparison(mirror, spec, style.form))


def send_commit(mirror: Mirror, revision: Revision, style: Style) -> Response:
    return send_patch(mirror, style, lambda: _subject_of(mirror, revision))


def _commit(mirror: Mirror, name: str) -> Subject:
    return _subject_of(mirror, comparing.resolve(mirror, name))


def _subject_of(mirror: Mirror, revision: Revision) -> Subject:
    def read() -> Changes:
        with reading(mirror) as reader:
            commit = reader.repository.full_commit(revision.commit_id)
            parent = reader.repository.first_parent(commit)
        return Changes(parent, revision.commit_id, is_one_commit=True)

    return Subject(revision.commit_id, read, can_move=not revision.is_named_by_id)


def _comparison(mirror: Mirror, spec: str, form: Form) -> Subject:
    comparison = comparing.find_comparison(mirror, spec)
    base, head = comparison.base, comparison.head
    if form == "patch":  # the commits that `head` has and `base` lacks, however it is written
        comparison = comparison._replace(is_straight=True)
    return Subject(
        f"{base.commit_id}{'..' if comparison.is_straight else '...'}{head.commit_id}",
        lambda: Changes(comparing.start_of_diff(mirror, comparison), head.commit_id),
        can_move=not (base.is_named_by_id and head.is_named_by_id),
    )
