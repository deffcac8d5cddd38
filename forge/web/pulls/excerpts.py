"""The lines of code that review threads are about."""

from bisect import bisect_left
from dataclasses import dataclass, replace
from functools import cache

from forge.base.errors import NotFoundError, TooLargeError
from forge.base.text import to_bytes
from forge.git.diffs import MAX_FILE_BYTES, read_diff
from forge.git.trees import find_entry
from forge.markup import plain
from forge.markup.hunks import Line, hunks_as_text, show_hunks
from forge.records.conversations import Position, Thread
from forge.web.repository import Reader

LINES_ABOVE = 3
MOST_DIFFS_READ = 50


@dataclass(frozen=True)
class Excerpt:
    shown: list[Line]
    source: list[str]  # the lines on the thread's side of the diff, for suggestions to replace
    start: int  # the thread is about `source[start:end]`
    end: int


def excerpts_for(threads: tuple[Thread, ...], reader: Reader) -> dict[str, Excerpt]:
    """Each thread's excerpt, by its id. GitLab's API sends no lines, so they are read from git."""

    @cache
    def from_git(base: str, head: str, path: str, old_path: str) -> list[Line]:
        is_present = reader.has_commit(base) and reader.has_commit(head)
        paths = {each for each in (path, old_path) if _is_normal_path(each)}
        if not (is_present and paths) or from_git.cache_info().currsize >= MOST_DIFFS_READ:
            return []
        files = read_diff(reader.path, base, head, reader.limits, only=paths).files
        hunks = next((file.hunks for file in files if file.new_path == path), None)
        return show_hunks(hunks or b"").lines

    @cache
    def whole_file(head: str, path: str) -> list[str]:
        is_wanted = head and whole_file.cache_info().currsize < MOST_DIFFS_READ
        return _file_lines(reader, head, path) if is_wanted else []

    excerpts = {}
    for thread in threads:
        if not (where := thread.position):
            continue
        if where.hunk:
            lines = show_hunks(to_bytes(where.hunk)).lines
            excerpts[thread.id] = _excerpt(lines, len(lines), where)
        elif where.line:
            lines = from_git(where.base_id, where.head_id, where.path, where.old_path)
            ends = (n for n, line in enumerate(lines, 1) if getattr(line, where.side) == where.line)
            if end := next(ends, None):
                excerpts[thread.id] = _excerpt(lines, end, where)
        # On GitLab a thread's lines, or those that its suggestion replaces, may be outside every
        # hunk. Then they are read from the whole file.
        has_suggestion = any("suggestion:" in comment.body for comment in thread.comments)
        needs_file = has_suggestion or thread.id not in excerpts
        if needs_file and where.line and where.side == "new":
            source = whole_file(where.head_id, where.path)
            if where.line <= len(source):
                excerpts[thread.id] = _in_file(source, where.line, where, excerpts.get(thread.id))
    return excerpts


def _file_lines(reader: Reader, commit_id: str, path: str) -> list[str]:
    repository = reader.repository
    try:
        entry = find_entry(repository, commit_id, path) if repository.is_commit(commit_id) else None
    except (NotFoundError, TooLargeError):
        return []
    if not entry or entry.kind != "file" or repository.size(entry.id) > MAX_FILE_BYTES:
        return []
    return plain.split_lines(hunks_as_text(repository.content(entry.id)))[0]


def _in_file(source: list[str], line: int, where: Position, from_diff: Excerpt | None) -> Excerpt:
    start = max(0, line - where.line_count)
    if from_diff:
        return replace(from_diff, source=source, start=start, end=line)
    top = max(0, min(start, line - 1 - LINES_ABOVE))
    texts = enumerate((f" {text}" for text in source[top:line]), top + 1)
    shown = [Line("same", None, number, plain.escape(text), text) for number, text in texts]
    return Excerpt(shown, source, start, line)


def _is_normal_path(path: str) -> bool:
    return not {"", ".", ".."} & set(path.split("/"))


def _excerpt(lines: list[Line], end: int, where: Position) -> Excerpt:
    """For a thread whose last line is `lines[end - 1]`."""
    on_side = [n for n, line in enumerate(lines) if getattr(line, where.side) is not None]
    last = bisect_left(on_side, end)  # `first` and `last` count only the lines on that side
    first = max(0, last - where.line_count)
    top = min(on_side[first] if first < last else end, end - 1 - LINES_ABOVE)
    return Excerpt(lines[max(0, top) : end], [lines[n].text[1:] for n in on_side], first, last)
