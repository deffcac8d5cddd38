"""Prints what each kind of scheduled work has done."""

from forge.cli import submodules
from forge.cli.terminal import (
    Terminal,
    describe_lfs,
    describe_pulls,
    describe_releases,
    describe_size,
    describe_sync,
)
from forge.jobs.kinds import Outcome
from forge.records.demands import DemandMet, without_hash
from forge.records.lfs import LfsFetched
from forge.records.owners import OwnerNews
from forge.records.pulls import PullsState
from forge.records.releases import Asset, ReleasesState
from forge.records.submodule_links import Followed


def report_result(name: str, title: str, result: Outcome | Exception, terminal: Terminal) -> None:
    if isinstance(result, Exception):
        terminal.error(f"{title}: {result}")
    elif isinstance(result, PullsState):
        terminal.news(f"{name}: {describe_pulls(result)}")
    elif isinstance(result, ReleasesState):
        terminal.news(f"{name}: {describe_releases(result)}")
    elif isinstance(result, Followed):
        submodules.tell(name, result, terminal)
    elif isinstance(result, OwnerNews):
        _report_owner(name, result, terminal)
    elif isinstance(result, DemandMet):
        tell = terminal.error if result.is_trouble else terminal.news
        tell(f"on demand: {without_hash(name)}: {result.text}")
    elif isinstance(result, Asset):
        terminal.news(f"{name}: fetched {result.tag}/{result.name}, {result.size:,} bytes")
    elif isinstance(result, LfsFetched):
        _report_lfs(name, result, terminal)
    elif result:
        terminal.news(f"{name}: {describe_sync(result.summary)}")
        if result.warning:
            tell = terminal.error if result.is_warning_new else terminal.news
            tell(f"{name}: warning: {result.warning}")


def _report_owner(name: str, news: OwnerNews, terminal: Terminal) -> None:
    for mirror in news.added:
        private = ", private" if mirror.options.private else ""
        terminal.news(f"{name}: added {mirror.name}: {describe_size(mirror)}{private}")
    for note in news.notes:
        terminal.news(f"{name}: {note}")
    for warning in news.warnings:
        terminal.error(f"{name}: warning: {warning}")


def _report_lfs(name: str, result: LfsFetched, terminal: Terminal) -> None:
    terminal.news(f"{name}: {describe_lfs(result.state)}")
    if result.new_error:
        terminal.error(f"{name}: warning: Git LFS: {result.new_error}")
    old_error = None if result.new_error else result.state.error
    for error in filter(None, (result.state.index_error, old_error)):
        terminal.news(f"{name}: warning: Git LFS: {error}")
