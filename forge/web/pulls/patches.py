"""A pull request as a patch or a diff."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

from flask import Blueprint, Response

from forge.base.errors import NotFoundError
from forge.git import walks
from forge.records.mirrors import Mirror
from forge.records.patches import Form
from forge.web.pulls.lookup import Found, Span, extent_version, find_pull, span_of
from forge.web.repository import Reader, reading
from forge.web.routing import MIRROR
from forge.web.transfers.patch_recipes import Changes, Style
from forge.web.transfers.patch_sending import Subject, send_patch
from forge.web.transfers.patches import FORM, github_style

blueprint = Blueprint("pull_patches", __name__, url_prefix=MIRROR)

MAX_EARLIER_HEADS = 50


@blueprint.get(f"/pull/<int:number>.{FORM}")
@blueprint.get(f"/pull/<int:number>/files.{FORM}")
def github(mirror: Mirror, number: int, form: Form) -> Response:
    return send_pull(mirror, number, github_style(form))


@blueprint.get(f"/-/merge_requests/<int:number>.{FORM}")
@blueprint.get(f"/-/merge_requests/<int:number>/diffs.{FORM}")
@blueprint.get(f"/-/merge_requests/<int:number>/commits.{FORM}")
@blueprint.get(f"/merge_requests/<int:number>.{FORM}")
def gitlab(mirror: Mirror, number: int, form: Form) -> Response:
    return send_pull(mirror, number, Style("gitlab", form))


def send_pull(mirror: Mirror, number: int, style: Style) -> Response:
    return send_patch(mirror, style, lambda: _subject(mirror, find_pull(mirror, number)))


def _subject(mirror: Mirror, found: Found) -> Subject:
    def read() -> Changes:
        with reading(mirror) as reader:
            span = _span(mirror, found, reader)
        return Changes(span.base, span.head, is_start_guessed=span.caveat is not None)

    def read_earlier() -> list[Changes]:
        with reading(mirror) as reader:
            return list(islice(_earlier(mirror, found, reader), MAX_EARLIER_HEADS))

    return Subject(extent_version(found), read, can_move=True, read_earlier=read_earlier)


def _span(mirror: Mirror, found: Found, reader: Reader) -> Span:
    if (span := span_of(mirror, found, reader)) is None:
        raise NotFoundError("commit", found.details.head_id if found.details else "")
    return span


def _earlier(mirror: Mirror, found: Found, reader: Reader) -> Iterator[Changes]:
    """The pull request as it was before each push, and from each start that it may have had.

    Only a forced push is on record. Before any other, the head was one of the later commits.
    """
    span = _span(mirror, found, reader)
    rewrites = found.pull.head.rewrites if found.pull.head else ()
    replaced = filter(reader.repository.is_commit, (each.old_id for each in reversed(rewrites)))
    if span.caveat == "start unknown":  # it was merged by a fast-forward between two syncs
        line = walks.LogQuery([span.head], first_parent=True)
        for start in walks.log(reader.path, line, 2, MAX_EARLIER_HEADS // 2, reader.limits):
            yield Changes(start, span.head)
    for tip in (span.head, *replaced):
        commits = replace(span.commits, tips=[tip], first_parent=True)
        for head in walks.log(reader.path, commits, 0, MAX_EARLIER_HEADS, reader.limits):
            if head != span.head and span.against:
                yield Changes(
                    walks.merge_base(reader.path, head, span.against, reader.limits), head
                )
