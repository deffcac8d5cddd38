"""Reads a committed file that has the syntax of git's configuration, such as `.gitmodules`."""

from forge.base.errors import BadObjectError, CommandError
from forge.base.text import from_bytes
from forge.git.command import Git
from forge.git.process import Limits


def parse_config(content: bytes, subject: str, limits: Limits) -> list[tuple[str, str]]:
    """The keys and values, in order. `subject` names the file in an error.

    Git parses it, since quoting and escapes must mean here what they mean in a clone.
    """
    # Not `--blob`, with which git would refuse a byte order mark that it accepts in a checkout.
    arguments = ("config", "--no-includes", "--null", "--list", "--file", "-")
    try:
        listing = from_bytes(Git().run(*arguments, stdin=content, limits=limits))
    except CommandError as error:
        if error.timed_out:
            raise
        raise BadObjectError("malformed", f"git cannot read {subject}") from None
    settings = (each.partition("\n") for each in listing.split("\0") if each)
    return [(key, value) for key, _, value in settings]
