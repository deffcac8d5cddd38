"""Chooses the visitor's language, and loads its translations."""

import functools
import io
from pathlib import Path

from babel import Locale
from babel.messages.mofile import write_mo
from babel.messages.pofile import read_po
from babel.support import NullTranslations, Translations
from flask import Flask, Response, g, request
from flask_babel import Babel, Domain
from markupsafe import Markup

LANGUAGES = {"en": "English", "zh-CN": "简体中文"}

_COOKIE = "forge_language"
_LOCALES = {tag: Locale.parse(tag, sep="-") for tag in LANGUAGES}
_BY_PRIMARY_TAG = {tag.partition("-")[0]: tag for tag in LANGUAGES}


def _supported(tag: str | None) -> str | None:
    return _BY_PRIMARY_TAG.get((tag or "").replace("_", "-").partition("-")[0].lower())


def language() -> str:
    """The first supported language in the `lang` argument, the cookie, or Accept-Language."""
    chosen: str | None = g.get("language")
    if chosen is None:
        accepted = (tag for tag, quality in request.accept_languages if quality > 0)
        wishes = (request.args.get("lang"), request.cookies.get(_COOKIE), *accepted)
        chosen = g.language = next(filter(None, map(_supported, wishes)), "en")
    return chosen


def remember_language(response: Response) -> Response:
    if response.mimetype == "text/html" and (chosen := _supported(request.args.get("lang"))):
        path = request.script_root or "/"
        response.set_cookie(_COOKIE, chosen, 365 * 86400, path=path, httponly=True, samesite="Lax")
    return response


@functools.cache
def _translations(tag: str) -> NullTranslations:
    source = Path(__file__).with_name("translations") / f"{tag}.po"
    if not source.exists():
        return NullTranslations()
    compiled = io.BytesIO()
    with source.open("rb") as file:
        write_mo(compiled, read_po(file))
    compiled.seek(0)
    return Translations(compiled)


class _SourceDomain(Domain):
    """Compiles a catalogue when first used, so that no binary is committed or can go stale."""

    def get_translations(self) -> NullTranslations:
        return _translations(language())


def _in_template(message: str, /, **values: object) -> Markup:
    """Replaces Jinja's `_`, and takes a third of its time. A page looks up some forty messages."""
    return translate_into(language(), message, **values)


def translate_into(tag: str, message: str, /, **values: object) -> Markup:
    if values:
        return Markup(_translations(tag).gettext(message)) % values
    return _fixed(tag, message)


@functools.cache
def _fixed(tag: str, message: str) -> Markup:
    return Markup(_translations(tag).gettext(message)) % {}


def install_translations(app: Flask) -> None:
    babel = Babel(app, locale_selector=lambda: _LOCALES[language()])
    babel.domain_instance = _SourceDomain()  # type: ignore[no-untyped-call]
    app.jinja_env.globals["_"] = _in_template
    app.jinja_env.policies["ext.i18n.trimmed"] = True
    app.after_request(remember_language)
