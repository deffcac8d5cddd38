"""The `[[owners]]` of forge.toml."""

import time
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from forge.base.errors import InvalidInputError
from forge.config import values
from forge.db.owners import states as owners
from forge.mirror.declared_tables import Parsers, blaming, read_tables
from forge.mirror.logins import CREDENTIAL_KEYS
from forge.mirror.owners.options import owner_options
from forge.mirror.owners.tokens import pass_new_tokens_on, withdraw_reused_tokens
from forge.mirror.registry import Choices
from forge.records.owners import OwnerOptions
from forge.store.folder import Store
from forge.upstreams.api import clean_api_url
from forge.upstreams.owners import clean_owner_api

_SELECTION: Parsers = {
    "include": values.patterns,
    "exclude": values.patterns,
    "forks": values.switch,
    "archived": values.switch,
}
_PARSERS: Parsers = {
    **_SELECTION,
    **dict.fromkeys(("url", *CREDENTIAL_KEYS), values.text),
    **dict.fromkeys(("branches", "tags", "assets"), values.patterns),
    **dict.fromkeys(("private", "pulls", "freeze_tags", "releases"), values.switch),
    **dict.fromkeys(("submodules", "lfs"), values.switch),
    "interval": values.duration,
    "api": clean_owner_api,
    "api_url": clean_api_url,
}


def read_owners(config_file: Path) -> dict[str, OwnerOptions]:
    """By key. One mistake refuses them all."""
    declared: dict[str, OwnerOptions] = {}
    for where, given in read_tables(config_file, "owner", _PARSERS, required="url"):
        options = _options(given, where)
        if declared.setdefault(options.key, options) is not options:
            raise InvalidInputError(f"{where}: {options.url} is declared twice")
    return declared


def _options(given: dict[str, Any], where: str) -> OwnerOptions:
    url = given.pop("url")
    selection = {key: given.pop(key) for key in _SELECTION if key in given}
    with blaming(where):
        return replace(owner_options(url, Choices(**given), selection), is_declared=True)


def apply_owners(store: Store, declared: Mapping[str, OwnerOptions]) -> None:
    """One that is dropped from the file is no longer followed. Its mirrors stay."""
    with store.db.reading() as connection:
        stored = {owner.key: owner.options for owner in owners.every(connection)}
    changed = [options for key, options in declared.items() if stored.get(key) != options]
    dropped = [key for key, each in stored.items() if each.is_declared and key not in declared]
    for options in changed:
        if options.key in stored:
            pass_new_tokens_on(store, stored[options.key], options)
    for key in dropped:
        withdraw_reused_tokens(store, stored[key], changed)
    if changed or dropped:
        with store.db.writing() as connection:
            for options in changed:
                owners.save(connection, options, int(time.time()))
            for key in dropped:
                owners.remove(connection, key)
