"""A pull request as a patch or a diff."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, islice, zip_longest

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

MAX_GUESSES = 25  # earlier heads, and as many other starts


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
            span = _span(mirror, found, reader)
            heads = islice(_earlier_heads(found, span, reader), MAX_GUESSES)
            # The two take turns, because each guess costs a few patches.
            turns = zip_longest(heads, _other_starts(span, reader))
            return [guess for guess in chain.from_iterable(turns) if guess]

    return Subject(extent_version(found), read, can_move=True, read_earlier=read_earlier)


def _span(mirror: Mirror, found: Found, reader: Reader) -> Span:
    # Recipes pin such patches by checksum, so a guess can help them and cannot mislead them.
    if (span := span_of(mirror, found, reader, may_guess=True)) is None:
        raise NotFoundError("commit", found.details.head_id if found.details else "")
    return span


def _earlier_heads(found: Found, span: Span, reader: Reader) -> Iterator[Changes]:
    """Only forced pushes are on record. Before any other, the head was one of today's commits."""
    if not span.against:
        return
    replaced = (each.old_id for each in reversed(found.rewrites))
    for tip in (span.head, *filter(reader.repository.is_commit, replaced)):
        commits = replace(span.commits, tips=[tip], first_parent=True)
        for head in walks.log(reader.path, commits, 0, MAX_GUESSES, reader.limits):
            if head != span.head:
                base = walks.merge_base(reader.path, head, span.against, reader.limits)
                yield Changes(base, head)


def _other_starts(span: Span, reader: Reader) -> Iterator[Changes]:
    """Git cannot tell where a pull request starts if it was fast-forwarded or has another base."""
    line = walks.LogQuery([span.head], first_parent=True)
    for start in walks.log(reader.path, line, 1, MAX_GUESSES, reader.limits):
        if start == span.base and not span.caveat:
            return
        yield Changes(start, span.head)
