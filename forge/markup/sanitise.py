"""Makes rendered markup safe, and points its relative links into the mirror."""

import posixpath
import re
from collections.abc import Callable
from typing import NamedTuple
from urllib.parse import quote, unquote_to_bytes

import nh3

from forge.base.text import to_bytes
from forge.markup.highlight import CLASS_FOR_NAME

# The classes that markup may use. With the site's own, a README could pose as part of the page.
_PLAIN_CLASSES = (
    "control",
    "literal",
    "admonition",
    "admonition-title",
    "task-list-item",
    "footnotes",
    "mention",
    "picture",
    "suggestion",
    "suggested-out",
    "suggested-in",
)
_CLASSES = CLASS_FOR_NAME | {name: name for name in _PLAIN_CLASSES}
_CLASSES |= {"markdown-alert": "admonition", "markdown-alert-title": "admonition-title"}
_TAGS = (nh3.ALLOWED_TAGS | {"input", "section", "picture", "tfoot"}) - {"area", "map", "nav"}
_ATTRIBUTES = {
    "*": {"id", "class", "align", "title", "lang", "dir"},
    "a": {"href", "name"},
    "img": {"src", "alt", "width", "height"},
    "ol": {"start"},
    "details": {"open"},
    "input": {"checked"},
    **{cell: {"colspan", "rowspan"} for cell in ("td", "th")},
}
_SCHEMES = {"http", "https", "ftp", "mailto", "irc", "ircs"}
_ELSEWHERE = re.compile(r"[a-zA-Z][a-zA-Z0-9+.-]*:|//")


class Base(NamedTuple):
    """What a document's relative links are resolved against.

    `pages` and `raw` are the URLs of its ref's file pages and raw files, and `folder` is its folder
    in the repository.
    """

    pages: str
    raw: str
    query: str
    folder: str


def _within(base: Base, root: str, url: str) -> str:
    target, hash_mark, fragment = url.partition("#")
    path = unquote_to_bytes(target.partition("?")[0])
    if not path:
        return hash_mark + fragment
    # As on GitHub, a leading slash means the repository's root, and `..` cannot go above that.
    joined = posixpath.normpath(posixpath.join(b"/", to_bytes(base.folder), path))
    return f"{root}/{quote(joined.strip(b'/'))}{base.query}{hash_mark}{fragment}"


def sanitise(html: str, base: Base) -> str:
    def relocate(attribute: str, url: str) -> str:
        is_raw = attribute == "src" or "?raw=" in url
        return _within(base, base.raw if is_raw else base.pages, url)

    return clean(html, relocate)


def well_formed(html: str) -> str:
    """With every tag closed and every value in double quotes. It must still be cleaned."""
    attributes = _ATTRIBUTES | {"video": {"src"}}
    tags = _TAGS | {"video"}
    return nh3.clean(html, tags=tags, attributes=attributes, link_rel=None, url_schemes=_SCHEMES)


def clean(html: str, relocate: Callable[[str, str], str | None], id_prefix: str = "") -> str:
    """Removes unsafe HTML.

    Each relative address is replaced by `relocate(attribute, address)`, or dropped if that gives
    None.
    """

    def rewrite(_tag: str, attribute: str, value: str) -> str | None:
        if attribute == "class":
            return " ".join(filter(None, map(_CLASSES.get, value.split()))) or None
        if attribute in ("id", "name"):
            return id_prefix + value
        if attribute not in ("href", "src"):
            return value
        if _ELSEWHERE.match(value := value.strip()):
            # Pages load nothing from another host, so such an image shows as its alt text.
            return value if attribute == "href" else None
        return relocate(attribute, value)

    return nh3.clean(
        html,
        tags=_TAGS,
        attributes=_ATTRIBUTES,
        attribute_filter=rewrite,
        set_tag_attribute_values={"input": {"type": "checkbox", "disabled": ""}},
        link_rel="nofollow noopener",
        url_schemes=_SCHEMES,
    )
