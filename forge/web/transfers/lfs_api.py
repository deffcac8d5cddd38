"""Git LFS's batch API and its basic transfer, read-only."""

import json
import re
from typing import Any

from flask import Blueprint, Response, g, request
from werkzeug.exceptions import (
    BadRequest,
    Conflict,
    Forbidden,
    HTTPException,
    NotFound,
    RequestEntityTooLarge,
    UnprocessableEntity,
)
from werkzeug.http import HTTP_STATUS_CODES

from forge.base.errors import NoLfsContentError, NotFoundError, OverRateError
from forge.base.text import printable
from forge.records.lfs import Pointer
from forge.records.mirrors import Mirror
from forge.store import lfs
from forge.store.lfs_absences import absences, is_lasting
from forge.web.misses.noting import note_lfs_absences
from forge.web.routing import MIRROR, mirror_path, request_path
from forge.web.site import site
from forge.web.transfers import clone, lfs_content, lfs_wishes
from forge.web.urls import absolute

blueprint = Blueprint("lfs", __name__, url_prefix=f"{MIRROR}/info/lfs")

MEDIA_TYPE = "application/vnd.git-lfs+json"
MAX_BATCH_OBJECTS = 1000  # git-lfs sends 100 unless it is told otherwise
MAX_BATCH_BYTES = 2**18

_ENDPOINT = re.compile(r"/info/lfs/(objects/[^/]+|locks(/verify|/[^/]+/unlock)?)\Z")
_OID = re.compile("[0-9a-f]{64}")
_NO_CONTENT = (
    "This mirror has no Git LFS content. Its operator can add that with `forge edit --lfs`. "
    "To check out the pointers alone, set GIT_LFS_SKIP_SMUDGE=1."
)


def is_lfs_request() -> bool:
    path = request_path()
    return "/info/lfs/" in path and "/-/" not in path and bool(_ENDPOINT.search(path))


def error_answer(error: Exception, status: int, cause: str | None) -> Response:
    """git-lfs prints the message. `cause` is what anyone may be told of the error."""
    if isinstance(error, NotFoundError) or (status == 404 and not request.url_rule):
        return _missing_mirror()
    if isinstance(error, HTTPException):
        message = error.description
    else:
        message = str(error) if isinstance(error, OverRateError) else cause
    return _json({"message": printable(message or HTTP_STATUS_CODES[status])}, status)


def _missing_mirror() -> Response:
    status, message = clone.why_missing()
    if status == 401 and "Authorization" in request.headers:
        status = 403  # git-lfs would ask its credential helper again, without end
    response = _json({"message": message}, status)
    if status == 401:  # unlike WWW-Authenticate, this makes no browser ask for a password
        response.headers["LFS-Authenticate"] = clone.CHALLENGE
    return response


def _json(body: dict[str, Any], status: int = 200) -> Response:
    return Response(json.dumps(body), status, content_type=MEDIA_TYPE)


@blueprint.post("/objects/batch")
def batch(mirror: Mirror) -> Response:
    asked = _read_batch()
    if asked.get("operation") == "upload":
        raise _read_only(mirror)
    if not mirror.options.lfs:
        raise NotFound(_NO_CONTENT)
    pointers = _pointers_to_download(asked)
    absent = absences(site().store, mirror, pointers)
    coming = [each for each, absence in absent.items() if absence.reason == "unfetched"]
    lfs_wishes.wish(mirror, coming)
    refused = ((each.oid, why) for each, why in absent.items() if why.reason != "unfetched")
    note_lfs_absences(mirror, refused)
    # The client's own spelling of the mirror, to which its login may be tied.
    objects = absolute(f"{request.script_root}{mirror_path()}/info/lfs/objects")
    answers = [_describe(each, absent.get(each), objects) for each in pointers]
    return _json({"transfer": "basic", "objects": answers, "hash_algo": "sha256"})


