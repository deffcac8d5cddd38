"""Drafts of comments and release notes: Markdown, with suggested changes."""

import functools
import html
import re
import zlib
from dataclasses import dataclass
from itertools import pairwise
from typing import Any
from urllib.parse import urljoin

from markdown_it import MarkdownIt
from markdown_it.rules_core import StateCore

from forge.markup import plain
from forge.markup.anchors import GITHUB_PREFIX
from forge.markup.drafts import ID_PREFIX, Draft, draft_of
from forge.markup.markdown import new_parser
from forge.markup.sanitise import well_formed

_OWN_ANCHOR = re.compile(r"#(issuecomment-|discussion_r|pullrequestreview-|note_)\d+")
_SUGGESTION = re.compile(r"suggestion(?::-(\d{1,3})\+(\d{1,3}))?")
_IMAGE_SIZE = re.compile(r'\{(?:(?:width|height)=[\w%"]+ ?){1,2}\}')
# Link definitions, empty table cells and suggestions let a short comment expand to huge HTML. A
# comment that grows by more than this factor is shown as it was typed.
_MOST_GROWTH = 60


@dataclass(frozen=True)
class Setting:
    """What the comments of one page have in common."""

    base_url: str  # the pull request's own page upstream
    is_github: bool
    suggestion_title: str


def draft_comments(given: dict[str, Any], comments: list[list[Any]]) -> list[Draft | None]:
    """Renders each comment, which is a list `[text, lines, first, last]`.

    `lines` is the code around the comment's thread, and `lines[first:last]` is what a suggestion
    replaces. None stands for a comment that is to be shown as it was typed.
    """
    setting = Setting(**given)

    def resolve(url: str, _is_image: bool) -> str | None:
        if _OWN_ANCHOR.fullmatch(url):
            return url
        if url.startswith("#"):
            return f"#{ID_PREFIX}{url[1:].removeprefix(GITHUB_PREFIX)}"
        return _upstream_url(setting, url)

    parser = _parser(setting.is_github)
    drafts: list[Draft | None] = []
    for text, lines, first, last in comments:
        env = {"setting": setting, "lines": lines, "range": (first, last)}
        env["docId"] = str(zlib.crc32(text.encode(errors="replace")))  # keeps footnotes apart
        unsafe = parser.render(text, env)
        most = _MOST_GROWTH * (len(text) + sum(len(line) + 1 for line in lines) + 100)
        drafts.append(draft_of(well_formed(unsafe, resolve)) if len(unsafe) <= most else None)
    return drafts


def _upstream_url(setting: Setting, url: str) -> str | None:
    project = setting.base_url.partition("/-/")[0]
    if not setting.is_github and url.startswith("/uploads/"):  # relative to the project
        return project + url if project else None
    try:
        return urljoin(setting.base_url, url) if setting.base_url else None
    except ValueError:
        return None


@functools.cache
def _parser(is_github: bool) -> MarkdownIt:
    parser = new_parser(breaks=is_github)
    parser.core.ruler.push("suggestions", _draw_suggestions)
    if not is_github:
        parser.core.ruler.push("image_sizes", _drop_image_sizes)
    return parser


def _drop_image_sizes(state: StateCore) -> None:
    for token in state.tokens:
        for before, child in pairwise(token.children or ()):
            if before.type == "image" and (size := _IMAGE_SIZE.match(child.content)):
                child.content = child.content[size.end() :]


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
