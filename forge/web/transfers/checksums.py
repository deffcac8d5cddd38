"""`?sha256=`: a request for exactly the bytes of one checksum, or else for a 404."""

import re
from collections.abc import Callable, Collection, Iterable
from typing import TypeVar

from flask import Response, request
from flask_babel import gettext
from werkzeug.exceptions import BadRequest

from forge.base.content import Content
from forge.base.errors import NotFoundError
from forge.base.sums import sha256sum_line
from forge.records.files import Digest
from forge.web.access import operators_request
from forge.web.site import site

CHECKSUM_SUFFIX = ".sha256"

T = TypeVar("T")


def wanted_digest() -> Digest | None:
    """From `?sha256=`, or from `forge pin`, whose digest may be a SHA-512."""
    if (asked := operators_request()) and asked.digest:
        return asked.digest
    if "sha256" not in request.args:
        return None
    typed = request.args["sha256"].strip().lower()
    if not re.fullmatch("[0-9a-f]{64}", typed):
        raise BadRequest(gettext("A SHA-256 checksum has 64 hexadecimal digits."))
    return Digest("sha256", typed)


def is_pinning() -> bool:
    """Whether to try every recipe that might give the digest, not only those served before."""
    asked = operators_request()
    return bool(asked and asked.digest)


def note_made_from(commit_ids: Collection[str]) -> None:
    """Tells `forge pin` which commits the answer holds, so that `forge forget` can find it."""
    if asked := operators_request():
        asked.commit_ids = list(commit_ids)


def has_digest(content: Content, wanted: Digest) -> bool:
    if wanted.algorithm == "sha256" and content.sha256:
        return content.sha256 == wanted.hex
    with site().long_wait():
        found = content.hash(wanted.algorithm)
    content.seek(0)
    return found == wanted.hex


def first_matching(
    wanted: Digest, candidates: Iterable[T], make: Callable[[T], Content]
) -> tuple[T, Content]:
    """Makes each in turn, until one has the digest. The caller takes over that file."""
    for candidate in candidates:
        content = make(candidate)
        if has_digest(content, wanted):
            return candidate, content
        content.close()
    raise not_given(wanted)


def not_given(wanted: Digest) -> NotFoundError:
    return NotFoundError("checksum", wanted.hex)


def send_line(sha256: str, file_name: str) -> Response:
    return Response(sha256sum_line(sha256, file_name), mimetype="text/plain")
