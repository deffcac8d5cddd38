"""The step of a sync that updates pull requests' heads. It runs after branches and tags."""

from collections.abc import Iterable, Mapping

from forge.base.errors import Cause, SyncError
from forge.db import branches, mirrors
from forge.db.pulls import heads as pull_heads
from forge.db.pulls import states as pull_states
from forge.git import ref_files, walks
from forge.git.landings import Landing, find_landings
from forge.git.maintenance import extend_commit_graph
from forge.git.process import Limits
from forge.git.remote import Remote
from forge.git.repository import Repository, open_repository
from forge.mirror import refset
from forge.mirror.fetching import Fetcher
from forge.mirror.pulls.merges import follow_merges
from forge.records.mirrors import Mirror
from forge.records.pulls import GITHUB_REFS, GITLAB_REFS, PULL_REF, Head, HostKind, Rewrite
from forge.store.folder import Store
from forge.upstreams.api import find_api

MOST_SOUGHT = 500
MOST_RETRIED_FETCHES = 20
MOST_REWRITES_NOTED = 100


def is_seeking(store: Store, mirror: Mirror) -> bool:
    with store.db.reading() as connection:
        return mirror.options.pulls and bool(pull_heads.sought(connection, mirror.id, 1))


def follow_heads(
    store: Store,
    mirror: Mirror,
    remote: Remote,
    listed: Mapping[str, str],
    default_branch: str | None,
    now: int,
) -> None:
    """Writes the refs before the rows, as for branches, so that it is safe to kill at any step."""
    path, limits = store.repository(mirror.id), Limits(store.settings.sync_timeout)
    with store.db.reading() as connection:
        old = pull_heads.every(connection, mirror.id)
        sought = pull_heads.sought(connection, mirror.id, MOST_SOUGHT)
        default = branches.by_name(connection, mirror.id, [default_branch or ""])
        earlier_tip = pull_states.compared_with(connection, mirror.id)
    tip = next((branch.commit.id for branch in default.values()), None)
    prefix, current = _numbered(listed, mirror)
    sought = {number: commit_id for number, commit_id in sought.items() if number not in current}
    on_disk = ref_files.read_refs(path)
    fetcher = Fetcher(path, remote, MOST_RETRIED_FETCHES, _may_be_one_heads_fault)
    present = set(on_disk.values())
    failure = fetcher.bring(set(current.values()) - present)
    fetcher.bring(set(sought.values()) - present - fetcher.fetched)
    present |= fetcher.fetched

    with open_repository(path) as repository:
        heads = {n: head._replace(is_dropped=n not in current) for n, head in old.items()}
        for number, commit_id in (sought | current).items():
            if commit_id in present and _is_usable(repository, commit_id, old.get(number)):
                head = Head(f"{prefix}{number}/head", commit_id, number not in current)
                heads[number] = _succeeding(store, mirror, old.get(number), head, now)
        extend_commit_graph(path, {h.commit_id for h in heads.values()} & fetcher.fetched, limits)
        if tip != earlier_tip or heads != old:
            wanted = {each for h in heads.values() for each in (h.commit_id, h.landed_by) if each}
            landings = find_landings(path, tip, wanted, limits) if tip else {}
            heads = {n: _landed(h, old.get(n), landings, earlier_tip) for n, h in heads.items()}
        changed = {
            number: (head, repository.commit(head.commit_id))
            for number, head in heads.items()
            if head != old.get(number) and head.commit_id in present
        }
    # Not judged by the rows: if the repository was lost, refs are missing but no row changes.
    if any(h.commit_id in present and on_disk.get(h.ref) != h.commit_id for h in heads.values()):
        _publish(store, mirror, old, heads, default_branch)

    known = present | fetcher.refused
    settled = [number for number, commit_id in sought.items() if commit_id in known]
    with store.db.writing() as connection:
        pull_heads.write(connection, mirror.id, changed)
        pull_heads.stop_seeking(connection, mirror.id, [*settled, *changed.keys() & sought])
        pull_states.record_heads(connection, mirror.id, tip)
        if changed:
            pull_states.recount(connection, mirror.id)
        if current and not mirror.host_kind:
            kind = HostKind.GITLAB if prefix == GITLAB_REFS else HostKind.GITHUB
            mirrors.set_host(connection, mirror.id, kind, None)
    if not find_api(mirror.options, mirror.name):
        follow_merges(store, mirror)
    if failure:
        raise failure


def pull_numbers(refs: Iterable[str]) -> dict[str, int]:
    """The number of each ref that is a pull request's head."""
    return {match[0]: int(match[1]) for match in map(PULL_REF.fullmatch, refs) if match}


def _publish(
    store: Store,
    mirror: Mirror,
    old: Mapping[int, Head],
    heads: Mapping[int, Head],
    default_branch: str | None,
) -> None:
    served = refset.read_served(store, mirror.id)
    refs = served.refs | {head.ref: head.commit_id for head in heads.values()}
    moves = _fast_forwards(old, heads)
    refset.publish(store, mirror.id, served, refs, default_branch, fast_forwards=moves)


def _numbered(listed: Mapping[str, str], mirror: Mirror) -> tuple[str, dict[int, str]]:
    """The prefix of the upstream's pull refs, and each number's head.

    A project that moved from GitHub to GitLab has both kinds of ref, and GitLab's are the current
    ones.
    """
    numbers = pull_numbers(listed)
    if numbers:
        is_gitlab = any(ref.startswith(GITLAB_REFS) for ref in numbers)
    else:
        is_gitlab = mirror.host_kind is HostKind.GITLAB
    prefix = GITLAB_REFS if is_gitlab else GITHUB_REFS
    return prefix, {n: listed[ref] for ref, n in numbers.items() if ref.startswith(prefix)}


def _is_usable(repository: Repository, commit_id: str, old: Head | None) -> bool:
    return bool(old and old.commit_id == commit_id) or repository.is_commit(commit_id)


def _may_be_one_heads_fault(error: SyncError) -> bool:
    """Anyone can open a pull request, so one head that fails to fetch must not hold up the rest."""
    return error.cause in (Cause.OTHER, Cause.UNREACHABLE)


def _succeeding(store: Store, mirror: Mirror, old: Head | None, new: Head, now: int) -> Head:
    if old is None:
        return new
    if old.commit_id == new.commit_id:
        return old._replace(ref=new.ref, is_dropped=new.is_dropped)
    path, limits = store.repository(mirror.id), Limits(store.settings.sync_timeout)
    rewrites = old.rewrites
    if not walks.is_ancestor(path, old.commit_id, new.commit_id, limits):
        rewrites = (*rewrites, Rewrite(old.commit_id, new.commit_id, now))[-MOST_REWRITES_NOTED:]
    return new._replace(rewrites=rewrites)


def _landed(
    head: Head, old: Head | None, landings: Mapping[str, Landing], earlier_tip: str | None
) -> Head:
    if head.landed_by in landings:
        return head  # keep the first answer: later merges can change first-parent history
    by, after = landings.get(head.commit_id, (None, None))
    if by and not after and old and old.commit_id == head.commit_id:
        # A fast-forward has no merge commit to show where the pull request began, so use the tip
        # that the default branch had at an earlier sync, before it gained the head.
        after = old.landed_after if old.landed_by else earlier_tip
    return head._replace(landed_by=by, landed_after=after)


def _fast_forwards(old: Mapping[int, Head], new: Mapping[int, Head]) -> set[tuple[str, str]]:
    return {
        (head.commit_id, new[number].commit_id)
        for number, head in old.items()
        if head.rewrites[-1:] == new[number].rewrites[-1:]
    }
