"""Gives the mirrors of forge.toml their declared names and aliases."""

from collections.abc import Collection
from dataclasses import dataclass

from forge.base.errors import InvalidInputError
from forge.base.text import fold
from forge.db import aliases as alias_rows
from forge.db import mirrors, other_places
from forge.db.engine import Connection
from forge.mirror import aliases
from forge.mirror.declared_tables import blaming
from forge.mirror.names import TakenNames
from forge.mirror.registry import Choices
from forge.records.mirrors import Mirror
from forge.store.folder import Store
from forge.upstreams.address import Upstream


@dataclass(frozen=True)
class Declaration:
    name: str
    is_named: bool  # or else `name` is the upstream's path
    upstream: Upstream
    choices: Choices
    where: str

    @property
    def names(self) -> tuple[str, ...]:
        return self.name, *self.choices.aliases


@dataclass(frozen=True)
class _AliasChange:
    where: str
    mirror_id: int
    dropped: set[str]
    added: set[str]


class DeclaredNames:
    """Pairs each declaration with its mirror, and refuses the file if any names would collide."""

    def __init__(self, store: Store, declarations: Collection[Declaration]) -> None:
        self._store = store
        self.existing: list[tuple[Declaration, Mirror]] = []
        self.new: list[Declaration] = []
        if not declarations:  # or every idle `sync --due` would read all mirrors
            return
        with store.db.reading() as connection:
            self._mirrors = {fold(mirror.name): mirror for mirror in mirrors.every(connection)}
            self._typed = {
                mirror_id: {alias.name for alias in found if not alias.is_learned}
                for mirror_id, found in alias_rows.by_mirror(connection).items()
            }
            for each in declarations:
                if mirror := self._mirror_of(connection, each):
                    self.existing.append((each, mirror))
                else:
                    self.new.append(each)
        self._refuse_collisions()

    def _mirror_of(self, connection: Connection, declaration: Declaration) -> Mirror | None:
        """An alias that is an existing mirror's name renames it, if the upstream is the same."""
        if mirror := self._mirrors.get(fold(declaration.name)):
            return mirror
        address = declaration.upstream.address
        for mirror in filter(None, (self._mirrors.get(fold(name)) for name in declaration.names)):
            is_same = address.place == mirror.options.upstream.place
            if is_same or address.key in other_places.of(connection, mirror.id):
                return mirror
            raise InvalidInputError(
                f"{declaration.where}: there is already a mirror named '{mirror.name}', with "
                "another upstream; to rename it, change the name first and the upstream afterwards"
            )
        return None

    def _refuse_collisions(self) -> None:
        """Judges the names as they will be, so that an alias may pass to another mirror."""
        declared = {mirror.id: set(map(fold, each.names)) for each, mirror in self.existing}
        staying = {
            alias: mirror.name
            for mirror in self._mirrors.values()
            for alias in self._typed.get(mirror.id, ())
            if mirror.id not in declared or fold(alias) in declared[mirror.id]
        }
        taken = TakenNames((mirror.name for mirror in self._mirrors.values()), staying)
        for each, mirror in self.existing:
            _take_names(taken, each, held=[mirror.name, *self._typed.get(mirror.id, ())])
        for each in self.new:
            _take_names(taken, each, held=[])

    def apply(self) -> bool:
        """Returns False if a rename must wait for work on its mirror. Till then it is an alias."""
        self._set_aliases()
        renamed = [
            aliases.rename_if_idle(self._store, mirror.id, each.name)
            for each, mirror in self.existing
            if each.name != mirror.name and (each.is_named or fold(each.name) != fold(mirror.name))
        ]
        return all(renamed)

    def _set_aliases(self) -> None:
        changes = []
        for each, mirror in self.existing:
            wanted = {name for name in each.names if fold(name) != fold(mirror.name)}
            held = self._typed.get(mirror.id, set())
            if wanted != held:
                changes.append(_AliasChange(each.where, mirror.id, held - wanted, wanted - held))
        if not changes:
            return
        aliases.make_way_for(self._store, (name for change in changes for name in change.added))
        with self._store.db.writing() as connection:
            for change in changes:  # first, so that an alias may pass to another mirror
                alias_rows.remove(connection, change.mirror_id, change.dropped)
            for change in changes:
                with blaming(change.where):
                    aliases.add(connection, change.mirror_id, change.added)


def _take_names(taken: TakenNames, declaration: Declaration, held: list[str]) -> None:
    """Those that its mirror does not hold already."""
    own = set(map(fold, held))
    with blaming(declaration.where):
        for name in declaration.names:
            if fold(name) not in own:
                taken.take(name, alias_of=None if name == declaration.name else declaration.name)
