"""The log as its page shows it: filtered by message, author and date, and following renames."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice

from forge.git.command import Git, as_lines
from forge.git.patterns import in_any_case
from forge.git.renames import LogEntry, follow, kind_at
from forge.git.repository import Repository
from forge.git.walks import window

_LAST_SECOND = 2**31 - 1  # git reads these options as 32-bit numbers
_EXPECTED_AT_MOST = 10**6


@dataclass(frozen=True)
class LogFilter:
    """Texts are found anywhere, in either case. The times are of committing, and are included."""

    message: str = ""
    authors: Sequence[str] = ()  # any of them, in `Name <address>`
    since: int | None = None
    until: int | None = None

    def options(self) -> list[str]:
        options = [f"--author={in_any_case(author)}" for author in self.authors]
        if self.message:
            options.append(f"--grep={in_any_case(self.message)}")
        if options:
            options += ["--extended-regexp", "--regexp-ignore-case"]
        for option, seconds in (("--max-age", self.since), ("--min-age", self.until)):
            if seconds is not None:
                options.append(f"{option}={min(max(seconds, 0), _LAST_SECOND)}")
        return options


def read_log(
    repository: Repository, tip: str, path: str, wanted: LogFilter, skip: int, count: int
) -> list[LogEntry]:
    options = wanted.options()
    if not path or kind_at(repository, tip, path) == "folder":
        paths = [f":(literal){path}"] if path else []
        found = _list(repository, *window(skip, count), *options, tip, "--", *paths)
        return [LogEntry(commit_id, path) for commit_id in found]
    if not options:
        entries = follow(repository, tip, path, min(skip + count, _EXPECTED_AT_MOST))
        return list(islice(entries, skip, skip + count))
    history = list(follow(repository, tip, path, _EXPECTED_AT_MOST))
    commit_ids = as_lines(entry.commit_id for entry in history)
    kept = set(_list(repository, *options, "--no-walk", "--stdin", stdin=commit_ids))
    return [entry for entry in history if entry.commit_id in kept][skip : skip + count]


def _list(repository: Repository, *arguments: str, stdin: bytes = b"") -> list[str]:
    output = Git(repository.path).run("rev-list", *arguments, stdin=stdin, limits=repository.limits)
    return output.decode().split()
