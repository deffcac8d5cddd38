"""Reads the tables of forge.toml that declare mirrors and owners."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from forge.base.errors import InvalidInputError
from forge.config.credentials import read_credentials
from forge.config.files import parse_value, refuse_unknown_keys
from forge.config.settings import SETTING_NAMES, read_config
from forge.mirror.logins import CREDENTIAL_KEYS, reference

Parsers = Mapping[str, Callable[[object], object]]


@contextmanager
def blaming(where: str) -> Iterator[None]:
    """Puts the place in the file before the message of any mistake."""
    try:
        yield
    except InvalidInputError as error:
        raise InvalidInputError(f"{where}: {error}") from None


def read_tables(
    config_file: Path, noun: str, parsers: Parsers, required: str
) -> Iterator[tuple[str, dict[str, Any]]]:
    """The place and the parsed values of each table `[[NOUNs]]`."""
    tables = read_config(config_file).get(f"{noun}s", [])
    if not isinstance(tables, list) or not all(isinstance(table, dict) for table in tables):
        raise InvalidInputError(f"{config_file}: start each {noun} with a line [[{noun}s]]")
    names_a_credential = any(key in table for table in tables for key in CREDENTIAL_KEYS)
    credentials = read_credentials(config_file) if names_a_credential else {}
    for number, table in enumerate(tables, start=1):
        where = f"{config_file}, {noun} {number}"
        given = _parse(table, parsers, where)
        if required not in given:
            raise InvalidInputError(f"{where}: the key '{required}' is missing")
        for key in filter(given.get, CREDENTIAL_KEYS):
            if given[key] not in credentials:
                raise InvalidInputError(f"{where}, key '{key}': no such [credentials.NAME] table")
            given[key] = reference("name", given[key])
        yield where, given


def _parse(table: Mapping[str, object], parsers: Parsers, where: str) -> dict[str, Any]:
    for key in table:
        if key in SETTING_NAMES:
            raise InvalidInputError(f"{where}: '{key}' is a setting; move it above the first table")
    refuse_unknown_keys(table, parsers, where)
    return {
        key: parse_value(parsers[key], value, f"{where}, key '{key}'")
        for key, value in table.items()
    }
