"""The errors that lower layers raise, and that `cli` and `web` each translate in one place."""

from enum import StrEnum
from pathlib import Path
from typing import Literal

Missing = Literal[
    "mirror", "ref", "tag", "commit", "path", "checksum", "pull request", "release", "asset"
]


class ForgeError(Exception):
    """A failure whose message is fit to show to the operator."""


class InvalidInputError(ForgeError):
    """A name, address or setting that cannot be used."""


class NotFoundError(ForgeError):
    """Something asked for by name does not exist."""

    def __init__(self, kind: Missing, name: str) -> None:
        super().__init__(f"there is no {kind} named '{name}'")
        self.kind = kind
        self.name = name


class AmbiguousIdError(ForgeError):
    """An abbreviated id fits more than one commit."""

    def __init__(self, prefix: str) -> None:
        super().__init__(f"more than one commit starts with {prefix}; give more digits")
        self.prefix = prefix


class NoCommitError(ForgeError):
    """A tag points at a tree or a blob, so it has no date and no stable archive."""

    def __init__(self, name: str) -> None:
        super().__init__(f"the tag '{name}' does not point at a commit")
        self.name = name


class BusyError(ForgeError):
    """There is no room for more work now. Trying again later may succeed."""


class OverRateError(ForgeError):
    """A client has used up its allowance of costly work."""

    def __init__(self, seconds: int) -> None:
        super().__init__(f"too many costly requests; try again in {seconds} seconds")
        self.seconds = seconds


class TooLargeError(ForgeError):
    """Showing this would take more time or memory than one request may use."""


class UnarchivableError(ForgeError):
    """A commit's tree is past a limit, or holds a name that is unsafe to unpack."""

    def __init__(
        self,
        reason: Literal["paths", "path bytes", "size", "depth", "name", "submodules", "nesting"],
        detail: str,
    ) -> None:
        """`detail` is the limit, or the unsafe path."""
        explanations = {
            "paths": f"it has more than {detail} paths",
            "path bytes": f"its paths take more than {detail} bytes",
            "size": f"its files take more than {detail} bytes",
            "depth": f"its folders are nested more than {detail} deep",
            "name": f"the path '{detail}' is unsafe to unpack",
            "submodules": f"it has more than {detail} submodules",
            "nesting": f"its submodules are nested more than {detail} deep",
        }
        super().__init__(f"this commit cannot be archived: {explanations[reason]}")
        self.reason = reason
        self.detail = detail


class IncompleteError(ForgeError):
    """An archive would lack a submodule, or the content of a Git LFS file."""

    def __init__(
        self,
        reason: Literal["no address", "no mirror", "no commit", "no lfs", "no object"],
        path: str,
        detail: str = "",
    ) -> None:
        """`detail` is the submodule's address, or the id of the commit or object."""
        explanation = {
            "no address": f"the submodule '{path}' has no usable address in .gitmodules",
            "no mirror": f"the submodule '{path}' is not mirrored here, or is private: {detail}",
            "no commit": f"the mirror of the submodule '{path}' lacks the commit {detail}",
            "no lfs": f"the mirror of the submodule '{path}' has no Git LFS content",
            "no object": f"the content of the Git LFS file '{path}' is not here: {detail}",
        }[reason]
        super().__init__(f"this archive would be incomplete: {explanation}")
        self.reason = reason
        self.path = path
        self.detail = detail


class DiffLimitError(TooLargeError):
    """A diff or a patch is past one of the limits that the manual states."""

    def __init__(
        self, reason: Literal["paths", "depth", "repeated bytes", "patch bytes"], limit: int
    ) -> None:
        message = {
            "paths": "the diff changes more than {:,} paths",
            "depth": "the diff's folders are nested more than {:,} deep",
            "repeated bytes": "the diff repeats more than {:,} bytes of files",
            "patch bytes": "the patch takes more than {:,} bytes",
        }[reason]
        super().__init__(message.format(limit))
        self.reason = reason
        self.limit = limit


class BadObjectError(ForgeError):
    """A commit, tree or file cannot be used. The message is for the log: it may hold a path."""

    def __init__(self, reason: Literal["missing", "malformed"], message: str) -> None:
        super().__init__(message)
        self.reason = reason


class BuildError(ForgeError):
    """An archive, or another file of the cache, could not be built."""


class BrokenResponseError(ForgeError):
    """A response that has begun cannot be finished. The server closes its connection."""


