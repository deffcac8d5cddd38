"""Collects what a URL asked for and its page did not apply, so that the page can say so."""

from flask import g, request

MAX_TERMS = 10
MAX_TERM_CHARS = 100

_ON_EVERY_PAGE = {"lang", "page", "ref_type"}
# Mail and social sites add these to links. They ask nothing of a page.
_TRACKING = {"fbclid", "gclid", "email_source", "email_token", "notification_referrer_id", "spm"}


def accept(*applied: str) -> None:
    """Names the query arguments that a view applies. Every other one is noted."""
    for name, values in request.args.lists():
        if name in applied or name in _ON_EVERY_PAGE or _is_tracking(name):
            continue
        for value in filter(None, values):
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
