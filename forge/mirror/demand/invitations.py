"""Lets requests fetch the submodules of a mirror made on demand, if they are on its own host.

A recursive clone asks for each submodule by itself, and many lie outside the operator's prefixes.
Only branches and tags count: on GitHub, anyone can make a repository serve a commit of theirs.
"""

from collections.abc import Collection
from contextlib import suppress

from forge.base.errors import ForgeError
from forge.db.demand import mirrors as demand_mirrors
from forge.git.repository import open_repository
from forge.git.submodules import SubmoduleReader
from forge.records.addresses import Address
from forge.records.mirrors import Mirror
from forge.store.folder import Store
from forge.upstreams.submodules import judge, parse_git_address


def invite_submodules(store: Store, mirror: Mirror, tips: Collection[str]) -> None:
    reader, upstream = SubmoduleReader(), mirror.options.upstream
    urls: set[str] = set()
    with open_repository(store.repository(mirror.id)) as repository:
        for commit_id in filter(repository.is_commit, map(repository.peel, tips)):
            with suppress(ForgeError):  # an unreadable `.gitmodules` names nothing
                urls |= reader.addresses(repository, commit_id)
            if len(urls) > demand_mirrors.MAX_INVITATIONS * 10:  # many are spellings of one
                break
    keys = set()
    for url in urls:
        with suppress(ForgeError):
            if isinstance(verdict := judge(parse_git_address(url, upstream), upstream), Address):
                keys.add(verdict.key)
    if keys:
        with store.db.writing() as connection:
            demand_mirrors.invite(connection, mirror.id, keys)
