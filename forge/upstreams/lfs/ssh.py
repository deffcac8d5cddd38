"""Asks an SSH host where its Git LFS server is, and for the header that opens it."""

import re

import msgspec

from forge.base.errors import Cause, CommandError, SyncError
from forge.git.remote import explain_failure
from forge.git.ssh import run_for_repository
from forge.git.transport import Login, transport_for
from forge.records.addresses import Address
from forge.upstreams.lfs.actions import Action, read_action
from forge.upstreams.lfs.errors import QuotaError, is_about_quota, without_secrets
from forge.upstreams.strangers import WebAddress
from forge.upstreams.values import Value

_PROGRAM = "git-lfs-authenticate"
_NOT_THERE = re.compile(f"{_PROGRAM}:.*not found")  # Gerrit's exit status does not tell


def authenticate(repository: Address, login: Login, default: WebAddress) -> Action:
    """A host that lacks the command leaves the default address, with no header."""
    transport = transport_for(repository, login)
    try:
        answer = run_for_repository(repository, transport, _PROGRAM, ["download"])
    except CommandError as error:
        if _NOT_THERE.search(error.stderr):
            return Action(default)
        raise _explain(error, explain_failure(error, transport)) from None
    if not answer.strip():
        return Action(default)
    try:
        return read_action(Value(msgspec.json.decode(answer, type=dict)), default)
    except (ValueError, RecursionError, msgspec.DecodeError):  # not echoed: it may hold a token
        raise SyncError(Cause.OTHER, f"the answer of {_PROGRAM} is not a JSON object") from None


def _explain(error: CommandError, as_for_git: SyncError) -> SyncError:
    said = without_secrets(" ".join(error.stderr.split()), ())[-300:] or "no message"
    if is_about_quota(said):
        return QuotaError(said)
    if as_for_git.cause is Cause.OTHER:
        return SyncError(Cause.OTHER, f"the upstream refused {_PROGRAM} ({said})")
    return SyncError(as_for_git.cause, without_secrets(str(as_for_git), ()))
