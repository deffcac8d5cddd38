"""Reads the text files that people write, however their editor saved them."""

import codecs
import difflib
import tomllib
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Any, TypeVar

from forge.base.errors import InvalidInputError

MAX_FILE_BYTES = 16 * 2**20

_LOOKALIKES = {"\u00a0": "a no-break space", "\u201c": "curly quotes", "```": "a Markdown fence"}

T = TypeVar("T")


def read_text(path: Path) -> str:
    """The file's text with plain newlines, from UTF-8 or, given a byte order mark, UTF-16."""
    try:
        with path.open("rb") as file:
            raw = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise InvalidInputError(f"cannot read {path}: {error.strerror}") from None
    if len(raw) > MAX_FILE_BYTES:
        raise InvalidInputError(f"{path} is larger than the limit of 16 MiB")
    is_utf16 = raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        content = raw.decode("utf-16" if is_utf16 else "utf-8-sig")
    except UnicodeDecodeError as error:
        line = raw.count(b"\n", 0, error.start) + 1
        raise InvalidInputError(f"{path}, line {line}: not UTF-8; save the file as UTF-8") from None
    if "\0" in content:
        raise InvalidInputError(f"{path} is not a text file; save it as UTF-8")
    return content.replace("\r\n", "\n").replace("\r", "\n")


def read_toml(path: Path) -> dict[str, Any]:
    content = read_text(path)
    try:
        return tomllib.loads(content)
    except tomllib.TOMLDecodeError as error:
        found = next((name for mark, name in _LOOKALIKES.items() if mark in content), None)
        hint = f"; the file has {found}, as text copied from a page does" if found else ""
        raise InvalidInputError(f"{path}: {error}{hint}") from None
    except RecursionError:
        raise InvalidInputError(f"{path}: lists or tables are nested too deeply") from None


def refuse_unknown_keys(table: Mapping[str, object], known: Collection[str], where: str) -> None:
    for key in table:
        if key not in known:
            close = difflib.get_close_matches(key.lower(), known, n=1)
            hint = f"did you mean '{close[0]}'?" if close else f"use {', '.join(sorted(known))}"
            raise InvalidInputError(f"{where}: unknown key '{key}'; {hint}")


def parse_value(parse: Callable[[object], T], value: object, where: str) -> T:
    try:
        return parse(value)
    except ValueError as error:
        raise InvalidInputError(f"{where}: {error}") from None


def read_secret(path: Path) -> str:
    """The one line that a token file holds."""
    secret = read_text(path).strip()
    if not secret or not secret.isprintable():
        raise InvalidInputError(f"{path} must hold the secret alone, on one line")
    return secret
