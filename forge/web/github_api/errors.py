"""Errors with the bodies that GitHub gives."""

from flask import Response, jsonify
from werkzeug.exceptions import HTTPException
from werkzeug.http import HTTP_STATUS_CODES

from forge.base.errors import OverRateError
from forge.web.api.causes import public_cause
from forge.web.api.values import json_text


class Refusal(HTTPException):
    """An error for which GitHub has a message of its own, such as `Branch not found`."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(json_text(message))
        self.code = status


def error_body(error: Exception, status: int) -> Response:
    message = HTTP_STATUS_CODES[status]
    if isinstance(error, HTTPException) and (isinstance(error, Refusal) or status == 400):
        message = error.description or message
    elif isinstance(error, OverRateError):
        # Clients look for these words before they obey Retry-After.
        message = "You have exceeded a secondary rate limit."
    elif cause := public_cause(error):
        message = f"{message}: {cause}"
    response = jsonify(message=message, status=str(status))
    response.status_code = status
    return response
