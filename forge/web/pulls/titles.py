"""Shows the code spans of a title, the only Markdown that the hosts render there."""

import re
from collections.abc import Callable

from markupsafe import Markup, escape

from forge.markup.emojis import with_emoji

# As in CommonMark, a span ends at the next run of exactly as many backticks.
_SPAN = re.compile(r"(?<!`)(`{1,9})(?!`)(.+?)(?<!`)\1(?!`)")


def _as_text(text: str) -> Markup:
    return escape(with_emoji(text))


def with_code(title: str, show_text: Callable[[str], Markup] = _as_text) -> Markup:
    """`show_text` renders what lies outside the spans."""
    parts, done = [], 0
    for span in _SPAN.finditer(title):
        code = span[2]
        if code[0] == code[-1] == " " and code.strip():  # CommonMark drops one space at each end
            code = code[1:-1]
        parts += [show_text(title[done : span.start()]), Markup("<code>{}</code>").format(code)]
        done = span.end()
    return Markup("").join([*parts, show_text(title[done:])])
