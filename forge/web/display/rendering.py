"""Sets up Jinja, and gives every template what the page's frame needs."""

import hashlib
from functools import partial
from pathlib import Path
from typing import Any

from flask import Flask, Response, current_app, g, request
from jinja2 import Environment, StrictUndefined

from forge import __version__
from forge.base.text import file_size, printable
from forge.markup.emojis import with_emoji
from forge.markup.plain import has_bidi_controls, spell_bidi_controls
from forge.records.refs import Omission
from forge.web import unapplied, urls
from forge.web.access import visitor_token
from forge.web.display import formatting
from forge.web.display.author_links import as_typed, author_link, keeping_choices
from forge.web.display.fragments import Fragments
from forge.web.display.language import LANGUAGES, language, translate_into
from forge.web.display.lfs_notes import lfs_trouble
from forge.web.display.quick_jinja import use_short_cuts
from forge.web.display.references import References
from forge.web.display.upstream import pull_sign
from forge.web.display.whole_pages import install_page_memory
from forge.web.site import site


def configure_templates(app: Flask) -> None:
    environment = app.jinja_env
    use_short_cuts(environment)
    install_page_memory(app)
    environment.undefined = StrictUndefined
    environment.trim_blocks = environment.lstrip_blocks = True
    environment.autoescape = True
    # A flat dict, because Jinja walks its slow ChainMap of globals for every import of a macro.
    environment.make_globals = lambda d: {**environment.globals, **(d or {})}  # type: ignore[method-assign]
    _add_filters(environment)
    _add_globals(environment, Path(str(app.static_folder)))


def _add_filters(environment: Environment) -> None:
    environment.filters.update(
        url=urls.encode,
        add_query=urls.add_query,
        keeping_choices=keeping_choices,
        as_typed=as_typed,
        emoji=with_emoji,
        has_bidi_controls=has_bidi_controls,
        spell_bidi_controls=spell_bidi_controls,
        grouped=formatting.grouped,
        file_size=file_size,
        iso_time=formatting.iso_time,
        bar_length=formatting.bar_length,
        hue=formatting.hue,
        is_dark=formatting.is_dark,
        linked=lambda text, otherwise=None: page_references().link(text, otherwise),
    )


def _add_globals(environment: Environment, static_folder: Path) -> None:
    # A hash of each static file goes into its URL, so that browsers can cache the file for ever.
    versions = {
        file.name: hashlib.sha256(file.read_bytes()).hexdigest()[:10]
        for file in static_folder.iterdir()
    }
    environment.globals.update(
        site_url=urls.site_url,
        query_string=urls.query_string,
        this_page=urls.this_page,
        first_page=urls.first_page,
        author_link=author_link,
        absolute=urls.absolute,
        remembered=Fragments().__call__,  # a method is quicker for Jinja to call
        links_of=urls.Links,
        page_references=page_references,
        pull_sign=pull_sign,
        lfs_trouble=lfs_trouble,
        static_url=lambda name: f"{request.script_root}/-/static/{name}?v={versions[name]}",
        Omission=Omission,
        languages=LANGUAGES,
        version=__version__,
    )


def page_references() -> References:
    if "references" not in g:
        g.references = References(g.mirror)
    references: References = g.references
    return references


def render(template: str, **context: Any) -> str:
    mirror = g.get("mirror")
    frame = {
        "language": language(),
        "_": partial(translate_into, language()),  # quicker than the global one, which macros use
        "clock": formatting.Clock(language()),
        "token": visitor_token(),
        "mirror": mirror,
        "links": mirror and urls.Links(mirror),
        "default_interval": site().store.settings.sync_interval,
        "arguments": request.args,
        "unapplied": unapplied.noted(),
    }
    page = current_app.jinja_env.get_template(template).render(frame | context)
    # Names from git can hold bytes that are not UTF-8, and controls that reorder text.
    return printable(page)


def render_feed(template: str, **context: Any) -> Response:
    headers = {"Vary": "Accept-Language, Cookie"}
    return Response(render(template, **context), mimetype="application/atom+xml", headers=headers)
