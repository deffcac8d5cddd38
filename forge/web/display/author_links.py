"""Links from a row's author to the same list, narrowed to that author."""

import functools
import re
from urllib.parse import quote_plus

from flask import request
from markupsafe import Markup, escape

from forge.base.text import to_bytes
from forge.db.search import MAX_SEARCH_CHARS, Search, author_term
from forge.web.urls import add_query, first_page

_MOST_KEPT_CHARS = 200  # of a search's words, which must leave room for the author


@functools.lru_cache(maxsize=1024)
def author_link(name: str) -> str | None:
    """A bare query, which suits any list, so that a rendered row with it can be cached."""
    term = author_term(name)
    is_usable = name and len(term) < MAX_SEARCH_CHARS - _MOST_KEPT_CHARS
    return f"?search={quote_plus(to_bytes(term))}" if is_usable else None


def keeping_choices(rows: Markup, search: Search, url: str | None = None) -> Markup:
    """Rendered rows, with the page's sort, filters and words added to each `author_link`."""
    words = " ".join(search.words)
    kept = quote_plus(f"{words} ") if 0 < len(words) <= _MOST_KEPT_CHARS else ""
    start = add_query(url or first_page(search=None), f"search={kept}")
    # Quotes in the rows' text are escaped, so only the links can match.
    return Markup(str(rows).replace('href="?search=', f'href="{escape(start)}'))


def as_typed(term: str) -> str:
    """A term of the search, which has been folded, in the case in which the reader gave it."""
    found = re.search(re.escape(term), request.args.get("search", ""), re.IGNORECASE)
    return found[0] if found else term
