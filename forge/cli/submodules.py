"""What the commands say about submodules."""

import time
from collections.abc import Iterable, Iterator

from forge.base.text import printable
from forge.cli.terminal import Terminal, counted, describe_size
from forge.db import branches, mirrors
from forge.db.engine import Connection
from forge.db.submodules import queries as submodules
from forge.db.submodules import states as submodule_states
from forge.mirror.submodules import timetable
from forge.records.mirrors import Mirror
from forge.records.refs import Omission
from forge.records.submodule_links import Followed
from forge.records.submodules import MAX_DEPTH, Gap, GapReason
from forge.store.folder import Store

_MOST_GAPS_TOLD = 20  # by `forge add` and `forge sync`
_EXPLANATIONS = {
    GapReason.BAD_ADDRESS: "it has no address that is safe to fetch",
    GapReason.OTHER_HOST: "it is on another host than the upstream",
    GapReason.FOLDER: "the upstream is a folder, so nothing is fetched unasked",
    GapReason.UNAVAILABLE: "its host refuses it, or has no such repository",
    GapReason.UNREACHABLE: "its host cannot be reached",
    GapReason.NO_COMMIT: "its upstream lacks the commit {commit}",
    GapReason.FORGOTTEN: "`forge forget` has destroyed its commit {commit}",
    GapReason.REMOVED: "`forge remove` has deleted its mirror",
    GapReason.UNEXPORTED: "no export has brought its commit {commit}",
    GapReason.UNREADABLE: "this file is malformed, or too large",
    GapReason.TOO_DEEP: f"submodules are nested more than {MAX_DEPTH} deep",
    GapReason.TOO_MANY: "the mirror has too many submodules",
    GapReason.FAILED: "it could not be fetched",
}


def describe_gap(gap: Gap) -> str:
    address = f" ({gap.address})" if gap.address else ""
    why = _EXPLANATIONS[gap.reason].format(commit=gap.commit_id)
    detail = f" [{gap.detail}]" if gap.detail else ""
    cure = f"; to mend it, run: {gap.cure}" if gap.cure else ""
    return f"submodule {gap.path}{address} is missing: {why}{detail}{cure}"


def tell(name: str, followed: Followed, terminal: Terminal) -> None:
    for mirror in followed.added:
        privacy = ", private" if mirror.options.private else ""
        source = f"{mirror.options.upstream}: {describe_size(mirror)}{privacy}"
        terminal.news(f"{name}: added the submodule {mirror.name} from {source}")
    new = set(followed.new_gaps)
    gaps = sorted(followed.gaps, key=lambda gap: gap not in new)
    for gap in gaps[:_MOST_GAPS_TOLD]:
        say = terminal.error if gap in new else terminal.news
        say(f"{name}: {describe_gap(gap)}")
    if rest := gaps[_MOST_GAPS_TOLD:]:
        terminal.news(f"{name}: `forge list` names {counted(len(rest), 'more missing submodule')}")
    if followed.error:
        terminal.error(f"{name}: submodules: {followed.error}")


def standing(store: Store, parent: Mirror) -> Followed:
    """For when there was nothing to do, or another process did it."""
    with store.db.reading() as connection:
        return Followed([], submodules.gaps_for_operator(connection, parent.id), [], None)


def parents_among(store: Store, chosen: list[Mirror]) -> list[Mirror]:
    """The chosen that have `--submodules`, and the due parents whose gaps they may close."""
    with store.db.reading() as connection:
        due = set(submodule_states.due(connection, int(time.time())))
        others = timetable.possible_parents(connection, chosen) if due else []
    return [m for m in chosen if m.options.submodules] + [m for m in others if m.name in due]


def names_with_lfs(store: Store, parents: Iterable[Mirror]) -> set[str]:
    """Of the parents that have that option, and of their submodules that have it."""
    with store.db.reading() as connection:
        return {
            mirror.name
            for parent in parents
            if parent.options.lfs
            for mirror in (parent, *submodules.holders_of(connection, parent.id))
            if mirror.options.lfs
        }


