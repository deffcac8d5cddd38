"""Reads the query arguments that several pages share."""

import re
from collections.abc import Collection

from flask import request
from flask_babel import gettext
from werkzeug.exceptions import BadRequest

from forge.base.text import printable
from forge.db.search import MAX_SEARCH_CHARS
from forge.store.revisions import RefType
from forge.web import unapplied

_REF_TYPES: dict[str, RefType] = {"heads": "heads", "tags": "tags"}


def page_number() -> int:
    """As on GitLab, anything but a positive number means the first page."""
    typed = request.args.get("page", "").strip()
    return max(1, int(typed[:12])) if re.fullmatch("[0-9]+", typed) else 1


def search_text(*names: str) -> str:
    """The values of these arguments, joined: each host has its own name for the search box."""
    typed = " ".join(request.args[name] for name in names if request.args.get(name))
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
    return _REF_TYPES.get(typed or "")