def unknown_in_batch(mirror: Mirror) -> list[str]:
    """The ids of the objects that the request asks for, and that no commit here refers to."""
    if (asked := _read_batch()).get("operation") != "download":
        return []
    absent = absences(site().store, mirror, _pointers_to_download(asked))
    return sorted(each.oid for each, why in absent.items() if why.reason == "unknown")


def _describe(
    pointer: Pointer, absence: NoLfsContentError | None, objects_url: str
) -> dict[str, Any]:
    named = {"oid": pointer.oid, "size": pointer.size}
    if absence and absence.reason != "unfetched":
        code = 404 if is_lasting(absence) else 503
        return {**named, "error": {"code": code, "message": str(absence)}}
    action = {"href": f"{objects_url}/{pointer.oid}", **_login_to_repeat()}
    return {**named, "actions": {"download": action}}


def _login_to_repeat() -> dict[str, Any]:
    """git-lfs logs in to a download by itself, except with `https://TOKEN@HOST/...`."""
    sent = request.headers.get("Authorization", "")
    login = request.authorization if sent.isascii() and g.mirror.options.private else None
    is_name_alone = login and login.username and not login.password
    return {"header": {"Authorization": sent}} if is_name_alone else {}


def _read_batch() -> dict[str, Any]:
    if (request.content_length or 0) > MAX_BATCH_BYTES:  # the server states it for chunks too
        raise RequestEntityTooLarge(f"A batch may take at most {MAX_BATCH_BYTES:,} bytes.")
    try:
        asked = json.loads(request.get_data())
    except (ValueError, RecursionError):
        raise BadRequest("The request is not valid JSON.") from None
    if not isinstance(asked, dict):
        raise UnprocessableEntity("The request must be a JSON object.")
    return asked


def _pointers_to_download(asked: dict[str, Any]) -> list[Pointer]:
    if asked.get("operation") != "download":
        raise UnprocessableEntity("The operation must be 'download'.")
    if (asked.get("hash_algo") or "sha256") != "sha256":
        raise Conflict("Objects are named by sha256 only.")
    transfers = asked.get("transfers") or ["basic"]
    if not (isinstance(transfers, list) and "basic" in transfers):
        raise UnprocessableEntity("Only the basic transfer is served.")
    if not isinstance(objects := asked.get("objects"), list):
        raise UnprocessableEntity("'objects' must be a list.")
    if len(objects) > MAX_BATCH_OBJECTS:
        raise RequestEntityTooLarge(f"A batch may name at most {MAX_BATCH_OBJECTS:,} objects.")
    return [_pointer(each) for each in objects]


def _pointer(named: Any) -> Pointer:
    match named:
        case {"oid": str(oid), "size": int(size)} if _OID.fullmatch(oid) and 0 <= size < 2**63:
            return Pointer(oid, int(size))
    raise UnprocessableEntity("An object needs an 'oid' of 64 hexadecimal digits, and a 'size'.")


@blueprint.get("/objects/<oid>")
def download(mirror: Mirror, oid: str) -> Response:
    if not mirror.options.lfs:
        raise NotFound(_NO_CONTENT)
    with site().store.db.reading() as connection:
        referred = lfs.referred_among(connection, mirror.id, [oid] if _OID.fullmatch(oid) else [])
    if oid not in referred:
        raise NoLfsContentError("unknown")
    return lfs_content.send(mirror, Pointer(oid, referred[oid].size), oid)


@blueprint.put("/objects/<oid>")
def refuse_upload(mirror: Mirror, oid: str) -> Response:
    raise _read_only(mirror)


@blueprint.route("/locks", methods=["GET", "POST"])
@blueprint.post("/locks/verify")
@blueprint.post("/locks/<_number>/unlock")
def refuse_locking(mirror: Mirror, _number: str = "") -> Response:
    raise Forbidden(f"This is a read-only mirror. Locks are at {mirror.options.upstream}")


def _read_only(mirror: Mirror) -> Forbidden:
    return Forbidden(clone.why_no_push(mirror))
