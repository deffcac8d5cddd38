"""What the commands print. Progress and good news go to a terminal only, so cron stays silent."""

import shutil
import sys
import threading
import time
from collections.abc import Callable
from datetime import UTC, datetime

import click

from forge.base.text import printable
from forge.mirror.progress import Progress
from forge.records.lfs import LfsState
from forge.records.mirrors import Mirror
from forge.records.pulls import PullsState
from forge.records.refs import SyncSummary
from forge.records.releases import ReleasesState

_ERASE_LINE = "\r\x1b[K"


class Terminal:
    def __init__(self, *, verbose: bool = False, quiet: bool = False) -> None:
        self._is_watched = sys.stderr.isatty() and not quiet
        self._verbose = verbose
        self._lock = threading.Lock()

    def progress(self, name: str, progress: Progress) -> None:
        if self._is_watched and progress.text:
            line = printable(f"{name}: {progress.text}")[: shutil.get_terminal_size().columns - 1]
            with self._lock:
                click.echo(_ERASE_LINE + line, nl=False, err=True)

    def steps_of(self, name: str) -> Callable[[str], None]:
        """Shows the progress of work that asks no upstream."""
        return lambda text: self.progress(name, Progress(text, on_upstream=False))

    def news(self, text: str) -> None:
        if self._is_watched or self._verbose:
            self._line(text, err=False)

    def error(self, text: str) -> None:
        self._line(f"forge: {text}", err=True)

    def _line(self, text: str, *, err: bool) -> None:
        with self._lock:
            if self._is_watched:
                click.echo(_ERASE_LINE, nl=False, err=True)
            click.echo(printable(text), err=err)


def counted(number: int, singular: str, plural: str = "") -> str:
    plural = plural or f"{singular}s"
    return f"{number:,} {singular if number == 1 else plural}"


def tell_unpinned(urls: list[str]) -> None:
    terminal = Terminal(verbose=True)
    for url in urls:
        terminal.news(f"The pin of {url} has ended.")


def describe_size(mirror: Mirror) -> str:
    parts = [counted(mirror.branch_count, "branch", "branches"), counted(mirror.tag_count, "tag")]
    if mirror.options.pulls:
        parts.append(counted(mirror.pull_count, "pull request head"))
    return ", ".join(parts)


def describe_sync(summary: SyncSummary) -> str:
    kinds = ("created", "advanced", "rewritten", "deleted")
    parts = [f"{getattr(summary, kind):,} {kind}" for kind in kinds if getattr(summary, kind)]
    return ", ".join(parts) or "up to date"


def describe_pulls(state: PullsState) -> str:
    total = counted(sum(state.counts.values()), "pull request")
    waiting = f"{state.unread:,}{' or more' if state.is_listing else ''} still to be read"
    if state.paused_until:
        return f"{total}, {waiting}; the API's rate limit ends {describe_time(state.paused_until)}"
    return f"{total}, {waiting} by the next syncs" if state.unread or state.is_listing else total


def describe_releases(state: ReleasesState) -> str:
    parts = [counted(state.count, "release")]
    if state.assets_held:
        parts.append(f"{counted(state.assets_held, 'asset')} held")
    if state.assets_waiting:
        parts.append(f"{counted(state.assets_waiting, 'asset')} to fetch")
    text = ", ".join(parts)
    if state.paused_until:
        return f"{text}; the API's rate limit ends {describe_time(state.paused_until)}"
    return text


def describe_lfs(state: LfsState) -> str:
    parts = [f"{counted(state.held, 'Git LFS object')} held ({counted(state.held_bytes, 'byte')})"]
    if state.waiting:
        parts.append(f"{state.waiting:,} to fetch")
    if state.failing:
        parts.append(f"{state.failing:,} failed")
    return ", ".join(parts)


def describe_time(seconds: int | None) -> str:
    if seconds is None:
        return "never"
    distance = seconds - int(time.time())
    for unit, length in (("d", 86400), ("h", 3600), ("m", 60), ("s", 1)):
        if count := abs(distance) // length:
            return f"in {count}{unit}" if distance > 0 else f"{count}{unit} ago"
    return "now"


def iso_time(seconds: int | None) -> str | None:
    """For `--json`."""
    return None if seconds is None else datetime.fromtimestamp(seconds, UTC).isoformat()


def print_table(rows: list[tuple[str, ...]], notes: dict[int, list[str]] | None = None) -> None:
    """Prints aligned columns. `notes` maps a row's index to lines that are printed under it."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for number, row in enumerate(rows):
        cells = (cell.ljust(width) for cell, width in zip(row, widths, strict=True))
        click.echo(printable("  ".join(cells).rstrip()))
        for note in (notes or {}).get(number, ()):
            click.echo(printable(f"  {note}"))
