"""Turns bare addresses into links.

The parser's own rule is not used, because it would take Chinese text that follows an address for
part of it.
"""

import re
from collections.abc import Iterator

from markdown_it import MarkdownIt
from markdown_it.rules_core import StateCore
from markdown_it.rules_inline import StateInline
from markdown_it.token import Token

from forge.markup.addresses import URL, trimmed

_SCHEME_BEFORE = re.compile(r"(?<![A-Za-z0-9])(https?|ftp)\Z", re.ASCII | re.IGNORECASE)
_WITHOUT_SCHEME = re.compile(
    rf"(?<![\w./@+-])(?:(?=www\.){URL.pattern}"
    r"|[\w.+-]{1,64}@[a-z0-9-]{1,63}(?:\.[a-z][a-z0-9-]{1,62}){1,8})",
    re.ASCII,
)


def autolinks_plugin(parser: MarkdownIt) -> None:
    # An inline rule, so that `_` and `*` in an address are not parsed as emphasis.
    parser.inline.ruler.after("text", "address", _address)
    parser.core.ruler.push("addresses", _link_those_without_scheme)


def _address(state: StateInline, silent: bool) -> bool:
    if silent or state.linkLevel or not state.src.startswith("://", state.pos):
        return False
    scheme = _SCHEME_BEFORE.search(state.pending[-6:])
    if not scheme:
        return False
    start = state.pos - len(scheme[0])
    if not (match := URL.match(state.src, start, state.posMax)):
        return False
    url = trimmed(match[0])
    state.pending = state.pending.removesuffix(scheme[0])
    opening = state.push("link_open", "a", 1)
    opening.attrs, opening.markup = {"href": state.md.normalizeLink(url)}, "autolink"
    state.push("text", "", 0).content = url
    state.push("link_close", "a", -1)
    state.pos = start + len(url)
    return True


def _link_those_without_scheme(state: StateCore) -> None:
    for block in state.tokens:
        children: list[Token] = []
        depth = 0
        for token in block.children or ():
            depth += _change_of_depth(token)
            children += _split(token.content) if token.type == "text" and depth <= 0 else [token]
        if children:
            block.children = children


def _split(text: str) -> Iterator[Token]:
    done = 0
    for match in _WITHOUT_SCHEME.finditer(text):
        found = trimmed(match[0])
        scheme = "http://" if found.startswith("www.") else "mailto:"
        yield Token("text", "", 0, content=text[done : match.start()])
        yield Token("link_open", "a", 1, attrs={"href": scheme + found})
        yield Token("text", "", 0, content=found)
        yield Token("link_close", "a", -1)
        done = match.start() + len(found)
    yield Token("text", "", 0, content=text[done:])


def _change_of_depth(token: Token) -> int:
    """1 where a link or a raw `<code>` opens, and -1 where it closes. Nothing is linked in them."""
    if token.type != "html_inline":
        return token.nesting if token.tag == "a" else 0
    if not (tag := re.match(r"<(/?)(a|code)[\s>]", token.content.lower())):
        return 0
    return -1 if tag[1] else 1
