"""Checks that an export's item holds only what forge itself could have written.

Ids go into git's arguments, checksums into paths, and addresses into links.
"""

import functools
import re
from collections.abc import Callable, Collection
from typing import Any

import msgspec
from sqlalchemy import JSON, Boolean, Integer, Table

from forge.db.exports.kinds import KINDS, MIRROR, NTH, SHALLOW, SYNC
from forge.db.types import Name
from forge.records.exports import Item, Row
from forge.records.patches import Patch
from forge.records.pins import Origin
from forge.records.pulls import PULL_REF, Conversation, Details, HostKind, Label, Rewrite, State
from forge.records.refs import Action

_LATEST_TIME = 253402300799  # the end of the year 9999
_ID = "[0-9a-f]{40}"
_SHA256 = "[0-9a-f]{64}"
_URL = r"(https?://[^\x00-\x20]+)?"
_TYPE = r"[\w.+-]+/[\w.+-]+(; ?charset=[\w-]+)?"
# By a column's name, or by its table's and its own.
_PATTERNS = {
    **dict.fromkeys(("commit_id", "object_id", "old_id", "new_id", "new_commit_id"), _ID),
    **dict.fromkeys(("head_id", "landed_by", "landed_after", "drifted_to"), _ID),
    **dict.fromkeys(("sha256", "stated_sha256", "id_hash", "served_patches.key"), _SHA256),
    **dict.fromkeys(("url", "web_url", "api_url"), _URL),
    **dict.fromkeys(("checksums.key", "pins.key"), "[0-9a-f]{32}"),
    "sha512": "[0-9a-f]{128}",
    "holder": "(pin|archive):[0-9a-f]{32}|asset:[0-9]{1,18}|lfs:[0-9a-f]{64}",
    "pins.content_type": _TYPE,
    "pulls.ref": f"(?=refs/){PULL_REF.pattern}",
    "ref_changes.ref": "refs/(heads|tags)/.+",
    "action": "|".join(Action),
    "state": "|".join(State),
    "origin": "|".join(Origin),
    "host_kind": "|".join(HostKind),
    "api": "|".join((*HostKind, "none")),
}
_COMPILED = {name: re.compile(pattern, re.ASCII | re.DOTALL) for name, pattern in _PATTERNS.items()}
_HOLDING_JSON: dict[str, Any] = {
    "recipe": Patch,
    "rewrites": tuple[Rewrite, ...],
    "labels": tuple[Label, ...],
    "details": Details,
    "conversation": Conversation,
}
_INSIDE_JSON = re.compile(
    rf"(\w+_id|old|new)=({_ID})?|url={_URL}|color=([0-9a-f]{{6}})?", re.ASCII | re.DOTALL
)
_OF_A_COMMIT = ("authored_at", "committed_at", "created_at", "updated_at")  # these can be anything


def checked_item(raw: object) -> Item:
    """Raises ValueError with the reason."""
    if not (isinstance(raw, dict) and str(raw.get("kind")) in KINDS):
        raise ValueError("it is of no known kind")
    name, row, parts = raw["kind"], raw.get("row"), raw.get("parts", {})
    kind = KINDS[name]
    _check_row(kind.table, [*kind.columns, *[SHALLOW] * (name == MIRROR)], row)
    by_name = {table.name: table for table in kind.parts}
    if not (isinstance(parts, dict) and parts.keys() <= by_name.keys()):
        raise ValueError(f"a {name} has no such parts")
    for part, rows in parts.items():
        for each in rows if isinstance(rows, list) else [None]:
            _check_row(by_name[part], kind.parts[by_name[part]], each)
    assert isinstance(row, dict)
    return Item(name, row, parts)


def _check_row(table: Table, names: Collection[str], row: object) -> None:
    if not (isinstance(row, dict) and row.keys() == set(names)):
        raise ValueError(f"a row of {table.name} has other fields than the format's")
    for name, value in row.items():
        if not _check_of(table, name)(value):
            raise ValueError(f"{table.name}.{name} has a value that it cannot have")
    if (table.name == "pulls" and row["head_id"] and not row["ref"]) or _is_other_object(row):
        raise ValueError(f"a row of {table.name} contradicts itself")


def _is_other_object(row: Row) -> bool:
    """A Git LFS object is served by the id in its holder's name."""
    kind, _, oid = str(row.get("holder")).partition(":")
    return kind == "lfs" and oid != row["sha256"]


@functools.cache
def _check_of(table: Table, name: str) -> Callable[[object], bool]:
    if name in (SHALLOW, "commit_ids"):
        return lambda value: _is_list_of(_COMPILED["commit_id"].fullmatch, value)
    column = KINDS[SYNC].table.c.created if name == NTH else table.c[name]
    check = _check_of_type(table, name, column.type)
    return lambda value: bool(column.nullable) if value is None else check(value)


def _check_of_type(table: Table, name: str, of_column: object) -> Callable[[Any], bool]:
    if isinstance(of_column, Boolean):
        return lambda value: isinstance(value, bool)
    if isinstance(of_column, Integer):
        is_time = (name == "at" or name.endswith("_at")) and name not in _OF_A_COMMIT
        least = -(2**63) if name in _OF_A_COMMIT else 0
        most = _LATEST_TIME if is_time else 2**63 - 1
        return lambda value: type(value) is int and least <= value <= most
    if isinstance(of_column, JSON):
        return lambda value: _is_list_of(_is_text, value)
    if name in _HOLDING_JSON:
        return lambda value: _is_text(value) and _is_sound_json(value, _HOLDING_JSON[name])
    is_encodable = _is_name if isinstance(of_column, Name) else _is_text
    pattern = _COMPILED.get(f"{table.name}.{name}") or _COMPILED.get(name)
    return lambda value: is_encodable(value) and not (pattern and not pattern.fullmatch(value))


def _is_list_of(check: Callable[[str], object], value: object) -> bool:
    return isinstance(value, list) and all(isinstance(each, str) and check(each) for each in value)


def _is_text(value: object, errors: str = "strict") -> bool:
    try:
        return isinstance(value, str) and value.encode("utf-8", errors) is not None
    except UnicodeEncodeError:
        return False


def _is_name(value: object) -> bool:
    return _is_text(value, "surrogateescape")


def _is_sound_json(text: str, shape: Any) -> bool:
    try:
        decoded = msgspec.json.decode(text, type=shape)
    except (msgspec.DecodeError, RecursionError):
        return False
    if shape == _HOLDING_JSON["rewrites"]:
        return all(re.fullmatch(_ID, each) for one in decoded for each in (one.old_id, one.new_id))
    # An event's `old` and `new` are free text, and a patch's are ids.
    return _has_sound_fields(msgspec.to_builtins(decoded), are_ends_ids=shape is Patch)


def _has_sound_fields(value: object, *, are_ends_ids: bool) -> bool:
    if isinstance(value, list | tuple):
        return all(_has_sound_fields(each, are_ends_ids=are_ends_ids) for each in value)
    for name, each in value.items() if isinstance(value, dict) else ():
        is_special = name in ("url", "color") or name.endswith("_id")
        if isinstance(each, str) and (is_special or (are_ends_ids and name in ("old", "new"))):
            if not _INSIDE_JSON.fullmatch(f"{name}={each}"):
                return False
        elif not _has_sound_fields(each, are_ends_ids=are_ends_ids):
            return False
    return True
