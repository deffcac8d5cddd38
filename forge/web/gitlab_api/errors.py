"""Errors with the messages that GitLab gives."""

from flask import Response, jsonify
from werkzeug.exceptions import HTTPException
from werkzeug.http import HTTP_STATUS_CODES

from forge.base.errors import (
    BadObjectError,
    CannotResumeError,
    CommandError,
    NotFoundError,
    TooLargeError,
    UnarchivableError,
)
from forge.base.text import printable

_NOUNS = {
    "mirror": "Project",
    "ref": "Commit",
    "tag": "Tag",
    "commit": "Commit",
    "path": "File",
    "checksum": "File",
    "pull request": "Merge Request",
}


class Missing(HTTPException):
    """`404 Branch Not Found`, and the like."""

    code = 404


def error_body(error: Exception, status: int) -> Response:
    phrase = HTTP_STATUS_CODES[status]
    if isinstance(error, NotFoundError):
        body = {"message": f"404 {_NOUNS[error.kind]} Not Found"}
    elif isinstance(error, Missing):
        body = {"message": f"404 {error.description} Not Found"}
    elif isinstance(error, HTTPException) and status == 400:
        body = {"error": error.description or phrase}
    elif isinstance(error, HTTPException) and status in (404, 405):
        body = {"error": f"{status} {phrase}"}
    elif isinstance(error, UnarchivableError | CannotResumeError):
        body = {"message": f"{status} {phrase}: {printable(str(error))}"}
    elif isinstance(error, BadObjectError):
        body = {"message": f"{status} {phrase}: a git object that this needs is {error.reason}"}
    elif isinstance(error, TooLargeError):
        body = {"message": f"{status} {phrase}: {error}"}
    elif isinstance(error, CommandError) and error.timed_out:
        body = {"message": f"{status} {phrase}: reading the repository takes too long"}
    else:
        body = {"message": f"{status} {phrase}"}
    response = jsonify(body)
    response.status_code = status
    return response
