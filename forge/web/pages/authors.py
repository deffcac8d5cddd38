"""Chooses the `.mailmap` by which the pages of commits and blame name people."""

from contextlib import suppress

from forge.base.errors import NotFoundError
from forge.git.mailmap import Mailmap, read_mailmap
from forge.records.mirrors import Mirror
from forge.store.revisions import default_revision
from forge.web.repository import Reader
from forge.web.site import site


def mailmap_for(mirror: Mirror, commit_id: str, reader: Reader) -> Mailmap:
    """As in git, the default branch's, which knows the latest names. Else the commit's own."""
    with suppress(NotFoundError):
        latest = default_revision(site().store, mirror).commit_id
        if mailmap := read_mailmap(reader.repository, latest):
            return mailmap
    return read_mailmap(reader.repository, commit_id) or Mailmap()
