"""Gives a document's headings the anchors that GitHub gives them, and points its links at them."""

import html
import unicodedata
from collections.abc import Container, Iterator
from urllib.parse import unquote

from forge.markup.tags import Piece, pieces_of

# GitHub puts this before every id, and its script follows a link with or without it.
GITHUB_PREFIX = "user-content-"

_HEADINGS = {f"h{level}" for level in range(1, 7)}


def with_anchors(well_formed: str) -> str:
    """Works on the HTML, so as to find the headings of Markdown, reStructuredText and raw HTML."""
    pieces = list(pieces_of(well_formed))
    known = set()
    for piece in pieces:
        for key in piece.attributes.keys() & {"id", "name"}:
            piece.attributes[key] = piece.attributes[key].removeprefix(GITHUB_PREFIX)
            known.add(piece.attributes[key])
    further: dict[int, list[str]] = {}  # a heading has one id, so its other anchors go inside it
    for index, slug in _slugs(pieces):
        further[index] = [GITHUB_PREFIX + slug]
        if slug in known:
            continue
        known.add(slug)
        if "id" in pieces[index].attributes:
            further[index].append(slug)
        else:
            pieces[index].attributes["id"] = slug
    parts = []
    for index, piece in enumerate(pieces):
        if (url := piece.attributes.get("href", "")).startswith("#"):
            piece.attributes["href"] = f"#{_meant(url[1:], known)}"
        anchors = (f'<span id="{html.escape(each)}"></span>' for each in further.get(index, ()))
        parts += [piece.tag, *anchors, html.escape(piece.text)]
    return "".join(parts)


def _slugs(pieces: list[Piece]) -> Iterator[tuple[int, str]]:
    """Each heading's index and anchor. Repeated ones end in -1, -2 and so on."""
    repeats: dict[str, int] = {}
    start = None
    for index, piece in enumerate(pieces):
        if piece.name in _HEADINGS and not piece.is_closing:
            start = index
        elif piece.name in _HEADINGS and start is not None:
            slug = first = _slug("".join(each.text for each in pieces[start:index]))
            while slug in repeats:
                repeats[first] += 1
                slug = f"{first}-{repeats[first]}"
            repeats[slug] = 0
            if slug:
                yield start, slug
            start = None


def _slug(text: str) -> str:
    kept = (each for each in text.lower() if each in " -_" or _is_part_of_a_word(each))
    return "".join(kept).replace(" ", "-")


def _is_part_of_a_word(character: str) -> bool:
    return unicodedata.category(character)[0] in "LMN"  # letters, marks and numbers


def _meant(fragment: str, known: Container[str]) -> str:
    """As on GitHub, `#Install` finds `#install`. Authors also leave out the dash of an emoji."""
    fragment = fragment.removeprefix(GITHUB_PREFIX)
    lower = unquote(fragment).lower()
    if unquote(fragment) in known:
        return fragment
    return next((each for each in (lower, f"-{lower}", f"{lower}-") if each in known), fragment)
