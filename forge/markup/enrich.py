"""Adds links and emoji to a comment's HTML.

It works on the HTML, not in the Markdown parser, because bots write raw HTML, which the parser's
rules skip.
"""

import html
import re
from collections.abc import Mapping

import emoji

from forge.markup.addresses import find_references
from forge.markup.sanitise import well_formed

# Maps a reference or an upstream's URL to a link's URL and label.
Targets = Mapping[str, tuple[str, str]]

_TAG_AND_TEXT = re.compile(r'(<(/?)(\w+)((?: [\w-]+="[^"]*")*)>)?([^<]*)')
_ATTRIBUTE = re.compile(r' ([\w-]+)="([^"]*)"')
_EMOJI = re.compile(r"(?<![A-Za-z0-9]):[a-z0-9_+-]{1,50}:(?![A-Za-z0-9])")
_NEVER_CLOSED = {"br", "col", "hr", "img", "input", "wbr"}
_CODE = {"code", "kbd", "pre", "samp", "tt"}


def enrich(unsafe: str, targets: Targets, image_title: str) -> str:
    """The result must still be sanitised."""
    parts = []
    # For each open element: its name, and whether it is in a link, and in code.
    enclosing = [("", False, False)]
    for tag, is_closing, name, quoted, text in _TAG_AND_TEXT.findall(well_formed(unsafe)):
        attributes = {key: html.unescape(value) for key, value in _ATTRIBUTE.findall(quoted)}
        parent, is_in_link, is_in_code = enclosing[-1]
        shown_as, text = name, html.unescape(text)
        if name in ("img", "video") and not is_closing:
            # Pages load nothing from another host, so show a link that the reader can follow.
            url = "" if is_in_link else attributes.get("src", "")
            tag = _link(url, attributes.get("alt") or image_title, "picture")
        elif "://" in (url := attributes.get("href", "")) and url in targets:
            tag = f'<a href="{html.escape(targets[url][0])}">'
            text = targets[url][1] if text == url else text
        elif name == "li" and not is_closing and parent not in ("ul", "ol"):
            shown_as, tag = "div", f"<div{quoted}>"  # a stray <li> would close the page's own
        if is_closing:
            tag = f"</{enclosing.pop()[0]}>"
        elif name and name not in _NEVER_CLOSED:
            is_code = name in _CODE or attributes.get("class") == "suggestion"
            enclosing.append((shown_as, is_in_link or name == "a", is_in_code or is_code))
        parts += [tag, _text(text, targets, *enclosing[-1][1:])]
    return "".join(parts)


def _text(text: str, targets: Targets, is_in_link: bool, is_in_code: bool) -> str:
    if not is_in_code:
        text = _EMOJI.sub(lambda name: emoji.emojize(name[0], language="alias"), text)
    parts, done = [], 0
    for found in find_references(text) if targets and not (is_in_link or is_in_code) else ():
        if found.text in targets:
            look = "mention" if found.sign == "@" else ""
            parts += [html.escape(text[done : found.start]), _link(*targets[found.text], look)]
            done = found.start + len(found.text)
    return "".join([*parts, html.escape(text[done:])])


def _link(url: str, text: str, look: str) -> str:
    text = html.escape(text)
    return f'<a class="{look}" href="{html.escape(url)}">{text}</a>' if url else text
