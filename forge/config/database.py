"""Reads the address of PostgreSQL. It may hold a password, so no message quotes it."""

import re
import tomllib
from pathlib import Path

from forge.base.errors import InvalidInputError
from forge.config.files import parse_value, read_text

_URL = re.compile(r"postgres(ql)?(\+psycopg)?://[^\0\r\n]*", re.IGNORECASE)
_SETTING_LINE = re.compile(r"""^[ \t"']*database_url\b.*""", re.MULTILINE)


def database_url(value: object) -> str:
    if isinstance(value, str) and (not value.strip() or _URL.fullmatch(value.strip())):
        return value.strip()
    raise ValueError("expected postgresql://USER:PASSWORD@HOST:PORT/NAME, or nothing for SQLite")


def without_database_url(config: str) -> str:
    """The text of a forge.toml, with its `database_url` line commented out."""
    return _SETTING_LINE.sub(r"# \g<0>", config)


def salvage_database_url(config_file: Path) -> str:
    """Reads `database_url` even if the rest of the file is invalid.

    Gives "" if the file cannot be read at all.
    """
    try:
        content = read_text(config_file)
    except InvalidInputError:
        return ""
    where = f"{config_file}, key 'database_url'"
    for part in (content, "\n".join(_SETTING_LINE.findall(content))):
        try:
            value = tomllib.loads(part).get("database_url", "")
        except (tomllib.TOMLDecodeError, RecursionError):
            continue
        return parse_value(database_url, value, where)
    raise InvalidInputError(f"{where}: expected one URL in straight quotes")
