"""Checks that an export's item holds only what forge itself could have written.

Ids go into git's arguments, checksums into paths, and addresses into links.
"""

import functools
import re
from collections.abc import Callable, Collection
from typing import Any

import msgspec
from sqlalchemy import JSON, Boolean, Column, Integer, Table

from forge.db.exports.kinds import KINDS, MIRROR, NTH, SHALLOW
from forge.db.types import Name
from forge.records.conversations import Conversation
from forge.records.exports import Item, Row
from forge.records.patches import Patch
from forge.records.pins import Origin
from forge.records.pulls import PULL_REF, Details, HostKind, Label, Rewrite, State
from forge.records.refs import Action
from forge.records.times import LATEST_TIME

_Check = Callable[[Any], bool]

_LARGEST_INTEGER = 2**63 - 1
_ID = "[0-9a-f]{40}"
_SHA256 = "[0-9a-f]{64}"
_URL = r"(https?://[^\x00-\x20]+)?"
# By a column's name, or by its table's and its own.
_PATTERNS = {
    **dict.fromkeys(("commit_id", "object_id", "old_id", "new_id", "new_commit_id"), _ID),
    **dict.fromkeys(("head_id", "landed_by", "landed_after", "drifted_to"), _ID),
    **dict.fromkeys(("sha256", "stated_sha256", "id_hash", "served_patches.key"), _SHA256),
    **dict.fromkeys(("url", "web_url", "api_url"), _URL),
    **dict.fromkeys(("checksums.key", "pins.key"), "[0-9a-f]{32}"),
    "sha512": "[0-9a-f]{128}",
    "holder": "(pin|archive):[0-9a-f]{32}|asset:[0-9]{1,18}|lfs:[0-9a-f]{64}",
    "pins.content_type": r"[\w.+-]+/[\w.+-]+(; ?charset=[\w-]+)?",
    "pulls.ref": f"(?=refs/){PULL_REF.pattern}",
    "ref_changes.ref": "refs/(heads|tags)/.+",
    "action": "|".join(Action),
    "state": "|".join(State),
    "origin": "|".join(Origin),
    "host_kind": "|".join(HostKind),
    "api": "|".join((*HostKind, "none")),
}
# The columns whose text is JSON, with what it decodes to.
_SHAPES: dict[str, Any] = {
    "recipe": Patch,
    "rewrites": tuple[Rewrite, ...],
    "labels": tuple[Label, ...],
    "details": Details,
    "conversation": Conversation,
}


def _matching(pattern: str) -> _Check:
    compiled = re.compile(pattern, re.ASCII | re.DOTALL)
    return lambda value: isinstance(value, str) and compiled.fullmatch(value) is not None


_is_id = _matching(_ID)
_is_id_or_empty = _matching(f"({_ID})?")
# For the fields of such JSON. Any other whose name ends in `_id` is a number, or a commit's id.
_INNER_CHECKS = {"url": _matching(_URL), "color": _matching("([0-9a-f]{6})?")}


def checked_item(raw: object) -> Item:
    """Raises ValueError with the reason."""
    if not (isinstance(raw, dict) and str(raw.get("kind")) in KINDS):
        raise ValueError("it is of no known kind")
    name, parts = raw["kind"], raw.get("parts", {})
    kind = KINDS[name]
    fields = [*kind.columns, SHALLOW] if name == MIRROR else kind.columns
    row = _checked_row(kind.table, fields, raw.get("row"))
    tables = {table.name: table for table in kind.parts}
    if not (isinstance(parts, dict) and parts.keys() <= tables.keys()):
        raise ValueError(f"a {name} has no such parts")
    for part, rows in parts.items():
        if not isinstance(rows, list):
            raise ValueError(f"its {part} are no list")
        for each in rows:
            _checked_row(tables[part], kind.parts[tables[part]], each)
    return Item(name, row, parts)


def _checked_row(table: Table, names: Collection[str], row: object) -> Row:
    if not (isinstance(row, dict) and row.keys() == set(names)):
        raise ValueError(f"a row of {table.name} has other fields than the format's")
    for name, value in row.items():
        if not _check_of(table, name)(value):
            raise ValueError(f"{table.name}.{name} has a value that it cannot have")
    if _contradicts_itself(table, row):
        raise ValueError(f"a row of {table.name} contradicts itself")
    return row


def _contradicts_itself(table: Table, row: Row) -> bool:
    if table.name == "pulls":
        return row["head_id"] is not None and row["ref"] is None
    if table.name == "kept_files":  # a Git LFS object is served by the id in its holder's name
        kind, _, oid = row["holder"].partition(":")
        return bool(kind == "lfs" and oid != row["sha256"])
    return False


@functools.cache
def _check_of(table: Table, name: str) -> _Check:
    if name in (SHALLOW, "commit_ids"):
        return lambda value: _is_list_of(_is_id, value)
    if name == NTH:
        return _number_up_to(_LARGEST_INTEGER)
    column = table.c[name]
    check = _check_of_column(column)
    return lambda value: bool(column.nullable) if value is None else check(value)


def _check_of_column(column: Column[Any]) -> _Check:
    name = column.name
    if isinstance(column.type, Boolean):
        return lambda value: isinstance(value, bool)
    if isinstance(column.type, Integer):
        is_time = name == "at" or name.endswith("_at")
        return _number_up_to(LATEST_TIME if is_time else _LARGEST_INTEGER)
    if isinstance(column.type, JSON):  # patterns of refs' names
        return lambda value: _is_list_of(_is_name, value)
    if name in _SHAPES:
        return lambda value: _is_text(value) and _is_sound_json(value, _SHAPES[name])
    is_storable = _is_name if isinstance(column.type, Name) else _is_text
    if pattern := _PATTERNS.get(f"{column.table.name}.{name}") or _PATTERNS.get(name):
        matches = _matching(pattern)
        return lambda value: is_storable(value) and matches(value)
    return is_storable


def _number_up_to(most: int) -> _Check:
    return lambda value: type(value) is int and 0 <= value <= most


def _is_list_of(check: _Check, value: object) -> bool:
    return isinstance(value, list) and all(map(check, value))


def _is_text(value: object) -> bool:
    return _can_encode(value, "strict")


def _is_name(value: object) -> bool:
    return _can_encode(value, "surrogateescape")


def _can_encode(value: object, errors: str) -> bool:
    if not isinstance(value, str):
        return False
    try:
        value.encode("utf-8", errors)
    except UnicodeEncodeError:
        return False
    return True


def _is_sound_json(text: str, shape: Any) -> bool:
    try:
        decoded = msgspec.json.decode(text, type=shape)
    except (msgspec.DecodeError, RecursionError):
        return False
    if shape is Patch:
        return all(map(_is_id, decoded.commit_ids))
    if shape == _SHAPES["rewrites"]:
        return all(_is_id(each.old_id) and _is_id(each.new_id) for each in decoded)
    return _has_sound_fields(msgspec.to_builtins(decoded))


def _has_sound_fields(value: object) -> bool:
    if isinstance(value, list | tuple):
        return all(map(_has_sound_fields, value))
    if isinstance(value, dict):
        return all(_is_sound_field(name, each) for name, each in value.items())
    return True


def _is_sound_field(name: str, value: object) -> bool:
    if not isinstance(value, str):
        return _has_sound_fields(value)
    check = _is_id_or_empty if name.endswith("_id") else _INNER_CHECKS.get(name)
    return check is None or check(value)
