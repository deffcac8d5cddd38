"""How a sync or an import tells of its progress, and of its failure."""

import logging
from collections.abc import Callable
from typing import NamedTuple

from forge.base import disk
from forge.base.errors import Cause, ForgeError, SyncError
from forge.base.text import printable
from forge.db.engine import UnavailableError

OUTAGES = (Cause.UNREACHABLE, Cause.TIMEOUT)  # the host is at fault, not one repository

log = logging.getLogger(__name__)


class Progress(NamedTuple):
    text: str
    on_upstream: bool  # whether what follows waits for the upstream, or is work of our own


Report = Callable[[Progress], None]


def as_sync_error(error: Exception) -> SyncError:
    """An outage of the database is raised again: it must not count against the mirror."""
    if isinstance(error, UnavailableError):
        raise error
    if isinstance(error, SyncError):
        return error
    if "the disk is full" in str(error):
        return SyncError(Cause.DISK_FULL, str(error))
    if disk.is_full(error) or any(words in str(error) for words in ("No space left", "Disk quota")):
        return SyncError(Cause.DISK_FULL, f"the disk is full ({error})")
    if not isinstance(error, ForgeError | OSError):
        log.error("unexpected failure in a sync", exc_info=error)
    return SyncError(Cause.OTHER, printable(str(error) or repr(error)))
