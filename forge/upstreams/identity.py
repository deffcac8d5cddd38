"""Asks a host's API what a repository is called, its description, and its number there."""

from contextlib import closing
from typing import NamedTuple

from forge.records.pulls import HostKind
from forge.upstreams.api import Api
from forge.upstreams.budget import Budget
from forge.upstreams.client import Client


class Identity(NamedTuple):
    name: str  # such as `owner/repo`, unchecked
    description: str | None  # None if the answer has no such field
    gitlab_id: int | None = None


def read_identity(api: Api, budget: Budget, upstream: str, silence_seconds: float) -> Identity:
    with closing(Client(api, budget, upstream, None)) as client:
        client.give_up_after(silence_seconds)
        data = client.get(client.project_path).data
    description = data["description"].line if "description" in data else None
    if api.kind is HostKind.GITLAB:
        return Identity(data["path_with_namespace"].line, description, data["id"].number or None)
    return Identity(data["full_name"].line, description)
