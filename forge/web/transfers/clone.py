"""Git's smart HTTP protocol, read-only."""

import re
import zlib

from flask import Blueprint, Response, request
from werkzeug.exceptions import BadRequest, RequestEntityTooLarge, UnsupportedMediaType

from forge.base.errors import CommandError
from forge.base.text import printable
from forge.db import mirrors
from forge.records.mirrors import Mirror
from forge.web.access import visitor_token
from forge.web.routing import MIRROR, request_path
from forge.web.site import site
from forge.web.transfers.fetch_answers import Fetch
from forge.web.transfers.files import HeadersOnly

blueprint = Blueprint("clone", __name__, url_prefix=MIRROR)

MAX_REQUEST_BYTES = 25 * 2**20  # half a million wanted objects
CHALLENGE = 'Basic realm="forge"'

_ENDPOINTS = ("/info/refs", "/git-upload-pack", "/git-receive-pack")


def is_git_request() -> bool:
    path = request_path()
    return path.endswith(_ENDPOINTS) and "/-/" not in path


def refusal(status: int, message: str) -> Response:
    """Git shows a plain-text body to its user."""
    return Response(f"{printable(message)}\n", status, mimetype="text/plain")


def missing_mirror() -> Response:
    response = refusal(*why_missing())
    if response.status_code == 401:
        response.headers["WWW-Authenticate"] = CHALLENGE  # or git would send no token
    return response


def why_missing() -> tuple[int, str]:
    """The answer never depends on the name, so a private mirror looks like a missing one."""
    with site().store.db.reading() as connection:
        may_be_private = mirrors.any_is_private(connection)
    if not may_be_private:
        return 404, "There is no such mirror."
    if visitor_token():
        return 404, "There is no such mirror, or your token does not open it."
    return 401, "There is no such mirror, or it is private and needs a token as the password."


@blueprint.get("/info/refs")
def advertise(mirror: Mirror) -> Response:
    service = request.args.get("service")
    if service == "git-receive-pack":
        return refuse_push(mirror)
    if service != "git-upload-pack":
        return refusal(403, "Only git's smart HTTP protocol is served.")
    return _answer(mirror, None, "application/x-git-upload-pack-advertisement")


@blueprint.post("/git-upload-pack")
def upload(mirror: Mirror) -> Response:
    return _answer(mirror, request_body(), "application/x-git-upload-pack-result")


@blueprint.post("/git-receive-pack")
def refuse_push(mirror: Mirror) -> Response:
    return refusal(403, why_no_push(mirror))


def why_no_push(mirror: Mirror) -> str:
    return f"This is a read-only mirror. Push to {mirror.options.upstream}"


def request_body() -> bytes:
    """Inflated, since git compresses all but the shortest."""
    encoding = request.headers.get("Content-Encoding", "identity").lower()
    if encoding == "identity":
        return request.get_data()
    if encoding not in ("gzip", "x-gzip"):
        raise UnsupportedMediaType
    inflater = zlib.decompressobj(16 + zlib.MAX_WBITS)
    try:
        body = inflater.decompress(request.get_data(), MAX_REQUEST_BYTES + 1)
    except zlib.error:
        raise BadRequest("The request is not valid gzip.") from None
    if len(body) > MAX_REQUEST_BYTES:
        raise RequestEntityTooLarge
    return body


def _answer(mirror: Mirror, body: bytes | None, content_type: str) -> Response:
    if mirror.last_success_at is None:
        return refusal(409, "This mirror has not been synced yet.")
    if request.method == "HEAD":
        return HeadersOnly(content_type=content_type)
    versions = re.findall(r"\bversion=[012]\b", request.headers.get("Git-Protocol", ""))
    try:
        return Fetch(site(), mirror, max(versions, default=""), body).respond(content_type)
    except CommandError:
        if body is None:
            raise
        raise BadRequest("This is not a valid request for git-upload-pack.") from None
