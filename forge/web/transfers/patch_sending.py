"""Sends a patch from the cache: today's, or the one that has a wanted checksum."""

import hashlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import msgspec
from flask import Response, g, request

from forge.base.content import Content
from forge.db import generations, served_patches
from forge.git import patches
from forge.records.files import Digest
from forge.records.mirrors import Mirror
from forge.records.patches import Patch
from forge.web import arguments
from forge.web.access import charge_for_costly_work, is_operator
from forge.web.site import site
from forge.web.transfers import cached, checksums
from forge.web.transfers.files import SANDBOX, HeadersOnly, repr_digest
from forge.web.transfers.patch_recipes import POSSIBLE_ID_DIGITS, Changes, Style


class Subject(NamedTuple):
    """What an address names, as far as that is known without walking the history."""

    version: str  # changes whenever `read` would give other commits
    read: Callable[[], Changes]
    can_move: bool
    read_earlier: Callable[[], Iterable[Changes]] = tuple  # what it may have named before


def send_patch(mirror: Mirror, style: Style, find: Callable[[], Subject]) -> Response:
    """`find` is called late, since a checksum can be served after its ref has been deleted."""
    if wanted := checksums.wanted_digest():
        return _send_wanted(mirror, style, find, wanted)
    subject = find()
    etag = _etag(style, subject.version)
    if request.if_none_match.contains_weak(etag):
        return Response(status=304, headers=_headers(etag))
    changes = subject.read()
    patch = style.patch(changes)
    checksums.note_made_from(patch.commit_ids)
    if changes.is_provisional:
        etag = _etag(style, f"{changes.old} {changes.new}")
        if request.if_none_match.contains_weak(etag):
            return Response(status=304, headers=_headers(etag))
    if request.method != "HEAD":
        file = _make(mirror, patch)
    elif found := site().store.cache.find(_product(mirror, patch).key):
        file = found
    else:
        return HeadersOnly(headers=_headers(etag))
    if subject.can_move or changes.is_provisional:
        _record(mirror, style, patch, file)
    return _send(mirror, patch, file, etag)


def _send_wanted(
    mirror: Mirror, style: Style, find: Callable[[], Subject], wanted: Digest
) -> Response:
    candidates = _candidates(mirror, style, find, wanted)
    patch, file = checksums.first_matching(wanted, candidates, partial(_make, mirror))
    checksums.note_made_from(patch.commit_ids)
    _record(mirror, style, patch, file)  # some clients never ask without the checksum
    if request.if_none_match.contains_weak(wanted.hex):
        file.close()
        return Response(status=304, headers=_headers(wanted.hex))
    return _send(mirror, patch, file, wanted.hex)


def _etag(style: Style, version: str) -> str:
    return hashlib.sha256(f"{'/'.join(map(str, style))} {version}".encode()).hexdigest()[:40]


def _headers(etag: str) -> dict[str, str]:
    return {**SANDBOX, "Content-Type": "text/plain; charset=utf-8", "ETag": f'W/"{etag}"'}


def _product(mirror: Mirror, patch: Patch) -> cached.Product:
    return cached.Product(mirror, msgspec.json.encode(patch).decode(), patch.commit_ids)


def _make(mirror: Mirror, patch: Patch) -> Content:
    return cached.produced(
        _product(mirror, patch),
        lambda limits: patches.stream_patch(site().store.repository(mirror.id), patch, limits),
    )


def _send(mirror: Mirror, patch: Patch, file: Content, etag: str) -> Response:
    headers = _headers(etag) | repr_digest(file.sha256 or file.hash())
    return cached.send(_product(mirror, patch), file, headers, allow_range=False)


def _address(style: Style) -> str:
    """The path below the mirror, and the arguments that shape the bytes."""
    is_straight = request.args.get("straight") == "true"
    return f"{style.full_index} {is_straight} {arguments.ref_type()} {g.address}"


def _record(mirror: Mirror, style: Style, patch: Patch, file: Content) -> None:
    """Notes what a visitor was given at this address. Closes the file if that fails."""
    if is_operator():
        return
    database, address, sha256 = site().store.db, _address(style), file.sha256 or file.hash()
    try:
        with database.reading() as connection:
            if served_patches.given_at(connection, mirror.id, address, sha256):
                return
        charge_for_costly_work()  # one patch has endless addresses, such as main~0 and main~0~0
        with database.writing() as connection:
            # Otherwise its commits may have been destroyed meanwhile, and must leave no trace.
            if generations.current(connection, mirror.id) == mirror.generation:
                served_patches.record(connection, mirror.id, address, sha256, patch)
    except BaseException:
        file.close()
        raise


def _candidates(
    mirror: Mirror, style: Style, find: Callable[[], Subject], wanted: Digest
) -> Iterator[Patch]:
    """The patches that this address has given or, for `forge pin`, that its host may have."""
    with site().store.db.reading() as connection:
        sha256 = wanted.hex if wanted.algorithm == "sha256" else None
        recorded = served_patches.given_at(connection, mirror.id, _address(style), sha256)
    yield from recorded
    subject = find()
    changes = subject.read()
    yield style.patch(changes)
    yield style.legacy_patch(changes)
    if checksums.is_pinning():
        yield from _guesses(mirror, style, changes, wanted)
        for earlier in subject.read_earlier():
            yield from _guesses(mirror, style, earlier, wanted)


def _guesses(mirror: Mirror, style: Style, changes: Changes, wanted: Digest) -> Iterator[Patch]:
    for variant in style.variants(changes):
        yield variant
        # One build serves to try every length of id.
        with _make(mirror, replace(variant, id_digits=patches.UNCUT_DIGITS)) as uncut:
            fitting = [each for each in POSSIBLE_ID_DIGITS if _fits(uncut, each, wanted)]
        yield from (replace(variant, id_digits=digits) for digits in fitting)


def _fits(uncut: Content, digits: int, wanted: Digest) -> bool:
    digest = hashlib.new(wanted.algorithm)
    for piece in patches.cut(uncut.pieces(), digits):
        digest.update(piece)
    return digest.hexdigest() == wanted.hex
