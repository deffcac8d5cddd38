"""A pull request's comments as safe HTML: Markdown, with references, emoji and suggestions."""

import functools
import html
import re
from dataclasses import dataclass
from html.parser import HTMLParser
from itertools import pairwise
from typing import Any
from urllib.parse import urljoin

import emoji
from markdown_it import MarkdownIt
from markdown_it.rules_core import StateCore
from markdown_it.token import Token

from forge.markup import plain
from forge.markup.addresses import find_references
from forge.markup.autolinks import Pieces, link_tokens, replace_text
from forge.markup.markdown import new_parser
from forge.markup.sanitise import clean

_ID_PREFIX = "user-"  # so that a comment cannot take the place of one of the page's anchors
_OWN_ANCHOR = re.compile(r"#(issuecomment-|discussion_r|pullrequestreview-|note_)\d+")
_SUGGESTION = re.compile(r"suggestion(?::-(\d{1,3})\+(\d{1,3}))?")
_IMAGE_OR_LINK = re.compile(r"<img\s[^<>]{0,4000}>|</?a[\s>]", re.IGNORECASE)


@dataclass(frozen=True)
class Setting:
    """What the comments of one page have in common."""

    links: dict[str, tuple[str, str]]  # for a reference or an upstream's URL: our URL, and a label
    base_url: str  # the pull request's own page upstream
    is_github: bool
    suggestion_title: str
    image_title: str


def to_html(given: dict[str, Any], comments: list[list[Any]]) -> list[str]:
    """Each comment is its text, the lines around its thread, and the range that it is about."""
    setting = Setting(**given)
    ours = {url for url, _ in setting.links.values()}

    def relocate(attribute: str, url: str) -> str | None:
        if url in ours or _OWN_ANCHOR.fullmatch(url):
            return url if attribute == "href" else None
        if url.startswith("#"):
            return f"#{_ID_PREFIX}{url[1:]}"
        return _upstream_url(setting, url) if attribute == "href" else None

    parser, rendered = _parser(setting.is_github), []
    for text, lines, first, last in comments:
        env = {"setting": setting, "lines": lines, "range": (first, last)}
        unsafe = _images_as_links(parser.render(text, env), setting)
        rendered.append(clean(unsafe, relocate, _ID_PREFIX))
    return rendered


def _upstream_url(setting: Setting, url: str) -> str | None:
    project = setting.base_url.partition("/-/")[0]
    if not setting.is_github and url.startswith("/uploads/"):  # these lie below the project
        return project + url if project else None
    try:
        return urljoin(setting.base_url, url) if setting.base_url else None
    except ValueError:
        return None


@functools.cache
def _parser(is_github: bool) -> MarkdownIt:
    parser = new_parser(breaks=is_github)
    parser.core.ruler.push("references", _link_references)
    parser.core.ruler.push("emoji", lambda state: replace_text(state, _emoji))
    parser.core.ruler.push("suggestions", _draw_suggestions)
    return parser


def _link_references(state: StateCore) -> None:
    links = state.env["setting"].links

    def references(text: str) -> Pieces:
        for found in find_references(text):
            if found.text in links:
                look = {"class": "mention"} if found.sign == "@" else {}
                end = found.start + len(found.text)
                yield found.start, end, link_tokens(*links[found.text], **look)

    for children in (block.children or [] for block in state.tokens):
        for token, following in pairwise(children):
            if token.type == "link_open" and (target := links.get(token.attrs.get("href"))):
                token.attrs["href"] = target[0]
                if token.markup == "autolink":
                    following.content = target[1]
    replace_text(state, references)


def _emoji(text: str) -> Pieces:
    for match in re.finditer(r":[a-z0-9_+-]{1,50}:", text):
        picture = emoji.emojize(match[0], language="alias")
        yield *match.span(), [Token("text", "", 0, content=picture)]


def _draw_suggestions(state: StateCore) -> None:
    for token in state.tokens:
        if token.type == "fence" and (reach := _SUGGESTION.fullmatch(token.info.strip())):
            first, last = state.env["range"]
            if reach[1]:  # GitLab counts from the thread's last line
                first, last = last - 1 - int(reach[1]), last + int(reach[2])
            rows = [("out", "-", line) for line in state.env["lines"][max(first, 0) : last]]
            rows += [("in", "+", line) for line in plain.split_lines(token.content)[0]]
            drawn = "".join(
                f'<div class="suggested-{way}">{sign}{plain.escape(line)}</div>'
                for way, sign, line in rows
            )
            title = html.escape(state.env["setting"].suggestion_title)
            token.type = "html_block"
            token.content = f'<div class="suggestion"><p>{title}</p>{drawn}</div>'


class _Attributes(HTMLParser):
    def __init__(self, tag: str) -> None:
        super().__init__()
        self.found: dict[str, str | None] = {}
        self.feed(tag)

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self.found = dict(attrs)


def _images_as_links(unsafe: str, setting: Setting) -> str:
    """A page loads nothing from another host, but a reader may choose to."""
    is_in_link = False

    def replace(match: re.Match[str]) -> str:
        nonlocal is_in_link
        if not match[0].lower().startswith("<img"):
            is_in_link = not match[0].startswith("</")
            return match[0]
        image = _Attributes(match[0]).found
        text = html.escape(image.get("alt") or setting.image_title)
        url = html.escape(image.get("src") or "")
        return text if is_in_link else f'<a class="picture" href="{url}">{text}</a>'

    return _IMAGE_OR_LINK.sub(replace, unsafe)
