"""Compresses a commit's files: all of them, or those that a snapshot lacks."""

import re
from collections.abc import Generator, Iterator
from dataclasses import replace

from forge.archives.fast.pieces import Piece, RawPiece, deflated, raw_pieces_of
from forge.archives.fast.plan import Plan, folders_of
from forge.archives.fast.pool import Pool
from forge.archives.tarstream import FILE, FOLDER, reading_tar
from forge.base.text import from_bytes
from forge.git.archive import Source
from forge.git.repository import open_repository
from forge.git.trees import kind_of

_GIT_MAY_REFUSE = re.compile(rb"git~1|\.git\b", re.IGNORECASE)


def fresh_pieces(source: Source, pool: Pool, plan: Plan | None = None) -> Generator[Piece]:
    """With a plan, the folders around the wanted files come too."""
    source = replace(source, stem="")
    if plan is None:
        with reading_tar(source.tar()) as tar:
            yield from deflated(raw_pieces_of(tar), pool)
    elif _are_plain_blobs(source, plan):
        yield from deflated(_blobs(source, plan), pool)
    else:
        paths = [from_bytes(each.path) for each in plan.wanted.values()]
        with reading_tar(source.tar(only=paths)) as tar:
            wanted = (
                (piece, before)
                for piece, before in raw_pieces_of(tar)
                if piece.name in plan.wanted or piece.kind == FOLDER
            )
            yield from deflated(wanted, pool)


def _are_plain_blobs(source: Source, plan: Plan) -> bool:
    """Whether the wanted files can be read directly, five times as fast as `git archive`."""
    survey = source.survey
    if survey.ignores or survey.converts or survey.substitutes or plan.has_large_file:
        return not plan.wanted
    return all(
        kind_of(each.mode) == "file" and not _GIT_MAY_REFUSE.search(each.path)
        for each in plan.wanted.values()
    )


def _blobs(source: Source, plan: Plan) -> Iterator[RawPiece]:
    """The modes are those that git gives in a tar."""
    with open_repository(source.repository) as repository:
        for name in sorted({*plan.wanted, *folders_of(plan.wanted)}):
            if file := plan.wanted.get(name):
                content = repository.content(file.id)
                mode = 0o775 if file.mode & 0o100 else 0o664
                yield Piece(name, FILE, mode, len(content), memoryview(content)), b""
            else:
                yield Piece(name, FOLDER, 0o775), b""
