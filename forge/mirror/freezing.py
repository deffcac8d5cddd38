"""`--freeze-tags`: a tag stays as first seen, and what the upstream does to it is only recorded."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace

from forge.base.text import printable
from forge.db import history
from forge.git.repository import open_repository
from forge.mirror import selection
from forge.mirror.index import Update
from forge.mirror.refset import Served
from forge.mirror.rows import Describer
from forge.records.mirrors import MirrorOptions
from forge.records.refs import TAGS, Action, Drift, Tag
from forge.store.folder import Store

Refs = Mapping[str, str]


@dataclass(frozen=True)
class FrozenTags:
    """The tags that one sync must leave alone. With the option off there are none."""

    tags: dict[str, Tag]  # by full name

    @classmethod
    def among(cls, served: Served, options: MirrorOptions) -> "FrozenTags":
        """The filter on tags still applies, which lets an operator drop a single frozen tag."""
        tags = served.tags.values() if options.freeze_tags else ()
        return cls({TAGS + t.name: t for t in tags if selection.passes(t.name, options.tags)})

    def deletable(self, served: Refs, upstream: Refs) -> dict[str, str]:
        """The served refs, without the frozen tags that stay although the upstream lacks them."""
        return {ref: tip for ref, tip in served.items() if ref in upstream or ref not in self.tags}

    def as_last_seen(self, served: Refs) -> dict[str, str]:
        """The served refs as the upstream had them at the last sync."""
        seen = {**served, **{ref: tag.upstream_target for ref, tag in self.tags.items()}}
        return {ref: tip for ref, tip in seen.items() if tip}

    def to_fetch(self, upstream: Refs) -> dict[str, str]:
        """A moved tag's new target is fetched once only, so that it can expire or be forgotten."""
        drifts = {(ref, tag.drift.target) for ref, tag in self.tags.items() if tag.drift}
        return {ref: tip for ref, tip in upstream.items() if (ref, tip) not in drifts}

    def to_serve(self, upstream: Refs) -> dict[str, str]:
        blocked = self._blocked(upstream)
        followed = {ref: tip for ref, tip in upstream.items() if ref not in blocked}
        return followed | {ref: tag.object_id for ref, tag in self.tags.items()}

    def _blocked(self, upstream: Refs) -> set[str]:
        """Git cannot have both `v1` and `v1/x`, so such a new tag gives way to the frozen one."""
        deleted = self.tags.keys() - upstream.keys()
        if not deleted:
            return set()
        folders = {folder for ref in deleted for folder in _folders_of(ref)}
        new = upstream.keys() - self.tags.keys()
        return {ref for ref in new if ref in folders or not deleted.isdisjoint(_folders_of(ref))}

    def warning(self, upstream: Refs) -> str | None:
        if not (blocked := self._blocked(upstream)):
            return None
        more = f" and {len(blocked) - 1:,} more" if len(blocked) > 1 else ""
        return printable(
            f"not mirrored, because a frozen tag's name is in the way: {min(blocked)}{more}"
        )

    def _news(self, upstream: Refs) -> dict[str, str | None]:
        """The tags that the upstream has changed since the last sync, with None if deleted."""
        now = {ref: upstream.get(ref) for ref in self.tags}
        return {ref: tip for ref, tip in now.items() if tip != self.tags[ref].upstream_target}

    def keep_new_targets(
        self, store: Store, mirror_id: int, served: Served, upstream: Refs, now: int
    ) -> Served:
        """Call this before the refs are written, which gives each kept tip its hidden ref."""
        news = self._news(upstream).items()
        tips = {tip for ref, tip in news if tip and tip != self.tags[ref].object_id}
        if tips:
            with store.db.writing() as connection:
                history.keep(connection, mirror_id, tips, now)
        return replace(served, kept=served.kept | tips)

    def noted_in(self, store: Store, mirror_id: int, update: Update, upstream: Refs) -> Update:
        """The update, with what the upstream has done to the tags in their rows and the history."""
        rows = {
            name: tag._replace(drift=None) if tag.drift and TAGS + name not in self.tags else tag
            for name, tag in update.tags.items()
        }
        now, changes = update.summary.at, []
        with open_repository(store.repository(mirror_id)) as repository:
            describer = Describer(repository, self.tags.values())
            for ref, new in self._news(upstream).items():
                tag = self.tags[ref]
                drift = None if new == tag.object_id else Drift(new, now)
                rows[tag.name] = tag._replace(drift=drift)
                change = describer.change(ref, tag.upstream_target, new, now)
                changes.append(change._replace(frozen=True))
        counts, summary = Counter(change.action for change in changes), update.summary
        summary = summary._replace(
            created=summary.created + counts[Action.CREATED],
            rewritten=summary.rewritten + counts[Action.REWRITTEN],
            deleted=summary.deleted + counts[Action.DELETED],
        )
        return replace(update, tags=rows, changes=update.changes + changes, summary=summary)


def _folders_of(ref: str) -> list[str]:
    parts = ref.split("/")
    return ["/".join(parts[:length]) for length in range(1, len(parts))]
