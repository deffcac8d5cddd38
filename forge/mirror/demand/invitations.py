"""Lets requests fetch the submodules of a mirror made on demand, if they are on its own host.

A recursive clone asks for each submodule by itself, and many lie outside the operator's prefixes.
Only branches and tags count: on GitHub, anyone can make a repository serve a commit of theirs.
"""

from collections.abc import Collection
from contextlib import suppress

from forge.base.errors import ForgeError
from forge.db.demand import mirrors as demand_mirrors
from forge.git.repository import Repository, open_repository
from forge.git.submodules import SubmoduleReader
from forge.records.addresses import Address
from forge.records.mirrors import Mirror
from forge.store.folder import Store
from forge.upstreams.submodules import judge, parse_git_address


def invite_submodules(store: Store, mirror: Mirror, tips: Collection[str]) -> None:
    """The newest tips go first, in case there are more submodules than may be invited."""
    reader, upstream = SubmoduleReader(), mirror.options.upstream
    keys: dict[str, None] = {}  # a set that keeps its order
    seen: set[str] = set()
    with open_repository(store.repository(mirror.id)) as repository:
        commit_ids = set(filter(repository.is_commit, map(repository.peel, tips)))
        naming = [each for each in commit_ids if _named(reader, repository, each)]
        for commit_id in sorted(naming, key=lambda each: -repository.commit(each).committed_at):
            new = sorted(_named(reader, repository, commit_id) - seen)
            seen.update(new)
            for url in new:
                if key := _key_if_allowed(url, upstream):
                    keys[key] = None
            if len(keys) >= demand_mirrors.MAX_INVITATIONS:
                break
    if keys:
        with store.db.writing() as connection:
            demand_mirrors.invite(connection, mirror.id, list(keys))


def _named(reader: SubmoduleReader, repository: Repository, commit_id: str) -> set[str]:
    with suppress(ForgeError):  # an unreadable `.gitmodules` names nothing
        return reader.addresses(repository, commit_id)
    return set()


def _key_if_allowed(url: str, upstream: Address) -> str | None:
    with suppress(ForgeError):
        if isinstance(verdict := judge(parse_git_address(url, upstream), upstream), Address):
            return verdict.key
    return None
