"""The part of a diff that a URL asks for: one page of its files, or one file alone."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

from flask import abort, jsonify, request

from forge.git import diffs
from forge.git.diffs import FileDiff
from forge.markup.hunks import Hunks, Line, show_hunks, side_by_side, with_edits_marked
from forge.records.mirrors import Mirror
from forge.records.pages import Page
from forge.web import arguments, unapplied
from forge.web.display.diff_anchors import Anchor, PathHashes
from forge.web.display.submodules import Move, moves_in
from forge.web.repository import Reader
from forge.web.routing import raw_argument
from forge.web.urls import this_page

ARGUMENTS = ("w", "view", "diff", "file", "path", "anchor")

FILES_ON_A_PAGE = 300
LINES_ON_A_PAGE = 5000
MAX_LONE_LINES = 100_000
MAX_LONE_BYTES = 8 * 2**20

_MOST_LISTED = 1000
# So small a change is shown even on a full page.
_SMALL_LINES = 60
_SMALL_BYTES = 4096


class ChangedFile(NamedTuple):
    change: FileDiff
    number: int  # from 1, in the whole diff
    page: int
    hashes: PathHashes
    hunks: Hunks | None = None  # None if they are not on this page
    can_be_shown_alone: bool = False

    @property
    def lines(self) -> list[Line]:
        return with_edits_marked(self.hunks.lines) if self.hunks else []

    @property
    def pairs(self) -> Iterator[tuple[Line | None, Line | None]]:
        return side_by_side(self.lines)


@dataclass(frozen=True)
class DiffPage:
    files: list[ChangedFile]
    listed: list[ChangedFile]  # for the list of files, which also leads to other pages
    page: Page[None]  # the pages divide the files, or the lines of a file that is shown alone
    file_count: int
    added: int
    removed: int
    narrowed_to: str  # the path of the one file or folder that was asked for
    is_split: bool
    ignores_space: bool
    submodules: dict[str, Move]  # by path

    @property
    def is_partial(self) -> bool:
        folded = any(file.hunks is None and file.can_be_shown_alone for file in self.files)
        return bool(self.narrowed_to) or self.page.last > 1 or folded

    def shows(self, path: str) -> bool:
        return any(file.change.new_path == path for file in self.files)


def diff_page(mirror: Mirror, reader: Reader, old: str | None, new: str) -> DiffPage:
    """Applies `ARGUMENTS` and `page`. With `anchor`, it raises the JSON answer for anchors.js."""
    ignores_space = _choice("w", {"1": True, "true": True, "0": False, "false": False})
    is_split_on_gitlab = _choice("view", {"parallel": True, "inline": False})
    is_split_on_github = _choice("diff", {"split": True, "unified": False})
    with diffs.open_diff(
        reader.path, old, new, reader.limits, ignore_space=ignores_space, most_bytes=MAX_LONE_BYTES
    ) as (changes, hunks):
        if anchor := request.args.get("anchor"):
            abort(jsonify(address=_address_of(Anchor.parse(anchor), changes, hunks)))
        path = _known_path(changes)
        pages = _pages_of_files(changes, path)
        lone = _lone_index(changes, pages)
        if lone is None:
            page = _page_among(max(pages.values(), default=1))
            files = list(_files_on(page.number, pages, changes, hunks))
        else:
            file, page = _alone(_changed(changes, lone, pages), next(islice(hunks, lone, None)))
            files, path = [file], file.change.new_path
    is_short = len(pages) <= _MOST_LISTED
    return DiffPage(
        files=files,
        listed=[_changed(changes, index, pages) for index in pages] if is_short else files,
        page=page,
        file_count=len(changes),
        added=sum(change.added for change in changes),
        removed=sum(change.removed for change in changes),
        narrowed_to=path,
        is_split=is_split_on_gitlab or is_split_on_github,
        ignores_space=ignores_space,
        submodules=moves_in(mirror, reader, old, new, [file.change for file in files]),
    )


def _choice(name: str, meanings: dict[str, bool]) -> bool:
    if (typed := request.args.get(name, "")) and typed not in meanings:
        unapplied.note(f"{name}={typed}")
    return meanings.get(typed, False)


def _changed(changes: list[FileDiff], index: int, pages: dict[int, int]) -> ChangedFile:
    change = changes[index]
    return ChangedFile(change, index + 1, pages[index], PathHashes.of(change.new_path))


def _index_of(anchor: Anchor | None, changes: list[FileDiff]) -> int | None:
    if anchor is None:
        return None
    named = (index for index, change in enumerate(changes) if anchor.names_path(change.new_path))
    return next(named, None)


def _lone_index(changes: list[FileDiff], pages: dict[int, int]) -> int | None:
    """As on GitLab, `file` is the hash of a path."""
    typed = request.args.get("file")
    index = _index_of(Anchor.parse(typed), changes) if typed else None
    if typed and index not in pages:
        unapplied.note(f"file={typed}")
        return None
    return index


def _is_under(change: FileDiff, path: str) -> bool:
    return any(f"{each}/".startswith(f"{path}/") for each in (change.old_path, change.new_path))


def _known_path(changes: list[FileDiff]) -> str:
    path = raw_argument("path").strip("/")
    if path and not any(_is_under(change, path) for change in changes):
        unapplied.note(f"path={path}")
        return ""
    return path


def _pages_of_files(changes: list[FileDiff], path: str = "") -> dict[int, int]:
    """Each file's page, by its index. The counts of lines decide, so no hunk need be read."""
    pages = {}
    page, files, lines = 1, 0, 0
    for index, change in enumerate(changes):
        if path and not _is_under(change, path):
            continue
        weight = change.added + change.removed
        weight = 0 if weight >= diffs.MAX_FILE_LINES else weight  # it will be folded
        if files == FILES_ON_A_PAGE or lines + weight > LINES_ON_A_PAGE:
            page, files, lines = page + 1, 0, 0
        pages[index], files, lines = page, files + 1, lines + weight
    return pages


