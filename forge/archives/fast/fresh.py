"""Compresses a commit's files: all of them, or those that a snapshot lacks."""

import re
from collections.abc import Generator, Iterator
from dataclasses import replace

from forge.archives.fast.pieces import Part, Piece, deflated, parts_of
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
            yield from deflated(parts_of(tar), pool)
    elif _are_plain_blobs(source, plan):
        yield from deflated(_blobs(source, plan), pool)
    else:
        paths = [from_bytes(each.path) for each in plan.wanted.values()]
        with reading_tar(source.tar(only=paths)) as tar:
            parts = (p for p in parts_of(tar) if p[0].name in plan.wanted or p[0].kind == FOLDER)
            yield from deflated(parts, pool)


def _are_plain_blobs(source: Source, plan: Plan) -> bool:
    """Then they can be read directly. Git needs five times as long to find each in the tree."""
    survey = source.survey
    if survey.ignores or survey.converts or survey.substitutes or plan.has_large_file:
        return not plan.wanted
    return all(
        kind_of(each.mode) == "file" and not _GIT_MAY_REFUSE.search(each.path)
        for each in plan.wanted.values()
    )


def _blobs(source: Source, plan: Plan) -> Iterator[Part]:
    """The modes are those that git gives in a tar."""
    with open_repository(source.repository) as repository:
        for name in sorted({*plan.wanted, *folders_of(plan.wanted)}):
            if file := plan.wanted.get(name):
                content, mode = repository.content(file.id), 0o775 if file.mode & 0o100 else 0o664
                yield Piece(name, FILE, mode, len(content), memoryview(content)), b""
            else:
                yield Piece(name, FOLDER, 0o775), b""
