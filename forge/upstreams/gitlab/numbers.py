"""Asks a GitLab which project has a number, since the addresses of packages hold only that."""

from contextlib import closing

from forge.base.errors import Cause, SyncError
from forge.records.pulls import HostKind
from forge.store.folder import Store
from forge.upstreams.api import Api
from forge.upstreams.budget import Budget
from forge.upstreams.client import Client
from forge.upstreams.errors import RateLimitedError


def project_path(store: Store, origin: str, number: int, token: str) -> str:
    """Such as `group/project`. The answer is untrusted."""
    api = Api(HostKind.GITLAB, f"{origin}/api/v4", f"projects/{number}", token)
    with closing(Client(api, Budget(store, api.root, token), origin, None)) as client:
        try:
            path = client.get(client.project_path).data["path_with_namespace"].text
        except RateLimitedError:
            raise SyncError(Cause.UNREACHABLE, "the API's rate limit is used up") from None
    if not path:
        raise SyncError(Cause.OTHER, f"the API does not say which project has the number {number}")
    return path
