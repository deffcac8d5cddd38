"""Runs a command on an SSH upstream's host, with the key and the options that git's fetch has."""

import re
import shlex
from collections.abc import Sequence
from urllib.parse import unquote

from forge.base.errors import Cause, SyncError
from forge.git.command import QUICK, clean_environment
from forge.git.process import pipeline
from forge.git.transport import Transport
from forge.records.addresses import Address

MAX_ANSWER_BYTES = 2**16

_NO_SUCH_COMMAND = 127  # a shell's exit status


def run_for_repository(
    address: Address, transport: Transport, program: str, arguments: Sequence[str]
) -> bytes:
    """What `PROGRAM PATH ARGUMENTS` prints there, which is nothing if there is no such program."""
    destination, path = _destination_and_path(address)
    port = address.host.removeprefix(address.hostname).removeprefix(":")
    env = clean_environment() | dict(transport.git.env)
    # As in git, a shell reads the operator's SSH command, but not the arguments after it.
    command = ["/bin/sh", "-c", f'{env["GIT_SSH_COMMAND"]} "$@"', "ssh"]
    if port:
        command += ["-p", port]
    command += ["--", destination, shlex.join([program, path, *arguments])]
    with pipeline([command], env, QUICK, success=(0, _NO_SUCH_COMMAND)) as output:
        if len(said := output.read(MAX_ANSWER_BYTES + 1)) > MAX_ANSWER_BYTES:
            raise SyncError(Cause.OTHER, f"the answer of {program} is over 64 KiB")
    return said


def _destination_and_path(address: Address) -> tuple[str, str]:
    """The path as git sends it: `Address.path` has lost its first slash and its `.git`."""
    if address.url.lower().startswith("ssh://"):
        text = unquote(address.url.partition("://")[2], errors="surrogateescape")
        authority, slash, rest = text.partition("/")
        user, path = authority.rpartition("@")[0], rest if rest.startswith("~") else slash + rest
    else:
        parts = re.fullmatch(r"(?:([^@/]*)@)?(?:\[[^/\]]+\]|[^/:]+):(.*)", address.url, re.DOTALL)
        assert parts
        user, path = parts[1], parts[2]
    hostname = address.hostname.strip("[]")
    return f"{user}@{hostname}" if user else hostname, path