def _page_among(last: int) -> Page[None]:
    """The page that was asked for, with no items: it serves only for the links to the others."""
    if (number := arguments.page_number()) > last:
        unapplied.note(f"page={number}")
    return Page([], min(number, last), 1, last)


def _can_be_shown(hunks: bytes | None) -> bool:
    if hunks is None:
        return False
    return len(hunks) <= MAX_LONE_BYTES and hunks.count(b"\n") <= MAX_LONE_LINES


def _hunks_on(
    page: int, pages: dict[int, int], each_hunks: Iterator[bytes | None]
) -> Iterator[tuple[int, bytes | None, bool]]:
    """The index and hunks of each file on a page, and whether the page has room for them."""
    last = max((index for index in pages if pages[index] == page), default=-1)
    lines_left, bytes_left = diffs.MAX_LINES, diffs.MAX_BYTES
    for index, hunks in enumerate(islice(each_hunks, last + 1)):
        if pages.get(index) != page:
            continue
        most_lines, most_bytes = max(lines_left, _SMALL_LINES), max(bytes_left, _SMALL_BYTES)
        has_room = hunks is not None and diffs.fits(hunks, most_lines, most_bytes)
        if hunks and has_room:
            lines_left, bytes_left = lines_left - hunks.count(b"\n"), bytes_left - len(hunks)
        yield index, hunks, has_room


def _files_on(
    page: int, pages: dict[int, int], changes: list[FileDiff], each_hunks: Iterator[bytes | None]
) -> Iterator[ChangedFile]:
    for index, hunks, has_room in _hunks_on(page, pages, each_hunks):
        yield _changed(changes, index, pages)._replace(
            hunks=show_hunks(hunks or b"") if has_room else None,
            can_be_shown_alone=_can_be_shown(hunks),
        )


def _alone(file: ChangedFile, hunks: bytes | None) -> tuple[ChangedFile, Page[None]]:
    if not _can_be_shown(hunks):
        return file, _page_among(1)
    whole = show_hunks(hunks or b"")
    lines = Page.of(whole.lines, arguments.page_number(), LINES_ON_A_PAGE)
    return file._replace(hunks=whole._replace(lines=lines.items)), _page_among(lines.last)


def _address_of(
    anchor: Anchor | None, changes: list[FileDiff], each_hunks: Iterator[bytes | None]
) -> str | None:
    """The page that shows an anchor's line, or else its file."""
    if anchor is None or (wanted := _index_of(anchor, changes)) is None:
        return None
    pages = _pages_of_files(changes)
    page, alone = pages[wanted], None
    on_page = _hunks_on(page, pages, each_hunks)
    _, hunks, has_room = next(each for each in on_page if each[0] == wanted)
    if anchor.has_line and not has_room and _can_be_shown(hunks):
        lines = show_hunks(hunks or b"").lines
        at = next((n for n, line in enumerate(lines) if anchor.names_line(line)), 0)
        page, alone = 1 + at // LINES_ON_A_PAGE, PathHashes.of(changes[wanted].new_path).sha1
    return this_page(anchor=None, path=None, file=alone, page=page if page > 1 else None)
