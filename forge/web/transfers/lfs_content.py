"""Sends the content that a Git LFS pointer stands for, or says why the mirror lacks it."""

from contextlib import suppress

from flask import Response, request

from forge.base.errors import CannotResumeError, DamagedFileError, NoLfsContentError
from forge.records.files import Digest
from forge.records.lfs import Pointer
from forge.records.mirrors import Mirror
from forge.store import lfs
from forge.store.lfs_absences import absences, is_lasting
from forge.web.access import is_operator
from forge.web.site import site
from forge.web.transfers import lfs_wishes, resuming
from forge.web.transfers.files import (
    SANDBOX,
    HeadersOnly,
    can_follow,
    repr_digest,
    send_content,
    send_growing,
)
from forge.web.transfers.kept import kept_has_digest, open_kept
from forge.web.transfers.presenting import START_BYTES, UNREAD, presentation

# A smaller object is awaited, since its first bytes decide its type.
_FOLLOWED_FROM_BYTES = 2**20


def send(mirror: Mirror, pointer: Pointer, name: str, *, may_follow: bool = True) -> Response:
    """Has the object fetched if need be, except for HEAD."""
    offers = lfs.offers(site().store, mirror.id, pointer)
    if resuming.is_blind_resume() and offers.spoiled.exists():  # the client may hold wrong bytes
        raise CannotResumeError
    absence = absences(site().store, mirror, [pointer]).get(pointer)
    if not absence:
        with suppress(DamagedFileError):  # the upstream may still have it
            return _send_held(pointer, name)
    elif is_lasting(absence):
        raise absence
    if request.method == "HEAD" and not is_operator():
        headers = _headers(pointer, name, UNREAD) | _for_ranges(pointer)
        return HeadersOnly(headers=headers | {"Content-Length": str(pointer.size)})
    may_follow = may_follow and can_follow() and pointer.size > _FOLLOWED_FROM_BYTES
    if growing := lfs_wishes.obtain_or_follow(
        mirror, pointer, may_follow=may_follow, is_damaged=not absence
    ):
        # No ETag: a client would resume with it, although its part has not been checked.
        return send_growing(growing, _headers(pointer, name, UNREAD), pointer.size)
    if absence := absences(site().store, mirror, [pointer]).get(pointer):
        raise absence
    return _send_held(pointer, name)


def send_if_it_has(mirror: Mirror, pointer: Pointer, name: str, wanted: Digest) -> Response | None:
    """None unless the object has that digest. One that is held is sent even after `--no-lfs`."""
    if wanted.algorithm == "sha256" and wanted.hex != pointer.oid:
        return None
    with suppress(NoLfsContentError, DamagedFileError):
        if mirror.options.lfs and wanted.hex == pointer.oid:
            return send(mirror, pointer, name, may_follow=False)
        with site().store.db.reading() as connection:
            is_held = lfs.held_among(connection, mirror.id, [pointer])
        if is_held and kept_has_digest(pointer.oid, wanted):
            return _send_held(pointer, name)
    return None


def _send_held(pointer: Pointer, name: str) -> Response:
    if request.if_none_match.contains_weak(pointer.oid):
        return Response(status=304, headers=SANDBOX | _for_ranges(pointer))
    content = open_kept(pointer.oid)
    headers = _headers(pointer, name, content.read(START_BYTES)) | _for_ranges(pointer)
    return send_content(content, headers, allow_range=resuming.matches_if_range(headers["ETag"]))


def _headers(pointer: Pointer, name: str, start: bytes) -> dict[str, str]:
    return SANDBOX | repr_digest(pointer.oid) | presentation(name, start)


def _for_ranges(pointer: Pointer) -> dict[str, str]:
    return {"ETag": f'"{pointer.oid}"', "Accept-Ranges": "bytes"}
