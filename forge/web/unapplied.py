"""Collects what a URL asked for and its page did not apply, so that the page can say so."""

import re
from collections.abc import Container, Mapping

from flask import g, request

MAX_TERMS = 10
MAX_TERM_CHARS = 100

# The arguments that no page needs to name, each with a pattern for its usable values.
_ON_EVERY_PAGE = {"lang": ".*", "page": r"\s*0*[1-9][0-9]*\s*", "ref_type": "heads|tags"}
# Mail and social sites add these to links. They ask nothing of a page.
_TRACKING = {"fbclid", "gclid", "email_source", "email_token", "notification_referrer_id", "spm"}


def accept(*applied: str, only: Mapping[str, Container[str]] | None = None) -> None:
    """Names the query arguments that a view applies. Every other one is noted.

    An argument in `only` counts as applied if it has one of the values given there.
    """
    usable = [name for name, values in (only or {}).items() if request.args.get(name, "") in values]
    for name, values in request.args.lists():
        pattern = _ON_EVERY_PAGE.get(name)
        if pattern is None and (name in applied or name in usable or _is_tracking(name)):
            continue
        for value in values:
            if value and not (pattern and re.fullmatch(pattern, value)):
                note(f"{name}={value}")


def note(term: str) -> None:
    """Notes an argument, as `sort=size`, or one term of a search, as it was typed."""
    if len(term) > MAX_TERM_CHARS:
        term = f"{term[:MAX_TERM_CHARS]}…"
    terms = g.setdefault("unapplied", [])
    if term not in terms and len(terms) < MAX_TERMS:
        terms.append(term)


def noted() -> list[str]:
    terms: list[str] = g.get("unapplied", [])
    return terms


def _is_tracking(name: str) -> bool:
    return name in _TRACKING or name.startswith("utm_")
