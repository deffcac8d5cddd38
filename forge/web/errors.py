"""Gives each error its status, and the form that its reader expects: a page, JSON or text."""

import logging
from contextlib import suppress

from flask import Flask, Response, g, request
from werkzeug.exceptions import HTTPException, MethodNotAllowed, RequestedRangeNotSatisfiable
from werkzeug.http import HTTP_STATUS_CODES

from forge.base import errors
from forge.base.text import printable
from forge.db import generations
from forge.db.engine import StorageError
from forge.web.api.causes import public_cause
from forge.web.github_api import errors as github_errors
from forge.web.gitlab_api import errors as gitlab_errors
from forge.web.misses.noting import note_outcome
from forge.web.pages.error import error_page
from forge.web.routing import GITHUB_API, api_entry
from forge.web.site import site
from forge.web.transfers import clone, go_import, lfs_api

RETRY_AFTER_SECONDS = 10

_WITH_RETRY_TIME = (errors.OverRateError, errors.NotFetchedError, errors.DemandError)
_DEMAND_STATUSES = {"unreachable": 502, "failed": 502, "rate": 429, "size": 403, "disk": 507}

log = logging.getLogger(__name__)


def install_error_handlers(app: Flask) -> None:
    app.register_error_handler(errors.ForgeError, _respond)
    app.register_error_handler(HTTPException, _respond)
    app.after_request(note_outcome)


def _status_of(error: Exception) -> int:
    """Also logs the errors that point to a fault of this site."""
    match error:
        case HTTPException(code=int(code)):
            return code
        case errors.NotFoundError() | errors.NoCommitError() | errors.AmbiguousIdError():
            return 404
        case errors.IncompleteError() | errors.NoLfsContentError():
            return 404
        case (
            errors.TooLargeError()
            | errors.UnarchivableError()
            | errors.BadObjectError(reason="malformed")
            | errors.CommandError(timed_out=True)
        ):
            return 422
        case errors.CannotResumeError():
            return 412
        case errors.OverRateError():
            return 429
        case errors.DemandError():
            return _DEMAND_STATUSES.get(error.reason, 503)
        case errors.NotFetchedError():  # whoever fetches logs the cause
            if error.reason == "slow" or error.cause is errors.Cause.TIMEOUT:
                return 504
            return 502 if error.reason == "failed" else 503
    log.error("%s: %s", printable(request.path), printable(str(error)))
    if isinstance(error, errors.BadObjectError):  # logged, since the mirror may be damaged
        return 422
    if isinstance(error, errors.DiskFullError):
        return 507
    return 503 if isinstance(error, errors.BusyError) else 500


def _true_cause(error: Exception) -> Exception:
    """A repository that is removed during a request fails in ways that are no fault of ours."""
    is_from_git = type(error) is errors.ForgeError or isinstance(
        error, errors.CommandError | errors.BadObjectError
    )
    if is_from_git and (mirror := g.get("mirror")):
        with suppress(StorageError), site().store.db.reading() as connection:
            if generations.current(connection, mirror.id) is None:
                g.pop("mirror")
                return errors.NotFoundError("mirror", mirror.name)
    return error


def _respond(error: Exception) -> Response:
    g.failure = error = _true_cause(error)
    status = _status_of(error)
    if entry := api_entry():
        body = github_errors.error_body if entry.api == GITHUB_API else gitlab_errors.error_body
        response = body(error, status)
    elif go_import.is_go_request() and status == 404:
        response = go_import.missing_mirror()
    elif lfs_api.is_lfs_request():
        response = lfs_api.error_answer(error, status, public_cause(error))
    elif clone.is_git_request() and status == 404:
        response = clone.missing_mirror()
    elif clone.is_git_request():
        is_bad_request = isinstance(error, HTTPException) and status == 400
        is_explained = is_bad_request or isinstance(error, errors.DemandError)
        response = clone.refusal(status, str(error) if is_explained else HTTP_STATUS_CODES[status])
    else:
        try:
            response = Response(error_page(error, status), status)
        except errors.BusyError as outage:  # the error page needs the database too
            return _respond(outage)
    if status == 503:
        response.headers["Retry-After"] = str(RETRY_AFTER_SECONDS)
    if isinstance(error, _WITH_RETRY_TIME) and error.seconds:
        response.headers["Retry-After"] = str(error.seconds)
    if isinstance(error, MethodNotAllowed | RequestedRangeNotSatisfiable):
        response.headers.extend(pair for pair in error.get_headers() if pair[0] != "Content-Type")
    return response
