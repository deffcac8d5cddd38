"""Lists an owner's repositories through the API of GitHub, GitLab or Gitea."""

from collections.abc import Callable, Iterator
from urllib.parse import quote

from forge.base.errors import Cause, SyncError
from forge.base.text import fold
from forge.records.owners import Listed, OwnerApi
from forge.upstreams.client import Answer, Client
from forge.upstreams.errors import RefusedError
from forge.upstreams.paging import Page, PageSize
from forge.upstreams.values import Value

MAX_REPOSITORIES = 20_000
MAX_PAGES = 1_000

# Oldest first, so that a repository which is created meanwhile shifts no page.
_GITHUB_ORDER = "sort=created&direction=asc"
_GITLAB_ORDER = "order_by=id&sort=asc"


def list_repositories(client: Client, kind: OwnerApi, on_page: Callable[[], None]) -> list[Listed]:
    """The whole list, or an error."""
    reader, api = _Reader(client, kind, on_page), client.api
    try:
        for route in _routes(client, kind):
            if (listed := reader.read(route)) is not None:
                return listed
    except RefusedError as error:
        if error.status != 401:
            raise
        cause = "the token is wrong or has expired" if api.token else "the host wants a token"
        raise RefusedError(401, f"{cause}: {error}") from None
    raise SyncError(
        Cause.MISSING,
        f"{api.root} knows no organisation, group or user named {api.project}; a private one "
        "needs a token that sees it, and a repository is added without --owner",
    )


def _routes(client: Client, kind: OwnerApi) -> Iterator[str]:
    """Each host has one route for groups and another for users, and a name does not tell which."""
    root = client.project_path.removesuffix(client.api.project)
    name = quote(client.api.project, safe="")
    yield root + _group_route(kind, name)
    if kind is OwnerApi.GITHUB and _is_own_token(client, root):
        yield f"{root}user/repos?affiliation=owner&{_GITHUB_ORDER}"
    elif "/" not in client.api.project:
        yield root + _user_route(kind, name)


def _group_route(kind: OwnerApi, name: str) -> str:
    if kind is OwnerApi.GITLAB:
        return f"groups/{name}/projects?include_subgroups=true&with_shared=false&{_GITLAB_ORDER}"
    query = f"type=all&{_GITHUB_ORDER}" if kind is OwnerApi.GITHUB else "limit=50"
    return f"orgs/{name}/repos?{query}"


def _user_route(kind: OwnerApi, name: str) -> str:
    if kind is OwnerApi.GITLAB:
        return f"users/{name}/projects?{_GITLAB_ORDER}"
    query = f"type=owner&{_GITHUB_ORDER}" if kind is OwnerApi.GITHUB else "limit=50"
    return f"users/{name}/repos?{query}"


def _is_own_token(client: Client, root: str) -> bool:
    """GitHub lists a user's private repositories only on a route for the token's own user."""
    if not client.api.token:
        return False
    try:
        return fold(client.get(f"{root}user").data["login"].line) == fold(client.api.project)
    except RefusedError as error:
        if error.status != 403:  # which an app's token gets, since it has no user
            raise
    return False


def _has_code(item: Value) -> bool:
    """GitLab also lists projects that have no repository, and deleted ones until it purges them."""
    is_deleted = item["marked_for_deletion_on"].line or item["marked_for_deletion_at"].line
    return not is_deleted and item["repository_access_level"].line != "disabled"


class _Reader:
    def __init__(self, client: Client, kind: OwnerApi, on_page: Callable[[], None]) -> None:
        self._client, self._kind, self._on_page = client, kind, on_page

    def read(self, path: str) -> list[Listed] | None:
        """None if the first page does not exist."""
        found: dict[int, Listed] = {}
        page, sizes, seen = Page(path), PageSize(), {path}
        while True:
            self._on_page()
            try:
                answer, size = self._get(page, sizes)
            except RefusedError as error:
                if error.status == 404 and page.path == path:
                    return None
                raise
            items = answer.items
            found |= {each.host_id: each for each in map(self._listed, filter(_has_code, items))}
            if len(found) > MAX_REPOSITORIES or len(seen) > MAX_PAGES:
                limit = f"{MAX_REPOSITORIES:,} repositories or {MAX_PAGES:,} pages"
                raise SyncError(Cause.OTHER, f"the list is over the limit of {limit}")
            if not answer.next_page:  # an empty page is not the end: Gitea filters after paging
                return list(found.values())
            if answer.next_page in seen:
                raise SyncError(Cause.OTHER, "the API's pages go round in a loop")
            seen.add(answer.next_page)
            page = Page(answer.next_page, size, len(items))

    def _get(self, page: Page, sizes: PageSize) -> tuple[Answer, int]:
        if self._kind is OwnerApi.GITEA:  # which has no `per_page`
            return self._client.get(page.path), 0
        return sizes.read(page, self._client.get)

    def _listed(self, item: Value) -> Listed:
        """Whatever is not plainly public is private."""
        if not (host_id := item["id"].number):
            raise SyncError(Cause.OTHER, "the API lists a repository that has no id")
        if self._kind is OwnerApi.GITLAB:
            path, is_fork = item["path_with_namespace"], item["forked_from_project"]
            # A visitor with no token gets a short form with no visibility, of public ones only.
            visibility = item["visibility"].line
            is_public = visibility == "public" or not (visibility or self._client.api.token)
        else:
            path, is_fork = item["full_name"], item["fork"]
            scopes = {item["visibility"].line, item["owner"]["visibility"].line}
            is_public = item["private"].raw is False and not item["internal"]
            is_public &= scopes <= {"", "public"}
        return Listed(host_id, path.line, not is_public, bool(is_fork), bool(item["archived"]))
