"""Renders reStructuredText without letting it include files. The result must still be sanitised."""

import re

from docutils import nodes
from docutils.core import publish_doctree, publish_parts
from docutils.io import DocTreeInput
from docutils.readers.doctree import Reader
from docutils.writers.html5_polyglot import Writer

_SETTINGS = {
    "_disable_config": True,
    "file_insertion_enabled": False,
    "raw_enabled": True,  # as on GitHub; it is sanitised with the rest, and can name no file
    "warning_stream": False,
    "halt_level": 5,
    "report_level": 5,
    "doctitle_xform": False,
    "toc_backlinks": False,
    "docinfo_xform": False,
    "initial_header_level": 1,
    "syntax_highlight": "short",
    "math_output": "LaTeX",
    "embed_stylesheet": False,
    "stylesheet_path": [],
}
_IMAGE_STYLE = re.compile(r'(<img [^<>]*?) style="([^"]*)"')
_SIZE = re.compile(r"\b(width|height): ([0-9]+%?)(?:px)?;")


def to_html(text: str) -> str:
    document = publish_doctree(text, settings_overrides={**_SETTINGS, "report_level": 2})
    for image in document.findall(nodes.image):
        image.attributes.pop("loading", None)  # `embed` reads a file, whatever the settings say
        image.attributes.setdefault("alt", "")  # or else docutils uses the address
    # What only Sphinx understands is shown as its source, rather than as an error or not at all.
    for message in list(document.findall(nodes.system_message)):
        message.parent.replace(message, list(message.findall(nodes.literal_block)))
    for problem in list(document.findall(nodes.problematic)):
        problem.parent.replace(problem, nodes.literal("", problem.astext()))
    parts = publish_parts(
        document,
        source_class=DocTreeInput,
        reader=Reader(),
        writer=Writer(),
        settings_overrides=_SETTINGS,
    )
    return _IMAGE_STYLE.sub(_sizes_as_attributes, str(parts["body"]))


def _sizes_as_attributes(image: re.Match[str]) -> str:
    """The Content-Security-Policy allows no inline style."""
    return image[1] + "".join(f' {name}="{size}"' for name, size in _SIZE.findall(image[2]))
