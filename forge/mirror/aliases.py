"""A mirror's other names, and renaming. Names and aliases share one namespace."""

import time
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress

from forge.base.errors import InvalidInputError, NotFoundError
from forge.base.locks import locked_if_free, locked_if_unshared
from forge.base.text import fold, printable
from forge.db import aliases, mirror_names, mirrors
from forge.db.aliases import Alias
from forge.db.engine import Connection
from forge.mirror.names import TakenNames, clean_name
from forge.records.mirrors import Mirror
from forge.store.folder import Store

_RETRY_SECONDS = 0.1


def refuse_if_taken(connection: Connection, name: str) -> None:
    """Call this in the transaction that takes the name. Writers take turns, so it stays free."""
    names = mirror_names.names_above_or_below(connection, name)
    TakenNames(names, aliases.above_or_below(connection, name)).take(name)


def add(connection: Connection, mirror_id: int, names: Iterable[str]) -> None:
    """An alias that the mirror already has takes the new spelling, and counts as typed."""
    own_name = _current_name(connection, mirror_id)
    for name in names:
        if fold(name) != fold(own_name):
            aliases.remove(connection, mirror_id, [name])
            refuse_if_taken(connection, name)
            aliases.add(connection, [Alias(name, mirror_id)])


def learn_if_free(connection: Connection, mirror_id: int, path: str) -> None:
    """Makes an upstream's path a learned alias, unless it is taken or cannot be a name."""
    with suppress(InvalidInputError):
        name = clean_name(path)
        refuse_if_taken(connection, name)
        aliases.add(connection, [Alias(name, mirror_id, is_learned=True)])


def make_way_for(store: Store, names: Iterable[str]) -> None:
    """Drops the learned aliases that collide, so that no upstream can make forge.toml invalid."""
    for name in names:
        with store.db.reading() as connection:
            near = aliases.learned_above_or_below(connection, name)
        for alias in near:
            try:
                TakenNames([alias.name]).take(name)
            except InvalidInputError:
                with store.db.writing() as connection:
                    aliases.remove(connection, alias.mirror_id, [alias.name])


def to_drop(store: Store, mirror: Mirror, typed: Collection[str], new_name: str) -> set[str]:
    """The folded aliases that `--no-alias` means. An empty value stands for all present ones."""
    with store.db.reading() as connection:
        present = {fold(alias.name) for alias in aliases.of(connection, mirror.id)}
    for name in filter(None, typed):
        if fold(name) == fold(new_name):
            raise InvalidInputError(f"'{new_name}' is the mirror's name; --name changes that")
        if fold(name) not in {*present, fold(mirror.name)}:
            raise InvalidInputError(f"'{printable(name)[:80]}' is not an alias of {mirror.name}")
    named = {fold(name) for name in typed if name}
    return named | present if "" in typed else named


def _current_name(connection: Connection, mirror_id: int) -> str:
    if not (names := mirrors.names(connection, mirror_id)):
        raise NotFoundError("mirror", f"number {mirror_id}")
    return names[0]


def rename_if_idle(store: Store, mirror_id: int, new_name: str) -> bool:
    """Gives the mirror a new name, and keeps the old one as an alias.

    Locks and jobs go by name, so it does nothing and returns False while any work on the mirror
    runs. A job that is queued under the old name finds nothing to do, and is queued anew.
    """
    with store.db.reading() as connection:
        old_name = _current_name(connection, mirror_id)
    with locked_if_unshared(store.name_lock(old_name)) as has_no_job:
        if not has_no_job:
            return False
        with locked_if_free(store.lock(old_name)) as is_idle:
            if not is_idle:
                return False
            with store.db.writing() as connection:
                return _swap_names(connection, mirror_id, old_name, new_name)


def _swap_names(connection: Connection, mirror_id: int, old_name: str, new_name: str) -> bool:
    if _current_name(connection, mirror_id) != old_name:  # another rename was quicker
        return False
    if fold(old_name) != fold(new_name):
        aliases.remove(connection, mirror_id, [new_name])
        refuse_if_taken(connection, new_name)
        aliases.add(connection, [Alias(old_name, mirror_id)])
    mirror_names.set_name(connection, mirror_id, new_name)
    return True


def rename(store: Store, mirror_id: int, new_name: str, on_wait: Callable[[], None]) -> None:
    """Polls, because waiting for one lock while holding the other would hold up the work."""
    if not rename_if_idle(store, mirror_id, new_name):
        on_wait()
        while not rename_if_idle(store, mirror_id, new_name):
            time.sleep(_RETRY_SECONDS)
