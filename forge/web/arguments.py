"""Reads the query arguments that several pages share."""

import re
from collections.abc import Collection

from flask import request
from flask_babel import gettext
from werkzeug.exceptions import BadRequest

from forge.base.text import printable
from forge.db.search import MAX_SEARCH_CHARS, Search
from forge.store.revisions import RefType
from forge.web import unapplied


def page_number() -> int:
    """As on GitLab, anything but a positive number means the first page."""
    typed = request.args.get("page", "").strip()
    return max(1, int(typed[:12])) if re.fullmatch("[0-9]+", typed) else 1


def search() -> Search:
    return Search.parse(search_text("search"))


def search_text(*names: str) -> str:
    typed = " ".join(filter(None, map(request.args.get, names)))
    if len(typed) > MAX_SEARCH_CHARS:
        message = gettext("A search is limited to %(limit)d characters.", limit=MAX_SEARCH_CHARS)
        raise BadRequest(message)
    return printable(typed)


def sort(known: Collection[str], default: str) -> str:
    typed = request.args.get("sort", "")
    if typed and typed not in known:
        unapplied.note(f"sort={typed}")
    return typed if typed in known else default


def ref_type(typed: str | None = None) -> RefType:
    typed = request.args.get("ref_type") if typed is None else typed
    return "heads" if typed == "heads" else "tags" if typed == "tags" else None
