"""Moves a mirror to new branches and tags, and works out the rows that describe them."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeVar

from forge.db import branches, history, mirrors, tags
from forge.db.engine import Connection
from forge.git import ref_files
from forge.git.ancestry import Comparison, compare_branches
from forge.git.maintenance import extend_commit_graph
from forge.git.process import Limits
from forge.git.repository import Repository, open_repository
from forge.mirror import refset
from forge.mirror.refset import Served
from forge.mirror.rows import Describer
from forge.mirror.selection import passes, under
from forge.records.mirrors import Mirror, MirrorOptions
from forge.records.refs import HEADS, TAGS, Action, Branch, Drift, RefChange, SyncSummary, Tag
from forge.store.folder import Store

Row = TypeVar("Row", Branch, Tag)


@dataclass(frozen=True)
class Update:
    """What the rows are to say."""

    default_branch: str | None
    branches: dict[str, Branch]
    tags: dict[str, Tag]
    changes: list[RefChange]
    summary: SyncSummary


class BareBranch(NamedTuple):
    """All of a branch's row that git cannot tell from its tip."""

    commit_id: str
    has_earlier_tips: bool

    @classmethod
    def of(cls, branch: Branch) -> "BareBranch":
        return cls(branch.commit.id, branch.has_earlier_tips)


class BareTag(NamedTuple):
    object_id: str
    moved_at: int | None
    drift: Drift | None

    @classmethod
    def of(cls, tag: Tag) -> "BareTag":
        return cls(tag.object_id, tag.moved_at, tag.drift)


def move_repository(
    store: Store,
    mirror: Mirror,
    served: Served,
    wanted: Mapping[str, str],
    default_branch: str | None,
    now: int,
) -> Update:
    """Writes the refs, whose objects must be present, and works out the rows to go with them."""
    path = store.repository(mirror.id)
    on_disk, before = ref_files.read_refs(path), served.refs
    moves = {
        (old, wanted[ref])
        for ref, old in {*before.items(), *on_disk.items()}
        if ref.startswith(HEADS) and wanted.get(ref, old) != old
    }
    with open_repository(path) as repository, ThreadPoolExecutor(1) as helper:
        wanted = _usable(repository, wanted, set(before.items()))
        heads = under(wanted, HEADS)
        describer = Describer(repository, [*served.branches.values(), *served.tags.values()])
        # Git writes the commit-graph on another core while the new tips are read here.
        new_tips = set(wanted.values()) - set(on_disk.values())
        graph = helper.submit(extend_commit_graph, path, new_tips, _limits(store))
        describer.read_tips(heads, default_branch)
        graph.result()

        comparison = _compare(store, mirror, served, wanted, default_branch, moves)
        refset.publish(
            store,
            mirror.id,
            served,
            wanted | served.pull_refs,
            default_branch,
            fast_forwards=comparison.fast_forwards,
        )

        tag_rows = _tag_rows(repository, describer, served, under(wanted, TAGS), now)
        first = mirror.last_success_at is None
        changes = [] if first else list(_changes(describer, before, wanted, comparison, now))
        marked = _with_earlier_tips(store, mirror, served, changes)
        branch_rows = describer.branches(heads, comparison, marked)
    changes = [_explained(change, mirror.options) for change in changes]
    summary = SyncSummary(now, first=True, created=len(wanted)) if first else _count(changes, now)
    return Update(default_branch, branch_rows, tag_rows, changes, summary)


def _limits(store: Store) -> Limits:
    return Limits(store.settings.sync_timeout)


def _usable(
    repository: Repository, wanted: Mapping[str, str], known: set[tuple[str, str]]
) -> dict[str, str]:
    """Git itself refuses a branch that does not point at a commit."""
    return {
        ref: target
        for ref, target in wanted.items()
        if ref.startswith(TAGS) or (ref, target) in known or repository.is_commit(target)
    }


def _compare(
    store: Store,
    mirror: Mirror,
    served: Served,
    wanted: Mapping[str, str],
    default_branch: str | None,
    moves: set[tuple[str, str]],
) -> Comparison:
    heads = under(wanted, HEADS)
    if default_branch not in heads:
        return Comparison(dict.fromkeys(heads.values(), (0, 0)))
    counts = {
        branch.commit.id: (branch.shared, branch.ahead) for branch in served.branches.values()
    }
    # With no digest, the last sync was cut off or the history was incomplete, so counts may be off.
    is_as_before = mirror.refs_digest and not moves and default_branch == mirror.default_branch
    if is_as_before and counts.keys() >= set(heads.values()):
        return Comparison(counts)
    path, limits = store.repository(mirror.id), _limits(store)
    return compare_branches(path, heads[default_branch], set(heads.values()), moves, limits)


