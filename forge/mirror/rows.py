"""Describes refs as the rows that pages show."""

from collections.abc import Container, Iterable, Mapping

from forge.git.ancestry import Comparison
from forge.git.omissions import OmissionFinder
from forge.git.repository import Repository, shorten
from forge.records.refs import TAGS, Action, Branch, Commit, RefChange, Tag


class Describer:
    """Reads only the commits that earlier rows do not describe already."""

    def __init__(self, repository: Repository, known: Iterable[Branch | Tag]) -> None:
        self._repository = repository
        self._omissions = OmissionFinder(repository)
        self._commits = {row.commit.id: row.commit for row in known if row.commit}

    def _commit(self, commit_id: str) -> Commit:
        if commit_id not in self._commits:
            self._commits[commit_id] = self._omissions.noted_on(self._repository.commit(commit_id))
        return self._commits[commit_id]

    def commit_behind(self, object_id: str) -> Commit | None:
        if object_id in self._commits:
            return self._commits[object_id]
        target = self._repository.peel(object_id)
        return self._commit(target) if self._repository.is_commit(target) else None

    def change(self, ref: str, old: str | None, new: str | None, now: int) -> RefChange:
        """A ref that was created, rewritten or deleted."""
        commit = self.commit_behind(old or new or "")
        tagged = self.commit_behind(new) if new and ref.startswith(TAGS) else None
        action, new_commit_id = Action.between(old, new), tagged.id if tagged else None
        return RefChange(ref, action, old, new, commit, now, new_commit_id=new_commit_id)

    def read_tips(self, heads: Mapping[str, str], default: str | None) -> None:
        # The default branch first, while the search for omissions is still thorough.
        for name in sorted(heads, key=lambda name: name != default):
            self._commit(heads[name])

    def branches(
        self, heads: Mapping[str, str], comparison: Comparison, with_earlier_tips: Container[str]
    ) -> dict[str, Branch]:
        return {
            name: Branch(
                name, self._commit(tip), *comparison.counts[tip], name in with_earlier_tips
            )
            for name, tip in heads.items()
        }

    def tag(self, name: str, object_id: str, moved_at: int | None) -> Tag:
        commit = self.commit_behind(object_id)
        message, tagged_at = self._repository.annotation(object_id)
        updated_at = tagged_at or (commit.committed_at if commit else 0)
        return Tag(name, object_id, commit, shorten(message), updated_at, moved_at)
