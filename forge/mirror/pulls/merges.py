"""Follows the merges of imported pull requests through git, when no API reports them any more."""

from dataclasses import replace
from pathlib import Path

from forge.db import branches
from forge.db.pulls import imports as pull_imports
from forge.db.pulls import queries as pulls
from forge.db.pulls import states as pull_states
from forge.db.rows import batches
from forge.git import walks
from forge.git.landings import Landing, find_landings
from forge.git.process import Limits
from forge.git.repository import Repository, open_repository
from forge.records.mirrors import Mirror
from forge.records.pulls import Details, Head, State
from forge.store.folder import Store


def follow_merges(store: Store, mirror: Mirror) -> None:
    """Marks as merged each open pull request whose head its target branch has gained."""
    path, limits = store.repository(mirror.id), Limits(store.settings.sync_timeout)
    merged = []
    for tip, waiting in _open_by_target(store, mirror.id).items():
        landings = find_landings(path, tip, {head.commit_id for _, head in waiting}, limits)
        with open_repository(path) as repository:
            for details, head in waiting:
                landing = landings.get(head.commit_id)
                if landing and _is_proven(details, head, landing, repository, path, limits):
                    at = repository.commit(landing.by).committed_at
                    merged.append(_as_merged(details, landing.by, at))
    if merged:
        with store.db.writing() as connection:
            for details in merged:
                pull_imports.store_amended(connection, mirror.id, details, None)
            # An API that answers again has the last word.
            pull_imports.mark_unread(connection, mirror.id, [each.number for each in merged])
            pull_states.recount(connection, mirror.id)


def _open_by_target(store: Store, mirror_id: int) -> dict[str, list[tuple[Details, Head]]]:
    """By the tip of their target branch, if the mirror has that branch."""
    found: dict[str, list[tuple[Details, Head]]] = {}
    with store.db.reading() as connection:
        for numbers in batches(pull_imports.open_with_heads(connection, mirror_id)):
            rows = pulls.by_number(connection, mirror_id, numbers)
            described = pulls.details_of(connection, mirror_id, numbers).values()
            names = list({each.target_branch for each in described})
            targets = branches.by_name(connection, mirror_id, names)
            for details in described:
                target, head = targets.get(details.target_branch), rows[details.number].head
                if target and head:
                    found.setdefault(target.commit.id, []).append((details, head))
    return found


def _is_proven(
    details: Details,
    head: Head,
    landing: Landing,
    repository: Repository,
    path: Path,
    limits: Limits,
) -> bool:
    """One of the target's own commits counts only if it was once seen outside that branch."""
    base = details.base_id
    has_base = bool(base) and repository.is_commit(base)
    if has_base and walks.is_ancestor(path, head.commit_id, base, limits):
        return False
    return bool(landing.after) or head.is_merged or (has_base and head.commit_id == details.head_id)


def _as_merged(details: Details, merge_id: str, at: int) -> Details:
    return replace(
        details,
        state=State.MERGED,
        is_draft=False,
        merge_id=merge_id,
        ended_at=max(at, details.updated_at),  # a fast-forward leaves only the head's own date
        ended_by=None,
        is_merge_from_git=True,
    )
