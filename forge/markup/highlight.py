"""Syntax highlighting, with Pygments."""

import functools

from pygments.lexer import Lexer
from pygments.lexers import get_lexer_by_name, get_lexer_for_filename, guess_lexer
from pygments.token import STANDARD_TYPES, _TokenType
from pygments.util import ClassNotFound

from forge.markup.plain import escape

# The classes that code.css colours. Finer kinds of token take their parent's.
_CLASSES = frozenset(
    {"c", "cp", "k", "kc", "kt", "s", "m", "nb", "nc", "nd", "nf", "nt", "na", "nv", "ow"}
    | {"gd", "gh", "gi", "gu"}
)


@functools.cache
def _class_of(token: _TokenType) -> str:
    name = STANDARD_TYPES.get(token, "")
    if name in _CLASSES:
        return name
    return _class_of(token.parent) if token.parent else ""


# For docutils, which writes Pygments' own short names.
CLASS_FOR_NAME = {name: _class_of(token) for token, name in STANDARD_TYPES.items()}


def _lexer_for(file_name: str, text: str) -> Lexer | None:
    try:
        return get_lexer_for_filename(file_name, text[:2000])
    except ClassNotFound:
        return guess_lexer(text.partition("\n")[0]) if text.startswith("#!") else None


def highlight_file(file_name: str, text: str) -> list[str]:
    return _lines(_lexer_for(file_name, text), text)


def highlight_block(language: str, text: str) -> str:
    try:
        lexer = get_lexer_by_name(language)
    except ClassNotFound:
        lexer = None
    return "\n".join(_lines(lexer, text.removesuffix("\n")))


def _lines(lexer: Lexer | None, text: str) -> list[str]:
    # Unprocessed, because Pygments would otherwise drop blank lines and turn CR into LF.
    tokens = list(lexer.get_tokens_unprocessed(text + "\n")) if lexer else []
    if "".join(value for _, _, value in tokens) != text + "\n":  # the lexer changed the code
        return escape(text).split("\n")
    parts = []
    for _, token, value in tokens:
        escaped = escape(value)
        if name := _class_of(token):
            start = f'<span class="{name}">'
            escaped = start + escaped.replace("\n", f"</span>\n{start}") + "</span>"
        parts.append(escaped)
    return "".join(parts).split("\n")[:-1]
