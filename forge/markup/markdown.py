"""GitHub-flavoured Markdown. The result must still be sanitised."""

import functools

from markdown_it import MarkdownIt
from markdown_it.rules_core import StateCore
from mdit_py_plugins.footnote import footnote_plugin
from mdit_py_plugins.front_matter import front_matter_plugin
from mdit_py_plugins.tasklists import tasklists_plugin

from forge.markup.autolinks import autolinks_plugin
from forge.markup.emphasis import wide_emphasis_plugin
from forge.markup.highlight import highlight_block


def _align_without_styles(state: StateCore) -> None:
    """The Content-Security-Policy allows no inline style."""
    for token in state.tokens:
        if style := token.attrs.pop("style", None):
            token.attrs["align"] = str(style).removeprefix("text-align:")


def new_parser(*, breaks: bool = False) -> MarkdownIt:
    """A parser with the options and plugins that documents and comments share."""
    highlight = {"highlight": lambda code, name, _: highlight_block(name, code)}
    options = {"alerts": True, "breaks": breaks, "strikethrough_single_tilde": True}
    parser = MarkdownIt("gfm-like", {**highlight, **options})
    parser.disable("linkify").use(autolinks_plugin).use(wide_emphasis_plugin)
    # GitHub and GitLab have no inline footnotes, and they would swallow a pattern such as ^[a-z].
    parser.use(footnote_plugin, inline=False).use(tasklists_plugin)
    parser.core.ruler.push("align", _align_without_styles)
    return parser


@functools.cache
def _parser() -> MarkdownIt:
    return new_parser().use(front_matter_plugin)


def to_html(text: str) -> str:
    return str(_parser().render(text))
