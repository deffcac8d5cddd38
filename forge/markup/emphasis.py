"""Emphasis in Chinese, Japanese and Korean text.

If the text between two `**` starts or ends with punctuation, CommonMark needs a space or more
punctuation outside the `**`. These languages put no space there, so their bold text would keep its
asterisks.
"""

import re
from collections.abc import Callable

from markdown_it import MarkdownIt
from markdown_it.rules_inline import StateInline, emphasis, strikethrough

from forge.markup.addresses import IDEOGRAPH, WIDE_PUNCTUATION

_WIDE = re.compile(f"[{IDEOGRAPH}{WIDE_PUNCTUATION}]")
_Rule = Callable[[StateInline, bool], bool]


def wide_emphasis_plugin(parser: MarkdownIt) -> None:
    # Only `**` and `~~` are relaxed. A single `*` or `~` is more often a pattern such as *.py, or a
    # range.
    parser.inline.ruler.at("emphasis", _lenient(emphasis.tokenize, "**"))
    parser.inline.ruler.at("strikethrough", _lenient(strikethrough.tokenize, "~~"))


def _lenient(rule: _Rule, mark: str) -> _Rule:
    def tokenize(state: StateInline, silent: bool) -> bool:
        start, known = state.pos, len(state.delimiters)
        if not rule(state, silent):
            return False
        before = state.src[start - 1] if start else ""
        after = state.src[state.pos] if state.pos < state.posMax else ""
        if state.src.startswith(mark, start) and _WIDE.search(before + after):
            for delimiter in state.delimiters[known:]:
                delimiter.open, delimiter.close = bool(after.strip()), bool(before.strip())
        return True

    return tokenize
