"""Reads query parameters, and refuses bad ones with a 400 that names them."""

from collections.abc import Collection
from datetime import UTC, datetime

from flask import request
from werkzeug.exceptions import BadRequest

from forge.config import values
from forge.db.search import MAX_SEARCH_CHARS
from forge.web.routing import raw_argument


def text(name: str, *, required: bool = False) -> str:
    value = raw_argument(name)
    if required and not value:
        raise BadRequest(f"{name} is missing")
    if "\0" in value:
        raise BadRequest(f"{name} is invalid")
    return value


def pattern(name: str) -> str:
    if len(value := text(name)) > MAX_SEARCH_CHARS:
        raise BadRequest(f"{name} is too long (maximum is {MAX_SEARCH_CHARS} characters)")
    return value


def path() -> str:
    """Empty for the top folder."""
    value = text("path").strip("/")
    if value in ("", "."):
        return ""
    if {"", ".", ".."} & set(value.split("/")):
        raise BadRequest("path is invalid")
    return value


def choice(name: str, known: Collection[str], default: str) -> str:
    value = request.args.get(name) or default
    if value not in known:
        raise BadRequest(f"{name} does not have a valid value")
    return value


def is_descending() -> bool:
    return choice("sort", ("asc", "desc"), "desc") == "desc"


def flag(name: str, default: bool = False) -> bool:
    try:
        return values.switch(request.args.get(name) or default)
    except ValueError:
        raise BadRequest(f"{name} is invalid") from None


def number(name: str, default: int, most: int) -> int:
    try:
        value = int(request.args.get(name) or default)
    except ValueError:
        raise BadRequest(f"{name} is invalid") from None
    return min(value, most) if value > 0 else default


def moment(name: str) -> int | None:
    if not (value := request.args.get(name)):
        return None
    # An unescaped `+` before the offset arrives as a space.
    if "T" in value:
        value = value.replace(" ", "+")
    try:
        parsed = datetime.fromisoformat(value)
        return max(0, int(parsed.replace(tzinfo=parsed.tzinfo or UTC).timestamp()))
    except (ValueError, OverflowError):
        raise BadRequest(f"{name} is invalid") from None
