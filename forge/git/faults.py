"""Tells the failures of git that a repository's content causes from those of the machine."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from forge.base.errors import BadObjectError, CommandError, TooLargeError

# Git has one exit status for all of them, so its words must tell. They are never translated here.
_MALFORMED = re.compile(
    "too-short tree|in tree entry|not a tree|bogus commit|bad parents|bad tree pointer|bad file$"
    "|no such path|is outside repository|internal error in blame|invalid path",
    re.MULTILINE,
)
_MISSING = re.compile(
    r"(?:(?:unable to|could not|cannot) (?:read|parse)|bad) (?:(?:tree|blob|commit|object) )*"
    r"\(?[0-9a-f]{40}",
    re.IGNORECASE,
)
_OF_THE_MACHINE = re.compile("Permission denied|Input/output error|Too many open files")
_TOO_DEEP = re.compile("maximum allowed tree depth|status -11$")  # an older git overflows its stack
_OUT_OF_MEMORY = re.compile("out of memory|Cannot allocate memory", re.IGNORECASE)


@contextmanager
def explaining_failures() -> Iterator[None]:
    try:
        yield
    except CommandError as error:
        said = f"{error.stderr}\n{error}"
        if error.timed_out or _OF_THE_MACHINE.search(said):
            raise
        if _TOO_DEEP.search(said):
            raise TooLargeError("the folders are nested too deeply") from error
        if _OUT_OF_MEMORY.search(said):
            raise TooLargeError("git needs more memory than one request may use") from error
        if _MALFORMED.search(said):
            raise BadObjectError("malformed", str(error)) from error
        if _MISSING.search(said):
            raise BadObjectError("missing", str(error)) from error
        raise
