"""Makes links of bare addresses. The parser's own rule would swallow the Chinese after one."""

import re
from collections.abc import Callable, Iterator

from markdown_it import MarkdownIt
from markdown_it.rules_core import StateCore
from markdown_it.rules_inline import StateInline
from markdown_it.token import Token

from forge.markup.addresses import URL, trimmed

_SCHEME_BEFORE = re.compile(r"(?<![A-Za-z0-9])([hH]ttps?|ftp)\Z")
_WITHOUT_SCHEME = re.compile(
    rf"(?<![\w./@+-])(?:(?=www\.){URL.pattern}|[\w.+-]{{1,64}}@[a-z0-9-]{{1,63}}(?:\.[a-z][a-z0-9-]{{1,62}}){{1,8}})",
    re.ASCII,
)

Pieces = Iterator[tuple[int, int, list[Token]]]


def autolinks_plugin(parser: MarkdownIt) -> None:
    # While parsing, so that `_` and `*` in an address are no emphasis.
    parser.inline.ruler.after("text", "address", _address)
    parser.core.ruler.push("addresses", lambda state: replace_text(state, _without_scheme))


def link_tokens(url: str, text: str, **attributes: str) -> list[Token]:
    opening = Token("link_open", "a", 1, attrs={"href": url, **attributes})
    return [opening, Token("text", "", 0, content=text), Token("link_close", "a", -1)]


def _address(state: StateInline, silent: bool) -> bool:
    if silent or state.linkLevel or not state.src.startswith("://", state.pos):
        return False
    scheme = _SCHEME_BEFORE.search(state.pending[-6:])
    start = state.pos - len(scheme[0]) if scheme else 0
    if not (scheme and (match := URL.match(state.src, start, state.posMax))):
        return False
    url = trimmed(match[0])
    state.pending = state.pending.removesuffix(scheme[0])
    opening = state.push("link_open", "a", 1)
    opening.attrs, opening.markup = {"href": state.md.normalizeLink(url)}, "autolink"
    state.push("text", "", 0).content = url
    state.push("link_close", "a", -1)
    state.pos = start + len(url)
    return True


def _without_scheme(text: str) -> Pieces:
    for match in _WITHOUT_SCHEME.finditer(text):
        found = trimmed(match[0])
        scheme = "http://" if found.startswith("www.") else "mailto:"
        yield match.start(), match.start() + len(found), link_tokens(scheme + found, found)


def replace_text(state: StateCore, find: Callable[[str], Pieces]) -> None:
    """Outside links and code, puts tokens in place of the stretches of text that `find` names."""
    for block in state.tokens:
        children, depth = [], 0
        for token in block.children or ():
            depth += _change_of_depth(token)
            if token.type != "text" or depth > 0:
                children.append(token)
                continue
            done = 0
            for start, end, tokens in find(token.content):
                children += [Token("text", "", 0, content=token.content[done:start]), *tokens]
                done = end
            children.append(Token("text", "", 0, content=token.content[done:]))
        if children:
            block.children = children


def _change_of_depth(token: Token) -> int:
    tag = token.type == "html_inline" and re.match(r"<(/?)(a|code)[\s>]", token.content.lower())
    return (-1 if tag[1] else 1) if tag else token.nesting if token.tag == "a" else 0
