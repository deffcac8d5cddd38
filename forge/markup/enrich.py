"""Finishes a draft: settles its links and images, adds references and emoji, and sanitises it.

It works on the HTML, not in the Markdown parser, because people and bots write raw HTML, which the
parser's rules skip.
"""

import html
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from forge.markup.addresses import find_references
from forge.markup.emojis import with_emoji
from forge.markup.sanitise import clean
from forge.markup.tags import Piece, opening_tag, pieces_of

# Maps a reference or a web address to a link's URL and label. An empty URL removes the link.
Targets = Mapping[str, tuple[str, str]]

_NEVER_CLOSED = {"br", "col", "hr", "img", "input", "source", "wbr"}
_CODE = {"code", "kbd", "pre", "samp", "tt"}
_CODE_CLASSES = {"suggestion", "literal"}
_THEMES = {"gh-dark-mode-only": "on-dark", "gh-light-mode-only": "on-light"}


@dataclass(frozen=True)
class Finish:
    """What the site has decided about the addresses in some drafts."""

    image_title: str  # for an image that cannot be shown, and has no text
    links: Targets = field(default_factory=dict)
    references: Targets = field(default_factory=dict)  # such as `#12`
    images: Mapping[str, str] = field(default_factory=dict)  # where this site has each
    id_prefix: str = ""


class _OpenElement(NamedTuple):
    name: str
    is_in_link: bool  # it is a link, or lies in one
    is_in_code: bool


def finish(drafts: list[str], given: dict[str, Any]) -> list[str]:
    """`given` holds the fields of a `Finish`."""
    setting = Finish(**given)
    ours = set(setting.images.values())
    return [clean(_enriched(draft, setting), ours, setting.id_prefix) for draft in drafts]


def _enriched(draft: str, setting: Finish) -> str:
    parts = []
    enclosing = [_OpenElement("", is_in_link=False, is_in_code=False)]
    for piece in pieces_of(draft):
        parent, is_in_link, is_in_code = enclosing[-1]
        name, tag, text = piece.name, piece.tag, piece.text
        if piece.is_closing:
            tag = f"</{enclosing.pop().name}>"
        elif name in ("img", "video"):
            tag = _image(piece, setting, is_in_link)
        elif name == "source":  # of a <picture>, which chooses by the colour scheme
            url = setting.images.get(piece.attributes.get("srcset", ""))
            tag = opening_tag(name, piece.attributes | {"srcset": url}) if url else ""
        elif name == "input":  # the box of a task, which a screen reader needs a name for
            tag = opening_tag(name, piece.attributes | {"aria-label": text.strip() or "☐"})
        elif name == "a" and "href" in piece.attributes:
            tag, text = _relinked(piece, setting.links)
        elif name == "li" and parent not in ("ul", "ol"):  # it would close the page's own <li>
            name, tag = "div", opening_tag("div", piece.attributes)
        if name and not piece.is_closing and name not in _NEVER_CLOSED:
            classes = piece.attributes.get("class", "").split()
            is_code = name in _CODE or not _CODE_CLASSES.isdisjoint(classes)
            enclosing.append(_OpenElement(name, is_in_link or name == "a", is_in_code or is_code))
        parts += [tag, _text(text, setting.references, enclosing[-1])]
    return "".join(parts)


def _theme_of(url: str) -> str:
    """The class that hides what is meant for the other colour scheme."""
    return _THEMES.get(url.rpartition("#")[2], "")


def _image(piece: Piece, setting: Finish, is_in_link: bool) -> str:
    attributes, url = piece.attributes, piece.attributes.get("src", "")
    if piece.name == "img" and url in setting.images:
        ours = {"src": setting.images[url], "class": _theme_of(url)}
        return opening_tag("img", {"alt": "", **attributes, **ours})
    # Pages load nothing from another host, so show a label, which links to the image if it can.
    label = attributes.get("alt", "").strip() or attributes.get("title") or setting.image_title
    look = f"picture {_theme_of(url)}"
    target, _ = setting.links.get(url, (url, ""))
    if target and not is_in_link:
        return _link(target, with_emoji(label), look)
    return f'<span class="{look}">{html.escape(with_emoji(label))}</span>'


def _relinked(piece: Piece, links: Targets) -> tuple[str, str]:
    """A link's opening tag, and the text after it."""
    attributes = dict(piece.attributes)
    written = attributes.pop("href")
    url, label = links.get(written, (written, written))
    if url:
        attributes["href"] = url
    if theme := _theme_of(written):
        attributes["class"] = theme
    return opening_tag("a", attributes), label if piece.text == written else piece.text


def _text(text: str, references: Targets, element: _OpenElement) -> str:
    if element.is_in_code:
        return html.escape(text)
    text = with_emoji(text)
    if element.is_in_link or not references:
        return html.escape(text)
    parts, done = [], 0
    for found in find_references(text):
        if found.text in references:
            look = "mention" if found.sign == "@" else ""
            parts += [html.escape(text[done : found.start]), _link(*references[found.text], look)]
            done = found.start + len(found.text)
    return "".join([*parts, html.escape(text[done:])])


def _link(url: str, text: str, look: str) -> str:
    return f'<a class="{look}" href="{html.escape(url)}">{html.escape(text)}</a>'
