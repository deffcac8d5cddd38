"""The lines of code that review threads are about."""

from dataclasses import dataclass
from functools import cache

from forge.git.diffs import read_diff
from forge.markup.hunks import Line, show_hunks
from forge.pulls import Position, Thread
from forge.text import to_bytes
from forge.web.reading import Reader

LINES_ABOVE = 3
MOST_DIFFS_READ = 50


@dataclass(frozen=True)
class Excerpt:
    shown: list[Line]
    source: list[str]  # the text of the thread's side of the diff, which a suggestion replaces
    start: int  # the stretch of `source` that the thread is about
    end: int


def excerpts_for(threads: tuple[Thread, ...], reader: Reader) -> dict[str, Excerpt]:
    """By thread id. GitLab sends no lines, so there they come from git."""

    @cache
    def from_git(base: str, head: str, path: str, old_path: str) -> list[Line]:
        is_present = all(each and reader.repository.is_commit(each) for each in (base, head))
        paths = {each for each in (path, old_path) if _is_plain(each)}
        if not (is_present and paths) or from_git.cache_info().currsize >= MOST_DIFFS_READ:
            return []
        files = read_diff(reader.path, base, head, reader.limits, only=paths).files
        return show_hunks(next((f.hunks for f in files if f.new_path == path), None) or b"").lines

    excerpts = {}
    for thread in threads:
        if (where := thread.position) and where.hunk:
            lines = show_hunks(to_bytes(where.hunk)).lines
            excerpts[thread.id] = _excerpt(lines, len(lines), where)
        elif where and where.line:
            lines = from_git(where.base_id, where.head_id, where.path, where.old_path)
            ends = (n for n, line in enumerate(lines, 1) if getattr(line, where.side) == where.line)
            if end := next(ends, None):
                excerpts[thread.id] = _excerpt(lines, end, where)
    return excerpts


def _is_plain(path: str) -> bool:
    return not {"", ".", ".."} & set(path.split("/"))


def _excerpt(lines: list[Line], end: int, where: Position) -> Excerpt:
    on_side = [n for n, line in enumerate(lines) if getattr(line, where.side) is not None]
    last = sum(n < end for n in on_side)
    first = max(0, last - where.line_count)
    top = min(on_side[first] if first < last else end, end - 1 - LINES_ABOVE)
    return Excerpt(lines[max(0, top) : end], [lines[n].text[1:] for n in on_side], first, last)
