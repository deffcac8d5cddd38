"""Makes rendered markup safe."""

import re
from collections.abc import Callable, Container

import nh3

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
    "on-dark",
    "on-light",
    "suggestion",
    "suggested-out",
    "suggested-in",
)
_CLASSES = CLASS_FOR_NAME | {name: name for name in _PLAIN_CLASSES}
_CLASSES |= {"markdown-alert": "admonition", "markdown-alert-title": "admonition-title"}
_MORE_TAGS = {"input", "section", "picture", "source", "tfoot"}
_TAGS = (nh3.ALLOWED_TAGS | _MORE_TAGS) - {"area", "map", "nav"}
_ATTRIBUTES = {
    "*": {"id", "class", "align", "title", "lang", "dir"},
    "a": {"href", "name"},
    "img": {"src", "alt", "width", "height"},
    "source": {"srcset", "media"},
    "ol": {"start"},
    "details": {"open"},
    "input": {"checked", "aria-label"},
    **{cell: {"colspan", "rowspan"} for cell in ("td", "th")},
}
_FIXED_ATTRIBUTES = {
    "input": {"type": "checkbox", "disabled": ""},
    **{wide: {"tabindex": "0"} for wide in ("pre", "table")},  # so that the keys can scroll them
}
_SCHEMES = {"http", "https", "ftp", "mailto", "irc", "ircs"}
_SCHEME = re.compile(r"[a-zA-Z][a-zA-Z0-9+.-]*:")


def well_formed(html: str, resolve: Callable[[str, bool], str | None]) -> str:
    """With every tag closed and every value in double quotes. It must still be cleaned.

    Each relative address is replaced by `resolve(address, is_image)`, or dropped if that is None.
    """

    def rewrite(_tag: str, attribute: str, value: str) -> str | None:
        if attribute not in ("href", "src", "srcset"):
            return value
        url = value.strip()
        if attribute == "srcset":  # of several sizes, the first will do
            url = re.split(r",?\s", url, maxsplit=1)[0]
        if url.startswith("//"):
            return f"https:{url}"
        return url if _SCHEME.match(url) else resolve(url, attribute != "href")

    return nh3.clean(
        html,
        tags=_TAGS | {"video"},
        attributes=_ATTRIBUTES | {"video": {"src"}},
        attribute_filter=rewrite,
        link_rel=None,
        url_schemes=_SCHEMES,
    )


def clean(html: str, images: Container[str], id_prefix: str = "") -> str:
    """Removes unsafe HTML, and the address of any image that is not among `images`."""

    def rewrite(_tag: str, attribute: str, value: str) -> str | None:
        if attribute == "class":
            allowed = [_CLASSES[name] for name in value.split() if _CLASSES.get(name)]
            return " ".join(allowed) or None
        if attribute in ("id", "name"):
            return id_prefix + value
        return None if attribute in ("src", "srcset") and value not in images else value

    return nh3.clean(
        html,
        tags=_TAGS,
        attributes=_ATTRIBUTES,
        attribute_filter=rewrite,
        set_tag_attribute_values=_FIXED_ATTRIBUTES,
        link_rel="nofollow noopener",
        url_schemes=_SCHEMES,
    )
