"""Turns errors into pages that say what went wrong and offer a way on."""

import logging

from flask import Flask, Response, g, request
from flask_babel import gettext as _
from werkzeug.exceptions import BadRequest, HTTPException, MethodNotAllowed

from forge.db import history
from forge.errors import (
    AmbiguousIdError,
    BuildError,
    BusyError,
    ForgeError,
    NoCommitError,
    NotFoundError,
)
from forge.records import HEADS, TAGS, RefChange
from forge.text import printable
from forge.web.rendering import render
from forge.web.routing import request_path
from forge.web.site import site

RETRY_AFTER_SECONDS = 10

log = logging.getLogger(__name__)


def install_error_pages(app: Flask) -> None:
    app.register_error_handler(NotFoundError, _not_found)
    app.register_error_handler(NoCommitError, _no_commit)
    app.register_error_handler(AmbiguousIdError, _ambiguous)
    app.register_error_handler(BusyError, _busy)
    app.register_error_handler(ForgeError, _failure)
    app.register_error_handler(HTTPException, _http_error)


def _page(status: int, title: str, detail: str, **context: object) -> Response:
    context = {"missing": None, "deleted": None, **context}
    return Response(
        render("error.html", status=status, title=title, detail=detail, **context), status
    )


def _not_found(error: NotFoundError) -> Response:
    name = printable(error.name)[:300]
    title, detail = {
        "mirror": (_("Mirror not found"), _("There is no mirror named “%(name)s”.", name=name)),
        "ref": (
            _("Branch or tag not found"),
            _("This mirror has no branch, tag or commit named “%(name)s”.", name=name),
        ),
        "tag": (_("Tag not found"), _("This mirror has no tag named “%(name)s”.", name=name)),
        "commit": (_("Commit not found"), _("This mirror has no commit “%(name)s”.", name=name)),
        "path": (_("Path not found"), _("There is no “%(name)s” in this commit.", name=name)),
    }[error.kind]
    return _page(404, title, detail, missing=(error.kind, name), deleted=_deletion_of(error))


def _deletion_of(error: NotFoundError) -> RefChange | None:
    if error.kind not in ("ref", "tag"):
        return None
    with site().store.db.reading() as connection:
        for prefix in (TAGS, HEADS):
            for change in history.earlier_tips(connection, g.mirror.id, prefix + error.name, 1):
                if change.kept and change.commit:
                    return change
    return None


def _no_commit(error: NoCommitError) -> Response:
    detail = _("The tag “%(name)s” points at a tree or a file, not at a commit.", name=error.name)
    return _page(404, _("No commit behind this tag"), detail)


def _ambiguous(error: AmbiguousIdError) -> Response:
    detail = _("More than one commit starts with %(id)s. Give more digits.", id=error.prefix)
    return _page(404, _("Commit not found"), detail)


def _busy(_error: BusyError) -> Response:
    response = _page(503, _("The server is busy"), _("Please try again in a few seconds."))
    response.headers["Retry-After"] = str(RETRY_AFTER_SECONDS)
    return response


def _failure(error: ForgeError) -> Response:
    log.error("%s: %s", printable(request.path), printable(str(error)))
    is_build = isinstance(error, BuildError)
    title = _("The archive could not be built") if is_build else _("Something went wrong")
    return _page(500, title, _("The cause is in the server's log. Trying again may help."))


def _http_error(error: HTTPException) -> Response:
    status, path = error.code or 500, printable(request_path())[:300]
    title, detail = {
        403: (_("Not allowed"), _("This form must be sent from this site's own page.")),
        404: (_("Page not found"), _("There is nothing at “%(path)s”.", path=path)),
        405: (_("Not allowed"), _("This forge is read-only.")),
        414: (_("The address is too long"), _("Check that it was pasted only once.")),
        500: (
            _("Something went wrong"),
            _("The cause is in the server's log. Trying again may help."),
        ),
    }.get(status, (_("This request cannot be answered"), error.name))
    if isinstance(error, BadRequest):
        detail = error.description or detail
    response = _page(status, title, detail)
    if isinstance(error, MethodNotAllowed):
        response.headers["Allow"] = ", ".join(error.valid_methods or ())
    return response
