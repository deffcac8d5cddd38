"""GitHub-flavoured Markdown. The result must still be sanitised."""

import functools

from markdown_it import MarkdownIt
from markdown_it.rules_core import StateCore
from mdit_py_plugins.anchors import anchors_plugin
from mdit_py_plugins.footnote import footnote_plugin
from mdit_py_plugins.front_matter import front_matter_plugin
from mdit_py_plugins.tasklists import tasklists_plugin

from forge.markup.highlight import highlight_block


def _align_without_styles(state: StateCore) -> None:
    """The Content-Security-Policy allows no inline style."""
    for token in state.tokens:
        if style := token.attrs.pop("style", None):
            token.attrs["align"] = str(style).removeprefix("text-align:")


@functools.cache
def _parser() -> MarkdownIt:
    parser = MarkdownIt(
        "gfm-like", {"highlight": lambda code, name, _: highlight_block(name, code)}
    )
    assert parser.linkify
    parser.linkify.set({"fuzzy_link": False})  # or `setup.py` would link to Paraguay
    parser.use(anchors_plugin, max_level=6).use(footnote_plugin)
    parser.use(front_matter_plugin).use(tasklists_plugin)
    parser.core.ruler.push("align", _align_without_styles)
    return parser


def to_html(text: str) -> str:
    return str(_parser().render(text))
