"""Opens a mirror's API for reading releases."""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager, nullcontext, suppress
from dataclasses import replace
from typing import TypeVar

from forge.base.errors import InvalidInputError
from forge.db.engine import Connection
from forge.db.releases import imports
from forge.mirror import logins, selection
from forge.mirror.releases import bookmark as bookmarks
from forge.mirror.releases.bookmark import Bookmark
from forge.records.mirrors import Mirror
from forge.records.pulls import HostKind
from forge.records.releases import Listed
from forge.store.folder import Store
from forge.upstreams.api import Api, known_api
from forge.upstreams.budget import Budget
from forge.upstreams.client import Client
from forge.upstreams.errors import RefusedError
from forge.upstreams.github.reader import MEDIA_HEADERS
from forge.upstreams.github.releases import GitHubReleases
from forge.upstreams.gitlab.releases import GitLabReleases, read_project
from forge.upstreams.releases import ReleaseReader

T = TypeVar("T")


def load_bookmark(store: Store, mirror: Mirror) -> Bookmark:
    with store.db.reading() as connection:
        return bookmarks.load(connection, mirror.id)


def possible_apis(store: Store, mirror: Mirror, *, with_login: bool) -> list[Api]:
    """One, or two while it is not known which root is the API's. Releases need not be on."""
    api = (
        logins.api_with_token(store, mirror)
        if with_login
        else known_api(mirror.options, mirror.archive_name)
    )
    if api is None:
        raise InvalidInputError("the upstream's API is not known; see --api and --api-url")
    found = [api, replace(api, root=api.other_root)] if api.other_root else [api]
    source = load_bookmark(store, mirror).source
    return [each for each in found if each.url == source] or found


def ask_either(apis: list[Api], ask: Callable[[Api], T]) -> T:
    try:
        return ask(apis[0])
    except RefusedError:
        for other in apis[1:]:
            with suppress(RefusedError):  # the likelier root's refusal is the one to tell
                return ask(other)
        raise


@contextmanager
def open_reader(
    budget: Budget, mirror: Mirror, api: Api, bookmark: Bookmark
) -> Iterator[ReleaseReader]:
    """`bookmark` must be for this API. GitLab's project is noted in it."""
    with closing(Client(api, budget, mirror.options.upstream.url, bookmark.project_path)) as client:
        if api.kind is HostKind.GITHUB:
            client.headers.update(MEDIA_HEADERS)
            yield ReleaseReader(client, GitHubReleases())
        else:
            bookmark.project = bookmark.project or read_project(client)
            yield ReleaseReader(client, GitLabReleases(bookmark.project, api.url))


def is_followed(mirror: Mirror, tag: str) -> bool:
    return selection.passes(tag, mirror.options.tags)


def store_listed(connection: Connection, mirror: Mirror, listed: Iterable[Listed]) -> None:
    followed = [each for each in listed if is_followed(mirror, each.release.tag)]
    imports.store(connection, mirror.id, followed, int(time.time()))


def reread_release(store: Store, mirror: Mirror, tag: str, *, with_login: bool) -> None:
    """Stores what the API says of one release now.

    A 404 changes nothing: unlike an import, this has no list to show that the project is there.
    """
    listed = read_release(store, mirror, tag, with_login=with_login)
    with store.db.writing() as connection:
        imports.store(connection, mirror.id, [listed], int(time.time()))


def read_release(store: Store, mirror: Mirror, tag: str, *, with_login: bool) -> Listed:
    """With no login a stranger may be the cause, so it leaves part of the rate limit to imports."""
    known = load_bookmark(store, mirror)

    def ask(api: Api) -> Listed:
        bookmark = known if known.source == api.url else Bookmark()
        budget = Budget(store, api.root, api.token)
        sparing = nullcontext() if with_login else budget.routine()
        with sparing, open_reader(budget, mirror, api, bookmark) as reader:
            if listed := reader.by_tag(tag):
                return listed
        raise RefusedError(404, f"the API has no release of the tag {tag}")

    return ask_either(possible_apis(store, mirror, with_login=with_login), ask)
