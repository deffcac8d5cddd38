"""The `[[owners]]` of forge.toml."""

import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from forge.base.errors import InvalidInputError
from forge.config import values
from forge.config.credentials import read_credentials
from forge.config.files import parse_value, refuse_unknown_keys
from forge.config.settings import SETTING_NAMES, read_config
from forge.db.owners import states as owners
from forge.mirror.declared_names import blaming
from forge.mirror.logins import CREDENTIAL_KEYS, reference
from forge.mirror.owners.options import owner_options
from forge.mirror.owners.tokens import pass_new_tokens_on, withdraw_reused_tokens
from forge.mirror.registry import Choices
from forge.records.owners import OwnerOptions
from forge.store.folder import Store
from forge.upstreams.api import clean_api_url
from forge.upstreams.owners import clean_owner_api

_Parsers = Mapping[str, Callable[[object], object]]
_SELECTION: _Parsers = {
    **dict.fromkeys(("include", "exclude"), values.patterns),
    **dict.fromkeys(("forks", "archived"), values.switch),
}
_PARSERS: _Parsers = {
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
    tables = read_config(config_file).get("owners", [])
    if not isinstance(tables, list) or not all(isinstance(table, dict) for table in tables):
        raise InvalidInputError(f"{config_file}: start each owner with a line [[owners]]")
    declared: dict[str, OwnerOptions] = {}
    for number, table in enumerate(tables, start=1):
        where = f"{config_file}, owner {number}"
        options = _options(table, where, config_file)
        if declared.setdefault(options.key, options) is not options:
            raise InvalidInputError(f"{where}: {options.url} is declared twice")
    return declared


def _options(table: dict[str, object], where: str, config_file: Path) -> OwnerOptions:
    for key in table.keys() & SETTING_NAMES:
        raise InvalidInputError(f"{where}: '{key}' is a setting; move it above the first table")
    refuse_unknown_keys(table, _PARSERS, where)
    given: dict[str, Any] = {
        key: parse_value(_PARSERS[key], value, f"{where}, key '{key}'")
        for key, value in table.items()
    }
    if "url" not in given:
        raise InvalidInputError(f"{where}: the key 'url' is missing")
    for key in filter(given.get, CREDENTIAL_KEYS):
        if given[key] not in read_credentials(config_file):
            raise InvalidInputError(f"{where}, key '{key}': no such [credentials.NAME] table")
        given[key] = reference("name", given[key])
    url, selection = given.pop("url"), {k: given.pop(k) for k in _SELECTION if k in given}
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
