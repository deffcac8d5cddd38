"""Finds the commits and files that a request names."""

import re

from forge.base.errors import AmbiguousIdError, NoCommitError, NotFoundError, TooLargeError
from forge.records.mirrors import Mirror
from forge.store import revisions
from forge.store.revisions import Revision
from forge.web import arguments
from forge.web.repository import reading
from forge.web.site import site

MAX_ENCODED_BYTES = 10 * 2**20


def find_revision(mirror: Mirror, name: str) -> Revision | None:
    """With no name, the default branch."""
    try:
        if not name:
            return revisions.default_revision(site().store, mirror)
        return revisions.resolve(site().store, mirror, name, arguments.ref_type())
    except (NotFoundError, NoCommitError, AmbiguousIdError):
        return None


def has_object(mirror: Mirror, kind: str, object_id: str) -> bool:
    """Whether this is the full id of one of the mirror's commits, tags, trees or blobs."""
    if not re.fullmatch("[0-9a-fA-F]{40}", object_id):
        return False
    with reading(mirror) as reader:
        return reader.repository.type_name(object_id) == kind


def content_to_encode(mirror: Mirror, blob_id: str) -> bytes:
    """A file's bytes, if they are few enough to be sent within JSON."""
    with reading(mirror) as reader:
        if reader.repository.size(blob_id) > MAX_ENCODED_BYTES:
            raise TooLargeError("the file is over 10 MiB; ask for its raw form")
        return reader.repository.content(blob_id)