class NotServedError(ForgeError):
    """The site has no file at an address that `forge pin` asked it for."""


class DamagedFileError(ForgeError):
    def __init__(self, path: Path) -> None:
        super().__init__(f"the kept file {path} is missing or damaged; run `forge doctor`")


class DiskFullError(ForgeError):
    """There is no room for a file, even after the cache has given way."""


class CannotResumeError(ForgeError):
    """A client wants the rest of a download, and may hold the start of another file."""

    def __init__(self) -> None:
        super().__init__("this address may have given another file before; download it afresh")


class CommandError(ForgeError):
    """A program that we started failed or ran out of time."""

    def __init__(self, message: str, *, stderr: str = "", timed_out: bool = False) -> None:
        super().__init__(message)
        self.stderr = stderr
        self.timed_out = timed_out


class Cause(StrEnum):
    """Why a sync failed, in terms that reveal nothing private. Stored in the database."""

    MISSING = "missing"
    DENIED = "denied"
    UNREACHABLE = "unreachable"
    UNTRUSTED = "untrusted"
    TIMEOUT = "timeout"
    DISK_FULL = "disk_full"
    MASS_DELETION = "mass_deletion"
    CUT_OFF = "cut_off"
    QUOTA = "quota"  # of Git LFS
    TOO_LARGE = "too_large"  # for a limit on a download, or on mirrors made on demand
    OTHER = "other"


class NotFetchedError(ForgeError):
    """A file that must come from the upstream is not here yet. Asking again later may succeed."""

    def __init__(
        self,
        reason: Literal["unattended", "slow", "failed"],
        seconds: int,
        cause: Cause | None = None,
    ) -> None:
        message = {
            "unattended": "no sync or worker has begun to fetch this file from the upstream",
            "slow": "this file is still being fetched from the upstream",
            "failed": f"this file could not be fetched from the upstream (cause: {cause})",
        }[reason]
        super().__init__(f"{message}; try again in {seconds} seconds")
        self.reason = reason
        self.seconds = seconds
        self.cause = cause


DemandRefusal = Literal["slow", "unattended", "unreachable", "failed", "rate", "size", "disk"]


class DemandError(ForgeError):
    """What a request needs could be fetched on demand, but is not here."""

    def __init__(self, reason: DemandRefusal, seconds: int | None = None, limit: str = "") -> None:
        """`seconds` is when to try again. `limit` is the value of the setting that refuses it."""
        message = {
            "slow": "this is still being fetched from the upstream",
            "unattended": "no sync or worker has begun to fetch this from the upstream",
            "unreachable": "this is not mirrored yet, and its upstream cannot be reached",
            "failed": "this could not be fetched from the upstream; the site's log has the cause",
            "rate": f"this site has made as many new mirrors as on_demand_rate allows, {limit}",
            "size": f"this repository is larger than on_demand_max_size allows, {limit}",
            "disk": f"this would take more of the disk than on_demand_disk allows, {limit}",
        }[reason]
        super().__init__(f"{message}; try again in {seconds} seconds" if seconds else message)
        self.reason = reason
        self.seconds = seconds
        self.limit = limit


class NoLfsContentError(ForgeError):
    """A mirror does not hold the content of a Git LFS file."""

    def __init__(
        self,
        reason: Literal["off", "unsearched", "unknown", "unfetched", "unexported", "failed"],
        cause: Cause | None = None,
    ) -> None:
        """`cause` is why the last fetch failed. While it is `failed`, no other is tried."""
        failures: dict[Cause | None, str] = {
            Cause.MISSING: "the upstream does not have this Git LFS object",
            Cause.TOO_LARGE: "this Git LFS object is over this site's limit on size",
            Cause.QUOTA: "the upstream's Git LFS quota is spent",
        }
        message = {
            "off": "this mirror has no Git LFS content",
            "unsearched": "this mirror's Git LFS content can be had after its next sync",
            "unknown": "no commit of this mirror refers to this Git LFS object",
            "unexported": "this Git LFS object was in no export that this site has imported",
            "unfetched": "this Git LFS object has not been fetched yet",
            "failed": f"this Git LFS object could not be fetched just now (cause: {cause})",
        }[reason]
        super().__init__(failures.get(cause, message))
        self.reason = reason
        self.cause = cause


class SyncError(ForgeError):
    """A sync failed, and the mirror still serves what it served before."""

    def __init__(self, cause: Cause, message: str) -> None:
        super().__init__(message)
        self.cause = cause
