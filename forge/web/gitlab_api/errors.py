"""Errors with the messages that GitLab gives."""

from flask import Response, jsonify
from werkzeug.exceptions import HTTPException
from werkzeug.http import HTTP_STATUS_CODES

from forge.base.errors import NotFoundError
from forge.web.api.causes import public_cause

_NOUNS = {
    "mirror": "Project",
    "ref": "Commit",
    "tag": "Tag",
    "commit": "Commit",
    "path": "File",
    "checksum": "File",
    "pull request": "Merge Request",
    "release": "Release",
    "asset": "File",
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
    elif cause := public_cause(error):
        body = {"message": f"{status} {phrase}: {cause}"}
    else:
        body = {"message": f"{status} {phrase}"}
    response = jsonify(body)
    response.status_code = status
    return response