def due_with_pins(store: Store) -> list[Mirror]:
    with store.db.reading() as connection:
        names = submodule_states.due(connection, int(time.time()))
        due = [mirrors.find(connection, name) for name in names]
    return [mirror for mirror in due if mirror and mirror.has_pins]


def hints(store: Store, mirror: Mirror) -> Iterator[str]:
    """For a new mirror: what its default branch needs that its options leave out."""
    with store.db.reading() as connection:
        name, omits = mirror.name, _omissions(connection, mirror)
    if Omission.SUBMODULES in omits and not mirror.options.submodules:
        yield f"{name} has submodules. To mirror them too: forge edit {name} --submodules"
    if Omission.LFS in omits and not mirror.options.lfs:
        yield f"{name} has Git LFS files. To mirror them too: forge edit {name} --lfs"


def _omissions(connection: Connection, mirror: Mirror) -> Omission:
    """Of its default branch."""
    name = mirror.default_branch or ""
    branch = branches.by_name(connection, mirror.id, [name]).get(name)
    return Omission(branch.commit.omits if branch else 0)


def _lacks_lfs_content(connection: Connection, mirror: Mirror) -> bool:
    return not mirror.options.lfs and Omission.LFS in _omissions(connection, mirror)


def removal_notes(store: Store, mirror: Mirror) -> list[str]:
    with store.db.reading() as connection:
        parents = submodules.parents_of(connection, mirror.id)
        added = submodule_states.added(connection)
        staying = [m for m in submodules.holders_of(connection, mirror.id) if m.id in added]
    notes = [
        f"{parent.name} needs it as a submodule, and lacks it until you add it again."
        for parent in parents
    ]
    names = ", ".join(each.name for each in staying)
    return notes + ([f"The mirrors of its submodules stay: {names}"] if staying else [])


class Listing:
    """For `forge list`."""

    def __init__(self, store: Store, listed: list[Mirror]) -> None:
        parents = [mirror for mirror in listed if mirror.options.submodules]
        self._parents_of: dict[int, list[str]] = {}
        self._hidden: dict[int, list[str]] = {}  # a public parent's private submodules
        self._without_lfs: dict[int, list[str]] = {}
        with store.db.reading() as connection:
            self._added = submodule_states.added(connection)
            self._gaps = {m.id: submodules.gaps_for_operator(connection, m.id) for m in parents}
            self._errors = {m.id: submodule_states.error(connection, m.id) for m in parents}
            for parent in parents:
                for holder in submodules.holders_of(connection, parent.id):
                    self._parents_of.setdefault(holder.id, []).append(parent.name)
                    if holder.options.private and not parent.options.private:
                        self._hidden.setdefault(parent.id, []).append(holder.name)
                    if parent.options.lfs and _lacks_lfs_content(connection, holder):
                        self._without_lfs.setdefault(parent.id, []).append(holder.name)

    def notes(self, mirror: Mirror) -> list[str]:
        notes = [describe_gap(gap) for gap in self._gaps.get(mirror.id, ())]
        if error := self._errors.get(mirror.id):
            notes.append(f"submodules: {error}")
        if hidden := self._hidden.get(mirror.id):
            notes.append(f"visitors need a token for these submodules: {', '.join(hidden)}")
        for name in self._without_lfs.get(mirror.id, ()):
            cure = f"forge edit {name} --lfs"
            notes.append(f"the submodule {name} has only Git LFS pointers; to mend it, run: {cure}")
        if mirror.id in self._added and mirror.id not in self._parents_of:
            notes.append("added for a submodule, which no mirror needs now")
        return notes

    def fields(self, mirror: Mirror) -> dict[str, object]:
        gaps = self._gaps.get(mirror.id, ())
        return {
            "submodule_gaps": [gap._asdict() | {"path": printable(gap.path)} for gap in gaps],
            "submodule_error": self._errors.get(mirror.id),
            "submodule_of": self._parents_of.get(mirror.id, []),
            "added_for_submodule": mirror.id in self._added,
        }