def _tag_rows(
    repository: Repository,
    describer: Describer,
    served: Served,
    targets: Mapping[str, str],
    now: int,
) -> dict[str, Tag]:
    rows = {}
    for name, target in targets.items():
        old = served.tags.get(name)
        if old and old.object_id == target:
            rows[name] = old
            continue
        # Deleting a tag and making it anew moves it just as well.
        old_target = old.object_id if old else served.deleted_tags.get(TAGS + name, target)
        has_moved = repository.peel(old_target) != repository.peel(target)
        moved_earlier_at = old.moved_at if old else None
        rows[name] = describer.tag(name, target, now if has_moved else moved_earlier_at)
    return rows


def _changes(
    describer: Describer,
    before: Mapping[str, str],
    after: Mapping[str, str],
    comparison: Comparison,
    now: int,
) -> Iterator[RefChange]:
    for ref in before.keys() | after.keys():
        old, new = before.get(ref), after.get(ref)
        if old == new:
            continue
        if new and ref.startswith(HEADS) and (old, new) in comparison.fast_forwards:
            yield RefChange(ref, Action.ADVANCED, old, new, describer.commit_behind(new), now)
        else:
            yield describer.change(ref, old, new, now)


def _explained(change: RefChange, options: MirrorOptions) -> RefChange:
    """A ref also goes when the operator narrows a filter, which is not the upstream's doing."""
    patterns = options.tags if change.is_tag else options.branches
    is_excluded = change.action is Action.DELETED and not passes(change.name, patterns)
    return change._replace(excluded=True) if is_excluded else change


def _with_earlier_tips(
    store: Store, mirror: Mirror, served: Served, changes: list[RefChange]
) -> set[str]:
    """The names of the branches that have ever lost a tip."""
    names = {name for name, branch in served.branches.items() if branch.has_earlier_tips}
    of_branches = [change for change in changes if not change.is_tag]
    names |= {change.name for change in of_branches if change.action is Action.REWRITTEN}
    if any(change.action is Action.CREATED for change in of_branches):
        with store.db.reading() as connection:
            names.update(under(history.deleted_refs(connection, mirror.id, HEADS), HEADS))
    return names


def _count(changes: list[RefChange], now: int) -> SyncSummary:
    counts = Counter(change.action for change in changes)
    return SyncSummary(
        now,
        created=counts[Action.CREATED],
        advanced=counts[Action.ADVANCED],
        rewritten=counts[Action.REWRITTEN],
        deleted=counts[Action.DELETED],
    )


def described_afresh(store: Store, mirror: Mirror, update: Update) -> Update:
    """The same refs, read anew from git. Only their past is kept, which git cannot tell."""
    heads = {name: BareBranch.of(branch) for name, branch in update.branches.items()}
    bare_tags = {name: BareTag.of(tag) for name, tag in update.tags.items()}
    fresh = describe(store, mirror, update.default_branch, heads, bare_tags)
    return replace(update, branches=fresh.branches, tags=fresh.tags)


def describe(
    store: Store,
    mirror: Mirror,
    default_branch: str | None,
    bare_branches: Mapping[str, BareBranch],
    bare_tags: Mapping[str, BareTag],
    known: Iterable[Branch | Tag] = (),
) -> Update:
    """The rows for refs whose objects are present. It writes nothing, and records no change."""
    heads = {name: each.commit_id for name, each in bare_branches.items()}
    refs = {HEADS + name: tip for name, tip in heads.items()}
    comparison = _compare(store, mirror, Served({}, {}, set(), {}, {}), refs, default_branch, set())
    with open_repository(store.repository(mirror.id)) as repository:
        describer = Describer(repository, known)
        describer.read_tips(heads, default_branch)
        marked = {name for name, each in bare_branches.items() if each.has_earlier_tips}
        branch_rows = describer.branches(heads, comparison, marked)
        tag_rows = {
            name: describer.tag(name, tag.object_id, tag.moved_at)._replace(drift=tag.drift)
            for name, tag in bare_tags.items()
        }
    return Update(default_branch, branch_rows, tag_rows, [], SyncSummary(0))


def write_rows(connection: Connection, mirror: Mirror, served: Served, update: Update) -> None:
    branches.replace(connection, mirror.id, *_differences(served.branches, update.branches))
    tags.replace(connection, mirror.id, *_differences(served.tags, update.tags))
    has_news = update.summary != SyncSummary(update.summary.at)
    if has_news:
        history.record(connection, mirror.id, update.summary, update.changes)
    default = update.branches.get(update.default_branch or "")
    mirrors.set_index(
        connection,
        mirror.id,
        default_branch=default.name if default else None,
        default_commit_count=default.shared if default else 0,
        branch_count=len(update.branches),
        tag_count=len(update.tags),
    )


def _differences(old: Mapping[str, Row], new: Mapping[str, Row]) -> tuple[list[str], list[Row]]:
    outdated = [name for name, row in old.items() if new.get(name) != row]
    return outdated, [row for name, row in new.items() if old.get(name) != row]
