"""Reads and applies the `[[mirrors]]` of forge.toml."""

from pathlib import Path
from typing import Any

from forge.base.errors import InvalidInputError
from forge.base.locks import locked, locked_if_free
from forge.base.text import fold
from forge.config import values
from forge.config.credentials import read_credentials
from forge.db import mirrors
from forge.db.submodules import states as submodule_states
from forge.mirror import aliases, editing, logins, registry
from forge.mirror.declared_names import Declaration, DeclaredNames
from forge.mirror.declared_tables import Parsers, blaming, read_tables
from forge.mirror.demand.takeover import take_over
from forge.mirror.names import clean_name
from forge.mirror.owners.declared import apply_owners, read_owners
from forge.mirror.registry import Choices
from forge.records.mirrors import Mirror
from forge.store.folder import Store
from forge.upstreams.address import parse_upstream
from forge.upstreams.api import clean_api_kind, clean_api_url
from forge.upstreams.lfs.servers import clean_lfs_url

_PARSERS: Parsers = {
    "upstream": values.text,
    "name": values.text,
    "aliases": values.patterns,
    "alias": values.patterns,
    "description": values.text,
    "interval": values.duration,
    "branches": values.patterns,
    "tags": values.patterns,
    "credential": values.text,
    "private": values.switch,
    "pulls": values.switch,
    "api": clean_api_kind,
    "api_url": clean_api_url,
    "api_credential": values.text,
    "freeze_tags": values.switch,
    "releases": values.switch,
    "assets": values.patterns,
    "submodules": values.switch,
    "lfs": values.switch,
    "lfs_url": clean_lfs_url,
}

Stamp = tuple[int, ...]


def read_declarations(config_file: Path) -> dict[str, Declaration]:
    """By folded name and alias. One mistake refuses the whole file, so none is half applied."""
    read_credentials(config_file)  # refuses a mistake in one that no table names, too
    declared: dict[str, Declaration] = {}
    for where, given in read_tables(config_file, "mirror", _PARSERS, required="upstream"):
        declaration = _declaration(given, where, config_file.parent)
        for name in declaration.names:
            if declared.setdefault(fold(name), declaration) is not declaration:
                raise InvalidInputError(f"{where}: the name '{name}' is used twice")
    return declared


def _declaration(given: dict[str, Any], where: str, folder: Path) -> Declaration:
    with blaming(where):
        upstream = parse_upstream(given.pop("upstream"), folder)
        is_named = "name" in given
        name = clean_name(given.pop("name")) if is_named else registry.default_name(upstream)
        typed = [*given.pop("alias", ()), *given.pop("aliases", ())]
        others = {fold(alias): alias for alias in map(clean_name, typed)}
        others.pop(fold(name), None)
        choices = Choices(**given, aliases=tuple(others.values()))
        choices.for_new_mirror(upstream)  # refuses options that conflict
    return Declaration(name, is_named, upstream, choices, where)


def stamp_of(config_file: Path) -> Stamp:
    """Changes whenever the file does, even if it is replaced by one with the same date."""
    try:
        status = config_file.stat()
    except FileNotFoundError:
        return ()
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def apply_declarations(store: Store) -> bool:
    """Updates and registers the declared mirrors. One dropped from the file is left as it is.

    It waits for no sync. It returns False if another process was busy with a mirror that is to
    be added or renamed.
    """
    config_file = store.settings.config_file
    while True:
        # Locked, so that a process which read an older file cannot undo what a newer one says.
        with locked(store.settings.data_dir / "locks" / "declarations"):
            stamp = stamp_of(config_file)
            by_name = {each.name: each for each in read_declarations(config_file).values()}
            owners = read_owners(config_file)
            names = DeclaredNames(store, by_name.values())
            _stop_inheriting(store, [mirror for _, mirror in names.existing])
            for declaration, mirror in names.existing:
                _update_options(store, declaration, mirror)
            is_whole = names.apply()
            apply_owners(store, owners)
        registry.clear_abandoned(store)
        # Thousands take a while to register, and an edit must not wait for that.
        for declaration in names.new:
            if stamp_of(config_file) != stamp:
                break
            is_whole &= _register(store, declaration)
        else:
            return is_whole


def _stop_inheriting(store: Store, declared: list[Mirror]) -> None:
    """The file alone decides a mirror's options, even if it was first added for a submodule."""
    if not declared:
        return
    with store.db.reading() as connection:
        added = submodule_states.added(connection) & {mirror.id for mirror in declared}
        inherited = {each: submodule_states.inherited_options(connection, each) for each in added}
    for mirror_id, options in inherited.items():
        if options:
            with store.db.writing() as connection:
                submodule_states.stop_inheriting(connection, mirror_id, options)


def _update_options(store: Store, declaration: Declaration, mirror: Mirror) -> None:
    # Only `private = false` makes a private mirror public, never a line left out.
    is_private = mirror.options.private
    options = declaration.choices.for_new_mirror(declaration.upstream, private=is_private)
    login = editing.login_after_move(store, mirror, declaration.upstream)
    editing.set_options(store, mirror, options, login)
    take_over(store, mirror)


def _register(store: Store, declaration: Declaration) -> bool:
    """Does nothing if another process has the name, whose mirror may then need updating."""
    options = declaration.choices.for_new_mirror(declaration.upstream)
    with locked_if_free(store.lock(declaration.name)) as is_ours:
        with store.db.reading() as connection:
            if not is_ours or mirrors.find(connection, declaration.name):
                return False
        aliases.make_way_for(store, declaration.names)
        with blaming(declaration.where):
            mirror = registry.create_pending(
                store,
                declaration.name,
                options,
                declaration.choices.aliases,
                declaration.is_named,
            )
        logins.save_typed_login(store, mirror.id, options.upstream, declaration.upstream.login)
        with store.db.writing() as connection:
            mirrors.set_pending(connection, mirror.id, False)
    return True


def refuse_if_declared(store: Store, name: str) -> None:
    if declaration := read_declarations(store.settings.config_file).get(fold(name)):
        raise InvalidInputError(f"'{name}' is declared in {declaration.where}; change it there")
