"""What a client of an API may be told about why its request failed."""

from forge.base.errors import (
    BadObjectError,
    CannotResumeError,
    CommandError,
    DemandError,
    IncompleteError,
    NoLfsContentError,
    NotFetchedError,
    TooLargeError,
    UnarchivableError,
)
from forge.base.text import printable

_EXPLAINED = (
    CannotResumeError,
    DemandError,
    IncompleteError,
    NoLfsContentError,
    NotFetchedError,
    TooLargeError,
    UnarchivableError,
)


def public_cause(error: Exception) -> str | None:
    """None for an error whose message may hold private detail, such as a path on the server."""
    if isinstance(error, _EXPLAINED):
        return printable(str(error))
    if isinstance(error, BadObjectError):
        return f"a git object that this needs is {error.reason}"
    if isinstance(error, CommandError) and error.timed_out:
        return "reading the repository takes too long"
    return None
