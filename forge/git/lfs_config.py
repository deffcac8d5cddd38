"""Reads what a repository says of where its Git LFS objects are."""

from pathlib import Path

from forge.base.errors import TooLargeError
from forge.base.text import from_bytes
from forge.git.command import QUICK, Git
from forge.git.committed_config import parse_config
from forge.git.repository import Repository
from forge.git.trees import find_file

MAX_LFSCONFIG_BYTES = 2**16

_KEYS = ("lfs.url", "remote.origin.lfsurl")  # the first that is set wins


def configured_server(repository: Repository, commit_id: str) -> str | None:
    """The address in the commit's `.lfsconfig`. Anyone who can commit has chosen it."""
    if not (entry := find_file(repository, commit_id, ".lfsconfig")):
        return None
    if repository.size(entry.id) > MAX_LFSCONFIG_BYTES:
        raise TooLargeError("it is over 64 KiB")
    settings = dict(parse_config(repository.content(entry.id), "it", QUICK))
    return next((settings[key] for key in _KEYS if settings.get(key)), None)


def objects_folder(upstream: Path) -> Path:
    """Where git-lfs stores the objects of a local repository: bare, checked out, or a worktree."""
    if not (upstream / ".git").exists():
        return upstream / "lfs" / "objects"
    arguments = ("rev-parse", "--path-format=absolute", "--git-common-dir")
    common = from_bytes(Git(upstream / ".git").run(*arguments)).removesuffix("\n")
    return Path(common, "lfs", "objects")
